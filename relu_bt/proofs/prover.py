"""Runs the engine on a feature under a scenario, from one bar or from many."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from relu_bt.errors import InputError, finite, unknown, whole
from relu_bt.features.evaluation import RowStream
from relu_bt.features.expression import Feature
from relu_bt.features.other_data import Bars, Inputs, as_frame, columns_of, table_for
from relu_bt.kernels.jit import Floats
from relu_bt.progress import progress
from relu_bt.proofs.lowering import Case, Programs, cached_programs
from relu_bt.proofs.moves import MOST_MOVE, USUAL_MOVE
from relu_bt.proofs.scenario import Path, Scenario
from relu_bt.proofs.unrolling import CHANGE, MARGIN, PRICES, UnrolledFuture
from relu_bt.relaxation import search as engine
from relu_bt.relaxation.handlers import OpHandler
from relu_bt.relaxation.program import Ints, Program

USUAL_COST = 20_000  # about that of a network with two layers of 32, on one bar
WITNESS_BUDGET = 2_000  # boxes in which to find a path on which a feature has a value
FIRST_STEP, STEP_SECONDS = 256, 1.0  # of the progress bar


@dataclass(frozen=True)
class Effort:
    """How hard to search on each bar. Without a `budget`, a large program gets fewer boxes."""

    tolerance: float | None
    budget: int | None
    usual_budget: int
    seconds: float | None = None
    threads: int | None = field(default=1, repr=False)

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            finite("tolerance", self.tolerance, least=0)
        if self.budget is not None:
            whole("budget", self.budget)

    def boxes(self, program: Program) -> int:
        return self.budget or engine.default_budget(program, self.usual_budget, USUAL_COST)


@dataclass(frozen=True, eq=False)
class Start:
    """The bar from which a prover looks ahead."""

    values: dict[Feature, float]  # of the prover's inputs
    ranges: dict[str, tuple[float, float]]  # as `Scenario.ranges` gives them
    searched: tuple[float, float]  # the next closes, with a margin for rounding
    case: Case | None  # None if the feature is missing on every path
    row: Floats  # for `case.boxes`

    @property
    def close(self) -> float:
        """The last valid one."""
        return self.values[UnrolledFuture.last_close]

    @property
    def prices(self) -> tuple[float, float]:
        """Where the next close may land."""
        return self.ranges["close"]

    @property
    def move(self) -> float | None:
        return self.ranges[CHANGE][1] if CHANGE in self.ranges else None


@dataclass(frozen=True)
class Prover:
    """A bar's values of `inputs` are all that its bounds depend on."""

    feature: Feature
    scenario: Scenario
    order: int = 2
    handlers: tuple[OpHandler, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.feature, Feature):
            raise InputError(
                f"Expected a feature such as F.returns(F.close).mean(5), not "
                f"{type(self.feature).__name__}. For a network, use net.on(features)."
            )
        whole("order", self.order)
        columns = {*PRICES, "volume", *self.feature.columns, *self.scenario.also_read} - {"close"}
        for name in dict(self.scenario.others).keys() - columns:
            raise unknown("column in ranges:", name, columns)

    @cached_property
    def programs(self) -> Programs:
        # Two handlers can be equal and yet differ, or change, in attributes that are not fields.
        build = Programs if self.handlers else cached_programs
        scenario = self.scenario
        return build(self.feature, scenario.horizon, scenario.shape, self.order, self.handlers)

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        return (*self.programs.known, *self.scenario.inputs)

    @property
    def warmup(self) -> int:
        """The bars before the first that has a bound."""
        ready = self.feature.warmup - self.scenario.horizon
        return max(ready, *(x.warmup for x in self.scenario.inputs))

    def ahead(self, horizon: int) -> "Prover":
        return replace(self, scenario=replace(self.scenario, horizon=horizon))

    def assumed(self, start: Start | None = None) -> str:
        """The scenario in words, with the numbers of `start` if there is one."""
        values = start.values if start else {}
        return self.scenario.in_words(self.programs.read, values, bool(self.programs.expected))

    def history(self, bars: Bars, inputs: Inputs = None) -> Path:
        """The columns that the bounds read. There must be bars enough for one bound."""
        bars, features = as_frame(bars), [self.feature, *self.inputs]
        if len(bars) <= self.warmup:
            raise InputError(
                f"The bounds need at least {self.warmup + 1:,} bars, but there are {len(bars):,}."
            )
        names = frozenset().union(*(x.columns for x in features))
        return columns_of(table_for(features, bars, inputs), names)

    def start_after(self, history: Path) -> Start:
        """Refuses a last bar on which the scenario leaves no path."""
        start = self.start(last_values(RowStream(*self.inputs), history))
        if np.isnan(start.close):
            raise InputError("The bars have no valid close.")
        if np.isnan(start.move or 0.0):
            if self.scenario.move == USUAL_MOVE:
                raise InputError("The close has never moved, so the bars show no usual move.")
            raise InputError(f"On the last bar, the move is not from 0 to {MOST_MOVE}.")
        if start.move is not None and start.prices[0] > start.prices[1]:
            raise InputError(f"A move from {start.close:g} does not reach the prices.")
        for name, (low, high) in start.ranges.items():
            if not -np.inf < low <= high < np.inf:
                raise InputError(f"On the last bar, the range of {name} is {low:g} to {high:g}.")
        return start

    def start(self, values: Iterable[float]) -> Start:
        """From a bar on which the inputs have these values."""
        numbers = dict(zip(self.inputs, values, strict=True))
        # Two rows at once: as it was asked for, and with a margin.
        twice = np.array([[*numbers.values()]] * 2).T
        columns = dict(zip(numbers, twice, strict=True))
        both = self.scenario.ranges(columns, np.array([0.0, MARGIN]))
        rows, usable = self._rows(columns, both)
        case = self.programs.case(rows[1]) if 1 in usable.tolist() else None
        ranges = {name: (low.item(0), high.item(0)) for name, (low, high) in both.items()}
        low, high = both["close"]
        return Start(numbers, ranges, (low.item(1), high.item(1)), case, rows[1:])

    def ends(self, inputs: Iterable[Floats], effort: Effort) -> Floats:
        """Lower, upper and converged on each bar. NaN if the feature is missing on every path."""
        columns = dict(zip(self.inputs, inputs, strict=True))
        rows, usable = self._rows(columns, self.scenario.ranges(columns, MARGIN))
        table = np.full((3, len(rows)), np.nan)
        with progress("Bounding", len(usable)) as advance:
            for case, some in self.programs.cases(rows[usable]):
                for bars in _in_steps(usable[some]):
                    found = search(case, *case.boxes(rows[bars]), effort)
                    table[:, bars] = found.lower[:, 0], found.upper[:, 0], found.converged[:, 0]
                    advance(len(bars))
        table[2, np.isnan(table[0])] = np.nan
        return table

    def _rows(
        self, values: Mapping[Feature, Floats], ranges: Mapping[str, tuple[Floats, Floats]]
    ) -> tuple[Floats, Ints]:
        """The programs' rows, and those in which no range is missing or upside down."""
        low, high = np.array([*ranges.values()]).swapaxes(0, 1)
        usable = ((-np.inf < low) & (low <= high) & (high < np.inf)).all(axis=0)
        leaves = [values[known] for known in self.programs.known]
        leaves += [end for name in self.programs.ranged for end in ranges[name]]
        return np.reshape(leaves, (len(leaves), len(usable))).T, np.flatnonzero(usable)


