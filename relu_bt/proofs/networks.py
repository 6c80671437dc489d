"""Proved ranges of a network over boxes of inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relu_bt.errors import InputError, finite
from relu_bt.kernels.jit import Floats
from relu_bt.models.network import Network
from relu_bt.relaxation.handlers import OpHandler, handler_list
from relu_bt.relaxation.interpreter import Interpreter, Value
from relu_bt.relaxation.legendre import LegendreHandler
from relu_bt.relaxation.polynomials import AdamConfig, Minimax
from relu_bt.relaxation.program import Program
from relu_bt.relaxation.relu import LegendreRelu
from relu_bt.relaxation.search import DEFAULT_BUDGET, Search, enclose, search

# The handlers pass through here on their way to `rb.risk`.
__all__ = [
    "AdamConfig",
    "Bound",
    "LayerRange",
    "LegendreHandler",
    "LegendreRelu",
    "Minimax",
    "OpHandler",
    "Verdict",
    "bound",
    "is_above",
    "layer_ranges",
]

_programs: WeakKeyDictionary[Network, dict[int, Program]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """`lower` and `upper` are proved. `attained` is the (least, greatest) value really reached,
    at the two inputs `attained_at`.

    `converged` says that upper - lower <= (1 + tolerance) * the attained width, up to rounding.
    `boxes` counts the enclosures made. `reason` says why a bound is infinite.

    For one box and one output these are plain numbers. Otherwise they are arrays, with the axes of
    the boxes and then, if there are several, one for the outputs.
    """

    lower: Any
    upper: Any
    attained: tuple[Any, Any]
    attained_at: tuple[Floats, Floats]
    converged: Any
    boxes: Any
    reason: str | None = None

    @classmethod
    def of(cls, found: Search) -> Self:
        """The public form of a search's result."""
        shape = found.lower.shape[:-1] if found.lower.shape[-1] == 1 else found.lower.shape

        def plain(values: NDArray[Any]) -> Any:
            return values.reshape(shape) if shape else values.item()

        points = found.attained_at.reshape(*shape, *found.attained_at.shape[-2:])
        return cls(
            plain(found.lower),
            plain(found.upper),
            (plain(found.attained[..., 0]), plain(found.attained[..., 1])),
            (points[..., 0, :], points[..., 1, :]),
            plain(found.converged),
            plain(found.boxes),
            found.reason,
        )

    def __repr__(self) -> str:
        if np.ndim(self.lower):
            ranges = f"{np.size(self.lower):,} ranges of shape {np.shape(self.lower)}"
            state = f"{np.sum(self.converged):,} converged"
        else:
            least, greatest = self.attained
            ranges = f"proved [{self.lower:.6g}, {self.upper:.6g}], "
            ranges += f"attained [{least:.6g}, {greatest:.6g}]"
            state = "converged" if self.converged else "not converged"
        why = f"; {self.reason}" if self.reason else ""
        return f"Bound({ranges}, {state}, boxes={np.sum(self.boxes):,}{why})"


@dataclass(frozen=True, eq=False)
class Verdict:
    """`answer` is "proved", "refuted" or "unknown". `lower` is a proved bound, and `least` is the
    least value seen, at the input `least_at`: the counterexample when refuted.

    With many boxes or outputs the fields are arrays, as in a `Bound`.
    """

    answer: Literal["proved", "refuted", "unknown"] | NDArray[np.str_]
    lower: Any
    least: Any
    least_at: Floats
    boxes: Any

    def __bool__(self) -> bool:
        """True only if everything asked is proved."""
        return bool(np.all(self.answer == "proved"))


