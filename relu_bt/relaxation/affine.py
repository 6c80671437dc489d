"""Affine maps of forms and of ranges."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.lanes import (
    LANES,
    first_lanes,
    lanes_less,
    load,
    load_one,
    lowest_bit,
    muladd,
    spread,
    store,
)
from relu_bt.relaxation.rounding import HUGE, TINY, gamma, inner
from relu_bt.relaxation.workspace import Work

# Between these sizes a sum has not overflowed, and underflow is lost in its rounding allowance.
SAFE_LEAST, SAFE_MOST = 1e-280, 1e280


@inner
def affine(
    weights: Floats, work: Work, size: int, out: int, a: int, bias: int, fan_in: int
) -> None:
    """Rows of `weights` from `bias` on hold the bias, then the weights of slots a, a + 1, ..."""
    forms, slots, lists, last = work.forms, work.slots, work.lists, work.counts[w.SYMBOLS] - 1
    # Once for the evaluation that is being enclosed, and once for the sums made here.
    rounding = gamma(2 * fan_in + 8)

    count = 0
    for i in range(0, fan_in, LANES):
        low, high = load(slots, w.LOW, a + i), load(slots, w.HIGH, a + i)
        error, ends = load(slots, w.ERROR, a + i), abs(low) + abs(high)
        form = abs(load(forms, 0, a + i)) + load(slots, w.RADIUS, a + i)
        store(slots, w.RANGE_MIDDLE, i, 0.5 * low + 0.5 * high)
        store(slots, w.RANGE_HALF, i, 0.5 * high - 0.5 * low + rounding * ends + TINY)
        store(slots, w.WIDE_ERROR, i, error + rounding * (form + error) + TINY)
        count = _list(work, count, i, lanes_less(0.0, ends + form) & first_lanes(fan_in - i))

    for j in range(0, size, LANES):
        middle = load(weights, bias, j)
        half = error = rounding * abs(middle) + TINY
        for p in range(count):  # dead neurons are not listed
            i = lists[w.LISTED, p]
            weight = load(weights, bias + 1 + i, j)
            middle = muladd(weight, load_one(slots, w.RANGE_MIDDLE, i), middle)
            half = muladd(abs(weight), load_one(slots, w.RANGE_HALF, i), half)
            error = muladd(abs(weight), load_one(slots, w.WIDE_ERROR, i), error)
        store(slots, w.LOW, out + j, middle - half)
        store(slots, w.HIGH, out + j, middle + half)
        store(slots, w.ERROR, out + j, error * (1 + rounding))
        off_zero = lanes_less(8 * rounding * half + SAFE_LEAST, abs(abs(middle) - half))
        extreme = ~(off_zero & lanes_less(error + half, SAFE_MOST)) & first_lanes(size - j)
        while extreme:
            column = j + lowest_bit(extreme)
            extreme &= extreme - 1
            _extreme_sum(weights, bias, column, fan_in, slots, a, out + column)

    for k in range(0, last + 1, 4):
        # A ReLU's own symbol is in one input only, so many rows have few inputs to visit.
        k1, k2, k3, count = min(k + 1, last), min(k + 2, last), min(k + 3, last), 0
        for i in range(0, fan_in, LANES):
            sizes = abs(load(forms, k, a + i)) + abs(load(forms, k1, a + i))
            sizes += abs(load(forms, k2, a + i)) + abs(load(forms, k3, a + i))
            present = lanes_less(0.0, sizes) & first_lanes(fan_in - i)
            count = _list(work, count, i, present)
        for j in range(0, size, LANES):
            sum1 = sum2 = sum3 = spread(0.0)
            sum0 = sum1 if k else load(weights, bias, j)
            for p in range(count):
                i = lists[w.LISTED, p]
                weight = load(weights, bias + 1 + i, j)
                sum0 = muladd(load_one(forms, k, a + i), weight, sum0)
                sum1 = muladd(load_one(forms, k1, a + i), weight, sum1)
                sum2 = muladd(load_one(forms, k2, a + i), weight, sum2)
                sum3 = muladd(load_one(forms, k3, a + i), weight, sum3)
            store(forms, k, out + j, sum0)
            store(forms, k + 1, out + j, sum1)
            store(forms, k + 2, out + j, sum2)
            store(forms, k + 3, out + j, sum3)


@inner
def _list(work: Work, count: int, first: int, bits: int) -> int:
    while bits:
        work.lists[w.LISTED, count] = first + lowest_bit(bits)
        bits &= bits - 1
        count += 1
    return count


@inner
def _extreme_sum(
    weights: Floats, bias: int, j: int, n: int, slots: Floats, a: int, out: int
) -> None:
    """One output's range and error again, with care for zero, underflow, overflow and infinity."""
    rounding = gamma(2 * n + 8)
    error = rounding * abs(weights[bias, j]) + TINY
    for row in (w.LOW, w.HIGH):
        sign = 1.0 if row == w.LOW else -1.0  # the upper end is minus the lower end of -sum
        gains, losses = max(sign * weights[bias, j], 0.0), max(-sign * weights[bias, j], 0.0)
        infinite = False
        for i in range(n):
            weight = sign * weights[bias + 1 + i, j]
            end = slots[w.LOW if weight > 0 else w.HIGH, a + i]
            if weight != 0 and row == w.LOW:
                error += abs(weight) * slots[w.WIDE_ERROR, i]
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
    slots[w.ERROR, out] = error * (1 + rounding) if error < SAFE_MOST else math.inf
