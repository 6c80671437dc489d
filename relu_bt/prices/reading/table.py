"""Cells as the source has them, before they mean anything."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.prices.reading.vocabulary import MISSING, is_date, known_names

MOST_CELLS = 250_000_000

Cells: TypeAlias = Any  # a pyarrow array: text, numbers or timestamps
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Times = pd.DatetimeIndex
Roles = dict[str, int]  # the column of each
Values = dict[str, Floats]  # by role


@dataclass(frozen=True)
class RawTable:
    source: str
    names: list[str]  # blank where a column has none
    columns: list[Cells]
    lines: Rows  # where each row stands in the source
    unit: str = "row"
    symbols: list[str] = field(default_factory=list)  # the other level of a two-level header
    skipped: int = 0  # titles, further headers and footers
    dot_is_decimal: bool = False  # the format leaves no room for dots between thousands
    in_percent: bool = False  # the vendor's returns are
    asset: str = ""  # its name in a universe
    attrs: dict[Any, Any] = field(default_factory=dict)  # of a DataFrame

    def error(self, cause: str, *rows: int | np.integer[Any]) -> InputError:
        lines = " and ".join(str(self.lines[row]) for row in rows)
        place = f", {self.unit}{'s' * (len(rows) > 1)} {lines}" if rows else ""
        return InputError(f"{self.source}{place}: {cause}")

    def label(self, column: int) -> str:
        return f"column {quoted(self.names[column]) if self.names[column] else column + 1}"

    def head(self, column: int) -> list[str]:
        """The first cells that hold something, as text."""
        cells = self.columns[column]
        filled = as_text(cells[:200]).drop_null() or as_text(cells).drop_null()
        return list(filled[:100].to_pylist())

    def has(self, column: int, form: str | re.Pattern[str]) -> bool:
        return any(re.fullmatch(form, cell[:60]) for cell in self.head(column))

    def only(self, keep: list[int]) -> Self:
        names, columns = [self.names[i] for i in keep], [self.columns[i] for i in keep]
        return replace(self, names=names, columns=columns, symbols=[])

    def where(self, keep: Mask) -> Self:
        return replace(self, columns=[c.filter(keep) for c in self.columns], lines=self.lines[keep])


def check_size(size: int, limit: int, unit: str, name: str) -> None:
    if size > limit:
        raise InputError(f"{name} is too large: it holds more than the limit of {limit:,} {unit}.")


def quoted(cell: object) -> str:
    """A cell for a message: short, and with control characters spelled out."""
    text = str(cell).strip()
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def as_text(cells: Cells, blanks: frozenset[str] = MISSING) -> Cells:
    """Trimmed text, null where a cell is blank or says that it is missing."""
    missing = pc.is_in(text := pc.utf8_trim_whitespace(cells.cast(pa.string())), pa.array(blanks))
    return pc.if_else(missing, None, text) if pc.any(missing).as_py() else text


def distinct(text: Cells) -> tuple[Any, Rows]:
    """The distinct values, null among them, and which of them each cell is."""
    encoded = text.dictionary_encode(null_encoding="encode")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.dictionary, np.asarray(encoded.indices)


def mask(flags: Cells) -> Mask:
    return np.asarray(flags.fill_null(False), dtype=bool)


def cells_of(values: Iterable[object]) -> Cells:
    """Python objects as one column: numbers if they all are, else text."""
    cells: list[Any] = [None if str(value).strip() in MISSING else value for value in values]
    if all(cell is None or isinstance(cell, Real) for cell in cells):
        return pa.array(np.array(cells, dtype=float))
    return pa.array([None if cell is None else _spelled(cell) for cell in cells], pa.string())


def _spelled(cell: object) -> str:
    """A number among text is written with no decimal mark, as the text may use either."""
    if not isinstance(cell, float) or not math.isfinite(cell):
        return str(cell)
    places = -int(Decimal(str(cell)).as_tuple().exponent)
    return f"{cell:.0f}" if cell.is_integer() else f"{Decimal(str(cell)).scaleb(places)}e-{places}"


def frame_table(frame: pd.DataFrame, source: str) -> RawTable:
    labels = map(frame.columns.get_level_values, range(frame.columns.nlevels))
    levels = [["" if isinstance(name, int) else str(name) for name in level] for level in labels]
    names, *others = sorted(levels, key=known_names, reverse=True)
    index = map(frame.index.get_level_values, range(frame.index.nlevels))
    kept = [i for i in index if i.name or i.dtype.kind not in "iu" or is_date(str(i.min()))]
    dated = (pd.DatetimeIndex, pd.PeriodIndex)
    names = ["datetime" if isinstance(i, dated) else str(i.name or "") for i in kept] + names
    columns = [_typed(values) for values in (*kept, *(column for _, column in frame.items()))]
    symbols, rows = [""] * len(kept) + others[0] if others else [], np.arange(1, len(frame) + 1)
    return RawTable(source, names, columns, rows, symbols=symbols, attrs=frame.attrs)


def _typed(values: Any) -> Cells:
    """An Index or a Series as a column."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _typed(values.dtype.categories).take(pa.array(values.array).indices)
    if isinstance(values.dtype, pd.PeriodDtype):
        return pa.array(values.array.to_timestamp())
    is_plain = values.dtype.kind in "fiuM" or isinstance(values.dtype, pd.StringDtype)
    return pa.array(values) if is_plain else cells_of(values)
