"""Handlers of the smooth functions that the engine has built in."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program
from relu_bt.relaxation.handlers import Operand
from relu_bt.relaxation.legendre import LegendreHandler

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value


def _least_size(lb: Floats, ub: Floats) -> Floats:
    return np.maximum(np.maximum(lb, np.negative(ub)), 0.0)


@dataclass(frozen=True)
class _BuiltIn(LegendreHandler):
    opcode: ClassVar[int]

    def value_range(self, lb: Floats, ub: Floats) -> tuple[Floats, Floats]:
        return self.fn(lb), self.fn(ub)

    def handle(self, interp: "Interpreter", x: Operand, **kwargs: Any) -> "Value":
        if type(self) in SMOOTH_HANDLERS:
            return interp.elementwise(self.opcode, x)
        return super().handle(interp, x)  # a subclass may be another function


@dataclass(frozen=True)
class LegendreReciprocal(_BuiltIn):
    op: str = "reciprocal"
    opcode = program.RECIPROCAL

    def fn(self, x: Floats) -> Floats:
        return np.divide(1.0, x)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        return 24 * _least_size(lb, ub) ** -5.0

    def value_range(self, lb: Floats, ub: Floats) -> tuple[Floats, Floats]:
        pole = _least_size(lb, ub) == 0
        return np.where(pole, -np.inf, self.fn(ub)), np.where(pole, np.inf, self.fn(lb))


@dataclass(frozen=True)
class LegendreLog(_BuiltIn):
    op: str = "log"
    opcode = program.LOG

    def fn(self, x: Floats) -> Floats:
        return np.log(x)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        return 6 * np.maximum(lb, 0.0) ** -4.0


@dataclass(frozen=True)
class LegendreExp(_BuiltIn):
    op: str = "exp"
    opcode = program.EXP

    def fn(self, x: Floats) -> Floats:
        return np.exp(x)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        return np.exp(ub)


@dataclass(frozen=True)
class LegendreSqrt(_BuiltIn):
    """Covers the part of the interval at or above 0."""

    op: str = "sqrt"
    opcode = program.SQRT

    def fn(self, x: Floats) -> Floats:
        return np.sqrt(x)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        return 15 / 16 * np.maximum(lb, 0.0) ** -3.5

    def value_range(self, lb: Floats, ub: Floats) -> tuple[Floats, Floats]:
        return self.fn(np.maximum(lb, 0.0)), self.fn(ub)


@dataclass(frozen=True)
class LegendreSquare(_BuiltIn):
    op: str = "square"
    opcode = program.SQUARE

    def fn(self, x: Floats) -> Floats:
        return np.square(x)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        return np.zeros(np.broadcast(lb, ub).shape)

    def value_range(self, lb: Floats, ub: Floats) -> tuple[Floats, Floats]:
        return self.fn(_least_size(lb, ub)), np.maximum(self.fn(lb), self.fn(ub))


@dataclass(frozen=True)
class LegendreTanh(_BuiltIn):
    op: str = "tanh"
    opcode = program.TANH

    def fn(self, x: Floats) -> Floats:
        return np.tanh(x)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        # With y = tanh(x) it is 8 y (1 - y^2) (2 - 3 y^2), which peaks at 4.0859.
        tails: Floats = 16 / np.cosh(_least_size(lb, ub)) ** 2
        return np.minimum(tails, 4.09)


@dataclass(frozen=True)
class LegendreSigmoid(_BuiltIn):
    op: str = "sigmoid"
    opcode = program.SIGMOID

    def fn(self, x: Floats) -> Floats:
        return np.reciprocal(1.0 + np.exp(np.negative(x)), dtype=np.float64)

    def quartic_bound(self, lb: Floats, ub: Floats) -> Floats:
        # sigmoid(x) = (1 + tanh(x / 2)) / 2
        return LegendreTanh().quartic_bound(np.divide(lb, 2), np.divide(ub, 2)) / 32


SMOOTH_HANDLERS = (
    LegendreReciprocal,
    LegendreLog,
    LegendreExp,
    LegendreSqrt,
    LegendreSquare,
    LegendreTanh,
    LegendreSigmoid,
)
