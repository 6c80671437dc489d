"""The built-in smooth functions in compiled code: values, ranges, lines and derivatives."""

import math

from relu_bt.relaxation import program as ops
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.rounding import FUNCTION_ERROR, TINY, UNIT, above, below, inner

# The n-th derivative of tanh is at most this many times the first, from n = 2.
TANH_DERIVATIVES = (2.0, 4.0, 8.0, 16.0, 64.0, 272.0)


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
def events_of(op: int, low: float, high: float) -> int:
    if op == ops.RECIPROCAL and low <= 0 <= high:
        return w.DIVIDES_BY_ZERO
    if op == ops.LOG and low <= 0:
        return w.LOG_OF_ZERO
    return w.NEGATIVE_ROOT if op == ops.SQRT and low < 0 else 0


@inner
def curve_range(op: int, low: float, high: float) -> tuple[float, float]:
    """Each curve is monotone on either side of zero."""
    if low > high or (op == ops.RECIPROCAL and low < 0 <= high):
        return -math.inf, math.inf
    least, most = math.inf, -math.inf
    for x in (low, high, min(max(low, 0.0), high)):
        y = curve(op, x)
        exact = (x == 0 or x == 1 or math.isinf(x)) and (y == 0 or math.isinf(y))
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
def tangent(op: int, slope: float, start: float, end: float) -> tuple[float, float]:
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
def chord(op: int, low: float, high: float) -> tuple[float, float, float]:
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
            x, derivative = tangent(op, slope, start, end)
            residual, tilt = curve(op, x) - slope * x, derivative - slope
            size += (abs(derivative) + abs(slope) + TINY / UNIT) * (abs(start) + abs(end))
            for point in (start, end):
                on_curve, on_tangent = (
                    curve(op, point) - slope * point,
                    residual + tilt * (point - x),
                )
                least, most = min(least, on_curve, on_tangent), max(most, on_curve, on_tangent)
    return slope, least / 2 + most / 2, (most / 2 - least / 2) + 8 * FUNCTION_ERROR * size + TINY


@inner
def taylor_term(op: int, n: int, low: float, high: float, step: float) -> float:
    """About the most that |n-th derivative| * step^n / n! reaches over [low, high], for n >= 2."""
    nearest = max(low, -high, 0.0)
    if op == ops.SQUARE:
        return step * step if n == 2 else 0.0
    singular = op == ops.RECIPROCAL or op == ops.LOG or op == ops.SQRT
    if op == ops.RECIPROCAL:
        size = 1 / nearest
    elif singular:
        size = (1.0 if op == ops.LOG else math.sqrt(low) / 2) / n
    elif op == ops.EXP:
        size = math.exp(high) + TINY
    else:
        scale = 1.0 if op == ops.TANH else 2.0
        size = TANH_DERIVATIVES[n - 2] / scale / math.cosh(nearest / scale) ** 2 + TINY
        step /= scale
    for k in range(1, n + 1):
        size *= step / (nearest if singular else k)
    return size
