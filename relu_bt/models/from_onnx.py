"""Layers from an ONNX graph."""

import math
import operator
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from relu_bt.errors import InputError
from relu_bt.models.layers import MOST_LAYERS, Layer, check_size
from relu_bt.models.tracing import Trace, Traced, importing, rearranged

MOST_NODES = 16 * MOST_LAYERS
DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


def onnx_layers(model: ModelProto, folder: Path) -> list[Layer]:
    """`folder` holds the weights that the model keeps in other files."""
    graph = model.graph
    if len(graph.node) > MOST_NODES:
        raise InputError(f"The network is too large: it has more than {MOST_NODES:,} operators.")
    # skl2onnx gives a classifier two outputs: the label, and the probability of each class.
    classifier = model.producer_name == "skl2onnx" and any(
        n.op_type == "ArgMax" for n in graph.node
    )
    outputs = [output.name for output in graph.output[classifier:]]
    nodes = _needed_nodes(graph, outputs)
    if unsupported := sorted({_name(node) for node in nodes} - OPERATORS.keys()):
        raise InputError(
            f"Cannot import the ONNX operator {', '.join(map(repr, unsupported))}. "
            f"Supported: {', '.join(sorted(OPERATORS))}."
        )

    with importing("the model's input"):
        name, shape, batch = _input(graph)
        trace = Trace(shape)
    values: dict[str, Any] = {name: trace.input, "": None}
    with importing("the model's weights"):
        # Halved, to leave room for biases and the like, which the limit does not count.
        check_size(n_weights=sum(math.prod(tensor.dims) for tensor in graph.initializer) // 2)
        values |= {tensor.name: _array(tensor, folder) for tensor in graph.initializer}
    operators = OPERATORS | {"Reshape": partial(_reshape, batch=batch)}
    for node in nodes:
        with importing(f"the ONNX operator {node.op_type}"):
            given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            given |= {k: _array(v, folder) for k, v in given.items() if isinstance(v, TensorProto)}
            result = operators[node.op_type](*_look_up(values, node.input), **given)
            check_size(n_weights=math.prod(result.shape))
            values[node.output[0]] = result
    with importing("the model's output"):
        output = _concat(*(_reshape(x, [-1]) for x in _look_up(values, outputs)), axis=0)
        if not isinstance(output, Traced):
            raise InputError("it does not depend on the input.")
        return trace.layers_for(output[1:] if classifier else output)


def _name(node: NodeProto) -> str:
    return str(node.op_type) if node.domain in DOMAINS else f"{node.domain}.{node.op_type}"


def _needed_nodes(graph: GraphProto, outputs: list[str]) -> list[NodeProto]:
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _input(graph: GraphProto) -> tuple[str, list[int], int]:
    """The input's name, its shape for one row, and the number of rows it was exported with."""
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1:
        raise InputError(f"there must be one input tensor, not {len(inputs)}.")
    shape, batch = [size.dim_value for size in inputs[0].type.tensor_type.shape.dim], 1
    if len(shape) > 1:
        batch, shape[0] = shape[0] or 1, 1
    if min(shape, default=0) < 1:
        raise InputError("every axis but the first must have a fixed size.")
    return inputs[0].name, shape, batch


def _array(tensor: TensorProto, folder: Path) -> Any:
    check_size(n_weights=math.prod(tensor.dims))
    # onnx refuses external data that lies outside the folder, also by way of a link.
    return numpy_helper.to_array(tensor, str(folder))


def _look_up(values: dict[str, Any], names: Any) -> list[Any]:
    for name in names:
        if name not in values:
            raise InputError(f"nothing before it gives {name!r}.")
    return [values[name] for name in names]


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(a: Any, b: Any) -> Any:
        check_size(n_weights=math.prod(np.broadcast_shapes(a.shape, b.shape)))
        return function(a, b)

    return apply


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray | np.integer) and a.dtype.kind in "iu":  # a size, in whole numbers
        return np.trunc(a / b).astype(a.dtype)
    return a / b


