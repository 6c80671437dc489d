"""The one kind of layer from which every network is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value

Activation: TypeAlias = Literal["identity", "relu", "leaky_relu", "tanh", "sigmoid"]

MOST_LAYERS = 256
MOST_WIDTH = 4096
MOST_WEIGHTS = 4_000_000


@dataclass(frozen=True, eq=False)
class Layer:
    """`activation((weights @ x + bias) / divisor)`, where `x` joins the values that it `reads`.

    Value 0 is the network's input and value `i + 1` is the output of layer `i`, so a skip
    connection reads two values. The divisor lets a scaler keep its own numbers: its reciprocal
    would be rounded, and bounds would then hold for a slightly different network.
    """

    weights: Floats
    bias: Floats
    reads: tuple[int, ...]
    divisor: Floats | None = None
    activation: Activation = "identity"
    slope: float = 0.0  # of a leaky ReLU below zero

    @property
    def width(self) -> int:
        return len(self.bias)

    def enclose(self, interp: "Interpreter", values: "Sequence[Value]") -> "Value":
        """The layer before its activation."""
        total = interp.affine(
            interp.concat([values[i] for i in self.reads]), self.weights, self.bias
        )
        return total if self.divisor is None else interp.div(total, self.divisor)

    def activate(self, interp: "Interpreter", x: "Value") -> "Value":
        if self.activation == "leaky_relu":
            return interp.leaky_relu(x, self.slope)
        return x if self.activation == "identity" else getattr(interp, self.activation)(x)


def numbers(name: str, values: ArrayLike) -> Floats:
    """A read-only float64 copy of finite `values`."""
    try:
        array = np.asarray(values).astype(np.float64, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of real numbers.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but there is a NaN or an infinity.")
    array.flags.writeable = False
    return array


def check_size(n_layers: int = 0, width: int = 0, n_weights: int = 0) -> None:
    for count, most, what in (
        (n_layers, MOST_LAYERS, "layers"),
        (width, MOST_WIDTH, "values in one layer"),
        (n_weights, MOST_WEIGHTS, "weights"),
    ):
        if count > most:
            raise InputError(f"The network is too large: it has more than {most:,} {what}.")


def dense_layers(weights: list[ArrayLike], biases: list[ArrayLike]) -> list[Layer]:
    """A chain of layers with a ReLU between each and the next."""
    if len(weights) != len(biases) or not weights:
        raise InputError(
            "A network needs at least one weight matrix, and one bias vector for each: "
            f"there are {len(weights)} and {len(biases)}."
        )
    layers: list[Layer] = []
    for i in range(len(weights)):
        matrix, bias = numbers(f"weights[{i}]", weights[i]), numbers(f"biases[{i}]", biases[i])
        if matrix.ndim != 2 or matrix.size == 0:
            raise InputError(f"weights[{i}] must have shape (out, in), not {matrix.shape}.")
        if layers and matrix.shape[1] != layers[-1].width:
            raise InputError(
                f"weights[{i}] has shape {matrix.shape}, but the layer before it has "
                f"{layers[-1].width} outputs. Each matrix must have shape (out, in)."
            )
        if bias.shape != matrix.shape[:1]:
            raise InputError(
                f"biases[{i}] has shape {bias.shape}, but weights[{i}] of shape (out, in) = "
                f"{matrix.shape} needs {matrix.shape[:1]}."
            )
        last = i == len(weights) - 1
        layers.append(Layer(matrix, bias, (i,), activation="identity" if last else "relu"))
    return layers
