"""Running operations over many bars, a block at a time, so that their values stay in cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from relu_bt.errors import InputError
from relu_bt.features.graph import Column, Node
from relu_bt.features.pointwise import Constant
from relu_bt.features.windows import Window
from relu_bt.kernels import passes
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.passes import BLOCK, FOR_ALL, FOR_BLOCK, FOR_TILE, TILE

Step: TypeAlias = tuple[Node, Floats]  # with its state

SHORTEST = 16384  # bars that repay describing their steps to kernels.passes
MOST_SCRATCH = 2**25  # values; a network on a long window has thousands of inputs


@dataclass
class _Workload:
    """kernels.passes saves less than it takes to compile or load, until there is much to do."""

    values_left: int = 30_000_000

    def is_heavy(self, values: int) -> bool:
        self.values_left -= values
        return self.values_left < 0


workload = _Workload()


class _Plan(NamedTuple):
    """A place holds a value: first come the whole arrays, and then scratch rows."""

    calls: list[tuple[Node, Floats, list[int]]]  # with the places of the inputs and the output
    rooms: list[int]  # of each place
    constants: dict[int, float]  # the places that are filled only once


def run_in_blocks(
    features: Sequence[Node],
    steps: Sequence[Step],
    read: Mapping[str, Floats],
    given: Mapping[bytes, Floats],
    edges: Sequence[int],
) -> list[Floats]:
    """Runs each step from its state, on the columns in `read` and the parts that are `given`.

    The bars are series laid end to end, with these `edges`. Each starts from the same states, and
    the last leaves its own. Nodes go by their keys, which hash without a Python call.
    """
    length = edges[-1]
    kept = {node.key: np.empty(length) for node in features if node.key not in given} | {**given}
    arrays, names = [*kept.values(), *read.values()], [*kept, *read]
    if any(values.shape != (length,) for values in arrays):
        raise InputError("The columns of the bars differ in length.")
    if (
        length > SHORTEST
        and steps
        and all(hasattr(node.op.run, "py_func") for node, _ in steps)
        and all(len(node.inputs) < passes.MOST_OPERANDS for node, _ in steps)
        and workload.is_heavy(length * len(steps))
    ):
        _run_compiled(_plan(steps, names, _passes(steps)), arrays, edges)
    else:
        _run_from_python(_plan(steps, names, {}), arrays, edges)
    return [kept[node.key] for node in features]


def _passes(steps: Sequence[Step]) -> dict[bytes, int]:
    """Numbers the pass of each node that runs on tiles."""
    numbers, number = {}, 0
    for node, _ in steps:
        if node.op.likes_long_runs:
            number += 1
        else:
            numbers[node.key] = number
    return numbers


def _plan(steps: Sequence[Step], names: Sequence[object], numbers: Mapping[bytes, int]) -> _Plan:
    """`names` are those of the whole arrays, and `numbers` come from `_passes`."""
    places = {name: place for place, name in enumerate(names)}
    calls, rooms, constants = plan = _Plan([], [FOR_ALL] * len(names), {})
    free: tuple[list[int], list[int]] = [], []

    def new_row(room: int) -> int:
        rooms.append(room)
        return len(rooms) - 1

    # From the last step back: a value's scratch row is free for the steps before it is written.
    for node, state in reversed(steps):
        op, own = node.op, numbers.get(node.key)
        if (out := places.get(node.key)) is None:
            if isinstance(op, Constant | Column):
                continue  # its readers do without it
            out = new_row(FOR_BLOCK)
        used = [places[op.column]] if isinstance(op, Column) else []
        for each in node.inputs:
            if own is not None and type(each.op) is Constant:
                constants[place := new_row(FOR_TILE)] = each.op.value
            elif op.skips_infinities and type(each.op) is Column and each.op.column in places:
                place = places[each.op.column]
            elif (place := places.get(each.key, -1)) < 0:
                room = FOR_TILE if own is not None and numbers.get(each.key) == own else FOR_BLOCK
                place = places[each.key] = free[room].pop() if free[room] else new_row(room)
            used.append(place)
        if rooms[out] != FOR_ALL:
            free[rooms[out]].append(out)
        used.append(out)
        calls.append((node, state, used))
    calls.reverse()
    return plan


def _run_from_python(plan: _Plan, arrays: list[Floats], edges: Sequence[int]) -> None:
    size = min(SHORTEST, 1 + MOST_SCRATCH // (1 + len(plan.rooms)))
    scratch = np.empty((len(plan.rooms) - len(arrays), min(edges[-1], size)))
    fresh = [(state, state.copy()) for _, state, _ in plan.calls if len(state)] if edges[2:] else []
    for first, end in pairwise(edges):
        for state, values in fresh:
            state[:] = values
        for start in range(first, end, size):
            stop = min(start + size, end)
            block = [array[start:stop] for array in arrays] + list(scratch[:, : stop - start])
            for node, state, used in plan.calls:
                node.op.run(state, *[block[place] for place in used])


def _run_compiled(plan: _Plan, arrays: list[Floats], edges: Sequence[int]) -> None:
    steps, states, offset = list[int](), [], 0
    for node, state, used in plan.calls:
        op, count = node.op, len(used)
        window = op.length if isinstance(op, Window) and op.runs_on_quads else 0
        steps += passes.address(op.run, count), window and passes.address(op.run, count, True)
        steps += window, 0, offset, len(state), BLOCK if op.likes_long_runs else TILE, count - 1
        steps += used + [0] * (passes.MOST_OPERANDS - count)
        if len(state):
            states.append((state, offset))
            offset += len(state)
    table = np.array(steps, np.int64).view(passes.STEP)
    joined = np.concatenate([np.empty(0), *(state for state, _ in states)])
    left = passes.run(table, arrays, plan.rooms, plan.constants, edges, joined)
    for state, offset in states:
        state[:] = left[offset : offset + len(state)]
