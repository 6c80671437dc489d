"""The one clock: the moments at which a bar's open and its close are known.

A file says only when a bar is stamped. A bar within a day, or of many, is taken to start at its
stamp, and a daily bar to be its date's session. Where that is a guess, it errs towards later.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.times import DAY, FEWEST_BARS, SAME_LENGTH, instants

Stamps: TypeAlias = NDArray[np.int64]  # microseconds since 1970; times without a zone count as UTC

HOUR = DAY // 24
SESSION = 9 * HOUR, 17 * HOUR  # local time
NIGHT = 3 * HOUR  # a longer gap between intraday bars starts a session
NEW_YORK = "America/New_York"


class Moments(NamedTuple):
    opens: Stamps
    closes: Stamps


def stamps(times: "pd.Index[Any]") -> Stamps:
    return instants(times).astype("datetime64[us]", copy=False).view(np.int64)


def wall_stamps(times: "pd.Index[Any]") -> Stamps:
    """As the clock on the exchange's wall shows them."""
    return stamps(pd.DatetimeIndex(times).tz_localize(None))


def bar_length(times: "pd.Index[Any]") -> int:
    """In microseconds: nearly the shortest gap, as a thin market skips many bars."""
    gaps = np.diff(stamps(times))
    length = int(np.partition(gaps, len(gaps) // 20)[len(gaps) // 20]) if gaps.size else DAY
    # A few daily bars may all lie across weekends.
    return DAY if 0.6 < length / DAY < (5 if len(times) < FEWEST_BARS else 1.5) else length


def moments(times: "pd.Index[Any]", length: int | None = None) -> Moments:
    """Of bars with these stamps. Their `length` is by default read from them."""
    times, length = pd.DatetimeIndex(times), length or bar_length(times)
    if length == DAY:
        return _sessions(in_home_zone(times))
    starts = stamps(times)
    if stamped_at_the_end(times, length):
        closes = _sessions(times).closes
        return Moments(np.append(closes[:1] - length, closes[:-1]), closes)
    ends = starts + length
    if length >= 27 * DAY:
        ends = stamps(times + pd.DateOffset(months=round(length / DAY / 30.44)))
    following = np.append(starts[1:], ends[-1:])
    # Bars cut by volume or by ticks last until the next one starts.
    regular = 4 * np.count_nonzero(following - starts < SAME_LENGTH * length) > len(starts)
    return Moments(starts, np.minimum(ends, following) if regular else following)


def in_home_zone(times: pd.DatetimeIndex, *zones: Any) -> pd.DatetimeIndex:
    """Vendors give an exchange's midnights in UTC. These go back to its zone, if that is listed."""
    if is_utc(times) and (stamps(times) % DAY).any():
        for zone in filter(None, (*zones, NEW_YORK)):
            if not (wall_stamps(times.tz_convert(zone)) % DAY).any():
                return times.tz_convert(zone)
    return times


def is_utc(times: pd.DatetimeIndex) -> bool:
    return times.tz is not None and times.tz.utcoffset(None) == pd.Timedelta(0)


def _sessions(times: pd.DatetimeIndex) -> Moments:
    starts = stamps(times)
    if is_utc(times) or _start_whole_days(times):  # UTC is the zone of markets that never close
        return Moments(starts, np.minimum(starts + DAY, np.append(starts[1:], starts[-1:] + DAY)))
    wall = wall_stamps(times)
    dates = wall // DAY * DAY
    midnights = starts - (wall - dates)
    if ((starts - wall >= 4 * HOUR) & (starts - wall <= 8 * HOUR)).all():
        # From Chicago to the Pacific, exchanges keep New York's hours.
        midnights = stamps(pd.to_datetime(dates, unit="us").tz_localize(NEW_YORK))
    return Moments(midnights + SESSION[0], np.maximum(midnights + SESSION[1], starts))


def _start_whole_days(times: pd.DatetimeIndex) -> bool:
    """Days of UTC shown in another zone, or currencies' days from Sunday to Thursday evening."""
    clocks = wall_stamps(times) % DAY
    if not (stamps(times) % DAY).any():
        return bool(clocks.any())
    return bool((clocks >= SESSION[1]).all()) and 6 in (days := times.day_of_week) and 4 not in days


def stamped_at_the_end(times: pd.DatetimeIndex, length: int) -> bool:
    """No week starts on a Friday, and no month after its 24th."""
    if length >= 27 * DAY:
        return bool((times.day[:-1] > 24).all())
    return 4 * DAY <= length <= 8 * DAY and bool(np.mean(times.day_of_week == 4) > 0.5)
