"""Layers from a PyTorch module, by way of the graph of ATen operators that `torch.export` gives."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from relu_bt.errors import InputError
from relu_bt.models.layers import Layer
from relu_bt.models.tracing import Trace, Traced, importing, rearranged


def torch_layers(module: Any, input_shape: int | Sequence[int] | None) -> list[Layer]:
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"from_torch needs a torch.nn.Module, not a {type(module).__name__}.")
    if input_shape is None:
        widths = [part.in_features for part in module.modules() if hasattr(part, "in_features")]
        if not widths:
            raise InputError(f"{type(module).__name__} has no Linear layer. Pass input_shape.")
        input_shape = widths[0]
    shape = (1, *np.atleast_1d(input_shape).tolist())
    with importing(f"the module for an input_shape of {shape[1:]}"):
        trace = Trace(shape)
        twin = copy.deepcopy(module).cpu().eval()
        row = next(twin.parameters(), torch.zeros(())).new_zeros(shape)
        program = torch.export.export(twin, (row,))
        # With no decompositions this only rewrites in-place operators, such as `x += y`.
        program = program.run_decompositions({})

    stored = program.state_dict | program.constants
    values = {
        spec.arg.name: stored[spec.target].detach().double().numpy() if spec.target else trace.input
        for spec in program.graph_signature.input_specs
    }
    for node in program.graph.nodes:
        if node.op == "call_function":
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda n: values[n.name])
            name = node.target.__name__.partition(".")[0]
            with importing(_describe(node, name)):
                if name not in OPERATORS:
                    raise InputError("it is not supported.")
                values[node.name] = OPERATORS[name](*args, **kwargs)
    with importing("the module's output"):
        outputs = [_reshape(values[name], -1) for name in program.graph_signature.user_outputs]
        return trace.layers_for(OPERATORS["cat"](outputs))


def _describe(node: Any, name: str) -> str:
    """The operator with the module that called it, which is the name that the user wrote."""
    owners = [kind.rpartition(".")[2] for _, kind in node.meta.get("nn_module_stack", {}).values()]
    return f"the PyTorch operator {name}" + (f" in {owners[-1]}" if owners else "")


def _linear(x: Traced, weights: Any, bias: Any = None) -> Traced:
    product: Traced = x @ weights.T
    return product if bias is None else product + bias


def _batch_norm(
    x: Traced, scale: Any, shift: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> tuple[Traced]:
    scale, shift = 1.0 if scale is None else scale, 0.0 if shift is None else shift
    return (x.normalised(scale, shift, mean, variance, eps),)


def _cast(x: Any, dtype: Any = torch.float64, **place: Any) -> Any:
    if dtype not in (torch.float32, torch.float64):
        raise InputError(f"it rounds to {dtype}.")
    return x


def _reshape(x: Any, shape: Any) -> Any:
    return rearranged(lambda a: np.reshape(a, shape), x)


def _squeeze(x: Any, axes: Any = None) -> Any:
    chosen = range(x.ndim) if axes is None else np.atleast_1d(axes) % x.ndim
    return _reshape(x, [size for i, size in enumerate(x.shape) if size != 1 or i not in chosen])


def _index(x: Any, axis: int, key: int | slice) -> Any:
    return x[(slice(None),) * (axis % x.ndim) + (key,)]


def _same(x: Any, *_: Any, **__: Any) -> Any:
    return x


OPERATORS: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "matmul": operator.matmul,
    "mm": operator.matmul,
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b: b - a,
    "mul": operator.mul,
    "div": lambda a, b: a / b,
    "neg": operator.neg,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "relu": lambda x: x.activated("relu"),
    "leaky_relu": lambda x, slope=0.01: x.leaky(slope),
    "prelu": lambda x, slopes: x.leaky(slopes.reshape(-1, *[1] * (x.ndim - 2))),
    "abs": abs,
    "clamp": Traced.clipped,
    "clip": Traced.clipped,
    "hardtanh": lambda x, low=-1.0, high=1.0: x.clipped(low, high),
    "relu6": lambda x: x.clipped(0.0, 6.0),
    "tanh": lambda x: x.activated("tanh"),
    "sigmoid": lambda x: x.activated("sigmoid"),
    "_to_copy": _cast,
    "_assert_tensor_metadata": _same,
    "clone": _same,
    "alias": _same,
    "detach": _same,
    "lift_fresh_copy": _same,
    "getitem": operator.getitem,
    "view": _reshape,
    "_unsafe_view": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": lambda x, axis: rearranged(lambda a: np.expand_dims(a, axis), x),
    "t": lambda x: rearranged(np.transpose, x),
    "transpose": lambda x, i, j: rearranged(lambda a: np.swapaxes(a, i, j), x),
    "permute": lambda x, axes: rearranged(lambda a: np.transpose(a, axes), x),
    "cat": lambda xs, axis=0: rearranged(lambda *arrays: np.concatenate(arrays, axis), *xs),
    "select": _index,
    "slice": lambda x, axis=0, start=None, stop=None, step=1: _index(
        x, axis, slice(start, stop, step)
    ),
}
