"""Whole processes: with warm caches, and the first on a machine."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import Comparison, best_times, once


def process(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def run():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has its bytecode
    for arguments, imports, goal in (
        ("--help", "numpy, pandas", 1),
        ("backtest sample:nasdaq", "numba, pandas, backtrader", 1 / 2.5),
    ):
        ours = process("-m", "relu_bt", *arguments.split())
        times = best_times(ours, process("-c", f"import {imports}"))
        yield Comparison(f"`relu-bt {arguments}`", f"`import {imports}`", *times, goal)
    for arguments in ("backtest sample:nasdaq", "stress sample:nasdaq --end 2018-10-03 --move 3%"):
        ours = process("-m", "relu_bt", *arguments.split())
        with tempfile.TemporaryDirectory() as cache:
            fresh = partial(ours, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            times = once(fresh), once(fresh)
        task = f"The first `relu-bt {arguments.split()[0]}`, which compiles"
        yield Comparison(task, "its second run", *times)
