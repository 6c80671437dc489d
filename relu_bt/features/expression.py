"""Feature: an expression over bars, written with Python's operators."""

from typing import TypeAlias

import pandas as pd

from relu_bt.errors import InputError, finite, whole
from relu_bt.features import history, pointwise
from relu_bt.features.evaluation import Stream, evaluate
from relu_bt.features.graph import Node, Operation

Operand: TypeAlias = "Feature | float"


class Feature(Node):
    """A value for each bar, computed from that bar and earlier ones.

    A comparison is 1 where it holds and 0 where it does not; join them with `&` and `|`.
    """

    __slots__ = ()
    __array_ufunc__ = None  # so that a numpy scalar on the left defers to this class

    def batch(self, bars: pd.DataFrame | pd.Series) -> pd.Series:
        """The value on every bar, NaN until it is defined. A Series is taken as closes."""
        if isinstance(bars, pd.Series):
            bars = bars.to_frame("close")
        if not isinstance(bars, pd.DataFrame):
            raise InputError(f"bars must be a DataFrame or a Series, not {type(bars).__name__}.")
        return pd.Series(evaluate([self], bars)[0], index=bars.index, copy=False)

    def stream(self) -> Stream:
        return Stream(self)

    def sum(self, period: int) -> "Feature":
        """The sum of the last `period` valid values; missing on a bar that has none."""
        period = whole("period", period, 1, history.MAX_WINDOW)
        return self if period == 1 else Feature(history.Sum(period), self)

    def mean(self, period: int) -> "Feature":
        return self.sum(period) / period

    def lag(self, bars: int = 1) -> "Feature":
        """The value `bars` bars ago."""
        bars = whole("lag", bars, 0, history.MAX_WINDOW)
        return self if bars == 0 else Feature(history.Lag(bars), self)

    def hold(self, initial: float | None = None) -> "Feature":
        """Repeats the last valid value where this one is missing, starting from `initial`."""
        return Feature(history.Hold(None if initial is None else finite("initial", initial)), self)

    def __add__(self, other: Operand) -> "Feature":
        return apply(pointwise.Add(), self, other)

    def __radd__(self, other: float) -> "Feature":
        return apply(pointwise.Add(), other, self)

    def __sub__(self, other: Operand) -> "Feature":
        return apply(pointwise.Subtract(), self, other)

    def __rsub__(self, other: float) -> "Feature":
        return apply(pointwise.Subtract(), other, self)

    def __mul__(self, other: Operand) -> "Feature":
        return apply(pointwise.Multiply(), self, other)

    def __rmul__(self, other: float) -> "Feature":
        return apply(pointwise.Multiply(), other, self)

    def __truediv__(self, other: Operand) -> "Feature":
        return apply(pointwise.Divide(), self, other)

    def __rtruediv__(self, other: float) -> "Feature":
        return apply(pointwise.Divide(), other, self)

    def __pow__(self, exponent: float) -> "Feature":
        if exponent not in (2, 0.5):
            raise InputError("A feature can be raised to 2 or 0.5; use F.exp and F.log for others.")
        return apply(pointwise.Square() if exponent == 2 else pointwise.Sqrt(), self)

    def __neg__(self) -> "Feature":
        return apply(pointwise.Negate(), self)

    def __abs__(self) -> "Feature":
        return apply(pointwise.Absolute(), self)

    def __gt__(self, other: Operand) -> "Feature":
        return apply(pointwise.Greater(), self, other)

    def __lt__(self, other: Operand) -> "Feature":
        return apply(pointwise.Greater(), other, self)

    def __ge__(self, other: Operand) -> "Feature":
        return 1 - (self < other)

    def __le__(self, other: Operand) -> "Feature":
        return 1 - (self > other)

    def __and__(self, other: "Feature") -> "Feature":
        return apply(pointwise.Minimum(), self, other)

    def __or__(self, other: "Feature") -> "Feature":
        return apply(pointwise.Maximum(), self, other)

    def __bool__(self) -> bool:
        raise InputError(
            "A feature has a value for each bar, so `if`, `and`, `or`, min() and max() cannot "
            "take it. Use F.where, &, |, F.minimum and F.maximum."
        )


def as_feature(operand: Operand) -> Feature:
    if isinstance(operand, Feature):
        return operand
    return Feature(pointwise.Constant(finite("An operand that is not a feature", operand)))


def apply(op: Operation, *operands: Operand) -> Feature:
    return Feature(op, *map(as_feature, operands))
