"""Live bars from price files and from JSON lines."""

import math
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from os import PathLike
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from relu_bt.clock import stamps
from relu_bt.errors import InputError, finite, unknown
from relu_bt.live import staleness
from relu_bt.live.json_lines import LONGEST_LINE, LineParser
from relu_bt.notes import note
from relu_bt.other_columns import with_columns
from relu_bt.prices.live_bar import PRICES, Bar, each_bar
from relu_bt.prices.live_source import INPUT, MESSAGES_WAITING, Batch, Source, Status
from relu_bt.prices.sequence import Sequencer
from relu_bt.prices.timeline import Timeline
from relu_bt.times import DAY, time_text

SLOWEST_REPLAY = 1e-6  # bars a second
BARS_A_BATCH = 2_000

Tables = Mapping[str, pd.DataFrame]


class _Files(Source):
    """A source that may start with a history."""

    def _take(self, history: Tables, tables: Tables) -> None:
        self._history_ends = {name: int(stamps(x.index)[-1]) for name, x in history.items()}
        self._parts = history, tables
        self._join(())

    def _join(self, columns: Sequence[str]) -> None:
        history, tables = ({k: with_columns(x, columns) for k, x in y.items()} for y in self._parts)
        self.tables = tables | history
        for name in history.keys() & tables.keys():
            earlier, later = history[name], tables[name]
            later = later[stamps(later.index) > self._history_ends[name]]
            times = earlier.index.append(later.index)
            if not isinstance(times, pd.DatetimeIndex):
                raise InputError("The history and the prices must be in one time zone.")
            values = np.concatenate([earlier, later[earlier.columns]])
            self.tables[name] = pd.DataFrame(values, times, earlier.columns)
            self.tables[name].attrs["source"] = tables[name].attrs["source"]

    def supply(self, columns: Sequence[str], inputs: Mapping[str, Collection[str]]) -> None:
        super().supply(columns, inputs)
        if columns:
            self._join(columns)

    def _rows(self) -> Iterator[tuple[bool, list[tuple[str, Bar]]]]:
        """The bars that are new, a row at a time, and whether the row is all history."""
        if not self.tables:
            return
        indexes: dict[str, Any] = {name: table.index for name, table in self.tables.items()}
        names, bars, rows = list(self.tables), [], []
        for name, own in zip(names, Timeline.of(indexes).rows, strict=True):
            seen = self._seen.get(name, np.iinfo(np.int64).min)
            start = int(stamps(indexes[name]).searchsorted(seen, "right"))
            bars.append(each_bar(self.tables[name].iloc[start:], self._others))
            rows.append(own[start:])
        every = np.concatenate(rows)
        assets = np.repeat(np.arange(len(rows)), list(map(len, rows)))[every.argsort(kind="stable")]
        ends, start = self._history_ends, 0
        for stop in np.unique(every, return_counts=True)[1].cumsum().tolist():
            row, start = [(names[i], next(bars[i])) for i in assets[start:stop].tolist()], stop
            yield bool(ends) and all(x.stamp <= ends.get(name, -math.inf) for name, x in row), row

    def _send_rows(self, speed: float = 0.0) -> None:
        """A batch waits for the next row, to know whether there is more."""
        waiting, warming, start, number = list[tuple[str, Bar]](), True, 0.0, 0
        for is_history, row in self._rows():
            if warming and not is_history:
                self._send(Batch(waiting, history=True, more=True))
                self._send(Status.LIVE)
                waiting, warming, start = [], False, time.monotonic()
            if len(waiting) >= BARS_A_BATCH:
                self._send(Batch(waiting, warming, more=True))
                waiting = []
            if speed and not warming:
                time.sleep(max(0.0, start + number / speed - time.monotonic()))
                number += 1
                self._send(Batch(row))
            else:
                waiting += row
            if self.ended:
                return
        self._send(Batch(waiting, warming))
        if warming:
            self._send(Status.LIVE)


class Replay(_Files):
    """Price files by symbol, at `speed` rows a second or, for 0, as fast as they are taken.

    `book` names all symbols, in order, if some have no table today.
    """

    is_ordered = True

    def __init__(
        self,
        tables: Tables,
        history: Tables | None = None,
        speed: float = 0.0,
        timeframe: str | None = None,
        name: str | None = None,
        book: Sequence[str] = (),
    ) -> None:
        super().__init__(timeframe)
        book = book or list(tables)
        self.speed = speed and finite("speed", speed, least=SLOWEST_REPLAY)
        self.is_daily_job, history = not speed, history or {}
        if len(book) == len(history) == 1:
            history = dict(zip(tables, history.values(), strict=True))
        for symbol in history.keys() - book:
            raise unknown("symbol in the history:", symbol, book)
        self._take(history, {symbol: _up_to_now(table) for symbol, table in tables.items()})
        self.name = f"{len(book):,} symbols"
        self.symbols = {symbol: symbol for symbol in book}
        if len(book) == 1:
            ((symbol, table),) = tables.items()
            self.name = self.symbols[symbol] = name or table.attrs.get("source", "prices")

    def new_sequencer(self) -> Sequencer:
        sequencer = super().new_sequencer()
        sequencer.holidays = 1
        return sequencer

    def _patience(self) -> float:
        return math.inf

    def _produce(self) -> None:
        self._send_rows(self.speed)


