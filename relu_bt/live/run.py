"""A live run: it takes a source's bars, trades them row by row, and says what came of each.

The account is always that of a backtest over the journal. Whatever changes the past, be it a late
bar, a correction, a new symbol or another parameter, is met by starting afresh from the journal.
"""

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence

from relu_bt.clock import stamps
from relu_bt.live import calendar
from relu_bt.live.herald import Herald
from relu_bt.live.intake import Intake
from relu_bt.live.journal import Journal
from relu_bt.live.lookout import Lookout
from relu_bt.live.memory import Memory
from relu_bt.live.plain_trader import PlainTrader
from relu_bt.live.plan import Plan
from relu_bt.live.rows import Arrival, Row, WaitingRows, delisted, is_daily
from relu_bt.live.start import start
from relu_bt.live.trader import Trader
from relu_bt.live.update import Update
from relu_bt.live.wording import named
from relu_bt.notes import note
from relu_bt.prices.live_bar import Bar
from relu_bt.prices.live_source import INPUT, Batch, Source, Status
from relu_bt.times import DAY, time_text

TICK = 0.1  # seconds that it waits for a bar before it looks up
MOST_PROVED = 10_000  # bars of a book to catch up on, past which only the last row is proved


class LiveRun:
    def __init__(
        self,
        plan: Plan,
        source: Source,
        output: Callable[[Update], None],
        journal: Journal,
        memory: Memory,
        herald: Herald,
        lookout: Lookout | None,
        wait: float,
    ) -> None:
        self._plan, self._source, self._output, self._journal = plan, source, output, journal
        self._memory, self._herald, self._lookout, self._wait = memory, herald, lookout, wait
        self._intake, self._rows = Intake(plan, source, memory, self._rename), WaitingRows()
        self.trader: Trader | PlainTrader | None = None
        self._afresh_from: float | None = math.inf  # a stamp, while a fresh start is due
        self._length = math.inf  # of a bar, as the trader knows it
        self._astray_at = -math.inf
        self._ends: dict[str, int] = {}
        self._redone_to = -math.inf  # the start of the last row that a fresh start trades again
        self._awaited: list[str] = []
        self._late: list[str] = []  # that the last partial row went on without
        self._forming: dict[str, Bar] = {}
        self._unshown: dict[str, Bar] = {}  # forming bars
        self._expected: dict[str, Update] = {}  # the journal's last lines, until they are checked
        self._is_behind, self._warm_bars, self._has_begun = True, 0, False
        self._proves_all, self._has_past = True, bool(memory.seen.keys() & set(memory.symbols))
        self._live_inputs = [x for x in (INPUT + y for y in plan.inputs) if x not in memory.files]

    def follow(self) -> None:
        """Until the source ends or is interrupted."""
        source = self._source
        self._resume()
        while not source.ended:
            message = source.receive(TICK)
            if isinstance(message, Batch):
                self._take(message)
            elif message is None and not source.can_resend:
                self._is_behind = False
            if not isinstance(message, Status) and not source.interrupted:
                self._advance()
                for symbol, bar in list(self._unshown.items()):
                    self._show_forming(symbol, bar)
                self._tell()
        if not source.interrupted:
            for symbol, sequencer in list(self._intake.sequencers.items()):
                for bar in sequencer.finish():
                    self._arrive(Arrival(symbol, bar, is_latest=True))
        if not source.interrupted or (
            not source.can_resend and self.trader and not self._warm_bars
        ):
            self._is_behind = False
            self._advance(to_the_end=True)
            self._tell()

    def save(self) -> None:
        if not self._warm_bars:  # the next run would print the rest of half a warm-up
            self._herald.save(None if self._is_cut_short else self.trader, at_once=True)

    def close(self) -> None:
        if self.trader:
            self.trader.close()

    def _resume(self) -> None:
        memory, journal, source = self._memory, self._journal, self._source
        states = dict(journal.query("SELECT symbol, state FROM symbols"))
        for symbol, table in memory.tables(keep=True).items():
            self._intake.recall(symbol, table)
            if symbol in memory.symbols and symbol in memory.last_ids:
                (last,) = journal.updates("WHERE id = ?", memory.last_ids[symbol])
                self._herald.remember(last, table.index, json.loads(states[symbol]))
                self._expected[symbol] = last
        if memory.is_changed:
            self._expected.clear()
        self._herald.see_off(memory.symbols)
        source.resume(memory.seen)
        if source.is_ordered and len(source.tables) > 1:
            unseen = (
                stamps(x.index) > memory.seen.get(name, -math.inf)
                for name, x in source.tables.items()
            )
            self._proves_all = sum(int(each.sum()) for each in unseen) <= MOST_PROVED
        if self._has_past:
            journal.commit()
        for update in journal.unprinted():
            self._output(update)
        journal.mark_printed()

    # Taking bars in.

    def _take(self, batch: Batch) -> None:
        source, intake = self._source, self._intake
        self._is_behind, quietly = True, batch.history and source.quiet_history
        bars = list(batch.bars)
        latest: dict[str, int] = {}
        for name, bar in () if batch.more else bars:
            if bar.closed and bar.stamp >= latest.get(name, bar.stamp):
                latest[name] = bar.stamp
        for name, bar in bars:
            symbol = name if name in intake.sequencers else self._owner(name)
            if symbol is None:
                continue
            if misdated := intake.sequencers[symbol].take_back(bar):
                self._take_back(symbol, misdated)
            is_shown = not batch.history or symbol in self._memory.seen
            for accepted in intake.admit(symbol, bar, quietly):
                if accepted.closed:
                    self._arrive(
                        Arrival(
                            symbol, accepted, is_shown, True, accepted.stamp == latest.get(name)
                        )
                    )
                elif not symbol.startswith(INPUT):
                    self._show_forming(symbol, accepted)
            if source.interrupted:
                return
        self._is_behind = batch.more

    def _owner(self, name: str) -> str | None:
        count = len(self._memory.symbols)
        symbol = self._intake.owner(name)
        if len(self._memory.symbols) > count:
            self._start_afresh(math.inf)
        return symbol

    def _arrive(self, arrival: Arrival) -> None:
        rows, symbol, bar = self._rows, arrival.symbol, arrival.bar
        if symbol.startswith(INPUT):
            self._extend(symbol, bar)
        else:
            rows.length = self._intake.length
            row = rows.add(arrival)
            self._forming.pop(symbol, None)
            self._unshown.pop(symbol, None)
            if (rows.traded and row.start <= rows.traded.start) or self._ends.get(
                symbol, math.inf
            ) < bar.stamp:
                self._start_afresh(bar.stamp)
            elif self._plan.inputs and rows.length != self._length and self._intake.has_measured:
                self._start_afresh(bar.stamp)  # the length says which input bars have closed
        if (
            self._source.is_ordered
            and self._afresh_from is not None
            and not self._source.interrupted
        ):
            self._advance()  # no later bar of a file can call for an earlier start
        elif self.trader and self._afresh_from is None:
            self._trade_rows(self.trader)
            if symbol in rows.undecided:
                self._decide_early(self.trader, symbol)

    def _extend(self, symbol: str, bar: Bar) -> None:
        if symbol not in self._live_inputs:  # it began as a file
            self._live_inputs.append(symbol)
        self._memory.forget_tables()
        self._journal.add(Update(symbol, bar, math.nan, math.nan), is_shown=False)
        if self._afresh_from is None and self.trader:
            spacing = self._intake.sequencers[symbol].spacing or 0
            closes = bar.stamp + spacing
            if is_daily(spacing):  # a session ends before its day does
                closes = calendar.moments(bar.time, bar.time.tzname(), DAY)[1]
            traded = self._rows.traded
            if traded and closes <= traded.start + self._rows.length:
                return self._start_afresh(bar.stamp)
            self.trader.extend(symbol.removeprefix(INPUT), self._memory.frame(bar))
        return None

    def _take_back(self, symbol: str, bar: Bar) -> None:
        self._memory.forget_tables()
        self._journal.query("DELETE FROM bars WHERE symbol = ? AND stamp = ?", symbol, bar.stamp)
        for row in self._rows.waiting:
            if symbol in row.arrivals and row.arrivals[symbol].bar.stamp == bar.stamp:
                del row.arrivals[symbol]
        self._rows.latest.pop(symbol, None)
        self._herald.forget(symbol)
        self._start_afresh(math.inf)

    def _rename(self, old: str, new: str) -> None:
        self._memory.rename(old, new)
        self._herald.rename(old, new)
        for row in self._rows.waiting:
            if arrival := row.arrivals.get(old):
                arrival.symbol = new
        self._expected.clear()
        self._forming.clear()
        self._unshown.clear()
        self._start_afresh(math.inf)

    def _show_forming(self, symbol: str, bar: Bar) -> None:
        """If it follows a bar that is still waiting, that must come first."""
        self._unshown[symbol] = bar
        if self._afresh_from is not None:
            self._advance()
        rows, rules = self._rows, self._plan.rules
        is_blocked = rows.waiting if rules and rules.across_assets else rows.undecided[symbol]
        if self.trader and self._afresh_from is None and not is_blocked:
            self._forming[symbol] = self._unshown.pop(symbol)
            if update := self.trader.provisional(symbol, bar, self._forming):
                self._output(update)

    # Trading them.

    def _advance(self, to_the_end: bool = False) -> None:
        while self._afresh_from is not None or self.trader:
            if self._afresh_from is not None:
                if not self._memory.symbols or (self._is_gathering and not to_the_end):
                    return
                if self._is_behind and not (self._rows.waiting or self._unshown):
                    return  # the first new bars may call for an earlier start
                self._begin()
            assert self.trader
            self._trade_rows(self.trader, to_the_end)
            if self._afresh_from is None:
                for symbol in list(self._rows.undecided) if self._rows.waiting else ():
                    self._decide_early(self.trader, symbol)
                return

    @property
    def _is_gathering(self) -> bool:
        """Until its first row is over, a stream of lines has not shown which symbols it has."""
        rules, waiting = self._plan.rules, self._rows.waiting
        if not self._source.is_open or self._has_past or (rules and not rules.across_assets):
            return False
        if self.trader or self._memory.symbols == [""] or self._source.tables or len(waiting) > 1:
            return False
        return not waiting or time.monotonic() < waiting[0].since + self._wait

    def _trade_rows(self, trader: Trader | PlainTrader, to_the_end: bool = False) -> None:
        rows = self._rows
        while (
            rows.waiting
            and self._afresh_from is None
            and (to_the_end or self._is_ready(rows.waiting[0]))
        ):
            row = rows.pop()
            following = rows.waiting[0] if rows.waiting else None
            fresh = [each for each in row.arrivals.values() if each.values is None]
            updates = trader.trade(row, following, rows.length)
            for each in fresh:
                rows.undecided[each.symbol].popleft()
            self._deliver(trader, zip(fresh, updates, strict=True))
            if len(fresh) < len(self._memory.symbols):
                self._after_a_partial_row(trader, row, fresh)
            if trader.is_astray and row.start > self._astray_at:
                self._astray_at = row.start  # which is traded again, and must not start a circle
                self._start_afresh(math.inf)

    def _is_ready(self, row: Row) -> bool:
        rows = self._rows
        if self._source.interrupted:
            return False
        if self._source.is_ordered:
            return row.start < rows.last_added or not self._is_behind
        if not rows.awaits(self._awaited) and not (
            self._live_inputs and self._lacks_input(row.start)
        ):
            return True
        return not self._is_behind and time.monotonic() > row.since + self._wait

    def _lacks_input(self, stamp: int) -> bool:
        """Whether some input's next bar closes by the close of this row."""
        for name in self._live_inputs:
            series = self._intake.sequencers.get(name)
            if not (series and series.last):
                return True
            if series.spacing and self._rows.length < math.inf:
                if series.last.stamp + 2 * series.spacing <= stamp + self._rows.length:
                    return True
            elif series.last.stamp < stamp:
                return True
        return False

    def _decide_early(self, trader: Trader | PlainTrader, symbol: str) -> None:
        queue = self._rows.undecided[symbol]
        while queue and not self._source.is_ordered:
            if self._live_inputs and self._lacks_input(queue[0].bar.stamp):
                return
            if not (update := trader.decide_early(queue[0])):
                return
            self._deliver(trader, [(queue.popleft(), update)])

    def _after_a_partial_row(
        self, trader: Trader | PlainTrader, row: Row, fresh: Sequence[Arrival]
    ) -> None:
        decided = {each.symbol for each in fresh}
        self._herald.review(trader, (x for x in self._memory.symbols if x not in decided), False)
        if self._source.is_ordered or not (
            absent := [x for x in self._awaited if x not in row.arrivals]
        ):
            return
        late = [x for x in absent if self._rows.latest.get(x, -math.inf) < row.start]
        if late and late != self._late:
            when = time_text(next(iter(row.arrivals.values())).bar.time)
            note(f"Went on without {named(late)} on {when}.")
        self._late = late
        if self._delisted().keys() - self._ends.keys():
            self._start_afresh(math.inf)

    def _deliver(
        self, trader: Trader | PlainTrader, decided: Iterable[tuple[Arrival, Update]]
    ) -> None:
        """Journalled, then printed."""
        journal, shown = self._journal, []
        for arrival, update in decided:
            is_printed = arrival.is_new and arrival.is_shown
            if is_printed:
                if self._lookout and (arrival.is_latest or self._proves_all):
                    update = update._replace(
                        next_bar=trader.next_bar(update.symbol, arrival.is_latest)
                    )
                shown.append(update)
            if arrival.is_new:
                journal.add(update, is_printed)
                self._warm_bars += not is_printed
            elif self._expected:
                self._check(update)
            arrival.is_new = False
            self._herald.hear(update, not self._lookout or (is_printed and arrival.is_latest))
        if shown:
            journal.commit()
            for update in shown:
                self._output(update)
            journal.mark_printed()

    def _check(self, update: Update) -> None:
        stored = self._expected.get(update.symbol)
        if stored and stored.bar.stamp == update.bar.stamp:
            del self._expected[update.symbol]
            # Up to rounding, which another machine's `log` or a later release may change.
            if math.isfinite(stored.signal) and not math.isclose(
                stored.signal, update.signal, rel_tol=1e-9, abs_tol=1e-14
            ):
                self._expected.clear()
                self._journal.record(
                    f"{self._plan.name} now gives another signal on {time_text(update.bar.time)}, "
                    "as after an edit or a late input. The account is worked out anew."
                )

    @property
    def _is_cut_short(self) -> bool:
        """The account may be some rows behind the journal."""
        return self._source.interrupted and bool(self._rows.waiting)

    def _is_unsettled(self, symbol: str) -> bool:
        """A bar of its own waits, or the account has yet to get back to where it had been."""
        rows, end = self._rows, self._redone_to
        is_redoing = bool(rows.waiting) and rows.waiting[0].start <= end
        is_passed = is_redoing and rows.latest.get(symbol, -math.inf) < end
        return is_passed or bool(rows.undecided.get(symbol))

    def _tell(self) -> None:
        trader, herald = self.trader, self._herald
        if trader and not (self._is_behind or self._is_cut_short) and self._afresh_from is None:
            herald.announce(trader, self._is_unsettled)
            if not self._has_begun:
                self._has_begun = True
                herald.introduce(self._warm_bars, self._has_past)
            self._warm_bars = 0
        if not self._warm_bars:
            herald.save(None if self._is_cut_short else trader)

    # Starting afresh.

    def _start_afresh(self, stamp: float) -> None:
        self._afresh_from = stamp if self._afresh_from is None else min(stamp, self._afresh_from)

    def _delisted(self) -> dict[str, int]:
        sequencers = self._intake.sequencers
        last = {x: bar.stamp for x in self._memory.symbols if (bar := sequencers[x].last)}
        if self._source.is_ordered:
            last |= {
                x: max(int(stamps(y.index)[-1]), last.get(x, -(1 << 62)))
                for x, y in self._source.tables.items()
            }
        return delisted(last, self._intake.length)

    def _begin(self) -> None:
        plan, symbols, length = self._plan, list(self._memory.symbols), self._intake.length
        new = [x for row in self._rows.waiting for x in row.arrivals.values() if x.is_new]
        since = min(self._afresh_from or 0, min((x.bar.stamp for x in new), default=math.inf))
        ends = self._delisted()
        for symbol in ends.keys() - self._ends.keys():
            note(f"{symbol} is far behind the others, so it counts as delisted at its last close.")
        self._ends, self._awaited = ends, [x for x in symbols if x not in ends]
        self.close()
        self.trader, self._rows = start(plan, self._memory, self._lookout, ends, since, length, new)
        self._afresh_from, self._length = None, length
        redone = (x for x in self._rows.waiting if not all(y.is_new for y in x.arrivals.values()))
        self._redone_to = max((row.start for row in redone), default=-math.inf)
        idle = (x for x in symbols if not self._rows.undecided.get(x))
        self._herald.review(self.trader, idle, True)
