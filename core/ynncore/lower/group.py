"""Lowering a group of stages to a kernel: where each is stored and computed, and over which region."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ynncore.graph.graph import Names
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Previous, Read, Var
from ynncore.ir.loops import Allocate, Block, Buffer, For, Produce, Statement
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.ir.symbolic_bounds import Interval, is_size
from ynncore.ir.traverse import rewrite, substitute
from ynncore.ir.types import INDEX
from ynncore.ir.write import Write
from ynncore.lower.bounds import Region, Window, infer_regions
from ynncore.lower.kernel import Kernel
from ynncore.lower.nest import Nest
from ynncore.lower.packing import pack_weights
from ynncore.lower.spans import Span
from ynncore.lower.state import Work, conditional
from ynncore.stages.plan import Level, Plan, is_within, most_trips, root_of
from ynncore.stages.stored import Stored
from ynncore.stages.weights import Packed

_SLACK_BYTES = 64


@dataclass(frozen=True)
class BufferView:
    """Where an array's elements lie: from `origin`, with axes in `order`, and one perhaps in a ring."""

    buffer: Buffer
    order: tuple[int, ...]
    origin: tuple[Expr, ...]
    ring: Window | None = None
    side: tuple[Expr, ...] = ()

    def element(self, indices: Sequence[Expr]) -> Read:
        local = [index - start for index, start in zip(indices, self.origin, strict=True)]
        if self.ring is not None:
            local[self.ring.axis] = indices[self.ring.axis] % self.ring.size
        return Read(self.buffer, (*self.side, *(local[axis] for axis in self.order)))


def storage_order(stage: Stored, plan: Plan) -> tuple[int, ...]:
    names = [axis.name for axis in stage.axes]
    return tuple(map(names.index, plan.order))


def stored_shape(extents: Sequence[Dim], order: Sequence[int], alignment: int) -> tuple[Dim, ...]:
    shape = [build.dim(extents[axis]) for axis in order]
    return (*shape[:-1], *(build.dim(build.ceil_div(size, alignment) * alignment) for size in shape[-1:]))


def groups_of(stages: Mapping[str, Stored], plans: Mapping[str, Plan]) -> list[list[Stored]]:
    """The stages of each kernel, producers first, with the kernels in running order."""
    groups: dict[str, list[Stored]] = {name: [] for name in stages if plans[name].compute_at is None}
    first_results: dict[PythonCall, str] = {}
    for name, stage in stages.items():
        root = root_of(plans, name)
        if isinstance(stage.array, Opaque):
            root = first_results.setdefault(stage.array.call, name)
        groups[root].append(stage)
    return [members for members in groups.values() if members]


def lower_group(members: Sequence[Stored], stages: Mapping[str, Stored], plans: Mapping[str, Plan]) -> Kernel:
    """`members` lists producers first and ends with the root."""
    return _Group(members, stages, plans).kernel()


