"""Running a SignalStrategy without Cerebro: its weights in one batch, its fills in one loop."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from relu_bt.features.evaluation import evaluate
from relu_bt.kernels import fills
from relu_bt.kernels.jit import Floats
from relu_bt.trading.account import FILL, REJECTION, Account, Run
from relu_bt.trading.market import Market, time_text
from relu_bt.trading.strategy import Rules, weight_out_of_range

NO_ORDERS = np.empty((0, 0))


class Leg(NamedTuple):
    """A stretch of a run: a row of `weights` for each bar on which it decides."""

    weights: Floats
    shares: Sequence[float]
    lot: float = 0.0
    band: float = 0.0


def weights_of(rules: Rules, market: Market, own: Sequence[Floats] = ()) -> Floats:
    """The table of target weights, missing where no decision may be made yet.

    `own` is `rules.weight` on each asset's bars, if that is already computed.
    """
    own = own or [evaluate([rules.weight], columns)[0] for columns in market.columns]
    allowed = []
    for weights, frame in zip(own, market.bars.values(), strict=True):
        if rules.trades_after is not None:
            weights = weights.copy()
            weights[: frame.index.searchsorted(market.moment(rules.trades_after), "right")] = np.nan
        if fills.count_out_of_range(weights):
            row = int(np.argmax(np.abs(weights) > 1))
            raise weight_out_of_range(weights[row], time_text(frame.index[row]))
        allowed.append(weights)
    return market.align(allowed, np.nan)


def replay(
    legs: Iterable[Leg],
    market: Market,
    account: Account,
    equity: Floats,
    orders: Floats = NO_ORDERS,
) -> tuple[int, int]:
    """Fills `equity`, and `orders` if given. Returns the bars lasted and the number of orders.

    One account trades through all the legs, each decision at the open after it.
    """
    loop = fills.replay_one if len(market.bars) == 1 else fills.replay
    book = np.zeros((len(market.bars), fills.BOOK_COLUMNS))
    equity[0] = cash = float(account.cash)
    bar, count = 1, 0
    for weights, shares, lot, band in legs:
        rows = slice(bar, bar + len(weights))
        terms = float(account.commission), float(account.slippage), float(lot), float(band)
        tables = market.opens[rows], market.closes[rows], weights
        lasted, cash, made = loop(
            *tables, np.array(shares, float), terms, book, cash, equity[rows], orders[rows]
        )
        bar, count = bar + lasted, count + made
        if equity[bar - 1] <= 0:
            break
    return bar, count


def run_legs(legs: Iterable[Leg], market: Market, account: Account) -> Run:
    equity, orders = np.empty(len(market.times)), np.zeros(market.closes.shape)
    lasted, _ = replay(legs, market, account, equity, orders)
    bars, assets = np.divmod(np.flatnonzero(orders != 0), len(market.bars))
    sales_first = np.lexsort((orders[bars, assets] > 0, bars))
    made = np.empty(len(bars), FILL)
    made["bar"], made["asset"] = where = bars[sales_first], assets[sales_first]
    made["size"] = sizes = orders[where]
    made["price"] = market.opens[where] * (1 + np.sign(sizes) * account.slippage)
    made["commission"] = np.abs(sizes) * account.commission * made["price"]
    made["slippage"] = np.abs(sizes) * account.slippage * market.opens[where]
    return Run(equity[:lasted], made, np.empty(0, REJECTION))


def run_weights(
    weights: Floats,
    market: Market,
    account: Account,
    shares: Sequence[float],
    lot: float = 0.0,
    band: float = 0.0,
) -> Run:
    return run_legs([Leg(weights, shares, lot, band)], market, account)
