"""All that is known of one series' risk, beside a benchmark on the same bars."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Unpack

import pandas as pd
from numpy.typing import ArrayLike

from relu_bt.defaults import CONFIDENCE
from relu_bt.errors import InputError, unknown, whole
from relu_bt.notes import note
from relu_bt.risk import over_time
from relu_bt.risk.alignment import on_the_same_bars
from relu_bt.risk.bootstrap import Intervals, bootstrap
from relu_bt.risk.figures import Metrics, Undefined, side_by_side
from relu_bt.risk.flows import Flows, without_flows
from relu_bt.risk.metrics import measure
from relu_bt.risk.record import BELOW_ZERO, Record
from relu_bt.risk.relative import against_target
from relu_bt.risk.targets import Target
from relu_bt.risk.terms import MetricOptions, Terms
from relu_bt.risk.var_backtest import BASEL_CONFIDENCE, VarBacktest, var_backtest_of
from relu_bt.shown import ShowsItself

Kind = Literal["prices", "equity", "returns"]
# These say nothing of a benchmark that is bought once.
OF_MANY_TRADES = ("break_even_commission", "win_rate", "profit_factor", "holding_bars")


@dataclass(frozen=True, eq=False)
class Assessment(ShowsItself):
    """What `assess` returns. The slower figures are worked out when first read."""

    name: str
    kind: Kind
    record: Record
    metrics: Metrics
    benchmark: "Assessment | None" = None
    seed: int = 0
    notes: tuple[str, ...] = ()

    @cached_property
    def intervals(self) -> Intervals:
        return bootstrap(self.record, self.seed)

    @cached_property
    def drawdowns(self) -> pd.DataFrame:
        """The five deepest. Empty also where `metrics` has no maximum drawdown."""
        try:
            return over_time.drawdowns_of(self.record)
        except Undefined:
            return pd.DataFrame()

    @property
    def var_backtest(self) -> VarBacktest | None:
        """At Basel's 99%, or at a `confidence` other than the default. None for a short record."""
        return None if isinstance(self._var_backtest, str) else self._var_backtest

    @property
    def var_backtest_reason(self) -> str | None:
        """Why `var_backtest` is None."""
        return self._var_backtest if isinstance(self._var_backtest, str) else None

    @cached_property
    def _var_backtest(self) -> VarBacktest | str:
        given = self.record.terms.confidence
        try:
            return var_backtest_of(self.record, BASEL_CONFIDENCE if given == CONFIDENCE else given)
        except Undefined as reason:
            return str(reason)

    def beside(self, benchmark: "Assessment") -> "Assessment":
        """With a benchmark that is on the same bars, and the figures against it."""
        own, other = self.record, benchmark.record
        relative = against_target(own, pd.Series(other.returns, other.index))
        compared = Metrics(benchmark.metrics)
        for name in OF_MANY_TRADES:
            compared.pop(name, None)
            compared.reasons.pop(name, None)
        benchmark = replace(benchmark, metrics=compared)
        return replace(self, metrics=Metrics(self.metrics, relative), benchmark=benchmark)

    def __repr__(self) -> str:
        columns = {self.name: self.metrics}
        if self.benchmark:
            columns[f"benchmark {self.benchmark.name}"] = self.benchmark.metrics
        return side_by_side(columns).to_string()


def assess(
    series: ArrayLike,
    kind: Kind = "prices",
    target: Target = 0.0,
    *,
    benchmark: ArrayLike | None = None,
    benchmark_kind: Kind | None = None,
    flows: Flows = None,
    seed: int = 0,
    **options: Unpack[MetricOptions],
) -> Assessment:
    """The risk of prices (a series, or bars), of an account's equity, or of returns.

    The benchmark is of the same kind, unless it is bars beside returns or `benchmark_kind` says
    otherwise. Both are cut to the span that they share. `flows` are an account's deposits and
    withdrawals: see `equity_summary`.
    """
    terms, seed = Terms.checked(target, **options), whole("seed", seed, 0, 2**53)
    notes: list[str] = []
    record = _record(series, kind, terms, flows, notes)
    notes += _ruin_notes(record)
    compared = None
    if benchmark is not None:
        advice = "" if benchmark_kind else " If it is of another kind, give benchmark_kind."
        is_bars = kind == "returns" and _is_bars(benchmark)
        benchmark_kind = benchmark_kind or ("prices" if is_bars else kind)
        try:
            other = _record(benchmark, benchmark_kind, terms, None, notes)
        except InputError as error:
            raise InputError(f"The benchmark, as {benchmark_kind}: {error}{advice}") from None
        record, other = on_the_same_bars(record, other, notes)
        compared = Assessment(_name(benchmark, "Benchmark"), benchmark_kind, other, measure(other))
    for text in notes:
        note(text)
    name = _name(series, kind.capitalize())
    own = Assessment(name, kind, record, measure(record), None, seed, tuple(notes))
    return own.beside(compared) if compared else own


def _is_bars(table: object) -> bool:
    """Whether it has a close that holds prices, as that of `bars.pct_change()` does not."""
    if not isinstance(table, pd.DataFrame):
        return False
    close = table.select_dtypes("number").filter(regex="(?i)^close$").to_numpy(float)
    return bool((close > 0.5).sum() > close.size / 2 or (table.shape[1] > 1 and (close > 0).all()))


def _name(series: object, default: str) -> str:
    source = getattr(series, "attrs", {}).get("source")
    return str(source or (series.name if isinstance(series, pd.Series) else None) or default)


def _record(series: ArrayLike, kind: Kind, terms: Terms, flows: Flows, notes: list[str]) -> Record:
    if kind not in ("prices", "equity", "returns"):
        raise unknown("kind", kind, ("prices", "equity", "returns"))
    if kind == "returns" and flows is not None and flows is not False:
        raise InputError("Returns have no flows. Give the account's equity instead.")
    series, text = without_flows(series, False if kind == "returns" else flows)
    notes += [text] * bool(text)
    if kind == "returns":
        record = Record.of_returns(series, terms)
    else:
        record = Record.of_levels(series, terms, account=kind == "equity" or bool(text))
    labels = record.labels
    if isinstance(labels, pd.DatetimeIndex) and not (
        labels.is_monotonic_increasing and labels.is_unique
    ):
        raise InputError("The timestamps must rise from each bar to the next.")
    return record


def _ruin_notes(record: Record) -> list[str]:
    if record.bust:
        return [f"Everything was lost at {record.labels[-1]}. Later bars are left out."]
    if record.broken == BELOW_ZERO:
        return [
            f"Total return and drawdowns are undefined: {record.broken}. If this is an account "
            "that went bust, give it as equity (--equity), so that no later bar counts as a gain."
        ]
    if record.broken:
        return [
            f"Total return and drawdowns are undefined: {record.broken}. A loss of 2% is -0.02."
        ]
    return []
