import io
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.live.journal import Journal
from relu_bt.live.runner import run_live
from relu_bt.live.sources import Lines
from relu_bt.live.status import read_status
from tests.live.runs import backtested, decided, lines_of, query, run_files, run_lines, text_of

BARS = rb.sample("nasdaq").iloc[:80]
LINES = lines_of(BARS)
MANUAL = "time, open, high, low, close, volume, signal, weight"  # the columns of its query


@pytest.fixture
def journal(tmp_path):
    path = tmp_path / "run.db"
    run_lines(LINES[:60], journal=path)
    return path


def restored(tmp_path, version):
    """Never regenerate a fixture: it stands for the journals that users have."""
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path)) as database:
        script = Path(__file__).parent / f"journal-version-{version}.sql"
        database.executescript(script.read_text())
    return path


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("symbol", [None, "COMP"])
def test_a_journal_of_each_format_opens_whole_and_resumes(tmp_path, version, symbol):
    path = restored(tmp_path, version)
    whole = f"SELECT stamp, next_bar, {MANUAL} FROM bars"
    before, file = query(path, whole), path.read_bytes()
    (standing,) = read_status(path).symbols
    assert (standing.close, standing.weight, path.read_bytes()) == (2384.590088, 1, file)
    lines = [line | {"symbol": symbol} for line in LINES[:12]]
    written = run_lines(lines, history=BARS.iloc[:2], params={"period": 3}, journal=path)
    # Its sixth bar was committed, but the run died before it could print the line.
    assert decided(written) == backtested(BARS.iloc[:12], period=3)[5:]
    assert query(path, whole)[:6] == before
    assert query(path, "PRAGMA user_version") == [(3,)]
    assert query(path, "SELECT * FROM changes") == []


def test_a_version_1_journal_of_a_file_goes_on_as_a_book(tmp_path):
    path = restored(tmp_path, 1)
    query(path, "UPDATE run SET source = 'sample:nasdaq'")
    file = path.read_bytes()
    with pytest.raises(rb.InputError, match="it is for sample:nasdaq, not sample:sp500"):
        run_files(rb.sample("sp500"), params={"period": 3}, journal=path)
    assert query(path, "PRAGMA user_version") == [(1,)]
    assert len(path.read_bytes()) == len(file)
    written = run_files([BARS[:8], rb.sample("sp500")[:8]], params={"period": 3}, journal=path)
    assert [line["symbol"] for line in written] == ["nasdaq", *["nasdaq", "sp500"] * 2]


def test_a_line_that_could_not_be_written_comes_first_after_the_restart(journal):
    def fail(update):
        raise BrokenPipeError

    feed = Lines(io.StringIO(text_of(LINES)))
    with pytest.raises(BrokenPipeError):
        run_live("gain-loss", feed, fail, journal=journal, move=None)
    assert decided(run_lines(LINES, journal=journal)) == backtested(BARS)[60:]
    assert run_lines(LINES, journal=journal) == []


def test_a_full_journal_stops_the_run_and_loses_nothing(journal, monkeypatch):
    bars, written, start = rb.sample("nasdaq").iloc[:300], [], Journal.__init__

    def on_a_full_disk(self, path):
        start(self, path)
        self.query("PRAGMA max_page_count = 1")  # no more than it has

    def replay():
        feed = Lines(io.StringIO(text_of(lines_of(bars))))
        run_live("gain-loss", feed, written.append, journal=journal, move=None)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "__init__", on_a_full_disk)
        with pytest.raises(rb.InputError, match="disk is full"):
            replay()
    replay()
    assert [(update.signal, update.weight) for update in written] == backtested(bars)[60:]


def test_a_newer_history_file_backfills_what_was_missed(journal):
    written = run_lines(LINES[70:], history=BARS.iloc[:70], journal=journal)
    assert decided(written) == backtested(BARS)[60:]


def test_half_a_warm_up_is_not_kept(tmp_path, monkeypatch):
    source, add = Lines(io.StringIO(), {"": BARS}), Journal.add
    monkeypatch.setattr(Journal, "add", lambda *bar: add(*bar) or source.interrupt())
    run_live("gain-loss", source, print, journal=tmp_path / "run.db", move=None)
    assert query(tmp_path / "run.db", "SELECT name FROM sqlite_master WHERE name = 'bars'") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "downside-target"}, "it is for GainLoss, not DownsideTarget"),
        ({"name": "ETH"}, "it is for JSON lines, not ETH"),
        ({"history": rb.sample("sp500")}, "sample:sp500 closes at .* These are other prices"),
    ],
)
def test_another_runs_journal_is_refused_and_left_as_it_was(journal, options, message):
    before = journal.read_bytes()
    with pytest.raises(rb.InputError, match=message):
        run_lines(LINES, journal=journal, **options)
    assert journal.read_bytes() == before


def test_a_changed_parameter_goes_on_in_the_same_journal_on_the_record(journal):
    before = query(journal, f"SELECT {MANUAL} FROM bars")
    written = run_lines(LINES, params={"period": 20}, journal=journal)
    assert decided(written) == backtested(BARS, period=20)[60:]
    assert query(journal, f"SELECT {MANUAL} FROM bars")[:60] == before
    (change,) = read_status(journal).changes
    assert change["what"].startswith("Changed period from 50 to 20.")


def test_a_strategy_is_known_by_what_it_computes_not_by_how_it_is_written(journal):
    def gain_loss(scale):
        class GainLoss(rb.SignalStrategy):
            params = {"period": 50, "added_later": 1}

            def signal(self):
                return scale * F.returns(F.close).mean(self.p.period)

        return GainLoss

    assert len(run_lines(LINES[:70], gain_loss(1), journal=journal)) == 10
    assert read_status(journal).changes == []
    assert len(run_lines(LINES, gain_loss(1.001), journal=journal)) == 10
    assert "now gives another signal on 1999-04-14" in read_status(journal).changes[0]["what"]


def test_a_journal_in_use_is_refused_by_any_name_but_can_be_read(journal):
    link = journal.with_name("link.db")
    link.symlink_to(journal)
    with closing(Journal(journal)):
        with pytest.raises(rb.InputError, match="in use by another run"):
            run_lines(LINES, journal=link)
        assert query(journal, "SELECT count(*) FROM bars") == [(60,)]
    assert len(run_lines(LINES, journal=link)) == 20


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("PRAGMA user_version = 4", "has format 4, and this release reads up to 3"),
        ("PRAGMA application_id = 0", "not a journal of relu-bt"),
        ("UPDATE bars SET time = 'never'", "Cannot use the journal"),
        ("UPDATE symbols SET state = '3'", "is damaged"),
        ("UPDATE symbols SET state = 'x'", "Cannot use the journal"),
        ("UPDATE bars SET stamp = 1e308", "Cannot use the journal"),
        ("UPDATE bars SET symbol = x'ff' WHERE id = 3", "a bar has the symbol"),
        ("DELETE FROM run", "it does not say whose"),
    ],
)
def test_a_database_that_is_not_a_sound_journal(journal, sql, message):
    query(journal, sql)
    with pytest.raises(rb.InputError, match=message):
        run_lines(LINES, journal=journal)


def test_other_files_are_left_alone(tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text(text := BARS.to_csv())
    for path in (prices, tmp_path, tmp_path / "no" / "run.db"):
        with pytest.raises(rb.InputError, match=r"Cannot (use|write)"):
            run_lines(LINES, journal=path)
    assert (list(tmp_path.iterdir()), prices.read_text()) == ([prices], text)
