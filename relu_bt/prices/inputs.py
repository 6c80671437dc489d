"""Other series, which features read and nothing trades."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.clock import in_home_zone, stamps, wall_stamps
from relu_bt.errors import InputError
from relu_bt.features.coming_times import coming_stamps
from relu_bt.notes import note
from relu_bt.other_columns import with_columns
from relu_bt.prices.adjustment import up_to
from relu_bt.prices.reader import read_bars
from relu_bt.sight import closed_by, latest_known
from relu_bt.times import DAY, time_text


def read_inputs(
    inputs: Any, columns: Mapping[str, Iterable[str]] | None = None
) -> dict[str, pd.DataFrame]:
    """From names and what `read_bars` takes. Each gets the further `columns` under its name."""
    if not isinstance(inputs, Mapping | None):
        raise InputError('inputs must map names to bars, such as {"vix": bars}.')
    return {
        str(name): with_columns(read_bars(source), sorted((columns or {}).get(name, ())))
        for name, source in (inputs or {}).items()
    }


def known_by(name: str, bars: pd.DataFrame, assets: Iterable[pd.Index], stop: int) -> pd.DataFrame:
    """An input as it stands before the next bar of assets with these times.

    Of bars that they have yet to see, it keeps none from `stop` on. A later split must not
    rescale it.
    """
    times = [pd.DatetimeIndex(each) for each in assets]
    if not (count := max(int(latest_known(bars.index, x)[-1]) for x in times) + 1):
        raise InputError(
            f"The input {name} starts on {time_text(bars.index[0])}, after the bars have ended."
        )
    own, end = stamps(bars.index), max(stamps(x)[-1] for x in times)
    if end - own[-1] > np.diff(own).max(initial=4 * DAY):
        note(f"The input {name} ends on {time_text(bars.index[-1])}. Later bars see that value.")
    latest = (x for x in times if end - stamps(x)[-1] < DAY)
    by_next_open = min(_closed_by_next_open(bars.index, x) for x in latest)
    return up_to(bars, max(count, min(by_next_open, stop)))


def _closed_by_next_open(source: pd.Index, times: pd.DatetimeIndex) -> int:
    """How many bars of `source` have, as New York's has when Tokyo opens."""
    source = pd.DatetimeIndex(source)
    times = in_home_zone(times, source.tz)
    coming = pd.to_datetime(coming_stamps(wall_stamps(times), last_only=True), unit="us")
    longer = times.append(coming.tz_localize(times.tz, True, "shift_forward"))
    return int(closed_by(source, pd.DatetimeIndex(longer), at_open=True)[-1])
