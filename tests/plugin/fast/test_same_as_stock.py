"""rb.Cerebro against backtrader's own, to the last bit."""

from datetime import datetime

import backtrader as bt
import numpy as np
import pytest

import relu_bt as rb
from tests.plugin import plain_strategies as plain
from tests.plugin.stock import cerebro_of, require_a_cerebro_that_pickles, ticked_bars

BARS = ticked_bars(250, tick=0.1)


def both(strategy, *frames, prepare=lambda cerebro: None, **options):
    """The strategy after each run, once their ledgers are seen to be equal."""
    runs = []
    for engine, feed in ((bt.Cerebro, bt.feeds.PandasData), (rb.Cerebro, rb.BarsFeed)):
        cerebro = cerebro_of(engine, strategy, *(frames or [BARS]), feed=feed, **options)
        prepare(cerebro)
        runs.append(cerebro.run()[0])
    stock, ours = (run.analyzers.ledger.events for run in runs)
    assert ours == stock
    assert any(len(event) > 3 for event in stock), "nothing was traded"
    return runs


@pytest.mark.parametrize("strategy", plain.ALL)
def test_orders_fills_and_values_are_those_of_stock_backtrader(strategy, capsys):
    both(strategy)
    assert "later bar" not in capsys.readouterr().err


class Futures(bt.CommInfoBase):
    params = {"commission": 2.0, "mult": 10.0, "margin": 500.0, "commtype": 1}


class Doubled(bt.CommInfoBase):
    def getvaluesize(self, size, price):
        return 2 * size * price


SETUPS = {
    "futures": lambda c: c.broker.addcommissioninfo(Futures()),
    "own valuation": lambda c: c.broker.addcommissioninfo(Doubled()),
    "interest": lambda c: c.broker.setcommission(interest=0.05, interest_long=True),
    "leverage": lambda c: c.broker.setcommission(leverage=3),
    "no short cash": lambda c: c.broker.set_shortcash(False),
    "cheat on close": lambda c: c.broker.set_coc(True),
    "slippage": lambda c: c.broker.set_slippage_fixed(0.3, slip_match=False),
    "filler": lambda c: c.broker.set_filler(bt.broker.fillers.FixedSize(size=3)),
    "own broker": lambda c: c.setbroker(bt.brokers.BackBroker()),
    "sizer": lambda c: c.addsizer(bt.sizers.PercentSizer, percents=30),
    "two strategies": lambda c: c.addstrategy(plain.SmaCross),
    "resampled": lambda c: c.resampledata(c.datas[0], timeframe=bt.TimeFrame.Weeks),
}


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("strategy", [plain.StochasticCross, plain.Bracket])
def test_with_the_rest_of_a_script(strategy, setup):
    both(strategy, BARS[:120], prepare=SETUPS[setup])


@pytest.mark.parametrize(
    "option",
    [{"runonce": False}, {"preload": False}, {"quicknotify": True}, {"cheat_on_open": True},
     {"oldsync": True}, {"exactbars": 1}, {"lookahead": 2}, {"objcache": True}],
    ids=str,
)  # fmt: skip
def test_with_each_option_of_cerebro(option):
    both(plain.MacdAtrStop, BARS[:120], **option)


def test_observers_and_analyzers_see_the_same():
    analyzers = "TimeReturn", "DrawDown", "SharpeRatio", "TradeAnalyzer", "GrossLeverage", "VWR"

    def prepare(cerebro):
        cerebro.addobserver(bt.observers.DrawDown)
        for name in analyzers:
            cerebro.addanalyzer(getattr(bt.analyzers, name))

    stock, ours = both(plain.BollingerReversion, prepare=prepare, stdstats=True)
    for theirs, mine in list(zip(stock.analyzers, ours.analyzers, strict=True))[1:]:
        assert mine.get_analysis() == theirs.get_analysis()
    for theirs, mine in zip(stock.getobservers(), ours.getobservers(), strict=True):
        for line, other in zip(theirs.lines, mine.lines, strict=True):
            np.testing.assert_array_equal(other.get(size=len(BARS)), line.get(size=len(BARS)))


class Rotation(bt.Strategy):
    def __init__(self):
        self.strength = [bt.ind.ROC(data, period=5) for data in self.datas]

    def next(self):
        for data, strength in zip(self.datas, self.strength, strict=True):
            self.order_target_size(data, 3 if strength > 0 else -1)


def test_feeds_with_calendars_of_their_own():
    late = ticked_bars(250, seed=1)[30:200]
    both(Rotation, BARS.drop(BARS.index[5::7]), late, ticked_bars(250, seed=2))


class Curious(plain.BollingerReversion):
    """Reads all that a resting broker leaves until it is asked for, and pays money in."""

    def start(self):
        self.seen = []

    def next(self):
        super().next()
        broker, position = self.broker, self.position
        if len(self) % 17 == 0:
            broker.add_cash(100.0)
        if len(self) == 200:
            broker.setcommission(mult=2.0)
        if position:
            self.seen.append((position.datetime, position.adjbase, broker.fundvalue))
        if len(self) % 3 == 0:
            self.seen.append((broker.get_value(mkt=True), broker.get_leverage(), broker.fundshares))


def test_the_broker_tells_the_same_on_a_bar_without_orders():
    stock, ours = both(Curious)
    assert ours.seen == stock.seen


