"""Intraday charts leave out the hours when the market is closed, and no bar."""

import re

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt.report.closed_hours import closed_hours

PLACES = """chart => [...chart.querySelectorAll(".js-line")].at(-1).__data__.map(
    point => chart._fullLayout.xaxis.c2p(point.x))"""
RANGES = """charts => charts.filter(chart => chart.layout.xaxis.labelalias)
    .map(chart => String(chart.layout.xaxis.range))"""


def around_the_clock(start, end, bar="15min"):
    return pd.date_range(start, end, freq=bar, tz="America/New_York")


def exchange(start, end, bar="15min"):
    """With Thanksgiving 2024 closed, and the day after it a half day."""
    times = around_the_clock(start, end, bar)
    times = times[times.indexer_between_time("09:30", "15:59")]
    closed = (times >= "2024-11-28") & (times < "2024-11-29")
    closed |= (times >= "2024-11-29 13:00") & (times < "2024-11-30")
    return times[(times.day_of_week < 5) & ~closed]


def prices(times):
    steps = np.random.default_rng(0).normal(0, 1e-3, len(times))
    return pd.Series(100 * np.exp(steps.cumsum()), times, name="x")


def heading_at(page, share):
    plot = page.locator(".nsewdrag").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + 5)
    page.wait_for_timeout(120)  # plotly puts off a hover that closely follows another
    return page.locator(".hoverlayer .legendtitletext").text_content()


def ticks(page):
    return page.locator(".chart").first.locator(".xtick text").all_text_contents()


@pytest.mark.parametrize(
    "times",
    [
        rb.sample("nasdaq").index,
        around_the_clock("2024-10-30", "2024-11-08"),
        around_the_clock("2024-01-01", "2024-12-31", "D"),
        pd.RangeIndex(9),
    ],
)
def test_daily_bars_and_markets_that_never_close_keep_the_calendar(times):
    assert closed_hours([times]) == []


@pytest.mark.parametrize(
    "times",
    [
        exchange("2024-10-28", "2024-12-06"),
        exchange("2024-03-04", "2024-03-16", "1h"),
        around_the_clock("2024-03-08", "2024-03-13"),
    ],
    ids=["holidays", "hourly", "clocks go forward"],
)
def test_bars_are_evenly_spaced_and_keep_their_times(visit, tmp_path, times):
    rb.write_report(rb.risk.assess(prices(times)), path := tmp_path / "page.html")
    page = visit(path)
    places = page.locator(".chart").first.evaluate(PLACES)
    assert len(places) == len(times)
    assert np.diff(places) == pytest.approx(places[-1] / (len(times) - 1), abs=0.02)
    plot = page.locator(".nsewdrag").first.bounding_box()
    assert places[-1] == pytest.approx(plot["width"], abs=1)
    for row in (3, len(times) // 2, len(times) - 4):
        near = times[row - 1 : row + 2].strftime("%a %Y-%m-%d %H:%M")
        assert heading_at(page, row / (len(times) - 1)) in near


def test_zooming_is_linked_and_rescales_and_ticks_have_whole_dates(visit, tmp_path):
    closes = prices(exchange("2024-09-01", "2024-12-04"))
    rb.write_report(
        rb.backtest("gain-loss", closes, period=20, engine="compiled"),
        path := tmp_path / "page.html",
    )
    page = visit(path)
    assert ticks(page)[:3] == ["2024-09-16", "2024-09-30", "2024-10-14"]
    page.get_by_role("button", name="Week").first.click()
    assert [tick[-10:] for tick in ticks(page) if "-" in tick] == [
        "2024-11-27",
        "2024-11-29",
        "2024-12-02",
        "2024-12-03",
    ]
    week = closes["2024-11-26 15:45":]
    price = page.locator("figure", has_text="Price and trades").locator(".chart")
    low, high = price.evaluate("chart => chart.layout.yaxis.range")
    assert low < week.min() < week.max() < high < low + 2 * np.ptp(week)

    page.get_by_role("button", name="Day").first.click()
    assert ticks(page)[:3] == ["09:302024-12-03", "11:00", "12:00"]
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 11 / 26, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 21 / 26, box["y"] + 5, steps=3)
    page.mouse.up()
    assert heading_at(page, 0.5) == "Tue 2024-12-03 13:15"
    ranges = page.eval_on_selector_all(".chart", RANGES)
    assert (len(ranges) > 5, len(set(ranges))) == (True, 1)


def test_a_walk_forward_test_marks_its_windows_on_the_same_scale(visit, tmp_path):
    closes = prices(exchange("2024-09-01", "2024-12-04"))
    result = rb.walk_forward("gain-loss", closes, {"period": [5, 10]})
    rb.write_report(result, path := tmp_path / "page.html")
    page = visit(path)
    marked = page.locator(".chart").first.evaluate(
        "({ layout }) => layout.shapes.map(shape => layout.xaxis.labelalias[shape.x0])"
    )
    assert marked == [f"{time:%a %Y-%m-%d %H:%M}" for time in result.windows["test_start"][1:]]


def test_beside_daily_bars_intraday_ones_keep_their_hours(visit, tmp_path):
    fine = prices(exchange("2024-09-01", "2024-10-04"))
    daily = fine.tz_localize(None).resample("D").last().dropna()
    results = {"daily": rb.risk.assess(daily), "fine": rb.risk.assess(fine)}
    rb.write_report(results, path := tmp_path / "page.html")
    assert re.fullmatch(r"\w{3} 2024-09-\d\d \d\d:\d\d", heading_at(visit(path), 0.5))


def test_a_portfolio_tells_the_time_of_its_holdings(visit, tmp_path):
    closes = prices(exchange("2024-11-18", "2024-12-04"))
    result = rb.backtest(
        "gain-loss", {"a": closes, "b": 1e4 / closes}, period=20, engine="compiled"
    )
    rb.write_report(result, path := tmp_path / "page.html")
    chart = visit(path).locator("figure", has_text="What was held when")
    chart.locator(".nsewdrag").hover(force=True)
    middle = result.equity.index[len(result.equity) // 2]
    assert chart.locator(".hoverlayer").text_content().startswith(f"{middle:%a %Y-%m-%d %H}:")
