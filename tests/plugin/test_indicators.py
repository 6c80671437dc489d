"""Every indicator, in every mode of Cerebro, against its formula in pandas."""

import pickle

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import relu_bt as rb
from relu_bt import features as F
from tests.market_data import bars_of, random_bars
from tests.plugin.stock import require_a_cerebro_that_pickles


def shortfall(x, target=0.0):
    return (target - x.diff() / x.shift().abs()).clip(lower=0)


def surplus(x, target=0.0):
    return (x.diff() / x.shift().abs() - target).clip(lower=0)


def window(x, period):
    return x.rolling(period).apply(np.mean, raw=True)


def deviation(x, period, target=0.0):
    return window(shortfall(x, target) ** 2, period) ** 0.5


CASES = {
    rb.ReLU: ({}, lambda x: x.clip(lower=0).fillna(0)),
    rb.LeakyReLU: ({"slope": 0.2}, lambda x: np.maximum(x, 0.2 * x).fillna(0)),
    rb.Excess: ({"threshold": 1.5}, lambda x: (x - 1.5).clip(lower=0).fillna(0)),
    rb.PositiveReturns: ({}, lambda x: surplus(x).fillna(0)),
    rb.Downside: ({"target": 0.01}, lambda x: shortfall(x, 0.01).fillna(0)),
    rb.DownsideDeviation: ({"period": 5}, lambda x: deviation(x, 5)),
    rb.Sortino: (
        {"period": 4, "target": 0.01},
        lambda x: window(surplus(x, 0.01) - shortfall(x, 0.01), 4) / deviation(x, 4, 0.01),
    ),
    rb.Omega: ({"period": 3}, lambda x: window(surplus(x), 3) / window(shortfall(x), 3)),
    rb.FeatureIndicator: (
        {"feature": F.relu(F.close - F.close.lag(2)).mean(3)},
        lambda x: window(x.diff(2).clip(lower=0), 3),
    ),
}
BARS = random_bars(120, seed=3)
BARS[["open", "high", "low", "close"]] -= BARS.close.median()  # so that prices cross zero


class Watch(bt.Strategy):
    """Keeps the last thing that it saw of each bar."""

    params = {"smooth": 0, "feed": 0}

    def __init__(self):
        self.source = self.datas[self.p.feed].close
        if self.p.smooth:
            self.source = bt.ind.SMA(self.source, period=self.p.smooth)
        self.watched = [kind(self.source, **options) for kind, (options, _) in CASES.items()]
        self.seen = {}

    def next(self):
        if len(self.source):
            self.seen[len(self.source)] = [self.source[0], *(each[0] for each in self.watched)]

    prenext = next


class Live(bt.feeds.PandasData):
    """Has nothing to give on every other call."""

    idle = False

    def islive(self):
        return True

    def _load(self):
        self.idle = not self.idle
        return None if self.idle else super()._load()


def run(feed=rb.BarsFeed, add="adddata", second=None, smooth=0, **options):
    cerebro = bt.Cerebro(stdstats=False, **options)
    if second is not None:
        cerebro.adddata(feed(dataname=second))
    weekly = {} if add == "adddata" else {"timeframe": bt.TimeFrame.Weeks}
    getattr(cerebro, add)(feed(dataname=BARS), **weekly)
    cerebro.addstrategy(Watch, smooth=smooth, feed=-1)
    return cerebro.run()


def optimise():
    require_a_cerebro_that_pickles()
    cerebro = bt.Cerebro(stdstats=False, maxcpus=2, optreturn=False)
    cerebro.adddata(rb.BarsFeed(dataname=BARS))
    cerebro.optstrategy(Watch, smooth=[0, 3])
    return [strategy for (strategy,) in cerebro.run()]


EVERY_DAY = random_bars(180, freq="D", start="2019-12-25")
MODES = {
    "runonce": {},
    "stock feed": {"feed": bt.feeds.PandasData},
    "bar by bar": {"runonce": False},
    "no preload": {"preload": False},
    "exactbars 1": {"exactbars": 1},
    "exactbars -1": {"exactbars": -1},
    "exactbars -2": {"exactbars": -2},
    "resample": {"add": "resampledata"},
    "replay": {"add": "replaydata"},
    "replay, exactbars": {"add": "replaydata", "exactbars": 1},
    "two calendars": {"second": EVERY_DAY},
    "two calendars, bar by bar": {"second": EVERY_DAY, "runonce": False},
    "two calendars, no preload": {"second": EVERY_DAY, "preload": False},
    "live": {"feed": Live},
    "input with a warm-up": {"smooth": 4},
    "input with a warm-up, bar by bar": {"smooth": 4, "runonce": False},
    "input with a warm-up, exactbars": {"smooth": 4, "exactbars": 1},
    "optstrategy": None,
}


