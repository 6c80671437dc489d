"""The analyzer that turns a Cerebro's run into a `Run`."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from typing import Any

import backtrader as bt
import numpy as np

from relu_bt.errors import InputError, too_few_bars
from relu_bt.kernels import book as codes
from relu_bt.kernels.book import FILL, Records
from relu_bt.kernels.fills import DUST
from relu_bt.models.eligibility import eligibility
from relu_bt.notes import note_once
from relu_bt.plugin.analyzers import EquityCurve
from relu_bt.plugin.broker import fill_now
from relu_bt.plugin.indicators.base import FeatureLines
from relu_bt.plugin.strategy import SignalStrategy
from relu_bt.prices.market import Market
from relu_bt.times import time_text
from relu_bt.trading.activity import until_bust
from relu_bt.trading.book import DEPOSIT, REJECTION, Run

BARS_A_STEP = 256  # of the progress bar
REFUSALS = {bt.Order.Margin: "not enough cash", bt.Order.Rejected: "refused by the broker"}
EXITS = {
    **dict.fromkeys((bt.Order.Stop, bt.Order.StopLimit), codes.LOSS),
    **dict.fromkeys((bt.Order.StopTrail, bt.Order.StopTrailLimit), codes.TRAIL),
}


class TooShort(Exception):
    def __init__(self, assets: list[str]) -> None:
        self.assets = assets


def warm_row(strategy: Any, market: Market) -> tuple[int, list[str]]:
    """The row of its first `next`, and the assets that are too short ever to get there."""
    needs = list(zip(market.bars, market.timeline.rows, strategy._minperiods, strict=False))
    short = [name for name, rows, needed in needs if len(rows) < needed]
    if len(short) == len(needs):  # else a bare IndexError
        _, rows, needed = max(needs, key=lambda need: len(need[1]))
        real = getattr(strategy.env, "history", len(rows))  # a twin has a made-up bar too
        raise too_few_bars(type(strategy).__name__, needed, real)
    if type(strategy).prenext is not bt.Strategy.prenext:  # it may trade there
        return 0, short
    return max(int(rows[needed - 1]) for name, rows, needed in needs if name not in short), short


def waits_for_resampling(strategy: Any, market: Market) -> bool:
    """Only a run shows when the indicators of a resampled feed have warmed up."""
    resampled = len(strategy.datas) > len(market.bars)
    return resampled and type(strategy).prenext is bt.Strategy.prenext


def never_warm(kind: type) -> InputError:
    return InputError(f"There are too few resampled bars for {kind.__name__} to warm up.")


class RunRecorder(EquityCurve):
    """Keeps the fills and rejections too, and ends the run when the account is bust."""

    params = {"first": None, "advance": None}

    _warming = False
    _due = 0  # the number of rows after which there is more to do than note the value

    def start(self) -> None:
        super().start()
        strategy, self.broker = self.strategy, self.strategy.broker
        self.market: Market = self.broker.market
        self.fills: list[tuple[int, int, int, float, float, float, float, float]] = []
        self.rejections: list[tuple[int, int, float, str]] = []
        self._assets = {id(data): asset for asset, data in enumerate(self.datas)}
        self._clock, self._rows = strategy.lines.datetime, len(self.market.times)
        self._desk = strategy._desk if isinstance(strategy, SignalStrategy) else None
        self._ledger: Any = self._desk.book.ledger if self._desk else None
        self._shares, self._deposits = self._fund_shares, list[tuple[int, float]]()
        self._delistings: dict[int, list[Any]] = {}
        if not self._desk:
            self._hold_back(strategy)
            self._watch_sizer(strategy)
            for asset in np.flatnonzero(self.market.delisted):
                row = int(self.market.last_rows[asset])
                self._delistings.setdefault(row, []).append(self.datas[asset])

    def _hold_back(self, strategy: Any) -> None:
        """Draws a plain strategy's warm-up out to the first row on which it may act."""
        warm, short = warm_row(strategy, self.market)
        if short:
            raise TooShort(short)
        first = warm if self.p.first is None else self.p.first
        self._warming = waits_for_resampling(strategy, self.market)
        unknown = self._warming and self.p.first is None
        self.broker.measure_from(self._rows - 1 if unknown else first)
        self._note_training_bars(strategy, first)
        if not self.p.first:
            return
        status = strategy._getminperstatus

        def later_status() -> int:
            strategy._minperstatus = max(status(), first + 1 - len(strategy))
            return int(strategy._minperstatus)

        def from_first(order: Any) -> Any:  # for one that trades in `prenext`
            return lambda *args, **more: order(*args, **more) if len(strategy) > first else None

        strategy._getminperstatus = later_status
        strategy.buy, strategy.sell = from_first(strategy.buy), from_first(strategy.sell)

    def _note_training_bars(self, strategy: Any, first: int) -> None:
        ours = (x for x in strategy.getindicators() if isinstance(x, FeatureLines))
        with suppress(InputError):  # a model without dates
            after = eligibility([x for each in ours for x in each.features()], False).after
            if after and self.market.first_after(after) > first:
                note_once(
                    f"{self.broker.name} trades bars that its model was trained on, up to "
                    f"{time_text(after)}. For a fair test, give a later start."
                )

    def _watch_sizer(self, strategy: Any) -> None:
        sizer, size_of = strategy.sizer, strategy.getsizing
        advice = (
            f"{self.broker.name} gives its orders no size, so each is of 1 unit, as in backtrader. "
            "If its script adds a sizer, add it here too: --sizer PercentSizer,percents=20, or "
            "sizer=."
        )

        def getsizing(data: Any = None, isbuy: bool = True) -> Any:
            size = size_of(data, isbuy)
            if strategy.sizer is sizer and size == 1:
                note_once(advice)
            return size

        if type(sizer) is bt.sizers.FixedSize and not strategy.env.sizers:
            strategy.getsizing = getsizing

    def nextstart(self) -> None:
        if self._warming and self.p.first is None:
            self.broker.measure_from(len(self.values))
        self._warming = False
        self.next()

    def next(self) -> None:
        """On every bar, and so with all but the usual case in `_attend`."""
        broker, values = self.broker, self.values
        values.append(value := broker._value * (self._fund_shares / broker._fundshares))
        if broker._fundshares != self._shares:
            self._shares = broker._fundshares
            self._deposits.append((len(values) - 1, self._shares / self._fund_shares))
        if value <= 0 or len(values) >= self._due or (self._desk and self._desk.awake):
            self._attend(len(values) - 1)

    def _attend(self, row: int) -> None:
        for data in self._delistings.pop(row, ()):
            self._sell_delisted(data)
            self.values[row] = self.broker._value * (self._fund_shares / self.broker._fundshares)
        if self._desk and self._ledger["state"]:
            self.values[row] = self._ledger["value"]
        if not (row + 1) % BARS_A_STEP:
            self.p.advance(BARS_A_STEP)
        # After the last row, backtrader would call `next` again for an unfinished resampled bar.
        if self.values[row] <= 0 or row + 1 == self._rows:
            self.strategy.env.runstop()
        step = (row + 1) // BARS_A_STEP + 1
        self._due = min(step * BARS_A_STEP, self._rows, *(x + 1 for x in self._delistings))

    _next = next  # it has no child analyzers to call

    def _sell_delisted(self, data: Any) -> None:
        for order in [*self.broker.pending]:
            if order.data is data:
                self.broker.cancel(order)
        why = codes.REASONS[codes.DELISTED]
        if order := self.strategy.close(data, _checksubmit=False, reason=why):
            fill_now(self.broker, order, data.close[0])
            self.broker._get_value()
        self.broker.delisted.add(id(data))

    def stop(self) -> None:
        for order in iter(self.broker.get_notification, None):  # of fills at the last close
            self.notify_order(order)

    def notify_order(self, order: Any) -> None:
        if order.status <= bt.Order.Accepted:
            return
        asset = self._assets[id(order.data)]
        if order.status in REFUSALS:
            row = min(len(self.values), len(self.market.times) - 1)
            is_gone = id(order.data) in self.broker.delisted and row > self.market.last_rows[asset]
            why = codes.REASONS[codes.DELISTED] if is_gone else REFUSALS[order.status]
            self.rejections.append((row, asset, order.executed.remsize, why))
        for bit in order.executed.iterpending():
            # A row's fill may be heard of later: one at a close, or before its asset's holiday.
            row = len(self.values)
            if row and bit.dt <= self._clock.array[row - 1]:
                row = bisect_left(self._clock.array, bit.dt, 0, row)
            slip = self.broker.p.slip_perc
            if (
                order.exectype == order.Close
                or bit.price == order.created.pricelimit
                or (order.exectype == order.Limit and bit.price == order.created.price)
            ):
                slip = 0.0
            lost = abs(bit.size) * slip * bit.price / (1 + slip if bit.size > 0 else 1 - slip)
            paid = bit.comm + self.broker.account.order_fee * (bit is order.executed.exbits[0])
            lost *= order.comminfo.p.mult
            reason = _reason(order)
            self.fills.append((row, asset, reason, bit.size, bit.price, paid, lost, bit.psize))

    _notify_order = notify_order

    def run(self) -> Run:
        if self._warming:
            raise never_warm(type(self.strategy))
        broker, equity = self.broker, np.array(self.values)
        log, rejections = np.array(self.fills, FILL), np.array(self.rejections, REJECTION)
        interest = broker.interest - sum(broker.d_credit.values())
        if self._desk:
            log, book = np.concatenate([log, *self._desk.shortfalls]), self._desk.book
            return Run(equity, log, broker.first, book.last_prices, interest, rejections, book=book)
        count, closes = len(self.market.bars), self.market.closes[len(equity) - 1]
        multipliers = np.array(
            [broker.getcommissioninfo(x).p.mult for x in self.datas[:count]], float
        )
        run = Run(equity, _in_order(log), broker.first, closes, interest, rejections, multipliers)
        if self._deposits:
            run = replace(run, deposits=np.array(self._deposits, DEPOSIT))
            note_once(
                f"{broker.name} adds or takes out cash, which counts as no gain or loss. So its "
                "equity is that of the starting cash alone, and its profits those of all the money."
            )
        return until_bust(run, self.market)


def _in_order(log: Records) -> Records:
    """By their bars, with the positions added up anew.

    A fill at a close is made a bar late. And the broker's figure for the position includes the
    opening half of a reversal, also if that was refused.
    """
    log = log[log["bar"].argsort(kind="stable")]
    for asset in np.unique(log["asset"]):
        sizes = log["size"][own := log["asset"] == asset]
        held = sizes.cumsum()
        log["held"][own] = np.where(abs(held) > DUST * abs(sizes), held, 0.0)
    return log


def _reason(order: Any) -> int:
    if (named := order.info.get("reason")) in codes.REASONS[1 : codes.SHORTFALLS]:
        return codes.REASONS.index(named)
    if order.exectype == order.Limit and order.parent is not None:  # a bracket's
        return codes.PROFIT
    return EXITS.get(order.exectype, codes.SIGNAL)
