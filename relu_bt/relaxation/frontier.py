"""The boxes that are still open, as one heap for each side of the range."""

from typing import NamedTuple

import numpy as np

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.program import Ints
from relu_bt.relaxation.rounding import inner

MOST_BYTES = 2**27  # for one thread's open boxes

# Columns of `boxes`. From LIMITS on come the lower and upper limit of each unknown.
BOUND, DEPTH, LIMITS = range(3)
# Columns of `sizes`: how many boxes are open, and how many rows have ever been handed out.
OPEN, ISSUED = range(2)

_DIVING = 1e300


class Frontier(NamedTuple):
    boxes: Floats  # [side, row, column]
    keys: Floats  # [side, place]: a heap, greatest first
    rows: Ints  # [side, place]: the box in each place of the heap, and after those the free rows
    sizes: Ints
    capacity: int


def empty(unknowns: int) -> Frontier:
    columns, room = LIMITS + 2 * unknowns, 256
    return Frontier(
        np.zeros((2, room, columns)),
        np.zeros((2, room)),
        np.zeros((2, room), np.int64),
        np.zeros((2, 2), np.int64),
        max(room, MOST_BYTES // (2 * 8 * (columns + 2))),
    )


def grown(frontier: Frontier) -> Frontier:
    """With more room if it is nearly full and may have more."""
    room = frontier.keys.shape[1]
    if frontier.sizes[:, OPEN].max() + 2 <= room or room == frontier.capacity:
        return frontier
    more = ((0, 0), (0, min(4 * room, frontier.capacity) - room), (0, 0))
    boxes, keys, rows = (np.pad(array, more[: array.ndim]) for array in frontier[:3])
    return frontier._replace(boxes=boxes, keys=keys, rows=rows)


@inner
def push(frontier: Frontier, side: int, bound: float, depth: float) -> int:
    """Opens a box and returns its row, for the caller to fill in the limits."""
    keys, rows, sizes = frontier.keys, frontier.rows, frontier.sizes
    place = sizes[side, OPEN]
    row = rows[side, place] if place < sizes[side, ISSUED] else place
    sizes[side, OPEN], sizes[side, ISSUED] = place + 1, max(place + 1, sizes[side, ISSUED])
    frontier.boxes[side, row, BOUND], frontier.boxes[side, row, DEPTH] = bound, depth
    # Deepest first needs little memory, and soon finds out whether an infinite bound is real.
    crowded = 8 * place > 7 * frontier.capacity
    key = _DIVING * (1 + depth) if crowded or bound >= _DIVING else bound
    while place and keys[side, (place - 1) // 2] < key:
        parent = (place - 1) // 2
        keys[side, place], rows[side, place] = keys[side, parent], rows[side, parent]
        place = parent
    keys[side, place], rows[side, place] = key, row
    return int(row)


@inner
def pop(frontier: Frontier, side: int) -> int:
    """Closes the foremost box and returns its row, which is valid until the next push."""
    keys, rows = frontier.keys, frontier.rows
    count = frontier.sizes[side, OPEN] = frontier.sizes[side, OPEN] - 1
    top, key, row, place = rows[side, 0], keys[side, count], rows[side, count], 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += child + 1 < count and keys[side, child + 1] > keys[side, child]
        if keys[side, child] <= key:
            break
        keys[side, place], rows[side, place] = keys[side, child], rows[side, child]
        place = child
    keys[side, place], rows[side, place] = key, row
    rows[side, count] = top
    return int(top)
