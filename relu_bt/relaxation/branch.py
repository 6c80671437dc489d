"""Branch and bound over the unknown inputs.

Side 0 maximises -output and side 1 maximises +output. One enclosure of a box serves both.
"""

import math
from typing import NamedTuple

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.backward import ceilings
from relu_bt.relaxation.cutting import MOST_CUTS, choose_cuts, keep, shrink
from relu_bt.relaxation.forward import forward, open_box
from relu_bt.relaxation.frontier import DEPTH, ISSUED, LIMITS, OPEN, Frontier, pop, push
from relu_bt.relaxation.points import run
from relu_bt.relaxation.program import Code, Ints
from relu_bt.relaxation.rounding import entry, inner
from relu_bt.relaxation.workspace import Work

# Gradient steps of the backward pass, for a whole box and for a part of one.
ONE_PASS_STEPS = 8
SEARCH_STEPS = 2
BOXES_BETWEEN_CLIMBS = 64

# Columns of `figures`, for each side: the bound over all that is closed, the rounding allowance in
# it, the greatest value seen, and the bound of the present box, which is -inf once it is closed.
PROVED, ALLOWANCE, BEST, BOUND = range(4)
# Columns of `tallies`: the boxes enclosed, and the events met in those that are closed or infinite.
BOXES, MET = range(2)


class Problems(NamedTuple):
    """Problem p is output p % outputs over box p // outputs."""

    lower: Floats
    upper: Floats
    figures: Floats  # [problem, side, column]
    points: Floats  # [problem, side, input]: where BEST was seen
    tallies: Ints  # [problem, column]
    tolerance: float
    threshold: float  # NaN, or the question is only whether the output stays above it


