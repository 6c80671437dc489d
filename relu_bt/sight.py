"""Which bars of one series the bars of another may see.

A stamp does not say whether its bar starts or ends there. Where the stamps leave that open, a bar
that is read counts as closing at its latest, and one that reads at its earliest.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.clock import (
    HOUR,
    NIGHT,
    SESSION,
    Moments,
    Stamps,
    bar_length,
    in_home_zone,
    is_utc,
    moments,
    stamped_at_the_end,
    stamps,
    wall_stamps,
)
from relu_bt.errors import InputError
from relu_bt.notes import note_once
from relu_bt.times import DAY, SAME_LENGTH, timeframe_text

HALF_HOUR = HOUR // 2
RECENT_BARS, RECENT_SESSIONS, FEWEST_SESSIONS = 30_000, 20, 3
LONE = 6  # bars' lengths on both sides of one that is really a longer bar


def latest_known(source: "pd.Index[Any]", at: "pd.Index[Any]") -> NDArray[np.intp]:
    """At the close of each bar of `at`, the last bar of `source` that has closed, or -1."""
    return closed_by(pd.DatetimeIndex(source), pd.DatetimeIndex(at), at_open=False) - 1


def closed_by(source: pd.DatetimeIndex, at: pd.DatetimeIndex, at_open: bool) -> NDArray[np.intp]:
    """How many bars of `source` have closed at each close, or open, of `at`."""
    source, length = in_home_zone(source, at.tz), bar_length(at)
    require_comparable(source, at, length)
    now = reading_moments(at, source, length)
    known = known_from(source, length)
    return known.searchsorted(now.opens if at_open else now.closes, "right")


def known_from(times: pd.DatetimeIndex, reader: int) -> Stamps:
    """The closes of bars, to those of the length `reader`.

    To shorter ones, a long bar lasts until the next starts, and a day until midnight.
    """
    times, length, starts = in_home_zone(times), bar_length(times), stamps(times)
    closes, gaps = moments(times, length).closes, np.diff(starts)
    if length > DAY and not stamped_at_the_end(times, length):
        lasts = (gaps < 1.5 * length) & (SAME_LENGTH * reader < length)
    else:
        is_long = gaps >= max(LONE * length, 0.9 * DAY)
        # The first has a neighbour on one side only, so the second speaks for it.
        lasts = is_long & np.append(is_long[1:2].any(), is_long[:-1])
    closes = np.append(np.where(lasts, starts[1:], closes[:-1]), closes[-1:])
    if reader < DAY <= length and not is_utc(times):
        return np.maximum(closes, _midnights_after(times))
    return closes


def reading_moments(times: pd.DatetimeIndex, source: pd.DatetimeIndex, length: int) -> Moments:
    """The opens and closes of bars of this length, as they read `source`."""
    if length < DAY:
        if source.tz or not times.tz:
            return moments(times, length)
        # A plain date is over only when it is both in UTC and on the bars' own clock.
        behind = np.minimum(wall_stamps(times) - stamps(times), 0)
        return Moments(*(x + behind for x in moments(times, length)))
    if times.tz is None and source.tz and bar_length(source) >= DAY:  # plain dates match by date
        times = times.tz_localize(in_home_zone(source).tz, True, "shift_forward")
    times = in_home_zone(times, source.tz)
    own, starts = moments(times, length), stamps(times)
    if not _may_end_at_stamps(times, length):
        return own
    theirs = bar_length(source)
    is_as_long = max(length, theirs) < SAME_LENGTH * min(length, theirs)
    if is_as_long and _may_end_at_stamps(source, theirs):
        return own  # whichever way both are stamped, their bars are in step
    if length == DAY:
        closes = np.maximum(starts, starts // DAY * DAY + SESSION[1])
        return Moments(np.minimum(starts, starts // DAY * DAY + SESSION[0]), closes)
    note_once(
        f"These {timeframe_text(length / 1e6)} bars may start or end at their stamps, so they see "
        "another series only up to that day. If they start there, stamp weeks on their Monday, "
        "and months on their first day."
    )
    closes = _midnights_after(times)
    return Moments(np.append(closes[:1] - length, closes[:-1]), closes)


def require_comparable(source: pd.DatetimeIndex, at: pd.DatetimeIndex, length: int) -> None:
    """With bars of this length. Times of day that could be hours off, or a bar, are refused."""
    if (source.tz is None) != (at.tz is None) and (bar_length(source) if at.tz else length) < DAY:
        lacks, has = ("an input", "the prices") if at.tz else ("the prices", "an input")
        raise InputError(
            f"The times of {lacks} have no time zone, but those of {has} have, so a later bar "
            "could be taken for an earlier one. Give the zone with --timezone (timezone= of "
            "read_bars)."
        )
    if fault := stamping_fault("the prices", at, "the other series", source):
        raise InputError(fault)


def stamping_fault(
    name: str, times: pd.DatetimeIndex, other_name: str, other: pd.DatetimeIndex
) -> str | None:
    """Of intraday `times` that end their bars, beside `other` ones that start theirs."""
    times, other = times[-RECENT_BARS:], other[-RECENT_BARS:]
    length, others = bar_length(times), bar_length(other)
    if max(length, others) >= DAY or not (own := _usual_session(times)):
        return None
    theirs = _usual_session(other.tz_convert(times.tz) if times.tz else other)
    is_shifted = theirs == (own[0] - length, own[1] - others)
    is_alone = _ends_on_the_half_hour(own, length) and not _ends_on_the_half_hour(theirs, others)
    if not (is_shifted or is_alone):
        return None
    first, last = (f"{pd.Timestamp(x, unit='us'):%H:%M}" for x in own)
    return (
        f"The times of {name} run from {first} to {last}, so they seem to be the bars' ends, and "
        f"a bar of {other_name} would be seen too early. Read them with --end-stamps (end_stamps="
        'True of read_bars). For one file of several, write "a.csv --end-stamps".'
    )


def _ends_on_the_half_hour(session: tuple[int, int] | None, length: int) -> bool:
    """As 9:31 to 16:00 does."""
    if not session or length >= HALF_HOUR:
        return False
    return not ((session[0] - length) % HALF_HOUR or session[1] % HALF_HOUR)


def _usual_session(times: pd.DatetimeIndex) -> tuple[int, int] | None:
    """The times of day of the first and the last bar, if most recent sessions agree."""
    breaks = np.flatnonzero(np.diff(stamps(times)) > NIGHT)[-RECENT_SESSIONS:]
    if len(breaks) < FEWEST_SESSIONS:
        return None
    ends = np.column_stack([wall_stamps(times[x]) % DAY for x in (breaks + 1, breaks)])
    found, counts = np.unique(ends, axis=0, return_counts=True)
    first, last = found[counts.argmax()].tolist()
    return (first, last) if 2 * counts.max() > len(breaks) else None


def _may_end_at_stamps(times: pd.DatetimeIndex, length: int) -> bool:
    """Though the clock takes them to start there: pandas' weeks, or a close's time in UTC."""
    if length == DAY:
        return is_utc(times) and bool((stamps(times) % DAY).any()) and 6 not in times.day_of_week
    if length < 4 * DAY or stamped_at_the_end(times, length):
        return False
    return bool(np.mean(times.day <= 7 if length >= 27 * DAY else times.day_of_week == 0) <= 0.5)


def _midnights_after(times: pd.DatetimeIndex) -> Stamps:
    midnights = pd.to_datetime(wall_stamps(times) // DAY * DAY + DAY, unit="us")
    return stamps(midnights.tz_localize(times.tz, False, "shift_forward"))
