import io
import re

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt.cli.prices import Reading
from relu_bt.errors import InputError
from relu_bt.prices.adjustment import up_to
from tests.market_data import random_bars
from tests.prices.forms import read

NASDAQ = rb.sample("nasdaq")["2016":]
NASDAQ.attrs = {}
PRICES = ["open", "high", "low", "close"]


def split(bars, ratio, since="2017-06-01", until=None):
    bars = bars.copy()
    bars.loc[since:until, PRICES] /= ratio
    return bars


def assert_same_returns(found, expected):
    np.testing.assert_allclose(found.close.pct_change(), expected.close.pct_change(), atol=1e-12)


def suggestions(refusal):
    return re.findall(r"--split (\S+)", str(refusal.value))


@pytest.mark.parametrize(
    ("ratio", "text"), [(4, "4"), (0.1, "1/10"), (1.5, "1.5"), (1 / 35, "1/35")]
)
@pytest.mark.parametrize("columns", [PRICES, ["close"]])
def test_a_split_is_refused_and_both_ways_on_work(ratio, text, columns):
    file = split(NASDAQ, ratio)[columns].to_csv()
    with pytest.raises(InputError, match=rf"--split 2017-06-01={text} .*--unadjusted") as refusal:
        read(file)
    assert_same_returns(read(file, splits=suggestions(refusal)[0]), NASDAQ)
    written = read(file, adjusted=False)
    assert_same_returns(written, split(NASDAQ, ratio))
    assert rb.read_bars(written) is written
    assert_same_returns(read(file, splits={"2017-06-01": 1}), written)


def test_a_frame_is_checked_as_a_file_is():
    with pytest.raises(InputError, match="2017-06-01=4"):
        rb.read_bars(split(NASDAQ, 4))
    bars = rb.read_bars(split(NASDAQ, 4), splits={pd.Timestamp("2017-06-01"): "4:1"})
    assert list(up_to(bars, 100).close) == list(NASDAQ.close[:100])


def test_pence_among_pounds_are_refused_with_every_date():
    file = split(split(NASDAQ, 0.01, "2016-03-01", "2016-03-02"), 0.01, "2018-05-02", "2018-05-02")
    with pytest.raises(InputError) as refusal:
        read(file.to_csv())
    assert suggestions(refusal) == [
        "2016-03-01=1/100,2016-03-03=100,2018-05-02=1/100,2018-05-03=100"
    ]
    assert_same_returns(read(file.to_csv(), splits=suggestions(refusal)[0]), NASDAQ)


def test_each_asset_of_a_universe_has_its_own_splits(tmp_path):
    hours = random_bars(200, freq="h", volatility=0.005)
    for name, ratio in {"a": 2, "b": 10, "c": 1}.items():
        split(hours, ratio, "2020-01-03 09:00").to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(InputError) as refusal:
        rb.read_universe(tmp_path)
    assert suggestions(refusal) == ["a@2020-01-03T09:00=2", "b@2020-01-03T09:00=10"]
    for bars in Reading(splits=suggestions(refusal)).universe([str(tmp_path)]).values():
        assert_same_returns(bars, hours)


@pytest.mark.parametrize("kept", [0.7, 0.6, 1.5])
def test_a_jump_that_resembles_no_split_loads(kept):
    assert_same_returns(read(split(NASDAQ, 1 / kept).to_csv()), split(NASDAQ, 1 / kept))


@pytest.mark.parametrize("ratio", [2, 2.5, 4, 10])
@pytest.mark.parametrize("volatility", [0.015, 0.06])
def test_a_split_is_refused_whatever_the_day_added_to_it(ratio, volatility):
    bars = random_bars(300, volatility=volatility)[["close"]]
    for own_move in -0.1, -0.05, 0, 0.05, 0.09:
        step = bars.close.iloc[199] / bars.close.iloc[200] * (1 + own_move) / ratio
        with pytest.raises(InputError, match=f"--split {bars.index[200]:%F}="):
            rb.read_bars(bars.mul(np.where(np.arange(300) < 200, 1, step), axis=0))


def test_a_spread_may_halve_on_its_way_to_zero():
    spread = split(NASDAQ, 2.3)[["close"]]
    spread.iloc[-1] = -1
    assert_same_returns(read(spread.to_csv()), spread)


def on_the_day(bars, volume=1, width=0):
    bars = bars.copy()
    bars.loc["2017-06-01", ["high", "low", "volume"]] *= [1 + width / 2, 1 - width / 2, volume]
    return bars


@pytest.mark.parametrize(
    ("kept", "volume", "width"), [(0.5, 12, 0.12), (2 / 3, 8, 0.12), (0.29, 20, 0.2), (2, 60, 0)]
)
def test_a_jump_on_a_flood_of_orders_is_news(kept, volume, width):
    jumped = split(NASDAQ, 1 / kept)
    news = on_the_day(jumped, volume, width)
    assert_same_returns(read(news.to_csv()), news)
    assert_same_returns(rb.read_bars(news), news)
    for bars in jumped, news[PRICES]:
        with pytest.raises(InputError, match="--split 2017-06-01="):
            rb.read_bars(bars)


@pytest.mark.parametrize("ratio", [1.5, 2, 2.5, 10, 1 / 2, 1 / 4])
@pytest.mark.parametrize("is_volume_adjusted", [False, True])
def test_a_busy_day_does_not_hide_a_split(ratio, is_volume_adjusted):
    bars = on_the_day(split(NASDAQ, ratio), volume=3, width=0.1)
    bars.loc["2017-06-01":, "volume"] *= 1 if is_volume_adjusted else ratio
    with pytest.raises(InputError, match="--split 2017-06-01=") as refusal:
        rb.read_bars(bars)
    assert_same_returns(rb.read_bars(bars, splits=suggestions(refusal)[0]), NASDAQ)


