"""The states that one asset's sleeve can be in, over all the paths in a box of coming prices.

Prices are in logarithms, and a `point` is a moment: 2t is the close before coming bar t, and 2t + 1
its open. A position is followed from its last trade, so that the moves since then add up exactly.
What is gained counts as the logarithm of the equity's growth if the asset is `alone` in the
account, and else as money, with today's equity as 1.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from relu_bt.kernels.book import LEDGER, SLEEVE, Record, Records
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.native import subroutine
from relu_bt.kernels.structs import Matrix, Struct, Vector

Pair: TypeAlias = tuple[float, float]

MOST_BRANCHES = 256
MOST_FORKS = 12  # of one branch in one step
PAD = 1e-12  # on each range of prices: far more than rounding can move one
NEAR_RUIN = 1e-3  # of the equity at the last trade: below it, rounding is not accounted for

RANGE = np.dtype([("low", float), ("high", float)])
# Branches that agree in all of these are merged.
KEYS = (
    "side",  # of the position: 1, 0 or -1
    "aim",  # the sign of the sleeve's weight
    "stopped",  # these five are the sleeve's
    "owed",
    "closes",
    "scale",
    "period",
    "start",  # the point of the last trade
    "due",  # it is about to trade
    "followed",  # its stops are about to be looked at
)
# Prices count from the last trade's, and are negated for a short: more is always better.
RANGES = (
    "weight",  # without its sign
    "size",  # the position's value at the last trade, without its sign
    "income",  # interest since
    "before",  # the last close
    "now",
    "stop",
    "target",
    "trail",  # from the best close to its stop
    "origin",  # these two count from today's close, and are not negated: the last trade's price
    "close",  # and the last close
)
# What was gained up to the last trade is at least `floor`, and at least `level` + slopes @ box.
HEAD = [(name, float) for name in KEYS] + [(name, RANGE) for name in RANGES]
HEAD += [("floor", float), ("level", float)]
FIRST_RANGE = len(KEYS)
FLOOR = FIRST_RANGE + 2 * len(RANGES)
LEVEL, SLOPES = FLOOR + 1, FLOOR + 2
MOST_SLOPES = 80
BRANCH = np.dtype([*HEAD, ("slopes", float, MOST_SLOPES)])

TERMS = np.dtype(
    [
        ("alone", bool),
        ("may_lack_cash", bool),  # these two are for an asset among others
        ("may_be_called", bool),
        ("unbounded", bool),  # the box has met something that is not followed here
        ("count", int),  # of the branches
        ("equity", float),  # today's, in money
    ],
    align=True,
)
BAR = np.dtype(
    [
        ("equity", RANGE),  # when it trades, over today's; 1 for an asset alone
        ("scale", float),  # the ledger's at that trade
        ("period", int),
        ("on_cash", float),  # the interest since the bar before
        ("on_debt", float),
        ("on_shorts", float),
        ("trades", bool),  # else it is a row of other assets' bars
    ]
)


class Tree(Struct):
    branches: Annotated[Records, BRANCH, 1]
    cells: Matrix  # the same memory, as a row of numbers for each branch
    terms: Annotated[Records, TERMS, 1]  # only one
    today: Annotated[Records, SLEEVE, 1]  # the asset's sleeve
    sleeves: Annotated[Records, SLEEVE, 1]  # these two are for asking the decision rule
    ledgers: Annotated[Records, LEDGER, 1]
    bars: Annotated[Records, BAR, 1]
    points: Matrix  # [point, variable]: the price there is today's plus this @ box
    closes: Matrix  # [bar, end]: from today's, on the paths of interest
    low: Vector  # the box
    high: Vector


@subroutine
def put(field: Record, low: float, high: float) -> None:
    field["low"], field["high"] = low, high


@subroutine
def move(tree: Tree, first: int, last: int, side: float) -> Pair:
    """Of the price between two points, times `side`."""
    low, high = -PAD, PAD
    for j in range(len(tree.low)):
        factor = side * (tree.points[last, j] - tree.points[first, j])
        low += min(factor * tree.low[j], factor * tree.high[j])
        high += max(factor * tree.low[j], factor * tree.high[j])
    return low, high


@subroutine
def fork(tree: Tree, parent: int) -> int:
    terms = tree.terms[0]
    child: int = terms["count"]
    terms["count"] += 1
    for j in range(SLOPES + len(tree.low)):
        tree.cells[child, j] = tree.cells[parent, j]
    return child


@subroutine
def succeed(tree: Tree, parents: int) -> int:
    """The forks take the place of the first `parents` branches. Returns how many there now are."""
    cells, terms, kept = tree.cells, tree.terms[0], 0
    for child in range(parents, terms["count"]):
        twin = 0
        while twin < kept and not _are_alike(cells, twin, child):
            twin += 1
        if twin < kept:
            _merge(tree, twin, child)
        else:
            kept += 1
            for j in range(SLOPES + len(tree.low)):
                cells[twin, j] = cells[child, j]
    terms["unbounded"] |= kept > MOST_BRANCHES
    terms["count"] = kept = 0 if terms["unbounded"] else kept
    return kept


@subroutine
def _are_alike(cells: Floats, one: int, other: int) -> bool:
    j = 0
    while j < FIRST_RANGE and cells[one, j] == cells[other, j]:
        j += 1
    return j == FIRST_RANGE


@subroutine
def least(tree: Tree, branch: int) -> float:
    """Of its plane, over the box."""
    total: float = tree.cells[branch, LEVEL]
    for j in range(len(tree.low)):
        slope = tree.cells[branch, SLOPES + j]
        total += min(slope * tree.low[j], slope * tree.high[j])
    return total


@subroutine
def _merge(tree: Tree, one: int, other: int) -> None:
    """The new plane is under both, and no lower at its lowest than the lower of them."""
    cells = tree.cells
    for j in range(FIRST_RANGE, FLOOR, 2):
        cells[one, j] = min(cells[one, j], cells[other, j])
        cells[one, j + 1] = max(cells[one, j + 1], cells[other, j + 1])
    cells[one, FLOOR] = min(cells[one, FLOOR], cells[other, FLOOR])

    own, others = least(tree, one), least(tree, other)
    worse, better = (one, other) if own <= others else (other, one)
    excess = 0.0
    for j in range(len(tree.low)):
        slope = cells[worse, SLOPES + j]
        shared = _shared(slope, cells[better, SLOPES + j])
        excess += abs(slope - shared) * (tree.high[j] - tree.low[j])
    kept, level = min(abs(own - others) / excess, 1.0) if excess > 0 else 1.0, min(own, others)
    for j in range(len(tree.low)):
        slope = cells[worse, SLOPES + j]
        shared = _shared(slope, cells[better, SLOPES + j])
        cells[one, SLOPES + j] = slope = shared + kept * (slope - shared)
        level -= min(slope * tree.low[j], slope * tree.high[j])
    cells[one, LEVEL] = level


@subroutine
def _shared(a: float, b: float) -> float:
    return math.copysign(min(abs(a), abs(b)), a) if a * b > 0 else 0.0


@subroutine
def gain_at(tree: Tree, branch: Record, price: float) -> float:
    """The least since the last trade, with its interest."""
    change = branch["side"] * math.expm1(branch["side"] * price)
    size = branch["size"]["low"] if change > 0 else branch["size"]["high"]
    profit: float = size * change + branch["income"]["low"]
    return math.log1p(max(profit, NEAR_RUIN - 1)) if tree.terms[0]["alone"] else profit


@subroutine
def exposure(tree: Tree, branch: Record) -> Pair:
    """The position's value now: over the equity if the asset is alone, which must not be ruined."""
    terms, side, least, most = tree.terms[0], branch["side"], math.inf, 0.0
    for price in (branch["now"]["low"], branch["now"]["high"]):
        growth = math.exp(side * price)
        for size in (branch["size"]["low"], branch["size"]["high"]):
            for income in (branch["income"]["low"], branch["income"]["high"]):
                equity = 1 + income + side * size * (growth - 1) if terms["alone"] else 1.0
                terms["unbounded"] |= not equity > NEAR_RUIN
                least, most = min(least, size * growth / equity), max(most, size * growth / equity)
    return least, most


