"""What features can be at each coming close, over boxes of one asset's coming prices.

Each comparison in them is a switch, which a box may force either way. The box then stands
only for the paths on which it goes that way.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from relu_bt.clock import wall_stamps
from relu_bt.features import Feature, close, where
from relu_bt.features.derived import Resampled
from relu_bt.features.evaluation import evaluate
from relu_bt.features.future import E, Future
from relu_bt.features.graph import Column, Operation, walk
from relu_bt.features.pointwise import Constant
from relu_bt.features.schedule import period_numbers
from relu_bt.features.spans import Gap, Span
from relu_bt.features.universe import by_row
from relu_bt.kernels.jit import Floats
from relu_bt.prices.timeline import Rows
from relu_bt.proofs.across_assets import across_ranges
from relu_bt.proofs.lowering import cached_programs
from relu_bt.proofs.moves import MOST_MOVE, UsualMove
from relu_bt.proofs.unrolling import CHANGE, MARGIN, PRICES, Shape
from relu_bt.relaxation.interpreter import Interpreter, Value
from relu_bt.relaxation.planes import Planes, planes
from relu_bt.trading.stress.coming import KINDS, Limits
from relu_bt.trading.stress.switches import switched
from relu_bt.trading.stress.today import Today

Forced = NDArray[np.int8]  # of each switch: 1 for true, -1 for false and 0 for either
AT_CLOSE = "at@close"  # a column: 1 on the coming bars that have no open, and else 0


class EveryBar(Operation, name="every_bar", arity=None, listed=False):
    """On each coming bar, for each input: its value or else 0, and 1 if it has a value."""

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        values = (future.at(x, each) for each in range(1, bar + 1) for x in inputs)
        pairs = ((future.where(future.present(x), x, 0), future.present(x)) for x in values)
        return future.apply(self, *(x for pair in pairs for x in pair))

    def gaps(self, *inputs: Span) -> list[Gap]:
        return []

    def enclose(self, interp: Interpreter, *inputs: Value) -> Value:
        return interp.concat(inputs)


class Enclosure:
    """Of some features of one asset, on its coming bars, which lie in these `rows`."""

    def __init__(
        self,
        features: Sequence[Feature],
        rows: Rows,
        limits: Limits,
        box: Floats,
        past: dict[str, Floats],
        ranges: dict[str, Floats],
    ) -> None:
        """`ranges` has a table [end, bar] for each column but the prices."""
        root, bars = Feature(EveryBar(), *features), len(rows)
        shape = Shape(MOST_MOVE, None, limits.gap, limits.wick, tuple(sorted(ranges)))
        programs = cached_programs(root, bars, shape, 2, ())
        ranges = ranges | {CHANGE: np.array([[-MOST_MOVE - MARGIN], [MOST_MOVE + MARGIN]])}
        timed = {x: ranges[name][0, bar - 1] for (name, bar), x in programs.expected.items()}
        read = [x for x in programs.known if x not in timed]
        known = timed | {x: each[-1] for x, each in zip(read, evaluate(read, past), strict=True)}
        hulls = ((ranges[name][0].min(), ranges[name][1].max()) for name in programs.ranged)
        row = np.array([[*map(known.__getitem__, programs.known), *np.ravel([*hulls])]])
        ((case, _),) = programs.cases(row)

        def variable(kind: str, bar: int) -> int:
            return KINDS.index(kind) * limits.coming.horizon + int(rows[bar - 1])

        ends = np.concatenate(case.boxes(row))
        for (name, bar), i in case.coming.items():
            ends[:, i] = box[:, variable(name, bar)] if name in KINDS else ranges[name][:, bar - 1]
        (self.program, _, coming, affects), self._box = switched(case, *ends)
        affects = affects.reshape(bars, 2 * len(features), affects.shape[1])
        self.affects = np.asarray(affects.any(axis=1))
        self._shape, self._columns = (bars, len(features), 2), np.full(self.program.n_inputs, -1)
        for (name, bar), i in coming.items():
            self._columns[i] = variable(name, bar) if name in KINDS else -1

    def over(self, boxes: Floats, forced: Forced) -> tuple[Floats, Planes]:
        """For [box, end, variable]: [box, bar, feature, value or there, end], and the margins."""
        count, inputs = forced.shape[1], np.flatnonzero(self._columns >= 0)
        ends = self._box[:, None].repeat(len(boxes), axis=1)
        ends[:, :, inputs] = boxes[:, :, self._columns[inputs]].swapaxes(0, 1)
        if count:
            ends[:, :, -2 * count : -count], ends[:, :, -count:] = forced == 0, forced > 0
        found = planes(self.program, ends[0], ends[1], self._columns, boxes.shape[2])
        edge = math.prod(self._shape)
        low, high = np.fmax(found.low[:, :edge], -np.inf), np.fmin(found.high[:, :edge], np.inf)
        values = np.stack([low, high], axis=-1).reshape(len(boxes), *self._shape, 2)
        return values, Planes._make(x[:, edge:] for x in found)

    def anywhere(self, box: Floats) -> Floats:
        """[bar, feature, value or there, end], with no switch forced."""
        return self.over(box[None], np.zeros((1, self.affects.shape[1]), np.int8))[0][0]  # type: ignore[no-any-return]


class Enclosures:
    """Of every asset, over so many coming rows.

    To an asset, each of `today.parts` is two ranged columns: its value, and if it has one.
    """

    def __init__(self, today: Today, limits: Limits, boxes: Floats, rows: int) -> None:
        coming, self._limits, self._boxes = today.coming, limits, boxes
        self._has_bar, self._latest = coming.has_bar[:, :rows], coming.latest_bars[:, :rows]
        self._alone, self._by_row = _alone(today), by_row(today.features)
        self._tables: dict[Feature, Floats] = {}
        self._pasts: list[dict[str, Floats]] = []
        self._ranges: list[dict[str, Floats]] = []
        for asset, (own, past) in enumerate(zip(today.columns, coming.past_bars, strict=True)):
            bars = np.count_nonzero(self._has_bar[asset])
            held = {name: x[past : past + bars] for name, x in own.items() if name not in PRICES}
            held[AT_CLOSE] = np.full(bars, 1.0 * coming.without_opens[asset])
            self._pasts.append({x: own[x][:past] for x in own} | {AT_CLOSE: np.zeros(past)})
            self._ranges.append({name: np.tile(x, (2, 1)) for name, x in held.items()})

        for part, values in today.parts.items():
            if part.op.across_assets:
                self._tables[part] = _across(part.op, self.on_rows(part.inputs[0]))
            for asset, past in enumerate(coming.past_bars):
                if part.op.across_assets:
                    table = self._tables[part][asset, self._has_bar[asset]]
                else:
                    table = _unfollowed(today, part.op, asset, values[asset])
                self._ranges[asset] |= _columns(part, table[: self._latest[asset, -1] + 1])
                known = values[asset][:past]
                self._pasts[asset] |= zip(_names(part), (known, 1.0 - np.isnan(known)), strict=True)

    def of(self, features: Sequence[Feature]) -> list[Enclosure | None]:
        """None for an asset that has no bar in the rows."""
        own = [self._alone[x] for x in features]
        bars = map(np.flatnonzero, self._has_bar)
        assets = zip(bars, self._boxes, self._pasts, self._ranges, strict=True)
        return [
            Enclosure(own, rows, self._limits, box, past, ranges) if len(rows) else None
            for rows, box, past, ranges in assets
        ]

    def on_rows(self, feature: Feature) -> Floats:
        """[asset, row, value or there, end], on any path, and between an asset's bars too."""
        if feature in self._tables:
            return self._tables[feature]
        table = self._tables[feature] = np.empty((*self._has_bar.shape, 2, 2))
        for asset, enclosure in enumerate(self.of([feature])):
            latest, absent = self._latest[asset], ~self._has_bar[asset]
            if enclosure:
                table[asset] = enclosure.anywhere(self._boxes[asset])[latest, 0]
            if feature in self._by_row and absent.any():
                table[asset, absent] = self._between_bars(feature, asset)[absent]
            elif latest[0] < 0:
                last = evaluate([self._alone[feature]], self._pasts[asset])[0][-1]
                table[asset, latest < 0] = 0.0 if np.isnan(last) else [[last], [1.0]]
        return table

    def _between_bars(self, node: Feature, asset: int) -> Floats:
        """On every row, from the ranges of its inputs alone."""
        ranges, past, inputs = dict[str, Floats](), self._pasts[asset], list(node.inputs)
        for i, each in enumerate(node.inputs):
            if not isinstance(each.op, Constant):
                inputs[i] = _ranged(each)
                ranges |= _columns(each, self.on_rows(each)[asset])
        past = past | dict.fromkeys(ranges, past[AT_CLOSE])
        rows, box = np.arange(self._has_bar.shape[1]), self._boxes[asset]
        enclosure = Enclosure([Feature(node.op, *inputs)], rows, self._limits, box, past, ranges)
        return enclosure.anywhere(box)[:, 0]


