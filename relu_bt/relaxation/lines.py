"""For each elementwise primitive: its range, and a line or plane that is within NOISE of it."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program as ops
from relu_bt.relaxation.lanes import LANES, greater, if_less, load, store
from relu_bt.relaxation.rounding import (
    FUNCTION_ERROR,
    TINY,
    UNIT,
    above,
    add_down,
    below,
    inner,
    mul_down,
)
from relu_bt.relaxation.workspace import (
    DIVIDES_BY_ZERO,
    HIGH,
    LOG_OF_ZERO,
    LOW,
    NEGATIVE_ROOT,
    NOISE,
    OFFSET,
    SLOPE_A,
    SLOPE_B,
)


@inner
def relu_lines(slots: Floats, size: int, out: int, a: int) -> None:
    """relu(z) - chord * z is least, 0, at the kink, and greatest at an end."""
    for j in range(0, size, LANES):
        low, high = load(slots, LOW, a + j), load(slots, HIGH, a + j)
        chord = if_less(low, 0.0, if_less(0.0, high, high / (high - low), 0.0), 1.0)
        gap = greater(abs(low) * chord, high * (1.0 - chord)) * (0.5 + 4 * UNIT) + TINY
        half_gap = if_less(low, 0.0, if_less(0.0, high, gap, 0.0), 0.0)
        store(slots, SLOPE_A, out + j, chord)
        store(slots, SLOPE_B, out + j, 0.0)
        store(slots, OFFSET, out + j, half_gap)
        store(slots, NOISE, out + j, half_gap)
        store(slots, LOW, out + j, greater(low, 0.0))
        store(slots, HIGH, out + j, greater(high, 0.0))


@inner
def line(op: int, slots: Floats, out: int, a: int, b: int, c: int) -> int:
    """Any other primitive, for one slot. Returns the events that it met."""
    low, high, b_low, b_high = slots[LOW, a], slots[HIGH, a], slots[LOW, b], slots[HIGH, b]
    slope, b_slope, offset, noise, events = 1.0, 0.0, 0.0, 0.0, 0
    if op == ops.NEG:
        slope, low, high = -1.0, 0.0 - high, 0.0 - low
    elif op == ops.ADD:
        b_slope, low, high = 1.0, add_down(low, b_low), 0.0 - add_down(-high, -b_high)
    elif op == ops.MAX:  # the form is that of c
        low, high = max(low, b_low, slots[LOW, c]), min(max(high, b_high), slots[HIGH, c])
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
        events = _events(op, low, high)
        if op == ops.LOG or op == ops.SQRT:  # the bound is over the points that have a value
            low = max(low, 0.0)
        slope, offset, noise = _chord(op, low, high)
        low, high = _curve_range(op, low, high)
        if events & DIVIDES_BY_ZERO:
            noise = math.inf
    slots[LOW, out], slots[HIGH, out] = low + 0.0, high + 0.0
    slots[SLOPE_A, out], slots[SLOPE_B, out] = slope, b_slope
    slots[OFFSET, out], slots[NOISE, out] = offset, noise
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


@inner
def curve(op: int, x: float) -> float:
    if op == ops.RECIPROCAL:
        return 1 / (x + 0.0)  # zero counts as +0
    if op == ops.LOG:
        return math.log(x)
    if op == ops.EXP:
        return math.exp(x)
    if op == ops.SQRT:
        return math.sqrt(x)
    if op == ops.SQUARE:
        return x * x
    if op == ops.TANH:
        return math.tanh(x)
    return 1 / (1 + math.exp(-x))


@inner
def _events(op: int, low: float, high: float) -> int:
    if op == ops.RECIPROCAL and low <= 0 <= high:
        return DIVIDES_BY_ZERO
    if op == ops.LOG and low <= 0:
        return LOG_OF_ZERO
    return NEGATIVE_ROOT if op == ops.SQRT and low < 0 else 0


@inner
def _curve_range(op: int, low: float, high: float) -> tuple[float, float]:
    """Each curve is monotone on either side of zero."""
    if low > high or (op == ops.RECIPROCAL and low < 0 <= high):
        return -math.inf, math.inf
    least, most = math.inf, -math.inf
    for x in (low, high, min(max(low, 0.0), high)):
        y = curve(op, x)
        exact = x == 0 or math.isinf(x) or (op == ops.LOG and x == 1)
        # Twice the error: once in this value, once in the evaluation that is being enclosed.
        least = min(least, y if exact else below(y, 2 * FUNCTION_ERROR))
        most = max(most, y if exact else above(y, 2 * FUNCTION_ERROR))
    if op == ops.SIGMOID:  # written with tanh, its error is absolute
        return max(least - FUNCTION_ERROR, 0.0), min(most + FUNCTION_ERROR, 1.0)
    if op == ops.TANH:
        least, most = max(least, -1.0), min(most, 1.0)
    if op != ops.LOG and (low >= 0 or op == ops.EXP or op == ops.SQUARE):
        least = max(least, 0.0)
    return least, most


@inner
def _tangent(op: int, slope: float, start: float, end: float) -> tuple[float, float]:
    """About where in [start, end], on one side of zero, the curve has `slope`; its slope there."""
    side = 1.0 if end > 0 else -1.0
    if op == ops.RECIPROCAL:
        x = min(max(side / math.sqrt(-slope), start), end)
        return x, -1 / x / x
    if op == ops.LOG:
        x = min(max(1 / slope, start), end)
        return x, 1 / x
    if op == ops.EXP:
        x = min(max(math.log(slope), start), end)
        return x, math.exp(x)
    if op == ops.SQRT:
        x = min(max(0.25 / slope / slope, start), end)
        return x, 0.5 / math.sqrt(x)
    if op == ops.SQUARE:
        x = min(max(slope / 2, start), end)
        return x, 2 * x
    scale = 1.0 if op == ops.TANH else 2.0  # sigmoid(x) = (1 + tanh(x / 2)) / 2
    x = side * scale * math.acosh(max(1 / (scale * math.sqrt(slope)), 1.0))
    x = min(max(x, start), end)
    inverse = 1 / (scale * math.cosh(x / scale))
    return x, inverse * inverse


@inner
def _chord(op: int, low: float, high: float) -> tuple[float, float, float]:
    """(slope, offset, noise) of the line parallel to the chord; NaN where there is none.

    On either side of zero the residual is convex or concave, so it lies between its own chord and
    any tangent. That holds however roughly the tangent's place is computed.
    """
    at_low, at_high = curve(op, low), curve(op, high)
    slope = (at_high - at_low) / (high - low)
    least, most = math.inf, -math.inf
    size = abs(at_low) + abs(at_high) + (1.0 if op == ops.SIGMOID else 0.0)
    for start, end in ((low, min(high, 0.0)), (max(low, 0.0), high)):
        if start < end:
            x, derivative = _tangent(op, slope, start, end)
            residual, tilt = curve(op, x) - slope * x, derivative - slope
            size += (abs(derivative) + abs(slope) + TINY / UNIT) * (abs(start) + abs(end))
            for point in (start, end):
                on_curve, on_tangent = (
                    curve(op, point) - slope * point,
                    residual + tilt * (point - x),
                )
                least, most = min(least, on_curve, on_tangent), max(most, on_curve, on_tangent)
    return slope, least / 2 + most / 2, (most / 2 - least / 2) + 8 * FUNCTION_ERROR * size + TINY