def test_a_sessions_busy_first_bar_is_no_news():
    bars = split(random_bars(24 * 12, freq="h", volatility=0.003), 2, "2020-01-10")
    bars["volume"] = np.where(bars.index.hour == 0, 5e4, 1e3)
    with pytest.raises(InputError, match="--split 2020-01-10=2"):
        rb.read_bars(bars)
    bars.loc["2020-01-10", "volume"] *= 20
    assert_same_returns(rb.read_bars(bars), bars)


@pytest.mark.parametrize("ratio", [1.5, 2, 10])
def test_a_bar_that_traded_all_the_way_down_loads(ratio):
    crash = split(NASDAQ, ratio)
    crash.loc["2017-06-01", ["open", "high"]] *= ratio
    assert_same_returns(read(crash.to_csv()), crash)


@pytest.mark.parametrize(("ratio", "text"), [(1.2, "1.2"), (1.25, "1.25"), (4 / 3, "4/3")])
def test_a_small_split_is_told_from_a_crash_by_its_quiet_bar(ratio, text):
    fallen = split(NASDAQ, ratio)
    with pytest.raises(InputError, match=f"--split 2017-06-01={text} ") as refusal:
        read(fallen.to_csv())
    assert_same_returns(read(fallen.to_csv(), splits=suggestions(refusal)[0]), NASDAQ)
    busy, wide, locked = fallen.copy(), fallen.copy(), fallen.copy()
    busy.loc["2017-06-01", "volume"] *= 3
    wide.loc["2017-06-01", "low"] *= 0.97
    locked.loc["2017-06-01", PRICES] = NASDAQ.close["2017-05-31"] / ratio
    for bars in busy, wide, locked, fallen[PRICES], fallen[["close"]]:
        assert_same_returns(read(bars.to_csv()), bars)


@pytest.mark.parametrize(("ratio", "columns"), [(4, ["close"]), (1.25, [*PRICES, "volume"])])
def test_a_week_of_bars_shows_a_split(ratio, columns):
    with pytest.raises(InputError, match=f"--split 2017-06-06={ratio} "):
        read(split(NASDAQ, ratio, "2017-06-06")["2017-06-01":"2017-06-07"][columns].to_csv())


def test_a_small_marked_split_is_applied_where_it_shows_and_asked_about_where_it_cannot():
    def marked(bars, ratio, name="Split"):
        return bars.assign(**{name: np.where(bars.index == "2017-06-01", ratio, 0)}).to_csv()

    short = NASDAQ["2017-05-31":"2017-06-02"]
    for bars in short, split(short, 1.25):
        assert_same_returns(read(marked(bars, 1.25)), short)
    with pytest.raises(InputError, match=r"too small to tell.* --split 2017-06-01=1.01 "):
        read(file := marked(split(NASDAQ, 1.01), 1.01))
    assert_same_returns(read(file, splits="2017-06-01=1.01"), NASDAQ)
    assert_same_returns(read(marked(NASDAQ, 1.01), splits="2017-06-01=1"), NASDAQ)
    assert_same_returns(read(marked(NASDAQ, 1.01, "Stock Splits")), NASDAQ)


@pytest.mark.parametrize("factor", [10, 0.1])
@pytest.mark.parametrize("columns", [PRICES, ["close"]])
def test_a_close_that_the_next_bar_undoes_is_a_bad_price_and_no_split(factor, columns):
    bars = NASDAQ[columns].copy()
    bars.loc["2016-01-20", "close"] *= factor
    for splits in None, {"2016-01-21": factor}:
        with pytest.raises(InputError, match=r"line 13: the close .* bad price") as refusal:
            read(bars.to_csv(), splits=splits)
    assert_same_returns(read(bars.to_csv(), splits=suggestions(refusal)[0]), bars)


def test_wild_series_load():
    wild = random_bars(2000, volatility=0.25)
    assert_same_returns(read(wild.to_csv()), wild)
    for name in "nasdaq", "sp500", "wti":
        assert_same_returns(read(rb.sample(name).to_csv()), rb.sample(name))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("adj_factor", [1, 1, 4, 4]),
        ("adj_factor", [2.5, "", 10, ""]),
        ("CFACPR", [4, 4, 1, 1]),
        ("Stock Splits", [0, 0, 4, 0]),
        ("Stock Splits", [0, 0, 0, 4]),
        ("Split", ["", "", "4:1", ""]),
        ("splitFactor", [1, 1, 0.25, "none yet"]),
    ],
)
@pytest.mark.parametrize("closes", [[400, 404, 100, 102], [100, 101, 100, 102]])
def test_the_files_own_splits_are_applied_once(name, cells, closes):
    frame = pd.DataFrame({"Close": closes, name: cells}, NASDAQ.index[:4])
    assert list(read(frame.to_csv()).close) == [100, 101, 100, 102]
    assert list(read(frame.to_csv(), adjusted=False).close) == closes


def test_a_factor_pays_dividends_too_small_for_the_prices_to_show():
    factor = np.where(NASDAQ.index < "2017-06-01", 1, 1.005)
    for column in factor, 1 / factor:
        bars = rb.read_bars(NASDAQ.assign(adj_factor=column))
        assert_same_returns(bars, split(NASDAQ, 1 / 1.005))


@pytest.mark.parametrize(
    "splits",
    ["4", "01/06/2017=4", "2017-06-01=0", "2017-06-01=1/0", "=4", "2017-06-01=1e999999999"],
)
def test_a_bad_split_is_refused(splits):
    with pytest.raises(InputError, match="--split takes pairs"):
        rb.read_bars(io.StringIO(NASDAQ.to_csv()), splits=splits)
