"""The everyday indicators and signals, each a few operations."""

from typing import NamedTuple

from relu_bt.errors import InputError, finite, whole
from relu_bt.features.expression import Feature, Operand, apply, as_feature
from relu_bt.features.functions import clip, close, high, low, maximum, minimum, relu, volume, where
from relu_bt.features.history import MAX_WINDOW
from relu_bt.features.moments import Covariance
from relu_bt.features.peaks import OverPeak
from relu_bt.features.pointwise import Percent


class MACD(NamedTuple):
    line: Feature
    signal: Feature
    histogram: Feature


class Bands(NamedTuple):
    lower: Feature
    middle: Feature
    upper: Feature


class Stochastic(NamedTuple):
    k: Feature
    d: Feature


def _check(indicator: str, *inputs: Feature) -> None:
    for x in inputs:
        if not isinstance(x, Feature):
            raise InputError(f"F.{indicator} takes a feature such as F.close first, not {x!r:.60}.")


def rsi(x: Feature = close, period: int = 14) -> Feature:
    """Wilder's relative strength: the smoothed gains in percent of gains and losses."""
    _check("rsi", x)
    change = x.diff()
    return apply(Percent(), relu(change).wilder(period), relu(-change).wilder(period))


def macd(x: Feature = close, fast: int = 12, slow: int = 26, signal: int = 9) -> MACD:
    _check("macd", x)
    line = x.ema(fast) - x.ema(slow)
    return MACD(line, line.ema(signal), line - line.ema(signal))


def bollinger(x: Feature = close, period: int = 20, deviations: float = 2.0) -> Bands:
    _check("bollinger", x)
    middle, reach = x.mean(period), finite("deviations", deviations, least=0) * x.std(period)
    return Bands(middle - reach, middle, middle + reach)


def stochastic(period: int = 14, k_period: int = 3, d_period: int = 3) -> Stochastic:
    """The slow stochastic: where the close is in the range of `period` bars, from 0 to 100."""
    least = low.min(period)
    fast = clip((close - least) / (high.max(period) - least), 0, 1)
    # The cuts at 100 tell bounds what a mean of such values cannot pass.
    k = minimum(fast.sum(k_period) * (100 / k_period), 100)
    return Stochastic(k, minimum(k.mean(d_period), 100))


true_range = maximum(high, close.lag()) - minimum(low, close.lag())


def atr(period: int = 14) -> Feature:
    """The average true range, in units of price."""
    return true_range.wilder(period)


def adx(period: int = 14) -> Feature:
    """Wilder's strength of trend, from 0 to 100. The true range in both its +DI and -DI cancels."""
    up, down = high.diff(), -low.diff()
    plus, minus = ((a > b) * relu(a) for a, b in ((up, down), (down, up)))
    return abs(2 * apply(Percent(), plus.wilder(period), minus.wilder(period)) - 100).wilder(period)


def mfi(period: int = 14) -> Feature:
    """The money flow index: the value traded on rising bars, in percent of rising and falling."""
    price = (high + low + close) / 3
    flow, change = abs(price * volume), price.diff()
    return apply(Percent(), ((change > 0) * flow).sum(period), ((change < 0) * flow).sum(period))


def drawdown(x: Feature = close, period: int | None = None) -> Feature:
    """The fall from the peak, of all bars so far or of the last `period`: 0.1 is 10% below it."""
    _check("drawdown", x)
    return abs(1 - apply(OverPeak(), x, x.cummax() if period is None else x.max(period)))


def ulcer_index(x: Feature = close, period: int = 14) -> Feature:
    """The root mean square of `drawdown(x, period)` over `period` bars, as a fraction."""
    _check("ulcer_index", x)
    return (drawdown(x, period) ** 2).mean(period) ** 0.5


def _paired(a: Feature, b: Feature, period: int) -> tuple[Feature, Feature, Feature]:
    """Each on the bars on which both are finite, and their covariance."""
    period = whole("period", period, 2, MAX_WINDOW)
    a, b = as_feature(a), as_feature(b)
    return a + 0 * b, b + 0 * a, apply(Covariance(period), a, b)


def corr(a: Feature, b: Feature, period: int) -> Feature:
    """Pearson's correlation; missing where either is flat."""
    a, b, covariance = _paired(a, b, period)
    return clip(covariance / (a.std(period) * b.std(period)), -1, 1)


def beta(a: Feature, b: Feature, period: int) -> Feature:
    """The slope of `a` against `b`, such as an asset's returns against the market's."""
    a, b, covariance = _paired(a, b, period)
    return covariance / b.var(period)


def cross_above(a: Operand, b: Operand) -> Feature:
    """1 where `a` is above `b`, and was below it when they last differed."""
    above, below = as_feature(a) > b, as_feature(a) < b
    return above & where(above | below, below).hold(0.0).lag()


def cross_below(a: Operand, b: Operand) -> Feature:
    return cross_above(b, a)


def bars_since(condition: Feature) -> Feature:
    """0 on a bar on which the condition holds, then 1, 2, ...; missing until it first does."""
    bar = as_feature(1).cumsum()
    return bar - where(condition, bar).hold()
