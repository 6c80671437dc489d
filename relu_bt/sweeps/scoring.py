"""From combinations to rows of figures. The same code runs here and on workers."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby, pairwise
from multiprocessing import parent_process
from typing import NamedTuple, TypeVar

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.errors import InputError, too_few_bars
from relu_bt.kernels.book import Quotes, Wishes
from relu_bt.kernels.jit import Floats
from relu_bt.notes import held_notes
from relu_bt.plugin.cerebro import run_cerebro
from relu_bt.risk.metrics import METRICS, measure
from relu_bt.risk.overfitting import SUMS, sums_of
from relu_bt.risk.record import Record
from relu_bt.risk.terms import Terms
from relu_bt.sweeps.shared_features import SharedFeatures
from relu_bt.sweeps.study import Study
from relu_bt.times import time_text
from relu_bt.trading import compiled
from relu_bt.trading.book import Run
from relu_bt.trading.result import from_capital
from relu_bt.trading.rules import Rules
from relu_bt.trading.tables import quotes_of, values_on, wishes_of

LEADING = ("final_value", "sortino", "max_drawdown", "orders", "rejected_orders")
Scored = tuple[dict[str, float], Record]  # a row's figures, and what they are of
Outcome = Scored | str  # or an error
Result = TypeVar("Result")


def figure_names() -> list[str]:
    """The columns of a row: every metric that needs no sort."""
    return list(dict.fromkeys([*LEADING, *(name for name in METRICS if not METRICS[name].sorts)]))


class Rows(NamedTuple):
    jobs: Sequence[int]
    figures: Floats  # a column for each of the scorer's `names`; NaN where the job failed
    errors: dict[int, str]
    seconds: float = 0.0
    notes: Sequence[str] = ()


class Scorer:
    """Job `s * len(grid) + n` is combination n of study s."""

    def __init__(self, studies: Sequence[Study]) -> None:
        self.studies, self.figure_names = studies, figure_names()
        # A plain sweep also keeps the sums that tell how much of its best row is selection.
        self.names = self.figure_names + [f"sum_{i}" for i in range(SUMS * (len(studies) == 1))]

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.studies,)

    def __call__(self, jobs: Sequence[int]) -> Rows:
        began = time.perf_counter()
        figures, errors = np.full((len(jobs), len(self.names)), np.nan), {}
        named, sums = np.hsplit(figures, [len(self.figure_names)])
        with held_notes() as notes:
            for row, outcome in enumerate(self._outcomes(jobs)):
                if isinstance(outcome, str):
                    errors[jobs[row]] = outcome
                else:
                    named[row] = [outcome[0][name] for name in self.figure_names]
                    if sums.size:
                        sums[row] = sums_of(outcome[1])
        return Rows(jobs, figures, errors, time.perf_counter() - began, sorted(notes))

    def _outcomes(self, jobs: Sequence[int]) -> Iterator[Outcome]:
        size = len(self.studies[0].grid)
        tasks = [(self.studies[job // size], job % size) for job in jobs]
        if not self.studies[0].has_rules:
            return (_attempt(_cerebro_figures, *task) for task in tasks)
        return self._engine.run(tasks)

    @cached_property
    def _engine(self) -> "_Compiled":
        return _Compiled(self.studies)


def _attempt(work: Callable[..., Result], *inputs: object) -> Result | str:
    """The result, or the error on one line."""
    try:
        return work(*inputs)
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return " ".join(f"{kind}{error}".split())


def _figures(record: Record, final_value: float, orders: int, rejected: int) -> Scored:
    figures = measure(record, sort=False)
    figures.update(final_value=final_value, orders=orders, rejected_orders=rejected)
    return figures, record


class _Compiled:
    """Studies that differ only in their rows, one after another, share a combination's features."""

    def __init__(self, studies: Sequence[Study]) -> None:
        self._market, self._account = studies[0].market, studies[0].account
        self._first = min(study.first for study in studies)
        self._shared = SharedFeatures(self._market)
        self._equity = np.empty(len(self._market.times))
        self._quotes: dict[bool, Quotes] = {}
        self._spans: dict[object, tuple[int, int]] = {}
        self._terms: dict[tuple[int, int], Terms] = {}
        self._latest: tuple[Rules, Wishes] | None = None
        self._built: tuple[object, Rules | str] = None, ""

    def run(self, tasks: Sequence[tuple[Study, int]]) -> Iterator[Outcome]:
        groups = groupby(tasks, lambda task: (id(task[0].params), id(task[0].grid), task[1]))
        # All at once, as a run between two of them would empty the processor's cache.
        built = [(self._rules(key, alike := list(group)), alike) for key, group in groups]
        for (rules, alike), (following, _) in pairwise(chain(built, [("none follows", [])])):
            coming = None if isinstance(following, str) else following
            for study, _ in alike:
                yield rules if isinstance(rules, str) else _attempt(self._row, study, rules, coming)

    def _rules(self, key: object, alike: list[tuple[Study, int]]) -> Rules | str:
        if self._built[0] != key:  # else the last batch ended with it
            study, number = alike[0]
            self._built = key, _attempt(lambda: study.rules(study.params_of(number)))
        return self._built[1]

    def _row(self, study: Study, rules: Rules, following: Rules | None) -> Scored:
        market, equity, first = self._market, self._equity, study.first
        rules.require_complete()
        self._require_span(study, rules)
        if not self._latest or self._latest[0] is not rules:
            self._latest = rules, wishes_of(rules, market, self._values(rules, following))
        if (ranges := rules.stops is not None) not in self._quotes:
            self._quotes[ranges] = quotes_of(market, self._account, self._first, ranges)
        book = compiled.open_book(study.name, rules, market, self._account, first)
        stop = compiled.trade(
            book, self._quotes[ranges], self._latest[1], first, study.stop, equity
        )
        compiled.require_no_fault(book, market, stop)
        final_value, orders = equity[stop - 1], int(book.ledger["orders"])
        if equity[first] != self._account.cash:  # it traded at its first close
            curve = from_capital(
                pd.Series(equity[first:stop], market.times[first:stop]), self._account.cash
            )
            return _figures(Record.of_levels(curve, study.terms), final_value, orders, 0)
        if (first, stop) not in self._terms:
            self._terms[first, stop] = study.terms.on(market.times[first:stop])
        record = Record.of_levels(equity[first:stop], self._terms[first, stop])
        return _figures(record, final_value, orders, 0)

    def _values(self, rules: Rules, following: Rules | None) -> list[Floats]:
        features, market = rules.features[1:], self._market
        if len(market.bars) > 1:
            return values_on(market, features)
        coming = following.features[1:] if following else []
        return [values[:, None] for values in self._shared.values(features, coming)]

    def _require_span(self, study: Study, rules: Rules) -> None:
        needed, market = rules.bars_needed, self._market
        columns = tuple(feature.columns for feature in rules.features)
        key = (study.start, needed, columns, rules.bar_seconds, rules.trades_after)
        key += (rules.rebalance, rules.shares is None)  # type: ignore[assignment]
        if key not in self._spans:
            self._spans[key] = study.span_of(rules)
        if market.row_after(needed - 1) >= study.stop:
            raise too_few_bars(study.name, needed, study.stop)
        first, stop = self._spans[key]
        if first > study.first or stop < study.stop:
            span = " to ".join(map(time_text, market.times[[first, stop - 1]]))
            raise InputError(f"It can decide only from {span}, unlike the rest. Give a start.")


