"""A feed-forward ReLU network: its values, and its enclosure over intervals."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from relu_bt.errors import InputError, needs_extra, whole
from relu_bt.features.expression import Feature
from relu_bt.kernels.jit import Floats
from relu_bt.models.card import ModelCard
from relu_bt.models.forecast import Forecast, feature_list
from relu_bt.models.forward import ForwardPass
from relu_bt.models.from_sklearn import sklearn_layers
from relu_bt.models.layers import Layer, check_size, dense_layers
from relu_bt.times import last_moment, seconds_of

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value


class Network:
    """`weights[i]` has shape (out, in), and there is a ReLU between each layer and the next.

    `load`, `from_sklearn` and `from_torch` also give scalers, skip connections and other
    activations. A network never changes: it keeps a copy of the weights.
    """

    def __init__(self, weights: Iterable[ArrayLike], biases: Iterable[ArrayLike]) -> None:
        if not isinstance(weights, Iterable) or not isinstance(biases, Iterable):
            raise InputError("weights and biases must be lists with one array for each layer.")
        self._assemble(dense_layers(list(weights), list(biases)), None)

    @classmethod
    def from_layers(cls, layers: Sequence[Layer], card: ModelCard | None = None) -> Self:
        network = cls.__new__(cls)
        network._assemble(layers, card)
        return network

    def _assemble(self, layers: Sequence[Layer], card: ModelCard | None) -> None:
        shapes = [layer.weights.shape for layer in layers]
        check_size(len(layers), max(map(max, shapes)), sum(out * n for out, n in shapes))
        self.layers = tuple(layers)
        self.n_inputs: int = shapes[0][1]
        self.n_outputs: int = shapes[-1][0]
        self._card = card
        if card is not None:
            self._check_count(card.features)

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """A fitted MLP, alone or behind scalers. A classifier gives `predict_proba(x)[:, 1]`."""
        return cls.from_layers(sklearn_layers(estimator))

    @classmethod
    def from_torch(cls, module: Any, input_shape: int | Sequence[int] | None = None) -> Self:
        """The module in evaluation mode. One row has `input_shape`: its first Linear's if None."""
        from relu_bt.models.from_torch import torch_layers

        return cls.from_layers(torch_layers(module, input_shape))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """An ONNX file, with its features and training dates if `save` wrote it."""
        with needs_extra("model"):
            from relu_bt.models.model_file import read_model
        return cls.from_layers(*read_model(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes an ONNX file in float64, from which `load` gives this very network."""
        with needs_extra("model"):
            from relu_bt.models.model_file import write_model
        write_model(path, self.layers, self._card)

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs for one row, shape (n_outputs,), or for rows, shape (rows, n_outputs).

        A row that holds a NaN or an infinity gives NaN.
        """
        try:
            rows = np.ascontiguousarray(x, dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError("The network takes a row or rows of real numbers.") from None
        if rows.ndim > 2 or rows.shape[-1] != self.n_inputs:
            raise InputError(
                f"The network takes a row or rows of {self.n_inputs} inputs, "
                f"not an array of shape {rows.shape}."
            )
        out = np.empty((rows.size // self.n_inputs, self.n_outputs))
        self.forward(rows.ravel(), self.n_inputs, 1, out)
        return out if rows.ndim == 2 else out[0]

    @cached_property
    def forward(self) -> ForwardPass:
        return ForwardPass(self.n_inputs, self.layers)

    def on(self, features: Iterable[Feature], output: int | None = None) -> Feature:
        """The network's output on each bar, as a feature. `output` picks one of several."""
        inputs = feature_list(features)
        self._check_count(inputs)
        if output is None and self.n_outputs > 1:
            raise InputError(
                f"The network has {self.n_outputs} outputs. Pick one: net.on(features, output=0)."
            )
        return Feature(Forecast(self, whole("output", output or 0, 0, self.n_outputs - 1)), *inputs)

    def with_features(
        self,
        features: Iterable[Feature],
        *,
        trained_until: Any,
        timeframe: str | None = None,
        target: str | None = None,
        horizon: int = 1,
        threshold: float | None = None,
        output: int | None = None,
    ) -> Self:
        """This network with its inputs named, ready to `save` and to trade.

        `trained_until` is the last bar that its training saw, labels included: backtests start
        after it. It is None for weights that were not fitted. `target` is "return", "downside"
        or, by default after a final sigmoid, "probability" (of a rise). With a `timeframe`,
        such as "1d", bars of another length are refused.
        """
        forecast = self.on(features, output)
        layers = self.layers
        target = target or ("probability" if layers[-1].activation == "sigmoid" else "return")
        if self.n_outputs > 1:
            pick = np.eye(1, self.n_outputs, int(output or 0))
            layers += (Layer(pick, np.zeros(1), (len(layers),)),)
        if threshold is None:
            if target == "downside":
                raise InputError("A downside forecast needs a threshold: the most to stay in for.")
            threshold = 0.5 if target == "probability" else 0.0
        until = None if trained_until is None else last_moment("trained_until", trained_until)
        seconds = None if timeframe is None else seconds_of(timeframe)
        card = ModelCard(
            forecast.inputs, target, horizon, threshold, trained_until=until, bar_seconds=seconds
        )
        return self.from_layers(layers, card)

    @property
    def card(self) -> ModelCard:
        """Its features, target, horizon, training dates and test score."""
        if self._card is None:
            raise InputError(
                "The model has no feature definitions, so its inputs are unknown. Attach them in "
                "Python: rb.Network.load(path).with_features([...], trained_until=...).save(path)"
            )
        return self._card

    @property
    def forecast(self) -> Feature:
        """The network on its own features."""
        return self.on(self.card.features)

    def _check_count(self, features: Sequence[Feature]) -> None:
        if len(features) != self.n_inputs:
            raise InputError(f"The network takes {self.n_inputs} features, not {len(features)}.")

    @cached_property
    def fingerprint(self) -> str:
        """Equal for networks with the same layers."""
        digest = blake2b(digest_size=16)
        for layer in self.layers:
            arrays = [a for a in (layer.weights, layer.bias, layer.divisor) if a is not None]
            shapes = [array.shape for array in arrays]
            digest.update(repr((shapes, layer.reads, layer.activation, layer.slope)).encode())
            digest.update(b"".join(array.tobytes() for array in arrays))
        return digest.hexdigest()

    def enclose(self, interp: "Interpreter", x: "Value") -> "Value":
        """The outputs, for the inputs that `x` encloses."""
        return self.layers[-1].activate(interp, self.enclose_layers(interp, x)[-1])

    def enclose_layers(self, interp: "Interpreter", x: "Value") -> "list[Value]":
        """The value of each of `layers` before its activation."""
        values, sums = [x], [self.layers[0].enclose(interp, [x])]
        for before, layer in pairwise(self.layers):
            values.append(before.activate(interp, sums[-1]))
            sums.append(layer.enclose(interp, values))
        return sums

    def __repr__(self) -> str:
        steps = [
            f"{layer.width} {layer.activation}".removesuffix(" identity") for layer in self.layers
        ]
        text = f"Network({' -> '.join([str(self.n_inputs), *steps])})"
        return text if self._card is None else f"{text}\n{self._card}"
