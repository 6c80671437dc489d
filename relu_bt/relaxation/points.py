"""Plain evaluation of a program at one point."""

import math

from relu_bt.relaxation import program as ops
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.curves import curve
from relu_bt.relaxation.lanes import (
    LANES,
    call_python,
    first_lanes,
    if_less,
    lanes_less,
    load,
    lowest_bit,
    muladd,
    spread,
    store,
)
from relu_bt.relaxation.program import Code
from relu_bt.relaxation.rounding import inner
from relu_bt.relaxation.workspace import Work

LEAST = math.ulp(0.0)


@inner
def run(code: Code, work: Work) -> None:
    """Fills slots[VALUE] from its inputs. A value that is undefined is NaN."""
    slots, weights = work.slots, code.weights
    for step in range(len(code.instructions)):
        row = code.instructions[step]
        op, size, out, a, b, c = row[0], row[1], row[2], row[3], row[4], row[5]
        if op == ops.AFFINE:
            for j in range(0, size, LANES):
                store(slots, w.VALUE, out + j, load(weights, b, j))
            for i in range(0, c, LANES):
                live = ~lanes_less(abs(load(slots, w.VALUE, a + i)), LEAST) & first_lanes(c - i)
                for j in range(0, size, LANES):
                    sums, left = spread(0.0), live
                    while left:
                        k = i + lowest_bit(left)
                        left &= left - 1
                        weight = load(weights, b + 1 + k, j)
                        x = if_less(
                            0.0, abs(weight), slots[w.VALUE, a + k], 0.0
                        )  # even if infinite
                        sums = muladd(weight, x, sums)
                    store(slots, w.VALUE, out + j, load(slots, w.VALUE, out + j) + sums)
        elif op == ops.RELU:
            for j in range(0, size, LANES):
                x = load(slots, w.VALUE, a + j)
                store(slots, w.VALUE, out + j, if_less(x, 0.0, 0.0, x))
        elif op == ops.CUSTOM:
            call_python(work.counts[w.CALLBACK], step, 1)
        else:
            for j in range(size):
                if op == ops.CONSTANT:
                    value = weights[b, j]
                elif op == ops.GATHER:
                    value = slots[w.VALUE, code.sources[a + j]]
                else:
                    value = _elementwise(op, slots[w.VALUE, a + j], slots[w.VALUE, b + j])
                slots[w.VALUE, out + j] = value


@inner
def _elementwise(op: int, x: float, y: float) -> float:
    if op == ops.NEG:
        return 0.0 - x
    if op == ops.ADD:
        return x + y
    if op == ops.MUL:
        return x * y
    if op == ops.MAX:
        return x if x > y or math.isnan(x) else y
    if op == ops.STEP:
        return x if math.isnan(x) else 1.0 if x > 0 else 0.0
    return curve(op, x)
