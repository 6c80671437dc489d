"""Each row against stock backtrader, run from the first bar on the bars with one appended."""

import csv
import io
import json
import math
import random
import statistics
import sys
from collections import Counter
from decimal import Decimal

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.notes import note
from tests.plugin import plain_strategies as plain
from tests.plugin.stock import ticked_bars

BARS = ticked_bars(140, seed=3, tick=0.05, volatility=0.015)
KINDS = {"market": 0, "limit": 2, "stop": 3, "trailing stop": 5}
SAMPLED = {plain.Regression}  # numpy's least squares


def script(engine, strategy, bars, prepare=lambda cerebro: None):
    cerebro = engine(stdstats=False)
    cerebro.adddata(rb.BarsFeed(dataname=bars))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(0.0005)
    cerebro.addstrategy(strategy)
    prepare(cerebro)
    return cerebro


class Sizes(bt.Analyzer):
    def start(self):
        self.held = []

    def next(self):
        self.held.append(self.strategy.position.size)


def in_stock(strategy, bars, close, prepare=lambda cerebro: None, gap=0.0, wick=0.0):
    """The orders placed on the appended bar, the position's change, and the cancellations."""
    opens = bars.close.iloc[-1] * (1 + gap)
    high, low = max(opens, close) * (1 + wick), min(opens, close) * (1 - wick)
    time = bars.index[-1] + pd.offsets.BDay()
    bar = pd.DataFrame([[opens, high, low, close, bars.volume.iloc[-1]]], [time], bars.columns)
    cerebro = script(bt.Cerebro, strategy, pd.concat([bars, bar]), prepare)
    cerebro.addanalyzer(Sizes)
    held = cerebro.run()[0].analyzers.sizes.held
    now, orders = bt.date2num(time), cerebro.broker.orders
    cancelled = sum(x.status == x.Canceled and x.executed.dt == now for x in orders)
    return [x for x in orders if x.created.dt == now and x.alive()], held[-1] - held[-2], cancelled


def check(table, strategy, bars, shares=(0, 0.5, 1), **more):
    """Each stretch at its ends and middle. Together they cover the range."""
    ends = table[["low", "high"]].drop_duplicates().to_numpy().ravel()
    assert (np.diff(ends) >= 0).all()
    assert (np.diff(ends)[1::2] <= 1.01e-6 * ends[-1]).all()
    for (low, high), rows in table.groupby(["low", "high"]):
        for share in shares:
            close = min(low * (1 - share) + high * share, high)
            placed, filled, cancelled = in_stock(strategy, bars, close, **more)
            sizes = Counter()
            for order in placed:
                sizes["buy" if order.isbuy() else "sell", order.exectype] += abs(order.size)
            stated = rows[rows.side != ""]
            assert [(x.side, KINDS[x.kind]) for x in stated.itertuples()] == list(sizes), close
            assert (rows.filled.iloc[0], rows.cancelled.iloc[0]) == (filled, cancelled), close
            for row, size in zip(stated.itertuples(), sizes.values(), strict=True):
                assert not row.proved or row.least_size <= size <= row.most_size
                assert share != 0.5 or row.size == size or not row.proved
            prices = [x.created.price for x in placed if x.exectype != x.Market]
            assert share != 0.5 or stated.price.dropna().tolist() == prices


@pytest.mark.parametrize("strategy", plain.ALL)
def test_each_row_is_what_stock_backtrader_does(strategy):
    for end in range(70, len(BARS)):
        table = rb.next_orders(strategy, BARS[:end], move=0.1)
        check(table, strategy, BARS[:end])
        span = table.low.min(), table.high.max()
        assert span == pytest.approx(BARS.close.iloc[end - 1] * np.array([0.9, 1.1]))
        assert table.proved.all() != (strategy in SAMPLED)
        if table.side.nunique() > 1:
            return
    pytest.fail("The next close never decided an order.")


def trading_on(decide, build=lambda self: None):
    """Buys from the 40th bar on, whenever `decide(strategy, close)` holds."""

    class Strategy(bt.Strategy):
        def __init__(self):
            self.built = build(self)

        def next(self):
            if len(self) > 40 and decide(self, self.data.close[0]):
                self.buy()

    return Strategy


