"""Columns beyond the usual five. They wait unread beside the bars until something names them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.attachment import Attachment
from relu_bt.errors import InputError

TRADED_CLOSE = "traded close"  # before any adjustment for later splits and dividends


@dataclass(frozen=True, eq=False, repr=False)
class OtherColumns(Attachment):
    names: dict[str, int]  # in lower case, with the number of each
    parse: Callable[[int], NDArray[np.float64]]
    times: pd.DatetimeIndex  # of the bars
    rows: NDArray[np.intp]  # of the source, that became bars

    def read(self, name: str) -> "pd.Series[float]":
        """`attrs["dropped"]` counts the values, other than 0, on rows that did not become bars."""
        values = self.parse(self.names[name])
        column = pd.Series(values[self.rows], self.times)
        column.attrs["dropped"] = np.count_nonzero(np.nan_to_num(np.delete(values, self.rows)))
        return column

    def __reduce__(self) -> tuple[Any, ...]:
        """Unread text is not worth sending to a worker."""
        return dict, ()


def column_names(names: Iterable[str]) -> list[str]:
    """From one name or several."""
    listed = names if np.iterable(names) and not isinstance(names, str) else [names]
    return [str(name).strip().lower() for name in listed]


def with_columns(bars: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """`bars`, with those of the named columns that it does not have yet."""
    missing = [name for name in column_names(names) if name not in bars.columns]
    if not missing:
        return bars
    source, others = bars.attrs["source"], bars.attrs.get("others")
    bars, unread = bars.copy(deep=False), others.names if isinstance(others, OtherColumns) else {}
    for name in missing:
        if name == TRADED_CLOSE and name not in unread:
            traded = getattr(bars.attrs.get("adjustment"), "traded_closes", None)
            bars[name] = traded(bars.index) if traded else bars["close"]
            continue
        if not (isinstance(others, OtherColumns) and name in unread):
            raise _no_such_column(source, name, [*bars.columns, *unread])
        column = others.read(name)
        if not bars.index.isin(column.index).all():
            raise InputError(
                f"The bars no longer have the times of {source}, so its column {name!r} does not "
                f"fit them. Read it with the bars: read_bars(..., extra=[{name!r}])."
            )
        bars[name] = column.reindex(bars.index)
    return bars


def with_every_column(bars: pd.DataFrame) -> pd.DataFrame:
    """`bars`, with all the other columns that hold numbers."""
    others = bars.attrs.get("others")
    for name in others.names if isinstance(others, OtherColumns) else ():
        with suppress(InputError):
            bars = with_columns(bars, [name])
    return bars


def _no_such_column(source: str, name: str, present: Iterable[str]) -> InputError:
    listed = ", ".join(dict.fromkeys(present))
    return InputError(f"{source} has no column {name!r}. Its columns are {listed}.")
