"""What a backtest returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.prices.market import Market
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.calendar import label_before
from relu_bt.risk.figures import Metrics
from relu_bt.risk.metrics import measure
from relu_bt.risk.record import Record
from relu_bt.risk.terms import Terms
from relu_bt.shown import ShowsItself
from relu_bt.trading import activity
from relu_bt.trading.account import Account
from relu_bt.trading.benchmark import NAME, buy_and_hold, held_beside
from relu_bt.trading.book import Book, Run
from relu_bt.trading.rules import Rules
from relu_bt.trading.trades import events_table, logged_table, trades_table

if TYPE_CHECKING:
    from relu_bt.trading.next_bar import NextPositions


@dataclass(frozen=True, eq=False, repr=False)
class BacktestResult(ShowsItself):
    """A run beside buy-and-hold with the same bars and costs."""

    strategy: str
    params: dict[str, Any]
    account: Account
    market: Market
    run: Run
    equity: pd.Series  # at each close; it ends early if the account went bust
    risk: Assessment  # `risk.benchmark` is buy-and-hold's
    rules: Rules | None  # None for a plain bt.Strategy
    move: float | None  # of the next close, for `next_bar`

    @property
    def book(self) -> Book | None:
        """A SignalStrategy's account after the last close."""
        return self.run.book

    @property
    def analyses(self) -> dict[str, Any]:
        """What each of backtrader's analyzers found, by its name in lower case."""
        return self.run.analyses

    @property
    def returns(self) -> "pd.Series[float]":
        """Of each bar, as quantstats and empyrical take them."""
        record = self.risk.record
        return pd.Series(record.returns, record.index, name=self.strategy, copy=True)

    @property
    def metrics(self) -> Metrics:
        return self.risk.metrics

    @property
    def benchmark(self) -> Metrics:
        assert self.risk.benchmark is not None
        return self.risk.benchmark.metrics

    @property
    def final_value(self) -> float:
        return self.metrics["final_value"]

    @property
    def rejected_orders(self) -> int:
        return len(self.run.rejections)

    @property
    def bust_at(self) -> pd.Timestamp | None:
        """The bar at whose open or close the account was worth nothing, and the run ended."""
        return self.equity.index[-1] if self.final_value <= 0 else None

    @cached_property
    def fills(self) -> pd.DataFrame:
        """time, asset, size (negative for a sale), price, commission, slippage, reason."""
        return logged_table(self.market, self.run.fills, "size", "price", "commission", "slippage")

    @cached_property
    def shortfalls(self) -> pd.DataFrame:
        """time, asset, size, reason: the parts of orders that could not be made."""
        return logged_table(self.market, self.run.shortfalls, "size")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Each round trip: its times, prices, costs, profit, worst move and reason for leaving."""
        return trades_table(self.run, self.market, self.account.fill == "close")

    @cached_property
    def listings(self) -> pd.DataFrame:
        """time, asset, event: the assets that were "listed" or "delisted" during the run."""
        market, events = self.market, []
        for asset, name in enumerate(market.bars):
            events.append((market.first_rows[asset], name, "listed"))
            events += [(market.last_rows[asset], name, "delisted")] * int(market.delisted[asset])
        table = pd.DataFrame(sorted(events), columns=["time", "asset", "event"])
        table = table[(table["time"] > self.run.first) & (table["time"] < len(self.run.equity))]
        return table.assign(time=market.times[table["time"].to_numpy(int)]).reset_index(drop=True)

    @cached_property
    def rejections(self) -> pd.DataFrame:
        """time, asset, size, reason."""
        return events_table(self.market, self.run.rejections)

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The units of each asset held at each close."""
        return self._by_asset(activity.positions(self.run))

    @cached_property
    def profits(self) -> pd.DataFrame:
        """What each asset made on each bar, after costs."""
        return self._by_asset(activity.profits(self.run, self.market))

    @property
    def next_bar(self) -> "NextPositions | None":
        """The position for each next close and, for one asset, what its signal can be."""
        return None if isinstance(self._outlook, str) else self._outlook

    @property
    def next_bar_reason(self) -> str | None:
        """Why `next_bar` is None."""
        return self._outlook if isinstance(self._outlook, str) else None

    @cached_property
    def _outlook(self) -> "NextPositions | str":
        if self.rules is None:
            return "Only a SignalStrategy has a signal that can be bounded."
        from relu_bt.trading.next_bar import next_bar

        try:
            return next_bar(self.rules, self.market, self.account, self.book, move=self.move)
        except InputError as reason:
            return str(reason)

    def _by_asset(self, table: NDArray[np.float64]) -> pd.DataFrame:
        return pd.DataFrame(table[-len(self.equity) :], self.equity.index, list(self.market.bars))

    def __repr__(self) -> str:
        return repr(self.risk)


def result_of(
    name: str,
    params: dict[str, Any],
    rules: Rules | None,
    run: Run,
    market: Market,
    account: Account,
    terms: Terms,
    benchmark: Market | None,
    move: float | None,
) -> BacktestResult:
    """Measures a run, beside buying the benchmark or else the same assets at its first trade."""

    def curve(run: Run) -> pd.Series:
        times = market.times[run.first : len(run.equity)]
        return pd.Series(run.equity[run.first :], times, name="equity")

    def assessed(name: str, run: Run, market: Market, equity: pd.Series) -> Assessment:
        record = Record.of_levels(from_capital(equity, account.cash), terms)
        figures = Metrics(measure(record), activity.trading_figures(run, market, account, record))
        return Assessment(name, "equity", record, figures)

    equity = curve(run)
    if benchmark is None:
        held = buy_and_hold(market, account, run.first, rules, len(run.equity))
        holding = assessed(NAME, held, market, curve(held))
    else:
        title = next(iter(benchmark.bars)) if len(benchmark.bars) == 1 else "benchmark"
        holding = assessed(title, *held_beside(benchmark, pd.DatetimeIndex(equity.index), account))
    risk = assessed(name, run, market, equity).beside(holding)
    return BacktestResult(name, params, account, market, run, equity, risk, rules, move)


def from_capital(equity: pd.Series, capital: float) -> pd.Series:
    """The curve, led by the capital if a trade was made before its first close."""
    if equity.empty or equity.iloc[0] == capital:
        return equity
    return pd.Series(np.append(capital, equity), equity.index.insert(0, label_before(equity.index)))
