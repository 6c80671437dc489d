"""What a backtest traded: its fills on the price and the equity, its holdings and its trades."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.report import charts, risk_charts, tables
from relu_bt.report.blocks import Block, Cell, Chart, Table, short
from relu_bt.report.charts import AMBER, GREEN, GREY, RED, Trace
from relu_bt.risk.figures import written
from relu_bt.trading.past_flips import past_flips
from relu_bt.trading.result import BacktestResult
from relu_bt.trading.tables import values_on

MOST_MARKS = 500  # of each side
MOST_FILLS_A_MARK = 8
MOST_TRADES_LISTED = 200
MOST_ASSETS_DRAWN = 40
MOST_TIMES_DRAWN = 1_500
HELD = "What was held when"


def marks_on_equity(result: BacktestResult) -> list[Trace]:
    return marks(result.fills, result.equity)


def blocks(result: BacktestResult) -> list[Block]:
    if len(result.market.bars) > 1:
        return [_holdings(result), _trades(result.trades, several_assets=True)]
    drawn = [_price(result), _position(result), *_signal(result)]
    return [*drawn, _trades(result.trades, several_assets=False)]


def marks(fills: pd.DataFrame, curve: "pd.Series[float] | None" = None) -> list[Trace]:
    """An arrow for each bar's purchases and one for its sales: at `curve`, or at their price."""
    traces = []
    for verb, colour, angle, side in (("Bought", GREEN, 0, 1), ("Sold", RED, 180, -1)):
        own = fills[side * fills["size"] > 0]
        firsts = np.flatnonzero(~own["time"].duplicated().to_numpy())
        counts = np.diff(firsts, append=len(own))
        firsts, counts = firsts[-MOST_MARKS:], counts[-MOST_MARKS:]
        times = pd.DatetimeIndex(own["time"].iloc[firsts])
        columns = [own[name].to_numpy() for name in ("size", "asset", "price")]
        heights = pd.Series(columns[2][firsts], times) if curve is None else curve.reindex(times)
        look = {"symbol": "triangle-up", "size": 9 if len(times) < 60 else 6, "standoff": 7}
        texts = [
            f"{tables.when(time)}<br>{_told(verb, [x[first : first + count] for x in columns])}"
            for time, first, count in zip(times, firsts, counts, strict=True)
        ]
        traces.append(
            charts.markers(heights, verb, colour, angle=angle, **look)
            | {"meta": "arrows", "uid": verb, "text": texts}  # for arrows.js
            | {"hoverinfo": "skip", "showlegend": False}
        )
    return [trace for trace in traces if trace["x"]]


def _told(verb: str, columns: Sequence[np.ndarray]) -> str:
    lines = [
        charts.plain(f"{verb} {_number(abs(size))} {short(str(asset))} at {_number(price)}")
        for size, asset, price in zip(*(x[:MOST_FILLS_A_MARK] for x in columns), strict=True)
    ]
    rest = len(columns[0]) - len(lines)
    return "<br>".join(lines + [f"and {rest:,} more"] * bool(rest))


