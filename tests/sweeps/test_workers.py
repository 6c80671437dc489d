import os
import socket
import sys
import time

import joblib
import pytest

import relu_bt as rb
from tests.market_data import random_bars
from tests.sweeps.plain import AboveAverage, Trend

BARS, GRID = random_bars(200), {"period": range(12)}
NEIGHBOUR = "def stretch(period):\n    return period + 1\n"
SOURCE = """
import os, threading
import backtrader as bt
import relu_bt as rb
from relu_bt import features as F
import sweep_neighbour

LOCK = threading.Lock()

class Locking(bt.Analyzer):
    def __init__(self):
        self.lock = threading.Lock()

class Gap(bt.Indicator):
    lines = ("gap",)
    params = (("period", 5),)
    plotinfo = {"subplot": True}

    def __init__(self):
        self.addminperiod(self.p.period + 1)

    def next(self):
        self.lines.gap[0] = self.data[0] - self.data[-self.p.period]

class Base(bt.Strategy):
    params = {"period": 5, "size": 10}

    def __init__(self):
        self._addanalyzer(Locking)
        self.gap = Gap(period=sweep_neighbour.stretch(self.p.period))

class Plain(Base):
    def __init__(self):
        with LOCK:
            super().__init__()

    def next(self):
        self.order_target_size(target=self.p.size * (self.gap.gap[0] > 0))

class Signal(rb.SignalStrategy):
    params = {"period": 5}

    def signal(self):
        if not self.p.period:
            raise ValueError(os.getpid())
        return F.returns().mean(sweep_neighbour.stretch(self.p.period))
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "sweep_neighbour.py").write_text(NEIGHBOUR)
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def same_rows_elsewhere(file, **where):
    for strategy, bars in (
        ("gain-loss", {"A": BARS, "B": random_bars(250, 1, "D")}),
        (f"{file}:Plain", BARS),
        (f"{file}:Signal", BARS),
    ):
        here = rb.sweep(strategy, bars, GRID, workers=1)
        there = rb.sweep(strategy, bars, GRID, **where)
        assert there.drop(columns="error").equals(here.drop(columns="error"))
        assert there.error[1:].isna().all()
        assert rb.overfitting(there) == rb.overfitting(here)
    assert here.error[0] == f"ValueError: {os.getpid()}" != there.error[0]


def test_processes_give_the_same_rows(eager, file):
    same_rows_elsewhere(file, workers=2)


def test_a_small_sweep_starts_nothing(monkeypatch):
    rb.sweep("gain-loss", BARS, GRID, workers=1)  # compiles
    monkeypatch.delattr(joblib, "Parallel")
    assert len(rb.sweep("gain-loss", BARS, GRID, workers=8)) == 12


def test_a_strategy_in_a_script_without_a_main_guard(python, file):
    script = """
from relu_bt.sweeps import workers
workers.WORTH_SHARING = workers.WORTH_STARTING = 0
bars = rb.sample("nasdaq")[:100]
for strategy in Plain, Signal:
    one, two = (rb.sweep(strategy, bars, {"period": range(4)}, workers=n) for n in (1, 2))
    print(one[1:].equals(two[1:]), one.final_value[1:].notna().all())
print(one.error[0] != two.error[0])
"""
    assert python(SOURCE + script, cwd=file.parent).split() == ["True"] * 5


def test_what_cannot_be_pickled_runs_here(eager, capsys):
    class Holding(AboveAverage):
        held = (letter for letter in "generator")

    assert rb.sweep(Holding, BARS, {"period": [3, 4]}, workers=2).error.isna().all()
    assert "stays in this process" in capsys.readouterr().err


def test_a_crashed_process_is_one_message(eager):
    here = os.getpid()

    class Crashing(Trend):
        def signal(self):
            return super().signal() if os.getpid() == here else os._exit(1)

    with pytest.raises(rb.InputError, match="A worker process died"):
        rb.sweep(Crashing, BARS, GRID, workers=2)


def test_an_unreachable_scheduler_is_named(cli, monkeypatch):
    monkeypatch.setattr("relu_bt.sweeps.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:  # bound and not listening, so connections are refused
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        outcome = cli("sweep", "sample:nasdaq", "--grid", "period=5,9", "--scheduler", address)
    assert outcome.code == 2
    assert f"Cannot reach a Dask scheduler at {address}" in outcome.err


def test_a_cluster_gives_the_same_rows_although_a_worker_is_killed(file, tmp_path, monkeypatch):
    import dask
    import psutil
    from distributed import LocalCluster

    arrivals, fuse = tmp_path / "arrivals", tmp_path / "fuse"

    def arrive():
        with arrivals.open("a") as log:
            print(os.getpid(), file=log)

    class Stowaway:
        """Travels with the bars."""

        def __reduce__(self):
            return arrive, ()

    class Fragile(Trend):
        params = {"stowaway": None, "always": False}

        def signal(self):
            if self.p.period == 40 and (self.p.always or fuse.exists()):
                fuse.unlink(missing_ok=True)
                os.kill(os.getpid(), 9)
            time.sleep(0.002)
            return super().signal()

    grid = {"period": range(2, 80)}
    expected = rb.sweep(Fragile, BARS, grid, workers=1)
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Without a dashboard the scheduler still serves its status pages, by default to any host.
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as cluster,
    ):
        address = cluster.scheduler_address
        family = psutil.Process(), *psutil.Process().children(recursive=True)
        sockets = [each for process in family for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        same_rows_elsewhere(file, scheduler=address)
        fuse.touch()
        rows = rb.sweep(Fragile, BARS, grid, scheduler=address, stowaway=Stowaway())
        assert rows.equals(expected)
        assert not fuse.exists()
        reached = arrivals.read_text().split()
        assert len(reached) == len(set(reached)) >= 2
        assert not [name for name in cluster.scheduler.worker_plugins if "relu" in name]

        cluster.scheduler.allowed_failures = 0
        with pytest.raises(rb.InputError, match="killed one worker after another"):
            rb.sweep(Fragile, BARS, grid, scheduler=address, always=True)


def test_what_the_workers_have_to_say_is_said_once(eager, capfd):
    class SizeLeftOut(AboveAverage):
        def next(self):
            self.buy()

    rb.sweep(SizeLeftOut, BARS, {"period": range(2, 14)}, workers=2)
    assert capfd.readouterr().err.count("SizeLeftOut gives its orders no size") == 1
