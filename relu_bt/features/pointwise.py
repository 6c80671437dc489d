"""Operations on one bar at a time. A missing input gives a missing output."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from relu_bt.features.graph import Operation
from relu_bt.kernels.jit import Floats, kernel
from relu_bt.kernels.windows import REGISTERS

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value


@dataclass(frozen=True)
class Constant(Operation, name="constant", form="{op.value:.12g}", arity=0):
    value: float

    def new_state(self) -> Floats:
        return np.full(REGISTERS, self.value, dtype=np.float64)

    @staticmethod
    @kernel
    def run(state: Floats, out: Floats) -> None:
        out.fill(state[0])

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.constant(self.value)


class Add(Operation, name="add", form="({0} + {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] + b[i]


class Subtract(Operation, name="sub", form="({0} - {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] - b[i]


class Multiply(Operation, name="mul", form="({0} * {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] * b[i]


class Divide(Operation, name="div", form="({0} / {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            # Adding 0 turns -0 into 0, so that an infinity takes the numerator's sign.
            out[i] = a[i] / (b[i] + 0.0)


class Minimum(Operation, name="min", form="minimum({0}, {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] if a[i] < b[i] or math.isnan(a[i]) else b[i]


class Maximum(Operation, name="max", form="maximum({0}, {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] if a[i] > b[i] or math.isnan(a[i]) else b[i]


class Greater(Operation, name="greater", form="({0} > {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = 1.0 if a[i] > b[i] else 0.0 if a[i] <= b[i] else np.nan

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.step(interp.sub(*inputs))


class Where(Operation, name="where", form="where({0}, {1}, {2})", arity=3):
    """The branch that is not taken may be missing."""

    @staticmethod
    @kernel
    def run(state: Floats, condition: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] if condition[i] > 0 else b[i] if condition[i] <= 0 else np.nan

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        condition, a, b = inputs
        taken = interp.step(condition)
        return interp.add(interp.mul(taken, a), interp.mul(interp.sub(1.0, taken), b))


class Negate(Operation, name="neg", form="(-{0})"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = -x[i]


class Relu(Operation, name="relu"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = 0.0 if x[i] <= 0 else x[i]


@dataclass(frozen=True)
class LeakyRelu(Operation, name="leaky_relu", form="leaky_relu({0}, {op.slope:.12g})"):
    slope: float

    def new_state(self) -> Floats:
        return np.full(REGISTERS, self.slope, dtype=np.float64)

    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        slope = state[0]
        for i in range(out.size):
            out[i] = x[i] if x[i] > 0 else slope * x[i] + 0.0

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.leaky_relu(inputs[0], self.slope)


class Absolute(Operation, name="abs"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = abs(x[i])


class Square(Operation, name="square"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = x[i] * x[i]


class Sqrt(Operation, name="sqrt"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = np.sqrt(x[i])


class Log(Operation, name="log"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = np.log(x[i])


class Exp(Operation, name="exp"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = np.exp(x[i])


class Tanh(Operation, name="tanh"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = np.tanh(x[i])
