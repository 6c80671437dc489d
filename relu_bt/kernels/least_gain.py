"""The least that one asset's sleeve can gain over a box of coming prices.

It takes the steps of `replay` with ranges for numbers, and forks wherever a step can go more than
one way. What to trade to, it asks the decision rule. docs/soundness.md has the argument.
"""

import math

import numpy as np
from numpy.typing import NDArray

from relu_bt.kernels import book, decisions
from relu_bt.kernels.book import Record
from relu_bt.kernels.branch_fills import ENTERS, WEIGHT, trade, watch
from relu_bt.kernels.branch_stops import stops_at_price, to_close
from relu_bt.kernels.branches import (
    PAD,
    SLOPES,
    Tree,
    exposure,
    fork,
    least,
    move,
    put,
    settle,
    succeed,
)
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.native import entry, subroutine
from relu_bt.kernels.simplex import Tableau, least_cost

TINIEST = math.ulp(0.0)
EMPTY = 10.0  # no cost of a real path is so high


@entry
def least_gains(
    tree: Tree,
    boxes: Floats,
    wicks: Floats,
    wishes: Floats,
    normals: Floats,
    needs: Floats,
    spaces: NDArray[np.int64],
    tableau: Tableau,
    gains: Floats,
    points: Floats,
    doubts: NDArray[np.bool_],
) -> None:
    """For each box, the floor and a path that may come near it. Minus infinity if there is none.

    Args:
        boxes: [box, end, variable]. Each is narrowed to what its half-spaces leave of it.
        wicks: [box, bar, up or down, end], of the price beyond the open and the close.
        wishes: [box, bar, input, end], that the bar's trade follows.
        normals, needs: [box, half-space, variable] and [box, side, half-space]. The first `spaces`
            of them hold every path of interest on side 0, and only such paths on side 1.
        doubts: Says of each box that side 1 leaves nothing of it.
    """
    terms, count = tree.terms[0], len(tree.low)
    for box in range(len(boxes)):
        for j in range(count):
            tree.low[j], tree.high[j] = boxes[box, 0, j], boxes[box, 1, j]
        cuts, point = normals[box, : spaces[box]], points[box]
        outer, inner = needs[box, 0, : spaces[box]], needs[box, 1, : spaces[box]]
        if not _narrow(tree, cuts, outer, tableau, point):
            gains[box] = math.inf
            continue
        for j in range(count):
            boxes[box, 0, j], boxes[box, 1, j] = tree.low[j], tree.high[j]
        _plant(tree)
        for bar in range(len(tree.bars)):
            _pass_bar(tree, bar, wicks[box, bar], wishes[box, bar])

        lowest, worst = math.inf, 0
        for index in range(terms["count"]):
            settle(tree, index, 2 * len(tree.bars), False)
            branch, slopes = tree.branches[index], tree.cells[index, SLOPES : SLOPES + count]
            gain = max(branch["floor"], least(tree, index))
            if gain < lowest and len(cuts):
                cost = least_cost(slopes, tree.low, tree.high, cuts, outer, tableau, point)
                gain = max(gain, branch["level"] + cost)
            terms["unbounded"] |= math.isnan(gain + branch["level"])
            if gain < lowest:
                lowest, worst = gain, index
        slopes = tree.cells[worst, SLOPES : SLOPES + count]
        doubts[box] = least_cost(slopes, tree.low, tree.high, cuts, inner, tableau, point) > EMPTY
        gains[box] = -math.inf if terms["unbounded"] else lowest


@subroutine
def _narrow(tree: Tree, normals: Floats, needs: Floats, tableau: Tableau, point: Floats) -> bool:
    """The box and the closes, to what the half-spaces leave. Says if they may leave anything."""
    costs, horizon = tree.cells[0, : len(point)], len(tree.bars)
    for bar in range(horizon):
        low, high = move(tree, 0, 2 * bar + 2, 1.0)
        tree.closes[bar, 0], tree.closes[bar, 1] = low, high
    for i in range(len(point) + horizon if len(needs) else 0):
        variable, bar = i - horizon, i
        for sign in (1.0, -1.0):
            for j in range(len(point)):
                costs[j] = sign * (tree.points[2 * bar + 2, j] if i < horizon else j == variable)
            end = sign * least_cost(costs, tree.low, tree.high, normals, needs, tableau, point)
            if i < horizon:
                tree.closes[bar, 0 if sign > 0 else 1] = end - sign * PAD
            elif sign > 0:
                tree.low[variable] = max(tree.low[variable], end)
            else:
                tree.high[variable] = min(tree.high[variable], end)
            if i >= horizon and tree.low[variable] > tree.high[variable]:
                return False
        if i < horizon and tree.closes[bar, 0] > tree.closes[bar, 1]:
            return False
    return True


