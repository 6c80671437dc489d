"""What the decision kernel does with one asset if its next bar ends at a given close."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from relu_bt.clock import Stamps
from relu_bt.features.coming_times import coming_stamps
from relu_bt.kernels import book as codes
from relu_bt.kernels.book import LEDGER, REASONS, SLEEVE, Quotes, Records, Wishes
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.replay import replay
from relu_bt.proofs.stretches import Values
from relu_bt.trading.account import RATES, Account
from relu_bt.trading.book import Book
from relu_bt.trading.rules import Rules, periods_of


class Order(NamedTuple):
    side: int  # these three are 1, 0 or -1
    before: int  # the side of the position
    after: int
    reason: str
    in_the_bar: bool  # it fills before the bar's close is acted on


class Deed(NamedTuple):
    """What the account does, apart from how much."""

    orders: tuple[Order, ...]
    state: int  # of the kernel's ledger: not 0 if the run ends


class Outcome(NamedTuple):
    deed: Deed
    weight: float  # of the equity, afterwards
    units: float
    last_order: float  # its size, above 0
    target: float  # the weight that it traded to, of the whole account
    equity: float


@dataclass(frozen=True)
class ComingRows:
    """What an asset's next two bars bring beside prices."""

    period: int = 0  # of the second, for rebalancing
    first_period: int | None = None  # if other assets have bars before the first
    rates: Floats = field(default_factory=lambda: np.empty((len(RATES), 0)))

    @classmethod
    def after(
        cls, wall: Stamps, rules: Rules, account: Account | None = None, own: Stamps | None = None
    ) -> Self:
        """From the last few weeks' stamps on the wall clock: all rows', and the asset's `own`."""
        joint = first, second = _next_two(wall)
        if own is not None:
            first, second = map(max, joint, _next_two(own))
            if account and account.fill == "close":  # a period's last close is the book's
                second = _next_two(np.append(wall, first))[0] if first > joint[0] else joint[1]
        times = pd.DatetimeIndex(np.array([wall[-1], first, second]).view("M8[us]"))
        periods = periods_of(times, rules.rebalance).tolist() if rules.rebalance else [0] * 3
        rows = cls(periods[2], periods[1] if first > joint[0] else None)
        if not (account and account.has_rates):
            return rows
        return replace(rows, rates=account.with_rates_held(times).accruals(times)[:, 1:].copy())


def _next_two(wall: Stamps) -> list[int]:
    return [int(coming_stamps(wall, ahead, last_only=True)[0]) for ahead in (1, 2)]


class Rehearsal:
    """The bar goes straight from the last close to its own, and the one after opens there.

    In a portfolio the other assets count as cash. A bar of `closes_only` opens at its own close.
    """

    def __init__(self, book: Book, asset: int, rows: ComingRows, closes_only: bool = False) -> None:
        sleeves = _records(book.sleeves[asset].tobytes(), SLEEVE)
        self._book = Book([book.assets[asset]], sleeves, _records(book.ledgers.tobytes(), LEDGER))
        worth = book.sleeves["size"] * book.sleeves["close"]
        self._book.ledger["cash"] += worth[:asset].sum() + worth[asset + 1 :].sum()
        for flag in ("opened", "quoted", "overlaps"):
            self._book.ledger[flag] = False
        sleeve, ledger = self._book.sleeves[0], self._book.ledger
        if rows.first_period is not None:
            ledger["period"] = rows.first_period
        self.close, self.closes_only = float(sleeve["close"]), closes_only
        self.weight = float(sleeve["size"] * self.close / ledger["value"])
        self._at_close = bool(ledger["at_close"])

        # Each run writes its prices and wishes into these tables, and works on a copy of the book.
        self._prices, self._wished = np.empty((4, 1, 2)), np.empty((6, 1, 1))
        stops = sleeve["next_loss"], sleeve["next_profit"], sleeve["next_trail"]
        self._wished[2:, 0, 0] = *stops, ledger["scale"]
        lone = np.zeros((1, 1), np.int64)
        self._quotes = Quotes._make([*self._prices, lone, lone, np.full(1, -1), rows.rates])
        self._wishes = Wishes._make([0, *self._wished, lone + rows.period])
        self._log, self._equity = self._book.new_log(2), np.empty(2)
        self._lines = self._log[["reason", "size", "held", "bar"]]
        self._saved = self._book.sleeves.tobytes(), self._book.ledgers.tobytes()
        self.outcome = cache(self._outcome)

        # What the last close has already decided.
        self.opened = self._run(self.close, 0.0, 0.0, rows=1, last_close=False)
        self.pending = self._summary(self.opened, self.close, decided=0)
        opened = self.opened.sleeves[0], self.opened.ledger
        held, band = float(opened[0]["weight"]), float(opened[1]["band"]) * (1 + 1e-9)
        self._special = 0.0, held, held - band, held + band  # weights that the kernel treats apart

    def wishes(self, values: Sequence[Values]) -> list[tuple[float, float]]:
        """The weights and entries, among `values`, between which no outcome is of another kind."""
        (low, high, no_weight), *entries = values
        weights = {x for x in (low, high, *self._special) if low <= x <= high}
        enters = {0.0}
        for least, most, no_entry in entries:
            enters = {float(most > 0), float(least > 0 and not no_entry)}
        return list(product(sorted(weights | {0.0} if no_weight else weights), enters))

    def outcomes(self, closes: Iterable[float], values: Sequence[Values]) -> list[Outcome]:
        wishes = self.wishes(values)
        return [self.outcome(close, *wish) for close in closes for wish in wishes]

    def _outcome(self, close: float, weight: float, enters: float) -> Outcome:
        book = self._run(close, weight, enters, 1 if self._at_close else 2, self._at_close)
        return self._summary(book, close, len(self.pending.deed.orders))

    def _run(self, close: float, weight: float, enters: float, rows: int, last_close: bool) -> Book:
        first, (sleeves, ledgers) = close if self.closes_only else self.close, self._saved
        book = Book(self._book.assets, _records(sleeves, SLEEVE), _records(ledgers, LEDGER))
        self._prices[:, 0, 0] = first, max(first, close), min(first, close), close
        self._prices[:, 0, 1] = close
        self._wished[:2, 0, 0] = weight, enters
        tables = book.sleeves, book.ledgers, self._quotes, self._wishes
        replay(*tables, 0, rows, last_close, self._equity, self._log)
        return book

    def _summary(self, book: Book, close: float, decided: int) -> Outcome:
        lines = book.take(self._lines).tolist()
        fills = [line for line in lines if line[0] < codes.SHORTFALLS][decided:]
        later = not self._at_close  # the row in which the close's own orders fill
        orders = tuple(
            Order(_sign(size), _sign(held - size), _sign(held), REASONS[why], row < later)
            for why, size, held, row in fills
        )
        sleeve, ledger = book.sleeves[0], book.ledger
        units, target = float(sleeve["size"]), sleeve["weight"] * sleeve["share"] * sleeve["scale"]
        state, equity = int(ledger["state"]), float(ledger["cash"]) + units * close
        weight = math.nan if state else units * close / equity
        size = abs(fills[-1][1]) if fills else 0.0
        state = codes.BUST if state == codes.BUST_AT_OPEN else state
        return Outcome(Deed(orders, state), weight, units, size, float(target), equity)


def _records(saved: bytes, kind: np.dtype[np.void]) -> Records:
    """A copy from bytes, in a tenth of the time that numpy takes to copy field by field."""
    return np.frombuffer(bytearray(saved), kind)


def _sign(x: float) -> int:
    return (x > 0) - (x < 0)
