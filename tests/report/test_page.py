import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt.report import charts, risk_charts
from relu_bt.report.page import page_of, render


def test_thinning_keeps_the_extremes_of_every_stretch():
    values = np.random.default_rng(0).normal(size=100_003)
    values[[5, 77_000]] = np.nan, np.inf
    spikes = np.arange(500, 100_000, 1000)
    values[spikes], values[spikes + 1] = 10, -10
    kept = charts.extremes(values, most=1000)
    assert len(kept) <= 1002
    assert {0, 100_002, *spikes, *(spikes + 1)} <= set(kept)


def test_thinned_steps_change_on_the_right_bars():
    sides = pd.Series(
        np.random.default_rng(0).integers(-1, 2, 15_000).repeat(7)[-40_000:], dtype=float
    )
    trace = charts.steps(sides, "side", sides)
    assert len(trace["x"]) < len(sides) / 3
    assert pd.Series(trace["y"], trace["x"]).reindex(sides.index, method="ffill").equals(sides)


def test_a_million_bars():
    generator = np.random.default_rng(1)
    minutes = pd.date_range("2020", periods=1_000_000, freq="min")
    own, other = (
        pd.Series(np.exp(generator.normal(0, 5e-4, len(minutes)).cumsum()), minutes) for _ in "ab"
    )
    own.iloc[654_321] /= 3
    result = rb.risk.assess(own, benchmark=other)
    text = render(page_of(result))
    assert len(text.encode()) < 10_000_000
    drawn = re.findall(r'<script type="application/json">(.*?)</script>', text)
    price, underwater = (json.loads(chart)["data"][1]["y"] for chart in drawn[:2])
    assert (min(price), max(price)) == (own.min(), own.max())
    assert min(underwater) == -result.metrics["max_drawdown"]


def test_the_histogram_holds_every_return_and_marks_the_tail():
    tail, rest = risk_charts.distribution(rb.risk.assess(rb.sample("nasdaq"))).traces
    assert (sum(tail["y"]), sum(rest["y"])) == (252, 5030 - 252)


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    rb.write_report(rb.risk.assess([3]), path)
    old = path.read_text()

    def disk_fills(self, text, **options):
        self.write_bytes(text[:100].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", disk_fills)
    with pytest.raises(rb.InputError, match="No space left"):
        rb.write_report(rb.risk.assess([3, 2, 4]), path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(path.name, old)]


def test_what_has_no_report_is_refused(tmp_path):
    with pytest.raises(rb.InputError, match="assess"):
        rb.write_report(rb.sample("nasdaq"), tmp_path / "report.html")
