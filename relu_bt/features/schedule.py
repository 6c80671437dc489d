"""The calendar of bars, from their stamps on the exchange's wall clock."""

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

FIELDS: dict[str, Callable[[Stamps], NDArray[np.int64]]] = {
    "hour": lambda wall: wall % DAY // HOUR,
    "weekday": lambda wall: (wall - MONDAY) % WEEK // DAY,
    "month": lambda wall: month_numbers(wall) % 12 + 1,
}


def period_numbers(wall: Stamps, period: str) -> NDArray[np.int64]:
    """Equal for the stamps of one period: "D", "W", "M", "Q", "Y", or a length such as "4h"."""
    if period in MONTHS:
        return month_numbers(wall) // MONTHS[period]
    try:
        length = period_seconds(period) * 1_000_000
    except InputError:
        raise InputError(
            f"Unknown period {period!r}. Write D, W, W-SAT, M, Q or Y, or a length such as 4h."
        ) from None
    if period.endswith("M"):
        return month_numbers(wall) // int(period[:-1])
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


def month_numbers(wall: Stamps) -> NDArray[np.int64]:
    return wall.astype("M8[us]").astype("M8[M]").view(np.int64)
