import json
import re
from fractions import Fraction
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.proofs.signal_outlook import outlook
from relu_bt.report import outlook_view, trade_charts
from relu_bt.report.document import to_json
from relu_bt.report.page import page_of, render
from relu_bt.report.terminal import show
from relu_bt.trading.past_flips import past_flips

BARS = rb.sample("nasdaq").loc["2017":]


@pytest.fixture
def shown(capsys):
    """A result's terminal view on one line, its JSON and its page."""

    def views(result):
        capsys.readouterr()
        show(result)
        text = " ".join(capsys.readouterr().out.split())
        document = json.loads(to_json(result), parse_constant=pytest.fail)
        return text, document, render(page_of(result))

    return views


def test_a_backtest(shown):
    result = rb.backtest("gain-loss", BARS, period=20)
    text, document, page = shown(result)
    assert (document["bars"], document["final_value"]) == (len(BARS) - 20, result.final_value)
    assert document["metrics"] == result.metrics
    assert document["benchmark"] == result.benchmark
    assert [fill["size"] for fill in document["fills"]] == result.fills["size"].tolist()
    assert document["next_bar"]["lower"] == result.next_bar.lower
    assert f"Final value {result.final_value:,.2f} {result.benchmark['final_value']:,.2f}" in text
    assert "the next close moves up to 4.1%" in text
    assert "<dt>period</dt><dd>20</dd>" in page


def test_the_manual_names_every_key_of_a_backtest():
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "report.md").read_text(encoding="utf-8")
    result = rb.backtest("gain-loss", BARS, engine="compiled")
    keys = json.loads(to_json(result)).keys() - vars(result.account).keys() - {"reasons"}
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_rejections_and_a_strategy_without_a_signal(shown):
    class Greedy(bt.Strategy):
        def next(self):
            if len(self) < 4:
                self.buy(size=1e6)

    text, document, page = shown(rb.backtest(Greedy, BARS))
    assert (document["rejected_orders"], document["next_bar"], document["fills"]) == (3, None, [])
    for view in (text, page):
        assert "The broker rejected 3 orders." in view
        assert document["next_bar_reason"] in view


@pytest.mark.parametrize("first_order", [1, 3])
def test_a_bust_account(shown, first_order):
    class Short(bt.Strategy):
        def next(self):
            if len(self) == first_order:
                self.sell(size=10)

    closes = pd.Series([100.0] * 4 + [250, 300, 50], pd.bdate_range("2024-01-01", periods=7))
    text, document, page = shown(rb.backtest(Short, closes, cash=1000, commission=0))
    assert document["bust_at"].startswith("2024-01-05")
    assert document["metrics"]["max_drawdown"] == 1.5
    assert all("went bust at 2024-01-05" in view for view in (text, page))


def test_contributions_add_up(shown):
    text, document, _ = shown(rb.backtest("gain-loss", {"x": BARS, "y": rb.sample("wti")}))
    parts = pd.DataFrame(document["assets"]).set_index("asset")
    assert parts.sum().to_dict() == pytest.approx(
        {
            "profit": document["final_value"] - document["cash"],
            "downside_deviation": document["metrics"]["downside_deviation"],
            "share": 1,
        }
    )
    assert f"{parts.loc['y', 'share']:.2%}" in text


def test_a_proved_range_is_still_true_as_written():
    generator = np.random.default_rng(0)
    for value in generator.normal(size=500) * 10.0 ** generator.integers(-20, 20, 500):
        written = outlook_view.outwards(value, value, 4).replace(",", "")
        low, high = map(Fraction, written.split(" to "))
        assert low <= Fraction(value) <= high
        assert high - low <= abs(value) / 999


