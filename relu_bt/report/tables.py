"""The tables of figures that the terminal and the page share."""

import calendar
import math
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.notes import count
from relu_bt.report.blocks import Cell, Table, short
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.captions import caption
from relu_bt.risk.figures import Metrics, written
from relu_bt.risk.record import Record
from relu_bt.times import time_text

HEADLINES = {
    "Return": ("total_return", "annual_return", "annual_volatility", "annual_sharpe"),
    "Downside": (
        "annual_downside_deviation",
        "annual_sortino",
        "omega",
        "max_drawdown",
        "calmar",
        "ulcer_index",
        "value_at_risk",
        "expected_shortfall",
    ),
    "Against the benchmark": ("downside_beta", "downside_capture", "upside_capture"),
}
REJECTED_BELOW = 0.05  # a test's p


def when(label: Any, absent: str = "") -> str:
    """A bar's timestamp, without a time of midnight, or else its number."""
    if pd.isna(label):
        return absent
    if isinstance(label, pd.Timestamp):
        return time_text(label)
    return f"bar {label:,.0f}" if pd.api.types.is_number(label) else str(label)


def span(labels: "pd.Index[Any]") -> str:
    bars = count(len(labels), "bar")
    if len(labels) and isinstance(labels, pd.DatetimeIndex):
        return f"{when(labels[0])} to {when(labels[-1])}, {bars}"
    return bars


def year(record: Record) -> str:
    bars, basis = record.calendar.bars_per_year, record.calendar.basis
    return f"No year: {basis}" if np.isnan(bars) else f"{bars:,.10g} bars a year ({basis})"


def target(record: Record) -> str:
    annual, per_bar = record.terms.annual_target, f"{100 * np.mean(record.target):.4g}% a bar"
    if isinstance(record.target, np.ndarray):
        yearly = (1 + record.target.mean()) ** record.calendar.bars_per_year - 1
        return f"a dated series, on average {100 * yearly:.3g}% a year, or {per_bar}"
    return f"{100 * annual:g}% a year, or {per_bar}" if isinstance(annual, float) else per_bar


def label(name: str, record: Record) -> str:
    text = caption(name).label
    if name in ("value_at_risk", "expected_shortfall"):
        return f"{text} ({100 * record.terms.confidence:g}%, one bar)"
    if name in ("kappa", "lower_partial_moment"):
        return f"{text} (order {record.terms.order:g})"
    return text


def shown_as(name: str, record: Record) -> str:
    """The figure that stands for `name`: its per-bar form, if the year is not known."""
    if not np.isnan(record.calendar.bars_per_year):
        return name
    return "mean_return" if name == "annual_return" else name.removeprefix("annual_")


def annual(name: str, figures: Container[str]) -> str:
    """The annual form of a figure, if `figures` has one, as that is what a backtest shows."""
    return f"annual_{name}" if f"annual_{name}" in figures else name


def lead(name: str, own: float, other: float) -> float:
    """1 if `own` is greater, -1 if less, 0 if the two read the same, and NaN without a value."""
    if math.isnan(own) or math.isnan(other):
        return math.nan
    unit = caption(name).unit
    if math.isclose(own, other) or written(own, unit) == written(other, unit):
        return 0
    return 1 if own > other else -1


def headlines(risk: Assessment) -> dict[str, list[str]]:
    return {
        title: [shown_as(name, risk.record) for name in names] for title, names in HEADLINES.items()
    }


def figures(risk: Assessment, title: str, groups: Mapping[str, Sequence[str]]) -> Table:
    """The named figures, beside the benchmark's. Each group has a subheading, unless it is ""."""
    columns = {"metrics": risk}
    if risk.benchmark:
        columns["benchmark"] = risk.benchmark
    rows: list[list[Cell | str]] = []
    shown: dict[str, str] = {}
    for heading, group in groups.items():
        names = [name for name in group if name in risk.metrics]
        if heading and names:
            rows.append([heading])
        for name in names:
            shown[name] = label(name, risk.record)
            cells = [Cell(x.metrics.written(name), f"{key}.{name}") for key, x in columns.items()]
            rows.append([shown[name], *cells])
    notes = reasons(risk.metrics, shown)
    if risk.benchmark:
        theirs = reasons(risk.benchmark.metrics, shown)
        notes += [f"{risk.benchmark.name}: {text}" for text in theirs if text not in notes]
    return Table(title, ["", *(short(x.name) for x in columns.values())], rows, notes)


def reasons(metrics: Metrics, labels: Mapping[str, str]) -> list[str]:
    """One sentence for each reason why some of these figures have no finite value."""
    affected: dict[tuple[str, str], list[str]] = {}
    for name, text in labels.items():
        if name in metrics.reasons:
            affected.setdefault((metrics.written(name), metrics.reasons[name]), []).append(text)
    return [
        f"{', '.join(names) if len(names) < 4 else f'{len(names)} figures'}: {value}, as {reason}."
        for (value, reason), names in affected.items()
    ]


