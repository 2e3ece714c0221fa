"""The loop IR: what a schedule lowers to, and what is printed, traced and compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, assert_never

from ynncore.ir import algebra, build
from ynncore.ir.expr import Dim, Expr, Read, Reducer, Var
from ynncore.ir.stage import Array

LoopKind: TypeAlias = Literal["serial", "parallel", "vector", "unrolled"]
Scope: TypeAlias = Literal["argument", "padded", "scratch", "register"]

MOST_CLAMPED_ROWS = 8
"""The copies that an unrolled loop of varying extent may have. Each needs an address register of its own."""


@dataclass(frozen=True, eq=False, repr=False)
class Buffer(Array):
    """Row-major memory. A "padded" argument may be read a whole vector at a time, even at its end."""

    scope: Scope

    @property
    def size_bytes(self) -> Dim:
        return build.product((*self.shape, self.dtype.bytes))


@dataclass(frozen=True, eq=False, repr=False)
class LoopCounter(Var):
    """A loop's variable. It never equals a stage's axis, even one of the same name and extent."""


def flat_index(element: Read) -> Expr:
    """How many elements from the start of its buffer an element lies."""
    notes = vars(element)
    if "flat" not in notes:
        shape = tuple(map(build.const, element.source.shape))
        notes["flat"] = algebra.polynomial(((i, *shape[d + 1 :]), 1) for d, i in enumerate(element.indices))
    flat: Expr = notes["flat"]
    return flat


@dataclass(frozen=True)
class For:
    """`variable` counts from 0 to its extent. A vector loop masks the lanes beyond that.

    An unrolled loop whose extent is not constant has `lanes` copies of its body.
    """

    variable: Var
    kind: LoopKind
    body: Block
    lanes: int = 1
    is_entered: bool = False
    """Whether the extent is known to be 1 or more wherever the loop is reached."""


@dataclass(frozen=True)
class If:
    """A branch that is seldom taken has a `summary`, which outlines show in its place."""

    condition: Expr
    body: Block
    summary: str = ""


@dataclass(frozen=True)
class Let:
    """Names a value for the rest of the block."""

    variable: Var
    value: Expr


@dataclass(frozen=True)
class Allocate:
    """Provides a buffer, with undefined contents, for the rest of the block."""

    buffer: Buffer


@dataclass(frozen=True)
class Store:
    element: Read
    value: Expr


@dataclass(frozen=True)
class Accumulate:
    """elements = reducer(elements, values), with every component computed from the old state.

    `is_partial` marks one result per vector lane, all of which are joined later.
    """

    elements: tuple[Read, ...]
    reducer: Reducer
    values: tuple[Expr, ...]
    is_partial: bool = False


@dataclass(frozen=True)
class Prefetch:
    """A hint that an element, which need not exist, will be read soon."""

    element: Read


@dataclass(frozen=True)
class Produce:
    """Marks the work of one stage: the kernel's `stage`th, counting from its root."""

    stage: int
    body: Block


Statement: TypeAlias = For | If | Let | Allocate | Store | Accumulate | Prefetch | Produce
Block: TypeAlias = tuple[Statement, ...]


def statements_in(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, For | If | Produce):
            yield from statements_in(statement.body)


def elements_written(statement: Statement) -> Sequence[Read]:
    if isinstance(statement, Store):
        return (statement.element,)
    return statement.elements if isinstance(statement, Accumulate) else ()


def expressions_of(statement: Statement) -> Sequence[Expr]:
    """The expressions that a statement holds itself, those of its body aside."""
    match statement:
        case For(variable):
            return variable, build.const(variable.size)
        case If(condition):
            return (condition,)
        case Let(variable, value):
            return variable, value
        case Allocate(buffer):
            return (build.const(buffer.size_bytes),)
        case Store(element, value):
            return element, value
        case Accumulate(elements, reducer, values):
            return *elements, *values, *reducer.results, *reducer.identities
        case Prefetch(element):
            return (element,)
        case Produce():
            return ()
        case _:
            assert_never(statement)
