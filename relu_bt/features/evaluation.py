"""Batch and streaming evaluation. Both call the same kernels, so they agree bit for bit."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.features.blocks import run_in_blocks
from relu_bt.features.graph import Column, Node, walk
from relu_bt.features.history import check_memory
from relu_bt.kernels.jit import Floats, unchecked

Table: TypeAlias = pd.DataFrame | Mapping[str, Any]


def evaluate(
    features: Sequence[Node], bars: Table, known: Mapping[Any, Floats] | None = None
) -> list[Floats]:
    """Each feature on every bar. `known` holds the values of parts that are already computed."""
    refuse_across_assets(features)
    known = known or {}
    steps, given, nodes = [], {}, walk(features, known)
    check_memory(sum([node.op.delay for node in nodes]))
    for node in nodes:
        if (values := known.get(node)) is None:
            steps.append((node, node.op.new_state()))
        else:
            given[node.key] = values
    read = {n.op.column: _column(bars, n.op.column) for n, *_ in steps if isinstance(n.op, Column)}
    length = len(next(iter(read.values()))) if read else len(bars[next(iter(bars))])  # type: ignore[index]
    return run_in_blocks(features, steps, read, given, (0, length))


def refuse_across_assets(features: Iterable[Node]) -> None:
    for node in walk(feature for feature in features if feature.across_assets):
        if node.op.across_assets:
            raise InputError(
                f"F.{node.op.form.format('...')} compares assets, but there is only one. "
                "Run it on a universe of two or more."
            )


def _column(bars: Table, name: str) -> Floats:
    # `in` would look through a DataFrame's columns, but not ignore their case.
    label = next((label for label in bars if str(label).lower() == name), None)
    if label is None:
        raise InputError(f"The feature reads {name}, but the bars have no such column.")
    try:
        return np.ascontiguousarray(bars[label], dtype=np.float64)  # type: ignore[index]
    except (TypeError, ValueError) as error:
        raise InputError(f"The column {name} must hold numbers: {error}.") from None


class RowStream:
    """Features on one bar at a time, in O(1) a bar.

    `update(bar)` opens a bar, and `update(bar, new_bar=False)` revises it as if its earlier
    versions had never come.
    """

    def __init__(self, *features: Node) -> None:
        if not all(isinstance(feature, Node) for feature in features):
            raise InputError("A stream takes features, such as F.close.ema(10).")
        refuse_across_assets(features)
        self.features = features
        self.columns = sorted(frozenset().union(*(node.columns for node in features)))
        nodes = walk(features)
        check_memory(sum(node.op.delay for node in nodes))
        states = [node.op.new_state() for node in nodes]
        edges = np.cumsum([0, *map(len, states)])
        self._state = np.concatenate(states)
        parts = (self._state[start:stop] for start, stop in pairwise(edges.tolist()))
        self._states = dict(zip(nodes, parts, strict=True))
        starts = zip(nodes, edges.tolist(), strict=False)
        registers = [start + i for node, start in starts for i in range(node.op.registers)]
        self._registers = np.array(registers, dtype=np.intp)
        self._before_bar = self._state[self._registers]

        bar, values = np.empty(len(self.columns)), np.empty(len(nodes))
        # Python reads and writes one number faster through a memoryview.
        self._bar: Any = bar.data
        self._values: Any = values.data
        cell = dict(zip(nodes, values[:, None], strict=True))
        place = {node: i for i, node in enumerate(nodes)}
        self._outputs = [place[node] for node in features]
        self._steps = []
        for node, state in self._states.items():
            inputs = [cell[each] for each in node.inputs]
            if isinstance(node.op, Column):
                inputs = [bar[self.columns.index(node.op.column) :][:1]]
            step = partial(unchecked(node.op.run, 2 + len(inputs)), state, *inputs, cell[node])
            if inputs:
                self._steps.append(step)
            else:
                step()  # a constant

    def update(self, bar: Mapping[str, float], new_bar: bool = True) -> list[float]:
        """The value of each feature on `bar`, which maps column names to numbers."""
        try:
            return self.step([bar[name] for name in self.columns], new_bar)
        except KeyError as error:
            raise InputError(f"The feature reads {error}, which the bar lacks.") from None
        except TypeError:
            raise InputError(f"A bar maps column names to numbers, unlike {bar!r:.80}.") from None

    def step(self, row: Iterable[float], new_bar: bool) -> list[float]:
        """`update` for a bar given in the order of `columns`."""
        for i, value in enumerate(row):
            self._bar[i] = value
        if new_bar:
            self._before_bar = self._state.take(self._registers)
        else:
            self._state[self._registers] = self._before_bar
        for step in self._steps:
            step()
        return list(map(self._values.__getitem__, self._outputs))

    def prime(self, bars: Table) -> None:
        """Takes in a history at batch speed. Its last bar can still be revised."""
        history = {name: _column(bars, name) for name in self.columns}
        # A feature that reads no column still counts the bars.
        columns = history.values() or [np.asarray(bars[name]) for name in bars]  # type: ignore[index]
        if count := max(map(len, columns), default=0):
            earlier = {name: values[:-1] for name, values in history.items()}
            # Earlier bars matter only to what remembers them, which a network does not.
            needed = walk(node for node, state in self._states.items() if len(state))
            steps = [(node, self._states[node]) for node in needed]
            run_in_blocks((), steps, earlier, {}, (0, count - 1))
            self.step([values[-1] for values in history.values()], new_bar=True)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would turn the views into separate copies.
        return type(self), self.features, (self._state, self._before_bar)

    def __setstate__(self, saved: tuple[Floats, Floats]) -> None:
        self._state[:], self._before_bar[:] = saved
