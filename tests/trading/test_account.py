"""Stops, entries and the account's terms: both engines, an exact ledger and backtesting.py."""

from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import relu_bt as rb
from relu_bt import features as F
from tests.market_data import bars_of, random_bars
from tests.trading.ledger import Entries, Ledger, Scripted, random_script, random_terms

ENGINES = ("cerebro", "compiled")
engines = pytest.mark.parametrize("engine", ENGINES)


def scripted(weights, bars, **options):
    bars = bars.assign(volume=10 + np.array(weights, float))
    return rb.backtest(Scripted, bars, **{"cash": 1000, "commission": 0, **options})


def adds_up(result):
    gain = result.final_value - result.account.cash - result.metrics["interest"]
    assert result.profits.sum().sum() == pytest.approx(gain, abs=0.005)
    assert result.trades.profit.sum() == pytest.approx(gain, abs=0.005)
    assert result.trades.costs.sum() == pytest.approx(result.metrics["costs"], abs=0.005)


def test_both_engines_match_an_exact_ledger_on_any_mix_of_options():
    reasons = set()
    for seed in range(80):
        rng = np.random.default_rng(seed)
        terms, entries = random_terms(rng), seed % 2 == 0
        if seed % 4 > 1:  # the quiet rows are passed over
            terms |= {"leverage": 1, "cash_rate": 0, "borrow_rate": 0, "fill": "open"}
        if seed % 8 == 1:  # leaves a loan alone for long enough to be called
            terms |= {"leverage": 5, "exits": None}
        bars = random_bars(70, seed, volatility=rng.choice([0.02, 0.05, 0.15]))
        bars["volume"] = random_script(rng, 70, entries, terms["leverage"])
        ledger = Ledger(entries, **terms)
        equity = ledger.run(bars)
        for engine in ENGINES:
            kind = Entries if entries else Scripted
            result = rb.backtest(kind, bars, engine=engine, start=bars.index[0], **terms)
            fills, case = result.fills, f"seed {seed}, {engine}"
            made = list(zip(fills.time, fills.reason, strict=True))
            assert made == [(time, reason) for time, _, reason in ledger.orders], case
            assert_allclose(fills["size"], [x[1] for x in ledger.orders], 1e-6, 1e-6, err_msg=case)
            assert_allclose(result.equity, equity, rtol=1e-7, err_msg=case)
            assert not result.rejected_orders, case
            adds_up(result)
        reasons |= set(fills.reason)
    assert reasons == {
        *("signal", "stop loss", "profit target", "trailing stop", "time stop", "margin call")
    }


def test_the_engines_agree_on_portfolios_with_any_mix_of_options():
    reasons = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        terms, assets = random_terms(rng), {}
        if seed % 4 > 1:
            terms |= {"leverage": 1, "cash_rate": 0, "borrow_rate": 0, "fill": "open"}
        for name in "ABC":
            bars = random_bars(60, rng.integers(2**32), volatility=0.03)
            bars["volume"] = random_script(rng, 60, seed % 2, terms["leverage"])
            if seed % 8 > 5 and not seed % 2:
                bars["volume"] = bars.volume.clip(10)
            bars.loc[rng.random(60) < rng.choice([0, 0.2]), "open"] = np.nan
            bars = bars.tz_localize(rng.choice(["Asia/Tokyo", "Europe/London", "America/Toronto"]))
            assets[name] = bars[rng.random(60) < 0.9].iloc[
                rng.choice([0, 15]) : rng.choice([35, 60])
            ]
        kind = Entries if seed % 2 else Scripted
        reference, compiled = (rb.backtest(kind, assets, engine=e, **terms) for e in ENGINES)
        assert not reference.rejected_orders, seed
        for table in ("fills", "shortfalls", "trades"):
            one, other = getattr(reference, table), getattr(compiled, table)
            if table == "fills":  # the broker tries stops in the order in which they were placed
                one, other = (
                    x.sort_values(["time", "asset"], ignore_index=True) for x in (one, other)
                )
            pd.testing.assert_frame_equal(one, other, rtol=1e-8, atol=1e-6, obj=f"{table} {seed}")
        assert_allclose(compiled.equity, reference.equity, rtol=1e-10, err_msg=seed)
        adds_up(reference)
        reasons |= set(compiled.fills.reason)
    assert {"delisted", "new shares", "trailing stop"} <= reasons


