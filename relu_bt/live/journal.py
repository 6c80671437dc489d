"""The journal of a live run: a SQLite database of its closed bars, and of what it said."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.files import check_writable
from relu_bt.kernels.jit import Floats
from relu_bt.live.journal_format import APPLICATION, FORMAT, SCRIPTS
from relu_bt.live.update import Update
from relu_bt.notes import note
from relu_bt.prices.live_bar import PRICES, Bar
from relu_bt.times import DAY

ROWS_AT_ONCE = 1000  # that wait to be written, where nothing waits for them
ROWS_READ = 32_768
BAR_FIELDS = "stamp, time, open, high, low, close, volume, has_open, others"
STORED = np.dtype([("symbol", object), ("stamp", int), ("id", int), *((x, float) for x in PRICES)])
FAULTS = (sqlite3.Error, ValueError, TypeError, KeyError, OverflowError)  # most from a bad row


class Journal:
    """A bar is committed before its line is printed. Without a path, it ends with the run."""

    def __init__(self, path: str | PathLike[str] | None) -> None:
        self.path, self._rows = path, list[tuple[Any, ...]]()
        file = None if path is None else check_writable(path)
        with ExitStack() as opened, reporting_faults(path):
            self._db = opened.enter_context(closing(sqlite3.connect(file or "")))
            format_of(self._db, path)  # before anything is written in or beside another's file
            if file:
                opened.enter_context(self._lock(file))
                # Others can then read without waiting. A network drive may refuse it.
                with suppress(sqlite3.OperationalError):
                    self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
            # Not committed yet: a run that is refused leaves the file as it was.
            self._db.executescript(f"BEGIN; {SCRIPTS.get(format_of(self._db, path), '')}")
            check_rows(self._db)
            self.close = opened.pop_all().close
        ((self._last,),) = self.query("SELECT coalesce(max(id), 0) FROM bars")
        ((self._printed,),) = self.query("SELECT coalesce(max(printed), 0) FROM run")
        self._saved = self._printed

    def query(self, sql: str, *values: object) -> list[Any]:
        """Any statement. What it changes is kept by the next `commit`."""
        with reporting_faults(self.path):
            self._write()
            return self._db.execute(sql, values).fetchall()

    def each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with reporting_faults(self.path):
            self._db.executemany(sql, rows)

    def refusal(self, why: str) -> InputError:
        return InputError(f"The journal {self.path} is another run's: {why}. Use a new file.")

    def record(self, what: str) -> None:
        """Says what has changed, and keeps it on the record."""
        note(what)
        self.query("INSERT INTO changes VALUES (?, ?)", f"{datetime.now(UTC):%Y-%m-%d %H:%M}", what)

    def add(self, update: Update, is_shown: bool) -> None:
        symbol, bar, signal, weight, next_bar, orders = update
        self._last += 1
        told = signal, weight, next_bar, orders and json.dumps(orders), is_shown
        self._rows.append((self._last, symbol, *fields_of(bar), *told))
        if len(self._rows) >= ROWS_AT_ONCE:
            with reporting_faults(self.path):
                self._write()

    def commit(self) -> None:
        if self.path is None:
            return
        try:
            self._write()
            if self._saved != self._printed:
                self._db.execute("UPDATE run SET printed = ?", (self._printed,))
            self._db.commit()
        except FAULTS as error:
            raise _fault(self.path, error) from error
        self._saved = self._printed

    def keep_place(self) -> None:
        """After a fault. Even on a full disk there may be room to say which lines are out."""
        with suppress(sqlite3.Error), self._db:
            self._db.rollback()
            if self._saved != self._printed:
                self._db.execute("UPDATE run SET printed = ?", (self._printed,))

    def mark_printed(self) -> None:
        """All lines so far. It is written with the next commit."""
        self._printed = self._last

    def unprinted(self) -> list[Update]:
        return self.updates("WHERE id > ? AND shown ORDER BY id", self._printed)

    def updates(self, clause: str, *values: object) -> list[Update]:
        with reporting_faults(self.path):
            self._write()
            return read_updates(self._db, clause, *values)

    def tables(self, others: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
        """Each symbol's bars by stamp, with their ids and these further columns."""
        # NULL is no float, and no price is infinite.
        prices = "iif(has_open, open, 9e999), high, low, close, coalesce(volume, 9e999)"
        parts: defaultdict[str, list[Floats]] = defaultdict(list)
        with reporting_faults(self.path):
            self._write()
            cursor = self._db.execute(f"SELECT symbol, stamp, id, {prices} FROM bars")
            further = self._db.execute("SELECT coalesce(others, '{}') FROM bars")
            while len(rows := np.fromiter(islice(cursor, ROWS_READ), STORED)):
                more = [json.loads(x) for (x,) in further.fetchmany(len(rows))] if others else []
                columns = [rows[x] for x in PRICES] + [
                    [y.get(x, np.inf) for y in more] for x in others
                ]
                # A float64 holds a stamp only as its bits.
                table = np.column_stack([*columns, rows["id"], rows["stamp"].view(float)])
                numbers, symbols = pd.factorize(rows["symbol"])
                pieces = np.split(
                    table[numbers.argsort(kind="stable")], np.bincount(numbers).cumsum()
                )
                for symbol, piece in zip(symbols, pieces, strict=False):
                    if not isinstance(symbol, str):
                        raise ValueError(f"a bar has the symbol {symbol!r}")
                    parts[symbol].append(piece.copy())
        return {name: _table(np.concatenate(parts.pop(name)), others) for name in list(parts)}

    def times(self) -> Mapping[str, list[datetime]]:
        """A time from each day of each symbol, as the source wrote it."""
        found: dict[str, list[datetime]] = {}
        for symbol, time in self.query(f"SELECT symbol, time FROM bars GROUP BY 1, stamp / {DAY}"):
            with reporting_faults(self.path):
                found.setdefault(symbol, []).append(datetime.fromisoformat(time))
        return found

    def _write(self) -> None:
        if self._rows:
            rows, self._rows = self._rows, []
            self._db.executemany(f"INSERT INTO bars VALUES ({'?, ' * 15}?)", rows)

    @contextmanager
    def _lock(self, file: Path) -> Iterator[None]:
        """SQLite's lock on an empty file: it works on any system, and dies with the process."""
        with closing(sqlite3.connect(f"{file}-lock", timeout=0)) as lock:
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise InputError(f"The journal {self.path} is in use by another run.") from None
            yield