def _number(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1e3 else f"{value:.6g}"


def _price(result: BacktestResult) -> Chart:
    market, times = result.market, result.equity.index
    ((name, bars),) = market.bars.items()
    traces = [charts.line(bars["close"].loc[times[0] : times[-1]], name), *marks(result.fills)]
    remarks = [
        "Green arrows are purchases, and red ones sales: point at one for its size and price."
    ]
    if any(len(trace["x"]) == MOST_MARKS for trace in traces[1:]):
        remarks.append(f"The latest {MOST_MARKS} of each side are marked.")
    axis = risk_charts.level_axis(traces)
    if result.rules is not None:
        weight = result.rules.weight
        flips = past_flips(weight, market.columns_for([weight])[0], bars.index)
        flips = flips.loc[times[0] : times[-1]]
        if flips.notna().any():
            steps = {"color": AMBER, "width": 1, "shape": "hvh"}
            traces.insert(1, charts.line(flips, "Flip price") | {"line": steps})
            remarks.append(
                f"On each of the last {len(flips):,} bars, a close past the flip price would have "
                "changed the side that the strategy wants. It is found by trial, not proved."
            )
    return Chart("Price and trades", " ".join(remarks), traces, {"yaxis": axis}, 340)


def _signal(result: BacktestResult) -> list[Chart]:
    if result.rules is None:
        return []
    market, times = result.market, result.equity.index
    (values,) = values_on(market, [result.rules.signal])
    signal = pd.Series(values[:, 0], market.times).loc[times[0] : times[-1]]
    trace = charts.steps(signal, "Signal", np.sign(signal.fillna(0)))
    layout = {"yaxis": {"hoverformat": ".4~g", "exponentformat": "e", "zerolinecolor": GREY}}
    remark = (
        "The strategy's view at each close, not its position: sizing and stops come after it, "
        "so the account can be in cash while the signal stays on."
    )
    return [Chart("Signal", remark, [trace], layout, 170)]


def _weights(result: BacktestResult, rows: NDArray[np.intp]) -> pd.DataFrame:
    """Each asset's share of the equity at these closes. A bust account has no shares."""
    closes = result.market.closes[result.run.first + rows] * result.run.multiplier
    equity = pd.Series(result.run.worth[result.run.first :], result.equity.index).iloc[rows]
    return (result.positions.iloc[rows] * closes).div(equity, axis="index").fillna(0)[equity > 0]


def _position(result: BacktestResult) -> Chart:
    weight = _weights(result, np.arange(len(result.equity))).iloc[:, 0]
    units = result.positions.iloc[: len(weight), 0]
    shading = {"fill": "tozeroy", "fillcolor": charts.tint(charts.INK)}
    trace = charts.steps(weight.round(4), "Position", units, **shading)
    remark = (
        "The position's share of the equity at the close: above 0 is long, and below short. "
        "A trade that is over within its first bar does not show."
    )
    return Chart(HELD, remark, [trace], {"yaxis": risk_charts.PERCENT}, 170)


def _holdings(result: BacktestResult) -> Chart:
    equity = result.equity[result.equity > 0]
    rows = np.unique(np.linspace(0, len(equity) - 1, MOST_TIMES_DRAWN).astype(int))
    weights = _weights(result, rows)
    largest = weights.abs().mean().nlargest(MOST_ASSETS_DRAWN).index[::-1]
    remarks = ["Each asset's share of the equity at the close: blue is long, and red short."]
    if len(largest) < weights.shape[1]:
        remarks.append(f"These are the {len(largest)} most held of {weights.shape[1]:,}.")
    if len(rows) < len(equity):
        remarks.append(f"Read at {len(rows):,} evenly spaced bars.")
    reach = float(weights[largest].abs().to_numpy().max()) or 1.0
    heat = {
        "type": "heatmap",
        "x": charts.positions(weights.index),
        "y": charts.labels([str(name) for name in largest]),
        "z": [charts.numbers(weights[name].round(4)) for name in largest],
        "zmin": -reach,
        "zmax": reach,
        "colorscale": [[0, RED], [0.5, "#ffffff"], [1, charts.INK]],
        "showscale": False,
        "ygap": 1,
        "hovertemplate": "%{x}<br>%{y}: %{z:.1%}<extra></extra>",
    }
    layout = {"yaxis": {"type": "category", "dtick": 1}, "hovermode": "closest"}
    return Chart(HELD, " ".join(remarks), [heat], layout, 90 + 16 * len(largest))


def _trades(trades: pd.DataFrame, several_assets: bool) -> Table:
    rows: list[list[Cell | str]] = [
        [
            tables.when(trade["entry_time"]),
            *[short(trade["asset"])] * several_assets,
            Cell(written(trade["profit"], "amount"), f"trades.{i}.profit"),
            Cell(written(trade["return"], "fraction"), f"trades.{i}.return"),
            trade["reason"],
            tables.when(trade["exit_time"]),
            trade["side"],
            *(_number(abs(trade[name])) for name in ("size", "entry_price", "exit_price")),
        ]
        for i, trade in trades[::-1].head(MOST_TRADES_LISTED).to_dict("index").items()
    ]
    # The outcome comes first, as a phone shows only the first columns.
    header = ["Entered", *["Asset"] * several_assets, "Profit", "Return", "Why"]
    header += ["Left", "Side", "Size", "Entry", "Exit"]
    note = f"{len(trades):,} in all, the latest first. Profit is after costs."
    if not rows:
        note = "Nothing was traded."
    if len(rows) < len(trades):
        note += f" Those before the last {len(rows)} are in the JSON."
    return Table("Trades", header, rows, [note], True, long=True)
