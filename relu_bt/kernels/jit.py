"""The one way in which this package compiles a loop."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakSet

import numba
import numpy as np
from numba.core import caching, event
from numpy.typing import NDArray

from relu_bt.notes import note

Floats: TypeAlias = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])

_kernels: WeakSet[Any] = WeakSet()


def kernel_with(*, across_files: bool = False, **options: Any) -> Callable[[Function], Function]:
    """`kernel` with further numba options.

    With `across_files` it may call kernels anywhere in its folder: an edit there renews its cache.
    """

    def compile_lazily(function: Function) -> Function:
        # Dividing by zero gives inf or NaN as in numpy; the check would also stop vectorisation.
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        _kernels.add(compiled)
        # With no writable cache folder, numba raises this, and each process compiles afresh.
        with suppress(RuntimeError):
            compiled.enable_caching()
            files = compiled._cache._cache_file
            files.__class__ = _LabelledFiles
            if across_files:
                files._source_stamp = _digest(Path(inspect.getfile(function)).parent)
        return cast(Function, compiled)

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compiles on first use, caches on disk and releases the GIL.

    numba's cache does not notice an edit to a callee in another file, so a kernel calls only
    kernels of its own file.
    """
    return kernel_with()(function)


@cache
def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).digest()


class _LabelledFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """A cache that loads code only if it is labelled as what was asked for.

    numba writes its index before the code, under numbered names. After a full disk, or beside
    another process, the index could otherwise lead to an older source's or another type's code.
    """

    def save(self, key: object, code: object) -> None:
        with suppress(OSError):  # the run can go on without a cache
            super().save(key, (self._label(key), code))

    def load(self, key: object) -> object:
        found = super().load(key)
        return found[1] if found and found[0] == self._label(key) else None

    def _label(self, key: object) -> object:
        return key, self._source_stamp, self._version


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explains the wait, once. Loading from the cache raises no event."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"] in _kernels:
            self.said = True
            note("Compiling for this machine. Later runs load the result from a cache.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
