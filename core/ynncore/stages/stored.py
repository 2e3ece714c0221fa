"""Stages that are stored, with the inlined ones substituted into them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from ynncore.graph.node import Node
from ynncore.ir import algebra, build
from ynncore.ir.expr import (
    Apply,
    Const,
    Dim,
    Expr,
    Guard,
    Op,
    Previous,
    Read,
    Reduce,
    Reducer,
    Select,
    Symbol,
    Var,
)
from ynncore.ir.stage import Array
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import walk
from ynncore.ir.types import INDEX
from ynncore.ir.write import Write

_MOST_CASES = 8
MOST_INTERLEAVED = 4
"""Vectors that can be stored as one, with their lanes in turn."""


@dataclass(frozen=True)
class StageRead:
    """A read, the reduction axes around it, and whether a guard stands over it."""

    read: Read
    within: tuple[Var, ...]
    guarded: bool
    depth: int


def accesses_in(
    body: Expr, within: tuple[Var, ...] = (), guarded: bool = False, depth: int = 0
) -> Iterator[StageRead]:
    seen = set()
    pending = [(body, within, guarded, depth)]
    while pending:
        expr, axes, lazy, level = pending.pop()
        if not expr.reads or (expr, axes, lazy) in seen:
            continue
        seen.add((expr, axes, lazy))
        if isinstance(expr, Read):
            yield StageRead(expr, axes, lazy, level)
        inner = axes + expr.axes if isinstance(expr, Reduce) else axes
        pending.extend(
            (child, inner, lazy or isinstance(expr, Guard), level + 1) for child in expr.children[::-1]
        )


@dataclass(frozen=True)
class Fallback:
    """A slower body for the same values, to use where `condition` holds. `summary` says so in words."""

    condition: Expr
    body: Expr
    summary: str


@dataclass(frozen=True, eq=False)
class Stored:
    """Computes `array`. Its body reads only inputs, constants and other stored arrays.

    `inlined` names the stages inside it, and `nodes` are the authored operators that they came from.
    A pinned stage is stored in the order of its axes. `word` counts the neighbouring narrow integers that
    each step of its sums multiplies at once.
    """

    array: Array
    axes: tuple[Var, ...]
    body: Expr
    nodes: tuple[Node, ...]
    inlined: tuple[str, ...] = ()
    fallback: Fallback | None = None
    is_pinned: bool = False
    word: int = 1
    operands: tuple[Array, ...] = ()
    """For a stage that a Python function fills, that function's arguments. Its body means nothing."""

    @property
    def name(self) -> str:
        return self.array.name

    @property
    def bodies(self) -> tuple[Expr, ...]:
        """Every expression that it may compute."""
        if self.fallback is None:
            return (self.body,)
        return self.body, self.fallback.condition, self.fallback.body

    @cached_property
    def parts(self) -> tuple[Expr, ...]:
        """Every distinct node of the body."""
        return tuple(walk(self.body))

    @cached_property
    def accesses(self) -> tuple[StageRead, ...]:
        return tuple(accesses_in(self.body))

    @cached_property
    def sources(self) -> tuple[Array, ...]:
        return tuple(self.reads_of)

    @cached_property
    def reads_of(self) -> dict[Array, list[Read]]:
        reads: dict[Array, list[Read]] = {operand: [] for operand in self.operands}
        for access in chain(self.accesses, *map(accesses_in, self.bodies[1:])):
            reads.setdefault(access.read.source, []).append(access.read)
        return reads

    @cached_property
    def reductions(self) -> tuple[Reduce, ...]:
        return tuple(expr for expr in self.parts if isinstance(expr, Reduce))

    @cached_property
    def accumulators(self) -> int:
        """The most totals that one element has under way: reductions over the same axes share a loop.

        A reduction inside another is under way at the same time as that one.
        """
        totals: dict[tuple[Reducer, tuple[Var, ...]], set[tuple[Expr, ...]]] = {}
        for reduction in self.reductions:
            totals.setdefault((reduction.reducer, reduction.axes), set()).add(reduction.sources)
        is_nested = any(isinstance(part, Reduce) for each in self.reductions for part in walk(*each.sources))
        side_by_side = max((sum(map(len, sources)) for sources in totals.values()), default=1)
        return side_by_side + 1 if is_nested else side_by_side

    @cached_property
    def item_axes(self) -> frozenset[str]:
        """The axes whose size is 1, a symbol or a product of symbols, and which no window moves along."""
        windows = [
            index.free
            for access in self.accesses
            for index in access.read.indices
            if not index.free.isdisjoint(access.within)
        ]
        return frozenset(
            axis.name
            for axis in self.axes
            if _counts_items(axis.size) and not any(axis in window for window in windows)
        )

    @cached_property
    def reduction_axes(self) -> tuple[Var, ...]:
        return tuple(dict.fromkeys(axis for reduction in self.reductions for axis in reduction.axes))

    @cached_property
    def cases(self) -> tuple[Var, ...]:
        """Short axes that choose between formulas. Unrolling them removes the choice."""
        tested = set()
        for node in self.parts:
            match node:
                case Select(Apply(Op.EQ, (Var(extent=Const(count)) as axis, Const()))) if (
                    count <= _MOST_CASES
                ):
                    tested.add(axis)
        return tuple(axis for axis in self.axes if axis in tested)[-2:]

    @cached_property
    def scan_axis(self) -> Var | None:
        """The axis whose steps must keep their order: a scan's, or the one along which writes may collide."""
        if isinstance(self.array, Write):
            return None if self.array.ordered is None else self.axes[self.array.ordered]
        return next((expr.axis for expr in self.parts if isinstance(expr, Previous)), None)

    @cached_property
    def mixed_axes(self) -> tuple[Var, ...]:
        """The axes along which a scan reads other elements of its last step than the one that it is at."""
        others = [axis for axis in self.axes if axis is not self.scan_axis]
        steps = (zip(others, e.at, strict=False) for e in self.parts if isinstance(e, Previous))
        return tuple(
            dict.fromkeys(a for step in steps for a, index in step if a is not index and a.size != 1)
        )

    @cached_property
    def border(self) -> Box | None:
        """If the stage is padded, the box outside which it is only filled."""
        return border_of(self.body)

    @cached_property
    def interior(self) -> dict[Var, Dim]:
        """Each axis's extent, less any border that is only filled."""
        extents = {axis: axis.size for axis in self.axes}
        for axis, (start, stop) in (self.border or {}).items():
            end = build.const(axis.size if stop is None else stop)
            extents[axis] = build.dim(end if start is None else end - start)
        return extents


