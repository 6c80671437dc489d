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

# A tile of GROUP neurons by LANES rows has enough sums to hide the latency of a multiply-add,
# and few enough to stay in registers.
GROUP = 4
LANES = 16
PRODUCTS_A_CALL = 1 << 30  # a fraction of a second, after which Python can notice Ctrl-C

ACTIVATIONS = get_args(Activation)
RELU, LEAKY_RELU, TANH, SIGMOID = map(ACTIVATIONS.index, ("relu", "leaky_relu", "tanh", "sigmoid"))
BIAS, DIVISOR, SLOPE = 0, GROUP, 2 * GROUP  # columns of a group's constants


class ForwardPass:
    """The layers as one list of groups of neurons, each with the values that it reads."""

    def __init__(self, n_inputs: int, layers: Sequence[Layer]) -> None:
        places = [np.arange(n_inputs)]  # of each value's neurons, in the kernel's memory
        starts, sources, weights, constants = [0], [], [], []
        kinds: list[int] = []
        for layer in layers:
            read = np.concatenate([places[value] for value in layer.reads])
            places.append(n_inputs + GROUP * len(kinds) + np.arange(layer.width))
            divisor = np.ones(layer.width) if layer.divisor is None else layer.divisor
            for first in range(0, layer.width, GROUP):
                # A short last group repeats its last neuron.
                group = np.minimum(np.arange(first, first + GROUP), layer.width - 1)
                used = layer.weights[group].any(axis=0)
                starts.append(starts[-1] + used.sum())
                sources.append(read[used])
                weights.append(layer.weights[group].T[used])
                constants.append([*layer.bias[group], *divisor[group], layer.slope])
                kinds.append(ACTIVATIONS.index(layer.activation))
        self._tables = (
            np.array(starts),
            np.concatenate(sources),
            np.concatenate(weights, axis=None),
            np.array(constants),
            np.array(kinds),
            n_inputs,
            int(places[-1][0]),
        )
        self._rows_a_call = PRODUCTS_A_CALL // (GROUP * (starts[-1] + len(starts)))

    def __call__(self, x: Floats, row_step: int, input_step: int, out: Floats) -> None:
        """Fills the rows of `out`. Input i of a row is `x[row * row_step + i * input_step]`."""
        if len(out) <= self._rows_a_call:
            _forward(*self._tables, x, row_step, input_step, out)
            return
        for start in range(0, len(out), self._rows_a_call):
            self(x[start * row_step :], row_step, input_step, out[start:][: self._rows_a_call])


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_add(
    _: Any, values: Any, into: Any, sources: Any, weights: Any, start: Any, stop: Any
) -> Any:
    """`values[into + j] += weights[k * GROUP + j] * values[sources[k]]`, for k in start:stop.

    Written as vector instructions, as the compiler keeps the sums of a plain loop in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f64"
        )
        values, sources, weights = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data
            for i in (0, 2, 3)
        )
        values = builder.bitcast(values, vector.as_pointer())
        into, start, stop = arguments[1], arguments[4], arguments[5]

        def at(array: Any, index: Any, offset: int = 0) -> Any:
            return builder.gep(array, [builder.add(index, index.type(offset))])

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        sums = [
            cgutils.alloca_once_value(builder, builder.load(at(values, into, j), align=8))
            for j in range(GROUP)
        ]
        with cgutils.for_range(builder, stop, start) as loop:
            k = loop.index
            x = builder.load(at(values, builder.load(at(sources, k))), align=8)
            for j, total in enumerate(sums):
                weight = spread(builder.load(at(weights, builder.mul(k, k.type(GROUP)), j)))
                builder.store(builder.call(fused, [weight, x, builder.load(total)]), total)
        for j, total in enumerate(sums):
            builder.store(builder.load(total), at(values, into, j), align=8)

    return types.void(values, into, sources, weights, start, stop), generate


@kernel
def _forward(
    starts: NDArray[np.int64],
    sources: NDArray[np.int64],
    weights: Floats,
    constants: Floats,
    kinds: NDArray[np.int64],
    n_inputs: int,
    first_output: int,
    x: Floats,
    row_step: int,
    input_step: int,
    out: Floats,
) -> None:
    memory = np.zeros((n_inputs + GROUP * len(kinds)) * LANES + 8)
    values = memory[-(np.int64(memory.ctypes.data) // 8) % 8 :]  # aligned to a cache line
    missing = np.empty(LANES)
    for first in range(0, len(out), LANES):
        count = min(LANES, len(out) - first)
        for i in range(n_inputs):
            for lane in range(count):
                at = np.uintp((first + lane) * row_step + i * input_step)
                values[np.uintp(i * LANES + lane)] = x[at]
        missing.fill(0.0)
        for i in range(n_inputs):
            for lane in range(LANES):
                missing[lane] += 0.0 * values[np.uintp(i * LANES + lane)]  # NaN unless finite
        for group, kind in enumerate(kinds):
            into = n_inputs + GROUP * group
            tile = values[into * LANES :]
            for j in range(GROUP):
                bias = constants[group, BIAS + j]
                for lane in range(LANES):
                    tile[j * LANES + lane] = bias
            _multiply_add(values, into, sources, weights, starts[group], starts[group + 1])
            for j in range(GROUP):
                divisor = constants[group, DIVISOR + j]
                if divisor != 1.0:
                    for lane in range(LANES):
                        tile[j * LANES + lane] /= divisor
            if kind == RELU:
                for i in range(GROUP * LANES):
                    tile[i] = 0.0 if tile[i] <= 0.0 else tile[i]
            elif kind == LEAKY_RELU:
                slope = constants[group, SLOPE]
                for i in range(GROUP * LANES):
                    tile[i] *= slope if tile[i] < 0.0 else 1.0
            elif kind == TANH:
                for i in range(GROUP * LANES):
                    tile[i] = math.tanh(tile[i])
            elif kind == SIGMOID:
                for i in range(GROUP * LANES):
                    tile[i] = 1.0 / (1.0 + math.exp(-tile[i]))
        for j in range(out.shape[1]):
            for lane in range(count):
                out[first + lane, j] = values[(first_output + j) * LANES + lane] + missing[lane]
