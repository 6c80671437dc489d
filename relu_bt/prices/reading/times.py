"""Times of day, epochs and zones. A bar keeps both its instant and the date that its file gives."""

import re
from contextlib import suppress
from datetime import timedelta, timezone
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from relu_bt.errors import InputError, unknown
from relu_bt.prices.reading.days import read_days
from relu_bt.prices.reading.options import Options
from relu_bt.prices.reading.table import Cells, Mask, RawTable, Roles, as_text, distinct, quoted
from relu_bt.prices.reading.vocabulary import ROUNDED_EPOCH, YEAR_AND_MONTH

_DAY_AND_HOUR = r"^(?P<day>.*?)[-\s\pZT_,]+(?P<hour>\d\d?)$"
_AFTER_HOUR = (
    r"(?i)^(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<offset>(?:Z|UTC|GMT)?\s*(?:(?P<hours>[-+][01]?\d)(?::?(?P<minutes>[0-5]\d))?)?)"
    r"(?P<zone>[a-z]+/[a-z_/]+)?$"
)
_PACKED = rf"{YEAR_AND_MONTH}[0-3]\d[ T]?[0-2]\d([0-5]\d){{1,2}}|20\d\d[01]\d[0-3]\d[0-2]\d"
_LIKELY_ZONES = "America/New_York America/Chicago Europe/London Europe/Berlin Europe/Athens"
_all_zones = cache(available_timezones)


def read_times(table: RawTable, roles: Roles, options: Options, needed: Mask) -> pd.DatetimeIndex:
    """The time of each needed row. The other rows only help to tell days from months."""
    cells, form = table.columns[roles["time"]], options.get("date_format") or ""
    if "clock" in roles:
        cells = _joined(cells, table.columns[roles["clock"]], "%H%M" not in form)
    try:
        times, offsets = _parse(table, cells, options)
    except (ValueError, re.error) as error:
        if isinstance(error, InputError) or not form:
            raise
        raise InputError(f"--date-format {form!r} cannot be used: {error}") from None
    for row in np.flatnonzero(times.isna() & needed):
        if (cell := as_text(cells)[row].as_py()) is None:
            raise table.error("the row has a price and no date.", row)
        if ROUNDED_EPOCH.fullmatch(cell):
            raise table.error(f"a spreadsheet has rounded {cell}. Use the original file.", row)
        cause = f"{quoted(cell)} in {table.label(roles['time'])} is not a date like the others."
        raise table.error(f"{cause} --date-format or --columns time=NAME may settle it.", row)
    times = times if needed.all() else times[needed]
    if offsets is None or (bare := np.isnan(offsets[needed])).all():
        return times
    if bare.any():
        rows = np.flatnonzero(needed)[[bare.argmin(), bare.argmax()]]
        raise table.error("one time has a UTC offset and the other has none.", *sorted(rows))
    return _with_offsets(times, offsets[needed])


def _joined(days: Cells, clocks: Cells, colons: bool) -> Cells:
    days = as_text(days.cast(pa.date32()) if pa.types.is_timestamp(days.type) else days)
    if ":" in str(days.drop_null()[:1].to_pylist()):
        days = pc.replace_substring_regex(days, r"[ T]0?0:00(:00)?$", "")
    if pc.all(pc.ascii_is_decimal(clocks := as_text(clocks))).as_py():  # 93000 is 09:30:00
        latest, digits = pc.max(clocks.cast(pa.float64())).as_py(), pc.max(pc.utf8_length(clocks))
        clocks = pc.utf8_lpad(clocks, 6 if digits.as_py() > 4 else 2 if latest < 24 else 4, "0")
        clocks = _with_colons(pc.utf8_rpad(clocks, 6, "0")) if colons else clocks
    return pc.binary_join_element_wise(days, clocks.fill_null("00:00"), " ")


def _with_colons(digits: Cells) -> Cells:
    return pc.utf8_replace_slice(pc.utf8_replace_slice(digits, -4, -4, ":"), -2, -2, ":")


