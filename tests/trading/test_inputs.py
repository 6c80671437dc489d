"""Strategies that read other columns, other series and the calendar."""

import json
import pickle
from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.cli.prices import Reading
from relu_bt.prices.market import Market
from relu_bt.sweeps.pickling import pack
from tests.market_data import random_bars

BARS = random_bars(300).tz_localize("Asia/Tokyo").assign(Mood=np.sin(np.arange(300)))
VIX = random_bars(280, seed=1, start="2020-01-20").tz_localize("America/New_York")


class Calm(rb.SignalStrategy):
    params = {"period": 5}

    def signal(self):
        calm = F.of("vix", F.close.mean(self.p.period) - F.close)
        return F.where(F.weekday < 4, calm + F.column("mood") + F.resampled("W", F.returns()), -1)


class Plain(bt.Strategy):
    def __init__(self):
        self.value = rb.FeatureIndicator(self.data, feature=Calm.rules().signal)

    def next(self):
        if (self.value[0] > 0) != bool(self.position):
            self.close() if self.position else self.buy(size=1)


def test_both_engines_and_a_plain_strategy_trade_on_the_batch_values():
    signal = Calm.rules().signal.batch(BARS, {"vix": VIX})
    first = BARS.index[BARS.index.get_loc("2020-01-24") + 1]  # New York's fifth close is known
    for strategy, engine in [(Calm, "cerebro"), (Calm, "compiled"), (Plain, "cerebro")]:
        result = rb.backtest(strategy, BARS, inputs={"vix": VIX}, engine=engine)
        long = (signal > 0).shift(fill_value=False)
        assert list(result.fills["time"]) == list(long.index[long != long.shift(fill_value=False)])
        assert list(result.market.bars) == ["DataFrame"]
        assert strategy is Plain or result.equity.index[0] == first


@pytest.mark.parametrize("day", ["2020-04-07", "2020-09-16"])
def test_a_later_close_of_an_input_changes_no_earlier_order_of_a_portfolio(day):
    assets = {"a": BARS, "b": BARS[40:] * 2}
    moved = VIX.mul(np.where(VIX.index >= day, 0.9, 1), axis=0)
    before, after = (rb.backtest(Calm, assets, inputs={"vix": x}).fills for x in (VIX, moved))
    until = pd.Timestamp(day, tz="Asia/Tokyo") + pd.Timedelta("1D")
    pd.testing.assert_frame_equal(before[before.time <= until], after[after.time <= until])
    assert not before.equals(after)


def test_a_sweep_and_a_walk_forward_test_read_them():
    options = {"inputs": {"vix": VIX}, "workers": 1}
    rows = rb.sweep(Calm, BARS, {"period": [3, 30]}, **options)
    start = rb.backtest(Calm, BARS, inputs={"vix": VIX}, period=30).equity.index[0]
    for row in rows.itertuples():
        alone = rb.backtest(Calm, BARS, inputs={"vix": VIX}, period=row.period, start=start)
        assert row.final_value == alone.final_value
    assert len(rb.walk_forward(Calm, BARS, {"period": [3, 30]}, train=100, **options).windows) > 2


def test_the_command_reads_them_from_files(cli, tmp_path):
    BARS.tz_localize(None).to_csv(tmp_path / "bars.csv")
    VIX.tz_localize(None).to_csv(tmp_path / "vix.csv")
    flags = tmp_path / "bars.csv", "--strategy", f"{__file__}:Calm", "--json"
    given = "--input", f"vix={tmp_path / 'vix.csv'}"
    found = json.loads(cli("backtest", *flags, *given).out)
    bars, inputs = rb.read_bars(tmp_path / "bars.csv"), {"vix": VIX.tz_localize(None)}
    assert found["final_value"] == pytest.approx(rb.backtest(Calm, bars, inputs=inputs).final_value)
    assert F.column("mood").batch(bars).iloc[1] == pytest.approx(np.sin(1))
    assert "mood stays at its last value" in found["next_bar"]["assumed"]
    assert json.loads(cli("bounds", *flags, *given).out) == {
        "format": found["format"],
        "version": found["version"],
        **found["next_bar"],
    }
    assert "--input vix=FILE" in cli("backtest", *flags).err


def test_data_that_is_absent_or_over_is_named(capsys):
    with pytest.raises(rb.InputError, match="no column 'mood'"):
        rb.backtest(Calm, BARS.drop(columns="Mood"), inputs={"vix": VIX})
    with pytest.raises(rb.InputError, match="vix starts on 2020-01-20, after"):
        rb.backtest(Calm, BARS[:9], inputs={"vix": VIX})
    with pytest.raises(rb.InputError, match="never has all the data"):
        rb.backtest(Calm, BARS, inputs={"vix": VIX}, period=290)
    rb.backtest(Calm, BARS, inputs={"vix": VIX[:100]})
    assert "The input vix ends on 2020-06-05" in capsys.readouterr().err


def test_a_model_is_trained_on_them_saved_traded_and_shown(tmp_path):
    features = [
        F.of("vix", F.returns()),
        F.column("mood"),
        F.weekday,
        F.resampled("W", F.returns()),
    ]
    inputs = {"vix": VIX}
    rb.train(BARS, features, layers=[4], inputs=inputs).save(tmp_path / "model.onnx")
    result = rb.backtest("model", BARS, model=tmp_path / "model.onnx", inputs=inputs)
    assert len(result.fills)
    assert "of('vix', returns(close)) stays at its last value" in result.next_bar.assumed
    rb.write_report(result, tmp_path / "page.html")


