"""A SignalStrategy, one row at a time. It starts from a backtest of the bars that went before."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.clock import stamps, wall_stamps
from relu_bt.errors import InputError
from relu_bt.features import Feature
from relu_bt.features.universe import AssetStream
from relu_bt.kernels.book import Records
from relu_bt.live.calendar import BookClock, moments
from relu_bt.live.lookout import Lookout
from relu_bt.live.paper import Paper
from relu_bt.live.plan import Past, Plan
from relu_bt.live.position import FILLS_KEPT, Position
from relu_bt.live.rows import Arrival, Row, is_daily
from relu_bt.live.symbol_stream import SymbolStream
from relu_bt.live.update import Update
from relu_bt.notes import note
from relu_bt.prices.live_bar import Bar, each_bar
from relu_bt.times import DAY, time_text
from relu_bt.trading import compiled
from relu_bt.trading.book import Book
from relu_bt.trading.rehearsal import ComingRows
from relu_bt.trading.tables import check_turns, quotes_of, values_on, wishes_of


class Trader:
    """A symbol that depends on no other may run ahead of the account, on a copy of its sleeve."""

    def __init__(
        self,
        plan: Plan,
        symbols: Sequence[str],
        inputs: Mapping[str, pd.DataFrame],
        lookout: Lookout | None,
        seconds: float | None,
    ) -> None:
        assert plan.rules
        self._plan, self._rules, self._lookout, rules = plan, plan.rules, lookout, plan.rules
        self._symbols, self._assets = symbols, {name: i for i, name in enumerate(symbols)}
        self._across = AssetStream(rules.features, len(symbols)) if rules.across_assets else None
        self._count = len(rules.features)
        self._own = [
            *(() if self._across else rules.features),
            *(lookout.inputs if lookout else ()),
        ]
        self.streams = [SymbolStream(self._own, rules.features, inputs, seconds) for _ in symbols]
        self._slots = [i for i, x in enumerate(rules.inputs) if isinstance(x, Feature)]
        self._wished = np.full((len(rules.inputs), len(symbols)), np.nan)
        self._wished[:] = [[np.nan if isinstance(x, Feature) else x] for x in rules.inputs]
        self._signals, self._listed = [math.nan] * len(symbols), np.zeros(len(symbols), bool)
        self._is_current = [True] * len(symbols)  # or else its stream is ahead of the account
        self._has_rates = bool(plan.account.has_rates)
        self._clock = BookClock(rules, plan.account, len(symbols), seconds)
        self._paper: Paper | None = None  # until the first decision
        self._lanes: dict[int, tuple[Paper, Arrival]] = {}  # each with the last bar that it took
        self._overlaps = self._is_ragged = self._revises = False
        self.ends: Mapping[str, int] = {}  # the last stamp of each delisted symbol
        self.is_astray = False  # from the backtest, so that it must start afresh

    # Starting from the past.

    def check(self, past: Past) -> None:
        """Refuses what a backtest would, of bars that start and end at different times."""
        self._overlaps = check_turns(self._plan.name, past, self._plan.account, self._rules)
        self._clock.zone = self._clock.zone or past.times.tz

    def prime(self, past: Past, stop: int) -> None:
        """Takes in the rows before `stop`. The later ones only show what the calendar is."""
        rules = self._rules
        if not stop:
            return
        assets = [self._assets[symbol] for symbol in past.bars]
        columns = past.columns_for([*self._own, *rules.features])
        for asset, bars, own, rows in zip(
            assets, past.bars.values(), columns, past.timeline.rows, strict=True
        ):
            if count := int(rows.searchsorted(stop)):
                (last,) = each_bar(bars.iloc[count - 1 : count])
                head = {column: values[:count] for column, values in own.items()}
                self.streams[asset].prime(bars.iloc[:count], head, last)
        self._listed[assets] = past.listed[stop - 1]
        if self._across:
            self._prime_across(self._across, past, assets, columns, stop)
        signals, *tables = values_on(past, rules.features)
        for asset, signal in zip(assets, signals[stop - 1].tolist(), strict=True):
            self._signals[asset] = signal
        self._wished[np.ix_(self._slots, assets)] = [table[stop - 1] for table in tables]
        walls = wall_stamps(past.times)
        self._clock.prime(walls[:stop], dict(zip(assets, past.timeline.rows, strict=True)))
        try:
            first = rules.span(self._plan.name, past)[0]
        except InputError:  # too few bars so far
            return
        if first < stop:
            self._trade_past(past, assets, tables, first, stop)
        self._clock.start_at(int(walls[first]))

    def _prime_across(
        self,
        stream: AssetStream,
        past: Past,
        assets: list[int],
        columns: Sequence[Mapping[str, np.ndarray]],
        stop: int,
    ) -> None:
        def widened(table: np.ndarray) -> np.ndarray:
            wide = np.zeros((stop, len(self._symbols)), table.dtype)
            wide[:, assets] = table[:stop]
            return wide

        tables = {x: past.spread([own[x] for own in columns], np.nan) for x in stream.columns}
        wide = {name: widened(table) for name, table in tables.items()}
        stream.prime(wide, widened(past.has_bar), widened(past.listed))

    def _trade_past(
        self, past: Past, assets: list[int], tables: Sequence[np.ndarray], first: int, stop: int
    ) -> None:
        rules, account = self._rules, self._plan.account
        quotes, wishes = quotes_of(past, account, first), wishes_of(rules, past, tables)
        while True:
            book, lines = (
                compiled.open_book(self._plan.name, rules, past, account, first),
                list[Records](),
            )
            end = compiled.trade(book, quotes, wishes, first, stop, np.empty(stop), lines)
            compiled.require_no_fault(book, past, end)
            if not book.ledger["state"]:
                break
            first = end - 1
        whole = Book.of(self._symbols, account, rules)
        whole.sleeves[assets], whole.ledgers[:] = book.sleeves, book.ledgers
        paper = self._paper = self._paper_of(whole)
        for each in lines:
            each["asset"] = np.take(assets, each["asset"])
            paper.account_for(each)
        _keep_fills(paper, past, assets, lines)
        paper.look_ahead()

    def _paper_of(self, book: Book) -> Paper:
        paper = Paper(book, self._has_rates)
        paper.wished[:] = self._wished
        self._wished = paper.wished
        for asset, stream in enumerate(self.streams):
            if stream.last and not book.sleeves["close"][asset]:
                paper.quotes.closes[asset] = stream.last.close
        return paper

    # One bar or row at a time.

    def decide_early(self, arrival: Arrival) -> Update | None:
        """Before its row is complete. None if it must wait for the other symbols."""
        asset = self._assets[arrival.symbol]
        lane, _ = self._lanes.get(asset, (None, None))
        if self._across or self._paper is None or self._clock.is_in_first_period():
            if self._across or self.streams[asset].bars >= self._rules.weight.warmup:
                return None
            arrival.values = self.streams[asset].update(arrival.bar)
            self._is_current[asset] = False
            return Update(arrival.symbol, arrival.bar, arrival.values[0], math.nan)
        at_close = lane is not None and lane.ledger["at_close"] and lane.ledger["has_stops"]
        if at_close or (lane or self._paper).needs_cash_known(0 if lane else asset):
            return None
        lane = lane or self._paper.alone(asset)
        self._lanes[asset], self._is_current[asset] = (lane, arrival), False
        arrival.values = self.streams[asset].update(arrival.bar)
        return self._alone(lane, asset, arrival.bar, arrival.values)

    def provisional(self, symbol: str, bar: Bar, forming: Mapping[str, Bar]) -> Update:
        """What a bar would give if it closed now, beside the other symbols' `forming` bars."""
        asset = self._assets[symbol]
        if self._across:
            tables = self._compare({self._assets[name]: each for name, each in forming.items()})
            values = [float(table[asset]) for table in tables]
        else:
            values = self.streams[asset].update(bar)
        if self._paper is None:
            return Update(symbol, bar, values[0], math.nan)
        lane = self._lanes[asset][0].alone(0) if asset in self._lanes else self._paper.alone(asset)
        return self._alone(lane, asset, bar, values)

    def _alone(self, lane: Paper, asset: int, bar: Bar, values: Sequence[float]) -> Update:
        lane.quote(0, bar, self.streams[asset].is_halted)
        lane.wished[self._slots, 0] = values[1 : self._count]
        if self._rules.rebalance:
            self._set_periods(lane, bar, None)
        lane.trade()
        if bar.closed and lane.book.has_fault:
            raise lane.book.fault(time_text(bar.time))
        weight = self._weight(lane, 0, values[1])
        return Update(self._symbols[asset], bar, values[0], weight, None, lane.stops.get(0))

    def trade(self, row: Row, following: Row | None, length: float) -> list[Update]:
        """Takes the account through a row. The updates are of the bars that were not decided."""
        bars = {self._assets[name]: each for name, each in row.arrivals.items()}
        fresh = [(asset, each) for asset, each in bars.items() if each.values is None]
        ended = self._list(bars)
        if self._across:
            signals, *tables = self._compare(
                {asset: each.bar for asset, each in bars.items()}, True
            )
            self._signals, self._wished[self._slots] = signals.tolist(), tables
        else:
            wished: Any = self._wished.data  # quicker for one number
            for asset, each in bars.items():
                values = each.values = each.values or self.streams[asset].update(each.bar)
                self._signals[asset], self._is_current[asset] = (
                    values[0],
                    values is self.streams[asset].values,
                )
                for place, slot in enumerate(self._slots, 1):
                    wished[slot, asset] = values[place]
                if self._lanes and self._lanes.get(asset, (0, 0))[1] is each:
                    del self._lanes[asset]
        bar, self._clock.goes_by_date = row.first_bar, length == math.inf or is_daily(length)
        coming = following.first_bar if following else None
        if self._paper is None or self._clock.is_in_first_period(bar):
            self._start(bar)
        if self._paper is not None:
            self._trade(self._paper, bars, ended, bar, coming, length)
        self._clock.add(bar, bars)
        return [self._update(asset, each.bar) for asset, each in fresh]

    def _list(self, bars: Mapping[int, Arrival]) -> list[int]:
        """Lists the row's new symbols, and returns those for which it is the last."""
        ended = (
            [i for i, x in bars.items() if self.ends.get(x.symbol) == x.bar.stamp]
            if self.ends
            else []
        )
        if ended or len(bars) > 1 or not self._listed[next(iter(bars))]:
            self._listed[list(bars)], self._listed[ended] = True, False
            if self._paper:
                self._share_out(self._paper)
        return ended

    def _share_out(self, paper: Paper) -> None:
        if self._rules.shares is None and not self._rules.allocates:
            paper.wishes.scales[0, 0] = 1 / max(int(np.count_nonzero(self._listed)), 1)

    def _compare(self, bars: Mapping[int, Bar], closed: bool = False) -> list[np.ndarray]:
        assert self._across
        count, assets = len(self._symbols), list(bars)
        row, has_bar = {x: np.zeros(count) for x in self._across.columns}, np.zeros(count, bool)
        has_bar[assets] = True
        for asset, bar in bars.items():
            self.streams[asset].update(bar)
        for name, values in row.items():
            read = (self.streams[i].columns.get(name) for i in assets)
            values[assets] = [
                x.column(name) if y is None else y for x, y in zip(bars.values(), read, strict=True)
            ]
        is_new, self._revises = not self._revises, not closed
        return self._across.update(row, has_bar, self._listed | has_bar * (not closed), is_new)

    def _start(self, bar: Bar) -> None:
        rules, after = self._rules, self._rules.trades_after
        # A time without a zone is local to the bars.
        if (
            after is not None
            and (bar.stamp if after.tz else self._clock.wall(bar)) <= after.value // 1000
        ):
            return
        warm = (stream.is_warm(rules.bars_needed) for stream in self.streams)
        if self._paper or (any if rules.shares is None else all)(warm):
            self._clock.start_at(self._clock.wall(bar))
            self._open(bar)

    def _open(self, bar: Bar) -> Paper:
        book = Book.of(self._symbols, self._plan.account, self._rules)
        book.ledger["opened"], book.ledger["overlaps"] = True, self._overlaps
        book.sleeves["period"] = self._clock.period(self._clock.wall(bar))
        self._paper = self._paper_of(book)
        self._share_out(self._paper)
        self._lanes.clear()
        return self._paper

    def _trade(
        self,
        paper: Paper,
        bars: Mapping[int, Arrival],
        ended: list[int],
        bar: Bar,  # the row's first
        coming: Bar | None,
        length: float,
    ) -> None:
        for asset, each in bars.items():
            paper.quote(asset, each.bar, self.streams[asset].is_halted and not each.bar.has_open)
        if len(self._symbols) > 1:
            self._take_turns(paper, bars, length)
        if self._rules.rebalance:
            self._set_periods(paper, bar, coming)
        if self._has_rates and not paper.ledger["opened"]:
            paper.quotes.rates[:] = self._clock.interest(bar)
        if ended:
            paper.quotes.last_rows[ended], paper.wished[0, ended] = 0, np.nan
        paper.trade()
        if paper.ledger["state"]:
            if paper.book.has_fault:
                raise paper.book.fault(time_text(bar.time))
            note(f"The paper account went bust on {time_text(bar.time)}, and starts again.")
            self._trade(self._open(bar), bars, ended, bar, coming, length)

    def _take_turns(self, paper: Paper, bars: Mapping[int, Arrival], length: float) -> None:
        own = {asset: each.bar for asset, each in bars.items()}
        kinds = {(bar.stamp, bar.time.tzname(), bar.has_open) for bar in own.values()}
        if len(kinds) == 1 and not self._is_ragged:
            return
        turns, self._is_ragged = [0] * len(self._symbols), len(kinds) > 1
        span = DAY if is_daily(length) else int(min(length, 400 * DAY))
        apart = len({kind[:2] for kind in kinds}) > 1
        for asset, bar in own.items() if self._is_ragged else ():
            both = moments(bar.time, bar.time.tzname(), span) if apart else (0, 1)
            turns[asset] = both[bool(paper.ledger["at_close"] or not bar.has_open)]
        paper.take_turns(turns)

    def _set_periods(self, paper: Paper, bar: Bar, following: Bar | None) -> None:
        (period, coming), ledger = self._clock.periods(bar, following), paper.ledger
        # A holiday has belied the guess. A trade at the next open can still be made.
        self.is_astray |= bool(
            ledger["at_close"] and not ledger["opened"] and ledger["period"] != period
        )
        ledger["period"] = period
        paper.wishes.periods[0, 0] = coming

    # How things stand.

    def _update(self, asset: int, bar: Bar) -> Update:
        symbol, signal, paper = self._symbols[asset], self._signals[asset], self._paper
        if paper is None:
            return Update(symbol, bar, signal, math.nan)
        weight = self._weight(paper, asset, self._wished[0, asset]) if self._listed[asset] else 0.0
        return Update(symbol, bar, signal, weight, None, paper.stops.get(asset))

    def _weight(self, paper: Paper, asset: int, wished: float) -> float:
        return paper.targets[asset] if wished == wished or self._rules.allocates else math.nan

    def now(self, symbol: str) -> Update | None:
        """On its last bar, which may be some rows back. None if it is ahead of the account."""
        asset = self._assets[symbol]
        last = self.streams[asset].last
        return None if last is None or not self._is_current[asset] else self._update(asset, last)

    def position(self, update: Update) -> Position:
        """After a symbol's latest update."""
        asset, stamp, paper = self._assets[update.symbol], update.bar.stamp, self._paper
        if paper is None:
            return Position(0.0, 0.0)
        if asset not in self._lanes:
            return paper.position(asset, stamp)
        early, traded = self._lanes[asset][0].position(0, stamp), paper.bars.get(asset)
        later = (x for x in early.fills if traded is None or x.stamp > traded.stamp)
        return early._replace(fills=[*paper.fills[asset], *later], is_early=True)

    def holding(self, symbol: str) -> tuple[float, float]:
        return self._paper.holding(self._assets[symbol]) if self._paper else (0.0, 0.0)

    @property
    def value(self) -> float:
        return float(self._paper.ledger["value"]) if self._paper else self._plan.account.cash

    def next_bar(self, symbol: str, in_full: bool = True) -> str | None:
        """What is proved about the bar after its last: `in_full`, about the position too."""
        if self._lookout is None:
            return None
        asset = self._assets[symbol]
        stream, paper = self.streams[asset], self._paper
        if asset in self._lanes:
            paper, asset = self._lanes[asset][0], 0
        values = stream.values[len(self._own) - len(self._lookout.inputs) :]
        assert stream.last
        book = paper.book if paper and in_full and self._listed[self._assets[symbol]] else None
        rows = self._clock.coming_rows(self._assets[symbol], stream.last) if book else ComingRows()
        return self._lookout.next_bar(values, book, asset, stream.last, rows)

    def extend(self, name: str, bars: pd.DataFrame) -> None:
        """Adds closed bars to an input."""
        for stream in self.streams:
            assert stream.other_data
            stream.other_data.series[name].extend(bars)

    def close(self) -> None:
        """It holds nothing open."""


def _keep_fills(paper: Paper, past: Past, assets: list[int], lines: list[Records]) -> None:
    """The latest of a backtest's, each with the time of its own symbol's bar."""
    log = np.concatenate(lines[-FILLS_KEPT:])[-FILLS_KEPT * len(assets) :]
    for asset, bars, rows in zip(assets, past.bars.values(), past.timeline.rows, strict=True):
        own = log[log["asset"] == asset][-FILLS_KEPT:]
        times = pd.DatetimeIndex(bars.index[rows.searchsorted(own["bar"])])
        for each in zip(own.tolist(), stamps(times).tolist(), times.to_pydatetime(), strict=True):
            paper.keep(*each)
