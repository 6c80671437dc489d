"""Running any strategy on backtrader's own engine and broker."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.notes import note, note_once
from relu_bt.other_columns import with_every_column
from relu_bt.plugin.bars_feed import BarsFeed
from relu_bt.plugin.broker import AccountBroker
from relu_bt.plugin.fast.engine import FastCerebro
from relu_bt.plugin.recorder import (
    RunRecorder,
    TooShort,
    never_warm,
    waits_for_resampling,
    warm_row,
)
from relu_bt.plugin.script import Script
from relu_bt.plugin.strategy import SignalStrategy
from relu_bt.prices.market import Market
from relu_bt.progress import progress
from relu_bt.trading.account import Account
from relu_bt.trading.book import Run
from relu_bt.trading.tables import check_turns


def run_cerebro(
    name: str,
    kind: Any,
    params: dict[str, Any],
    market: Market,
    account: Account,
    first: int | None,
    script: Script,
    only: list[int] | None = None,
) -> Run:
    """The strategy first acts at the close of row `first`: by default, once it has warmed up.

    It is shown `only` these assets, if they are given.
    """
    if only is not None and len(only) < len(market.bars):
        fewer = market.only(only)
        start = None if first is None else fewer.first_from(market.times[first])
        run = run_cerebro(name, kind, params, fewer, account, start, script)
        run = _widened(run, fewer, market, only)
        return run if first is None else replace(run, first=first)
    try:
        return _run(name, kind, params, market, account, first, script)
    except TooShort as short:
        # backtrader cannot warm up on these, and would wait for them for ever.
        note(f"Left out, as too short for {name}: {', '.join(short.assets)}.")
        kept = [asset for asset, label in enumerate(market.bars) if label not in short.assets]
        return run_cerebro(name, kind, params, market, account, first, script, kept)


def first_decision(kind: Any, params: dict[str, Any], market: Market, script: Script) -> int:
    """The row on which a plain strategy has warmed up. Only resampled feeds must be run for it."""
    cerebro = bt.Cerebro(stdstats=False)
    for name, bars in _on_rows(kind, market):
        shown = bars if script.resample else bars[:2]
        cerebro.adddata(BarsFeed(dataname=shown, inputs=market.inputs), name=name)
    Script(resample=script.resample).apply(cerebro)
    cerebro.addstrategy(kind, **params)
    cerebro.addanalyzer(_Probe, market=market)
    try:
        cerebro.run()
    except _Warm as found:
        return found.row
    raise never_warm(kind)


def _run(
    name: str,
    kind: Any,
    params: dict[str, Any],
    market: Market,
    account: Account,
    first: int | None,
    script: Script,
) -> Run:
    with progress("Backtesting", len(market.times)) as advance:
        cerebro = cerebro_for(name, kind, params, market, account, first, script, advance=advance)
        cerebro._tell = note_once  # and not for each row of a sweep
        analyzers = cerebro.run()[0].analyzers
    (recorder,) = (each for each in analyzers if isinstance(each, RunRecorder))
    analyses = {label: x.get_analysis() for label, x in analyzers.getitems() if x is not recorder}
    return replace(recorder.run(), analyses=analyses, script=script.in_words())


def cerebro_for(
    name: str,
    kind: Any,
    params: dict[str, Any],
    market: Market,
    account: Account,
    first: int | None,
    script: Script,
    feeds: Market | None = None,
    advance: Callable[[int], object] = lambda bars: None,
) -> Any:
    """Ready to run. Its `feeds` are the market's, or the first bars of them."""
    if not issubclass(kind, SignalStrategy):
        check_turns(name, market, account, None)
        if market.inputs and market.timeline.moments:
            raise InputError(
                f"{name} is not a SignalStrategy, so with inputs its assets must share their times."
            )
        if account.leverage != 1:
            raise InputError(
                f"{name} is not a SignalStrategy, so it takes leverage from its commission scheme."
            )
    cerebro = FastCerebro(stdstats=False, cheat_on_open=kind.next_open is not bt.Strategy.next_open)
    feeds = feeds or market
    for label, bars in _on_rows(kind, feeds):
        cerebro.adddata(BarsFeed(dataname=bars, inputs=feeds.inputs), name=label)
    cerebro.broker = AccountBroker(name, market, account, first or 0)
    cerebro.addstrategy(kind, **params)
    cerebro.addanalyzer(RunRecorder, first=first, advance=advance)
    script.apply(cerebro)
    return cerebro


def _on_rows(kind: Any, market: Market) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each asset's bars with the times of their rows, so that Cerebro takes one step a row."""
    for (name, bars), rows in zip(market.bars.items(), market.timeline.rows, strict=True):
        if market.timeline.moments:
            bars = bars if issubclass(kind, SignalStrategy) else with_every_column(bars)
            bars = bars.set_axis(market.times[rows])
        yield name, bars


def _widened(run: Run, fewer: Market, market: Market, kept: list[int]) -> Run:
    """A run on some of a market's assets, on the rows and columns of the whole."""
    rows = np.zeros(len(fewer.times), np.intp)
    for own, asset in zip(fewer.timeline.rows, kept, strict=True):
        rows[own] = market.timeline.rows[asset]
    stop = len(market.times) if run.equity[-1] > 0 else rows[len(run.equity) - 1] + 1
    equity = run.equity[(rows.searchsorted(np.arange(stop), "right") - 1).clip(0)]
    return replace(run.placed(rows, kept, len(market.bars)), equity=equity)


class _Warm(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


class _Probe(bt.Analyzer):  # type: ignore[misc]
    params = {"market": None}

    def start(self) -> None:
        if not waits_for_resampling(self.strategy, self.p.market):
            raise _Warm(warm_row(self.strategy, self.p.market)[0])

    def nextstart(self) -> None:
        raise _Warm(len(self.strategy) - 1)
