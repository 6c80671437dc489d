"""Mistakes that the user can correct, and the checks that many callers share."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Real
from typing import Any

MOST_CHOICES_LISTED = 20


class InputError(ValueError):
    """The input is at fault. The command prints the message alone and exits with 2."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`: lists them, or the nearest of many."""
    choices = sorted(valid)
    lead = "Choose from"
    if len(choices) > MOST_CHOICES_LISTED:
        lead, choices = "Nearest matches", get_close_matches(str(name), choices, n=5, cutoff=0.3)
    return InputError(f"Unknown {kind} {name!r}. {lead}: {', '.join(choices) or '(none)'}.")


def too_few_bars(who: str, needed: int, present: int) -> InputError:
    return InputError(f"{who} needs at least {needed:,} bars, but there are {present:,}.")


def finite(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a finite float from `least` to `most`."""
    # Asking for Real takes ten times as long as asking for a type.
    real = type(value) in (int, float) or (not isinstance(value, bool) and isinstance(value, Real))
    if not real or not _is_finite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    number = float(value)
    if number < least:
        raise InputError(f"{name} must be at least {least:,.12g}, not {number:,.12g}.")
    if number > most:
        raise InputError(f"{name} must be at most {most:,.12g}, not {number:,.12g}.")
    return number


def _is_finite(value: Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # an int that no float can hold
        return False


def whole(name: str, value: object, least: float = 1, most: float = math.inf) -> int:
    """`value` as an int from `least` to `most`."""
    number = finite(name, value, least, most)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, not {number}.")
    return int(number)


def by_name(name: str, values: Any) -> dict[str, Any]:
    """A copy of a mapping. None is an empty one."""
    if not isinstance(values, Mapping | None):
        raise InputError(f"{name} must be a dict, not {type(values).__name__}.")
    return dict(values or {})


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional library: says how to install it when it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. In the relu-bt folder, run: pip install '.[{extra}]'"
        ) from None
