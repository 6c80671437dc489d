"""Bars that come one symbol at a time, gathered into the rows of a backtest."""

import math
import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from relu_bt.prices.live_bar import Bar
from relu_bt.prices.market import LONGEST_ABSENCE
from relu_bt.times import DAY

DELISTED_AFTER_BARS = 3
SAME_ROW = 0.9  # of a bar's length, within which stamps that differ share a row


@dataclass(slots=True, eq=False)
class Arrival:
    symbol: str
    bar: Bar
    is_shown: bool = True  # or else it only warms up
    is_new: bool = True  # or else the journal has it
    is_latest: bool = False  # no later bar of its symbol was at hand
    values: list[float] | None = None  # of the strategy's features, once it is decided


@dataclass(slots=True, eq=False)
class Row:
    start: int
    since: float
    arrivals: dict[str, Arrival] = field(default_factory=dict)

    @property
    def first_bar(self) -> Bar:
        return min([each.bar for each in self.arrivals.values()], key=attrgetter("stamp"))


class WaitingRows:
    """The rows that the account has yet to trade, oldest first."""

    def __init__(self) -> None:
        self.waiting: list[Row] = []
        self.undecided: defaultdict[str, deque[Arrival]] = defaultdict(deque)
        self.length = math.inf  # of a bar, in microseconds: the least gap that any symbol has had
        self.latest: dict[str, int] = {}  # the start of each symbol's last row
        self.last_added = -math.inf  # the start of the row that last got a bar
        self.traded: Row | None = None  # the last

    def add(self, arrival: Arrival) -> Row:
        """Its row. One that is no later than `traded` is too late."""
        bar, symbol = arrival.bar, arrival.symbol
        start, reach = bar.stamp, SAME_ROW * self.length if self.length < math.inf else 0.0
        if is_daily(self.length):
            start, reach = bar.wall // DAY * DAY, 0.0
        rows, place = self.waiting, 0
        after = self.latest.get(symbol, -math.inf)  # a row holds one bar of each symbol
        if rows:
            place = bisect_left(rows, max(start - reach, after + 1), key=attrgetter("start"))
        if place < len(rows) and rows[place].start <= start + reach:
            row = rows[place]
        else:
            last = self.traded
            if last and abs(last.start - start) <= reach and symbol not in last.arrivals:
                start = last.start
            row = Row(int(max(start, after + 1)), time.monotonic())
            rows.insert(place, row)
        row.arrivals[symbol] = arrival
        self.latest[symbol] = self.last_added = row.start
        self.undecided[symbol].append(arrival)
        return row

    def awaits(self, symbols: Sequence[str]) -> bool:
        """Whether any may yet bring a bar for the first row."""
        row = self.waiting[0]
        if len(row.arrivals) == len(symbols):
            return False
        # Asked after every bar, and symbols mostly come in their order.
        return any(self.latest.get(name, -math.inf) < row.start for name in reversed(symbols))

    def pop(self) -> Row:
        self.traded = self.waiting.pop(0)
        return self.traded


def is_daily(length: float) -> bool:
    return 0.9 * DAY < length < 1.5 * DAY


def delisted(last_stamps: Mapping[str, int], length: float) -> dict[str, int]:
    """The symbols that the others have left far behind, with the stamp of their last bar."""
    allowed = max(LONGEST_ABSENCE, DELISTED_AFTER_BARS * length)
    limit = max(last_stamps.values(), default=0) - allowed
    return {symbol: stamp for symbol, stamp in last_stamps.items() if stamp < limit}
