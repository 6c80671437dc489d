"""Zooming the time charts in Chromium, by mouse, button and finger."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb

PRICES = rb.sample("nasdaq").loc["2012":, "close"]
SPANS = """() => [...document.querySelectorAll(".chart")]
    .filter(chart => chart._fullLayout.xaxis.type == "date")
    .map(chart => chart.layout.xaxis.range)"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "risk.html"
    rb.write_report(rb.risk.assess(PRICES), path)
    return path


def span_of(page):
    """The one span that all time charts show, once they have settled."""
    page.evaluate("() => new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")
    spans = {tuple(map(pd.Timestamp, span)) for span in page.evaluate(SPANS)}
    assert len(spans) == 1
    return spans.pop()


def first_plot(page):
    """A function from a share of the first chart's width to a point on it."""
    plot = page.locator(".nsewdrag").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return lambda share: {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}


def test_the_mouse_zooms_all_charts_and_rescales_them(visit, path):
    page = visit(path)
    at, whole = first_plot(page), span_of(page)
    assert whole == (PRICES.index[0], PRICES.index[-1])
    page.mouse.move(**at(0.5))
    page.mouse.down()
    page.mouse.move(**at(0.6), steps=3)
    page.mouse.up()
    start, end = span_of(page)
    assert (end - start) / (whole[1] - whole[0]) == pytest.approx(0.1, abs=0.01)
    low, high = 10 ** np.array(page.evaluate("document.querySelector('.chart').layout.yaxis.range"))
    assert low < PRICES[start:end].min() < PRICES[start:end].max() < high
    assert high - low < 1.3 * np.ptp(PRICES[start:end])

    page.get_by_role("button", name="All").first.click()
    assert span_of(page) == whole
    page.get_by_role("button", name="Month").first.click()
    assert span_of(page) == (whole[1] - pd.Timedelta(days=31), whole[1])
    assert page.locator("g.xtick").first.text_content().startswith("2018-12-0")
    page.mouse.move(**at(0.995))
    assert page.locator(".hoverlayer .legendtitletext").text_content() == "Mon 2018-12-31"
    page.mouse.dblclick(**at(0.5))
    assert span_of(page) == whole


def test_fingers_pinch_slide_and_tap(visit, path):
    page = visit(path, width=390, has_touch=True, is_mobile=True)
    at, whole, session = first_plot(page), span_of(page), page.context.new_cdp_session(page)

    def gesture(*steps):
        for kind, shares in zip(["Start", "Move", "Move", "End"], [*steps, ()], strict=True):
            points = [at(share) | {"id": i} for i, share in enumerate(shares)]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        return span_of(page)

    start, end = gesture((0.4, 0.6), (0.25, 0.75), (0.1, 0.9))
    assert (end - start) / (whole[1] - whole[0]) == pytest.approx(0.25, abs=0.02)
    earlier, _ = gesture((0.2,), (0.5,), (0.7,))
    assert (start - earlier) / (end - start) == pytest.approx(0.5, abs=0.05)
    page.touchscreen.tap(**at(0.5))
    assert "2014-" in page.locator(".hoverlayer .legendtitletext").text_content()


def test_a_slanting_finger_scrolls_the_page_and_leaves_the_dates(visit, path):
    page = visit(path, width=375, has_touch=True, is_mobile=True)
    page.get_by_role("button", name="Year", exact=True).first.tap()
    start, session = first_plot(page)(0.3), page.context.new_cdp_session(page)
    span, top = span_of(page), page.evaluate("scrollY")
    for step, kind in enumerate(["Start", *["Move"] * 6, "End"]):
        points = [{"x": start["x"] + 8 * step, "y": start["y"] - 20 * step}] * (kind != "End")
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_function("top => scrollY > top + 50", arg=top)
    assert span_of(page) == span


def test_scrolling_the_months_hides_none_on_paper(visit, path):
    page = visit(path, width=360)
    page.locator(".dense .scroll").evaluate("box => box.scrollLeft = 200")
    page.emulate_media(media="print")
    cells = [cell.bounding_box() for cell in page.locator(".dense thead th").all()]
    assert all(a["x"] + a["width"] <= b["x"] + 1 for a, b in pairwise(cells))
    assert page.locator(".dense th").first.evaluate("x => getComputedStyle(x).position") == "static"


def test_a_few_days_of_daily_bars_have_no_hours(visit, path):
    page = visit(path)
    at, ticks = first_plot(page), page.locator(".chart").first.locator(".xtick text")
    page.get_by_role("button", name="Month").first.click()
    page.mouse.move(**at(0.5))
    page.mouse.down()
    page.mouse.move(**at(0.6), steps=3)
    page.mouse.up()
    span_of(page)
    assert ticks.all_text_contents() == ["2018-12-16", "2018-12-17", "2018-12-18"]
    page.get_by_role("button", name="All").first.click()
    assert "2016" in ticks.all_text_contents()


@pytest.mark.parametrize("width", [375, 1200])
def test_a_stress_path_labels_its_last_day_and_shows_its_last_arrow(visit, tmp_path, width):
    bars = rb.sample("nasdaq")["2018":"2018-10-02"]
    result = rb.stress("gain-loss", bars, replay=("2018-02-01", "2018-02-05"))
    assert result.fills["time"].iloc[-1] == result.equity.index[-1]
    rb.write_report(result, path := tmp_path / "stress.html")
    chart = visit(path, width=width).locator(".chart").first
    days, ticks = result.equity.index.strftime("%Y-%m-%d"), chart.locator(".xtick text")
    assert set(ticks.all_text_contents()) <= set(days)
    last, whole = ticks.filter(has_text=days[-1]), chart.bounding_box()
    assert last.is_visible()
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= whole["x"] + whole["width"]
    assert chart.locator(".point").last.evaluate("arrow => !arrow.closest('[clip-path]')")
