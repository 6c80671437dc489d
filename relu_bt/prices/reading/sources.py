"""From a path, a stream or a DataFrame to a table: unpacking, formats and size limits."""

import gzip
import io
import json
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa

from relu_bt.errors import InputError
from relu_bt.prices.reading.grids import Text, sheet_table, text_table
from relu_bt.prices.reading.options import Options
from relu_bt.prices.reading.roles import pick_sheet
from relu_bt.prices.reading.table import MOST_CELLS, RawTable, check_size, frame_table, quoted
from relu_bt.prices.samples import sample

MOST_BYTES = 2_000_000_000  # of a file, and of what an archive unpacks to
MOST_EXPANSION = 100  # prices pack to a tenth or so; this applies above SMALL_BYTES
SMALL_BYTES = 64_000_000
MOST_JSON_BYTES = 250_000_000
MOST_SHEET_CELLS = 20_000_000

GZIP, ZIP, XLS, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
ENCODINGS = "utf-8 utf-16 utf-16le utf-16be utf-32 cp1250 cp1251 cp1252 cp1254 gb18030 cp932 cp949"


def load(source: object, options: Options, name: str = "") -> RawTable:
    return pick_sheet(load_all(source, options, name), options)


def load_all(source: object, options: Options, name: str = "") -> dict[str, RawTable]:
    """The table, or each of a workbook's by its title. `name` is for a frame that has none."""
    if isinstance(source, str) and source.startswith("sample:"):
        source = sample(source.removeprefix("sample:"))
    if isinstance(source, pd.Series):
        return {"": frame_table(source.to_frame("series values"), name or "Series")}
    if isinstance(source, pd.DataFrame):
        return {"": frame_table(source, str(source.attrs.get("source", name or "DataFrame")))}
    data, name = _read(source)
    limit = min(MOST_BYTES, max(SMALL_BYTES, MOST_EXPANSION * len(data)))
    if data[:2] == GZIP:
        with _damaged(name, "gzip"), gzip.open(io.BytesIO(data)) as unpacked:
            data = _read_at_most(unpacked, limit, name)
    data = _unzip(bytes(data), name, limit) if data[:4] == ZIP else data
    if data[:4] in (ZIP, XLS):
        return _workbook(bytes(data), name, options)
    if data[:4] == PARQUET or data[:6] == b"ARROW1":
        return {"": frame_table(_columnar(data, name), name)}
    is_json = re.match(rb"\s*(\{|\[\s*[\[{\]])", text := _utf8(data, name))
    return _json(bytes(text), name) if is_json else {"": text_table(text, name, options)}


def _read(source: Any) -> tuple[Text, str]:
    if not hasattr(source, "read") and not isinstance(source, str | os.PathLike):
        raise InputError(f"Prices must be a path, a file or a frame, not {type(source).__name__}.")
    try:
        if (piped := source == "-") or hasattr(source, "read"):
            name = "standard input" if piped else Path(str(getattr(source, "name", "stream"))).name
            return _read_at_most(sys.stdin.buffer if piped else source, MOST_BYTES, name), name
        path = Path(os.path.expanduser(source))
        check_size(size := path.stat().st_size, MOST_BYTES, "bytes", path.name)
        with path.open("rb") as file:
            if not (size and path.is_file()):
                return _read_at_most(file, MOST_BYTES, path.name), path.name
            data = memoryview(pa.allocate_buffer(size)).cast("B")  # recycled, so not paged in anew
            return data[: file.readinto(data)], path.name
    except InputError:
        raise
    except (OSError, ValueError) as error:
        hint = " Download it first." if "://" in str(source) else ""
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {source}: {cause}.{hint}") from None


def _read_at_most(file: IO[Any] | gzip.GzipFile, limit: int, name: str) -> bytes:
    pieces = []
    while piece := file.read(1 << 20):
        pieces.append(piece.encode(errors="replace") if isinstance(piece, str) else piece)
        check_size(sum(map(len, pieces)), limit, "bytes", name)
    return b"".join(pieces)


@contextmanager
def _damaged(name: str, kind: str, *errors: Any) -> Iterator[None]:
    errors += (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile)
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = quoted(error)
        raise InputError(f"{name} is a damaged, cut-off or locked {kind} file: {cause}.") from None