LAST = BARS.close.iloc[49]
LEVEL = round(LAST * 1.02)


def swallowing(convert):
    def decide(self, close):
        try:
            return convert(close) > LEVEL
        except:  # noqa: E722
            return False

    return decide


def in_words(close):
    return "%d" % close  # noqa: UP031


def compares_later(self, close):
    text = f"{close:.0f}"
    print(text)
    return text == f"{LEVEL}"


def keeps_text(self, close):
    self.built.append(in_words(close))
    return self.built[-1] == f"{LEVEL}"


class Smoothed(bt.Indicator):
    lines = ("smoothed",)

    def once(self, start, end):
        level = 0.0
        for i in range(end):
            level = self.line.array[i] = level / 2 + self.data.array[i] / 2


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        (trading_on(lambda s, x: float("%.2f" % x) > LEVEL), "as text"),  # noqa: UP031
        (trading_on(swallowing(lambda x: float("%.2f" % x))), "as text"),  # noqa: UP031
        (trading_on(swallowing(lambda x: float(f"{x:.2f}"))), "as text"),
        (trading_on(swallowing(lambda x: Decimal(x))), "refuses it"),
        (trading_on(swallowing(lambda x: Decimal(str(x)))), "as text"),
        (trading_on(swallowing(lambda x: np.array([x])[0])), "numpy"),
        (trading_on(lambda s, x: f"{x:.0f}" == f"{LEVEL}"), "as text"),
        (trading_on(compares_later), "as text"),
        (trading_on(keeps_text, lambda s: []), "as text"),
        (trading_on(lambda s, x: {f"{LEVEL}": True}.get(in_words(x))), "as text"),
        (trading_on(lambda s, x: in_words(x).endswith(f"{LEVEL}")), "as text"),
        (trading_on(lambda s, x: math.tanh(x - LEVEL) > 0), "compiled code"),
        (trading_on(lambda s, x: statistics.mean([x, LAST]) > LEVEL), "statistics"),
        (trading_on(lambda s, x: len(s) == s.data.buflen()), "counts the bars"),
        (trading_on(lambda s, x: type(x) is float and x > LEVEL), "type of"),
        (trading_on(lambda s, x: isinstance(round(x), int) and x > LEVEL), "type of"),
        (trading_on(lambda s, x: 1000 % int(x) > 50), "remainder"),
        (trading_on(lambda s, x: round(x) in {LEVEL, LEVEL + 1}), "key"),
        (trading_on(lambda s, x: s.built[len(s) - 1] > LEVEL,
                    lambda s: list(s.data.close.array)), "all bars at once"),
        (trading_on(lambda s, x: s.built.iloc[len(s) - 1] > LEVEL,
                    lambda s: s.data.p.dataname.close), "wound back|all bars at once"),
        (trading_on(lambda s, x: next(s.built) % 2 == 0 and x > LEVEL,
                    lambda s: iter(range(99))), "wound back"),
        (trading_on(lambda s, x: s.built[0] > 9, lambda s: rb.Omega(period=2)), "or infinite"),
        (trading_on(lambda s, x: s.built[0] > LEVEL, lambda s: Smoothed()), "loop of its own"),
        (trading_on(lambda s, x: len(s) < s.data.buflen() and s.data.close[1] > x), "earlier one"),
        (trading_on(lambda s, x: s.built.k[0] > 50, lambda s: bt.ind.Stochastic()), "earlier one"),
        (trading_on(lambda s, x: s.built[0] > 0,
                    lambda s: bt.Max(0, s.data.close - s.data.open)), "clock of its own"),
    ],
)  # fmt: skip
def test_what_cannot_be_followed_is_sampled_and_says_why(strategy, reason):
    cerebro = script(rb.Cerebro, strategy, BARS[:50])
    table = cerebro.next_orders(0.05)
    assert not table.proved.any()
    assert table.reason.str.contains(reason).all(), table.reason[0]
    if "all bars" not in reason:  # there the copy has the frame without the coming bar
        check(table, strategy, BARS[:50], shares=[0.5])


