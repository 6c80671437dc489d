"""Handlers turn an operation into primitives. Those here need no relaxation of their own."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from relu_bt.errors import InputError, finite
from relu_bt.relaxation import program

if TYPE_CHECKING:
    from relu_bt.relaxation.interpreter import Interpreter, Value

Operand: TypeAlias = "Value | float"


@dataclass(frozen=True)
class OpHandler:
    """Serves calls of `interp.<op>`. Pass instances as `handlers=` to add or replace operations."""

    op: str = ""
    overrides: tuple[type["OpHandler"], ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not self.op:  # a subclass that is no dataclass names it in a class attribute
            object.__setattr__(self, "op", type(self).op)
        if not isinstance(self.op, str) or not self.op:
            raise InputError(f"op must be a name such as 'relu', not {self.op!r}.")

    def condition(self, *args: Any, **kwargs: Any) -> bool:
        """Whether this handler applies to these operands."""
        return True

    def handle(self, interp: "Interpreter", *args: Any, **kwargs: Any) -> "Value":
        """The result, built with `interp.<op>` so that the other handlers apply to its parts."""
        raise NotImplementedError(f"{type(self).__name__} must define handle(interp, x).")

    def override_handler(self, other: "OpHandler | type[OpHandler]") -> Self:
        """A copy that takes precedence over handlers of `other`'s class when both apply."""
        twin = copy.copy(self)
        kind = other if isinstance(other, type) else type(other)
        object.__setattr__(twin, "overrides", (*self.overrides, kind))
        return twin


def handler_list(handlers: Iterable[OpHandler]) -> tuple[OpHandler, ...]:
    if not isinstance(handlers, Iterable):
        raise InputError(f"handlers must be a list of handlers, not {handlers!r}.")
    listed = tuple(handlers)
    for handler in listed:
        if not isinstance(handler, OpHandler):
            raise InputError(f"handlers must be instances of OpHandler, not {handler!r}.")
    return listed


@dataclass(frozen=True)
class Lowering(OpHandler):
    """An operation that a function writes in terms of others."""

    lower: Callable[..., "Value"] = field(kw_only=True)

    def handle(self, interp: "Interpreter", *args: Any, **kwargs: Any) -> "Value":
        return self.lower(interp, *args, **kwargs)


def _primitive(op: str, opcode: int) -> Lowering:
    return Lowering(op, lower=lambda interp, *operands: interp.elementwise(opcode, *operands))


def _max(interp: "Interpreter", x: Operand, y: Operand) -> "Value":
    # The ReLU keeps the dependence; the primitive keeps the range exact, also at infinity.
    return interp.elementwise(program.MAX, x, y, interp.add(y, interp.relu(interp.sub(x, y))))


def _min(interp: "Interpreter", x: Operand, y: Operand) -> "Value":
    return interp.neg(interp.max(interp.neg(x), interp.neg(y)))


def _abs(interp: "Interpreter", x: Operand) -> "Value":
    size = interp.max(x, interp.neg(x))
    return interp.elementwise(program.MAX, size, 0.0, size)


def _leaky_relu(interp: "Interpreter", x: Operand, slope: float = 0.01) -> "Value":
    pick = interp.max if finite("slope", slope) <= 1 else interp.min
    return pick(x, interp.mul(x, slope))


LOWERINGS = (
    _primitive("neg", program.NEG),
    _primitive("add", program.ADD),
    _primitive("mul", program.MUL),
    _primitive("step", program.STEP),
    Lowering("sub", lower=lambda interp, x, y: interp.add(x, interp.neg(y))),
    Lowering("div", lower=lambda interp, x, y: interp.mul(x, interp.reciprocal(y))),
    Lowering("max", lower=_max),
    Lowering("min", lower=_min),
    Lowering("abs", lower=_abs),
    Lowering("clip", lower=lambda interp, x, low, high: interp.min(interp.max(x, low), high)),
    Lowering("leaky_relu", lower=_leaky_relu),
)
