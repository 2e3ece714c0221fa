"""Lowering reductions: accumulators that span the rest of the tile, in registers where they fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING

from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Guard, Read, Reduce, Reducer, Symbol, Var
from ynncore.ir.loops import Allocate, Block, Buffer, Scope, Statement
from ynncore.ir.traverse import map_children, substitute, walk
from ynncore.ir.types import INDEX
from ynncore.lower.joint import joined
from ynncore.lower.spans import Span
from ynncore.lower.state import Lanes, Work
from ynncore.stages.plan import Loop

if TYPE_CHECKING:
    from ynncore.lower.nest import Nest


def outermost_reductions(values: Sequence[Expr]) -> Iterator[tuple[Reduce, Expr]]:
    """Each reduction that is inside no other, with the condition under which it is needed."""
    seen = set()
    pending = [(value, build.all_of(())) for value in values[::-1]]
    while pending:
        expr, condition = item = pending.pop()
        if item in seen or isinstance(expr, Const | Var):
            continue
        seen.add(item)
        if isinstance(expr, Reduce):
            yield expr, condition
        elif isinstance(expr, Guard):
            pending.append((expr.otherwise, condition & ~expr.condition))
            pending += [(expr.then, condition & expr.condition), (expr.condition, condition)]
        else:
            pending.extend((child, condition) for child in expr.children[::-1])


def lower_reductions(nest: Nest, work: Work) -> Block:
    """Accumulate every outermost reduction, then do the rest of the work on the results."""
    conditions: dict[Reduce, Expr] = {}
    for reduction, condition in outermost_reductions(work.values):
        whole = Reduce(reduction.reducer, reduction.axes, reduction.sources, 0)
        conditions[whole] = conditions[whole] | condition if whole in conditions else condition
    alike: dict[tuple[Reducer, tuple[Var, ...], Expr], list[Reduce]] = {}
    for reduction, condition in conditions.items():
        alike.setdefault((reduction.reducer, reduction.axes, condition), []).append(reduction)
    block: list[Statement] = []
    results: dict[Expr, Expr] = {}
    for (reducer, axes, condition), reductions in alike.items():
        joint = joined(reductions)
        tile = _Tile(nest, _without_repeats(work, joint.free | condition.free))
        parts = [Reduce(reducer, axes, r.sources, i) for r in reductions for i in range(len(r.sources))]
        results.update(zip(parts, tile.accumulate(joint, condition), strict=True))
        block += tile.block

    def with_results(expr: Expr) -> Expr:
        if expr not in results:
            results[expr] = map_children(expr, with_results)
        return results[expr]

    loops = tuple(loop for loop in work.loops if work.has_axis(loop.axis))
    rest = replace(work, loops=loops, values=tuple(map(with_results, work.values)))
    return (*block, *nest.lower(rest))


def _without_repeats(work: Work, used: Set[Var | Symbol]) -> Work:
    """The work without the unrolled axes along which a reduction, which reads `used`, gives the same."""
    repeating = {axis.name for axis, span in work.spans.items() if isinstance(span.extent, Const)}
    repeating -= {loop.axis for loop in work.loops if loop.kind != "unrolled"}
    repeating -= {variable.name for variable in used}
    return replace(work, loops=tuple(loop for loop in work.loops if loop.axis not in repeating))


class _Tile:
    """The elements that are still to be looped over where a reduction starts."""

    def __init__(self, nest: Nest, work: Work) -> None:
        self.nest, self.work = nest, work
        self.block: list[Statement] = []
        self.loops = tuple(loop for loop in work.loops if work.has_axis(loop.axis))
        self.axes = [work.axis(name) for name in dict.fromkeys(loop.axis for loop in self.loops[::-1])][::-1]
        self.shape = [build.dim(work.spans[axis].most) for axis in self.axes]
        self.index = [axis - work.spans[axis].start for axis in self.axes]
        self.in_registers = all(map(self._is_spread_out, self.loops))

    def _is_spread_out(self, loop: Loop) -> bool:
        """Whether each iteration has a register or a lane of its own."""
        span = self.work.spans[self.work.axis(loop.axis)]
        if isinstance(span.extent, Const):
            return loop.kind in ("vector", "unrolled")
        is_masked = loop.kind == "vector" or loop.name == self.work.clamped
        return is_masked and isinstance(span.most, Const) and span.most.value > 1

    def accumulate(self, reduction: Reduce, condition: Expr) -> tuple[Read, ...]:
        extents = [build.const(axis.size) for axis in reduction.axes]
        extents += [condition] * any(extent.reads for extent in extents)
        if any(not extent.free.isdisjoint(self.axes) for extent in extents):
            return self._one_by_one(reduction, condition)
        work, reducer = self.work, reduction.reducer
        totals = self._allocate(reducer, self.shape, self.index, self.in_registers)
        self._add(replace(work, loops=self.loops, elements=totals, values=reducer.identities, reducer=None))
        spans, starts = dict(work.spans), {axis: span.start for axis, span in work.spans.items()}
        for axis in reduction.axes:
            extent = build.const(axis.size)
            if extent.reads:
                extent = build.guard(condition, extent, 0)
            spans[axis] = Span.of(0, work.placed(substitute(extent, starts)))
        sources = tuple(map(build.guard, [condition] * len(totals), reduction.sources, reducer.identities))
        loops = self._loops_for(reduction)
        adding = replace(work, loops=loops, spans=spans, elements=totals, values=sources, reducer=reducer)
        if loops[-1].kind == "vector" and any(axis.name == loops[-1].axis for axis in reduction.axes):
            self._by_lanes(adding, reducer)
        else:
            self._add(adding)
        return totals

    def _add(self, work: Work) -> None:
        self.block += self.nest.lower(work)

    def _loops_for(self, reduction: Reduce) -> tuple[Loop, ...]:
        """The tile's loops and the reduction's. A nested reduction's start once all of these are open."""
        own = {axis.name for axis in reduction.axes}
        nested = {
            a.name for inner in walk(*reduction.sources) if isinstance(inner, Reduce) for a in inner.axes
        }
        loops = [loop for loop in self.work.loops if loop in self.loops or loop.axis in own | nested]
        planned = {loop.axis for loop in loops}
        loops[:0] = [Loop(axis.name, axis.name) for axis in reduction.axes if axis.name not in planned]
        if not nested:
            return tuple(loops)
        stop = 1 + max(position for position, loop in enumerate(loops) if loop.axis in own)
        loops[:stop] = sorted(loops[:stop], key=lambda loop: loop.axis in nested)
        return tuple(
            replace(lp, kind="serial") if lp.kind == "vector" and lp.axis in own else lp for lp in loops
        )

    def _by_lanes(self, work: Work, reducer: Reducer) -> None:
        """Vectorized along its own axis, a reduction keeps a partial result per lane and joins them last."""
        axis = work.axis(work.loops[-1].axis)
        along = [loop for loop in work.loops if loop.axis == axis.name]
        sizes = [build.dim(work.spans[axis].most)]
        for loop in along[:-1]:
            smaller = build.dim(build.minimum(sizes[-1], loop.step))
            sizes.append(smaller if isinstance(smaller, int) else loop.step)
        lanes = width = sizes[-1]
        if not isinstance(lanes, int) or lanes == 1:
            self._add(replace(work, loops=(*work.loops[:-1], replace(along[-1], kind="serial"))))
            return
        spread = tuple(along[-1:])
        if len(along) > 1 and along[-2].kind == "unrolled" and isinstance(sizes[-2], int):
            spread, width = tuple(along[-2:]), -(-sizes[-2] // lanes) * lanes
        assert isinstance(width, int)
        lane, place = build.axis("lane", lanes), Var("lane_in_tile", None, INDEX)
        partials = self._allocate(reducer, [*self.shape, width], [*self.index, place], self.in_registers)
        each_lane = (*self.loops, replace(along[-1], axis=lane.name))
        joining = replace(work, loops=each_lane, spans={**self.work.spans, lane: Span.of(0, lanes)})

        def at(offset: int) -> tuple[Read, ...]:
            return tuple(Read(partial.source, (*self.index, lane + offset)) for partial in partials)

        for offset in range(0, width, lanes):
            self._add(replace(joining, elements=at(offset), values=reducer.identities, reducer=None))
        self._add(replace(work, elements=partials, lane=Lanes(place, lanes, spread)))
        for offset in range(lanes, width, lanes):
            self._add(replace(joining, elements=at(0), values=at(offset)))
        self._add(replace(joining, values=at(0)))

    def _one_by_one(self, reduction: Reduce, condition: Expr) -> tuple[Read, ...]:
        """Where the extent differs within the tile, each element gets a loop of its own."""
        reducer = reduction.reducer
        totals = self._allocate(reducer, self.shape, self.index, False)
        parts = (Reduce(reducer, reduction.axes, reduction.sources, i) for i in range(len(totals)))
        values = tuple(map(build.guard, [condition] * len(totals), parts, reducer.identities))
        loops = tuple(Loop(axis.name, axis.name) for axis in self.axes)
        self._add(replace(self.work, loops=loops, elements=totals, values=values, reducer=None))
        return totals

    def _allocate(
        self, reducer: Reducer, shape: Sequence[Dim], index: Sequence[Expr], in_registers: bool
    ) -> tuple[Read, ...]:
        scope: Scope = "register" if in_registers else "scratch"
        buffers = [
            Buffer(self.nest.names.assign(object(), reducer.name), identity.dtype, tuple(shape), scope)
            for identity in reducer.identities
        ]
        self.block += map(Allocate, buffers)
        return tuple(Read(buffer, tuple(index)) for buffer in buffers)
