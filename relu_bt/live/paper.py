"""The paper account: the decision kernel, on tables of one row."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import numpy as np

from relu_bt.kernels import book as codes
from relu_bt.kernels.book import Quotes, Records, Wishes
from relu_bt.kernels.replay import open_row, replay
from relu_bt.live.position import FILLS_KEPT, PaperOrder, Position
from relu_bt.prices.live_bar import Bar
from relu_bt.trading.account import RATES
from relu_bt.trading.book import Book

STOPS = (codes.LOSS, codes.PROFIT, codes.TRAIL, codes.TIME)


class Paper:
    """Fill in a row with `quote` and `wish`, then `trade` it."""

    def __init__(self, book: Book, has_rates: bool = False) -> None:
        self.book, self.ledger, count = book, book.ledger, len(book.assets)
        self._prices = np.full((4, count, 1), np.nan)
        self._prices[3, :, 0] = book.sleeves["close"]
        self._cells: Any = self._prices.reshape(4, count).data  # quicker for one number
        self.wished = np.full((5, count), np.nan)  # as `Rules.inputs`
        order = np.arange(count)[:, None], np.zeros((count, 1), np.int64)
        rates = np.zeros((len(RATES), int(has_rates)))
        self.quotes = Quotes(*self._prices, *order, np.full(count, -1), rates)  # type: ignore[call-arg]
        scales, periods = (
            np.full((1, 1), self.ledger["scale"]),
            np.full((1, 1), self.ledger["period"]),
        )
        self.wishes = Wishes(0, *self.wished[..., None], scales, periods)  # type: ignore[call-arg]
        self.flows = np.zeros(count)  # the cash that each asset's fills have brought
        self._log, self._equity = book.new_log(2), np.empty(1)
        self._next = book.copy()
        self._next_quotes = self.quotes._replace(opens=self._prices[3])
        self._copies = [
            (new.view(np.uint8).data, old.view(np.uint8).data)
            for new, old in ((self._next.sleeves, book.sleeves), (self._next.ledgers, book.ledgers))
        ]
        self._next_ledger, self._targets = self._next.ledger, self._next.sleeves["weight"]
        self.targets = [0.0] * count  # the weights from the next open
        self.stops: dict[int, list[dict[str, Any]]] = {}  # that the row filled or made due
        self.bars: dict[int, Bar] = {}  # the last that each asset was quoted
        self.fills = defaultdict[int, deque[PaperOrder]](lambda: deque(maxlen=FILLS_KEPT))
        self._due: dict[int, tuple[int, float, float]] = {}  # its reason, size and units after

    def quote(self, asset: int, bar: Bar, is_halted: bool = False) -> None:
        cells, self.bars[asset] = self._cells, bar
        cells[0, asset] = math.nan if is_halted else bar.open
        high, low = (bar.high, bar.low) if bar.has_open else (bar.close, bar.close)
        cells[1, asset], cells[2, asset], cells[3, asset] = high, low, bar.close

    def take_turns(self, moments: Sequence[int]) -> None:
        """The moment at which each asset trades, where those of a row differ."""
        self.quotes.queue[:, 0] = np.argsort(moments, kind="stable")
        self.quotes.turns[:, 0] = np.sort(moments)

    def trade(self) -> None:
        """Through the row's opens, stops and closes, and then a look at the next open."""
        book, log = self.book, self._log
        replay(book.sleeves, book.ledgers, self.quotes, self.wishes, 0, 1, True, self._equity, log)
        self.stops = {}
        if self.ledger["logged"]:
            lines = book.take(log)
            self.account_for(lines)
            for line in lines.tolist():
                _, asset, reason, size, price, *_ = line
                self.keep(line, self.bars[asset].stamp, self.bars[asset].time)
                self._note_stop(asset, reason, size, price)
        self._prices[0].fill(np.nan)
        self.look_ahead()

    def look_ahead(self) -> None:
        """The next bar is taken to open at the last close."""
        for new, old in self._copies:
            new[:] = old
        if not self.ledger["state"]:
            open_row(self._next.sleeves, self._next.ledgers, self._next_quotes, 0, self._log)
        self._due = {}
        if self._next_ledger["logged"]:
            for _, asset, reason, size, *_, held in self._next.take(self._log).tolist():
                if reason < codes.SHORTFALLS:
                    self._due[asset] = reason, size, held
                    self._note_stop(asset, reason, size, None)
        self.targets = self._targets.tolist()

    def account_for(self, lines: Records) -> None:
        fills = lines[lines["reason"] < codes.SHORTFALLS]
        np.subtract.at(
            self.flows, fills["asset"], fills["size"] * fills["price"] + fills["commission"]
        )

    def keep(self, line: Sequence[Any], stamp: int, time: datetime) -> None:
        """A line of the log, with the time of its asset's bar."""
        _, asset, reason, size, price, *_, held = line
        if reason < codes.SHORTFALLS:
            kind = self._kind(reason)
            self.fills[asset].append(PaperOrder(kind, kind, size, price, stamp, held, time))

    def position(self, asset: int, stamp: int) -> Position:
        """After the asset's bar at `stamp`."""
        now, then = self.book.sleeves[asset], self._next.sleeves[asset]
        weight, standing = self.targets[asset], []
        is_same = weight == now["weight"]
        if asset in self._due:
            reason, size, held = self._due[asset]
            is_rest = is_same and now["waiting"] and now["period"] == then["period"]
            kind = "rest of an order" if is_rest else self._kind(reason)
            standing.append(PaperOrder(kind, kind, size, None, stamp, held))
        is_cut = bool(weight and (then["waiting"] or not (is_same or standing)))
        target = float(weight * then["share"] * then["scale"])
        return Position(weight, target, self.fills[asset], standing, is_cut)

    def holding(self, asset: int) -> tuple[float, float]:
        """Its units, and what it has earned in all."""
        sleeve = self.book.sleeves[asset]
        return float(sleeve["size"]), float(self.flows[asset] + sleeve["size"] * sleeve["close"])

    def alone(self, asset: int) -> Self:
        """A copy for one asset, to which the others are cash."""
        book = self.book
        own = Book(
            [book.assets[asset]], book.sleeves[asset : asset + 1].copy(), book.ledgers.copy()
        )
        sleeve = own.sleeves[0]
        own.ledger["cash"] = own.ledger["value"] - sleeve["size"] * sleeve["close"]
        new = type(self)(own)
        new.wished[:, 0], new.targets[0] = self.wished[:, asset], self.targets[asset]
        return new

    def needs_cash_known(self, asset: int) -> bool:
        """Whether its next weight may depend on the others: a stop is set by a fill."""
        if not (self.ledger["has_stops"] and self.targets[asset]):
            return False
        sleeve = self.book.sleeves[asset]
        return bool(self.targets[asset] != sleeve["weight"] or not sleeve["size"])

    def _kind(self, reason: int) -> str:
        is_periodic = reason == codes.SIGNAL and self.ledger["rebalances"]
        return "rebalancing" if is_periodic else codes.REASONS[reason]

    def _note_stop(self, asset: int, reason: int, size: float, price: float | None) -> None:
        if reason in STOPS:
            side, kind = "buy" if size > 0 else "sell", codes.REASONS[reason]
            stop = {"side": side, "kind": kind, "price": price, "filled": price is not None}
            self.stops.setdefault(asset, []).append(stop)
