"""An account through the rows of a market: its opens, then the stops within its bars, its closes.

The compiled engine runs all three. In Cerebro the broker does the second.
"""

import math

import numpy as np

from relu_bt.kernels import book, decisions, fills, quiet
from relu_bt.kernels.book import Quotes, Record, Records, Wishes, cell, entry, inlined, inner
from relu_bt.kernels.jit import Floats

# Not Python's, for each of which numba would compile `_take_turns` anew.
AT_OPEN, AT_CLOSE = np.False_, np.True_


@entry
def replay(
    sleeves: Records,
    ledgers: Records,
    quotes: Quotes,
    wishes: Wishes,
    row: int,
    stop: int,
    last_close: bool,
    equity: Floats,
    log: Records,
) -> int:
    """Trades from `row`, and returns where it got to: `stop`, unless the log or the run ended.

    Without `last_close` it leaves the last row's close to be acted on by the next call.
    """
    ledger = ledgers[0]
    busy = ledger["at_close"] or ledger["maintenance"] or ledger["overlaps"] or quotes.rates.size
    while row < stop and ledger["logged"] + book.MOST_LOGGED * len(sleeves) <= len(log):
        if not ledger["opened"]:
            if quotes.rates.size:
                _accrue(sleeves, ledger, quotes.rates, row)
            open_row(sleeves, ledgers, quotes, row, log)
            if ledger["has_stops"] and not ledger["state"]:
                _fill_stops(sleeves, ledger, quotes, row, log)
            ledger["opened"] = True
        if not ledger["state"]:
            if row == stop - 1 and not last_close:
                return stop
            close_row(sleeves, ledgers, quotes, wishes, row, log)
        equity[row], ledger["opened"] = ledger["value"], False
        row += 1
        if ledger["state"]:
            break
        if row < stop and not busy:
            last = quiet.pass_over(sleeves, ledger, quotes, wishes, row, stop, equity)
            row, ledger["opened"] = max(row, last), last >= row
    return row


@entry
def open_row(sleeves: Records, ledgers: Records, quotes: Quotes, row: int, log: Records) -> None:
    """Values the account at the row's opens and, unless it trades at closes, trades at them."""
    _take_turns(sleeves, ledgers[0], quotes, row, AT_OPEN, log)


@entry
def close_row(
    sleeves: Records, ledgers: Records, quotes: Quotes, wishes: Wishes, row: int, log: Records
) -> None:
    """Takes in the row's closes and what the strategy says at them, and values the account."""
    ledger, asked = ledgers[0], 0.0
    ledger["scale"] = cell(wishes.scales, 0, row - wishes.first)
    ledger["period"] = cell(wishes.periods, 0, row - wishes.first)
    for asset in range(len(sleeves)):
        sleeve = sleeves[asset]
        sleeve["close"] = quotes.closes[asset, row]
        decisions.observe(sleeve, ledger, wishes, asset, row)
        asked += abs(sleeve["asked"])
        if quotes.last_rows[asset] == row:
            sleeve["asked"] = sleeve["weight"] = 0.0
    if ledger["allocates"] and asked > ledger["leverage"] * decisions.ROUNDING:
        ledger["state"] = book.ALLOCATION_TOO_LARGE
    if ledger["at_close"] and not ledger["state"]:
        _take_turns(sleeves, ledger, quotes, row, AT_CLOSE, log)
    if ledger["state"]:
        return

    held = gross = 0.0
    for asset in range(len(sleeves)):
        sleeve = sleeves[asset]
        if not ledger["overlaps"]:
            sleeve["mark"] = sleeve["close"]
        if sleeve["size"]:
            if quotes.last_rows[asset] == row:
                fills.leave(sleeve, ledger, sleeve["close"], book.DELISTED, log, row, asset)
            held += fills.worth(sleeve["size"], sleeve["cost"], sleeve["close"])
            gross += abs(sleeve["size"]) * sleeve["close"]
    ledger["value"] = ledger["cash"] + held
    if ledger["value"] <= 0:
        ledger["state"] = book.BUST
    elif ledger["value"] < ledger["maintenance"] * gross:
        for asset in range(len(sleeves)):
            if sleeves[asset]["size"]:
                sleeves[asset]["owed"] = book.MARGIN_CALL


@inlined
def _take_turns(
    sleeves: Records, ledger: Record, quotes: Quotes, row: int, at_close: np.bool_, log: Records
) -> None:
    """Each asset's price counts from its turn, so no order depends on one that comes later."""
    trades, count = at_close == ledger["at_close"], len(sleeves)
    invested = 0.0
    for asset in range(count):
        invested += sleeves[asset]["size"] * sleeves[asset]["mark"]
    end = 0
    while end < count:
        start, turn, due = end, cell(quotes.turns, end, row), False
        while end < count and cell(quotes.turns, end, row) == turn:
            asset = cell(quotes.queue, end, row)
            sleeve, end = sleeves[asset], end + 1
            sleeve["reason"] = book.NONE
            if math.isnan(quotes.opens[asset, row]):
                continue
            price = quotes.closes[asset, row] if at_close else quotes.opens[asset, row]
            if sleeve["size"]:
                invested = (invested - sleeve["size"] * sleeve["mark"]) + sleeve["size"] * price
            sleeve["mark"] = price
            if trades:
                sleeve["reason"] = decisions.decide(sleeve, ledger, price)
                due |= sleeve["reason"] != book.NONE
        if ledger["cash"] + invested <= 0:
            ledger["value"], ledger["state"] = ledger["cash"] + invested, book.BUST_AT_OPEN
            return
        for sales_first in range(2 * due):
            for place in range(start, end):
                asset, side = cell(quotes.queue, place, row), 2.0 * sales_first - 1
                sleeve = sleeves[asset]
                if sleeve["reason"]:
                    if not ledger["quoted"]:
                        sleeve["buy"] = sleeve["mark"] * (1 + ledger["slippage"])
                        sleeve["sell"] = sleeve["mark"] * (1 - ledger["slippage"])
                    others = invested - sleeve["size"] * sleeve["mark"]
                    if fills.trade(sleeve, ledger, side, others, log, row, asset):
                        sleeve["reason"] = book.NONE
                        invested = others + sleeve["size"] * sleeve["mark"]
    # With trades at the close, the opens of other exchanges must not size them.
    if not trades and count > 1:
        for asset in range(count):
            sleeves[asset]["mark"] = sleeves[asset]["close"]


@inlined
def _fill_stops(sleeves: Records, ledger: Record, quotes: Quotes, row: int, log: Records) -> None:
    for asset in range(len(sleeves)):
        sleeve, first = sleeves[asset], quotes.opens[asset, row]
        if not sleeve["size"] or math.isnan(first):
            continue
        high, low = quotes.highs[asset, row], quotes.lows[asset, row]
        stop, price = decisions.stop_reached(sleeve, first, high, low)
        if stop:
            decisions.stop_out(sleeve)
            if stop == book.PROFIT and price != first:  # a limit order has no slippage
                fills.fill(sleeve, ledger, -sleeve["size"], price, price, stop, log, row, asset)
            else:
                fills.leave(sleeve, ledger, price, stop, log, row, asset)


@inner
def _accrue(sleeves: Records, ledger: Record, rates: Floats, row: int) -> None:
    shorts = 0.0
    for asset in range(len(sleeves)):
        shorts -= min(sleeves[asset]["size"], 0.0) * sleeves[asset]["close"]
    earned = fills.interest(ledger["cash"], shorts, rates[0, row], rates[1, row], rates[2, row])
    ledger["cash"] += earned
    ledger["interest"] += earned
