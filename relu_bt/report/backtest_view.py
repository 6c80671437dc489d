"""What is shown of a `BacktestResult`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.notes import count
from relu_bt.report import account_view, outlook_view, risk_view, tables, trade_charts
from relu_bt.report.blocks import Block, Cell, Facts, Page, Section, Table, Text, short
from relu_bt.report.charts import ChartCurve
from relu_bt.risk.figures import written
from relu_bt.risk.metrics import METRICS
from relu_bt.risk.relative import downside_contributions
from relu_bt.trading.result import BacktestResult

SHOWN_IF_ANY = ("interest", "cut_orders", "margin_calls")
MOST_NAMED = 5
MOST_ENTRIES = 25  # of an analyzer


def brief(result: BacktestResult) -> Page:
    groups = tables.headlines(result.risk) | _trading(result)
    blocks = [
        *risk_view.opening(result.risk),
        *_warnings(result),
        tables.figures(result.risk, "", groups),
        tables.intervals(result.risk),
    ]
    sections = [Section("", blocks + assets(result) + _rejections(result))]
    sections += [*_analyses(result), _next_bar(result, charts=False)]
    return Page("Backtest", _title(result), _subtitle(result), sections)


def page(result: BacktestResult) -> Page:
    risk = result.risk
    summary = risk_view.summary(risk, _trading(result), _now(result))
    sources = {f"Prices of {name}": _source(name, x) for name, x in result.market.bars.items()}
    parameters = {name: _text(value) for name, value in result.params.items() if value is not None}
    made = [
        risk_view.data_facts(risk, sources),
        Facts("Strategy", {"Name": result.strategy, **parameters}),
        Facts("Account", account_view.facts(result.account) | {"Benchmark": _benchmark(result)}),
        risk_view.method_facts(risk),
    ]
    sections = [
        Section("", [*_warnings(result), *summary.blocks, *assets(result), *_rejections(result)]),
        risk_view.growth(risk, trade_charts.marks_on_equity(result)),
        Section("Trading", trade_charts.blocks(result)),
        *risk_view.over_time(risk),
        *_analyses(result),
        _next_bar(result, charts=True),
        risk_view.other_figures(risk),
        Section("How this was made", made),
    ]
    return Page("Backtest", _title(result), _subtitle(result), sections)


def curves(result: BacktestResult) -> list[ChartCurve]:
    return risk_view.curves(result.risk)


def document(result: BacktestResult) -> dict[str, Any]:
    figures = risk_view.figures_document(result.risk)
    sources = {name: bars.attrs.get("source") for name, bars in result.market.bars.items()}
    return {
        "strategy": result.strategy,
        "params": {name: _value(value) for name, value in result.params.items()},
        "sources": sources,
        **account_view.document(result.account),
        **result.run.script,
        "analyses": result.analyses,
        "final_value": result.final_value,
        "bust_at": result.bust_at,
        "rejected_orders": result.rejected_orders,
        **figures,
        "bars": len(result.equity),
        "assets": _contributions(result).reset_index(names="asset"),
        "next_bar": result.next_bar and outlook_view.document(result.next_bar),
        "next_bar_reason": result.next_bar_reason,
        "rejections": result.rejections,
        "shortfalls": result.shortfalls,
        "listings": result.listings,
        "trades": result.trades,
        "fills": result.fills,
    }


def _now(result: BacktestResult) -> list[Block]:
    ahead = result.next_bar
    return [Text(f"Now: {ahead.sentence}")] if ahead and len(ahead.assets) == 1 else []


def _next_bar(result: BacktestResult, charts: bool) -> Section:
    outlook = result.next_bar
    if outlook is None:
        return Section("The next bar", [Text(f"No bounds. {result.next_bar_reason}")])
    plots = outlook_view.plots(outlook) if charts else []
    return Section("The next bar", outlook_view.blocks(outlook, words_last=not charts) + plots)


def _title(result: BacktestResult) -> str:
    names = list(result.market.bars)
    return f"{result.strategy} on {', '.join(names) if len(names) < 5 else f'{len(names)} assets'}"


def _subtitle(result: BacktestResult) -> str:
    parts = result.run.script.items()
    script = "".join(f" {name.replace('_', ' ').capitalize()} {text}." for name, text in parts)
    return f"{risk_view.subtitle(result.risk)} {account_view.sentence(result.account)}{script}"


def _analyses(result: BacktestResult) -> list[Section]:
    def entries(found: Any, *path: object) -> Iterator[tuple[str, str]]:
        if isinstance(found, Mapping):
            for key, value in found.items():
                yield from entries(value, *path, key)
        else:
            text = f"{found:,.6g}" if isinstance(found, float) else _text(found)
            yield ".".join(map(str, path)), text

    blocks = []
    for name, found in result.analyses.items():
        items = list(entries(found))
        more = {"...": f"{len(items) - MOST_ENTRIES:,} more in the JSON"}
        blocks.append(
            Facts(name, dict(items[:MOST_ENTRIES]) | (more if items[MOST_ENTRIES:] else {}))
        )
    return [Section("Analyzers", blocks)] if blocks else []


def _benchmark(result: BacktestResult) -> str:
    assert result.risk.benchmark is not None
    costs = "no commission" if "commission_scheme" in result.run.script else "the same costs"
    return f"{result.risk.benchmark.name}: bought at the first trade, with {costs}"


def _source(name: str, bars: pd.DataFrame) -> str:
    return f"{bars.attrs.get('source', name)}, {tables.span(bars.index)}"


def _value(parameter: object) -> object:
    """A parameter may be any object, such as a whole network."""
    simple = (int, float, str, list, tuple, dict, np.generic, type(None))
    return parameter if isinstance(parameter, simple) else _text(parameter)


def _text(parameter: object) -> str:
    text = str(parameter)
    return text if len(text) <= 200 else f"{text[:200]}..."


def _trading(result: BacktestResult) -> dict[str, list[str]]:
    """Every figure that is the run's own, and not of its returns."""
    elsewhere = {*METRICS, *tables.HEADLINES["Against the benchmark"]}
    elsewhere |= {name for name in SHOWN_IF_ANY if not result.metrics[name]}
    return {"Trading": [name for name in result.metrics if name not in elsewhere]}


