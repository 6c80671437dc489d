"""The backward pass: upper bounds on 16 signed forms at once, one in each lane.

A form alone bounds each ReLU's symbol by -1 and 1, which is far from the truth almost everywhere.
Under a negative weight, relu(z) >= slope * z replaces the symbol by earlier ones, for any slope in
[0, 1]. Every choice of slopes gives a proof, and a few gradient steps look for a good one. The
other symbols may then give way to their polynomials.
"""

import math
from typing import Any

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.lanes import (
    LANES,
    greater,
    if_less,
    lanes_less,
    lesser,
    load,
    load_one,
    muladd,
    pick,
    spread,
    store,
)
from relu_bt.relaxation.rounding import TINY, gamma, inner
from relu_bt.relaxation.workspace import Work

HALF_LANES = LANES // 2
FIRST_HALF = 2**HALF_LANES - 1  # as bits

# These steer the descent, and have no bearing on soundness.
INNER_RATE, LEAST_RATE, RATE_RATIO = 1.5, 0.3, 1.5
BOLDNESS = 3.0  # a slope starts this many times as far from 1/2 as the chord's


@inner
def tighten(work: Work, size: int, first: int, smooth: bool, steps: int) -> None:
    """Narrows the ranges of a function's inputs; of a kink's, only those that straddle zero."""
    slots, lists, lanes, count = work.slots, work.lists, work.lanes, 0
    for slot in range(first, first + size):
        lists[w.LISTED, count] = slot
        straddles = (slots[w.LOW, slot] < 0) & (slots[w.HIGH, slot] > 0)
        count += (slots[w.RADIUS, slot] > 0) & (smooth | straddles)
    for spare in range(count, count + HALF_LANES):
        lists[w.LISTED, spare] = first
    for start in range(0, count, HALF_LANES):
        _pose(work, start)
        store(lanes, w.RATE, 0, INNER_RATE)
        _prove(work, steps, -math.inf, -math.inf)
        for lane in range(min(HALF_LANES, count - start)):
            slot = lists[w.LISTED, start + lane]
            slots[w.LOW, slot] = max(slots[w.LOW, slot], -lanes[w.CEILING, lane])
            slots[w.HIGH, slot] = min(slots[w.HIGH, slot], lanes[w.CEILING, HALF_LANES + lane])


@inner
def ceilings(work: Work, slot: int, steps: int, target0: float, target1: float) -> tuple[int, int]:
    """The lanes with the best bounds on -value and on +value. Stops once both meet their targets.

    With c = dual[:, PLANE + lane], the signed value is at most
    lanes[CEILING, lane] - sum(|c[k]| - c[k] * symbol k), over the unknowns.
    """
    lanes, rate = work.lanes, LEAST_RATE
    for lane in range(HALF_LANES):  # spare lanes try other step sizes
        work.lists[w.LISTED, lane] = slot
        lanes[w.RATE, lane] = lanes[w.RATE, HALF_LANES + lane] = rate
        rate *= RATE_RATIO
    _pose(work, 0)
    _prove(work, steps, target0, target1)
    best0, best1 = 0, HALF_LANES
    for lane in range(HALF_LANES):
        if lanes[w.CEILING, lane] < lanes[w.CEILING, best0]:
            best0 = lane
        if lanes[w.CEILING, HALF_LANES + lane] < lanes[w.CEILING, best1]:
            best1 = HALF_LANES + lane
    return best0, best1


@inner
def _pose(work: Work, start: int) -> None:
    """Puts minus the forms of eight listed slots in the lanes, and then the forms."""
    at = work.lists[w.LISTED, start:]
    chosen = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
    for k in range(work.counts[w.SYMBOLS]):
        store(work.dual, k, w.OBJECTIVE, pick(work.forms, k, chosen))
    size = abs(pick(work.forms, 0, chosen)) + abs(pick(work.slots, w.RADIUS, chosen))
    store(work.lanes, w.FORM_SIZE, 0, size)
    store(work.lanes, w.FORM_ERROR, 0, abs(pick(work.slots, w.ERROR, chosen)))


