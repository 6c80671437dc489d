"""Markets whose weeks differ."""

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from tests.market_data import random_bars


class Half(rb.SignalStrategy):
    def signal(self):
        return F.returns(F.close)

    def weight(self, signal):
        return F.where(signal, 0.8, 0.3)


def on_days(week, seed=0):
    days = pd.bdate_range("2021-01-01", "2021-05-20", freq="C", weekmask=week, name="time")
    return random_bars(len(days), seed).set_axis(days)


@pytest.mark.parametrize(("period", "day"), [("W", 0), ("W-SAT", 6), ("W-THU", 6), ("W-MON", 1)])
def test_a_week_ends_on_the_day_that_it_names(period, day):
    bars = on_days("1111001")
    for engine in ("compiled", "cerebro"):
        fills = rb.backtest(Half, bars, rebalance=period, engine=engine).fills
        assert set(fills["time"].dt.day_of_week) == {day}

    weeks = bars.index.to_period(period)
    expected = bars.close.groupby(weeks).last().shift().reindex(weeks)
    np.testing.assert_array_equal(F.resampled(period, F.close).batch(bars), expected)


def test_only_a_week_that_splits_sunday_from_its_others_is_noted(monkeypatch):
    said = []
    monkeypatch.setattr("relu_bt.features.schedule.note_once", said.append)
    for week, period in (("1111111", "W"), ("1111100", "W"), ("1111001", "W-SAT")):
        rb.backtest(Half, on_days(week), rebalance=period, engine="compiled")
    assert not said
    rb.backtest(Half, on_days("1111001"), rebalance="W", engine="compiled")
    assert "write W-SAT" in said[0]


@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize(("period", "week"), [("W", 15), ("M", 16), ("M", 17)])
def test_a_stock_beside_a_coin_is_told_its_own_next_trade(fill, period, week):
    """From each day of a week, its next close is followed by a trade just when it says so."""
    book = {"stock": on_days("1111100"), "coin": on_days("1111111", 1)}
    options = {"rebalance": period, "fill": fill, "engine": "compiled"}
    fills = rb.backtest(Half, book, **options).fills.query("asset == 'stock'")["time"]
    for today in pd.date_range(pd.Timestamp.fromisocalendar(2021, week, 1), periods=7):
        coming = book["stock"].index[book["stock"].index > today]
        orders = rb.backtest(Half, book, end=today.date(), **options).next_bar.orders
        trades = (orders.loc[["stock"], "side"] != "").any()
        assert trades == (coming[0 if fill == "close" else 1] in set(fills)), today
