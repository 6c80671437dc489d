import pandas as pd
import pytest

from relu_bt.sight import latest_known


def days(zone=None, count=10):
    return pd.bdate_range("2024-03-04", periods=count, tz=zone)


@pytest.mark.parametrize(
    ("source", "at", "behind"),
    [
        (days(), days(), 0),
        (days() + pd.Timedelta("16h"), days(), 0),
        (days("Asia/Tokyo"), days("America/New_York"), 0),
        (days("America/New_York"), days("Asia/Tokyo"), 1),
        (days("America/Chicago"), days("America/New_York"), 0),
        (days("UTC"), days("America/New_York"), 1),
        (days("Asia/Tokyo").tz_convert("UTC"), days("Asia/Tokyo"), 0),
        (days("America/New_York").tz_convert("UTC"), days("Europe/London"), 1),
    ],
)
def test_a_later_exchange_is_not_seen_on_the_same_date(source, at, behind):
    assert latest_known(source, at).tolist() == [bar - behind for bar in range(10)]


def test_a_long_bar_is_known_only_once_it_has_ended():
    minutes = pd.date_range("2024-01-01", periods=480, freq="min")
    hours = pd.date_range("2024-01-01", periods=8, freq="4h")
    assert latest_known(hours, minutes)[[238, 239, 478, 479]].tolist() == [-1, 0, 0, 1]


@pytest.mark.parametrize(
    ("freq", "first_seen"),
    [("W-MON", "2024-01-08"), ("W-FRI", "2024-01-05"), ("MS", "2024-02-01"), ("ME", "2024-01-31")],
)
def test_weeks_and_months_are_stamped_at_either_end(freq, first_seen):
    daily = pd.bdate_range("2024-01-01", periods=60)
    known = latest_known(pd.date_range("2024-01-01", periods=8, freq=freq), daily)
    assert daily[known >= 0][0] == pd.Timestamp(first_seen)
