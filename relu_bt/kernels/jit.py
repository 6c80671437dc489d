"""The one way in which this package compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel` with further numba options."""
    # Dividing by zero gives inf or NaN as in numpy; the check would also stop vectorisation.
    decorator = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(Callable[[Function], Function], decorator)


def kernel(function: Function) -> Function:
    """Compiles on first use, caches on disk and releases the GIL.

    numba's cache does not notice an edit to a callee in another file, so a kernel calls only
    kernels of its own file.
    """
    return kernel_with()(function)
