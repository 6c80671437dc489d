"""A feed-forward ReLU network: its values, and its enclosure over intervals."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.models.forward import ForwardPass
from relu_bt.models.layers import Layer, check_size, dense_layers

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value


class Network:
    """`weights[i]` has shape (out, in), and there is a ReLU between each layer and the next."""

    layers: tuple[Layer, ...]

    def __init__(self, weights: Iterable[ArrayLike], biases: Iterable[ArrayLike]) -> None:
        self._set_layers(dense_layers(list(weights), list(biases)))

    @classmethod
    def from_layers(cls, layers: Sequence[Layer]) -> Self:
        network = cls.__new__(cls)
        network._set_layers(layers)
        return network

    def _set_layers(self, layers: Sequence[Layer]) -> None:
        shapes = [layer.weights.shape for layer in layers]
        check_size(len(layers), max(map(max, shapes)), sum(out * n for out, n in shapes))
        self.layers = tuple(layers)
        self.n_inputs: int = shapes[0][1] // len(layers[0].reads)
        self.n_outputs: int = shapes[-1][0]

    @cached_property
    def _forward(self) -> ForwardPass:
        return ForwardPass(self.n_inputs, self.layers)

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs for one row, shape (n_outputs,), or for rows, shape (rows, n_outputs)."""
        rows = np.ascontiguousarray(x, dtype=np.float64)
        if rows.ndim > 2 or rows.shape[-1] != self.n_inputs:
            raise InputError(
                f"The network takes a row or rows of {self.n_inputs} inputs, "
                f"not an array of shape {rows.shape}."
            )
        out = np.empty((*rows.shape[:-1], self.n_outputs))
        self._forward(rows.reshape(-1, self.n_inputs), out.reshape(-1, self.n_outputs))
        return out

    def enclose(self, interp: "Interpreter", x: "Value") -> "Value":
        """The outputs, for the inputs that `x` encloses."""
        return _activate(interp, self.layers[-1], self.enclose_layers(interp, x)[-1])

    def enclose_layers(self, interp: "Interpreter", x: "Value") -> "list[Value]":
        """The value of each of `layers` before its activation."""
        values, sums = [x], []
        for layer in self.layers:
            if sums:
                values.append(_activate(interp, self.layers[len(sums) - 1], sums[-1]))
            read = interp.concat([values[i] for i in layer.reads])
            total = interp.affine(read, layer.weights, layer.bias)
            sums.append(total if layer.divisor is None else interp.div(total, layer.divisor))
        return sums


def _activate(interp: "Interpreter", layer: Layer, x: "Value") -> "Value":
    match layer.activation:
        case "identity":
            return x
        case "relu":
            return interp.relu(x)
        case "leaky_relu":
            return interp.leaky_relu(x, layer.slope)
        case "tanh":
            return interp.tanh(x)
        case "sigmoid":
            return interp.sigmoid(x)