def test_they_reach_the_workers_of_a_sweep():
    market = replace(Market.of(BARS), inputs={"vix": VIX})
    pd.testing.assert_frame_equal(pickle.loads(pack(market)).inputs["vix"], VIX)


def test_the_next_orders_of_a_plain_strategy_read_them():
    class Fearful(bt.Strategy):
        def __init__(self):
            self.vix = rb.FeatureIndicator(self.data, feature=F.of("vix", F.close))

        def next(self):
            if self.vix[0] > 0:
                self.buy(size=1)

    table = rb.next_orders(Fearful, BARS, inputs={"vix": VIX})
    assert set(table["side"]) == {"buy"}


@pytest.mark.parametrize("shared", [True, False])
def test_a_second_file_can_be_adjusted_or_not_on_its_own(shared):
    def adjusted(text):
        return Reading(adjusted=shared).other(lambda reading, source: reading.adjusted, text)

    assert adjusted("vix.csv --adjusted") is True
    assert adjusted("vix.csv --unadjusted") is False
    assert adjusted("vix.csv --day-first") is shared


def hourly(zone):
    return random_bars(24 * 45, freq="h", start="2023-02-20").tz_localize("UTC").tz_convert(zone)


def days_of(hours, **edges):
    return hours.resample("24h" if edges else "D", **edges).agg({"close": "last"}).dropna()


def seen_by(bars, other):
    """The input's close on each bar: in batch, which a stream must equal."""
    feature, inputs = F.of("x", F.close), {"x": other}
    values = feature.batch(bars, inputs=inputs)
    stream = feature.stream(inputs=inputs)
    stream.prime(bars[:30])
    rows = bars[30:].assign(time=bars.index[30:]).to_dict("records")
    np.testing.assert_array_equal([stream.update(row)[0] for row in rows], values[30:])
    return values


def assert_none_is_early(values, hours, closes, latest):
    """Each value is the close of an hour that ended by the bar's close, at best `latest` before."""
    ends = pd.Series(hours.index + pd.Timedelta("1h"), hours.close.to_numpy())
    known = values.notna().to_numpy()
    ages = closes[known] - pd.DatetimeIndex(ends[values[known]])
    assert known.sum() > len(values) * 0.9
    assert pd.Timedelta(0) <= ages.min() <= pd.Timedelta(latest)


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Tokyo", "Europe/London"])
@pytest.mark.parametrize("zoned", ["both", "the hours", "neither"])
def test_intraday_bars_see_a_daily_close_only_when_its_day_is_over(zone, zoned):
    hours = hourly(zone)
    days = days_of(hours).tz_localize(None) if zoned != "both" else days_of(hours)
    hours = hours.tz_localize(None) if zoned == "neither" else hours
    # A plain date also waits for UTC's midnight.
    latest = "9h" if zoned == "the hours" and zone == "Asia/Tokyo" else "0h"
    assert_none_is_early(seen_by(hours, days), hours, hours.index + pd.Timedelta("1h"), latest)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_days_of_utc_that_are_shown_in_another_zone_last_from_their_stamps(zone):
    days = days_of(hourly("UTC")).tz_convert(zone)
    hours = hourly(zone)
    assert_none_is_early(seen_by(hours, days), hours, hours.index + pd.Timedelta("1h"), "0h")
    pd.testing.assert_series_equal(seen_by(days, days), days.close, check_names=False)


def test_a_currencys_day_that_starts_in_the_evening_ends_on_the_next():
    hours = hourly("UTC").tz_localize(None)
    days = days_of(hours, offset="17h")
    days = days[~days.index.day_of_week.isin([4, 5])]
    stock = hours[hours.index.day_of_week < 5].at_time("16:00")
    closes = stock.index + pd.Timedelta("1h")
    assert_none_is_early(
        seen_by(stock.set_axis(stock.index.normalize()), days), hours, closes, "0h"
    )


@pytest.mark.parametrize("lacking", ["an input", "the prices"])
def test_times_of_day_without_a_zone_are_not_set_against_those_with_one(lacking):
    pair = hourly("America/New_York"), hourly("UTC").tz_localize(None)
    bars, other = pair if lacking == "an input" else pair[::-1]
    feature, message = F.of("x", F.close), f"times of {lacking} have no time zone"
    with pytest.raises(rb.InputError, match=message):
        feature.batch(bars, inputs={"x": other})
    with pytest.raises(rb.InputError, match=message):
        feature.stream(inputs={"x": other}).prime(bars)


def test_an_inputs_bars_after_the_end_change_no_proof():
    class Follows(rb.SignalStrategy):
        def signal(self):
            return F.of("x", F.returns(F.close))

    tokyo, end, found = BARS["close"], "2020-06-10", set()
    changed = (tokyo.mask(tokyo.index > f"{end} 12:00", tokyo * x) for x in (0.9, 1.1))
    for other in (tokyo[:end], *changed):
        options = {"inputs": {"x": other}, "end": end}
        ahead = rb.backtest(Follows, VIX, engine="compiled", **options).next_bar
        found.add((ahead.sentence, rb.stress(Follows, VIX, move=0.02, **options).proved))
    assert len(found) == 1
