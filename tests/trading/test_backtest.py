import datetime
import math
from fractions import Fraction

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import relu_bt as rb
from relu_bt import features as F
from relu_bt_strategies.gain_loss import GainLoss
from tests.market_data import bars_of, random_bars

SHIPPED = ["gain-loss", "downside-target", "volume-breakout"]
engines = pytest.mark.parametrize("engine", ["cerebro", "compiled"])


class Scripted(rb.SignalStrategy):
    """Reads its weight, plus 1, from the volume column."""

    def signal(self):
        return F.volume - 1

    def weight(self, signal):
        return signal


def scripted(weights, closes, opens=None, **options):
    bars = bars_of(closes, opens, np.array(weights, float) + 1)
    return rb.backtest(Scripted, bars, **{"cash": 1000, "commission": 0, **options})


def ledger(bars, weights, cash, commission, slippage, lot, band):
    """The documented rules, in exact arithmetic. Yields each bar's order and closing equity."""
    cash, commission, slippage, lot = map(Fraction, (cash, commission, slippage, lot))
    held, traded_to, wish = Fraction(0), 0.0, 0.0
    for bar, weight in zip(bars.itertuples(), weights, strict=True):
        order = 0
        if wish != traded_to and (wish == 0 or abs(wish - traded_to) > band):
            traded_to, w = wish, Fraction(wish)
            for side in (1, -1):
                price = Fraction(bar.open) * (1 + side * slippage)
                # Solves goal * price = w * (equity - commission * side * (goal - held) * price).
                goal = (
                    w
                    * (cash / price + held * (1 + side * commission))
                    / (1 + w * side * commission)
                )
                rounded = math.trunc(goal / lot) * lot if lot else goal
                if (goal - held) * side > 0 and (rounded - held) * side > 0:
                    order = rounded - held
                    cash -= order * price + abs(order) * price * commission
                    held += order
                    break
            cash, held = Fraction(float(cash)), Fraction(float(held))  # keeps the digits few
        wish = wish if math.isnan(weight) else weight
        yield float(order), float(cash + held * Fraction(bar.close))


