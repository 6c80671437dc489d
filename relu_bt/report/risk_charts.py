"""The charts of a record's history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.report import charts, tables
from relu_bt.report.blocks import Chart, Text
from relu_bt.report.charts import AMBER, GREY, INK, RED, ChartCurve, Trace
from relu_bt.risk import over_time
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.captions import caption
from relu_bt.risk.figures import Undefined
from relu_bt.risk.record import Record
from relu_bt.risk.var_backtest import VarBacktest

UNDERWATER = "The fall from the highest value so far."
BINS = 90
PERCENT = {"tickformat": ",.4~%", "hoverformat": ".2%"}


def curves(risk: Assessment) -> list[ChartCurve]:
    """The wealth of the series, after that of its benchmark if this has any."""
    own, other = ChartCurve(risk.record.wealth, risk.name), risk.benchmark
    if other and not other.record.broken and other.record.count:
        return [ChartCurve(other.record.wealth, other.name, GREY), own]
    return [own]


def growth(title: str, curves: Sequence[ChartCurve], start: float) -> Chart:
    """Each curve scaled to begin at `start`."""
    traces = [charts.line(x * (start / x.iloc[0]), name, colour) for x, name, colour in curves]
    axis = level_axis(traces)
    remark = "Logarithmic scale." if axis["type"] == "log" else ""
    return Chart(title, remark, traces, {"yaxis": axis}, 330, bars=[x.values.index for x in curves])


def level_axis(traces: Sequence[Trace]) -> dict[str, Any]:
    drawn = [y for trace in traces for y in trace["y"] if y is not None]
    return {
        "type": "log" if charts.suits_log_scale(min(drawn), max(drawn)) else "linear",
        "hoverformat": ",.6~r",
        "minorloglabels": "complete",
        "exponentformat": "B",
    }


def equity(risk: Assessment, marks: Sequence[Trace] = ()) -> Chart:
    """`marks` are drawn over the curve."""
    title = {"prices": "Price", "equity": "Equity", "returns": "Growth of 1"}[risk.kind]
    chart = growth(title, curves(risk), risk.record.wealth.iloc[0])
    remarks = [chart.caption]
    if risk.benchmark and risk.kind != "equity":
        remarks.append("The benchmark is scaled to the same start.")
    if marks:
        remarks.append("Arrows mark the latest purchases and sales: point at one.")
    return replace(chart, caption=" ".join(remarks).strip(), traces=[*chart.traces, *marks])


def falls(record: Record) -> "pd.Series[float]":
    return pd.Series(np.append(0.0, 0.0 - record.underwater), record.wealth.index)


def underwater(risk: Assessment) -> Chart:
    look = {"line": {"color": RED, "width": 1.2}, "fill": "tozeroy", "fillcolor": charts.tint(RED)}
    traces = [charts.line(falls(risk.record), risk.name) | look]
    if risk.benchmark and len(curves(risk)) > 1:
        traces.insert(0, charts.line(falls(risk.benchmark.record), risk.benchmark.name, GREY))
    return Chart("Underwater", UNDERWATER, traces, {"yaxis": PERCENT})


def breaches(check: VarBacktest) -> Chart:
    forecasts = check.forecasts
    returns = forecasts["return"]
    losses = {"line": {"color": charts.tint(GREY, 0.6), "width": 0.7}}
    traces = [charts.line(returns.clip(upper=0), "Loss", GREY) | losses]
    for model, colour, look in (
        ("historical", AMBER, {"symbol": "circle-open", "size": 8}),
        ("filtered", INK, {"size": 4}),
    ):
        edge = -forecasts[f"{model}_var"]
        traces.append(charts.line(edge, model.capitalize(), colour, legendgroup=model))
        marks = charts.markers(returns[returns < edge], "Breach", colour, **look)
        traces.append(marks | {"legendgroup": model, "showlegend": False, "hoverinfo": "skip"})
    remark = "Each line is forecast from earlier bars. A mark is a loss that went past it."
    title = f"Value at risk ({100 * check.confidence:g}%) and the losses that came"
    return Chart(title, remark, traces, {"yaxis": PERCENT}, height=290)


def rolling(risk: Assessment) -> list[Chart | Text]:
    window = over_time.rolling_window(risk.record)
    own = over_time.rolling_of(risk.record, window)
    others = {}
    if risk.benchmark and risk.benchmark.record.count > window:
        others = dict(over_time.rolling_of(risk.benchmark.record, window).items())
    made: list[Chart | Text] = []
    for name in own:
        figure, remark = caption(str(name)), f"Over the last {window:,} bars."
        if not np.isfinite(own[name]).any():
            made.append(Text("No rolling Sortino ratio: no window has a loss.", warning=True))
            continue
        if not np.isfinite(own[name].iloc[window:]).all():
            remark += " A gap is a window without a loss."
        traces = [charts.line(own[name], risk.name)]
        if risk.benchmark and name in others:
            traces.insert(0, charts.line(others[name], risk.benchmark.name, GREY))
        axis = PERCENT | {"rangemode": "tozero"} if figure.unit == "fraction" else {}
        layout = {"yaxis": {"hoverformat": ".2f"} | axis}
        made.append(Chart(f"{figure.label}, rolling", remark, traces, layout, 230, False))
    return made


def distribution(risk: Assessment) -> Chart:
    returns, metrics = risk.record.returns, risk.metrics
    if not returns.size or not 1e-12 < np.ptp(returns) < np.inf:
        raise Undefined("the returns do not vary")
    if "value_at_risk" in metrics.reasons:
        raise Undefined(metrics.reasons["value_at_risk"])
    edge, mean = -metrics["value_at_risk"], -metrics["expected_shortfall"]
    # Bins are counted from the tail's edge, so that none lies on both sides of it.
    width = np.ptp(returns) / min(BINS, 2 * np.sqrt(returns.size))
    numbers = np.ceil((returns - edge) / width).astype(np.int64)
    counts = np.bincount(numbers - numbers.min())
    bins = np.flatnonzero(counts) + numbers.min()
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": charts.numbers(edge + (side - 0.5) * width),
            "y": counts[side - numbers.min()].tolist(),
            "width": 0.9 * width,
            "marker": {"color": colour},
        }
        for name, side, colour in (
            (f"Worst {100 * (1 - risk.record.terms.confidence):.4g}%", bins[bins <= 0], RED),
            ("The rest", bins[bins > 0], charts.tint(INK, 0.6)),
        )
    ]
    remark = (
        f"{tables.label('value_at_risk', risk.record)}: {metrics.written('value_at_risk')}. "
        f"Expected shortfall, the mean loss from there on: {metrics.written('expected_shortfall')}."
    )
    reach = [returns.min() - 2 * width, returns.max() + 2 * width]
    count_axis: dict[str, Any] = {"title": {"text": "Bars"}}
    if counts.max() > 100:
        remark += " Counts are on a logarithmic scale, so that rare losses show."
        count_axis |= {"type": "log", "dtick": 1, "range": [-0.3, np.log10(counts.max()) + 0.2]}
    layout = {
        "xaxis": PERCENT | {"title": {"text": "Return in one bar"}, "range": reach},
        "yaxis": count_axis,
        "barmode": "overlay",
        "shapes": [
            charts.rule("x", edge, "VaR", RED),
            charts.rule("x", mean, "ES", RED, "right"),
        ],
    }
    return Chart("Distribution of returns", remark, traces, layout, height=290)