def test_stops_are_those_of_backtesting_py():
    backtesting = pytest.importorskip("backtesting")
    bars = rb.sample("nasdaq")[:1500]
    # It sets stops in prices before the fill, so this one opens at the close before.
    bars = bars.assign(open=bars.close.shift(fill_value=bars.close.iloc[0]))
    bars = bars.assign(high=bars.iloc[:, :4].max(axis=1), low=bars.iloc[:, :4].min(axis=1))

    class Peer(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            close = self.data.Close
            if not self.position and close[-1] < 0.98 * close[-2]:
                self.buy(size=1, sl=close[-1] * (1 - 0.03), tp=close[-1] * (1 + 0.05))

    class Ours(rb.SignalStrategy):
        def entry(self):
            return F.close < 0.98 * F.close.lag(1)

        def stops(self):
            return rb.Stops(loss=0.03, profit=0.05)

    theirs = backtesting.Backtest(bars.rename(columns=str.title), Peer, cash=1e6).run()._trades
    ours = rb.backtest(Ours, bars, commission=0).trades.dropna(subset="exit_time")
    assert len(ours) > 100
    assert list(ours.entry_time) == list(theirs.EntryTime)
    assert list(ours.exit_time) == list(theirs.ExitTime)
    assert_allclose(ours.exit_price, theirs.ExitPrice, rtol=1e-12)


@engines
@pytest.mark.parametrize(
    ("bar", "price", "reason"),
    [
        ((100, 101, 96, 100), 97, "stop loss"),
        ((90, 120, 90, 100), 90, "stop loss"),
        ((100, 110, 96, 100), 97, "stop loss"),
        ((100, 110, 99, 100), 106, "profit target"),
        ((110, 110, 90, 100), 110, "profit target"),
    ],
)
def test_gaps_fill_at_the_open_and_the_stop_comes_first(engine, bar, price, reason):
    bars = bars_of([100] * 5)
    bars.iloc[2, :4] = bar
    result = scripted([1] * 5, bars, exits=rb.Stops(loss=0.03, profit=0.06), engine=engine)
    (trade,) = result.trades.itertuples()  # it stays out, as the weight has not been 0
    assert (trade.exit_price, trade.reason) == (pytest.approx(price), reason)


@engines
def test_a_stop_that_is_a_feature_is_read_at_the_deciding_close(engine):
    bars = bars_of([100, 100, 97, 94, 94], [100, 100, 100, 97, 94])
    exits = rb.Stops(loss=F.where(F.close.cumsum() < 150, 0.05, 0.001))
    assert scripted([1] * 5, bars, exits=exits, engine=engine).fills.price.tolist() == [100, 95]


@engines
@pytest.mark.parametrize("fill", ["open", "close"])
def test_a_bar_without_an_open_reaches_a_stop_only_by_its_close(engine, fill):
    bars = bars_of([100, 100, 100, 90, 90]).assign(open=np.nan, high=100.0, low=80.0)
    result = scripted([1] * 5, bars, exits=rb.Stops(loss=0.02), engine=engine, fill=fill)
    assert result.fills.price.tolist() == [100, 90]


def test_in_cerebro_stops_are_backtrader_orders_in_every_mode():
    class Watched(Scripted):
        def start(self):
            self.kinds = set()

        def notify_order(self, order):
            if order.status == order.Completed:
                self.kinds.add(order.getordername())

    bars = random_bars(200)
    bars["volume"] = random_script(np.random.default_rng(0), 200, False, 1)
    exits = rb.Stops(loss=0.02, profit=0.03, trail=F.atr(3) / F.close, bars=5)
    expected = rb.backtest(Scripted, bars, exits=exits, commission=0, start=bars.index[3])
    for mode in ({}, {"runonce": False}, {"exactbars": 1}):
        cerebro = bt.Cerebro(stdstats=False, **mode)
        cerebro.adddata(bt.feeds.PandasData(dataname=bars))
        cerebro.broker.setcash(100_000)
        cerebro.addstrategy(Watched, exits=exits)
        assert cerebro.run()[0].kinds == {"Market", "Stop", "Limit"}
        assert cerebro.broker.getvalue() == pytest.approx(expected.final_value, rel=1e-12)


@engines
def test_interest_accrues_by_calendar_day_at_the_rate_in_force(engine):
    bars = bars_of([100] * 7)  # Monday to Tuesday
    rates = pd.Series([0.0365, 0.073], pd.to_datetime(["2023-12-01", "2024-01-06"]))
    result = scripted([0] * 7, bars, cash_rate=rates, engine=engine)
    assert result.final_value == pytest.approx(1000 * 1.0001**4 * 1.0005 * 1.0002, rel=1e-13)


@engines
def test_a_margin_call_cuts_the_position_back(engine):
    bars = bars_of([100, 100, 70, 65, 65], [100, 100, 100, 70, 65])
    result = scripted([2] * 5, bars, leverage=2, engine=engine)
    # At 65, equity of 300 is under a quarter of the position's 1,300.
    assert result.fills.reason.tolist() == ["signal", "margin call"]
    assert result.positions.iloc[-1, 0] * 65 == pytest.approx(600)
    assert result.metrics["margin_calls"] == 1


def test_trades_are_round_trips():
    bars = bars_of([10, 8, 12, 15, 11, 11], [10, 10, 9, 12, 14, 11])
    result = scripted([1, 1, -1, -1, 0, 0], bars)
    long, short = result.trades.itertuples()
    assert (long.side, long.bars, long.size, long.profit) == ("long", 2, 100, pytest.approx(200))
    assert (long.worst_move, short.worst_move) == pytest.approx((0.2, 0.25))
    assert (short.entry_price, short.exit_price, short.reason) == (12, 11, "signal")
    assert (result.metrics["win_rate"], result.metrics["holding_bars"]) == (1, 2)
    assert result.metrics.reasons["profit_factor"] == "no trade lost"


class Bracketing(bt.Strategy):
    params = {"mult": 1}

    def start(self):
        self.closed = []
        if self.p.mult > 1:
            self.broker.setcommission(commission=2, margin=500, mult=self.p.mult)

    def next(self):
        if not (self.position or self.broker.get_orders_open()):
            close = self.data.close[0]
            prices = {"stopprice": 0.97 * close, "limitprice": 1.04 * close}
            self.buy_bracket(size=3, exectype=bt.Order.Market, **prices)

    def notify_trade(self, trade):
        if trade.isclosed:
            self.closed.append(trade.pnlcomm)
            type(self).seen = self.closed


@pytest.mark.parametrize("mult", [1, 20])
def test_a_plain_strategy_has_backtraders_own_trades_also_in_futures(mult):
    result = rb.backtest(Bracketing, random_bars(300), mult=mult)
    closed = result.trades.dropna(subset="exit_time")
    assert_allclose(closed.profit, Bracketing.seen)
    assert set(closed.reason) == {"stop loss", "profit target"}
    made = np.array(Bracketing.seen)
    assert result.metrics["win_rate"] == np.mean(made > 0)
    assert result.metrics["profit_factor"] == pytest.approx(
        made[made > 0].sum() / -made[made < 0].sum()
    )
    adds_up(result)


def test_the_returns_go_into_other_libraries_as_they_are():
    empyrical = pytest.importorskip("empyrical")
    result = rb.backtest("gain-loss", random_bars(300), period=5)
    assert empyrical.max_drawdown(result.returns) == pytest.approx(-result.metrics["max_drawdown"])


def test_another_benchmark_is_bought_at_the_first_trade():
    bars, other = rb.sample("nasdaq")[:300], rb.sample("sp500")
    result = rb.backtest("gain-loss", bars, benchmark=other, commission=0, engine="compiled")
    held = other.close.iloc[299] / other.open.iloc[51]
    assert result.benchmark["final_value"] == pytest.approx(100_000 * held)
    assert result.risk.benchmark.name == "sp500"


@pytest.mark.parametrize("engine", ["cerebro", "compiled"])
@pytest.mark.parametrize("is_own", [True, False])
def test_the_benchmark_ends_where_the_account_went_bust(engine, is_own):
    class Short(rb.SignalStrategy):
        def signal(self):
            return F.close

        def weight(self, signal):
            return -(signal > 0)

    bars = bars_of(100 * 1.1 ** np.arange(30))
    options = {"commission": 0, "engine": engine, "benchmark": None if is_own else bars}
    result = rb.backtest(Short, bars, **options)
    assert result.bust_at < bars.index[15]
    held = bars.close[result.bust_at] / bars.open.iloc[1]
    assert result.benchmark["total_return"] == pytest.approx(held - 1)
    assert result.risk.benchmark.record.index.equals(result.risk.record.index)


def test_a_benchmark_of_longer_bars_is_refused_and_one_of_shorter_bars_is_not():
    hours = random_bars(24 * 40, freq="h").tz_localize("UTC")
    days = hours.resample("D").agg({"open": "first", "close": "last"})
    with pytest.raises(rb.InputError, match=r"benchmark has 1d bars and the run 1h ones.*assess"):
        rb.sweep("gain-loss", hours, {"period": [5, 6]}, benchmark=days)
    own, finer = (rb.backtest("gain-loss", days, period=5, benchmark=x) for x in (None, hours))
    assert finer.benchmark["final_value"] == pytest.approx(own.benchmark["final_value"])


@pytest.mark.parametrize("engine", ["cerebro", "compiled"])
def test_no_order_is_made_only_to_pay_its_own_fee(engine):
    class Hold(rb.SignalStrategy):
        def signal(self):
            return F.close

    result = rb.backtest(Hold, random_bars(60), rebalance="D", order_fee=5, engine=engine)
    assert len(result.fills) == 1
    assert set(result.next_bar.orders["side"]) == {""}


@pytest.mark.parametrize("engine", ["cerebro", "compiled"])
def test_an_entry_that_repeats_one_from_before_the_start_is_taken(engine):
    class Dips(rb.SignalStrategy):
        def entry(self):
            return F.close < 100

        def exit(self):
            return F.close > 110

    bars = bars_of([99, 101, 102, 103, 104, 98, 101, 102])
    result = rb.backtest(Dips, bars, start=bars.index[2], engine=engine)
    assert list(result.fills["time"]) == [bars.index[6]]


def test_an_account_that_is_invested_from_its_first_close_is_fully_exposed():
    class Hold(rb.SignalStrategy):
        def signal(self):
            return F.close

    result = rb.backtest(Hold, random_bars(4), fill="close", engine="compiled")
    assert result.metrics["exposure"] == pytest.approx(1)


def test_a_strategys_own_names_win():
    class Own(rb.SignalStrategy):
        params = {"leverage": 0.25, "rebalance": 5}

        def entry(self):
            return F.close < 0

        def allocation(self):
            return self.p.leverage

        def stops(self):
            return 0

        def signal(self):
            return self.entry()

        def weight(self, signal):
            return self.allocation() + self.stops()

    result = rb.backtest(Own, bars_of([10] * 3), leverage=0.5, rebalance=7, commission=0)
    assert result.fills["size"].tolist() == [5000]


def test_orders_of_its_own_are_followed_in_cerebro_and_refused_elsewhere():
    class Meddling(Scripted):
        def next(self):
            self.buy(size=1)

    bars = bars_of([10] * 4, volume=10.0)
    result = rb.backtest(Meddling, bars)
    assert result.positions.iloc[-1].item() == 3
    assert "method of its own" in result.next_bar_reason
    assert "method of its own" in rb.sweep(Meddling, bars, {"lot": [0]}).error[0]
    for run in (partial(rb.backtest, engine="compiled"), rb.stress):
        with pytest.raises(rb.InputError, match="method of its own"):
            run(Meddling, bars, move=0.03)


class Wild(rb.SignalStrategy):
    def signal(self):
        return F.close

    def allocation(self, signal):
        return F.rank(signal)


SOME = random_bars(30).assign(volume=11.0)
LATE_RATES = pd.Series(0.01, SOME.index[5:])


@engines
@pytest.mark.parametrize(
    ("strategy", "bars", "options", "cause"),
    [
        (
            Scripted,
            SOME,
            {"exits": rb.Stops(trail=0 * F.volume)},
            "trail is 0 for the entry on 2020",
        ),
        (Wild, {"a": SOME, "b": SOME}, {"leverage": 2}, "adds up to 3 times.*leverage of 2"),
        (Wild, SOME, {}, "rank"),
        (Scripted, SOME, {"cash_rate": LATE_RATES}, "cash_rate runs from 2020-01-08.*not cover"),
        (Scripted, SOME, {"borrow_rate": 5}, "5% is 0.05"),
        (Scripted, SOME, {"leverage": 500}, "leverage must be at most 50"),
        (Scripted, SOME, {"rebalance": "monthly"}, "D, M, Q, W, W-FRI.*, Y"),
        (Scripted, SOME, {"benchmark": SOME[10:]}, "benchmark runs from 2020-01-15"),
        (Bracketing, SOME, {"rebalance": "M"}, "no weights to rebalance"),
    ],
)
def test_mistakes_name_their_cause(engine, strategy, bars, options, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.backtest(strategy, bars, engine=engine, **options)


@pytest.mark.parametrize("stop", [{"loss": 0}, {"trail": 3}, {"profit": -0.1}, {"bars": 0}])
def test_a_stop_must_be_above_zero(stop):
    with pytest.raises(rb.InputError, match=f"The stop {next(iter(stop))}"):
        rb.Stops(**stop)
