"""Branch and bound, and the engine's other entries from Python.

Side 0 maximises -output and side 1 maximises +output. Each has its own boxes.
"""

import math
from typing import NamedTuple

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.backward import blame, ceiling
from relu_bt.relaxation.forward import THIN, forward, open_box
from relu_bt.relaxation.frontier import BOUND, DEPTH, ISSUED, LIMITS, OPEN, Frontier, pop, push
from relu_bt.relaxation.points import run
from relu_bt.relaxation.program import Code, Ints
from relu_bt.relaxation.rounding import TINY, UNIT, entry, inner
from relu_bt.relaxation.workspace import (
    BLAME,
    EVENTS,
    HALF,
    HIGH,
    LOSSY,
    LOW,
    LOWER,
    MIDDLE,
    PLANE,
    UNKNOWN,
    UNKNOWNS,
    UPPER,
    VALUE,
    Work,
)

ONE_PASS_STEPS = 40
SEARCH_STEPS = 4

# Columns of `figures`, per side: the bound over the closed boxes, the greatest value seen, and the
# rounding allowance in that bound.
PROVED, BEST, ALLOWANCE = range(3)
# Columns of `tallies`.
BOXES, MET = range(2)


class Problems(NamedTuple):
    """Problem p is output p % outputs over box p // outputs."""

    lower: Floats
    upper: Floats
    figures: Floats  # [problem, side, column]
    points: Floats  # [problem, side, input]: where BEST was seen
    tallies: Ints  # [problem, column]: the boxes enclosed, and the events met in closed ones


@entry
def evaluate_rows(code: Code, work: Work, points: Floats, values: Floats) -> None:
    for row in range(len(points)):
        for i in range(points.shape[1]):
            work.slots[VALUE, i] = points[row, i]
        run(code, work)
        for j in range(len(code.outputs)):
            values[row, j] = work.slots[VALUE, code.outputs[j]]


@entry
def enclose_rows(
    code: Code, work: Work, lower: Floats, upper: Floats, ends: Floats, steps: int
) -> None:
    for row in range(len(lower)):
        open_box(work, lower, upper, row)
        forward(code, work)
        for j in range(len(code.outputs)):
            slot = code.outputs[j]
            for side in range(2):
                bound, _ = ceiling(work, slot, 2.0 * side - 1, -math.inf, steps)
                ends[row, side, j] = (2 * side - 1) * min(bound, _end(work.slots, slot, side)) + 0.0


