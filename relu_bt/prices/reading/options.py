"""What the user says about a source, where it does not speak for itself."""

from collections.abc import Mapping
from typing import TypedDict

from relu_bt.errors import InputError, unknown
from relu_bt.prices.reading.vocabulary import ENGLISH


class Options(TypedDict, total=False):
    day_first: bool | None  # whether 01/02/2024 is in February
    date_format: str | None  # for `strptime`, such as "%y-%m-%d"
    decimal: str | None  # "." or ","
    columns: str | Mapping[str, str | int | None] | None  # by role: "time=Day,close=5"
    timezone: str | None  # of times that have none; the others are converted to it
    end_stamps: bool | None  # whether intraday bars are stamped at their ends
    symbol: str | None  # the one to read from a source that has several
    splits: str | Mapping[str, float | str] | None  # new shares for old: "2020-08-31=4"
    percent: bool | None  # whether returns with no % sign are percentages


def check(options: Options) -> None:
    for name in options.keys() - Options.__optional_keys__:
        raise unknown("reading option", name, Options.__optional_keys__)
    kinds = dict.fromkeys(["day_first", "percent", "end_stamps"], bool)
    for name, kind in (kinds | dict.fromkeys(["date_format", "symbol"], str)).items():
        if not isinstance(value := options.get(name), kind | None):
            wanted = "text" if kind is str else "True or False"
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , and not {options['decimal']!r}.")
    for role in chosen_columns(options).keys() - ENGLISH.keys():
        raise unknown("role in --columns", role, ENGLISH)


def pairs(given: object, flag: str, example: str) -> dict[str, str]:
    """A mapping, or text such as "a=1,b=2", as a dict of text."""
    if isinstance(given, Mapping):
        return {str(name): "" if value is None else str(value) for name, value in given.items()}
    parts = [pair.partition("=") for pair in str(given).split(",")] if given else []
    if not all(equals for _, equals, _ in parts):
        raise InputError(f"{flag} takes pairs such as {example}, not {given!r}.")
    return {name.strip().lower(): value.strip() for name, _, value in parts}


def chosen_columns(options: Options) -> dict[str, str]:
    chosen = pairs(options.get("columns"), "--columns", "time=Day,close=5")
    return {"time" if role == "date" else role: name for role, name in chosen.items()}
