"""For each elementwise primitive: its range, and a line or plane that is within NOISE of it."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program as ops
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.curves import chord, curve_range, events_of
from relu_bt.relaxation.lanes import LANES, greater, if_less, load, store
from relu_bt.relaxation.rounding import (
    TINY,
    UNIT,
    add_down,
    centred,
    inner,
    mul_down,
)


@inner
def relu_lines(slots: Floats, size: int, out: int, a: int) -> None:
    """With the chord's slope, relu(z) - slope * z is 0 at the kink and greatest at an end."""
    for j in range(0, size, LANES):
        low, high = load(slots, w.LOW, a + j), load(slots, w.HIGH, a + j)
        slope = if_less(low, 0.0, if_less(0.0, high, high / (high - low), 0.0), 1.0)
        gap = greater(abs(low) * slope, high * (1.0 - slope)) * (0.5 + 4 * UNIT) + TINY
        half_gap = if_less(low, 0.0, if_less(0.0, high, gap, 0.0), 0.0)
        store(slots, w.SLOPE_A, out + j, slope)
        store(slots, w.SLOPE_B, out + j, 0.0)
        store(slots, w.OFFSET, out + j, half_gap)
        store(slots, w.NOISE, out + j, half_gap)
        store(slots, w.LOW, out + j, greater(low, 0.0))
        store(slots, w.HIGH, out + j, greater(high, 0.0))


@inner
def line(op: int, slots: Floats, out: int, a: int, b: int, c: int) -> int:
    """Any other primitive, for one slot. Returns the events that it met."""
    low, high, b_low, b_high = slots[w.LOW, a], slots[w.HIGH, a], slots[w.LOW, b], slots[w.HIGH, b]
    slope, b_slope, offset, noise, events = 1.0, 0.0, 0.0, 0.0, 0
    if op == ops.NEG:
        slope, low, high = -1.0, 0.0 - high, 0.0 - low
    elif op == ops.ADD:
        b_slope, low, high = 1.0, add_down(low, b_low), 0.0 - add_down(-high, -b_high)
    elif op == ops.MAX:  # the form is that of c
        low, high = max(low, b_low, slots[w.LOW, c]), min(max(high, b_high), slots[w.HIGH, c])
    elif op == ops.STEP:
        low, high = 1.0 if low > 0 else 0.0, 1.0 if high > 0 else 0.0
        slope, offset, noise = 0.0, (low + high) / 2, (high - low) / 2
    elif op == ops.MUL:
        # a b = mb a + ma b - ma mb + (a - ma) (b - mb), about the middles of the two ranges.
        slope, b_slope = b_low / 2 + b_high / 2, low / 2 + high / 2
        reach = max(high - b_slope, b_slope - low) * max(b_high - slope, slope - b_low)
        offset, noise = -slope * b_slope, reach * (1 + 8 * UNIT)
        low, high = (
            _least_product(low, high, b_low, b_high),
            -_least_product(-high, -low, b_low, b_high),
        )
    else:
        events = events_of(op, low, high)
        if op == ops.LOG or op == ops.SQRT:  # the bound is over the points that have a value
            low = max(low, 0.0)
        slope, offset, noise = chord(op, low, high)
        low, high = curve_range(op, low, high)
        middle, half = centred(low, high)
        if events & w.DIVIDES_BY_ZERO or not 0 <= noise < half:
            slope, offset, noise = 0.0, middle, half if low < high else 0.0
    slots[w.LOW, out], slots[w.HIGH, out] = low + 0.0, high + 0.0
    slots[w.SLOPE_A, out], slots[w.SLOPE_B, out] = slope, b_slope
    slots[w.OFFSET, out], slots[w.NOISE, out] = offset, noise
    return events


@inner
def _least_product(low: float, high: float, b_low: float, b_high: float) -> float:
    if low == high and b_low == b_high and math.isnan(low * b_low):
        return -math.inf
    least = math.inf
    for x in (low, high):
        for y in (b_low, b_high):
            least = min(least, mul_down(x, y))
    return least
