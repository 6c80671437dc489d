"""What an Indicator reads beyond a feed's five lines: other columns, the calendar and inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.clock import bar_length
from relu_bt.errors import InputError
from relu_bt.features.evaluation import Table
from relu_bt.features.expression import Feature
from relu_bt.features.other_data import input_columns, own_columns, table_for
from relu_bt.features.timed_stream import Stream
from relu_bt.kernels.jit import Floats
from relu_bt.other_columns import with_columns
from relu_bt.plugin.bars_feed import BarsFeed
from relu_bt.plugin.timeframes import day_numbers, times_on, timestamps
from relu_bt.prices.inputs import read_inputs
from relu_bt.times import FEWEST_BARS


class OtherLines:
    """A column is the feed's line of that name, or else a column of a BarsFeed's bars."""

    def __init__(self, feed: Any, features: Sequence[Feature], inputs: Any) -> None:
        if "datetime" not in feed.getlinealiases():
            raise InputError("The feature reads more than prices, so its input must be a feed.")
        self._feed, self._features = feed, features
        names, needed = own_columns(features), input_columns(features)
        self._lines = {x: getattr(feed.lines, x) for x in names if x in feed.getlinealiases()}
        extra = sorted(names - self._lines.keys())
        if (needed or extra) and (feed.resampling or feed.replaying):
            raise InputError(
                "A resampled or replayed feed has no inputs or other columns. Use F.resampled."
            )
        feeds_own = feed.inputs if isinstance(feed, BarsFeed) else getattr(feed.p, "inputs", None)
        self._inputs = read_inputs(inputs or feeds_own, needed)
        self._extra: dict[str, Floats] = {}
        self._numbers = np.array(feed.datetime.array)
        if isinstance(feed, BarsFeed):
            bars = with_columns(feed.frame, extra)
            self._extra = {name: bars[name].to_numpy() for name in extra}
            self._numbers = day_numbers(pd.DatetimeIndex(bars.index))
        elif extra:
            raise InputError(f"The feature reads {extra[0]}, but the feed has no such line.")
        times = timestamps(self._numbers[np.isfinite(self._numbers)])
        seconds = bar_length(times) / 1e6 if len(times) >= FEWEST_BARS else None
        self._stream = Stream(*features, inputs=self._inputs, bar_length=seconds)

    def step(self, new_bar: bool) -> list[float]:
        numbers = np.array([self._feed.datetime[0]])
        bar: dict[str, Any] = {name: line[0] for name, line in self._lines.items()}
        bar |= {name: values[0] for name, values in self._extras(numbers).items()}
        return self._stream.update(bar | {"time": times_on(self._feed, numbers)[0]}, new_bar)

    def table(self, count: int) -> Table:
        """Of the first `count` preloaded bars."""
        numbers = np.array(self._feed.datetime.array[:count])
        columns = {name: np.array(line.array[:count]) for name, line in self._lines.items()}
        bars = pd.DataFrame(columns | self._extras(numbers), times_on(self._feed, numbers))
        return table_for(self._features, bars, self._inputs)

    def _extras(self, numbers: Floats) -> dict[str, Floats]:
        """A made-up bar after the feed's last has that one's values."""
        rows = self._numbers.searchsorted(numbers, "right") - 1
        return {name: values[rows] for name, values in self._extra.items()}
