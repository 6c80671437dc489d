"""Bars from JSON lines."""

import json
import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any, TypeAlias

from relu_bt.errors import InputError
from relu_bt.notes import note, printable
from relu_bt.plugin.timeframes import FeedZone
from relu_bt.prices.live_bar import EPOCH, PRICES, Bar

LONGEST_LINE = 65_536  # bytes
LONGEST_SYMBOL = 100
EXAMPLE = '{"time": "2024-01-31T16:00", "close": 101.5}'
YEARS = range(1000, 9000)
# The size below which an epoch is in a unit, and that unit in microseconds.
EPOCH_UNITS = ((1e11, 1_000_000), (1e14, 1_000), (1e17, 1))

Zones: TypeAlias = Callable[[str], tzinfo | None] | None  # of each symbol


class LineParser:
    """Takes a stream in pieces of any size. A bad line is reported with its number and skipped."""

    def __init__(self, zones: Zones = None, others: Sequence[str] = ()) -> None:
        self._zones, self._others = zones, others
        self._number = 0
        self._skipped = self._gave_bars = False
        self._unfinished = b""

    def bars(self, piece: bytes) -> Iterator[tuple[str, Bar]]:
        """The symbols and bars that `piece` completes. An empty piece ends the stream."""
        *lines, rest = (self._unfinished + (piece or b"\n")).split(b"\n")
        self._unfinished = rest[: LONGEST_LINE + 1]  # enough to know that it is too long
        for line in lines:
            self._number += 1
            try:
                if len(line) > LONGEST_LINE:
                    raise InputError(f"it is longer than {LONGEST_LINE:,} bytes")
                if line.strip():
                    yield parse_line(line, self._zones, self._others)
                    self._gave_bars = True
            except InputError as error:
                note(f"Skipped line {self._number}: {error}.")
                self._skipped = True
        if not piece and self._skipped and not self._gave_bars:
            raise InputError(f"No line was a bar. Write one a line, as {EXAMPLE}")


def parse_line(line: bytes, zones: Zones = None, others: Sequence[str] = ()) -> tuple[str, Bar]:
    """Its symbol, or "", and its bar. `zones` are for a time that is written without one."""
    try:
        fields = json.loads(line.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise InputError("it is not valid JSON") from None
    if not isinstance(fields, dict):
        raise InputError("it is not a JSON object")
    symbol = _symbol(fields.get("symbol"))
    time = _time(fields.get("time"), zones(symbol) if zones else None)
    open, high, low, close, volume = map(_number, PRICES, map(fields.get, PRICES))
    if close is None:
        raise InputError("it has no close")
    closed = fields.get("closed", True)
    if not isinstance(closed, bool):
        raise InputError(f"closed must be true or false, not {reprlib.repr(closed)}")
    if close > 0:  # feeds write 0 for a price that they lack
        open, high, low = open or None, high or None, low or None
    further = None
    if others:
        named = {name.lower(): value for name, value in fields.items()}
        further = {x: math.nan if (y := _number(x, named.get(x))) is None else y for x in others}
    return symbol, Bar.at(time, open, high, low, close, volume, closed, further)


def _symbol(value: Any) -> str:
    if value is None:
        return ""
    if type(value) not in (str, int) or len(name := str(value)) > LONGEST_SYMBOL:
        raise InputError(f"symbol must be a name, not {reprlib.repr(value)}")
    return name if name.isprintable() else printable(name)


def _number(name: str, value: Any) -> float | None:
    """Exchanges write numbers as text, and Python writes an absent one as NaN."""
    if value is None or value != value:
        return None
    if type(value) in (float, int, str):
        try:
            if math.isfinite(number := float(value)):
                return number
        except (ValueError, OverflowError):
            pass
    raise InputError(f"{name} must be a finite number, not {reprlib.repr(value)}")


def _time(value: Any, zone: tzinfo | None) -> datetime:
    if value is None:
        raise InputError("it has no time")
    try:
        if isinstance(value, str) and value.isdigit() and len(value) > len("20240131"):
            value = int(value)
        time = datetime.fromisoformat(value) if isinstance(value, str) else _epoch(value)
        if time.year in YEARS:
            return FeedZone(zone).localize(time) if zone else time
    except (ValueError, OverflowError):
        pass
    raise InputError(f"time must be ISO 8601 or an epoch, not {reprlib.repr(value)}")


def _epoch(value: Any) -> datetime:
    """From seconds to nanoseconds, told apart by size."""
    if type(value) not in (float, int) or not math.isfinite(value):
        raise ValueError
    scaled = (value * unit for below, unit in EPOCH_UNITS if abs(value) < below)
    return EPOCH + timedelta(microseconds=next(scaled, value // 1000))
