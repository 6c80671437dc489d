"""A small case of each fault that lay where two features meet."""

import io
import pickle

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.live import sources
from relu_bt.live.status import read_status
from relu_bt.plugin.setup import Setup
from relu_bt.sweeps.grid import Grid
from relu_bt.sweeps.pickling import pack
from relu_bt.sweeps.study import Study
from tests.crossing.strategies import plain_strategy, signal_strategy
from tests.live.runs import lines_of, run_files, run_lines, text_of
from tests.market_data import random_bars
from tests.trading.stress.cases import strategy

R = F.returns(F.close)
NEW_YORK, TOKYO = "America/New_York", "Asia/Tokyo"
BARS, OTHER = random_bars(60), random_bars(60, seed=1)
MOODY = BARS.assign(Mood=np.sin(np.arange(60)))  # unread, until a feature names it
LONG = strategy(F.close * 0 + 1)


def own_cerebro(kind, *tables, inputs=None):
    cerebro = bt.Cerebro(stdstats=False)
    for bars in tables:
        cerebro.adddata(rb.BarsFeed(dataname=bars, inputs=inputs))
    cerebro.addstrategy(kind)
    cerebro.broker.setcash(100_000)
    return cerebro


def reading(feature):
    return type("Reading", (rb.SignalStrategy,), {"signal": lambda self: feature})


# A user's own Cerebro.


def test_leverage_on_bars_that_overlap_is_refused_in_any_cerebro():
    cerebro = own_cerebro(LONG, BARS.tz_localize(NEW_YORK), OTHER.tz_localize(TOKYO))
    cerebro.run()
    cerebro.broker.setcommission(leverage=2)
    with pytest.raises(rb.InputError, match="is still open"):
        cerebro.run()


def test_an_entry_that_needs_no_warm_up_waits_for_the_rest_of_the_rules():
    kind = strategy(entries={"entry": F.where(F.weekday == 3, 1, R.sum(9) > 1)})
    cerebro = own_cerebro(kind, BARS)
    cerebro.run()
    expected = rb.backtest(kind, BARS, commission=0, engine="compiled").final_value
    assert cerebro.broker.getvalue() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("preload", [True, False])
def test_a_rebalancing_at_the_close_is_at_the_last_of_its_period_in_any_cerebro(preload):
    kind = type("Monthly", (LONG,), {"params": {"rebalance": "M"}})
    cerebro = own_cerebro(kind, BARS)
    cerebro.broker.set_coc(True)
    cerebro.run(preload=preload)
    expected = rb.backtest(kind, BARS, commission=0, fill="close", engine="compiled").final_value
    assert cerebro.broker.getvalue() == pytest.approx(expected, rel=1e-12)


def test_a_feed_reads_its_source_and_its_inputs_once(capsys):
    kind = reading(F.column("mood") + F.of("vix", F.column("mood")))
    bars, vix = (io.StringIO(MOODY.to_csv()) for _ in range(2))
    cerebro = own_cerebro(kind, bars, inputs={"vix": vix})
    cerebro.run()
    assert capsys.readouterr().err.count("Read 60 bars") == 2
    expected = rb.backtest(kind, MOODY, inputs={"vix": MOODY}, commission=0, engine="compiled")
    assert cerebro.broker.getvalue() == pytest.approx(expected.final_value)
    assert "mood" in pickle.loads(pickle.dumps(rb.BarsFeed(dataname=MOODY))).frame


def test_a_backtest_in_cerebro_loads_its_model_once(tmp_path, monkeypatch):
    path, load, loads = tmp_path / "model.onnx", rb.Network.load, []
    net = rb.Network([np.ones((1, 1))], [np.zeros(1)])
    net.with_features([R], trained_until=None, timeframe=None).save(path)
    monkeypatch.setattr(rb.Network, "load", lambda file: loads.append(file) or load(file))
    assert rb.backtest("model", BARS, model=path).params["model"] == path
    assert loads == [path]


# Plain strategies and other columns.


def test_a_plain_strategy_reads_a_column_on_a_coming_bar_and_among_other_zones():
    kind = plain_strategy("column", "market")
    assert len(rb.next_orders(kind, MOODY, move=0.01))
    assert np.isfinite(rb.stress(kind, MOODY, move=0.01, horizon=1, budget=1).attained)
    book = {"A": MOODY.tz_localize(NEW_YORK), "B": MOODY.tz_localize(TOKYO)}
    assert set(rb.backtest(kind, book).fills["asset"]) == {"A", "B"}


def test_a_class_that_type_made_reaches_a_worker_with_its_parameters_and_columns():
    setup = Setup.of(plain_strategy("column", "limit"), MOODY)
    packed = pack(Study.over(Grid.of({"period": [3]}), setup))
    assert b"AutoInfoClass" not in packed  # such a name means another class there, or none
    assert "mood" in pickle.loads(packed).market.bars["DataFrame"]


