"""What a strategy can wish for at each coming trade, over boxes of one asset's coming prices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.features import Feature
from relu_bt.features.graph import Operation
from relu_bt.features.universe import by_row
from relu_bt.kernels.jit import Floats
from relu_bt.prices.timeline import Rows
from relu_bt.proofs.every_bar import Proved
from relu_bt.proofs.unrolling import MARGIN
from relu_bt.relaxation.planes import Planes
from relu_bt.trading.stress.coming import Limits
from relu_bt.trading.stress.enclosures import Enclosure, Enclosures, Forced
from relu_bt.trading.stress.today import Today


@dataclass(frozen=True, eq=False)
class AssetWishes:
    box: Floats  # [end, variable]: it holds every path, and the rounding of its prices
    template: Floats  # [row, input, end]: the wishes that each row's trade follows, if fixed
    places: list[int]  # of the features, among the inputs
    rows: Rows  # whose trades follow the closes of the asset's coming `bars`
    bars: Rows
    enclosure: Enclosure | None  # None if no trade does, or if they may be anything

    @property
    def switches(self) -> int:
        return self.enclosure.affects.shape[1] if self.enclosure else 0

    @property
    def anywhere(self) -> Floats:
        return self.over(self.box[None], np.zeros((1, self.switches), np.int8))[0][0]  # type: ignore[no-any-return]

    def over(
        self, boxes: Floats, forced: Forced
    ) -> tuple[Floats, Planes | None, NDArray[np.bool_]]:
        """The wishes as `template` has them, the margins, and the switches that may settle any."""
        wishes = self.template[None].repeat(len(boxes), axis=0)
        if not self.enclosure:
            return wishes, None, forced != 0
        found, margins = self.enclosure.over(boxes, forced)
        coming = _observed(wishes[:, self.rows], found[:, self.bars], self.places)
        wishes[:, self.rows] = coming
        open_bars = (coming[..., 1] > coming[..., 0] + 1e-9).any(axis=2)
        undecided = (forced == 0) & (margins.low <= 0) & (margins.high > 0)
        return wishes, margins, undecided & np.matmul(open_bars, self.enclosure.affects[self.bars])


def _observed(wishes: Floats, found: Floats, places: list[int]) -> Floats:
    """Fills [..., input, end] from [..., feature, value or there, end]."""
    wishes[..., places, :] = found[..., 0, :]
    # As in `decisions.observe`, nothing is asked until the weight and the stops have values.
    ready = found[..., [i for i, x in enumerate(places) if x != 1], 1, :].min(axis=-2)
    asked = wishes[..., :2, :]
    asked[ready[..., 1] < 1] = 0.0
    unsure = (ready[..., :1] < 1).repeat(2, axis=-1)
    asked[..., 0][unsure] = asked[..., 0][unsure].clip(max=0.0)
    asked[..., 1][unsure] = asked[..., 1][unsure].clip(min=0.0)
    return wishes


def wishes_ahead(today: Today, limits: Limits) -> tuple[list[AssetWishes], list[str]]:
    """For each asset, and what makes them wider than its own prices would."""
    rules, coming = today.rules, today.coming
    boxes = limits.ends.swapaxes(0, 1).reshape(len(today.columns), 2, -1)
    boxes = boxes + np.sign(boxes) * MARGIN
    first, reasons = int(not today.book.ledger["at_close"]), []
    anything = [(-math.inf, math.inf) if isinstance(x, Feature) else (x, x) for x in rules.inputs]
    places = [i for i, x in enumerate(rules.inputs) if isinstance(x, Feature)]
    templates = np.tile(np.array(anything, float), (len(boxes), coming.horizon, 1, 1))

    # What compares assets goes on changing while an asset's own market is closed.
    reopens = np.zeros_like(coming.has_bar)
    if first and not by_row(today.features).isdisjoint(today.features):
        reopens[:, 1:] = coming.has_bar[:, 1:] & ~coming.has_bar[:, :-1]
    enclosures: Sequence[Enclosure | None] = [None] * len(boxes)
    if coming.horizon > first:
        try:
            every = Enclosures(today, limits, boxes, coming.horizon - first)
            if reopens.any():
                found = np.stack([every.on_rows(x)[reopens[:, 1:]] for x in today.features], axis=1)
                templates[reopens] = _observed(templates[reopens], found, places)
            enclosures, reasons = every.of(today.features), [_why(x.op) for x in today.parts]
        except InputError as error:
            reasons = [f"its weight may be anything that the account allows ({error})"]

    wishes = []
    for asset, (sleeve, template) in enumerate(zip(today.book.sleeves, templates, strict=True)):
        template[~coming.has_bar[asset], 0] = 0.0
        rows = np.flatnonzero(coming.has_bar[asset] & ~reopens[asset])
        bars = coming.latest_bars[asset, rows] - first
        pending = [sleeve[x] for x in ("asked", "enters", "next_loss", "next_profit", "next_trail")]
        template[rows[bars < 0, None], places] = np.nan_to_num(pending, posinf=np.inf)[places, None]
        later = rows[bars >= 0], bars[bars >= 0]
        wishes.append(AssetWishes(boxes[asset], template, places, *later, enclosures[asset]))
    return wishes, list(dict.fromkeys(reasons))


def _why(op: Operation) -> str:
    if op.across_assets:
        return "what compares assets may be anything that their ranges allow"
    part = "a bound" if isinstance(op, Proved) else op.name
    return f"{part} within its features may take any value"