@entry
def advance(
    code: Code,
    work: Work,
    frontier: Frontier,
    problems: Problems,
    p: int,
    stop: int,
    tolerance: float,
    threshold: float,
    budget: int,
    quota: int,
) -> int:
    """Works on problems p to stop - 1 for `quota` boxes, or until the frontier needs more room.

    Returns the problem to resume. With a `threshold` that is not NaN, only side 0 is searched.
    """
    figures, tallies, sizes, boxes = (
        problems.figures,
        problems.tallies,
        frontier.sizes,
        frontier.boxes,
    )
    box, lists, outputs, room = work.box, work.lists, len(code.outputs), frontier.keys.shape[1]
    while p < stop:
        slot = code.outputs[p % outputs]
        open_box(work, problems.lower, problems.upper, p // outputs)
        unknowns = work.counts[UNKNOWNS]
        if tallies[p, BOXES] == 0:
            for side in range(2):
                sizes[side, OPEN] = sizes[side, ISSUED] = 0
                _open(frontier, work, side, math.inf, 0.0)
        while tallies[p, BOXES] < max(budget, 2):
            side, target = _next_side(frontier, figures, p, tallies[p, BOXES], tolerance, threshold)
            if side < 0:
                break
            full = sizes[side, OPEN] + 2 > room
            if tallies[p, BOXES] and (quota <= 0 or (full and room < frontier.capacity)):
                return p
            row = pop(frontier, side)
            inherited, depth = boxes[side, row, BOUND], boxes[side, row, DEPTH]
            for k in range(unknowns):
                box[LOWER, lists[UNKNOWN, k]] = boxes[side, row, LIMITS + 2 * k]
                box[UPPER, lists[UNKNOWN, k]] = boxes[side, row, LIMITS + 2 * k + 1]
            quota -= 1
            tallies[p, BOXES] += 1

            forward(code, work)
            steps = SEARCH_STEPS if depth else ONE_PASS_STEPS
            plane, rounding = ceiling(work, slot, 2.0 * side - 1, target, steps)
            bound = min(inherited, plane, _end(work.slots, slot, side))
            events = work.counts[EVENTS]
            if events & LOSSY or not rounding < math.inf:
                rounding = 0.0
            if bound > target or not depth:
                _try_corner(code, work, problems, p, side)
                target = _target(figures, p, side, tolerance, threshold)
            if bound > target + 2 * rounding and not full:
                if plane < math.inf and _clip(work, plane - target):
                    figures[p, side, PROVED] = max(figures[p, side, PROVED], target)
                i = _widest_cause(work, problems, p // outputs, plane < math.inf)
                if i >= 0:
                    low, high = box[LOWER, i], box[UPPER, i]
                    box[UPPER, i] = middle = low / 2 + high / 2
                    _open(frontier, work, side, bound, depth + 1)
                    box[LOWER, i], box[UPPER, i] = middle, high
                    _open(frontier, work, side, bound, depth + 1)
                    tallies[p, MET] |= events if bound == math.inf else 0
                    continue
            figures[p, side, PROVED] = max(figures[p, side, PROVED], bound)
            figures[p, side, ALLOWANCE] = max(figures[p, side, ALLOWANCE], 2 * rounding)
            tallies[p, MET] |= events
        for side in range(2):
            for place in range(sizes[side, OPEN]):
                still_open = boxes[side, frontier.rows[side, place], BOUND]
                figures[p, side, PROVED] = max(figures[p, side, PROVED], still_open)
        p += 1
        if quota <= 0:
            break
    return p


@inner
def _end(slots: Floats, slot: int, side: int) -> float:
    return float(slots[HIGH, slot] if side else -slots[LOW, slot])


@inner
def _target(figures: Floats, p: int, side: int, tolerance: float, threshold: float) -> float:
    """The bound at which a box needs no more work."""
    best = figures[p, side, BEST]
    if not math.isnan(threshold):
        wanted = math.inf if side or best >= -threshold else math.nextafter(-threshold, -math.inf)
    elif math.isinf(best):
        wanted = best
    else:
        width = best + figures[p, 1 - side, BEST]
        if math.isinf(width + max(figures[p, 1 - side, PROVED], 0.0)):
            width = min(width, abs(best))  # beside an infinite end, any distance would pass
        wanted = best + 0.499 * tolerance * width
    return float(max(wanted, figures[p, side, PROVED]))


@inner
def _next_side(
    frontier: Frontier, figures: Floats, p: int, done: int, tolerance: float, threshold: float
) -> tuple[int, float]:
    """The side that is furthest from its target, and that target; -1 when both have met theirs."""
    chosen, chosen_target, furthest = -1, 0.0, 0.0
    for side in range(2):
        target = _target(figures, p, side, tolerance, threshold)
        if side == done:  # each side's first box
            return side, min(target, figures[p, side, BEST])
        while frontier.sizes[side, OPEN]:
            bound = frontier.boxes[side, frontier.rows[side, 0], BOUND]
            if bound > target:
                if bound - target > furthest:
                    chosen, chosen_target, furthest = side, target, bound - target
                break
            figures[p, side, PROVED] = max(figures[p, side, PROVED], bound)
            pop(frontier, side)
    return chosen, chosen_target


@inner
def _open(frontier: Frontier, work: Work, side: int, bound: float, depth: float) -> None:
    row = push(frontier, side, bound, depth)
    for k in range(work.counts[UNKNOWNS]):
        frontier.boxes[side, row, LIMITS + 2 * k] = work.box[LOWER, work.lists[UNKNOWN, k]]
        frontier.boxes[side, row, LIMITS + 2 * k + 1] = work.box[UPPER, work.lists[UNKNOWN, k]]


@inner
def _try_corner(code: Code, work: Work, problems: Problems, p: int, side: int) -> None:
    """Evaluates the corner of the box at which the bounding plane is highest."""
    box, slots = work.box, work.slots
    for i in range(box.shape[1]):
        slots[VALUE, i] = box[MIDDLE, i]
    for k in range(work.counts[UNKNOWNS]):
        i, rise = work.lists[UNKNOWN, k], work.symbols[PLANE, k + 1]
        if rise:
            slots[VALUE, i] = box[UPPER if rise > 0 else LOWER, i]
    run(code, work)
    for either in range(2):
        value = (2 * either - 1) * slots[VALUE, code.outputs[p % len(code.outputs)]]
        if value >= problems.figures[p, either, BEST]:
            problems.figures[p, either, BEST] = value
            for i in range(box.shape[1]):
                problems.points[p, either, i] = slots[VALUE, i]


@inner
def _clip(work: Work, excess: float) -> bool:
    """Cuts off the parts of the box where the plane is `excess` or more below its peak."""
    box, clipped = work.box, False
    for k in range(work.counts[UNKNOWNS]):
        i, rise = work.lists[UNKNOWN, k], work.symbols[PLANE, k + 1]
        if excess < 2 * abs(rise):
            middle, half = box[MIDDLE, i], box[HALF, i]
            shift = half * (1 - excess / abs(rise)) - (16 * UNIT * (abs(middle) + half) + TINY)
            if rise > 0:
                box[LOWER, i] = min(max(box[LOWER, i], middle + shift), box[UPPER, i])
            else:
                box[UPPER, i] = max(min(box[UPPER, i], middle - shift), box[LOWER, i])
            clipped = True
    return clipped


@inner
def _widest_cause(work: Work, problems: Problems, row: int, informed: bool) -> int:
    """The input to split: the one most to blame for the noise, else the least split; or -1."""
    blame(work)
    informed &= not work.counts[EVENTS] & LOSSY
    chosen, highest, box = -1, -1.0, work.box
    for k in range(work.counts[UNKNOWNS]):
        i = work.lists[UNKNOWN, k]
        low, high = box[LOWER, i], box[UPPER, i]
        left = (high - low) / (problems.upper[row, i] - problems.lower[row, i])
        if left > THIN and low < low / 2 + high / 2 < high:
            score = work.symbols[BLAME, k + 1] * (high - low) / box[HALF, i] if informed else left
            if not score <= highest:
                chosen, highest = i, score
    return chosen