class _Group:
    def __init__(
        self, members: Sequence[Stored], stages: Mapping[str, Stored], plans: Mapping[str, Plan]
    ) -> None:
        self.stages, self.plans = stages, plans
        self.members = [_without_previous(pack_weights(member, plans[member.name])) for member in members]
        self.names: Names[object] = Names()
        self.arguments: dict[Buffer, Array] = {}
        self.storage: dict[Array, BufferView] = {}
        self.reserved: dict[Array, Region] = {}
        self.elements: dict[Read, Read] = {}

    def kernel(self) -> Kernel:
        root = self.members[-1]
        self.locate(Read(root.array, root.axes))
        stages = tuple(self.stages[member.name] for member in reversed(self.members))
        if isinstance(root.array, Opaque):
            for array in (*(stage.array for stage in stages), *root.operands):
                self.locate(Read(array, (build.const(0),) * array.rank))
            return Kernel(stages, (), self.arguments, (), {})
        if isinstance(root.array, Write):
            # The base stays an argument, so that it is alive until here, but its memory is the result's.
            self.locate(Read(root.array.base, root.axes))
            self.storage[root.array.base] = self.storage[root.array]
        body = self.produce(root, {axis: Span.of(0, axis.size) for axis in root.axes})
        return Kernel(
            stages, body, self.arguments, self._overwritable(), self.elements, self.plans[root.name].stream
        )

    def locate(self, read: Read) -> Read:
        array = read.source
        if isinstance(array, Buffer):
            return read
        if array not in self.storage:
            order, alignment = tuple(range(array.rank)), 1
            if (stage := self.stages.get(array.name)) is not None and stage.array is array:
                order, alignment = (
                    storage_order(stage, self.plans[stage.name]),
                    self.plans[stage.name].alignment,
                )
            shape = stored_shape(array.shape, order, alignment)
            buffer = Buffer(
                array.name, array.dtype, shape, "padded" if self._has_slack(array) else "argument"
            )
            self.arguments[buffer] = array
            self.storage[array] = BufferView(buffer, order, (build.const(0),) * array.rank)
        element = self.storage[array].element(read.indices)
        self.elements[element] = read
        return element

    def _has_slack(self, array: Array) -> bool:
        """Whether the bytes that follow packed weights cover a whole vector of whichever stage reads them."""
        if not isinstance(array, Packed):
            return False
        reader = next(member for member in self.members if array in member.reads_of)
        plan = self.plans[reader.name]
        lanes = most_trips(self.stages[reader.name], plan, len(plan.loops) - 1) if plan.vector else 1
        return lanes is not None and lanes * reader.word * array.dtype.bytes <= _SLACK_BYTES

    def produce(self, stage: Stored, spans: dict[Var, Span]) -> Block:
        levels = (
            level
            for m in self.members
            for level in (self.plans[m.name].compute_at, self.plans[m.name].store_at)
        )
        anchors = {
            level.loop: partial(self._anchored, level)
            for level in levels
            if level and level.stage == stage.name and level.loop is not None
        }
        nest = Nest(self.plans[stage.name], self.names, dict(anchors), stage.item_axes)
        work = Work(
            nest.plan.loops,
            spans,
            (Read(stage.array, stage.axes),),
            (stage.body,),
            self.locate,
            fallback=stage.fallback,
        )
        top = Level(stage.name, None)
        if any(self.plans[member.name].store_at == top for member in self.members):
            body = self._level(top, nest, work, self._regions(top, work), {})
        else:
            body = nest.lower(work)
        return (Produce(len(self.members) - 1 - self.members.index(stage), body),)

    def _inside(self, level: Level) -> list[Stored]:
        return [m for m in self.members if m.name != level.stage and is_within(self.plans, m.name, level)]

    def _regions(self, level: Level, work: Work) -> dict[Array, Region]:
        ranges = {axis: span.interval for axis, span in work.spans.items()}
        return infer_regions(work.bodies, ranges, self._inside(level))[0]

    def _anchored(self, level: Level, nest: Nest, work: Work) -> Block:
        """A loop in which other stages are stored or computed."""
        loop = work.loops[0]
        outliving = [
            member
            for member in self.members
            if (plan := self.plans[member.name]).compute_at == level and plan.store_at not in (None, level)
        ]
        if outliving and loop.kind == "serial" and isinstance(loop.step, int):
            sliding = self._slide(level, nest, work, outliving)
            if sliding is not None:
                return sliding
        span = work.spans[work.axis(loop.axis)]
        return nest.loop(
            work, span, lambda inner: self._level(level, nest, inner, self._regions(level, inner), {})
        )

    def _level(
        self,
        level: Level,
        nest: Nest,
        work: Work,
        regions: Mapping[Array, Region],
        limits: Mapping[Array, Region],
        ready: Expr | None = None,
    ) -> Block:
        """One iteration: the producers, cropped to their `limits`, then the stage's work once `ready`."""
        block: list[Statement] = []
        stored_here = [
            m for m in self.members if (self.plans[m.name].store_at or self.plans[m.name].compute_at) == level
        ]
        for member in stored_here:
            self.storage.pop(member.array, None)
            self.reserved[member.array] = regions[member.array]
        for member in self.members:
            if self.plans[member.name].compute_at == level:
                if member.array not in self.storage:
                    self._reserve(member, None, work.counters[-1][1])
                bounds = zip(
                    member.axes,
                    regions[member.array],
                    limits.get(member.array, regions[member.array]),
                    strict=True,
                )
                spans = {
                    a: nest.named(a.name, _span(a, part, limit, work), block) for a, part, limit in bounds
                }
                block += self.produce(member, spans)
        rest = nest.lower(work)
        block += rest if ready is None else conditional(ready, rest)
        buffers = [
            self.storage[member.array].buffer for member in stored_here if member.array in self.storage
        ]
        return (*map(Allocate, buffers), *block)

    def _reserve(self, member: Stored, ring: Window | None, counter: Expr) -> None:
        """Storage for the region that the member covers at the level where it is stored."""
        plan = self.plans[member.name]
        origin, extents = [], []
        for axis, part in zip(member.axes, self.reserved[member.array], strict=True):
            whole = part.max_length is None or build.is_true(part.max_length + 1 >= axis.size)
            origin.append(build.const(0) if whole else part.low)
            extents.append(axis.size if whole or part.max_length is None else build.dim(part.max_length + 1))
        if ring is not None:
            if plan.double_buffer:
                ring = replace(ring, size=ring.size + ring.step)
            extents[ring.axis] = ring.size
        order = storage_order(member, plan)
        side = (counter % 2,) if plan.double_buffer and ring is None else ()
        shape = stored_shape(extents, order, plan.alignment)
        if side:
            shape = (2, *shape)
        buffer = Buffer(member.name, member.array.dtype, shape, "scratch")
        self.storage[member.array] = BufferView(buffer, order, tuple(origin), ring, side)

    def _slide(self, level: Level, nest: Nest, work: Work, outliving: list[Stored]) -> Block | None:
        """The loop started early, so that each iteration adds only the new cells of each window."""
        loop, axis = work.loops[0], work.axis(work.loops[0].axis)
        span, overall = work.spans[axis], self._regions(level, work)
        position = Var("position", None, INDEX)
        ranges = {a: each.interval for a, each in work.spans.items()}
        start = span.start + position * loop.step
        ranges[axis] = Interval.of(start, start + loop.step - 1)
        candidates = {member.array: overall[member.array] for member in outliving}
        regions, windows = infer_regions(work.bodies, ranges, self._inside(level), candidates, position)
        if not windows:
            return None
        warm_up = max(window.warm_up for window in windows.values())
        counter = nest.counter(loop.name, build.const(build.ceil_div(span.extent, loop.step) + warm_up))
        at = {position: counter - warm_up}
        regions = {
            array: tuple(
                Interval(substitute(i.low, at), substitute(i.high, at), i.max_length) for i in region
            )
            for array, region in regions.items()
        }
        for member in outliving:
            self._reserve(member, windows.get(member.array), counter)
        inner = work.inside(axis, span.tile(counter - warm_up, loop.step), counter)
        body = self._level(level, nest, inner, regions, overall, counter >= warm_up)
        return conditional(span.extent > 0, (For(counter, "serial", body),))

    def _overwritable(self) -> tuple[Array, ...]:
        """Arrays that only the root reads, each element just before it writes the same one."""
        root = self.members[-1]
        if isinstance(root.array, Write):
            return (root.array.base,)
        here = tuple(build.const(0) if axis.size == 1 else axis for axis in root.axes)
        own = self.storage[root.array]
        others = {source for member in self.members[:-1] for source in member.sources}
        return tuple(
            source
            for source in root.sources
            if source in self.arguments.values()
            and root.fallback is None
            and source is not root.array
            and source not in others
            and source.dtype.bytes == root.array.dtype.bytes
            and (self.storage[source].order, self.storage[source].buffer.shape)
            == (own.order, own.buffer.shape)
            and all(a.read.indices == here and not a.within for a in root.accesses if a.read.source is source)
        )


