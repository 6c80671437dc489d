"""What a market knows of an asset's next bar, and that asset's own bars do not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from relu_bt.features import Feature
from relu_bt.features.derived import CalendarPart, Of, Resampled, derived_under
from relu_bt.features.evaluation import evaluate
from relu_bt.features.other_data import input_named, table_for
from relu_bt.prices.market import Market
from relu_bt.proofs.prover import Prover
from relu_bt.proofs.scenario import Path, Ranges
from relu_bt.trading.stress.coming import ComingBars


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
    if not len(late):
        return found
    coming = ComingBars(market, 1)
    for op in derived_under([x for prover in provers for x in prover.inputs]):
        if isinstance(op, CalendarPart | Resampled) and op.ahead:
            then = replace(op, ahead=0)
            guessed = market.columns_for([Feature(op)])
            real = coming.still.columns_for([Feature(then)])
            for asset in late:
                past = guessed[asset][op.column][:-1]
                found[asset][op.column] = np.append(past, real[asset][then.column][-1])
    return found
