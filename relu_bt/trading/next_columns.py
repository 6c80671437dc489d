"""What a market knows of an asset's next bar, and that asset's own bars do not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from relu_bt.clock import wall_stamps
from relu_bt.features import Feature
from relu_bt.features.coming_times import coming_stamps
from relu_bt.features.derived import CalendarPart, Of, Resampled, derived_under
from relu_bt.features.evaluation import evaluate
from relu_bt.features.other_data import derived_column, input_named, table_for
from relu_bt.prices.market import Market
from relu_bt.proofs.prover import Prover
from relu_bt.proofs.scenario import Path, Ranges


def with_newer_inputs(features: Sequence[Feature], market: Market, ranges: Ranges) -> Ranges:
    """An input's bar that has closed since an asset's last will be seen by its next."""
    newer = {}
    for op in (x for x in derived_under(features) if isinstance(x, Of)):
        other = input_named(op.series, market.inputs)
        (values,) = evaluate([op.feature], table_for([op.feature], other, market.inputs))
        seen = (own[op.column][-1] for own in market.columns_for([Feature(op)]))
        if np.isfinite(last := values[-1]) and any(each != last for each in seen):
            newer[Feature(op)] = (last, last)
    return newer | dict(ranges or {})


def rescheduled(provers: Sequence[Prover], market: Market) -> list[Path]:
    """The columns that follow from the time of the next bar, for assets that missed the last row.

    Their own bars would have them expect the next at a time that has passed.
    """
    found: list[Path] = [{} for _ in market.bars]
    late = np.flatnonzero(~market.delisted & (market.last_rows < len(market.times) - 1))
    ops = derived_under([x for prover in provers for x in prover.inputs]) if len(late) else []
    ahead = [op for op in ops if isinstance(op, CalendarPart | Resampled) and op.ahead]
    for asset in late.tolist() if ahead else ():
        times = _with_next_time(market, asset)
        own = {name: np.append(x, x[-1]) for name, x in market.columns[asset].items()}
        for op in ahead:
            guessed = market.columns_for([Feature(op)])[asset][op.column]
            real = derived_column(replace(op, ahead=0), own, times, market.inputs)
            found[asset][op.column] = np.append(guessed[:-1], real[-1])
    return found


def _with_next_time(market: Market, asset: int) -> pd.DatetimeIndex:
    """An asset's times, and the first that its own calendar has after the market's last row."""
    times, rows = pd.DatetimeIndex(list(market.bars.values())[asset].index), market.timeline.rows
    wall, joint = wall_stamps(times), wall_stamps(market.times)
    now = wall[-1] + joint[-1] - joint[rows[asset][-1]]
    while wall[-1] <= now:
        wall = np.append(wall, coming_stamps(wall, last_only=True))
    coming = pd.to_datetime(wall[-1:], unit="us")
    return times.append(coming.tz_localize(times.tz, True, "shift_forward"))  # type: ignore[return-value]
