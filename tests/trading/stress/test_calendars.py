"""In a book, each asset's coming bars keep to its own days."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from tests.trading.stress.cases import prices, strategy

HOLD = strategy(F.close * 0 + 1)


class BuysAll(bt.Strategy):
    def nextstart(self):
        for data in self.datas:
            self.order_target_percent(data, 0.4)


def book(end="2021-06-04", **weeks):
    """To a Friday."""
    weeks = weeks or {"stock": "1111100", "coin": "1111111"}
    found = {}
    for seed, (name, week) in enumerate(weeks.items()):
        days = pd.bdate_range("2020-06-01", end, freq="C", weekmask=week, name="time")
        found[name] = prices(seed, len(days)).set_axis(days)
    return found


def days_of(result):
    return {name: " ".join(bars.index.strftime("%a")) for name, bars in result.path.items()}


def test_each_asset_has_bars_on_its_own_days():
    bars = book("2021-06-03", newyork="1111100", riyadh="1111001")
    found = rb.stress(HOLD, bars, move=0.03, horizon=4)
    assert days_of(found) == {"newyork": "Fri Mon Tue", "riyadh": "Sun Mon Tue"}
    assert found.buy_and_hold == pytest.approx(1 - 0.97**3)
    assert "while its market is closed" in found.assumed


def test_a_holiday_or_a_new_listing_is_no_calendar():
    bars = book(old="1111100", new="1111100")
    bars = {"old": bars["old"].drop(pd.Timestamp("2021-05-31")), "new": bars["new"][-3:]}
    found = rb.stress(HOLD, bars, move=0.03, horizon=2)
    assert days_of(found) == {"old": "Mon Tue", "new": "Mon Tue"}


def test_over_a_weekend_only_the_coin_can_lose():
    bars = book()
    held = rb.backtest(HOLD, bars, engine="compiled").positions["coin"].iloc[-1]
    found = rb.stress(HOLD, bars, move=0.03, horizon=2)
    worst = held * bars["coin"].close.iloc[-1] * (1 - 0.97**2)
    assert found.attained_amount == pytest.approx(worst)
    assert worst <= found.proved_amount < 1.01 * worst

    closes = bars["coin"].close
    weekends = (closes / closes.shift(2) - 1)[closes.index.day_of_week == 6]
    assert found.bootstrap == pytest.approx(-weekends.min() * worst / (1 - 0.97**2) / found.value)


def test_a_stocks_monday_follows_its_friday():
    tuesdays = strategy((F.weekday == 0) & (F.weekday.lag() == 4))
    found = rb.stress(tuesdays, book(), move=0.03, horizon=4, commission=0)
    assert found.attained == pytest.approx(0.03 / 2)
    assert found.attained <= found.proved < 1.01 * found.attained


@pytest.mark.parametrize("last", ["2021-03-07", "2021-03-10", "2021-03-11"])
def test_a_replay_loses_no_move_to_a_closed_market(last):
    bars = book()
    found = rb.stress(HOLD, bars, replay=("2021-03-03", last))
    for name, path in found.path.items():
        past = bars[name].close
        growth = past[:last].iloc[-1] / past["2021-03-02"]
        assert path.close.iloc[-1] / past.iloc[-1] == pytest.approx(growth)
    assert np.all(found.path["stock"].index.day_of_week < 5)


@pytest.mark.parametrize("missing", [2, 5, 9])
@pytest.mark.parametrize("kind", [HOLD, BuysAll])
def test_an_asset_on_a_long_holiday_or_in_a_stale_file_is_still_at_risk(kind, missing):
    bars = book(newyork="1111100", tokyo="1111100")
    bars["tokyo"] = bars["tokyo"][:-missing]
    found = rb.stress(kind, bars, move={"newyork": 0.0, "tokyo": 0.1}, horizon=2, commission=0)
    assert days_of(found) == {"newyork": "Mon Tue", "tokyo": "Mon Tue"}
    assert "the latest bars of tokyo are missing, but more come" in found.assumed

    later = {name: pd.concat([bars[name], found.path[name]]) for name in bars}
    run = rb.backtest(kind, later, commission=0)
    held = run.positions["tokyo"].iloc[-1] * bars["tokyo"].close.iloc[-1]
    assert held > 10_000
    assert found.attained_amount == pytest.approx(held * (1 - 0.9**2))
    assert found.proved is None or found.attained <= found.proved


def test_a_stock_beside_a_coin_is_still_held_on_easter_monday():
    bars = book("2021-04-05")
    result = rb.backtest(HOLD, bars | {"stock": bars["stock"][:"2021-04-01"]})
    assert result.listings.empty
    assert result.positions["stock"].iloc[-1] == result.positions["stock"].iloc[-30] > 0


def test_an_absence_that_would_count_as_delisting_is_refused():
    bars = {name: each["2021-05-17":] for name, each in book().items()}
    with pytest.raises(rb.InputError, match="stock will have had no bar for so long"):
        rb.stress(HOLD, bars | {"stock": bars["stock"][:-1]}, move=0.03, horizon=2)


def test_month_ends_go_on_as_month_ends():
    bars = prices(0).set_axis(pd.date_range(end="2016-02-29", periods=40, freq="ME", name="time"))
    found = rb.stress(strategy(F.month == 3), bars, move=0.1, horizon=3, commission=0)
    assert list(found.path.index) == list(pd.date_range("2016-03-31", periods=3, freq="ME"))
    assert found.attained == pytest.approx(0.1)
    assert "up to 2016-05-31" in found.assumed


def test_an_asset_that_is_back_from_a_halt_trades_every_day():
    bars = book(steady="1111100", halted="1111100")
    bars["halted"] = bars["halted"].drop(bars["halted"]["2021-04-28":"2021-06-03"].index)
    found = rb.stress(HOLD, bars, move=0.03, horizon=3)
    assert days_of(found) == dict.fromkeys(bars, "Mon Tue Wed")


@pytest.mark.parametrize("today", ["2024-03-08", "2024-03-13", "2024-03-28", "2024-11-01"])
def test_each_exchange_keeps_its_hours_when_the_clocks_change(today):
    days, whole = pd.bdate_range("2024-01-02", "2024-11-29"), {}
    for zone, hours in (("America/New_York", range(10, 16)), ("Europe/London", range(10, 17))):
        wall = [day + pd.Timedelta(hours=hour) for day in days for hour in hours]
        whole[zone] = prices(0, len(wall)).set_axis(pd.DatetimeIndex(wall, tz=zone, name="time"))
    bars = {name: own[:today][-300:] for name, own in whole.items()}
    for name, path in rb.stress(HOLD, bars, move=0.01, horizon=14).path.items():
        later = whole[name].index[whole[name].index > bars[name].index[-1]]
        assert len(path) > 5
        assert list(path.index) == list(later[: len(path)])