def test_a_flip_is_shown_between_its_two_sides(shown):
    closes = pd.Series([90.0, 100], pd.bdate_range("2024-01-01", periods=2))
    text, document, page = shown(outlook(F.close - 101.23456, closes, move=0.03))
    ((low, high),) = document["flips"]
    assert low <= 101.23456 <= high
    rows = r"97 to (\S+) at or below 0 \1 to (\S+) \+1.23% flips \2 to 103 above 0"
    written_low, written_high = map(float, re.search(rows, text).groups())
    assert written_low <= low < high <= written_high
    assert all("Proved range" in view and "-4.235 to 1.766" in view for view in (text, page))


def test_an_infinite_bound_has_its_reason(shown):
    text, document, page = shown(outlook(1 / F.returns(), BARS, move=0.03))
    assert (document["lower"], document["upper"]) == (None, None)
    assert "-infinity to infinity" in text
    assert document["reason"] in text
    assert "no finite bound" in page


@pytest.mark.parametrize(("commission", "words"), [(0.0, "beat"), (0.01, "did not beat")])
def test_the_first_sentence_says_whether_the_benchmark_was_beaten(shown, commission, words):
    result = rb.backtest("gain-loss", BARS.loc["2018-06":], period=20, commission=commission)
    text, _, page = shown(result)
    own, other = (x.written("total_return") for x in (result.metrics, result.benchmark))
    sentence = f"gain-loss {words} buy and hold in return: {own} in all against {other}."
    assert sentence in text
    assert f'lead">{sentence}' in page


def test_flip_prices_are_those_that_algebra_gives():
    closes = BARS["close"]
    weight = F.where(F.close > F.close.mean(10), 1, 0)
    flips = past_flips(weight, {name: BARS[name].to_numpy() for name in BARS}, BARS.index)
    # A close equals the mean of ten where it equals the mean of the nine before it.
    np.testing.assert_allclose(flips[9:], closes.rolling(9).mean().shift()[10:], rtol=1e-4)


def test_the_position_is_in_cash_after_a_stop_while_the_signal_stays_on():
    class Stopped(rb.SignalStrategy):
        def signal(self):
            return F.close

        def stops(self):
            return rb.Stops(loss=0.02)

    result = rb.backtest(Stopped, BARS["2018-09":], engine="compiled")
    _, held, signal, _ = trade_charts.blocks(result)
    weights = result.positions.iloc[:, 0] * BARS["close"]["2018-09":] / result.equity
    assert held.traces[0]["y"] == pytest.approx(weights.tolist(), abs=1e-4)
    assert (round(weights.max()), weights.iloc[-1]) == (1, 0)
    assert min(signal.traces[0]["y"]) > 0
    assert "not its position" in signal.caption
    assert [chart.traces[0]["line"]["shape"] for chart in (held, signal)] == ["hv", "hv"]


def test_a_strategy_on_other_series_is_drawn_and_swept():
    class Following(rb.SignalStrategy):
        params = {"period": 5}

        def signal(self):
            other = F.of("other", F.returns(F.close).mean(self.p.period))
            return other + F.close / F.resampled("W", F.close) - 1

    inputs = {"other": rb.sample("sp500")}
    result = rb.backtest(Following, BARS, inputs=inputs, engine="compiled", start="2018-01-01")
    price, _ = trade_charts.blocks(result)[:2]
    assert [trace["name"] for trace in price.traces[1:]] == ["Flip price", "Bought", "Sold"]
    rows = rb.sweep(Following, BARS, {"period": [3, 4, 5]}, inputs=inputs, start="2018-01-01")
    assert rows["final_value"][2] == result.final_value != rows["final_value"][1]


def test_a_notebook_shows_the_figures_and_a_chart_without_scripts():
    result = rb.backtest("gain-loss", {"<b>x": BARS}, engine="compiled")
    walked = rb.walk_forward("gain-loss", BARS, {"period": [5, 10]})
    for each, lines in ((result, 2), (result.risk, 2), (walked, 3), (rb.risk.assess([5]), 0)):
        html = each._repr_html_()
        assert html.count("<polyline") == lines
        assert each.metrics.written("max_drawdown") in html
        assert (len(html) < 100_000, "<script" in html, "<b>" in html) == (True, False, False)
