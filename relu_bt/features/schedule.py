"""The calendar of bars, from their stamps on the exchange's wall clock."""

from array import array
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from relu_bt.clock import HOUR, Stamps
from relu_bt.errors import InputError
from relu_bt.notes import note_once
from relu_bt.times import DAY, seconds_of

WEEK = 7 * DAY
MONDAY = 4 * DAY  # the first after 1970-01-01
# As in pandas, a week may name its last day. So many days after a Monday it starts.
WEEKS = {"W": 0} | {
    f"W-{day}": i for i, day in enumerate(["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"])
}
MONTHS = {"M": 1, "Q": 3, "Y": 12}
RECENT_WEEKS, RECENT_GAPS = 3, 5  # that a guess at the coming stamps reads
RECENT_ROWS = 20  # that a LiveCalendar keeps, however long they are

FIELDS: dict[str, Callable[[Stamps], NDArray[np.int64]]] = {
    "hour": lambda wall: wall % DAY // HOUR,
    "weekday": lambda wall: (wall - MONDAY) % WEEK // DAY,
    "month": lambda wall: _months(wall) % 12 + 1,
}


def period_numbers(wall: Stamps, period: str) -> NDArray[np.int64]:
    """Equal for the stamps of one period: "D", "W", "M", "Q", "Y", or a length such as "4h"."""
    if period in MONTHS:
        return _months(wall) // MONTHS[period]
    try:
        length = period_seconds(period) * 1_000_000
    except InputError:
        raise InputError(
            f"Unknown period {period!r}. Write D, W, W-SAT, M, Q or Y, or a length such as 4h."
        ) from None
    if period.endswith("M"):
        return _months(wall) // int(period[:-1])
    return (wall - MONDAY - WEEKS.get(period, 0) * DAY) // length


def period_seconds(period: str) -> int:
    """About how long a period is."""
    if period in MONTHS:
        return seconds_of(f"{MONTHS[period]}M")
    return seconds_of("1w" if period in WEEKS else "1d" if period == "D" else period)


def note_split_weeks(wall: Stamps, period: str | None) -> None:
    """On some exchanges, and for currencies and futures, the week starts on Sunday."""
    if period == "W":
        days = np.bincount(FIELDS["weekday"](wall), minlength=7)
        if days[6] and not days[5]:
            note_once(
                "These bars have Sundays but no Saturdays, and a week W starts on Monday. "
                "For one that starts on Sunday, write W-SAT."
            )


def coming_stamps(wall: Stamps, ahead: int = 1, last_only: bool = False) -> Stamps:
    """For each bar, a guess from it and earlier ones at the stamp of the bar `ahead` bars on.

    The bars keep their times of the week, as any of the last three shows them. So a guess passes
    over nights and weekends, but not over holidays.
    """
    rows = np.arange(len(wall))[-1 if last_only else 0 :]
    now = guess = wall[rows]
    shortest = np.full(len(rows), np.iinfo(np.int64).max)
    for back in range(RECENT_GAPS):
        gaps = wall[(rows - back).clip(0)] - wall[(rows - back - 1).clip(0)]
        shortest = np.where(gaps > 0, np.minimum(gaps, shortest), shortest)
    shortest[shortest == np.iinfo(np.int64).max] = DAY
    for _ in range(ahead):
        soonest = np.full(len(rows), np.iinfo(np.int64).max)
        for weeks in range(1, RECENT_WEEKS + 1):
            shift = ((guess - now) // WEEK + weeks) * WEEK
            after = np.minimum(wall.searchsorted(guess - shift, "right"), rows)
            seen = (guess - shift >= wall[0]) & (wall[after] + shift > guess)
            soonest = np.where(seen, np.minimum(soonest, wall[after] + shift), soonest)
        steady = (soonest == np.iinfo(np.int64).max) | (shortest > WEEK)
        months = (_months(guess) + np.rint(shortest / DAY / 30.44).astype(int)).astype("M8[M]")
        guess = np.where(steady, guess + shortest, soonest)
        guess = np.where(shortest >= 27 * DAY, months.astype("M8[us]").view(np.int64), guess)
    return guess


class LiveCalendar:
    """It remembers the last weeks' rows, by the wall clock."""

    def __init__(self, walls: list[int]) -> None:
        self.walls = array("q", walls)
        self._guess = 0, 0
        self._forget()

    def add(self, wall: int) -> None:
        self.walls.append(wall)
        self._forget()

    def before(self, wall: int) -> Stamps:
        """The rows up to one at `wall`, which may be yet to come."""
        return np.append(np.array(self.walls[: bisect_left(self.walls, wall)], np.int64), wall)

    def following(self, wall: int) -> int:
        """A guess at the row after the one at `wall`."""
        if self._guess[0] != wall:
            self._guess = wall, int(coming_stamps(self.before(wall), last_only=True)[0])
        return self._guess[1]

    def _forget(self) -> None:
        walls, half = self.walls, len(self.walls) // 2
        while half > RECENT_ROWS and walls[-1] - walls[half] > (RECENT_WEEKS + 1) * WEEK:
            del walls[:half]
            half = len(walls) // 2


def _months(wall: Stamps) -> NDArray[np.int64]:
    return wall.astype("M8[us]").astype("M8[M]").view(np.int64)
