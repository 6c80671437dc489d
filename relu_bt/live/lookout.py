"""What a live line says about the next bar."""

import json
import math
from collections.abc import Sequence
from typing import Any, Self

from relu_bt.errors import InputError
from relu_bt.notes import note
from relu_bt.prices.live_bar import Bar
from relu_bt.proofs.scenario import Move, Scenario
from relu_bt.proofs.watch import SignalProver
from relu_bt.trading.book import Book
from relu_bt.trading.next_position import NextPosition, Planner
from relu_bt.trading.next_words import action, sentence
from relu_bt.trading.rehearsal import ComingRows, Rehearsal
from relu_bt.trading.rules import Rules


class Lookout:
    """For any number of symbols: stream its `inputs` on each, and give their values."""

    def __init__(self, rules: Rules, scenario: Scenario) -> None:
        self._signal = SignalProver(rules.signal, scenario)
        self._split, self._planner = len(self._signal.inputs), None
        try:
            self._planner = Planner(rules, scenario)
        except InputError as reason:
            note(f"next_bar will have no positions. {reason}")
        self.inputs = (*self._signal.inputs, *(self._planner.inputs if self._planner else ()))

    @classmethod
    def of(cls, rules: Rules, move: Move) -> Self | None:
        scenario = Scenario.of(move)
        try:
            return cls(rules, scenario)
        except InputError as reason:
            note(f"next_bar will be null. {reason}")
            return None

    def next_bar(
        self,
        values: Sequence[float],
        book: Book | None,
        asset: int,
        bar: Bar,
        rows: ComingRows,
    ) -> str | None:
        """As JSON. Without a `book`, it is of the signal alone."""
        found = self._signal.next_bar(values[: self._split])
        if found is None:
            return None
        fields = vars(found) | {"lower": _finite(found.lower), "upper": _finite(found.upper)}
        if book and self._planner:
            rehearsal = Rehearsal(book, asset, rows, not bar.has_open)
            if position := self._planner.position(rehearsal, values[self._split :]):
                fields = _described(position) | fields
        return json.dumps(fields)


def _described(position: NextPosition) -> dict[str, Any]:
    steps = [
        {
            "low": step.low,
            "high": step.high,
            "least_weight": _finite(step.least_weight),
            "most_weight": _finite(step.most_weight),
            "action": action(step.deed),
        }
        for step in position.steps
    ]
    stops = {"stops": position.stops} if position.stops else {}
    return {"sentence": sentence(position), "positions": steps, **stops}


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
