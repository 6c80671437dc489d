"""Laying several assets' bars on shared rows, and the order in which a row's prices come."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt import clock
from relu_bt.clock import Moments, Stamps
from relu_bt.errors import InputError
from relu_bt.times import DAY, FEWEST_BARS, SAME_LENGTH, timeframe_text

MOST_CELLS, MOST_CELLS_A_BAR = 100_000_000, 10  # past both, a market is refused

Rows: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Timeline:
    """A row is one bar's worth of time, and holds at most one bar of each asset."""

    times: pd.DatetimeIndex
    rows: list[Rows]  # of each asset's bars
    # Of each asset's bars, unless all bars of a row have the same stamp, and so the same moments.
    moments: list[Moments] | None = None

    @classmethod
    def of(cls, indexes: Mapping[str, pd.DatetimeIndex]) -> Self:
        first, *others = indexes.values()
        if len(kinds := {times.tz is None: name for name, times in indexes.items()}) > 1:
            raise InputError(
                f"The times of {kinds[False]} have a time zone and those of {kinds[True]} have "
                "none, so their order is unknown. Give the zone of those without with --timezone "
                "(timezone= of read_bars), such as America/New_York."
            )
        if all(_are_equal(first, times) for times in others):
            return cls(first, [np.arange(len(first))] * len(indexes))

        length, zones = _common_length(indexes), {times.tz for times in indexes.values()}
        own = list(indexes.values())
        if length == DAY:
            own = [clock.in_home_zone(times, *zones) for times in own]
        stamps = list(map(clock.stamps, own))
        keys = [clock.wall_stamps(times) // DAY * DAY for times in own] if length == DAY else stamps
        by_date = length == DAY and all(np.diff(each).all() for each in keys)
        starts = _distinct(keys) if by_date else _row_starts(stamps, length)
        _check_size(len(starts), stamps)
        rows = [starts.searchsorted(each, "right") - 1 for each in (keys if by_date else stamps)]

        labels = np.empty(len(starts), np.int64)
        for at, each in zip(rows, stamps, strict=True):
            labels[at] = each
        pairs = zip(rows, stamps, strict=True)
        # In winter London's days start with those of UTC, but its sessions are shorter.
        alike = length != DAY or len(set(map(clock.is_utc, own))) == 1
        if alike and all((labels[at] == each).all() for at, each in pairs):
            return cls(_times(labels, first), rows)
        times = _times(starts, first.tz_localize(None) if by_date else first)
        if by_date:
            times = times.tz_localize(own[0].tz, ambiguous=True, nonexistent="shift_forward")
        return cls(times, rows, [moments_of(each, length) for each in own])

    def part(self, start: int, stop: int) -> tuple[Self, dict[int, slice]]:
        """These rows, and the bars that they hold of each asset that has any."""
        spans = (slice(*rows.searchsorted([start, stop])) for rows in self.rows)
        kept = {asset: span for asset, span in enumerate(spans) if span.start < span.stop}
        rows = [self.rows[asset][span] - start for asset, span in kept.items()]
        moments = self.moments and [
            Moments(*(each[span] for each in self.moments[asset])) for asset, span in kept.items()
        ]
        return type(self)(self.times[start:stop], rows, moments), kept


def _check_size(rows: int, stamps: list[Stamps]) -> None:
    """Tables have a cell for each asset at each time, whether or not it has a bar there."""
    if rows * len(stamps) > max(MOST_CELLS, MOST_CELLS_A_BAR * sum(map(len, stamps))):
        raise InputError(
            f"The {len(stamps):,} assets have bars at {rows:,} different times and share few of "
            f"them. That is over the limit of {MOST_CELLS:,} assets times rows: run fewer "
            "assets, or a shorter span."
        )


def _are_equal(one: pd.DatetimeIndex, other: pd.DatetimeIndex) -> bool:
    return one is other or (one.dtype == other.dtype and np.array_equal(one.asi8, other.asi8))


def _common_length(indexes: Mapping[str, pd.DatetimeIndex]) -> int:
    enough = min(FEWEST_BARS, max(map(len, indexes.values())))
    lengths = {
        name: clock.bar_length(times) for name, times in indexes.items() if len(times) >= enough
    }
    shortest, longest = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
    if lengths[longest] > SAME_LENGTH * lengths[shortest]:
        kinds = (f"{x} has {timeframe_text(lengths[x] / 1e6)} bars" for x in (shortest, longest))
        raise InputError(
            f"A portfolio's bars must be of one length, but {' and '.join(kinds)}. A long bar's "
            "close is not known while the short bars within it trade."
        )
    return lengths[shortest]


def _distinct(stamps: list[Stamps]) -> Stamps:
    return np.sort(pd.unique(np.concatenate(stamps)))


def _row_starts(stamps: list[Stamps], length: int) -> Stamps:
    """A row ends after `length`, or before some asset would have a second bar in it."""
    every = _distinct(stamps)
    ends = every + length
    for own in stamps:
        at = every.searchsorted(own[:-1])
        ends[at] = np.minimum(ends[at], own[1:])
    following = every.searchsorted(np.minimum.accumulate(ends[::-1])[::-1]).tolist()
    starts = [0]
    while following[starts[-1]] < len(every):
        starts.append(following[starts[-1]])
    return every[starts]


def _times(stamps: Stamps, like: pd.DatetimeIndex) -> pd.DatetimeIndex:
    times = pd.DatetimeIndex(stamps.astype("datetime64[us]"), name="time")
    return times if like.tz is None else times.tz_localize("UTC").tz_convert(like.tz)


def moments_of(times: pd.DatetimeIndex, length: int) -> Moments:
    opens, closes = clock.moments(times, length)
    # Within a session, the stamps' time of day says only which comes first.
    later = clock.wall_stamps(times) % DAY // 1_000_000 if length == DAY else 0
    return Moments(opens + later, closes + later)
