"""Live weights equal a backtest's over the closed bars that were accepted."""

import gc
import io
import random
from importlib.metadata import entry_points
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.live.status import read_status
from relu_bt.plugin.catalog import GROUP
from tests.live.fake_exchange import candles
from tests.live.runs import (
    backtested,
    decided,
    lines_of,
    minute,
    query,
    run_lines,
    table_of,
    text_of,
)

BARS = rb.sample("nasdaq").iloc[:900]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    rb.train(BARS.iloc[:500], layers=(4,)).save(path)
    return path


def disturbed(lines, dice):
    """With forming bars, repeats, corrections and late bars around the same closed bars."""
    for number, line in enumerate(lines):
        for _ in range(dice.randrange(3)):
            ahead = lines[min(number + dice.randrange(2), len(lines) - 1)]
            wild = {"close": dice.choice([0, -5, 1e9, line["close"] * 1.01]), "volume": None}
            yield ahead | wild | {"closed": False}
        yield line
        if dice.random() < 0.2:
            yield dice.choice(lines[: number + 1][-3:]) | {"close": 1.0}


# Ranks need a book.
@pytest.mark.parametrize("strategy", sorted(entry_points(group=GROUP).names - {"leaders"}))
def test_every_shipped_strategy_through_disturbances_and_restarts(strategy, request, tmp_path):
    needs_model = strategy in ("model", "certified")
    params = {"model": request.getfixturevalue("model")} if needs_model else {}
    dice, bars = random.Random(strategy), BARS.drop(BARS.index[600:610])
    lines, written = lines_of(bars), []
    options = {"history": bars.iloc[:15], "params": params, "journal": tmp_path / "run.db"}
    for start, stop in [(10, 25), (20, 420), (0, 700), (700, None)]:
        written += run_lines(disturbed(lines[start:stop], dice), strategy, **options)
    if strategy in ("channel-breakout", "rsi-dip"):  # their weights depend on their fills
        result = rb.backtest(strategy, bars, engine="compiled")
        assert len(result.fills) > 2
        assert read_status(options["journal"]).value == result.final_value
        return
    expected = backtested(bars, strategy, **params)
    assert len({weight for _, weight in expected}) > 2
    assert decided(written) == expected[15:]
    assert query(options["journal"], "SELECT signal, weight FROM bars") == expected


def test_a_provisional_line_is_what_that_bar_would_give_if_it_closed():
    lines = lines_of(BARS.iloc[:70])
    forming = [lines[-1] | {"close": close, "closed": False} for close in (1000.0, 4000.0)]
    for written in run_lines(lines[:-1] + forming)[-2:]:
        bars = pd.DataFrame({"close": [*BARS["close"][:69], written["close"]]}, BARS.index[:70])
        as_written = rb.read_bars(bars, adjusted=False)
        assert (written["signal"], written["weight"]) == backtested(as_written)[-1]
        assert list(written) == ["time", "symbol", "closed", "close", "signal", "weight"]


@pytest.mark.parametrize(
    ("strategy", "params"),
    [
        ("gain-loss", {"after": "2000-06-01"}),
        ("downside-target", {"band": 0.1}),
        ("downside-target", {"band": 0.3, "after": "2000-06-01T00:00+09:00"}),
    ],
)
def test_the_weight_changes_on_just_the_bars_after_which_a_backtest_trades(
    strategy, params, tmp_path
):
    lines, journal = lines_of(BARS), tmp_path / "run.db"
    written = [
        line
        for stop in (400, 555, None)
        for line in run_lines(lines[:stop], strategy, params=params, journal=journal)
    ]
    changes = np.flatnonzero(np.diff([0, *(line["weight"] or 0 for line in written[:-1])]))
    fills = rb.backtest(strategy, BARS, **params).fills
    assert len(fills) >= 5
    assert list(BARS.index[changes + 1]) == list(fills["time"])


