"""All series are cut from one walk, so each value tells the moment at which it came to be."""

import io

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.notes import held_notes
from tests.live.runs import text_of
from tests.market_data import random_bars
from tests.trading.stress.cases import strategy
from tests.trading.test_inputs import seen_by

NEW_YORK = "America/New_York"
TICKS = pd.date_range("2021-01-04", "2023-01-01", freq="30min", tz=NEW_YORK, inclusive="left")
TICKS = TICKS[(TICKS.day_of_week < 5) & (abs(TICKS.hour + TICKS.minute / 60 - 12.5) <= 3)]
HALF_HOURS = pd.DataFrame({"close": 1e5 + np.arange(len(TICKS))}, TICKS)  # it rises with the time


def cut(rule, **edges):
    return HALF_HOURS.resample(rule, **edges).last().dropna()


DAYS = cut("D")
AT_THE_CLOSE = DAYS.set_axis(DAYS.index + pd.Timedelta("16h")).tz_convert("UTC")
SERIES = {
    "half hours": HALF_HOURS,
    "days": DAYS,
    "days at their close in UTC": AT_THE_CLOSE,
    "weeks from Monday": cut("W-MON", label="left", closed="left"),
    "weeks from Sunday": cut("W-SUN", label="left", closed="left"),
    **{rule: cut(rule) for rule in ("W", "W-FRI", "W-SAT", "W-WED", "2W", "SMS", "MS", "ME")},
    "months, then days": pd.concat([cut("MS")[:"2021"], DAYS["2022":]]),
}
# Their stamps are alike, so nothing tells them apart.
SUNDAYS = {"W", "W-SAT", "W-WED", "2W", "SMS", "weeks from Sunday"}


@pytest.mark.parametrize("own", [x for x in SERIES if x != "months, then days"])
@pytest.mark.parametrize("other", SERIES)
def test_no_bar_sees_a_later_price_than_its_own_close(own, other):
    bars = SERIES[own]
    seen = F.of("x", F.close).batch(bars, inputs={"x": SERIES[other]})
    assert seen.notna().mean() > 0.8
    if own == other:
        assert (seen == bars.close).all()
    elif not {own, other} <= SUNDAYS:
        assert not (seen > bars.close)[:"2022-12-14"].any()  # the last half month is cut short


@pytest.mark.parametrize("own", ["W", "W-FRI", "weeks from Monday", "days at their close in UTC"])
def test_a_bar_sees_the_prices_up_to_its_close_also_in_a_stream(own):
    assert (seen_by(SERIES[own], HALF_HOURS) == SERIES[own].close).all()


def at_their_ends(bars, length):
    return bars.shift(freq=length)


def test_bars_stamped_at_their_ends_are_refused_beside_others_until_they_are_read_so(cli, tmp_path):
    bars, feature = HALF_HOURS[:200].tz_localize(None), F.of("x", F.close)
    ends = at_their_ends(bars, "30min")
    with pytest.raises(rb.InputError, match=r"from 10:00 to 16:00.*--end-stamps"):
        feature.batch(ends, inputs={"x": bars})
    with pytest.raises(rb.InputError, match=r"times of b run from 10:00.*a bar of a"):
        rb.backtest(strategy(allocation=F.normalized(F.close)), {"a": bars, "b": ends})
    assert (feature.batch(ends, inputs={"x": ends}) == ends.close).all()
    assert rb.read_bars(ends, end_stamps=True).index.equals(bars.index)
    ends.to_csv(tmp_path / "ends.csv")
    assert "moved each stamp 30m back" in cli("risk", tmp_path / "ends.csv", "--end-stamps").err


def test_minutes_from_one_past_the_open_are_refused_beside_a_coin():
    coin = random_bars(10 * 1440, freq="min", volatility=1e-4)
    stock = coin.between_time("09:30", "15:59")
    F.of("x", F.close).batch(stock, inputs={"x": coin})
    with pytest.raises(rb.InputError, match="from 09:31 to 16:00"):
        F.of("x", F.close).batch(at_their_ends(stock, "1min"), inputs={"x": coin})


