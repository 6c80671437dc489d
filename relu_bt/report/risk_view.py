"""What is shown of an `Assessment`. A backtest's views are built from the same parts."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.report import risk_charts, tables
from relu_bt.report.blocks import Block, Card, Cards, Cell, Facts, Page, Section, Text
from relu_bt.report.charts import ChartCurve, Trace
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.captions import caption
from relu_bt.risk.figures import Undefined
from relu_bt.risk.metrics import METRICS
from relu_bt.risk.over_time import months_of

CARDS = ("annual_return", "max_drawdown", "annual_sortino", "expected_shortfall")
FEWEST_BARS_A_YEAR_FOR_MONTHS = 12


def brief(risk: Assessment) -> Page:
    blocks: list[Block] = [
        *opening(risk),
        tables.figures(risk, "", tables.headlines(risk)),
        tables.intervals(risk),
        tables.drawdowns(risk),
        tables.var_backtest(risk),
    ]
    return Page("Downside risk", risk.name, subtitle(risk), [Section("", blocks)])


def page(risk: Assessment) -> Page:
    data = {risk.kind.capitalize(): risk.name}
    if risk.benchmark:
        data["Benchmark"] = f"{risk.benchmark.name} ({risk.benchmark.kind})"
    sections = [
        summary(risk),
        growth(risk),
        *over_time(risk),
        other_figures(risk),
        Section("How this was made", [data_facts(risk, data), method_facts(risk)]),
    ]
    return Page("Downside risk", risk.name, subtitle(risk), sections)


def curves(risk: Assessment) -> list[ChartCurve]:
    return risk_charts.curves(risk) if risk.record.count and not risk.record.broken else []


def document(risk: Assessment) -> dict[str, Any]:
    return {
        "source": risk.name,
        "kind": risk.kind,
        **figures_document(risk),
        "benchmark_source": risk.benchmark and risk.benchmark.name,
        "notes": risk.notes,
    }


def figures_document(risk: Assessment) -> dict[str, Any]:
    check = risk.var_backtest
    return {
        **terms_document(risk),
        "benchmark": risk.benchmark and risk.benchmark.metrics,
        "intervals": risk.intervals,
        "drawdowns": risk.drawdowns,
        "var_backtest": check and {x.name: getattr(check, x.name) for x in fields(check) if x.repr},
        "var_backtest_reason": risk.var_backtest_reason,
    }


def terms_document(risk: Assessment) -> dict[str, Any]:
    record, dated = risk.record, len(risk.record.labels) > 0
    return {
        "bars": len(record.labels),
        "start": record.labels[0] if dated else None,
        "end": record.labels[-1] if dated else None,
        "bars_per_year": record.calendar.bars_per_year,
        "calendar": record.calendar.basis,
        "target": np.mean(record.target),
        "confidence": record.terms.confidence,
        "order": record.terms.order,
        "metrics": risk.metrics,
    }


def subtitle(risk: Assessment) -> str:
    record = risk.record
    return f"{tables.span(record.labels)}. {tables.year(record)}. Target {tables.target(record)}."


def summary(
    risk: Assessment, more: Mapping[str, Sequence[str]] = {}, news: Sequence[Block] = ()
) -> Section:
    """`more` are further groups of figures, and `news` follows the opening words."""
    groups = tables.headlines(risk)
    downside = {"": groups.pop("Downside")}
    returns = {"": groups.pop("Return"), **groups}
    blocks: list[Block] = [Text(text, warning=True) for text in risk.notes]
    if story := f"{verdict(risk)} {_story(risk)}".strip():
        blocks.append(Text(story))
    blocks += [
        *news,
        Cards([_card(risk, tables.shown_as(name, risk.record)) for name in CARDS]),
        tables.figures(risk, "Downside", downside),
        tables.figures(risk, "Return", returns),
        *(tables.figures(risk, title, {"": names}) for title, names in more.items()),
        tables.intervals(risk, wide=len(more) % 2 == 0),
    ]
    return Section("", blocks)


def _card(risk: Assessment, name: str) -> Card:
    beside = risk.benchmark and f"{risk.benchmark.name}: {risk.benchmark.metrics.written(name)}"
    value = Cell(risk.metrics.written(name), f"metrics.{name}")
    return Card(tables.label(name, risk.record), value, beside or "")


def opening(risk: Assessment) -> list[Block]:
    return [Text(text)] if (text := verdict(risk)) else []


def verdict(risk: Assessment) -> str:
    """Whether the benchmark was beaten: in return, and for the downside that was borne."""
    if not risk.benchmark:
        return ""
    own, other = risk.metrics, risk.benchmark.metrics

    def ahead(name: str) -> float:
        return tables.lead(name, own[name], other[name])

    def both(name: str, unit: str = "") -> str:
        return f"{own.written(name)}{unit} against {other.written(name)}"

    if math.isnan(ahead("total_return")):
        return ""
    yearly = risk.record.count >= risk.record.calendar.bars_per_year
    yearly = yearly and not math.isnan(ahead("annual_return"))
    name, unit = ("annual_return", " a year") if yearly else ("total_return", " in all")
    amounts = both(name, unit)
    if own.get("orders") == 0:
        return f"{risk.name} traded nothing: {amounts} for {risk.benchmark.name}."
    verb = {1.0: "beat", 0.0: "was level with", -1.0: "did not beat"}[ahead(name)]
    text = f"{risk.name} {verb} {risk.benchmark.name} in return: {amounts}."
    ratio = tables.shown_as("annual_sortino", risk.record)
    if outcome := {1.0: "did better", 0.0: "was level", -1.0: "did worse"}.get(ahead(ratio)):
        text += (
            f" For the downside that it bore it {outcome}: "
            f"{caption(ratio).label.replace('Annual', 'annual')} {both(ratio)}."
        )
    return text


def _story(risk: Assessment) -> str:
    """The worst that happened, in words."""
    if risk.drawdowns.empty:
        return ""
    worst, metrics = risk.drawdowns.to_dict("records")[0], risk.metrics
    ending = "it has not been made up"
    if not pd.isna(worst["recovery"]):
        ending = f"it was made up by {tables.when(worst['recovery'])}"
    story = (
        f"The worst fall was {metrics.written('max_drawdown')}, from "
        f"{tables.when(worst['peak'], 'the start')} to {tables.when(worst['trough'])}; {ending}."
    )
    if metrics["expected_shortfall"] > 0:
        share = 100 * (1 - risk.record.terms.confidence)
        loss = metrics.written("expected_shortfall")
        story += f" The worst {share:.4g}% of bars lost {loss} on average."
    if risk.record.count < 0.95 * risk.record.calendar.bars_per_year:
        story += " The record is under a year long, so annual figures are extrapolated."
    return story


def growth(risk: Assessment, marks: Sequence[Trace] = ()) -> Section:
    def blocks() -> list[Block]:
        drawn = risk_charts.equity(risk, marks), risk_charts.underwater(risk)
        return [*drawn, tables.drawdowns(risk)]

    return Section("Growth and drawdowns", _attempt("equity or underwater chart", blocks))


def over_time(risk: Assessment) -> list[Section]:
    tail = [
        *_attempt("rolling charts", lambda: risk_charts.rolling(risk)),
        *_attempt("distribution", lambda: [risk_charts.distribution(risk)]),
    ]
    return [
        Section("Downside over time, and the tail", tail),
        Section("Did value at risk hold?", _var_backtest(risk)),
        Section("Returns by month, %", list(_months(risk))),
    ]


def _var_backtest(risk: Assessment) -> list[Block]:
    table = tables.var_backtest(risk, title="")
    check = risk.var_backtest
    return [risk_charts.breaches(check), table] if check and table.rows else [table]


def _attempt(what: str, blocks: Callable[[], Iterable[Block]]) -> list[Block]:
    try:
        return list(blocks())
    except Undefined as reason:
        return [Text(f"No {what}: {reason}.", warning=True)]


def _months(risk: Assessment) -> Iterator[Block]:
    if risk.record.calendar.bars_per_year < FEWEST_BARS_A_YEAR_FOR_MONTHS:
        return
    years = None
    if risk.benchmark:
        with suppress(Undefined):
            years = months_of(risk.benchmark.record)["year"]
    yield from _attempt("table", lambda: [tables.months(months_of(risk.record), years)])


def other_figures(risk: Assessment) -> Section:
    """The metrics that the summary leaves out."""
    shown = {name for names in tables.headlines(risk).values() for name in names}
    rest = [name for name in METRICS if name not in shown]
    if np.isnan(risk.record.calendar.bars_per_year):
        rest = [name for name in rest if not name.startswith("annual_")]
    half = -(-len(rest) // 2)
    halves = [tables.figures(risk, "", {"": names}) for names in (rest[:half], rest[half:])]
    return Section("Further figures", halves)


def data_facts(risk: Assessment, sources: Mapping[str, str]) -> Facts:
    return Facts(
        "Data",
        {
            **sources,
            "Measured over": tables.span(risk.record.labels),
            "Year": tables.year(risk.record),
        },
    )


def method_facts(risk: Assessment) -> Facts:
    return Facts(
        "Method",
        {
            "Target": tables.target(risk.record),
            "Downside": "Shortfall below the target, averaged over all bars",
            "Drawdown": "From close to close; the starting value is the first peak",
            "Tail": f"Historical, at {100 * risk.record.terms.confidence:g}%; a loss is positive",
        },
    )
