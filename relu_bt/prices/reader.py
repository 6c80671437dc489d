"""Prices and returns from files, streams and DataFrames.

The stages in `reading` are `sources` (bytes to a table), `roles` (which column is what), `numerals`
and `times` (cells to values) and `meaning` (values to bars). They load only when there is work.
"""

from collections.abc import Iterable
from os import PathLike
from typing import IO, Any, TypeAlias, Unpack

import numpy as np
import pandas as pd

from relu_bt.notes import count, note
from relu_bt.other_columns import with_columns
from relu_bt.prices.reading.options import Options, check
from relu_bt.prices.reading.vocabulary import SCALES, role_of
from relu_bt.prices.samples import COLUMNS, sample
from relu_bt.times import time_text

Source: TypeAlias = "str | PathLike[str] | IO[bytes] | IO[str] | pd.DataFrame | pd.Series[Any]"


def read_bars(
    source: Source, adjusted: bool = True, *, extra: Iterable[str] = (), **options: Unpack[Options]
) -> pd.DataFrame:
    """Bars from a path, "-" (standard input), "sample:nasdaq", a file, a DataFrame or a Series.

    The index, "time", rises strictly, and has a zone if the source has one. The float columns are
    open, high, low, close, volume and those named in `extra`. Only the close is never NaN.
    `adjusted` scales earlier bars for splits and dividends. `attrs["source"]` names the source.
    """
    check(options)
    if (bars := ready_bars(source, adjusted, options)) is None:
        from relu_bt.prices.reading import meaning, roles, sources

        table, found = roles.assign(sources.load(source, options), options, "close")
        bars, remarks = meaning.to_bars(table, found, options, adjusted)
        announce(bars, "bar", source, remarks)
    return with_columns(bars, extra)


def read_returns(source: Source, **options: Unpack[Options]) -> "pd.Series[float]":
    """Fractions a bar from a dated column of returns, in which "1.5%" is 0.015."""
    check(options)
    from relu_bt.prices.reading import meaning, roles, sources

    table, found = roles.assign(sources.load(source, options), options, "returns")
    returns, remarks = meaning.to_returns(table, found, options)
    announce(returns, "return", source, remarks)
    return returns


def ready_bars(source: Source, adjusted: bool, options: Options) -> pd.DataFrame | None:
    """A sample, or a frame that is in the form that `read_bars` gives, if it needs no work."""
    if isinstance(source, str) and source.startswith("sample:"):
        source = sample(source.removeprefix("sample:"))
    has_options = any(map(options.get, ("columns", "timezone", "splits", "end_stamps")))
    if not isinstance(source, pd.DataFrame) or has_options:
        return None
    times, names = source.index, source.columns.tolist()
    if not (isinstance(times, pd.DatetimeIndex) and times.name == "time" and len(times)):
        return None
    if names[:5] != COLUMNS or set(source.dtypes) != {np.dtype(float)} or names[len(set(names)) :]:
        return None
    if any(name != str(name).lower() or role_of(name) in SCALES for name in names[5:]):
        return None
    values = source.to_numpy().T
    high, low, close = values[1:4]
    # The index remembers its two answers, and NaT fails the first.
    is_tidy = times.is_monotonic_increasing and times.is_unique and not np.isnan(close).any()
    is_tidy &= bool(np.count_nonzero(high < low) <= max(1, len(times) / 2))
    if not is_tidy or np.isinf(values).any() or ((values[:3] == 0) & (close > 0)).any():
        return None
    if "source" not in source.attrs:  # one that has it was checked when it was read
        from relu_bt.prices.reading.scales import split_like

        if adjusted and split_like(values[:5], times):
            return None
        source = source.copy(deep=False)
        source.attrs["source"] = "DataFrame"
    return source


def announce(result: Any, noun: str, source: Source, remarks: list[str]) -> None:
    if remarks or not isinstance(source, pd.DataFrame | pd.Series):
        read = f"Read {count(len(result), noun)} from {result.attrs['source']}"
        span = f"{time_text(result.index[0])} to {time_text(result.index[-1])}"
        note("; ".join([f"{read}, {span}", *remarks]) + ".")