def _table(rows: Floats, others: Sequence[str]) -> pd.DataFrame:
    stamps = rows[:, -1].view(np.int64)
    order = stamps.argsort()
    columns = np.ascontiguousarray(rows[order, :-1].T)
    columns[np.isinf(columns)] = np.nan
    return pd.DataFrame(columns.T, stamps[order], [*PRICES, *others, "id"], copy=False)


def fields_of(bar: Bar) -> tuple[Any, ...]:
    """As `BAR_FIELDS`."""
    others = bar.others and json.dumps({x: y for x, y in bar.others.items() if math.isfinite(y)})
    return bar.stamp, bar.time.isoformat(), *bar[2:7], bar.has_open, others


def read_updates(database: sqlite3.Connection, clause: str, *values: object) -> list[Update]:
    sql = f"SELECT symbol, next_bar, orders, signal, weight, {BAR_FIELDS} FROM bars {clause}"
    updates = []
    for symbol, next_bar, orders, signal, weight, stamp, time, *row in database.execute(
        sql, values
    ):
        numbers = (math.nan if x is None else float(x) for x in (signal, weight, *row[:5]))
        signal, weight, open, high, low, close, volume = numbers
        prices = open, high, low, close, volume
        bar = Bar(stamp, datetime.fromisoformat(time), *prices, has_open=bool(row[5]))
        updates.append(Update(symbol, bar, signal, weight, next_bar, orders and json.loads(orders)))
    return updates


def format_of(database: sqlite3.Connection, path: object) -> int:
    """0 for an empty file."""
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION:
        raise InputError(f"{path} is a database, but not a journal of relu-bt.")
    if tables and version > FORMAT:
        raise InputError(
            f"The journal {path} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade relu-bt."
        )
    return int(version) if tables else 0


def check_rows(database: sqlite3.Connection) -> None:
    """SQLite lets any column hold any value. Within `reporting_faults`."""
    for name, source, state in database.execute(
        "SELECT symbol, source, coalesce(state, '{}') FROM symbols "
        "UNION ALL SELECT strategy, source, params FROM run"
    ):
        if not (type(name) is type(source) is str and isinstance(json.loads(state), dict)):
            raise ValueError(f"its row for {name!r} is damaged")


@contextmanager
def reporting_faults(path: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FAULTS as error:
        raise _fault(path, error) from error


def _fault(path: object, error: Exception) -> InputError:
    return InputError(f"Cannot use the journal {path or 'in the temporary folder'}: {error}.")
