"""relu-bt sweep"""

from pathlib import Path
from typing import Annotated, Any

import typer

import relu_bt as rb
from relu_bt.cli import options
from relu_bt.cli.grids import grid_of
from relu_bt.cli.prices import Reading, reads_prices
from relu_bt.defaults import CASH, COMMISSION
from relu_bt.errors import InputError
from relu_bt.notes import note


def _walking(*flags: str, help: str, **more: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Walk-forward", **more)


Axes = Annotated[
    list[str] | None,
    typer.Option(
        "--grid",
        metavar="NAME=VALUES",
        help="Such as period=10:200:5 (200 included) or period=10,20,50. Repeatable.",
    ),
]
Rank = Annotated[str, typer.Option(metavar="FIGURE", help="What makes a combination the best.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the rows to .csv or .parquet, and resume if stopped."),
]
Workers = Annotated[
    int | None, typer.Option(help="The most local processes. One a core by default.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]
Walk = Annotated[bool, _walking("--walk-forward", help="Choose on each window, trade the next.")]
Train = Annotated[int | None, _walking("--train", metavar="BARS", help="To choose on.")]
Test = Annotated[int | None, _walking("--test", metavar="BARS", help="To trade, each time.")]
Anchored = Annotated[bool, _walking("--anchored", help="Always train from the first bar.")]


@reads_prices
def sweep(
    prices: options.Portfolio,
    reading: Reading,
    strategy: options.Strategy = None,
    grid: Axes = None,
    settings: options.Settings = None,
    model: options.Model = None,
    rank: Rank = "sortino",
    out: Out = None,
    as_json: options.Json = False,
    report: options.Report = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    walk_forward: Walk = False,
    train: Train = None,
    test: Test = None,
    anchored: Anchored = False,
    cash: options.Cash = CASH,
    commission: options.Commission = COMMISSION,
    slippage: options.Slippage = 0.0,
    lot: options.Lot = None,
    band: options.Band = None,
    shares: options.Shares = None,
    start: options.Start = None,
    end: options.End = None,
    target: options.Target = 0.0,
    annual_target: options.AnnualTarget = None,
    bars_per_year: options.BarsPerYear = None,
) -> None:
    """Try every combination of a strategy's parameters, or test them walking forward.

    Example: relu-bt sweep sample:nasdaq --strategy gain-loss --grid period=10:200:5
    """
    if not walk_forward and (anchored or (train, test) != (None, None)):
        raise InputError("--train, --test and --anchored go with --walk-forward.")
    options.check_report(report)
    strategy, axes = options.strategy_name(strategy, model), grid_of(grid)
    terms: dict[str, Any] = {
        "params": options.strategy_params(settings, shares, model=model, lot=lot, band=band),
        "rank": rank,
        "out": out,
        "workers": workers,
        "scheduler": scheduler,
        "cash": cash,
        "commission": commission,
        "slippage": slippage,
        "start": start,
        "end": end,
        "target": target,
        "annual_target": annual_target,
        "bars_per_year": bars_per_year,
    }
    market = options.market_of(prices, reading)
    result: object
    if walk_forward:
        terms |= {"train": train, "test": test, "anchored": anchored}
        result = rb.walk_forward(strategy, market, axes, **terms)
    else:
        result = rows = rb.sweep(strategy, market, axes, **terms)
        if rows["error"].notna().all():
            raise InputError("No combination could be run.")
    if out is not None:
        note(f"Wrote {out}.")
    options.deliver(result, as_json, report)