# Portfolios.


def test_fills_in_other_zones_keep_their_dates_and_index_the_equity():
    book = {"A": BARS.tz_localize(NEW_YORK), "B": OTHER.tz_localize(TOKYO)}
    result = rb.backtest(strategy(R > 0), book, engine="compiled")
    fills = result.fills[result.fills["asset"] == "B"]
    assert list(fills["price"]) == list(OTHER["open"][fills["time"].dt.tz_localize(None)])
    assert fills["time"].isin(result.equity.index).all()


def test_london_and_utc_trade_in_winter_as_they_do_once_summer_has_come(tmp_path):
    london, coin = (random_bars(110, seed, "D") for seed in (0, 1))
    book = {"A": london.tz_localize("Europe/London"), "B": coin.tz_localize("UTC")}
    winter, kind = {name: bars[:50] for name, bars in book.items()}, strategy(R > 0)
    short, whole = (rb.backtest(kind, each, engine="compiled").equity for each in (winter, book))
    assert list(short) == list(whole[: len(short)])
    run_files(winter, kind, journal=tmp_path / "run.db")
    assert read_status(tmp_path / "run.db").value == short.iloc[-1]


def test_a_sweep_with_shares_may_end_on_a_holiday_of_the_other_asset():
    book = {"A": BARS.drop(BARS.index[49]), "B": OTHER[:50]}
    kind, shares = signal_strategy("momentum", "long"), {"A": 0.5, "B": 0.5}
    rows = rb.sweep(kind, book, {"period": [4]}, shares=shares)
    expected = rb.backtest(kind, book, shares=shares, engine="compiled").final_value
    assert rows["final_value"].item() == expected


def test_the_last_listed_asset_of_a_portfolio_is_named_in_its_next_bar():
    ahead = rb.backtest(LONG, {"A": BARS, "B": OTHER[:30]}, engine="compiled").next_bar
    assert set(ahead.orders.index) == {"A"}
    assert ahead.sentence.startswith("A: Long")


@pytest.mark.parametrize("ranked", [False, True])
def test_an_asset_that_missed_the_last_row_expects_no_bar_at_that_time(ranked):
    on_mondays = (F.weekday == 0) & (F.rank(F.close) > 0 if ranked else F.close > 0)
    book = {"A": BARS[:"2020-03-13"], "B": OTHER[:"2020-03-12"]}  # a Friday, and the day before
    orders = rb.backtest(strategy(on_mondays), book, engine="compiled").next_bar.orders
    assert list(orders["side"]) == ["buy", "buy"]


def test_on_saturday_a_stock_beside_a_coin_still_expects_monday():
    book = {"stock": BARS[:"2020-03-13"], "coin": random_bars(74, 1, "D")}
    orders = rb.backtest(strategy(F.weekday == 0), book, engine="compiled").next_bar.orders
    assert dict(orders["side"]) == {"stock": "buy", "coin": ""}


# Inputs in other zones.


def test_the_last_close_of_each_asset_sees_its_input_whichever_asset_is_first():
    book = {"A": BARS.tz_localize(TOKYO), "B": OTHER.tz_localize(NEW_YORK)}
    vix = BARS.tz_localize(NEW_YORK)
    result = rb.backtest(reading(F.of("vix", R)), book, inputs={"vix": vix}, engine="compiled")
    assert len(result.market.inputs["vix"]) == len(vix)


@pytest.mark.parametrize("change", [0.98, 1.02])
def test_tokyos_next_bar_knows_of_the_night_in_new_york(change):
    bars, spx = BARS[:40].tz_localize(TOKYO), OTHER.tz_localize(NEW_YORK)
    spx.loc[spx.index[39], "close"] = spx["close"].iloc[38] * change
    kind = signal_strategy("input", "long", stops="by an input")
    ahead = rb.backtest(kind, bars, inputs={"vix": spx}, period=1, move=0.03).next_bar
    (flip,) = ahead.flips
    assert flip[0] == pytest.approx(bars["close"].iloc[-1] * (2 - change), rel=1e-5)
    assert f"of('vix', returns(close)) is {change - 1:.2f}" in ahead.assumed


# Live runs.


def test_a_plain_strategy_waits_out_a_halt_live_too(tmp_path):
    class Buyer(bt.Strategy):
        def next(self):
            self.buy(size=1)

    bars = BARS[:9].copy()
    bars.iloc[5] = np.nan, np.nan, np.nan, bars["close"].iloc[4], 0
    run_files({"A": bars}, Buyer, journal=tmp_path / "run.db")
    assert read_status(tmp_path / "run.db").value == rb.backtest(Buyer, bars).final_value


