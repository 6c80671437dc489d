import math

import backtrader as bt
import numpy as np
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.features.exact import ExactSum, ExactTotal
from relu_bt.features.expression import apply
from relu_bt.features.storage import from_data, to_data
from relu_bt.plugin.fast import indicators
from relu_bt.plugin.line_graph import lines_of
from tests.market_data import bars_of
from tests.plugin.plain_strategies import Streak, ZScore
from tests.plugin.stock import ticked_bars

BARS = ticked_bars(380, tick=0.05)
OWN_LOOPS = {
    "HeikinAshi", "HurstExponent", "LaguerreFilter", "LaguerreRSI", "ParabolicSAR", "haDelta",
    "ZeroLagIndicator", "ZeroLagIndicatorEnvelope", "ZeroLagIndicatorOscillator",
    "DicksonMovingAverage", "DicksonMovingAverageEnvelope", "DicksonMovingAverageOscillator",
}  # fmt: skip
NEED_ARGUMENTS = {
    "ApplyN", "ReduceN", "FindFirstIndex", "FindLastIndex", "ExponentialSmoothingDynamic",
    "Envelope", "Oscillator", "WeightedAverage",
}  # fmt: skip
STOCK = {
    name: kind
    for name, kind in bt.Indicator._indcol.items()
    if kind.__module__.startswith("backtrader.indicators")
    and kind.lines.getlinealiases()
    and kind._mindatas == 1
    and name not in NEED_ARGUMENTS | OWN_LOOPS
    # An average's envelope and oscillator add only arithmetic: those of the SMA stand for all.
    and not (name.endswith(("AverageEnvelope", "AverageOscillator")))
}


def computed(engine, build, bars=BARS):
    class Host(bt.Strategy):
        def __init__(self):
            self.built = build(self.data)

    cerebro = engine(stdstats=False)
    cerebro.adddata(rb.BarsFeed(dataname=bars))
    cerebro.addstrategy(Host)
    return [[np.array(line.array) for line in lines_of(each)] for each in cerebro.run()[0].built]


def test_every_stock_indicator_has_backtraders_values_without_its_loops(monkeypatch):
    left, fill = set(), indicators.fill

    def watched(node, end):
        filled = fill(node, end)
        if not filled and type(node).once is not bt.LineIterator.once:
            left.add(type(node).__name__)
        return filled

    monkeypatch.setattr(indicators, "fill", watched)
    kinds = [kind for name, kind in STOCK.items() if "Pivot" not in name]
    assert len(kinds) > 70
    ours, stock = (
        computed(engine, lambda data: [kind(data) for kind in kinds])
        for engine in (rb.Cerebro, bt.Cerebro)
    )
    for kind, mine, theirs in zip(kinds, ours, stock, strict=True):
        np.testing.assert_array_equal(mine, theirs, kind.__name__)
    assert left == {"_LineForward"}  # Ichimoku's lagging span


@pytest.mark.parametrize(
    ("kind", "line", "params"),
    [
        (bt.ind.MACDHisto, "histo", {"period_me1": 8}),
        (bt.ind.BollingerBands, "top", {}),
        (bt.ind.ADX, "adx", {}),
        (bt.ind.RSI_Safe, "rsi", {"period": 2}),
        (bt.ind.Stochastic, "percD", {"safediv": True}),
        (bt.ind.KAMA, "kama", {}),
        (bt.ind.HullMA, "hma", {"period": 9}),
        (bt.ind.AroonOscillator, "aroonosc", {}),
        (bt.ind.WilliamsAD, "ad", {}),
        (bt.ind.PercentRank, "pctrank", {"period": 10}),
        (bt.ind.Ichimoku, "senkou_span_a", {}),
        (bt.ind.DemarkPivotPoint, "r1", {}),
        (ZScore, "z", {}),
    ],
)
def test_a_class_as_a_feature_equals_backtrader_in_batch_and_stream(kind, line, params):
    feature = F.from_backtrader(kind, line=line, **params)
    ((expected,),) = computed(bt.Cerebro, lambda data: [getattr(kind(data, **params), line) * 1])
    np.testing.assert_array_equal(feature.batch(BARS), expected)
    stream = from_data(to_data([feature]))[0].stream()
    for bar, value in zip(BARS[:90].to_dict("records"), expected, strict=False):
        stream.update({name: 3 * price for name, price in bar.items()})
        np.testing.assert_array_equal(stream.update(bar, new_bar=False), [value])


