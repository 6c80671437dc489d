"""The options of every command that runs a strategy on an account."""

import sys
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from relu_bt.cli import options
from relu_bt.cli.prices import Reading, gathers
from relu_bt.defaults import CASH, COMMISSION
from relu_bt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

BACKTRADER = "The rest of a backtrader script: a class of its own, or file.py:Class"


def _option(*flags: str, help: str, panel: str = "Trading", **more: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel=panel, **more)


def _money(help: str) -> Any:
    return _option(help=help, panel="The account", metavar="AMOUNT")


def _fraction(help: str) -> Any:
    return options.fraction_option(help=help, panel="The account")


def _rate(help: str) -> Any:
    return options.rate_option(help=help, panel="The account")


def _part(help: str, *flags: str) -> Any:
    return _option(*flags, help=help, panel=BACKTRADER, metavar="CLASS,NAME=VALUE")


def _class_and_params(text: str) -> tuple[str, dict[str, Any]]:
    kind, *settings = text.split(",")
    given = options.pairs(settings, kind)
    for name in ("percents", "commission"):  # backtrader's classes differ on what 1 means
        if given.get(name, "").endswith("%"):
            raise InputError(
                f"Give {name} of {kind} without a %, as that class takes it in Python."
            )
    return kind, {name: options.value_of(x) for name, x in given.items()}


@dataclass(frozen=True)
class Trading:
    """The strategy, and the options of `backtest`. None leaves one at its default."""

    strategy: options.Strategy = None
    settings: options.Settings = None
    model: options.Model = None
    inputs: options.Inputs = None
    lot: Annotated[float | None, _option(help="Hold multiples of this many units.")] = None
    band: options.Band = None
    shares: Annotated[
        list[str] | None,
        _option("--share", metavar="ASSET=FRACTION", help="Of the capital. Equal by default."),
    ] = None
    rebalance: Annotated[
        str | None,
        _option(metavar="D|W|M|Q|Y", help="Trade only at the first open of each such period."),
    ] = None
    fill: Annotated[
        Literal["open", "close"] | None,
        _option(help="At the next open (the default), or at the deciding close."),
    ] = None
    start: Annotated[
        str | None, _option(metavar="DATE", help="Earlier bars serve only as warm-up.")
    ] = None
    end: Annotated[str | None, _option(metavar="DATE", help="Later bars are left out.")] = None
    cash: Annotated[float, _money("The starting capital.")] = CASH
    commission: Annotated[float, _fraction("Of the value traded.")] = COMMISSION
    slippage: Annotated[float, _fraction("Of the price, against each fill.")] = 0.0
    order_fee: Annotated[float | None, _money("For each order.")] = None
    unit_fee: Annotated[float | None, _money("For each unit traded.")] = None
    leverage: Annotated[
        float | None, _option(help="The most that the weights may add up to.", panel="The account")
    ] = None
    cash_rate: Annotated[float | None, _rate("Yearly interest on cash.")] = None
    borrow_rate: Annotated[float | None, _rate("Yearly interest on debt and shorts.")] = None
    short_rate: Annotated[float | None, _rate("On shorts, if that differs.")] = None
    sizer: Annotated[str | None, _part("Such as PercentSizer,percents=20.")] = None
    commission_scheme: Annotated[str | None, _part("In place of --commission.")] = None
    analyzers: Annotated[list[str] | None, _part("Such as SQN. Repeatable.", "--analyzer")] = None
    resample: Annotated[
        list[str] | None,
        _option(metavar="4h|1d|1w|1M", help="A further feed of longer bars.", panel=BACKTRADER),
    ] = None
    benchmark: Annotated[
        str | None,
        _option(metavar="PRICES", help="Buy and hold these beside the run.", panel="Measuring"),
    ] = None
    target: options.Target = 0.0
    annual_target: options.AnnualTarget = None
    bars_per_year: options.BarsPerYear = None

    def keywords(self) -> tuple[str, dict[str, Any]]:
        """The strategy, and the options that name no file of prices."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        name = options.strategy_name(given.pop("strategy", None), self.model)
        flags = {flag: given.pop(flag, None) for flag in ("model", "lot", "band", "rebalance")}
        settings, shares = given.pop("settings", None), given.pop("shares", None)
        given["params"] = options.strategy_params(settings, shares, **flags)
        for part in given.keys() & {"sizer", "commission_scheme"}:
            given[part] = _class_and_params(given[part])
        if self.analyzers:
            given["analyzers"] = list(map(_class_and_params, self.analyzers))
        return name, given

    def arguments(
        self, prices: list[str], reading: Reading
    ) -> "tuple[str, dict[str, pd.DataFrame], dict[str, Any]]":
        """The strategy, the bars and the keywords for `backtest` and its like."""
        name, given = self.keywords()
        bars = reading.universe(prices)
        if self.inputs:
            given["inputs"] = options.inputs_of(self.inputs, reading)
        if self.benchmark:
            given["benchmark"] = reading.other_bars(self.benchmark)
        return name, bars, given


trades = gathers("trading", Trading)


def strategy_output(as_json: bool) -> AbstractContextManager[object]:
    """Around a run, so that what the strategy prints does not spoil the JSON."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)