def _parse(table: RawTable, cells: Cells, options: Options) -> tuple[pd.DatetimeIndex, Any]:
    """The times, NaT where unreadable, and their UTC offsets in minutes if they are text."""
    form = options.get("date_format") or ""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_floating(cells.type):  # whole numbers without an exponent, for their digits
            cells = pc.if_else(pc.is_finite(cells), cells, None).cast(pa.int64())
        elif cells.type in (pa.string(), pa.large_string()) and not form:
            cells[:200].cast(pa.timestamp("us"))  # as Arrow words every failure, try a few
            cells = cells.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(cells.type):
        return pd.DatetimeIndex(cells.to_pandas() if cells.type.tz else np.asarray(cells)), None
    text = as_text(cells)
    if re.search("%[HIXcz]", form):
        local_form, zoned, _ = form.partition("%z")
        written = pd.Index(text.to_pandas())
        times = pd.to_datetime(written, format=form, errors="coerce", utc=bool(zoned))
        if not zoned:
            return times, None
        local = pd.to_datetime(written, format=local_form, errors="coerce", exact=False)
        minutes = (local - times.tz_localize(None)).total_seconds() / 60
        return local.where(times.notna()), np.asarray(minutes)
    head = [] if form else text.drop_null()[:200].to_pylist()

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in head) > len(head)

    if mostly(_PACKED):
        digits = pc.replace_substring(pc.replace_substring(text, " ", ""), "T", "")
        text = pc.utf8_replace_slice(_with_colons(pc.utf8_rpad(digits, 14, "0")), 8, 8, " ")
    elif mostly(rf"(?!\d{{6}}$|{YEAR_AND_MONTH}\d\d$)-?\d{{5,}}([.,]\d+)?|\d\.\d{{9,}}e\+\d+"):
        return _counted(text), None
    return _written(table, text, options)


def _counted(text: Cells) -> pd.DatetimeIndex:
    """Days as a spreadsheet counts them, or seconds to nanoseconds since 1970 in UTC."""
    text = pc.replace_substring(text, ",", ".")
    valid = pc.match_substring_regex(text, r"^-?((0|[1-9]\d{0,18})(\.\d*)?|\d\.\d{9,}e\+[01]?\d)$")
    sizes = np.abs(counts := np.asarray(pc.if_else(valid, text, None).cast(pa.float64())))
    if np.nanmax(sizes, initial=0) < 1e8:
        plausible = (counts > 10_000) & (counts < (pd.Timestamp.now().year - 1897) * 365)
        days = pd.to_datetime(np.where(plausible, counts, np.nan), unit="D", origin="1899-12-30")
        return pd.DatetimeIndex(days.round("s").as_unit("us"))
    # Seconds reach 4e9 in 2096. Binance and others change their unit within a file, but before
    # 2001 the size of one count does not tell its unit.
    per_second = np.array([1, 1e3, 1e6, 1e9])[np.searchsorted([4e9, 4e12, 4e15], sizes)]
    if np.nanmin(counts / per_second) < 1e9:
        per_second = np.quantile(per_second[~np.isnan(sizes)], 0.75, method="higher")
    micros = np.rint(counts * (1e6 / per_second))
    # A count far smaller than its neighbours has lost digits.
    stray = (sizes < 1e8) & (np.count_nonzero(sizes < 1e9) <= 1) | (np.abs(micros) > 6e15)
    return pd.DatetimeIndex(np.where(stray, np.nan, micros).astype("M8[us]"), tz="UTC")


