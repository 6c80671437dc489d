"""From combinations to rows of figures. The same code runs here, in threads and on workers."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.risk.calendar import bars_per_year
from relu_bt.risk.metrics import METRICS, measure
from relu_bt.risk.record import Record, Terms
from relu_bt.trading import catalog
from relu_bt.trading.analyzers import from_capital
from relu_bt.trading.backtest import first_decision
from relu_bt.trading.cerebro import run_cerebro
from relu_bt.trading.compiled import Leg, first_bars, replay, weight_table
from relu_bt.trading.shared_features import SharedFeatures
from relu_bt.trading.strategy import Rules, shares_of
from relu_bt.trading.study import Study

LEADING = ("final_value", "sortino", "max_drawdown", "orders", "rejected_orders")
Outcome = dict[str, float] | Exception


def figure_names() -> list[str]:
    """The columns of a row: every metric that needs no sort."""
    return list(dict.fromkeys([*LEADING, *(name for name in METRICS if not METRICS[name].sorts)]))


class Rows(NamedTuple):
    jobs: Sequence[int]
    figures: Floats  # NaN where the job failed
    errors: dict[int, str]
    seconds: float = 0.0


class Scorer:
    """Job `s * len(grid) + n` is combination n of study s. Threads may share one."""

    def __init__(self, studies: Sequence[Study], names: Sequence[str]) -> None:
        self.studies, self.names = studies, names
        self._thread = threading.local()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.studies, self.names)

    def __call__(self, jobs: Sequence[int]) -> Rows:
        began = time.perf_counter()
        rows = Rows(jobs, np.full((len(jobs), len(self.names)), np.nan), {})
        size, done = len(self.studies[0].grid), 0
        for study, group in groupby(jobs, lambda job: job // size):
            numbers = [job % size for job in group]
            for position, outcome in self._engine(self.studies[study]).run(numbers):
                if isinstance(outcome, Exception):
                    rows.errors[jobs[done + position]] = _message(outcome)
                else:
                    rows.figures[done + position] = [outcome[name] for name in self.names]
            done += len(numbers)
        return rows._replace(seconds=time.perf_counter() - began)

    def _engine(self, study: Study) -> "_Compiled | _Cerebro":
        engine: _Compiled | _Cerebro | None = getattr(self._thread, "engine", None)
        if engine is None or engine.study is not study:
            engine = self._thread.engine = (_Compiled if study.compiled else _Cerebro)(study)
        return engine


def _message(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split()) or type(error).__name__


class _Start(NamedTuple):
    """Where decisions may begin, which few parameters change."""

    row: int
    bars: list[int]  # of each asset
    terms: Terms  # with the bars a year from there on


class _Compiled:
    def __init__(self, study: Study) -> None:
        self.study, self.market = study, study.market.rows(0, study.stop)
        self._shared = SharedFeatures(self.market)
        self._equity = np.empty(study.stop)
        self._shortest = min(map(len, self.market.bars.values()))
        self._starts: dict[object, _Start] = {}

    def run(self, numbers: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
        ready = []
        for position, number in enumerate(numbers):
            try:
                params = self.study.params_of(number)
                if any(isinstance(value, str) for value in params.values()):
                    catalog.check_params(self.study.kind, params)
                rules = self.study.rules(params)
                ready.append((position, rules, self._start(rules)))
            except Exception as error:
                yield position, error
        for turn in self._shared.plan([rules.weight for _, rules, _ in ready]):
            position, rules, start = ready[turn]
            try:
                yield position, self._figures(rules, *start)
            except Exception as error:
                yield position, error

    def _start(self, rules: Rules) -> _Start:
        key = rules.trades_after, rules.columns
        if key not in self._starts or rules.bars_needed > self._shortest:
            on_clock = rules.on_clock(self.market, self.study.first)
            first = first_decision(self.study.name, on_clock, self.market)
            self._starts[key] = _Start(
                first, first_bars(self.market, first), self._terms(first, self.study.stop)
            )
        return self._starts[key]

    def _terms(self, first: int, stop: int) -> Terms:
        year = self.study.terms.bars_per_year or bars_per_year(self.market.times[first:stop])
        return replace(self.study.terms, bars_per_year=year)

    def _figures(
        self, rules: Rules, first: int, firsts: list[int], terms: Terms
    ) -> dict[str, float]:
        market, equity = self.market, self._equity
        weights = weight_table(self._shared.values(rules.weight), market, firsts)
        leg = Leg(
            weights[first:], shares_of(list(market.bars), rules.shares), rules.lot, rules.band
        )
        lasted, orders = replay([leg], market, self.study.account, equity, first)
        if lasted < len(equity):
            terms = self._terms(first, lasted)
        figures = measure(Record.of_levels(equity[first:lasted], terms), sort=False)
        figures.update(final_value=equity[lasted - 1], orders=orders, rejected_orders=0)
        return figures


class _Cerebro:
    def __init__(self, study: Study) -> None:
        self.study, self.market = study, study.market.rows(study.first, study.stop)

    def run(self, numbers: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
        for position, number in enumerate(numbers):
            try:
                yield position, self._figures(number)
            except Exception as error:
                yield position, error

    def _figures(self, number: int) -> dict[str, float]:
        study, params = self.study, self.study.params_of(number)
        catalog.check_params(study.kind, params)
        self.market.require(study.name, 2)
        equity, fills, rejections = run_cerebro(study.kind, params, self.market, study.account)
        curve = from_capital(
            pd.Series(equity, self.market.times[: len(equity)]), study.account.cash
        )
        figures = measure(Record.of_levels(curve, study.terms), sort=False)
        figures.update(final_value=equity[-1], orders=len(fills), rejected_orders=len(rejections))
        return figures
