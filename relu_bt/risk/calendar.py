"""How many bars make a year, read from their timestamps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

YEAR_DAYS = 365.25
SESSION_HOURS = 6.5  # assumed when the bars cover less than one day
STEPS_SAMPLED = 2048
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LONG_BARS = {  # name: (bars a year, least and greatest days between bars)
    "weekly bars": (52, 6, 8),
    "monthly bars": (12, 27, 33),
    "quarterly bars": (4, 87, 95),
    "yearly bars": (1, 360, 370),
}


@dataclass(frozen=True)
class Calendar:
    bars_per_year: float  # NaN when it cannot be told
    basis: str  # how the number came about, or why there is none


def bars_per_year(index: object) -> float:
    """252 for exchange days, 365 for every day, 98,280 for US stock minutes; NaN if undated."""
    return calendar_of(index).bars_per_year


def calendar_of(index: object) -> Calendar:
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if not isinstance(index, pd.DatetimeIndex):
        return Calendar(math.nan, "the bars have no timestamps")
    if not index.is_monotonic_increasing:
        return Calendar(math.nan, "the timestamps are not in order")
    times = (index if index.tz is None else index.tz_localize(None)).to_numpy()
    day = 86_400 * TICKS_A_SECOND[index.unit]
    ticks = times.view(np.int64)
    steps = np.diff(ticks[max(0, (len(ticks) - STEPS_SAMPLED) // 2) :][:STEPS_SAMPLED])
    steps = steps[steps > 0]
    if not steps.size:
        return Calendar(math.nan, "there are fewer than two timestamps")
    step = _median(steps) / day
    if step < 0.9:
        return _intraday(ticks, day, step)
    # Two bars on either side of a weekend are still daily bars.
    if step < 1.5 or (steps.size < 3 and step < 5):
        return _trading_days(ticks // day)
    for name, (count, least, most) in LONG_BARS.items():
        if least <= step <= most:
            return Calendar(float(count), name)
    return Calendar((len(ticks) - 1) * YEAR_DAYS * day / float(np.ptp(ticks)), "the observed rate")


def label_before(labels: "pd.Index[Any]") -> Any:
    """Where the first of a series of returns began: one bar before its label."""
    if not isinstance(labels, pd.DatetimeIndex):
        return labels[0] - 1 if pd.api.types.is_integer_dtype(labels) else "start"
    first = labels[:12]
    if (rate := bars_per_year(first)) in (12, 4, 1):
        return first[0] - pd.DateOffset(months=int(12 / rate))
    return first[0] - ((first[1:] - first[:-1]).min() if len(first) > 1 else pd.Timedelta(days=1))


def _median(values: NDArray[np.int64]) -> int:
    middle = (values.size - 1) // 2
    return int(np.partition(values, middle)[middle])


def _trading_days(days: NDArray[np.int64], round_the_clock: bool = False) -> Calendar:
    """From the days that have bars, counted from 1970-01-01, a Thursday."""
    span = int(days[-1] - days[0]) + 1
    by_weekday = np.bincount((days + 3) % 7, minlength=7).tolist()
    open_weekdays = sum(2 * count > max(by_weekday) for count in by_weekday)
    unbroken_weekend = span == days.size and sum(by_weekday[5:]) > 0
    if open_weekdays == 7 or unbroken_weekend:
        return Calendar(365.0, "every day")
    rate = days.size * YEAR_DAYS / span
    if round_the_clock or (span > 300 and open_weekdays == 5 and rate > 257):
        return Calendar(260.0, "every weekday")
    if span > 300 and open_weekdays != 5:
        return Calendar(float(round(rate)), "the observed trading days")
    return Calendar(252.0, "exchange days")


def _intraday(ticks: NDArray[np.int64], day: int, step: float) -> Calendar:
    days = np.arange(ticks[0] // day, ticks[-1] // day + 2)
    counts = np.diff(np.searchsorted(ticks, days * day))
    days, counts = days[:-1][counts > 0], counts[counts > 0]
    hours_assumed = ""
    if days.size > 1 and np.ptp(ticks) / day < 1.01 * step * (ticks.size - 1):
        per_day = 1 / step  # no pause, even at midnight
    elif days.size > 2:
        per_day = _median(counts[1:-1])  # the first and last days may be partial
    else:
        per_day = int(counts.max())
        if days.size == 1 and per_day * step * 24 < SESSION_HOURS:
            per_day, hours_assumed = SESSION_HOURS / 24 / step, " (assumed)"
    year = _trading_days(days, round_the_clock=per_day * step > 0.9)
    basis = f"{per_day:,.6g} bars a day{hours_assumed}, {year.basis}"
    return Calendar(round(per_day * year.bars_per_year, 6), basis)
