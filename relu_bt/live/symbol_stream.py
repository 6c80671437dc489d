"""One symbol's features, bar by bar."""

import copy
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from relu_bt.clock import wall_stamps
from relu_bt.features import Feature
from relu_bt.features.coming_times import first_read
from relu_bt.features.derived import Resampled, derived_under
from relu_bt.features.evaluation import RowStream
from relu_bt.features.other_data import USUAL_COLUMNS, Inputs, warmup_on
from relu_bt.features.timed_stream import OtherData
from relu_bt.kernels.jit import Floats
from relu_bt.prices.live_bar import PRICES, Bar


class SymbolStream:
    """Streams `own`. It also supplies the columns of `read`, which another stream may compute."""

    def __init__(
        self, own: Sequence[Feature], read: Sequence[Feature], inputs: Inputs, seconds: float | None
    ) -> None:
        self._stream, self._read = RowStream(*own) if own else None, read
        self._derived = derived_under([*own, *read])
        self.other_data = OtherData([*own, *read], inputs, seconds) if self._derived else None
        self._further = sorted(frozenset().union(*(x.columns for x in read)) - USUAL_COLUMNS)
        self._blanks = dict.fromkeys(self._further, 0)  # the bars before each had a value
        names = self._stream.columns if self._stream else []
        self._fields = (
            [Bar._fields.index(x) for x in names] if set(names) <= USUAL_COLUMNS else None
        )
        self._is_forming = self._had_open = False
        self.bars, self.is_halted = 0, False
        self.last: Bar | None = None  # closed
        self.values: list[float] = []  # on that bar

    def prime(self, bars: pd.DataFrame, columns: Mapping[str, Floats], last: Bar) -> None:
        """From a table, and its columns as features read them."""
        self.bars, self.last, self._had_open = len(bars), last, bool(bars["open"].notna().any())
        for name in self._further:
            self._blanks[name] = int(np.append(np.isnan(columns[name]), False).argmin())
        if self.other_data:
            start = first_read(wall_stamps(bars.index))
            remembers = any(isinstance(op, Resampled) for op in self._derived)
            recent = slice(0 if remembers else start, None)
            traded = {name: columns[str(name)][recent] for name in bars}
            self.other_data.complete_all(pd.DataFrame(traded, bars.index[recent]))
        if stream := self._stream:
            stream.prime(columns)
            self.values = stream.step([columns[name][-1] for name in stream.columns], False)

    def update(self, bar: Bar) -> list[float]:
        """The values of `own`. `columns` then has the bar as `read` needs it."""
        self.columns: Mapping[str, float] = {}
        if self._fields is None or self._further:
            self.columns = self._complete(bar)
        values = []
        if stream := self._stream:
            fields = self._fields
            row = (
                [self.columns[x] for x in stream.columns]
                if fields is None
                else [bar[i] for i in fields]
            )
            values = stream.step(row, not self._is_forming)  # type: ignore[arg-type]
        self._is_forming = not bar.closed
        self.is_halted = not bar.has_open and self._had_open and bar.is_halt_after(self.last)
        if bar.closed:
            for name in self._further:
                if self._blanks[name] == self.bars and math.isnan(self.columns[name]):
                    self._blanks[name] += 1
            self.bars, self.last, self.values = self.bars + 1, bar, values
            self._had_open |= bar.has_open
        return values

    def is_warm(self, bars_needed: int) -> bool:
        if self.bars < bars_needed or not self._further:
            return self.bars >= bars_needed
        blanks = {name: np.broadcast_to(np.nan, count) for name, count in self._blanks.items()}
        return self.bars > warmup_on(self._read, blanks)

    def _complete(self, bar: Bar) -> dict[str, float]:
        columns = {
            "time": bar.time,
            **dict(zip(PRICES, bar[2:7], strict=True)),
            **(bar.others or {}),
        }
        if not self.other_data:
            return columns  # type: ignore[return-value]
        # A forming bar may never close, and the calendar cannot take one back.
        return (self.other_data if bar.closed else copy.deepcopy(self.other_data)).complete(columns)
