"""How much of a figure is luck: intervals from a circular block bootstrap."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from relu_bt.errors import finite, whole
from relu_bt.kernels.jit import Floats
from relu_bt.progress import progress
from relu_bt.risk.figures import Metrics, Undefined, side_by_side
from relu_bt.risk.metrics import METRICS
from relu_bt.risk.record import Record
from relu_bt.risk.targets import Target
from relu_bt.risk.terms import MetricOptions, Terms

RESAMPLED = ("sortino", "annual_sortino", "max_drawdown", "expected_shortfall")
LEVEL = 0.95
FEWEST_RETURNS = 20
MOST_RESAMPLES = 1_000_000
MOST_DRAWN = 10_000_000_000  # resamples times returns


@dataclass(frozen=True)
class Intervals:
    """The middle `level` of each figure over the resampled histories."""

    low: Metrics
    high: Metrics
    level: float
    resamples: int
    block: int
    seed: int

    def __repr__(self) -> str:
        table = side_by_side({"low": self.low, "high": self.high})
        return f"{self.level * 100:g}% intervals from {self.resamples:,} resamples\n{table}"


def confidence_intervals(
    returns: ArrayLike,
    target: Target = 0.0,
    *,
    level: float = LEVEL,
    resamples: int | None = None,
    block: int | None = None,
    seed: int = 0,
    **options: Unpack[MetricOptions],
) -> Intervals:
    """Intervals for Sortino, maximum drawdown and expected shortfall.

    Returns are redrawn in runs of `block` (default: the cube root of their number), which keeps
    calm and wild spells together. There are 1,000 resamples, falling to 200 at a million returns.
    """
    record = Record.of_returns(returns, Terms.checked(target, **options))
    return bootstrap(record, seed, level, resamples, block)


def bootstrap(
    record: Record,
    seed: int = 0,
    level: float = LEVEL,
    resamples: int | None = None,
    block: int | None = None,
) -> Intervals:
    n = max(record.count, 1)
    if resamples is None:
        resamples = min(1000, max(200, 200_000_000 // n))
    resamples = whole("resamples", resamples, 20, max(200, min(MOST_RESAMPLES, MOST_DRAWN // n)))
    block = whole("block", round(n ** (1 / 3)) if block is None else block, 1, n)
    level, seed = finite("level", level, 0.5, 0.999), whole("seed", seed, 0, 2**53)

    drawn: list[Metrics] = []
    if record.count >= FEWEST_RETURNS and not record.bust:
        returns, target = _runs(record.returns, block), record.target
        targets = _runs(target, block) if isinstance(target, np.ndarray) else None
        generator = np.random.default_rng(seed)
        with progress("Resampling", resamples) as advance:
            for _ in range(resamples):
                starts = generator.integers(n, size=-(-n // block))
                if targets is not None:
                    target = targets[starts].ravel()[:n]
                drawn.append(_figures(record.redrawn(returns[starts].ravel()[:n], target)))
                advance(1)

    def quantile(name: str, share: float) -> float:
        if record.bust:
            raise Undefined("a bust account cannot be resampled")
        if not drawn:
            raise Undefined(f"resampling takes at least {FEWEST_RETURNS} returns")
        values = np.array([figures[name] for figures in drawn])
        defined = np.flatnonzero(~np.isnan(values))
        ranked = defined[np.argsort(values[defined])] if defined.size else [0]
        chosen = drawn[ranked[round(share * (len(ranked) - 1))]]
        if name in chosen.reasons:
            raise Undefined(chosen.reasons[name], chosen[name])
        return chosen[name]

    low, high = Metrics(), Metrics()
    for name in RESAMPLED:
        low.work_out(name, quantile, name, (1 - level) / 2)
        high.work_out(name, quantile, name, (1 + level) / 2)
    return Intervals(low, high, level, resamples, block, seed)


def _runs(values: Floats, block: int) -> Floats:
    """A row for each start. The last ones wrap around."""
    return sliding_window_view(np.append(values, values[: block - 1]), block)


def _figures(record: Record) -> Metrics:
    figures = Metrics()
    for name in RESAMPLED:
        figures.work_out(name, METRICS[name].of, record)
    return figures
