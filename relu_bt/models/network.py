"""Network: a model that can be run, saved, traded and bounded."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from relu_bt.errors import InputError, finite, needs_extra, unknown, whole
from relu_bt.features import functions
from relu_bt.features.expression import Feature, as_feature
from relu_bt.kernels.jit import Floats
from relu_bt.models import classes as classifying
from relu_bt.models.card import ModelCard
from relu_bt.models.forecast import Forecast
from relu_bt.models.forward import ForwardPass, forward_pass
from relu_bt.models.from_sklearn import sklearn_graph
from relu_bt.models.graph import Dense, Graph
from relu_bt.models.inputs import Features, inputs_of, rows_of
from relu_bt.models.layers import relu_chain
from relu_bt.models.signs import output_signs
from relu_bt.times import last_moment, seconds_of

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value


class Network:
    """`weights[i]` has shape (out, in), and there is a ReLU between each layer and the next.

    `load`, `from_sklearn` and `from_torch` give the other kinds of model. A network never changes:
    it keeps a copy of the weights.
    """

    def __init__(self, weights: Iterable[ArrayLike], biases: Iterable[ArrayLike]) -> None:
        if not isinstance(weights, Iterable) or not isinstance(biases, Iterable):
            raise InputError("weights and biases must be lists with one array for each layer.")
        self._assemble(relu_chain(list(weights), list(biases)), None)

    @classmethod
    def from_graph(cls, graph: Graph, card: ModelCard | None = None) -> Self:
        output_signs(graph)  # refuses a step that may have no value
        network = cls.__new__(cls)
        network._assemble(graph, card)
        return network

    def _assemble(self, graph: Graph, card: ModelCard | None) -> None:
        graph.check_size()
        self.graph, self._card = graph, card
        self.n_inputs, self.n_outputs = graph.n_inputs, len(graph.outputs)
        if card is not None:
            inputs_of(graph, card.features)
            if card.classes:
                classifying.labelled_weights(graph, [weight for _, weight in card.classes])

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """A fitted model or pipeline. A classifier of two classes gives the second's score."""
        return cls.from_graph(sklearn_graph(estimator))

    @classmethod
    def from_torch(
        cls, module: Any, input_shape: int | Sequence[int] | None = None, *, batched: bool = True
    ) -> Self:
        """The module in evaluation mode. One row has `input_shape`: its first Linear's if None.

        Unless it is `batched`, the module takes one row, with no axis for a batch.
        """
        from relu_bt.models.from_torch import torch_graph

        return cls.from_graph(torch_graph(module, input_shape, batched))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """An ONNX file, with its features and training dates if `save` wrote it."""
        with needs_extra("model"):
            from relu_bt.models.model_file import read_model
        return cls.from_graph(*read_model(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes an ONNX file in float64, from which `load` gives this very network."""
        with needs_extra("model"):
            from relu_bt.models.model_file import write_model
        write_model(path, self.graph, self._card)

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs for one row, shape (n_outputs,), or for rows, shape (rows, n_outputs).

        A model that knows its columns' names reads a DataFrame by them. A row that holds a NaN or
        an infinity gives NaN.
        """
        rows = rows_of(self.graph, x)
        out = np.empty((rows.size // self.n_inputs, self.n_outputs))
        self._forward(rows.ravel(), self.n_inputs, 1, out)
        return out if rows.ndim == 2 else out[0]

    @cached_property
    def _forward(self) -> ForwardPass:
        return forward_pass(self.graph)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_forward"}

    def on(
        self, features: Features, output: int | None = None, *, window: int | None = None
    ) -> Feature:
        """The network's output on each bar, as a feature. `output` picks one of several.

        With a `window`, the model gets that many bars of each feature, oldest first.
        """
        inputs = inputs_of(self.graph, features, window)
        return Feature(Forecast(self.graph, self._output(output), self._card), *inputs)

    def with_features(
        self,
        features: Features,
        *,
        trained_until: Any,
        timeframe: str | None = None,
        target: str | None = None,
        horizon: int = 1,
        threshold: float | None = None,
        output: int | None = None,
        window: int | None = None,
        classes: classifying.Classes | None = None,
    ) -> Self:
        """This network with its inputs named, ready to `save` and to trade.

        `trained_until` is the last bar that its training saw, labels included: backtests start
        after it. It is None for weights that were not fitted. With a `timeframe`, such as "1d",
        bars of another length are refused. `target` is "return", "downside" or, by default after
        a sigmoid or a softmax, "probability" (of a rise). `classes` gives the position for each
        class instead: a weight, "long", "flat", "short" or "hold".
        """
        graph, inputs = self.graph, inputs_of(self.graph, features, window)
        labelled: tuple[tuple[str, float | None], ...] = ()
        if classes is not None:
            if (output, threshold) != (None, None):
                raise InputError("With classes the greatest logit decides: drop output, threshold.")
            labelled, target = classifying.labelled_weights(graph, classes), target or "class"
        elif self.n_outputs > 1 or output is not None:
            graph = graph.part(graph.outputs[[self._output(output)]])
        elif graph.logits.size:
            raise InputError("The model picks a class. Give classes: the position for each.")
        elif target is None:
            classifying.require_rise_second(graph)
        target = target or _usual_target(graph, threshold)
        if threshold is None:
            if target == "downside":
                raise InputError("A downside forecast needs a threshold: the most to stay in for.")
            threshold = 0.5 if target == "probability" else 0.0
        if target == "probability" and not 0 <= finite("threshold", threshold) <= 1:
            raise InputError(
                f"A probability's threshold is 0 to 1, not {threshold:g}: 55% is 0.55."
            )
        until = None if trained_until is None else last_moment("trained_until", trained_until)
        card = ModelCard(
            inputs,
            target,
            horizon,
            threshold,
            trained_until=until,
            bar_seconds=None if timeframe is None else seconds_of(timeframe),
            classes=labelled,
        )
        return self.from_graph(graph, card)

    @property
    def card(self) -> ModelCard:
        """Its features, target, horizon, training dates and test score."""
        if self._card is None:
            raise InputError(
                "The model has no feature definitions, so its inputs are unknown. Attach them "
                "with relu-bt import, which writes a new file, or in Python with with_features."
            )
        return self._card

    @property
    def forecast(self) -> Feature:
        """The network on its own features; with classes, the margin of those of greatest weight."""
        if not self.card.classes:
            return self.on(self.card.features)
        most = max(weight for _, weight in self.card.classes if weight is not None)
        return self.margin(*(label for label, weight in self.card.classes if weight == most))

    def margin(self, *labels: object) -> Feature:
        """The best logit of these classes less that of the others: above 0 where one is chosen."""
        known, wanted = self._labels(), [str(label) for label in labels]
        for label in wanted:
            if label not in known:
                raise unknown("class", label, known)
        if not 0 < len(set(wanted)) < len(known):
            raise InputError("A margin is that of some of the classes over the others.")
        return self._feature(classifying.margin(self.graph, [label in wanted for label in known]))

    @property
    def choice(self) -> Feature:
        """The number of the class that it chooses, from 0."""
        self._labels()
        return self._feature(classifying.choice(self.graph))

    @property
    def weight(self) -> Feature:
        """That of the class that it chooses. It is missing where that class is "hold"."""
        choice = self.choice
        weight, *later = (
            functions.missing if each is None else as_feature(each) for _, each in self.card.classes
        )
        for number, each in enumerate(later):
            weight = functions.where(choice > number + 0.5, each, weight)
        return weight

    @property
    def layers(self) -> list[Dense]:
        return self.graph.layers

    @property
    def fingerprint(self) -> str:
        """Equal for networks that take the same steps."""
        return self.graph.fingerprint

    def enclose(self, interp: "Interpreter", x: "Value") -> "Value":
        """The outputs, for the inputs that `x` encloses."""
        return self.graph.enclose(interp, x)[0]

    def enclose_layers(self, interp: "Interpreter", x: "Value") -> "list[Value]":
        """The value of each of `layers` before its activation."""
        outputs, layers = self.graph.enclose(interp, x)
        return layers or [outputs]

    def _output(self, output: int | None) -> int:
        if output is None and self.n_outputs > 1:
            raise InputError(
                f"The network has {self.n_outputs} outputs. Pick one, as with output=0 or "
                "--output 0, or give the model its classes (--classes)."
            )
        return whole("output", output or 0, 0, self.n_outputs - 1)

    def _labels(self) -> list[str]:
        if not self.card.classes:
            raise InputError("The model has no classes. Give them to with_features.")
        return [label for label, _ in self.card.classes]

    def _feature(self, graph: Graph) -> Feature:
        return Feature(Forecast(graph, 0, self.card), *self.card.features)

    def __repr__(self) -> str:
        text = f"Network({self.n_inputs} -> {self.n_outputs}, {self.graph.n_weights:,} weights)"
        return text if self._card is None else f"{text}\n{self._card}"


def _usual_target(graph: Graph, threshold: float | None) -> str:
    ops = [step.op for step in graph.steps]
    if not classifying.is_positive(graph):
        return "return"
    if graph.labels or ops[-1] in ("sigmoid", "reciprocal", "div"):
        return "probability"
    if threshold is None and {"sigmoid", "reciprocal"}.intersection(ops):  # a mean of several?
        raise InputError("The model's output is always above 0. Give it a target or a threshold.")
    return "return"