def test_features_are_its_inputs_and_a_seed_starts_where_backtraders_does():
    class OfMacd(bt.Indicator):
        lines = ("smooth",)

        def __init__(self):
            self.lines.smooth = bt.ind.EMA(bt.ind.MACD(), period=5)  # waits for the signal line

    def build(data):
        return [OfMacd(), bt.ind.CrossOver(data.close, data.open(-1))]

    features = F.from_backtrader(OfMacd), F.from_backtrader(bt.ind.CrossOver, F.close, F.open.lag())
    for feature, (expected,) in zip(features, computed(bt.Cerebro, build), strict=True):
        np.testing.assert_array_equal(feature.batch(BARS), expected)


@pytest.mark.parametrize("kind", [bt.ind.MACD, bt.ind.StdDev, bt.ind.WMA])
def test_its_bounds_hold_the_values_of_appended_bars(kind):
    feature = F.from_backtrader(kind)
    bound = rb.risk.bound_prices(feature, BARS, move=0.02, horizon=2)
    values = [
        feature.batch(bars_of([*BARS.close, *(BARS.close.iloc[-1] * np.cumprod(1 + moves))])).iloc[
            -1
        ]
        for moves in np.random.default_rng(0).choice([-0.02, -0.007, 0.01, 0.02], (25, 2))
    ]
    assert bound.lower <= min(values) < max(values) <= bound.upper
    assert bound.upper - bound.lower < 3 * (max(values) - min(values))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.from_backtrader(bt.ind.ParabolicSAR), "ParabolicSAR has a loop of its own"),
        (lambda: F.from_backtrader(Streak), "Streak has a loop of its own"),
        (lambda: F.from_backtrader(bt.ind.HeikinAshi), "HeikinAshi has a loop of its own"),
        (lambda: F.from_backtrader(bt.ind.Ichimoku, line="chikou_span"), "reads a later bar"),
        (lambda: F.from_backtrader(bt.ind.MACD, line="signl"), "macd, signal"),
        (lambda: F.from_backtrader(bt.ind.SMA, perod=3), "period"),
        (lambda: F.from_backtrader(bt.ind.SMA, 20), "parameters by name"),
        (lambda: F.from_backtrader(bt.ind.SMA, period=0), "SMA"),
        (lambda: F.from_backtrader(bt.ind.SMA, period=None), "period must be a finite number"),
        (lambda: F.from_backtrader(bt.ind.EMA, period=-1), "EMA fails with period=-1"),
        (lambda: F.from_backtrader(bt.ind.RSI, movav="sma"), "RSI fails with movav='sma'"),
        (lambda: F.from_backtrader(bt.ind.CrossOver), "takes 2 features"),
        (lambda: F.from_backtrader("SMA"), "Indicator class"),
    ],
)
def test_what_cannot_be_a_feature_is_named(call, message):
    with pytest.raises(rb.InputError, match=message):
        call()


@pytest.mark.parametrize("spread", [0, 8, 200])
def test_exact_sums_are_those_of_fsum(spread):
    rng = np.random.default_rng(spread)
    # Powers of two make the halfway cases, which only the smallest term decides.
    x = rng.choice([1.0, -1.0, 0.1, 3.0], 3000) * 2.0 ** rng.integers(-spread, spread + 1, 3000)
    x[100:105] = 1.0, 2.0**-53, 2.0**-300, 0.0, 0.0
    expected = [math.fsum(x[i - 4 : i + 1]) for i in range(4, len(x))]
    for feature in (apply(ExactSum(5), F.close), apply(ExactTotal(), *map(F.close.lag, range(5)))):
        np.testing.assert_array_equal(feature.batch(bars_of(x))[4:], expected)