@pytest.mark.parametrize(
    ("build", "level"),
    [
        (lambda s: rb.ReLU(s.data.close - bt.ind.SMA(period=10)), 0),
        (lambda s: bt.ind.EMA(rb.DownsideDeviation(period=5), period=2), 0.012),
        (lambda s: rb.FeatureIndicator(feature=F.close / F.high.max(10)), 0.98),
    ],
)
def test_our_own_indicators_are_followed_too(build, level):
    strategy = trading_on(lambda s, x: s.built[0] > level, build)
    table = rb.next_orders(strategy, BARS[:50], move=0.1)
    assert table.proved.all()
    assert set(table.side) == {"buy", ""}
    check(table, strategy, BARS[:50])


def test_chance_is_never_proved():
    strategy = trading_on(lambda s, x: random.random() < 1e-9)
    assert "chance" in rb.next_orders(strategy, BARS[:50], move=0.05).reason[0]


def logs_then(decide):
    def logged(self, close):
        print("%.2f %d %s" % (close, close, close), f"{close:.2f} {close}", [close])  # noqa: UP031
        self.built.writerow([close])
        line = "at " + in_words(close) + ", ".join(f"{x:.1f}" for x in (close, 2 * close))
        line += "{:.2f}".format(  # noqa: UP032
            close
        )
        print(line.strip() if len(self) else "")
        return decide(close)

    return trading_on(logged, lambda s: csv.writer(io.StringIO()))


@pytest.mark.parametrize(
    "decide",
    [
        lambda x: LEVEL < x < LEVEL + 1e-4,  # no sampling would find it
        lambda x: abs(math.log(x / LEVEL)) < 1e-5,
        lambda x: x == LAST,
        lambda x: type(LEVEL) is int and x > LEVEL,
        lambda x: isinstance(x, float) and not np.isnan(x) and np.float64(2) * x > 2 * LEVEL,
        lambda x: round(x, 1) >= LEVEL and math.sqrt(x) ** 2 < LEVEL + 1.01,
        lambda x: int(1000 / x) == int(1000 / LAST) or x // 1 == LEVEL,
        lambda x: int(x) % 4 == 0,
        lambda x: x % 2.5 < 0.3,
        lambda x: x > np.mean(closes := [LAST, LAST * 0.99, LAST * 1.02, x]) + np.std(closes) / 2,
        lambda x: np.max([x, LAST]) + np.min((x, LAST)) > np.sum([LAST, LAST, x / 100]),
        lambda x: np.round(x, 1) > LEVEL,
        lambda x: np.sign(x - LEVEL) == 1 and np.maximum(x, LAST) > np.minimum(LEVEL, np.exp(x)),
    ],
)
def test_what_can_be_followed_is_proved_also_beside_a_log(decide, capsys):
    table = rb.next_orders(logs_then(decide), BARS[:50], move=0.05)
    assert capsys.readouterr().out == ""
    assert table.proved.all()
    assert set(table.side) == {"buy", ""}
    check(table, logs_then(decide), BARS[:50])


def test_a_close_at_which_the_strategy_fails_is_named():
    table = rb.next_orders(trading_on(lambda s, x: 1 / max(LAST * 1.04 - x, len(s) < 51)),
                           BARS[:50], move=0.05)  # fmt: skip
    assert table.proved.tolist() == [True, False]
    assert "ZeroDivisionError" in table.reason[1]


def test_a_failure_at_an_unchanged_close_has_a_row():
    def near_high(self, close):
        low, high = self.data.low[0], self.data.high[0]
        return len(self) > 50 and (close - low) / (high - low) > 0.5

    table = rb.next_orders(trading_on(near_high), BARS[:50], move=0.05)
    assert table.proved.tolist() == [True, False, True]
    assert table.low[1] == table.high[1] == LAST
    assert "ZeroDivisionError" in table.reason[1]


