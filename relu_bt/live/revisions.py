"""A price file beside the journal's bars: what has been rescaled, corrected or filled in."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.notes import count
from relu_bt.prices.live_bar import PRICES
from relu_bt.prices.sequence import JUMP, RANGE, is_nearer, is_wild
from relu_bt.times import time_text

NOISE = 2e-6  # vendors compute adjusted prices in single precision
AROUND = 2  # bars on each side, from which a bar's scale is read
SPLIT = 1.4  # a ratio of prices from which a split is likelier than a move
LEAST_SPLIT = 1.15  # a rescaling by less is taken for a dividend's
FEWEST_STRANGERS, MOST_STRANGERS = 5, 0.25  # bars, and their share, that fit no scale
BOUNDS = ["open", "high", "low", "close"]


class Revision(NamedTuple):
    bars: pd.DataFrame  # the journal's as they should be, by stamp; a new one has the id 0
    changed: pd.DataFrame  # those of them that differ
    remarks: list[str]
    split: float = 1.0  # new shares for old


def revise(stored: pd.DataFrame, file: pd.DataFrame, times: pd.Index, name: str) -> Revision:
    """Both are by stamp, and `times` are the file's. Where it has a bar, the file is right."""
    old, columns = stored.index.to_numpy(), list(file.columns)
    known = int(file.index.searchsorted(old[-1], "right"))
    if known == len(old) and np.array_equal(file.index[:known], old):
        theirs, ours = file.to_numpy()[:known], stored.to_numpy()[:, : len(columns)]
        if np.array_equal(theirs, ours, equal_nan=True):
            return Revision(stored, stored.iloc[:0], [])
    sound = believable(file["close"].to_numpy()) | file.index.isin(old)
    fresh, file, times = file.iloc[known:], file[sound], times[sound]
    file = file[file.index <= old[-1]]
    shared = file.index.intersection(stored.index)
    if shared.empty:
        _require_joint(stored, fresh, name)
    new, remarks, split = stored.reindex(stored.index.union(file.index)), [], 1.0
    if not shared.empty:
        before, after = stored.loc[shared], file.loc[shared]
        scales, strays = _scales(before, after)
        when = times[file.index.get_indexer(shared)]
        if strays.sum() > max(FEWEST_STRANGERS, MOST_STRANGERS * len(shared)):
            at = np.flatnonzero(strays)[-1]
            raise InputError(
                f"{name} closes at {after['close'].iloc[at]:g} on {time_text(when[at])}, where the "
                f"journal has {before['close'].iloc[at]:g}, and differs on {strays.sum():,} bars. "
                "These are other prices: use a new journal."
            )
        _carry_over(new, before, after, scales)
        remarks = _remarks(before, after, scales, strays, when)
        if not 1 / LEAST_SPLIT < scales[-1] < LEAST_SPLIT:
            split = 1 / float(scales[-1])
    new.loc[file.index, columns] = file
    new["id"] = new["id"].fillna(0).astype(int)
    if added := len(new) - len(stored):
        remarks.append(f"{count(added, 'earlier bar')} filled in")
    was = stored.reindex(new.index)[columns]
    differs = ((new[columns] != was) & (new[columns].notna() | was.notna())).any(axis=1)
    return Revision(new, new[differs], remarks, split)


def believable(closes: Floats) -> np.ndarray:
    """The bars that a `Sequencer` would accept by their prices."""
    sound = closes > 0
    rows = np.flatnonzero(sound)
    kept = closes[rows]
    for i in np.flatnonzero(np.abs(np.diff(np.log(kept))) >= np.log(JUMP)) + 1:
        if sound[rows[i - 1]] and i + 1 < len(kept):
            sound[rows[i]] = is_nearer(kept[i + 1], kept[i], kept[i - 1])
    return sound


