"""What is shown of a stress test."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import pandas as pd

from relu_bt.notes import count
from relu_bt.report import charts, tables, trade_charts
from relu_bt.report.blocks import Block, Cell, Chart, Page, Section, Table, Text, short
from relu_bt.risk.captions import Unit
from relu_bt.risk.figures import written
from relu_bt.trading.stress.result import Breach, Stress

MOST_BARS_LISTED = 20
MOST_FILLS_A_BAR = 6
MOST_ASSETS_DRAWN = len(charts.PALETTE)


def brief(result: Stress) -> Page:
    listed = [_bars(result)] if result.horizon <= MOST_BARS_LISTED else []
    return _page(result, [Section("", [*_summary(result), *listed])])


def page(result: Stress) -> Page:
    title = "The replay" if result.replay else "The worst path found"
    path: list[Block] = [_prices(result), _equity(result), _bars(result)]
    sections = [Section("", _summary(result)), Section(title, path)]
    if result.grid is not None:
        sections.append(Section("Other horizons and moves", _grid(result.grid)))
    return _page(result, sections)


def document(result: Stress) -> dict[str, Any]:
    names = ["strategy", "params", "horizon", "moves", "assumed", "replay", "value", "proved"]
    names += ["proved_amount", "attained", "attained_amount", "converged", "reason", "boxes"]
    names += ["buy_and_hold", "bootstrap", "breach", "fills"]
    path = (
        result.path if isinstance(result.path, dict) else dict.fromkeys(result.moves, result.path)
    )
    return {name: getattr(result, name) for name in names} | {
        "time": result.equity.index[0],
        "equity": result.equity.rename_axis("time").reset_index(),
        "path": {name: bars.rename_axis("time").reset_index() for name, bars in path.items()},
    }


def _page(result: Stress, sections: list[Section]) -> Page:
    assets = list(result.moves)
    held = assets[0] if len(assets) == 1 else f"{len(assets):,} assets"
    today = f"At the close of {tables.when(result.equity.index[0])}"
    subtitle = f"{today} the account is worth {written(result.value, 'amount')}."
    return Page("Stress test", f"{result.strategy} on {held}", subtitle, sections)


def _summary(result: Stress) -> list[Block]:
    def row(label: str, loss: float, key: str = "") -> list[Cell | str]:
        return [label, Cell(_percent(loss), key), _loss(loss * result.value, "amount")]

    rows = (
        []
        if result.proved is None
        else [row("Proved: no path loses more", result.proved, "proved")]
    )
    drawn = "Past returns redrawn: 99% lose less"
    if result.replay:
        deepest = 1 - result.equity.min() / result.value
        rows += [row("The replay", result.attained, "attained"), row("At its lowest", deepest)]
        rows.append(row("Buy and hold", result.buy_and_hold, "buy_and_hold"))
    else:
        found = "The worst path found" + ", not proved" * (result.proved is None)
        rows.append(row(found, result.attained, "attained"))
        rows.append(row("Buy and hold, at worst", result.buy_and_hold, "buy_and_hold"))
    rows.append(row(drawn, result.bootstrap, "bootstrap"))

    notes = [f"Assumed: {result.assumed}."]
    if result.equity.iloc[-1] <= 0:
        notes.insert(0, f"The account is ruined on {tables.when(result.equity.index[-1])}.")
    if result.reason and not result.replay:
        lead = "Not proved" if result.proved is None else "The proof holds, but may be wide"
        notes.insert(0, f"{lead}: {result.reason}.")
    bars = count(result.horizon, "bar")
    table = Table("", [f"Loss after {bars}", "Of equity", "Amount"], rows, notes, wide=True)
    return [*([Text(_breach(result.breach))] if result.breach else []), table]


def _breach(breach: Breach) -> str:
    limit = f"the limit of {100 * breach.limit:g}%"
    found = f"No path was found that breaches {limit}."
    if breach.move is not None:
        found = f"Moves of {_rounded(breach.move, ROUND_CEILING)} a bar can breach {limit}."
    if breach.move == 0:
        return f"The account can breach {limit} although no close moves."
    if breach.safe_move is None:
        return f"{found} That smaller moves cannot is not proved."
    return f"{found} Proved: moves of up to {_rounded(breach.safe_move, ROUND_FLOOR)} cannot."


def _rounded(move: float, way: str) -> str:
    """To the side on which what is said of it stays true."""
    return f"{100 * float(Context(4, way).create_decimal(repr(move))):g}%"


def _percent(fraction: float) -> str:
    """What a proof allows for rounding would read as a loss."""
    return _loss(round(fraction, 7), "fraction")


def _loss(size: float, unit: Unit) -> str:
    return f"gain of {written(-size, unit)}" if size < 0 else written(size, unit)


def _bars(result: Stress) -> Table:
    moves, alone = result.closes.pct_change(), len(result.moves) == 1
    rows = []
    for time, equity in result.equity.iloc[1:].items():
        first, *others = _told(result.fills[result.fills["time"] == time], alone) or [""]
        move = f"{moves.loc[[time]].to_numpy().mean():+.2%}"
        loss = _percent(1 - equity / result.value)
        rows.append([tables.when(time), move, written(equity, "amount"), loss, first])
        rows += [["", "", "", "", text] for text in others]
    header = ["Bar", "Move" if alone else "Mean move", "Equity", "Loss", "Trades"]
    return Table("The path", header, rows, wide=True, long=len(rows) > MOST_BARS_LISTED)


def _told(fills: pd.DataFrame, alone: bool) -> list[str]:
    """A line for each of a bar's fills, in order. Of too many, for the largest."""
    values = (fills["size"] * fills["price"]).abs()
    largest = fills.loc[values.nlargest(MOST_FILLS_A_BAR).index].sort_index()
    columns = largest[["size", "asset", "price", "reason"]]
    lines = [
        f"{'buys' if size > 0 else 'sells'} {abs(size):,.6g}"
        f"{'' if alone else f' {short(str(asset))}'} at {price:,.6g} ({reason})"
        for size, asset, price, reason in columns.itertuples(index=False)
    ]
    rest = len(fills) - len(lines)
    return lines + [f"and {rest:,} smaller, in the JSON"] * bool(rest)