@subroutine
def _plant(tree: Tree) -> None:
    """The one branch of today."""
    terms, sleeve, branch = tree.terms[0], tree.today[0], tree.branches[0]
    terms["count"], terms["unbounded"] = 1, False
    for j in range(tree.cells.shape[1]):
        tree.cells[0, j] = 0.0
    branch["side"] = np.sign(sleeve["size"])
    branch["aim"] = np.sign(sleeve["weight"])
    _read(branch, sleeve)
    size = abs(sleeve["size"]) * sleeve["close"] / terms["equity"]
    put(branch["size"], size, size)
    put(branch["weight"], abs(sleeve["weight"]), abs(sleeve["weight"]))
    if size:
        watch(branch, sleeve, sleeve["close"], True)


@subroutine
def _read(branch: Record, sleeve: Record) -> None:
    branch["stopped"], branch["owed"] = sleeve["stopped"], 1.0 if sleeve["owed"] else 0.0
    branch["closes"], branch["period"] = sleeve["closes"], sleeve["period"]
    branch["scale"] = sleeve["scale"]


@subroutine
def _pass_bar(tree: Tree, bar: int, wicks: Floats, wish: Floats) -> None:
    opening = 2 * bar + 1
    for index in range(tree.terms[0]["count"]):
        branch = tree.branches[index]
        if tree.terms[0]["alone"]:
            _accrue(branch, tree.bars[bar])
        if not branch["side"]:
            branch["start"] = opening
        low, high = move(tree, opening - 1, opening, branch["side"])
        put(branch["now"], branch["before"]["low"] + low, branch["before"]["high"] + high)
        exposure(tree, branch)  # which looks for ruin
    if tree.bars[bar]["trades"]:
        _trade_bar(tree, bar, wicks, wish)

    parents = tree.terms[0]["count"]
    for index in range(parents):
        _margin_call(tree, index)
    succeed(tree, parents)


@subroutine
def _trade_bar(tree: Tree, bar: int, wicks: Floats, wish: Floats) -> None:
    ledger, opening = tree.ledgers[0], 2 * bar + 1
    if not ledger["at_close"]:
        _act(tree, bar, opening, wish)

    parents = tree.terms[0]["count"]
    if ledger["has_stops"]:
        for index in range(parents):
            stops_at_price(tree, index, opening)
        parents = succeed(tree, parents)
    for index in range(parents):
        to_close(tree, index, opening, wicks)
    succeed(tree, parents)
    if ledger["at_close"]:
        _act(tree, bar, opening + 1, wish)


@subroutine
def _act(tree: Tree, bar: int, point: int, wish: Floats) -> None:
    parents = tree.terms[0]["count"]
    for index in range(parents):
        _decide(tree, index, bar, wish)
    parents = succeed(tree, parents)
    if tree.ledgers[0]["has_stops"]:
        for index in range(parents):
            if tree.branches[index]["followed"]:
                stops_at_price(tree, index, point)
            else:
                fork(tree, index)
        parents = succeed(tree, parents)
    for index in range(parents):
        if tree.branches[index]["due"]:
            trade(tree, index, bar, point, wish)
        else:
            fork(tree, index)
    succeed(tree, parents)


