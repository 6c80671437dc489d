"""Lends out workspaces, and lets the compiled engine call a user's handler in Python."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import numpy as np

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.legendre import LegendreHandler
from relu_bt.relaxation.program import Program
from relu_bt.relaxation.rounding import FUNCTION_ERROR, TINY, UNIT
from relu_bt.relaxation.workspace import Work, workspace

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)

# Touching fresh memory would cost more than a small search does.
_idle: WeakKeyDictionary[Program, list[Work]] = WeakKeyDictionary()


@contextmanager
def borrowed_workspace(program: Program) -> Iterator[tuple[Work, Callable[[], None]]]:
    """A workspace for this thread alone, and a function that raises what a handler has raised."""
    idle = _idle.setdefault(program, [])
    try:
        work = idle.pop()
    except IndexError:
        work = workspace(program)
    errors: list[BaseException] = []

    def serve(step: int, at_point: int) -> int:
        try:
            _, size, out, a, _, handler, _ = program.code.instructions[step]
            x, y = work.slots[:, a : a + size], work.slots[:, out : out + size]
            with np.errstate(all="ignore"):
                if at_point:
                    y[w.VALUE] = program.custom[handler].fn(x[w.VALUE].copy())
                else:
                    _line(program.custom[handler], x[w.LOW], x[w.HIGH], y)
        except BaseException as error:  # it cannot pass through compiled code
            errors.append(error)
        return 0

    def check() -> None:
        if errors:
            raise errors[0]

    callback = _Callback(serve)
    work.counts[w.CALLBACK] = ctypes.c_ssize_t.from_buffer(callback).value
    yield work, check
    idle.append(work)


def _line(handler: LegendreHandler, low: Floats, high: Floats, y: Floats) -> None:
    """The linear part of the handler's polynomial, with the range of what it leaves."""
    centre = low / 2 + high / 2
    half = np.maximum(high - centre, centre - low) * (1 + 4 * UNIT)
    slope = handler.legendre_coeffs(centre, half)[1] / half
    slope = np.where(np.isfinite(slope), slope, 0.0)
    rises = np.array([np.zeros_like(half), slope * half])
    # One call bounds fn itself, and fn less the line.
    (least, below), (most, above) = handler.approx_lbub([np.zeros_like(rises), rises], centre, half)
    size = np.maximum(np.abs(least), np.abs(most))
    error = 2 * FUNCTION_ERROR * (size + np.abs(slope) * (np.abs(centre) + half)) + TINY
    y[w.LOW], y[w.HIGH] = least - 2 * FUNCTION_ERROR * size, most + 2 * FUNCTION_ERROR * size
    y[w.SLOPE_A], y[w.SLOPE_B] = slope, 0.0
    y[w.OFFSET], y[w.NOISE] = below / 2 + above / 2 - slope * centre, above / 2 - below / 2 + error
