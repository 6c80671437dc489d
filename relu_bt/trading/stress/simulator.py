"""Today's account through thousands of paths at once, by the backtest's own kernels."""

import numpy as np

from relu_bt.features import Feature
from relu_bt.features.blocks import run_in_blocks
from relu_bt.features.derived import Resampled
from relu_bt.features.graph import Column, walk
from relu_bt.kernels.assets import on_each_asset
from relu_bt.kernels.book import LEDGER, SLEEVE, Quotes, Wishes
from relu_bt.kernels.jit import Floats
from relu_bt.kernels.many_paths import final_values
from relu_bt.proofs.every_bar import Proved
from relu_bt.proofs.unrolling import PRICES
from relu_bt.trading.stress.today import Today

CELLS = 1 << 20  # of memory for one batch of paths


class Simulator:
    """A longer period's value is as if no price moved. All else is as in a backtest."""

    def __init__(self, today: Today) -> None:
        self._today, self._nodes = today, walk(today.features)
        self.is_slow = any(isinstance(node.op, Proved) for node in self._nodes)
        self.is_exact = not any(isinstance(node.op, Resampled) for node in self._nodes)
        self.met_fault = False
        remembering = [node for node in self._nodes if node.op.registers]
        primed = [self._primed(remembering, asset) for asset in range(len(today.columns))]
        self._states = {x: np.array([own[x][0] for own in primed]) for x in remembering}
        self._last = {x: np.array([own[x][1] for own in primed]) for x in remembering}
        cells = sum(states.size for states in self._states.values())
        cells += len(primed) * today.coming.horizon * (len(self._nodes) + 8)
        self._batch = max(CELLS // cells, 1)

    def _primed(self, nodes: list[Feature], asset: int) -> dict[Feature, tuple[Floats, float]]:
        """The state of each after today's close, and its value."""
        today, past = self._today, self._today.coming.past_bars[asset]
        given = {x: own[asset][:past] for x, own in today.parts.items() if not x.op.registers}
        states = {x: x.op.new_state() for x in walk(nodes, given) if x not in given}
        read = {name: values[:past] for name, values in today.columns[asset].items()}
        parts = {part.key: values for part, values in given.items()}
        found = run_in_blocks(nodes, list(states.items()), read, parts, (0, past))
        return {x: (states[x], values[-1]) for x, values in zip(nodes, found, strict=True)}

    def losses(self, paths: Floats) -> Floats:
        """Of each path, as a fraction of today's equity. NaN where the strategy has a fault."""
        starts = range(0, len(paths), self._batch)
        values = np.concatenate([self._values(paths[i : i + self._batch]) for i in starts])
        self.met_fault |= bool(np.isnan(values).any())
        return 1 - values / self._today.equity

    def _values(self, paths: Floats) -> Floats:
        today, count = self._today, len(paths)
        assets, horizon = len(today.columns), today.coming.horizon
        prices = np.ascontiguousarray(today.coming.prices(paths).swapaxes(1, 2))
        found = self._features(dict(zip(PRICES, prices, strict=True)))
        np.copyto(prices[0], np.nan, where=~today.coming.has_bar[:, None])
        prices = prices.reshape(len(PRICES), assets, -1)

        def each(table: Floats) -> Floats:
            return np.tile(table, count) if table.shape[1] == horizon else table

        quotes, still = today.quotes, today.wishes
        order = each(quotes.queue), each(quotes.turns)  # type: ignore[arg-type]
        inputs = zip(today.rules.inputs, still[1:], strict=False)
        wishes = [found[x] if isinstance(x, Feature) else table for x, table in inputs]
        book = np.frombuffer(today.book.sleeves.tobytes() + today.book.ledgers.tobytes(), np.uint8)
        memory, edge, values = book.copy(), assets * SLEEVE.itemsize, np.empty(count)
        final_values(
            book,
            memory,
            memory[:edge].view(SLEEVE),
            memory[edge:].view(LEDGER),
            Quotes._make([*prices, *order, quotes.last_rows, np.tile(quotes.rates, count)]),
            Wishes._make([0, *wishes, each(still.scales), each(still.periods)]),  # type: ignore[arg-type]
            np.empty(count * horizon),
            today.book.new_log(horizon),
            values,
        )
        return values

    def _features(self, prices: dict[str, Floats]) -> dict[Feature, Floats]:
        """From [asset, path, row], tables in which each asset's paths lie end to end."""
        coming, shape = self._today.coming, prices["close"].shape
        tables: dict[Feature, Floats] = {}
        for node in self._nodes:
            op, inputs, out = node.op, [tables[x] for x in node.inputs], np.empty(shape)
            if isinstance(op, Column):
                inputs = [self._column(op.column, prices)]
            if op.across_assets:
                op.run(inputs[0].reshape(shape[0], -1), out.reshape(shape[0], -1))
            elif op.registers:
                starts = np.arange(0, out.size, coming.horizon)
                stops = starts + coming.has_bar.sum(axis=1).repeat(shape[1])
                own = [self._own_bars(x).ravel() for x in inputs]
                states = self._states[node].repeat(shape[1], axis=0)
                on_each_asset(op.run, len(own))(states, starts, stops, *own, out.ravel())
                out = self._on_rows(out, self._last[node])
            else:
                op.run(op.new_state(), *(x.ravel() for x in inputs), out.ravel())
            tables[node] = out
        return {node: table.reshape(shape[0], -1) for node, table in tables.items()}

    def _column(self, name: str, prices: dict[str, Floats]) -> Floats:
        coming = self._today.coming
        pairs = list(zip(self._today.columns, coming.past_bars, strict=True))
        if name in prices:
            last = np.array([own[name][past - 1] for own, past in pairs])
            return self._on_rows(self._own_bars(prices[name]), last)
        held = [
            own[name][past + x] for (own, past), x in zip(pairs, coming.latest_bars, strict=True)
        ]
        return np.array(held)[:, None].repeat(prices["close"].shape[1], axis=1)

    def _own_bars(self, table: Floats) -> Floats:
        """With each asset's bars moved to the front of its paths."""
        has_bar = self._today.coming.has_bar
        if has_bar.all():
            return table
        order = np.argsort(~has_bar, axis=1, kind="stable")
        return np.take_along_axis(table, order[:, None], axis=2)

    def _on_rows(self, own: Floats, last: Floats) -> Floats:
        """The way back. Between its bars an asset keeps its value, which is at first `last`."""
        coming = self._today.coming
        if coming.has_bar.all():
            return own
        latest = coming.latest_bars[:, None]
        return np.where(latest < 0, last[:, None, None], np.take_along_axis(own, latest, axis=2))
