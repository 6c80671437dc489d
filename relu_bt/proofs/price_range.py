"""The proved range of a feature over the paths that the coming closes can take."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from relu_bt.errors import InputError
from relu_bt.features.derived import label
from relu_bt.features.evaluation import RowStream
from relu_bt.features.expression import Feature
from relu_bt.features.other_data import Bars, Inputs
from relu_bt.kernels.jit import Floats
from relu_bt.proofs.networks import Bound
from relu_bt.proofs.prover import Effort, Prover, Start, last_values, search
from relu_bt.proofs.scenario import Move, Path, Range, Ranges, Scenario
from relu_bt.proofs.unrolling import CHANGE, GAP, LOWER_WICK, UPPER_WICK
from relu_bt.relaxation import search as engine
from relu_bt.relaxation.handlers import OpHandler, handler_list
from relu_bt.relaxation.search import DEFAULT_BUDGET, Search

MISSING_BUDGET = 100  # boxes in which to prove that a feature is never missing


@dataclass(frozen=True, eq=False, repr=False)
class PriceBound(Bound):
    """`attained_at` holds two paths of closes, and `attained_with` the other columns on them.

    Append a path to the bars, and `feature.batch` ends with that attained value, bit for bit.
    """

    attained_with: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    assumed: str = ""  # of the coming bars, in words

    def __repr__(self) -> str:
        return f"{super().__repr__()}, if {self.assumed}"


def bound_prices(
    feature: Feature,
    bars: Bars,
    move: Move = None,
    horizon: int = 1,
    *,
    prices: Range | None = None,
    ranges: Ranges = None,
    gap: float = 0.0,
    wick: float = 0.0,
    inputs: Inputs = None,
    order: int = 2,
    tolerance: float | None = 0.01,
    seconds: float | None = None,
    budget: int | None = None,
    handlers: Iterable[OpHandler] = (),
) -> PriceBound:
    """The range of `feature`, `horizon` bars after the last, over every path of closes.

    Each close lies within `move` of the one before, and within `prices`; without either, the move
    is the `usual_move`. A bar opens within `gap` of the close before, reaches up to `wick` beyond
    its open and close, and repeats the other columns, unless `ranges` gives them. Paths on which
    the feature is missing are left out. The other options are those of `bound`, but by default
    the search gets fewer boxes for a large feature or a long horizon.
    """
    scenario = Scenario.of(move, horizon, prices, ranges, gap, wick)
    prover = Prover(feature, scenario, order, handler_list(handlers))
    history = prover.history(bars, inputs)
    effort = Effort(tolerance, budget, DEFAULT_BUDGET, seconds, threads=None)
    return bound_from(prover, history, prover.start_after(history), effort)


def bound_from(prover: Prover, history: Path, start: Start, effort: Effort) -> PriceBound:
    """The bound after `start`, the last bar of `history`."""
    case = start.case
    found = case and search(case, *case.boxes(start.row), effort)
    if not (case and found) or math.isnan(found.lower.item()):
        raise InputError(
            "The signal has no value for any price in the range: a value that it reads from the "
            "last bars is missing, or it takes 0 over 0, or a root or logarithm below 0."
        )
    lower, upper = found.lower.item(), found.upper.item()

    low, high = case.boxes(start.row)
    points = [point for point in found.attained_at[0, 0] if not np.isnan(point).any()]
    if not (points and found.converged.item()):
        points += [low[0], low[0] / 2 + high[0] / 2, high[0]]
    last = last_bar(history)
    drawn = ({place: point[i] for place, i in case.coming.items()} for point in points)
    paths = [path_of(prover, start, last, numbers) for numbers in drawn]
    values = np.array([_value_after(prover.feature, history, path) for path in paths])
    ends = [np.argsort(side * values, kind="stable")[0] for side in (1, -1)]  # NaN sorts last
    attained = values[ends].tolist()

    def is_tight(least: float, most: float) -> bool:
        allowed = (1 + (effort.tolerance or 0)) * (most - least)
        return upper - lower <= allowed < math.inf or (lower, upper) == (least, most)

    # Rounding a path to prices can carry it over a jump. The engine also allows for rounding alone.
    by_rounding = found.converged.item() and not is_tight(*found.attained[0, 0].tolist())
    converged = is_tight(*attained) or (by_rounding and not math.isnan(attained[0]))
    others = {name: (paths[ends[0]][name], paths[ends[1]][name]) for name in history}
    missing = case.absent and engine.search(case.absent, low, high, budget=MISSING_BUDGET)
    reasons = []
    if math.isinf(lower) or math.isinf(upper):
        reasons.append(_why_infinite(found, attained))
    elif not (converged or effort.tolerance is None):
        reasons.append(_why_wide(found, effort, effort.boxes(case.value)))
    if missing and missing.upper.item():
        reasons.append("the signal may be missing on some paths, which are left out")
    return PriceBound(
        lower,
        upper,
        (attained[0], attained[1]),
        others.pop("close"),
        converged,
        found.boxes.item(),
        "; ".join(reasons) or None,
        {label(name): pair for name, pair in others.items() if name in prover.programs.read},
        prover.assumed(start),
    )


def last_bar(history: Path) -> dict[str, float]:
    """The last valid value of each column."""
    newest = {name: np.isnan(values[::-1]).argmin() for name, values in history.items()}
    return {name: history[name].item(-1 - back) for name, back in newest.items()}


def path_of(
    prover: Prover,
    start: Start,
    last: Mapping[str, float],
    numbers: Mapping[tuple[str, int], float],
) -> Path:
    """The bars for `numbers`, by column and bar. What they leave out moves as little as it may."""
    scenario = prover.scenario
    ranges = start.ranges | {GAP: (-scenario.gap, scenario.gap)}
    ranges |= dict.fromkeys([UPPER_WICK, LOWER_WICK], (0.0, scenario.wick))
    if scenario.shape.move is None:
        ranges.pop(CHANGE, None)
    drawn = {}
    for name, (low, high) in ranges.items():
        still = np.nan_to_num(last.get(name, 0.0))
        values = [numbers.get((name, bar), still) for bar in range(1, scenario.horizon + 1)]
        drawn[name] = np.clip(values, low, high)
    path = scenario.path(drawn, last, start.values)
    for (name, bar), expected in prover.programs.expected.items():
        path[name][bar - 1] = start.values.get(expected, np.nan)
    return path


def _value_after(feature: Feature, history: Path, path: Path) -> float:
    bars = {name: np.append(past, path[name]) for name, past in history.items()}
    return last_values(RowStream(feature), bars)[0]


def _why_infinite(found: Search, attained: list[float]) -> str:
    """The engine only knows what it could not rule out. A path shows what really happens."""
    ends = found.lower.item(), found.upper.item()
    doubt = f"the proof could not rule out that {found.reason}".replace("; ", ", or that ")
    if all(end == seen for end, seen in zip(ends, attained, strict=True) if math.isinf(end)):
        return f"a side is infinite, as is the signal on some path: {doubt}"
    return f"a side is infinite, though no path was found on which the signal is: {doubt}"


def _why_wide(found: Search, effort: Effort, budget: int) -> str:
    if found.converged.item():
        cause = "the prices found do not quite reach its ends"
    elif effort.seconds is None and found.boxes.item() >= budget:
        cause = f"the search used up its {budget:,} boxes"
    else:
        cause = "the search ended without closing the gap"
    return f"the proved range holds, but may be wider than the true one, as {cause}"
