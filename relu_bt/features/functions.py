"""The columns and functions from which features are written."""

import math

from relu_bt.errors import InputError, finite
from relu_bt.features import derived, history, pointwise
from relu_bt.features.expression import Feature, Operand, apply, as_feature
from relu_bt.features.graph import Column

open = Feature(Column("open"))
high = Feature(Column("high"))
low = Feature(Column("low"))
close = Feature(Column("close"))
volume = Feature(Column("volume"))
missing = Feature(pointwise.Constant(math.nan))
# Of the bar's own stamp, in its own time zone.
hour = Feature(derived.CalendarPart("hour"))
weekday = Feature(derived.CalendarPart("weekday"))  # Monday is 0
month = Feature(derived.CalendarPart("month"))  # January is 1


def column(name: str) -> Feature:
    """Any numeric column of the bars, in whatever case. Its value is known at the bar's close."""
    if not (isinstance(name, str) and name.strip()):
        raise InputError(f'F.column takes the name of a column, such as "funding", not {name!r}.')
    return Feature(Column(name.strip().lower()))


def of(name: str, feature: Feature) -> Feature:
    """`feature` on the bars of the input `name`: its value on the last that has closed."""
    return Feature(derived.Of(feature, name))


def resampled(period: str, feature: Feature) -> Feature:
    """`feature` on bars of "D", "W", "M", "Q", "Y", or a length such as "4h".

    A period counts from the first bar of the next. Only that shows it to be complete.
    """
    return Feature(derived.Resampled(feature, period))


def returns(price: Feature = close) -> Feature:
    """(price - previous) / |previous|, so a rise is never a loss; missing after a zero."""
    return apply(history.Returns(), price)


def log_returns(price: Feature = close) -> Feature:
    """log(price / previous); missing unless both are positive."""
    return apply(history.LogReturns(), price)


def relu(x: Operand) -> Feature:
    """max(0, x). Unlike `rb.relu`, it leaves a missing value missing."""
    return apply(pointwise.Relu(), x)


def leaky_relu(x: Operand, slope: float = 0.01) -> Feature:
    """x above 0, slope * x elsewhere."""
    return apply(pointwise.LeakyRelu(finite("slope", slope)), x)


def sqrt(x: Operand) -> Feature:
    """Missing below 0."""
    return apply(pointwise.Sqrt(), x)


def log(x: Operand) -> Feature:
    """Missing below 0, and minus infinity at 0."""
    return apply(pointwise.Log(), x)


def exp(x: Operand) -> Feature:
    return apply(pointwise.Exp(), x)


def tanh(x: Operand) -> Feature:
    return apply(pointwise.Tanh(), x)


def sigmoid(x: Operand) -> Feature:
    """1 / (1 + exp(-x))."""
    return apply(pointwise.Sigmoid(), x)


def softplus(x: Operand) -> Feature:
    """log(1 + exp(x)), a smooth `relu`."""
    return apply(pointwise.Softplus(), x)


def gelu(x: Operand) -> Feature:
    """x times the normal distribution function of x."""
    return apply(pointwise.Gelu(), x)


def silu(x: Operand) -> Feature:
    """x * sigmoid(x)."""
    return apply(pointwise.Silu(), x)


def minimum(a: Operand, b: Operand) -> Feature:
    return apply(pointwise.Minimum(), a, b)


def maximum(a: Operand, b: Operand) -> Feature:
    return apply(pointwise.Maximum(), a, b)


def clip(x: Operand, least: Operand, most: Operand) -> Feature:
    return minimum(maximum(x, least), most)


def where(condition: Feature, then: Operand, otherwise: Operand = missing) -> Feature:
    """`then` where the condition is above 0, else `otherwise`."""
    return apply(pointwise.Where(), condition, then, otherwise)


def downside_deviation(returns: Feature, period: int = 20, target: float = 0.0) -> Feature:
    """sqrt(mean(relu(target - r)²)) over the last `period` returns."""
    return sqrt((relu(target - as_feature(returns)) ** 2).mean(period))


def sortino(returns: Feature, period: int = 20, target: float = 0.0) -> Feature:
    """mean(r - target) over the downside deviation, per bar."""
    return (as_feature(returns) - target).mean(period) / downside_deviation(returns, period, target)


def omega(returns: Feature, period: int = 20, target: float = 0.0) -> Feature:
    """The gains above the target over the shortfalls below it."""
    return relu(as_feature(returns) - target).sum(period) / relu(target - returns).sum(period)
