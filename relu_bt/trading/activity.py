"""What the fills of a run add up to: positions, profits and costs."""

import math
from dataclasses import replace

import numpy as np

from relu_bt.kernels import book
from relu_bt.kernels.book import Records
from relu_bt.kernels.holdings import exposure_sum
from relu_bt.kernels.jit import Floats
from relu_bt.prices.market import Market
from relu_bt.risk.figures import Metrics, Undefined, ratio
from relu_bt.risk.record import Record, expm1
from relu_bt.trading.account import Account
from relu_bt.trading.book import Run
from relu_bt.trading.trades import round_trips


def positions(run: Run) -> Floats:
    """The units of each asset held at each close."""
    shape = len(run.equity), len(run.last_prices)
    latest = np.zeros(shape, np.intp)
    np.maximum.at(latest, (run.fills["bar"], run.fills["asset"]), 1 + np.arange(len(run.fills)))
    return np.append(0.0, run.fills["held"])[np.maximum.accumulate(latest)]


def profits(run: Run, market: Market) -> Floats:
    """What each asset made on each bar, after costs."""
    fills, held = run.fills, positions(run) * run.multiplier
    values = held * np.vstack([market.closes[: len(held) - 1], run.last_prices])
    made: Floats = np.diff(values, axis=0, prepend=0.0)
    paid = fills["size"] * fills["price"] * run.multiplier[fills["asset"]] + fills["commission"]
    np.subtract.at(made, (fills["bar"], fills["asset"]), paid)
    return made


def until_bust(run: Run, market: Market) -> Run:
    """Ends a run at the first open at which it was worth nothing. A broker does not notice."""
    if not ((run.fills["held"] < 0).any() or (run.multiplier > 1).any()):
        return run
    count = len(run.equity)
    closes, held = market.closes[: count - 1], positions(run)[:-1] * run.multiplier
    opens = np.where(np.isnan(market.opens[1:count]), closes, market.opens[1:count])
    worth = run.equity[:-1] + (held * (opens - closes)).sum(axis=1)
    if (worth > 0).all():
        return run
    last = int(np.argmax(worth <= 0))
    log, rejections = (events[events["bar"] <= last] for events in (run.log, run.rejections))
    equity = np.append(run.equity[: last + 1], worth[last])
    return replace(run, equity=equity, log=log, rejections=rejections, last_prices=opens[last])


def trading_figures(run: Run, market: Market, account: Account, record: Record) -> Metrics:
    """`record` is of the run's equity, which may leave out bars before the first decision."""
    fills = run.fills
    figures = Metrics(
        {"final_value": float(run.equity[-1])},
        _activity(run, market, account, record, fills, run.worth),
    )
    turnover = figures["turnover"]
    figures["interest"] = run.interest
    figures.work_out("break_even_commission", _break_even, run, account, turnover)
    figures["orders"] = len(fills)
    figures = Metrics(figures, _trade_figures(run))
    figures["rejected_orders"] = len(run.rejections)
    figures["cut_orders"] = len(run.shortfalls)
    figures["margin_calls"] = np.unique(fills["bar"][fills["reason"] == book.MARGIN_CALL]).size
    return figures


def figures_within(
    run: Run, market: Market, account: Account, record: Record, start: int, end: int
) -> Metrics:
    """From the close of row `start` to that of `end`. A trade counts if it was open between."""
    fills, trips, equity = run.fills, round_trips(run), np.zeros(len(run.equity))
    rows = slice(max(start, 0), end + 1)
    equity[rows] = run.worth[rows]
    fills = fills[(fills["bar"] > start) & (fills["bar"] <= end)]
    trades = np.count_nonzero((trips["exit_bar"] > start) & (trips["entry_bar"] <= end))
    return Metrics(_activity(run, market, account, record, fills, equity), {"trades": int(trades)})


def _activity(
    run: Run, market: Market, account: Account, record: Record, fills: Records, equity: Floats
) -> Metrics:
    """Of these `fills`, and of the closes at which `equity` is not 0."""
    equity_before = np.append(account.cash, run.worth)[fills["bar"]]
    traded = np.abs(fills["size"]) * fills["price"] * run.multiplier[fills["asset"]]
    turnover = float(np.sum(traded / equity_before))
    exposure = exposure_sum(run.fills, market.closes.T, equity, run.multiplier)
    closes = min(record.values.size, len(run.equity) - run.first)  # the capital may lead them
    figures = Metrics({"exposure": exposure / closes, "turnover": turnover})
    figures.work_out("annual_turnover", lambda: turnover * record.year / max(record.count, 1))
    figures["costs"] = float(fills["commission"].sum() + fills["slippage"].sum())
    return figures


def _trade_figures(run: Run) -> Metrics:
    trips = round_trips(run)
    figures = Metrics({"trades": len(trips)})
    closed = trips[(trips["reason"] != 0) | (run.equity[-1] <= 0)]
    made = closed["profit"]
    gains, losses = float(made[made > 0].sum()), -float(made[made < 0].sum())
    held = float(np.sum(closed["exit_bar"] - closed["entry_bar"]))
    none = "no trade was closed"
    figures.work_out("win_rate", ratio, float(np.sum(made > 0)), len(closed), none)
    figures.work_out("profit_factor", ratio, gains, losses, "no trade lost" if gains else none)
    figures.work_out("holding_bars", ratio, held, len(closed), none)
    return figures


def _break_even(run: Run, account: Account, turnover: float) -> float:
    """Each time the equity is turned over, commission divides it by about 1 + the rate."""
    if not turnover:
        raise Undefined("nothing was traded")
    if run.equity[-1] > 0:
        rate = expm1(
            math.log1p(account.commission) + math.log(run.equity[-1] / account.cash) / turnover
        )
        if rate >= 0:
            return rate
    raise Undefined("it loses money even without commission")
