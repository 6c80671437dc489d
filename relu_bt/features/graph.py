"""What an expression is made of: operations, and the nodes that apply them."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from relu_bt.errors import InputError
from relu_bt.features.future import E, Future
from relu_bt.features.spans import ANYTHING, Gap, Span
from relu_bt.kernels.jit import Floats, kernel

if TYPE_CHECKING:  # a feature that is never bounded does not load the engine
    from relu_bt.relaxation.interpreter import Interpreter, Value

MAX_DEPTH = 1_000
LONGEST_TEXT = 400

OPERATIONS: dict[str, type["Operation"]] = {}
_NO_STATE, _NO_COLUMNS = np.empty(0), frozenset[str]()
N = TypeVar("N", bound="Node")


@dataclass(frozen=True)
class Operation:
    """One step of an expression. A subclass's dataclass fields are its parameters."""

    name: ClassVar[str]
    form: ClassVar[str]  # how it is written: {0}, {1} are its inputs and {op} is itself
    arity: ClassVar[int | None]  # None for any number of inputs

    # run(state, *inputs, out) fills `out` for any number of bars, resuming from `state`.
    run: ClassVar[Callable[..., None]]
    # Restoring this many slots at the start of the state takes a forming bar back: see
    # kernels.windows. An operation with none remembers nothing from bar to bar.
    registers: ClassVar[int] = 0
    across_assets: ClassVar[bool] = False  # see features.cross_section
    likes_long_runs: ClassVar[bool] = False  # see kernels.passes
    skips_infinities: ClassVar[bool] = False  # as if missing, so it can read a raw column

    def __init_subclass__(
        cls, name: str = "", form: str = "", arity: int | None = 1, listed: bool = True
    ) -> None:
        """Only an operation that is `listed` can be stored in a file."""
        if name:
            cls.name, cls.form, cls.arity = name, form or f"{name}({{0}})", arity
            if listed:
                OPERATIONS[name] = cls

    @property
    def delay(self) -> int:
        """How many bars pass between its first input and its first output."""
        return 0

    @property
    def inner(self) -> tuple[Any, ...]:
        """Features that it reads by itself, not as inputs."""
        return ()

    @property
    def bar_seconds(self) -> float | None:
        """The length of the bars that it was made for, as a model is. None for any."""
        return None

    def identity(self) -> bytes:
        """Equal for operations that compute the same thing."""
        return f"{self.name}{self.__dict__}".encode()

    def new_state(self) -> Floats:
        return np.full(self.registers, np.nan) if self.registers else _NO_STATE

    # For bounds. An operation that reads earlier bars defines `unroll`; the rest is for the others.

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        """Its value on a coming bar, written with operations that read no earlier bars."""
        return future.apply(self, *(future.at(x, bar) for x in inputs))

    def span(self, *inputs: Span) -> Span:
        """What it can give for inputs that are not missing."""
        return ANYTHING

    def gaps(self, *inputs: Span) -> list[Gap]:
        """Where it is missing although no input is: by default, where one is infinite."""
        return [((i, end),) for i, span in enumerate(inputs) for end in span if abs(end) == np.inf]

    def enclose(self, interp: "Interpreter", *inputs: "Value") -> "Value":
        """The operation on one bar, for the engine: by default, the handler of its name.

        In its gaps it must give some number, any number: the engine proves nothing about a point
        at which a root or logarithm has no value, even if that value is then passed over.
        """
        lowered: Value = getattr(interp, self.name)(*inputs)
        return lowered


@dataclass(frozen=True)
class Column(Operation, name="column", form="{op.column}", arity=0):
    """A column of the bars, which the evaluator passes to `run`. An infinity in it is missing."""

    column: str

    def unroll(self, future: Future[E], bar: int, *inputs: E) -> E:
        return future.column(self.column, bar)

    @staticmethod
    @kernel
    def run(state: Floats, raw: Floats, out: Floats) -> None:
        for i in range(out.size):
            out[i] = raw[i] if abs(raw[i]) < np.inf else np.nan


class Node:
    """An operation and its inputs. Nodes that are written alike are equal and computed once."""

    __slots__ = ("across_assets", "columns", "depth", "inputs", "key", "op", "warmup")

    def __init__(self, op: Operation, *inputs: Self) -> None:
        if op.arity != len(inputs) and not (op.arity is None and inputs):
            raise InputError(f"{op.name} takes {op.arity or 'some'} inputs, not {len(inputs)}.")
        self.op = op
        self.inputs: tuple[Self, ...] = inputs
        # One loop, as a sweep builds millions of nodes.
        depth, warmup, across, parts = 0, 0, op.across_assets, op.identity()
        columns = frozenset([op.column]) if isinstance(op, Column) else _NO_COLUMNS
        for node in inputs:
            depth = node.depth if node.depth > depth else depth
            warmup = node.warmup if node.warmup > warmup else warmup
            columns = columns | node.columns if columns else node.columns
            across |= node.across_assets
            parts += node.key
        if depth >= MAX_DEPTH:
            raise InputError(f"An expression can be at most {MAX_DEPTH:,} operations deep.")
        self.depth: int = depth + 1
        self.warmup: int = op.delay + warmup  # bars before the first value, if none is missing
        self.columns: frozenset[str] = columns
        self.across_assets: bool = across
        self.key: bytes = blake2b(parts, digest_size=16).digest()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __repr__(self) -> str:
        texts: dict[Node, str] = {}
        for node in walk([self]):
            text = node.op.form.format(*(texts[each] for each in node.inputs), op=node.op)
            texts[node] = text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "..."
        return texts[self]

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle would recurse once for each level.
        return unflatten, (type(self), flatten(self))


def walk(roots: Iterable[N], leaves: Container[N] = ()) -> list[N]:
    """Each node under `roots` once, inputs first, without going below `leaves`."""
    ordered: dict[bytes, N] = {}  # by key, which hashes without a Python call
    path: list[N] = []
    unread = [iter(roots)]  # of the roots, and of the inputs of each node on the path
    while unread:
        for node in unread[-1]:
            if node.key in ordered:
                continue
            if node.inputs and not (leaves and node in leaves):
                path.append(node)
                unread.append(iter(node.inputs))
                break
            ordered[node.key] = node
        else:
            unread.pop()
            if path:
                node = path.pop()
                ordered[node.key] = node
    return list(ordered.values())


def flatten(root: Node) -> list[tuple[Operation, list[int]]]:
    """The steps of an expression, each with the positions of its inputs; the root is last."""
    position = {node: i for i, node in enumerate(walk([root]))}
    return [(node.op, [position[each] for each in node.inputs]) for node in position]


def unflatten(kind: type[N], steps: Iterable[tuple[Operation, list[int]]]) -> N:
    nodes: list[N] = []
    for op, inputs in steps:
        nodes.append(kind(op, *(nodes[i] for i in inputs)))
    return nodes[-1]
