"""The desk in a user's own Cerebro, which learns of each bar as it comes."""

import math
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.clock import wall_stamps
from relu_bt.errors import InputError
from relu_bt.features import Feature
from relu_bt.features.coming_times import LiveCalendar
from relu_bt.features.universe import AssetStream
from relu_bt.kernels import book as codes
from relu_bt.kernels.book import Quotes, Records, Wishes
from relu_bt.notes import note
from relu_bt.plugin.desk import Desk
from relu_bt.plugin.timeframes import day_numbers, times_on, zone_of
from relu_bt.times import FEWEST_BARS
from relu_bt.trading.account import HIGHEST_LEVERAGE, Account
from relu_bt.trading.book import Book
from relu_bt.trading.rules import Rules, periods_of

SPARE = 1e-9  # of the equity, kept back where the broker's sums are not the kernel's
LONGEST_HOLIDAY = 5  # bars for which a preloaded feed may end early and still count as listed
WHOLE_BAR = 0.95  # of the least gap between a feed's bars, as a day may be an hour short


class FeedDesk(Desk):
    """Its tables have one row, which it fills from the feeds. The terms are the broker's.

    `lines` holds each feed's line for each feature among the rules' inputs, unless they read
    across assets.
    """

    def __init__(self, strategy: Any, rules: Rules, lines: list[list[Any]]) -> None:
        broker, datas = strategy.broker, strategy.datas
        _require_support(strategy)
        self._schemes = [broker.getcommissioninfo(data) for data in datas]
        leverage = min(HIGHEST_LEVERAGE, *(scheme.get_leverage() for scheme in self._schemes))
        fill: Any = "close" if broker.p.coc else "open"
        account = Account(commission=0, leverage=max(leverage, 1), fill=fill)
        book = Book.of([data._name for data in datas], account, rules)
        book.ledger["quoted"] = book.ledger["overlaps"] = True  # the desk sets prices and marks
        self._rate = _common_rate(self._schemes)
        book.ledger["commission"] = self._rate or 0.0
        self._unusual = not broker.p.shortcash or any(x.get_leverage() != 1 for x in self._schemes)

        count = len(datas)
        opens, closes = np.full((count, 1), np.nan), np.zeros((count, 1))
        order = np.arange(count)[:, None], np.zeros((count, 1), np.int64)
        quotes = Quotes(opens, closes, closes, closes, *order, np.full(count, -1), np.empty((3, 0)))
        tables = [
            np.full((count, 1), np.nan if isinstance(x, Feature) else x) for x in rules.inputs
        ]
        wishes = Wishes(0, *tables, np.ones((1, 1)), np.zeros((1, 1), np.int64))  # type: ignore[call-arg]
        super().__init__(strategy, book, quotes, wishes)

        self._rules, self._lines, self._after = rules, lines, _day_number(rules, datas[0])
        pairs = zip(tables, rules.inputs, strict=True)
        self._tables = [table[:, 0] for table, each in pairs if isinstance(each, Feature)]
        self._across = AssetStream(rules.features, count) if rules.across_assets else None
        self._steps, self._new = 0, np.zeros(count, bool)
        self._bars, self._stamps = [0] * count, [-math.inf] * count  # of each feed's latest
        self._lengths = [math.inf] * count  # in days
        self._next_start = [(math.inf, "")] * count  # how soon another feed's bar has followed
        self._ends = _early_ends(datas)
        self._listed, self._bars_needed = np.zeros(count, bool), rules.bars_needed
        self._calendar = LiveCalendar([])
        self._credit = any(scheme.p.interest for scheme in self._schemes)

    def at_open(self) -> None:
        for asset, data in enumerate(self.datas):
            self._new[asset] = len(data) > self._bars[asset]
        if not self._new.any():  # a replayed bar came again
            return
        now = max(data.datetime[0] for data in self.datas if len(data))
        for asset, data in enumerate(self.datas):
            self._quote(asset, data, now)
        latest = next(data for data in self.datas if len(data) and data.datetime[0] == now)
        if self._across or self._rules.stops or self.book.ledger["leverage"] > 1:
            self._require_no_overlap(latest, now)
        self.quotes.queue[:, 0] = self.quotes.turns[:, 0].argsort(kind="stable")
        self.quotes.turns.sort(axis=0)
        if self._rules.rebalance:
            self._set_period(latest, now, self._rules.rebalance)
        if self._credit:
            self._charge_interest()
        self.open(0)
        self.awake = True

    def at_close(self) -> None:
        started = [(asset, data) for asset, data in enumerate(self.datas) if len(data)]
        for asset, data in started:
            self.quotes.closes[asset], self._bars[asset] = data.close[0], len(data)
            self._listed[asset] = data.datetime[0] < self._ends[asset]
            self.quotes.last_rows[asset] = -1 if self._listed[asset] else 0
            if self.book.ledger["at_close"] or not self._listed[asset]:
                self._price(asset, data, data.close[0])
            for table, line in zip(self._tables, self._lines[asset], strict=False):
                table[asset] = line[0]
        if self._across:
            self._read_across(self._across)
        # As in a backtest. An entry that needs no warm-up may come before the rest has had it.
        is_cold = (max if self._rules.shares is None else min)(self._bars) < self._bars_needed
        for asset, data in started:
            if is_cold or data.datetime[0] <= self._after:
                self.wishes.weights[asset], self.wishes.entries[asset] = np.nan, 0.0
        if self._rules.shares is None and not self._rules.allocates:
            self.wishes.scales[0] = 1 / max(self._listed.sum(), 1)
        self.close(0)

    def finish(self) -> None:
        """There is no result in which to say so."""
        unfilled = f"{self.unfilled:,} were not filled in full, and were made again at the next bar"
        said = [unfilled] * bool(self.unfilled)
        for reason in range(codes.SHORTFALLS, len(codes.REASONS)):
            if count := sum(line["reason"].item() == reason for line in self.shortfalls):
                said.append(f"{count:,} were cut, for {codes.REASONS[reason]}")
        name = type(self.strategy).__name__
        if said:
            note(f"Of the orders of {name}, {'; '.join(said)}.")
        if self.book.ledger["state"]:
            note(f"The account went bust, and {name} made no more orders.")

    def cash(self) -> float:
        cash = float(self.broker.cash)
        if not self._unusual:
            return cash
        for data, scheme in zip(self.datas, self._schemes, strict=True):
            position, lent = self.broker.getposition(data), 1 - 1 / scheme.get_leverage()
            cost = position.size * position.price
            # The broker lends a part of each purchase, and may take a short's value as collateral.
            if cost > 0:
                cash -= cost * lent
            elif not self.broker.p.shortcash:
                cash -= cost * (2 - lent)
        return cash - SPARE * abs(float(self.broker.getvalue()))

    def run_kernel(self, kernel: Any, *tables: Any) -> Records:
        if self._rate is not None:
            return super().run_kernel(kernel, *tables)
        # Fees of another kind are set aside, as for the orders that free trading would give.
        trial, fees = self.book.copy(), 0.0
        trial.ledger["cash"] = self.cash()
        kernel(trial.sleeves, trial.ledgers, *tables, self._log)
        for line in trial.take(self._log):
            size, held = line["size"], line["held"]
            for part in (size - held, held) if held * (held - size) < 0 else (size,):
                fees += self._schemes[line["asset"]].getcommission(part, line["price"])
        self.book.ledger["cash"] = self.cash() - fees * (1 + SPARE)
        kernel(self.book.sleeves, self.book.ledgers, *tables, self._log)
        return self.book.take(self._log)

    def _quote(self, asset: int, data: Any, now: float) -> None:
        """Sets the asset's open if it has a new bar, and else the latest price known `now`."""
        sleeve, new = self.book.sleeves[asset], self._new[asset]
        self.quotes.opens[asset], self.quotes.turns[asset] = np.nan, 0
        if new or now - self._stamps[asset] > WHOLE_BAR * self._lengths[asset]:
            sleeve["mark"] = sleeve["close"]
        if not new:
            return
        self._lengths[asset] = min(self._lengths[asset], data.datetime[0] - self._stamps[asset])
        self._stamps[asset], price = data.datetime[0], data.open[0]
        if price > 0:
            self.quotes.opens[asset] = price
            self.quotes.turns[asset] = data.high[0] == data.low[0]  # its open may be its close
            self._price(asset, data, price)
        elif sleeve["asked"] != sleeve["weight"]:
            raise InputError(
                f"Cannot trade at an open of {price} on {data.datetime.datetime()}. Prices must be "
                "above zero; for closes only, use BarsFeed."
            )

    def _set_period(self, latest: Any, now: float, rebalance: str) -> None:
        """Of the open that an order stands for, which for a trade at the close is the next."""
        times = times_on(latest, np.array([now]))
        if self.book.ledger["at_close"]:
            if not self._calendar.walls:
                self.book.sleeves["period"] = periods_of(times, rebalance)
            self._calendar.add(wall := int(wall_stamps(times)[0]))
            loaded = [data.datetime[1] for data in self.datas if data.buflen() > len(data)]
            if loaded:
                times = times_on(latest, np.array([min(loaded)]))
            else:
                times = pd.to_datetime([self._calendar.following(wall)], unit="us")
        self.book.ledger["period"] = self.wishes.periods[0, 0] = periods_of(times, rebalance)[0]

    def _require_no_overlap(self, latest: Any, now: float) -> None:
        """Cerebro shows a whole bar at its stamp, before the open of one that starts within it."""
        for asset, data in enumerate(self.datas):
            if not self._new[asset]:
                since = now - self._stamps[asset] or math.inf
                self._next_start[asset] = min(self._next_start[asset], (since, latest._name))
            since, other = self._next_start[asset]
            if len(data) >= FEWEST_BARS and since < WHOLE_BAR * self._lengths[asset]:
                raise InputError(
                    f"{other or 'A feed'} trades while a bar of {data._name or 'another'} is still "
                    f"open, so {type(self.strategy).__name__} would act on a price that is yet to "
                    "come. Use rb.backtest, which knows when each exchange trades."
                )

    def _price(self, asset: int, data: Any, price: float) -> None:
        broker, sleeve = self.broker, self.book.sleeves[asset]
        sleeve["buy"] = broker._slip_up(data.high[0], price, broker.p.slip_open) or price
        sleeve["sell"] = broker._slip_down(data.low[0], price, broker.p.slip_open) or price

    def _read_across(self, stream: AssetStream) -> None:
        row = {
            name: np.array([getattr(data, name)[0] if len(data) else np.nan for data in self.datas])
            for name in stream.columns
        }
        if is_new := len(self.strategy) > self._steps:
            self._steps, self._has_bar = len(self.strategy), self._new.copy()
        signals, *values = stream.update(row, self._has_bar, self._listed, is_new)
        for table, each in zip(self._tables, values, strict=True):
            table[:] = each
        for asset in np.flatnonzero(self._has_bar):
            decisions = self.strategy.decisions[asset].lines
            decisions.signal[0], decisions.weight[0] = signals[asset], values[0][asset]

    def _charge_interest(self) -> None:
        """The broker would, but only after the orders have been sized and filled."""
        for data, scheme in zip(self.datas, self._schemes, strict=True):
            if position := self.broker.getposition(data):
                time = data.datetime.datetime()
                credit = scheme.get_credit_interest(data, position, time)
                self.broker.d_credit[data] += credit
                self.broker.cash -= credit
                position.datetime = time


