"""Splits, dividends and changes of unit: what puts each bar on the scale of the others.

A split's ratio is new shares for old, so 4 takes the price to a quarter.
"""

from datetime import datetime
from math import exp, log

import numpy as np
import pandas as pd

from relu_bt.errors import InputError, finite
from relu_bt.prices.reading.options import Options, pairs
from relu_bt.prices.reading.table import Floats, RawTable, Rows, Times, Values
from relu_bt.prices.reading.vocabulary import APPLIED_SPLITS, key
from relu_bt.times import time_text

RATIOS = (*range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000)
SMALL_RATIOS = (6 / 5, 5 / 4, 4 / 3, 3 / 2)  # real falls of these sizes are common
HALVES = (3 / 2, 5 / 2)  # of splits, but hardly of reverse ones
MOST_RATIO = 1e30
MOST_LISTED = 50  # jumps in one message
FEWEST_BARS = 5  # that show what a usual move is
EXAMPLE = "2020-08-31=4"

Splits = dict[int, float]  # ratios, by the first row at the new price


def adjusting_ratios(
    table: RawTable, values: Values, block: Floats, times: Times, rows: Rows, options: Options
) -> Floats:
    """Each bar's adjusted price over its traded one, or a lone 1. Refuses unexplained jumps.

    `block` has a row each for the open, high, low, close and volume.
    """
    close, ratios = values["close"], np.ones(1)
    if "adjusted" in values:
        with np.errstate(all="ignore"):
            ratios = np.where(values["adjusted"] == close, 1.0, values["adjusted"] / close)
        if (unusable := ~((ratios > 1 / MOST_RATIO) & (ratios < MOST_RATIO))).any():
            adjusted, traded = values["adjusted"][unusable][0], close[unusable][0]
            cause = f"the adjusted close {adjusted:.15g} is no multiple of the close {traded:.15g}."
            raise table.error(f"{cause} Use --unadjusted.", rows[unusable][0])
    elif "factor" in values:
        ratios = _from_factors(close, values["factor"])
    if (ratios != 1).any():
        block, close = np.vstack([block[:4] * ratios, block[4] / ratios]), close * ratios
    splits, unsure = _marked(close, values.get("split"))
    if values.keys() & {"adjusted", "factor"} or APPLIED_SPLITS in map(key, table.names):
        unsure = {}
    splits |= _given(table, close, times, options)
    found = split_like(block, times)
    for row in _spikes(block, found):
        if not splits.keys() >= {row, row + 1}:
            days = (f"{_day(table, time)}=1" for time in times[row : row + 2])
            raise table.error(
                f"the close {close[row]:.6g}, between {close[row - 1]:.6g} and "
                f"{close[row + 1]:.6g}, looks like a bad price. Correct or remove the row. If it "
                f"is real, give --split {','.join(days)} (splits=).",
                rows[row],
            )
    if jumps := {row: ratio for row, ratio in found.items() if row not in splits}:
        cause = "the price jumps as if by a split or a change of unit"
        raise _refusal(table, jumps, close, times, cause, "a real move")
    if jumps := {row: ratio for row, ratio in unsure.items() if row not in splits}:
        cause = "a split is marked that is too small to tell from a usual move"
        raise _refusal(table, jumps, close, times, cause, "prices that include it already")
    for row, ratio in splits.items():
        ratios = ratios * np.where(np.arange(len(times)) < row, 1, ratio)
    return ratios


def _moves(prices: Floats) -> Floats:
    """The log return of each bar, and 0 where there is none."""
    with np.errstate(all="ignore"):
        moves = np.log(np.append(1.0, prices[1:] / prices[:-1]))
    return np.where(np.isfinite(moves) & (prices > 0), moves, 0.0)


def _usual(moves: Floats) -> float:
    """A standard deviation that neither jumps nor stale prices affect."""
    return 1.48 * float(np.median(np.abs(moves[moves != 0]))) if moves.any() else 0.0


