"""How a journal's book stands, read without disturbing its run."""

import json
import math
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from relu_bt.errors import InputError
from relu_bt.live import staleness
from relu_bt.live.journal import check_rows, format_of, read_updates, reporting_faults
from relu_bt.live.journal_format import FORMAT, SCRIPTS
from relu_bt.shown import ShowsItself


@dataclass(frozen=True)
class Standing:
    """One symbol. A number that is not known is NaN."""

    symbol: str | None
    weight: float  # from the next open, as on its line
    target: float  # that weight as a part of the account
    orders: str | None  # those that are due or resting, in words
    units: float  # held now
    profit: float  # on paper, after costs, over all the journal's bars
    time: datetime  # of its last bar
    age: float  # in seconds
    stale: bool
    close: float
    signal: float
    next_bar: dict[str, Any] | None
    undelivered: dict[str, str]  # by outlet


@dataclass(frozen=True, repr=False)
class LiveStatus(ShowsItself):
    source: str
    strategy: str
    params: dict[str, Any]
    value: float  # of the paper account
    symbols: list[Standing]
    changes: list[dict[str, str]]  # on the record, oldest first


def read_status(path: str | PathLike[str]) -> LiveStatus:
    file = Path(path)
    if not file.is_file():
        raise InputError(f"There is no journal {path}.")
    uri = f"{file.resolve().as_uri()}?mode=rw"  # as only then does SQLite tidy up its log
    with reporting_faults(path), closing(sqlite3.connect(uri, uri=True)) as database:
        version = format_of(database, path)
        if version == FORMAT:
            return _read(database, path)
        with closing(sqlite3.connect("")) as copy:
            database.backup(copy)
            copy.executescript(SCRIPTS[version])
            return _read(copy, path)


def _read(database: sqlite3.Connection, path: object) -> LiveStatus:
    database.execute("BEGIN")  # all of one moment
    check_rows(database)
    run = database.execute("SELECT source, strategy, params, value FROM run").fetchone()
    if run is None:
        raise InputError(f"The journal {path} has no bars yet.")
    waiting: dict[str, dict[str, str]] = {}
    for outlet, symbol, text in database.execute(
        "SELECT outlet, symbol, waiting FROM alerts WHERE waiting NOT NULL"
    ):
        waiting.setdefault(symbol, {})[outlet] = text
    symbols = []
    for symbol, text in database.execute(
        "SELECT symbol, state FROM symbols WHERE state NOT NULL ORDER BY symbol"
    ).fetchall():
        if state := json.loads(text) or _last_line(database, symbol):
            symbols.append(_standing(state, waiting.get(symbol, {})))
    changes = [{"made": x, "what": y} for x, y in database.execute("SELECT * FROM changes")]
    source, strategy, params, value = run
    return LiveStatus(source, strategy, json.loads(params), _number(value), symbols, changes)


def _last_line(database: sqlite3.Connection, symbol: str) -> dict[str, Any]:
    """For a run that has yet to catch up, or one of an earlier release."""
    clause = "WHERE symbol = ? ORDER BY stamp DESC LIMIT ?"
    updates = read_updates(database, clause, symbol, staleness.RECENT_BARS)
    if not updates:
        return {}
    stamps = [update.bar.stamp for update in reversed(updates)]
    known = {"stamp": stamps[-1], "stale_after": staleness.usual_age(stamps)}
    return {**json.loads(updates[0].json()), **known}


def _standing(state: dict[str, Any], undelivered: dict[str, str]) -> Standing:
    age, time = staleness.age(state["stamp"]), datetime.fromisoformat(state["time"])
    weight, target, units, profit, close, signal = (
        _number(state.get(name))
        for name in ("weight", "target", "units", "profit", "close", "signal")
    )
    held = weight, target, state.get("standing"), units, profit
    stale = age > (state["stale_after"] or math.inf)
    symbol = None if state["symbol"] is None else str(state["symbol"])
    last = time, age, stale, close, signal
    return Standing(symbol, *held, *last, state["next_bar"], undelivered)


def _number(stored: float | None) -> float:
    return math.nan if stored is None else float(stored)
