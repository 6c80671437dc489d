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