@pytest.mark.parametrize("mode", MODES)
def test_every_indicator_in_every_mode(mode):
    for strategy in optimise() if MODES[mode] is None else run(**MODES[mode]):
        source, *outputs = np.array(list(strategy.seen.values())).T
        closes = BARS.close.resample("W").last() if mode.startswith("re") else BARS.close
        assert_allclose(source, window(closes, strategy.p.smooth or 1), atol=1e-12)
        for (kind, (_, formula)), output in zip(CASES.items(), outputs, strict=True):
            assert_allclose(output, formula(pd.Series(source)), 1e-12, 1e-14, err_msg=kind.__name__)


def test_the_two_loops_agree_bit_for_bit():
    assert_array_equal(*(list(run(runonce=once)[0].seen.values()) for once in (True, False)))


def test_warm_ups():
    assert [each._minperiod for each in run()[0].watched] == [1, 1, 1, 1, 1, 6, 5, 4, 5]
    assert [each._minperiod for each in run(smooth=4)[0].watched] == [4, 4, 4, 4, 4, 9, 8, 7, 8]


def line_of(build, bars, **options):
    class One(bt.Strategy):
        def __init__(self):
            self.built = build(self.data)

    cerebro = bt.Cerebro(stdstats=False, **options)
    cerebro.adddata(bt.feeds.PandasData(dataname=bars))
    cerebro.addstrategy(One)
    return list(cerebro.run()[0].built.array)


@pytest.mark.parametrize("runonce", [True, False])
@pytest.mark.parametrize(
    ("kind", "closes", "expected"),
    [
        (rb.ReLU, [1, -2, 3, 99], [1, 0, 3, 99]),
        (rb.ReLU, [np.nan, 5, np.nan, -1, np.inf, 2], [0, 5, 5, 0, 0, 2]),
        (rb.PositiveReturns, [1, 2, 999], [0, 1, 498.5]),
        (rb.Downside, [1, 2, 999], [0, 0, 0]),
        (rb.Downside, [2, 0, 1], [0, 1, 1]),
    ],
)
def test_hard_cases(kind, closes, expected, runonce):
    assert line_of(kind, bars_of(closes), runonce=runonce) == expected


class Wrapper(bt.Indicator):
    lines = ("bound",)

    def __init__(self):
        self.lines.bound = rb.Excess(rb.ReLU(self.data.close - self.data.open) * 2, threshold=1)


@pytest.mark.parametrize("runonce", [True, False])
def test_they_chain_with_each_other_and_with_stock_lines(runonce):
    result = line_of(lambda data: bt.ind.SMA(Wrapper(data), period=3), BARS, runonce=runonce)
    expected = window((2 * (BARS.close - BARS.open) - 1).clip(lower=0), 3)
    assert_allclose(result, expected, atol=1e-12)


def test_a_feature_reads_any_column_of_a_feed():
    feature = F.relu(F.volume - F.volume.mean(5)) * (F.high - F.low) / F.open
    result = line_of(lambda data: rb.FeatureIndicator(data, feature=feature), BARS)
    assert_array_equal(result, feature.batch(BARS))


def test_they_pickle_in_the_middle_of_a_stream():
    require_a_cerebro_that_pickles()
    original = run(runonce=False)[0].watched[-1]
    copy = pickle.loads(pickle.dumps(original))
    assert_array_equal(copy.array, original.array)
    assert copy._stream.step([50.0], True) == original._stream.step([50.0], True)


def test_they_plot():
    import backtrader.plot
    import matplotlib.pyplot

    matplotlib.pyplot.switch_backend("Agg")  # after backtrader has chosen Tk
    (figure,) = backtrader.plot.Plot().plot(run()[0], iplot=False)
    labels = " ".join(line.get_label() for axes in figure.axes for line in axes.lines)
    assert all(kind.__name__ in labels for kind in CASES)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda data: rb.Sortino(data, period=10), "needs at least 11 bars, but there are 3"),
        (lambda data: rb.Omega(data, period=0), "period must be at least 1"),
        (lambda data: rb.Omega(data, window=2), "Choose from: period, target"),
        (lambda data: rb.Omega(data, 2), "by name"),
        (lambda data: rb.ReLU(5.0), "not a constant"),
        (lambda data: rb.FeatureIndicator(data), "needs feature="),
        (lambda data: rb.FeatureIndicator(data.close, feature=F.volume), "must be a feed"),
    ],
)
def test_mistakes_name_their_cause(build, cause):
    with pytest.raises(rb.InputError, match=cause):
        line_of(build, bars_of([1, 2, 3]))
