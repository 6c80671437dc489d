"""The terms of a run, and what an engine reports of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relu_bt.defaults import CASH, COMMISSION
from relu_bt.errors import InputError, finite
from relu_bt.kernels.jit import Floats

HIGHEST_COST = 0.25


@dataclass(frozen=True)
class Account:
    """Commission and slippage are fractions of the value traded."""

    cash: float = CASH
    commission: float = COMMISSION
    slippage: float = 0.0

    def __post_init__(self) -> None:
        if finite("cash", self.cash, most=1e30) <= 0:
            raise InputError(f"cash must be above 0, not {self.cash:,.12g}.")
        for name in ("commission", "slippage"):
            if finite(name, getattr(self, name), least=0) > HIGHEST_COST:
                raise InputError(
                    f"{name} is a fraction of the value traded, at most {HIGHEST_COST}: "
                    "0.001 means 0.1%."
                )


# `bar` is a row of the market's timeline, and `asset` a column.
FILL = np.dtype(
    [("bar", int), ("asset", int)]
    + [(name, float) for name in ("size", "price", "commission", "slippage")]
)
REJECTION = np.dtype([("bar", int), ("asset", int), ("size", float), ("reason", object)])


class Run(NamedTuple):
    equity: Floats  # at each close, up to the one at which the account went bust
    fills: NDArray[np.void]
    rejections: NDArray[np.void]
