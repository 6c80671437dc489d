"""`relu-bt live`, in this process where that will do, and else as a process to signal and kill."""

import io
import os
import random
import select
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

import relu_bt as rb
from relu_bt.feeds.bar import each_bar
from relu_bt.report.live_table import LiveTable
from relu_bt.trading.update import Update
from tests.live.fake_exchange import FakeExchange, candles
from tests.live.runs import backtested, decided, lines_of, query, strict, table_of, text_of

BARS = rb.sample("nasdaq").iloc[:80]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@contextmanager
def started(*arguments, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "relu_bt", "live", "--no-bounds", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with subprocess.Popen(command, bufsize=0, env=buffered, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def next_line(process):
    assert select.select([process.stdout], [], [], 120)[0], "no line came"
    return strict(process.stdout.readline())


def test_a_replay_equals_the_backtest(cli):
    outcome = cli("live", "sample:nasdaq", "--set", "period=20", "--no-bounds")
    lines = [strict(line) for line in outcome.out.splitlines()]
    assert decided(lines) == backtested(rb.sample("nasdaq"), period=20)
    assert lines[0] == {
        "time": "1999-01-04T00:00:00",
        "closed": True,
        "close": 2208.050049,
        "signal": None,
        "weight": None,
        "next_bar": None,
    }


def test_standard_input_after_a_history(cli, tmp_path, monkeypatch):
    BARS.iloc[:60].to_csv(tmp_path / "history.csv")
    monkeypatch.setattr(sys, "stdin", io.StringIO("oops\n" + text_of(lines_of(BARS.iloc[60:]))))
    outcome = cli("live", "-", "--history", tmp_path / "history.csv")
    lines = [strict(line) for line in outcome.out.splitlines()]
    assert (outcome.code, decided(lines)) == (0, backtested(BARS)[60:])
    assert lines[0]["next_bar"]["prices"][1] == pytest.approx(1.03 * lines[0]["close"])
    assert "Warmed up on 60 bars, to 1999-03-30" in outcome.err
    assert "Skipped line 1: it is not valid JSON." in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-", "--history", "-"], "--history needs a file"),
        (["-", "--speed", 2], "--speed does not apply to standard input"),
        (["-", "--move", 3], "move must be at most"),
        (["-", "--set", "perod=3"], "Unknown GainLoss parameter 'perod'"),
        (["-", "--strategy", "plain.py"], "plain.py is not a SignalStrategy"),
    ],
)
def test_mistakes(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.py").write_text("import backtrader as bt\nclass Plain(bt.Strategy): pass")
    outcome = cli("live", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_table_shows_the_latest_bars_and_takes_no_markup(capsys):
    bars = list(each_bar(BARS))
    bounds = {"lower": -0.01234, "upper": None, "flips": [[2400.5, 2400.5001], [2450, 2460]]}
    with LiveTable("[red]title\x1b[2J") as table:
        for bar in bars[:-1]:
            table(Update(bar, 0.5, 1.0, bounds))
        table(Update(bars[-1]._replace(closed=False), float("nan"), 0.0))
    title, _, _, *rows = [" ".join(row.split()) for row in capsys.readouterr().out.splitlines()]
    assert (title, len(rows)) == ("[red]title?[2J", 15)
    assert rows[-2:] == [
        "1999-04-27 2,602.41 0.5 1 -0.013 to infinity 2,400.5 +1",
        "1999-04-28 2,550.37 - 0 forming",
    ]


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_line_is_flushed_at_once_and_a_signal_stops_cleanly(tmp_path, stop):
    with started("-", "--journal", tmp_path / "run.db") as process:
        process.stdin.write(text_of(lines_of(BARS.iloc[:1])).encode())
        assert next_line(process)["close"] == 2208.050049
        process.send_signal(stop)
        assert (process.wait(60), process.stderr.read()) == (0, b"")
    assert not (tmp_path / "run.db-wal").exists()


@posix
def test_a_closed_pipe_ends_the_run_quietly():
    with started("sample:nasdaq", "--speed", 1000) as process:
        next_line(process)
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_message(cli, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        outcome = cli("live", "sample:nasdaq", "--no-bounds")
    assert outcome.code == 2
    assert outcome.err == "Error: Cannot write the output: No space left on device.\n"


@posix
def test_kills_at_random_moments_lose_no_bar_and_repeat_at_most_one_each(tmp_path):
    rows, journal, dice, written = candles(4000), tmp_path / "run.db", random.Random(3), []
    with closing(FakeExchange(rows, now=100)) as server:
        source = "binance:BTC/USDT", "--exchange-url", server.url, "--journal", journal
        for _ in range(2):
            with started(*source) as process:
                written.append(next_line(process))
                server.advance(1900)
                written += [next_line(process) for _ in range(dice.randrange(100, 300))]
                time.sleep(dice.random() / 100)
                process.kill()
                written += map(strict, process.stdout.read().splitlines())
        with started(*source) as process:
            written.append(next_line(process))
            while written[-1]["closed"]:
                written.append(next_line(process))
            process.terminate()
            assert process.wait(60) == 0
            assert process.stderr.read().decode().count("\n") == 1  # that it resumed
    closed = [line for line in written if line["closed"]]
    once = {line["time"]: line for line in closed}
    expected = backtested(table_of(rows[49:3900]))
    assert len(closed) - len(once) <= 2
    assert decided(once.values()) == expected[51:]
    assert query(journal, "SELECT signal, weight FROM bars") == expected
