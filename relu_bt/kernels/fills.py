"""From a weight to an order and its fill: the one sizing rule.

Cash moves by the same operations, in the same order, as in backtrader's broker. That is how an
order can take the last cent and still never be rejected.
"""

import numpy as np

from relu_bt.kernels import book
from relu_bt.kernels.book import Record, Records, entry, inner
from relu_bt.kernels.decisions import ROUNDING, arm

EPSILON = 2.0**-52
DUST = 1e-12  # of the equity: an order for less comes of rounding
SLIGHT = 0.01  # of an order: no less is bought for want of cash, and no less is reported missing


@inner
def trade(
    sleeve: Record, ledger: Record, side: float, others: float, log: Records, row: int, asset: int
) -> bool:
    """Trades to the sleeve's weight if that takes an order on this side, and says if it does.

    `others` is the value of the other assets.
    """
    size, price = sleeve["size"], sleeve["buy"] if side > 0 else sleeve["sell"]
    target = sleeve["weight"] * (sleeve["share"] * sleeve["scale"])
    if not size and target * side <= 0:
        return False
    equity = (ledger["cash"] + others) + size * price
    if size * target > 0 and abs(target * equity - size * price) < ledger["order_fee"]:
        return False  # it would trade mostly to pay its own fee
    wanted = _order_for(target, equity, size, price, side, ledger)
    order = _in_lots(wanted, size, ledger["lot"])
    if wanted * side <= 0 or (target and abs(wanted) * price <= DUST * equity):
        return False
    if order * side <= 0:
        if not size:
            _log(log, ledger, row, asset, book.NO_LOT, wanted, price, 0.0, 0.0, size)
        return False

    order = _in_one_fill(order, size)
    credit = (ledger["leverage"] - 1) * max(equity, 0.0) / ROUNDING
    made = order
    if _cash_after(order, sleeve, ledger, price) + credit < 0:
        made = _affordable(order, sleeve, ledger, price, credit)
    # The last purchase of a rebalancing always lacks about what the others cost.
    costs = 2 * (ledger["commission"] + ledger["slippage"]) * equity * ledger["leverage"]
    short = abs(order - made) * price > SLIGHT * abs(target) * equity + costs
    if short and not sleeve["waiting"]:
        _log(log, ledger, row, asset, book.NO_CASH, order - made, price, 0.0, 0.0, size + made)
    sleeve["waiting"] = short and 2 * abs(size + made) * price < abs(target) * equity
    if sleeve["waiting"]:
        sleeve["owed"] = sleeve["reason"]
    if made:
        fill(sleeve, ledger, made, price, sleeve["mark"], sleeve["reason"], log, row, asset)
    return True


@inner
def fill(
    sleeve: Record,
    ledger: Record,
    order: float,
    price: float,
    quote: float,
    reason: int,
    log: Records,
    row: int,
    asset: int,
) -> None:
    """Books an order at `price`, which is `quote` after slippage."""
    size, cost = sleeve["size"], sleeve["cost"]
    ledger["cash"] = _cash_after(order, sleeve, ledger, price)
    sleeve["size"] = held = size + order
    if order * size > 0:
        sleeve["cost"] = (cost * size + order * price) / held
    elif abs(order) > abs(size):
        sleeve["cost"] = price
        arm(sleeve, ledger, asset, price)
    ledger["orders"] += 1
    paid = _commission(order, ledger, price) + ledger["order_fee"]
    lost = abs(order) * ledger["slippage"] * quote if price != quote else 0.0
    _log(log, ledger, row, asset, reason, order, price, paid, lost, held)


@inner
def leave(
    sleeve: Record, ledger: Record, quote: float, reason: int, log: Records, row: int, asset: int
) -> None:
    """Closes the position with a market order."""
    price = quote * (1 - np.sign(sleeve["size"]) * ledger["slippage"])
    fill(sleeve, ledger, -sleeve["size"], price, quote, reason, log, row, asset)


