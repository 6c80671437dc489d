"""The main job, and what all commands share."""

import json
import os
import re
import shlex
import subprocess
import sys
from typing import get_type_hints

import backtrader as bt
import pytest
import typer.main

import relu_bt as rb
from relu_bt.cli.app import app
from relu_bt.progress import progress

MAIN_JOB = "--strategy gain-loss --set period=50 --set loss_aversion=1.1".split()  # noqa: SIM905
COMMANDS = typer.main.get_command(app).commands


def test_the_main_job_in_a_table_in_json_and_from_a_file(cli, tmp_path):
    expected = rb.backtest("gain-loss", "sample:nasdaq", period=50, loss_aversion=1.1)
    table = cli("backtest", "sample:nasdaq", *MAIN_JOB)
    assert table.code == 0
    for text in (f"{expected.final_value:,.2f}", "buy and hold", "Costs", "Proved range", "3%"):
        assert text in table.out

    rb.sample("nasdaq").to_csv(tmp_path / "prices.csv")
    for source in ("sample:nasdaq", tmp_path / "prices.csv"):
        found = json.loads(cli("backtest", source, *MAIN_JOB, "--json").out)
        assert (found["bars"], found["final_value"]) == (5031 - 50, expected.final_value)
        assert (found["rejected_orders"], len(found["fills"])) == (0, len(expected.fills))
        assert "break_even_commission" in found["metrics"].keys() - found["benchmark"].keys()
        assert found["benchmark"]["sortino"] == expected.benchmark["sortino"]


def test_the_main_jobs_proved_range_is_the_signals_range():
    bars = rb.sample("nasdaq")
    ahead = rb.backtest("gain-loss", bars, move=0.03, period=50, loss_aversion=1.1).next_bar
    kept = bars.close.pct_change().iloc[-49:]
    known = kept.clip(lower=0).sum() + 1.1 * kept.clip(upper=0).sum()
    least, greatest = (known - 1.1 * 0.03) / 50, (known + 0.03) / 50
    assert ahead.lower <= least < greatest <= ahead.upper
    assert ahead.upper - ahead.lower <= 1.01 * (greatest - least)


def test_a_signal_on_the_volume_says_what_it_assumes(cli):
    done = cli("backtest", "sample:nasdaq", "--strategy", "volume-breakout", "--json")
    assert "volume stays at its last value" in json.loads(done.out)["next_bar"]["assumed"]


