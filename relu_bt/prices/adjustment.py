"""Adjusted bars are scaled to their last bar, so cutting them short changes their scale."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.attachment import Attachment
from relu_bt.prices.samples import COLUMNS
from relu_bt.times import instants

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Adjustment(Attachment):
    """The bars as traded, from which any scale follows with one rounding."""

    times: pd.DatetimeIndex
    traded: Floats  # a row for each of `COLUMNS`
    ratios: Floats  # of the adjusted price to the traded one
    base: float  # the ratio of the bar that keeps its traded prices

    def scaled(self, rows: slice | NDArray[np.intp] = slice(None)) -> Floats:
        return _scaled(self.traded[:, rows], self.ratios[rows] / self.base)

    def traded_closes(self, times: pd.DatetimeIndex) -> Floats:
        return np.asarray(self.traded[COLUMNS.index("close"), self.rows_at(times)])

    def rows_at(self, times: pd.DatetimeIndex) -> NDArray[np.intp]:
        """The latest row at each of `times`, which the user may have given a zone or none."""
        own = self.times
        if (own.tz is None) != (times.tz is None):
            own, times = own.tz_localize(None), times.tz_localize(None)
        return np.maximum(instants(own).searchsorted(instants(times), "right") - 1, 0)


def up_to(bars: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` bars, as `read_bars` would give them from a source that ended there.

    `bars` may be a slice, or the result of an earlier call. Other columns are left as they are.
    """
    head = bars if count >= len(bars) else bars.iloc[:count]
    old = bars.attrs.get("adjustment")
    if not isinstance(old, Adjustment) or not len(head):
        return head
    rows = old.rows_at(pd.DatetimeIndex(head.index))
    new = replace(old, base=float(old.ratios[rows[-1]]))
    if new.base == old.base:
        return head
    values = head[COLUMNS].to_numpy().T
    # A cell that the user has changed since it was read is scaled as it stands.
    edited = values != old.scaled(rows)
    values = np.where(edited, _scaled(values, old.base / new.base), new.scaled(rows))
    head = head.assign(**dict(zip(COLUMNS, values, strict=True)))
    head.attrs["adjustment"] = new
    return head


def _scaled(values: Floats, factor: Floats | float) -> Floats:
    scaled = values * factor
    scaled[-1] = values[-1] / factor  # the volume
    return scaled
