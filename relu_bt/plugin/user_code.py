"""What can be told about a user's classes without running them."""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import backtrader as bt

LIBRARIES = ("backtrader", "relu_bt", "builtins")
INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def is_users(module: str) -> bool:
    return module.partition(".")[0] not in LIBRARIES


def is_local(names: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a script, a notebook or a file beside them."""
    spec, file = names.get("__spec__"), names.get("__file__") or ""
    built_in = spec is not None and not spec.has_location
    installed = built_in or file.startswith(INSTALLED) or "site-packages" in Path(file).parts
    return is_users(names.get("__name__", "")) and not installed


def place_in_users_code() -> str | None:
    """The innermost call of the user's in the current run, such as "mine.py, line 12,"."""
    frame, calls = inspect.currentframe(), []
    while frame and frame.f_code.co_name not in ("runstrategies", "play"):
        if is_users(frame.f_globals.get("__name__", "")):
            calls.append(frame)
        frame = frame.f_back
    frame = min(calls, key=lambda call: not is_local(call.f_globals), default=None)
    return frame and f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno},"


def own_classes(kind: type) -> list[type]:
    """The class and those of its bases that the user wrote."""

    def is_own(each: type) -> bool:
        if isinstance(each, bt.MetaParams):
            # One that `type(name, bases, methods)` made gives backtrader as its module.
            methods = (x for x in vars(each).values() if isinstance(x, FunctionType))
            return any(is_users(x.__module__ or "") for x in (each, *methods))
        module = sys.modules.get(each.__module__)
        return is_users(each.__module__) and (module is None or is_local(vars(module)))

    return list(filter(is_own, kind.__mro__))


def methods_of(kind: type) -> Iterator[FunctionType]:
    return (method for _, method in named_methods(kind))


def named_methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for each in own_classes(kind):
        for name, member in vars(each).items():
            function = getattr(
                member, "fget" if isinstance(member, property) else "__func__", member
            )
            if isinstance(function, FunctionType):
                yield from {(name, function), (name, inspect.unwrap(function))}


def names_in(kind: type) -> set[str]:
    """The attributes and globals that its methods mention."""
    return {name for method in methods_of(kind) for name in mentioned(method.__code__)}


def mentioned(code: CodeType) -> Iterator[str]:
    for each in _nested(code):
        yield from each.co_names


def attributes_read(code: CodeType) -> Iterator[str]:
    """Of objects, and so without the `array` of `np.array`."""
    for each in _nested(code):
        for before, step in pairwise(dis.get_instructions(each)):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and before.opname != "LOAD_GLOBAL":
                yield step.argval


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
