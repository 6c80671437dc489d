"""Finding the table in delimited text or a sheet: under titles and headers, above footers."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from relu_bt.errors import InputError
from relu_bt.prices.reading import vocabulary as words
from relu_bt.prices.reading.options import Options
from relu_bt.prices.reading.table import (
    MOST_CELLS,
    Cells,
    RawTable,
    cells_of,
    check_size,
    mask,
    quoted,
)
from relu_bt.prices.reading.vocabulary import is_date, known_names, role_of
from relu_bt.prices.samples import COLUMNS

DELIMITERS = "\t;|,"
HEAD_BYTES = 1 << 20
HEADER_ROWS = 100  # the first bar must be among these
FOOTER_ROWS = 30
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_SECOND_TABLE = re.compile(rb"\n[\s,]{0,9}\n( *[A-Za-z].{0,200}\n){1,3}\s{0,9},")  # under titles
_DIGITS = re.compile(r"\D{0,3}(\d{1,30})(?:[.,](\d*))?")
_TWO_VALUES = re.compile(r"\d.{0,40}[\t;|].{0,9}\d")
_TOTAL = re.compile(r"(?i)(grand )?total|sum|average|mean")

Row = list[str]
Text = bytes | memoryview


def text_table(text: Text, source: str, options: Options, unwrap: bool = True) -> RawTable:
    lines = [line[0] for line in islice(_LINE.finditer(text, 0, HEAD_BYTES), HEADER_ROWS)]
    used = [d for d in DELIMITERS if ord(d) in b"".join(lines)] or [","]
    delimiter = max(used, key=lambda d: len(used) > 1 and _values_in(_split(lines, d)[0][-12:]))
    rows, ends = _split(lines, delimiter)
    if unwrap and _is_wrapped(rows):
        return _unwrapped(_split(bytes(text).splitlines(True), delimiter)[0], source, options)
    first, names, symbols, skipped = _find_header(rows, source)
    lines_above = ends[first - 1] if first else 0
    start = sum(map(len, lines[:lines_above]))
    is_library = names[:1] == [""] and rows[first][0].isdigit()  # Ken French's: months, then years
    if is_library and (cut := _SECOND_TABLE.search(text, start)):
        skipped += len(bytes(text[cut.end() :]).splitlines()) + 1
        text = bytes(text[: cut.start() + 1])
        rows = _split(text[:HEAD_BYTES].splitlines(True)[:HEADER_ROWS], delimiter)[0]
    tail = bytes(text[max(start, len(text) - 2**16) :]).splitlines(keepends=True)[-FOOTER_ROWS:]
    if len(tail_rows := _split(tail, delimiter)[0]) < len(tail):  # an open quote has joined lines
        tail_rows = [row for line in tail for row in _split([line], delimiter)[0]]
    footer = _footer_length(tail_rows, rows[first])
    stop = len(text) - sum(map(len, tail[len(tail) - footer :]))
    skipped += sum(map(any, tail_rows[len(tail) - footer :]))

    names = _over_cells(names, [row for row in rows[first:] if any(row)], delimiter)
    # Whoever groups digits with dots also writes decimal commas, and those would need quotes.
    is_metatrader, quotes = any(name.startswith("<") for name in names), _has(text[start:], b'"')
    has_dots = not quotes if delimiter == "," else is_metatrader and not _has(text[start:], b",")
    is_plain = has_dots and not (options.get("decimal") or options.get("date_format"))
    types = [_type(*pair) for pair in zip(names, rows[first], strict=False) if is_plain]
    body = pa.py_buffer(text)[start:stop]
    if len(names) > 20:  # a blank line takes a byte here, and a whole row once it is read
        breaks = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("\n"))
        check_size(int(breaks) * len(names), MOST_CELLS + len(body), "cells", source)
    columns, numbers = _parse(body, delimiter, names, types, lines_above, source)
    symbols, percent = symbols and _padded(symbols, len(names)), words.IN_PERCENT in lines[0]
    table = RawTable(source, names, columns, numbers, "line", symbols, skipped, has_dots, percent)
    lacks_last_cell = text[-1] == ord(delimiter) and columns[-1].null_count == 1
    last_cells = [row[-1] for row in rows[first : len(rows) - FOOTER_ROWS] + tail_rows if row]
    stops_short = text[-1] not in b'\r\n"' and _stops_short(last_cells)
    if not footer and (lacks_last_cell or stops_short or tail[-1].count(b'"') % 2):
        raise table.error("the row is cut off. If it is whole, end it with a line break.", -1)
    if quotes and bytes(body).count(b"\n") > numbers[-1] - lines_above:
        spills = sum(mask(pc.match_substring(c.cast(pa.string()), "\n")) for c in columns)
        for row in np.flatnonzero(spills):  # a stray quote would swallow the rows after it
            raise table.error("a quote is not closed on this line.", row)
    return table


def sheet_table(sheet: Sequence[Sequence[object]], source: str, options: Options) -> RawTable:
    ends = sheet[:HEADER_ROWS], sheet[-FOOTER_ROWS:]
    head, tail = ([[str(cell).strip() for cell in row] for row in end] for end in ends)
    if _is_wrapped(head):
        return _unwrapped(sheet, source, options)
    first, names, symbols, skipped = _find_header(head, source)
    stop = len(sheet) - (footer := _footer_length(tail, head[first]))
    columns = [cells_of(values) for values in zip(*sheet[first:stop], strict=True)]
    skipped += sum(map(any, tail[len(tail) - footer :]))
    names, rows = _padded(names, len(columns)), np.arange(first, stop) + 1
    return RawTable(source, names, columns, rows, "row", symbols, skipped)


def _split(lines: list[bytes], delimiter: str) -> tuple[list[Row], list[int]]:
    """The rows, and how many lines have gone by at the end of each."""
    reader = csv.reader((line.decode(errors="replace") for line in lines), delimiter=delimiter)
    rows, ends = [], []
    with suppress(csv.Error):  # a cell of over 128 kB: no table holds one
        for row in reader:
            rows.append(list(map(str.strip, row)))
            ends.append(reader.line_num)
    return rows, ends


def _has(text: Text, byte: bytes) -> bool:
    return any(byte in bytes(text[i : i + 2**16]) for i in range(0, len(text), 2**16))


def _numbers_in(row: Row) -> int:
    return sum(len(cell) < 60 and bool(words.NUMBER.fullmatch(cell)) for cell in row)


def _values_in(rows: list[Row]) -> int:
    """Cut at the commas within its numbers, a row has cells like "50;1", which count against."""
    cells = [cell for row in rows if len(row) > 1 for cell in row]
    whole = [cell for cell in cells if not _TWO_VALUES.fullmatch(cell)]
    return sum(map(is_date, whole)) + _numbers_in(whole) - (len(cells) - len(whole))


def _is_wrapped(rows: list[Row]) -> bool:
    """A spreadsheet that expects another delimiter keeps each whole line in one cell."""
    filled = [row for row in rows if any(row)]
    last = [] if any(any(row[1:]) for row in filled) else [row[0].encode() for row in filled[-1:]]
    return any(_values_in(_split(last, d)[0]) > 1 for d in DELIMITERS)


def _unwrapped(rows: Sequence[Sequence[object]], source: str, options: Options) -> RawTable:
    text = "".join("".join(map(str, row)) + "\n" for row in rows)
    return text_table(text.encode(), source, options, unwrap=False)


def _find_header(rows: list[Row], source: str) -> tuple[int, Row, Row, int]:
    """The first row of values, the names, the other level of the header, and the titles' count."""

    # pandas names its index on a row of its own, below the other levels.
    is_named = (i for i, row in enumerate(rows[:4]) if row[1:] and _names_index(row))
    levels = rows[: next(is_named, 0)]

    def is_values(row: Row) -> bool:
        # A ticker may be digits, and so may a name, such as "50 MA".
        is_numbers = _numbers_in(row) > 0 and known_names(row) < 2 and role_of(row[0]) != "time"
        return (is_numbers or any(map(is_date, row))) and not (
            role_of(row[0]) == "symbol" or row in levels
        )

    def is_bar(row: Row) -> bool:
        numbers = _numbers_in(others := [cell for cell in row if not is_date(cell)])
        # A bar with a damaged date is no title, but pandas heads unnamed columns 0, 1, 2, 3.
        is_undated = numbers >= 4 and list(filter(None, row))[:3] != ["0", "1", "2"]
        return numbers > 0 if len(others) < len(row) else is_undated

    def fit(i: int) -> tuple[int, ...]:
        row, is_as_wide = rows[i], len(rows[i]) in map(len, rows[first_bar:][:1])
        return known_names(row), i < first_bar, is_as_wide, sum(map(bool, row[1:])), not row[0]

    first_bar = next(
        (i for i, row in enumerate(rows) if is_bar(row) and row not in levels), len(rows)
    )
    while 0 < first_bar < len(rows) and _are_alike(*rows[first_bar - 1 : first_bar + 1]):
        first_bar -= 1
    worded = (i for i, row in enumerate(rows) if i <= first_bar or not "".join(row)[:1].isdigit())
    labels = [i for i in worded if len(rows[i]) > 1 and any(rows[i]) and not is_values(rows[i])]
    best = max(labels, key=fit, default=None)
    if best is not None and not known_names(rows[best]):
        # Unknown words are a header only if there is one over each column of the first bar.
        fits = best < first_bar < len(rows) and all(_padded(rows[best], len(rows[first_bar]))[1:])
        best = best if fits else None
    below = [first_bar] if best is None else range(best + 1, len(rows))
    start = next((i for i in below if best is None or is_values(rows[i])), len(rows))
    if start == len(rows):
        line, row = next(((i + 1, row) for i, row in enumerate(rows) if any(row)), (1, [""]))
        raise InputError(
            f"{source}, line {line}: found no rows with a date and a price"
            f"{f' in the first {HEADER_ROWS} lines' * (len(rows) == HEADER_ROWS)}. "
            f"The file begins {quoted(' '.join(row))}."
        )
    titles = sum(map(any, rows[:start]))
    if best is None:
        return start, [], [], titles
    beside = [rows[i] for i in (best + 1, best - 1) if 0 <= i < start]
    symbols = next((row for row in beside if len(row) == len(rows[best]) and row[-1]), [])
    names = rows[best]
    for row in filter(_names_index, rows[best + 1 : start]):
        names = [row[0], *names[1:]]
    return start, names, symbols, titles - 1


