"""Pickling a study for workers that have none of the user's files.

The user's own classes and functions travel by value, so a worker runs them as they are now.
"""

import io
import os
import sys
import threading
from pickle import PicklingError
from types import ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from backtrader.lineseries import Lines
from backtrader.metabase import MetaParams

from relu_bt.prices.market import Market

OUR_PACKAGES = ("relu_bt", "relu_bt_strategies", "relu_bt_data")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
LOCKS: dict[type, Any] = {type(make()): make for make in (threading.Lock, threading.RLock)}
# backtrader's metaclasses turn these declarations into classes, which no worker could import.
DECLARED = ("params", "plotinfo", "plotlines", "linealias")


def is_users(module_name: str) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, and not a library."""
    if module_name == "__main__":
        return True
    module = sys.modules.get(module_name)
    if type(module) is not ModuleType or module_name.partition(".")[0] in OUR_PACKAGES:
        return False
    file = str(vars(module).get("__file__"))
    installed = "site-packages" in file or "dist-packages" in file
    return file.endswith(".py") and not installed and not file.startswith(STANDARD_LIBRARY)


def pack(thing: object) -> bytes:
    """What `pickle.loads` turns back into `thing`, in any process that has relu-bt."""
    own = {sys.modules[name].__name__ for name in list(sys.modules) if is_users(name)}
    modules = [
        sys.modules[name]
        for name in own - cloudpickle.list_registry_pickle_by_value()
        if name in sys.modules
    ]
    file = io.BytesIO()
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        _Packer(file).dump(thing)
    except (TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise PicklingError(str(error)) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is Market:
            return Market, (thing.bars, thing.timeline, thing.inputs)  # and not its cached tables
        if type(thing) in LOCKS:
            return LOCKS[type(thing)], ()
        if isinstance(thing, MetaParams) and not _is_a_librarys(thing):
            return _reduce_backtrader_class(thing)
        return super().reducer_override(thing)


def _is_a_librarys(cls: type) -> bool:
    """A class that `type(name, bases, members)` made claims to be backtrader's, which lacks it."""
    found = getattr(sys.modules.get(cls.__module__), cls.__name__, None)
    return found is cls and not is_users(cls.__module__)


def _reduce_backtrader_class(cls: Any) -> tuple[Any, ...]:
    """Declares the class anew, and adds its methods afterwards, as they may refer to it."""
    if cls.packages or cls.frompackages:
        raise PicklingError(f"{cls.__name__} imports through backtrader's `packages`")
    declared: dict[str, Any] = {"__module__": "__main__"}  # which every process has
    declared |= {name: dict(vars(cls)[name]._getpairs()) for name in DECLARED if name in vars(cls)}
    if lines := vars(cls).get("lines"):
        declared["lines"] = lines._getlines()[len(lines._getlinesbase()) :]
        declared["extralines"] = lines._getlinesextra() - lines._getlinesextrabase()
        declared["linesoverride"] = lines.__base__ is Lines
    made = {*declared, "__dict__", "__weakref__"}
    members = {name: value for name, value in vars(cls).items() if name not in made}
    return type(cls), (cls.__name__, cls.__bases__, declared), members, None, None, _add_members


def _add_members(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)
