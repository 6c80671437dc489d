"""The compiled forward pass.

BLAS picks its order of summation by the shape of the batch, so a bar's forecast would depend on
how many bars came with it. Here each row has a SIMD lane of its own, and every lane does the same
operations in the same order: one row alone gives the same bits as that row among millions.
"""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from relu_bt.kernels.jit import Floats, kernel
from relu_bt.models.layers import Activation, Layer

LANES = 64  # rows at a time: enough independent sums to hide the latency of a multiply-add
PRODUCTS_A_CALL = 1 << 30  # a fraction of a second, after which Python can notice Ctrl-C

ACTIVATIONS = get_args(Activation)
RELU, LEAKY_RELU, TANH, SIGMOID = map(ACTIVATIONS.index, ("relu", "leaky_relu", "tanh", "sigmoid"))


class ForwardPass:
    """The layers as one list of neurons, each a sum over its non-zero weights."""

    def __init__(self, n_inputs: int, layers: Sequence[Layer]) -> None:
        starts = np.cumsum([0, n_inputs, *(layer.width for layer in layers)])
        counts, sources, weights, neurons = [], [], [], []
        for layer in layers:
            read = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in layer.reads])
            used = layer.weights != 0
            counts.append(used.sum(axis=1))
            sources.append(read[used.nonzero()[1]])
            weights.append(layer.weights[used])
            divisor = 1.0 if layer.divisor is None else layer.divisor
            columns = layer.bias, divisor, ACTIVATIONS.index(layer.activation), layer.slope
            neurons.append(np.column_stack(np.broadcast_arrays(*columns)))
        self._tables = (
            np.concatenate([[0], *counts]).cumsum(),
            np.concatenate(sources).astype(np.int32),
            np.concatenate(weights),
            np.concatenate(neurons),
        )
        self._rows_a_call = PRODUCTS_A_CALL // sum(layer.weights.size for layer in layers)

    def __call__(self, rows: Floats, out: Floats) -> None:
        for start in range(0, len(rows), self._rows_a_call):
            stop = start + self._rows_a_call
            _forward(*self._tables, rows[start:stop], out[start:stop])


@intrinsic  # type: ignore[untyped-decorator]
def _weighted_sum(_: Any, values: Any, into: Any, sources: Any, weights: Any, bias: Any) -> Any:
    """`values[into] = bias + sum(weights[k] * values[sources[k]])`, with the sums in registers.

    Written as vector instructions, as the compiler keeps the sums of a plain loop in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f64"
        )
        values, sources, weights = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 3)
        )
        rows = builder.bitcast(values.data, vector.as_pointer())

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        total = cgutils.alloca_once_value(builder, spread(arguments[4]))
        with cgutils.for_range(builder, weights.nitems) as loop:
            weight = spread(builder.load(builder.gep(weights.data, [loop.index])))
            source = builder.load(builder.gep(sources.data, [loop.index]))
            row = builder.load(builder.gep(rows, [source]), align=8)
            builder.store(builder.call(fused, [weight, row, builder.load(total)]), total)
        builder.store(builder.load(total), builder.gep(rows, [arguments[1]]), align=8)

    return types.void(values, into, sources, weights, bias), generate


@kernel
def _forward(
    starts: NDArray[np.int64],
    sources: NDArray[np.int32],
    weights: Floats,
    neurons: Floats,
    rows: Floats,
    out: Floats,
) -> None:
    n_inputs, n_outputs = rows.shape[1], out.shape[1]
    n_values = n_inputs + len(neurons)
    # Aligned to a cache line, or every vector load would touch two.
    memory = np.zeros(n_values * LANES + 8)
    skip = -(np.int64(memory.ctypes.data) // 8) % 8
    values = memory[skip : skip + n_values * LANES].reshape(n_values, LANES)
    missing = np.empty(LANES)
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(count):
            missing[lane] = 0.0
        for i in range(n_inputs):
            for lane in range(count):
                x = rows[first + lane, i]
                values[i, lane] = x
                missing[lane] += x - x  # NaN from a NaN or an infinity, else 0
        for n in range(len(neurons)):
            bias, divisor, kind, slope = neurons[n, 0], neurons[n, 1], neurons[n, 2], neurons[n, 3]
            at, terms = n_inputs + n, slice(starts[n], starts[n + 1])
            _weighted_sum(values, at, sources[terms], weights[terms], bias)
            if divisor != 1.0:
                for lane in range(LANES):
                    values[at, lane] /= divisor
            if kind == RELU:
                for lane in range(LANES):
                    values[at, lane] = 0.0 if values[at, lane] <= 0.0 else values[at, lane]
            elif kind == LEAKY_RELU:
                for lane in range(LANES):
                    values[at, lane] *= slope if values[at, lane] < 0.0 else 1.0
            elif kind == TANH:
                for lane in range(count):
                    values[at, lane] = math.tanh(values[at, lane])
            elif kind == SIGMOID:
                for lane in range(count):
                    values[at, lane] = 1.0 / (1.0 + math.exp(-values[at, lane]))
        for j in range(n_outputs):
            for lane in range(count):
                out[first + lane, j] = values[n_values - n_outputs + j, lane] + missing[lane]
