"""ReLU on plain numbers: over an array, and one value at a time."""

from typing import Any, TypeAlias, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from relu_bt.errors import InputError, finite
from relu_bt.kernels.relu import relu_rows, relu_step

Array: TypeAlias = NDArray[Any]

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
LABELLED = (pd.Series, pd.DataFrame)


@overload
def relu(x: pd.Series, out: Array | None = None, last: float = 0.0) -> pd.Series: ...
@overload
def relu(x: pd.DataFrame, out: Array | None = None, last: float = 0.0) -> pd.DataFrame: ...
@overload
def relu(x: ArrayLike, out: Array | None = None, last: float = 0.0) -> Array: ...
def relu(x: Any, out: Array | None = None, last: float = 0.0) -> Any:
    """max(0, x), never -0.0. A NaN or an infinity repeats the last valid output.

    Time runs down the rows of a table. `last` is the output before the first row. float32 stays
    float32, other numbers become float64, and pandas objects keep their labels. `out` may be `x`.
    """
    values = x if type(x) is np.ndarray and x.dtype is FLOAT64 else _as_floats(x)
    last = finite("last", last, least=0) if last != 0 else 0.0
    if out is None:
        out = np.empty_like(values)
    elif not (
        isinstance(out, np.ndarray)
        and out.shape == values.shape
        and out.dtype == values.dtype
        and out.flags.writeable
    ):
        raise InputError(
            f"out must be a writable {values.dtype} array of shape {values.shape}, like the result."
        )
    if values.ndim == 1:
        relu_rows(values, out, last, 1)
    else:
        _relu_table(values, out, last)
    return out if x is values else _labelled_like(x, out)


def _relu_table(values: Array, out: Array, last: float) -> None:
    if values.ndim > 2:
        raise InputError(f"x can have one or two dimensions, not {values.ndim}.")
    if values.flags.c_contiguous and out.flags.c_contiguous:
        width = values.shape[1] if values.ndim else 1
        relu_rows(values.reshape(-1), out.reshape(-1), last, width)
        return
    if out is not values and np.shares_memory(values, out):
        values = values.copy()
    for column, result in zip(values.T, out.T, strict=True):
        relu_rows(column, result, last, 1)


def relu_derivative(x: Any) -> Any:
    """1 where x > 0, else 0: at the kink, and at a NaN or infinity, which `relu` passes over."""
    values = _as_floats(x)
    return _labelled_like(x, ((values > 0) & (values < np.inf)).astype(values.dtype))


def _as_floats(x: Any) -> Array:
    try:
        if isinstance(x, np.ma.MaskedArray):
            x = np.ma.filled(x.astype(FLOAT64), np.nan)
        values = np.asarray(x)
        if values.dtype.kind == "O" and isinstance(x, LABELLED):
            values = x.to_numpy(na_value=np.nan)
        if values.dtype.kind in "biufO":
            return values if values.dtype == FLOAT32 else values.astype(FLOAT64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold real numbers: {error}") from None
    raise InputError(f"x must hold real numbers, not {values.dtype}.")


def _labelled_like(x: Any, values: Array) -> Any:
    if isinstance(x, pd.Series):
        return pd.Series(values, x.index, name=x.name, copy=False)
    if isinstance(x, pd.DataFrame):
        return pd.DataFrame(values, x.index, x.columns, copy=False)
    return values


class ReLUStream:
    """`relu` one value at a time, in O(1) time and memory."""

    __slots__ = ("_before_bar", "value")

    is_hot = True  # there is no warm-up

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.value = self._before_bar = 0.0

    def update(self, x: float, new_bar: bool = True) -> float:
        """The output for a new bar or, with `new_bar=False`, for a revision of the current one."""
        before_bar = self.value if new_bar else self._before_bar
        self.value = float(relu_step(x, before_bar))
        self._before_bar = before_bar
        return self.value

    def prime(self, xs: ArrayLike) -> None:
        """Takes in a history at batch speed. Its last bar can still be revised."""
        history = _as_floats(xs).astype(FLOAT64, copy=False)
        if history.ndim != 1:
            raise InputError(f"A history has one dimension, not {history.ndim}.")
        outputs = [self._before_bar, self.value, *relu(history, last=self.value)[-2:].tolist()]
        self._before_bar, self.value = outputs[-2:]
