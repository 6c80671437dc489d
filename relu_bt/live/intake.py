"""Which of a source's bars are accepted, and whose each one is."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import pandas as pd

from relu_bt.clock import HOUR, bar_length
from relu_bt.errors import InputError
from relu_bt.live.memory import Memory
from relu_bt.live.plan import Plan
from relu_bt.notes import note
from relu_bt.prices.live_bar import Bar, each_bar
from relu_bt.prices.live_source import INPUT, Source
from relu_bt.prices.sequence import Sequencer
from relu_bt.times import DAY, FEWEST_BARS, bar_seconds, require_bar_length

MOST_SYMBOLS = 10_000
BARS_RECALLED, FEWEST_RECALLED = 1_000, 30  # in all and of each symbol, to know its calendar


class Intake:
    """Each symbol has a `Sequencer` of its own."""

    def __init__(
        self, plan: Plan, source: Source, memory: Memory, on_rename: Callable[[str, str], None]
    ) -> None:
        self._plan, self._source, self._memory, self._on_rename = plan, source, memory, on_rename
        self.sequencers: dict[str, Sequencer] = {}
        self.length = (source.bar_seconds or math.inf) * 1e6  # of a bar: the least gap so far
        self._guessed: str | None = None  # the symbol that a nameless history was taken to be
        self._unchecked = set(plan.rules.columns if plan.rules else ())  # in the first bar
        self._first_stamps: dict[str, list[int]] = {}
        self._noted_nameless, self._gaps = False, 0
        for symbol in memory.symbols:
            self._add(symbol)
        for table in source.tables.values():
            self._learn(table)

    @property
    def has_measured(self) -> bool:
        """Whether `length` comes of enough lines to be more than a night or a weekend."""
        return self._gaps >= FEWEST_BARS

    def recall(self, symbol: str, table: pd.DataFrame) -> None:
        """The journal's bars."""
        sequencer = self.sequencers.get(symbol) or self._add(symbol)
        count = max(FEWEST_RECALLED, BARS_RECALLED // len(self.sequencers))
        for bar in each_bar(table.iloc[-count:]):
            sequencer.accept(bar, quietly=True)
        if not symbol.startswith(INPUT):
            self._learn(table)

    def owner(self, symbol: str) -> str | None:
        """Of a bar whose symbol has no sequencer yet. None if it is nobody's."""
        symbols = self._memory.symbols
        if symbol.startswith(INPUT) and symbol.removeprefix(INPUT) in self._plan.inputs:
            self._add(symbol)
        elif not symbol and symbols:
            if len(symbols) > 1 and not self._noted_nameless:
                self._noted_nameless = True
                note("Lines without a symbol are left out, as the book has several.")
            return None if len(symbols) > 1 else symbols[0]
        elif symbols == [""]:
            self.sequencers[symbol] = self.sequencers.pop("")
            self._guessed = symbol if "" in self._source.tables else None
            self._on_rename("", symbol)
        else:
            self._join(symbol)
        return symbol

    def admit(self, symbol: str, bar: Bar, quietly: bool) -> Sequence[Bar]:
        sequencer = self.sequencers[symbol]
        before, accepted = sequencer.last, sequencer.admit(bar, quietly)
        if accepted:
            self._source.hear(sequencer)
        if accepted and bar.closed and not symbol.startswith(INPUT):
            if before and not self._source.bar_seconds and not self._source.is_ordered:
                self._measure(symbol, [before, *accepted])
            if self._unchecked:
                self._check_columns(bar)
        return accepted

    def _join(self, symbol: str) -> None:
        if self._guessed:
            raise InputError(
                f"The history is of one series, but the lines have {self._guessed} and {symbol}. "
                "Choose one with --symbol, or give a folder with a file for each."
            )
        if len(self._memory.symbols) >= MOST_SYMBOLS:
            raise InputError(f"A book has at most {MOST_SYMBOLS:,} symbols.")
        self._memory.join(symbol)
        self._add(symbol)

    def _add(self, symbol: str) -> Sequencer:
        sequencer = self.sequencers[symbol] = self._source.new_sequencer()
        sequencer.checks_prices = not symbol.startswith(INPUT)
        if len(self.sequencers) > 1:
            for name in (next(iter(self.sequencers)), symbol):
                self.sequencers[name].label = f"{name}: " * bool(name)
        return sequencer

    def _learn(self, table: pd.DataFrame) -> None:
        if len(table) > 1 and not self._source.bar_seconds:
            self.length = min(self.length, bar_length(table.index[-BARS_RECALLED:]))

    def _measure(self, symbol: str, bars: Sequence[Bar]) -> None:
        """Lines without a timeframe show their length only as they come."""
        for earlier, later in pairwise(bars):
            gap = later.stamp - earlier.stamp
            self.length = min(self.length, DAY if abs(gap - DAY) <= HOUR else gap)
            self._gaps += 1
        trained = self._plan.rules and self._plan.rules.bar_seconds
        if (
            trained
            and len(first := self._first_stamps.setdefault(symbol, [bars[0].stamp])) < FEWEST_BARS
        ):
            first.append(bars[-1].stamp)
            seconds = bar_seconds(pd.to_datetime(first, unit="us"), regular_only=True)
            require_bar_length(trained, seconds, self._source.name)

    def _check_columns(self, bar: Bar) -> None:
        for name in self._unchecked:
            if math.isnan(bar.column(name)):
                note(f"The strategy reads {name}, which the bar of {bar.time} lacks.")
        self._unchecked.clear()
