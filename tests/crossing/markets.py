"""Seeded markets, with the flaws that real ones have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.market_data import random_bars

PRICES = ["open", "high", "low", "close"]
ADJUSTED = "Adj Close"
ZONES = ("America/New_York", "Asia/Tokyo", "Europe/London", "UTC")
BARS = 130
_HOURS = pd.date_range("2021-02-22 00:30", periods=2000, freq="h")
# Each crosses a change of the clocks. The last two never close, so they are in UTC.
CALENDARS = {
    "weekdays": pd.bdate_range("2020-12-01", periods=BARS),
    "sessions": _HOURS[(_HOURS.day_of_week < 5) & (_HOURS.hour >= 9) & (_HOURS.hour < 15)][:BARS],
    "weeks": pd.date_range("2019-01-04", periods=BARS, freq="W-FRI"),
    "every day": pd.date_range("2020-12-01", periods=BARS, freq="D"),
    "four hours": pd.date_range("2021-03-01", periods=BARS, freq="4h", tz="UTC"),
}


@dataclass(frozen=True)
class Prices:
    calendar: str
    assets: dict[str, pd.DataFrame]
    vix: pd.DataFrame  # an input
    index: pd.DataFrame  # a benchmark

    @property
    def times(self):
        return CALENDARS[self.calendar].tz_localize(None)


def random_prices(dice):
    calendar = dice.pick("weekdays", "weekdays", *CALENDARS)
    count, zone, mixed = dice.pick(1, 1, 2, 3, 4), dice.sometimes(0.6, *ZONES), dice.chance(0.3)

    def elsewhere():
        return zone and dice.pick(zone, *ZONES)

    assets = {
        name: _asset(dice, _in_zone(CALENDARS[calendar], elsewhere() if mixed else zone), count > 1)
        for name in "ABCD"[:count]
    }
    days = pd.bdate_range("2018-12-03", "2021-07-30")
    vix = _bars(dice, _in_zone(dice.pick(CALENDARS[calendar], days), elsewhere()))
    vix = vix[dice.pick(0, 0, 15) : len(vix) - dice.pick(0, 0, 0, 20)]
    vix = vix[dice.rng.random(len(vix)) < dice.pick(1, 0.9)]
    index = _bars(dice, _in_zone(dice.pick(CALENDARS[calendar], days), elsewhere()))
    if dice.chance(0.12):
        assets = {name: _stormy(bars) for name, bars in assets.items()}
    if dice.chance(0.12):
        assets["A"] = _with_dividends(dice, assets["A"])
    return Prices(calendar, assets, vix, index[PRICES])


def _stormy(bars):
    """Enough for margin calls and ruin."""
    first = bars["close"].iloc[0]
    return bars.assign(**{x: first * (bars[x] / first) ** 5 for x in PRICES if x in bars})


def _with_dividends(dice, bars):
    paid = np.where(dice.rng.random(len(bars)) < 0.04, 0.99, 1.0)
    return bars.assign(**{ADJUSTED: bars["close"] * np.append(paid[:0:-1].cumprod()[::-1], 1)})


def _in_zone(times, zone):
    return (times.tz_convert(zone) if times.tz else times.tz_localize(zone)).rename("time")


def _bars(dice, times):
    bars = random_bars(len(times), dice.between(0, 2**32), volatility=0.015).set_axis(times)
    bars[PRICES] *= dice.pick(0.01, 1, 1, 30)
    mood = np.where(dice.rng.random(len(times)) < dice.pick(0, 0.1), np.nan, 1.0)
    mood[: dice.pick(0, 0, 9)] = np.nan
    # With a capital, it waits unread until a feature names it.
    return bars.assign(**{dice.pick("mood", "Mood"): mood * dice.rng.normal(size=len(times))})


def _asset(dice, times, has_company):
    bars = _bars(dice, times)
    if dice.chance(0.1):
        bars = bars.drop(columns=["open", "high", "low"])
    elif dice.chance(0.15):
        bars.loc[dice.rng.random(BARS) < 0.1, "open"] = np.nan
        halt = dice.between(30, BARS)
        bars.iloc[halt, :5] = np.nan, np.nan, np.nan, bars["close"].iloc[halt - 1], 0
    if dice.chance(0.1):
        bars = bars.drop(columns="volume")
    if has_company:
        listed = dice.sometimes(0.25, 3, 25, 70) or 0
        bars = bars[listed : BARS - (dice.sometimes(0.25, 1, 3, 25, 45) or 0)]
    return bars[dice.rng.random(len(bars)) < dice.pick(1, 1, 0.97, 0.85)]
