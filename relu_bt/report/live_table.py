"""A live run as a table in the terminal: the latest bars, with the forming one last."""

import math
import sys
import threading
from collections import deque
from typing import Any, Self

import numpy as np
from rich import box
from rich.live import Live
from rich.table import Table

from relu_bt.live.update import Update
from relu_bt.live.wording import flips, order_text
from relu_bt.report.outlook_view import PRICE_DIGITS, SIGNAL_DIGITS, WIDEST_FLIP, outwards
from relu_bt.report.terminal import plain

MOST_ROWS = 15
LINES_AROUND_ROWS = 6
SECONDS_A_FRAME = 0.1
HEADER = ("Close", "Signal", "Weight", "Next signal", "Flips at")


class LiveTable:
    """Call it with each update. It draws on its own thread, and only when there is news."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._closed: deque[Update] = deque(maxlen=MOST_ROWS + 1)
        self._forming: Update | None = None
        self._book: dict[str, tuple[Update | None, Update | None]] = {}  # closed, and forming
        self._news, self._over = threading.Event(), threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        # Notes scroll above the table, unless they are being sent elsewhere.
        self._live = Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty())

    def __enter__(self) -> Self:
        self._painter.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        self._news.set()
        self._painter.join()
        if self._book:
            self._live.update(self._table())
            self._live.stop()

    def __call__(self, update: Update) -> None:
        if not self._book:  # until now, the terminal was left to a progress bar
            self._live.start()
        self._forming = None if update.bar.closed else update
        last, _ = self._book.get(update.symbol, (None, None))
        self._book[update.symbol] = (update, None) if update.bar.closed else (last, update)
        if update.bar.closed:
            self._closed.append(update)
        self._news.set()

    def _paint(self) -> None:
        while self._news.wait() and not self._over.is_set():
            self._news.clear()
            self._live.update(self._table(), refresh=True)
            self._over.wait(SECONDS_A_FRAME)

    def _table(self) -> Table:
        table = Table(
            title=plain(self._title, "bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        book, room = self._book.copy(), max(1, self._live.console.height - LINES_AROUND_ROWS)
        if len(book) > 1:
            return _with_book(table, book, room)
        _add_columns(table, "Time", *HEADER)
        updates = [*self._closed.copy(), *filter(None, [self._forming])]
        clock = _clock_format(updates)
        for before, update in list(zip([None, *updates], updates, strict=False))[
            -min(MOST_ROWS, room) :
        ]:
            table.add_row(*_cells(update, clock), style=_style(before, update))
        if said := "".join(_said(last) for last, _ in book.values()):
            table.caption, table.caption_justify = plain(said), "left"
        return table


def _add_columns(table: Table, first: str, *others: str) -> None:
    table.add_column(first, no_wrap=True)
    for title in others:
        table.add_column(title, justify="right", overflow="fold")


def _with_book(
    table: Table, book: dict[str, tuple[Update | None, Update | None]], room: int
) -> Table:
    """A row for each symbol: its last closed bar, and its price now."""
    _add_columns(table, "Symbol", "Time", "Close", "Weight", "Now", "Next")
    clock = _clock_format([last for last, _ in book.values() if last])
    for symbol, (last, forming) in list(book.items())[:room]:
        now = _figure(forming.bar.close, PRICE_DIGITS) if forming else ""
        time, close, _, weight, *_ = (
            _cells(last._replace(next_bar=None), clock) if last else [""] * 4
        )
        coming = ". ".join(flips(last.outlook, last.bar.close)) if last else ""
        table.add_row(plain(symbol), time, close, weight, now, plain(coming))
    if len(book) > room:
        table.caption = f"And {len(book) - room:,} more, which `relu-bt status` shows."
    return table


def _said(update: Update | None) -> str:
    if update is None:
        return ""
    return ", ".join(map(order_text, update.orders or ())) or update.outlook.get("sentence", "")


def _clock_format(updates: list[Update]) -> str:
    times = [update.bar.time for update in updates]
    if any(time.second for time in times):
        return "%m-%d %H:%M:%S"
    return "%m-%d %H:%M" if any(time.hour or time.minute for time in times) else "%Y-%m-%d"


def _cells(update: Update, clock: str) -> list[str]:
    bar = update.bar
    figures = (bar.close, PRICE_DIGITS), (update.signal, SIGNAL_DIGITS), (update.weight, 3)
    cells = [_figure(*each) for each in figures]
    bounds = _bounds(update.outlook) if update.next_bar else ["" if bar.closed else "forming"]
    return [bar.time.strftime(clock), *cells, *bounds]


def _figure(value: float, digits: int) -> str:
    if math.isnan(value):
        return "-"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _bounds(next_bar: dict[str, Any]) -> list[str]:
    lower, upper, brackets = next_bar["lower"], next_bar["upper"], next_bar["flips"]
    proved = outwards(
        -math.inf if lower is None else lower, math.inf if upper is None else upper, 2
    )
    if not brackets:
        return [proved, "none"]
    low, high = brackets[0]
    first = _figure(low, PRICE_DIGITS) if high - low <= WIDEST_FLIP * abs(high) else "undecided"
    return [proved, first + (f" +{len(brackets) - 1}" if brackets[1:] else "")]


def _style(before: Update | None, update: Update) -> str:
    if not update.bar.closed:
        return "dim"
    change = update.weight - before.weight if before else 0.0
    return "green" if change > 0 else "red" if change < 0 else ""
