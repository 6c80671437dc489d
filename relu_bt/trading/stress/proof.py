"""The most that a SignalStrategy's account can lose within some limits, and a path near it."""

from dataclasses import dataclass

import numpy as np

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.progress import Advance
from relu_bt.relaxation.search import default_budget
from relu_bt.trading.stress.coming import Limits
from relu_bt.trading.stress.envelope import envelope
from relu_bt.trading.stress.hunt import Hunt
from relu_bt.trading.stress.search import Found, SleeveSearch
from relu_bt.trading.stress.simulator import Simulator
from relu_bt.trading.stress.today import Today
from relu_bt.trading.stress.wishes import AssetWishes, wishes_ahead

BUDGET = 20_000  # boxes, for a program of the usual cost
USUAL_COST = 200_000
FEWEST_BOXES = 100  # for each asset
NEGLIGIBLE = 1e-6  # of the equity


@dataclass(frozen=True, eq=False)
class Worst:
    proved: float | None
    found: float
    path: Floats
    boxes: int = 0
    reasons: tuple[str, ...] = ()  # why `proved` may be wide, or is None


def is_tight(proved: float, attained: float, tolerance: float) -> bool:
    return proved <= attained + tolerance * abs(attained) + NEGLIGIBLE


def _require_opens(today: Today, limits: Limits) -> None:
    """The bound takes a bar from its open to its high and low."""
    coming = today.coming
    reads_wicks = today.book.ledger["has_stops"] or today.rules.columns & {"high", "low"}
    if limits.wick and reads_wicks and (odd := coming.without_opens & ~coming.closes_only).any():
        raise InputError(
            f"{coming.names[odd.argmax()]} has highs and lows but no opens, so no loss can be "
            "proved with a wick. Give its opens, or only its closes, or no wick."
        )


class Proof:
    def __init__(
        self,
        today: Today,
        simulator: Simulator,
        limits: Limits,
        tolerance: float,
        budget: int | None,
        advance: Advance,  # by the paths and boxes tried
    ) -> None:
        def losses(paths: Floats) -> Floats:
            advance(len(paths))
            return simulator.losses(paths)

        _require_opens(today, limits)
        self._today, self._limits, self._tolerance, self._budget = today, limits, tolerance, budget
        self._simulator, self._hunt = simulator, Hunt(losses, limits.ends)
        self._wishes, self._reasons = wishes_ahead(today, limits)
        self._weights = np.array([each.anywhere[:, 0] for each in self._wishes])
        self._boxes, self._advance = 0, advance

    def worst(self) -> Worst:
        hunt, sleeves = self._hunt, self._today.book.sleeves
        hunt.begin(
            np.sign(sleeves["size"] + sleeves["asked"]), 16 if self._simulator.is_slow else 64
        )
        self._improve(2)
        proved = self._alone() if len(sleeves) == 1 else self._together()
        if not is_tight(proved, hunt.loss, self._tolerance):
            self._improve(12)
        if self._today.rules.lot:
            self._reasons.append("a position may fall short of its weight by any part of a lot")
        if self._simulator.met_fault:
            self._reasons.append("paths on which a weight or a stop is refused are left out")
        return Worst(proved, hunt.loss, hunt.path, self._boxes, tuple(dict.fromkeys(self._reasons)))

    def _alone(self) -> float:
        rough = envelope(self._today, self._limits, self._weights).loss
        if is_tight(rough, self._hunt.loss, self._tolerance):
            return rough
        if not self._simulator.is_slow:
            square = self._limits.ends[0].size ** 2
            self._hunt.roam(min(square // 3, 40), min(5 * square, 512))
        found = self._search(SleeveSearch(self._today, 0, self._wishes[0]), 0, 1.0, NEGLIGIBLE / 2)
        self._hunt.consider(found.path.reshape(1, *self._hunt.path.shape))
        if found.proved == np.inf:
            self._reasons.append("the account may be ruined, or a trade may cost 30% of it")
        return min(found.proved, rough)

    def _together(self) -> float:
        """Each sleeve is bounded alone, with the equity that any worse path could give it.

        A first, short search finds a bad path, which narrows that equity for the second.
        """
        hunt, count, proved = self._hunt, len(self._wishes), np.inf
        for effort in (0.15, 1.5):
            known = hunt.loss
            whole = envelope(self._today, self._limits, self._weights, known)
            proved = min(proved, max(whole.loss, known))
            if is_tight(proved, known, self._tolerance):
                break
            if whole.loss >= 1:
                self._reasons.append("the account may be ruined")
                break
            slack = self._tolerance * abs(known) / count / 4 if known > -np.inf else 0.0
            sleeves = [
                self._search(SleeveSearch(self._today, i, own, whole), i, effort / count, slack)
                for i, own in enumerate(self._wishes)
            ]
            proved = min(proved, max(sum(x.proved for x in sleeves) + whole.interest, known))
            self._adopt(np.array([x.path for x in sleeves]).reshape(hunt.path.shape))
            self._improve(4)
        self._reasons.append("each asset is bounded alone, with any equity that the others allow")
        if whole.may_lack_cash:
            self._reasons.append("any purchase may lack the cash, and be made on a later bar")
        return proved

    def _search(self, search: SleeveSearch, asset: int, effort: float, slack: float) -> Found:
        budget = max(int(effort * self._boxes_for(self._wishes[asset])), FEWEST_BOXES)
        # A little is left for the difference between a path's bound and its loss.
        tolerance = self._tolerance * (0.9 if len(self._wishes) == 1 else 0.25)
        found = search.run(self._hunt.path[asset].reshape(1, -1), tolerance, slack, budget)
        self._boxes += found.boxes
        self._advance(found.boxes)
        if found.boxes >= budget:
            self._reasons.append("the search ran out of its budget")
        return found

    def _boxes_for(self, wishes: AssetWishes) -> int:
        if self._budget or not wishes.enclosure:
            return self._budget or BUDGET
        return default_budget(wishes.enclosure.program, BUDGET, USUAL_COST)

    def _adopt(self, path: Floats) -> None:
        """Tries a path whole, and then those of its assets that do better in the worst so far."""
        hunt, own = self._hunt, np.eye(len(path), dtype=bool)[:, :, None, None]
        before, least = hunt.path, hunt.loss
        better = hunt.consider(np.where(own, path, before)) > least
        hunt.consider(np.array([path, np.where(better[:, None, None], path, before)]))

    def _improve(self, rounds: int) -> None:
        count = 4 if self._simulator.is_slow else 64 if len(self._wishes) == 1 else 256
        self._hunt.improve(rounds, count)
