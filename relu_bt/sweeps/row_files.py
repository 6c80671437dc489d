"""A sweep's rows as a CSV or Parquet file."""

from os import PathLike
from pathlib import Path

import pandas as pd

from relu_bt.errors import InputError
from relu_bt.files import FileKind, check_replaceable, replacing
from relu_bt.sweeps.grid import text_of

FORMULA_STARTS = ("=", "+", "-", "@")
SWEEP_COLUMNS = {"final_value", "rejected_orders", "upside_potential_ratio", "error"}
WINDOW_COLUMNS = {"train_start", "train_end", "test_start", "test_end", "in_sample", "test_return"}


def check_destination(path: str | PathLike[str]) -> Path:
    """Refuses, before any work, an unknown format or a file that holds something else."""
    if not isinstance(path, str | PathLike) or Path(path).suffix.lower() not in (
        ".csv",
        ".parquet",
    ):
        raise InputError(f"Rows are written to a .csv or a .parquet file, not to {path}.")
    check_replaceable(path, ROWS)
    return Path(path)


def _holds_rows(file: Path) -> bool:
    import pyarrow.parquet

    if file.suffix.lower() == ".csv":
        names = list(pd.read_csv(file, nrows=0).columns)
    else:
        names = pyarrow.parquet.read_schema(file).names
    # A column after our last is the user's own work.
    return any(
        names[-1:] == [last] and columns <= set(names)
        for columns, last in ((SWEEP_COLUMNS, "error"), (WINDOW_COLUMNS, "test_return"))
    )


ROWS = FileKind("a sweep's table", _holds_rows)


def write_rows(rows: pd.DataFrame, file: Path) -> None:
    as_csv = file.suffix.lower() == ".csv"
    table = rows.copy(deep=False)
    for name in rows.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        cells = rows[name].astype(object).map(csv_cell if as_csv else text_of, na_action="ignore")
        table[name] = cells.astype("string")
    with replacing(file, ROWS) as scratch:
        if as_csv:
            table.to_csv(scratch, index=False, header=list(map(csv_cell, table)))
        else:
            table.to_parquet(scratch, index=False)


def csv_cell(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    text = text_of(value)
    risky = text.startswith(FORMULA_STARTS) and not isinstance(value, int | float)
    return f"'{text}" if risky else text
