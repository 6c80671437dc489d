"""Operations that read one earlier value."""

import sys
from dataclasses import dataclass

import numpy as np

from relu_bt.errors import InputError, whole
from relu_bt.features.future import E, Future, size
from relu_bt.features.graph import Column, Operation
from relu_bt.features.pointwise import Log
from relu_bt.kernels import windows
from relu_bt.kernels.jit import Floats

MAX_WINDOW = 10_000_000
MOST_REMEMBERED = 100_000_000  # values, in all windows and lags together


def check_memory(values: int) -> None:
    if values > MOST_REMEMBERED:
        raise InputError(
            f"The windows and lags add up to {values:,} bars, over the limit of "
            f"{MOST_REMEMBERED:,}. Use shorter ones."
        )


def finite_only(future: Future[E], x: E) -> E:
    """`x`, missing where it is infinite."""
    return x if isinstance(x.op, Column) else future.where(size(x) <= sys.float_info.max, x)


@dataclass(frozen=True)
class Lag(Operation, name="lag", form="{0}.lag({op.bars})"):
    bars: int
    run = staticmethod(windows.lag)
    registers = 1

    def __post_init__(self) -> None:
        whole("A lag", self.bars, 1, MAX_WINDOW)

    @property
    def delay(self) -> int:
        return self.bars

    def new_state(self) -> Floats:
        return windows.lag_state(self.bars)

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        return future.at(inputs[0], bar - self.bars)


@dataclass(frozen=True)
class Hold(Operation, name="hold", form="{0}.hold({op.initial})"):
    initial: float | None
    run = staticmethod(windows.hold)
    registers = 1

    def new_state(self) -> Floats:
        return np.array([np.nan if self.initial is None else float(self.initial)])

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        value = future.at(inputs[0], bar)
        before = future.at(future.apply(self, *inputs), bar - 1)
        return future.where(future.present(value), value, before)


class Returns(Operation, name="returns"):
    run = staticmethod(windows.returns)
    registers = 1
    skips_infinities = True

    @property
    def delay(self) -> int:
        return 1

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        (price,) = inputs
        if price == future.close and future.move is not None:
            return self._of_move(future, future.change(bar))
        price = finite_only(future, price)
        return self._of_prices(future, future.at(price, bar), future.at(price.hold(), bar - 1))

    def _of_move(self, future: Future[E], change: E) -> E:
        sign = future.known(future.last_close / size(future.last_close))
        return future.rounded(change, 2) * sign

    def _of_prices(self, future: Future[E], price: E, previous: E) -> E:
        return future.where(size(previous), (price - previous) / size(previous))


class LogReturns(Returns, name="log_returns"):
    run = staticmethod(windows.log_returns)

    def _of_move(self, future: Future[E], change: E) -> E:
        value = future.apply(Log(), future.rounded(change + 1, 1))
        return future.where(future.known(future.last_close), value)

    def _of_prices(self, future: Future[E], price: E, previous: E) -> E:
        return future.where(price & previous, future.apply(Log(), price / previous))
