"""Options that several commands share, so that a flag means the same everywhere."""

import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from relu_bt.cli.prices import Reading, file_and_flags
from relu_bt.errors import InputError
from relu_bt.files import REPORT, check_replaceable
from relu_bt.notes import note, printable


def fraction(text: str | float) -> float:
    """0.03 or 3%."""
    number = str(text).strip()
    try:
        return float(Decimal(number[:-1]) / 100 if number.endswith("%") else Decimal(number))
    except (ArithmeticError, ValueError):
        raise typer.BadParameter(f"{text!r} is not a fraction such as 0.03 or 3%.") from None


def rate(text: str | float) -> Any:
    """A fraction, or the dated rates in a file."""
    is_file = os.path.isfile(file_and_flags(str(text))[0])
    try:
        return Reading().other(Reading.rates, str(text)) if is_file else fraction(text)
    except InputError as error:
        raise typer.BadParameter(printable(str(error))) from None
    except typer.BadParameter:
        if is_file:
            raise
        raise typer.BadParameter(f"{text!r} is no file, nor a rate such as 0.03 or 3%.") from None


def rate_option(*flags: str, help: str, panel: str) -> Any:
    return typer.Option(*flags, help=help, parser=rate, metavar="RATE|FILE", rich_help_panel=panel)


def fraction_option(*flags: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(
        *flags, help=help, parser=fraction, metavar="FRACTION", rich_help_panel=panel
    )


Portfolio = Annotated[
    list[str],
    typer.Argument(
        help="A price file, - for standard input, or sample:nasdaq. Several, a folder or a table "
        "of many assets make a portfolio.",
        show_default=False,
    ),
]
Strategy = Annotated[
    str | None,
    typer.Option(
        "--strategy",
        metavar="NAME",
        help="gain-loss (the default), model (the default with --model), downside-target, "
        "volume-breakout, rsi-dip, channel-breakout, leaders, certified, or file.py:Class.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the strategy. Repeatable."),
]
Model = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A model file, as `train` writes.")
]
Band = Annotated[
    float | None,
    fraction_option("--band", help="Trade only when the weight moves by more.", panel="Trading"),
]
Target = Annotated[
    float,
    fraction_option("--target", help="The return a bar below which is a loss.", panel="Measuring"),
]
AnnualTarget = Annotated[
    float | None,
    rate_option("--annual-target", help="The same a year, or dated rates.", panel="Measuring"),
]
BarsPerYear = Annotated[
    float | None,
    typer.Option(
        "--bars-per-year", help="From the timestamps by default.", rich_help_panel="Measuring"
    ),
]
Move = Annotated[
    float | None,
    fraction_option(
        "--move", help="How far a coming close may move. By default, as 99% of recent ones did."
    ),
]
Gap = Annotated[float, fraction_option(help="How far an open may be from the close before.")]
Wick = Annotated[float, fraction_option(help="How far a high and a low may reach beyond.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=FILE", help="A series that F.of reads. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Also write a page.")
]


def pairs(items: list[str] | None, flag: str) -> dict[str, str]:
    """NAME=VALUE items by name."""
    found: dict[str, str] = {}
    for item in items or []:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals and text):
            raise InputError(f"{flag} takes NAME=VALUE, not {item!r}.")
        if name in found:
            raise InputError(f"{flag} names {name} twice.")
        found[name] = text
    return found


def value_of(text: str) -> Any:
    """A number, a percentage, true, false, none or a JSON list; anything else stays text."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for read in (int, fraction, json.loads):
        try:
            return read(text)
        except (ValueError, RecursionError, typer.BadParameter):
            continue
    return text


def strategy_name(strategy: str | None, model: Path | None) -> str:
    return strategy or ("gain-loss" if model is None else "model")


def strategy_params(
    settings: list[str] | None, shares: list[str] | None = None, **flags: object
) -> dict[str, Any]:
    """The parameters from `--set`, and from the flags that stand for one, such as `--lot`."""
    params = {
        name.replace("-", "_"): value_of(text) for name, text in pairs(settings, "--set").items()
    }
    if shares:
        params["shares"] = {name: value_of(text) for name, text in pairs(shares, "--share").items()}
    return params | {name: value for name, value in flags.items() if value is not None}


def inputs_of(items: list[str] | None, reading: Reading) -> dict[str, Any]:
    return {name: reading.other_bars(file) for name, file in pairs(items, "--input").items()}


def check_report(report: Path | None) -> None:
    """Before the work, whose page would be lost."""
    if report is not None:
        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report must end in .html, not {report}.")
        check_replaceable(report, REPORT)


def deliver(result: Any, as_json: bool, report: Path | None) -> None:
    """Writes a result's page, if one is asked for, and prints it. Either may fail alone."""
    try:
        if report is not None:
            from relu_bt.report.page import write_report

            write_report(result, report)
            note(f"Wrote {report}.")
    finally:
        if as_json:
            from relu_bt.report.document import to_json

            print(to_json(result))
        else:
            from relu_bt.report.terminal import show

            show(result)
