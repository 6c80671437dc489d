"""Yearly interest rates from a file, such as FRED's of T-bills."""

import re
from typing import Unpack

import numpy as np
import pandas as pd

from relu_bt.prices.reader import Source, announce
from relu_bt.prices.reading import meaning, roles, sources
from relu_bt.prices.reading.options import Options, check
from relu_bt.prices.reading.table import RawTable

MOST_AS_A_FRACTION = 0.2  # in a Series: a higher rate is rare
FRED_DATES = "observation_date"  # FRED gives every rate in percent
YEAR = pd.Timedelta(days=365.25)


def read_rates(source: Source, **options: Unpack[Options]) -> "pd.Series[float]":
    """As fractions a year, from a dated column of percentages, basis points or fractions."""
    check(options)
    table = sources.load(source, options)
    if table.in_percent and "RF" in table.names and not options.get("symbol"):
        options["symbol"] = "RF"
    table, found = roles.assign(table, options, "returns")
    column, percent = found["returns"], options.get("percent")
    rates, remarks = meaning.to_returns(table, found, options | {"percent": bool(percent)})
    if percent is None and not table.has(column, ".*%.*"):
        in_memory = isinstance(source, pd.Series | pd.DataFrame)
        rates /= _parts_in_one(table, column, rates.abs().max(), in_memory)
    if table.in_percent and len(rates) > 1:  # Ken French's are of a day, a week or a month
        a_year = round((len(rates) - 1) * (YEAR / (rates.index[-1] - rates.index[0])))
        rates = (1 + rates) ** a_year - 1
        if np.isinf(rates).any():
            raise table.error(f"{table.label(column)} is too large to be a rate.")
        remarks.append(f"compounded them {a_year} times a year")
    remarks = [remark.replace("no return", "no rate") for remark in remarks]
    remarks.append(f"they run from {rates.min():.2%} to {rates.max():.2%} a year")
    announce(rates, "rate", source, remarks)
    return rates.rename("rates")


def _parts_in_one(table: RawTable, column: int, highest: float, in_memory: bool) -> int:
    """Size cannot show that a file has fractions: T-bills paid under 0.2% for years on end."""
    name = table.names[column]
    if re.search(r"(?i)(?<![a-z])(bps?|basis.points)(?![a-z])", name):
        return 10_000
    if "%" in name or table.in_percent or FRED_DATES in table.names or highest > 1:
        return 100
    if highest <= MOST_AS_A_FRACTION * in_memory:
        return 1
    raise table.error(
        f"{table.label(column)} reaches {highest:g}, which may be {highest:g}% or "
        f"{100 * highest:g}%. Give --percent or --fractions (percent= of read_rates)."
    )
