"""Dates as people write them, with one order of day, month and year for the whole table."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.prices.reading.options import Options
from relu_bt.prices.reading.table import RawTable, Rows, quoted
from relu_bt.prices.reading.vocabulary import YEAR_AND_MONTH, date_words

Days = NDArray[np.datetime64]

# Each is tried on a date's words and numbers, joined by single spaces.
CLEAR = "%Y %m %d|%d %b %Y|%b %d %Y|%d %b %y|%b %d %y|%Y %b %d|%Y %m|%m %Y|%b %Y|%Y"
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d %m %Y|%d %m %y", "%m %d %Y|%m %d %y", "%y %m %d"
SWAPPED = (
    "the dates are out of order, but not with days and months swapped up to the 12th, as a "
    "spreadsheet of another country swaps them. Use the original file."
)
SHAPES = {"%Y": "[^ ]{4}", "%y": "[^ ]{2}", "%m": "[^ ]{1,2}", "%d": "[^ ]{1,2}", "%b": "[a-z]{3}"}
ORDERS = {None: (DAY_FIRST, MONTH_FIRST), True: (DAY_FIRST,), False: (MONTH_FIRST,)}


def read_days(
    table: RawTable, days: list[str], day_of: Rows, timed: bool, options: Options
) -> Days:
    """The distinct `days`, NaT where unreadable. `day_of` says which of them each row has."""
    unread = np.full(len(days), "NaT", "M8[us]")
    if date_format := options.get("date_format"):
        return _by_formats(pd.Index(days), date_format, unread, are_words=False)
    sixes = [day for day in days if len(day) == 6 and day.isdigit()]
    # 200102 is a month, unless it has a time of day or is one of a few days with a weekend between.
    gaps = {b - a for a, b in pairwise(sorted(map(int, sixes)))}
    is_daily = timed or (len(gaps) > 1 and max(gaps) < 12)
    is_monthly = not is_daily and all(re.fullmatch(YEAR_AND_MONTH, day) for day in sixes)
    year = r"\d{4}" if is_monthly else r"\d{4}(?=\d{4})|\d\d(?=\d{4}$)"
    packed = re.compile(rf"^\s*({year})(\d\d)(\d\d)?$")
    spaced = (packed.sub(r"\1 \2 \3", day) if day.strip().isdigit() else day for day in days)
    words = pd.Index([date_words(day) for day in spaced], dtype=str)
    clear = _by_formats(words, CLEAR, unread)
    readings = [_by_formats(words, o, clear) for o in ORDERS[options.get("day_first")]]
    best, *others = sorted(readings, key=lambda times: np.isnat(times).sum())
    doubts = [(other, "--day-first or --month-first") for other in others]
    if options.get("day_first") is None:
        # 24-01-15 nearly always reads both ways, but the wrong way scatters the days over years.
        year_first = _by_formats(words, YEAR_FIRST, clear)
        paths = [np.abs(_steps(each)).sum() for each in (year_first, best)]
        is_like_iso = sixes or any(re.fullmatch(r"\d\d-\d\d-\d\d", day) for day in days)
        if paths[0] < paths[1] + 2 * bool(is_like_iso) or np.isnat(best).all():
            is_likelier = bool(sixes) and paths[0] < paths[1] - 2  # leap days apart
            if np.isnat(year_first).sum() < np.isnat(best).sum() + is_likelier:
                return year_first
            doubts.append((year_first, "--day-first or --date-format, such as %y-%m-%d"))
    for other, flags in doubts:
        differs = (best != other) & ~np.isnat(best)
        if np.array_equal(np.isnat(other), np.isnat(best)) and differs.any():
            row = differs[day_of].argmax()
            first, second = (f"{pd.Timestamp(t[day_of[row]]):%d %B %Y}" for t in (best, other))
            cause = f"{quoted(days[day_of[row]])} could be {first} or {second}. Give {flags}."
            raise table.error(cause, row)
    written, steps = np.isnat(clear) & ~np.isnat(best), _steps(best)
    if written.any() and not np.isnat(clear).all() and steps.min() < 0 < steps.max():
        cause = "dates in two forms are out of order, as when a spreadsheet swaps days and months."
        raise table.error(f"{cause} Use the original file.", written[day_of].argmax())
    months = _by_formats(words, "%b %y", best)  # "Jan 16" is a month if "Feb 16" is near it
    return months if (np.abs(_steps(months)) < 100).all() else best


def swapped_day(times: pd.DatetimeIndex) -> int | None:
    """For times out of order: the first whose day and month a spreadsheet has swapped, if it has.

    It can swap only the days up to the 12th, so the order shows once those are swapped back.
    """
    if times.is_monotonic_decreasing or not (days := np.asarray(times.day)).max() > 12:
        return None
    years, months = np.asarray(times.year), np.asarray(times.month)
    written = 372 * years + 31 * months + days
    swapped = np.where(days <= 12, 372 * years + 31 * days + months, written)
    if 2 * np.abs(np.diff(swapped)).sum() >= np.abs(np.diff(written)).sum():
        return None
    return int((swapped != written).argmax())


def _steps(days: Days) -> Rows:
    return np.diff(days[~np.isnat(days)].astype("M8[D]")).astype(np.intp)


def _by_formats(words: "pd.Index[str]", formats: str, known: Days, are_words: bool = True) -> Days:
    """`known`, with its gaps filled by the first of the formats that fits."""
    days = known.copy()
    for form in (form for form in formats.split("|") if np.isnat(days).any()):
        gaps = np.isnat(days)
        if are_words:  # a failure takes several times as long as a date
            gaps &= words.str.fullmatch(" ".join(map(SHAPES.__getitem__, form.split())))
        found = pd.to_datetime(words[gaps], format=form, errors="coerce", cache=False)
        if "%y" in form:  # a price of 1/2/62 is from 1962
            future = found.year > pd.Timestamp.now().year + 1
            found = found.where(~future, found - pd.DateOffset(years=100))
        days[gaps] = found.as_unit("us")
    return days