class NumberFirst(bt.Strategy):
    """backtrader runs this line a bar late."""

    def __init__(self):
        self.gain = bt.Max(0.0, self.data.close - self.data.open)

    def next(self):
        self.order_target_size(target=int(self.gain[0] > 0))


class Ticks(bt.Strategy):
    def next(self):
        self.order_target_size(target=int((self.data.tick_close or 0) > self.data.open[0]))


class Stops(plain.SmaCross):
    def next(self):
        super().next()
        if len(self) == 100:
            self.env.runstop()


class AtTheOpen(bt.Strategy):
    """At the open the indicators are still on the bar before."""

    def __init__(self):
        self.rising = self.data.close > bt.ind.SMA(period=4)

    def next_open(self):
        self.order_target_size(target=self.rising[0] * (1 + len(self) % 2))


class WatchesObservers(plain.SmaCross):
    def next(self):
        self.order_target_size(target=int(self.stats.broker.value[0]) % 3 + int(self.crossover[0]))


def test_indicators_and_observers_move_on_when_backtraders_do():
    both(AtTheOpen, cheat_on_open=True)
    both(WatchesObservers, stdstats=True)


@pytest.mark.parametrize("strategy", [NumberFirst, Ticks, Stops])
def test_even_what_backtrader_does_oddly(strategy):
    stock, ours = both(strategy, BARS)
    assert (len(ours), len(ours.data)) == (len(stock), len(stock.data))


def test_a_run_leaves_lines_of_backtraders_own_and_can_be_repeated():
    cerebro = cerebro_of(rb.Cerebro, plain.SmaCross, BARS)
    first, second = cerebro.run()[0], cerebro.run()[0]
    assert first.analyzers.ledger.events == second.analyzers.ledger.events
    assert type(second.data.close) is type(second.crossover.lines[0]) is bt.LineBuffer
    assert second.data.close[0] == BARS.close.iloc[-1]


def test_a_division_by_zero_raises_as_in_backtrader():
    class Divides(bt.Strategy):
        def __init__(self):
            self.ratio = 1 / (self.data.close - BARS.close.iloc[120])

    with pytest.raises(ZeroDivisionError, match="as in backtrader"):
        cerebro_of(rb.Cerebro, Divides, BARS).run()


def reader(read, build=lambda self: None):
    class Reader(bt.Strategy):
        def __init__(self):
            self.built = build(self)

        def next(self):
            if len(self) < 100:
                read(self)

    return Reader


@pytest.mark.parametrize(
    ("strategy", "told"),
    [
        (reader(lambda s: s.data.close[1]), "[1] of a line"),
        (reader(lambda s: s.data.close.get(ago=2, size=1)), "[2] of a line"),
        (reader(lambda s: s.data.close[-1]), "[-1] before the first bar"),
        (reader(lambda s: s.built[1], lambda s: bt.ind.SMA()), "[1] of a line"),
        (reader(lambda s: s.built > 0, lambda s: bt.ind.SMA(s.data.close(1))), "[0] of a line"),
        (reader(lambda s: s.built.chikou_span[0], lambda s: bt.ind.Ichimoku()), "[0] of a line"),
        (reader(lambda s: s.built.k[0], lambda s: bt.ind.Stochastic()), "inside an indicator"),
        (reader(lambda s: s.built.chikou_span[-26], lambda s: bt.ind.Ichimoku()), None),
        (reader(lambda s: s.data.datetime[1]), None),
    ],
)
def test_a_read_of_a_later_bar_is_told_once(strategy, told, capsys):
    cerebro_of(rb.Cerebro, strategy, BARS[:110]).run()
    notes = capsys.readouterr().err
    assert notes.count("reads a later bar: test_same_as_stock.py, line") == bool(told)
    assert not told or told in notes


def test_also_when_it_runs_bar_by_bar(capsys):
    cerebro_of(rb.Cerebro, reader(lambda s: s.data.close[1]), BARS[:110], runonce=False).run()
    assert "reads a later bar" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("frame", "params"),
    [
        (BARS.rename(columns=str.title).astype({"Volume": int}), {}),
        (BARS.tz_localize("Asia/Tokyo").reset_index(), {"datetime": "time", "volume": None}),
        (ticked_bars(99, freq="7s"), {"fromdate": datetime(2020, 1, 1, 0, 2)}),
        (BARS.astype(object), {"todate": datetime(2020, 6, 1)}),
        (BARS[::-1], {}),
    ],
)
def test_backtraders_own_frames_load_alike(frame, params):
    lines = []
    for engine in (bt.Cerebro, rb.Cerebro):
        cerebro = engine(stdstats=False)
        feed = cerebro.adddata(bt.feeds.PandasData(dataname=frame, **params))
        cerebro.run()
        lines.append([line.array for line in feed.lines])
    np.testing.assert_array_equal(*lines)


@pytest.mark.parametrize("processes", [1, 2])
def test_optstrategy_gives_the_same_runs(processes):
    if processes > 1:
        require_a_cerebro_that_pickles()
    results = []
    for engine in (bt.Cerebro, rb.Cerebro):
        cerebro = engine(maxcpus=processes)
        cerebro.adddata(bt.feeds.PandasData(dataname=BARS[:80]))
        cerebro.optstrategy(plain.SmaCross, fast=[3, 5, 7])
        cerebro.addanalyzer(bt.analyzers.Returns)
        results.append([run[0].analyzers.returns.get_analysis() for run in cerebro.run()])
    assert results[0] == results[1]