class Lines(_Files):
    """JSON lines from "-", a path or an open file. A history of one series goes under "".

    With a `symbol`, or `only_one`, it leaves out the lines of all others.
    """

    can_resend = False

    def __init__(
        self,
        stream: Any = "-",
        history: Tables | None = None,
        *,
        symbol: str | None = None,
        only_one: bool = False,
        timezone: str | None = None,
        timeframe: str | None = None,
        silence: float | None = None,
    ) -> None:
        super().__init__(timeframe, silence)
        symbol = symbol and str(symbol)  # a line's may be a number too
        self._stream, self._only, self.name = stream, symbol, symbol or "JSON lines"
        self.is_open = not (symbol or only_one)
        history = history or {}
        if symbol and len(history) == 1:
            history = dict.fromkeys([symbol], *history.values())
        self._take(history, {})
        self.symbols = {name: name or self.name for name in ([symbol] if symbol else history)}
        zones = (pd.DatetimeIndex(table.index).tz for table in history.values())
        try:
            self._timezone = ZoneInfo(str(timezone)) if timezone else None
        except (KeyError, ValueError, OSError):
            raise InputError(f"Unknown time zone {timezone!r}.") from None
        self.zone, self._left_out = self._timezone or next(zones, None), False
        self._after: Batch | Status | Exception | None = None  # what came after the last batch

    def name_history(self, symbol: str) -> None:
        self._take({symbol: self.tables[""]}, {})

    def receive(self, timeout: float) -> Batch | Status | None:
        """Pieces that wait make one batch, so that it is clear which bars are the latest."""
        message, self._after = self._after or self._next(timeout), None
        for _ in range(MESSAGES_WAITING):
            if not (isinstance(message, Batch) and not message.history and self.has_news):
                break
            if not isinstance(later := self._next(timeout), Batch):
                self._after = later
                break
            message = later._replace(bars=chain(message.bars, later.bars))
        return self._passed(message)

    def new_sequencer(self) -> Sequencer:
        sequencer = super().new_sequencer()
        sequencer.checks_clock = True
        return sequencer

    def _produce(self) -> None:
        self._send_rows()
        others = sorted({*self._others}.union(*self._inputs.values()) - {*PRICES})
        self._zones = {name: pd.DatetimeIndex(x.index).tz for name, x in self.tables.items()}
        parser = LineParser(lambda x: self._timezone or self._zones.get(x) or self.zone, others)
        try:
            for piece in _pieces(self._stream):
                self._send(Batch(self._own(parser.bars(piece)), more=len(piece) == LONGEST_LINE))
                if self.ended:
                    return
        except OSError as error:
            raise InputError(f"Cannot read {self._stream}: {error.strerror}.") from error
        self._send(Batch(self._own(parser.bars(b""))))

    def _own(self, bars: Iterator[tuple[str, Bar]]) -> Iterator[tuple[str, Bar]]:
        for symbol, bar in bars:
            if symbol in self._inputs:
                yield INPUT + symbol, bar
                if symbol not in self.symbols:
                    continue
            if self.is_open:
                yield symbol, self._at_home(symbol, bar)
                continue
            self._only = self._only or symbol
            if symbol in ("", self._only):
                symbol = next(iter(self.symbols), "")
                yield symbol, self._at_home(symbol, bar)
            elif not self._left_out:
                self._left_out = True
                note(
                    f"Following {self._only} alone: the lines of {symbol} and others are left out."
                )

    def _at_home(self, symbol: str, bar: Bar) -> Bar:
        """In the zone of its history, so that hours, days and weeks mean the same throughout."""
        zones = self._zones
        zone = zones.get(symbol) or zones.get("") or (None if symbol else self.zone)
        zone = zone or self._timezone
        return bar._replace(time=bar.time.astimezone(zone)) if zone else bar


def _up_to_now(table: pd.DataFrame) -> pd.DataFrame:
    """Without bars that leap into the future: all later ones would count as old beside them."""
    times = stamps(table.index)
    past = int(times.searchsorted(int(time.time() * 1e6) + DAY))  # a day allows for any zone
    if past in (0, len(times)):
        return table
    if (times[past] - times[past - 1]) / 1e6 <= staleness.usual_age(times[:past].tolist()):
        return table
    name, when = table.attrs.get("source", "the prices"), time_text(table.index[past])
    note(f"In {name}, skipped what is dated in the future, from {when}.")
    return table.iloc[:past]


def _pieces(source: Any) -> Iterator[bytes]:
    """Whatever has arrived, without waiting for a buffer to fill."""
    with ExitStack() as opened:
        if source == "-":
            # A thread that waits in stdin's buffer would hold its lock, and Python could not exit.
            buffer = getattr(sys.stdin, "buffer", sys.stdin)
            read = buffer.raw.read if hasattr(buffer, "raw") else buffer.readline
        elif isinstance(source, str | PathLike):
            read = opened.enter_context(open(source, "rb", buffering=0)).read
        else:
            read = getattr(source, "read1", source.readline)
        while piece := read(LONGEST_LINE):
            yield piece.encode(errors="replace") if isinstance(piece, str) else piece