def _span(axis: Var, part: Interval, limit: Interval, work: Work) -> Span:
    """The cells of an axis to compute: `part`, within `limit` and the array."""
    for span in work.spans.values():
        inside = (span.start >= 0) & (span.start + span.extent <= axis.size)
        if part == limit == span.interval and build.is_true(inside):
            return span
    most = axis.size if part.max_length is None else build.minimum(part.max_length + 1, axis.size)
    if part.max_length is not None and isinstance(part.max_length, Const) and not isinstance(most, Const):
        most = part.max_length + 1
    span = Span.of(part.low, part.high - part.low + 1, most)
    span = span.crop(build.maximum(limit.low, 0), build.minimum(limit.high + 1, axis.size))
    return Span.of(span.start, span.extent, None if is_size(span.extent) else most)


def _without_previous(stage: Stored) -> Stored:
    """A scan as a read of the stage's own array."""

    def read_back(expr: Expr) -> Expr:
        if not isinstance(expr, Previous):
            return expr
        others = iter(expr.at)
        earlier = Read(stage.array, tuple(a - 1 if a is expr.axis else next(others, a) for a in stage.axes))
        return build.guard(expr.axis > 0, build.cast(earlier, expr.dtype), expr.initial)

    return stage if stage.scan_axis is None else replace(stage, body=rewrite(stage.body, read_back))