def _matmul(x: Any, weights: Any) -> Any:
    if not isinstance(x, Traced):
        raise InputError("its left factor must depend on the inputs.")
    return x @ weights


def _gemm(
    x: Any,
    weights: Any,
    bias: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    product = _matmul(_transpose(x) if transA else x, _transpose(weights) if transB else weights)
    return product * alpha if bias is None else product * alpha + bias * np.float64(beta)


def _batch_norm(
    x: Any, *statistics: Any, epsilon: float = 1e-5, momentum: float = 0, training_mode: int = 0
) -> Any:
    return _inference(x, training_mode).normalised(*statistics, eps=epsilon)


def _inference(x: Any, training_mode: Any) -> Any:
    if training_mode:
        raise InputError("it is in training mode. Call .eval() on the module before exporting it.")
    return x


def _cast(x: Any, to: int, saturate: int = 1) -> Any:
    if not isinstance(x, Traced):
        return x.astype(helper.tensor_dtype_to_np_dtype(to))
    if to not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise InputError(f"it rounds to {TensorProto.DataType.Name(to)}.")
    return x


def _constant(**value: Any) -> Any:
    (only,) = value.values()
    return np.asarray(only)


def _reshape(x: Any, shape: Any, allowzero: int = 0, *, batch: int = 1) -> Any:
    sizes = [x.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(shape)]
    if isinstance(x, Traced) and sizes[:1] == [batch]:  # the exporter's rows, where we have one
        sizes[0] = 1
    return rearranged(lambda a: np.reshape(a, sizes), x)


def _concat(*tensors: Any, axis: int) -> Any:
    check_size(n_weights=sum(math.prod(tensor.shape) for tensor in tensors))
    return rearranged(lambda *arrays: np.concatenate(arrays, axis), *tensors)


def _transpose(x: Any, perm: Any = None) -> Any:
    return rearranged(lambda a: np.transpose(a, perm), x)


def _gather(x: Any, indices: Any, axis: int = 0) -> Any:
    check_size(n_weights=math.prod(x.shape) // x.shape[axis] * indices.size)
    return rearranged(lambda a: np.take(a, indices, axis), x)


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    key = [slice(None)] * x.ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        key[axis] = slice(starts[i], ends[i], None if steps is None else steps[i])
    return x[tuple(key)]


def _along(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None: rearranged(
        lambda a: function(a, None if axes is None else tuple(axes)), x
    )


# Inputs come by position and attributes by name, so one signature serves the opsets that have
# `axes` as an attribute and those that have it as an input. An unknown attribute is an error.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Add": _arithmetic(operator.add),
    "Sub": _arithmetic(operator.sub),
    "Mul": _arithmetic(operator.mul),
    "Div": _arithmetic(_divide),
    "Neg": operator.neg,
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - offset) * scale,
    "BatchNormalization": _batch_norm,
    "Relu": lambda x: x.activated("relu"),
    "LeakyRelu": lambda x, alpha=0.01: x.leaky(np.float32(alpha)),
    "PRelu": Traced.leaky,
    "Abs": abs,
    "Clip": lambda x, low=None, high=None, min=None, max=None: x.clipped(
        min if low is None else low, max if high is None else high
    ),
    "Tanh": lambda x: x.activated("tanh"),
    "Sigmoid": lambda x: x.activated("sigmoid"),
    "Dropout": lambda x, ratio=None, training_mode=False, seed=None: _inference(x, training_mode),
    "Identity": lambda x: x,
    "ZipMap": lambda x, **labels: x,
    "Cast": _cast,
    "Constant": _constant,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end]),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: _reshape(x, [math.prod(x.shape[:axis]), -1]),
    "Squeeze": _along(np.squeeze),
    "Unsqueeze": _along(np.expand_dims),
    "Transpose": _transpose,
    "Concat": _concat,
    "Gather": _gather,
    "Slice": _slice,
}