def _counts_items(size: Dim) -> bool:
    match list(algebra.terms_of(build.const(size)).items()):
        case [(factors, 1)]:
            return all(isinstance(factor, Symbol) for factor in factors)
    return False


Box = dict[Var, tuple[Dim | None, Dim | None]]


def guarded_box(body: Expr) -> Box | None:
    """If the body has one formula inside a box and another outside, that box."""
    return _box_of(body.condition) if isinstance(body, Guard) else None


def border_of(body: Expr) -> Box | None:
    """If the body is padding, with one value everywhere outside a box, that box."""
    return guarded_box(body) if isinstance(body, Guard) and not body.otherwise.free else None


def _box_of(condition: Expr) -> Box | None:
    """The (start, stop) of each axis, if the condition says nothing but that axes lie in ranges."""
    box: Box = {}
    pending = [condition]
    while pending:
        match pending.pop():
            case Apply(Op.AND, operands):
                pending.extend(operands)
            case Apply(Op.LT | Op.LE as op, (left, right)) if left.dtype is INDEX:
                slack = right - left - 1 if op is Op.LT else right - left
                axes = [variable for variable in slack.free if isinstance(variable, Var)]
                line = algebra.linear_in(slack, axes[0]) if len(axes) == 1 else None
                if line is None or not is_size(line[1]) or not isinstance(line[0], Const):
                    return None
                start, stop = box.get(axes[0], (None, None))
                if line[0].value == 1 and start is None:
                    box[axes[0]] = (build.dim(-line[1]), stop)
                elif line[0].value == -1 and stop is None:
                    box[axes[0]] = (start, build.dim(line[1] + 1))
                else:
                    return None
            case _:
                return None
    return box
