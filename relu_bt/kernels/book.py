"""The records on which the trading kernels work."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relu_bt.kernels.jit import Floats, kernel_with

Record: TypeAlias = Any  # one element of `Records`, read and written by field
Records: TypeAlias = NDArray[np.void]

# Nothing here allocates, and counting references would take as long as trading does.
entry = kernel_with(_nrt=False, forceinline=True, no_cfunc_wrapper=True)
inner = kernel_with(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
# A call copies every field of a tuple of tables, so what takes one is written into its caller.
inlined = kernel_with(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)

# Why an order was made or, from SHORTFALLS on, why a part of one was not.
REASONS = (
    "",
    "signal",
    "stop loss",
    "profit target",
    "trailing stop",
    "time stop",
    "margin call",
    "new shares",
    "delisted",
    "end of window",
    "not enough cash",
    "less than one lot",
)
NONE, SIGNAL, LOSS, PROFIT, TRAIL, TIME, MARGIN_CALL, NEW_SHARES, DELISTED, WINDOW = range(10)
SHORTFALLS = NO_CASH = 10
NO_LOT = 11

# Why a run cannot go on.
RUNNING, BUST_AT_OPEN, BUST, WEIGHT_TOO_LARGE, ALLOCATION_TOO_LARGE, STOP_NOT_ABOVE_ZERO = range(6)

# One asset's part of the account.
SLEEVE = np.dtype(
    [
        ("size", float),  # units held, negative when short
        ("cost", float),  # their average price
        ("mark", float),  # the price at which they count now
        ("share", float),  # of the capital, times the ledger's scale
        # What its last close brought.
        ("close", float),
        ("asked", float),  # the weight
        ("enters", float),  # above 0 on an entry
        ("next_loss", float),  # the stops of a position opened now
        ("next_profit", float),
        ("next_trail", float),
        # What it last traded to.
        ("weight", float),
        ("scale", float),
        ("period", int),
        ("owed", int),  # the reason of a trade that is due whatever the weight
        ("waiting", bool),  # for the cash to finish an order
        ("stopped", float),  # the side on which it was stopped out, until it may enter again
        # The open position. A stop is a fraction of the price, and infinite where there is none.
        ("entry", float),
        ("best", float),  # close
        ("closes", int),
        ("loss", float),
        ("profit", float),
        ("trail", float),
        # The order being made.
        ("reason", int),
        ("buy", float),  # the prices at which it would fill
        ("sell", float),
    ],
    align=True,
)

# The account's cash, its terms and how far it has come.
LEDGER = np.dtype(
    [
        ("cash", float),
        ("interest", float),  # received so far, less that paid
        ("value", float),
        ("scale", float),  # these two are the last close's, from the `Wishes`
        ("period", int),
        ("commission", float),
        ("slippage", float),
        ("order_fee", float),
        ("unit_fee", float),
        ("leverage", float),
        ("maintenance", float),  # the least equity over the gross position; 0 for no margin calls
        ("lot", float),
        ("band", float),
        ("most_closes", float),  # for which a position is held
        ("at_close", bool),  # it trades at the deciding close, not at the next open
        ("rebalances", bool),
        ("allocates", bool),
        ("has_entries", bool),
        ("has_stops", bool),
        ("overlaps", bool),  # a close may be known only after another asset's next open
        ("quoted", bool),  # the caller sets each sleeve's buy and sell
        ("opened", bool),  # the row's bars have traded, and its close is still to be acted on
        ("logged", int),
        ("orders", int),
        ("state", int),
        ("culprit", int),  # the asset whose weight or stop ended the run
    ],
    align=True,
)

# `bar` is a row of the market, `asset` a column, and `held` the position afterwards.
FILL = np.dtype(
    [("bar", int), ("asset", int), ("reason", int)]
    + [(name, float) for name in ("size", "price", "commission", "slippage", "held")]
)
MOST_LOGGED = 6  # in one row for one asset


class Quotes(NamedTuple):
    """The market. A table is indexed [asset, row]; one of a single column holds for every row."""

    opens: Floats  # NaN where the asset cannot trade
    highs: Floats  # these two are read only for stops
    lows: Floats
    closes: Floats  # its latest, and 0 before its first
    queue: NDArray[np.int64]  # the assets in the order in which they trade
    turns: NDArray[np.int64]  # along the queue: equal for those that trade at the same moment
    last_rows: NDArray[np.int64]  # of each asset that is delisted, else -1
    rates: Floats  # [cash, debt or shorts, row]: the interest since the row before, as a fraction


class Wishes(NamedTuple):
    """The strategy at each close, in tables as those of `Quotes` that start at row `first`."""

    first: int
    weights: Floats  # NaN before the first decision
    entries: Floats
    losses: Floats
    profits: Floats
    trails: Floats
    scales: Floats  # one row, for all assets
    periods: NDArray[np.int64]  # one row: that of the trade which the close decides


@inlined
def cell(table: NDArray[Any], asset: int, row: int) -> Any:
    return table[asset if table.shape[0] > 1 else 0, row if table.shape[1] > 1 else 0]
