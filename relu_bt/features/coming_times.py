"""A guess at when the coming bars come, from the stamps so far on the exchange's wall clock.

Bars keep their usual times of the week, or their place in the month. So a guess passes over nights
and weekends, but not over holidays. No one odd session, holiday or halt changes it.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.clock import HOUR, NEW_YORK, NIGHT, Stamps, wall_stamps
from relu_bt.features.schedule import FIELDS, MONDAY, WEEK, month_numbers
from relu_bt.times import DAY

# A time is usual if it has had a bar in so many of the last so many weeks that had any. Hours
# shift with the seasons, so bars within a day look back less far.
DAILY_VOTES, DAILY_WEEKS = 3, 12
INTRADAY_VOTES, INTRADAY_WEEKS = 2, 4
RECENT_GAPS = 5  # that show the length of a bar
RECENT_MONTHS = 36  # monthly or longer bars, that show whether they keep to business days
SUMMER_ZONES = (NEW_YORK, "Europe/London", "Australia/Sydney")
NEVER = np.iinfo(np.int64).max


def coming_stamps(wall: Stamps, ahead: int = 1, last_only: bool = False) -> Stamps:
    """For each bar, from it and earlier ones: the stamp of the bar `ahead` bars on."""
    return next(islice(guesses(wall, last_only), ahead - 1, None))


def first_read(wall: "Stamps | array[int]") -> int:
    """The first of the stamps that a guess from the last one needs."""
    first = len(wall) - 1
    for _ in range(INTRADAY_WEEKS + 2):
        first = max(bisect_left(wall, wall[first] - (wall[first] - MONDAY) % WEEK) - 1, 0)
    return max(min(first, len(wall) - 7 * (DAILY_WEEKS + 2)), 0)


def guesses(wall: Stamps, last_only: bool = False) -> Iterator[Stamps]:
    """`coming_stamps` one bar ahead, then two, and so on."""
    wall = wall[first_read(wall) :] if last_only else wall
    rows = np.arange(len(wall))[-1 if last_only else 0 :]
    gaps = -np.diff(_before(wall, rows, RECENT_GAPS + 1), axis=0)
    length = np.where(gaps > 0, gaps, NEVER).min(axis=0)
    length[length == NEVER] = DAY
    # Bars of several days each, one after the other, take no heed of the week.
    steady = (length > WEEK + DAY) | (length > 1.5 * DAY) & (gaps == length).all(axis=0)
    monthly, by_week = length >= 27 * DAY, _Weeks(wall, rows, length)
    guess = wall[rows]
    while True:
        usual = by_week.after(guess)
        following = np.where(steady | (usual == NEVER), guess + length, usual)
        if monthly.any():
            recent = _before(wall, rows[monthly], RECENT_MONTHS)
            following[monthly] = _months_later(guess[monthly], length[monthly], recent)
        yield (guess := following)


def _before(wall: Stamps, rows: NDArray[np.intp], count: int) -> Stamps:
    """[bars back, row]. The first stands in for those before it."""
    return np.take(wall, (rows - np.arange(count)[:, None]).clip(0))


class _Weeks:
    """The last weeks with any bars before each row's own. Its tables are [weeks back, row]."""

    def __init__(self, wall: Stamps, rows: NDArray[np.intp], length: Stamps) -> None:
        self._wall, self._rows, self._daily = wall, rows, length > 0.9 * DAY
        # A daily stamp may shift by an hour, and a weekly one by a holiday.
        self._leeway = np.where(self._daily, length // 2, 0)
        numbers = (wall - MONDAY) // WEEK
        weeks = numbers[np.append(True, numbers[1:] != numbers[:-1])]
        wanted = np.where(self._daily, DAILY_WEEKS, INTRADAY_WEEKS)
        back = np.arange(1, wanted.max() + 1)[:, None]
        places = weeks.searchsorted(numbers[rows]) - back
        self._weeks, self._counts = weeks[places.clip(0)], (places >= 0) & (back <= wanted)
        self._later = (
            _clock_changes(wall, rows, (numbers[rows] - self._weeks) * WEEK) * ~self._daily
        )

    def after(self, guess: Stamps) -> Stamps:
        """The next usual time, or NEVER if no week shows one."""
        wall, start = self._wall, guess + self._leeway
        shifts = ((start - MONDAY) // WEEK - self._weeks) * WEEK + self._later
        then = start - shifts
        found = wall[np.minimum(wall.searchsorted(then, "right"), self._rows)]
        seen = self._counts & (then >= wall[0]) & (found > then) & (found - then <= WEEK + DAY)
        times = np.sort(np.where(seen, found + shifts, NEVER), axis=0)
        # With fewer weeks to go by, fewer must agree.
        weeks = np.count_nonzero(seen, axis=0)
        votes = np.where(weeks >= INTRADAY_WEEKS, INTRADAY_VOTES, 1)
        votes[weeks >= DAILY_WEEKS] = DAILY_VOTES
        usual = times[votes - 1, np.arange(len(guess))]
        days = (np.where(weeks > 0, usual, guess) - guess + DAY // 2) // DAY
        return np.where(self._daily & (weeks > 0), guess + days * DAY, usual)


def _clock_changes(wall: Stamps, rows: NDArray[np.intp], ago: Stamps) -> Stamps:
    """How much later each row's session began than the one so long `ago`, if summer time did it.

    It does for an exchange whose bars are stamped in UTC, and for UTC's bars on a local clock.
    """
    later, begins = np.zeros_like(ago), wall[1:][np.diff(wall) > NIGHT]
    if not len(begins):
        return later
    latest = np.broadcast_to(begins[begins.searchsorted(wall[rows], "right") - 1], ago.shape)
    then, age = latest - ago, wall[rows] - latest

    def began(times: Stamps) -> NDArray[np.bool_]:
        return np.asarray(np.take(begins, begins.searchsorted(times), mode="clip") == times)

    has_moved = (age >= 0) & (age < WEEK) & ~began(then)
    for hour in (HOUR, -HOUR):
        if (moved := has_moved & began(then - hour)).any():
            changes = [_offsets(then[moved], x) - _offsets(latest[moved], x) for x in SUMMER_ZONES]
            later[moved] += hour * np.any(changes, axis=0)
    return later


def _offsets(moments: Stamps, zone: str) -> Stamps:
    return wall_stamps(pd.to_datetime(moments, unit="us", utc=True).tz_convert(zone)) - moments


def _months_later(guess: Stamps, length: Stamps, recent: Stamps) -> Stamps:
    """On a month's first or last day, or business day, as the `recent` bars; else on their day."""
    months = month_numbers(guess) + np.rint(length / DAY / 30.44).astype(int)
    first, following = ((months + i).astype("M8[M]").astype("M8[D]") for i in (0, 1))
    days = recent // DAY - month_numbers(recent).astype("M8[M]").astype("M8[D]").view(np.int64)
    at_end = days.min(axis=0) >= 24
    last = following - np.timedelta64(1, "D")
    day = np.where(at_end, last, np.minimum(first + days.min(axis=0).astype("m8[D]"), last))
    business = np.where(at_end, *(np.busday_offset(day, 0, x) for x in ("backward", "forward")))
    day = np.where((FIELDS["weekday"](recent) < 5).all(axis=0), business, day)
    return np.asarray(day.view(np.int64) * DAY + guess % DAY)


class LiveCalendar:
    """It remembers the last weeks' rows, by the wall clock."""

    def __init__(self, walls: list[int]) -> None:
        self.walls = array("q", walls)
        self._guess = 0, 0
        forget_unread(self.walls)

    def add(self, wall: int) -> None:
        self.walls.append(wall)
        forget_unread(self.walls)

    def before(self, wall: int) -> Stamps:
        """The rows up to one at `wall`, which may be yet to come."""
        return np.append(np.array(self.walls[: bisect_left(self.walls, wall)], np.int64), wall)

    def following(self, wall: int) -> int:
        """A guess at the row after the one at `wall`."""
        if self._guess[0] != wall:
            self._guess = wall, int(coming_stamps(self.before(wall), last_only=True)[0])
        return self._guess[1]


def forget_unread(walls: "array[int]") -> None:
    """Half or more at a time, so that it costs little for each."""
    if walls and 2 * (first := first_read(walls)) > len(walls):
        del walls[:first]
