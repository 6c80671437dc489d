"""What a stress test returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from relu_bt.notes import count
from relu_bt.risk.figures import written
from relu_bt.shown import ShowsItself


@dataclass(frozen=True)
class Breach:
    """The moves between which a limit on the loss starts to be breached."""

    limit: float
    safe_move: float | None  # proved: no move up to it breaches the limit. None if none is
    move: float | None  # the smallest that was found to. None if none was


@dataclass(frozen=True, eq=False, repr=False)
class Stress(ShowsItself):
    """Losses are at the last coming close, as fractions of today's equity. A gain is negative."""

    strategy: str
    params: dict[str, Any]
    horizon: int
    moves: dict[str, float]  # of each asset; in a replay, its largest
    assumed: str
    proved: float | None  # no path loses more. None for a replay, and for a plain bt.Strategy
    attained: float  # on `path`
    converged: bool  # the two are within the tolerance
    reason: str | None  # why not
    boxes: int
    path: pd.DataFrame | dict[str, pd.DataFrame]  # the bars to append; for a book, of each asset
    closes: pd.DataFrame  # of each asset on that path, from today's
    equity: pd.Series  # likewise. It ends early if the account is ruined
    fills: pd.DataFrame  # on that path
    buy_and_hold: float  # the most that today's equity can lose, if it is all held in the assets
    _bootstrap: Callable[[], float] = field(compare=False)
    _grid: Callable[[], pd.DataFrame] | None = field(default=None, compare=False)
    breach: Breach | None = None
    replay: str | None = None

    @property
    def value(self) -> float:
        """Today's equity."""
        return float(self.equity.iloc[0])

    @property
    def proved_amount(self) -> float | None:
        return None if self.proved is None else self.proved * self.value

    @property
    def attained_amount(self) -> float:
        return self.attained * self.value

    @cached_property
    def bootstrap(self) -> float:
        """The loss that 99% of stretches of past returns stay within. NaN if they are too few.

        A plain bt.Strategy holds today's positions through them.
        """
        return self._bootstrap()

    @cached_property
    def grid(self) -> pd.DataFrame | None:
        """horizon, move (the largest asset's), proved, attained: from shorter searches."""
        return self._grid() if self._grid else None

    def __repr__(self) -> str:
        def both(loss: float) -> str:
            return f"{written(loss, 'fraction')} ({written(loss * self.value, 'amount')})"

        verb = "gains" if self.attained < 0 else "loses"
        found = f"{verb} {both(abs(self.attained))} in {count(self.horizon, 'bar')}"
        if self.replay:
            return f"{self.strategy} {found}, if {self.assumed}"
        bound = "Not proved" if self.proved is None else f"Proved at most {both(self.proved)}"
        return f"{self.strategy} {found} on the worst path found. {bound}, if {self.assumed}"
