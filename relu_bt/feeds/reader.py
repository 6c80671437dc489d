"""Prices and returns from files and DataFrames."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from relu_bt.errors import InputError
from relu_bt.feeds.samples import COLUMNS, sample


def read_bars(source: Any, adjusted: bool = True, **options: Any) -> pd.DataFrame:
    """Bars with a rising DatetimeIndex and the columns open, high, low, close and volume."""
    if isinstance(source, str) and source.startswith("sample:"):
        return sample(source.removeprefix("sample:"))
    name = "DataFrame"
    if isinstance(source, pd.Series):
        frame = source.to_frame("close")
    elif isinstance(source, pd.DataFrame):
        frame, name = source, source.attrs.get("source", name)
    else:
        name = Path(str(getattr(source, "name", source))).name
        try:
            file = sys.stdin if source == "-" else source
            frame = pd.read_csv(
                file if hasattr(file, "read") else Path(file).resolve(),
                index_col=0,
                parse_dates=True,
                float_precision="round_trip",
            )
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    bars = frame.rename(columns=str.lower).reindex(columns=COLUMNS).astype(float)
    bars = bars.dropna(subset="close").sort_index().rename_axis("time")
    bars.attrs["source"] = name
    return bars


def read_returns(source: Any, **options: Any) -> "pd.Series[float]":
    """Returns as fractions a bar."""
    return read_bars(source, **options)["close"]
