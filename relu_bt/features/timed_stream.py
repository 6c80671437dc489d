"""A stream that also supplies the derived columns, from each bar's time and from other series."""

import math
from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from relu_bt import clock, sight
from relu_bt.errors import InputError, unknown
from relu_bt.features import evaluation
from relu_bt.features.coming_times import coming_stamps, forget_unread
from relu_bt.features.derived import CalendarPart, Derived, Of, Resampled, derived_under, label
from relu_bt.features.graph import Node
from relu_bt.features.other_data import (
    Bars,
    Inputs,
    as_frame,
    input_columns,
    input_named,
    own_columns,
    times_of,
)
from relu_bt.features.schedule import FIELDS, period_numbers
from relu_bt.times import DAY, FEWEST_BARS

RECENT_BARS = 20  # from which the clock tells when the last of them closes


class Stream(evaluation.RowStream):
    """Features on one bar at a time, in O(1) a bar. `new_bar=False` revises the last bar.

    For the calendar, `F.of` and `F.resampled`, each bar also has a "time". The `inputs` may run
    ahead of the bars, and `extend` adds to them. `bar_length` is in seconds: without it, the first
    few bars see only what an input had closed before they opened.
    """

    def __init__(
        self, *features: Node, inputs: Inputs = None, bar_length: float | None = None
    ) -> None:
        super().__init__(*features)
        derived = derived_under(features)
        self.other_data = OtherData(features, inputs, bar_length) if derived else None

    def update(self, bar: Mapping[str, Any], new_bar: bool = True) -> list[float]:
        if self.other_data:
            bar = self.other_data.complete(bar, new_bar)
        return super().update(bar, new_bar)

    def prime(self, bars: evaluation.Table) -> None:
        super().prime(self.other_data.complete_all(bars) if self.other_data else bars)

    def extend(self, name: str, bars: Bars) -> None:
        """Adds closed bars to an input. Each counts from the first bar that closes no earlier."""
        series = self.other_data.series if self.other_data else {}
        if name not in series:
            raise unknown("input", name, series)
        series[name].extend(as_frame(bars, f"The input {name}"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.features, self.other_data), super().__reduce__()[2]


def _rebuilt(features: Sequence[Node], other_data: "OtherData | None") -> Stream:
    stream = Stream.__new__(Stream)
    evaluation.RowStream.__init__(stream, *features)
    stream.other_data = other_data
    return stream


class OtherData:
    """Gives each bar the values that `features.other_data` gives in batch."""

    def __init__(self, features: Sequence[Node], inputs: Inputs, bar_length: float | None) -> None:
        self.columns = sorted(own_columns(features))  # that a bar must have, beside its time
        self._ops = _in_order(features)
        self._periods = {op.column: _Period(op) for op in self._ops if isinstance(op, Resampled)}
        self._walls = array("q")  # of the last weeks
        of = [op for op in self._ops if isinstance(op, Of)]
        self.series = {
            name: _Series(name, [op for op in of if op.series == name], _Closes(bar_length))
            for name in input_columns(features)
        }
        for name, series in self.series.items():
            series.extend(input_named(name, inputs))

    def complete(self, bar: Mapping[str, Any], new_bar: bool = True) -> dict[str, Any]:
        """The bar with its derived columns."""
        for name in ("time", *self.columns):
            if name not in bar:
                raise InputError(f"The feature reads {name!r}, which the bar lacks.")
        time, values = pd.Timestamp(bar["time"]), dict(bar)
        new_bar = new_bar or not self._walls
        if new_bar:
            self._add(time)
        for op in self._ops:
            if isinstance(op, CalendarPart):
                value = float(FIELDS[op.part](self._wall(op.ahead))[0])
            elif isinstance(op, Of):
                value = self.series[op.series].latest[op.column]
            else:
                assert isinstance(op, Resampled)
                walls = self._wall(0), self._wall(op.ahead)
                value = self._periods[op.column].update(values, *walls, new_bar)
            values[op.column] = value
        return values

    def complete_all(self, bars: Any) -> dict[str, list[float]]:
        times = times_of(getattr(bars, "index", None), f"F.{label(self._ops[0].column)}")  # type: ignore[arg-type]
        for series in self.series.values():
            series.main.expect(times, series.times)
        rows = bars.rename(columns=lambda name: str(name).lower()).assign(time=times)
        done = [self.complete(row) for row in rows.to_dict("records")]
        names = [*self.columns, *(op.column for op in self._ops)]
        return {name: [row[name] for row in done] for name in names}

    def _add(self, time: pd.Timestamp) -> None:
        self._walls.append(time.tz_localize(None).value // 1000)
        forget_unread(self._walls)
        for series in self.series.values():
            series.advance(time)

    def _wall(self, ahead: int) -> clock.Stamps:
        if not ahead:
            return np.array(self._walls[-1:])
        return coming_stamps(np.frombuffer(self._walls, np.int64), ahead, last_only=True)


def _in_order(features: Sequence[Node]) -> list[Derived]:
    """The derived columns of these very bars, each after those that it reads."""
    ops = derived_under(features)
    inner = [x for op in ops if isinstance(op, Resampled) for x in derived_under(op.inner)]
    return list(dict.fromkeys(inner + ops))


class _Closes:
    """The moments at which bars close, as the bars come and read an input with `source` times."""

    def __init__(self, seconds: float | None) -> None:
        self._given = None if seconds is None else round(seconds * 1e6)
        self._recent: deque[pd.Timestamp] = deque(maxlen=RECENT_BARS)
        self._expected: deque[int] = deque()
        self._is_checked = False
        self.length = 0  # of the latest bar, and 0 while that is unknown

    def expect(self, times: pd.DatetimeIndex, source: pd.DatetimeIndex) -> None:
        """Works out those of a whole history at once."""
        if self._given or len(times) >= FEWEST_BARS:
            self._given = self._given or clock.bar_length(times)
            self._expected = deque(self._of(times, source))

    def next(self, time: pd.Timestamp, source: pd.DatetimeIndex) -> int:
        """While the length of a bar is unknown, its stamp."""
        self._recent.append(time)
        if self._expected:
            return self._expected.popleft()
        if self._given is None and len(self._recent) < FEWEST_BARS:
            return int(sight.reading_moments(pd.DatetimeIndex([time]), source, 1).opens[0])
        # Times that were read from text have an offset, which summer changes.
        recent = [x.tz_convert(time.tz) if x.tz else x for x in self._recent]
        return self._of(pd.DatetimeIndex(recent), source)[-1]

    def _of(self, times: pd.DatetimeIndex, source: pd.DatetimeIndex) -> list[int]:
        self.length = self._given or clock.bar_length(times)
        if not self._is_checked and len(source) > 1:
            sight.require_comparable(source, times, self.length)
            self._is_checked = True
        return list(sight.reading_moments(times, source, self.length).closes.tolist())


class _Series:
    """An input. Its bars wait, with their values, until the main bars have caught up."""

    def __init__(self, name: str, ops: Sequence[Of], main: _Closes) -> None:
        self._name, self._ops, self.main = name, ops, main
        self.latest = {op.column: math.nan for op in ops}
        self._stream = Stream(*(op.feature for op in ops))
        self.times = pd.DatetimeIndex([])  # of the latest bars
        self._waiting: deque[list[float]] = deque()  # the values of the last of those
        self._known: tuple[int, deque[int]] | None = None  # to bars of a length: from when each is

    def extend(self, bars: pd.DataFrame) -> None:
        times = times_of(bars.index, f"The input {self._name}")
        before = self.times[-5 * RECENT_BARS - len(self._waiting) :]
        if len(before):
            before = before.tz_convert(times.tz) if before.tz and times.tz else before
            bars, times = bars[times > before[-1]], before.append(times[times > before[-1]])  # type: ignore[assignment]
        if not len(bars):
            return
        if len(before) < FEWEST_BARS:
            for op in self._ops:
                op.require_length(times)
        self.times, self._known = times, None
        rows = bars.rename(columns=lambda name: str(name).lower()).assign(time=bars.index)
        self._waiting.extend(map(self._stream.update, rows.to_dict("records")))  # type: ignore[arg-type]

    def advance(self, time: pd.Timestamp) -> None:
        """To the close of the main bar with this stamp."""
        moment = self.main.next(time, self.times)
        length = self.main.length if self.main.length >= DAY else 0  # within a day, all see alike
        if self._waiting and not (self._known and self._known[0] == length):
            known = sight.known_from(self.times, length)[-len(self._waiting) :]
            self._known = length, deque(known.tolist())
        while self._known and self._waiting and self._known[1][0] <= moment:
            self._known[1].popleft()
            self.latest = dict(zip(self.latest, self._waiting.popleft(), strict=True))


class _Period:
    """The longer bar that is forming is the last bar of a stream, which each bar revises."""

    def __init__(self, op: Resampled) -> None:
        self._period, self._stream = op.period, evaluation.RowStream(op.feature)
        self._number: int | None = None
        self._before_bar = self._merged = [math.nan] * len(self._stream.columns)
        self._complete = self._so_far = math.nan

    def update(
        self, bar: Mapping[str, Any], wall: clock.Stamps, asked: clock.Stamps, new_bar: bool
    ) -> float:
        """The value on the last period that is complete at the time `asked`."""
        number, then = period_numbers(np.append(wall, asked), self._period).tolist()
        opens, names = number != self._number, self._stream.columns
        if opens:
            self._number, self._complete = number, self._so_far
            self._before_bar = [math.nan] * len(names)
        elif new_bar:
            self._before_bar = self._merged
        self._merged = [
            _merge(x, old, bar[x]) for x, old in zip(names, self._before_bar, strict=True)
        ]
        (self._so_far,) = self._stream.step(self._merged, opens)
        return self._complete if then == number else self._so_far


def _merge(column: str, old: float, new: float) -> float:
    if not math.isfinite(new):
        return old
    if math.isnan(old):
        return new
    merged = {"open": old, "high": max(old, new), "low": min(old, new), "volume": old + new}
    return merged.get(column, new)
