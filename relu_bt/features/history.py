"""Operations that read earlier bars."""

from dataclasses import dataclass

import numpy as np

from relu_bt.errors import whole
from relu_bt.features.graph import Operation
from relu_bt.kernels import windows
from relu_bt.kernels.jit import Floats

MAX_WINDOW = 10_000_000


@dataclass(frozen=True)
class Sum(Operation, name="sum", form="{0}.sum({op.length})"):
    length: int
    run = staticmethod(windows.rolling_sum)

    def __post_init__(self) -> None:
        whole("A window", self.length, 2, MAX_WINDOW)

    @property
    def delay(self) -> int:
        return self.length - 1

    def new_state(self) -> Floats:
        return windows.sum_state(self.length)


@dataclass(frozen=True)
class Lag(Operation, name="lag", form="{0}.lag({op.bars})"):
    bars: int
    run = staticmethod(windows.lag)

    def __post_init__(self) -> None:
        whole("A lag", self.bars, 1, MAX_WINDOW)

    @property
    def delay(self) -> int:
        return self.bars

    def new_state(self) -> Floats:
        return windows.lag_state(self.bars)


@dataclass(frozen=True)
class Hold(Operation, name="hold", form="{0}.hold({op.initial})"):
    initial: float | None
    run = staticmethod(windows.hold)

    def new_state(self) -> Floats:
        return np.full(windows.REGISTERS, np.nan if self.initial is None else float(self.initial))


class Returns(Operation, name="returns"):
    run = staticmethod(windows.returns)

    @property
    def delay(self) -> int:
        return 1


class LogReturns(Returns, name="log_returns"):
    run = staticmethod(windows.log_returns)
