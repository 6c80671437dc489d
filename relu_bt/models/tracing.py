"""Turning a foreign model into layers, by running it on stand-ins for one row of inputs.

A `Traced` tensor holds the number of a neuron where a real one holds a value. Reshaping, slicing
and joining are then plain numpy on those numbers, and arithmetic records a layer. Steps share a
layer only where no weight changes: two affine maps are never multiplied out, as that would round.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.models.layers import Activation, Layer, check_size, numbers

Ids: TypeAlias = NDArray[np.intp]

NOT_LINEAR = "it multiplies or divides by a value that depends on the inputs."


@contextmanager
def importing(step: str) -> Iterator[None]:
    """Names `step` in whatever goes wrong: a foreign model may hold anything in any place."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        if isinstance(error, KeyError):
            reason += " is missing"
        raise InputError(f"Cannot import {step}: {reason}.") from error


class Trace:
    """The layers recorded so far. Some are superseded, and `layers_for` leaves those out."""

    def __init__(self, shape: Sequence[int]) -> None:
        n_inputs = math.prod(shape)
        check_size(width=n_inputs)
        self._layers: list[Layer] = []
        self._starts = [0, n_inputs]  # value i holds neurons starts[i] to starts[i + 1]
        self._n_weights = 0
        self.input = Traced(self, np.arange(n_inputs).reshape(shape))

    def affine(self, ids: Ids, weights: Floats) -> Ids:
        """New neurons: `weights @ ids`."""
        if len(np.unique(ids)) < len(ids):  # adding up the weights of one neuron would round
            ids = self._copy(ids)
        reads, columns, width = self._columns(ids)
        matrix = self._zeros(len(weights), width)
        matrix[:, columns] = weights
        return self._append(Layer(matrix, np.zeros(len(matrix)), reads))

    def scale(self, ids: Ids, factors: Floats) -> Ids:
        """New neurons: `factors * ids`."""
        reads, columns, width = self._columns(ids)
        matrix = self._zeros(len(ids), width)
        matrix[np.arange(len(ids)), columns] = factors
        return self._append(Layer(matrix, np.zeros(len(matrix)), reads))

    def then(self, ids: Ids, **step: Any) -> Ids:
        """New neurons: `ids` after a bias, a divisor or an activation, in their layer if it can."""
        layer = self._layer_of(ids)
        if (
            layer is None
            or layer.activation != "identity"
            or ("activation" not in step and layer.divisor is not None)
            or ("bias" in step and layer.bias.any())
        ):
            self._copy(ids)
            layer = self._layers[-1]
        return self._append(replace(layer, **step))

    def layers_for(self, output: "Traced") -> list[Layer]:
        """The layers that `output` needs, ending in one that gives just `output`."""
        ids = output.ids.ravel()
        if self._layer_of(ids) is None:
            ids = self._copy(ids)
        needed = {0, int(self._values_of(ids)[0])}
        for value in range(max(needed), 0, -1):
            if value in needed:
                needed.update(self._layers[value - 1].reads)
        kept = sorted(needed)
        layers = [self._layers[value - 1] for value in kept[1:]]
        return [replace(layer, reads=tuple(map(kept.index, layer.reads))) for layer in layers]

    def _copy(self, ids: Ids) -> Ids:
        return self.scale(ids, np.ones(len(ids)))

    def _values_of(self, ids: Ids) -> Ids:
        return np.searchsorted(self._starts, ids, side="right") - 1

    def _neurons(self, value: int) -> Ids:
        return np.arange(self._starts[value], self._starts[value + 1])

    def _layer_of(self, ids: Ids) -> Layer | None:
        """The layer whose whole output is `ids`."""
        value = int(self._values_of(ids)[0])
        whole = value > 0 and np.array_equal(ids, self._neurons(value))
        return self._layers[value - 1] if whole else None

    def _columns(self, ids: Ids) -> tuple[tuple[int, ...], Ids, int]:
        """The values that hold `ids`, the places of `ids` once those are joined, and the width."""
        reads = tuple(np.unique(self._values_of(ids)).tolist())
        joined = np.concatenate([self._neurons(value) for value in reads])
        return reads, np.searchsorted(joined, ids), len(joined)

    def _zeros(self, height: int, width: int) -> Floats:
        self._n_weights += height * width
        check_size(width=max(height, width), n_weights=self._n_weights)
        return np.zeros((height, width))

    def _append(self, layer: Layer) -> Ids:
        self._layers.append(layer)
        self._starts.append(self._starts[-1] + layer.width)
        return self._neurons(len(self._layers))