@subroutine
def settle(tree: Tree, index: int, point: int, between_points: bool) -> None:
    """Books what the position has gained, at `point` or on the way there, and counts from it."""
    branch = tree.branches[index]
    side, start, now = branch["side"], int(branch["start"]), branch["now"]
    smallest, largest = exposure(tree, branch)
    gain = gain_at(tree, branch, now["low"])
    branch["floor"] += gain

    width = now["high"] - now["low"]
    if side and width > 0 and not between_points:
        # A line from the worst price, under the chord by as much as the gain can sag.
        bend = largest if side > 0 else 0.0
        if side > 0 and tree.terms[0]["alone"]:
            share = min(max(0.5, smallest), largest)
            bend = max(share * (1 - share), 0.0)
        slope = max((gain_at(tree, branch, now["high"]) - gain) / width - bend * width / 2, 0.0)
        gain -= slope * (now["low"] + 2 * PAD)
        for j in range(len(tree.low)):
            factor = side * (tree.points[point, j] - tree.points[start, j])
            tree.cells[index, SLOPES + j] += slope * factor
    branch["level"] += gain

    stop, target = branch["stop"], branch["target"]
    put(stop, stop["low"] - now["high"], stop["high"] - now["low"])
    put(target, target["low"] - now["high"], target["high"] - now["low"])
    put(branch["size"], smallest, largest)
    put(branch["income"], 0.0, 0.0)
    put(now, 0.0, 0.0)
    low, high = move(tree, point - point % 2, point, 1.0)
    put(branch["origin"], branch["close"]["low"] + low, branch["close"]["high"] + high)
    branch["start"] = point