def test_a_symbol_that_missed_a_row_trades_with_the_others_again(tmp_path):
    book = {"A": BARS[:20].drop(BARS.index[11]), "B": OTHER[:20].copy(), "C": BARS[:20] * 2}
    book["B"].loc[BARS.index[10], "open"] = np.nan
    kind = strategy(F.clip(20 * R, -1, 1))
    run_files(book, kind, journal=tmp_path / "run.db", fill="close")
    expected = rb.backtest(kind, book, engine="compiled", fill="close").final_value
    assert read_status(tmp_path / "run.db").value == expected


@pytest.mark.parametrize("fill", ["open", "close"])
def test_a_book_in_two_zones_has_the_days_of_its_first_symbol(fill, tmp_path):
    one, other = (random_bars(90, seed, "4h").tz_localize("UTC") for seed in (0, 1))
    book = {"A": one.tz_convert(TOKYO), "B": other.tz_convert(NEW_YORK)}
    kind, terms = strategy(R > 0), {"fill": fill, "cash_rate": 0.1, "params": {"rebalance": "D"}}
    run_files(book, kind, journal=tmp_path / "run.db", **terms)
    expected = rb.backtest(kind, book, engine="compiled", **terms).final_value
    assert read_status(tmp_path / "run.db").value == expected


def test_lines_and_their_input_go_through_a_change_of_the_clocks():
    bars, vix = (random_bars(30, seed, "D", start="2021-03-01") for seed in (0, 1))
    bars, vix, feature = bars.tz_localize(NEW_YORK), vix.tz_localize(NEW_YORK), F.of("vix", R)
    pairs = zip(lines_of(vix), lines_of(bars), strict=True)
    lines = [line for other, own in pairs for line in (other | {"symbol": "vix"}, own)]
    written = run_lines(lines, reading(feature))
    expected = feature.batch(bars, {"vix": vix})
    assert [line["signal"] for line in written[-22:]] == list(expected[-22:])


def test_a_session_of_an_input_that_comes_late_is_worked_in(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MESSAGES_WAITING", 0)  # so that the lines come one by one
    coin, vix = (random_bars(20, seed, "D") for seed in (0, 1))
    coin, vix, kind = coin.tz_localize("UTC"), vix.tz_localize(NEW_YORK), reading(F.of("vix", R))
    pairs = zip(lines_of(coin), lines_of(vix), strict=True)
    lines = [line for own, other in pairs for line in (own, other | {"symbol": "vix"})]
    source = sources.Lines(io.StringIO(text_of(lines)))
    rb.run_live(kind, source, id, journal=tmp_path / "run.db", move=None)
    expected = rb.backtest(kind, coin, inputs={"vix": vix}, engine="compiled").final_value
    assert read_status(tmp_path / "run.db").value == expected


def test_lines_that_show_their_length_late_still_give_the_backtest(tmp_path):
    bars, vix = (random_bars(30, seed, "h") for seed in (0, 1))
    kind, options = signal_strategy("input", "smooth"), {"inputs": {"vix": vix}}
    run_lines(lines_of(bars), kind, bars[:1], journal=tmp_path / "run.db", **options)
    expected = rb.backtest(kind, bars, engine="compiled", **options).final_value
    assert read_status(tmp_path / "run.db").value == expected


def test_lines_in_utc_have_the_hours_of_their_history():
    bars = random_bars(12, freq="h").tz_localize(TOKYO)
    written = run_lines(lines_of(bars[8:].tz_convert("UTC")), reading(F.hour), history=bars[:8])
    assert [line["signal"] for line in written] == [8, 9, 10, 11]


@pytest.mark.parametrize(("column", "times"), [("low", 0.1), ("high", 10), ("open", 0.1)])
def test_a_bad_tick_sets_off_no_stop(column, times, tmp_path, capsys):
    kind, bars = strategy(F.close * 0 + 1, stops=rb.Stops(loss=0.5, profit=1)), BARS.copy()
    bars.loc[bars.index[45], column] *= times
    assert {line["weight"] for line in run_lines(lines_of(bars), kind)[1:]} == {1}
    assert f"Left out the {column} of" in capsys.readouterr().err
    for count in (50, 60):  # nor does the file bring it back, as a correction
        written = run_files({"A": bars[:count]}, kind, journal=tmp_path / "run.db")
        assert {line["weight"] for line in written[1:]} == {1}
    assert read_status(tmp_path / "run.db").changes == []


def test_the_range_of_a_real_crash_is_no_bad_tick():
    closes = pd.Series([100.0, 100, 100, 10, 10], BARS.index[:5])
    bars = pd.DataFrame({"open": 100.0, "high": 100.0, "low": closes, "close": closes})
    bars.iloc[-1] = 10
    kind = strategy(F.close * 0 + 1, stops=rb.Stops(loss=0.2))
    assert run_lines(lines_of(bars), kind)[3]["orders"][0]["price"] == 80
