"""The bars of one or more assets, checked for trading and laid on one timeline."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.clock import Stamps, bar_length, stamps
from relu_bt.errors import InputError, too_few_bars
from relu_bt.features.derived import Derived, derived_under
from relu_bt.features.expression import Feature
from relu_bt.features.other_data import USUAL_COLUMNS, derived_column, input_columns, own_columns
from relu_bt.kernels.jit import Floats
from relu_bt.notes import note_once
from relu_bt.other_columns import TRADED_CLOSE, with_columns, with_every_column
from relu_bt.prices.adjustment import up_to
from relu_bt.prices.inputs import known_by, read_inputs
from relu_bt.prices.timeline import Rows, Timeline
from relu_bt.prices.universe import read_universe
from relu_bt.sight import stamping_fault
from relu_bt.times import DAY, time_text

LONGEST_ABSENCE = 14 * DAY  # longer than any exchange's holidays
RECENT_ROWS = 100
FEWEST_COPIED = 20  # opens
MOST_DERIVED_KEPT = 16  # columns, for the next features that read them


def traded_columns(bars: pd.DataFrame) -> dict[str, Floats]:
    """The columns as arrays. A bar with no open trades at its close: NaN would ruin a broker."""
    return _filled(_given_columns(bars))


def _given_columns(bars: pd.DataFrame) -> dict[str, Floats]:
    values = np.ascontiguousarray(bars.to_numpy().T)  # far quicker than a Series for each
    return dict(zip(bars.columns.tolist(), values, strict=True))


def _filled(given: dict[str, Floats]) -> dict[str, Floats]:
    columns, close = given.copy(), given["close"]
    for name, pick in (("open", None), ("high", np.maximum), ("low", np.minimum)):
        if np.isnan(given[name].min(initial=np.inf)):
            stand_in = close if pick is None else pick(columns["open"], close)
            columns[name] = np.where(np.isnan(given[name]), stand_in, given[name])
    return columns


def as_time(time: Any) -> pd.Timestamp:
    """Only ISO text is read, as 01/02/2024 is two different days."""
    try:
        if not isinstance(time, str | date | np.datetime64) or str(time).startswith("-"):
            raise TypeError
        moment = pd.to_datetime(time, format="ISO8601")
    except (TypeError, ValueError):
        moment = None
    if moment is None or pd.isna(moment):
        raise InputError(f"{time!r} is not a date. Write it as 2024-12-31.")
    return moment.replace(year=9998) if moment.year == 9999 else moment  # room for any zone


@dataclass(frozen=True, eq=False)
class Market:
    """Its tables have a row for each time and a column for each asset, and are stored by column."""

    bars: dict[str, pd.DataFrame]
    timeline: Timeline
    inputs: dict[str, pd.DataFrame] = field(default_factory=dict)  # read, and never traded

    @classmethod
    def of(cls, source: Any) -> Self:
        """From what `read_universe` takes."""
        if isinstance(source, cls):
            return source
        bars = {name: up_to(frame, len(frame)) for name, frame in read_universe(source).items()}
        indexes: dict[str, Any] = {name: frame.index for name, frame in bars.items()}
        return cls(bars, Timeline.of(indexes))

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.timeline.times

    def require_positive_prices(self) -> None:
        for (name, frame), columns in zip(self.bars.items(), self.columns, strict=True):
            if min(columns["close"].min(), columns["open"].min()) <= 0:
                lowest = np.minimum(columns["close"], columns["open"])
                row = int(np.argmax(lowest <= 0))
                raise InputError(
                    f"{name} is priced {lowest[row]:g} on {time_text(frame.index[row])}. A "
                    "backtest needs prices above zero: use the bars before or after it."
                )

    def note_copied_opens(self) -> None:
        """Some vendors fill in an open with the close before, which hides each gap from a stop."""
        if bar_length(self.times[-RECENT_ROWS:]) != DAY:
            return
        for (name, bars), given in zip(self.bars.items(), self._given, strict=True):
            weekends = np.flatnonzero(np.diff(stamps(bars.index)) > 2 * DAY)
            copied = np.count_nonzero(given["open"][weekends + 1] == given["close"][weekends])
            if copied > max(FEWEST_COPIED, len(weekends) / 4):
                note_once(
                    f"{copied:,} of {name}'s {len(weekends):,} opens after a weekend repeat the "
                    "close before. If the vendor filled them in, stops fill too well."
                )
                return

    def require(self, who: str, bars_needed: int, columns: Iterable[str] = ()) -> None:
        """Refuses a market in which every asset is too short, or one lacks a column, for `who`."""
        if (most := max(map(len, self.timeline.rows))) < bars_needed:
            raise too_few_bars(who, bars_needed, most)
        for column in sorted(set(columns) - {"close"}):
            for name, given in zip(self.bars, self._given, strict=True):
                if np.isnan(given[column][0]) and np.isnan(given[column]).all():
                    raise InputError(f"{who} reads {column}, but {name} has none.")

    @cached_property
    def stamping_fault(self) -> str | None:
        """Why no strategy may set one asset's bars against another's."""
        if bar_length(self.times[-RECENT_ROWS:]) >= DAY:
            return None
        calendars = {
            stamps(bars.index[-RECENT_ROWS:]).tobytes(): (name, pd.DatetimeIndex(bars.index))
            for name, bars in self.bars.items()
        }
        first, *others = calendars.values()
        for other in others:
            if fault := stamping_fault(*first, *other) or stamping_fault(*other, *first):
                return fault
        return None

    def moment(self, time: Any) -> pd.Timestamp:
        """`time` on this market's clock. One without a zone is local; a market without is UTC."""
        moment, zone = as_time(time), self.times.tz
        if moment.tz is None:
            return moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return moment.tz_convert(zone)

    def first_after(self, time: Any) -> int:
        """The first row later than `time`; 0 for None."""
        return 0 if time is None else self._row_at(time, "right")

    def first_from(self, time: Any) -> int:
        """The first row at or after `time`; 0 for None."""
        first = 0 if time is None else self._row_at(time, "left")
        if first == len(self.times):
            raise InputError(f"The bars end on {time_text(self.times[-1])}, before {time}.")
        return first

    def _row_at(self, time: Any, side: Literal["left", "right"]) -> int:
        moment, times = self.moment(time), self.times
        if not times[0] <= moment <= times[-1]:  # their unit may not reach so far
            return len(times) * (moment > times[-1])
        return int(times.searchsorted(moment.as_unit(times.unit), side))

    def until(self, time: Any) -> Self:
        """Up to and including `time`. A date includes its whole day, and a month all its days."""
        if time is None:
            return self
        if not (stop := self._stop_at(time)):
            raise InputError(f"The bars start on {time_text(self.times[0])}, after {time}.")
        cut = self.rows(0, stop)
        # A split after the end must not rescale the prices before it.
        return replace(cut, bars={name: up_to(bars, len(bars)) for name, bars in cut.bars.items()})

    def _stop_at(self, time: Any) -> int:
        time = str(time) if type(time) is date else time
        stop = len(self.times) if time is None else self.first_after(time)
        if isinstance(time, str) and as_time(time).tz is None:
            with suppress(TypeError, ValueError):  # a far year, or a time at which clocks change
                stop = int(self.times.slice_locs(end=time)[1])
        return stop

    def with_inputs(self, inputs: Any, end: Any = None) -> Self:
        if inputs is None:
            return self
        times = [x.index for x in self.bars.values()] if self.timeline.moments else [self.times]
        known = {}
        for name, bars in read_inputs(inputs).items():
            alone = Market({name: bars}, Timeline.of({name: pd.DatetimeIndex(bars.index)}))
            known[name] = known_by(name, bars, times, alone._stop_at(end))
        return replace(self, inputs=known)

    def with_columns(self, features: Sequence[Feature]) -> Self:
        """With the columns that the features read of its files, beyond the usual five."""
        if all(feature.columns <= USUAL_COLUMNS for feature in features):
            return self
        names = sorted(own_columns(features))
        bars = {name: with_columns(x, names) for name, x in self.bars.items()}
        further = set(names) - USUAL_COLUMNS
        is_adjusted = any("adjustment" in each.attrs for each in bars.values())
        if is_adjusted and further and TRADED_CLOSE not in further:
            note_once(
                f"The prices are adjusted for later splits and dividends, but {min(further)} is "
                f'not. If it is a figure per share, set it against F.column("{TRADED_CLOSE}").'
            )
        return replace(self, bars=bars, inputs=read_inputs(self.inputs, input_columns(features)))

    def with_every_column(self) -> Self:
        """For a reader that does not say which it needs."""
        bars, inputs = (
            {name: with_every_column(each) for name, each in tables.items()}
            for tables in (self.bars, self.inputs)
        )
        return replace(self, bars=bars, inputs=inputs)

    def columns_for(self, features: Sequence[Feature]) -> list[dict[str, Floats]]:
        """`columns`, and those that the features derive from the times and the inputs."""
        if not (ops := derived_under(features)):
            return self.columns
        kept = self._derived
        for op in ops:
            pairs = zip(self.columns, self.bars.values(), strict=True)
            kept[op] = kept.pop(op, []) or [
                derived_column(op, own, bars.index, self.inputs) for own, bars in pairs
            ]
        found = {op.column: kept[op] for op in ops}
        for op in list(kept)[:-MOST_DERIVED_KEPT]:
            del kept[op]
        return [own | {x: found[x][i] for x in found} for i, own in enumerate(self.columns)]

    @cached_property
    def _derived(self) -> dict[Derived, list[Floats]]:
        """The latest used come last."""
        return {}

    def rows(self, start: int, stop: int) -> Self:
        """The market over these rows, without the assets that have no bar in them."""
        if (start, stop) == (0, len(self.times)):
            return self
        timeline, kept = self.timeline.part(start, stop)
        named = list(self.bars.items())
        bars = {named[asset][0]: named[asset][1].iloc[span] for asset, span in kept.items()}
        return replace(self, bars=bars, timeline=timeline)

    def only(self, assets: Sequence[int]) -> Self:
        named = list(self.bars.items())
        return replace(self.of(dict(named[asset] for asset in assets)), inputs=self.inputs)

    def row_after(self, bars: int) -> int:
        """The first row at which some asset has had so many bars before."""
        rows = (int(own[bars]) for own in self.timeline.rows if len(own) > bars)
        return min(rows, default=len(self.times))

    @cached_property
    def first_rows(self) -> Rows:
        return np.array([own[0] for own in self.timeline.rows])

    @cached_property
    def last_rows(self) -> Rows:
        return np.array([own[-1] for own in self.timeline.rows])

    @cached_property
    def overdue(self) -> NDArray[np.bool_]:
        """The assets that have been away at the end for longer than ever before, and than a bar."""
        away = len(self.times) - 1 - self.last_rows
        pairs = zip(away, self.timeline.rows, strict=True)
        return np.array(
            [rows > 1 and rows >= np.diff(own).max(initial=1) for rows, own in pairs], bool
        )

    @cached_property
    def gone(self) -> NDArray[np.bool_]:
        """Those that are too far behind for a holiday or a late download."""
        return np.asarray(self.overdue & (self._absences > LONGEST_ABSENCE))

    @cached_property
    def delisted(self) -> NDArray[np.bool_]:
        """Those that are gone or, in a short run, have missed a tenth of it."""
        span = np.ptp(stamps(self.times[[0, -1]]))
        return np.asarray(self.gone | self.overdue & (self._absences > span / 10))

    @property
    def _absences(self) -> Stamps:
        times = stamps(self.times)
        return np.asarray(times[-1] - times[self.last_rows])

    @cached_property
    def listed(self) -> NDArray[np.bool_]:
        """The assets that can be bought after each close."""
        table = np.zeros((len(self.times), len(self.bars)), bool, order="F")
        stops = np.where(self.delisted, self.last_rows, len(self.times))
        for asset, (start, stop) in enumerate(zip(self.first_rows, stops, strict=True)):
            table[start:stop, asset] = True
        return table

    @cached_property
    def has_bar(self) -> NDArray[np.bool_]:
        return self.spread([True] * len(self.bars), False)

    @cached_property
    def columns(self) -> list[dict[str, Floats]]:
        """Each asset's own bars, as its feed gives them."""
        return list(map(_filled, self._given))

    @cached_property
    def _given(self) -> list[dict[str, Floats]]:
        return list(map(_given_columns, self.bars.values()))

    def table(self, column: str) -> Floats:
        """NaN where an asset has no bar."""
        return self.spread([columns[column] for columns in self.columns], np.nan)

    @cached_property
    def highs(self) -> Floats:
        return self.table("high")

    @cached_property
    def lows(self) -> Floats:
        return self.table("low")

    @cached_property
    def opens(self) -> Floats:
        """The first price of each bar. NaN where an asset has none, or is halted."""
        opens = self.table("open")
        for asset, absent in self.without_open.items():
            # A halt shows as a bar with nothing but the last close, among bars that have opens.
            own = self.columns[asset]
            stale = np.diff(own["close"], prepend=np.nan) == 0
            halted = absent & stale & ~(own["volume"] > 0) & np.logical_or.accumulate(~absent)
            opens[self.timeline.rows[asset][halted], asset] = np.nan
        return opens

    @cached_property
    def without_open(self) -> dict[int, NDArray[np.bool_]]:
        """The bars whose first known price is their close, for the assets that have any."""
        pairs = enumerate(zip(self._given, self.columns, strict=True))
        return {
            a: np.isnan(given["open"])
            for a, (given, own) in pairs
            if given["open"] is not own["open"]
        }

    @cached_property
    def closes(self) -> Floats:
        """Each asset's latest close, and 0 before its first."""
        return self.align([columns["close"] for columns in self.columns], 0.0)

    def spread(self, values: Sequence[Any], absent: Any) -> NDArray[Any]:
        """The table of one value for each of each asset's own bars."""
        table = np.empty((len(self.times), len(values)), type(absent), order="F")
        for asset, (own, rows) in enumerate(zip(values, self.timeline.rows, strict=True)):
            if len(rows) < len(table):
                table[:, asset] = absent
            table[rows if len(rows) < len(table) else slice(None), asset] = own
        return table

    def align(self, values: Sequence[Floats], before_first: float) -> Floats:
        """The table of each asset's latest value, from one value for each of its own bars."""
        if len(values) == 1:
            return np.require(values[0].reshape(-1, 1), requirements=["C", "W"])
        table = np.empty((len(self.times), len(values)), order="F")
        for asset, (own, rows) in enumerate(zip(values, self.timeline.rows, strict=True)):
            table[: rows[0], asset] = before_first
            table[rows[0] :, asset] = (
                own if len(own) == len(table) else own.repeat(np.diff(rows, append=len(table)))
            )
        return table