def intervals(risk: Assessment, wide: bool = False) -> Table:
    intervals = risk.intervals
    names = [shown_as("annual_sortino", risk.record), "max_drawdown", "expected_shortfall"]
    labels = {name: caption(name).label for name in names}
    rows: list[list[Cell | str]] = [
        [
            text,
            Cell(risk.metrics.written(name), f"metrics.{name}"),
            Cell(intervals.low.written(name), f"intervals.low.{name}"),
            Cell(intervals.high.written(name), f"intervals.high.{name}"),
        ]
        for name, text in labels.items()
    ]
    notes = list(dict.fromkeys(reasons(intervals.low, labels) + reasons(intervals.high, labels)))
    if not np.isnan(intervals.low["expected_shortfall"]):
        notes.append(
            f"The middle {100 * intervals.level:g}% of {intervals.resamples:,} histories redrawn "
            f"from these returns in blocks of {intervals.block} bars (seed {intervals.seed})."
        )
    if intervals.low["sortino"] < 0 < intervals.high["sortino"]:
        notes.append("Sortino's interval includes 0: beating the target or not may be luck.")
    return Table("How much is luck?", ["", "Seen", "Low", "High"], rows, notes, wide)


def drawdowns(risk: Assessment) -> Table:
    rows: list[list[Cell | str]] = [
        [
            Cell(written(fall["depth"], "fraction"), f"drawdowns.{i}.depth"),
            when(fall["peak"], "start"),
            when(fall["trough"]),
            when(fall["recovery"], "not yet"),
            f"{fall['bars_falling']:,}",
            "" if pd.isna(fall["bars_recovering"]) else f"{fall['bars_recovering']:,}",
        ]
        for i, fall in enumerate(risk.drawdowns.to_dict("records"))
    ]
    why_none = risk.metrics.reasons.get("max_drawdown", "it never fell below a peak")
    header = ["Depth", "Peak", "Trough", "Recovered", "Bars down", "Bars back"]
    return Table("Worst drawdowns", header, rows, [] if rows else [f"None, as {why_none}."], True)


def var_backtest(risk: Assessment, title: str = "Did value at risk hold?") -> Table:
    check = risk.var_backtest
    if check is None or not (risk.record.returns < 0).any():
        reason = risk.var_backtest_reason or "no bar had a loss"
        return Table(title, [], [], [f"Not checked, as {reason}."], wide=True)
    rows: list[list[Cell | str]] = [
        [
            caption(name).label,
            *(
                Cell(x.written(name), f"var_backtest.{key}.{name}")
                for key, x in check.models.items()
            ),
        ]
        for name in check.historical
    ]
    rows.insert(4, ["Basel zone", *check.zones.values()])
    notes = [
        f"{len(check.forecasts):,} forecasts at {100 * check.confidence:g}%, each from the "
        f"{check.window:,} bars before it. Filtered rescales those to the latest volatility. "
        "Both read past returns, and know nothing of what is held."
    ]
    for model, each in check.models.items():
        faults = []
        if each["kupiec_p"] < REJECTED_BELOW:
            many = each["breaches"] > each["expected_breaches"]
            faults.append(f"is breached too {'often' if many else 'seldom'}")
        if each["independence_p"] < REJECTED_BELOW:
            faults.append("has its breaches in clusters")
        finding = " and ".join(faults) or "passes on the number and the spacing of its breaches"
        notes.append(f"The {model} model {finding}.")
    return Table(title, ["", *map(str.capitalize, check.models)], rows, notes, wide=True)


def months(own: pd.DataFrame, benchmark: "pd.Series[float] | None") -> Table:
    sizes = own.drop(columns="year").abs().stack().dropna()
    fullest = float(np.quantile(sizes, 0.95, method="lower")) if len(sizes) else 0.0

    def cell(value: float, scale: float) -> Cell:
        if not np.isfinite(value):
            return Cell("")
        text = f"{100 * value:z.{2 if fullest < 0.01 else 1}f}"
        text = text if abs(value) < 1000 else f"{100 * value:.1e}"
        return Cell(text, shade=max(-1, min(1, value / scale)) if scale else 0)

    header = ["", "Year", *["Benchmark"] * (benchmark is not None), *calendar.month_abbr[1:]]
    rows: list[list[Cell | str]] = []
    for number, (*by_month, whole) in zip(own.index, own.to_numpy().tolist(), strict=True):
        beside = [] if benchmark is None else [cell(benchmark.get(number, np.nan), 0)]
        rows.append([str(number), cell(whole, 0), *beside, *(cell(x, fullest) for x in by_month)])
    return Table("", header, rows, wide=True, dense=True)
