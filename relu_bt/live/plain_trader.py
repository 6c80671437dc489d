"""A plain backtrader strategy in a live run: its orders are its signals."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import backtrader as bt
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.live.plan import Past, Plan
from relu_bt.live.position import FILLS_KEPT, PaperOrder, Position
from relu_bt.live.rows import Arrival, Row
from relu_bt.live.update import Update
from relu_bt.plugin.stepper import Stepper
from relu_bt.prices.live_bar import Bar
from relu_bt.trading.tables import check_turns

AT_ANY_PRICE = (bt.Order.Market, bt.Order.Close)
ROLES = {
    bt.Order.Limit: "profit target",
    bt.Order.Stop: "stop loss",
    bt.Order.StopTrail: "trailing stop",
}
MADE = "relu_bt_made"  # in an order's `info`, which its copies share


class PlainTrader:
    """As `Trader`. Its state is in Python objects, so it goes through every row of the past."""

    is_astray = False

    def __init__(self, plan: Plan, symbols: Sequence[str]) -> None:
        self._plan, self._stepper = (
            plan,
            Stepper(plan.kind, plan.params, symbols, plan.account, plan.script),
        )
        self._last: dict[str, Bar] = {}
        self.ends: Mapping[str, int] = {}
        self._fills = {symbol: deque[PaperOrder](maxlen=FILLS_KEPT) for symbol in symbols}
        self._numbered = dict.fromkeys(symbols, 0)  # the orders since each symbol's last bar

    def check(self, past: Past) -> None:
        check_turns(self._plan.name, past, self._plan.account, None)

    def decide_early(self, arrival: Arrival) -> None:
        """It may read any feed, so every symbol waits for its row."""

    def provisional(self, symbol: str, bar: Bar, forming: Mapping[str, Bar]) -> None:
        """An order cannot be taken back."""

    def trade(self, row: Row, following: Row | None, length: float) -> list[Update]:
        bars = {symbol: each.bar for symbol, each in row.arrivals.items()}
        self._last |= bars
        self._numbered |= dict.fromkeys(bars, 0)
        try:
            made = self._stepper.step(bars, length / 1e6 if length < math.inf else None)
        except StopIteration:
            raise InputError(f"{self._plan.name} has ended its own run.") from None
        orders: dict[str, list[dict[str, Any]]] = {}
        for order in made:
            orders.setdefault(order.data._name, []).append(self._standing(order).described())
        for order, size, price in self._stepper.fills:
            bar = self._last[order.data._name]
            fill = self._standing(order)._replace(size=size, price=price, stamp=bar.stamp)
            self._fills[order.data._name].append(fill._replace(filled=bar.time))
        return [
            Update(symbol, bar, math.nan, self._weight(symbol), None, orders.get(symbol))
            for symbol, bar in bars.items()
        ]

    def now(self, symbol: str) -> Update | None:
        last = self._last.get(symbol)
        return last and Update(symbol, last, math.nan, self._weight(symbol))

    def position(self, update: Update) -> Position:
        """Its stance is in units, as the weight moves with every price."""
        symbol = update.symbol
        standing = sorted(self._stepper.working(symbol), key=lambda order: order.ref)
        orders = list(map(self._standing, standing))
        return Position(self._units(symbol), None, self._fills[symbol], orders)

    def holding(self, symbol: str) -> tuple[float, float]:
        size, last = self._size(symbol), self._last.get(symbol)
        return size, self._stepper.flows[symbol] + (size * last.close if last else 0.0)

    @property
    def value(self) -> float:
        return float(self._stepper.broker.getvalue()) if self._last else self._plan.account.cash

    def next_bar(self, symbol: str, in_full: bool = True) -> None:
        """`relu-bt orders` looks ahead for such a strategy."""

    def extend(self, name: str, bars: pd.DataFrame) -> None:
        """It has no inputs."""

    def close(self) -> None:
        self._stepper.close()

    def _size(self, symbol: str) -> float:
        return float(self._stepper.broker.getposition(self._stepper.feeds[symbol]).size)

    def _units(self, symbol: str) -> float:
        orders = (x for x in self._stepper.working(symbol) if x.exectype in AT_ANY_PRICE)
        return self._size(symbol) + sum(float(x.executed.remsize) for x in orders if x.active())

    def _weight(self, symbol: str) -> float:
        value = self.value
        return self._units(symbol) * self._last[symbol].close / value if value > 0 else math.nan

    def _standing(self, order: Any) -> PaperOrder:
        symbol, kind = order.data._name, order.getordername().lower()
        if MADE not in order.info:  # its `ref` counts the orders of the whole process
            self._numbered[symbol] += 1
            stamp = self._last[symbol].stamp if symbol in self._last else 0
            order.info[MADE] = stamp, self._numbered[symbol]
        stamp, number = order.info[MADE]
        key = f"{stamp} {number} {order.ordtypename()} {kind}"
        price = None if order.exectype in AT_ANY_PRICE else float(order.created.price)
        role = ROLES.get(order.exectype, "") if order.parent else ""
        size = float(order.executed.remsize)
        return PaperOrder(key, kind, size, price, stamp, role=role)
