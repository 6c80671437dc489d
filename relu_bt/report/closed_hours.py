"""The nights, weekends and holidays that a page of intraday bars leaves out of its time axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.times import DAY, SAME_LENGTH, usual_gap

SHORTEST = 30 * 60_000  # in milliseconds; less is a lull in a market that is open


def closed_hours(indexes: Sequence["pd.Index[Any]"]) -> list[list[int]]:
    """From the end of a bar to the next bar, in milliseconds on the bars' own clock.

    They are read from the bars and not from a timetable, so none can hide a bar.
    """
    clocks = [x.tz_localize(None) for x in indexes if isinstance(x, pd.DatetimeIndex)]
    stamps = [x.as_unit("ms").to_numpy().view(np.int64) for x in clocks]
    times = np.unique(np.concatenate([np.empty(0, np.int64), *stamps]))
    if len(times) < 2:
        return []
    gaps = np.diff(times)
    bar = int(usual_gap(gaps.astype(np.float64)))
    if bar * SAME_LENGTH > DAY / 1000:
        return []
    lasts = np.flatnonzero(gaps - bar >= max(bar, SHORTEST))
    return [[int(times[i]) + bar, int(times[i + 1])] for i in lasts]