@subroutine
def _decide(tree: Tree, parent: int, bar: int, wish: Floats) -> None:
    """The rule reads only the sign of a weight, whether it leaves the band, and any entry."""
    old, ledger = tree.branches[parent], tree.ledgers[0]
    band, limit = ledger["band"], ledger["leverage"] * decisions.ROUNDING
    held = old["aim"] * old["weight"]["low"], old["aim"] * old["weight"]["high"]
    for sign in (-1.0, 0.0, 1.0):
        asked = sign * wish[WEIGHT, 0], sign * wish[WEIGHT, 1]
        low, high = max(min(asked), TINIEST), min(max(asked), limit)
        if not sign:
            low = high = 0.0
        if low > high or not (sign or wish[WEIGHT, 0] <= 0 <= wish[WEIGHT, 1]):
            continue
        first, last = min(sign * low, sign * high), max(sign * low, sign * high)
        nearest = min(max(min(held), first), last)
        may_stay = not decisions.leaves_band(nearest, min(max(nearest, min(held)), max(held)), band)
        may_leave = decisions.leaves_band(first, max(held), band)
        may_leave |= decisions.leaves_band(last, min(held), band)
        for leaves in range(0 if may_stay else 1, 1 + may_leave):
            for enters in range(1 if wish[ENTERS, 0] > 0 else 0, 2 if wish[ENTERS, 1] > 0 else 1):
                new = tree.branches[fork(tree, parent)]
                if _ask(tree, new, bar, sign, leaves, enters):
                    put(new["weight"], low, high)
    ledger["band"] = band


@subroutine
def _ask(tree: Tree, branch: Record, bar: int, sign: float, leaves: int, enters: int) -> bool:
    """Puts one case to the rule, without the stops on prices. Says if it takes the new weight."""
    sleeve, ledger = tree.sleeves[0], tree.ledgers[0]
    ledger["band"] = 0.0 if leaves else math.inf
    ledger["scale"], ledger["period"] = tree.bars[bar]["scale"], tree.bars[bar]["period"]
    sleeve["asked"], sleeve["enters"], sleeve["weight"] = sign, enters, 2 * branch["aim"]
    sleeve["size"], sleeve["stopped"] = branch["side"], branch["stopped"]
    sleeve["owed"] = book.SIGNAL if branch["owed"] else book.NONE
    sleeve["closes"], sleeve["period"] = int(branch["closes"]), int(branch["period"])
    sleeve["scale"], sleeve["entry"], sleeve["best"] = branch["scale"], 1.0, 1.0
    sleeve["loss"] = sleeve["profit"] = sleeve["trail"] = math.inf
    branch["due"] = 1.0 if decisions.decide(sleeve, ledger, 1.0) else 0.0

    branch["aim"] = np.sign(sleeve["weight"])
    if sleeve["closes"] > branch["closes"] and branch["aim"]:
        stop, trail, close = branch["stop"], branch["trail"], branch["before"]
        low, high = close["low"] + trail["low"], close["high"] + trail["high"]
        put(stop, max(stop["low"], low), max(stop["high"], high))
        branch["followed"] = 1.0
    _read(branch, sleeve)
    if math.isinf(ledger["most_closes"]):
        branch["closes"] = 0.0
    return bool(abs(sleeve["weight"]) == 1)


@subroutine
def _margin_call(tree: Tree, parent: int) -> None:
    """At a close, which is then the last."""
    terms, old, maintenance = tree.terms[0], tree.branches[parent], tree.ledgers[0]["maintenance"]
    put(old["before"], old["now"]["low"], old["now"]["high"])
    may, must = terms["may_be_called"], False
    if terms["alone"]:
        smallest, largest = exposure(tree, old)
        may, must = maintenance * largest > 1 - 1e-9, maintenance * smallest > 1 + 1e-9
    if may and old["side"]:
        tree.branches[fork(tree, parent)]["owed"] = 1.0
    if not must:
        fork(tree, parent)


@subroutine
def _accrue(branch: Record, bar: Record) -> None:
    """As `fills.interest`, on the equity of the last trade."""
    side, size, income = branch["side"], branch["size"], branch["income"]
    invested = side * size["low"], side * size["high"]
    cash = 1 - max(invested) + income["low"], 1 - min(invested) + income["high"]
    shorts = (0.0, 0.0)
    if side < 0:
        close = branch["before"]
        shorts = size["low"] * math.exp(-close["high"]), size["high"] * math.exp(-close["low"])
    low, high = income["low"], income["high"]
    for rate, least_sum, most_sum in (
        (bar["on_cash"], max(cash[0] - shorts[1], 0.0), max(cash[1] - shorts[0], 0.0)),
        (bar["on_debt"], min(cash[0], 0.0), min(cash[1], 0.0)),
        (-bar["on_shorts"], shorts[0], shorts[1]),
    ):
        low += min(rate * least_sum, rate * most_sum)
        high += max(rate * least_sum, rate * most_sum)
    put(income, low, high)