def _require_support(strategy: Any) -> None:
    if strategy.cerebro.p.oldsync:
        raise InputError("A SignalStrategy trades at the open, which oldsync=True leaves out.")
    if not isinstance(strategy.broker, bt.BackBroker):
        raise InputError(
            "A SignalStrategy places no real orders: it needs backtrader's BackBroker."
        )
    schemes = map(strategy.broker.getcommissioninfo, strategy.datas)
    if not all(scheme.stocklike and scheme.p.mult == 1 for scheme in schemes):
        raise InputError("A SignalStrategy sizes in cash, so it cannot trade futures on margin.")


def _common_rate(schemes: list[Any]) -> float | None:
    """The commission as a fraction of value, if it is only that and the same for every feed."""
    rates = {
        float(scheme.p.commission)
        if scheme._commtype == scheme.COMM_PERC
        and type(scheme)._getcommission is bt.CommInfoBase._getcommission
        else None
        for scheme in schemes
    }
    return rates.pop() if len(rates) == 1 else None


def _day_number(rules: Rules, data: Any) -> float:
    """Of the time after which the rules may trade. One without a zone is local to the feed."""
    if (time := rules.trades_after) is None:
        return -math.inf
    if time.tz is None:
        time = time.tz_localize(zone_of(data), True, "shift_forward")
    return float(day_numbers(pd.DatetimeIndex([time])).item())


def _early_ends(datas: list[Any]) -> list[float]:
    """The last time of each feed that is delisted, which only preloaded feeds show."""
    stamps: list[Any] = [data.datetime.array if data.buflen() > len(data) else [] for data in datas]
    going_on = max((own[-LONGEST_HOLIDAY:][0] for own in stamps if len(own)), default=-math.inf)
    return [own[-1] if len(own) and own[-1] < going_on else math.inf for own in stamps]
