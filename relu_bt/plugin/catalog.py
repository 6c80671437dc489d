"""Finding a strategy by name, and checking its parameters."""

import sys
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import blake2b
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import backtrader as bt

from relu_bt.errors import InputError, unknown
from relu_bt.plugin.strategy import SignalStrategy
from relu_bt.trading.rules import Rules

GROUP = "relu_bt.strategies"
NOT_TEXT: dict[Any, str] = {
    bool: "true or false",
    int | float: "a number",
    tuple | list: "a list such as [5,30]",
    type: "a class, which only Python can give",
}


def find_strategy(strategy: str | type) -> Any:
    """The class for an installed strategy's name, for `file.py:Class`, or the class itself."""
    found: object = strategy
    if isinstance(strategy, str):
        if strategy.endswith(".py") or ".py:" in strategy:
            found = class_in_file(strategy, bt.Strategy, "strategy")
        else:
            found = _installed(strategy).load()
    if not _is_strategy(found):
        given = repr(strategy) if isinstance(strategy, str | type) else type(strategy).__name__
        raise InputError(f"{given} is not a strategy's name or a subclass of bt.Strategy.")
    return found


@cache
def _installed(name: str) -> EntryPoint:
    """Looking through every installed package takes longer than a short backtest."""
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        raise unknown("strategy", name, [*installed.names, "your_file.py:YourClass"])
    return installed[name]


def name_of(strategy: str | type) -> str:
    return strategy if isinstance(strategy, str) else strategy.__name__


def parameters(strategy: Any) -> dict[str, Any]:
    """Each parameter's default."""
    return dict(strategy.params._getitems())


def check_names(strategy: Any, names: Iterable[str]) -> None:
    valid = parameters(strategy)
    for name in names:
        if name not in valid:
            raise unknown(f"{strategy.__name__} parameter", name, valid)


def check_params(strategy: Any, params: Mapping[str, Any]) -> None:
    """Each must exist, and text is no number, list or class where the default is one."""
    check_names(strategy, params)
    for name, default in parameters(strategy).items():
        for kind, words in NOT_TEXT.items() if isinstance(params.get(name), str) else ():
            if isinstance(default, kind):
                raise InputError(f"{name} must be {words}, not {params[name]!r}.")


def rules_of(strategy: str | type, params: Mapping[str, Any]) -> Rules:
    """The rules of a SignalStrategy, given as `find_strategy` takes it."""
    kind = find_strategy(strategy)
    if not issubclass(kind, SignalStrategy):
        raise InputError(
            f"{name_of(strategy)} is not a SignalStrategy, so it has no signal or weight. "
            "It runs only in a backtest, a sweep or a Cerebro of your own."
        )
    check_params(kind, params)
    rules: Rules = kind.rules(**params)
    return rules


def _is_strategy(thing: object) -> bool:
    return isinstance(thing, type) and issubclass(thing, bt.Strategy)


def class_in_file(place: str, base: type, what: str) -> object:
    """The subclass of `base` at `file.py:Class`, or the only one in `file.py`."""
    stem, _, name = place.rpartition(".py")
    path, name = Path(stem + ".py").resolve(), name.removeprefix(":")
    if not path.is_file():
        raise InputError(f"The {what} file {stem}.py does not exist.")
    # A name of its own, so that a file called random.py does not replace the library's.
    digest = blake2b(bytes(path) + path.read_bytes(), digest_size=6).hexdigest()
    module_name = f"relu_bt_file_{digest}"
    if module_name not in sys.modules:
        _load(module_name, path)
    own = {
        label: thing
        for label, thing in vars(sys.modules[module_name]).items()
        if isinstance(thing, type) and issubclass(thing, base)
        if thing.__module__ == module_name or label == name
    }
    if not name and len(own) == 1:
        return next(iter(own.values()))
    if name not in own:
        raise unknown(f"{what} class in {path.name}:", name, own)
    return own[name]


def _load(module_name: str, path: Path) -> None:
    # backtrader looks each class's module up while the class is being made.
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the file's neighbours, as when it is run
    try:
        # Not through import, whose bytecode cache misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[module_name]
        raise InputError(f"{path.name} does not load: {type(error).__name__}: {error}") from error
