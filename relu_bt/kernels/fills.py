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
TRADED_TO = 7  # the weight of its last trade, in a compiled run
BOOK_COLUMNS = 8

EPSILON = 2.0**-52


@kernel
def is_due(weight: float, traded_to: float, band: float) -> bool:
    """Whether a weight calls for a trade. An exit always does; a missing weight never does."""
    return abs(weight - traded_to) > (band if weight != 0 else 0.0)


@kernel
def count_out_of_range(weights: Floats) -> int:
    count = 0
    for i in range(weights.size):
        count += abs(weights[i]) > 1
    return count


@kernel
def rebalance(book: Floats, cash: float, commission: float, lot: float) -> float:
    """Trades each asset to its target, sales before purchases. Returns the cash left."""
    invested = 0.0
    for asset in range(len(book)):
        book[asset, ORDER] = 0.0
        invested += book[asset, SIZE] * book[asset, MARK]
    for side in (-1.0, 1.0):
        for asset in range(len(book)):
            target = book[asset, TARGET]
            if math.isnan(target) or book[asset, ORDER] != 0:
                continue
            size, entry = book[asset, SIZE], book[asset, ENTRY]
            price = book[asset, BUY if side > 0 else SELL]
            others = invested - size * book[asset, MARK]
            order = _wanted(side, target, cash + others, size, price, commission, lot)
            if order * side > 0:
                order, cash, entry = _fill(order, cash, size, entry, price, commission, lot)
                book[asset, ORDER], book[asset, ENTRY] = order, entry
                book[asset, SIZE] += order
                invested = others + book[asset, SIZE] * book[asset, MARK]
    return cash


@kernel
def _fill(
    order: float,
    cash: float,
    size: float,
    entry: float,
    price: float,
    commission: float,
    lot: float,
) -> tuple[float, float, float]:
    """The part of an order that the broker accepts, and the cash and entry price after it."""
    order = _in_one_fill(order, size)
    left = _cash_after(order, cash, size, entry, price, commission)
    if left < 0:
        order = _affordable(order, cash, size, entry, price, commission, lot)
        if order == 0:
            return 0.0, cash, entry
        left = _cash_after(order, cash, size, entry, price, commission)
    return order, left, _entry_after(order, size, entry, price)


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
    if closing == order:
        return order
    spare = _cash_after(closing, cash, size, entry, price, commission)
    if order < 0 or spare <= 0:
        return closing
    opening = min(order - closing, spare / (price * (1 + commission)))
    cut = lot if lot > 0 else EPSILON * max(opening, closing)
    if lot > 0:
        opening = _whole_lots(opening, lot) * lot
    while opening > 0:
        order = _in_one_fill(closing + opening, size)
        if _cash_after(order, cash, size, entry, price, commission) >= 0:
            return order
        opening -= cut
        if lot < 4 * EPSILON * opening:
            cut *= 2
    return closing


@kernel
def _in_one_fill(order: float, size: float) -> float:
    """The broker fills a reversal as two parts. If their sum rounds, it fills the rest later."""
    return (size + order) - size if size * (size + order) < 0 else order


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
def _worth(size: float, entry: float, close: float) -> float:
    # The broker values a long position as its cost plus its profit.
    profit = size * (close - entry) if size > 0 else 0.0
    return (size * close - profit) + profit


@kernel
def replay(
    opens: Floats,
    closes: Floats,
    weights: Floats,
    shares: Floats,
    terms: tuple[float, float, float, float],
    book: Floats,
    cash: float,
    equity: Floats,
    orders: Floats,
) -> tuple[int, float, int]:
    """Trades on from `book` and `cash`, filling `equity` and, unless it is empty, `orders`.

    The tables have a row for each bar and a column for each asset; `weights` are those decided on
    the bar before. Where an asset has no bar, its open is NaN and its close and weight are its last
    ones; before its first, its close is 0. `terms` are the commission, slippage, lot and band.
    Returns the bars that the account lasted, its cash and the number of orders.
    """
    commission, slippage, lot, band = terms
    assets, count = len(shares), 0
    for bar in range(len(equity)):
        trading = False
        for asset in range(assets):
            trading |= is_due(weights[bar, asset], book[asset, TRADED_TO], band)
        if trading:
            for asset in range(assets):
                price, weight = opens[bar, asset], weights[bar, asset]
                due = not math.isnan(price) and is_due(weight, book[asset, TRADED_TO], band)
                book[asset, MARK] = closes[bar, asset] if math.isnan(price) else price
                book[asset, BUY], book[asset, SELL] = price * (1 + slippage), price * (1 - slippage)
                book[asset, TARGET] = weight * shares[asset] if due else np.nan
                if due:
                    book[asset, TRADED_TO] = weight
            cash = rebalance(book, cash, commission, lot)
            for asset in range(assets):
                count += book[asset, ORDER] != 0
                if orders.size:
                    orders[bar, asset] = book[asset, ORDER]
        held = 0.0
        for asset in range(assets):
            held += _worth(book[asset, SIZE], book[asset, ENTRY], closes[bar, asset])
        equity[bar] = cash + held
        if equity[bar] <= 0:
            return bar + 1, cash, count
    return len(equity), cash, count


@kernel
def replay_one(
    opens: Floats,
    closes: Floats,
    weights: Floats,
    shares: Floats,
    terms: tuple[float, float, float, float],
    book: Floats,
    cash: float,
    equity: Floats,
    orders: Floats,
) -> tuple[int, float, int]:
    """`replay` for one asset, whose book stays in registers."""
    commission, slippage, lot, band = terms
    size, entry, traded_to = book[0, SIZE], book[0, ENTRY], book[0, TRADED_TO]
    count, bar = 0, 0
    while bar < len(equity):
        weight = weights.flat[bar]
        if is_due(weight, traded_to, band):
            traded_to = weight
            for side in (-1.0, 1.0):
                price = opens.flat[bar] * (1 + side * slippage)
                order = _wanted(side, weight * shares[0], cash, size, price, commission, lot)
                if order * side > 0:
                    order, cash, entry = _fill(order, cash, size, entry, price, commission, lot)
                    if order != 0:
                        size += order
                        count += 1
                        if orders.size:
                            orders[bar, 0] = order
                        break
        # Most bars repeat the weight. They get a loop of their own, with nothing else in it.
        while True:
            value = equity[np.uintp(bar)] = cash + _worth(size, entry, closes.flat[bar])
            bar += 1
            if value <= 0:
                return bar, cash, count
            if bar == len(equity) or weights.flat[bar] != weight:
                break
    book[0, SIZE], book[0, ENTRY], book[0, TRADED_TO] = size, entry, traded_to
    return bar, cash, count