def _written(table: RawTable, text: Cells, options: Options) -> tuple[pd.DatetimeIndex, Any]:
    """Cut at its first colon, a column has few distinct halves, and each is parsed once."""
    if not pc.all(timed := pc.match_substring(text := text.fill_null(""), ":")).as_py():
        text = pc.if_else(timed, text, pc.binary_join_element_wise(text, "0:00", " "))
    halves = pc.split_pattern(text, ":", max_splits=1)
    (front, front_of), (back, back_of) = (distinct(pc.list_element(halves, i)) for i in (0, 1))
    day, hour = pc.extract_regex(front, _DAY_AND_HOUR).flatten()
    back = pc.utf8_lower(pc.utf8_normalize(pc.replace_substring(back, ",", "."), "NFKC"))
    minute, second, half, offset, hours, mins, zone = pc.extract_regex(back, _AFTER_HOUR).flatten()

    def number(part: Cells) -> Any:
        """0 where the part is left out, and NaN where nothing matched."""
        return np.asarray(pc.utf8_lpad(part, 1, "0").cast(pa.float64()))

    days, day_of = distinct(day.fill_null(""))
    day_of, is_timed = day_of[front_of], pc.any(timed).as_py()
    dates = read_days(table, days.to_pylist(), day_of, is_timed, options)[day_of]
    hour = np.where(number(hour) < 24, number(hour), np.nan)[front_of]
    if (twelve := np.isin(np.asarray(half.fill_null("")), ["a", "p"])).any():
        hour = np.where(twelve[back_of], hour % 12 + 12 * (np.asarray(half) == "p")[back_of], hour)
    micros = hour * 3.6e9 + np.rint((number(minute) * 60 + number(second)) * 1e6)[back_of]
    times = pd.DatetimeIndex(dates + micros.astype("m8[us]"))
    if len(named := set(filter(None, zone.to_pylist()))) > 1:
        raise table.error(f"the times are in several zones: {', '.join(sorted(named))}.")
    for name in named:  # as Interactive Brokers writes them
        return in_zone(times, {z.lower(): z for z in _all_zones()}.get(name, name), table), None
    offsets = number(hours) * 60 + np.copysign(number(mins), number(hours))
    zoned = np.asarray(offset.fill_null("")) != ""
    return times, np.where(zoned, offsets, np.nan)[back_of] if zoned.any() else None


def _with_offsets(local: pd.DatetimeIndex, minutes: Any) -> pd.DatetimeIndex:
    """`local` in a zone with these UTC offsets, or else one that keeps its dates, or in UTC."""
    if not len(changes := np.flatnonzero(np.diff(minutes))):
        return local.tz_localize(timezone(timedelta(minutes=minutes[0])))
    instants: pd.DatetimeIndex = (local - minutes.astype("m8[m]")).tz_localize("UTC")
    edges = [changes[0], changes[0] + 1]
    for zone in map(ZoneInfo, [*_LIKELY_ZONES.split(), "Australia/Sydney", *sorted(_all_zones())]):
        fits = all(instants[i].astimezone(zone).replace(tzinfo=None) == local[i] for i in edges)
        if fits and (zoned := instants.tz_convert(zone)).tz_localize(None).equals(local):
            return zoned
    for offset in np.unique(minutes)[::-1]:
        zoned = instants.tz_convert(timezone(timedelta(minutes=offset)))
        if zoned.tz_localize(None).normalize().equals(local.normalize()):
            return zoned
    return instants


def in_zone(times: pd.DatetimeIndex, name: str, table: RawTable) -> pd.DatetimeIndex:
    """Times with a zone are converted. Those without are taken to be in this one."""
    try:
        zone = ZoneInfo(str(name))
    except (LookupError, ValueError, OSError):
        raise unknown("time zone", name, _all_zones()) from None
    if times.tz is not None:
        return times.tz_convert(zone)
    # When clocks go back, the first of two equal times is in summer time.
    in_summer = ~times.duplicated(keep="last" if times[0] > times[-1] else "first")
    zoned = times.tz_localize(zone, ambiguous=in_summer, nonexistent="NaT")
    for skipped in times[zoned.isna()].dropna():
        raise table.error(f"clocks in {name} skipped {skipped}. Check --timezone.")
    return zoned
