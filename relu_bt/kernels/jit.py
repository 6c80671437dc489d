"""The one way in which this package compiles a loop, and keeps the result for later runs."""

import hashlib
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakSet

import numba
import numpy as np
from llvmlite import binding
from numba.core import compiler, event
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from relu_bt.notes import note

Floats: TypeAlias = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])

_KERNELS = Path(__file__).parent
_kernels: WeakSet[Any] = WeakSet()


def kernel_with(*, across_files: bool = False, **options: Any) -> Callable[[Function], Function]:
    """`kernel` with further numba options.

    With `across_files` it may also call into the files of its own folder that its file imports.
    """

    def compile_lazily(function: Function) -> Function:
        # Dividing by zero gives inf or NaN as in numpy; the check would also stop vectorisation.
        if numba.config.DISABLE_JIT:
            return np.errstate(all="ignore")(function)
        jit = numba.njit(nogil=True, error_model="numpy", pipeline_class=_Pipeline, **options)
        try:
            compiled = jit(_stamped(function, across_files))
            compiled.enable_caching()
            compiled._cache = _CheckedCache(compiled._cache)
        except (OSError, RuntimeError, AttributeError):
            # No source, no writable folder, or a numba whose cache we cannot check.
            compiled = jit(function)
        _kernels.add(compiled)
        return cast(Function, compiled)

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compiles on first use, caches on disk and releases the GIL.

    It may call into its own file, and into the files of `kernels/` that its file imports: an edit
    to any of those renews its cache, which numba alone would not notice.
    """
    return kernel_with()(function)


@cache
def _compiled_for_arrays(function: Any, arrays: int) -> Any:
    return function.compile((numba.float64[::1],) * arrays)


def unchecked(function: Function, arrays: int) -> Function:
    """For calls with so many contiguous float64 arrays. Checking types is half of a short call."""
    is_kernel = hasattr(function, "py_func")
    return cast(Function, _compiled_for_arrays(function, arrays)) if is_kernel else function


def _stamped(function: Function, across_files: bool = False) -> Function:
    """A copy whose name says which sources, numba and processor it is for.

    numba names its cache files after the function, so code for others can never be found there.
    """
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = f"{function.__qualname__}_{_stamp(function.__module__, across_files)}"
    return cast(Function, copy)


@cache
def _stamp(name: str, across_files: bool) -> str:
    modules = [sys.modules.get(name)]
    folders = {_KERNELS, _file(modules[0]).parent} if across_files else {_KERNELS}
    for module in modules:
        imported = re.findall(r"(?m)^from ([\w.]+) import", _source(_file(module)))
        found = [*map(sys.modules.get, imported), *vars(module).values()]
        for other in found:
            plain = isinstance(other, ModuleType) and not hasattr(other, "__path__")
            if plain and other not in modules and _file(other).parent in folders:
                modules.append(other)
    machine = numba.__version__, binding.get_host_cpu_name(), numba.config.CPU_FEATURES
    sources = [_source(_file(module)) for module in modules]
    return hashlib.sha256("".join([repr(machine), *sources]).encode()).hexdigest()[:12]


def _file(module: ModuleType | None) -> Path:
    return Path(getattr(module, "__file__", None) or "")


@cache
def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8")


class _Flags(compiler.Flags):  # type: ignore[misc]
    """numba looks up every operator by its flags, and takes a sixth of its time to compare them."""

    @cached_property
    def _text(self) -> str:
        return str(self.summary())

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self._text == other._text


class _Pipeline(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.state.flags = _Flags(self.state.flags)


class _CheckedCache:
    """numba's cache of one kernel, which here loads code only for the types that were asked for.

    numba numbers its files, so two processes can give one name to the code for different types.
    """

    def __init__(self, files: Any) -> None:
        self._files, self._load, self._save = files, files._load_overload, files.save_overload
        self._guard = files._guard_against_spurious_io_errors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    def load_overload(self, types: Any, context: Any) -> Any:
        # numba would first import its whole compiler and scipy's BLAS: a fifth of a short run.
        rtsys.initialize(context)
        found = None
        with self._guard():
            found = self._load(types, context)
        return found if found and types in (found.signature, found.signature.args) else None

    def save_overload(self, *args: Any, **kwargs: Any) -> None:
        with suppress(OSError):  # the run can go on without a cache
            self._save(*args, **kwargs)


def clock() -> float:
    """Seconds, which stand still while numba compiles."""
    return (_compiler.began if _compiler.depth else time.perf_counter()) - _compiler.spent


class _Compiler(event.Listener):  # type: ignore[misc]
    """Times the wait, and explains it once. Loading from the cache raises no event."""

    said, depth, began, spent = False, 0, 0.0, 0.0

    def on_start(self, compilation: Any) -> None:
        if not self.depth:
            self.began = time.perf_counter()
        self.depth += 1
        if not self.said and compilation.data.get("dispatcher") in _kernels:
            self.said = True
            note("Compiling for this machine. Later runs load the result from a cache.")

    def on_end(self, compilation: Any) -> None:
        self.depth -= 1
        if not self.depth:
            self.spent += time.perf_counter() - self.began


_compiler = _Compiler()
event.register("numba:compile", _compiler)