@inner
def _product(
    left: Floats, first: int, end: int, dual: Floats, column: int, start: int, stop: int
) -> None:
    """dual[first:end, SUM] = left[first:end, start:stop] @ dual[start:stop, column]."""
    for row in range(first, end, 4):
        sum0 = sum1 = sum2 = sum3 = spread(0.0)
        for k in range(start, stop):
            x = load(dual, k, column)
            sum0 = muladd(load_one(left, row, k), x, sum0)
            sum1 = muladd(load_one(left, row + 1, k), x, sum1)
            sum2 = muladd(load_one(left, row + 2, k), x, sum2)
            sum3 = muladd(load_one(left, row + 3, k), x, sum3)
        store(dual, row, w.SUM, sum0)
        store(dual, row + 1, w.SUM, sum1)
        store(dual, row + 2, w.SUM, sum2)
        store(dual, row + 3, w.SUM, sum3)


@inner
def _prove(work: Work, steps: int, target0: float, target1: float) -> None:
    """Leaves the least bound that it finds for each posed form in lanes[CEILING]."""
    dual, symbols, lanes, counts = work.dual, work.symbols, work.lanes, work.counts
    known, first = counts[w.SYMBOLS], counts[w.UNKNOWNS] + 1
    for e in range(first, known):
        slope = 0.5 + BOLDNESS * (load_one(symbols, w.CHORD, e) - 0.5)
        store(dual, e, w.SLOPE, min(max(slope, 0.0), 1.0))
    for k in range(first):
        store(dual, k, w.PLANE, 0.0)
    store(lanes, w.CEILING, 0, math.inf)
    store(lanes, w.ALLOWED, 0, 0.0)
    if counts[w.EXPANDED] > first and steps > 2:
        # Worth trying in a thorough pass: with few unknowns, polynomials alone may do best.
        for k in range(known):
            store(dual, k, w.WEIGHT, load(dual, k, w.OBJECTIVE))
        size, error = load(lanes, w.FORM_SIZE, 0), load(lanes, w.FORM_ERROR, 0)
        _offer(work, _use_polynomials(work, -math.inf), size, error)
    for step in range(steps + 1):
        noise, size, error = _substitute(work)
        _offer(work, noise, size, error)
        met0 = ~lanes_less(target0, load(lanes, w.CEILING, 0)) & FIRST_HALF
        met1 = ~lanes_less(target1, load(lanes, w.CEILING, 0)) & FIRST_HALF << HALF_LANES
        if known == first or (met0 and met1):
            break
        if step == steps:
            if counts[w.EXPANDED] > first:
                _offer(work, _use_polynomials(work, 0.0), size, error)
            break
        _descend(work, load(lanes, w.RATE, 0) / (1 + step / 2))


@inner
def _substitute(work: Work) -> tuple[Any, Any, Any]:
    """Removes the noise symbols, last first. Returns their sum, and the total size and error."""
    dual, symbols = work.dual, work.symbols
    known, first = work.counts[w.SYMBOLS], work.counts[w.UNKNOWNS] + 1
    size, error = load(work.lanes, w.FORM_SIZE, 0), load(work.lanes, w.FORM_ERROR, 0)
    noise, end = spread(0.0), known
    while end:
        start = work.lists[w.SIBLINGS, end - 1] if end > first else 0
        _product(work.links.T, start, end, dual, w.FACTOR, end, known)
        for e in range(start, end):
            weight = load(dual, e, w.OBJECTIVE) + load(dual, e, w.SUM)
            store(dual, e, w.WEIGHT, weight)
            if start:
                # e >= (slope - chord) * per_gap * z - 1
                tilt = load(dual, e, w.SLOPE) - load_one(symbols, w.CHORD, e)
                factor = lesser(weight, 0.0) * (tilt * load_one(symbols, w.PER_GAP, e))
                store(dual, e, w.FACTOR, factor)
                noise += abs(weight)
                size = muladd(abs(factor) + TINY, load_one(symbols, w.LINK_SIZE, e), size)
                error = muladd(abs(factor), load_one(symbols, w.LINK_ERROR, e), error)
        end = start
    return noise, size, error