def run_in_cerebro(study: Study, number: int) -> Run:
    """On the study's rows and assets, but for the equity, which starts at its first."""
    start = 0 if study.lookback is None else max(study.first - study.lookback, 0)
    market, names = study.market.rows(start, study.stop), list(study.market.bars)
    market.require(study.name, 2)
    params, first = study.params_of(number), study.first - start
    only = None
    if study.lookback is not None and study.kind.prenext is bt.Strategy.prenext:
        # backtrader would sit out the window until the last of them has listed.
        only = np.flatnonzero(market.first_rows <= first).tolist() or None
    # What a strategy prints in a worker would land among the results.
    with redirect_stdout(sys.stderr) if parent_process() else nullcontext():
        terms = market, study.account, first, study.script
        run = run_cerebro(study.name, study.kind, params, *terms, only)
    run = run.placed(np.arange(start, study.stop), list(map(names.index, market.bars)), len(names))
    return replace(run, equity=run.equity[first:])


def _cerebro_figures(study: Study, number: int) -> Scored:
    run = run_in_cerebro(study, number)
    curve = pd.Series(run.equity, study.market.times[study.first :][: len(run.equity)])
    record = Record.of_levels(from_capital(curve, study.account.cash), study.terms)
    return _figures(record, run.equity[-1], len(run.fills), len(run.rejections))
