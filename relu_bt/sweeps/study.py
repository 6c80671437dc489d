"""A study: a backtest's setup, and a grid of its strategy's parameters."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.features.graph import walk
from relu_bt.plugin import catalog
from relu_bt.plugin.model_strategy import ModelStrategy, loaded
from relu_bt.plugin.setup import Engine, Setup
from relu_bt.sweeps.grid import Grid
from relu_bt.trading.result import BacktestResult


@dataclass(frozen=True, eq=False)
class Study(Setup):
    """Every combination is measured from row `first`, and trades no row from `stop` on."""

    grid: Grid
    first: int
    stop: int
    lookback: int | None = None  # the most rows before `first` on which Cerebro warms up

    @classmethod
    def over(cls, grid: Grid, setup: Setup) -> Self:
        """From the first close at which every combination can decide."""
        catalog.check_names(setup.kind, grid.axes)
        if setup.script.analyzers:
            raise InputError("A sweep's table has no room for analyzers: give them to a backtest.")
        for axis, values in grid.axes.items():
            if axis in setup.params:
                raise InputError(f"{axis} is in the grid, so it cannot also be set to one value.")
            if all(isinstance(value, str) for value in values):  # such as period=10-200
                catalog.check_params(setup.kind, {axis: values[0]})
        study = cls(**vars(setup), grid=grid, first=0, stop=len(setup.market.times))
        # Read once and here, as a worker may not have the files.
        study = study.with_models(loaded) if issubclass(setup.kind, ModelStrategy) else study
        study = study._with_columns()
        first, stop = study.common_span()
        market, is_cut = study.market.rows(0, stop), stop < study.stop
        return replace(study, market=market, first=first, stop=stop, is_cut=is_cut)

    @property
    def models(self) -> Iterable[Any]:
        default = catalog.parameters(self.kind).get("model")
        return self.grid.axes.get("model") or [self.params.get("model", default)]

    def with_models(self, change: Callable[[Any], Any]) -> Self:
        changed = [change(model) for model in self.models]
        if "model" in self.grid.axes:
            return replace(self, grid=Grid(self.grid.axes | {"model": changed}))
        return replace(self, params=self.params | {"model": changed[0]})

    def params_of(self, number: int) -> dict[str, Any]:
        chosen = self.grid[number]
        if any(isinstance(value, str) for value in chosen.values()):  # maybe for a number
            catalog.check_params(self.kind, chosen)
        return self.params | chosen

    def common_span(self, before: int | None = None) -> tuple[int, int]:
        """The rows on which all can decide, but for those that cannot `before` some row.

        It climbs one parameter at a time, as building every combination would take as long as
        running it. The scorer refuses one that this has missed.
        """
        spans, at = [(self.start or 0, len(self.market.times))], self.grid[0]

        def first_of(chosen: dict[str, Any]) -> int | None:
            with suppress(Exception):  # a failing combination shows in its row
                span = self.span(self.params | chosen)
                if span[0] < (before or span[1]) - 1:
                    spans.append(span)
                    return span[0]
            return None

        first_of(at)
        for axis in [*self.grid.axes] * min(len(self.grid.axes), 2):
            tried = _extremes(self.grid.axes[axis], lambda x: first_of(at | {axis: x}))  # noqa: B023
            at[axis] = max(tried, key=lambda pair: pair[0], default=(0, at[axis]))[1]
        return max(first for first, _ in spans), min(stop for _, stop in spans)

    def order(self) -> NDArray[np.intp]:
        """The combinations, with the parameter that changes the most features changing slowest."""
        numbers = np.arange(len(self.grid)).reshape(self.grid.shape)
        if self.has_rules and numbers.ndim > 1:
            # A failing combination shows in its row; here it only leaves the order as given.
            with suppress(Exception):
                changes = [self._features_changed(axis) for axis in self.grid.axes]
                numbers = numbers.transpose(np.argsort(np.negative(changes), kind="stable"))
        return numbers.ravel()

    def _features_changed(self, axis: str) -> int:
        middle = {name: values[len(values) // 2] for name, values in self.grid.axes.items()}
        values = self.grid.axes[axis]
        one, other = (
            set(walk(self.rules(self.params | middle | change).features[1:]))
            for change in ({}, {axis: values[len(values) // 2 - 1]})
        )
        return len(other - one)

    def _with_columns(self) -> Self:
        """With the file's other columns that some combination reads."""
        if not self.has_rules:
            return replace(self, market=self.market.with_every_column())
        features: list[Any] = []

        def read(chosen: dict[str, Any]) -> int | None:
            with suppress(Exception):
                features.extend(self.rules(self.params | self.grid[0] | chosen).features)
                return 0
            return None

        read({})
        for axis, values in self.grid.axes.items():
            list(_extremes(values, lambda value: read({axis: value})))  # noqa: B023
        return replace(self, market=self.market.with_columns(features))

    def run_again(self, number: int, engine: Engine) -> BacktestResult:
        """One combination as a backtest."""
        market, params = self.market.rows(0, self.stop), self.params_of(number)
        return replace(self, params=params, market=market, start=self.first).backtest(engine)


def _extremes(
    values: Iterable[Any], measure: Callable[[Any], int | None]
) -> Iterator[tuple[int, Any]]:
    """The least and the greatest number that have a measure, and every other value that has."""
    numbers = sorted(value for value in values if isinstance(value, int | float))
    picked = [value for value in values if not isinstance(value, int | float)]
    measure = cache(measure) if not picked else measure
    low = next((i for i, value in enumerate(numbers) if measure(value) is not None), None)
    if low is not None:
        high = len(numbers)
        if measure(numbers[-1]) is None:  # such as periods that are longer than the bars
            high = bisect_left(numbers, True, low, key=lambda value: measure(value) is None)
        picked += [numbers[low], numbers[high - 1]]
    return ((found, value) for value in picked if (found := measure(value)) is not None)
