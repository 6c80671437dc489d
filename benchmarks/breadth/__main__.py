"""`python -m benchmarks.breadth [PATTERN]` times the cases that the pattern is found in.

Each has a new process, which has imported numpy, pandas, numba and backtrader, and nothing of
ours. Its first call loads the kernels from the disk cache. All times are CPU time.
"""

import argparse
import logging
import multiprocessing
import os
import re
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path

import numba

from benchmarks.__main__ import amount, use_one_thread
from benchmarks.breadth.cases import CASES, UNTIMED
from benchmarks.breadth.inputs import Inputs

ENOUGH_SECONDS, MOST_ROUNDS = 0.05, 20


def in_new_process(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["numba", "backtrader", "benchmarks.breadth.inputs"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def names_without_a_case() -> list[str]:
    import relu_bt as rb
    from relu_bt.cli.app import app

    names = [f"rb.{name}" for name in rb.__all__] + [f"F.{name}" for name in rb.features.__all__]
    names += [f"rb.risk.{x}" for x in dir(rb.risk) if callable(getattr(rb.risk, x)) and x[0] != "_"]
    names += [f"relu-bt {each.name or each.callback.__name__}" for each in app.registered_commands]
    text = "\n".join([*CASES, UNTIMED])
    return [name for name in names if not re.search(rf"{re.escape(name)}\b", text)]


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def seconds(case: str, inputs: Inputs) -> float:
    call = inputs.ready(case)
    start = cpu_seconds()
    call()
    return cpu_seconds() - start


def least_seconds(case: str, inputs: Inputs) -> float:
    times, start = [], cpu_seconds()
    while not times or (cpu_seconds() - start < ENOUGH_SECONDS and len(times) < MOST_ROUNDS):
        times.append(seconds(case, inputs))
    return min(times)


def measure(case: str, folder: Path, compiling: bool = False) -> list[float]:
    """The first call; the warm ones at both sizes; and the process's peak memory in MB."""
    logging.getLogger("relu_bt").setLevel(logging.WARNING)
    with chdir(folder), open(os.devnull, "w") as sink, redirect_stdout(sink):
        usual = Inputs(1)
        if compiling:
            os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
            numba.config.reload_config()
        first = seconds(case, usual)
        if compiling:
            return [first]
        warm = least_seconds(case, usual), least_seconds(case, Inputs(10))
    return [first, *warm, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    parser.add_argument("--compile", action="store_true", help="also with an empty numba cache")
    options = parser.parse_args()
    use_one_thread()
    if missing := in_new_process(names_without_a_case):
        sys.exit(f"No case for {', '.join(missing)}.")
    headings = "First", "Warm", "10 times", "Ratio", "Peak MB", *["Compiling"] * options.compile
    print(*(f"{heading:>9}" for heading in headings), " Case")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for case in filter(re.compile(options.pattern).search, CASES):
            run = partial(in_new_process, measure, case, Path(folder))
            try:
                first, usual, large, memory = run()
            except Exception as error:
                failed = True
                print(f"{'Failed':>49}  {case}: {error!r}", flush=True)
                continue
            cells = [amount(each, "s") for each in (first, usual, large)]
            cells += [f"{large / usual:.1f}", f"{memory:,.0f}"]
            if options.compile:
                cells += [amount(*run(True), "s")]
            print(*(f"{cell:>9}" for cell in cells), "", case, flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    # A new process finds functions by their module's name, which `__main__` is not.
    from benchmarks.breadth.__main__ import main

    main()