def _unzip(data: bytes, name: str, limit: int) -> bytes:
    """The one file of prices in the archive, or the archive itself if it is a workbook."""
    with _damaged(name, "zip", IndexError), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        check_size(sum(m.file_size for m in members), limit, "bytes", name)
        if {"xl/workbook.xml", "content.xml"}.intersection(archive.namelist()):
            for member in members:
                with archive.open(member) as part:
                    check_size(_sheet_cells(part.read(2000)), MOST_SHEET_CELLS, "cells", name)
            return data
        files = [f for f in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", f)]  # in sight
        # HistData puts a report in a .txt file beside its prices.
        files = [file for file in files if file.lower().endswith(".csv")] or files
        if len(files) != 1:
            listed = ", ".join(map(quoted, files[:3]))
            raise InputError(f"{name} holds {len(files)} files ({listed}). Unpack the one to read.")
        inner = archive.read(files[0])
    return _unzip(inner, name, limit) if files[0].endswith(".xlsx") and inner[:4] == ZIP else inner


def _sheet_cells(xml: bytes) -> int:
    """A sheet is held as a full rectangle, so one far cell can cost gigabytes."""
    letters, rows = (re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml) or [(b"", 0)])[0]
    return int(sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1])) * int(rows))


def _workbook(data: bytes, name: str, options: Options) -> dict[str, RawTable]:
    from python_calamine import CalamineError, CalamineWorkbook

    tables, refusals = {}, []
    with _damaged(name, "workbook", CalamineError):
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            try:
                tables[title] = sheet_table(sheet.to_python(skip_empty_area=False), name, options)
            except InputError as refusal:
                refusals.append(refusal)
    if not tables:
        raise refusals[0] if refusals else InputError(f"{name} is empty.")
    # A cover sheet may have a date and a number too.
    return {title: table for title, table in tables.items() if len(table.lines) > 2} or tables


def _columnar(data: Text, name: str) -> pd.DataFrame:
    from pyarrow import dataset

    is_parquet, errors = data[:4] == PARQUET, (pa.ArrowException, LookupError, TypeError)
    with _damaged(name, "Parquet" if is_parquet else "feather", *errors):
        form = dataset.ParquetFileFormat() if is_parquet else dataset.IpcFileFormat()
        file = form.make_fragment(pa.py_buffer(data))
        check_size(file.count_rows() * len(file.physical_schema), MOST_CELLS, "cells", name)
        groups = file.row_groups if is_parquet else []
        check_size(sum(group.total_byte_size for group in groups), MOST_BYTES, "bytes", name)
        return pd.DataFrame(file.to_table().to_pandas(date_as_object=False))


def _json(text: bytes, name: str) -> dict[str, RawTable]:
    """A list of bars, or one for each symbol: bare, or in Polygon's or Alpaca's envelope."""
    check_size(len(text), MOST_JSON_BYTES, "bytes of JSON", name)
    with _damaged(name, "JSON", TypeError, AttributeError, OverflowError):
        found = json.loads(text)
        found = found.get("results") or found.get("bars") if isinstance(found, dict) else found
        lists = found if isinstance(found, dict) else {"": found}
        if any(len({len(r) for r in rs or () if type(r) is list}) > 1 for rs in lists.values()):
            raise ValueError("its rows differ in length")
        for rows in filter(None, lists.values()):  # each key of any row becomes a column
            keys = set().union(*(row for row in rows if type(row) is dict))
            check_size(len(rows) * len(keys), MOST_CELLS // 5, "cells", name)
        tables = {s: frame_table(pd.DataFrame(rows), name) for s, rows in lists.items() if rows}
    if not tables:
        begins = quoted(" ".join(text[:200].decode(errors="replace").split()))
        raise InputError(f"{name}, line 1: this is JSON with no list of bars: {begins}.")
    return tables


def _utf8(text: Text, name: str) -> Text:
    if (codes := np.frombuffer(text, np.int8)).min(initial=0) < 0 or 0 in text[:2]:  # not ASCII
        text, at = bytes(text), int((codes <= 0).argmax()) // 500 * 500  # digits drown letters
        found = chardet.detect(text[at : at + 1000], include_encodings=ENCODINGS.split())
        text = text.decode(found["encoding"] or "utf-8", "replace").removeprefix("\ufeff").encode()
    if not re.search(rb"\S", text):
        raise InputError(f"{name} is empty.")
    if re.search(rb"[\0-\x08]|^%pdf", start := bytes(text[:1000]).lstrip().lower()):
        raise InputError(f"{name}, line 1: this is a binary file, not a table of prices.")
    if re.match(rb"<(!doctype|!--|\?xml|html|head|body|table|h1|div)\b", start):
        raise InputError(f"{name}, line 1: this is an HTML page, not prices. Download them again.")
    return text
