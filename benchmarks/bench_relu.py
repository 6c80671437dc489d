"""`rb.relu` and features on arrays."""

import numba
import numpy as np

import relu_bt as rb
from benchmarks.harness import Comparison, best_times
from benchmarks.prices import minute_bars
from relu_bt import features as F


@numba.njit
def scalar_loop(x, out):
    last = 0.0
    for i in range(x.size):
        if np.isfinite(x[i]):
            last = x[i] if x[i] > 0 else 0.0
        out[i] = last


def kernel_rows(size, goals):
    x, out = np.random.default_rng(0).normal(size=size), np.empty(size)
    peers = {
        "`np.maximum(out=)`": lambda: np.maximum(x, 0.0, out=out),
        "scalar numba loop": lambda: scalar_loop(x, out),
        "`np.copyto`, the limit": lambda: np.copyto(out, x),
    }
    ours, *theirs = best_times(lambda: rb.relu(x, out), *peers.values(), rounds=15)
    for peer, seconds, goal in zip(peers, theirs, goals, strict=True):
        yield Comparison(f"`relu`, {size:,} values", peer, ours, seconds, goal)


def feature_row(count):
    bars = minute_bars(count)
    feature = F.sortino(F.returns(F.close), 200)

    def by_pandas():
        r = bars.close.pct_change()
        return r.rolling(200).mean() / (r.clip(upper=0) ** 2).rolling(200).mean() ** 0.5

    np.testing.assert_allclose(feature.batch(bars), by_pandas(), atol=1e-8)
    times = best_times(lambda: feature.batch(bars), by_pandas)
    return Comparison(f"Rolling Sortino, {count:,} bars", "pandas", *times, 2)


def run():
    yield from kernel_rows(30_000, (3, 4, None))
    yield from kernel_rows(10_000_000, (None, None, 1 / 1.3))
    yield from map(feature_row, (1000, 1_000_000))