def _warnings(result: BacktestResult) -> list[Block]:
    texts = []
    if result.bust_at is not None:
        texts.append(f"The account went bust at {tables.when(result.bust_at)}, and the run ended.")
    if result.rejected_orders:
        texts.append(f"The broker rejected {count(result.rejected_orders, 'order')}.")
    for reason, cut in result.shortfalls.groupby("reason"):
        were, since = "were" if len(cut) > 1 else "was", tables.when(cut["time"].iloc[0])
        texts.append(f"{count(len(cut), 'order')} {were} cut, from {since}: {reason}.")
    if calls := int(result.metrics["margin_calls"]):
        texts.append(f"Margin calls cut the positions back {count(calls, 'time')}.")
    if result.account.fill == "close":
        texts.append("Trades fill at the very close that decides them, which is optimistic.")
    blocks: list[Block] = [Text(text, warning=True) for text in texts]
    for event, assets in result.listings.groupby("event"):
        pairs = zip(assets["asset"][:MOST_NAMED], assets["time"], strict=False)
        named = ", ".join(f"{asset} ({tables.when(time)})" for asset, time in pairs)
        more = f" and {len(assets) - MOST_NAMED:,} more" * (len(assets) > MOST_NAMED)
        what = "Delisted, and sold at the last close" if event == "delisted" else "Listed"
        blocks.append(Text(f"{what}: {named}{more}."))
    return blocks


def _contributions(result: BacktestResult) -> pd.DataFrame:
    return downside_contributions(result.profits, result.risk.record)


def assets(result: BacktestResult) -> list[Block]:
    if len(result.market.bars) < 2:
        return []
    parts = _contributions(result)
    rows: list[list[Cell | str]] = [
        [
            short(str(asset)),
            Cell(written(part["profit"], "amount"), f"assets.{i}.profit"),
            Cell(written(part["downside_deviation"], "fraction"), f"assets.{i}.downside_deviation"),
            Cell(written(part["share"], "fraction"), f"assets.{i}.share"),
        ]
        for i, (asset, part) in enumerate(parts.iterrows())
    ]
    note = "What each asset lost on the portfolio's bad bars. A hedge has a negative share."
    if np.any(result.risk.record.target):
        note += " The rest, up to 100%, is owed to the target."
    if parts["share"].isna().all():
        note = "No return fell below the target, so there is no downside to share."
    header = ["", "Profit", "Downside deviation a bar", "Share"]
    return [Table("Contribution to downside", header, rows, [note], wide=True)]


def _rejections(result: BacktestResult) -> list[Block]:
    if not result.rejected_orders:
        return []
    groups = result.rejections.groupby(["asset", "reason"])["time"].agg(["size", "min", "max"])
    rows = [
        [str(asset), str(reason), f"{orders:,}", tables.when(first), tables.when(last)]
        for asset, reason, orders, first, last in groups.reset_index().itertuples(index=False)
    ]
    return [Table("Rejected orders", ["", "Reason", "Orders", "First", "Last"], rows, wide=True)]
