"""Sizers, commission schemes, analyzers and resampled feeds, against a stock script with them."""

import json

import backtrader as bt
import pytest

import relu_bt as rb
from tests.plugin import plain_strategies as plain
from tests.plugin.stock import ticked_bars

BARS = ticked_bars(200, tick=0.01)


class Stamp(bt.CommInfoBase):
    params = {"duty": 0.5, "stocklike": True, "commtype": bt.CommInfoBase.COMM_PERC}

    def _getcommission(self, size, price, pseudoexec):
        return size * price * self.p.duty / 100 if size > 0 else 1.0


class Half(bt.Sizer):
    def _getsizing(self, comminfo, cash, data, isbuy):
        return cash / 2 // data.close[0]


class WeeklyTrend(bt.Strategy):
    params = {"weeks": 4}

    def __init__(self):
        self.trend = bt.ind.SMA(self.data1, period=self.p.weeks)

    def next(self):
        self.order_target_size(target=50 if self.data.close[0] > self.trend[0] else 0)


def stock(strategy, prepare):
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=BARS))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(0.0005)
    cerebro.addstrategy(strategy)
    prepare(cerebro)
    return cerebro.run()[0]


def percent(cerebro):
    cerebro.addsizer(bt.sizers.PercentSizer, percents=40)


def weekly(cerebro):
    cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)


FUTURES = {"commission": 2.0, "margin": 900.0, "mult": 10.0}


@pytest.mark.parametrize(
    ("strategy", "options", "prepare"),
    [
        (plain.SmaCross, {"sizer": (bt.sizers.PercentSizer, {"percents": 40})}, percent),
        (plain.SmaCross, {"sizer": bt.sizers.PercentSizer(percents=40)}, percent),
        (plain.SmaCross, {"sizer": Half}, lambda c: c.addsizer(Half)),
        (plain.RsiBands, {"commission_scheme": Stamp(duty=1)},
         lambda c: c.broker.addcommissioninfo(Stamp(duty=1))),
        (plain.RsiBands, {"commission_scheme": ("CommInfoBase", FUTURES)},
         lambda c: c.broker.setcommission(**FUTURES)),
        (WeeklyTrend, {"resample": "1w"}, weekly),
    ],
)  # fmt: skip
def test_a_backtest_and_a_sweep_end_where_the_script_does(strategy, options, prepare):
    expected = stock(strategy, prepare).broker.getvalue()
    result = rb.backtest(strategy, BARS, **options)
    assert result.final_value == expected != 100_000
    assert result.equity.index[-1] == BARS.index[-1]
    if defaults := dict(strategy.params._getitems()):
        table = rb.sweep(
            strategy, BARS, {x: [v] for x, v in defaults.items()}, workers=1, **options
        )
        assert table.final_value.tolist() == [expected]


def test_a_run_is_measured_from_the_warm_up_of_its_resampled_feed():
    result = rb.backtest(WeeklyTrend, BARS, resample="1w")
    assert str(result.equity.index[0].date()) == "2020-01-27"  # after the fourth Friday


def test_analyzers_find_what_they_find_in_the_script():
    def prepare(cerebro):
        cerebro.addanalyzer(bt.analyzers.SQN)
        cerebro.addanalyzer(bt.analyzers.TimeReturn, timeframe=bt.TimeFrame.Months)

    given = [bt.analyzers.SQN, ("TimeReturn", {"timeframe": "Months"})]
    expected = stock(plain.RsiBands, prepare).analyzers.getitems()
    found = rb.backtest(plain.RsiBands, BARS, analyzers=given).analyses
    assert found == {name: analyzer.get_analysis() for name, analyzer in expected}
    assert len(rb.backtest("gain-loss", BARS, analyzers="Transactions").analyses["transactions"])


def test_orders_of_one_unit_are_not_left_unsaid(capsys):
    class Unsized(plain.SmaCross):
        pass

    rb.backtest(plain.RsiBands, BARS)
    rb.backtest(Unsized, BARS, sizer="FixedSize")
    assert "no size" not in capsys.readouterr().err
    rb.backtest(Unsized, BARS)
    assert "Unsized gives its orders no size" in capsys.readouterr().err


class Peeks(plain.SmaCross):
    def next(self):
        if len(self) < 50 and self.data.close[1] > self.data.close[0]:
            self.buy(size=2)


def test_a_sweep_says_once_that_a_later_bar_is_read(capsys):
    rb.sweep(Peeks, BARS, {"fast": [3, 4, 5]}, workers=1)
    assert capsys.readouterr().err.count("reads a later bar: test_script.py") == 1


def test_on_the_command_line(cli, tmp_path):
    BARS.to_csv(prices := tmp_path / "prices.csv")

    def prepare(cerebro):
        percent(cerebro)
        weekly(cerebro)
        cerebro.broker.addcommissioninfo(Stamp(duty=1))
        cerebro.addanalyzer(bt.analyzers.SQN)

    command = [
        "backtest", prices, "--strategy", f"{plain.__file__}:SmaCross", "--resample", "1w",
        "--sizer", "PercentSizer,percents=40", "--commission-scheme", f"{__file__}:Stamp,duty=1",
        "--analyzer", "SQN", "--analyzer", "TradeAnalyzer",
    ]  # fmt: skip
    found, expected = json.loads(cli(*command, "--json").out), stock(plain.SmaCross, prepare)
    assert found["final_value"] == expected.broker.getvalue()
    assert found["analyses"]["sqn"] == expected.analyzers.sqn.get_analysis()
    shown = " ".join(cli(*command).out.split())
    assert "PercentSizer(percents=40)" in shown
    assert "total.closed" in shown


class Averages(bt.Strategy):
    params = {"periods": (5, 20), "average": bt.ind.SMA}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sizer", "PercentSizer,percents=20%"], "without a %"),
        (["--set", "periods=5,30"], "a list such as [5,30]"),
        (["--set", "average=EMA"], "must be a class"),
    ],
)
def test_a_value_that_backtrader_would_misread_is_refused(cli, options, message):
    done = cli("backtest", "sample:nasdaq", "--strategy", f"{__file__}:Averages", *options)
    assert (done.code, message in done.err) == (2, True)


class TradesTheWeeks(bt.Strategy):
    def next(self):
        self.buy(self.data1)


@pytest.mark.parametrize(
    ("strategy", "options", "message"),
    [
        (plain.SmaCross, {"sizer": "Percent"}, "PercentSizer"),
        (plain.SmaCross, {"sizer": ("PercentSizer", {"percent": 5})}, "percents"),
        (plain.SmaCross, {"sizer": ("PercentSizer", {"percents": "all"})}, "a finite number"),
        (plain.SmaCross, {"sizer": bt.analyzers.SQN}, "subclass of bt.Sizer"),
        (plain.SmaCross, {"commission_scheme": Stamp, "commission": 0.01}, "takes the place"),
        (plain.SmaCross, {"resample": "weekly"}, "1w"),
        (plain.SmaCross, {"resample": "4h"}, "4h or longer already"),
        (WeeklyTrend, {"resample": "1M", "weeks": 20}, "too few resampled bars"),
        (TradesTheWeeks, {"resample": "1w"}, "own feed"),
        ("gain-loss", {"sizer": Half}, "its weight sizes it"),
        ("gain-loss", {"analyzers": "SQN", "engine": "compiled"}, "Cerebro"),
    ],
)
def test_mistakes_are_named(strategy, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.backtest(strategy, BARS, **options)
