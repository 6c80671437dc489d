"""Several results and their benchmarks, measured over the span that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.figures import Metrics, Undefined
from relu_bt.risk.metrics import measure
from relu_bt.risk.record import Record
from relu_bt.risk.terms import Terms
from relu_bt.trading.activity import figures_within
from relu_bt.trading.benchmark import NAME, buy_and_hold
from relu_bt.trading.result import BacktestResult

Results: TypeAlias = Sequence[Any] | Mapping[Any, Any]
MOST_RESULTS = 12
TRADING = ("exposure", "annual_turnover", "trades", "costs")


@dataclass(frozen=True)
class Comparison:
    """Each over the span that all have, and against the first one's target."""

    risks: dict[str, Assessment]  # by name, each with its own benchmark
    benchmark: Assessment | None  # if they have only one among them
    remarks: list[str]
    cash: list[float | None]  # what each account started with, and then that of `benchmark`


def compare(results: Results) -> Comparison:
    if not 2 <= len(results) <= MOST_RESULTS:
        raise InputError(f"A comparison takes 2 to {MOST_RESULTS} results, not {len(results):,}.")
    named = results if isinstance(results, Mapping) else _named(results)
    given = {str(name): getattr(x, "out_of_sample", x) for name, x in named.items()}
    risks = {name: _risk_of(result) for name, result in given.items()}
    curves = {name: _dated_wealth(name, risk) for name, risk in risks.items()}
    # An account that went bust does not cut the others short.
    lasting = [curves[name] for name, risk in risks.items() if not risk.record.bust]
    start = max(curve.index[0] for curve in curves.values())
    end = min(curve.index[-1] for curve in lasting or curves.values())
    span = _Span(start, end, next(iter(risks.values())).record.terms)

    # Of those that hold the same, the last to start has bought it nearest to the span's start.
    kinds = {name: _held_by(result, span) for name, result in given.items()}
    holders = {kinds[x]: x for x in sorted(given, key=lambda x: curves[x].index[0]) if kinds[x]}
    held = {kind: _benchmark_of(given[name], span) for kind, name in holders.items()}
    cut = {name: span.cut(name, risk, given[name]) for name, risk in risks.items()}
    is_changed = any(cut[name].metrics is not risk.metrics for name, risk in risks.items())
    remark = "All are measured over the span that they share, and against the first one's target."
    accounts = [*given.values(), *[given[name] for name in holders.values() if len(held) == 1]]
    return Comparison(
        {x: replace(risk, benchmark=held.get(kinds[x])) for x, risk in cut.items()},
        next(iter(held.values())) if len(held) == 1 else None,
        [remark] * is_changed,
        [x.account.cash if isinstance(x, BacktestResult) else None for x in accounts],
    )


@dataclass(frozen=True)
class _Span:
    start: pd.Timestamp
    end: pd.Timestamp
    terms: Terms

    def within(self, series: "pd.Series[float]") -> "pd.Series[float]":
        times = pd.DatetimeIndex(series.index).tz_localize(None)
        return series[(times >= self.start) & (times <= self.end)]

    def cut(self, name: str, risk: Assessment, traded: Any) -> Assessment:
        """`traded` is the backtest that the risk is of, if there is one."""
        curve, own = _dated_wealth(name, risk), risk.record
        first, stop = map(int, curve.index.slice_locs(self.start, self.end))
        if stop - first < 2:
            raise InputError(f"{name} has fewer than two bars in the span that all results share.")
        terms = replace(self.terms, bars_per_year=own.terms.bars_per_year)
        record, is_whole = (
            Record.of_levels(curve.iloc[first:stop], terms),
            stop - first == len(curve),
        )
        is_alike = is_whole and np.allclose(record.target, own.target, 1e-9, 0)
        if is_alike and terms.confidence == own.terms.confidence:
            return replace(risk, record=record)
        trading = Metrics({x: risk.metrics[x] for x in TRADING if is_whole and x in risk.metrics})
        if isinstance(traded, BacktestResult) and not is_whole:
            before = len(traded.run.equity) - len(curve)
            rows = before + first if first else -1, before + stop - 1
            trading = figures_within(traded.run, traded.market, traded.account, record, *rows)
        return replace(risk, record=record, metrics=Metrics(measure(record), trading))


def _held_by(result: Any, span: _Span) -> tuple[object, ...]:
    """Equal for results with the same benchmark, and empty without one that can be compared."""
    benchmark = _risk_of(result).benchmark
    if benchmark is None or benchmark.record.broken:
        return ()
    wealth = span.within(benchmark.record.wealth)
    if len(wealth) < 2:
        return ()
    if not _holds_its_own(result):  # the first bar may bear the cost of buying
        return benchmark.name, *wealth.iloc[1:].pct_change().dropna().round(9)
    account, rules = result.account, result.rules
    costs = account.commission, account.slippage, account.order_fee, account.unit_fee
    prices = (span.within(x["close"]).to_numpy().tobytes() for x in result.market.bars.values())
    return costs, str(rules and rules.shares), *prices


def _holds_its_own(result: Any) -> bool:
    return isinstance(result, BacktestResult) and getattr(result.risk.benchmark, "name", "") == NAME


def _benchmark_of(result: Any, span: _Span) -> Assessment:
    benchmark, traded = _risk_of(result).benchmark, None
    assert benchmark
    if _holds_its_own(result):
        run = buy_and_hold(result.market, result.account, result.run.first, result.rules)
        traded = replace(result, run=run)
    return span.cut(benchmark.name, benchmark, traded)


def _risk_of(result: Any) -> Assessment:
    traded = getattr(result, "out_of_sample", result)
    risk = getattr(traded, "risk", traded)
    if not isinstance(risk, Assessment):
        raise InputError(
            f"A {type(result).__name__} cannot be compared. Give backtests, walk-forward tests or "
            "results of rb.risk.assess."
        )
    return risk


def _named(results: Sequence[Any]) -> dict[str, Any]:
    """Those with one name are told apart by the parameters that differ, or else by number."""
    names = [_risk_of(result).name for result in results]
    params = [{k: str(x) for k, x in getattr(each, "params", {}).items()} for each in results]
    labels = []
    for name, own in zip(names, params, strict=True):
        namesakes = [each for other, each in zip(names, params, strict=True) if other == name]
        differing = [f"{k}={x}" for k, x in own.items() if any(p.get(k) != x for p in namesakes)]
        labels.append(" ".join([name] * (len(set(names)) > 1) + differing) or name)
    return {
        f"{label} ({number})" if labels.count(label) > 1 else label: result
        for number, (label, result) in enumerate(zip(labels, results, strict=True), 1)
    }


def _dated_wealth(name: str, risk: Assessment) -> "pd.Series[float]":
    try:
        wealth = risk.record.wealth
    except Undefined as reason:
        raise InputError(f"{name} cannot be compared: {reason}.") from None
    if not isinstance(wealth.index, pd.DatetimeIndex):
        raise InputError(f"{name} cannot be compared, as its bars have no timestamps.")
    return wealth.tz_localize(None)
