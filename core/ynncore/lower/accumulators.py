"""Lowering reductions: accumulators that span the rest of the tile, in registers where they fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from ynncore.counts import round_up
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Guard, Read, Reduce, Reducer, Symbol, Var
from ynncore.ir.long_sums import in_float64, may_be_long
from ynncore.ir.loops import Allocate, Block, Buffer, For, LoopCounter, Scope, Statement
from ynncore.ir.traverse import map_children, substitute, walk
from ynncore.ir.types import INDEX, DType
from ynncore.lower.blocks import block_sizes
from ynncore.lower.joint import joined
from ynncore.lower.prefetching import prefetches_epilogue
from ynncore.lower.spans import Span
from ynncore.lower.state import Lanes, Lowering, Work, conditional
from ynncore.stages.plan import Loop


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


def lower_reductions(nest: Lowering, work: Work) -> Block:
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
    ahead = nest.lower(replace(rest, only_prefetches=True)) if prefetches_epilogue(nest.plan, rest) else ()
    return (*ahead, *block, *nest.lower(rest))


def _without_repeats(work: Work, used: Set[Var | Symbol]) -> Work:
    """The work without the unrolled axes along which a reduction, which reads `used`, gives the same."""
    repeating = {axis.name for axis, span in work.spans.items() if isinstance(span.extent, Const)}
    repeating -= {loop.axis for loop in work.loops if loop.kind != "unrolled"}
    repeating -= {variable.name for variable in used}
    return replace(work, loops=tuple(loop for loop in work.loops if loop.axis not in repeating))


def _with_lanes(work: Work) -> Work:
    """Work whose vector loop runs along a reduction, with partial results laid out for it."""
    axis = work.axis(work.loops[-1].axis)
    along = [loop for loop in work.loops if loop.axis == axis.name]
    sizes = [build.dim(work.spans[axis].most)]
    for loop in along[:-1]:
        smaller = build.dim(build.minimum(sizes[-1], loop.step))
        sizes.append(smaller if isinstance(smaller, int) else loop.step)
    count = sizes[-1]
    if not isinstance(count, int) or count == 1:
        return replace(work, loops=(*work.loops[:-1], replace(along[-1], kind="serial")))
    place = Var("lane_in_tile", None, INDEX)
    if len(along) > 1 and along[-2].kind == "unrolled" and isinstance(sizes[-2], int):
        return replace(work, lane=Lanes(place, count, round_up(sizes[-2], count), tuple(along[-2:])))
    return replace(work, lane=Lanes(place, count, count, tuple(along[-1:])))


class _Tile:
    """The elements that are still to be looped over where a reduction starts."""

    def __init__(self, nest: Lowering, work: Work) -> None:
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
        if any(extent.reads for extent in extents):
            extents.append(condition)
        if any(not extent.free.isdisjoint(self.axes) for extent in extents):
            return self._one_by_one(reduction, condition)
        work, reducer = self.work, reduction.reducer
        totals = self._allocate(reducer, self.shape, self.index, self.in_registers)
        self.block += self._each_element(totals, reducer.identities)
        spans, starts = dict(work.spans), {axis: span.start for axis, span in work.spans.items()}
        for axis in reduction.axes:
            extent = build.const(axis.size)
            if extent.reads:
                extent = build.guard(condition, extent, 0)
            spans[axis] = Span.of(0, work.placed(substitute(extent, starts)))
        sources = tuple(map(build.guard, [condition] * len(totals), reduction.sources, reducer.identities))
        loops = self._loops_for(reduction)
        adding = replace(
            work, loops=loops, spans=spans, elements=totals, values=sources, reducer=reducer, lane=None
        )
        along = {axis.name for axis in reduction.axes}
        if loops[-1].kind == "vector" and loops[-1].axis in along:
            adding = _with_lanes(adding)
        if may_be_long(reduction):
            self.block += self._in_blocks(adding, reduction)
        else:
            self.block += self._steps(adding, reducer)
        return totals

    def _each_element(
        self, elements: tuple[Read, ...], values: Sequence[Expr], reducer: Reducer | None = None
    ) -> Block:
        """Sets the tile's elements to `values`, or combines them with those."""
        work = replace(self.work, loops=self.loops, elements=elements, values=tuple(values), reducer=reducer)
        return self.nest.lower(work)

    def _steps(self, work: Work, reducer: Reducer) -> Block:
        return self.nest.lower(work) if work.lane is None else self._by_lanes(work, work.lane, reducer)

    def _in_blocks(self, work: Work, reduction: Reduce) -> Block:
        """After each block, the totals move into a float64 carry and start afresh.

        A reduction that turns out to have only one block never touches the carry.
        """
        reducer, totals = reduction.reducer, work.elements
        last_loops = {loop.axis: position for position, loop in enumerate(work.loops)}
        axes = sorted(reduction.axes, key=lambda axis: last_loops[axis.name])
        widths = {} if work.lane is None else {axes[-1]: work.lane.width}
        sizes = block_sizes([(axis, work.spans[axis].extent) for axis in axes], widths)
        if not sizes:
            return self._steps(work, reducer)
        counters: list[Var] = []
        is_long = build.const(False, DType.BOOL)
        for axis, size in sizes.items():
            span, name = work.spans[axis], self.nest.names.assign(object(), f"{axis.name}.block")
            counters.append(LoopCounter(name, build.const(build.ceil_div(span.extent, size)), INDEX))
            is_long = is_long | (span.extent > size)
            work = replace(work, spans={**work.spans, axis: span.tile(counters[-1], size)})
        work = replace(work, blocks=tuple(counters))

        wide = in_float64(reducer)
        carry = self._allocate(replace(wide, name=f"{reducer.name}_of_blocks"), self.shape, self.index, False)
        widened = [build.cast(total, kept.dtype) for total, kept in zip(totals, carry, strict=True)]
        narrowed = [build.cast(kept, total.dtype) for total, kept in zip(totals, carry, strict=True)]
        moving = (*self._each_element(carry, widened, wide), *self._each_element(totals, reducer.identities))
        body = (
            *self._steps(work, reducer),
            *conditional(is_long, moving, "if the sum is long: move this block into its float64 total"),
        )
        for counter in reversed(counters):
            body = (For(counter, "serial", body),)
        return (
            *conditional(
                is_long,
                self._each_element(carry, wide.identities),
                "if the sum is long: start a float64 total",
            ),
            *body,
            *conditional(
                is_long, self._each_element(totals, narrowed), "if the sum is long: round its float64 total"
            ),
        )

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

    def _by_lanes(self, work: Work, lanes: Lanes, reducer: Reducer) -> Block:
        """Vectorized along its own axis, a reduction keeps a partial result per lane and joins them last."""
        lane, offsets = build.axis("lane", lanes.count), range(0, lanes.width, lanes.count)
        shape, index = [*self.shape, lanes.width], [*self.index, lanes.place]
        partials = self._allocate(reducer, shape, index, self.in_registers)
        each_lane = (*self.loops, replace(lanes.loops[-1], axis=lane.name))
        spans = {**self.work.spans, lane: Span.of(0, lanes.count)}
        joining = replace(work, loops=each_lane, spans=spans, lane=None)

        def at(offset: int) -> tuple[Read, ...]:
            return tuple(Read(partial.source, (*self.index, lane + offset)) for partial in partials)

        steps = [
            *(replace(joining, elements=at(o), values=reducer.identities, reducer=None) for o in offsets),
            replace(work, elements=partials),
            *(replace(joining, elements=at(0), values=at(offset)) for offset in offsets[1:]),
            replace(joining, values=at(0)),
        ]
        return tuple(statement for step in steps for statement in self.nest.lower(step))

    def _one_by_one(self, reduction: Reduce, condition: Expr) -> tuple[Read, ...]:
        """Where the extent differs within the tile, each element gets a loop of its own."""
        reducer = reduction.reducer
        totals = self._allocate(reducer, self.shape, self.index, False)
        parts = (Reduce(reducer, reduction.axes, reduction.sources, i) for i in range(len(totals)))
        values = tuple(map(build.guard, [condition] * len(totals), parts, reducer.identities))
        loops = tuple(Loop(axis.name, axis.name) for axis in self.axes)
        self.block += self.nest.lower(
            replace(self.work, loops=loops, elements=totals, values=values, reducer=None)
        )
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
