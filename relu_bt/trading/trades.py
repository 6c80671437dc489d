"""Round trips: a position from the fill that opens it to the one that closes or reverses it."""

import numpy as np
import pandas as pd

from relu_bt.kernels import book
from relu_bt.kernels.book import Records
from relu_bt.kernels.jit import Floats
from relu_bt.prices.market import Market
from relu_bt.trading.book import Run

TRIP = np.dtype(
    [(name, int) for name in ("asset", "entry_bar", "exit_bar", "reason")]  # reason 0: still open
    + [(name, float) for name in ("size", "entry_price", "exit_price", "costs", "profit")]
)


def round_trips(run: Run) -> Records:
    """By asset. One that is still open is valued at the last price."""
    fills = run.fills
    fills = fills[np.argsort(fills["asset"], kind="stable")]
    asset, size, price, held = (fills[name] for name in ("asset", "size", "price", "held"))
    before = np.where(np.diff(asset, prepend=-1) == 0, np.roll(held, 1), 0.0)
    turns = np.sign(held) != np.sign(before)
    opens, ends = turns & (held != 0), turns & (before != 0)
    # A reversal is one fill whose parts belong to two trips.
    closed = np.where(ends, -before, np.where(before * size < 0, size, 0.0))
    opened = size - closed
    adds_to = np.cumsum(opens) - 1
    takes_from = (adds_to - opens).clip(0)

    trips = np.zeros(np.count_nonzero(opens), TRIP)
    if not len(trips):
        return trips

    def total(of_opened: Floats, of_closed: Floats) -> tuple[Floats, Floats]:
        pairs = (adds_to, of_opened), (takes_from, of_closed)
        first, second = (np.bincount(trip, x, len(trips)).astype(float) for trip, x in pairs)
        return first, second

    def share(money: Floats) -> Floats:
        return np.add(*total(money * opened / size, money * closed / size))

    trips["asset"], trips["entry_bar"] = asset[opens], fills["bar"][opens]
    trips["exit_bar"] = len(run.equity) - 1
    trips["exit_bar"][takes_from[ends]] = fills["bar"][ends]
    trips["reason"][takes_from[ends]] = fills["reason"][ends]
    units, left = total(opened, closed)
    paid, received = total(opened * price, -closed * price)
    received += np.where(trips["reason"] == 0, (units + left) * run.last_prices[asset[opens]], 0.0)
    trips["size"], trips["entry_price"], trips["exit_price"] = units, paid / units, received / units
    commission = share(fills["commission"])
    trips["costs"] = commission + share(fills["slippage"])
    trips["profit"] = (received - paid) * run.multiplier[trips["asset"]] - commission
    return trips


def trades_table(run: Run, market: Market, at_close: bool) -> pd.DataFrame:
    """In the order of their entries."""
    trips = round_trips(run)
    trips = trips[np.argsort(trips["entry_bar"], kind="stable")]
    asset, is_open = trips["asset"], trips["reason"] == 0
    stake = np.abs(trips["size"]) * trips["entry_price"] * run.multiplier[asset]
    reasons = np.array(["still open" if run.equity[-1] > 0 else "bust", *book.REASONS[1:]])
    return pd.DataFrame(
        {
            "asset": np.array(list(market.bars))[asset],
            "side": np.where(trips["size"] > 0, "long", "short"),
            "entry_time": market.times[trips["entry_bar"]],
            "exit_time": market.times[trips["exit_bar"]].where(~is_open | (run.equity[-1] <= 0)),
            "bars": trips["exit_bar"] - trips["entry_bar"],
            **{name: trips[name] for name in ("size", "entry_price", "exit_price")},
            "costs": trips["costs"],
            "profit": trips["profit"],
            "return": trips["profit"] / stake,
            "worst_move": _worst_moves(trips, market, at_close),
            "reason": reasons[trips["reason"]],
        }
    )


def _worst_moves(trips: Records, market: Market, at_close: bool) -> Floats:
    """The furthest that the price went against each from its entry price, as a fraction."""
    # Of the last bar only the exit counts, unless the position may have lasted through it.
    through = at_close & ~np.isin(trips["reason"], (book.LOSS, book.TRAIL))
    through |= np.isin(trips["reason"], (0, book.PROFIT, book.DELISTED, book.WINDOW))
    starts, stops = trips["entry_bar"] + at_close, trips["exit_bar"] + through
    moves = np.empty(len(trips))
    for number, (trip, start, stop) in enumerate(zip(trips, starts, stops, strict=True)):
        side, prices = (1, market.lows) if trip["size"] > 0 else (-1, market.highs)
        seen = side * prices[start:stop, trip["asset"]]
        worst = np.fmin.reduce(seen, initial=side * trip["exit_price"])
        moves[number] = max(side - worst / trip["entry_price"], 0.0)
    return moves


def logged_table(market: Market, lines: Records, *columns: str) -> pd.DataFrame:
    table = events_table(market, lines[["bar", "asset", *columns]])
    return table.assign(reason=np.array(book.REASONS)[lines["reason"]])


def events_table(market: Market, events: Records) -> pd.DataFrame:
    table = pd.DataFrame(events)
    table.insert(0, "time", market.times[table.pop("bar").to_numpy()])
    table["asset"] = np.array(list(market.bars))[events["asset"]]
    return table