def _alone(today: Today) -> dict[Feature, Feature]:
    """Each node, as one asset sees it."""
    alone, without_opens = dict[Feature, Feature](), today.coming.without_opens.any()
    for node in walk(today.features):
        if node in today.parts:
            alone[node] = _ranged(node)
        elif without_opens and isinstance(node.op, Column) and node.op.column in PRICES[1:3]:
            # The prover would open such a bar at the close before, and a backtest at its own.
            alone[node] = where(Feature(Column(AT_CLOSE)), close, node)
        else:
            alone[node] = Feature(node.op, *(alone[x] for x in node.inputs))
    return alone


def _names(part: Feature) -> tuple[str, str]:
    return f"value@{part.key.hex()}", f"there@{part.key.hex()}"


def _ranged(part: Feature) -> Feature:
    value, there = (Feature(Column(name)) for name in _names(part))
    return where(there, value)


def _columns(part: Feature, table: Floats) -> dict[str, Floats]:
    """From [bar, value or there, end]."""
    return dict(zip(_names(part), table.transpose(1, 2, 0), strict=True))


def _across(op: Operation, inputs: Floats) -> Floats:
    """Both are [asset, row, value or there, end]."""
    values = np.where(inputs[:, :, 1, 1:] < 1, np.nan, inputs[:, :, 0])
    rows = zip(values.swapaxes(0, 1), 1.0 * (inputs[:, :, 1, 0].T < 1), strict=True)
    found = [across_ranges(op, ends[:, 0], ends[:, 1], missing) for ends, missing in rows]
    return _table(*np.array(found, np.float64).transpose(1, 2, 0))


def _unfollowed(today: Today, op: Operation, asset: int, still: Floats) -> Floats:
    """[bar, value or there, end]. A longer period's is known until one ends that has a new bar."""
    coming, past = today.coming, today.coming.past_bars[asset]
    span = (0.0, MOST_MOVE) if isinstance(op, UsualMove) else (-math.inf, math.inf)
    found = np.tile(np.array([*span, 1.0])[:, None], len(still) - past)
    if isinstance(op, Resampled):
        wall = wall_stamps(coming.still.bars[coming.names[asset]].index)
        periods = period_numbers(wall[past:], op.period)
        known = periods == periods[:1]
        found[:2, known], found[2, known] = still[past:][known], 0.0
    return _table(*found)


def _table(low: Floats, high: Floats, may_be_missing: Floats) -> Floats:
    """[..., value or there, end]. `low` is NaN where there is surely no value."""
    ends = np.stack([low, high, 1.0 - may_be_missing, np.ones_like(low)], axis=-1)
    return np.where(np.isnan(low)[..., None], 0.0, ends).reshape(*low.shape, 2, 2)
