"""What the coming bars may bring: checked, as numbers on each bar, as a path, and in words."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from relu_bt.errors import InputError, finite, whole
from relu_bt.features.derived import Of, label
from relu_bt.features.expression import Feature, Operand, as_feature
from relu_bt.features.graph import Column
from relu_bt.features.pointwise import Constant
from relu_bt.kernels.jit import Floats
from relu_bt.proofs.moves import MOST_MOVE, USUAL_MOVE
from relu_bt.proofs.unrolling import (
    CHANGE,
    GAP,
    LOWER_WICK,
    PRICES,
    UPPER_WICK,
    Shape,
    UnrolledFuture,
)

MOST_HORIZON = 20

# (low, high). Either can be a feature, which is read on the last bar that has come.
Range: TypeAlias = tuple[Operand, Operand]
Move: TypeAlias = Feature | float | None  # a fraction of the close; a feature is read likewise
Ranges: TypeAlias = Mapping[Any, Range] | None  # by the name of a column, or by an F.of
Path: TypeAlias = dict[str, Floats]  # bars, by column


@dataclass(frozen=True)
class Scenario:
    """A coming bar opens at the close before, goes straight to its close and repeats the rest."""

    horizon: int
    move: Feature | None  # of each close from the one before
    prices: tuple[Feature, Feature] | None  # of every coming close
    others: tuple[tuple[str, tuple[Feature, Feature]], ...] = ()  # columns with ranges of their own
    gap: float = 0.0  # of each open from the close before
    wick: float = 0.0  # of the high and the low beyond the open and the close
    also_read: frozenset[str] = frozenset()  # by other features, so that they may have ranges too

    @classmethod
    def of(
        cls,
        move: Move = None,
        horizon: int = 1,
        prices: Range | None = None,
        ranges: Ranges = None,
        gap: float = 0.0,
        wick: float = 0.0,
    ) -> Self:
        """Without a move or prices, the move is the usual one of the bars."""
        if not isinstance(ranges, Mapping | None):
            raise InputError('ranges must map columns to ranges, such as {"volume": (0, 5e9)}.')
        others = {_column(key): _ends(str(key), pair) for key, pair in (ranges or {}).items()}
        if "close" in others:
            raise InputError("Give the range of the close as prices, not among the ranges.")
        if move is None:
            move = USUAL_MOVE if prices is None else None
        elif not isinstance(move, Feature):
            advice = " For a range that reaches zero, give the prices."
            move = as_feature(price_fraction("move", move, advice))
        return cls(
            whole("horizon", horizon, 1, MOST_HORIZON),
            move,
            None if prices is None else _ends("prices", prices),
            tuple(sorted(others.items())),
            price_fraction("gap", gap),
            price_fraction("wick", wick),
        )

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that `ranges` reads."""
        moves = () if self.move is None else (self.move,)
        ends = (end for _, pair in self.others for end in pair)
        return (UnrolledFuture.last_close, *moves, *(self.prices or ()), *ends)

    @property
    def shape(self) -> Shape:
        given = tuple(name for name, _ in self.others)
        # For one bar, the close itself is the simplest unknown.
        if self.move is None or self.horizon == 1:
            return Shape(None, None, self.gap, self.wick, given)
        most = self.move.op.value if isinstance(self.move.op, Constant) else MOST_MOVE
        return Shape(most, self.prices, self.gap, self.wick, given)

    @np.errstate(over="ignore", invalid="ignore")
    def ranges(
        self, values: Mapping[Feature, Floats], margin: float | Floats = 0.0
    ) -> dict[str, tuple[Floats, Floats]]:
        """Of the next close, its change and the given columns, from the `values` of the inputs.

        A move that is not 0 is widened by `margin`.
        """
        ranges = {name: (values[low], values[high]) for name, (low, high) in self.others}
        low, high = (values[end] for end in self.prices) if self.prices else (-np.inf, np.inf)
        if self.move is not None:
            move, close = values[self.move], values[UnrolledFuture.last_close]
            move = np.where((move >= 0) & (move <= MOST_MOVE), move + margin * (move > 0), np.nan)
            ends = close * (1 - move), close * (1 + move)
            low, high = np.maximum(low, np.minimum(*ends)), np.minimum(high, np.maximum(*ends))
            ranges[CHANGE] = 0.0 - move, move
        return ranges | {"close": (np.asarray(low), np.asarray(high))}

    def path(
        self,
        drawn: Mapping[str, Floats],
        last: Mapping[str, float],
        values: Mapping[Feature, float],
    ) -> Path:
        """The coming bars for what is `drawn` within its ranges, after a bar of `last` values."""
        if CHANGE in drawn:
            low, high = (values[end] for end in self.prices) if self.prices else (-np.inf, np.inf)
            walked = [last["close"]]
            for change in drawn[CHANGE].tolist():
                walked.append(min(max(walked[-1] * (1 + change), low), high))
            closes = np.array(walked[1:])
        else:
            closes = drawn["close"]
        opens = drawn.get("open", np.append(last["close"], closes[:-1]) * (1 + drawn[GAP]))
        top, bottom = np.maximum(opens, closes), np.minimum(opens, closes)
        path = {name: np.full(len(closes), value) for name, value in last.items()}
        path["open"], path["close"] = opens, closes
        path["high"] = top * (1 + np.copysign(drawn[UPPER_WICK], top))
        path["low"] = bottom * (1 - np.copysign(drawn[LOWER_WICK], bottom))
        return path | {name: drawn[name] for name, _ in self.others}

    def in_words(
        self, read: Collection[str], values: Mapping[Feature, float], scheduled: bool = False
    ) -> str:
        """What is assumed of the coming columns that are `read`. Inputs may have no `values`."""

        def shown(x: Feature, form: Callable[[float], str] = _number) -> str:
            value = x.op.value if isinstance(x.op, Constant) else values.get(x)
            return repr(x) if value is None else form(value)

        def between(pair: tuple[Feature, Feature]) -> str:
            low, high = map(shown, pair)
            return f"is {low}" if pair[0].key == pair[1].key else f"is from {low} to {high}"

        closes = [] if self.move is None else [f"moves up to {shown(self.move, _share)} either way"]
        if self.move == USUAL_MOVE:
            usual = f"{closes[0]}, as" if USUAL_MOVE in values else "moves no further than"
            closes[0] = f"{usual} 99% of recent closes did"
        closes += [between(self.prices)] if self.prices else []
        subject = "the next close" if self.horizon == 1 else f"each of {self.horizon} closes"
        parts = [f"{subject} {' and '.join(closes)}"]

        given = dict(self.others)
        shaped = set(read).difference(given)
        if "open" in shaped:
            place = f"within {_share(self.gap)} of" if self.gap else "at"
            parts.append(f"a bar opens {place} the close before")
        if shaped & {"high", "low"}:
            beyond = f"a bar reaches up to {_share(self.wick)} beyond its open and close"
            parts.append(beyond if self.wick else "a bar goes straight to its close")
        parts += [f"{label(name)} {between(pair)}" for name, pair in self.others if name in read]
        parts += [f"{label(name)} stays at its last value" for name in sorted(shaped - set(PRICES))]
        return "; ".join(parts + ["bars come at the times of recent weeks"] * scheduled)


def _column(key: object) -> str:
    if isinstance(key, Feature) and type(key.op) in (Column, Of):
        return str(vars(key.op)["column"])
    return str(key).lower()


def price_fraction(name: str, value: object, advice: str = "") -> float:
    fraction = finite(name, value, least=0)
    if fraction > MOST_MOVE:
        raise InputError(
            f"{name} is a fraction of the price, at most {MOST_MOVE}, not {fraction:g}: 3% is "
            f"0.03.{advice}"
        )
    return fraction


def _ends(name: str, pair: Range) -> tuple[Feature, Feature]:
    try:
        low, high = pair
    except (TypeError, ValueError):
        raise InputError(f"The range of {name} must be a pair (low, high), not {pair!r}.") from None
    numbers = [finite(f"Each end of {name}", x) for x in (low, high) if not isinstance(x, Feature)]
    if numbers != sorted(numbers):
        raise InputError(f"The range of {name} must run from low to high, not {low} to {high}.")
    return as_feature(low), as_feature(high)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e7 <= math.fabs(value) < 1e15 else f"{value:,.7g}"


def _share(fraction: float) -> str:
    return f"{100 * fraction:g}%"
