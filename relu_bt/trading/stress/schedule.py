"""The times of a market's coming bars: each asset's by its own past, on its own clock."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relu_bt.clock import Stamps, in_home_zone, stamps, wall_stamps
from relu_bt.errors import InputError
from relu_bt.features.coming_times import first_read, guesses
from relu_bt.features.schedule import WEEK
from relu_bt.prices.market import Market
from relu_bt.prices.timeline import Timeline

SHORTEST_PAST = 2 * WEEK  # that shows an asset's own days


class Schedule(NamedTuple):
    times: dict[str, pd.DatetimeIndex]  # of each listed asset's bars, old and new
    timeline: Timeline


def schedule(market: Market, horizon: int) -> Schedule:
    """With so many more rows."""
    past: dict[str, Any] = {name: bars.index for name, bars in market.bars.items()}
    today, listed = len(market.times) - 1, np.flatnonzero(~market.gone).tolist()
    names = list(past)
    coming = _guessed(market, listed, horizon + today - int(market.last_rows[listed].min()))
    guessed = Timeline.of(past | {names[x]: past[names[x]].append(coming[x]) for x in listed})

    # An asset that is late has missed what it had in the rows up to today's.
    times, rows = {}, {}
    for asset in listed:
        name, own = names[asset], guessed.rows[asset][len(past[names[asset]]) :]
        wanted = (own > today) & (own <= today + horizon)
        times[name] = past[name].append(coming[asset][wanted])
        rows[asset] = np.append(market.timeline.rows[asset], own[wanted])
    timeline = Timeline.of(past | times)
    in_step = all(np.array_equal(timeline.rows[asset], own) for asset, own in rows.items())
    if not (in_step and timeline.times.is_unique and len(timeline.times) > today + horizon):
        raise InputError(
            "The times of the coming bars cannot be told from these. Give the assets bars "
            "that start and end together, in UTC if they trade around the clock."
        )
    return Schedule(times, timeline)


def _guessed(market: Market, assets: list[int], count: int) -> dict[int, pd.DatetimeIndex]:
    """So many more times of each. One that is newly listed follows the asset most like it."""
    indexes = [pd.DatetimeIndex(bars.index) for bars in market.bars.values()]
    zones, known = {times.tz for times in indexes}, dict[bytes, Stamps]()

    def own(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        home = in_home_zone(times, *zones)
        wall = wall_stamps(home)
        if (key := wall[first_read(wall) :].tobytes()) not in known:
            known[key] = np.concatenate([*islice(guesses(wall, last_only=True), count)])
        new = pd.DatetimeIndex(known[key].view("M8[us]"), name=times.name)
        return _as_in(times, new.tz_localize(home.tz, True, "shift_forward"))

    seasoned = [x for x in assets if np.ptp(stamps(indexes[x][[0, -1]])) >= SHORTEST_PAST] or assets
    found = {asset: own(indexes[asset]) for asset in seasoned}
    for asset in set(assets).difference(seasoned):
        has_bar, rows = market.has_bar[market.first_rows[asset] :], market.timeline.rows
        like = seasoned[(has_bar[:, seasoned] == has_bar[:, [asset]]).sum(axis=0).argmax()]
        _, mine, theirs = np.intersect1d(rows[asset], rows[like], return_indices=True)
        later = indexes[asset][mine[-1]] - indexes[like][theirs[-1]] if len(mine) else None
        new = _as_in(indexes[asset], found[like] + (later or pd.Timedelta(0)))
        found[asset] = new[new > indexes[asset][-1]]
    return found


def _as_in(times: pd.DatetimeIndex, new: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return new.tz_convert(times.tz) if times.tz else new
