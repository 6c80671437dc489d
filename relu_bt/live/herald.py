"""Tells of how each symbol stands now: in alerts, and in the journal for `status`."""

import json
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from relu_bt.clock import stamps
from relu_bt.live import staleness
from relu_bt.live.journal import Journal, reporting_faults
from relu_bt.live.memory import Memory
from relu_bt.live.news import News, Told
from relu_bt.live.outbox import Outbox
from relu_bt.live.plain_trader import PlainTrader
from relu_bt.live.plan import Plan
from relu_bt.live.trader import Trader
from relu_bt.live.update import Update
from relu_bt.live.wording import alert_text, farewell_text, named, split_text, standing_text
from relu_bt.notes import count, note
from relu_bt.prices.live_source import INPUT
from relu_bt.times import time_text

if TYPE_CHECKING:
    from relu_bt.live.outlets import Alert, Service, Webhook

SAVE_SECONDS = 0.25


class Herald:
    def __init__(
        self,
        plan: Plan,
        journal: Journal,
        memory: Memory,
        outlets: "Sequence[Webhook | Service]",
        stale_after: float | None,
    ) -> None:
        self._plan, self._journal, self._stale_after = plan, journal, stale_after
        self._outboxes = [Outbox(x, self._told_to(x.name)) for x in outlets]
        self.latest: dict[str, Update] = {}
        self._before: dict[str, Update] = {}
        self._recent: dict[str, list[int]] = {}
        self._unsaved: set[str] = set()
        self._unproved: set[str] = set()
        self._unheard: dict[str, None] = {}  # since the last announcement, in order
        self._saved_at = 0.0
        self.checks_age = False
        self.stale_inputs: list[str] = []
        self._is_revised = memory.is_changed
        self._rewritten = dict(memory.seen) if memory.is_changed else {}  # up to these stamps
        # A backtest trades a plain strategy's fixed sizes in the new shares, unlike the reader.
        self._splits = {} if plan.rules else dict(memory.splits)

    def _told_to(self, outlet: str) -> dict[str, Told]:
        sql = "SELECT symbol, told, orders FROM alerts WHERE outlet = ? AND told IS NOT NULL"
        with reporting_faults(self._journal.path):
            return {symbol: Told.read(*told) for symbol, *told in self._journal.query(sql, outlet)}

    def remember(self, update: Update, times: pd.Index, state: Mapping[str, object]) -> None:
        """A symbol's last line in the journal, and the times of its bars."""
        kept = state.get("close") == update.bar.close and state.get("next_bar")
        self.latest[update.symbol] = update._replace(next_bar=json.dumps(kept) if kept else None)
        self._recent[update.symbol] = stamps(times[-staleness.RECENT_BARS :]).tolist()

    def rename(self, old: str, new: str) -> None:
        tables: list[dict[str, Any]] = [self.latest, self._recent]
        for table in tables + [box.asked for box in self._outboxes]:
            if old in table:
                table[new] = table.pop(old)
        self.forget(old)

    def forget(self, symbol: str) -> None:
        """Its last bar."""
        self.latest.pop(symbol, None)
        self._unheard.pop(symbol, None)
        self._unsaved.discard(symbol)

    def hear(self, update: Update, is_proved: bool) -> None:
        """Of a closed bar, which a run that starts afresh may go through again."""
        symbol = update.symbol
        last = self.latest.get(symbol)
        if last and last.bar.stamp > update.bar.stamp:
            return
        is_news = not last or last.bar.stamp < update.bar.stamp
        if last and is_news:
            self._before[symbol] = last
        elif last:
            update = update._replace(next_bar=last.next_bar)
        if is_news:
            recent = self._recent.setdefault(symbol, [])
            recent.append(update.bar.stamp)
            if len(recent) > 2 * staleness.RECENT_BARS:
                del recent[: staleness.RECENT_BARS]
        self.latest[symbol] = update
        self._unsaved.add(symbol)
        self._unheard[symbol] = None
        (self._unproved.discard if is_proved else self._unproved.add)(symbol)

    def review(self, trader: Trader | PlainTrader, symbols: Iterable[str], prove: bool) -> None:
        """For symbols whose position may have changed without a bar of their own."""
        for symbol in symbols:
            if update := trader.now(symbol):
                self.hear(update, not prove and symbol not in self._unproved)

    def announce(self, trader: Trader | PlainTrader, held_back: Callable[[str], object]) -> None:
        """Call it when no later bars are at hand."""
        symbols = [x for x in self._unheard if not held_back(x)]
        for symbol in symbols:
            del self._unheard[symbol]
            if symbol in self._unproved:
                self._unproved.remove(symbol)
                self.latest[symbol] = self.latest[symbol]._replace(next_bar=trader.next_bar(symbol))
        self._unsaved.update(symbols)
        for box in self._outboxes if symbols else ():
            self._post(box, trader, symbols)
        for symbol in symbols:  # each is news only once
            self._splits.pop(symbol, None)
            self._rewritten.pop(symbol, None)

    def _post(self, box: Outbox, trader: Trader | PlainTrader, symbols: Iterable[str]) -> None:
        alerts, known = [], {}
        for symbol in symbols:
            update, told = self.latest[symbol], box.asked.get(symbol)
            if told is None and self._plan.rules and math.isnan(update.weight):
                continue
            position, rewritten = trader.position(update), self._rewritten.get(symbol)
            news = News.of(position, told, update.bar.stamp, rewritten)
            if news.must_wait:
                continue
            split = self._splits.get(symbol) if told and (told.stance or told.standing) else None
            if split or news.is_worth_telling:
                alerts.append(self._alert_of(update, news, split))
            else:
                known[symbol] = news.after
        box.pass_over(known)
        if alerts:
            box.post(alerts)

    def _alert_of(self, update: Update, news: News, split: float | None) -> "Alert":
        text = alert_text(update, news, self._before.get(update.symbol))
        if split:
            text += f" {split_text(split)}"
        elif self._is_revised and news.before and not self._before:  # and no bar is new
            text += " Revised, after a change of prices, parameters or symbols."
        if is_stale := self.checks_age and self._is_stale(update.symbol):
            old = staleness.age_text(staleness.age(update.bar.stamp))
            text += f" Stale: this bar is {old} old."
        elif is_stale := bool(self.stale_inputs):
            text += f" Stale input: {named(self.stale_inputs)}."
        if not self._plan.rules:  # also those that were made on the symbol's holiday
            made = (x for x in news.placed if x.stamp == update.bar.stamp)
            update = update._replace(orders=[order.described() for order in made])
        return self._alert(update, news.after, text, is_stale, news.trades())

    def see_off(self, book: Collection[str]) -> None:
        """Tells of each symbol that is no longer in the book, if it was last said to be held."""
        for box in self._outboxes:
            gone = {x: told for x, told in box.asked.items() if told.stance and x not in book}
            for symbol, told in gone.items():
                clause = "WHERE symbol = ? ORDER BY stamp DESC LIMIT 1"
                for last in self._journal.updates(clause, symbol):
                    update = Update(symbol, last.bar, math.nan, 0.0)
                    text = farewell_text(symbol, told.stance)
                    after = Told(0.0, last.bar.stamp + 1, target=told.target and 0.0)
                    box.post([self._alert(update, after, text, False, [])])

    def _alert(
        self, update: Update, told: Told, text: str, is_stale: bool, trades: list[dict[str, Any]]
    ) -> "Alert":
        from relu_bt.live.outlets import Alert

        more = {"strategy": self._plan.name, "text": text, "stale": is_stale}
        line = update.json(**more, target=told.target, trades=trades)
        return Alert(update.symbol, told, text, line)

    def save(self, trader: Trader | PlainTrader | None, at_once: bool = False) -> None:
        """A few times a second at most, so that it adds nothing to the time that a bar takes."""
        if self._journal.path is None or not (
            at_once or time.monotonic() > self._saved_at + SAVE_SECONDS
        ):
            return
        self._saved_at = time.monotonic()
        if trader and self._unsaved:
            states = [(self._state(trader, symbol), symbol) for symbol in self._unsaved]
            self._journal.each("UPDATE symbols SET state = ? WHERE symbol = ?", states)
            self._journal.query("UPDATE run SET value = ?", trader.value)
            self._unsaved.clear()
        for box in self._outboxes:
            if rows := box.rows():
                self._journal.each("REPLACE INTO alerts VALUES (?, ?, ?, ?, ?)", rows)
        self._journal.commit()

    def close(self, is_interrupted: Callable[[], bool]) -> int:
        """Returns how many alerts are undelivered."""
        return sum(box.close(is_interrupted) for box in self._outboxes)

    def introduce(self, warm_bars: int, resumes: bool) -> None:
        """Where a run starts from: its first closed bar may be a day away."""
        if not self.latest or not (warm_bars or resumes):
            return
        last = max(self.latest.values(), key=lambda update: update.bar.stamp)
        lead = "Resumed, at" if resumes else f"Warmed up on {count(warm_bars, 'bar')}, to"
        where = f"The book has {count(len(self.latest), 'symbol')}."
        if len(self.latest) == 1:
            weight = (
                "There is no weight yet."
                if math.isnan(last.weight)
                else f"The weight is {last.weight:g}."
            )
            where = f"{weight} {last.outlook.get('sentence', '')}".rstrip()
        note(f"{lead} {last.bar.time}. {where}")

    def check_inputs(self, files: Mapping[str, pd.DataFrame]) -> None:
        """A signal is no fresher than the series that it reads."""
        for name, table in files.items():
            if not name.startswith(INPUT):
                continue
            recent = stamps(table.index[-staleness.RECENT_BARS :]).tolist()
            if staleness.is_input_stale(recent, self._stale_after):
                name, old = name.removeprefix(INPUT), staleness.age_text(staleness.age(recent[-1]))
                self.stale_inputs.append(name)
                when = time_text(table.index[-1])
                note(f"Stale: the input {name} has no bar after {when}, {old} ago.")

    def report_stale(self) -> list[str]:
        stale = [symbol for symbol in self.latest if self._is_stale(symbol)]
        if stale:
            bar = max((self.latest[symbol].bar for symbol in stale), key=lambda bar: bar.stamp)
            old = staleness.age_text(staleness.age(bar.stamp))
            whose = f"{named(stale) or 'the source'} {'have' if stale[1:] else 'has'}"
            note(f"Stale: {whose} no bar after {time_text(bar.time)}, {old} ago.")
        return stale + self.stale_inputs

    def _is_stale(self, symbol: str) -> bool:
        return staleness.age(self.latest[symbol].bar.stamp) > self._allowed_age(symbol)

    def _allowed_age(self, symbol: str) -> float:
        return self._stale_after or staleness.usual_age(self._recent[symbol])

    def _state(self, trader: Trader | PlainTrader, symbol: str) -> str:
        update, (units, profit) = self.latest[symbol], trader.holding(symbol)
        allowed, position = self._allowed_age(symbol), trader.position(update)
        return update.json(
            stamp=update.bar.stamp,
            units=units,
            profit=profit,
            stale_after=allowed if allowed < math.inf else None,
            target=position.target,
            standing=standing_text(position),
        )
