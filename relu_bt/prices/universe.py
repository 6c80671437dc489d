"""The bars of many assets, from many sources or from one that holds them all."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Unpack

import pandas as pd

from relu_bt.errors import InputError
from relu_bt.notes import count, note
from relu_bt.other_columns import column_names, with_columns
from relu_bt.prices.reader import Source, announce, ready_bars
from relu_bt.prices.reading.options import Options, check
from relu_bt.progress import progress
from relu_bt.times import time_text

SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|txt|json|parquet|feather|xlsx?|ods|gz|zip))+$")
MOST_REFUSALS = 20  # that one message lists


@dataclass(frozen=True)
class _Asset:
    name: str
    source: Source
    bars: pd.DataFrame
    remarks: list[str] | None  # None if the bars needed no reading


@dataclass(frozen=True)
class _Refusal:
    name: str
    error: InputError


class PartlyReadError(InputError):
    """Some assets were refused. For a caller that can go on with the rest."""

    names: list[str]  # of all assets, in order
    readable: dict[str, pd.DataFrame]


def read_universe(
    source: "Source | Sequence[Source] | Mapping[str, Source]",
    adjusted: bool = True,
    *,
    extra: Iterable[str] = (),
    **options: Unpack[Options],
) -> dict[str, pd.DataFrame]:
    """Each asset's bars, as `read_bars` gives them, by name and in the order of the source.

    The source is a dict or a list of sources, a folder of files, a table with a column for each
    ticker (or several, under two headers), one with a column of symbols, or a workbook with a
    sheet for each. A source with one asset gives a dict of one.
    """
    check(options)
    if isinstance(source, Mapping):
        parts = [(str(name), each) for name, each in source.items()]
    else:
        sources: Any = source if isinstance(source, list | tuple) else [source]
        parts = [("", file) for each in sources for file in files_of(each)]
    found: list[_Asset | _Refusal | str] = []
    with progress("Reading", len(parts)) as advance:
        for name, each in parts:
            found += _read(name, each, adjusted, options, is_alone=len(parts) == 1)
            advance(1)
    assets = [each for each in found if isinstance(each, _Asset)]
    if refusals := [each.error for each in found if isinstance(each, _Refusal)]:
        error = PartlyReadError(_all_of(refusals))
        error.names = [each.name for each in found if not isinstance(each, str)]
        error.readable = {each.name: each.bars for each in assets}
        raise error
    if not assets:
        raise InputError("There are no assets to trade.")
    _announce(assets, [each for each in found if isinstance(each, str)])
    extra = column_names(extra)
    names = [asset.name for asset in assets]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, 1)]
    return {name: with_columns(each.bars, extra) for name, each in zip(names, assets, strict=True)}


def files_of(source: Source) -> list[Source]:
    """The price files of a folder. Any other source stands for itself."""
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(os.path.expanduser(source)):
        return [source]
    try:
        files = sorted(Path(source).expanduser().iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    # Hidden files, a spreadsheet's locks and notes lie beside prices.
    beside = re.compile(r"(?i)[.~]|(readme|license)\.")
    files = [
        f for f in files if f.is_file() and SUFFIXES.search(f.name) and not beside.match(f.name)
    ]
    if not files:
        raise InputError(f"The folder {source} holds no price files, such as .csv or .parquet.")
    return list(files)


def _read(
    name: str, source: Source, adjusted: bool, options: Options, is_alone: bool
) -> Iterator[_Asset | _Refusal | str]:
    """Each asset of one source, or its refusal, or just its name if it has no prices.

    A source that has a `name` already must hold one asset.
    """
    try:
        if (bars := ready_bars(source, adjusted, options)) is not None:
            yield _Asset(name or _name_of(bars.attrs["source"]), source, bars, None)
            return
        from relu_bt.prices.reading import assets, meaning, roles, sources

        if name:
            table = sources.load(source, options, f"{name} (DataFrame)")
            parts = {name: roles.assign(table, options, "close")}
        else:
            parts = assets.split(sources.load_all(source, options), options)
    except InputError as refusal:
        file = PurePath(source).name if isinstance(source, str | os.PathLike) else ""
        yield _Refusal(name or _name_of(file), refusal)
        return
    for symbol, (table, found) in parts.items():
        symbol = symbol or _name_of(table.source)
        if len(parts) > 1 and assets.is_blank(table.columns[found["close"]]):
            yield symbol
            continue
        table = table if is_alone and len(parts) == 1 else replace(table, asset=symbol)
        try:
            yield _Asset(symbol, source, *meaning.to_bars(table, found, options, adjusted))
        except InputError as refusal:
            yield _Refusal(symbol, refusal)


def _name_of(source: object) -> str:
    name = str(source).removeprefix("sample:")
    return SUFFIXES.sub("", name) if SUFFIXES.search(name) else PurePath(name).stem


def _all_of(refusals: list[InputError]) -> str:
    messages = list(dict.fromkeys(map(str, refusals)))
    if (more := len(messages) - MOST_REFUSALS) > 0:
        messages[MOST_REFUSALS:] = [f"And {count(more, 'other asset')} cannot be read."]
    return "\n".join(messages)


def _announce(assets: list[_Asset], empty: list[str]) -> None:
    """One line, with each kind of remark once."""
    read = [asset for asset in assets if asset.remarks is not None]
    if len(read) == 1 and not empty:
        announce(read[0].bars, "bar", read[0].source, read[0].remarks or [])
        return
    kinds: dict[str, list[str]] = defaultdict(list)
    for asset in read:
        for remark in asset.remarks or ():
            kinds[re.sub(r"\(.*\)|'.*'|[\d,]|s\b", "", remark)].append(f"{asset.name}: {remark}")
    remarks = [
        first + f", and likewise {count(len(others), 'other')}" * bool(others)
        for first, *others in kinds.values()
    ]
    if empty:
        remarks.append(f"left out {', '.join(empty)}, with no prices")
    if remarks or any(not isinstance(asset.source, pd.DataFrame | pd.Series) for asset in read):
        first = min(time_text(asset.bars.index[0]) for asset in assets)
        last = max(time_text(asset.bars.index[-1]) for asset in assets)
        bars = count(sum(len(asset.bars) for asset in assets), "bar")
        names = ", ".join([asset.name for asset in assets[:3]] + ["..."] * (len(assets) > 3))
        lead = f"Read {bars} of {count(len(assets), 'asset')} ({names}), {first} to {last}"
        note("; ".join([lead, *remarks]) + ".")