@inner
def worth(size: float, cost: float, close: float) -> float:
    # The broker values a long position as its cost plus its profit.
    profit = (size if size > 0 else 0.0) * (close - cost)
    return (size * close - profit) + profit


@entry
def interest(cash: float, shorts: float, on_cash: float, on_debt: float, on_shorts: float) -> float:
    """What the account receives. The proceeds of `shorts` are held against them, and earn none."""
    return max(cash - shorts, 0.0) * on_cash + min(cash, 0.0) * on_debt - shorts * on_shorts


@inner
def _order_for(
    target: float, equity: float, size: float, price: float, side: float, ledger: Record
) -> float:
    """The order after which the position is `target` times equity, net of the order's cost."""
    equity -= ledger["order_fee"]
    if target == 0 or equity - _commission(size, ledger, price) <= 0:
        return -size
    a_unit: float = price * (1 + side * target * ledger["commission"])
    a_unit += side * target * ledger["unit_fee"]
    return (target * equity - size * price) / a_unit if a_unit > 0 else 0.0


@inner
def _in_lots(order: float, size: float, lot: float) -> float:
    if lot == 0:
        return order
    lots = _whole_lots(size + order, lot)
    return (lots - np.rint(size / lot)) * lot if lots != 0 else -size


@inner
def _whole_lots(units: float, lot: float) -> float:
    # 0.3 / 0.1 falls just short of 3.
    return float(np.trunc(units / lot * (1 + 4 * EPSILON)))


@inner
def _affordable(order: float, sleeve: Record, ledger: Record, price: float, credit: float) -> float:
    """The order, cut until the broker accepts it. It accepts whatever only closes a position."""
    size, lot = sleeve["size"], ledger["lot"]
    closing = _closing(order, size)
    spare = _cash_after(closing, sleeve, ledger, price) + credit
    if closing == order or order < 0 or spare <= 0:
        return closing
    a_unit = price * (1 + ledger["commission"]) + ledger["unit_fee"]
    opening, least = min(order - closing, spare / a_unit), SLIGHT * (order - closing)
    cut = lot if lot > 0 else EPSILON * max(opening, closing)
    if lot > 0:
        opening = _whole_lots(opening, lot) * lot
    for _ in range(64):  # by then a cut that doubles has passed the order
        if not opening > least:
            break
        order = _in_one_fill(closing + opening, size)
        if _cash_after(order, sleeve, ledger, price) + credit >= 0:
            return order
        opening -= cut
        if lot < 4 * EPSILON * opening:
            cut = max(2 * cut, EPSILON * opening)
    return closing


@inner
def _in_one_fill(order: float, size: float) -> float:
    """The broker fills a reversal as two parts. If their sum rounds, it fills the rest later."""
    return (size + order) - size if size * (size + order) < 0 else order


@inner
def _closing(order: float, size: float) -> float:
    """The part of an order that reduces the position."""
    if order * size >= 0:
        return 0.0
    return order if abs(order) <= abs(size) else -size


@inner
def _cash_after(order: float, sleeve: Record, ledger: Record, price: float) -> float:
    closing, cost = _closing(order, sleeve["size"]), sleeve["cost"]
    opening = order - closing
    cash: float = ledger["cash"] + (-closing * cost + -closing * (price - cost))
    cash -= _commission(closing, ledger, price)
    cash -= opening * price
    cash -= _commission(opening, ledger, price)
    cash -= ledger["order_fee"]
    return float(cash)


@inner
def _commission(order: float, ledger: Record, price: float) -> float:
    paid: float = abs(order) * ledger["commission"] * price + abs(order) * ledger["unit_fee"]
    return paid


@inner
def _log(
    log: Records,
    ledger: Record,
    row: int,
    asset: int,
    reason: int,
    size: float,
    price: float,
    commission: float,
    slippage: float,
    held: float,
) -> None:
    line = log[ledger["logged"]]
    line["bar"], line["asset"], line["reason"], line["size"] = row, asset, reason, size
    line["price"], line["commission"], line["slippage"] = price, commission, slippage
    line["held"] = held
    ledger["logged"] += 1
