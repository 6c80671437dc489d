"""Timing two pieces of code beside each other."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """One row of the table. Less is better on both sides, and the ratio is theirs over ours."""

    task: str
    peer: str
    ours: float
    theirs: float
    goal: float | None = None  # the least ratio aimed for
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_times(*calls: Callable[[], object], rounds: int = 5) -> list[float]:
    """The least wall time of each call, warm. They take turns, so they share any noise."""
    repeats = []
    for call in calls:
        call()
        repeats.append(max(1, int(0.02 / _seconds(call, 1))))
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            best[i] = min(best[i], _seconds(call, repeats[i]))
    return best


def once(call: Callable[[], object]) -> float:
    """The wall time of one call, for a peer too slow to repeat."""
    return _seconds(call, 1)


def _seconds(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats
