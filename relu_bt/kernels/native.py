"""Python functions with a twin in machine code, and calls through an address.

The Python body of each says what the machine code does, and runs under NUMBA_DISABLE_JIT=1.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from relu_bt.kernels.jit import Function, kernel_with

_by_address: WeakValueDictionary[int, Callable[..., Any]] = WeakValueDictionary()
_kept: list[object] = []  # machine code lives as long as its Python object
_PARAMETERS = inspect.Signature(
    [inspect.Parameter(f"x{i}", inspect.Parameter.POSITIONAL_ONLY, default=0) for i in range(16)]
)


def native(result: Any, build: Callable[..., Any]) -> Callable[[Function], Function]:
    """Kernels that call the function get `build(context, builder, signature, args)` in its place.

    `result` is a numba type, or a function from the arguments' types to one.
    """

    def typer(*args: Any) -> Any:
        args = tuple(map(types.unliteral, args))
        return (result if isinstance(result, types.Type) else result(*args))(*args)

    # numba wants the parameters by name, and takes as many as it needs.
    typer.pysig = _PARAMETERS  # type: ignore[attr-defined]

    def register(function: Function) -> Function:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(build)
        return function

    return register


# These two are for code that allocates nothing, and so does without reference counts.
entry = kernel_with(across_files=True, _nrt=False, no_cfunc_wrapper=True)


def subroutine(function: Function) -> Function:
    """A kernel that only an `entry` or another of its kind calls.

    It is compiled once for its types, where numba would compile it again for each constant given.
    """
    compiled: Any = kernel_with(
        across_files=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )(function)

    def result(*args: Any) -> Any:
        compiled.compile(args)
        return next(s.return_type for s in compiled.nopython_signatures if s.args == args)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(numba.typeof(compiled), signature)(builder, args)

    return native(result, build)(function)


def _call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.FunctionType(ir.DoubleType(), [arg.type for arg in args[1:]])
    return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])


@native(types.float64, _call)
def call(address: int, *args: float) -> float:
    """Calls a function that was not known when the caller was compiled."""
    return np.float64(_by_address[address](*args))


@cache
def address_of(function: Callable[..., Any]) -> int:
    """Compiles a function of floats, for `call`."""
    if numba.config.DISABLE_JIT:
        _by_address[id(function)] = function
        return id(function)
    count = function.__code__.co_argcount
    compiled: Any = kernel_with(no_cpython_wrapper=True)(function)
    result = compiled.get_compile_result(types.float64(*[types.float64] * count))
    address = int(types.CompileResultWAP(result).address)
    _by_address[address] = pointer = ctypes.CFUNCTYPE(*[ctypes.c_double] * (1 + count))(address)
    _kept.append((compiled, pointer))
    return address


def callback(function: Callable[[int, int], float]) -> tuple[int, object]:
    """An address at which `call` reaches Python with two integers, while the object is kept."""
    pointer = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64)(function)
    address = ctypes.c_ssize_t.from_buffer(pointer).value
    _by_address[address] = pointer
    return address, pointer
