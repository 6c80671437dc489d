"""Whole processes, with warm caches."""

import os
import subprocess
import sys
from functools import partial

from benchmarks.harness import Comparison, best_times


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
