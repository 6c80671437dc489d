"""backtrader's broker, on the terms of an `Account`."""

from collections.abc import Sequence
from typing import Any

import backtrader as bt
import numpy as np

from relu_bt.errors import InputError
from relu_bt.kernels.fills import interest
from relu_bt.plugin.fast.broker import LeanBroker
from relu_bt.prices.market import Market
from relu_bt.trading.account import Account


class Commission(bt.CommissionInfo):  # type: ignore[misc]
    """A fraction of the value traded, and a fee for each unit."""

    params = {"unit_fee": 0.0}

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return float(abs(size) * self.p.commission * price + abs(size) * self.p.unit_fee)


class AccountBroker(LeanBroker):
    """Adds what backtrader's lacks: fees per order, interest, a loan, and halts.

    The Cerebro's first feeds are the market's assets, and its steps the market's rows. A live run
    has no market, and so no interest, and it tells of each halt as it comes.
    """

    def __init__(self, name: str, market: Market | None, account: Account, first: int) -> None:
        super().__init__()
        self.name, self.account = name, account
        self.market: Any = market
        super().set_cash(account.cash)
        self.setcommission(commission=account.commission)
        if account.unit_fee:
            fees = {"commission": account.commission, "unit_fee": account.unit_fee}
            self.addcommissioninfo(Commission(**fees))
        # Slippage is charged in full, also where that lies outside the bar's range.
        self.set_slippage_perc(account.slippage, slip_open=True, slip_out=True)
        self.set_coc(account.fill == "close")
        self.set_int2pnl(False)  # or a scheme's interest would pass as commission
        self.interest = 0.0
        self.delisted = set[int]()  # the feeds' ids
        self.measure_from(first)
        self._halts = set[tuple[int, int]]()
        if market and market.without_open:
            halted = np.argwhere(np.isnan(market.opens) & market.has_bar)
            self._halts = {(row, asset) for row, asset in halted.tolist()}

    def set_cash(self, cash: float) -> None:
        if cash != self.account.cash:  # the difference would count as a gain or a loss
            raise InputError(
                f"{self.name} sets its own cash. Give the same: --cash {cash:.15g} (cash=)."
            )

    setcash = set_cash

    def measure_from(self, first: int) -> None:
        """The row of the first decision, from which cash earns interest."""
        self.first = self._accrued = first
        self._rates = (
            self.account.accruals(self.market.times, first) if self.market else np.empty(0)
        )

    @property
    def row(self) -> int:
        """Whose bars are trading. The strategy moves on to it only after the broker."""
        return len(self.cerebro.runningstrats[0])

    def halt(self, feed: Any) -> None:
        """None of its orders fills in the coming row."""
        self._halts.add((self.row, feed._id - 1))

    def accrue(self) -> None:
        """Books the interest up to this row, once."""
        if not (self.market and self._rates.size) or (row := self.row) <= self._accrued:
            return
        shorts, self._accrued = 0.0, row
        for data, close in zip(self.cerebro.datas, self.market.closes[row - 1], strict=False):
            shorts -= min(self.positions[data].size, 0.0) * close
        earned = interest(self.cash, shorts, *self._rates[:, row])
        self.cash += earned
        self.interest += earned

    def allow_rest(self, feeds: Sequence[Any]) -> None:
        if not self._rates.size:  # interest is due on every bar
            super().allow_rest(feeds)

    def next(self) -> None:
        self.accrue()
        super().next()

    def submit(self, order: Any, check: bool = True) -> Any:
        if order.data.resampling:
            raise InputError(f"{order.data._name} is resampled: trade the asset's own feed.")
        return super().submit(order, check)

    def submit_accept(self, order: Any) -> None:
        if id(order.data) not in self.delisted:
            super().submit_accept(order)
            return
        # It would fill at the last bar's prices, or else be tried again on every later bar.
        order.reject()
        self.notify(order)
        self._ococheck(order)

    def _try_exec(self, order: Any) -> None:
        if self._halts and (self.row, order.data._id - 1) in self._halts:
            return
        if len(self.cerebro.datas) == 1 or not self._is_on_holiday(order):
            super()._try_exec(order)

    def _is_on_holiday(self, order: Any) -> bool:
        """backtrader would then fill it in the bar before, whose close was known to the order."""
        clock = self.cerebro.runningstrats[0].lines.lines[0]
        at_close = order.exectype == order.Close or (order.exectype == order.Market and self.p.coc)
        return bool(not at_close and clock.lencount and order.data.datetime[0] <= clock[0])

    def _execute(self, order: Any, ago: int | None = None, price: Any = None, **more: Any) -> Any:
        if ago is None or (self.account.leverage == 1 and not self.account.order_fee):
            return super()._execute(order, ago, price, **more)
        # The broker refuses what its cash does not cover. The decision kernel limits the loan.
        loan = (2 * abs(order.size) * price - min(self.cash, 0.0)) * (self.account.leverage > 1)
        unfilled = not order.executed.size
        self.cash += loan
        super()._execute(order, ago, price, **more)
        self.cash -= loan
        if unfilled and order.executed.size:
            self.cash -= self.account.order_fee
        return None


def fill_now(broker: Any, order: Any, price: float) -> None:
    """Fills a market order at this bar's open or close, with the broker's slippage and checks."""
    data = order.data
    broker.pending.remove(order)
    order.addinfo(coc=False)
    order.created.dt = 0.0  # the broker fills only orders of an earlier bar
    broker._try_exec_market(order, price, data.high[0], data.low[0])
    order.created.dt = data.datetime[0]
    if order.alive():
        broker.pending.append(order)
    else:
        broker._bracketize(order, cancel=True)