def _from_factors(close: Floats, given: Floats) -> Floats:
    """Vendors multiply by a running factor, divide by it, or have applied it already."""
    factors: Floats = np.asarray(pd.Series(given).where(given > 0).ffill().bfill().fillna(1.0))
    moves, steps = _moves(close), _moves(factors)
    if (size := np.linalg.norm(steps)) > 4 * _usual(moves[steps == 0]) > 0 or size > 0.3:
        return factors ** float(np.clip(np.rint(-(moves @ steps) / size**2), -1, 1))
    return factors ** float(np.sign(steps.sum()))  # the prices cannot tell, and dividends add


def _marked(close: Floats, marks: Floats | None) -> tuple[Splits, Splits]:
    """The marked splits that the prices still show, and those of which they cannot tell.

    A mark may be days off, or upside down. Vendors apply all their splits or none.
    """
    if marks is None or not (marked := (marks > 0) & (marks != 1)).any():
        return {}, {}
    moves, splits = _moves(close), {}
    usual = _usual(moves[~marked])
    for row in np.flatnonzero(np.abs(moves) > min(0.3, 4 * usual)):
        near = slice(max(row - 3, 0), row + 4) if abs(moves[row]) > 0.3 else slice(row, row + 1)
        for mark in marks[near][marked[near]]:
            if abs(abs(moves[row]) - abs(log(mark))) < abs(log(mark)) / 3:
                splits[int(row)] = mark if moves[row] * log(mark) < 0 else 1 / mark
    rest = [row for row in np.flatnonzero(marked).tolist() if row and row not in splits]
    possible = {
        row: marks[row]
        for row in rest
        if abs(moves[row] + log(marks[row])) < max(4 * usual, abs(moves[row]))
    }
    return splits, possible if splits or len(possible) == len(rest) else {}


def _given(table: RawTable, close: Floats, times: Times, options: Options) -> Splits:
    """The user's splits, but for another asset's and those that the prices clearly include."""
    splits, own = Splits(), (table.asset or table.source.rsplit(".", 1)[0]).upper()
    for name, text in pairs(options.get("splits"), "--split", EXAMPLE).items():
        asset, _, day = name.upper().rpartition("@")
        try:
            time = pd.Timestamp(datetime.fromisoformat(day)).tz_localize(None)
            row = int(times.tz_localize(None).searchsorted(time))
            new, slash, old = text.replace(":", "/").partition("/")
            ratio = finite("", float(new) / float(old if slash else 1), 1 / MOST_RATIO, MOST_RATIO)
        except (ValueError, ArithmeticError):
            raise InputError(f"--split takes pairs such as {EXAMPLE}, not {name}={text}.") from None
        if asset in ("", own) and 0 < row < len(close):
            moves = _moves(close)
            is_own = asset or not table.asset  # else it may be any asset's of a universe
            doubt = max(4 * _usual(np.delete(moves, row)) if is_own else 0, abs(moves[row]))
            splits |= {row: ratio} if abs(moves[row] + log(ratio)) <= doubt else {}
    return splits


def split_like(block: Floats, times: Times) -> Splits:
    """The bars that jump as a split would, and not on news, with the likeliest ratio."""
    opens, close = block[0], block[3]
    with np.errstate(all="ignore"):
        if len(close) < FEWEST_BARS or 0.87 < (r := close[1:] / close[:-1]).min() <= r.max() < 1.4:
            return {}
    found, overall = {}, _usual(moves := _moves(close))
    is_spread = close.min() < 0  # which halves on its every way to zero
    rows = np.flatnonzero(np.abs(moves) > max(0.14, min(8 * overall, 0.5), 5 * overall))
    for row, is_news in zip(rows.tolist(), _are_news(block, times, rows), strict=True):
        fall, usual = -moves[row], max(overall, _usual(moves[max(row - 10, 0) : row + 11]))
        gap = log(close[row - 1]) - log(opens[row]) if min(opens[row], close[row - 1]) > 0 else fall
        is_next = (times[row] - times[row - 1]).days < 6
        if is_news and is_next and -log(5) < fall < log(50):
            continue
        # The day's own rise may hide a part of a 2-for-1.
        is_halved = not is_spread and fall > max(log(2) - np.clip(3 * usual, 0.1, 0.2), 5 * usual)
        # Shares split between sessions, so a bar that traded all the way there did not.
        is_traded = gap / fall < 0.5 and is_next and abs(fall) < log(50)
        if is_traded or not (is_halved or abs(fall) > 8 * usual):
            continue
        is_quiet = fall > 0 and is_next and _is_quiet(block, row)
        choices = [*RATIOS, *(SMALL_RATIOS if is_quiet else ()), *(HALVES if fall > 0.35 else ())]
        miss, ratio = min((abs(abs(x) - log(r)), r) for r in choices for x in (gap, fall))
        is_near = miss < np.clip(3 * usual, 0.03, 0.06) / (3 if ratio < 2 else 1)
        if is_near or is_halved or fall <= -log(5):
            ratio = ratio if miss < 0.1 else round(exp(min(abs(fall), log(MOST_RATIO))))
            found[row] = ratio if fall > 0 else 1 / ratio
    return found


