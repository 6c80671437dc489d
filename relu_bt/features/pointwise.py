"""Operations on one bar at a time. A missing input gives a missing output."""

import inspect
import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from relu_bt.features.future import E, Future, size
from relu_bt.features.graph import Operation
from relu_bt.features.spans import Gap, Span, kind_of
from relu_bt.kernels.curves import CURVES, curve_value
from relu_bt.kernels.jit import Floats, kernel
from relu_bt.relaxation.program import MAX

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value


class Pointwise(Operation):
    """Monotone in each input on either side of 0, so a few calls of `run` show all it can do."""

    def span(self, *inputs: Span) -> Span:
        return _probe(self, inputs)[0]

    def gaps(self, *inputs: Span) -> list[Gap]:
        return _probe(self, inputs)[1]


@lru_cache(maxsize=4096)
def _probe(op: Pointwise, inputs: tuple[Span, ...]) -> tuple[Span, list[Gap]]:
    cases = list(product(*(span.landmarks() for span in inputs)))
    out = np.empty(len(cases))
    with np.errstate(all="ignore"):  # as plain Python, so that nothing need be compiled
        inspect.unwrap(op.run)(op.new_state(), *np.array(cases).T, out)
    missing = np.isnan(out)
    gaps = {tuple(enumerate(map(kind_of, cases[i]))) for i in np.flatnonzero(missing)}
    return Span.around(out[~missing].tolist()), sorted(gaps)


@dataclass(frozen=True)
class Constant(Pointwise, name="constant", form="{op.text}", arity=0):
    value: float

    @property
    def text(self) -> str:
        return "missing" if np.isnan(self.value) else f"{self.value:.12g}"

    def new_state(self) -> Floats:
        return np.array([self.value], dtype=np.float64)

    @staticmethod
    @kernel
    def run(state: Floats, out: Floats) -> None:
        out.fill(state[0])

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.constant(self.value)


class Add(Pointwise, name="add", form="({0} + {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] + b[i]


class Subtract(Pointwise, name="sub", form="({0} - {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] - b[i]


class Multiply(Pointwise, name="mul", form="({0} * {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] * b[i]


class Divide(Pointwise, name="div", form="({0} / {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            # Adding 0 turns -0 into 0, so that an infinity takes the numerator's sign.
            out[i] = a[i] / (b[i] + 0.0)

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        a, b = (future.at(x, bar) for x in inputs)
        growth = future.growth(a, b)
        return a / b if growth is None else future.rounded(growth, 1)


class Percent(Pointwise, name="percent", form="percent({0}, {1})", arity=2):
    """100 * |a| / (|a| + |b|). Naming each once keeps its bounds tight, and within 0 to 100."""

    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = 100 / (1 + abs(b[i] / a[i]))

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        a, b = (future.at(x if future.span(x).least >= 0 else size(x), bar) for x in inputs)
        return future.constant(100) / (b / a + 1)


class Minimum(Pointwise, name="min", form="minimum({0}, {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] if a[i] < b[i] or math.isnan(a[i]) else b[i]


class Maximum(Pointwise, name="max", form="maximum({0}, {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = a[i] if a[i] > b[i] or math.isnan(a[i]) else b[i]


class Greater(Pointwise, name="greater", form="({0} > {1})", arity=2):
    @staticmethod
    @kernel
    def run(state: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = 1.0 if a[i] > b[i] else 0.0 if a[i] <= b[i] else np.nan

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.step(interp.sub(*inputs))


class Where(Pointwise, name="where", form="where({0}, {1}, {2})", arity=3):
    """The branch that is not taken may be missing."""

    @staticmethod
    @kernel
    def run(state: Floats, condition: Floats, a: Floats, b: Floats, out: Floats) -> None:
        for i in range(out.size):
            then, otherwise = a[i], b[i]  # to read only one would take slow, masked loads
            out[i] = then if condition[i] > 0 else otherwise if condition[i] <= 0 else np.nan

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        condition, a, b = inputs
        taken = interp.step(condition)
        return interp.add(interp.mul(taken, a), interp.mul(interp.sub(1.0, taken), b))


class Negate(Pointwise, name="neg", form="(-{0})"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = -x[i]


class Relu(Pointwise, name="relu"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = 0.0 if x[i] <= 0 else x[i]

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        x = future.at(inputs[0], bar)
        match x.op, x.inputs:
            case Negate(), (gain,):
                return future.apply(NegativePart(), gain)
            case Subtract(), (target, gain) if isinstance(target.op, Constant):
                return future.apply(NegativePart(), gain - target)
        return future.apply(self, x)


class NegativePart(Pointwise, name="negative_part", listed=False):
    """relu(-x) as relu(x) - x, so that a gain and a loss share one relaxation and can cancel."""

    @staticmethod
    def run(state: Floats, x: Floats, out: Floats) -> None:
        np.maximum(-x, 0.0, out=out)

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        (x,) = inputs
        # MAX takes its range from two operands, and its form from an equal third.
        return interp.elementwise(MAX, interp.neg(x), 0.0, interp.sub(interp.relu(x), x))


@dataclass(frozen=True)
class LeakyRelu(Pointwise, name="leaky_relu", form="leaky_relu({0}, {op.slope:.12g})"):
    slope: float

    def new_state(self) -> Floats:
        return np.array([self.slope], dtype=np.float64)

    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        slope = state[0]
        for i in range(out.size):
            out[i] = x[i] if x[i] > 0 else slope * x[i] + 0.0

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.leaky_relu(inputs[0], self.slope)


class Absolute(Pointwise, name="abs"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = abs(x[i])


class Curved(Pointwise):
    """The row of its name in kernels.curves."""

    def new_state(self) -> Floats:
        return np.array([CURVES[self.name].code], dtype=np.float64)

    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = curve_value(int(state[0]), x[i])

    def span(self, *inputs: Span) -> Span:
        curve = CURVES[self.name]
        if curve.turning_points:  # no few points show how low it gets around those
            return Span(*map(float, curve.range(*inputs[0])))
        return super().span(*inputs)


# These two have loops of their own, which vectorise and compile no other row.
_square, _sqrt = CURVES["square"].value, CURVES["sqrt"].value


class Square(Curved, name="square"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = _square(x[i])


class Sqrt(Curved, name="sqrt"):
    @staticmethod
    @kernel
    def run(state: Floats, x: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = _sqrt(x[i])

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.sqrt(interp.relu(*inputs))


class Log(Curved, name="log"):
    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        return interp.log(interp.abs(*inputs))


class Exp(Curved, name="exp"): ...


class Tanh(Curved, name="tanh"): ...


class Sigmoid(Curved, name="sigmoid"): ...


class Softplus(Curved, name="softplus"): ...


class Gelu(Curved, name="gelu"): ...


class Silu(Curved, name="silu"): ...
