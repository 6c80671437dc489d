"""One table of many assets, cut into a table for each."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relu_bt.prices.reading import roles
from relu_bt.prices.reading.options import Options, chosen_columns
from relu_bt.prices.reading.table import Cells, RawTable, Roles, as_text, distinct, mask, quoted
from relu_bt.prices.reading.times import read_times
from relu_bt.prices.reading.vocabulary import NO_SYMBOL, key, role_of

Part = tuple[RawTable, Roles]
FEW_COLUMNS = 12


def split(sheets: dict[str, RawTable], options: Options) -> dict[str, Part]:
    """By symbol, which is blank if there is only one asset."""
    if options.get("symbol"):
        return {"": roles.assign(roles.pick_sheet(sheets, options), options, "close")}
    if len(sheets) > 1:
        return {
            title: roles.assign(_of(title, table), options, "close")
            for title, table in sheets.items()
        }
    table = roles.with_symbols_apart(*sheets.values())
    if len(symbols := roles.symbols_in_header(table)) > 1:
        return _by_header(table, symbols, options)
    times = roles.time_roles(table, options)
    if tickers := _tickers(table, times, options):
        return _by_column(table, times, tickers, options)
    table, found = roles.of_all_symbols(table, options, "close")
    varying = (
        i for i in roles.symbol_columns(table, found, options) if roles.symbols_in(table, i)[1:]
    )
    column = next(varying, None)
    if column is None:
        return {"": roles.assign(table, options, "close")}
    return _by_rows(table, found, column, options)


def is_blank(cells: Cells) -> bool:
    cells = as_text(cells) if pa.types.is_string(cells.type) else cells
    return bool(pc.all(pc.is_null(cells, nan_is_null=True)).as_py())


def _of(symbol: str, table: RawTable) -> RawTable:
    return replace(table, source=f"{table.source} ({symbol})")


def _tickers(table: RawTable, times: Roles, options: Options) -> list[int]:
    """The columns of a wide table. C, LOW, NAV, O, OPEN and V are tickers too."""
    columns = [i for i, name in enumerate(table.names) if name and i not in times.values()]
    names = [table.names[i] for i in columns]
    found = set(map(role_of, names))
    closes = {key(name) for name in names if role_of(name) in ("close", "adjusted")}
    has_bars = (
        "nav" in closes
        or "symbol" in found
        or {"bid", "ask"} <= set(map(key, names))
        or found >= {"open", "high", "low"}
        or any(role_of(name) and not name.isupper() and len(name) > 3 for name in names)
        or ("c" in names and "t" in table.names)
    )
    is_one_asset = closes - {"c", "nav"} or (has_bars and len(columns) <= FEW_COLUMNS)
    if is_one_asset or chosen_columns(options).keys() - {"time", "clock"}:
        return []
    numeric = set(roles.numeric(table, times))
    if len(numeric.intersection(columns)) < 2:
        return []
    return [i for i in columns if i in numeric or not table.head(i)]


def _dated(table: RawTable, found: Roles, options: Options) -> RawTable:
    """With its times read once for all assets, and from all the evidence."""
    cells = table.columns[found["time"]]
    if pa.types.is_timestamp(cells.type) and "clock" not in found:
        return table
    dated = mask(as_text(cells).is_valid())
    times = pa.array(read_times(table, found, options, dated))
    columns = list(table.columns)
    columns[found["time"]] = times.take(pa.array(np.cumsum(dated) - 1, mask=~dated))
    return replace(table, columns=columns)


def _by_column(
    table: RawTable, times: Roles, tickers: list[int], options: Options
) -> dict[str, Part]:
    table = _dated(roles.without_repeated_headers(table, times["time"]), times, options)
    parts = {}
    for i in tickers:
        if (symbol := table.names[i]) in parts:
            raise table.error(f"two columns are named {symbol!r}. Remove or rename one.")
        own = replace(
            _of(symbol, table.only([times["time"], i])), names=[table.names[times["time"]], "close"]
        )
        parts[symbol] = own, {"time": 0, "close": 1}
    return parts


def _by_header(table: RawTable, symbols: list[str], options: Options) -> dict[str, Part]:
    table = _dated(table, times := roles.time_roles(table, options), options)
    columns: dict[str, list[int]] = {symbol: [] for symbol in symbols}
    shared: list[int] = []
    for i, symbol in enumerate(table.symbols):
        if i != times.get("clock"):
            columns.get(symbol, shared).append(i)
    return {
        symbol: roles.assign(_of(symbol, table.only(shared + own)), options, "close")
        for symbol, own in columns.items()
    }


def _by_rows(table: RawTable, found: Roles, column: int, options: Options) -> dict[str, Part]:
    # Times with offsets are read asset by asset, as each may be in a zone of its own.
    if not table.has(found["time"], r".*:\d\d.*[-+]\d\d:?\d\d"):
        table = _dated(table, found, options)
        found = {role: i for role, i in found.items() if role != "clock"}
    symbols, symbol_of = distinct(as_text(table.columns[column], NO_SYMBOL))
    nameless = mask(symbols.is_null())[symbol_of] & mask(table.columns[found["time"]].is_valid())
    if nameless.any():
        raise table.error("the row has a date and no symbol.", nameless.argmax())
    if (np.diff(symbol_of) < 0).any():
        order = np.argsort(symbol_of, kind="stable")
        table = replace(
            table, columns=[c.take(order) for c in table.columns], lines=table.lines[order]
        )
    stops = np.cumsum(np.bincount(symbol_of))
    parts = {}
    for symbol, start, stop in zip(symbols.to_pylist(), [0, *stops], stops, strict=False):
        if symbol is not None:
            own = replace(
                _of(symbol, table),
                columns=[cells[start:stop] for cells in table.columns],
                lines=table.lines[start:stop],
            )
            parts[symbol] = own, found
    _refuse_misspelt(table, parts)
    return parts


def _refuse_misspelt(table: RawTable, parts: dict[str, Part]) -> None:
    """Symbols that differ only in case or punctuation are two assets if they share a time."""
    spellings: dict[str, str] = {}
    for symbol in parts:
        if (first := spellings.setdefault(key(symbol), symbol)) != symbol:
            (one, found), (other, _) = parts[first], parts[symbol]
            times, others = one.columns[found["time"]], other.columns[found["time"]]
            if not pc.any(pc.is_in(times, others)).as_py():
                raise table.error(
                    f"{quoted(first)} and {quoted(symbol)} look like one symbol spelled two ways. "
                    "Spell it one way.",
                    *np.flatnonzero(np.isin(table.lines, [one.lines[0], other.lines[0]])),
                )
