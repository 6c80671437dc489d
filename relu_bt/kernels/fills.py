"""From target weights to orders: the one sizing rule, for Cerebro and for compiled runs.

Cash moves by the same operations, in the same order, as in backtrader's broker. That is how an
order can take the last cent and still never be rejected.
"""

import math

import numpy as np

from relu_bt.kernels.jit import Floats, kernel

# The columns of a book, which has a row for each asset.
SIZE = 0  # units held, negative when short
ENTRY = 1  # their average price
MARK = 2  # the price at which they count now
BUY, SELL = 3, 4  # the prices at which an order fills now
TARGET = 5  # the share of equity to trade to, or NaN for no trade
ORDER = 6  # the units that `rebalance` ordered
BOOK_COLUMNS = 7

EPSILON = 2.0**-52


@kernel
def is_due(weight: float, traded_to: float, band: float) -> bool:
    """Whether a weight calls for a trade. An exit always does; a missing weight never does."""
    return abs(weight - traded_to) > (band if weight != 0 else 0.0)


@kernel
def rebalance(book: Floats, cash: float, commission: float, lot: float) -> float:
    """Trades each asset to its target, sales before purchases. Returns the cash left."""
    book[:, ORDER] = 0.0
    for side in (-1.0, 1.0):
        for asset in range(len(book)):
            target = book[asset, TARGET]
            if math.isnan(target) or book[asset, ORDER] != 0:
                continue
            rest = cash
            for other in range(len(book)):
                if other != asset:
                    rest += book[other, SIZE] * book[other, MARK]
            size, entry = book[asset, SIZE], book[asset, ENTRY]
            price = book[asset, BUY if side > 0 else SELL]
            order = _wanted(side, target, rest, size, price, commission, lot)
            if order * side > 0:
                order = _affordable(order, cash, size, entry, price, commission, lot)
            if order * side > 0:
                cash = _cash_after(order, cash, size, entry, price, commission)
                book[asset, ENTRY] = _entry_after(order, size, entry, price)
                book[asset, SIZE] += order
                book[asset, ORDER] = order
    return cash


@kernel
def _wanted(
    side: float,
    target: float,
    rest: float,
    size: float,
    price: float,
    commission: float,
    lot: float,
) -> float:
    """The order after which the position is `target` times equity, net of the order's cost."""
    equity = rest + size * price
    if target == 0 or equity - abs(size) * price * commission <= 0:
        return -size
    order = (target * equity - size * price) / (price * (1 + side * target * commission))
    if lot == 0:
        return order
    lots = _whole_lots(size + order, lot)
    return (lots - np.rint(size / lot)) * lot if lots != 0 else -size


@kernel
def _whole_lots(units: float, lot: float) -> float:
    # 0.3 / 0.1 falls just short of 3.
    return float(np.trunc(units / lot * (1 + 4 * EPSILON)))


@kernel
def _affordable(
    order: float,
    cash: float,
    size: float,
    entry: float,
    price: float,
    commission: float,
    lot: float,
) -> float:
    """The order, cut until the broker accepts it. It accepts whatever only closes a position."""
    closing = _closing(order, size)
    if closing == order or _cash_after(order, cash, size, entry, price, commission) >= 0:
        return order
    spare = _cash_after(closing, cash, size, entry, price, commission)
    if order < 0 or spare <= 0:
        return closing
    opening = min(order - closing, spare / (price * (1 + commission)))
    cut = lot if lot > 0 else EPSILON * max(opening, closing)
    if lot > 0:
        opening = _whole_lots(opening, lot) * lot
    while opening > 0:
        if _cash_after(closing + opening, cash, size, entry, price, commission) >= 0:
            return closing + opening
        opening -= cut
        if lot < 4 * EPSILON * opening:
            cut *= 2
    return closing


@kernel
def _closing(order: float, size: float) -> float:
    """The part of an order that reduces the position."""
    if order * size >= 0:
        return 0.0
    return order if abs(order) <= abs(size) else -size


@kernel
def _cash_after(
    order: float, cash: float, size: float, entry: float, price: float, commission: float
) -> float:
    closing = _closing(order, size)
    opening = order - closing
    cash += -closing * entry + -closing * (price - entry)
    cash -= abs(closing) * commission * price
    cash -= opening * price
    return cash - abs(opening) * commission * price


@kernel
def _entry_after(order: float, size: float, entry: float, price: float) -> float:
    if order * size > 0:
        return (entry * size + order * price) / (size + order)
    return entry if abs(order) < abs(size) else price


@kernel
def simulate(
    opens: Floats,
    closes: Floats,
    weights: Floats,
    shares: Floats,
    terms: tuple[float, float, float, float, float],
    equity: Floats,
    orders: Floats,
) -> int:
    """Replays a run into `equity` and, unless it is empty, `orders`. Returns the bars it lasted.

    The tables have a row for each bar and a column for each asset. Where an asset has no bar, its
    open is NaN and its close and weight are its last ones; before its first, its close is 0.
    `terms` are the cash, commission, slippage, lot and band.
    """
    cash, commission, slippage, lot, band = terms
    assets = len(shares)
    book = np.zeros((assets, BOOK_COLUMNS))
    traded_to = np.zeros(assets)
    equity[0] = cash
    for bar in range(1, len(equity)):
        trading = False
        for asset in range(assets):
            trading |= is_due(weights[bar - 1, asset], traded_to[asset], band)
        if trading:
            for asset in range(assets):
                price, weight = opens[bar, asset], weights[bar - 1, asset]
                due = not math.isnan(price) and is_due(weight, traded_to[asset], band)
                book[asset, MARK] = closes[bar, asset] if math.isnan(price) else price
                book[asset, BUY], book[asset, SELL] = price * (1 + slippage), price * (1 - slippage)
                book[asset, TARGET] = weight * shares[asset] if due else np.nan
                if due:
                    traded_to[asset] = weight
            cash = rebalance(book, cash, commission, lot)
            if orders.size:
                for asset in range(assets):
                    orders[bar, asset] = book[asset, ORDER]
        held = 0.0
        for asset in range(assets):
            size, close = book[asset, SIZE], closes[bar, asset]
            # The broker values a long position as its cost plus its profit.
            profit = size * (close - book[asset, ENTRY]) if size > 0 else 0.0
            held += (size * close - profit) + profit
        equity[bar] = cash + held
        if equity[bar] <= 0:
            return bar + 1
    return len(equity)