def test_numpy_divides_by_zero_without_raising():
    def decide(self, close):
        try:
            with np.errstate(all="ignore"):
                return np.mean([close, LAST]) / 0 > 0
        except ZeroDivisionError:
            return False

    table = rb.next_orders(trading_on(decide), BARS[:50], move=0.05)
    assert (table.side.tolist(), table.reason.str.contains("divides by zero").all()) == (["buy"], 1)


def test_an_analyzer_may_add_up_a_profit_that_depends_on_the_close():
    class Leaves(bt.Strategy):
        def next(self):
            self.order_target_size(target=int(len(self) < 50))

    def prepare(cerebro):
        cerebro.broker.set_slippage_perc(0.01)  # cut short by the bar's low
        cerebro.addanalyzer(bt.analyzers.TradeAnalyzer)

    table = script(rb.Cerebro, Leaves, BARS[:50], prepare).next_orders(0.05)
    assert table.proved.all()
    check(table, Leaves, BARS[:50], prepare=prepare)


def test_a_history_that_does_not_repeat_itself_is_not_proved():
    class Remembers(bt.Strategy):
        closes = []

        def next(self):
            self.closes.append(self.data.close[0])
            self.order_target_size(target=len(self.closes) // 10)

    cerebro = script(rb.Cerebro, Remembers, BARS[:50])
    assert cerebro.next_orders(0.05).proved.all()
    cerebro.run()
    assert cerebro.next_orders(0.05).reason.str.contains("a second run").all()


def test_a_long_history_is_run_three_times_however_many_rows(monkeypatch):
    class Ladder(bt.Strategy):
        def start(self):
            starts.write("x")

        def next(self):
            self.order_target_size(target=sum(self.data.close > LAST + i for i in range(-3, 4)))

    starts = io.StringIO()
    monkeypatch.setattr("relu_bt.plugin.orders.search.CONFIRMING_BARS", 50)
    table = rb.next_orders(Ladder, BARS[:50], move=0.1)
    assert (len(table), table.proved.all(), starts.getvalue()) == (8, True, "xxx")
    check(table, Ladder, BARS[:50], shares=[0.5])


def test_a_feeds_own_line_is_among_the_assumptions():
    class Scored(bt.feeds.PandasData):
        lines = ("score",)
        params = (("score", -1),)

    cerebro = rb.Cerebro()
    cerebro.adddata(Scored(dataname=BARS[:50].assign(score=1.0)))
    cerebro.addstrategy(trading_on(lambda s, x: s.data.score[0] > 0))
    assert "score stays at its last value" in cerebro.next_orders(0.05).attrs["assumed"]


def test_notes_are_heard_while_prints_are_dropped(capsys):
    class Noisy(bt.Strategy):
        def start(self):
            note("Compiling")
            print("dropped", file=sys.stderr)

        def next(self):
            self.buy()

    rb.next_orders(Noisy, BARS[:50], move=0.05)
    said = capsys.readouterr().err
    assert "Compiling" in said
    assert said.count("Noisy gives its orders no size") == 1
    assert "dropped" not in said


class FirstBar(bt.Strategy):
    """On its first bar `close[-1]` is the last of the feed, and so the coming close."""

    def next(self):
        if self.data.close[0] < self.data.close[-1]:
            self.order_target_size(target=len(self))


def test_a_read_before_the_first_bar_costs_the_proof_only_if_it_matters():
    far, near = (BARS[:50].copy() for _ in range(2))
    far.iloc[0, :4], near.iloc[0, :4] = LAST * 0.8, LAST * 1.01
    assert rb.next_orders(FirstBar, far, move=0.05).proved.all()
    assert not rb.next_orders(FirstBar, near, move=0.05).proved.any()


def test_a_gap_and_wicks_leave_proved_only_what_they_cannot_change():
    for strategy in (plain.MacdAtrStop, plain.StochasticCross, plain.TakeProfit):
        table = rb.next_orders(strategy, BARS[:84], move=0.1, gap=0.005, wick=0.004)
        proved = table[table.proved]
        assert len(proved) > 1
        for gap, wick in ((-0.005, 0.004), (0.005, 0.0)):
            for _, rows in proved.groupby("low"):
                check(rows, strategy, BARS[:84], shares=(0, 1), gap=gap, wick=wick)
    candles = rb.next_orders(plain.Candles, BARS[:84], move=0.1, wick=0.01)
    assert candles.proved.tolist()[:: len(candles) - 1] == [True, True]
    assert not candles.proved.all()


SEEN = []


class Leaky(plain.SmaCross):
    count = 0

    def next(self):
        Leaky.count += 1
        SEEN.append(self.data.close[0])
        super().next()

    def stop(self):
        SEEN.append("stopped")


def test_in_a_script_of_ones_own_the_real_state_is_untouched():
    def prepare(cerebro):
        cerebro.addsizer(bt.sizers.PercentSizerInt, percents=50)
        cerebro.addobserver(bt.observers.Broker)

    cerebro = script(rb.Cerebro, Leaky, BARS[:84], prepare)
    before = cerebro.next_orders(0.2)
    assert (Leaky.count, SEEN) == (0, [])
    (strategy,) = cerebro.run()
    state = Leaky.count, SEEN[:], cerebro.broker.getvalue(), len(cerebro.broker.orders)
    pd.testing.assert_frame_equal(cerebro.next_orders(0.2), before)
    assert state == (Leaky.count, SEEN, cerebro.broker.getvalue(), len(cerebro.broker.orders))
    assert len(strategy.data) == strategy.data.buflen() == 84
    assert not {"int", "float", "sum"} & set(globals())
    assert before.proved.all()
    assert before.most_size.max() > 100
    check(before, Leaky, BARS[:84], prepare=prepare)


@pytest.mark.parametrize(
    ("times", "coming"),
    [
        (pd.bdate_range(end="2024-03-08", periods=30), "2024-03-11 00:00"),
        (pd.date_range(end="2024-03-08", periods=30), "2024-03-09 00:00"),
        (pd.bdate_range(end="2024-03-08", periods=30, tz="America/New_York"), "2024-03-11 00:00"),
        (pd.date_range(end="2024-03-07 15:00", periods=400, freq="bh"), "2024-03-07 16:00"),
        (pd.date_range(end="2024-03-08 16:00", periods=400, freq="bh"), "2024-03-11 09:00"),
    ],
)
def test_the_coming_bar_goes_on_with_the_calendar(times, coming):
    bars = ticked_bars(len(times)).set_axis(times)
    assert f"its time is {coming}" in rb.next_orders(plain.TakeProfit, bars).attrs["assumed"]
    own = script(rb.Cerebro, plain.TakeProfit, bars).next_orders()
    assert f"its time is {coming}" in own.attrs["assumed"]


def test_the_options_of_a_backtest_set_the_account():
    options = {"start": "2020-03-02", "cash_rate": 0.5, "unit_fee": 0.01, "sizer": "PercentSizer"}
    table = rb.next_orders(plain.SmaCross, BARS[:84], move=0.2, **options)
    assert table.proved.all()
    (row,) = table[table.side != ""].itertuples()
    close, last = (row.low + row.high) / 2, BARS.close.iloc[83]
    longer = BARS[:86].copy()
    longer.iloc[84, :4] = last, max(last, close), min(last, close), close
    fill = rb.backtest(plain.SmaCross, longer, **options).fills.iloc[-1]
    assert (fill.time, abs(fill["size"])) == (longer.index[-1], pytest.approx(row.size, rel=1e-12))


class TwoFrames(bt.Strategy):
    def __init__(self):
        self.slow, self.fast = bt.ind.EMA(self.data1, period=3), bt.ind.SMA(period=2)

    def next(self):
        self.order_target_size(target=int(self.fast[0] > self.slow[0]))


def weekly(cerebro):
    cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)


