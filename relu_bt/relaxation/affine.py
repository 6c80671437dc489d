"""Affine maps of forms and of ranges."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.lanes import LANES, greater, lesser, load, muladd, spread, store
from relu_bt.relaxation.program import Code, Ints
from relu_bt.relaxation.rounding import HUGE, TINY, gamma, inner
from relu_bt.relaxation.workspace import (
    ERROR,
    HIGH,
    LEFT,
    LIVE,
    LOW,
    RADIUS,
    RIGHT,
    SYMBOLS,
    WIDE_ERROR,
    WIDE_HIGH,
    WIDE_LOW,
    Work,
)

# Between these sizes a sum has not overflowed, and underflow is lost in its rounding allowance.
SAFE_LEAST, SAFE_MOST = 1e-280, 1e280


@inner
def multiply(
    left: Floats,
    row: int,
    last_row: int,
    right: Floats,
    right_start: int,
    lists: Ints,
    count: int,
    result: Floats,
    start: int,
    size: int,
) -> None:
    """Four rows of a matrix product, over the listed columns of `left` and rows of `right`."""
    row1, row2, row3 = min(row + 1, last_row), min(row + 2, last_row), min(row + 3, last_row)
    for j in range(0, size, 2 * LANES):
        # Eight sums stay in registers, enough to keep two multiply-add units busy.
        a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0.0)
        for p in range(count):
            i, k = lists[LEFT, p] & 0xFFFFFFFF, lists[RIGHT, p]
            w0, w1 = load(right, k, right_start + j), load(right, k, right_start + j + LANES)
            a0, a1 = muladd(left[row, i], w0, a0), muladd(left[row, i], w1, a1)
            b0, b1 = muladd(left[row1, i], w0, b0), muladd(left[row1, i], w1, b1)
            c0, c1 = muladd(left[row2, i], w0, c0), muladd(left[row2, i], w1, c1)
            d0, d1 = muladd(left[row3, i], w0, d0), muladd(left[row3, i], w1, d1)
        store(result, row, start + j, a0)
        store(result, row, start + j + LANES, a1)
        store(result, row + 1, start + j, b0)
        store(result, row + 1, start + j + LANES, b1)
        store(result, row + 2, start + j, c0)
        store(result, row + 2, start + j + LANES, c1)
        store(result, row + 3, start + j, d0)
        store(result, row + 3, start + j + LANES, d1)


@inner
def affine(code: Code, work: Work, size: int, out: int, first: int, bias: int, fan_in: int) -> None:
    forms, slots, lists, weights = work.forms, work.slots, work.lists, code.weights
    sources, last = code.sources, work.counts[SYMBOLS] - 1
    # Once for the evaluation that is being enclosed, and once for the sums made here.
    rounding = gamma(2 * fan_in + 4)

    live = 0  # dead neurons drop out
    for i in range(fan_in):
        slot = sources[first + i]
        low, high = slots[LOW, slot], slots[HIGH, slot]
        magnitude = abs(forms[0, slot]) + slots[RADIUS, slot] + slots[ERROR, slot]
        slots[WIDE_LOW, slot] = low - rounding * abs(low) - (TINY if low else 0.0)
        slots[WIDE_HIGH, slot] = high + rounding * abs(high) + (TINY if high else 0.0)
        slots[WIDE_ERROR, slot] = slots[ERROR, slot] + rounding * magnitude + TINY
        lists[LIVE, live] = i
        live += (low != 0) | (high != 0)

    for j in range(0, size, LANES):
        offset = load(weights, bias, j)
        errors = rounding * abs(offset)
        lows, highs = offset - errors, offset + errors
        more_lows = more_highs = spread(0.0)
        for p in range(live):
            i = lists[LIVE, p]
            slot, weight = sources[first + i], load(weights, bias + 1 + i, j)
            positive, negative = greater(weight, 0.0), lesser(weight, 0.0)
            low, high = slots[WIDE_LOW, slot], slots[WIDE_HIGH, slot]
            lows, more_lows = muladd(positive, low, lows), muladd(negative, high, more_lows)
            highs, more_highs = muladd(positive, high, highs), muladd(negative, low, more_highs)
            errors = muladd(abs(weight), slots[WIDE_ERROR, slot], errors)
        store(slots, LOW, out + j, lows + more_lows)
        store(slots, HIGH, out + j, highs + more_highs)
        store(slots, ERROR, out + j, errors + TINY)
    for j in range(size):
        least = min(abs(slots[LOW, out + j]), abs(slots[HIGH, out + j]))
        if not (slots[ERROR, out + j] < SAFE_MOST and least > SAFE_LEAST):
            _extreme_sum(weights, bias, j, sources, first, fan_in, slots, out + j)

    for row in range(0, last + 1, 4):
        # A ReLU's own symbol is in one input only, so most rows have few inputs to visit.
        row1, row2, row3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        count = 0
        for p in range(live):
            i = lists[LIVE, p]
            slot = sources[first + i]
            lists[LEFT, count], lists[RIGHT, count] = slot, bias + 1 + i
            upper_pair = abs(forms[row, slot]) + abs(forms[row1, slot])
            count += upper_pair + (abs(forms[row2, slot]) + abs(forms[row3, slot])) != 0
        multiply(forms, row, last, weights, 0, lists, count, forms, out, size)
    for j in range(0, size, LANES):
        store(forms, 0, out + j, load(forms, 0, out + j) + load(weights, bias, j))


@inner
def _extreme_sum(
    weights: Floats, bias: int, j: int, sources: Ints, first: int, n: int, slots: Floats, out: int
) -> None:
    """One output's range and error again, with care for zero, underflow, overflow and infinity."""
    rounding = gamma(2 * n + 4)
    error = rounding * abs(weights[bias, j]) + TINY
    for row, sign in ((LOW, 1.0), (HIGH, -1.0)):  # the upper end is minus the lower end of -sum
        gains, losses = max(sign * weights[bias, j], 0.0), max(-sign * weights[bias, j], 0.0)
        infinite = False
        for i in range(n):
            weight, slot = sign * weights[bias + 1 + i, j], sources[first + i]
            end = slots[LOW if weight > 0 else HIGH, slot]
            if weight != 0 and row == LOW:
                error += abs(weight) * slots[WIDE_ERROR, slot]
            if weight == 0 or end == 0:
                continue
            if (weight > 0) == (end > 0):
                gains += max(weight * end - TINY, 0.0)
                infinite |= math.isinf(end)
            else:
                losses += TINY - weight * end
        losses *= 1 + rounding
        if losses > HUGE:
            slots[row, out] = -sign * math.inf
        elif infinite:
            slots[row, out] = sign * math.inf
        else:
            slots[row, out] = sign * (min(gains, HUGE) * (1 - rounding) - losses) + 0.0
    slots[ERROR, out] = error if error < SAFE_MOST else math.inf
