"""Lowering one stage's loops: tiles and their tails, fused axes and borders."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import dropwhile

from ynncore.graph.graph import Names
from ynncore.ir import algebra, build
from ynncore.ir.expr import Apply, Assign, Const, Expr, Guard, Op, Var
from ynncore.ir.loops import (
    MOST_CLAMPED_ROWS,
    Block,
    Buffer,
    For,
    Let,
    LoopCounter,
    Prefetch,
    Statement,
    Store,
)
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import reads_in, walk
from ynncore.ir.types import INDEX
from ynncore.lower.accumulators import lower_reductions, outermost_reductions
from ynncore.lower.fallback import lower_fallback
from ynncore.lower.joint import accumulations
from ynncore.lower.prefetching import distant_reads, prefetches
from ynncore.lower.spans import Span, fused_span
from ynncore.lower.state import Work, conditional
from ynncore.lower.widening import with_widened_panel
from ynncore.stages.plan import Loop, Plan
from ynncore.stages.stored import guarded_box

_ANY_POSITION = build.const(1 << 48)


class Nest:
    """`anchors` take over at the loops that they name, where other stages are computed or stored.

    `item_axes` count items, such as tokens, of which a run often has just one.
    """

    def __init__(
        self,
        plan: Plan,
        names: Names[object],
        anchors: dict[str, Callable[[Nest, Work], Block]],
        item_axes: frozenset[str],
    ) -> None:
        self.plan, self.names, self.anchors, self.item_axes = plan, names, anchors, item_axes

    def counter(self, name: str, extent: Expr) -> Var:
        """A loop variable whose name no other stage of the kernel uses."""
        return LoopCounter(self.names.assign((self, name), name), extent, INDEX)

    def lower(self, work: Work) -> Block:
        shared = any(each.name in self.anchors or each.kind == "parallel" for each in work.loops)
        if work.fallback is not None and not shared:
            return (*self.lower(replace(work, fallback=None)), *lower_fallback(self, work, work.fallback))
        if not work.loops:
            return self._finish(work)
        loop = work.loops[0]
        if not shared and (pieces := self._pieces(work)) is not None:
            return pieces
        work = self._fuse(work, loop.axis)
        if not work.has_axis(loop.axis):
            for later in work.loops:
                work = self._fuse(work, later.axis)
            return lower_reductions(self, work)
        if loop.name in self.anchors:
            return self.anchors[loop.name](self, work)
        if not shared and (widened := with_widened_panel(self, work)) is not None:
            return widened
        inner = next((each for each in work.loops[1:] if each.axis == loop.axis), None)
        if inner and inner.kind in ("vector", "unrolled") and loop.kind == "serial" and not shared:
            return self._peel(work, inner)
        return self.loop(work, work.spans[work.axis(loop.axis)], self.lower)

    def loop(self, work: Work, span: Span, body: Callable[[Work], Block]) -> Block:
        """The first loop, over `span`. One that cannot be unrolled or vectorized here runs serially."""
        loop = work.loops[0]
        axis, kind, lanes = work.axis(loop.axis), loop.kind, 1
        count = build.const(build.ceil_div(span.extent, loop.step))
        if kind == "vector" and work.lane is not None:
            lanes = work.lane.count
        elif kind == "vector" and isinstance(span.most, Const):
            lanes = span.most.value
        if count.limits[1] <= 0:
            return ()
        if kind == "parallel":
            return self._share(work, span, count, body)
        if lanes == 1 and (count is build.const(1) or build.is_true(span.most <= loop.step)):
            first = work.inside(axis, span.tile(build.const(0), loop.step), build.const(0))
            return conditional(count > 0, body(first))
        if kind == "vector":
            kind, lanes = "serial" if lanes == 1 else kind, 1 << (lanes - 1).bit_length()
        elif kind == "unrolled" and not isinstance(count, Const):
            if loop.name == work.clamped and isinstance(span.most, Const):
                lanes = span.most.value
            else:
                kind = "serial"
        counter = self.counter(loop.name, count)
        inside = body(work.inside(axis, span.tile(counter, loop.step), counter))
        return (For(counter, kind, inside, lanes, span.is_filled),) if inside else ()

    def _share(self, work: Work, span: Span, count: Expr, body: Callable[[Work], Block]) -> Block:
        """Threads share a whole grid, so a parallel loop over a cropped tile skips its spare iterations."""
        loop, tests = work.loops[0], work.inside_tiles
        extent = count if is_size(count) else build.const(build.ceil_div(span.most, loop.step))
        counter = build.const(0) if extent is build.const(1) else self.counter(loop.name, extent)
        tests += () if extent is count else (counter < count,)
        is_last = all(later.kind != "parallel" for later in work.loops[1:])
        inner = work.inside(work.axis(loop.axis), span.tile(counter, loop.step), counter)
        inside = body(replace(inner, inside_tiles=() if is_last else tests))
        inside = conditional(build.all_of(tests), inside) if is_last else inside
        return (For(counter, "parallel", inside),) if inside and isinstance(counter, Var) else inside

    def _peel(self, work: Work, inner: Loop) -> Block:
        """Whole register tiles, then the rest: at its exact size if that is known, else unit by unit."""
        loop, axis = work.loops[0], work.axis(inner.axis)
        span, step = work.spans[axis], loop.step
        if not isinstance(step, int) or (isinstance(span.extent, Const) and span.extent.value <= step):
            return self.loop(work, span, self.lower)
        sizes = None if span.choices is None else {size % step for size in span.choices} - {0}
        extent = build.maximum(span.extent, 0)
        if sizes == set() or extent % step is build.const(0):
            return self.loop(work, Span.of(span.start, span.extent, span.most, frozenset({step})), self.lower)
        if (sizes is None or len(sizes) > 1) and step <= MOST_CLAMPED_ROWS and self._are_rows(work, inner):
            return self._clamped_rows(work, inner)
        tiles = extent // step
        block = self.loop(work, Span.of(span.start, tiles * step, span.most, frozenset({step})), self.lower)
        start = span.start + tiles * step
        if sizes is not None and len(sizes) == 1:
            tail = self.lower(work.inside(axis, Span.of(start, sizes.pop()), tiles))
            return block + conditional(extent % step > 0, tail)
        if inner.kind == "unrolled":
            work = replace(
                work, loops=(replace(loop, step=inner.step), *(x for x in work.loops[1:] if x != inner))
            )
        return block + self.loop(work, Span.of(start, extent % step, step), self.lower)

    def _clamped_rows(self, work: Work, inner: Loop) -> Block:
        """Tiles of full height, whose spare rows repeat the last one. A lone item gets a tile of one row."""
        axis = work.axis(inner.axis)
        span = work.spans[axis]
        tiles = self.loop(replace(work, clamped=inner.name), span, self.lower)
        if not self.item_axes.issuperset(self.plan.parts(axis.name)):
            return tiles
        lone = self.lower(work.inside(axis, Span.of(span.start, 1), build.const(0)))
        return conditional(build.equal(span.extent, 1), lone) + conditional(span.extent > 1, tiles)

    def _are_rows(self, work: Work, inner: Loop) -> bool:
        """Whether a loop is the rows of a register tile, whose reductions are yet to start."""
        if inner.kind != "unrolled" or inner.step != 1 or work.clamped or work.reducer is not None:
            return False
        own = {part for axis in work.spans for part in self.plan.parts(axis.name)}
        tile = list(dropwhile(lambda loop: self.plan.parts(loop.axis)[0] in own, work.loops))
        return inner in tile and all(
            (loop.kind != "serial") == (self.plan.parts(loop.axis)[0] in own) for loop in tile
        )

    def _pieces(self, work: Work) -> Block | None:
        """A body that depends on which box an element is in gets separate loops for each box."""
        body = work.values[0]
        if not isinstance(body, Guard) or work.reducer is not None or len(work.values) > 1:
            return None
        box = guarded_box(body)
        if box is None or not work.spans.keys() >= box.keys():
            return None
        if any(isinstance(e.source, Buffer) for e in work.elements) or any(
            isinstance(read.source, Buffer) for read in reads_in(body)
        ):
            return None  # accumulators fix the tile
        if any(read.source is work.elements[0].source for read in reads_in(body)):
            return None  # a scan's steps keep their order
        spans, block = dict(work.spans), list[Statement]()
        looped = {part for loop in work.loops for part in self.plan.parts(loop.axis)}
        border = work.loops if body.otherwise.free else self.simple_loops(work)
        for axis in sorted(box, key=lambda each: (each.name in looped, self.plan.rank(each.name))):
            start, stop = box[axis]
            outside = [] if start is None else [spans[axis].crop(None, start)]
            outside += (
                []
                if stop is None
                else [spans[axis].crop(stop if start is None else build.maximum(start, stop), None)]
            )
            for span in outside:
                block += self._piece(
                    replace(work, loops=border, spans={**spans, axis: span}, values=(body.otherwise,))
                )
            spans[axis] = self.named(axis.name, spans[axis].crop(start, stop), block)
        return (*block, *self._piece(replace(work, spans=spans, values=(body.then,))))

    def _piece(self, work: Work) -> Block:
        if any(span.is_empty for span in work.spans.values()):
            return ()
        looped = {part for loop in work.loops for part in self.plan.parts(loop.axis)}
        fixed = (span for axis, span in work.spans.items() if looped.isdisjoint(self.plan.parts(axis.name)))
        return conditional(build.all_of(span.extent > 0 for span in fixed), self.lower(work))

    def simple_loops(self, work: Work) -> tuple[Loop, ...]:
        """Loops over the spans in storage order with no unrolling, for work that is slight or rare."""
        names = sorted((axis.name for axis in work.spans), key=self.plan.rank)
        loops = [Loop(name, name) for name in names]
        if (
            (vector := self.plan.vector)
            and names
            and self.plan.parts(vector.axis)[-1] == self.plan.parts(names[-1])[-1]
        ):
            along = [loop for loop in self.plan.loops if loop.axis == vector.axis]
            if len(along) > 1 and isinstance(along[-2].step, int):
                loops[-1:] = [Loop(names[-1], names[-1], along[-2].step), replace(vector, axis=names[-1])]
        return tuple(replace(loop, name=f"{loop.name}_edge") for loop in loops)

    def named(self, name: str, span: Span, block: list[Statement]) -> Span:
        """The span, with bounds that have been cropped put in variables of their own."""

        def is_cropped(bound: Expr) -> bool:
            extrema = (e for e in walk(bound) if isinstance(e, Apply) and e.op in (Op.MIN, Op.MAX))
            return any(not is_size(extremum) for extremum in extrema)

        def bind(label: str, value: Expr, limit: Expr) -> Var:
            block.append(Let(variable := Var(self.names.assign(object(), label), limit, INDEX), value))
            return variable

        start, extent = span.start, span.extent
        if is_cropped(start) and start.limits[0] >= 0:
            scale = algebra.content(start)
            start = bind(f"{name}_start", start // scale, _ANY_POSITION) * scale
        if is_cropped(extent):
            extent = bind(f"{name}_count", build.maximum(extent, 0), build.maximum(span.most, 0) + 1)
        return Span(start, extent, span.most, span.choices)

    def _fuse(self, work: Work, name: str) -> Work:
        fusion = next((fusion for fusion in self.plan.fusions if fusion.name == name), None)
        if fusion is None or work.has_axis(name):
            return work
        work = self._fuse(self._fuse(work, fusion.outer), fusion.inner)
        outer, inner = work.axis(fusion.outer), work.axis(fusion.inner)
        rows, columns = work.spans[outer], work.spans[inner]
        span = fused_span(rows, columns)
        both, width = Var(name, span.extent, INDEX), build.maximum(columns.extent, 0)
        spans = {axis: each for axis, each in work.spans.items() if axis not in (outer, inner)}
        moved = {outer: rows.start + both // width, inner: columns.start + both % width}
        return replace(work.substituted(moved), spans={**spans, both: span})

    def _finish(self, work: Work) -> Block:
        if next(outermost_reductions(work.values), None) is not None:
            return lower_reductions(self, work)
        known = {axis: span.start for axis, span in work.spans.items()}
        counters = dict(work.counters)
        if work.lane is not None:
            steps = (counters.get(loop.name, 0) * loop.step for loop in work.lane.loops)
            known[work.lane.place] = build.const(sum(steps))
        done = work.substituted(known)
        if work.only_prefetches:
            return tuple(map(Prefetch, distant_reads(done)))
        if isinstance(done.values[0], Assign):
            assignment = work.placed(done.values[0])
            assert isinstance(assignment, Assign)
            return (Store(assignment.element, assignment.value),)
        elements, values = tuple(map(work.locate, done.elements)), tuple(map(work.placed, done.values))
        copied = [work.placed(work.copies[r.source](r)) for r in reads_in(*values) if r.source in work.copies]
        hints = dict.fromkeys(prefetches(self.plan, counters, work.blocks, (*values, *copied)))
        if work.reducer is None:
            return (*hints, *map(Store, elements, values))
        return (*hints, *accumulations(elements, work.reducer, values, work.lane is not None))
