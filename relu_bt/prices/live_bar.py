"""One bar, as the live feeds pass it on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import NamedTuple, Self

import pandas as pd

from relu_bt.clock import stamps
from relu_bt.prices.market import traded_columns

PRICES = ("open", "high", "low", "close", "volume")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
ROWS_AT_ONCE = 512


class Bar(NamedTuple):
    stamp: int  # microseconds since 1970, in UTC
    time: datetime  # as the source gave it
    open: float
    high: float
    low: float
    close: float
    volume: float
    closed: bool = True
    has_open: bool = True  # or else its close stands in
    others: Mapping[str, float] | None = None  # the further columns that a strategy reads

    @classmethod
    def at(
        cls,
        time: datetime,
        open: float | None,
        high: float | None,
        low: float | None,
        close: float,
        volume: float | None,
        closed: bool = True,
        others: Mapping[str, float] | None = None,
    ) -> Self:
        """Absent prices are filled in as `traded_columns` does. A time with no zone is UTC."""
        has_open, open = open is not None, close if open is None else open
        return cls(
            ((time if time.tzinfo else time.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND,
            time,
            open,
            max(open, close) if high is None else high,
            min(open, close) if low is None else low,
            close,
            math.nan if volume is None else volume,  # one object, so that equal bars compare equal
            closed,
            has_open,
            others,
        )

    @property
    def wall(self) -> int:
        """The stamp as the clock on the exchange's wall shows it."""
        offset = self.time.utcoffset()
        return self.stamp + offset // MICROSECOND if offset else self.stamp

    def is_halt_after(self, last: "Bar | None") -> bool:
        """Nothing but the last close. As in a backtest, that counts among bars that have opens."""
        repeats = last is not None and last.close == self.close
        return repeats and not (self.has_open or self.volume > 0)

    def column(self, name: str) -> float:
        return getattr(self, name) if name in PRICES else (self.others or {}).get(name, math.nan)


def each_bar(table: pd.DataFrame, others: Sequence[str] = ()) -> Iterator[Bar]:
    """The rows of a table that `read_bars` gave, with these of its further columns."""
    if not len(table):
        return
    times, columns = pd.DatetimeIndex(table.index), traded_columns(table)
    numbers = [stamps(times), *(columns[name] for name in PRICES), table["open"].notna().to_numpy()]
    for start in range(0, len(table), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        stamp, open, high, low, close, volume, has_open = (x[part].tolist() for x in numbers)
        rows = zip(*(columns[name][part].tolist() for name in others), strict=True)
        further = (dict(zip(others, row, strict=True)) for row in rows) if others else repeat(None)
        prices, time = (open, high, low, close, volume), times[part].to_pydatetime()
        yield from map(Bar, stamp, time, *prices, repeat(True), has_open, further)