@inner
def _use_polynomials(work: Work, least: float) -> Any:
    """Uses polynomials, except for ReLUs with weights below `least`. Returns the noise."""
    dual, counts, basis = work.dual, work.counts, work.basis
    first, noise = counts[w.UNKNOWNS] + 1, spread(0.0)
    for e in range(first, counts[w.SYMBOLS]):
        weight = load(dual, e, w.WEIGHT)
        curved = greater(weight, least) if work.symbols[w.PER_GAP, e] else weight
        store(dual, e, w.FACTOR, curved)
        noise += abs(weight - curved) + abs(curved) * work.symbols[w.RESIDUAL, e]
    _product(work.terms, 0, counts[w.TERMS], dual, w.FACTOR, first, counts[w.EXPANDED])
    for m in range(counts[w.TERMS]):
        k = basis[m, w.SYMBOL_OF]
        if k < 0:
            noise += abs(load(dual, m, w.SUM))
        else:
            store(dual, k, w.WEIGHT, load(dual, k, w.WEIGHT) + load(dual, m, w.SUM))
    return noise


@inner
def _offer(work: Work, noise: Any, size: Any, error: Any) -> None:
    """Keeps the bound that the weights now give, in the lanes where it is the best so far."""
    dual, lanes, counts = work.dual, work.lanes, work.counts
    for k in range(1, counts[w.UNKNOWNS] + 1):
        noise += abs(load(dual, k, w.WEIGHT))
    relative = gamma(4 * (counts[w.SYMBOLS] + counts[w.TERMS]))
    rounding = error + relative * (size + noise + error) + TINY
    bound, best = load(dual, 0, w.WEIGHT) + (noise + rounding), load(lanes, w.CEILING, 0)
    store(lanes, w.CEILING, 0, lesser(bound, best))  # an overflow gives inf or NaN, and never wins
    store(lanes, w.ALLOWED, 0, if_less(bound, best, rounding, load(lanes, w.ALLOWED, 0)))
    for k in range(1, counts[w.UNKNOWNS] + 1):
        plane = if_less(bound, best, load(dual, k, w.WEIGHT), load(dual, k, w.PLANE))
        store(dual, k, w.PLANE, plane)


@inner
def _descend(work: Work, rate: Any) -> None:
    """Turns each slope towards the side on which z lies where the bound is reached."""
    dual, symbols = work.dual, work.symbols
    known, first = work.counts[w.SYMBOLS], work.counts[w.UNKNOWNS] + 1
    store(dual, 0, w.POINT, 1.0)
    for k in range(1, first):
        store(dual, k, w.POINT, if_less(load(dual, k, w.WEIGHT), 0.0, -1.0, 1.0))
    start = first
    while start < known:
        end = start + 1
        while end < known and work.lists[w.SIBLINGS, end] == start:
            end += 1
        _product(work.links, start, end, dual, w.POINT, 0, start)
        for e in range(start, end):
            z, slope, weight = load(dual, e, w.SUM), load(dual, e, w.SLOPE), load(dual, e, w.WEIGHT)
            chord, per_gap = load_one(symbols, w.CHORD, e), load_one(symbols, w.PER_GAP, e)
            store(dual, e, w.POINT, if_less(weight, 0.0, (slope - chord) * z * per_gap - 1.0, 1.0))
            turned = slope + rate * z * (1 / load_one(symbols, w.LINK_SIZE, e))
            store(dual, e, w.SLOPE, lesser(greater(turned, 0.0), 1.0))
        start = end
