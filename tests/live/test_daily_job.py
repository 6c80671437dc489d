"""`relu-bt live *.csv --journal book.db`, day after day, and `relu-bt status`."""

import io
import json
import sys

import pandas as pd
import pytest

import relu_bt as rb
from relu_bt.live.status import read_status
from tests.live.runs import backtested, decided, query, run_files, strict
from tests.live.test_book import Dips, Weekly, assert_equals_the_backtest, walk

BARS = walk(0).round(2)
PRICES = ["open", "high", "low", "close"]
PERIOD = {"period": 5}


def rescaled(bars, factor, before):
    scaled = bars.copy()
    scaled.loc[: bars.index[before - 1], PRICES] *= factor
    return scaled.round(2)


@pytest.fixture
def job(tmp_path):
    def run(bars, strategy="gain-loss"):
        params = PERIOD if strategy == "gain-loss" else {}
        return run_files({"A": bars}, strategy, params=params, journal=run.journal)

    run.journal = tmp_path / "book.db"
    run.changes = lambda: [each["what"] for each in read_status(run.journal).changes]
    return run


@pytest.mark.parametrize("ex_date", [97, 99, 100, 101])
def test_a_dividend_rescales_the_journal_and_the_run_goes_on(job, ex_date):
    job(BARS[:100], Dips)
    adjusted = rescaled(BARS, 0.99, ex_date)
    assert len(job(adjusted, Dips)) == 30
    (change,) = job.changes()
    assert "rescaled by 0.9" in change
    assert "corrected" not in change
    assert_equals_the_backtest(job.journal, Dips, {"A": adjusted})


def test_a_split_is_seen_in_a_short_file_that_lacks_the_journals_last_bar(job):
    job(BARS[:100])
    split = rescaled(BARS, 0.5, len(BARS))
    written = job(split[90:].drop(split.index[99]))
    assert [x["weight"] for x in written] == [
        weight for _, weight in backtested(split, **PERIOD)[100:]
    ]
    closes = [close for (close,) in query(job.journal, "SELECT close FROM bars")]
    assert closes == pytest.approx(split["close"].tolist(), rel=3e-4)


def test_a_jump_without_a_shared_bar_is_refused(job):
    job(BARS[:100])
    with pytest.raises(rb.InputError, match="share no bar that would show a split"):
        job(rescaled(BARS, 0.5, len(BARS))[100:])
    assert len(job(BARS[100:])) == 30


@pytest.mark.parametrize("row", [50, 98, 99])
def test_a_correction_is_reported_and_applied(job, row):
    wrong = BARS.copy()
    wrong.iloc[row, 3] += 0.5
    job(wrong[:100].drop(BARS.index[70]))
    assert decided(job(BARS)) == backtested(BARS, **PERIOD)[100:]
    (change,) = job.changes()
    assert f"corrected from {wrong['close'].iloc[row]:g} to {BARS['close'].iloc[row]:g}" in change
    assert "1 earlier bar filled in" in change
    assert "rescaled" not in change
    assert job(BARS) == []
    assert len(job.changes()) == 1


def test_a_spike_in_a_file_is_left_out_every_day(job):
    spiked = rb.read_bars(BARS, adjusted=False).copy()
    spiked.iloc[98, :4] *= 100
    written = job(spiked[:99]) + job(spiked[:105]) + job(spiked)
    assert decided(written) == backtested(BARS.drop(BARS.index[98]), **PERIOD)
    assert job.changes() == []


def test_a_bar_dated_in_the_future_delists_no_one_and_blocks_no_later_bar(tmp_path, capsys):
    journal, book = tmp_path / "book.db", {"A": walk(0), "B": walk(1)}
    misdated = book["A"][:100].rename({BARS.index[99]: pd.Timestamp("2162-01-01")})
    written = run_files({"A": misdated, "B": book["B"][:100]}, Dips, journal=journal)
    notes = capsys.readouterr().err
    assert "dated in the future, from 2162-01-01" in notes
    assert "delisted" not in notes
    assert len(written + run_files(book, Dips, journal=journal)) == 2 * len(BARS)
    assert_equals_the_backtest(journal, Dips, book)


