"""Numbers as people write them: grouped digits, either decimal mark, currencies and multiples."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relu_bt.errors import InputError
from relu_bt.feeds.roles import RETURNS_NOT_PRICES, Roles
from relu_bt.feeds.table import HEAD_ROWS, Cells, Floats, Table, as_text, mask, quoted
from relu_bt.feeds.vocabulary import key, names_of

# A suffix becomes an exponent, so that 60.58K is exactly 60580.
MULTIPLES = {"K": "e3", "k": "e3", "M": "e6", "B": "e9", "T": "e12", "万": "e4", "亿": "e8"}
SUFFIXES = {"volume": MULTIPLES, "returns": {"%": "e-2"}}
OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_PADDING = f"{_SPACERS}\t$€£¥₹"
_CODES = "USDT?|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY|BRL|PLN|SEK|zł|kr|Rs\\.?"
_REWRITES = (
    (rf"[A-Z]{{0,2}}\$|\p{{Sc}}|{_CODES}", ""),
    ("\N{MINUS SIGN}", "-"),
    (r"^\s*\((.*)\)\s*$|^(.*\d)-$", r"-\1\2"),
    (rf"^[{_SPACERS}]*([-+]?)[{_SPACERS}]*", r"\1"),
)

Reading = tuple[Floats, int | None]  # the numbers, and the first row that is not one


def read_numbers(table: Table, roles: Roles, decimal: str | None) -> dict[str, Floats]:
    """The numbers of each role, NaN where blank, with one decimal mark for the whole table."""
    if decimal not in (None, *OTHER_MARK):
        raise InputError(f"--decimal must be . or , and not {decimal!r}.")
    numeric = {r: i for r, i in roles.items() if r not in ("time", "clock", "symbol")}

    def read(mark: str, rows: int | None = None) -> dict[str, Reading]:
        def column(role: str) -> Reading:
            return _parse(table.columns[numeric[role]][:rows], mark, SUFFIXES.get(role, {}))

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return dict(zip(numeric, pool.map(column, numeric), strict=True))

    def furthest(readings: dict[str, dict[str, Reading]]) -> list[str]:
        """The marks that read the most numbers."""
        counts = {
            mark: sum(np.count_nonzero(~np.isnan(values)) for values, _ in reading.values())
            for mark, reading in readings.items()
        }
        return [mark for mark in counts if counts[mark] == max(counts.values())]

    marks = [decimal] if decimal else furthest({m: read(m, HEAD_ROWS) for m in OTHER_MARK})
    is_english = all(key(table.names[i]) not in _foreign(role) for role, i in numeric.items())
    if table.dot_is_decimal and is_english:
        marks = marks[:1]
    readings = {mark: read(mark) for mark in marks}
    marks = furthest(readings) if len(marks) > 1 else marks

    faults = [(row, role) for role, (_, row) in readings[marks[0]].items() if row is not None]
    if faults:
        row, role = min(faults)
        raise _not_a_number(table, numeric[role], row, marks[0])
    mark = marks[0] if len(marks) == 1 else _settle(table, roles, readings)
    return {role: values for role, (values, _) in readings[mark].items()}


def _foreign(role: str) -> set[str]:
    return set(names_of(role)) - set(names_of(role, translated=False))


def _settle(table: Table, roles: Roles, readings: dict[str, dict[str, Reading]]) -> str:
    """Both marks read every price. Another column, such as "-0,29%", may still show which."""
    for role, (dot, _) in readings["."].items():
        comma = readings[","][role][0]
        if len(differing := np.flatnonzero((dot != comma) & ~np.isnan(dot))):
            break
    else:
        return "."
    suffixes = MULTIPLES | SUFFIXES["returns"]
    unused = [cells for i, cells in enumerate(table.columns) if i not in roles.values()]
    verdicts = [[m for m in OTHER_MARK if _parse(c, m, suffixes)[1] is None] for c in unused]
    if len(shown := {marks[0] for marks in verdicts if len(marks) == 1}) == 1:
        return shown.pop()
    row = differing[0]
    raise table.error(
        f"{quoted(table.columns[roles[role]][row])} could be {dot[row]:.15g} or "
        f"{comma[row]:.15g}. Give the decimal mark with --decimal . or --decimal ,",
        row,
    )


def _not_a_number(table: Table, column: int, row: int, mark: str) -> InputError:
    cell = table.columns[column][row : row + 1]
    text = str(cell[0]).strip()
    if re.search(r"\d\s*%$", text):
        return table.error(
            f"{table.label(column)} has {quoted(text)}: it {RETURNS_NOT_PRICES}", row
        )
    cause = f"{quoted(text)} in {table.label(column)} is not a number"
    if _parse(cell, OTHER_MARK[mark], MULTIPLES)[1] is None and OTHER_MARK[mark] in text:
        cause += f" where the decimal mark (--decimal) is {mark!r}"
    return table.error(f"{cause}.", row)


def _parse(cells: Cells, mark: str, suffixes: dict[str, str]) -> Reading:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _floats(cells)
    if mark == "." and not pa.types.is_temporal(cells.type):
        with suppress(pa.ArrowInvalid):
            _floats(cells[:HEAD_ROWS])  # a cast is slow to fail, so try a few first
            return _floats(cells)

    text = pc.utf8_trim(as_text(cells), _PADDING)
    groupers = OTHER_MARK[mark] + _SPACERS
    # Groups are of three digits, or in India of two before the last.
    whole = rf"\d+|[1-9]\d{{0,2}}([{groupers}]\d{{2,3}})*[{groupers}]\d{{3}}"
    suffix = "".join(f"|[{_SPACERS}]?{sign}" for sign in suffixes)
    number = rf"^[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+{suffix})?$"
    fits = pc.match_substring_regex(text, number)
    if not pc.all(fits, min_count=0).as_py():
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
        text = as_text(text)
        fits = pc.match_substring_regex(text, number)
        text = pc.if_else(fits, text, None)

    present = b"".join(chunk.buffers()[2] or b"" for chunk in text.chunks)
    for old, new in (dict.fromkeys(groupers, "") | {mark: "."} | suffixes).items():
        if old != new and old.encode() in present:
            text = pc.replace_substring(text, old, new)
    values, infinite = _floats(text)
    return values, _first(mask(pc.invert(fits))) if infinite is None else infinite


def _floats(cells: Cells) -> Reading:
    values = np.asarray(cells.cast(pa.float64(), safe=False))
    return values, _first(np.isinf(values))


def _first(flags: np.typing.NDArray[np.bool_]) -> int | None:
    return int(flags.argmax()) if flags.any() else None