@engines
@pytest.mark.parametrize("seed", range(12))
def test_fills_match_an_independent_ledger(engine, seed):
    rng = np.random.default_rng(seed)
    weights = rng.choice([-1, -0.5, 0, 0.125, 0.25, 1, np.nan], 40).repeat(3)
    bars = random_bars(120, seed).assign(volume=weights + 1)
    terms = {
        "cash": 50_000,
        "commission": [0, 0.002][seed % 2],
        "slippage": [0, 0.001, 0.01][seed % 3],
        "lot": [0, 0, 1, 0.25][seed % 4],
        "band": [0, 0.3][seed // 6],
    }
    result = rb.backtest(Scripted, bars, engine=engine, **terms)
    orders, equity = np.array(list(ledger(bars, weights, **terms))).T
    assert list(result.fills.time) == list(bars.index[orders != 0])
    assert_allclose(result.fills["size"], orders[orders != 0], rtol=1e-9)
    assert_allclose(result.equity, equity, rtol=1e-10)
    assert result.rejected_orders == 0
    assert result.profits.sum().sum() == pytest.approx(result.final_value - 50_000)


@pytest.mark.parametrize("name", SHIPPED)
def test_later_bars_never_change_an_earlier_decision(name):
    bars, other = random_bars(300, 1), random_bars(300, 2)
    whole = rb.backtest(name, bars)
    assert len(whole.fills) > 5
    for cut in whole.fills.time.iloc[[2, -2]]:
        # All that is known at the open of `cut` stays; its close and all later bars change.
        changed = pd.concat([bars[bars.index < cut], other[other.index >= cut]])
        changed.loc[cut, "open"] = bars.open[cut]
        changed["high"], changed["low"] = changed.close * 9, changed.close / 9
        fills = rb.backtest(name, changed).fills
        pd.testing.assert_frame_equal(
            fills[fills.time <= cut], whole.fills[whole.fills.time <= cut]
        )


def test_gain_loss_follows_its_definition_on_real_prices():
    bars = rb.sample("nasdaq")
    r = bars.close.pct_change()
    signal = r.clip(lower=0).rolling(50).mean() + 1.1 * r.clip(upper=0).rolling(50).mean()
    result = rb.backtest("gain-loss", bars, period=50, loss_aversion=1.1)
    assert (result.positions.nasdaq > 0).equals((signal > 0).shift(fill_value=False)[50:])
    assert result.rejected_orders == 0
    held = 100_000 / (bars.open.iloc[51] * 1.0005)
    assert result.benchmark["final_value"] == pytest.approx(held * bars.close.iloc[-1], rel=1e-12)


def test_gain_loss_decides_once_it_has_its_returns_and_a_tie_is_out():
    rising = bars_of([1, 2, 3, 4, 5, 6])
    assert rb.backtest("gain-loss", rising, period=3).fills.time[0] == rising.index[4]
    assert rb.backtest("gain-loss", bars_of([4, 6, 3, 3]), period=2).fills.empty


def test_downside_target_holds_less_as_the_downside_rises():
    bars = random_bars(200, volatility=0.01)
    deviation = (bars.close.pct_change().clip(upper=0) ** 2).rolling(20).mean() ** 0.5
    result = rb.backtest(
        "downside-target", bars.assign(open=bars.close), commission=0, budget=0.006
    )
    weight = result.positions.iloc[:, 0] * bars.close / result.equity
    expected = (0.006 / deviation).clip(upper=1).shift()
    assert expected.min() < 0.9
    assert_allclose(weight[result.fills.time], expected[result.fills.time], rtol=1e-9)


def test_volume_breakout_follows_a_heavy_rise_for_its_holding_time():
    bars = bars_of([9, 9, 9, 9, 10, 10, 10, 10, 9, 9], volume=[5, 5, 5, 5, 50, 5, 5, 5, 90, 5])
    fills = rb.backtest("volume-breakout", bars, period=2, hold=2).fills
    assert list(fills.time) == list(bars.index[[5, 7]])


@engines
@pytest.mark.parametrize(("lot", "open_", "size"), [(0, 101, 9.90099), (1, 101, 9), (1, 100, 10)])
def test_a_full_weight_is_sized_at_the_open(engine, lot, open_, size):
    result = scripted([1, 1], [100, 150], [100, open_], lot=lot, engine=engine)
    assert result.fills["size"].tolist() == pytest.approx([size], abs=1e-5)
    assert result.rejected_orders == 0


@engines
def test_a_bust_account_ends_the_run(engine):
    result = scripted([-1] * 5, [100, 100, 250, 300, 10], engine=engine)
    assert result.equity.tolist() == [1000, 1000, -500]
    assert result.bust_at == result.equity.index[-1]
    assert result.metrics["total_return"] == -1.5


@engines
def test_with_closes_only_it_fills_at_the_next_close(engine):
    closes = rb.sample("wti").close[:300]
    fills = rb.backtest("gain-loss", closes, period=10, engine=engine).fills
    assert len(fills) > 5
    assert fills.price.tolist() == closes[fills.time].tolist()


@engines
def test_a_portfolio_sells_before_it_buys_and_waits_for_each_calendar(engine):
    first = bars_of([10, 10, 10, 10], volume=[1, 2, 2, 2])
    second = bars_of([20, 20, 20, 20], volume=[2, 1, 1, 1])
    third = bars_of([5, 5, 5, 5], volume=2.0).iloc[[0, 3]]
    assets, shares = {"a": first, "b": second, "c": third}, {"a": 0.5, "b": 0.4, "c": 0.1}
    result = rb.backtest(Scripted, assets, cash=1000, commission=0, shares=shares, engine=engine)
    assert result.fills.asset.tolist() == ["b", "b", "a", "c"]
    assert result.fills["size"].tolist() == [20, -20, 50, 20]
    assert list(result.fills.time) == list(first.index[[1, 2, 2, 3]])


@engines
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_bars_before_the_start_are_only_warm_up(engine, zone):
    bars = bars_of(np.arange(1, 31)).tz_localize(zone)
    result = rb.backtest(
        "gain-loss", bars, period=5, start="2024-01-15", end="2024-01-31", engine=engine
    )
    assert result.equity.index.equals(bars.loc["2024-01-15":"2024-01-31"].index)
    assert result.fills.time.tolist() == [result.equity.index[1]]
    assert result.final_value == result.benchmark["final_value"]


@pytest.mark.parametrize("end", ["2020-01-02", datetime.date(2020, 1, 2)])
def test_an_end_date_includes_its_whole_day(end):
    result = rb.backtest(bt.Strategy, random_bars(100, freq="h"), end=end)
    assert result.equity.index[-1] == pd.Timestamp("2020-01-02 23:00")


def test_trading_figures():
    result = scripted([1, 1, 0, -1, 0, 0], [10] * 6, commission=0.001, slippage=0.002)
    assert result.metrics["costs"] == pytest.approx(1000 - result.final_value)
    assert (result.metrics["trades"], result.metrics["orders"]) == (2, 4)
    assert result.metrics["turnover"] == pytest.approx(4, rel=0.01)
    assert result.metrics["exposure"] == pytest.approx(3 / 6, rel=0.01)
    assert "loses money" in result.metrics.reasons["break_even_commission"]


def test_at_the_break_even_commission_the_profit_is_gone():
    bars = rb.sample("nasdaq")
    rate = rb.backtest("gain-loss", bars, engine="compiled").metrics["break_even_commission"]
    result = rb.backtest("gain-loss", bars, engine="compiled", commission=rate)
    assert result.final_value == pytest.approx(100_000, rel=0.01)


def test_hourly_bars_keep_their_times_and_are_annualised_as_intraday():
    bars = random_bars(2, freq="h", start="2024-01-02 09:00")
    result = rb.backtest(bt.Strategy, bars)
    assert result.equity.index.equals(bars.index)
    assert result.risk.record.year > 1000


class Greedy(bt.Strategy):
    params = {"period": 1}

    def __init__(self):
        bt.ind.SMA(period=self.p.period)

    def next(self):
        self.buy(size=6)


def test_a_plain_strategy_runs_and_its_rejections_are_shown():
    result = rb.backtest(Greedy, bars_of([100, 100, 110, 120]), cash=1000, commission=0)
    assert result.equity.tolist() == [1000, 1000, 1060, 1120]
    assert result.rejected_orders == 2
    assert set(result.rejections.reason) == {"not enough cash"}
    assert result.next_bar is None
    assert "SignalStrategy" in result.next_bar_reason


class Chatty(GainLoss):
    """Overrides the usual hooks without super(), as backtrader's users do."""

    def __init__(self):
        self.statuses = set()

    def next(self):
        self.last_signal = self.decisions[0].signal[0]

    def notify_order(self, order):
        self.statuses.add(order.getstatusname())


def own_cerebro(bars, add="adddata", scheme=None, **options):
    cerebro = bt.Cerebro(**options)
    weekly = {} if add == "adddata" else {"timeframe": bt.TimeFrame.Weeks}
    getattr(cerebro, add)(bt.feeds.PandasData(dataname=bars), **weekly)
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(0.0005)
    if scheme:
        cerebro.broker.addcommissioninfo(scheme)
    cerebro.addstrategy(Chatty, period=5)
    cerebro.addanalyzer(rb.DownsideRisk, _name="risk")
    return cerebro.run()[0]


@pytest.mark.parametrize(
    "mode", [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}], ids=str
)
def test_the_strategy_and_the_analyzer_work_in_any_cerebro(mode):
    bars = random_bars(150)
    strategy, result = own_cerebro(bars, **mode), rb.backtest("gain-loss", bars, period=5)
    assert strategy.broker.getvalue() == result.final_value
    analysis = strategy.analyzers.risk.get_analysis()
    assert analysis["annual_sortino"] == result.metrics["annual_sortino"]
    assert analysis["max_drawdown"] == pytest.approx(
        (1 - result.equity / result.equity.cummax()).max()
    )