@dataclass(frozen=True, eq=False)
class Traced:
    """A tensor that depends on the inputs. Its operators broadcast as numpy's do."""

    trace: Trace
    ids: Ids

    __array_ufunc__ = None  # so that `array + traced` comes to __radd__

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    def __getitem__(self, key: Any) -> "Traced":
        return Traced(self.trace, np.asarray(self.ids[key]))

    def __add__(self, other: Any) -> "Traced":
        if not isinstance(other, Traced):
            return self._with(other, lambda ids, bias: self.trace.then(ids, bias=bias))
        return self._sum(other, 1.0)

    def __sub__(self, other: Any) -> "Traced":
        return self._sum(other, -1.0) if isinstance(other, Traced) else self + -_constant(other)

    def __rsub__(self, other: Any) -> "Traced":
        return -self + _constant(other)

    def __neg__(self) -> "Traced":
        return self * -1.0

    def __mul__(self, other: Any) -> "Traced":
        return self if np.isscalar(other) and other == 1 else self._with(other, self.trace.scale)

    def __truediv__(self, other: Any) -> "Traced":
        if not _constant(other).all():
            raise InputError("it divides by zero.")
        return self._with(other, lambda ids, divisor: self.trace.then(ids, divisor=divisor))

    def __rtruediv__(self, other: Any) -> "Traced":
        raise InputError(NOT_LINEAR)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Any) -> "Traced":
        matrix = _constant(other)
        if matrix.ndim not in (1, 2) or self.shape[-1:] != matrix.shape[:1]:
            raise InputError(f"shapes {self.shape} and {matrix.shape} do not fit.")
        weights = matrix.reshape(len(matrix), -1).T
        rows = [self.trace.affine(row, weights) for row in self.ids.reshape(-1, len(matrix))]
        return Traced(self.trace, np.reshape(rows, self.shape[:-1] + matrix.shape[1:]))

    def __abs__(self) -> "Traced":
        return self.activated("relu") + (-self).activated("relu")

    def activated(self, activation: Activation, slope: float = 0.0) -> "Traced":
        ids = self.trace.then(self.ids.ravel(), activation=activation, slope=slope)
        return Traced(self.trace, ids.reshape(self.shape))

    def leaky(self, slope: Any) -> "Traced":
        """Leaky ReLU, with one slope or one for each neuron."""
        slopes = _constant(slope)
        if slopes.size == 1:
            return self.activated("leaky_relu", slopes.item())
        return self.activated("relu") - (-self).activated("relu") * slopes

    def clipped(self, low: Any = None, high: Any = None) -> "Traced":
        # x + relu(low - x) - relu(x - high) is exactly x between the limits, however far they are.
        result = self
        if low is not None and low != -math.inf:
            if high is not None and low > high:
                raise InputError("its lower limit is above its upper limit.")
            result = self.activated("relu") if low == 0 else self + (low - self).activated("relu")
        if high is not None and high != math.inf:
            result -= (self - high).activated("relu")
        return result

    def normalised(self, scale: Any, shift: Any, mean: Any, variance: Any, eps: float) -> "Traced":
        """BatchNorm with its running statistics, which lie along axis 1."""
        scale, shift, mean, variance = (
            _constant(values).reshape(-1, *[1] * (self.ndim - 2))
            for values in (scale, shift, mean, variance)
        )
        result: Traced = (self - mean) / np.sqrt(variance + eps) * scale + shift
        return result

    def _with(self, other: Any, record: Callable[[Ids, Floats], Ids]) -> "Traced":
        ids, values = _broadcast(self.ids, _constant(other))
        return Traced(self.trace, record(ids.ravel(), values.ravel()).reshape(ids.shape))

    def _sum(self, other: "Traced", sign: float) -> "Traced":
        left, right = _broadcast(self.ids, other.ids)
        identity = np.eye(left.size)
        ids = self.trace.affine(np.append(left, right), np.hstack([identity, sign * identity]))
        return Traced(self.trace, ids.reshape(left.shape))


def rearranged(function: Callable[..., Any], *tensors: Any) -> Any:
    """A numpy function that only moves elements, on tensors that are all traced or all constant."""
    if not any(isinstance(tensor, Traced) for tensor in tensors):
        return function(*tensors)
    if not all(isinstance(tensor, Traced) for tensor in tensors):
        raise InputError("it joins constants to values that depend on the inputs.")
    ids = np.asarray(function(*(tensor.ids for tensor in tensors)))
    check_size(width=ids.size)
    return Traced(tensors[0].trace, ids)


def _constant(value: Any) -> Floats:
    if isinstance(value, Traced):
        raise InputError(NOT_LINEAR)
    return numbers("its weights", value)


def _broadcast(first: NDArray[Any], second: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    check_size(width=np.broadcast(first, second).size)
    return np.broadcast_arrays(first, second)
