"""Running a SignalStrategy without Cerebro: its weights in one batch, its fills in one loop."""

from collections.abc import Sequence

import numpy as np

from relu_bt.features.evaluation import evaluate
from relu_bt.kernels import fills
from relu_bt.kernels.jit import Floats
from relu_bt.trading.account import FILL, REJECTION, Account, Run
from relu_bt.trading.market import Market, time_text
from relu_bt.trading.strategy import Rules, weight_out_of_range


def weights_of(rules: Rules, market: Market) -> Floats:
    """The table of target weights, missing where no decision may be made yet."""
    own = [evaluate([rules.weight], columns)[0] for columns in market.columns]
    for weights, frame in zip(own, market.bars.values(), strict=True):
        if rules.trades_after is not None:
            weights[frame.index <= market.moment(rules.trades_after)] = np.nan
        beyond = np.abs(weights) > 1
        if beyond.any():
            row = int(beyond.argmax())
            raise weight_out_of_range(weights[row], time_text(frame.index[row]))
    return market.align(own, np.nan)


def run_weights(
    weights: Floats,
    market: Market,
    account: Account,
    shares: Sequence[float],
    lot: float = 0.0,
    band: float = 0.0,
) -> Run:
    equity, orders = np.empty(len(weights)), np.zeros(weights.shape)
    terms = float(account.cash), float(account.commission), float(account.slippage), lot, band
    lasted = fills.simulate(
        market.opens, market.closes, weights, np.array(shares), terms, equity, orders
    )
    bars, assets = np.nonzero(orders)
    sales_first = np.lexsort((orders[bars, assets] > 0, bars))
    made = np.empty(len(bars), FILL)
    made["bar"], made["asset"] = where = bars[sales_first], assets[sales_first]
    made["size"] = sizes = orders[where]
    made["price"] = market.opens[where] * (1 + np.sign(sizes) * account.slippage)
    made["commission"] = np.abs(sizes) * account.commission * made["price"]
    made["slippage"] = np.abs(sizes) * account.slippage * market.opens[where]
    return Run(equity[:lasted], made, np.empty(0, REJECTION))