def _names_index(row: Row) -> bool:
    return any(row) and not any(row[1:]) and role_of(row[0]) == "time"


def _are_alike(row: Row, bar: Row) -> bool:
    """Alone, 190715 looks like no date, though 190712 does."""
    is_as_wide = len(row) == len(bar) and len(row[0]) == len(bar[0])
    return is_as_wide and row[0].isdigit() and _numbers_in(row) == _numbers_in(bar)


def _footer_length(tail: list[Row], first_bar: Row) -> int:
    """How many of the last rows are blank, remarks or totals. A damaged bar is none of those."""
    for length, row in enumerate(reversed(tail)):
        label = next(filter(None, row), "")
        starts_as_bar = label[:1].isdigit() or is_date(label) or label in first_bar
        has_prices = 2 * _numbers_in(row) >= max(1, _numbers_in(first_bar))
        is_error_page = label.startswith(("<", "{"))
        if label and (starts_as_bar or is_error_page or (has_prices and not _TOTAL.match(label))):
            return length
    return 0


def _stops_short(cells: Row) -> bool:
    """Whether the last number of a column lacks digits that all the others have."""
    *others, last = map(_DIGITS.fullmatch, cells or [""])
    parts = [other.groups("") for other in others if other]
    if not last or len(parts) < 2:
        return False
    places, is_many = min(len(digits) for _, digits in parts), len(parts) >= 50
    is_padded = any(digits.endswith("0") and len(digits) == places > 1 for _, digits in parts)
    if (is_padded or is_many) and len(last[2] or "") < places:
        return True
    peers = parts[-1:] if any(digits for _, digits in parts) else parts * is_many  # else volumes
    return not last[2] and 0 < 5 * int(last[1]) < min((int(w) for w, _ in peers), default=0)