@entry
def advance(
    code: Code,
    work: Work,
    frontier: Frontier,
    problems: Problems,
    p: int,
    stop: int,
    budget: int,
    quota: int,
) -> int:
    """Works on problems p to stop - 1 for `quota` boxes, or until the frontier needs more room.

    Returns the problem to resume.
    """
    tallies, sizes, room = problems.tallies, frontier.sizes, len(frontier.keys)
    while p < stop and quota > 0:
        figures = problems.figures[p]
        open_box(work, problems.lower, problems.upper, p // len(code.outputs))
        if tallies[p, BOXES] == 0:
            sizes[OPEN] = sizes[ISSUED] = 0
            figures[0, BOUND] = figures[1, BOUND] = math.inf
            _open(frontier, work, figures, math.inf, 0.0, 0)
        while sizes[OPEN] and tallies[p, BOXES] < max(budget, 1):
            full = sizes[OPEN] + 2**MOST_CUTS > room
            if quota <= 0 or (full and room < frontier.capacity):
                return p
            depth = _take(frontier, work, figures)
            if not _close(problems, p):
                continue
            quota -= 1
            tallies[p, BOXES] += 1
            steps = SEARCH_STEPS if depth else ONE_PASS_STEPS
            climb = tallies[p, BOXES] % BOXES_BETWEEN_CLIMBS == 0 or tallies[p, BOXES] >= budget
            promise = _examine(code, work, problems, p, steps, climb)
            urgency = _close(problems, p)
            cuts = choose_cuts(work, shrink(work), promise) if urgency and not full else -1
            if cuts < 0 or urgency == math.inf:
                tallies[p, MET] |= work.counts[w.EVENTS]
            if cuts < 0:
                _settle(figures, 0)
                _settle(figures, 1)
            else:
                _open(frontier, work, figures, urgency, depth + 1, cuts)
        for place in range(sizes[OPEN]):
            for side in range(2):
                still_open = frontier.boxes[frontier.rows[place], side]
                figures[side, PROVED] = max(figures[side, PROVED], still_open)
        p += 1
    return p


@inner
def _examine(code: Code, work: Work, problems: Problems, p: int, steps: int, climb: bool) -> float:
    """Bounds the open sides of the box, and tries its best corners.

    Returns which share of the way from the corner's value up to the bound is below the target: the
    nearer that is to 1, the sooner splitting will close the box.
    """
    figures, slot, promise = problems.figures[p], code.outputs[p % len(code.outputs)], 1.0
    forward(code, work, steps)
    lanes = ceilings(work, slot, steps, _target(problems, p, 0), _target(problems, p, 1))
    for side in range(2):
        lane, sign = lanes[side], 2.0 * side - 1
        plane, rounding = work.lanes[w.CEILING, lane], 2 * work.lanes[w.ALLOWED, lane]
        if work.counts[w.EVENTS] & w.LOSSY:
            rounding = 0.0
        end = sign * work.slots[w.HIGH if side else w.LOW, slot]
        figures[side, BOUND] = bound = min(figures[side, BOUND], plane, end)
        corner = -math.inf
        if bound > _target(problems, p, side) or problems.tallies[p, BOXES] == 1:
            _go_to_corner(work, lane)
            corner = sign * _try(code, work, problems, p)
            if climb:
                _climb(code, work, problems, p, sign, corner)
        target = _target(problems, p, side)
        if bound > target + rounding:
            if keep(work, lane, plane - target):
                figures[side, PROVED] = target
            if math.isfinite(bound - corner):
                promise = min(promise, (target - corner) / (bound - corner))
        elif bound > -math.inf:
            figures[side, ALLOWANCE] = max(figures[side, ALLOWANCE], rounding)
            _settle(figures, side)
    return promise


@inner
def _target(problems: Problems, p: int, side: int) -> float:
    """The bound at which this side of the present box needs no more work."""
    figures, level = problems.figures[p], -problems.threshold
    best = figures[side, BEST]
    if figures[side, BOUND] == -math.inf:
        wanted = math.inf
    elif not math.isnan(level):
        wanted = math.inf if side or best >= level else math.nextafter(level, -math.inf)
    elif math.isinf(best):
        wanted = best
    else:
        width = best + figures[1 - side, BEST]
        if max(width, figures[1 - side, PROVED], figures[1 - side, BOUND]) == math.inf:
            width = min(width, abs(best))  # beside an infinite end, any distance would pass
        wanted = best + 0.499 * problems.tolerance * width
    return float(max(wanted, figures[side, PROVED]))


@inner
def _close(problems: Problems, p: int) -> float:
    """Closes the sides of the box that meet their target; returns by how much the others miss."""
    if problems.tallies[p, BOXES] == 0:
        return math.inf
    urgency = 0.0
    for side in range(2):
        bound, target = problems.figures[p, side, BOUND], _target(problems, p, side)
        if bound > target:
            urgency = max(urgency, bound - target)
        else:
            _settle(problems.figures[p], side)
    return urgency


@inner
def _settle(figures: Floats, side: int) -> None:
    figures[side, PROVED] = max(figures[side, PROVED], figures[side, BOUND])
    figures[side, BOUND] = -math.inf


@inner
def _open(
    frontier: Frontier, work: Work, figures: Floats, urgency: float, depth: float, cuts: int
) -> None:
    """Opens the parts that halving the present box along the listed unknowns gives."""
    boxes = frontier.boxes
    for part in range(1 << cuts):
        row = push(frontier, urgency, depth)
        boxes[row, 0], boxes[row, 1] = figures[0, BOUND], figures[1, BOUND]
        for k in range(work.counts[w.UNKNOWNS]):
            for end in (w.LOWER, w.UPPER):
                boxes[row, LIMITS + 2 * k + end] = work.box[end, work.lists[w.UNKNOWN, k]]
        for cut in range(cuts):
            low = LIMITS + 2 * work.lists[w.LISTED, cut]
            boxes[row, low + (part >> cut & 1)] = boxes[row, low] / 2 + boxes[row, low + 1] / 2


@inner
def _take(frontier: Frontier, work: Work, figures: Floats) -> float:
    """Makes the most urgent open box the present one, and returns its depth."""
    row, boxes = pop(frontier), frontier.boxes
    figures[0, BOUND], figures[1, BOUND] = boxes[row, 0], boxes[row, 1]
    for k in range(work.counts[w.UNKNOWNS]):
        for end in (w.LOWER, w.UPPER):
            work.box[end, work.lists[w.UNKNOWN, k]] = boxes[row, LIMITS + 2 * k + end]
    return float(boxes[row, DEPTH])


@inner
def _go_to_corner(work: Work, lane: int) -> None:
    """Sets the inputs to the corner of the box at which a lane's plane is highest."""
    for i in range(work.box.shape[1]):
        work.slots[w.VALUE, i] = work.box[w.MIDDLE, i]
    for k in range(work.counts[w.UNKNOWNS]):
        i, rise = work.lists[w.UNKNOWN, k], work.dual[k + 1, w.PLANE + lane]
        if rise:
            work.slots[w.VALUE, i] = work.box[w.UPPER if rise > 0 else w.LOWER, i]


@inner
def _try(code: Code, work: Work, problems: Problems, p: int) -> float:
    """The output at the inputs as they are set, recorded if it is a new extreme."""
    run(code, work)
    value = work.slots[w.VALUE, code.outputs[p % len(code.outputs)]]
    for side in range(2):
        if (2 * side - 1) * value >= problems.figures[p, side, BEST]:
            problems.figures[p, side, BEST] = (2 * side - 1) * value
            for i in range(work.box.shape[1]):
                problems.points[p, side, i] = work.slots[w.VALUE, i]
    return float(value)


@inner
def _climb(code: Code, work: Work, problems: Problems, p: int, sign: float, height: float) -> None:
    """Moves one unknown at a time from the point last tried, in ever shorter steps."""
    slots, share = work.slots, 0.5
    for _ in range(8):
        for k in range(work.counts[w.UNKNOWNS]):
            i = work.lists[w.UNKNOWN, k]
            low, high, start = (
                work.box[w.WHOLE_LOWER, i],
                work.box[w.WHOLE_UPPER, i],
                slots[w.VALUE, i],
            )
            for step in (share, -share):
                slots[w.VALUE, i] = moved = min(max(start + step * (high - low), low), high)
                value = sign * _try(code, work, problems, p) if moved != start else height
                if value > height:
                    height = value
                    break
                slots[w.VALUE, i] = start
        share *= 0.6
