"""Supplies the derived columns in batch. No value uses a price that is known after its bar."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from relu_bt.clock import Stamps, wall_stamps
from relu_bt.errors import InputError
from relu_bt.features.coming_times import coming_stamps
from relu_bt.features.derived import CalendarPart, Derived, Of, Resampled, derived_under, label
from relu_bt.features.evaluation import RowStream, Table, evaluate
from relu_bt.features.graph import Column, Node, walk
from relu_bt.features.schedule import FIELDS, note_split_weeks, period_numbers
from relu_bt.kernels.jit import Floats
from relu_bt.other_columns import OtherColumns, with_columns
from relu_bt.sight import latest_known

Bars: TypeAlias = pd.DataFrame | pd.Series  # a Series is taken as closes
Inputs: TypeAlias = Mapping[str, Bars] | None  # other series, by name

USUAL_COLUMNS = frozenset(["open", "high", "low", "close", "volume"])


def as_frame(bars: Any, name: str = "bars") -> pd.DataFrame:
    if isinstance(bars, pd.Series):
        return bars.to_frame("close")
    if not isinstance(bars, pd.DataFrame):
        raise InputError(f"{name} must be a DataFrame or a Series, not {type(bars).__name__}.")
    return bars


def table_for(features: Sequence[Node], bars: pd.DataFrame, inputs: Inputs = None) -> Table:
    """What `evaluate` needs of these bars: themselves, if the features read only the usual five."""
    if all(feature.columns <= USUAL_COLUMNS for feature in features):
        return bars
    ops = derived_under(features)
    if isinstance(bars.attrs.get("others"), OtherColumns):
        bars = with_columns(bars, sorted(own_columns(features)))
    own = {str(name): bars[name] for name in bars}
    return own | {op.column: derived_column(op, own, bars.index, inputs) for op in ops}


def derived_column(op: Derived, own: Table, times: "pd.Index[Any]", inputs: Inputs) -> Floats:
    """On bars with these times and columns."""
    times = times_of(times, f"F.{label(op.column)}")
    if not len(times):
        return np.empty(0)
    if isinstance(op, CalendarPart):
        wall = wall_stamps(times)
        return FIELDS[op.part](coming_stamps(wall, op.ahead) if op.ahead else wall).astype(float)
    if isinstance(op, Of):
        other = input_named(op.series, inputs)
        op.require_length(other.index)
        try:
            (values,) = evaluate([op.feature], table_for([op.feature], other, inputs))
        except InputError as error:
            raise InputError(f"In the input {op.series}: {error}") from None
        return np.append(values, np.nan)[latest_known(other.index, times)]
    assert isinstance(op, Resampled)
    inner = {x.column: derived_column(x, own, times, inputs) for x in derived_under(op.inner)}
    columns = columns_of({**own, **inner}, op.feature.columns)
    return _resampled(op, columns, wall_stamps(times))


def own_columns(features: Iterable[Node]) -> set[str]:
    """The columns that the bars themselves must have."""
    listed = list(features)
    ops = derived_under(listed)
    names = {name for x in listed for name in x.columns} - {op.column for op in ops}
    return names.union(*(own_columns(op.inner) for op in ops if isinstance(op, Resampled)))


def input_columns(features: Sequence[Node]) -> dict[str, set[str]]:
    """The inputs that the features read, each with the columns that it must have."""
    found: dict[str, set[str]] = {}
    for op in derived_under(features, nested=True):
        if isinstance(op, Of):
            found.setdefault(op.series, set()).update(own_columns(op.inner))
    return found


def input_named(name: str, inputs: Inputs) -> pd.DataFrame:
    if not isinstance(inputs, Mapping | None):
        raise InputError('inputs must map names to bars, such as {"vix": bars}.')
    if name not in (inputs := inputs or {}):
        given = f" The inputs are {', '.join(map(str, inputs))}." if inputs else ""
        raise InputError(
            f"A feature reads the input {name!r}, which is not given. Pass "
            f"inputs={{{name!r}: bars}}, or --input {name}=FILE.{given}"
        )
    bars = as_frame(inputs[name], f"The input {name}")
    times_of(bars.index, f"The input {name}")
    return bars


def times_of(index: "pd.Index[Any]", who: str) -> pd.DatetimeIndex:
    if not (isinstance(index, pd.DatetimeIndex) and index.is_monotonic_increasing):
        raise InputError(f"{who} needs bars that are indexed by time, oldest first.")
    return index


def warmup_on(features: Sequence[Node], columns: Mapping[str, Floats]) -> int:
    """The bars before every feature's first value, where other data may start late."""
    bars: dict[Node, int] = {}
    for node in walk(features):
        bars[node] = node.op.delay + max((bars[x] for x in node.inputs), default=0)
        if isinstance(node.op, Column) and node.op.column not in USUAL_COLUMNS:
            bars[node] = int(np.append(np.isnan(columns[node.op.column]), False).argmin())
    return max(bars[feature] for feature in features)


def columns_of(bars: Table, names: Iterable[str]) -> dict[str, Floats]:
    """As features read them."""
    columns = {name: Node(Column(name)) for name in sorted(names)}
    return dict(zip(columns, evaluate(list(columns.values()), bars), strict=True))


def _resampled(op: Resampled, columns: dict[str, Floats], wall: Stamps) -> Floats:
    """A period is complete once a bar of the next has come."""
    note_split_weeks(wall, op.period)
    numbers = period_numbers(wall, op.period)
    first = np.append(True, numbers[1:] != numbers[:-1])
    period, starts = first.cumsum() - 1, np.flatnonzero(first)
    longer = {name: _merged(name, values, period, starts) for name, values in columns.items()}
    (complete,) = evaluate([op.feature], longer or {"close": starts})
    values: Floats = np.append(np.nan, complete)[period]
    if op.ahead:
        ends = period_numbers(coming_stamps(wall), op.period) != numbers
        values[ends] = complete[period[ends]]
        # Where the guess proves wrong, the period's later bars must not count.
        early = np.flatnonzero(ends & ~np.append(first[1:], True))
        stream, done = RowStream(op.feature), 0
        for row in early.tolist():
            stream.prime({name: x[done : period[row] + 1] for name, x in longer.items()})
            done, span = period[row] + 1, slice(starts[period[row]], row + 1)
            zeros = np.zeros(span.stop - span.start, np.intp)
            so_far = [_merged(x, columns[x][span], zeros, zeros[:1])[0] for x in stream.columns]
            (values[row],) = stream.step(so_far, new_bar=False)
            stream.step([longer[name][done - 1] for name in stream.columns], new_bar=False)
    return values


def _merged(name: str, values: Floats, period: Any, starts: Any) -> Floats:
    """One value for each period, of those that are not missing."""
    if name in ("high", "low"):
        return np.asarray((np.fmax if name == "high" else np.fmin).reduceat(values, starts))
    valid, merged = ~np.isnan(values), np.full(len(starts), np.nan)
    period, values = period[valid], values[valid]
    if name == "volume":
        values = np.bincount(period, values)[period]
    kept = np.diff(np.append(-1, period) if name == "open" else np.append(period, -1)) != 0
    merged[period[kept]] = values[kept]
    return merged
