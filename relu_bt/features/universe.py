"""Features on many assets whose bars lie on shared rows, in batch and one row at a time.

An operation that remembers earlier bars runs on each asset's own bars, as on that asset alone.
Between its bars a listed asset keeps its last value, and an unlisted one has none. Operations
across assets, and those without memory above them, are worked out afresh on every row.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from relu_bt.errors import InputError
from relu_bt.features.blocks import run_in_blocks
from relu_bt.features.evaluation import refuse_across_assets
from relu_bt.features.graph import Column, Node, walk
from relu_bt.features.history import check_memory
from relu_bt.features.pointwise import Constant
from relu_bt.kernels.assets import Flags, Indices, on_each_asset, on_rows, own_bars
from relu_bt.kernels.jit import Floats


class Pace(IntEnum):
    OWN_BARS = 0
    ROWS = 1
    ACROSS = 2


def evaluate_assets(
    features: Sequence[Node], columns: Mapping[str, ArrayLike], has_bar: Flags, listed: Flags
) -> list[Floats]:
    """Each feature as a table of (rows, assets), like the arguments. Do not change the results."""
    if has_bar.shape[1] < 2:
        refuse_across_assets(features)
    rows = _Rows(has_bar, listed)
    tables: dict[Node, Floats] = {}
    for pace, wanted in _stages(features):
        if pace is Pace.ACROSS:
            for node in wanted:
                node.op.run(tables[node.inputs[0]], out := np.empty(rows.shape))
                tables[node] = rows.only_listed(out)
            continue
        nodes = walk(wanted, tables)
        fresh = [node for node in nodes if node not in tables]
        steps = [(node, node.op.new_state()) for node in fresh]
        if pace is Pace.ROWS:
            given = {node.key: tables[node].ravel() for node in nodes if node in tables}
            found = run_in_blocks(wanted, steps, {}, given, (0, has_bar.size))
            found = [rows.only_listed(values.reshape(rows.shape)) for values in found]
        else:
            given = {node.key: rows.own(tables[node]) for node in nodes if node in tables}
            names = {node.op.column for node in fresh if isinstance(node.op, Column)}
            read = {name: rows.own(_read(columns, name, has_bar.shape).T) for name in names}
            found = run_in_blocks(wanted, steps, read, given, rows.edges)
            found = list(map(rows.spread, found))
        tables.update(zip(wanted, found, strict=True))
    return [tables[node].T for node in features]


def by_row(features: Sequence[Node]) -> set[Node]:
    """The parts that are worked out afresh on every row."""
    found: set[Node] = set()
    for node in walk(features):
        if node.op.across_assets or not (node.op.registers or found.isdisjoint(node.inputs)):
            found.add(node)
    return found


def _stages(features: Sequence[Node]) -> list[tuple[Pace, list[Node]]]:
    """The parts that are needed as whole tables, in groups that can be computed in one pass."""
    stages: dict[Node, tuple[int, Pace]] = {}
    whole, afresh = dict.fromkeys(features), by_row(features)
    for node in walk(features):
        pace = Pace.ROWS if node in afresh else Pace.OWN_BARS
        pace = Pace.ACROSS if node.op.across_assets else pace
        level = max(
            (stages[x][0] + (stages[x][1] != pace or pace is Pace.ACROSS) for x in node.inputs),
            default=0,
        )
        stages[node] = level, pace
        for x in node.inputs:
            if stages[x] != stages[node] and (pace is Pace.ACROSS or type(x.op) is not Constant):
                whole[x] = None
    groups = defaultdict(list)
    for node in whole:
        groups[stages[node]].append(node)
    return [(pace, groups[level, pace]) for level, pace in sorted(groups)]


class _Rows:
    """Moves values between a table of (assets, rows) and the assets' own bars, end to end."""

    def __init__(self, has_bar: Flags, listed: Flags) -> None:
        self.shape = has_bar.shape[::-1]
        self._all_listed = bool(listed.all())
        self._full = self._all_listed and bool(has_bar.all())
        counts = np.full(self.shape[0], self.shape[1])
        if not self._full:
            self._listed = np.ascontiguousarray(listed.T)
            self._has_bar = np.ascontiguousarray(has_bar.T) & self._listed
            counts = np.array([np.count_nonzero(line) for line in self._has_bar], dtype=np.int64)
        self.edges: list[int] = [0, *counts.cumsum().tolist()]

    def own(self, table: Floats) -> Floats:
        if self._full:
            return table.ravel()
        own_bars(table, self._has_bar, values := np.empty(self.edges[-1]))
        return values

    def spread(self, values: Floats) -> Floats:
        if self._full:
            return values.reshape(self.shape)
        on_rows(values, self._has_bar, self._listed, table := np.empty(self.shape))
        return table

    def only_listed(self, table: Floats) -> Floats:
        if not self._all_listed:
            np.copyto(table, np.nan, where=~self._listed)
        return table


