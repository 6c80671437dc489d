"""Evaluating many features so that the parts which they have in common are computed once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from relu_bt.features.evaluation import evaluate
from relu_bt.features.graph import Node
from relu_bt.kernels.jit import Floats
from relu_bt.trading.market import Market

MOST_BYTES = 256 * 2**20


class SharedFeatures:
    """Keeps a part from its first reader to its last, and never more than MOST_BYTES of them.

    The parts of the first feature outlast a call, as the next call is likely to read them.
    """

    def __init__(self, market: Market) -> None:
        self._columns = market.columns
        self._room = MOST_BYTES // (8 * sum(map(len, market.bars.values())))
        self._known: list[dict[Node, Floats]] = [{} for _ in self._columns]
        self._kept: dict[bytes, Node] = {}

    def plan(self, features: Sequence[Node]) -> Iterator[int]:
        """Yields each feature's position. Until the next, `values` may be asked for it."""
        first_reader = dict.fromkeys(self._kept, -1)
        shared: dict[bytes, tuple[Node, int]] = {}  # with its last reader
        for reader, feature in enumerate(features):
            unread = [feature]
            while unread:
                node = unread.pop()
                if node.key not in first_reader:
                    first_reader[node.key] = reader
                    unread += node.inputs
                elif first_reader[node.key] != reader and node.inputs:
                    shared[node.key] = node, reader
        wanted, spent = defaultdict(list), defaultdict(list)
        for key, (node, last_reader) in shared.items():
            wanted[first_reader[key]].append(node)
            if first_reader[key] > 0:
                spent[last_reader].append(key)
        self._drop([key for key in self._kept if key not in shared])
        for reader in range(len(features)):
            self._wanted = wanted.get(reader, [])[: self._room - len(self._kept)]
            yield reader
            self._drop(spent.get(reader, []))

    def values(self, feature: Node) -> list[Floats]:
        """On each asset's bars. They may be shared, so they must not be changed."""
        own = []
        self._kept |= {node.key: node for node in self._wanted}
        for columns, known in zip(self._columns, self._known, strict=True):
            values, *parts = evaluate([feature, *self._wanted], columns, known)
            known.update(zip(self._wanted, parts, strict=True))
            own.append(values)
        return own

    def _drop(self, keys: Sequence[bytes]) -> None:
        for key in keys:
            if (node := self._kept.pop(key, None)) is not None:
                for known in self._known:
                    known.pop(node, None)
