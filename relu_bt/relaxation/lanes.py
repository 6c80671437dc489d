"""Sixteen float64 values as one value in compiled code, with +, -, *, / and abs.

The engine's rows are a few dozen numbers long, too short for the compiler's own loop vectoriser to
pay. LLVM maps these vectors to whichever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vector(builder: Any, value: Any) -> Any:
    """A vector as it is, and a float in every lane."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, args)


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: build(
        builder, *(_vector(builder, arg) for arg in args)
    )


def _address(context: Any, builder: Any, signature: Any, args: Any, of: Any = _VECTOR) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, args[1:3])
    return builder.bitcast(pointer, of.as_pointer())


def _define(function: Any, instruction: str) -> None:
    operands = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    type_callable(function)(lambda context: lambda x, y: _lanes if (x, y) in operands else None)
    for pair in operands:
        lower_builtin(function, *pair)(_lanewise(lambda b, x, y: getattr(b, instruction)(x, y)))


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
type_callable(abs)(lambda context: lambda x: _lanes if x == _lanes else None)
lower_builtin(abs, _lanes)(_lanewise(lambda builder, x: _call(builder, "fabs", x)))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(definition)  # type: ignore[no-any-return]


@_intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES], unchecked."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _lanes(array, types.intp, types.intp), build


@_intrinsic
def load_one(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column], without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, ir.DoubleType()))

    return types.float64(array, types.intp, types.intp), build


@_intrinsic
def pick(_: Any, array: Any, row: Any, columns: Any) -> Any:
    """With x = array[row, columns] for a tuple of eight columns: -x, then x."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        picked = _VECTOR(ir.Undefined)
        for lane, column in enumerate(cgutils.unpack_tuple(builder, args[2])):
            address = _address(context, builder, signature, (*args[:2], column), ir.DoubleType())
            picked = builder.insert_element(picked, builder.load(address), _INDEX(lane))
        order = [*range(LANES // 2), *range(LANES, LANES + LANES // 2)]
        return builder.shuffle_vector(
            builder.fneg(picked), picked, ir.VectorType(_INDEX, LANES)(order)
        )

    return _lanes(array, types.intp, columns), build


@_intrinsic
def store(_: Any, array: Any, row: Any, column: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(_vector(builder, args[3]), _address(context, builder, signature, args), 8)

    return types.void(array, types.intp, types.intp, x), build


@_intrinsic
def spread(_: Any, x: Any) -> Any:
    return _lanes(types.float64), _lanewise(lambda builder, x: x)


@_intrinsic
def muladd(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, fused where the processor can."""
    return _lanes(x, y, z), _lanewise(lambda builder, *args: _call(builder, "fmuladd", *args))


@_intrinsic
def if_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where x < y, which no NaN is."""
    return _lanes(x, y, then, otherwise), _lanewise(
        lambda builder, x, y, a, b: builder.select(builder.fcmp_ordered("<", x, y), a, b)
    )


@_intrinsic
def greater(_: Any, x: Any, y: Any) -> Any:
    """The greater of the two; y if either is NaN."""
    return _lanes(x, y), _lanewise(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@_intrinsic
def lesser(_: Any, x: Any, y: Any) -> Any:
    """The lesser of the two; y if either is NaN."""
    return _lanes(x, y), _lanewise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@_intrinsic
def lanes_less(_: Any, x: Any, y: Any) -> Any:
    """An integer whose bit i says whether x < y in lane i."""

    def build(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(x, y), _lanewise(build)


@_intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """The bits of the first `count` lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one, every = args[0].type(1), args[0].type(LANES)
        shift = builder.select(builder.icmp_signed("<", args[0], every), args[0], every)
        return builder.sub(builder.shl(one, shift), one)

    return types.int64(types.int64), build


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), build


@_intrinsic
def call_python(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Calls the ctypes callback at `address` with two integers, and returns its integer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.int64(types.int64, types.int64, types.int64), build
