"""The pages in real Chromium. `visit` fails a test on any console error or network request."""

import json
import re
from decimal import Decimal
from functools import reduce
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

import relu_bt as rb
from relu_bt import features as F
from relu_bt.proofs.signal_outlook import outlook
from relu_bt.report.backtest_view import SHOWN_IF_ANY
from relu_bt.report.blocks import short
from relu_bt.report.document import to_json
from relu_bt_strategies.gain_loss import GainLoss

NASDAQ, SP500 = rb.sample("nasdaq").loc["2015":], rb.sample("sp500").loc["2015":]
NASTY = '</script><script>alert(1)</script><!--&amp;"<img src=x onerror=alert(2)><a href=x>y'
RESULTS = {
    "risk": (lambda: rb.risk.assess(NASDAQ, benchmark=SP500), 6),
    "undated": (lambda: rb.risk.assess(np.diff(np.log(NASDAQ["close"])), "returns"), 6),
    "no losses": (lambda: rb.risk.assess(pd.Series(range(9, 49), NASDAQ.index[:40])), 4),
    "backtest": (lambda: rb.backtest("gain-loss", NASDAQ, period=50), 11),
    "bounds": (lambda: outlook(F.relu(F.returns()).mean(3) - 0.02, NASDAQ, 0.05, 3), 2),
    "portfolio": (lambda: rb.backtest("gain-loss", {"a": NASDAQ, "b": SP500}), 7),
    "comparison": (lambda: {"a": rb.risk.assess(NASDAQ), "b": rb.risk.assess(SP500[9:])}, 2),
}
DRAWN = """charts => charts.map(chart => Math.max(0, ...[...chart.querySelectorAll(
    ".scatterlayer .js-line, .barlayer, .heatmaplayer")].map(shape => shape.getBBox().width)))"""