@dataclass(frozen=True, eq=False, repr=False)
class LayerRange:
    """Proved ranges of one layer's neurons before their activation."""

    lower: Floats
    upper: Floats

    @property
    def dead(self) -> NDArray[np.bool_]:
        """The neurons that are proved never to be positive in the box."""
        return self.upper <= 0

    @property
    def active(self) -> NDArray[np.bool_]:
        """The others that are proved never to be negative in the box."""
        return (self.lower >= 0) & ~self.dead

    def __repr__(self) -> str:
        dead, active = self.dead.sum(), self.active.sum()
        undecided = self.lower.size - dead - active
        return f"LayerRange({dead:,} dead, {active:,} active, {undecided:,} may switch)"


def bound(
    net: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    order: int = 2,
    tolerance: float | None = 0.01,
    seconds: float | None = None,
    *,
    budget: int | None = None,
    handlers: Iterable[OpHandler] = (),
    threads: int | None = None,
) -> Bound:
    """The range of `net` over lower <= x <= upper: one row of limits, or a row for each box.

    The box is split until the proof is within `tolerance` of values really attained; None makes
    one pass. `budget` limits the enclosures for each box and output: 50,000 by default, and fewer
    for a large network. `seconds`, for the whole call, replaces it. Out of budget the bound is
    wider, never wrong. Boxes share `threads`, by default one for each core.
    """
    program = _program(net, order, handlers)
    return Bound.of(
        search(program, lower, upper, tolerance, budget=budget, seconds=seconds, threads=threads)
    )


def is_above(
    net: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    threshold: float = 0.0,
    order: int = 2,
    seconds: float | None = None,
    *,
    budget: int | None = None,
    handlers: Iterable[OpHandler] = (),
    threads: int | None = None,
) -> Verdict:
    """Is net(x) > threshold everywhere in the box? Stops as soon as that is answered."""
    program, threshold = _program(net, order, handlers), finite("threshold", threshold)
    found = Bound.of(
        search(
            program,
            lower,
            upper,
            threshold=threshold,
            budget=budget,
            seconds=seconds,
            threads=threads,
        )
    )
    least = found.attained[0]
    answer = np.select(
        [found.lower > threshold, least <= threshold], ["proved", "refuted"], "unknown"
    )
    return Verdict(
        answer if answer.ndim else answer.item(),
        found.lower,
        least,
        found.attained_at[0],
        found.boxes,
    )


def layer_ranges(
    net: Network,
    lower: ArrayLike,
    upper: ArrayLike,
    order: int = 2,
    tolerance: float | None = None,
    *,
    budget: int = DEFAULT_BUDGET // 50,
    handlers: Iterable[OpHandler] = (),
    threads: int | None = None,
) -> list[LayerRange]:
    """The range of every neuron, a layer at a time; the output layer is last.

    One pass serves them all. With a `tolerance`, each neuron gets a search of its own.
    """
    interp, x = _start(net, order, handlers)
    layers = net.enclose_layers(interp, x)
    program = interp.program(interp.concat(layers))
    if tolerance is None:
        low, high = enclose(program, lower, upper, threads=threads)
    else:
        found = search(program, lower, upper, tolerance, budget=budget, threads=threads)
        low, high = found.lower, found.upper
    ends = np.cumsum([len(layer) for layer in layers[:-1]], dtype=int)
    return list(map(LayerRange, np.split(low, ends, axis=-1), np.split(high, ends, axis=-1)))


def _start(net: Network, order: int, handlers: Iterable[OpHandler]) -> tuple[Interpreter, Value]:
    if not isinstance(net, Network):
        raise InputError(
            f"Expected an rb.Network, not {type(net).__name__}. Convert a model with "
            "rb.Network.from_sklearn, from_torch or load; bound a feature with bound_prices."
        )
    interp = Interpreter(order, handlers)
    return interp, interp.inputs(net.n_inputs)


def _program(net: Network, order: int, handlers: Iterable[OpHandler]) -> Program:
    """Kept for as long as the network is, unless there are handlers: those could change."""
    handlers = handler_list(handlers)
    interp, x = _start(net, order, handlers)
    kept = {} if handlers else _programs.setdefault(net, {})
    if order not in kept:
        kept[order] = interp.program(net.enclose(interp, x))
    return kept[order]
