"""What is shown of several results side by side: a list of them, or a dict by name."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.report import charts, risk_charts, risk_view, tables
from relu_bt.report.blocks import Block, Cell, Chart, Page, Section, Table, Text, short
from relu_bt.report.comparison import TRADING, Comparison, Results, compare
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.figures import written


def brief(results: Results) -> Page:
    found = compare(results)
    return _page(found.risks, [Section("", [*_story(found), _figures(found)])])


def page(results: Results) -> Page:
    found = compare(results)
    drawn = list(zip(found.risks, found.risks.values(), cycle(charts.PALETTE)))
    if found.benchmark:
        drawn.insert(0, (found.benchmark.name, found.benchmark, charts.GREY))
    growth = [charts.ChartCurve(risk.record.wealth, name, colour) for name, risk, colour in drawn]
    falls = [charts.line(risk_charts.falls(x.record), name, colour) for name, x, colour in drawn]
    blocks = [
        *_story(found),
        risk_charts.growth("Growth of 1", growth, start=1.0),
        Chart("Underwater", risk_charts.UNDERWATER, falls, {"yaxis": risk_charts.PERCENT}),
        _figures(found),
    ]
    return _page(found.risks, [Section("", blocks)])


def document(results: Results) -> dict[str, Any]:
    def described(name: str, risk: Assessment) -> dict[str, Any]:
        held = risk.benchmark and risk.benchmark.metrics
        return {"name": name, **risk_view.terms_document(risk), "benchmark": held}

    found = compare(results)
    return {
        "results": [described(name, risk) for name, risk in found.risks.items()],
        "notes": found.remarks,
    }


def _page(risks: dict[str, Assessment], sections: list[Section]) -> Page:
    first = next(iter(risks.values())).record
    title = ", ".join(map(short, risks)) if len(risks) < 4 else f"{len(risks)} results"
    subtitle = f"{tables.span(first.labels)}. Target {tables.target(first)}."
    return Page("Comparison", title, subtitle, sections)


def _story(found: Comparison) -> list[Block]:
    risks, sentences = found.risks, []
    for name, words, sign in (
        ("total_return", "returned the most", 1),
        ("annual_sortino", "has the best annual Sortino ratio", 1),
        ("max_drawdown", "has the smallest drawdown", -1),
    ):
        merits = pd.Series({key: sign * risk.metrics[name] for key, risk in risks.items()}).dropna()
        if len(merits):
            best = str(merits.idxmax())
            sentences.append(f"{best} {words}, {risks[best].metrics.written(name)}")
    text = "; ".join(sentences) + "."
    if held := found.benchmark:
        text += f" The benchmark, {held.name}, returned {held.metrics.written('total_return')}."
    return [*(Text(remark, warning=True) for remark in found.remarks), Text(text)]


def _figures(found: Comparison) -> Table:
    risks, columns = found.risks, {}
    for number, (name, risk) in enumerate(risks.items()):
        columns[f"results.{number}.metrics"] = name, risk
    if found.benchmark:
        number = [risk.benchmark is not None for risk in risks.values()].index(True)
        columns[f"results.{number}.benchmark"] = found.benchmark.name, found.benchmark
    first = next(iter(risks.values()))
    groups = {title: tables.HEADLINES[title] for title in ("Return", "Downside")}
    groups["Trading"] = tuple(x for x in TRADING if any(x in r.metrics for r in risks.values()))
    rows: list[list[Cell | str]] = []
    labels = {}
    for heading, names in groups.items():
        rows += [[heading]] * bool(names)
        for name in names:
            labels[name] = tables.label(name, first.record)
            cells = [Cell(x.metrics.written(name), f"{k}.{name}") for k, (_, x) in columns.items()]
            rows.append([labels[name], *cells])
    if any(found.cash):
        rows += _money(found.cash, [risk for _, risk in columns.values()])
    if not found.benchmark and any(risk.benchmark for risk in risks.values()):
        rows += [["Its own benchmark"], _benchmark_returns(risks)]
    notes = [
        f"{key}: {x}" for key, r in columns.values() for x in tables.reasons(r.metrics, labels)
    ]
    if len({round(np.log(r.record.calendar.bars_per_year), 0) for r in risks.values()}) > 1:
        notes.append("The bars differ in length, so compare only the annual figures.")
    return Table("", ["", *(short(name) for name, _ in columns.values())], rows, notes, wide=True)


def _money(cash: list[float | None], risks: list[Assessment]) -> list[list[Cell | str]]:
    """What costs are to be read against. An account that began earlier has gained or lost since."""
    starts = [x and risk.record.wealth.iloc[0] for x, risk in zip(cash, risks, strict=True)]
    rows = {"Starting money": cash}
    if starts != cash:
        rows["Equity as the span starts"] = starts
    return [
        [label, *(Cell("" if x is None else written(x, "amount")) for x in amounts)]
        for label, amounts in rows.items()
    ]


def _benchmark_returns(risks: dict[str, Assessment]) -> list[Cell | str]:
    name = "total_return"
    cells = (
        Cell(x.benchmark.metrics.written(name), f"results.{i}.benchmark.{name}")
        if x.benchmark
        else ""
        for i, x in enumerate(risks.values())
    )
    return [tables.label(name, next(iter(risks.values())).record), *cells]
