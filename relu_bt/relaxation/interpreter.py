"""Records a computation, operation by operation, as a `Program`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from relu_bt.errors import InputError, unknown, whole
from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program as ops
from relu_bt.relaxation.handlers import LOWERINGS, Operand, OpHandler, handler_list
from relu_bt.relaxation.legendre import MOST_ORDER, LegendreHandler
from relu_bt.relaxation.polynomials import gauss_rule
from relu_bt.relaxation.program import Code, Program, padded
from relu_bt.relaxation.relu import LegendreRelu
from relu_bt.relaxation.smooth import SMOOTH_HANDLERS

MOST_WEIGHT_CELLS = 2**27  # every row of a program's weights is as long as the longest


@dataclass(frozen=True)
class Value:
    """A vector of numbers in the computation. Indexing and slicing give vectors too."""

    slots: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, index: int | slice) -> "Value":
        return Value(self.slots[index] if isinstance(index, slice) else (self.slots[index],))


class Interpreter:
    """Builds a program from `inputs`, `constant`, `concat`, `affine` and the handlers' operations.

    Those are elementwise, on Values and floats, and a single number broadcasts: add, sub, mul, div,
    neg, relu, leaky_relu(x, slope), abs, min, max, clip(x, low, high), reciprocal, log, exp, sqrt,
    square, tanh, sigmoid and step (1 if x > 0, else 0). `handlers` add to them or replace them.
    """

    def __init__(self, order: int = 2, handlers: Iterable[OpHandler] = ()) -> None:
        order = whole("order", order, 1, MOST_ORDER)
        self._built_in, self._relu = _built_in(order), LegendreRelu(order=order)
        self._given = handler_list(handlers)
        self._instructions: list[tuple[int, ...]] = []
        self._sources: list[int] = []
        self._weights: list[Floats] = []
        self._custom: list[LegendreHandler] = []
        self._recorded: dict[object, Value] = {}
        self._n_inputs = self._n_slots = self._n_rows = 0

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op.startswith("_"):
            raise AttributeError(op)
        return partial(self.apply, op)

    def apply(self, op: str, *args: Any, **kwargs: Any) -> Value:
        """Calls the handler for `op`. One of the user's comes before a built-in one."""
        for handlers in (self._given, self._built_in):
            ready = [h for h in handlers if h.op == op and h.condition(*args, **kwargs)]
            if ready:
                return _foremost(ready).handle(self, *args, **kwargs)
        raise unknown("operation", op, {h.op for h in (*self._given, *self._built_in)})

    def inputs(self, count: int) -> Value:
        """The program's next `count` inputs. Declare them all before any operation."""
        if self._instructions:
            raise InputError("Declare all inputs before the first operation.")
        first = self._n_inputs
        self._n_inputs = self._n_slots = first + whole("the number of inputs", count, 0)
        return Value(tuple(range(first, self._n_inputs)))

    def constant(self, value: ArrayLike) -> Value:
        row = np.asarray(value, dtype=np.float64).reshape(1, -1)
        if np.isnan(row).any():
            raise InputError("A constant is NaN.")
        key = row.tobytes()
        if key not in self._recorded:
            self._recorded[key] = self._emit(ops.CONSTANT, row.size, (), 0, self._store(row))
        return self._recorded[key]

    def concat(self, values: Iterable[Operand]) -> Value:
        return Value(tuple(slot for value in values for slot in self._value(value).slots))

    def affine(self, x: Value, weights: ArrayLike, bias: ArrayLike = 0.0) -> Value:
        """`weights @ x + bias`, summed in any order. A zero weight ignores even an infinity."""
        matrix = np.atleast_2d(np.asarray(weights, dtype=np.float64))
        offset = np.asarray(bias, dtype=np.float64).ravel()
        if matrix.shape[1:] != (len(x),) or offset.size not in (1, len(matrix)):
            raise InputError(
                f"Weights of shape {matrix.shape} and {offset.size} biases do not fit "
                f"{len(x)} inputs."
            )
        rows = np.empty((1 + len(x), len(matrix)))
        rows[0], rows[1:] = offset, matrix.T
        if not np.isfinite(rows).all():
            raise InputError("Weights and biases must be finite.")
        a = self._in_a_row(x.slots) if len(x) else 0
        return self._emit(ops.AFFINE, len(matrix), (a,), a, self._store(rows), len(x))

    def elementwise(self, opcode: int, *operands: Operand) -> Value:
        """Records a primitive, for handlers. The same call twice gives the same value."""
        values = [self._value(operand) for operand in operands]
        sizes = {len(value) for value in values}
        if 0 in sizes:
            raise InputError("An operand is empty.")
        if len(sizes - {1}) > 1:
            raise InputError(f"Vectors of lengths {sorted(sizes)} cannot be combined.")
        size = max(sizes)
        starts = [self._in_a_row(value.slots * (size // len(value))) for value in values]
        if opcode == ops.MUL and starts[0] == starts[1]:
            opcode = ops.SQUARE
        return self._emit(opcode, size, starts, *(starts * 3)[:3])

    def rectify(self, x: Operand, handler: LegendreRelu) -> Value:
        """Records a ReLU. A program relaxes all of its ReLUs with one handler's polynomials."""
        if handler is not self._built_in[0]:
            self._relu = handler
        return self.elementwise(ops.RELU, x)

    def relax(self, x: Operand, handler: LegendreHandler) -> Value:
        """Records a function that the engine leaves to its handler, in Python."""
        slots = self._value(x).slots
        self._custom.append(handler)
        a = self._in_a_row(slots)
        return self._emit(ops.CUSTOM, len(slots), (a,), a, a, len(self._custom) - 1)

    def program(self, output: Operand) -> Program:
        outputs = np.array(self._value(output).slots, dtype=np.int64)
        instructions = np.array(self._instructions, dtype=np.int64).reshape(-1, 7)
        needed = outputs.min(initial=self._n_slots)
        for row in instructions[::-1]:  # from the oldest slot read here to the oldest read later
            needed, row[6] = min(needed, row[6]), needed
        sources = np.array(self._sources, dtype=np.int64)
        relaxed = sum(size for op, size, *_ in self._instructions if op == ops.MUL or op > ops.MAX)
        code = Code(
            instructions,
            sources,
            self._weight_table(),
            outputs,
            self._relu.kink_table(),
            gauss_rule(self._relu.order),
        )
        return Program(code, self._n_inputs, self._n_slots, relaxed, tuple(self._custom))

    def _weight_table(self) -> Floats:
        widest = max((rows.shape[1] for rows in self._weights), default=0)
        if self._n_rows * widest > MOST_WEIGHT_CELLS:
            raise InputError(
                f"The network is too large to bound: its layers' {self._n_rows:,} inputs times the "
                f"{widest:,} neurons of the widest exceed the limit of {MOST_WEIGHT_CELLS:,}."
            )
        table, first = padded(self._n_rows, widest), 0
        for rows in self._weights:
            table[first : first + len(rows), : rows.shape[1]] = rows
            first += len(rows)
        return table

    def _value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand)

    def _in_a_row(self, slots: tuple[int, ...]) -> int:
        """The first of consecutive slots that hold these values."""
        if slots == tuple(range(slots[0], slots[0] + len(slots))):
            return slots[0]
        if (ops.GATHER, slots) not in self._recorded:
            gathered = self._emit(ops.GATHER, len(slots), slots, self._list(slots))
            self._recorded[ops.GATHER, slots] = gathered
        return self._recorded[ops.GATHER, slots].slots[0]

    def _list(self, slots: Sequence[int]) -> int:
        self._sources.extend(slots)
        return len(self._sources) - len(slots)

    def _store(self, rows: Floats) -> int:
        self._weights.append(rows)
        self._n_rows += len(rows)
        return self._n_rows - len(rows)

    def _emit(
        self, op: int, size: int, reads: Sequence[int], a: int, b: int = 0, c: int = 0
    ) -> Value:
        key = (op, size, a, b, c)
        if key not in self._recorded:
            out = self._n_slots + (-self._n_slots % 8 if size >= 8 else 0)
            self._instructions.append((op, size, out, a, b, c, min(reads, default=out)))
            self._n_slots = out + size
            self._recorded[key] = Value(tuple(range(out, out + size)))
        return self._recorded[key]


@cache
def _built_in(order: int) -> tuple[OpHandler, ...]:
    return LegendreRelu(order=order), *(kind(order=order) for kind in SMOOTH_HANDLERS), *LOWERINGS


def _foremost(ready: list[OpHandler]) -> OpHandler:
    """The one handler that no other overrides."""
    first = [
        handler
        for handler in ready
        if not any(type(handler) in other.overrides for other in ready if other is not handler)
    ]
    if len(first) != 1:
        names = " and ".join(type(handler).__name__ for handler in ready)
        raise InputError(
            f"{names} all handle {ready[0].op!r}. Say which comes first with override_handler."
        )
    return first[0]