def _in_steps(bars: Ints) -> Iterator[Ints]:
    """Sized by the time that the caller took over the last, as each search has a cost to start."""
    size = FIRST_STEP
    while len(bars):
        began = time.monotonic()
        yield bars[:size]
        taken = max(time.monotonic() - began, 1e-3)
        bars, size = bars[size:], max(FIRST_STEP, int(size * STEP_SECONDS / taken))


def last_values(stream: RowStream, history: Path) -> list[float]:
    """Takes a stream through at least one bar, and gives its values on the last."""
    RowStream.prime(stream, history)  # the history has its derived columns
    return stream.step([history[name][-1] for name in stream.columns], new_bar=False)


def search(case: Case, low: Floats, high: Floats, effort: Effort) -> engine.Search:
    """Over the paths on which the feature has a value. The bounds are NaN if there is none."""
    budget = effort.boxes(case.value)
    run = partial(engine.search, budget=budget, threads=effort.threads)
    if case.absent is None:
        return run(case.value, low, high, effort.tolerance, seconds=effort.seconds)
    some = run(case.absent, low, high, threshold=0.5, budget=min(budget, WITNESS_BUDGET))
    # A value that one path attains stands in for those that are missing: the range stays the same.
    witness = some.attained_at[:, 0, 0]
    stand_in = engine.evaluate(case.value, witness)[:, 0]
    real = np.isfinite(stand_in) & (some.attained[:, 0, 0] == 0)
    low[:, -1] = high[:, -1] = np.where(real, stand_in, 0.0)
    found = run(case.value, low, high, effort.tolerance, seconds=effort.seconds)
    stood_in = engine.evaluate(case.absent, found.attained_at) != 0
    never = some.lower > 0.5
    return replace(
        found,
        lower=np.where(never, np.nan, found.lower),
        upper=np.where(never, np.nan, found.upper),
        attained_at=np.where(stood_in, witness[:, None, None], found.attained_at),
        converged=found.converged & (real[:, None] | ~stood_in.any(axis=(2, 3))),
    )
