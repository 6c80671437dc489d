"""A symbol's part of the paper account, with the orders that led to it and those that stand."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

FILLS_KEPT = 50  # of each symbol, for an alert after catching up


class PaperOrder(NamedTuple):
    key: str  # tells it from the others of its bar, also in a later run
    kind: str  # a SignalStrategy's reason, or backtrader's type of order
    size: float  # negative for a sale
    price: float | None  # of its fill, or at which it rests
    stamp: int  # of the bar in which it filled, or else after which it was placed
    held: float = 0.0  # by a SignalStrategy afterwards
    filled: datetime | None = None  # the time of that bar
    role: str = ""  # in a bracket

    @property
    def side(self) -> str:
        return "buy" if self.size > 0 else "sell"

    @property
    def held_before(self) -> float:
        return self.held - self.size

    def described(self) -> dict[str, Any]:
        return {"side": self.side, "size": abs(self.size), "kind": self.kind, "price": self.price}


class Position(NamedTuple):
    stance: float  # from the next open: the weight or, for a plain strategy, the units
    target: float | None = None  # that weight as a part of the account; None for a plain strategy
    fills: Sequence[PaperOrder] = ()  # the latest, oldest first
    standing: Sequence[PaperOrder] = ()  # due at the next open, or resting
    is_cut: bool = False  # cash or lots keep it from its target
    is_early: bool = False  # worked out before the other symbols' bars have come
