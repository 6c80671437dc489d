"""relu-bt live"""

import math
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from relu_bt.cli import options
from relu_bt.cli.prices import Reading, gathers, reads_prices
from relu_bt.cli.trading import Trading
from relu_bt.defaults import WAIT
from relu_bt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from relu_bt.live.plan import Plan
    from relu_bt.live.update import Update
    from relu_bt.prices.live_source import Source

UNREADABLE, STALE, UNDELIVERED = 2, 3, 4  # exit codes
NOT_LIVE = ("start", "end", "analyzers", "resample", "benchmark")
MEASURES = ("target", "annual_target", "bars_per_year")
MARKET = re.compile(r"(?!sample:)\w\w+:")  # one letter would be a Windows drive


def _source(*flags: str, help: str, metavar: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Source")


@dataclass(frozen=True)
class Sourcing:
    timeframe: Annotated[
        str | None,
        _source(
            metavar="LENGTH", help="Of a bar, such as 5m or 1d. On an exchange, 1m by default."
        ),
    ] = None
    history: Annotated[
        str | None,
        _source(metavar="PRICES", help="A file or folder to warm up on; on an exchange, a count."),
    ] = None
    speed: Annotated[
        float | None,
        _source(
            metavar="BARS", help="Replay this many bars a second. By default, without a pause."
        ),
    ] = None
    silence: Annotated[
        float | None,
        _source(metavar="SECONDS", help="Report a feed this quiet. By default, after 2.5 bars."),
    ] = None
    exchange_url: Annotated[
        str | None, _source(metavar="URL", help="A mirror or a test server, for an exchange.")
    ] = None

    def open(
        self,
        names: list[str],
        reading: Reading,
        plan: "Plan",
        markets: dict[str, str],
        journal: Path | None,
    ) -> "Source":
        """`markets` are the inputs that an exchange is to give."""
        if len({"-" if x == "-" else _is_market(x) for x in (*names, *markets.values())}) > 1:
            raise InputError("Give files, or markets of one exchange, or - alone.")
        if _is_market(names[0]):
            return self._exchange(names, plan, markets)
        from relu_bt.live.sources import Lines, Replay

        if self.history == "-":
            raise InputError("Standard input is for the lines, so --history needs a file.")
        history = reading.universe([self.history]) if self.history else {}
        if names[0] == "-":
            _refuse("standard input", speed=self.speed, exchange_url=self.exchange_url)
            if len(history) == 1 and not os.path.isdir(self.history or ""):
                history = dict.fromkeys([""], *history.values())
            timing: Any = {"timeframe": self.timeframe, "silence": self.silence}
            return Lines("-", history, symbol=reading.symbol, timezone=reading.timezone, **timing)
        _refuse("a replay", silence=self.silence, exchange_url=self.exchange_url)
        stands_alone = plan.rules and not plan.rules.across_assets
        tables, book = _read_book(names, reading, journal if stands_alone else None)
        file = next(iter(tables.values())).attrs["source"]
        name = " ".join(filter(None, (file, reading.symbol)))
        return Replay(tables, history, self.speed or 0, self.timeframe, name, book)

    def _exchange(self, names: list[str], plan: "Plan", inputs: dict[str, str]) -> "Source":
        from relu_bt.live.exchange_source import MOST_HISTORY, Exchange

        _refuse("an exchange", speed=self.speed)
        timeframe = self.timeframe or "1m"
        if self.history and not self.history.isdecimal():
            raise InputError("On an exchange, --history is a number of bars.")
        history = int(self.history or min(plan.bars_to_fetch(timeframe), MOST_HISTORY))
        return Exchange(
            names,
            timeframe,
            inputs=inputs,
            history=history,
            url=self.exchange_url,
            silence=self.silence,
        )


@reads_prices
@gathers("trading", Trading, without=NOT_LIVE + MEASURES)
@gathers("sourcing", Sourcing)
def live(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="Markets such as binance:BTC/USDT, - for JSON lines on standard input, or price "
            "files, a folder or sample:nasdaq.",
            show_default=False,
        ),
    ],
    reading: Reading,
    trading: Trading,
    sourcing: Sourcing,
    move: options.Move = None,
    bounds: Annotated[bool, typer.Option(help="Prove at which next close it trades.")] = True,
    journal: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep closed bars in this database, and resume from it."),
    ] = None,
    alerts: Annotated[
        list[str] | None,
        typer.Option(
            "--alert",
            metavar="URL",
            envvar="RELU_BT_ALERT",
            help="Tell of each change in words, on Slack, ntfy://TOPIC or the like. Repeatable.",
        ),
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="RELU_BT_WEBHOOK", help="Post each change as JSON."),
    ] = None,
    wait: Annotated[
        float, _source(metavar="SECONDS", help="For a late symbol, on which others depend.")
    ] = WAIT,
    stale_after: Annotated[
        str | None,
        _source(
            metavar="LENGTH|never",
            help="The age of a stale last bar, such as 36h. By default, from the bars.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="JSON lines on a terminal too.")] = False,
) -> None:
    """Write a strategy's signal for each bar as it comes. Places no orders.

    Example: relu-bt live sample:nasdaq --strategy gain-loss --speed 10
    """
    from relu_bt.live.plan import Plan
    from relu_bt.live.runner import run_live
    from relu_bt.proofs.moves import usual_move
    from relu_bt.times import seconds_of

    strategy, given = trading.keywords()
    plan = Plan.of(strategy, **{x: y for x, y in given.items() if x not in ("inputs", *MEASURES)})
    oldest = (
        math.inf if stale_after == "never" else seconds_of(stale_after) if stale_after else None
    )
    inputs = options.pairs(trading.inputs, "--input")
    markets = {name: each for name, each in inputs.items() if _is_market(each)}
    files = {name: reading.other_bars(x) for name, x in inputs.items() if name not in markets}
    source = sourcing.open(sources, reading, plan, markets, journal)

    with _stopping(source), _output(strategy, source, as_json) as output:
        ending = run_live(
            plan,
            source,
            output,
            inputs=files,
            journal=journal,
            webhook=webhook,
            alerts=alerts or (),
            move=(usual_move() if move is None else move) if bounds else None,
            wait=wait,
            stale_after=oldest,
        )
    if source.is_ordered and source.symbols.keys() - source.tables.keys():
        raise typer.Exit(UNREADABLE)
    if ending.undelivered and not source.interrupted:
        raise typer.Exit(UNDELIVERED)
    # Without a journal or an alert, old bars are only being looked at.
    if ending.stale and (journal or webhook or alerts or stale_after):
        raise typer.Exit(STALE)


def _read_book(
    names: list[str], reading: Reading, journal: Path | None
) -> "tuple[dict[str, pd.DataFrame], list[str]]":
    """The tables, and all symbols. With a `journal` that knows it, a bad download is left out."""
    from relu_bt.live.status import read_status
    from relu_bt.live.wording import named
    from relu_bt.notes import note
    from relu_bt.prices.universe import PartlyReadError

    try:
        tables = reading.universe(names)
    except PartlyReadError as error:
        known: set[str | None] = set()
        if journal:
            with suppress(InputError):
                known = {each.symbol for each in read_status(journal).symbols}
        unread = [name for name in error.names if name not in error.readable]
        is_unique = len(set(error.names)) == len(error.names)
        if not (error.readable and is_unique and known.issuperset(unread)):
            raise
        note(f"Error: {error}\nGoing on without new bars of {named(unread)}.")
        return error.readable, error.names
    return tables, list(tables)


def _is_market(name: str) -> bool:
    return bool(MARKET.match(name)) and not os.path.exists(name)


def _refuse(kind: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}.")


@contextmanager
def _stopping(source: "Source") -> Iterator[None]:
    """Ctrl-C and SIGTERM end the run between two bars. A second one ends it at once."""

    def interrupt(number: int, frame: object) -> None:
        source.interrupt()
        signal.signal(number, signal.SIG_DFL)

    before = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextmanager
def _output(strategy: str, source: "Source", as_json: bool) -> Iterator[Callable[["Update"], None]]:
    from relu_bt.notes import note
    from relu_bt.progress import progress

    if not as_json and sys.stdout.isatty():
        from relu_bt.report.live_table import LiveTable

        if not source.is_ordered:
            note("Waiting for a bar.")
        with LiveTable(f"{strategy} on {source.name}") as table:
            yield table
        return
    lines = sys.stdout

    def write(update: "Update") -> None:
        lines.write(update.json() + "\n")
        lines.flush()
        advance(1)

    is_unseen = source.is_daily_job and not lines.isatty()
    counted = progress("Catching up", None) if is_unseen else nullcontext(lambda count: None)
    # What a strategy prints must not spoil the lines.
    with counted as advance, redirect_stdout(sys.stderr):
        yield write
