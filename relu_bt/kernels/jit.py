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
from numba.core import event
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
            if across_files:
                folder = Path(inspect.getfile(function)).parent
                compiled._cache._cache_file._source_stamp = _digest(folder)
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
