"""Timestamps as backtrader wants them."""

from datetime import date, datetime, timedelta, tzinfo
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.kernels.jit import Floats
from relu_bt.times import DAY, instants, usual_gap

EPOCH_ORDINAL = 719_163
# A timeframe, its length in seconds, and the least gap between bars that counts as one.
TIMEFRAMES = (
    (bt.TimeFrame.Years, 365.25 * 86_400, 360 * 86_400),
    (bt.TimeFrame.Months, 30.44 * 86_400, 27 * 86_400),
    (bt.TimeFrame.Weeks, 7 * 86_400, 6 * 86_400),
    (bt.TimeFrame.Days, 86_400, 23 * 3600),
    (bt.TimeFrame.Minutes, 60, 60),
    (bt.TimeFrame.Seconds, 1, 1),
    (bt.TimeFrame.MicroSeconds, 1e-6, 0),
)


def day_numbers(times: pd.DatetimeIndex) -> Floats:
    """`bt.date2num` of each time. Days and their fraction are converted apart, as it does."""
    days, rest = np.divmod(instants(times).astype("datetime64[us]").view(np.int64), DAY)
    return np.asarray((days + EPOCH_ORDINAL) + rest / DAY, dtype=np.float64)


def timestamps(numbers: Floats) -> pd.DatetimeIndex:
    """The times of backtrader's day numbers, to the millisecond, in UTC and without a zone."""
    milliseconds = np.rint((numbers - EPOCH_ORDINAL) * (DAY / 1000))
    return pd.DatetimeIndex(milliseconds.astype("datetime64[ms]"), name="time")


def zone_of(feed: Any) -> Any:
    """Its `tz`, or else that of its DataFrame, which backtrader's PandasData forgets."""
    if feed._tz:
        return getattr(feed._tz, "zone", feed._tz)
    frame = feed.p.dataname
    return getattr(frame.index, "tz", None) if isinstance(frame, pd.DataFrame) else None


def times_on(feed: Any, numbers: Floats) -> pd.DatetimeIndex:
    """The times of day numbers, in the feed's zone."""
    times, zone = timestamps(numbers), zone_of(feed)
    return times.tz_localize("UTC").tz_convert(zone) if zone else times


def timeframe_of(times: pd.DatetimeIndex) -> tuple[int, int]:
    """backtrader's timeframe and compression for the usual gap between these bars."""
    gaps = np.diff(instants(times[:1000])) / np.timedelta64(1, "s")
    gap = usual_gap(gaps) if gaps.size else 86_400
    timeframe, length = next((unit, length) for unit, length, least in TIMEFRAMES if gap >= least)
    return timeframe, max(1, round(gap / length))


class FeedZone(tzinfo):
    """Any time zone, with the `localize` of pytz that backtrader calls."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone

    def __reduce__(self) -> tuple[Any, ...]:
        return FeedZone, (self.zone,)

    def localize(self, time: date) -> datetime:
        if isinstance(time, datetime) and time.tzinfo is not None:
            return time
        local = pd.Timestamp(time).tz_localize(self.zone, True, "shift_forward")
        return local.to_pydatetime()

    def fromutc(self, time: datetime) -> datetime:
        return self.zone.fromutc(time.replace(tzinfo=self.zone))

    def utcoffset(self, time: datetime | None) -> timedelta | None:
        return self.zone.utcoffset(time)

    def dst(self, time: datetime | None) -> timedelta | None:
        return self.zone.dst(time)

    def tzname(self, time: datetime | None) -> str | None:
        return self.zone.tzname(time)