def tamed(bars: pd.DataFrame) -> pd.DataFrame:
    """Without the opens, highs and lows that a `Sequencer` would leave out."""
    closes = bars["close"].to_numpy()
    before = np.append(closes[:1], closes[:-1])
    wild = {name: is_wild(bars[name].to_numpy(), closes, before) for name in RANGE}
    changed = {name: bars[name].mask(rows) for name, rows in wild.items() if rows.any()}
    return bars.assign(**changed) if changed else bars


def _require_joint(stored: pd.DataFrame, fresh: pd.DataFrame, name: str) -> None:
    last, first = stored["close"].iloc[-1], fresh["close"].iloc[:1]
    if len(first) and not 1 / SPLIT < first.iloc[0] / last < SPLIT:
        raise InputError(
            f"{name} starts at {first.iloc[0]:g}, the journal ends at {last:g}, and they share no "
            "bar that would show a split. Give a file that reaches back into the journal."
        )


def _scales(before: pd.DataFrame, after: pd.DataFrame) -> tuple[Floats, np.ndarray]:
    """The factor around each bar, and the bars whose own is another."""
    old, new = before["close"].to_numpy(), after["close"].to_numpy()
    ratios, slack = new / old, NOISE + _tick(old) / old + _tick(new) / new
    scales = np.median(
        sliding_window_view(np.pad(ratios, AROUND, "reflect"), 2 * AROUND + 1), axis=1
    )
    if len(ratios) <= AROUND:  # too few to tell by their neighbours, but a split moves all prices
        opens = (after["open"] / before["open"]).to_numpy()
        is_split = np.abs(np.log(ratios)) > np.log(SPLIT)
        scales = np.where((np.abs(opens / ratios - 1) <= 2 * slack) | is_split, ratios, 1.0)
    scales = np.where(np.abs(scales - 1) <= NOISE, 1.0, scales)
    return scales, (np.abs(ratios / scales - 1) > 2 * slack) & (np.abs(ratios - 1) > NOISE)


def _tick(prices: Floats) -> float:
    """The unit to which they were rounded, or 0."""
    return next((10.0**-x for x in range(2, 7) if (prices.round(x) == prices).all()), 0.0)


def _carry_over(
    bars: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, scales: Floats
) -> None:
    """Gives the bars that the file lacks the scale of the last one that it has, or of its first."""
    nearest = (before.index.searchsorted(bars.index, "right") - 1).clip(0)
    volumes = (after["volume"] / before["volume"]).to_numpy()
    volumes = np.where((scales != 1) & (volumes > 0) & np.isfinite(volumes), volumes, 1.0)
    bars[BOUNDS] = bars[BOUNDS].mul(scales[nearest], axis=0)
    bars["volume"] *= volumes[nearest]


def _remarks(
    before: pd.DataFrame, after: pd.DataFrame, scales: Floats, strays: np.ndarray, when: pd.Index
) -> list[str]:
    remarks = []
    if (rescaled := np.flatnonzero(scales != 1)).size:
        last = rescaled[-1]
        remarks.append(
            f"the bars up to {time_text(when[last])} were rescaled by {scales[last]:.6g}, as by a "
            "dividend or a split"
        )
    old, new = (x[list(PRICES)].to_numpy() for x in (before, after))
    # A close that strays, or another price of a bar whose scale has stayed.
    wrong = ~np.isclose(old, new, NOISE, 0, equal_nan=True) & (scales == 1)[:, None]
    wrong[:, PRICES.index("close")] = strays
    if (rows := np.flatnonzero(wrong.any(axis=1))).size:
        row = np.flatnonzero(strays)[-1] if strays.any() else rows[-1]
        column = PRICES.index("close") if strays.any() else int(wrong[row].argmax())
        more = f", and {count(len(rows) - 1, 'other bar')} too" * (len(rows) > 1)
        remarks.append(
            f"the {PRICES[column]} of {time_text(when[row])} was corrected from "
            f"{old[row, column]:.10g} to {new[row, column]:.10g}{more}"
        )
    return remarks
