"""What `fills` can do to a branch: the ranges of a position after a trade, and of its cost."""

import math

from relu_bt.kernels import decisions
from relu_bt.kernels.book import Record
from relu_bt.kernels.branches import PAD, Tree, fork, gain_at, move, put, settle
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.native import subroutine

SLACK = 1e-8  # of the equity, times the leverage: more than dust, and than rounding cuts off
DEAREST = 0.3  # of the equity: the cost of one trade, beyond which sizes are not followed
WEIGHT, ENTERS, LOSS, PROFIT, TRAIL = range(5)  # a wish has the range of each of `Rules.inputs`


@subroutine
def trade(tree: Tree, parent: int, bar: int, point: int, wish: Floats) -> None:
    """Forks into each position that a trade to the branch's weight can leave."""
    terms, ledger, old = tree.terms[0], tree.ledgers[0], tree.branches[parent]
    old["due"] = 0.0
    if not old["aim"]:
        leave(tree, fork(tree, parent), point, False, False)
        return
    settle(tree, parent, point, False)
    share, slack = tree.today[0]["share"] * old["scale"], SLACK * ledger["leverage"]
    least, most = old["weight"]["low"] * share, old["weight"]["high"] * share
    if old["side"] == -old["aim"] and max(old["size"]["low"], least) <= slack:
        put(tree.branches[fork(tree, parent)]["size"], 0.0, slack)  # too little to trade

    rate, fee, lot = _charges(tree, old)
    slippage, held, equity = ledger["slippage"], old["size"]["high"], tree.bars[bar]["equity"]
    dearest = (rate * (held + 2 * most) + fee) / max(1 - 2 * rate * most, PAD)
    if terms["alone"]:
        # The size is weight / (1 ± slippage * (1 - weight)) of the equity that is left.
        spread = slippage * max(abs(1 - old["aim"] * least), abs(1 - old["aim"] * most))
        low, high = least / (1 + spread), most / (1 - spread)
        low -= (lot * (1 + 2 * rate * most) + fee * most) / (1 - dearest) / (1 - spread)
        terms["unbounded"] |= not max(dearest, spread) < DEAREST
    else:
        low = least * (equity["low"] - slippage * held) / (1 + slippage) - lot
        high = most * (equity["high"] + slippage * held) / (1 - slippage)
        terms["unbounded"] |= not rate * most < DEAREST
    slack += 3 * fee  # a position within a fee of its weight stays; the rest is for slippage
    low, high = low - slack, high + slack
    if terms["may_lack_cash"]:
        low = min(low, old["size"]["low"] if old["side"] == old["aim"] else 0.0)

    # An order that gets less than half for want of cash is tried again.
    may_wait = (terms["may_lack_cash"] or lot > 0) and 2 * low < 1.5 * high
    for waits in range(1 + may_wait):
        new = tree.branches[fork(tree, parent)]
        new["owed"] = waits
        _resize(tree, new, old["aim"], max(low, 0.0), high, rate, fee)
        if old["side"] != old["aim"]:
            _arm(tree, new, wish)
        if low <= 0:
            new = tree.branches[fork(tree, parent)]
            new["owed"] = waits
            _resize(tree, new, 0.0, 0.0, 0.0, rate, fee)


@subroutine
def leave(tree: Tree, index: int, point: int, between_points: bool, at_limit: bool) -> None:
    """Closes the position at the branch's price, at `point` or on the way there."""
    branch = tree.branches[index]
    if branch["side"]:
        rate, fee, _ = _charges(tree, branch)
        settle(tree, index, point, between_points)
        _resize(tree, branch, 0.0, 0.0, 0.0, rate - at_limit * tree.ledgers[0]["slippage"], fee)


@subroutine
def _resize(
    tree: Tree, branch: Record, side: float, low: float, high: float, rate: float, fee: float
) -> None:
    size, terms = branch["size"], tree.terms[0]
    traded = high + size["high"]
    if side == branch["side"]:
        traded = max(high - size["low"], size["high"] - low)
    cost = rate * traded + fee if traded else 0.0
    if terms["alone"]:
        cost /= 1 - rate * high  # the new size is a share of what the cost leaves
        terms["unbounded"] |= not cost < DEAREST
        cost = -math.log1p(-min(cost, DEAREST))
    branch["floor"] -= cost
    branch["level"] -= cost
    branch["side"] = side
    put(size, low, high)
    if not side:
        branch["closes"] = 0.0


@subroutine
def _charges(tree: Tree, branch: Record) -> tuple[float, float, float]:
    """At most: the cost of trading a value of 1, the fee of an order, and the value of a lot."""
    terms, ledger, close = tree.terms[0], tree.ledgers[0], tree.today[0]["close"]
    low, high = move(tree, 0, int(branch["start"]), 1.0)
    since = branch["side"] * branch["now"]["low"], branch["side"] * branch["now"]["high"]
    low, high = low + min(since), high + max(since)
    rate = ledger["slippage"] + ledger["commission"] * (1 + ledger["slippage"])
    rate += ledger["unit_fee"] / (close * math.exp(low))
    equity = terms["equity"]
    if terms["alone"]:
        equity *= math.exp(branch["floor"] + gain_at(tree, branch, branch["now"]["low"]))
    return rate, ledger["order_fee"] / equity, ledger["lot"] * close * math.exp(high) / equity


@subroutine
def _arm(tree: Tree, branch: Record, wish: Floats) -> None:
    """The stops of a position just opened: the widest that it may get, and the nearest."""
    sleeve, side = tree.sleeves[0], branch["side"]
    sleeve["size"] = side
    sleeve["entry"] = sleeve["best"] = 1 + side * tree.ledgers[0]["slippage"]
    branch["closes"] = 0.0
    for end in range(2):
        sleeve["loss"], sleeve["trail"] = max(wish[LOSS, end], 0.0), max(wish[TRAIL, end], 0.0)
        sleeve["profit"] = max(wish[PROFIT, end], 0.0)
        watch(branch, sleeve, 1.0, end == 0)


@subroutine
def watch(branch: Record, sleeve: Record, price: float, afresh: bool) -> None:
    """Takes the sleeve's stops, as seen from `price`, into the branch's ranges."""
    _, stop, target = decisions.stop_prices(sleeve)
    side = branch["side"]
    _include(branch["stop"], side, stop / price, afresh)
    _include(branch["target"], side, target / price, afresh)
    _include(branch["trail"], side, 1 - side * sleeve["trail"], afresh)


@subroutine
def _include(field: Record, side: float, ratio: float, afresh: bool) -> None:
    level = side * (math.log(ratio) if ratio > 0 else -math.inf)
    pad = PAD * (1 + 1 / ratio) if ratio > 0 else 0.0
    low, high = (math.inf, -math.inf) if afresh else (field["low"], field["high"])
    put(field, min(low, level - pad), max(high, level + pad))
