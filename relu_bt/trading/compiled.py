"""Running a SignalStrategy without Cerebro: its features in one batch, its fills in one loop."""

import numpy as np

from relu_bt.kernels.book import FILL, Quotes, Records, Wishes
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.replay import replay
from relu_bt.prices.market import Market
from relu_bt.times import time_text
from relu_bt.trading.account import Account
from relu_bt.trading.book import Book, Run
from relu_bt.trading.rules import Rules, periods_of
from relu_bt.trading.tables import check_turns, quotes_of, wishes_of

CELLS_A_CALL = 1 << 22  # between which Python hears Ctrl-C
LOG_LINES = 1 << 11


def open_book(name: str, rules: Rules, market: Market, account: Account, first: int) -> Book:
    """In cash, before the close of row `first`."""
    book = Book.of(list(market.bars), account, rules)
    book.ledger["opened"], book.ledger["overlaps"] = True, check_turns(name, market, account, rules)
    if rules.rebalance:
        book.sleeves["period"] = periods_of(market.times[first : first + 1], rules.rebalance)
    return book


def trade(
    book: Book,
    quotes: Quotes,
    wishes: Wishes,
    start: int,
    stop: int,
    equity: Floats,
    lines: list[Records] | None = None,
    last_close: bool = True,
) -> int:
    """Takes the book through these rows. Fills `equity`, and adds what it logs to `lines`.

    Returns the row after the last, which is before `stop` if the account went bust or the book
    has a fault. Without `last_close`, that close is left for other wishes to act on.
    """
    if not all(table.flags.c_contiguous for table in (*quotes[:4], *wishes[1:], equity)):
        raise ValueError("The kernel loads many rows at once, so its tables must be contiguous.")
    count = len(book.assets)
    log = book.new_log(min(stop - start, 1 + LOG_LINES // count))
    while start < stop and not book.ledger["state"]:
        end = min(stop, start + 1 + CELLS_A_CALL // count)
        closes = last_close or end < stop
        start = replay(book.sleeves, book.ledgers, quotes, wishes, start, end, closes, equity, log)
        taken = book.take(log)
        if lines is not None:
            lines.append(taken.copy())
    return start


def require_no_fault(book: Book, market: Market, stop: int) -> None:
    if book.has_fault:
        raise book.fault(time_text(market.times[stop - 1]))


def run_compiled(
    name: str,
    rules: Rules,
    market: Market,
    account: Account,
    first: int,
    wishes: Wishes | None = None,
    stop: int | None = None,
) -> Run:
    rules.require_complete()
    book = open_book(name, rules, market, account, first)
    quotes = quotes_of(market, account, first, ranges=rules.stops is not None)
    equity, lines = np.full(len(market.times), account.cash), list[Records]()
    wishes = wishes or wishes_of(rules, market)
    stop = trade(book, quotes, wishes, first, stop or len(equity), equity, lines)
    require_no_fault(book, market, stop)
    return run_of(book, equity[:stop], lines, first)


def run_of(book: Book, equity: Floats, lines: list[Records], first: int) -> Run:
    log = np.concatenate([np.empty(0, FILL), *lines])
    return Run(equity, log, first, book.last_prices, float(book.ledger["interest"]), book=book)
