"""A backtrader feed that fills its lines from arrays."""

from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.errors import InputError, unknown
from relu_bt.other_columns import with_every_column
from relu_bt.plugin.frames import fill_lines
from relu_bt.plugin.timeframes import FeedZone, day_numbers, timeframe_of
from relu_bt.prices.inputs import read_inputs
from relu_bt.prices.market import traded_columns
from relu_bt.prices.reader import read_bars
from relu_bt.prices.samples import COLUMNS


class _Tick:
    """A `tick_` attribute that is read from its line when asked for, not copied on every bar."""

    def __init__(self, line: str) -> None:
        self.line = line

    def __get__(self, feed: Any, owner: type) -> Any:
        return getattr(feed.lines, self.line)[0] if feed is not None and len(feed) else None


class BarsFeed(bt.feed.DataBase):  # type: ignore[misc]
    """`BarsFeed(dataname=bars)`, for anything that `read_bars` reads.

    The timeframe and the time zone come from the timestamps, unless they are given. `inputs` are
    the other series that features on this feed may read.
    """

    params = {"timeframe": None, "compression": None, "inputs": None}

    tick_open, tick_high, tick_low = _Tick("open"), _Tick("high"), _Tick("low")
    tick_close, tick_last = _Tick("close"), _Tick("close")
    tick_volume, tick_openinterest = _Tick("volume"), _Tick("openinterest")

    def __init__(self, **misspelt: Any) -> None:
        for name in misspelt:
            raise unknown("BarsFeed parameter", name, self.p._getkeys())
        super().__init__()
        # Features read these too, and a stream can be read only once.
        bars = self.frame = read_bars(self.p.dataname)
        self.inputs = read_inputs(self.p.inputs)
        times = pd.DatetimeIndex(bars.index)
        self._columns = {"datetime": day_numbers(times), **traded_columns(bars[COLUMNS])}
        self.without_open = frozenset(self._columns["datetime"][bars["open"].isna().to_numpy()])
        too_close = np.flatnonzero(np.diff(self._columns["datetime"]) <= 0)
        if too_close.size:
            raise InputError(
                f"backtrader cannot tell the bar at {times[too_close[0]]} from the next: "
                "its clock resolves 10 microseconds."
            )
        if self.p.timeframe is None:
            self.p.timeframe, compression = timeframe_of(times)
            self.p.compression = self.p.compression or compression
        self.p.compression = self.p.compression or 1
        self._zone = times.tz and FeedZone(times.tz)
        self._buffers = list(self.lines)
        # `data.close` would otherwise go through __getattr__, several times a bar.
        for name, line in zip(self.getlinealiases(), self._buffers, strict=True):
            setattr(self, name, line)

    def __getstate__(self) -> dict[str, Any]:
        """Unread columns do not survive pickling."""
        inputs = {name: with_every_column(bars) for name, bars in self.inputs.items()}
        return vars(self) | {"frame": with_every_column(self.frame), "inputs": inputs}

    def _gettz(self) -> Any:
        return super()._gettz() or self._zone

    def start(self) -> None:
        super().start()
        self._cursor = 0

    def _load(self) -> bool:
        if self._cursor >= len(self._columns["datetime"]):
            return False
        for name, values in self._columns.items():
            getattr(self.lines, name)[0] = values.item(self._cursor)
        self._cursor += 1
        return True

    def preload(self) -> None:
        if self._filters or self._tzinput or self.lines.datetime.extension:
            super().preload()
            return
        fill_lines(self, self._columns)
        self._cursor = len(self._columns["datetime"])  # or runonce=False would load them again

    # Cerebro calls the rest on every bar.

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        if datamaster is not None or self._buffers[0].useislice:
            super().advance(size, datamaster, ticks)
            return
        for line in self._buffers:
            line._idx += size
            line.lencount += size

    def __len__(self) -> int:
        bars: int = self._buffers[0].lencount
        return bars

    def advance_peek(self) -> float:
        times = self.datetime
        more = times.lencount < len(times.array) - times.extension
        upcoming: float = times.array[times._idx + 1] if more else np.inf
        return upcoming

    def _tick_fill(self, force: bool = False) -> None:
        if self.replaying:  # only then does a tick differ from its bar
            super()._tick_fill(force)

    def _tick_nullify(self) -> None:
        if self.replaying:
            super()._tick_nullify()