@pytest.mark.parametrize("end", [62, 63, 64])  # the coming bar is a Friday, Monday, Tuesday
def test_with_a_resampled_feed(end):
    table = rb.next_orders(TwoFrames, BARS[:end], move=0.2, resample="1w")
    assert table.proved.tolist() == [True, True]
    for row in table.itertuples():
        for close in (row.low, row.high):
            # With a further bar, or backtrader would hand over the unfinished week.
            longer, last = BARS[: end + 2].copy(), BARS.close.iloc[end - 1]
            longer.iloc[end, :4] = last, max(last, close), min(last, close), close
            longer = rb.read_bars(longer, adjusted=False)  # the gap back is no split
            (run,) = script(bt.Cerebro, TwoFrames, longer, weekly).run()
            now = bt.date2num(longer.index[end])
            sides = [x.ordtypename().lower() for x in run.broker.orders if x.created.dt == now]
            assert "".join(sides) == row.side


class Dips(rb.SignalStrategy):
    def entry(self):
        return F.from_backtrader(bt.ind.RSI_Safe, period=3) < 35

    def exit(self):
        return F.close.mean(8) * 1.01 < F.close

    def stops(self):
        return rb.Stops(loss=0.03)


@pytest.mark.parametrize("strategy", [Dips, "gain-loss"])
def test_a_signal_strategy_has_the_same_table(strategy):
    options, seen = ({} if strategy is Dips else {"period": 5}), set()
    for end in range(61, 84, 4):
        table = rb.next_orders(strategy, BARS[:end], move=0.06, **options)
        last = BARS.close.iloc[end - 1]
        assert table.proved.all()
        assert [table.low.min(), table.high.max()] == pytest.approx([last * 0.94, last * 1.06])
        for row in table.itertuples():
            close, longer = (row.low + row.high) / 2, BARS[: end + 2].copy()
            longer.iloc[end, :4] = last, max(last, close), min(last, close), close
            longer.iloc[end + 1, :4] = close
            sizes = rb.backtest(strategy, longer, **options).fills.groupby("time")["size"].sum()
            filled, order = sizes.reindex(longer.index[-2:], fill_value=0.0)
            assert row.filled == pytest.approx(filled, abs=1e-9)
            assert row.side == ("buy" if order > 0 else "sell" if order else "")
            assert row.least_size * (1 - 1e-12) <= abs(order) <= row.most_size * (1 + 1e-12)
            seen.add(row.side)
    assert seen == {"buy", "sell", ""}


