"""Which of a symbol's orders a reader has yet to hear of.

Each is told once: while it stands if it can be, or else when it has filled. One that rests at a
price is also told when it fills. The past may be worked out anew at any time, so the reader's place
is kept as the last fill that was told, and not as the last bar.
"""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from numpy import sign

from relu_bt.kernels.book import REASONS
from relu_bt.live.paper import STOPS
from relu_bt.live.position import PaperOrder, Position

STOP_KINDS = frozenset(REASONS[stop] for stop in STOPS)


class Told(NamedTuple):
    """What a reader knows of a symbol, as in `Position`."""

    stance: float
    stamp: int  # all fills of earlier bars
    keys: tuple[str, ...] = ()  # and these of that bar
    target: float | None = None
    standing: tuple[PaperOrder, ...] = ()

    @classmethod
    def read(cls, stance: float, text: str) -> Self:
        stamp, keys, target, standing = json.loads(text)
        orders = tuple(PaperOrder(*order) for order in standing)
        return cls(float(stance), int(stamp), tuple(keys), target and float(target), orders)

    def text(self) -> str:
        """All but the stance, which has a column of its own in the journal."""
        return json.dumps(self[1:])


class News(NamedTuple):
    position: Position
    before: Told | None
    after: Told
    filled: Sequence[PaperOrder] = ()
    placed: Sequence[PaperOrder] = ()
    called_off: Sequence[PaperOrder] = ()

    @classmethod
    def of(cls, position: Position, told: Told | None, stamp: int, rewritten: int | None) -> Self:
        """`stamp` is of the symbol's last bar, at which a new reader begins.

        Up to the bar `rewritten`, the past has changed. The reader made only its resting orders.
        """
        known = told or Told(position.stance, stamp)
        fills = [
            x
            for x in position.fills
            if x.stamp > known.stamp or (x.stamp == known.stamp and x.key not in known.keys)
        ]
        last = fills[-1].stamp if fills else known.stamp
        keys = known.keys * (last == known.stamp) + tuple(x.key for x in fills if x.stamp == last)
        after = Told(position.stance, last, keys, position.target, tuple(position.standing))
        match = _match_plain if position.target is None else _match_due
        if told and rewritten is not None:
            resting = {x.key for x in told.standing if x.price is not None}
            fills = [
                x for x in fills if x.stamp > rewritten or x.kind in STOP_KINDS or x.key in resting
            ]
            if position.target is not None and not _goes_on(position, told, fills, stamp):
                return cls(position, told, after, *_match_restated(position, told, stamp))
        return cls(position, told, after, *match(position, known, fills))

    @property
    def has_new_stance(self) -> bool:
        return self.before is None or _differs(self.after.stance, self.before.stance)

    @property
    def has_new_target(self) -> bool:
        return self.before is not None and _differs(self.after.target, self.before.target)

    @property
    def has_stop(self) -> bool:
        return any(order.kind in STOP_KINDS for order in self.filled)

    @property
    def must_wait(self) -> bool:
        """Only a new weight and a stop are sure before the other symbols' bars have come."""
        return self.position.is_early and not (self.has_new_stance or self.has_stop)

    @property
    def is_worth_telling(self) -> bool:
        orders = self.filled or self.placed or self.called_off
        return bool(orders) or self.has_new_stance or self.has_new_target

    def trades(self) -> list[dict[str, Any]]:
        """As a webhook gets them."""
        states = {"filled": self.filled, "called off": self.called_off, "placed": self.placed}
        return [
            x.described() | {"state": state, "time": x.filled and x.filled.isoformat()}
            for state, orders in states.items()
            for x in orders
        ]


Matched = tuple[Sequence[PaperOrder], Sequence[PaperOrder], Sequence[PaperOrder]]  # as in `News`


def _match_due(position: Position, known: Told, fills: Sequence[PaperOrder]) -> Matched:
    """A SignalStrategy's order is one to a target: the open settles its size, and even its side."""
    if not known.standing:
        return fills, position.standing, ()
    (due,) = known.standing
    if first := next((x for x in fills if x.stamp > due.stamp), None):
        # Unless the open was beyond a stop, which then took its place.
        if first.held == due.held or not {first.kind, due.kind} & STOP_KINDS:
            return [x for x in fills if x is not first], position.standing, ()
    elif position.standing and not _differs(position.target, known.target):
        return fills, (), ()
    return fills, position.standing, known.standing


def _goes_on(position: Position, known: Told, fills: Sequence[PaperOrder], stamp: int) -> bool:
    """Whether the new past leaves off on the reader's side, and makes any order that they have."""
    first = next(iter([*fills, *position.standing]), None)
    side = first.held_before if first else position.stance
    for due in known.standing:
        is_made = bool(fills) and sign(fills[0].held) == sign(due.held)
        return bool(sign(side) == sign(due.held_before) and (due.stamp == stamp or is_made))
    return bool(sign(side) == sign(known.stance))


def _match_restated(position: Position, known: Told, stamp: int) -> Matched:
    """Only an order that starts from the reader's own side. Otherwise the new stance says it."""
    unmade = [x for x in known.standing if x.stamp == stamp]
    if unmade and not _differs(position.stance, known.stance):
        return (), (), ()
    side = sign(unmade[0].held_before if unmade else known.stance)
    return (), [x for x in position.standing if sign(x.held_before) == side], unmade


def _match_plain(position: Position, known: Told, fills: Sequence[PaperOrder]) -> Matched:
    told = {x.key: x for x in known.standing}
    accounted_for = {x.key for x in (*fills, *position.standing)}
    return (
        [x for x in fills if x.key not in told or told[x.key].price is not None],
        [x for x in position.standing if x.key not in told],
        [x for x in known.standing if x.key not in accounted_for],
    )


def _differs(now: float | None, told: float | None) -> bool:
    """By more than the rounding that rescaled prices bring."""
    return now is not None and told is not None and not math.isclose(now, told, rel_tol=1e-9)
