"""From a table to bars or returns: what is dropped, adjusted, noted and refused."""

import re

import numpy as np
import pandas as pd

from relu_bt.clock import bar_length
from relu_bt.notes import count
from relu_bt.prices.adjustment import Adjustment
from relu_bt.prices.reading import extras
from relu_bt.prices.reading import vocabulary as words
from relu_bt.prices.reading.days import SWAPPED, swapped_day
from relu_bt.prices.reading.numerals import read_numbers
from relu_bt.prices.reading.options import Options, chosen_columns
from relu_bt.prices.reading.scales import adjusting_ratios
from relu_bt.prices.reading.table import Floats, RawTable, Roles, Rows, Values
from relu_bt.prices.reading.times import in_zone, read_times
from relu_bt.prices.reading.vocabulary import key, names_of
from relu_bt.prices.samples import COLUMNS
from relu_bt.times import DAY, time_text, timeframe_text

Remarks = list[str]
_COLUMNS = pd.Index(COLUMNS)
MOST_VOLATILITY = 3  # a year, of returns that are taken for fractions unasked
MOST_RETURN, MOST_GROWTH = 3, 100  # a year, and in all: coins have passed either, but hardly both


def to_bars(
    table: RawTable, roles: Roles, options: Options, adjusted: bool
) -> tuple[pd.DataFrame, Remarks]:
    halves = ("up", "down") * (roles.keys() & {"up", "down", "volume"} == {"up", "down"})
    used = (*COLUMNS, *(words.SCALES if adjusted else ()), *halves)
    values = read_numbers(table, {role: roles[role] for role in used if role in roles}, options)
    _undo_vendors_habits(table, roles, values)
    times, values, rows, remarks = _in_order(table, roles, options, values, "close")
    close, name = table.label(roles["close"]), key(table.names[roles["close"]])
    is_bars = "high" in roles or "close" in chosen_columns(options)
    if not is_bars and _look_like_returns(values["close"]):
        raise table.error(
            f"{close} keeps changing sign: it {words.RETURNS_NOT_PRICES} "
            "If they are prices, name their column with --columns close=NAME."
        )
    block = np.array([values.get(role, np.broadcast_to(np.nan, len(times))) for role in COLUMNS])
    # Vendors write 0 for an open, high or low that they do not know.
    if block[3].min() >= 0 and (zeros := (block[:3] == 0) & (block[3] > 0)).any():
        block[:3][zeros] = np.nan
        remarks.append(f"took {count(zeros.sum(), 'zero')} in open, high or low as missing")
    remarks += _check_ranges(table, block, rows)
    attrs = table.attrs | {"source": table.source}
    if adjusted and name not in map(key, words.ACCOUNTS.split(",")):
        ratios = adjusting_ratios(table, values, block, times, rows, options)
        if (ratios != ratios[-1]).any():
            attrs["adjustment"] = found = Adjustment(times, block, ratios, ratios[-1])
            block, first = found.scaled(), ratios[0] / ratios[-1]
            remarks.append(f"adjusted for splits and dividends (first bar x {first:.4g})")
    if name not in (*names_of("close"), "seriesvalues", ""):
        remarks.append(f"took {close} as the close")
    bars = pd.DataFrame(block.T, times, _COLUMNS.copy(), copy=False)
    bars.attrs = attrs | extras.unread(table, roles, options, times, rows)
    return bars, remarks


def _undo_vendors_habits(table: RawTable, roles: Roles, values: Values) -> None:
    for role in values.keys() & {*COLUMNS[:4]}:
        prices, is_fixed_point = values[role], words.IN_BILLIONTHS in table.names
        if key(table.names[roles[role]]) in words.SIGNED:
            values[role] = np.where(prices == 0, np.nan, np.abs(prices))
        elif is_fixed_point and (prices >= 1e6).any() and not (prices % 1 > 0).any():
            values[role] = prices / 1e9
    if "up" in values:
        values["volume"] = values["up"] + values["down"]
    if "volume" in values and (unknown := values["volume"] < 0).any():
        values["volume"] = np.where(unknown, np.nan, values["volume"])
    if "adjusted" in values and not (unknown := np.isnan(given := values.pop("adjusted"))).all():
        values |= {"adjusted": given, "close": np.where(unknown, np.nan, values["close"])}


def to_returns(table: RawTable, roles: Roles, options: Options) -> tuple[pd.Series, Remarks]:
    values = read_numbers(table, {"returns": (column := roles["returns"])}, options)["returns"]
    values = np.where(np.isin(values, words.NO_RETURN), np.nan, values)
    times, kept, _, remarks = _in_order(table, roles, options, {"returns": values}, "returns")
    returns, name, label = kept["returns"], table.names[column], table.label(column)
    percent = False if table.has(column, ".*%.*") else options.get("percent")  # signs are read
    if percent or (percent is None and ("%" in name or table.in_percent)):
        returns = returns / 100
        remarks.append(f"read {label} as percentages")
    elif percent is None:
        is_named = "returns" in chosen_columns(options) or key(name) in names_of("returns")
        if doubt := _doubt_about_fractions(returns, times, is_named):
            raise table.error(
                f"{label} holds prices or percentages, not returns as fractions: {doubt}. For "
                "prices, leave out --returns. Else give --percent or --fractions (percent=)."
            )
    series = pd.Series(returns, index=times, name="returns")
    series.attrs["source"] = table.source
    return series, remarks