def test_a_replayed_bar_is_acted_on_only_once_it_has_closed():
    bars = random_bars(300)
    replayed, resampled = own_cerebro(bars, "replaydata"), own_cerebro(bars, "resampledata")
    assert resampled.broker.getvalue() != 100_000
    assert replayed.analyzers.risk.values == resampled.analyzers.risk.values


class FlatFee(bt.CommInfoBase):
    def _getcommission(self, size, price, pseudoexec):
        return 25.0


@pytest.mark.parametrize(
    "scheme", [FlatFee(), bt.CommInfoBase(commission=0.5, commtype=1, stocklike=True)]
)
def test_other_commission_schemes_cause_no_rejection(scheme):
    assert own_cerebro(random_bars(200), scheme=scheme).statuses == {"Accepted", "Completed"}


def test_a_deposit_is_not_a_gain():
    class Saver(bt.Strategy):
        def next(self):
            self.broker.add_cash(500)

    assert rb.backtest(Saver, bars_of([1, 2, 3])).metrics["total_return"] == pytest.approx(0)


def test_positions_are_set_against_the_money_with_its_deposits():
    class Saver(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.broker.add_cash(300_000)
            if len(self) == 2:
                self.buy(size=20_000)

    bars = bars_of([10] * 10)
    result = rb.backtest(Saver, bars, commission=0)
    assert result.metrics["turnover"] == pytest.approx(0.5)
    assert result.metrics["exposure"] == pytest.approx(0.5 * 8 / 10)
    with pytest.raises(rb.InputError, match="adds or takes out cash"):
        rb.stress(Saver, bars, move=0.03)


def test_a_strategys_own_cash_is_no_gain():
    class Rich(bt.Strategy):
        def start(self):
            self.broker.setcash(1e6)

    with pytest.raises(rb.InputError, match="--cash 1000000"):
        rb.backtest(Rich, bars_of([1, 2, 3]))
    assert rb.backtest(Rich, bars_of([1, 2, 3]), cash=1e6).metrics["total_return"] == 0


def test_a_reversal_whose_second_half_is_refused_leaves_no_position():
    class Reverses(bt.Strategy):
        def next(self):
            if len(self) in (2, 4):
                self.order_target_percent(target=-0.5 if len(self) == 2 else 0.99)

    closes = [100, 100, 100, 100, 102, 106, 110]
    result = rb.backtest(Reverses, bars_of(closes, closes), commission=0)
    assert result.rejected_orders == 1
    assert result.positions.iloc[:, 0].tolist() == [0, 0, -500, -500, 0, 0, 0]
    assert result.trades["profit"].tolist() == [result.final_value - 100_000] == [-1_000]


def test_a_limit_does_not_fill_on_a_holiday_in_the_bar_that_went_before():
    class Bids(bt.Strategy):
        def next(self):
            if len(self) == 2:
                self.buy(size=1, exectype=bt.Order.Limit, price=102)

    bars = bars_of([100, 103, 103, 104, 101], [100, 100, 103, 103, 104])
    fills = rb.backtest(Bids, {"own": bars.drop(bars.index[2]), "other": bars}).fills
    assert fills[["time", "price"]].values.tolist() == [[bars.index[4], 102]]


def test_nor_does_a_market_order_of_a_strategy_that_acts_at_the_open():
    class Buys(bt.Strategy):
        def next_open(self):
            """Its mere presence lets the broker fill within an order's own bar."""

        def next(self):
            if len(self) == 2:
                self.buy(size=1)

    bars = bars_of([100, 110, 110, 110], [100, 100, 110, 110])
    fills = rb.backtest(Buys, {"own": bars.drop(bars.index[2]), "other": bars}).fills
    assert fills[["time", "price"]].values.tolist() == [[bars.index[3], 110]]


def test_a_fill_at_the_close_comes_before_a_stop_that_the_broker_took_first():
    class Adds(bt.Strategy):
        def next(self):
            if len(self) in (1, 3):
                self.buy(size=100)
            if len(self) == 2:
                self.sell(size=100, exectype=bt.Order.Stop, price=97)

    bars = bars_of([100, 100, 100, 96, 96])
    result = rb.backtest(Adds, bars, fill="close", commission=0)
    assert result.positions.iloc[:, 0].tolist() == [100, 100, 200, 100, 100]
    assert result.trades["profit"].sum() == pytest.approx(result.final_value - 100_000)


def test_the_slippage_of_futures_counts_their_multiplier():
    class Buys(bt.Strategy):
        def nextstart(self):
            self.buy(size=2)

    futures = bt.CommissionInfo(mult=50, margin=1_000)
    result = rb.backtest(Buys, bars_of([100] * 4), slippage=0.001, commission_scheme=futures)
    assert result.metrics["costs"] == pytest.approx(10) == 100_000 - result.final_value


def test_an_order_may_be_valid_until_a_date_on_bars_with_a_zone():
    class Bids(bt.Strategy):
        def next(self):
            until = self.data.datetime.date() + datetime.timedelta(days=3)
            self.buy(exectype=bt.Order.Limit, price=self.data.close[0] * 0.98, valid=until)

    bars = random_bars(40)
    plain, zoned = (
        rb.backtest(Bids, x).fills for x in (bars, bars.tz_localize("America/New_York"))
    )
    assert len(plain) > 5
    assert list(zoned["price"]) == list(plain["price"])


SOME = random_bars(80)


@pytest.mark.parametrize(
    ("strategy", "bars", "options", "cause"),
    [
        ("gain_los", SOME, {}, "Choose from: .*downside-target, gain-loss"),
        (int, SOME, {}, "subclass of bt.Strategy"),
        ("gain-loss", SOME, {"perod": 5}, "Choose from: .*loss_aversion, lot, period"),
        ("gain-loss", SOME[:3], {"period": 10}, "needs at least 11 bars, but there are 3"),
        (Greedy, SOME[:3], {"period": 10}, "needs at least 10 bars, but there are 3"),
        ("gain-loss", SOME, {"period": 0}, "period must be at least 1"),
        ("gain-loss", SOME, {"loss_aversion": "high"}, "loss_aversion"),
        ("downside-target", SOME, {"budget": "low"}, "budget"),
        ("gain-loss", SOME, {"cash": -1}, "cash must be above 0"),
        ("gain-loss", SOME, {"commission": 1}, "0.001 means 0.1%"),
        ("gain-loss", SOME, {"lot": -1}, "lot must be at least 0"),
        ("gain-loss", SOME, {"start": "01/02/2020"}, "not a date"),
        ("gain-loss", SOME, {"start": "2030-01-01"}, "bars end on 2020-04-21"),
        ("gain-loss", SOME, {"engine": "fast"}, "cerebro, compiled"),
        ("gain-loss", {"a": SOME, "b": SOME}, {"shares": {"a": 0.7, "b": 0.7}}, "add up to 1.4"),
        (
            "gain-loss",
            {"a": SOME, "b": random_bars(80, freq="h")},
            {},
            "b has 1h bars and a has 1d bars",
        ),
        ("gain-loss", [SOME, SOME.tz_localize("UTC")], {}, "time zone"),
        ("gain-loss", bars_of([20, 21, -10, 5]), {"period": 1}, "-10 on 2024-01-03"),
        ("gain-loss", "no-such-file.csv", {}, "no-such-file.csv"),
        ("volume-breakout", SOME.close, {}, "reads volume"),
        (Greedy, SOME, {"engine": "compiled"}, "only Cerebro"),
        (rb.SignalStrategy, SOME, {}, "must define signal"),
        (Scripted, bars_of([1, 1, 1], volume=3.0), {}, "weight on 2024-01-01.* is 2"),
        (Scripted, bars_of([1, 1, 1], volume=3.0), {"engine": "compiled"}, "2024-01-01 is 2"),
    ],
)
def test_mistakes_name_their_cause(strategy, bars, options, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.backtest(strategy, bars, **options)


@engines
def test_a_weight_that_is_only_rounded_another_way_does_not_trade(engine):
    class Third(rb.SignalStrategy):
        def signal(self):
            return F.close

        def weight(self, signal):
            return signal / 3 / signal

    bars = random_bars(200, seed=0)
    assert (bars.close / 3 / bars.close).nunique() > 1
    assert len(rb.backtest(Third, bars, engine=engine).fills) == 1


@engines
def test_a_step_of_just_the_band_never_trades(engine):
    weights = [0.3, 0.4, 0.2, 0.3, 0.45, 0.45]
    fills = scripted(weights, [10.0] * 6, band=0.1, engine=engine).fills
    assert_allclose(fills["size"], [30, 15])
