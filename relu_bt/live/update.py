"""What a live run says about one bar."""

import json
import math
from functools import lru_cache
from typing import Any, NamedTuple

from relu_bt.prices.live_bar import Bar

quoted = lru_cache(maxsize=None)(lambda symbol: json.dumps(symbol or None))


class Update(NamedTuple):
    """`signal` and `weight` are NaN until they are defined. The rest is as JSON holds it."""

    symbol: str  # "" if the source gave none
    bar: Bar
    signal: float
    weight: float
    next_bar: str | None = None  # JSON text; only a closed bar has one
    # A stop that was filled in this bar or is due, or a plain strategy's new orders.
    orders: list[dict[str, Any]] | None = None

    def json(self, **more: object) -> str:
        """One line of strict JSON. Written by hand, as `json.dumps` takes longer than a signal."""
        bar = self.bar
        text = (
            f'{{"time": "{bar.time.isoformat()}", "symbol": {quoted(self.symbol)}, '
            f'"closed": {"true" if bar.closed else "false"}, "close": {bar.close!r}, '
            f'"signal": {_number(self.signal)}, "weight": {_number(self.weight)}'
        )
        if self.orders:
            text += f', "orders": {json.dumps(self.orders)}'
        if bar.closed:
            text += f', "next_bar": {self.next_bar or "null"}'
        return f"{text}, {json.dumps(more)[1:]}" if more else text + "}"

    @property
    def outlook(self) -> dict[str, Any]:
        return json.loads(self.next_bar) if self.next_bar else {}


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else "null"
