"""Evaluating, enclosing and searching a program, over one box or many.

The last axis of the limits runs over the inputs. Results keep the other axes and add one for the
outputs. A box's result depends neither on the other boxes nor on the number of threads.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relu_bt.errors import InputError, finite, whole
from relu_bt.kernels.jit import Floats, clock
from relu_bt.kernels.patience import in_python
from relu_bt.notes import note
from relu_bt.relaxation.attained import Problems, new_problems
from relu_bt.relaxation.branch_and_bound import ONE_PASS_STEPS, advance
from relu_bt.relaxation.evaluation import evaluate_rows
from relu_bt.relaxation.long_search import LONG, LongSearch
from relu_bt.relaxation.one_pass import enclose_rows
from relu_bt.relaxation.open_boxes import make_room, no_boxes
from relu_bt.relaxation.program import Ints, Program
from relu_bt.relaxation.rounding import UNIT
from relu_bt.relaxation.workers import Crew, borrowed_workspace, share
from relu_bt.relaxation.workspace import DIVIDES_BY_ZERO, LOG_OF_ZERO, NEGATIVE_ROOT, Work

DEFAULT_BUDGET = 50_000  # enclosures for each box and output
LEAST_BUDGET = 20
LARGE = 60_000  # a program that costs more gets a smaller default budget, to end within seconds
NOTE_SECONDS = 10  # between notes of progress
MOST_STEPS = 100
_SMALL_JOB = 50_000  # in slots visited: Python does that many in a second or two
_WORK_BETWEEN_PAUSES = 2**21  # in weights and slots visited: some milliseconds


@dataclass(frozen=True)
class Search:
    """Each field has the boxes' axes, then one for the outputs, then any that are noted."""

    lower: Floats
    upper: Floats
    attained: Floats  # [..., 2]: the least and greatest value seen; NaN if none was defined
    attained_at: Floats  # [..., 2, inputs]
    converged: NDArray[np.bool_]
    boxes: Ints
    reason: str | None  # why some bound is infinite, or leaves out points that have no value


def evaluate(program: Program, points: ArrayLike) -> Floats:
    """The outputs in float64; NaN where they are undefined."""
    shape, rows = _rows(program, points, "points")
    values = np.empty((len(rows), program.n_outputs))
    _over_rows(evaluate_rows, program, 1, rows, values)
    return values.reshape(*shape, program.n_outputs)


def enclose(
    program: Program,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    steps: int | None = ONE_PASS_STEPS,
    threads: int | None = None,
) -> tuple[Floats, Floats]:
    """Proved (low, high) of the outputs in one pass, with `steps` of backward refinement.

    None leaves the backward pass out, and with it the polynomials.
    """
    shape, low, high = _boxes(program, lower, upper)
    ends = np.empty((len(low), 2, program.n_outputs))
    effort = -1 if steps is None else whole("steps", steps, 0, MOST_STEPS)
    _over_rows(enclose_rows, program, threads, low, high, ends, steps=effort)
    ends = ends.reshape(*shape, 2, program.n_outputs)
    return ends[..., 0, :], ends[..., 1, :]


def search(
    program: Program,
    lower: ArrayLike,
    upper: ArrayLike,
    tolerance: float | None = 0.01,
    *,
    budget: int | None = None,
    seconds: float | None = None,
    threshold: float | None = None,
    threads: int | None = None,
) -> Search:
    """Splits each box until it is bounded within `tolerance` of values seen. None: one pass.

    `budget` limits the enclosures for each box and output. `seconds`, for the whole call, replaces
    it. With a `threshold` the search ends once `lower > threshold` or `attained[0] <= threshold`.
    """
    shape, low, high = _boxes(program, lower, upper)
    budget = default_budget(program) if budget is None else whole("budget", budget, 1, 2**62)
    if seconds is not None:
        seconds, budget = finite("seconds", seconds, 0), 2**62
    if tolerance is None:
        tolerance, budget = 0.0, 1
    tolerance = finite("tolerance", tolerance, 0)
    level = math.nan if threshold is None else finite("threshold", threshold)
    rows, outputs = np.divmod(np.arange(len(low) * program.n_outputs), program.n_outputs or 1)
    problems = new_problems(low, high, rows, outputs, tolerance, level)
    report = _reporter(problems)

    def task(work: Work, part: range, crew: Crew) -> Iterator[None]:
        boxes, p = no_boxes(program.n_inputs), part.start
        end = math.inf if seconds is None else clock() + seconds
        turn, turn_ends = -1, end

        def in_time() -> bool:
            return clock() < turn_ends

        while p < part.stop:
            if seconds is not None and turn != p:  # each gets an even share of what is left
                turn, turn_ends = p, end - (end - clock()) * (1 - 1 / (part.stop - p))
            if problems.boxes[p] >= LONG:
                for _ in LongSearch(work, boxes, problems, p, crew).rounds(budget, in_time):
                    yield report()
                p += 1
            else:
                make_room(boxes)
                run, quota = _runner(advance, program, len(rows))
                stop, most = part.stop if seconds is None else p + 1, budget if in_time() else 0
                p = run(work, boxes, problems, p, stop, most, quota, LONG)
            yield report()

    share(program, len(rows), threads, task, evenly=seconds is not None)
    return _result(problems, (*shape, program.n_outputs))


