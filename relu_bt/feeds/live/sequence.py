"""Which of the bars that arrive are accepted, and what is reported about the rest."""

from collections import deque
from datetime import timedelta
from statistics import median_low

from relu_bt.feeds.clock import DAY
from relu_bt.feeds.live.bar import Bar
from relu_bt.notes import note

GAP = 1.5  # times the usual spacing; months and daylight saving stay below it
SPACINGS_REMEMBERED = 9


class Sequencer:
    """Closed bars are accepted once each, in rising time. The first version of one is final.

    `spacing` is in microseconds; without it, the recent bars give it. Daily bars are expected
    only on the days of the week that have had one, and `holidays` more may pass unreported.
    """

    def __init__(self, spacing: int | None = None, holidays: int = 0) -> None:
        self.spacing, self.holidays = spacing, holidays
        self.weekdays: set[int] = set()
        self.last: Bar | None = None
        self._forming: Bar | None = None
        self._spacings = None if spacing else deque[int](maxlen=SPACINGS_REMEMBERED)
        self._late = 0

    def accept(self, bar: Bar, quietly: bool = False) -> bool:
        last, forming = self.last, self._forming
        if last and bar.stamp <= last.stamp:
            if bar.closed and not quietly:
                self._refuse(bar, last)
            return False
        if not bar.closed:
            if forming and (bar.stamp < forming.stamp or bar == forming):
                return False
            self._forming = bar
            return True
        if self._late:
            self.report_late()
        if last:
            if not quietly:
                self._report_gap(last, bar, forming)
            self._learn(bar.stamp - last.stamp)
        self.weekdays.add(bar.time.weekday())
        self.last, self._forming = bar, None
        return True

    def report_late(self) -> None:
        """A run of late bars is reported by its first and its count, as a source may resend all."""
        if self._late > 1:
            note(f"Skipped {self._late:,} late or repeated bars in a row.")
        self._late = 0

    def _refuse(self, bar: Bar, last: Bar) -> None:
        if bar.stamp < last.stamp:
            if not self._late:
                note(f"Skipped a late or repeated bar: {bar.time} is before {last.time}.")
            self._late += 1
        elif bar.close != last.close:
            note(f"The bar of {last.time} is final at {last.close}; ignored {bar.close}.")

    def _learn(self, spacing: int) -> None:
        if self._spacings is not None:
            self._spacings.append(spacing)
            if spacing != self.spacing:
                self.spacing = median_low(self._spacings)

    def _report_gap(self, last: Bar, bar: Bar, forming: Bar | None) -> None:
        missing = self._missing(last, bar.stamp - last.stamp)
        if forming and forming.stamp < bar.stamp:
            missing = max(missing, 1)
        if missing:
            bars = "1 bar is" if missing == 1 else f"{missing:,} bars are"
            note(f"There is a gap: {bars} missing between {last.time} and {bar.time}.")

    def _missing(self, last: Bar, elapsed: int) -> int:
        if not self.spacing or elapsed <= GAP * self.spacing:
            return 0
        missing = round(elapsed / self.spacing) - 1
        if round(self.spacing / DAY, 1) != 1:
            return missing
        weeks, rest = divmod(missing, 7)
        days = ((last.time + timedelta(days=day + 1)).weekday() for day in range(rest))
        missing = weeks * len(self.weekdays) + sum(day in self.weekdays for day in days)
        return missing if missing > self.holidays else 0
