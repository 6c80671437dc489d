import json

import pandas as pd
import pytest

import relu_bt as rb
from relu_bt.report.document import to_json
from relu_bt.report.page import page_of

BARS = rb.sample("nasdaq").loc["2017":]


def test_results_are_named_by_what_differs_and_measured_on_the_same_bars():
    fast, slow = (rb.backtest("gain-loss", BARS, period=n, engine="compiled") for n in (10, 90))
    first, second = json.loads(to_json([fast, slow]))["results"]
    assert (first["name"], second["name"]) == ("period=10", "period=90")
    assert second["metrics"] == slow.metrics
    assert (
        first["metrics"].items() >= rb.risk.equity_summary(fast.equity[slow.equity.index]).items()
    )
    assert first["benchmark"] == second["benchmark"] == slow.benchmark


@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("span", [{"start": "2017-09"}, {"end": "2018-06"}])
def test_trading_is_measured_over_the_shared_span(fill, span):
    book = {"A": BARS, "B": rb.sample("sp500").loc["2017":]}
    options = {"period": 10, "engine": "compiled", "fill": fill, "slippage": 0.001}
    whole, part = (rb.backtest("gain-loss", book, **options, **x) for x in ({}, span))
    found = json.loads(to_json([whole, part]))["results"][0]
    start, end, figures = found["start"], found["end"], found["metrics"]
    fills, trades, equity = whole.fills, whole.trades, whole.equity
    fills = fills[(fills["time"] > start) & (fills["time"] <= end)]
    held = (whole.positions * pd.DataFrame({x: y["close"] for x, y in book.items()})).sum(axis=1)
    before = equity.shift(fill_value=whole.account.cash)[fills["time"]].to_numpy()
    turnover = (fills["size"].abs() * fills["price"] / before).sum()
    years = (found["bars"] - 1) / found["bars_per_year"]
    assert figures["exposure"] == pytest.approx((held / equity)[start:end].sum() / found["bars"])
    assert figures["annual_turnover"] == pytest.approx(turnover / years)
    assert figures["costs"] == pytest.approx(fills[["commission", "slippage"]].sum().sum())
    assert (
        figures["trades"] == (~(trades["exit_time"] <= start) & (trades["entry_time"] <= end)).sum()
    )
    assert figures["trades"] < whole.metrics["trades"]


def test_buy_and_hold_is_a_column_or_else_each_has_its_own():
    fast, slow, other = (
        rb.backtest("gain-loss", bars, period=n, engine="compiled")
        for bars, n in ((BARS, 10), (BARS, 90), (rb.sample("sp500").loc["2017":], 90))
    )
    table = page_of([fast, slow]).sections[0].blocks[-1]
    assert list(table.header) == ["", "period=10", "period=90", "buy and hold"]
    assert all(cell.text for row in table.rows for cell in row[1:])
    table = page_of([slow, other]).sections[0].blocks[-1]
    expected = [each.benchmark.written("total_return") for each in (slow, other)]
    assert [cell.text for cell in table.rows[-1][1:]] == expected


def test_costs_stand_beside_the_money_that_bore_them():
    large, small = (
        rb.backtest("gain-loss", BARS, period=n, cash=cash, engine="compiled")
        for n, cash in ((10, 100_000), (90, 10_000))
    )
    table = page_of([large, small, rb.risk.assess(BARS)]).sections[0].blocks[-1]
    rows = {label.text: [cell.text for cell in cells] for label, *cells in table.cells}
    assert rows["Starting money"] == ["100,000.00", "10,000.00", "", "10,000.00"]
    grown = f"{large.equity[small.equity.index[0]]:,.2f}"
    assert rows["Equity as the span starts"] == [grown, "10,000.00", "", "10,000.00"]


def test_an_account_that_went_bust_does_not_cut_the_others_short():
    ruined = BARS["close"].where(BARS.index < "2017-03", 0.0)
    results = [rb.risk.assess(ruined, "equity"), rb.risk.assess(BARS["close"])]
    bust, whole = json.loads(to_json(results))["results"]
    assert (bust["metrics"]["total_return"], whole["bars"]) == (-1, len(BARS))


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ([], "takes 2 to 12"),
        ([5], "cannot be compared"),
        ([rb.risk.assess([3, 4])], "no timestamps"),
        ([rb.risk.assess(rb.sample("sp500").loc[:"2000"])], "fewer than two bars"),
    ],
)
def test_what_cannot_be_compared(others, message):
    with pytest.raises(rb.InputError, match=message):
        page_of([rb.risk.assess(BARS), *others])


def test_the_command_compares_several_files(cli):
    out = cli("risk", "sample:nasdaq", "sample:sp500").out
    assert "Maximum drawdown 77.93% 56.78%" in " ".join(out.split())