def default_budget(program: Program, most: int = DEFAULT_BUDGET, large: int = LARGE) -> int:
    """`most` boxes, or fewer in proportion as one box costs more than `large`."""
    cost = program.n_slots * (program.n_inputs + program.n_relaxed)
    return max(most * large // max(cost, large), LEAST_BUDGET)


def _reporter(problems: Problems) -> Callable[[], None]:
    """A function to call at each pause."""
    due = clock() + NOTE_SECONDS

    def report() -> None:
        nonlocal due
        now, boxes = clock(), problems.boxes
        if now >= due:
            due = now + NOTE_SECONDS
            begun = np.count_nonzero(boxes)
            note(f"Bounding range {begun:,} of {len(boxes):,}; {boxes.sum():,} boxes so far.")

    return report


@np.errstate(invalid="ignore", over="ignore")
def _result(problems: Problems, shape: tuple[int, ...]) -> Search:
    proved, best = problems.sides["proved"], problems.sides["best"]
    defined = best.max(axis=1, keepdims=True) > -np.inf
    gap = np.where(proved == best, 0.0, proved - best)
    allowance = np.maximum(problems.sides["allowance"], 0.0) + 16 * UNIT * np.abs(best)
    excess = np.fmax(gap - allowance, 0.0).sum(axis=1)
    converged = ((excess == 0) | (excess <= problems.tolerance * best.sum(axis=1))) & defined[:, 0]
    converged &= (gap < np.inf).all(axis=1)
    return Search(
        lower=(0.0 - proved[:, 0]).reshape(shape),
        upper=(0.0 + proved[:, 1]).reshape(shape),
        attained=np.where(defined, best * (-1, 1) + 0.0, np.nan).reshape(*shape, 2),
        attained_at=problems.points.reshape(*shape, *problems.points.shape[1:]),
        converged=converged.reshape(shape),
        boxes=problems.boxes.reshape(shape),
        reason=_reason(problems.events, np.isinf(np.abs(proved).max(axis=1))),
    )


def _reason(events: Ints, infinite: NDArray[np.bool_]) -> str | None:
    if not infinite.any():
        negative = (events & NEGATIVE_ROOT).any()
        return "a square root may have no value on part of the range" if negative else None
    met = np.bitwise_or.reduce(events[infinite])
    causes = {
        DIVIDES_BY_ZERO: "a denominator can reach 0",
        LOG_OF_ZERO: "the argument of a logarithm can reach 0",
        NEGATIVE_ROOT: "the argument of a square root can be negative",
    }
    named = [text for event, text in causes.items() if met & event]
    return "; ".join(named) or "a value is infinite or overflows"


def _rows(program: Program, values: ArrayLike, name: str) -> tuple[tuple[int, ...], Floats]:
    try:
        array = np.array(values, dtype=np.float64, order="C", ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.shape[-1] != program.n_inputs:
        raise InputError(
            f"{name} has shape {array.shape}, but its last axis must hold "
            f"the {program.n_inputs} inputs."
        )
    return array.shape[:-1], array.reshape(math.prod(array.shape[:-1]), program.n_inputs)


def _boxes(
    program: Program, lower: ArrayLike, upper: ArrayLike
) -> tuple[tuple[int, ...], Floats, Floats]:
    (shape, low), (other, high) = _rows(program, lower, "lower"), _rows(program, upper, "upper")
    if shape != other:
        inputs = program.n_inputs
        raise InputError(f"lower has shape {(*shape, inputs)} but upper has {(*other, inputs)}.")
    if not (low <= high).all():
        row, i = np.argwhere(~(low <= high))[0]
        fault = "lower is above upper" if low[row, i] > high[row, i] else "A limit is NaN"
        place = f"input {i} of box {row}" if shape else f"input {i}"
        raise InputError(f"{fault} at {place}: [{low[row, i]}, {high[row, i]}].")
    return shape, low, high


def _quota(program: Program) -> int:
    """How many boxes to work on before returning to Python, for Ctrl-C and the clock."""
    if program.custom:
        return 1
    forward = program.code.weights.size + 64 * program.n_slots
    return 1 + _WORK_BETWEEN_PAUSES // (4096 + forward + program.n_relaxed**3 // 256)


def _runner(
    entry: Callable[..., Any], program: Program, boxes: int
) -> tuple[Callable[..., Any], int]:
    """A way to run an entry, and its quota. A small job need not wait for the compiler."""
    small = boxes * (program.n_slots + program.n_relaxed**2) <= _SMALL_JOB
    plain = in_python(entry) if small else None
    return (plain, 1) if plain else (entry, _quota(program))


def _over_rows(
    entry: Callable[..., None], program: Program, threads: int | None, *tables: Floats, **same: int
) -> None:
    def task(work: Work, part: range, crew: Crew) -> Iterator[None]:
        first = part.start
        while first < part.stop:
            run, quota = _runner(entry, program, len(tables[0]))
            rows = slice(first, min(first + quota, part.stop))
            run(work, *(table[rows] for table in tables), *same.values())
            first = rows.stop
            yield

    count = len(tables[0])
    run, quota = _runner(entry, program, count)
    if count > quota:
        return share(program, count, threads if count > _quota(program) else 1, task)
    with borrowed_workspace(program) as (work, check):  # too short a job to share or to pause
        run(work, *tables, *same.values())
        return check()
