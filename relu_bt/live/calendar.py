"""What the times of a row's bars mean to the account: periods, interest, and who trades first."""

from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from functools import lru_cache

import pandas as pd

from relu_bt.clock import Stamps
from relu_bt.features.coming_times import LiveCalendar
from relu_bt.kernels.jit import Floats
from relu_bt.live.rows import is_daily
from relu_bt.prices.live_bar import Bar
from relu_bt.prices.timeline import Rows, moments_of
from relu_bt.times import DAY
from relu_bt.trading.account import Account
from relu_bt.trading.rehearsal import ComingRows
from relu_bt.trading.rules import Rules, periods_of


class BookClock:
    """The times of a book's rows so far, and what follows from them and a new bar's."""

    def __init__(self, rules: Rules, account: Account, symbols: int, seconds: float | None) -> None:
        self._rules, self._account, self._rows = rules, account, LiveCalendar([])
        self._has_rates = bool(account.has_rates)
        # Of each symbol, where its days may differ from the book's.
        self._own = [LiveCalendar([]) for _ in range(symbols) if rules.rebalance and symbols > 1]
        self._first_period: int | None = None
        self.zone: tzinfo | None = None  # in which periods end, unless bars go by their dates
        self.goes_by_date = seconds is None or is_daily(seconds * 1e6)

    def prime(self, walls: Stamps, rows: Mapping[int, Rows]) -> None:
        """From past rows, and those among them of each symbol."""
        self._rows = LiveCalendar(walls.tolist())
        for asset, own in rows.items() if self._own else ():
            self._own[asset] = LiveCalendar(walls[own[own < len(walls)]].tolist())

    def add(self, bar: Bar, assets: Iterable[int]) -> None:
        if self._rules.rebalance or self._has_rates:
            self._rows.add(wall := self.wall(bar))
            for asset in assets if self._own else ():
                self._own[asset].add(wall)

    def wall(self, bar: Bar) -> int:
        if self.zone is None or self.goes_by_date:
            return bar.wall
        return bar._replace(time=bar.time.astimezone(self.zone)).wall

    def period(self, wall: int) -> int:
        """0 without rebalancing."""
        return _period(wall // DAY, self._rules.rebalance) if self._rules.rebalance else 0

    def periods(self, bar: Bar, following: Bar | None) -> tuple[int, int]:
        """Of its row and of the next, which is a guess unless that has come."""
        wall = self.wall(bar)
        coming = self.wall(following) if following else self._rows.following(wall)
        return self.period(wall), self.period(coming)

    def start_at(self, wall: int) -> None:
        self._first_period = self.period(wall) if self._rules.rebalance else None

    def is_in_first_period(self, bar: Bar | None = None) -> bool:
        """A bar, or else the last row. A run that rebalances starts at that period's last close."""
        if self._first_period is None:
            return False
        return self.period(self.wall(bar) if bar else self._rows.walls[-1]) == self._first_period

    def interest(self, bar: Bar) -> Floats:
        """Since the last row, as `Quotes.rates` has it."""
        return _interest(self._account, self._rows.walls[-1] // DAY, self.wall(bar) // DAY)

    def coming_rows(self, asset: int, last: Bar) -> ComingRows:
        if not self._rules.rebalance:
            return ComingRows()
        wall = self.wall(last)
        joint = self._rows.before(max([wall, *self._rows.walls[-1:]]))
        own = self._own[asset].before(wall) if self._own else None
        return ComingRows.after(joint, self._rules, self._account, own)


@lru_cache(maxsize=64)
def _period(day: int, rebalance: str) -> int:
    return int(periods_of(pd.to_datetime([day], unit="D"), rebalance)[0])


@lru_cache(maxsize=64)
def _interest(account: Account, day: int, later_day: int) -> Floats:
    return account.accruals(pd.to_datetime([day, later_day], unit="D"))[:, 1:]


@lru_cache(maxsize=256)
def moments(time: datetime, zone: object, length: int) -> tuple[int, int]:
    """Of a bar's open and close. The `zone` tells equal instants apart, for the cache."""
    opens, closes = moments_of(pd.DatetimeIndex([time]), length)
    return int(opens[0]), int(closes[0])
