"""Which of the bars that arrive are accepted, and what is reported about the rest."""

import math
import time
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from statistics import median_low
from typing import Any

from relu_bt.notes import note
from relu_bt.prices.live_bar import Bar
from relu_bt.times import DAY

GAP = 1.5  # times the usual spacing; months and daylight saving stay below it
LEAP = 10  # times the usual spacing: a bar so much later may be misdated
JUMP = 4  # times the last close, up or down: such a price may be a mistake
RANGE = ("open", "high", "low")
SPACINGS_REMEMBERED = 9
MINUTE = 60_000_000


class Sequencer:
    """Closed bars are accepted once each, in rising time. The first version of one is final.

    `spacing` is in microseconds; without it, the recent bars give it. Daily bars are expected
    only on the days of the week that have had one, and `holidays` more may pass unreported. A night
    between two sessions is a gap only the first time; after that, whole days are counted.
    """

    def __init__(self, spacing: int | None = None, holidays: int = 0) -> None:
        self.spacing, self.holidays = spacing, holidays
        self.label = ""  # that opens each note
        self.checks_clock = False  # for a source that may misdate a bar
        self.checks_prices = False
        self._nights: set[tuple[object, object]] = set()  # the times of day on either side
        self.weekdays: set[int] = set()
        self.last: Bar | None = None
        self._before_leap: Bar | None = None  # if the last bar leapt, the one before
        self._forming: Bar | None = None
        self._doubted: Bar | None = None
        self._spacings = None if spacing else deque[int](maxlen=SPACINGS_REMEMBERED)
        self._late = 0

    def admit(self, bar: Bar, quietly: bool = False) -> Sequence[Bar]:
        """What is accepted now. A doubtful bar waits for the next to confirm it."""
        last, doubted = self.last, self._doubted
        if last and bar.stamp <= last.stamp:
            if bar.closed and not quietly:
                self._refuse(bar, last)
            return ()
        if fault := self._fault(bar, quietly):
            if bar.closed:
                self._note(f"Skipped a bar {fault}: {bar.time}.")
            return ()
        if self.checks_prices:
            bar = self._tamed(bar)
        if not bar.closed:
            forming = self._forming
            is_old = forming and (bar.stamp < forming.stamp or bar == forming)
            if is_old or doubted or self._is_doubtful(bar, quietly):
                return ()
            self._forming = bar
            return (bar,)
        accepted = []
        if doubted and last:
            if bar == doubted:
                return ()
            self._doubted = None
            holds = not self._jumps(doubted) or is_nearer(bar.close, doubted.close, last.close)
            if bar.stamp > doubted.stamp and holds:
                accepted.append(self.accept(doubted, quietly))
            else:
                self._drop(doubted)
        if not self._is_doubtful(bar, quietly):
            return [*accepted, self.accept(bar, quietly)]
        self._doubted = bar
        if self.last and self._jumps(bar):
            self._note(
                f"The close jumps from {self.last.close:g} to {bar.close:g} on {bar.time}. It "
                "counts only if the next bar confirms it."
            )
        return accepted

    def finish(self) -> Sequence[Bar]:
        """At the source's end. A bar that only came after a long gap is believed."""
        self._report_late()
        bar, self._doubted = self._doubted, None
        if bar and self._is_ahead(bar, MINUTE):
            self._drop(bar)
        elif bar and not self._jumps(bar):
            return (self.accept(bar),)
        return ()

    def take_back(self, bar: Bar) -> Bar | None:
        """The last bar, if it leapt ahead and this one shows that it was misdated."""
        before, last = self._before_leap, self.last
        if not (before and last and bar.closed and before.stamp < bar.stamp < last.stamp):
            return None
        self.last, self._before_leap = before, None
        self._nights.discard((before.time.time(), last.time.time()))
        self._drop(last)
        return last

    def accept(self, bar: Bar, quietly: bool = False) -> Bar:
        """Of a closed bar that is later than the last."""
        last, forming = self.last, self._forming
        jumps = last and bar.stamp - last.stamp > GAP * (self.spacing or 0)
        self._before_leap = last if jumps and self._leaps(bar) else None
        if self._late:
            self._report_late()
        if last:
            if (jumps or forming) and not quietly:
                self._report_gap(last, bar, forming)
            if jumps and last.time.date() != bar.time.date():
                self._nights.add((last.time.time(), bar.time.time()))
            self._learn(bar.stamp - last.stamp)
        self.weekdays.add(bar.time.weekday())
        self.last, self._forming = bar, None
        return bar

    def _report_late(self) -> None:
        """A run of late bars is reported by its first and its count, as a source may resend all."""
        if self._late > 1:
            self._note(f"Skipped {self._late:,} late or repeated bars in a row.")
        self._late = 0

    def _refuse(self, bar: Bar, last: Bar) -> None:
        if bar.stamp < last.stamp:
            if not self._late:
                self._note(f"Skipped a late or repeated bar: {bar.time} is before {last.time}.")
            self._late += 1
        elif bar.close != last.close:
            self._note(f"The bar of {last.time} is final at {last.close}; ignored {bar.close}.")

    def _fault(self, bar: Bar, quietly: bool) -> str | None:
        if self.checks_prices and bar.close <= 0:
            return f"that closes at {bar.close:g}"
        follows = self.last and bar.stamp - self.last.stamp <= GAP * (self.spacing or 0)
        # A day allows for a mistaken zone.
        if self.checks_clock and not (follows or quietly) and self._is_ahead(bar, DAY):
            return "that is dated in the future"
        return None

    def _tamed(self, bar: Bar) -> Bar:
        """Without an open, high or low that must be a bad tick: it would set off any stop."""
        prices, close = bar[2:5], bar.close
        if close < JUMP * min(prices) and max(prices) < JUMP * close:
            return bar
        kept: list[float | None] = [bar.open if bar.has_open else None, bar.high, bar.low]
        for place, (name, price) in enumerate(zip(RANGE, prices, strict=True)):
            if is_wild(price, close, self.last.close if self.last else close):
                kept[place] = None
                if bar.closed:
                    self._note(f"Left out the {name} of {price:g} on {bar.time}, as a bad tick.")
        open, high, low = kept
        return Bar.at(bar.time, open, high, low, close, bar.volume, bar.closed, bar.others)

    def _is_doubtful(self, bar: Bar, quietly: bool) -> bool:
        return self._jumps(bar) or (not quietly and self._leaps(bar))

    def _jumps(self, bar: Bar) -> bool:
        last = self.last
        return bool(self.checks_prices and last and not 1 / JUMP < bar.close / last.close < JUMP)

    def _leaps(self, bar: Bar) -> bool:
        """Far past the last bar, and neither a usual night nor the clock explains it."""
        last, spacing = self.last, self.spacing
        if not (self.checks_clock and last and spacing) or bar.stamp - last.stamp <= GAP * spacing:
            return False
        if spacing < DAY / 2 and (last.time.time(), bar.time.time()) in self._nights:
            return False
        if spacing < DAY / 2 and self._is_ahead(bar, MINUTE):
            return True
        is_now = abs(time.time() * 1e6 - bar.stamp) < 3 * spacing + MINUTE
        return bar.stamp - last.stamp > LEAP * spacing and not is_now

    def _is_ahead(self, bar: Bar, margin: int) -> bool:
        """A bar's length allows for one that is named by its end."""
        return bar.stamp > time.time() * 1e6 + margin + (self.spacing or 0)

    def _drop(self, bar: Bar) -> None:
        self._note(f"Left out the bar of {bar.time} at {bar.close:g}, which nothing confirms.")

    def _note(self, text: str) -> None:
        note(self.label + text)

    def _learn(self, spacing: int) -> None:
        if self._spacings is not None:
            self._spacings.append(spacing)
            if spacing != self.spacing:
                self.spacing = median_low(self._spacings)

    def _report_gap(self, last: Bar, bar: Bar, forming: Bar | None) -> None:
        missing, unit = self._missing(last, bar)
        if forming and forming.stamp < bar.stamp and not missing:
            missing, unit = 1, "bar"
        if missing:
            what = f"1 {unit} is" if missing == 1 else f"{missing:,} {unit}s are"
            self._note(f"There is a gap: {what} missing between {last.time} and {bar.time}.")

    def _missing(self, last: Bar, bar: Bar) -> tuple[int, str]:
        elapsed = bar.stamp - last.stamp
        if not self.spacing or elapsed <= GAP * self.spacing:
            return 0, "bar"
        if self.spacing < DAY / 2 and (last.time.time(), bar.time.time()) in self._nights:
            return self._open_days(last, (bar.time.date() - last.time.date()).days - 1), "day"
        missing = round(elapsed / self.spacing) - 1
        is_daily = round(self.spacing / DAY, 1) == 1
        return self._open_days(last, missing) if is_daily else missing, "bar"

    def _open_days(self, last: Bar, count: int) -> int:
        """How many of the `count` days after a bar should have had one."""
        weeks, rest = divmod(count, 7)
        days = ((last.time + timedelta(days=day + 1)).weekday() for day in range(rest))
        missing = weeks * len(self.weekdays) + sum(day in self.weekdays for day in days)
        return missing if missing > self.holidays else 0


def is_wild(price: Any, close: Any, before: Any) -> Any:
    """Whether a price is a jump beyond both its bar's close and the one before. Also of arrays."""
    is_low = (JUMP * price <= close) & (JUMP * price <= before)
    return is_low | ((price >= JUMP * close) & (price >= JUMP * before))


def is_nearer(price: float, one: float, other: float) -> bool:
    """Whether `price` is nearer to `one`, in proportion."""
    return abs(math.log(price / one)) < abs(math.log(price / other))