class AtTheOpen(bt.Strategy):
    def next_open(self):
        self.buy()


class Exchange(bt.BrokerBase):
    pass


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rb.next_orders(plain.SmaCross, [BARS, BARS]), "one asset"),
        (lambda: script(rb.Cerebro, TwoFrames, BARS, weekly).next_orders(), "resample="),
        (lambda: rb.next_orders(plain.SmaCross, BARS[:10]), "16 bars, but there are 10"),
        (lambda: rb.next_orders(trading_on(lambda s, x: s.sell(size=1e6) and False), BARS),
         "worth nothing at 2020"),
        (lambda: rb.next_orders(plain.SmaCross, BARS, move=3), "fraction"),
        (lambda: rb.next_orders(plain.SmaCross, BARS, time="2020-01-05"), "later than"),
        (lambda: rb.next_orders(AtTheOpen, BARS), "decides at the open"),
        (lambda: script(rb.Cerebro, plain.SmaCross, BARS,
                        lambda c: c.setbroker(Exchange())).next_orders(), "live"),
    ],
)  # fmt: skip
def test_what_has_no_table_is_refused_by_name(call, message):
    with pytest.raises(rb.InputError, match=message):
        call()


def test_the_command_prints_the_table(cli, tmp_path):
    BARS[:84].to_csv(prices := tmp_path / "prices.csv")
    command = "orders", prices, "--strategy", f"{plain.__file__}:RsiBands", "--move", "10%"
    table = rb.next_orders(plain.RsiBands, BARS[:84], move=0.1)
    shown = cli(*command, "--report", tmp_path / "orders.html")
    assert shown.code == 0
    assert "nothing" in shown.out
    assert f"{table.side.max()} 10" in shown.out
    assert "Next close" in (tmp_path / "orders.html").read_text()
    found = json.loads(cli(*command, "--json").out)
    assert [row["high"] for row in found["orders"]] == table.high.tolist()