def test_a_strategy_from_a_file_shows_its_rejected_orders(cli, tmp_path):
    (tmp_path / "random.py").write_text(
        "import backtrader as bt\n"
        "class Whale(bt.Strategy):\n"
        "    def nextstart(self):\n"
        "        self.buy(size=1e6)\n"
    )
    done = cli("backtest", "sample:nasdaq", "--strategy", f"{tmp_path}/random.py:Whale")
    assert re.search(r"Rejected orders +1 ", done.out)
    assert "not enough cash" in done.out
    assert "Whale" in cli("backtest", "sample:nasdaq", "--strategy", f"{tmp_path}/random.py:W").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("sample:dow", "nasdaq, sp500, wti"),
        ("sample:nasdaq --strategy gainloss", "gain-loss"),
        ("sample:nasdaq --strategy absent.py:X", "absent.py does not exist"),
        ("sample:nasdaq --set perod=3", "loss_aversion"),
        ("sample:nasdaq --set period", "NAME=VALUE"),
        pytest.param(f"sample:nasdaq --set period={10**400}", "finite number", id="huge"),
        ("sample:nasdaq --set period=0", "at least 1"),
        ("sample:nasdaq --set period=9999", "10,000 bars, but there are 5,031"),
        ("sample:nasdaq --cash -5", "cash must be above 0"),
        ("sample:nasdaq --move 1", "move must be at most"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_2(cli, arguments, cause):
    done = cli("backtest", *arguments.split())
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_it_accepts(name):
    example = shlex.split(COMMANDS[name].help.split("Example:")[1].split("\n\n")[0])
    assert example[:2] == ["relu-bt", name]
    COMMANDS[name].make_context(name, example[2:])


def test_help_and_the_import_load_nothing_heavy(python):
    code = (
        "import sys, contextlib, relu_bt.cli.app as cli\n"
        "with contextlib.suppress(SystemExit): cli.main(['sweep', '--help'])\n"
        "print({'numpy', 'pandas', 'numba', 'backtrader'} & set(sys.modules))"
    )
    assert python(code).endswith("set()\n")


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch, tmp_path):
    for name in [name for name in sys.modules if name.startswith("sklearn.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    done = cli("train", "sample:nasdaq", "--out", tmp_path / "model.onnx")
    assert done.code == 2
    assert "pip install '.[model]'" in done.err


def run_into(output, *arguments):
    command = [sys.executable, "-m", "relu_bt", "backtest", "sample:nasdaq", *arguments]
    return subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)


def test_a_second_run_compiles_nothing_and_a_closed_pipe_keeps_the_report(cli, tmp_path):
    cli("backtest", "sample:nasdaq", "--report", tmp_path / "first.html")
    reading, writing = os.pipe()
    os.close(reading)
    done = run_into(writing, "--json", "--report", tmp_path / "page.html")
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, f"Wrote {tmp_path / 'page.html'}.\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        done = run_into(full)
    assert done.returncode == 2
    assert done.stderr.endswith("Error: Cannot write the output: No space left on device.\n")


@pytest.mark.parametrize("command", ["backtest", "risk", "bounds", "sweep"])
def test_a_report_in_the_wrong_place_is_refused_before_the_prices_are_read(cli, tmp_path, command):
    (prices := tmp_path / "prices.csv").write_text("kept")
    for report, cause in ((prices, "must end in .html"), (tmp_path / "no/page.html", "folder")):
        done = cli(command, prices, "--report", report)
        assert (done.code, done.out, prices.read_text()) == (2, "", "kept")
        assert cause in done.err


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = {}
    for command in app.registered_commands:
        hints = get_type_hints(command.callback)
        for option in COMMANDS[command.name or command.callback.__name__].params:
            if option.opts[0].startswith("--"):
                kind = str(hints[option.name]).removesuffix(" | None")
                kinds.setdefault(option.opts[0], set()).add(re.sub("<class '|'>", "", kind))
    assert kinds.pop("--move") == {"float", "list[str]"}  # stress also takes one for each asset
    assert [flag for flag, found in kinds.items() if len(found) > 1] == []


def test_risk_does_not_load_backtrader(python):
    code = (
        "import sys, contextlib, relu_bt.cli.app as cli\n"
        "with contextlib.suppress(SystemExit): cli.main(['risk', 'sample:wti'])\n"
        "print('backtrader' in sys.modules)"
    )
    assert python(code).endswith("\nFalse\n")


def test_only_the_outermost_work_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr("relu_bt.progress.NOTE_SECONDS", 0)
    with progress("Sweeping", 5, done=2) as outer, progress("Training", 9) as inner:
        inner(1)
        outer(1)
    assert capsys.readouterr().err == "Sweeping: 3 of 5.\n"


def test_a_file_name_cannot_steer_the_terminal(cli):
    assert cli("risk", "\x1b[2Jabsent.csv").err.strip().isprintable()


def test_tables_and_notes_into_a_closed_pipe_still_give_the_report(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    rb.sample("wti")[:50].to_csv(tmp_path / "prices.csv")
    command = [sys.executable, "-m", "relu_bt", "risk", "prices.csv", "--report", "page.html"]
    done = subprocess.run(command, stdout=writing, stderr=writing, cwd=tmp_path)
    os.close(writing)
    assert (done.returncode, (tmp_path / "page.html").exists()) == (0, True)


def test_a_folder_and_a_history_of_bounds_show_progress(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("relu_bt.progress.NOTE_SECONDS", 0)
    bars = rb.sample("nasdaq")[:500]
    for name in "ab":
        bars.to_csv(tmp_path / f"{name}.csv")
    rb.read_universe(tmp_path)
    assert "Reading: 1 of 2.\nReading: 2 of 2.\n" in capsys.readouterr().err
    rb.risk.bound_history(rb.features.close, bars, 0.03)
    assert "Bounding: 256 of 500.\nBounding: 500 of 500.\n" in capsys.readouterr().err


def test_work_of_many_backtests_shows_progress(capsys, monkeypatch):
    class Holds(bt.Strategy):
        def nextstart(self):
            self.buy(size=2)

    monkeypatch.setattr("relu_bt.progress.NOTE_SECONDS", 0)
    bars = rb.sample("nasdaq")[:300]
    rb.stress(Holds, bars, budget=4)
    assert "Stress-testing: 3 of 4.\nStress-testing: 4 of 4.\n" in capsys.readouterr().err
    rb.next_orders(Holds, bars)
    assert "Rehearsing: 1 so far.\nRehearsing: 2 so far.\n" in capsys.readouterr().err
