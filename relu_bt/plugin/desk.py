"""Where a SignalStrategy meets the broker: the decision kernel's orders, as backtrader's."""

import math
from typing import Any

import backtrader as bt
import numpy as np

from relu_bt.kernels import book as codes
from relu_bt.kernels.book import Quotes, Records, Wishes
from relu_bt.kernels.decisions import stop_out, stop_prices
from relu_bt.kernels.replay import close_row, open_row
from relu_bt.plugin.bars_feed import BarsFeed
from relu_bt.plugin.broker import AccountBroker, fill_now
from relu_bt.times import time_text
from relu_bt.trading.book import Book
from relu_bt.trading.compiled import open_book
from relu_bt.trading.rules import Rules
from relu_bt.trading.tables import quotes_of


class Desk:
    """The kernel decides and sizes. The broker fills, and has the last word on what is held."""

    def __init__(self, strategy: Any, book: Book, quotes: Quotes, wishes: Wishes) -> None:
        self.strategy, self.broker = strategy, strategy.broker
        self.book, self.quotes, self.wishes = book, quotes, wishes
        self.datas = strategy.datas[: len(book.assets)]
        self.shortfalls: list[Records] = []
        self.unfilled = 0  # orders that the broker did not fill in full
        self._assets = {id(data): asset for asset, data in enumerate(self.datas)}
        self._log = book.new_log()
        self._resting: dict[int, tuple[object, list[Any]]] = {}  # stop and limit, and their terms
        ledger = book.ledger
        terms = ("has_stops", "rebalances", "maintenance", "at_close")
        self._watchful = len(self.datas) > 1 or any(ledger[name] for name in terms)
        # A lone long position without stops needs no kernel until its weight changes.
        self.awake = True

    def at_open(self) -> None:
        raise NotImplementedError

    def at_close(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """After the last bar."""

    def cash(self) -> float:
        """As the kernel counts it: the equity less the value of the positions."""
        return float(self.broker.cash)

    def now(self) -> str:
        return time_text(self.strategy.datetime.datetime())

    def open(self, row: int) -> None:
        self._trade(open_row, self.quotes.opens[:, row], self.quotes, row)
        sleeves, ledger = self.book.sleeves, self.book.ledger
        if ledger["has_stops"] and not ledger["state"]:
            for asset in np.flatnonzero(self.quotes.opens[:, row] > 0).tolist():
                self._rest_stops(asset, self.quotes.opens[asset, row])
        lone = sleeves[0]
        is_waiting = lone["owed"] or lone["stopped"]  # an entry need not change the weight
        calm = lone["size"] >= 0 and not is_waiting and self.quotes.opens[0, row] > 0
        self.awake = self._watchful or not calm

    def close(self, row: int) -> None:
        if self._trade(close_row, self.quotes.closes[:, row], self.quotes, self.wishes, row):
            self.broker._get_value()
        self.awake = True

    def hear(self, orders: list[Any]) -> None:
        """Takes in what the broker did by itself: stops, and a subclass's own orders."""
        traded = {id(order.data) for order in orders if order.executed.size}
        for asset in (self._assets[data] for data in traded if data in self._assets):
            for order in self._resting.get(asset, (None, []))[1]:
                if order.executed.size:
                    stop_out(sleeve := self.book.sleeves[asset])
                    sleeve["owed"] = codes.REASONS.index(order.info.reason) * order.alive()
                    self._cancel(asset)
            self._read_position(asset)

    def run_kernel(self, kernel: Any, *tables: Any) -> Records:
        book = self.book
        book.ledger["cash"] = self.cash()
        kernel(book.sleeves, book.ledgers, *tables, self._log)
        return book.take(self._log)

    def _trade(self, kernel: Any, prices: Any, *tables: Any) -> int:
        """Runs a kernel, and sends the orders that it made. Returns their number."""
        if self.book.ledger["state"]:
            return 0
        lines = self.run_kernel(kernel, *tables)
        if self.book.has_fault:
            raise self.book.fault(self.now())
        for number, (_, asset, reason, size, *_) in enumerate(lines.tolist()):
            if reason >= codes.SHORTFALLS:
                self.shortfalls.append(lines[number : number + 1].copy())
            else:
                self._send(asset, size, reason, float(prices[asset]))
        if self.book.ledger["state"]:
            for asset in range(len(self.datas)):
                self._cancel(asset)
        return len(lines)

    def _send(self, asset: int, size: float, reason: int, price: float) -> None:
        self._cancel(asset)
        if not (order := self._order(asset, size, reason)):
            return
        fill_now(self.broker, order, price)
        if order.status != order.Completed:  # the rest is sized afresh at the next open
            self.broker.cancel(order)
            self.unfilled += 1
            self.book.sleeves[asset]["owed"] = reason
            self._read_position(asset)

    def _order(self, asset: int, size: float, reason: int, **terms: Any) -> Any:
        # The broker's own check before a fill would price the order at this bar's close.
        order = self.strategy.buy if size > 0 else self.strategy.sell
        why = codes.REASONS[reason]
        return order(self.datas[asset], abs(size), _checksubmit=False, reason=why, **terms)

    def _rest_stops(self, asset: int, first: float) -> None:
        """Keeps a stop and a limit order beside the position, either of which cancels the other."""
        sleeve = self.book.sleeves[asset]
        if not (size := float(sleeve["size"])):
            return
        kind, stop, target = stop_prices(sleeve)
        exits = [(bt.Order.Stop, stop, kind), (bt.Order.Limit, target, codes.PROFIT)]
        if (first - target) * size >= 0:  # the broker tries them in turn
            exits.reverse()
        data = self.datas[asset]
        if isinstance(data, BarsFeed) and data.datetime[0] in data.without_open:
            # Its range came before its only known price, which alone can reach a stop.
            reached = (first - stop) * size <= 0 or (first - target) * size >= 0
            exits = exits[:1] if reached else []
        terms, orders = self._resting.get(asset, (None, []))
        if terms != (size, exits):
            for order in orders:
                self.broker.cancel(order)
            orders = []
            for exectype, price, reason in exits:
                if math.isfinite(price):
                    more = {"exectype": exectype, "price": price, "oco": next(iter(orders), None)}
                    orders.append(self._order(asset, -size, reason, **more))
            self._resting[asset] = (size, exits), orders

    def _cancel(self, asset: int) -> None:
        for order in self._resting.pop(asset, (None, []))[1]:
            self.broker.cancel(order)

    def _read_position(self, asset: int) -> None:
        position, sleeve = self.broker.getposition(self.datas[asset]), self.book.sleeves[asset]
        sleeve["size"], sleeve["cost"] = position.size, position.price


class MarketDesk(Desk):
    """In `backtest`, where the whole market is at hand and the features are computed in a batch."""

    broker: AccountBroker

    def __init__(self, strategy: Any, rules: Rules, wishes: Wishes) -> None:
        broker: AccountBroker = strategy.broker
        market, account, self._first = broker.market, broker.account, broker.first
        book = open_book(broker.name, rules, market, account, self._first)
        super().__init__(strategy, book, quotes_of(market, account, ranges=False), wishes)
        self._clock = strategy.lines.lines[0]
        self._changes = np.diff(wishes.weights[0], prepend=np.nan).astype(bool).tolist()

    def at_open(self) -> None:
        if (row := self._clock.lencount) > self._first:
            self.broker.accrue()
            self.open(row)

    def at_close(self) -> None:
        row = self._clock.lencount - 1
        if (self.awake or self._changes[row]) and row >= self._first:
            self.close(row)

    def finish(self) -> None:
        if not self.awake:
            self.close(self._clock.lencount - 1)

    def now(self) -> str:
        return time_text(self.broker.market.times[self._clock.lencount - 1])
