"""The table of next orders, for the strategy in a Cerebro."""

import math
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.errors import InputError
from relu_bt.features.evaluation import evaluate
from relu_bt.plugin.orders.search import OrderSearch, OrderStretch
from relu_bt.plugin.orders.twin import (
    coming_time,
    fed_one_more,
    last_bar,
    loaded_feed,
    local_times,
    twin_of,
    unseen,
)
from relu_bt.prices.samples import COLUMNS
from relu_bt.progress import progress
from relu_bt.proofs.moves import MOST_MOVE
from relu_bt.proofs.scenario import Move, Scenario

FIELDS = {
    "low": float, "high": float, "side": str, "size": float, "kind": str, "proved": bool,
    "price": float, "least_size": float, "most_size": float, "filled": float, "cancelled": int,
    "reason": str,
}  # fmt: skip
NO_ORDER = {
    "side": "", "size": 0.0, "kind": "", "price": math.nan, "least_size": 0.0, "most_size": 0.0,
    "filled": 0.0, "cancelled": 0, "reason": "",
}  # fmt: skip


def orders_of(
    cerebro: Any,
    move: Move,
    gap: float,
    wick: float,
    time: datetime | None,
    resampled: Callable[[], Any] | None = None,
) -> pd.DataFrame:
    """`resampled` builds the same Cerebro anew with its resampled feeds, which cannot be copied."""
    scenario = Scenario.of(move, gap=gap, wick=wick)
    feed = loaded_feed(cerebro)
    bar = last_bar(feed)
    if not bar["close"] > 0:
        raise InputError(f"The next orders need a last close above 0, not {bar['close']}.")
    history = {name: np.array(getattr(feed.lines, name).array)[: feed.buflen()] for name in COLUMNS}
    inputs = dict(zip(scenario.inputs, evaluate(scenario.inputs, history), strict=True))
    low, high = (float(end[-1]) for end in scenario.ranges(inputs)["close"])
    if not low <= high:
        raise InputError(f"The bars show no move from 0 to {MOST_MOVE}. Give one as a number.")
    time = time or coming_time(local_times(feed)).to_pydatetime()
    if (number := feed.date2num(time)) <= bar["datetime"]:
        raise InputError(f"The coming bar must be later than {feed.num2date(bar['datetime'])}.")

    twin = (
        partial(fed_one_more, resampled, feed.buflen()) if resampled else partial(twin_of, cerebro)
    )
    with unseen(), progress("Rehearsing", None) as advance:
        search = OrderSearch(cerebro, twin, bar | {"datetime": number}, scenario, advance)
        stretches = search.stretches(low, high)
    assumed = scenario.in_words(COLUMNS, {x: values[-1] for x, values in inputs.items()}, False)
    for name in bar:
        if name not in bt.DataBase.lines.getlinealiases():
            assumed += f"; {name} stays at its last value"
    return table_of(
        (row for stretch in stretches for row in _rows(stretch)),
        close=bar["close"],
        position=search.position,
        assumed=f"{assumed}; its time is {time}",
    )


def table_of(
    rows: Iterable[dict[str, Any]], close: float, position: float, assumed: str
) -> pd.DataFrame:
    whole = [NO_ORDER | {"proved": not row.get("reason")} | row for row in rows]
    table = pd.DataFrame(whole, columns=list(FIELDS)).astype(FIELDS)
    table.attrs = {"close": close, "position": position, "assumed": assumed}
    return table


def _rows(stretch: OrderStretch) -> Iterator[dict[str, Any]]:
    """One for each order, and one if there is none."""
    row: dict[str, Any] = {"low": stretch.low, "high": stretch.high, "reason": stretch.reason}
    if outcome := stretch.outcome:
        row |= {"filled": outcome.filled, "cancelled": outcome.cancelled}
        for order, (least, most) in zip(outcome.orders, stretch.sizes, strict=True):
            yield row | order._asdict() | {"least_size": least, "most_size": most}
    if not (outcome and outcome.orders):
        yield row | {"size": 0.0 if outcome else math.nan}
