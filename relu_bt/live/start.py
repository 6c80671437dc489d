"""Starting from a journal: its rows go through a backtest, and the last few are traded again."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from relu_bt.clock import stamps
from relu_bt.live.lookout import Lookout
from relu_bt.live.memory import Memory
from relu_bt.live.plain_trader import PlainTrader
from relu_bt.live.plan import Past, Plan
from relu_bt.live.rows import Arrival, WaitingRows
from relu_bt.live.trader import Trader
from relu_bt.prices.live_bar import each_bar
from relu_bt.prices.live_source import INPUT
from relu_bt.prices.timeline import Timeline

FEWEST_ROWS = 40  # that are worth a backtest, and that show the length of every symbol's bars
ROW_BEFORE = 1.2  # bars back from a stamp, which is surely in an earlier row


def start(
    plan: Plan,
    memory: Memory,
    lookout: Lookout | None,
    ends: Mapping[str, int],
    since: float,
    length: float,
    new: Sequence[Arrival],
) -> tuple[Trader | PlainTrader, WaitingRows]:
    """The rows wait from before the stamp `since`, with the `new` bars that the journal lacks."""
    symbols, tables = list(memory.symbols), memory.tables()
    inputs = {x: tables.pop(INPUT + x, memory.frame()) for x in plan.inputs}
    tables = {name: table for name, table in tables.items() if name in symbols}
    seconds = length / 1e6 if length < math.inf else None
    trader = (
        Trader(plan, symbols, inputs, lookout, seconds)
        if plan.rules
        else PlainTrader(plan, symbols)
    )
    trader.ends, rows = ends, WaitingRows()
    rows.length = length
    if files := {name: memory.files[name] for name in symbols if name in memory.files}:
        trader.check(_past(files, {}, {}))

    places: Any = [range(len(table)) for table in tables.values()]  # the row of each bar
    stop = 0
    if isinstance(trader, Trader) and _can_backtest(plan, tables, len(symbols)):
        past = _past(tables, inputs, ends)
        times, places = stamps(past.times), past.timeline.rows
        stop = min(len(times) - 1, int(times.searchsorted(since - ROW_BEFORE * length)))
        trader.check(past)
        trader.prime(past, stop)

    again: list[Arrival] = []
    for (symbol, table), own in zip(tables.items(), places, strict=True):
        first = bisect_left(own, stop - 1)
        bars = each_bar(table.iloc[first:], plan.further_columns)
        for place, bar in zip(own[first:], bars, strict=True):
            arrival = Arrival(symbol, bar, is_new=False)
            (rows.add if place < stop else again.append)(arrival)
    while rows.waiting:  # the backtest's last row, so that a bar before it is seen to be late
        rows.pop()
    rows.undecided.clear()
    for arrival in sorted([*again, *new], key=lambda each: each.bar.stamp):
        rows.add(arrival)
    rows.last_added = max((rows.latest[each.symbol] for each in new), default=-math.inf)
    return trader, rows


def _can_backtest(plan: Plan, tables: Mapping[str, pd.DataFrame], symbols: int) -> bool:
    assert plan.rules
    fewest = symbols if plan.rules.shares is not None else 1 + plan.rules.across_assets
    return len(tables) >= fewest and max(map(len, tables.values())) >= FEWEST_ROWS


def _past(
    tables: Mapping[str, pd.DataFrame], inputs: dict[str, pd.DataFrame], ends: Mapping[str, int]
) -> Past:
    indexes: dict[str, Any] = {name: table.index for name, table in tables.items()}
    ended = frozenset(x for x in ends if x in tables and stamps(indexes[x])[-1] == ends[x])
    return Past(dict(tables), Timeline.of(indexes), inputs, ended)
