"""The state of lowering, part-way down a stage's loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ynncore.ir.expr import Expr, Read, Reducer, Var
from ynncore.ir.traverse import replace_reads, substitute
from ynncore.lower.spans import Span
from ynncore.stages.plan import Loop


@dataclass(frozen=True)
class Lanes:
    """Partial results, `count` to a vector. `place` stands for the position that `loops` have reached."""

    place: Var
    count: int
    loops: tuple[Loop, ...]


@dataclass(frozen=True)
class Work:
    """`elements` get `values` (through `reducer`, if any) as `loops` take the axes over their `spans`.

    `locate` turns a read of an array into a read of the buffer that holds it. `counters` are the loops
    already open. `exact` replaces a value that turns out not to be finite. `clamped` names an unrolled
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
    exact: Expr | None = None
    clamped: str | None = None
    inside_tiles: tuple[Expr, ...] = ()
    """Conditions for the open parallel loops to be within their cropped tiles, not yet tested."""

    @property
    def bodies(self) -> tuple[Expr, ...]:
        return self.values if self.exact is None else (*self.values, self.exact)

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
        exact = None if self.exact is None else substitute(self.exact, known)
        return replace(self, elements=elements, values=values, exact=exact)

    def placed(self, root: Expr) -> Expr:
        """`root`, reading buffers."""
        return replace_reads(root, self.locate)