@pytest.mark.parametrize("broken", ["", "<html>Too many requests</html>"])
def test_a_bad_download_holds_up_only_its_own_symbol(cli, tmp_path, monkeypatch, broken):
    monkeypatch.chdir(tmp_path)
    book = {name: walk(seed) for seed, name in enumerate("AB")}
    options = "--journal", "book.db", "--set", "period=5", "--no-bounds", "--stale-after", "never"

    def job(count, is_broken):
        for name, bars in book.items():
            bars[:count].to_csv(f"{name}.csv", index_label="time")
        if is_broken:
            (tmp_path / "A.csv").write_text(broken)
        outcome = cli("live", tmp_path / "A.csv", "B.csv", *options)
        assert ("Error: A.csv" in outcome.err) == is_broken
        return outcome.code, "".join(strict(x)["symbol"] for x in outcome.out.splitlines())

    assert job(100, True) == (2, "")
    assert job(100, False) == (0, "AB" * 100)
    assert job(101, True) == (2, "B")
    assert job(102, False) == (0, "AAB")
    ranked = "--strategy", "leaders", "--journal", "ranked.db", "--stale-after", "never"
    assert cli("live", "A.csv", "B.csv", "--no-bounds", *ranked).code == 0
    (tmp_path / "A.csv").write_text(broken)
    book["B"].to_csv("B.csv", index_label="time")
    assert cli("live", "A.csv", "B.csv", "--no-bounds", *ranked).out == ""  # ranks need them all
    assert job(102, False) == (0, "")
    status = read_status("book.db")
    result = rb.backtest("gain-loss", ["A.csv", "B.csv"], engine="compiled", **PERIOD)
    assert (status.changes, status.value) == ([], result.final_value)


def test_an_input_that_comes_late_is_not_taken_for_an_edited_strategy(tmp_path):
    journal, index = tmp_path / "book.db", walk(9)
    for count in (95, 100):
        run_files({"A": BARS[:100]}, Weekly, inputs={"index": index[:count]}, journal=journal)
    assert read_status(journal).changes == []
    assert_equals_the_backtest(journal, Weekly, {"A": BARS[:100]}, inputs={"index": index[:100]})


def test_symbols_join_and_leave_on_the_record(tmp_path):
    journal, book = tmp_path / "book.db", {name: walk(seed) for seed, name in enumerate("ABC")}
    run_files({name: book[name][:100] for name in "AC"}, Dips, journal=journal)
    later = {name: book[name] for name in "BC"}
    assert len(run_files(later, Dips, journal=journal)) == 60
    assert [x["what"] for x in read_status(journal).changes] == [
        "Joined the book: B.",
        "Left the book: A.",
    ]
    assert_equals_the_backtest(journal, Dips, later)


def test_cron_sees_stale_data_and_status_shows_the_book(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range(end=pd.Timestamp.now().normalize(), periods=70, name="time")
    walk(0, days).to_csv("AAA.csv")
    walk(1, days)[:-5].to_csv("BBB.csv")
    command = "live", "AAA.csv", "BBB.csv", "--journal", "book.db", "--set", "period=60"
    outcome = cli(*command)
    assert (outcome.code, len(outcome.out.splitlines())) == (3, 135)
    assert "Stale: BBB has no bar after" in outcome.err
    assert cli(*command, "--stale-after", "10d").code == 0
    assert (cli(*command).code, "Stale: BBB." in cli("status", "book.db").out) == (3, True)

    walk(1, days).to_csv("BBB.csv")
    outcome = cli(*command)
    lines = [strict(line) for line in outcome.out.splitlines()]
    assert (outcome.code, [line["symbol"] for line in lines]) == (0, ["BBB"] * 5)
    result = rb.backtest("gain-loss", ["AAA.csv", "BBB.csv"], engine="compiled", period=60)
    status = json.loads(cli("status", "book.db", "--json", "--report", "book.html").out)
    assert status["value"] == result.final_value
    said = [f"{each['symbol']}: {each['next_bar']['sentence']}" for each in status["symbols"]]
    assert said == result.next_bar.sentence.splitlines()
    assert [each["stale"] for each in status["symbols"]] == [False, False]
    assert said[0] in (tmp_path / "book.html").read_text()


def test_a_name_outside_the_code_page_of_redirected_output_is_escaped(cli, tmp_path, monkeypatch):
    run_files({"\u6771\u4eac": BARS[:9]}, journal=tmp_path / "book.db")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert cli("status", tmp_path / "book.db").code == 0
    assert rb"\u6771" in written.getvalue()


def test_status_of_what_is_no_journal(cli, tmp_path):
    (tmp_path / "prices.csv").write_text(BARS.to_csv())
    assert "There is no journal" in cli("status", tmp_path / "none.db").err
    assert "Cannot use the journal" in cli("status", tmp_path / "prices.csv").err
    assert [file.name for file in tmp_path.iterdir()] == ["prices.csv"]


def test_catching_up_into_a_file_shows_progress(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("relu_bt.progress.NOTE_SECONDS", 0)
    BARS.to_csv(tmp_path / "a.csv")
    done = cli("live", tmp_path / "a.csv", "--set", "period=5", "--no-bounds")
    assert f"Catching up: {len(BARS)} so far." in done.err
    assert len(done.out.splitlines()) == len(BARS)
