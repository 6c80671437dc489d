"""A graph from an ONNX model."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from relu_bt.errors import InputError
from relu_bt.models.from_sklearn import TREE_ADVICE
from relu_bt.models.graph import Graph, check_size
from relu_bt.models.onnx_operators import operators_of
from relu_bt.models.tensors import move_axis, reshape, stack
from relu_bt.models.tracing import MixedRows, Trace, TracedTensor, check_tensor, importing

MOST_NODES = 100_000
DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
FLOATS = TensorProto.FLOAT, TensorProto.DOUBLE
ANY_SIZE = 0  # of an axis


def onnx_graph(model: ModelProto, folder: Path, ours: bool) -> Graph:
    """`folder` holds any weights in other files. If it is `ours`, a second output is the logits."""
    reader = _Reader(model, folder, ours)
    try:
        graph = reader.graph()
    except MixedRows:
        raise InputError(
            "Cannot import the model: it mixes values along an axis of its input that has no "
            "fixed size. Export it with a window of fixed length."
        ) from None
    if reader.classifier and len(graph.outputs) == 2:  # as from scikit-learn: the second class's
        graph = graph.part(graph.outputs[1:])
    named = len(reader.inputs) == graph.n_inputs > 1
    with importing("the model's labels"):
        return replace(graph, input_names=tuple(reader.inputs) * named, labels=_labels(reader))


class _Reader:
    def __init__(self, model: ModelProto, folder: Path, ours: bool) -> None:
        self.folder, self.ours, graph = folder, ours, model.graph
        opsets = [each.version for each in model.opset_import if each.domain in DOMAINS[:2]]
        self.operators = operators_of(max(opsets, default=1)) | {"Loop": self._loop}

        # skl2onnx gives a classifier's label and then its scores. A policy gives its action, and
        # then what only its training needs.
        self.outputs = [output.name for output in graph.output]
        chooses = len(self.outputs) > 1 and graph.output[0].type.tensor_type.elem_type not in FLOATS
        labels = any("classlabels" in str(x.name) for node in graph.node for x in node.attribute)
        self.classifier = chooses and (labels or model.producer_name == "skl2onnx")
        if chooses:
            self.outputs = self.outputs[1:] if self.classifier else self.outputs[:1]
        self.all_nodes, self.nodes = graph.node, _needed_nodes(graph, self.outputs)
        self._refuse_unknown(self.nodes)

        with importing("the model's weights"):
            # Halved, to leave room for biases and the like, which the limit does not count.
            floats = (tensor for tensor in graph.initializer if tensor.data_type in FLOATS)
            check_size("weights", sum(math.prod(tensor.dims) for tensor in floats) // 2)
            self.stored = {tensor.name: self._array(tensor) for tensor in graph.initializer}
        self.inputs = {
            value.name: [max(size.dim_value, ANY_SIZE) for size in value.type.tensor_type.shape.dim]
            for value in graph.input
            if value.name not in self.stored
        }
        if not self.inputs or any(not s or s.count(ANY_SIZE) > 1 for s in self.inputs.values()):
            raise InputError("Cannot import the model: every axis but one must have a fixed size.")
        shapes = self.inputs.values()
        if len(shapes) > 1 and (len({s[0] for s in shapes}) > 1 or max(map(len, shapes)) > 2):
            raise InputError(
                f"Cannot import the model: its inputs {', '.join(self.inputs)} are not all columns "
                "of the same rows. A state, or a layer's statistics, must be inside the model."
            )

    def graph(self) -> Graph:
        """Of one row. No file says which axis is the batch, so the trace has to show it."""
        first, *others = self.inputs.values()
        if ANY_SIZE in first:
            try:
                trace, outputs = self._traced(2)
            except InputError:  # exporters fix the example's size in some operators
                trace, outputs = self._traced(1)
        elif len(first) == 1 and not others:
            (name,), trace = self.inputs, Trace(first)
            return trace.graph(*self._run({name: trace.input}))
        else:
            trace, outputs = self._traced(first[0])
            with suppress(MixedRows):
                return trace.graph(*outputs, batched=True)
            if not others:
                return trace.graph(*outputs)
        if self.ours and len(outputs) == 2:
            forecast, logits = (reshape(x, (len(trace.input), -1)).ids for x in outputs)
            trace.logits |= dict(zip(map(np.ndarray.tobytes, forecast), logits, strict=True))
            del outputs[1]
        return trace.graph(*outputs, batched=True)

    def _traced(self, rows: int) -> tuple[Trace, list[Any]]:
        """Several inputs, such as the columns of a DataFrame, lie side by side in a row."""
        axes = [shape.index(ANY_SIZE) if ANY_SIZE in shape else 0 for shape in self.inputs.values()]
        shapes = [s[:i] + s[i + 1 :] for s, i in zip(self.inputs.values(), axes, strict=True)]
        ends = np.cumsum(list(map(math.prod, shapes)), dtype=object).tolist()
        with importing("the model's input"):
            trace = Trace((rows, *(shapes[0] if len(shapes) == 1 else ends[-1:])))
        flat, given = reshape(trace.input, (rows, -1)), {}
        for name, axis, shape, end in zip(self.inputs, axes, shapes, ends, strict=True):
            own = reshape(flat[:, end - math.prod(shape) : end], (rows, *shape))
            given[name] = move_axis(own, 0, axis)
        return trace, self._run(given)

    def _run(self, inputs: dict[str, Any]) -> list[Any]:
        self._budget = MOST_NODES
        return self._results(self.nodes, self.stored | inputs | {"": None}, self.outputs)

    def _results(self, nodes: Sequence[NodeProto], values: Any, outputs: list[str]) -> list[Any]:
        self._budget -= 1 + len(nodes)
        if self._budget < 0:
            raise InputError(f"The network is too large: it runs over {MOST_NODES:,} operators.")
        for node in nodes:
            with importing(f"the ONNX operator {node.op_type}"):
                given = {a.name: self.plain(helper.get_attribute_value(a)) for a in node.attribute}
                if node.op_type == "Split":
                    given["num_outputs"] = len(node.output)
                elif node.op_type == "Loop":
                    given["outer"] = values
                results = self.operators[node.op_type](*_look_up(values, node.input), **given)
                results = results if isinstance(results, tuple) else (results,)
                values |= {name: x for name, x in zip(node.output, results, strict=False) if name}
        with importing("the model's output"):
            return _look_up(values, outputs)

    def _loop(self, most: Any, go: Any, *carried: Any, body: GraphProto, outer: Any) -> Any:
        """Written out, turn by turn. Keras exports a GRU in this way."""
        stored = {tensor.name: self._array(tensor) for tensor in body.initializer}
        names, outputs = ([each.name for each in ends] for ends in (body.input, body.output))
        go, turns = np.True_ if go is None else go, list[list[Any]]()
        while not isinstance(go, TracedTensor) and go and (most is None or len(turns) < most):
            given = dict(zip(names, (np.array(len(turns)), go, *carried), strict=True))
            go, *results = self._results(body.node, ChainMap(given, stored, outer), outputs)
            carried = tuple(results[: len(carried)])
            turns.append(results[len(carried) :])
        if isinstance(go, TracedTensor):
            raise InputError("how often it runs depends on the inputs.")
        return *carried, *map(stack, zip(*turns, strict=True))

    def _refuse_unknown(self, nodes: Sequence[NodeProto]) -> None:
        if unknown := sorted(set(map(_name, _with_bodies(nodes))) - self.operators.keys()):
            tree = any(name.startswith("TreeEnsemble") for name in unknown)
            advice = TREE_ADVICE if tree else f"Supported: {', '.join(sorted(self.operators))}."
            raise InputError(
                f"Cannot import the ONNX operator {', '.join(map(repr, unknown))}. {advice}"
            )

    def plain(self, attribute: Any) -> Any:
        if isinstance(attribute, list):
            return list(map(self.plain, attribute))
        if isinstance(attribute, TensorProto):
            return self._array(attribute)
        return attribute.decode(errors="replace") if isinstance(attribute, bytes) else attribute

    def _array(self, tensor: TensorProto) -> Any:
        check_tensor(*tensor.dims)
        # onnx refuses external data that lies outside the folder, also by way of a link.
        return numpy_helper.to_array(tensor, str(self.folder))


def _name(node: NodeProto) -> str:
    return str(node.op_type) if node.domain in DOMAINS else f"{node.domain}.{node.op_type}"


def _with_bodies(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _with_bodies(attribute.g.node)


def _needed_nodes(graph: GraphProto, outputs: list[str]) -> list[NodeProto]:
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(name for each in _with_bodies([node]) for name in each.input if name)
            nodes.append(node)
    return nodes[::-1]


def _look_up(values: dict[str, Any], names: Any) -> list[Any]:
    for name in names:
        if name not in values:
            raise InputError(f"nothing before it gives {name!r}.")
    return [values[name] for name in names]


def _labels(reader: _Reader) -> tuple[str, ...]:
    """skl2onnx has a classifier's in an attribute or a look-up. An ensemble's own come last."""
    for node in reversed(reader.all_nodes) if reader.classifier else ():
        listed = [a for a in node.attribute if a.name.startswith("classlabels")]
        if listed:
            return tuple(map(str, reader.plain(helper.get_attribute_value(listed[0]))))
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in reader.stored:
            return tuple(map(str, reader.stored[node.input[0]].ravel()))
    return ()