OVERFLOWS = """() => [document.body, ...document.querySelectorAll(".chart")]
    .filter(box => box.scrollWidth > box.clientWidth + 1).length"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def at(document, key):
    return reduce(
        lambda x, k: x[int(k)] if isinstance(x, list) else x.get(k), key.split("."), document
    )


@pytest.mark.parametrize("name", RESULTS)
def test_charts_are_drawn_and_figures_equal_the_json(visit, path, name):
    make, charts = RESULTS[name]
    result = make()
    rb.write_report(result, path)
    page, document = visit(path), json.loads(to_json(result))
    widths = page.eval_on_selector_all(".chart", DRAWN)
    assert len(widths) == charts
    assert min(widths) > 100

    shown = page.eval_on_selector_all(
        "[data-figure]", "cells => cells.map(cell => [cell.dataset.figure, cell.textContent])"
    )
    defined = {f"metrics.{key}" for key, x in document.get("metrics", {}).items() if x is not None}
    defined -= {
        f"metrics.{key}" for key in SHOWN_IF_ANY if not document.get("metrics", {}).get(key)
    }
    assert defined <= {key for key, _ in shown}
    for key, text in shown:
        if (figure := at(document, key)) is None:
            assert text in ("n/a", "infinite", ""), key
        else:
            number = Decimal(text.replace(",", "").rstrip("%")).scaleb(-2 * text.endswith("%"))
            assert abs(number - Decimal(figure)) <= Decimal(10) ** number.as_tuple().exponent / 2, (
                key
            )


def test_on_a_phone_and_on_paper(visit, path):
    rb.write_report(rb.backtest("gain-loss", NASDAQ), path)
    page = visit(path, width=360)
    assert page.evaluate(OVERFLOWS) == 0
    page.set_viewport_size({"width": 1200, "height": 900})
    page.wait_for_function("() => document.querySelector('.main-svg').clientWidth > 900")
    page.evaluate(
        f"""() => matchMedia("print").addEventListener("change", event => {{
            if (event.matches) window.onPaper = [
                document.querySelector(".main-svg").clientWidth, ({OVERFLOWS})()]; }})"""
    )
    assert page.pdf(format="A4").startswith(b"%PDF")
    width, overflows = page.evaluate("window.onPaper")
    assert (600 < width < 720, overflows) == (True, 0)


@pytest.mark.parametrize("book", [{"a": NASDAQ}, {"NASDAQ": NASDAQ, "SP500": SP500}])
def test_a_phone_shows_the_outcome_of_trades_and_that_there_is_more(visit, path, book):
    rb.write_report(rb.backtest("gain-loss", book, engine="compiled"), path)
    page = visit(path, width=375, has_touch=True, is_mobile=True)
    trades = page.locator(".long")
    for name in ("Profit", "Return", "Why"):
        cell = trades.locator("thead th", has_text=name).bounding_box()
        assert cell["x"] + cell["width"] <= 375 - 14

    def right_edge_is_white():
        pixels = imread(BytesIO(trades.screenshot()))
        return np.median(pixels[:, -8]) > 0.98

    assert not right_edge_is_white()
    trades.evaluate("box => box.scrollLeft = box.scrollWidth")
    assert right_edge_is_white()


def test_names_and_parameters_stay_text(visit, path):
    class Named(GainLoss):
        params = {"label": ""}

    Named.__name__ = Named.__qualname__ = NASTY
    rb.write_report(rb.backtest(Named, {NASTY: NASDAQ, "b": SP500}, label=NASTY + "!"), path)
    page = visit(path)
    assert page.inner_text("h1") == f"{NASTY} on {NASTY}, b"
    assert NASTY + "!" in page.locator("dd").all_text_contents()
    assert short(NASTY) in page.locator(".legendtext").all_text_contents()
    page.set_viewport_size({"width": 360, "height": 900})
    page.wait_for_function(f"() => !({OVERFLOWS})()")
    assert page.locator("a, img").count() == 0


def hover_text(page, shape, x=0.5, y=0.5):
    shape.scroll_into_view_if_needed()
    box = shape.bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
    return page.locator(".hoverlayer:has(text)").text_content()


def test_a_portfolio_tells_its_fills_holdings_and_trades(visit, path):
    result = rb.backtest("gain-loss", {"a": NASDAQ[-150:], "b": SP500[-150:]}, period=20)
    rb.write_report(result, path)
    page, fill = visit(path), result.fills.iloc[0]
    told = f"Bought {fill['size']:.6g} {fill['asset']} at {fill['price']:,.2f}"
    assert told in hover_text(page, page.locator(".chart .point").first)

    held = page.locator("figure", has_text="What was held when").locator(".nsewdrag")
    day, asset, share = re.search(
        r"([-\d]{10})(\w): (.*)%", hover_text(page, held, 0.3, 0.2)
    ).groups()
    value = result.positions.loc[day, asset] * result.market.bars[asset].loc[day, "close"]
    assert float(share) == pytest.approx(100 * value / result.equity[day], abs=0.06)
    assert page.locator(".long tbody tr").count() == len(result.trades)


def test_an_arrow_tells_of_its_own_trade_alone(visit, path):
    result = rb.backtest("gain-loss", {"x": NASDAQ}, period=50, engine="compiled")
    rb.write_report(result, path)
    page, sales = visit(path), result.fills[result.fills["size"] < 0]
    chart = page.locator("figure", has_text="Price and trades")
    arrows = chart.locator(".scatterlayer .trace").last.locator(".point")
    for row in (0, len(sales) // 2, len(sales) - 1):
        time, size, price = sales.iloc[row][["time", "size", "price"]]
        told = f"{time:%Y-%m-%d}Sold {-size:.6g} x at {price:,.2f}"
        hover_text(page, arrows.nth(row))
        expect(chart.locator(".hoverlayer")).to_have_text(told)
    hover_text(page, chart.locator(".nsewdrag"), 0.3, 0.02)
    expect(chart.locator(".hoverlayer")).to_have_text(re.compile(r"^\w{3} 2016-[-\d]{5}x : [^S]*$"))
    page.mouse.move(0, 0)
    expect(chart.locator(".hoverlayer")).to_have_text("")


def test_the_map_is_red_when_all_lose_and_names_every_parameter(visit, path):
    grid = {"period": [2, 3, 4], "loss_aversion": [1, 1.1], "band": [0.25]}
    rows = rb.sweep("gain-loss", NASDAQ, grid, commission=0.01)
    rb.write_report(rows, path)
    page = visit(path)
    opening = "Annual Sortino ratio: none of 6 combinations beat buy and hold."
    assert page.inner_text(".lead").startswith(opening)
    text = hover_text(page, page.locator(".nsewdrag").first, 0.1, 0.9)
    row = f"Annual Sortino ratio: {rows['annual_sortino'][0]:.3g}"
    assert text == f"period = 2loss_aversion = 1band = 0.25{row}"
    heat = page.evaluate("document.querySelector('.chart').data[0]")
    benchmark = rb.backtest("gain-loss", NASDAQ, period=4, commission=0.01).benchmark
    assert np.max(heat["z"]) < (heat["zmin"] + heat["zmax"]) / 2
    assert (heat["zmin"] + heat["zmax"]) / 2 == pytest.approx(benchmark["annual_sortino"])