def _are_news(block: Floats, times: Times, rows: Rows) -> list[bool]:
    """Whether each row's day traded far more than a split brings, against the 20 days before.

    A split keeps the turnover or, if the vendor adjusted that alone, the volume: both must soar.
    Whole days are compared, as any session's first bar is busy. A takeover has no range.
    """
    if not len(rows):
        return []
    opens, high, low, close, volume = block
    starts = np.flatnonzero(~times.tz_localize(None).normalize().duplicated())
    news = []
    with np.errstate(all="ignore"):
        turnover = volume * np.where(opens > 0, (opens + close) / 2, close)
        widths = np.fmax.reduceat(high, starts) / np.fmin.reduceat(low, starts) - 1
        days = np.vstack([np.add.reduceat([volume, turnover], starts, axis=1), widths])
        for day in starts.searchsorted(rows, "right") - 1:
            before = days[:, max(day - 20, 0) : day]
            if day < FEWEST_BARS or not before[0].any():
                news.append(False)
                continue
            shares, money, width = days[:, day] / before.mean(axis=1)
            least = 4 if width > 2 else 8
            news.append(bool(shares > least and money > least))
    return news


def _is_quiet(block: Floats, row: int) -> bool:
    """Whether a bar traded as those before it did. News brings a wide range and a flood of orders.

    A bar that is locked at its limit has no range, and one that is made up has the last volume.
    """
    _, high, low, close, volume = block[:, max(row - 20, 0) : row + 1]
    with np.errstate(all="ignore"):
        width, turnover = (
            x[-1] / np.median(x[:-1]) for x in ((high - low) / close, volume * close)
        )
    return bool(0 < width < 3 and 0.3 < turnover < 1.8 and volume[-1] != volume[-2])


def _spikes(block: Floats, jumps: Splits) -> list[int]:
    """The rows at these jumps whose close leaves its open behind, and is back on the next bar."""
    if not jumps:
        return []
    opens, close, moves = block[0], block[3], np.append(_moves(block[3]), 0.0)
    return [
        row
        for row in sorted({*jumps, *(row - 1 for row in jumps)})
        if abs(moves[row] + moves[row + 1]) < abs(moves[row]) / 4 and abs(moves[row]) > 0.14
        if not abs(opens[row] - close[row]) < abs(opens[row] - close[row - 1])
    ]


def _day(table: RawTable, time: pd.Timestamp) -> str:
    """As --split takes it."""
    return f"{table.asset}{'@' * bool(table.asset)}{time_text(time).replace(' ', 'T')}"


def _refusal(
    table: RawTable, jumps: Splits, close: Floats, times: Times, cause: str, no_split: str
) -> InputError:
    seen, splits = [], []
    for row, ratio in list(jumps.items())[:MOST_LISTED]:
        day, text = time_text(times[row]), f"{ratio:g}" if ratio > 1 else f"1/{1 / ratio:g}"
        text = "4/3" if ratio == 4 / 3 else text
        seen.append(f"{day} from {close[row - 1]:.6g} to {close[row]:.6g}")
        splits.append(f"{_day(table, times[row])}={text}")
    return table.error(
        f"{cause}: on {'; on '.join(seen)}. To undo that, give --split {','.join(splits)} "
        f"(splits=), with a ratio of 1 for {no_split}. To take all prices as written, give "
        "--unadjusted (read_bars with adjusted=False)."
    )