def _prices(result: Stress) -> Chart:
    closes = result.closes
    caption = (
        "The line joins the closes. Green arrows are purchases and red sales, at their prices."
    )
    if closes.shape[1] == 1:
        traces = [charts.line(closes.iloc[:, 0], str(closes.columns[0]))]
        return Chart(
            "Price and trades", caption, traces + trade_charts.marks(result.fills), {}, 300
        )
    changes = closes / closes.iloc[0] - 1
    drawn = changes.iloc[-1].abs().nlargest(MOST_ASSETS_DRAWN).index
    traces = [
        charts.line(changes[name], short(str(name)), colour)
        for name, colour in zip(drawn, charts.PALETTE, strict=False)
    ]
    caption = "From today's close."
    if len(drawn) < closes.shape[1]:
        caption += f" These are the {len(drawn)} of {closes.shape[1]:,} that move most."
    return Chart("Prices", caption, traces, {"yaxis": {"tickformat": ".1%"}}, 300)


def _equity(result: Stress) -> Chart:
    traces = [
        charts.line(result.equity, "Equity"),
        *trade_charts.marks(result.fills, result.equity),
    ]
    if result.proved is not None:
        floor = pd.Series(result.value * (1 - result.proved), result.equity.index[-1:])
        traces.append(charts.markers(floor, "Proved floor", charts.RED, symbol="x", size=9))
    return Chart("Equity", "At each close.", traces, {}, bars=[result.equity.index])


def _grid(grid: pd.DataFrame) -> list[Block]:
    losses = grid.pivot_table("proved", "horizon", "move")
    names = [f"Moves of {100 * move:.3g}%" for move in losses.columns.to_numpy()]
    traces = [
        charts.line(losses[move], name, colour, mode="lines+markers")
        for move, name, colour in zip(losses, names, charts.PALETTE, strict=False)
    ]
    layout = {"xaxis": {"title": {"text": "Bars"}, "dtick": 1}, "yaxis": {"tickformat": ".1%"}}
    caption = "Each holds, but comes of a shorter search, and so may be wider."
    chart = Chart("The proved loss", caption, traces, layout, wide=False)
    rows = [[str(bars), *map(_percent, row)] for bars, row in losses.iterrows()]
    return [chart, Table("In figures", ["Bars", *names], rows)]
