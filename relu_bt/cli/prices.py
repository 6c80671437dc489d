"""The options for reading price files, declared once for every command that reads one.

    @reads_prices
    def backtest(prices: Prices, reading: Reading, benchmark: str | None = None) -> None:
        bars = reading.bars(prices)

The decorator replaces the parameter `reading` by one option for each field of `Reading`. Use
`reading.returns(path)` for a file of returns, and `reading.other_bars(path)` for a second file.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from relu_bt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Command = Callable[..., None]
Read = TypeVar("Read")
Prices = Annotated[
    str,
    typer.Argument(
        help="A price file, - for standard input, or sample:nasdaq, sample:sp500 or sample:wti.",
        show_default=False,
    ),
]


def _option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *flags, help=help, metavar=metavar, rich_help_panel="Reading prices", show_default=False
    )


@dataclass(frozen=True)
class Reading:
    """The keyword arguments of `read_bars`."""

    adjusted: Annotated[
        bool,
        _option("--adjusted/--unadjusted", help="Undo splits and dividends (the default)."),
    ] = True
    day_first: Annotated[
        bool | None,
        _option("--day-first/--month-first", help="How to read a date such as 01/02/2024."),
    ] = None
    date_format: Annotated[
        str | None,
        _option("--date-format", metavar="FORMAT", help="Such as '%d.%m.%y %H:%M'."),
    ] = None
    decimal: Annotated[
        str | None,
        _option("--decimal", metavar="MARK", help="The decimal mark: . or ,"),
    ] = None
    columns: Annotated[
        str | None,
        _option("--columns", metavar="ROLES", help="By name or number, such as time=Day,close=5."),
    ] = None
    timezone: Annotated[
        str | None,
        _option("--timezone", metavar="ZONE", help="Such as America/New_York."),
    ] = None
    end_stamps: Annotated[
        bool | None,
        _option("--end-stamps/--start-stamps", help="Where intraday bars are stamped."),
    ] = None
    symbol: Annotated[
        str | None,
        _option("--symbol", metavar="NAME", help="The one to read from a file of several."),
    ] = None
    splits: Annotated[
        list[str] | None,
        _option("--split", metavar="DATE=RATIO", help="New shares for old, such as 2020-08-31=4."),
    ] = None
    percent: Annotated[
        bool | None,
        _option("--percent/--fractions", help="What returns with no % sign are."),
    ] = None

    def _options(self, without: str = "") -> dict[str, Any]:
        options = asdict(self) | {"splits": ",".join(self.splits or ())}
        return {name: value for name, value in options.items() if name != without}

    def bars(self, source: str) -> "pd.DataFrame":
        from relu_bt.prices.reader import read_bars

        return read_bars(source, **self._options())

    def universe(
        self, sources: Sequence[str], extra: Iterable[str] = ()
    ) -> "dict[str, pd.DataFrame]":
        from relu_bt.prices.universe import read_universe

        if not any(file_and_flags(each)[1] for each in sources):
            return read_universe(list(sources), extra=extra, **self._options())
        # Some have options of their own, so each is one asset.
        read = [self.other_bars(x) if file_and_flags(x)[1] else self.bars(x) for x in sources]
        return read_universe(read, extra=extra)

    def returns(self, source: str) -> "pd.Series[float]":
        from relu_bt.prices.reader import read_returns

        return read_returns(source, **self._options(without="adjusted"))

    def rates(self, source: str) -> "pd.Series[float]":
        from relu_bt.prices.rates import read_rates

        return read_rates(source, **self._options(without="adjusted"))

    def other_bars(self, text: str) -> "pd.DataFrame":
        return self.other(Reading.bars, text)

    def other(self, read: Callable[["Reading", str], Read], text: str) -> Read:
        """A second file, such as a benchmark, with any options of its own: "a.csv --symbol SPY".

        It shares the first file's options, but for `--columns`, `--symbol`, `--split` and
        `--end-stamps`.
        """
        source, flags = file_and_flags(text)
        shared = replace(self, columns=None, symbol=None, splits=None, end_stamps=None)
        reading = replace(shared, **_parsed(flags))
        try:
            return read(reading, source)
        except InputError as error:
            if " --" not in str(error):
                raise
            hint = f'Options for this file alone go in quotes with it: "{source} --option value".'
            raise InputError(f"{error} {hint}") from None


def file_and_flags(text: str) -> tuple[str, list[str]]:
    source, *flags = [text] if os.path.exists(text) else re.split(r" +(?=--\w)", text)
    return source, [word for flag in flags for word in flag.strip().split(maxsplit=1)]


def _parsed(flags: list[str]) -> dict[str, Any]:
    """The fields of `Reading` that these flags set."""
    if not flags:
        return {}
    given: dict[str, Any] = {}

    def keep(reading: Reading) -> None:
        given.update(asdict(reading))

    parser = typer.Typer(add_completion=False)
    parser.command(add_help_option=False)(reads_prices(keep))
    typer.main.get_command(parser).main(flags, "FILE", standalone_mode=False)
    defaults = Reading()
    return {
        name: value
        for name, value in given.items()
        if value != getattr(defaults, name) or f"--{name}" in flags
    }


def gathers(name: str, kind: type, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Gives a command an option for each field of `kind`, gathered in its parameter `name`."""
    options = {x: y for x, y in inspect.signature(kind).parameters.items() if x not in without}

    def expand(command: Command) -> Command:
        own = dict(inspect.signature(command, eval_str=True).parameters)
        del own[name]

        @wraps(command)
        def with_options(**given: Any) -> None:
            gathered = kind(**{option: given.pop(option) for option in options})
            command(**given, **{name: gathered})

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *options.values())]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_options

    return expand


reads_prices = gathers("reading", Reading)
