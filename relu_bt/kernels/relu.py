"""ReLU over arrays, where a non-finite input repeats the last valid output."""

import math

import numpy as np
from numba.extending import register_jitable

from relu_bt.kernels.jit import Floats, kernel, kernel_with

# Small enough that a block is still in the first-level cache when it needs repair.
BLOCK = 1024
CACHE_LINE = 64


@register_jitable  # type: ignore[untyped-decorator]
def relu_step(x: float, last: float) -> float:
    """The rule for one value, callable from Python and from compiled code."""
    if not math.isfinite(x):
        return last
    return x if x > 0 else 0.0


@kernel
def relu_rows(x: Floats, out: Floats, last: float, width: int) -> None:
    """ReLU down the columns of a table with `width` columns, flattened row by row.

    Carrying the last output from value to value would not vectorise. So each block is rectified
    without it, and only a block that held a non-finite value gets a second, scalar pass.
    """
    if x.ctypes.data != out.ctypes.data or x.strides != out.strides:
        if _overlap(x, out):
            out[:] = x.copy()
        else:
            return _blocks(x, out, last, width)
    # Naming one array twice tells the compiler how they overlap; else it falls back to scalars.
    return _blocks(out, out, last, width)


@kernel
def _overlap(a: Floats, b: Floats) -> bool:
    a_first, b_first = np.int64(a.ctypes.data), np.int64(b.ctypes.data)
    a_last, b_last = a_first + (a.size - 1) * a.strides[0], b_first + (b.size - 1) * b.strides[0]
    a_ends_first = max(a_first, a_last) < min(b_first, b_last)
    return not (a_ends_first or max(b_first, b_last) < min(a_first, a_last))


@kernel_with(inline="always")
def _blocks(x: Floats, out: Floats, last: float, width: int) -> None:
    # The first block ends on a cache line, so that no later store straddles two.
    start, stop = 0, int(-np.int64(out.ctypes.data) % CACHE_LINE // out.itemsize)
    while start < out.size:
        stop = min(stop, out.size)
        broken = 0
        for i in range(np.uintp(start), np.uintp(stop)):
            value = x[i]
            floor = value - value  # +0.0, which has no bit set, or NaN if the value is not finite
            broken |= int(np.float64(floor).view(np.int64))
            out[i] = value if value > floor else floor
        if broken:
            for j in range(start, stop):
                out[j] = relu_step(out[j], out[j - width] if j >= width else last)
        start, stop = stop, stop + BLOCK
