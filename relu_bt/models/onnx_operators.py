"""What each ONNX operator does to traced tensors.

Inputs come by position and attributes by name, so one signature serves the opsets that have
`axes` as an attribute and those that have it as an input. An unknown attribute is an error.
"""

import functools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from relu_bt.errors import InputError
from relu_bt.kernels.curves import CURVES
from relu_bt.models import layers, onnx_layers, tensors
from relu_bt.models.tensors import concat, matmul, reduce, reshape, transpose
from relu_bt.models.tracing import TracedTensor, apply, check_tensor, dense, rearranged, shape_of

Operator = Callable[..., Any]


def operators_of(opset: int) -> dict[str, Operator]:
    """Before opset 13, a softmax ran over all the axes from its own on."""

    def flattened(function: Operator, x: Any, axis: int = 1) -> Any:
        return reshape(function(_flatten(x, axis)), x.shape)

    older = {name: partial(flattened, OPERATORS[name]) for name in ("Softmax", "LogSoftmax")}
    return OPERATORS | older if opset < 13 else OPERATORS


def _add(a: Any, b: Any) -> Any:
    check_tensor(*np.broadcast_shapes(shape_of(a), shape_of(b)))
    return a + b  # not `apply`, so that a bias can join its MatMul


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray | np.integer) and a.dtype.kind in "iu":  # a size, in whole numbers
        return np.trunc(apply("div", a, b)).astype(a.dtype)
    return apply("div", a, b)


def _over_all(op: str) -> Operator:
    return lambda *operands: functools.reduce(partial(apply, op), operands)


