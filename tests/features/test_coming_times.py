"""The guess at coming bars, against calendars that pandas makes."""

import numpy as np
import pandas as pd
import pytest

from relu_bt.clock import wall_stamps
from relu_bt.features.coming_times import coming_stamps

DAYS = pd.bdate_range("2023-01-02", "2024-08-30")
HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=x) for day in DAYS for x in (9.5, 10, 11, 12)])


def guessed(past, count):
    wall = wall_stamps(past)
    found = [coming_stamps(wall, ahead + 1, last_only=True)[0] for ahead in range(count)]
    return list(pd.to_datetime(found, unit="us"))


def every(freq):
    return pd.date_range("1990-01-01", periods=60, freq=freq)


@pytest.mark.parametrize(
    "times",
    [
        *map(every, ["ME", "BME", "MS", "BMS", "QE", "BQE", "QS", "YE", "BYE"]),
        *map(every, ["W-FRI", "2W-MON", "D", "B", "3D", "2D"]),
        every("MS") + pd.Timedelta(days=14, hours=16),
        pd.bdate_range("2023-01-01", periods=99, freq="C", weekmask="1111001"),
        pd.date_range("2023-01-01", periods=2_000, freq="h"),
        HOURS,
    ],
    ids=lambda times: times.freqstr,
)
def test_a_regular_calendar_goes_on(times):
    for end in range(len(times) - 21, len(times) - 7):
        assert guessed(times[:end], 7) == list(times[end : end + 7])


def without(times, first, last=None):
    days = times.normalize()
    return times[(days < first) | (days > (last or first))]


@pytest.mark.parametrize("usual", [DAYS, HOURS], ids=["daily", "intraday"])
@pytest.mark.parametrize(
    "odd",
    [
        lambda x: x.union(x[x.normalize() == "2024-05-17"] + pd.Timedelta(days=1)),
        lambda x: without(without(x, "2024-05-13"), "2024-05-20"),
        lambda x: without(x, "2024-04-17", "2024-05-21"),
        lambda x: without(x, "2024-01-03", "2024-05-21"),
    ],
    ids=["a Saturday", "two holidays", "a halt", "a long halt"],
)
def test_an_odd_week_sets_no_pattern(usual, odd):
    for end in ("2024-05-23", "2024-05-25", "2024-06-01"):
        past = odd(usual)
        assert guessed(past[past < end], 24) == list(usual[usual >= end][:24])


def test_a_week_stamped_on_thursday_for_a_holiday_is_one_week():
    weeks = pd.date_range("2023-01-06", "2024-05-31", freq="W-FRI")
    odd = weeks.where(weeks != "2024-03-29", pd.Timestamp("2024-03-28"))
    for end in ("2024-03-29", "2024-04-05"):
        assert guessed(odd[odd <= end], 3) == list(weeks[weeks > end][:3])


def test_midnights_in_utc_give_one_bar_a_day_after_the_clocks_change():
    days = DAYS.tz_localize("America/New_York").tz_convert("UTC").tz_localize(None)
    assert guessed(days[days < "2024-03-16"], 10) == list(days[days > "2024-03-16"][:10])


def in_utc(times, zone):
    return times.tz_localize(zone).tz_convert("UTC").tz_localize(None)


ROUND_THE_CLOCK = DAYS.repeat(24) + pd.to_timedelta(np.tile(np.arange(-7, 17), len(DAYS)), "h")


@pytest.mark.parametrize(
    ("local", "zone", "change"),
    [
        (HOURS, "America/New_York", "2024-03-10"),
        (HOURS, "America/Chicago", "2023-11-05"),
        (HOURS, "Europe/Berlin", "2024-03-31"),
        (HOURS, "Australia/Sydney", "2024-04-07"),
        (ROUND_THE_CLOCK, "America/New_York", "2024-03-10"),
        (ROUND_THE_CLOCK, "America/New_York", "2023-11-05"),
    ],
    ids=lambda x: x if isinstance(x, str) else len(x),
)
def test_hours_in_utc_follow_the_clocks_from_the_first_bar_after_a_change(local, zone, change):
    wall = wall_stamps(in_utc(local, zone))
    weeks = (local > change) & (local < pd.Timestamp(change) + pd.Timedelta(days=20))
    rows = np.flatnonzero(weeks)
    for ahead in (1, 6):
        assert (coming_stamps(wall, ahead)[rows] == wall[rows + ahead]).all()


def test_a_session_that_starts_an_hour_late_is_no_change_of_clocks():
    hours = DAYS.repeat(4) + pd.to_timedelta(np.tile([9, 10, 11, 12], len(DAYS)), "h")
    past = hours[hours < "2024-06-13"].drop(pd.Timestamp("2024-06-12 09:00"))
    assert guessed(past, 4) == list(hours[hours > "2024-06-13"][:4])


@pytest.mark.parametrize(
    "times",
    [DAYS, HOURS, every("BME"), in_utc(ROUND_THE_CLOCK, "America/New_York")],
    ids=len,
)
def test_a_guess_reads_no_later_bar_and_none_that_a_stream_forgets(times):
    rng = np.random.default_rng(0)
    kept = (rng.random(len(times)) < 0.8) & (np.arange(len(times)) // 150 % 4 != 1)
    wall = wall_stamps(times[kept])
    for ahead in (1, 3):
        each = coming_stamps(wall, ahead)
        assert (each > wall).all()
        for row in rng.integers(len(wall), size=60):
            assert coming_stamps(wall[: row + 1], ahead, last_only=True) == each[row]
