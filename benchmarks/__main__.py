"""`python -m benchmarks [NAME ...]` prints every row; with no name it also updates the docs."""

import importlib
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Comparison

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
HEADER = "| Task | Peer | relu-bt | Peer | Ratio |"
# The rows that the manual shows, by their task and peer: those to choose by, and those we lose.
SHOWN = (
    "^Backtest in Cerebro, 100,000",
    "^A backtrader strategy, 100,000",
    "^Two moving averages in a class",
    "^One compiled backtest",
    "^Sweep gain-loss.*vectorbt",
    "^Sweep with an ATR stop",
    "^The best 50 of 500",
    ": TA-Lib",
    "^Bounds to 1%.*1x256",
    "^Flip prices, 2x32: ",
    "^2x256 network, 1 row: onnxruntime",
    "^LSTM .* 1,000 rows",
    "^All metrics, Series of 2,500",
    "^Two models of value at risk",
    "^Read a clean CSV, (1,000,000|5,000) rows: pandas",
    "^Live latency( with the journal)?, median",
    "^`relu`, 30,000 values: `np.maximum",
    "^The first `relu-bt",
)


def measure(name: str) -> list[Comparison]:
    rows = []
    for row in importlib.import_module(f"benchmarks.bench_{name}").run():
        rows.append(row)
        print(table_line(row), goal_cell(row), flush=True)
    return rows


def amount(value: float, unit: str) -> str:
    value = float(f"{value:.3g}")
    if unit == "s":
        for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")):  # noqa: B007
            if value >= scale:
                break
        value /= scale
    return f"{value:,g} {unit}".strip()


def table_line(row: Comparison) -> str:
    figures = amount(row.ours, row.unit), amount(row.theirs, row.unit), amount(row.ratio, "")
    return f"| {' | '.join((row.task, row.peer, *figures))} |"


def goal_cell(row: Comparison) -> str:
    if row.goal is None:
        return "|"
    return f"{amount(row.goal, '')}{', missed' if row.ratio < row.goal else ''} |"


def write_page(rows: list[Comparison]) -> None:
    shown = [
        row for wanted in SHOWN for row in rows if re.search(wanted, f"{row.task}: {row.peer}")
    ]
    table = "\n".join([HEADER, "|---|---|--:|--:|--:|", *map(table_line, shown), ""])
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(r"(?m)^\| Task .*\n(\|.*\n)*", lambda _: table, page), "utf-8")


def use_one_thread() -> None:
    for library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"


def main(names: list[str]) -> None:
    use_one_thread()
    every = [path.stem.removeprefix("bench_") for path in sorted(HERE.glob("bench_*.py"))]
    print(HEADER, "Goal |", flush=True)
    # A new process for each, so that none inherits another's heap or threads.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        worker = importlib.import_module("benchmarks.__main__").measure
        rows = [row for group in pool.map(worker, names or every) for row in group]
    if not names:
        write_page(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