def test_the_traded_close_knows_of_no_later_split():
    bars = random_bars(60)
    traded = bars.close / np.where(np.arange(60) < 40, 1, 4)
    file = pd.DataFrame({"Close": traded, "Adj Close": bars.close / 4, "eps": traded / 20})
    fair = F.column("eps") / F.column("traded close")
    np.testing.assert_allclose(fair.batch(rb.read_bars(file)), 0.05)
    pd.testing.assert_series_equal(
        F.column("traded close").batch(rb.read_bars(bars, extra="traded close")),
        rb.read_bars(bars).close,
        check_names=False,
    )
    for yields, is_noted in ((fair, False), (F.column("eps") / F.close, True)):
        with held_notes() as notes:
            result = rb.backtest(strategy(yields > 0.06), file)
        assert any("traded close" in each for each in notes) == is_noted
        assert result.fills.empty != is_noted


@pytest.mark.parametrize(("sample", "is_noted"), [("sp500", True), ("nasdaq", False)])
def test_opens_that_repeat_the_close_are_noted_where_stops_rely_on_them(sample, is_noted):
    with held_notes() as notes:
        rb.backtest("channel-breakout", rb.sample(sample), engine="compiled")
    assert any("stops fill too well" in each for each in notes) == is_noted


@pytest.mark.parametrize(("start", "is_noted"), [(None, True), ("2020-03-03", False)])
def test_a_plain_strategy_is_told_that_it_trades_its_models_training_bars(start, is_noted):
    net = rb.Network([np.ones((1, 1))], [np.zeros(1)])
    forecast = net.with_features([F.returns(F.close)], trained_until="2020-03-02").forecast

    class Plain(bt.Strategy):
        def __init__(self):
            self.forecast = rb.FeatureIndicator(self.data, feature=forecast)

    with held_notes() as notes:
        rb.backtest(Plain, random_bars(80), start=start)
    assert any("trained on, up to 2020-03-02" in each for each in notes) == is_noted


@pytest.mark.parametrize("zone", [NEW_YORK, "Asia/Tokyo", "UTC"])
def test_plain_dates_see_a_zoned_input_by_date(zone):
    days = DAYS.tz_localize(None)
    assert (seen_by(days, days.tz_localize(zone)) == days.close).all()


def test_each_command_refuses_end_stamps_and_takes_its_own_advice(cli, tmp_path):
    bars, (a, b) = HALF_HOURS[:200].tz_localize(None), (tmp_path / x for x in ("a.csv", "b.csv"))
    at_their_ends(bars, "30min").to_csv(a)
    bars.to_csv(b)
    (tmp_path / "s.py").write_text(
        "import relu_bt as rb\nfrom relu_bt import features as F\n"
        "class S(rb.SignalStrategy):\n    def signal(self): return F.of('x', F.close) - F.close\n"
    )
    reads = "--strategy", tmp_path / "s.py", "--input", f"x={b}"
    ranks = b, "--strategy", "leaders", "--set", "period=5"
    for command, *rest in (("backtest", *reads), ("live", *reads), ("backtest", *ranks)):
        assert "--end-stamps" in cli(command, a, *rest).err
        assert cli(command, f"{a} --end-stamps", *rest).code == 0


def test_lines_go_on_where_an_inputs_file_ends():
    bars, kind = DAYS[:20].tz_localize(None), strategy(F.of("x", F.close.mean(3)) > 0)
    other, written = bars * 0 + 5, []
    lines = [
        {"time": time.isoformat(), "symbol": symbol, "close": close}
        for time in bars.index[-3:]
        for symbol, close in (("x", -4), ("A", 1e5))
    ]
    feed = rb.LinesFeed(dataname=io.StringIO(text_of(lines)), history=bars[:-3])
    rb.run_live(kind, feed, written.append, inputs={"x": other[:-3]}, move=None)
    assert [each.weight for each in written] == [1, 0, 0]
