"""A journal as the memory of one run: whose it is, and its bars as tables that a backtest reads."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from relu_bt.clock import stamps
from relu_bt.live.journal import BAR_FIELDS, Journal, fields_of
from relu_bt.live.plan import Plan
from relu_bt.live.revisions import believable, revise, tamed
from relu_bt.live.update import Update
from relu_bt.prices.live_bar import PRICES, Bar, each_bar
from relu_bt.prices.live_source import INPUT, Source
from relu_bt.prices.market import traded_columns

LIKELY_ZONES = ["America/New_York", "Europe/London", "Europe/Berlin", "Australia/Sydney"]


class Memory:
    """`symbols` are those of the book, in the order of a backtest's assets."""

    def __init__(
        self, journal: Journal, plan: Plan, source: Source, files: Mapping[str, pd.DataFrame]
    ) -> None:
        """`files` are the source's tables, and those of inputs."""
        self._journal, self._source, self.files = journal, source, files
        self._others = sorted(set(plan.further_columns).union(*plan.inputs.values()) - set(PRICES))
        self._zones = {name: pd.DatetimeIndex(table.index).tz for name, table in files.items()}
        self.symbols: list[str] = []
        self._news: list[str] = []  # the parameters that have changed
        self.is_changed = False  # since the last run, so that other signals are no surprise
        self.splits: dict[str, float] = {}  # since then too
        self._claim_symbols(self._claim_run(plan))
        stored = journal.tables(self._others)
        self.last_ids = {name: int(table["id"].iloc[-1]) for name, table in stored.items()}
        self._revise(stored)
        # Each symbol's last stamp before this run.
        self.seen = {name: int(table.index[-1]) for name, table in stored.items()}
        self._kept = self._in_book(stored)

    def tables(self, keep: bool = False) -> dict[str, pd.DataFrame]:
        """By time, of the book's symbols and the inputs that have any bars.

        With `keep`, the next call gives the same, unless `forget_tables` comes between.
        """
        tables = self._kept or self._in_book(self._journal.tables(self._others))
        self._kept = tables if keep else {}
        return dict(tables)

    def frame(self, *bars: Bar) -> pd.DataFrame:
        """As a table of `tables`."""
        columns = [*PRICES, *self._others]
        rows = np.reshape(
            [[bar.column(name) for name in columns] for bar in bars], (-1, len(columns))
        )
        table = pd.DataFrame(rows, np.array([bar.stamp for bar in bars], np.int64), columns)
        return self._by_time(table, bars[0].time.tzinfo if bars else self._source.zone)

    def _in_book(self, stored: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        names = [*self.symbols, *(name for name in stored if name.startswith(INPUT))]
        names, zones = [name for name in names if name in stored], self._zones
        if not zones.keys() >= set(names):  # anew each time, as a summer may have shown more
            # An input gets no hint: taken for London's, a day of UTC would be seen too early.
            zones = {
                name: _zone_of(times, None if name.startswith(INPUT) else self._source.zone)
                for name, times in self._journal.times().items()
            } | zones
        return {name: self._by_time(stored[name].iloc[:, :-1], zones[name]) for name in names}

    def forget_tables(self) -> None:
        self._kept = {}

    def join(self, symbol: str) -> None:
        self.symbols.append(symbol)
        origin = self._source.symbols.get(symbol) or symbol or self._source.name
        self._journal.query("REPLACE INTO symbols VALUES (?, ?, '{}')", symbol, origin)

    def rename(self, old: str, new: str) -> None:
        for table in ("bars", "symbols", "alerts"):
            self._journal.query(f"UPDATE {table} SET symbol = ? WHERE symbol = ?", new, old)
        self.symbols = [new if name == old else name for name in self.symbols]
        if old in self._zones:
            self._zones[new] = self._zones[old]

    def _claim_run(self, plan: Plan) -> str | None:
        """The source of the earlier runs, if they left any bars."""
        journal, strategy, settings = self._journal, plan.kind.__name__, plan.settings
        if not journal.query("SELECT 1 FROM bars LIMIT 1"):
            for table in ("run", "symbols"):
                journal.query(f"DELETE FROM {table}")
            row = self._source.name, strategy, json.dumps(settings)
            journal.query("INSERT INTO run VALUES (?, ?, ?, 0, NULL)", *row)
            return None
        rows = journal.query("SELECT source, strategy, params FROM run WHERE json_valid(params)")
        if not rows:
            raise journal.refusal("it does not say whose")
        source, theirs, stored = rows[0]
        if theirs != strategy:
            raise journal.refusal(f"it is for {theirs}, not {strategy}")
        # Only those that both have: a later release may add a parameter.
        self._news = [
            f"{name} from {value} to {settings[name]}"
            for name, value in json.loads(stored).items()
            if settings.get(name, value) != value
        ]
        journal.query(
            "UPDATE run SET source = ?, params = ?", self._source.name, json.dumps(settings)
        )
        return str(source)

    def _claim_symbols(self, earlier: str | None) -> None:
        journal, source = self._journal, self._source
        stored = dict(journal.query("SELECT symbol, source FROM symbols WHERE state IS NOT NULL"))
        ours = {name: x for name, x in source.symbols.items() if not name.startswith(INPUT)}
        if "" in stored and earlier in (source.name, *map(self._origin, ours)) and "" not in ours:
            # It had only one symbol, which had no name.
            for name in [x for x in ours if earlier in (source.name, self._origin(x))][:1]:
                self.rename("", name)
                stored[name] = ours[name]
        goes_on = source.is_open and earlier in (source.name, *stored)
        if earlier is not None and not goes_on:
            shared = [x for x in ours if x in stored and _kind(stored[x], x) == _kind(ours[x], x)]
            if not shared and earlier != source.name:
                raise journal.refusal(f"it is for {earlier}, not {source.name}")
            if not shared and ours:
                raise journal.refusal(
                    f"it has none of these symbols, but {', '.join([*stored][:3])}"
                )
        if goes_on and "" in ours and len(stored) == 1:  # its lines have named the history
            ours = dict.fromkeys(stored, "")
            (name,) = stored
            self.files = {name if x == "" else x: table for x, table in self.files.items()}
            self._zones[name] = self._zones[""]
            source.name_history(name)
        for name in dict.fromkeys([*ours, *(stored if goes_on else ())]):
            if name in stored:
                self.symbols.append(name)
            else:
                self.join(name)
        if earlier is None:
            return
        joined, left = set(self.symbols) - set(stored), set(stored) - set(self.symbols)
        journal.each("UPDATE symbols SET state = NULL WHERE symbol = ?", zip(left))
        for names, what in ((joined, "Joined the book"), (left, "Left the book")):
            if names:
                self._record(f"{what}: {', '.join(sorted(names))}.")
        if self._news:
            self._record(f"Changed {', '.join(self._news)}. The account is worked out anew.")

    def _origin(self, symbol: str) -> str:
        """What a run on this symbol alone would be called."""
        table = self._source.tables.get(symbol)
        is_replay = table is not None and self._source.is_ordered
        return table.attrs.get("source", "") if is_replay else self._source.symbols[symbol]  # type: ignore[union-attr]

    def _record(self, what: str) -> None:
        self.is_changed = True
        self._journal.record(what)

    def _revise(self, stored: dict[str, pd.DataFrame]) -> None:
        """The files correct the journal. Inputs, and a new symbol's past, come whole."""
        newest = max(
            (x.index[-1] for name, x in stored.items() if name in self.symbols), default=None
        )
        for name, table in self.files.items():
            table = table if name.startswith(INPUT) else tamed(table)
            own = traded_columns(table) | {"open": table["open"].to_numpy()}
            columns = {x: own.get(x, np.nan) for x in (*PRICES, *self._others)}
            file = pd.DataFrame(columns, stamps(table.index))
            bars = changed = file.iloc[:0].assign(id=0)
            if name in stored:
                label = table.attrs.get("source", name)
                bars, changed, remarks, split = revise(stored[name], file, table.index, label)
                if split != 1:
                    self.splits[name] = split
                if remarks:
                    self._record(f"In {label}, {'; '.join(remarks)}. The run goes on from these.")
                self.is_changed |= bool(len(changed))
            if name.startswith(INPUT):
                whole = file[file.index > bars.index[-1]] if len(bars) else file
                # A bar that comes late explains another signal; the strategy is the same.
                self.is_changed |= bool(newest is not None and (whole.index <= newest).any())
            elif name not in stored and newest is not None:
                whole = file[believable(own["close"]) & (file.index <= newest)]
            else:
                whole = file.iloc[:0]
            if len(whole):
                changed, bars = (pd.concat([x, whole.assign(id=0)]) for x in (changed, bars))
            if len(changed):
                self._store(name, changed)
                stored[name] = bars

    def _store(self, symbol: str, changed: pd.DataFrame) -> None:
        bars = each_bar(self._by_time(changed, self._zones[symbol]), self._others)
        revised = []
        for number, bar in zip(changed["id"].astype(int).tolist(), bars, strict=True):
            if number:
                revised.append((*fields_of(bar), number))
            else:
                self._journal.add(Update(symbol, bar, np.nan, np.nan), is_shown=False)
        self._journal.each(f"UPDATE bars SET ({BAR_FIELDS}) = ({'?, ' * 8}?) WHERE id = ?", revised)

    @staticmethod
    def _by_time(table: pd.DataFrame, zone: tzinfo | None) -> pd.DataFrame:
        times = pd.DatetimeIndex(table.index.to_numpy().view("M8[us]"), name="time")
        return table.set_axis(times.tz_localize(UTC).tz_convert(zone) if zone else times)


def _kind(origin: str, symbol: str) -> str:
    """An exchange and a timeframe, or else nothing."""
    return origin if f":{symbol} " in origin else ""


def _zone_of(times: Sequence[datetime], likeliest: tzinfo | None) -> tzinfo | None:
    """Times as text have only an offset, so this is any zone with the same summers."""

    def fits(zone: tzinfo) -> bool:
        return all(x.astimezone(zone).utcoffset() == x.utcoffset() for x in times if x.tzinfo)

    def fitting(names: Sequence[str]) -> tzinfo | None:
        return next(filter(fits, map(ZoneInfo, names)), None)

    if likeliest and fits(likeliest):
        return likeliest
    if len({time.utcoffset() for time in times} - {None}) < 2:
        return times[0].tzinfo
    return fitting(LIKELY_ZONES) or fitting(sorted(available_timezones())) or UTC
