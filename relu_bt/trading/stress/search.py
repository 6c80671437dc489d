"""The most that one asset's sleeve can lose: a search over its prices and its decisions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relu_bt.kernels import branches
from relu_bt.kernels.branches import BAR, BRANCH, PAD, TERMS, Tree
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.least_gain import least_gains
from relu_bt.kernels.simplex import Tableau
from relu_bt.relaxation.planes import Planes
from relu_bt.relaxation.program import Ints
from relu_bt.trading.stress.enclosures import Forced
from relu_bt.trading.stress.envelope import Envelope
from relu_bt.trading.stress.today import Today
from relu_bt.trading.stress.wishes import AssetWishes

ROUNDING = 1e-9  # of the loss and the money at stake: far more than the kernel's can add up to
INSIDE = 1e-7  # of a price: how far a path that is tried keeps from a switch, and from ties
FEWEST_SPLITS, MOST_SPLITS = 12, 256  # in one round
IN_DOUBT = 0.7  # the share of doubtful boxes that are halved, and not forced further
TRIES = 6  # paths in one round


class Found(NamedTuple):
    proved: float
    path: Floats  # [variable]: of those tried, the one whose own bound is worst
    boxes: int


@dataclass(frozen=True, eq=False)
class Boxes:
    ends: Floats  # [box, end, variable]
    forced: Forced
    loss: Floats  # at most
    cut: Ints  # the switch to force next or, counting on from them, the variable to halve

    def __add__(self, other: "Boxes") -> "Boxes":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Boxes(*map(np.concatenate, pairs))

    def only(self, which: Ints | slice) -> "Boxes":
        return Boxes(*(x[which] for x in vars(self).values()))

    def halves(self) -> "Boxes":
        both, switches = self + self, self.forced.shape[1]
        rows, second = np.arange(len(both.cut)), np.arange(len(both.cut)) // len(self.cut)
        by_switch = both.cut < switches
        both.forced[rows[by_switch], both.cut[by_switch]] = 2 * second[by_switch] - 1
        rows, second, variable = (x[~by_switch] for x in (rows, second, both.cut - switches))
        both.ends[rows, second, variable] = both.ends[rows, :, variable].mean(axis=1)
        return both


class SleeveSearch:
    """Among other assets, the sleeve needs the account's `envelope`."""

    def __init__(
        self, today: Today, asset: int, wishes: AssetWishes, envelope: Envelope | None = None
    ) -> None:
        self._wishes, self._alone = wishes, envelope is None
        self._horizon = horizon = today.coming.horizon
        count = wishes.box.shape[1]
        terms, bars = np.zeros(1, TERMS), np.zeros(horizon, BAR)
        terms["alone"], terms["equity"] = self._alone, today.equity
        bars["scale"], bars["period"] = today.at_trades("scale"), today.at_trades("period")
        bars["trades"] = today.coming.has_bar[asset]
        bars["on_cash"], bars["on_debt"], bars["on_shorts"] = today.rates
        if envelope:
            terms["may_lack_cash"] = envelope.may_lack_cash
            terms["may_be_called"] = envelope.may_be_called
            bars["equity"]["low"], bars["equity"]["high"] = envelope.equity.T

        points = np.zeros((2 * horizon + 1, count))
        points[::2, :horizon] = np.tri(horizon + 1, horizon, -1)
        points[1::2] = points[2::2] if today.coming.without_opens[asset] else points[:-1:2]
        if count > horizon:
            points[1::2, horizon : 2 * horizon] = np.eye(horizon)
        pool = np.empty(branches.MOST_BRANCHES * (1 + branches.MOST_FORKS), BRANCH)
        self._tree = Tree(
            branches=pool,
            cells=pool.view(float).reshape(len(pool), -1),
            terms=terms,
            today=today.book.sleeves[[asset]],
            sleeves=today.book.sleeves[[asset]],
            ledgers=today.book.ledgers.copy(),
            bars=bars,
            points=points,
            closes=np.empty((horizon, 2)),
            low=np.empty(count),
            high=np.empty(count),
        )
        self._tableau = Tableau.of(wishes.switches, count)
        self._random = np.random.default_rng(0)
        # An early price sways every later decision.
        self._sway = np.tile(np.linspace(1.0, 0.2, horizon), count // horizon)

    def run(self, paths: Floats, tolerance: float, slack: float, budget: int) -> Found:
        """From these paths, until the bound is within `tolerance` and `slack` of one path's."""
        new = self._unforced(self._wishes.box[None])
        left, closed, reached, best, used = new.only(slice(0)), -np.inf, -np.inf, paths[0], 0
        while True:
            count, paths = len(new.loss), paths.clip(*self._wishes.box)
            both, points = self._bound(new + self._unforced(paths[:, None].repeat(2, axis=1)))
            new, losses, used = both.only(slice(count)), both.loss[count:], used + len(points)
            if losses.max() > reached:
                reached, best = losses.max(), paths[losses.argmax()]
            left, paths = left + new, self._to_try(new, points)
            enough = reached + tolerance * abs(reached) + slack if np.isfinite(reached) else reached
            closed = max(closed, left.loss[left.loss <= enough].max(initial=-np.inf))
            order = np.argsort(-left.loss, kind="stable")[: np.count_nonzero(left.loss > enough)]
            if used >= budget or not len(order):
                return Found(float(left.loss[order].max(initial=closed)), best, used)
            splits = min(max(len(order) // 3, FEWEST_SPLITS), MOST_SPLITS)
            new, left = left.only(order[:splits]).halves(), left.only(order[splits:])

    def _unforced(self, ends: Floats) -> Boxes:
        forced = np.zeros((len(ends), self._wishes.switches), np.int8)
        return Boxes(ends, forced, np.full(len(ends), np.inf), np.zeros(len(ends), np.int64))

    def _to_try(self, boxes: Boxes, points: Floats) -> Floats:
        """Of the worst boxes: their points, and corners at random."""
        worst = np.argsort(-boxes.loss, kind="stable")[: TRIES + len(boxes.loss) // 16]
        low, high = boxes.ends[worst[::2]].swapaxes(0, 1)
        corners = np.where(self._random.random(low.shape) < 0.5, low, high)
        paths = np.concatenate([points[worst], corners])
        return paths + self._random.uniform(-INSIDE, INSIDE, paths.shape) / 4

    def _bound(self, boxes: Boxes) -> tuple[Boxes, Floats]:
        """The boxes, narrowed and with their losses and cuts, and a path to try in each."""
        ends, forced = boxes.ends, boxes.forced
        wishes, margins, unsettled = self._wishes.over(ends, forced)
        logs, count, horizon = np.log1p(ends), len(ends), self._horizon
        wicks = np.zeros((count, horizon, 2, 2))
        if ends.shape[2] > 2 * horizon:
            wicks[:, :, 0] = logs[:, :, 2 * horizon : 3 * horizon].swapaxes(1, 2)
            wicks[:, :, 1] = -np.log1p(-ends[:, :, 3 * horizon :]).swapaxes(1, 2)
        found = np.empty(count), np.zeros((count, ends.shape[2])), np.zeros(count, bool)
        spaces = _half_spaces(margins, forced, ends, logs)
        least_gains(self._tree, logs, wicks, wishes, *spaces, self._tableau, *found)
        gains, points, doubts = found
        with np.errstate(over="ignore"):
            losses = np.where(gains > -np.inf, -np.expm1(gains) if self._alone else -gains, np.inf)
        losses += ROUNDING * (1 + abs(losses).clip(max=1e300))
        if margins:
            wrong = (forced > 0) & (margins.high <= 0) | (forced < 0) & (margins.low > 0)
            losses[wrong.any(axis=1)] = -np.inf

        # A box is doubtful if no path is sure to make the switches go as they are forced.
        ends = (np.expm1(logs) + np.array([[-PAD], [PAD]])).clip(ends[:, :1], ends[:, 1:])
        widest = (np.diff(ends, axis=1)[:, 0] * self._sway).argmax(axis=1)
        doubts &= self._random.random(count) < IN_DOUBT
        first = np.column_stack([unsettled, np.ones(count, bool)]).argmax(axis=1)
        cut = np.where(doubts | (first == forced.shape[1]), forced.shape[1] + widest, first)
        return Boxes(ends, forced, np.minimum(losses, boxes.loss), cut), np.expm1(points)


@np.errstate(all="ignore")
def _half_spaces(
    margins: Planes | None, forced: Forced, ends: Floats, logs: Floats
) -> tuple[Floats, Floats, Ints]:
    """Where the forced switches go their way, in the logarithms of the prices."""
    count, _, width = ends.shape
    if not (margins and forced.any()):
        return np.empty((count, 0, width)), np.empty((count, 2, 0)), np.zeros(count, np.int64)
    # A fraction lies under its chord in the logarithm, by no more than the sag.
    spans = logs[:, 1] - logs[:, 0]
    chords = np.where(spans > 0, (ends[:, 1] - ends[:, 0]) / spans, 1.0)
    half_sags = (1 + ends[:, 1]) * spans**2 / 16
    intercepts = ends[:, 0] - chords * logs[:, 0] - half_sags
    offset = margins.offset + (margins.slopes @ intercepts[..., None])[..., 0]
    reach = margins.reach + (abs(margins.slopes) @ (half_sags + 1e-12)[..., None])[..., 0]
    reach += 1e-14 * abs(offset)
    normals = margins.slopes * chords[:, None]
    lengths = abs(normals).sum(axis=2)
    normals *= (forced / lengths)[..., None]
    middle, reach = -forced * offset / lengths, reach / lengths
    used = (forced != 0) & (abs(middle) + reach < 1e3)
    rows, order = np.arange(count)[:, None], np.argsort(~used, axis=1, kind="stable")
    needs = [x[rows, order] for x in (middle - reach, middle + reach + INSIDE)]
    return np.ascontiguousarray(normals[rows, order]), np.stack(needs, axis=1), used.sum(axis=1)