def _doubt_about_fractions(returns: Floats, times: pd.DatetimeIndex, is_named: bool) -> str:
    least, typical = returns.min(), np.median(np.abs(returns[returns != 0])) if returns.any() else 0
    # Prices, however small, are positive and move by a small part of themselves.
    step = np.median(abs(np.diff(returns)) / returns[1:]) if len(returns) > 4 and least > 0 else 0
    if (least > 0 and typical > 0.5) or (0 < step < 0.1 and not is_named):
        return f"its values stay near {typical:.4g}"
    years = (times[-1] - times[0]) / pd.Timedelta(days=365)
    if len(returns) >= 10:
        a_year = np.count_nonzero(returns) / years
        if typical * (a_year if least >= 0 else 1.48 * a_year**0.5) > MOST_VOLATILITY:
            return f"a usual bar would move by {typical:.2%}"
    if least > -1 and years:
        # A mania's gain comes in a few bars. Percentages show in the median bar too.
        logs = np.log1p(returns)
        growth = len(logs) * min(logs.mean(), np.median(logs))
        if growth > max(years * np.log1p(MOST_RETURN), np.log(MOST_GROWTH)):
            return f"a usual bar would gain {np.median(returns):.2%}"
    return f"it reaches {least:.4g}" if least < -1 and typical > 0.1 else ""


def _look_like_returns(values: Floats) -> bool:
    """Prices below zero stay there for a while. Returns change sign about every other bar."""
    if values.min() >= 0:
        return False
    signs = np.sign(values[values != 0])
    flips = int(np.count_nonzero(np.diff(signs))) / len(signs)
    return flips >= 0.15 if np.abs(values).max() < 1 else flips >= 0.3 and len(signs) >= 12


def _in_order(
    table: RawTable, roles: Roles, options: Options, values: Values, main: str
) -> tuple[pd.DatetimeIndex, Values, Rows, Remarks]:
    """The rows that have a `main` value, oldest first and once each, and where each came from."""
    noun, filled = "price" if main == "close" else "return", ~np.isnan(values[main])
    if not len(rows := np.flatnonzero(filled)):
        raise table.error(f"{table.label(roles[main])} holds no {noun}s.")
    times = read_times(table, roles, options, filled)
    if zone := options.get("timezone"):
        says_utc = times.tz is None and re.search(words.UTC, table.names[roles["time"]])
        times = in_zone(times.tz_localize("UTC") if says_utc else times, zone, table)
    remarks = [f"skipped {count(table.skipped, 'line')} around the table"] if table.skipped else []
    if not filled.all() and (dropped := table.columns[roles["time"]].filter(~filled).drop_null()):
        remarks.append(f"dropped {count(len(dropped), 'row')} with no {noun}")
    if not (in_order := times.is_monotonic_increasing):
        if (row := swapped_day(times)) is not None:
            raise table.error(SWAPPED, rows[row])
        remarks.append("put oldest first")
        times, rows = times[order := times.argsort(kind="stable")], rows[order]
    if not times.is_unique:
        repeats = np.flatnonzero(times[1:] == times[:-1])
        for at in repeats[values[main][rows[repeats]] != values[main][rows[repeats + 1]]]:
            earlier, later = values[main][rows[at : at + 2]]
            advice = "Remove one of the rows. If a column tells two series apart, give "
            advice += "--columns symbol=NAME."
            if times.tz is None and times[at].day_name() == "Sunday" and 0 < times[at].hour < 4:
                advice = "If the clocks went back that night, give their zone with --timezone."
            raise table.error(
                f"{time_text(times[at])} has two {noun}s, {earlier:.15g} and {later:.15g}. "
                + advice,
                *rows[at : at + 2],
            )
        remarks.append(f"dropped {count(len(repeats), 'repeated row')}")
        times, rows = times.delete(repeats + 1), np.delete(rows, repeats + 1)
    if len(rows) < len(filled) or not in_order:
        values = {role: column[rows] for role, column in values.items()}
    if options.get("end_stamps") and (length := bar_length(times)) < DAY:
        times -= pd.Timedelta(length, "us")
        remarks.append(f"moved each stamp {timeframe_text(length / 1e6)} back, to its start")
    return times.rename("time"), values, rows, remarks


def _check_ranges(table: RawTable, block: Floats, rows: Rows) -> Remarks:
    opens, high, low, close, _ = block
    at = np.flatnonzero((opens > high) | (close > high) | (opens < low) | (close < low))
    above, below = np.fmax(opens[at], close[at]) - high[at], low[at] - np.fmin(opens[at], close[at])
    # A vendor's own adjusting leaves errors in the last digits.
    if not len(at := at[np.fmax(above, below) > 1e-9 * np.abs(close[at])]):
        return []
    # A bar without trades has one price and a settlement beside it, whatever the labels.
    ranged = (high != low) & ~(np.isnan(high) & np.isnan(low))
    if np.count_nonzero(ranged[at]) > max(1, np.count_nonzero(ranged) / 2):
        raise table.error(
            f"the columns look mislabelled: in {len(at):,} of {len(rows):,} bars the high is "
            "not the highest price or the low is not the lowest. "
            "Name them with --columns, such as open=2,high=3,low=4,close=5.",
            rows[at].min(),
        )
    where = f"first at {table.unit} {table.lines[rows[at].min()]}"
    return [f"kept {count(len(at), 'bar')} with prices outside the high and low ({where})"]