def test_the_next_bar_keeps_to_its_proved_range_and_side_also_after_a_restart(tmp_path):
    lines, options = lines_of(BARS.iloc[:150]), {"params": {"period": 10}, "move": 0.03}
    written = []
    for stop in (60, None):
        noisy = disturbed(lines[:stop], random.Random(1))
        written += run_lines(noisy, journal=tmp_path / "run.db", **options)
    written = [line for line in written if line["closed"]]
    straight = run_lines(lines, **options)
    assert [line == later for line, later in zip(written, straight, strict=True)].count(False) == 1
    assert written[59]["next_bar"].items() > straight[59]["next_bar"].items()  # it was the latest
    assert [line["next_bar"] is None for line in written] == [True] * 9 + [False] * 141
    sides_tried = 0
    for line, later in pairwise(written[9:]):
        bounds, close = line["next_bar"], later["close"]
        if bounds["prices"][0] <= close <= bounds["prices"][1]:
            assert bounds["lower"] <= later["signal"] <= bounds["upper"]
            stretch = sum(close > high for _, high in bounds["flips"])
            assert bounds["above"][stretch] == (later["signal"] > 0)
            sides_tried += bool(bounds["flips"])
    assert sides_tried > 20


def test_a_signal_without_bounds_still_runs(capsys):
    class Proved(rb.SignalStrategy):
        def signal(self):
            return rb.risk.bound_features(F.returns(F.close))[0]

    written = run_lines(lines_of(BARS.iloc[:10]), Proved, move=0.03)
    assert (written[-1]["next_bar"], written[-1]["signal"] is None) == (None, False)
    assert capsys.readouterr().err.count("next_bar will be null. The signal holds a proved") == 1


def test_what_is_infinite_is_null():
    class Inverse(rb.SignalStrategy):
        def signal(self):
            return 1 / F.relu(F.returns(F.close))

    *_, line = run_lines([minute(0, 1), minute(1, 1)], Inverse, move=0.03)
    assert (line["signal"], line["weight"], line["next_bar"]["upper"]) == (None, 1, None)


def test_time_never_goes_back_and_gaps_and_corrections_are_reported(capsys):
    lines = [minute(0, 100), minute(1, 101, closed=False), minute(1, 99), minute(1, 99)]
    lines += [minute(1, 97), minute(4, 102), minute(3, 98), minute(2, 98), minute(5, 103)]
    lines += [minute(6, 104, closed=False), minute(6, 104, closed=False), minute(7, 105)]
    written = [(line["time"][14:16], line["close"], line["closed"]) for line in run_lines(lines)]
    assert written == [
        ("00", 100, True),
        ("01", 101, False),
        ("01", 99, True),
        ("04", 102, True),
        ("05", 103, True),
        ("06", 104, False),
        ("07", 105, True),
    ]
    assert capsys.readouterr().err.replace("2024-01-01 ", "").splitlines() == [
        "The bar of 10:01:00 is final at 99.0; ignored 97.0.",
        "There is a gap: 2 bars are missing between 10:01:00 and 10:04:00.",
        "Skipped a late or repeated bar: 10:03:00 is before 10:04:00.",
        "Skipped 2 late or repeated bars in a row.",
        "There is a gap: 1 bar is missing between 10:05:00 and 10:07:00.",
    ]


def test_a_weekend_is_a_gap_only_in_a_market_that_trades_on_it(capsys):
    weekdays = pd.bdate_range("2024-01-01", periods=30)
    run_lines({"time": str(day), "close": 1} for day in weekdays.delete(17))
    assert capsys.readouterr().err.count("gap") == 1
    days = pd.date_range("2024-01-01", periods=30)
    run_lines({"time": str(day), "close": 1} for day in days.delete([19, 20]))
    assert "2 bars are missing" in capsys.readouterr().err


def test_a_missing_column_is_refused_in_a_file_and_noted_in_lines(capsys):
    with pytest.raises(rb.InputError, match="reads volume, but sample:wti has none"):
        rb.run_live("volume-breakout", rb.ReplayFeed(dataname="sample:wti"), print)
    run_lines([minute(0, 1), minute(1, 2)], "volume-breakout")
    assert capsys.readouterr().err.count("reads volume") == 1


def test_a_weight_beyond_one_stops_the_run_as_it_does_a_backtest():
    class Leveraged(rb.SignalStrategy):
        def signal(self):
            return F.close

        def weight(self, signal):
            return signal

    with pytest.raises(rb.InputError, match="The weight on 2024-01-01 10:01 is 2"):
        run_lines([minute(0, 1), minute(1, 2)], Leveraged)


def test_nothing_is_kept_for_each_bar():
    sizes = []

    def count_objects(update):
        if update.bar.time.minute == 0 and update.bar.time.hour == 8:
            gc.collect()
            sizes.append(len(gc.get_objects()))

    stream = io.StringIO(text_of(lines_of(table_of(candles(2000)))))
    rb.run_live("gain-loss", rb.LinesFeed(dataname=stream), count_objects, move=None)
    assert sizes[1] - sizes[0] < 200
