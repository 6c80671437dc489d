"""Plain evaluation of a program at one point."""

import math

from relu_bt.relaxation import program as ops
from relu_bt.relaxation.lanes import LANES, call_python, if_less, load, muladd, spread, store
from relu_bt.relaxation.lines import curve
from relu_bt.relaxation.program import Code
from relu_bt.relaxation.rounding import inner
from relu_bt.relaxation.workspace import CALLBACK, LEFT, RIGHT, VALUE, Work


@inner
def run(code: Code, work: Work) -> None:
    """Fills slots[VALUE] from its inputs. A value that is undefined is NaN."""
    slots, lists, weights = work.slots, work.lists, code.weights
    for step in range(len(code.instructions)):
        row = code.instructions[step]
        op, size, out, a, b, c = row[0], row[1], row[2], row[3], row[4], row[5]
        if op == ops.AFFINE:
            live, finite = 0, True
            for i in range(c):
                slot = code.sources[a + i]
                lists[LEFT, live], lists[RIGHT, live] = slot, b + 1 + i
                live += slots[VALUE, slot] != 0
                finite &= math.isfinite(slots[VALUE, slot])
            for j in range(0, size, 2 * LANES):
                first, second = load(weights, b, j), load(weights, b, j + LANES)
                for p in range(live):
                    x = x_first = x_second = spread(slots[VALUE, lists[LEFT, p]])
                    w_first, w_second = (
                        load(weights, lists[RIGHT, p], j),
                        load(weights, lists[RIGHT, p], j + LANES),
                    )
                    if not finite:
                        x_first = if_less(0.0, abs(w_first), x, 0.0)
                        x_second = if_less(0.0, abs(w_second), x, 0.0)
                    first, second = (
                        muladd(w_first, x_first, first),
                        muladd(w_second, x_second, second),
                    )
                store(slots, VALUE, out + j, first)
                store(slots, VALUE, out + j + LANES, second)
        elif op == ops.RELU:
            for j in range(0, size, LANES):
                x = load(slots, VALUE, a + j)
                store(slots, VALUE, out + j, if_less(x, 0.0, 0.0, x))
        elif op == ops.CUSTOM:
            call_python(work.counts[CALLBACK], step, 1)
        else:
            for j in range(size):
                if op == ops.CONSTANT:
                    value = weights[b, j]
                elif op == ops.GATHER:
                    value = slots[VALUE, code.sources[a + j]]
                else:
                    value = _elementwise(op, slots[VALUE, a + j], slots[VALUE, b + j])
                slots[VALUE, out + j] = value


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
