"""No order, mark or comparison reads a later price, and every asset gets its turn."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import relu_bt as rb
from relu_bt import features as F
from relu_bt_strategies.leaders import Leaders
from tests.market_data import bars_of, random_bars
from tests.sweeps.plain import AboveAverage
from tests.trading.ledger import Scripted

engines = pytest.mark.parametrize("engine", ["cerebro", "compiled"])
PRICES = ["open", "high", "low", "close"]
# The true hours of some exchanges, in local time.
HOURS = {
    "Asia/Tokyo": ("9h", "15h"),
    "Asia/Hong_Kong": ("9h30min", "16h"),
    "Europe/London": ("8h", "16h30min"),
    "America/New_York": ("9h30min", "16h"),
    "America/Chicago": ("8h30min", "15h"),
    "UTC": ("0h", "24h"),
}


class Swinging(rb.SignalStrategy):
    params = {"exits": None}

    def signal(self):
        return F.returns(F.close).mean(2)

    def weight(self, signal):
        return F.clip(0.5 + 40 * signal, -1, 1)

    def stops(self):
        return self.p.exits


class Long(rb.SignalStrategy):
    params = {"warm_up": 0}

    def signal(self):
        return F.close.lag(self.p.warm_up)


def random_portfolio(rng):
    """Bars by name, and the true moments of their opens and closes."""
    assets, moments, daily = {}, {}, rng.random() < 0.6
    closes_only = rng.random(4) < 0.3 if daily else np.full(4, rng.random() < 0.3)
    for name, only in zip("ABCD", closes_only, strict=True):
        zone = rng.choice(list(HOURS))
        freq = "h" if not daily else "D" if zone == "UTC" else "B"
        bars = random_bars(40, rng.integers(2**32), freq)[rng.random(40) < 0.9]
        if daily:
            bars, hours = bars.tz_localize(zone), HOURS[zone]
        else:
            bars, hours = bars.shift(rng.choice([0, 7, 1800]), "s").tz_localize("UTC"), ("0h", "1h")
        bars = bars.iloc[rng.choice([0, 8]) :]
        opens, closes = (bars.index + pd.Timedelta(hour) for hour in hours)
        assets[name] = bars.assign(open=np.nan, high=np.nan, low=np.nan) if only else bars
        moments[name] = pd.DataFrame({"open": closes if only else opens, "close": closes})
    return assets, moments, daily


def orders_until(result, assets, moments, now):
    """A fill's time names its row, whose date or hour is that of the asset's own bar."""
    made = []
    for fill in result.fills.itertuples():
        asset = list(assets).index(fill.asset)
        bar = result.market.timeline.rows[asset].searchsorted(
            result.market.times.get_loc(fill.time)
        )
        at_open = fill.reason in ("signal", "new shares")
        if moments[fill.asset]["open" if at_open else "close"][bar] <= now:
            made.append((fill.time, fill.asset, fill.size, fill.price))
    return made


@engines
def test_no_later_price_changes_an_earlier_order(engine):
    compared = 0
    for seed in range(12 if engine == "cerebro" else 60):
        rng = np.random.default_rng(seed)
        assets, moments, daily = random_portfolio(rng)
        options = {"engine": engine, "exits": rb.Stops(0.02) if daily and seed % 2 else None}
        now = rng.choice(list(moments.values())[rng.integers(4)]["open"][10:-3].tolist())
        changed = {name: bars.copy() for name, bars in assets.items()}
        for name, bars in changed.items():
            opens, closes = (np.array(moments[name][side] > now) for side in ("open", "close"))
            bars.loc[opens, "open"] *= rng.uniform(0.95, 1.05, opens.sum())
            bars.loc[closes, "close"] *= rng.uniform(0.95, 1.05, closes.sum())
            ends = bars.loc[closes, ["open", "close"]]
            bars.loc[closes, "high"] = ends.max(axis=1, skipna=False) * 1.01
            bars.loc[closes, "low"] = ends.min(axis=1, skipna=False) * 0.99
        before, after = (
            orders_until(rb.backtest(Swinging, each, **options), assets, moments, now)
            for each in (assets, changed)
        )
        assert before == after, seed
        compared += len(before)
    assert compared > 400


@engines
def test_a_close_only_asset_does_not_size_that_mornings_order(engine):
    nasdaq, oil = (rb.sample(name)["2008-06":"2008-10"] for name in ("nasdaq", "wti"))
    dearer = oil.copy()
    dearer.loc["2008-10-15", "close"] *= 1.2

    class Restless(Swinging):
        def weight(self, signal):
            return 0.5 + signal

    runs = (rb.backtest(Restless, {"n": nasdaq, "oil": x}, engine=engine) for x in (oil, dearer))
    one, other = (run.fills.set_index(["time", "asset"])["size"]["2008-10-15"] for run in runs)
    assert one["n"] == other["n"]
    assert one["oil"] != other["oil"]


@engines
def test_new_york_and_chicago_are_as_without_zones(engine):
    a, b = random_bars(300, 1), random_bars(300, 2)
    zoned = {"a": a.tz_localize("America/New_York"), "b": b.tz_localize("America/Chicago")}
    one, other = (rb.backtest(Swinging, x, engine=engine) for x in ({"a": a, "b": b}, zoned))
    assert one.equity.tolist() == other.equity.tolist()
    assert one.metrics["annual_return"] == other.metrics["annual_return"]


@pytest.mark.parametrize(
    ("strategy", "other", "options", "cause"),
    [
        (Swinging, random_bars(50, freq="4h"), {}, "one length"),
        (AboveAverage, random_bars(50, freq="h").shift(30, "min"), {}, "still open"),
        (
            Swinging,
            random_bars(50, freq="h").shift(30, "min"),
            {"exits": rb.Stops(0.1)},
            "still open",
        ),
    ],
)
def test_bars_that_overlap_are_refused_where_that_would_look_ahead(strategy, other, options, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.backtest(strategy, {"a": random_bars(50, freq="h"), "b": other}, **options)


def test_stamps_that_differ_by_seconds_share_a_row():
    bars = random_bars(200, freq="h")
    assets = {str(i): bars.shift(i, "s") for i in range(60)}
    result = rb.backtest(Long, assets, engine="compiled", commission=0)
    assert list(result.equity.index) == list(bars.index)
    assert result.final_value == pytest.approx(100_000 * bars.close.iloc[-1] / bars.open.iloc[1])


class Above(rb.SignalStrategy):
    def signal(self):
        return F.close - 95


class PlainAbove(bt.Strategy):
    def next(self):
        if not self.broker.get_orders_open():
            self.order_target_size(target=10 * (self.data.close[0] > 95))


@pytest.mark.parametrize(
    ("strategy", "engine"), [(Above, "cerebro"), (Above, "compiled"), (PlainAbove, "cerebro")]
)
def test_nothing_trades_during_a_halt(strategy, engine):
    opens, volumes = [100, 100, 100, 0, 0, 50, 50], [1, 1, 1, 0, 0, 1, 1.0]
    bars = bars_of([100, 100, 90, 90, 90, 50, 50], opens, volumes)
    result = rb.backtest(strategy, bars, cash=1000, commission=0, engine=engine)
    assert (result.fills.price.tolist(), result.final_value) == ([100, 50], 500)


class PlainShort(bt.Strategy):
    def nextstart(self):
        self.sell(size=10)


@pytest.mark.parametrize(
    ("strategy", "engine"), [(Scripted, "cerebro"), (Scripted, "compiled"), (PlainShort, "cerebro")]
)
def test_an_account_goes_bust_at_an_open(strategy, engine):
    bars = bars_of([100, 100, 120, 90], [100, 100, 250, 120], volume=9.0)
    result = rb.backtest(strategy, bars, cash=1000, commission=0, engine=engine)
    assert (result.bust_at, result.final_value) == (bars.index[2], -500)
    assert result.profits.sum().item() == result.trades.profit.item() == -1500


def test_a_split_after_the_end_changes_nothing(tmp_path):
    bars = rb.sample("nasdaq")["2016":]
    table = bars.assign(adj_close=bars.close / 20)
    table.loc["2018-06":, PRICES] /= 20
    table.to_csv(tmp_path / "whole.csv")
    table[:"2017"].to_csv(tmp_path / "cut.csv")
    whole = rb.backtest("gain-loss", tmp_path / "whole.csv", end="2017", lot=1, engine="compiled")
    cut = rb.backtest("gain-loss", tmp_path / "cut.csv", lot=1, engine="compiled")
    assert whole.equity.equals(cut.equity)


@engines
def test_always_long_ties_with_buy_and_hold(engine):
    result = rb.backtest(Long, rb.sample("nasdaq")["2000-03-10":"2003"], warm_up=250, engine=engine)
    assert result.final_value == result.benchmark["final_value"]
    assert result.metrics["annual_return"] == result.benchmark["annual_return"]


@pytest.mark.parametrize("start", [None, "2001-01-02"])
def test_a_plain_strategy_warms_up_before_its_benchmark_starts(start):
    class Holding(AboveAverage):
        def nextstart(self):
            self.buy()

    bars = rb.sample("nasdaq")[:700]
    result = rb.backtest(Holding, bars, period=200, start=start)
    first = bars.index.get_loc(start) if start else 199
    assert (result.equity.index[0], result.fills.time[0]) == tuple(bars.index[first : first + 2])


@engines
def test_each_listing_gets_its_share(engine):
    assets = {str(i): random_bars(120, i)[max(0, 10 * (i - 12)) :] for i in range(20)}
    result = rb.backtest(Long, assets, engine=engine)
    day = assets["19"].index[1]
    values = result.positions.loc[day] * [bars.open[day] for bars in assets.values()]
    assert_allclose(values / values.sum(), 1 / 20, rtol=0.005)
    assert result.listings.asset.tolist() == [str(i) for i in range(13, 20)]
    assert result.shortfalls.empty


def test_many_late_listings_finish():
    bars = rb.sample("nasdaq")["2009-03":"2014"]
    late = bars["2014":].assign(**{name: bars[name] / 37 for name in PRICES})
    assets = {f"{kind}{i}": x for kind, x in (("old", bars), ("new", late)) for i in range(100)}
    result = rb.backtest("gain-loss", assets, engine="compiled")
    assert (result.fills["size"].abs() * result.fills.price).min() > 1e-6


class PlainBoth(bt.Strategy):
    def nextstart(self):
        for data in self.datas:
            self.buy(data, size=50)


@pytest.mark.parametrize(
    ("strategy", "engine", "final"),
    [(Long, "cerebro", 550), (Long, "compiled", 550), (PlainBoth, "cerebro", 850)],
)
def test_a_delisted_asset_is_sold_at_its_last_close(strategy, engine, final):
    assets = {"stays": bars_of([10, 10, 10, 10, 5, 5]), "ends": bars_of([10, 10, 12])}
    result = rb.backtest(strategy, assets, cash=1000, commission=0, engine=engine)
    assert result.final_value == pytest.approx(final)
    assert result.listings.to_numpy().tolist() == [[assets["ends"].index[-1], "ends", "delisted"]]


@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("kind", [bt.Order.Market, bt.Order.Limit])
def test_orders_for_a_delisted_asset_are_rejected(fill, kind):
    class Insists(bt.Strategy):
        def next(self):
            if not self.getposition(self.data1):
                self.buy(self.data1, size=2, exectype=kind, price=20)

    assets = {"stays": bars_of([10] * 7), "ends": bars_of([10, 10, 12])}
    result = rb.backtest(Insists, assets, fill=fill)
    assert result.fills.reason.tolist() == ["signal", "delisted"]
    assert result.rejections.reason.tolist() == ["delisted"] * 3


def test_with_shares_the_run_covers_the_bars_that_all_have():
    assets = {"a": random_bars(100)[:80], "b": random_bars(100, 1)[20:]}
    result = rb.backtest(Long, assets, shares={"a": 0.6, "b": 0.4}, engine="compiled")
    assert list(result.equity.index) == list(assets["a"].index[20:])


@engines
def test_sixty_forty_stays_sixty_forty(engine):
    assets = {"a": random_bars(130), "b": random_bars(130, 1)}
    options = {"shares": {"a": 0.6, "b": 0.4}, "rebalance": "M", "commission": 0}
    result = rb.backtest(Long, assets, engine=engine, **options)
    days = pd.bdate_range("2020-02-01", periods=5, freq="BMS")
    assert list(result.fills.time.unique()) == list(days)
    values = result.positions.loc[days] * pd.DataFrame({x: assets[x].open[days] for x in assets})
    assert_allclose(values.a / values.sum(axis=1), 0.6)


@engines
def test_a_purchase_that_lacks_the_cash_is_reported_and_finished_later(engine):
    rich = bars_of([10, 10, 1000, 1000, 1000, 1000], volume=[11, 11, 11, 10, 10, 10.0])
    poor = bars_of([10] * 6, volume=[10, 10, 11, 11, 11, 11.0])
    result = rb.backtest(Scripted, {"rich": rich, "poor": poor}, commission=0, engine=engine)
    assert result.shortfalls.reason.tolist() == ["not enough cash"]
    assert result.positions.poor.iloc[-1] * 10 == pytest.approx(result.final_value / 2)


@pytest.mark.parametrize("strategy", ["gain-loss", AboveAverage])
def test_an_asset_that_is_not_yet_listed_stops_nothing(strategy):
    assets = {"old": random_bars(400), "new": random_bars(400, 1)[207:]}
    grid = {"period": [5, 10]}
    walked = rb.walk_forward(strategy, assets, grid, train=150, test=60)
    assert walked.windows.in_sample.notna().all()
    profit = walked.out_of_sample.profits.sum().sum()
    assert profit == pytest.approx(walked.metrics["final_value"] - 100_000)
    for end in assets["old"].index[[100, 209]]:
        assert rb.sweep(strategy, assets, grid, end=end).error.isna().all()


def test_models_trained_until_different_dates_are_swept_on_the_same_bars():
    bars, network = random_bars(300), rb.Network([[[1.0]]], [[0.0]])
    models = [network.with_features([F.returns()], trained_until=bars.index[i]) for i in (50, 200)]
    assert rb.sweep("model", bars, {"model": models}).final_value.nunique() == 1


def test_a_ranked_universe_holds_what_pandas_ranks_best():
    assets = {f"s{i}": random_bars(260, i)[20 * (i == 3) : 260 - 90 * (i == 5)] for i in range(8)}
    options = {"period": 30, "top": 3, "commission": 0}
    reference, result = (
        rb.backtest(Leaders, assets, engine=e, **options) for e in ("cerebro", "compiled")
    )
    assert_allclose(reference.equity, result.equity, rtol=1e-11)
    closes, opens = (
        pd.DataFrame({k: x[side] for k, x in assets.items()}) for side in ("close", "open")
    )
    r = closes / closes.shift() - 1
    sortino = r.rolling(30).mean() / (r.clip(upper=0) ** 2).rolling(30).mean() ** 0.5
    days = result.fills.time[result.fills.reason == "signal"].unique()
    assert len(days) == 10
    weights = (result.positions * opens).loc[days].fillna(0)
    chosen = sortino.rank(axis=1, ascending=False).shift().loc[days] <= 3
    assert_allclose(weights.div(weights.sum(axis=1), axis=0), chosen / 3, atol=1e-9)

    cerebro = bt.Cerebro(stdstats=False)
    for name, bars in assets.items():
        cerebro.adddata(bt.feeds.PandasData(dataname=bars), name=name)
    cerebro.broker.setcash(100_000)
    cerebro.addstrategy(Leaders, period=30, top=3)
    cerebro.run()
    assert cerebro.broker.getvalue() == pytest.approx(result.final_value, rel=1e-10)


def value_in_own_cerebro(strategy, assets, **params):
    cerebro = bt.Cerebro(stdstats=False)
    for name, bars in assets.items():
        cerebro.adddata(bt.feeds.PandasData(dataname=bars), name=name)
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(0.0005)
    cerebro.addstrategy(strategy, **params)
    cerebro.run()
    return cerebro.broker.getvalue()


@pytest.mark.parametrize(
    ("strategy", "params"), [(Leaders, {"period": 5}), (Swinging, {"exits": rb.Stops(loss=0.01)})]
)
def test_your_own_cerebro_does_not_trade_new_yorks_open_on_londons_close(strategy, params):
    london, new_york = random_bars(60), random_bars(60, seed=1)
    zoned = {
        "london": london.tz_localize("Europe/London"),
        "new_york": new_york.tz_localize("America/New_York"),
    }
    with pytest.raises(rb.InputError, match="new_york trades while a bar of london is still open"):
        value_in_own_cerebro(strategy, zoned, **params)

    # Holidays are no overlap, even where a feed's first gap is a long weekend.
    plain = {"london": london[2:].drop(london.index[4:6]), "new_york": new_york}
    assert value_in_own_cerebro(strategy, plain, **params) != 100_000


def test_a_pandas_feed_keeps_the_calendar_of_its_frames_zone():
    class Mondays(rb.SignalStrategy):
        def signal(self):
            return F.weekday < 1

    tokyo = {"tokyo": random_bars(70).tz_localize("Asia/Tokyo")}
    for strategy, params in ((Mondays, {}), (Swinging, {"rebalance": "W"})):
        local = {"tokyo": tokyo["tokyo"].tz_localize(None)}
        expected = value_in_own_cerebro(strategy, local, **params)
        assert value_in_own_cerebro(strategy, tokyo, **params) == expected != 100_000
