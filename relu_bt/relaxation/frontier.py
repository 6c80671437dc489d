"""The boxes that are still open, in a heap of bounded size."""

from typing import NamedTuple

import numpy as np

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.program import Ints
from relu_bt.relaxation.rounding import inner

MOST_BYTES = 2**27  # for one thread's open boxes

# Columns 0 and 1 of `boxes` hold each side's bound. From LIMITS on come the lower and upper limit
# of each unknown.
DEPTH, LIMITS = 2, 3
# Entries of `sizes`: how many boxes are open, and how many rows have ever been handed out.
OPEN, ISSUED = range(2)

_DIVING = 1e300


class Frontier(NamedTuple):
    boxes: Floats
    keys: Floats  # a heap, greatest first
    rows: Ints  # the box in each place of the heap, and after those the free rows
    sizes: Ints
    capacity: int


def empty(inputs: int, room: int = 128) -> Frontier:
    columns = LIMITS + 2 * inputs
    return Frontier(
        np.empty((room, columns)),
        np.empty(room),
        np.empty(room, np.int64),
        np.zeros(2, np.int64),
        max(room, MOST_BYTES // (8 * (columns + 2))),
    )


def grown(frontier: Frontier) -> Frontier:
    """With more room if it is half full and may have more."""
    room = len(frontier.keys)
    if 2 * frontier.sizes[OPEN] < room or room == frontier.capacity:
        return frontier
    larger = empty((frontier.boxes.shape[1] - LIMITS) // 2, min(4 * room, frontier.capacity))
    for new, old in zip(larger[:4], frontier[:4], strict=True):
        new[: len(old)] = old
    return larger


@inner
def push(frontier: Frontier, urgency: float, depth: float) -> int:
    """Opens a box and returns its row, for the caller to fill in."""
    keys, rows, sizes = frontier.keys, frontier.rows, frontier.sizes
    place = sizes[OPEN]
    row = rows[place] if place < sizes[ISSUED] else place
    sizes[OPEN], sizes[ISSUED] = place + 1, max(place + 1, sizes[ISSUED])
    frontier.boxes[row, DEPTH] = depth
    # Deepest first needs little memory, and soon finds out whether an infinite bound is real.
    crowded = 8 * place > 7 * frontier.capacity
    key = urgency if urgency < _DIVING and not crowded else _DIVING * (1 + depth)
    while place and keys[(place - 1) // 2] < key:
        parent = (place - 1) // 2
        keys[place], rows[place] = keys[parent], rows[parent]
        place = parent
    keys[place], rows[place] = key, row
    return int(row)


@inner
def pop(frontier: Frontier) -> int:
    """Closes the most urgent box and returns its row, which is valid until the next push."""
    keys, rows = frontier.keys, frontier.rows
    count = frontier.sizes[OPEN] = frontier.sizes[OPEN] - 1
    top, key, row, place = rows[0], keys[count], rows[count], 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += child + 1 < count and keys[child + 1] > keys[child]
        if keys[child] <= key:
            break
        keys[place], rows[place] = keys[child], rows[child]
        place = child
    keys[place], rows[place] = key, row
    rows[count] = top
    return int(top)