def _gemm(
    x: Any,
    weights: Any,
    bias: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    product = matmul(transpose(x) if transA else x, transpose(weights) if transB else weights)
    return product * alpha if bias is None else _add(product * alpha, bias * np.float64(beta))


def _reduction(how: str) -> Operator:
    def run(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        if noop_with_empty_axes and (axes is None or not len(axes)):
            return x
        return reduce(how, x, axes, keepdims)

    return run


def _argmax(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    if select_last_index:
        raise InputError("select_last_index is not supported.")
    return layers.argmax(x, axis, keepdims)


def _cast(x: Any, to: int, saturate: int = 1) -> Any:
    if not isinstance(x, TracedTensor):
        return np.asarray(x).astype(helper.tensor_dtype_to_np_dtype(to))
    if to == TensorProto.BOOL:
        return apply("step", apply("abs", x))
    chosen = all(each.tobytes() in x.trace.logits for each in x.ids.ravel())
    whole = chosen and to in (TensorProto.INT32, TensorProto.INT64)
    if not whole and to not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise InputError(f"it rounds to {TensorProto.DataType.Name(to)}.")
    return x


def _on_constants(function: Operator) -> Operator:
    """An operator that exporters use only to work out shapes."""

    def run(*operands: Any, **attributes: Any) -> Any:
        if any(isinstance(operand, TracedTensor) for operand in operands):
            raise InputError("it is supported only on values that do not depend on the inputs.")
        check_tensor(*np.broadcast_shapes(*map(np.shape, operands)))
        return np.asarray(function(*operands, **attributes))

    return run


def _range(start: Any, stop: Any, step: Any) -> Any:
    check_tensor((stop - start) / step)
    return np.arange(start, stop, step)


def _constant(**value: Any) -> Any:
    (only,) = value.values()
    return np.asarray(only)


def _reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    return reshape(x, [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(shape)])


def _flatten(x: Any, axis: int = 1) -> Any:
    return reshape(x, [math.prod(x.shape[:axis]), -1])


def _squeeze(x: Any, axes: Any = None) -> Any:
    return rearranged(lambda a: np.squeeze(a, None if axes is None else tuple(axes)), x)


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    key = [slice(None)] * x.ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        key[axis] = slice(starts[i], ends[i], None if steps is None else steps[i])
    return x[tuple(key)]


def _split(x: Any, split: Any = None, *, axis: int = 0, num_outputs: int) -> tuple[Any, ...]:
    return tensors.split(x, -(-x.shape[axis] // num_outputs) if split is None else split, axis)


def _pad(x: Any, pads: Any, value: Any = None, axes: Any = None, mode: str = "constant") -> Any:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    return tensors.pad(x, widths.tolist(), mode, 0.0 if value is None else np.ravel(value)[0])


def _reverse(x: Any, lengths: Any, batch_axis: int = 1, time_axis: int = 0) -> Any:
    if not np.array_equal(lengths, [x.shape[time_axis]] * x.shape[batch_axis]):
        raise InputError("its sequences must all have the length of the window.")
    return tensors.along(x, time_axis, slice(None, None, -1))


def _linear_regressor(
    x: Any, coefficients: Any, intercepts: Any = 0.0, targets: int = 1, post_transform: str = "NONE"
) -> Any:
    scores = dense(x, np.reshape(coefficients, (-1, x.shape[-1])), intercepts)
    if post_transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        raise InputError(f"its post_transform {post_transform} is not supported.")
    if post_transform == "LOGISTIC":
        return apply("sigmoid", scores)
    return layers.softmax(scores) if post_transform == "SOFTMAX" else scores


def _linear_classifier(x: Any, multi_class: int = 0, **attributes: Any) -> tuple[None, Any]:
    given = {name: value for name, value in attributes.items() if "classlabels" not in name}
    return None, _linear_regressor(x, **given)


def _normalizer(x: Any, norm: str) -> Any:
    if norm != "L1":
        raise InputError(f"its {norm} norm is not supported.")
    if x.shape[-1] == 1:
        raise InputError("it is given one score, which it would make a constant.")
    if x.trace.source(x, "reciprocal") and x.ids[0].tobytes() in x.trace.logits:
        return x  # a softmax, which adds up to 1 already
    return x / reduce("sum", apply("abs", x), -1, keep=True)


OPERATORS: dict[str, Operator] = {
    "Gemm": _gemm,
    "MatMul": matmul,
    "Add": _add,
    "Div": _divide,
    **{op.title(): partial(apply, op) for op in ("sub", "mul", "neg", "abs", "relu")},
    "Sum": _over_all("add"),
    "Max": _over_all("max"),
    "Min": _over_all("min"),
    "Mean": lambda *operands: _over_all("add")(*operands) / len(operands),
    "Pow": tensors.power,
    "Greater": tensors.greater,
    "Less": lambda a, b: tensors.greater(b, a),
    "Not": lambda x: tensors.greater(1.0, x),
    "Where": tensors.where,
    **{f"Reduce{how.title()}": _reduction(how) for how in ("sum", "mean", "max", "min")},
    "ReduceL2": lambda x, *axes, **more: apply("sqrt", _reduction("sum")(x * x, *axes, **more)),
    "ReduceLogSumExp": _reduction("logsumexp"),
    # Activations
    **{curve.onnx: partial(apply, name) for name, curve in CURVES.items() if curve.onnx},
    "Gelu": lambda x, approximate="none": apply(
        "gelu" if approximate == "none" else "gelu_tanh", x
    ),
    "Erfc": lambda x: 1.0 - apply("erf", x),  # not in the standard, but in tf2onnx's GELU
    "Elu": layers.elu,
    "LeakyRelu": lambda x, alpha=0.01: layers.leaky_relu(x, np.float32(alpha)),
    "PRelu": layers.leaky_relu,
    "Clip": lambda x, low=None, high=None, min=None, max=None: layers.clip(
        x, min if low is None else low, max if high is None else high
    ),
    "Softmax": layers.softmax,
    "LogSoftmax": layers.log_softmax,
    "ArgMax": _argmax,
    **onnx_layers.LAYERS,
    # Those of scikit-learn's models
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - offset) * scale,
    "LinearRegressor": _linear_regressor,
    "LinearClassifier": _linear_classifier,
    "Normalizer": _normalizer,
    "ArrayFeatureExtractor": lambda x, columns: tensors.take(x, np.ravel(columns), -1),
    "FeatureVectorizer": lambda *columns, inputdimensions: concat(columns, 1),
    "ZipMap": lambda x, **labels: x,
    # Those that only move values
    "Identity": lambda x: x,
    "Cast": _cast,
    "CastLike": lambda x, like, saturate=1: x,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": tensors.unsqueeze,
    "Transpose": lambda x, perm=None: transpose(x, perm),
    "Concat": lambda *parts, axis: concat(parts, axis),
    "Gather": tensors.take,
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "ReverseSequence": _reverse,
    "Expand": tensors.expand,
    "Tile": tensors.tile,
    # Those that work out shapes
    "Constant": _constant,
    "ConstantOfShape": lambda shape, value=(0.0,): tensors.expand(np.ravel(value)[0], shape),
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(math.prod(x.shape)),
    "Range": _on_constants(_range),
    "Equal": _on_constants(operator.eq),
    "And": _on_constants(np.logical_and),
    "Mod": _on_constants(lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b)),
    "ReduceProd": _on_constants(
        lambda x, axes=None, keepdims=1: np.prod(
            x, None if axes is None else tuple(axes), keepdims=bool(keepdims)
        )
    ),
}
