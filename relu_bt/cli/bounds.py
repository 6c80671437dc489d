"""relu-bt bounds"""

from typing import Annotated, Any

import typer

from relu_bt.cli import options
from relu_bt.cli.prices import Prices, Reading, reads_prices
from relu_bt.errors import InputError
from relu_bt.notes import note

COMING, SEARCH = "The coming bars", "The search"


def _range_option(flag: str, help: str = "Of every coming bar, whatever its close.") -> Any:
    return typer.Option(flag, metavar="LOW:HIGH", help=help, rich_help_panel=COMING)


@reads_prices
def bounds(
    prices: Prices,
    reading: Reading,
    strategy: options.Strategy = None,
    settings: options.Settings = None,
    model: options.Model = None,
    inputs: options.Inputs = None,
    threshold: Annotated[
        float | None,
        options.fraction_option(
            "--threshold", help="Where the signal flips: 0, or a model's own threshold."
        ),
    ] = None,
    as_json: options.Json = False,
    report: options.Report = None,
    end: Annotated[
        str | None, typer.Option(metavar="DATE", help="Look ahead from this bar, not the last.")
    ] = None,
    move: Annotated[
        float | None,
        options.fraction_option(
            "--move",
            help="Of each close from the one before. By default, as 99% of recent ones did.",
            panel=COMING,
        ),
    ] = None,
    horizon: Annotated[
        int, typer.Option(metavar="BARS", help="How far ahead, up to 20.", rich_help_panel=COMING)
    ] = 1,
    closes: Annotated[str | None, _range_option("--prices", "Where each close lands.")] = None,
    gap: Annotated[
        float,
        options.fraction_option("--gap", help="Of each open from the close before.", panel=COMING),
    ] = 0.0,
    wick: Annotated[
        float,
        options.fraction_option(
            "--wick", help="Of high and low beyond open and close.", panel=COMING
        ),
    ] = 0.0,
    opens: Annotated[str | None, _range_option("--open")] = None,
    highs: Annotated[str | None, _range_option("--high")] = None,
    lows: Annotated[str | None, _range_option("--low")] = None,
    volumes: Annotated[str | None, _range_option("--volume")] = None,
    tolerance: Annotated[
        float,
        options.fraction_option(
            "--tolerance", help="By how much the proof may exceed the true range.", panel=SEARCH
        ),
    ] = 0.01,
    budget: Annotated[
        int | None,
        typer.Option(help="The search's effort: the most boxes to try.", rich_help_panel=SEARCH),
    ] = None,
) -> None:
    """Prove at which next close a strategy trades, and what its signal can be.

    Example: relu-bt bounds sample:nasdaq --model model.onnx --move 3% --horizon 3
    """
    from relu_bt.models.network import Network
    from relu_bt.plugin.catalog import rules_of
    from relu_bt.plugin.setup import Setup
    from relu_bt.prices.market import Market
    from relu_bt.proofs.signal_outlook import Outlook, outlook
    from relu_bt.times import bar_seconds, require_bar_length
    from relu_bt.trading.next_bar import next_bar
    from relu_bt.trading.next_columns import with_newer_inputs

    options.check_report(report)
    given = {"open": opens, "high": highs, "low": lows, "volume": volumes}
    ranges = {name: _range(f"--{name}", text) for name, text in given.items() if text}
    name = None
    if model is not None and strategy is None and not settings:
        network = Network.load(model)
        signal, level, length = network.forecast, network.card.threshold, network.card.bar_seconds
        subject = f"the forecast of {model.name}"
    else:
        name = options.strategy_name(strategy, model)
        params = options.strategy_params(settings, model=model)
        rules = rules_of(name, params)
        signal, level, length = rules.signal, 0.0, rules.bar_seconds
        shown = params | ({"model": model.name} if model else {})
        subject = ", ".join([name, *(f"{key}={value}" for key, value in shown.items())])
    market = Market.of(reading.bars(prices)).until(end)
    market = market.with_inputs(options.inputs_of(inputs, reading), end).with_columns([signal])
    (bars,) = market.bars.values()
    require_bar_length(length, bar_seconds(bars.index), prices)
    asked: dict[str, Any] = {
        "prices": _range("--prices", closes) if closes else None,
        "ranges": with_newer_inputs([signal], market, ranges),
        "gap": gap,
        "wick": wick,
        "horizon": horizon,
        "threshold": level if threshold is None else threshold,
        "tolerance": tolerance,
        "budget": budget,
    }
    result: object = None
    why_not = None
    if name:
        try:
            run = Setup.of(name, market, params=params).backtest("compiled")
            result = next_bar(rules, run.market, run.account, run.book, move, **asked)
        except InputError as reason:
            why_not = reason
    if not isinstance(result, Outlook):
        result = outlook(signal, bars, move, inputs=market.inputs, **asked)
    if why_not:
        note(f"Only the signal is bounded, and not the position. {why_not}")
    result.origin["Signal"] = subject
    options.deliver(result, as_json, report)


def _range(flag: str, text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"{flag} takes LOW:HIGH, such as 96:104, not {text!r}.") from None
    return low, high
