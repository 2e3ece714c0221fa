"""The state of lowering, part-way down a stage's loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from ynncore.graph.graph import Names
from ynncore.ir.expr import Const, Expr, Read, Reducer, Var
from ynncore.ir.loops import Block, If
from ynncore.ir.stage import Array
from ynncore.ir.traverse import replace_reads, substitute
from ynncore.lower.spans import Span
from ynncore.stages.plan import Loop, Plan
from ynncore.stages.stored import Fallback


@dataclass(frozen=True)
class Lanes:
    """`width` partial results, `count` to a vector. `place` stands for the one that `loops` have reached."""

    place: Var
    count: int
    width: int
    loops: tuple[Loop, ...]


@dataclass(frozen=True)
class Work:
    """`elements` get `values` (through `reducer`, if any) as `loops` take the axes over their `spans`.

    `locate` turns a read of an array into a read of the buffer that holds it. `counters` are the loops
    already open. `fallback` replaces the values where its condition holds. `clamped` names an unrolled
    loop that keeps its full height in a tail, where the spare rows repeat the last one.
    """

    loops: tuple[Loop, ...]
    spans: dict[Var, Span]
    elements: tuple[Read, ...]
    values: tuple[Expr, ...]
    locate: Callable[[Read], Read]
    reducer: Reducer | None = None
    counters: tuple[tuple[str, Expr], ...] = ()
    lane: Lanes | None = None
    fallback: Fallback | None = None
    clamped: str | None = None
    inside_tiles: tuple[Expr, ...] = ()
    """Conditions for the open parallel loops to be within their cropped tiles, not yet tested."""
    blocks: tuple[Var, ...] = ()
    """The counters of the loops over a long reduction's blocks."""
    copies: Mapping[Array, Callable[[Read], Expr]] = field(default_factory=dict)
    """For each scratch copy of weights, what an element of it was copied from. Prefetches follow that."""
    only_prefetches: bool = False
    """Whether it computes nothing, and only asks for what its values will read."""

    @property
    def bodies(self) -> tuple[Expr, ...]:
        if self.fallback is None:
            return self.values
        return *self.values, self.fallback.condition, self.fallback.body

    def axis(self, name: str) -> Var:
        return {axis.name: axis for axis in reversed(self.spans)}[name]

    def has_axis(self, name: str) -> bool:
        return any(axis.name == name for axis in self.spans)

    def inside(self, axis: Var, span: Span, counter: Expr) -> Work:
        """The work of one iteration of the first loop."""
        counters = (*self.counters, (self.loops[0].name, counter))
        return replace(self, loops=self.loops[1:], spans={**self.spans, axis: span}, counters=counters)

    def substituted(self, known: Mapping[Var, Expr]) -> Work:
        elements = tuple(
            Read(e.source, tuple(substitute(i, known) for i in e.indices)) for e in self.elements
        )
        values = tuple(substitute(value, known) for value in self.values)
        if (fallback := self.fallback) is not None:
            condition, body = substitute(fallback.condition, known), substitute(fallback.body, known)
            fallback = replace(fallback, condition=condition, body=body)
        return replace(self, elements=elements, values=values, fallback=fallback)

    def placed(self, root: Expr) -> Expr:
        """`root`, reading buffers."""
        return replace_reads(root, self.locate)


class Lowering(Protocol):
    """What the lowering of reductions and fallbacks asks of the loop nest that they are part of."""

    plan: Plan
    names: Names[object]

    def lower(self, work: Work) -> Block:
        """All of the work's loops."""

    def loop(self, work: Work, span: Span, body: Callable[[Work], Block]) -> Block:
        """The work's first loop, over `span`."""


def conditional(condition: Expr, body: Block, summary: str = "") -> Block:
    """The body under an `If`, unless the condition is known."""
    if isinstance(condition, Const) or not body:
        return body if body and condition else ()
    return (If(condition, body, summary),)
