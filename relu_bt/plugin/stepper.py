"""Any backtrader strategy, taken through its bars one row at a time."""

import threading
from collections.abc import Mapping, Sequence
from queue import SimpleQueue
from typing import Any

import backtrader as bt
import pandas as pd

from relu_bt.plugin.broker import AccountBroker
from relu_bt.plugin.live_feed import BarFeed
from relu_bt.plugin.script import Script
from relu_bt.prices.live_bar import Bar
from relu_bt.trading.account import Account


class Stepper:
    """Cerebro keeps its own loop, so it runs on a thread, but never while the caller does."""

    def __init__(
        self,
        kind: Any,
        params: Mapping[str, Any],
        symbols: Sequence[str],
        account: Account,
        script: Script,
    ) -> None:
        self.feeds = {symbol: _Feed() for symbol in symbols}
        cerebro = bt.Cerebro(
            stdstats=False, cheat_on_open=kind.next_open is not bt.Strategy.next_open
        )
        for symbol, feed in self.feeds.items():
            cerebro.adddata(feed, name=symbol)
        self.broker = cerebro.broker = AccountBroker(kind.__name__, None, account, 0)
        cerebro.addstrategy(kind, **params)
        cerebro.addanalyzer(_Pause, stepper=self)
        script.apply(cerebro)
        self.flows = dict.fromkeys(symbols, 0.0)  # the cash that each symbol's fills have brought
        self.fills: list[tuple[Any, float, float]] = []  # of the last row: order, size and price
        self._cerebro, self._thread = cerebro, threading.Thread(target=self._run, daemon=True)
        self._go: SimpleQueue[bool] = SimpleQueue()
        self._done: SimpleQueue[BaseException | None] = SimpleQueue()

    def step(self, bars: Mapping[str, Bar], seconds: float | None) -> list[Any]:
        """The orders that the strategy made on this row, and that still stand."""
        first, self.fills = next(iter(bars.values())), []
        for symbol, bar in bars.items():  # with one time, so that Cerebro takes one step
            feed = self.feeds[symbol]
            if feed.had_open and bar.is_halt_after(feed.last):
                self.broker.halt(feed)
            feed.coming = feed.last = bar._replace(stamp=first.stamp)
            feed.had_open |= bar.has_open
        if self._thread.ident is None:
            for feed in self.feeds.values():
                feed.keep_time(pd.DatetimeIndex([first.time]), seconds)
            self._thread.start()
        else:
            self._go.put(True)
        if error := self._done.get():
            raise error
        orders = [*self.broker.orders]
        self.broker.orders.clear()  # it keeps every one for good, and reads none
        return [order for order in orders if order.alive()]

    def working(self, symbol: str) -> list[Any]:
        broker, feed = self.broker, self.feeds[symbol]
        return [x for x in (*broker.submitted, *broker.pending) if x.data is feed and x.alive()]

    def close(self) -> None:
        if self._thread.is_alive():
            self._go.put(False)
            self._thread.join()

    def pause(self) -> None:
        self._done.put(None)
        if not self._go.get():
            self._cerebro.runstop()

    def _run(self) -> None:
        try:
            self._cerebro.run()
            self._done.put(StopIteration())
        except BaseException as error:
            self._done.put(error)


class _Feed(BarFeed):
    coming: Bar | None = None
    last: Bar | None = None
    had_open = False

    def _load(self) -> bool | None:
        bar, self.coming = self.coming, None
        if bar is None:
            return None
        self._place(bar)
        return True


class _Pause(bt.Analyzer):  # type: ignore[misc]
    params = {"stepper": None}

    def notify_order(self, order: Any) -> None:
        for bit in order.executed.iterpending():
            self.p.stepper.flows[order.data._name] -= bit.size * bit.price + bit.comm
            self.p.stepper.fills.append((order, float(bit.size), float(bit.price)))

    def next(self) -> None:
        self.p.stepper.pause()