def _read(columns: Mapping[str, ArrayLike], name: str, shape: tuple[int, ...]) -> Floats:
    if name not in columns:
        raise InputError(f"The feature reads {name}, but the bars have no such column.")
    values = np.asarray(columns[name], dtype=np.float64)
    if values.shape != shape:
        raise InputError(f"The column {name} has the shape {values.shape}, not {shape}.")
    return values


class AssetStream:
    """`evaluate_assets` one row at a time, bit for bit. As in `Stream`, a row can be revised."""

    def __init__(self, features: Sequence[Node], assets: int) -> None:
        if assets < 2:
            refuse_across_assets(features)
        self.features, self.assets = tuple(features), assets
        self.columns = sorted(frozenset().union(*(node.columns for node in features)))
        nodes = walk(features)
        self._values = np.full((len(nodes), assets), np.nan)
        self._cells = cells = dict(zip(nodes, self._values, strict=True))
        self._states: list[Floats] = []
        self._registers: list[Floats] = []
        # An asset's stretch of bars has one bar, or none.
        self._starts: Indices = np.arange(assets)
        self._stops, self._listed = self._starts.copy(), np.ones(assets, dtype=bool)
        self._reads = [(n.op.column, cells[n]) for n in nodes if isinstance(n.op, Column)]
        self._steps = [self._step(node) for node in nodes]
        self._before_row = self._remember()

    def _step(self, node: Node) -> Callable[[], None]:
        op, out, inputs = node.op, self._cells[node], [self._cells[x] for x in node.inputs]
        if op.across_assets:
            return lambda: op.run(self._only_listed(inputs[0])[:, None], out[:, None])
        if not op.registers:
            return partial(op.run, op.new_state(), *([out] * isinstance(op, Column) or inputs), out)
        check_memory(op.delay * self.assets)
        states = np.tile(op.new_state(), (self.assets, 1))
        self._states.append(states)
        self._registers.append(states[:, : op.registers])
        each = on_each_asset(op.run, len(inputs))
        return partial(each, states, self._starts, self._stops, *inputs, out)

    def _only_listed(self, values: Floats) -> Floats:
        return np.where(self._listed, values, np.nan)

    def _remember(self) -> list[Floats]:
        return [array.copy() for array in (self._values, *self._registers)]

    def update(
        self, row: Mapping[str, ArrayLike], has_bar: Flags, listed: Flags, new_bar: bool = True
    ) -> list[Floats]:
        """Each feature's value for each asset. `row` maps column names to a number for each."""
        given = [(cell, _read(row, name, cell.shape)) for name, cell in self._reads]
        if new_bar:
            self._before_row = self._remember()
        else:
            for array, saved in zip(
                (self._values, *self._registers), self._before_row, strict=True
            ):
                array[:] = saved
        self._listed[:] = listed
        has_bar = self._listed & has_bar
        np.add(self._starts, has_bar, out=self._stops)
        for cell, values in given:
            np.copyto(cell, values, where=has_bar)
        for step in self._steps:
            step()
        return [self._only_listed(self._cells[node]) for node in self.features]

    def prime(self, columns: Mapping[str, ArrayLike], has_bar: Flags, listed: Flags) -> None:
        """Takes in a history, as `evaluate_assets` does. Its last row can still be revised."""
        tables = {name: _read(columns, name, has_bar.shape) for name in self.columns}
        for i in range(len(has_bar)):
            self.update({name: table[i] for name, table in tables.items()}, has_bar[i], listed[i])

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would turn the views into separate copies.
        saved = [self._values, *self._states, *self._before_row]
        return type(self), (self.features, self.assets), saved

    def __setstate__(self, saved: list[Floats]) -> None:
        arrays = self._values, *self._states, *self._before_row
        for array, values in zip(arrays, saved, strict=True):
            array[:] = values