def _over_cells(names: Row, rows: list[Row], delimiter: str) -> Row:
    """A name for each cell of a row. Some files end each row, or the header, with a delimiter."""
    width = mode(widths := [len(row) for row in rows])
    if not (spare := [cell for row in rows for cell in row[len(names) :] if cell]) or not names:
        return names if len(names) in widths or any(names[width:]) else _padded(names, width)
    # Commas within numbers make spare cells too. Highs and lows would show that, but for volumes.
    is_checked = "high" in map(role_of, names) and {len(cell) for cell in spare} != {3}
    if len(names) in widths or (delimiter == "," and not is_checked):
        return names
    dated = [role_of(name) for name, cell in zip(names, rows[0], strict=False) if is_date(cell)]
    return _padded(names if "time" in dated else ["", *names], width)  # R leaves out the first


def _padded(row: Row, width: int) -> Row:
    return (row + [""] * width)[:width]


def _type(name: str, cell: str) -> object:
    """Arrow converts plain times and prices as it reads, which saves a pass over their text."""
    is_price = role_of(name) in (*COLUMNS, "adjusted") and not words.is_foreign(name)
    kind = pa.float64() if is_price and re.fullmatch(r"-?\d+(\.\d+)?", cell) else pa.string()
    return pa.timestamp("us") if _ISO.fullmatch(cell) else kind


def _parse(
    body: Any, delimiter: str, header: Row, types: list[object], lines_above: int, source: str
) -> tuple[list[Cells], Any]:
    """The columns, as text if any does not fit `types`, and the line number of each row."""
    skipped, faults, width = list[int](), list[str](), len(header)
    missing = words.NO_SYMBOL if "symbol" in map(role_of, header) else words.MISSING

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f" \t\x1a{delimiter}") or row.text.startswith("#"):
            skipped.append(row.number - 1)
            return "skip"
        cause = "is cut off or is not a bar" if row.actual_columns < width else "has too many cells"
        faults.append(
            f"{source}, line {lines_above + row.number}: the row {cause} "
            f"({row.actual_columns} where {width} are expected): {quoted(row.text)}."
        )
        return "error"

    names = [str(i) for i in range(width)]
    # Only a single thread can number the rows, so that is the second try.
    for kinds, handler in (types, None), ([], on_ragged):
        read = ReadOptions(column_names=names, use_threads=not handler, block_size=2 * HEAD_BYTES)
        parse = ParseOptions(delimiter=delimiter, invalid_row_handler=handler)
        parse.ignore_empty_lines = False
        convert = ConvertOptions(null_values=missing, strings_can_be_null=True)
        convert.column_types = dict(zip(names, kinds + [pa.string()] * width, strict=False))
        try:
            table = read_csv(pa.BufferReader(body), read, parse, convert)
        except pa.ArrowInvalid:
            continue
        numbers = np.arange(lines_above + 1, lines_above + 1 + len(table) + len(skipped))
        return table.columns, np.delete(numbers, skipped) if skipped else numbers
    raise InputError(faults[0] if faults else f"{source}: a line is too long to be a bar.")
