"""One strategy on one market, put to any number of stresses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.prices.market import Market
from relu_bt.progress import Advance, progress
from relu_bt.proofs.moves import MOST_MOVE
from relu_bt.trading.account import Account
from relu_bt.trading.book import Run
from relu_bt.trading.rules import Rules
from relu_bt.trading.stress.coming import ComingBars, Limits
from relu_bt.trading.stress.history import bootstrap_loss, past_path
from relu_bt.trading.stress.hunt import Hunt
from relu_bt.trading.stress.proof import Proof, Worst, is_tight
from relu_bt.trading.stress.result import Breach, Stress
from relu_bt.trading.stress.simulator import Simulator
from relu_bt.trading.stress.today import Today, went_bust
from relu_bt.trading.trades import logged_table

DOING = "Stress-testing"
RUNS = 40  # whole backtests, of a strategy that the simulator cannot follow
DRAWS, SLOW_DRAWS = 5_000, 200  # of the bootstrap
GRID_MOVES, GRID_HORIZONS, GRID_BUDGET = (0.5, 1.0, 2.0), 5, 2_000
MOVE_STEPS, FINEST_MOVE = 200, 1e-7  # a breach is bracketed to a 200th of its move


@dataclass(frozen=True, eq=False)
class Tester:
    name: str
    params: dict[str, Any]
    rules: Rules | None  # None for a plain strategy
    coming: ComingBars
    account: Account
    start: int | None
    engine: Callable[[Market, Account, int | None], Run]  # a whole backtest, from a first row
    tolerance: float
    budget: int | None

    def stress(self, limits: Limits) -> Stress:
        with progress(DOING, None if self.rules else self.budget or RUNS) as advance:
            worst = self._worst(limits, advance)
        return self._result(limits, worst)

    def breach(self, limits: Limits, limit: float) -> Stress:
        """At the smallest move that is found to lose more. The assets' moves keep their ratios."""

        def scaled(move: float) -> Limits:
            largest = limits.moves.max()
            ratios = limits.moves / largest if largest else np.ones(len(limits.moves))
            return replace(limits, moves=ratios * move)

        guess = float(limits.moves.max()) or 0.01
        with progress(DOING, None) as advance:
            worst = cache(lambda move: self._worst(scaled(move), advance))
            move, safe = _turning_point(lambda x: worst(x).found - limit, guess)[1], None
            if self.rules:
                safe = _turning_point(lambda x: (worst(x).proved or 0.0) - limit, move or guess)[0]
        shown = MOST_MOVE if move is None else move
        return replace(self._result(scaled(shown), worst(shown)), breach=Breach(limit, safe, move))

    def replay(self, rows: slice, label: str) -> Stress:
        path = past_path(self.coming, rows)
        limits = Limits(self.coming, abs(path[:, 0]).max(axis=1), 0.0, 0.0)
        return replace(
            self._result(limits, Worst(None, np.nan, path, 0, ("a replay is one path",))),
            assumed=f"prices move as in {label}; {self.coming.in_words()}",
            buy_and_hold=self._held((1 + path[:, 0]).prod(axis=1)),
            replay=label,
        )

    @cached_property
    def _terms(self) -> Account:
        return self.coming.terms(self.account)

    @cached_property
    def _first(self) -> int | None:
        if self.rules is None:
            return self.start
        return min(self.rules.span(self.name, self.coming.still, self.start)[0], self.coming.today)

    @cached_property
    def _today(self) -> Today:
        assert self.rules
        return Today.of(self.name, self.rules, self.coming, self._terms, self._first or 0)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self._today)

    def _run(self, market: Market) -> Run:
        run = self.engine(market, self._terms, self._first)
        if len(run.equity) <= self.coming.today + 1:
            raise went_bust(self.name)
        if len(run.deposits):
            raise InputError(f"{self.name} adds or takes out cash, so its loss cannot be stressed.")
        return run

    def _losses(self, advance: Advance, paths: Floats) -> Floats:
        """By a whole backtest for each."""
        losses = []
        for path in paths:
            equity = self._run(self.coming.after(path)).equity
            losses.append(1 - equity[-1] / equity[self.coming.today])
            advance(1)
        return np.array(losses)

    def _worst(self, limits: Limits, advance: Advance) -> Worst:
        hunt = Hunt(partial(self._losses, advance), limits.ends)
        if self.rules:
            effort = self.tolerance, self.budget, advance
            worst = Proof(self._today, self._simulator, limits, *effort).worst()
            if self._simulator.is_exact:
                return worst
            hunt.consider(worst.path[None])
            if not is_tight(worst.proved or 0.0, hunt.loss, self.tolerance):
                self._try_runs(hunt, RUNS)
            return replace(worst, found=hunt.loss, path=hunt.path)
        self._try_runs(hunt, self.budget or RUNS)
        tried = f"worst of {hunt.tried} paths" if hunt.tried > 1 else "only path"
        reason = f"it is not a SignalStrategy, so this is the {tried} tried"
        return Worst(None, hunt.loss, hunt.path, 0, (reason,))

    def _try_runs(self, hunt: Hunt, runs: int) -> None:
        hunt.begin(self._holdings, runs - 2 * (runs // 4))
        hunt.improve((runs - hunt.tried) // 2, 2)

    @cached_property
    def _holdings(self) -> Floats:
        """The value of each position today, over the equity."""
        coming, run = self.coming, self._run(self.coming.still)
        fills = run.fills[run.fills["bar"] <= coming.today]
        units = np.bincount(fills["asset"], fills["size"], len(run.multiplier)) * run.multiplier
        return np.asarray(units[coming.assets] * coming.closes / run.equity[coming.today])

    def _held(self, growth: Floats) -> float:
        """The loss of today's equity, if it is held in the assets by their shares."""
        shares = self.rules and self.rules.shares
        if not shares:
            return float(1 - growth.mean())
        return float((1 - growth) @ [shares[name] for name in self.coming.names])

    def _bootstrap(self) -> float:
        if self.rules:
            draws = SLOW_DRAWS if self._simulator.is_slow else DRAWS
            return bootstrap_loss(self.coming, self._simulator.losses, draws)
        return bootstrap_loss(
            self.coming, lambda x: (1 - (1 + x[:, :, 0]).prod(axis=2)) @ self._holdings, DRAWS
        )

    def _grid(self, limits: Limits, whole: Worst) -> pd.DataFrame:
        with progress(DOING, None) as advance:
            rows = list(self._grid_rows(limits, whole, advance))
        return pd.DataFrame(rows, columns=["horizon", "move", "proved", "attained"])

    def _grid_rows(self, limits: Limits, whole: Worst, advance: Advance) -> Iterator[object]:
        last = self.coming.horizon
        for horizon in np.unique(np.linspace(1, last, GRID_HORIZONS).round().astype(int)).tolist():
            coming = replace(self.coming, horizon=horizon)
            quick = replace(self, coming=coming, budget=min(self.budget or np.inf, GRID_BUDGET))  # type: ignore[arg-type]
            for times in GRID_MOVES:
                own = replace(limits, coming=coming, moves=limits.moves * times)
                if own.moves.max() <= MOST_MOVE:
                    worst = whole if (horizon, times) == (last, 1) else quick._worst(own, advance)
                    yield horizon, own.moves.max(), worst.proved, worst.found

    def _result(self, limits: Limits, worst: Worst) -> Stress:
        """Its figures for the path are those of a whole backtest."""
        coming, market = self.coming, self.coming.after(worst.path)
        run, today = self._run(market), coming.today
        equity = pd.Series(run.equity[today:], market.times[today : len(run.equity)], name="equity")
        attained = float(1 - run.equity[-1] / run.equity[today])
        converged = worst.proved is not None and is_tight(worst.proved, attained, self.tolerance)
        reasons = worst.reasons or ("no path was found that comes nearer to the bound",)
        pasts = zip(coming.names, coming.past_bars, strict=True)
        paths = {name: market.bars[name].iloc[past:].copy() for name, past in pasts}
        fills = run.fills[run.fills["bar"] > today]
        return Stress(
            self.name,
            self.params,
            coming.horizon,
            dict(zip(coming.names, limits.moves.tolist(), strict=True)),
            limits.in_words(),
            None if worst.proved is None else float(worst.proved),
            attained,
            bool(converged),
            None if converged else "; ".join(reasons),
            worst.boxes,
            paths if len(market.bars) > 1 else paths[coming.names[0]],
            pd.DataFrame(market.closes[today:, coming.assets], market.times[today:], coming.names),
            equity,
            logged_table(market, fills, "size", "price", "commission", "slippage"),
            self._held((1 - limits.moves) ** coming.has_bar.sum(axis=1)),
            self._bootstrap,
            None if worst.proved is None else partial(self._grid, limits, worst),
        )


def _turning_point(
    excess: Callable[[float], float], guess: float
) -> tuple[float | None, float | None]:
    """A move whose excess is 0 or less, and a slightly greater one whose excess is above 0."""
    low, high = 0.0, guess
    if excess(low) > 0:
        return None, low
    while not excess(high) > 0:
        if high >= MOST_MOVE:
            return high, None
        low, high = high, min(2 * high, MOST_MOVE)
    by_secant = True  # losses grow about in proportion, but halving must end the search
    while (width := high - low) > high / MOVE_STEPS + FINEST_MOVE:
        share = excess(low) / (excess(low) - excess(high)) if by_secant else 0.5
        near = min(0.9 * high / MOVE_STEPS, width / 2)
        middle = min(max(low + np.nan_to_num(share) * width, low + near), high - near)
        low, high = (low, middle) if excess(middle) > 0 else (middle, high)
        by_secant = not by_secant or high - low < width / 2
    return float(low), float(high)
