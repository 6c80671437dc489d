"""One pass over each of many points or boxes."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.backward import ceilings
from relu_bt.relaxation.forward import forward, open_box
from relu_bt.relaxation.points import run
from relu_bt.relaxation.program import Code
from relu_bt.relaxation.rounding import entry
from relu_bt.relaxation.workspace import Work


@entry
def evaluate_rows(code: Code, work: Work, points: Floats, values: Floats) -> None:
    for row in range(len(points)):
        for i in range(points.shape[1]):
            work.slots[w.VALUE, i] = points[row, i]
        run(code, work)
        for j in range(len(code.outputs)):
            values[row, j] = work.slots[w.VALUE, code.outputs[j]]


@entry
def enclose_rows(
    code: Code, work: Work, lower: Floats, upper: Floats, ends: Floats, steps: int
) -> None:
    """With negative `steps` there is no backward pass."""
    for row in range(len(lower)):
        open_box(work, lower, upper, row)
        forward(code, work, steps)
        for j in range(len(code.outputs)):
            slot = code.outputs[j]
            low, high = work.slots[w.LOW, slot], work.slots[w.HIGH, slot]
            if steps >= 0:
                below, above = ceilings(work, slot, steps, -math.inf, -math.inf)
                low = max(low, -work.lanes[w.CEILING, below])
                high = min(high, work.lanes[w.CEILING, above])
            ends[row, 0, j], ends[row, 1, j] = low + 0.0, high + 0.0
