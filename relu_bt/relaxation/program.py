"""A computation as a list of primitive instructions, in the arrays that the engine reads."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relu_bt.kernels.jit import Floats

if TYPE_CHECKING:
    from relu_bt.relaxation.legendre import LegendreHandler

Ints: TypeAlias = NDArray[np.int64]

# Every number of a computation has a slot. The inputs come first, and an instruction fills `size`
# slots from `out` on. Elementwise operands start at slots `a`, `b` and `c`; with one, b = a.
CONSTANT = 0  # row `b` of the weights
GATHER = 1  # the slots sources[a : a + size]
AFFINE = 2  # reads `c` slots from `a`; row `b` of the weights is the bias, then one each
NEG = 3
ADD = 4
MUL = 5
MAX = 6  # of `a` and `b`, where `c` holds the same value written with a ReLU
RELU = 7
STEP = 8
RECIPROCAL = 9
LOG = 10
EXP = 11
SQRT = 12
SQUARE = 13
TANH = 14
SIGMOID = 15
CUSTOM = 16  # the function of the user's handler number `c`

# Vector loops may run this many slots past the end of an instruction's own.
OVERRUN = 16


class Code(NamedTuple):
    instructions: Ints  # rows of (op, size, out, a, b, c, the first slot that is read later)
    sources: Ints
    weights: Floats
    outputs: Ints
    # One row for each of the evenly spaced kinks k in [-1, 1]: the coefficients of 1, t, t^2, ...
    # of a polynomial, then its greatest distance from relu(t - k) over [-1, 1].
    kinks: Floats
    gauss: Floats  # see polynomials.gauss_rule


@dataclass(frozen=True, eq=False)
class Program:
    """What `Interpreter.program` returns, for `evaluate`, `enclose` and `search`."""

    code: Code
    n_inputs: int
    n_slots: int
    n_relaxed: int  # how many slots hold a nonlinear function, and so may need a noise symbol
    custom: tuple["LegendreHandler", ...]

    @property
    def n_outputs(self) -> int:
        return len(self.code.outputs)

    @property
    def order(self) -> int:
        return int(self.code.kinks.shape[1]) - 2


def padded(rows: int, columns: int) -> Floats:
    """Zeros, with room to overrun. Each row starts a cache line, an odd number from the last."""
    stride = 8 * ((columns + OVERRUN + 7) // 8 | 1)
    memory = np.zeros(rows * stride + 8)
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + rows * stride].reshape(rows, stride)
