"""Odd arguments, and sizes that multiply past a limit, get a quick InputError."""

import math

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.features import storage
from relu_bt.live.retry_after import retry_after
from relu_bt.plugin.script import Script
from relu_bt.prices.market import Market
from relu_bt.prices.timeline import Timeline
from relu_bt.trading.next_words import price_text
from tests.market_data import random_bars

BARS = random_bars(100)
LONG_WINDOWS = sum(F.close.max(10**7 - i) for i in range(11))
MINUTES = pd.date_range("2020", periods=600_000, freq="min")
NO_INPUTS = {"steps": [{"operation": "fsum_of", "parameters": {}, "inputs": []}], "outputs": [0]}


def live(**options):
    return rb.run_live("gain-loss", rb.ReplayFeed(dataname=BARS), print, **options)


REFUSED = {
    "share few": lambda: Timeline.of({str(i): MINUTES[i * 3000 :][:3000] for i in range(200)}),
    "windows and lags add up": lambda: LONG_WINDOWS.batch(BARS),
    "lags add up to 109": LONG_WINDOWS.stream,
    "warm-up of SMA": lambda: F.from_backtrader(bt.ind.SMA, period=10**7),
    "period must be a finite": lambda: F.from_backtrader(bt.ind.SMA, period="x"),
    "at most 100,000": lambda: rb.risk.confidence_intervals(np.zeros(10**5), resamples=10**6),
    "takes some inputs": lambda: storage.from_data(NO_INPUTS),
    "A stream takes features": lambda: F.Stream("close"),
    "not a feature": lambda: F.sortino("close"),
    "day_first must be True or False": lambda: rb.read_bars(BARS, day_first="no"),
    "symbol must be text": lambda: rb.read_bars(BARS, symbol=7203),
    "no column '5'": lambda: rb.read_universe(BARS, extra=5),
    "params must be a dict": lambda: rb.backtest("gain-loss", BARS, params=5),
    "lot must be at least": lambda: rb.backtest("gain-loss", BARS, lot=1e-320),
    "cash must be at least": lambda: rb.backtest("gain-loss", BARS, cash=1e-320),
    "stake of FixedSize": lambda: rb.backtest(
        bt.Strategy, BARS, sizer=("FixedSize", {"stake": math.inf})
    ),
    "leverage of CommInfoBase": lambda: rb.backtest(
        bt.Strategy, BARS, commission_scheme=(bt.CommInfoBase, {"leverage": 0})
    ),
    "Unknown timeframe 0": lambda: rb.backtest(
        bt.Strategy, BARS, analyzers=("SharpeRatio", {"timeframe": 0})
    ),
    "not the name of a file": lambda: live(journal=5),
    "stale_after must be": lambda: live(stale_after="1d"),
    "a feed such as": lambda: rb.run_live("gain-loss", "prices.csv", print),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(rb.InputError, match=message):
        REFUSED[message]()


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize(
    ("end", "hours"),
    [("9999-12-31", 48), ("today", 48), ("2020-03-08T02:30", 4), ("2020-03-08T01:00:00.5", 3)],
)
def test_any_date_can_end_a_run(end, hours, unit):
    times = pd.date_range("2020-03-07 23:00", periods=48, freq="h", tz="America/New_York")
    market = Market.of(BARS[:48].set_axis(times.as_unit(unit).rename("time")))
    assert len(market.until(end).times) == market.first_after(end) == hours


@pytest.mark.parametrize(
    "option",
    ["--move=1e999999999%", "--end=-1", "--end=0001-01-01", "--benchmark=sample:wti --help"],
)
def test_the_command_refuses(cli, option):
    outcome = cli("backtest", "sample:nasdaq", option)
    assert (outcome.code, outcome.out) == (2, "")


def test_an_analyzers_timeframe_may_be_named_also_where_its_default_is_a_number():
    (part,) = Script.of(analyzers=("SharpeRatio", {"timeframe": "Days"})).analyzers
    assert part.params == {"timeframe": bt.TimeFrame.Days}


def test_vast_numbers_in_words_and_headers():
    assert price_text(2.0**100) == f"{2**100:,}.00"
    assert retry_after({"Retry-After": f"Wed, 21 Oct 2037 07:28:{'9' * 30} GMT"}) == 0
