"""What the pages say in words, where a figure alone could mislead."""

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.report import risk_view
from relu_bt.report.page import page_of, render

BARS = rb.sample("nasdaq").loc["2016":]


def words(result):
    return render(page_of(result)).split("<main>")[1].split("</main>")[0]


def test_each_verdict_of_a_sweep_names_its_measure():
    page = words(rb.sweep("gain-loss", BARS, {"period": [20, 50]}, rank="max_drawdown"))
    assert "Maximum drawdown: 2 of 2 combinations beat buy and hold." in page
    assert "did not beat buy and hold in return:" in page


@pytest.mark.parametrize(("commission", "leads"), [(0.0, True), (0.02, False)])
def test_only_a_row_above_the_target_has_a_lead(commission, leads):
    rows = rb.sweep("gain-loss", BARS, {"period": [5, 10, 50]}, commission=commission)
    page = words(rows)
    assert (rows["sharpe"].max() > 0) == leads
    assert ("lead over the target" in page, "has no lead" in page) == (leads, not leads)
    assert "comes from the spread of the rows" in page


@pytest.mark.parametrize(
    ("extra", "verb", "outcome"),
    [
        (1e-9, "was level with", "was level"),
        (-1e-9, "was level with", "was level"),
        (1e-5, "beat", "did better"),
    ],
)
def test_figures_that_read_the_same_are_level(extra, verb, outcome):
    closes = BARS["close"]["2017":]
    index = pd.Series(closes.to_numpy(), closes.index, name="index")
    fund = (index * (1 + extra) ** np.arange(len(index))).rename("fund")
    text = risk_view.verdict(rb.risk.assess(fund, benchmark=index))
    assert text.startswith(f"fund {verb} index in return:")
    assert f"bore it {outcome}:" in text


@pytest.mark.parametrize("cash_rate", [0.0, 0.03])
def test_an_account_that_never_traded(cash_rate):
    class Never(rb.SignalStrategy):
        def signal(self):
            return -F.close

    page = words(rb.backtest(Never, BARS, engine="compiled", cash_rate=cash_rate))
    assert "Never traded nothing: " in page
    assert "Not checked, as no bar had a loss." in page
    assert "breach" not in page.lower()


def test_a_replay_that_gains_says_so():
    result = rb.stress("gain-loss", BARS[:"2018-10-03"], replay=("2017-01", "2017-02"))
    page = words(result)
    assert f">gain of {-result.attained:.2%}<" in page
    assert f">gain of {-result.attained_amount:,.2f}<" in page
    assert f"{result.attained:.2%}" not in page


@pytest.mark.parametrize("assets", [2, 9])
def test_the_path_of_a_book_names_each_trade(assets):
    book = {f"A{i}": BARS[:"2018-10-03"] for i in range(assets)}
    result = rb.stress("gain-loss", book, replay=("2018-02-01", "2018-02-09"))
    page, fills = words(result), result.fills
    largest = fills.loc[(fills["size"] * fills["price"]).idxmin()]
    assert f"sells {-largest['size']:,.6g} {largest['asset']} at {largest['price']:,.6g}" in page
    assert ("and 3 smaller" in page) == (assets == 9)
