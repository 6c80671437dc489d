"""Branch and bound on one side of a problem, with products of facts as the bound.

A box costs as much as hundreds that `branch_and_bound` encloses, but needs far fewer cuts.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.branch_and_bound import SEARCH_STEPS
from relu_bt.relaxation.one_pass import enclose_rows
from relu_bt.relaxation.product_weights import WeightSearch
from relu_bt.relaxation.products import ReluFacts
from relu_bt.relaxation.workspace import Work

LEAST_ROUNDS, MOST_ROUNDS = 4, 40  # of `improve` on one box
GUESSES, ROUNDS_BETWEEN_GUESSES = 128, 3
MOST_KEPT = 16  # searches for weights, on one side
STALLED = 0.85  # a box is cut once two rounds leave this share of its distance from the target


@dataclass(eq=False)
class Part:
    """A box, and the bound on sign * output over it."""

    lower: Floats
    upper: Floats
    output: int
    sign: float
    bound: float
    whole: WeightSearch | None = None  # of the part that this is a half of
    guesses: Floats | None = None  # points at which it may be high
    cut: int | None = None  # the input along which to halve it, once it has stalled
    _weights: WeightSearch | None = None
    _ceilings: list[float] = field(default_factory=list)

    @np.errstate(all="ignore")
    def improve(self, target: float, work: Work) -> None:
        try:
            self._weights = self._weights or self._begin(work)
            self._go_on(self._weights, target)
        except np.linalg.LinAlgError:  # nothing is curved, or the numbers are out of range
            self.cut, self._weights = int(np.nanargmax(self.upper - self.lower)), None

    def _begin(self, work: Work) -> WeightSearch:
        ends = np.empty((1, 2, len(work.code.outputs)))
        enclose_rows(work, self.lower[None], self.upper[None], ends, SEARCH_STEPS)
        self.bound = min(self.bound, (self.sign * ends[0, :, self.output]).max())
        facts = ReluFacts.of(work, work.code.outputs[self.output], self.sign)
        finite = np.isfinite(facts.forms).all() and np.isfinite(facts.objective).all()
        if not (finite and facts.n_relus and len(facts.inputs)):
            raise np.linalg.LinAlgError
        weights = WeightSearch(facts)
        if self.whole:
            weights.start_from(self.whole)
            self.whole = None
        return weights

    def _go_on(self, weights: WeightSearch, target: float) -> None:
        weights.improve()
        self.bound = min(self.bound, weights.ceiling)
        self._ceilings.append(weights.ceiling - target)
        rounds, facts = len(self._ceilings), weights.facts
        before, now = self._ceilings[-3:][0], self._ceilings[-1]
        stalled = rounds >= LEAST_ROUNDS and math.inf > now > STALLED * before
        finished = stalled or rounds == MOST_ROUNDS or self.bound <= target
        if not (finished or rounds % ROUNDS_BETWEEN_GUESSES == 0):
            return
        means, spreads = weights.moments()
        unknowns = slice(1, 1 + len(facts.inputs))
        # Draws with those moments, as in Goemans and Williamson's rounding.
        draws = np.random.default_rng(rounds).normal(size=(GUESSES, spreads.shape[1]))
        symbols = np.nan_to_num(means[unknowns] + draws @ spreads[unknowns].T)
        self.guesses = np.tile(self.lower / 2 + self.upper / 2, (GUESSES, 1))
        self.guesses[:, facts.inputs] += symbols * (self.upper - self.lower)[facts.inputs]
        if finished:
            # The cut goes through the unknown that makes the ReLUs' inputs vary most.
            on, off = np.split(facts.forms[1 : 1 + 2 * facts.n_relus], 2)
            shares = np.abs((on - off) * ((on - off) @ spreads @ spreads.T)).sum(axis=0)
            self.cut = int(facts.inputs[shares[unknowns].argmax()])

    def forget(self) -> None:
        """Frees the memory of the search for weights, which would then start again."""
        self.whole, self._weights, self._ceilings = None, None, []

    def halves(self) -> list["Part"]:
        upper, lower = self.upper.copy(), self.lower.copy()
        middle = self.lower[self.cut] / 2 + self.upper[self.cut] / 2
        upper[self.cut] = lower[self.cut] = np.clip(middle, lower[self.cut], upper[self.cut])
        limits = (self.lower, upper), (lower, self.upper)
        return [
            Part(low, high, self.output, self.sign, self.bound, self._weights)
            for low, high in limits
        ]


class Cover:
    """Parts that together cover a box."""

    def __init__(self, whole: Part) -> None:
        self.parts = [whole]

    @property
    def bound(self) -> float:
        return max(part.bound for part in self.parts)

    def due(self, target: float) -> list[Part]:
        """The one or two parts to improve next. Cuts the worst if that has stalled."""
        parts = self.parts
        parts.sort(key=lambda part: -part.bound)
        if parts[0].bound <= target:
            return []
        if parts[0].cut is not None:
            parts[:1] = parts[0].halves()
        for part in parts[MOST_KEPT:]:
            part.forget()
        pressing = parts[0].bound - (parts[0].bound - target) / 4
        return [part for part in parts[:2] if part.cut is None and not part.bound < pressing]


class _OneBlasThread:
    """BLAS would otherwise split its sums by the number of cores, and fight our threads."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0
        self._limit: Any = None

    @cached_property
    def _pools(self) -> Any:
        from threadpoolctl import ThreadpoolController  # it looks through every loaded library

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._pools.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
