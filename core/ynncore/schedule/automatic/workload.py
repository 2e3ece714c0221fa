"""A stage in numbers: its extents, its arithmetic, and how each read moves through memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ynncore.counts import round_up
from ynncore.ir import algebra, build
from ynncore.ir.expr import Apply, Cast, Const, Dim, Expr, Guard, Op, Read, Reduce, Var
from ynncore.ir.stage import Array
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve, substitute
from ynncore.ir.types import INDEX
from ynncore.stages.stored import StageRead, Stored, guarded_box
from ynncore.stages.tables import is_lookup, table_method
from ynncore.stages.weights import packable_reads
from ynncore.target.cpu import Target

Typical = Callable[[Dim], int]


class Arrangement(NamedTuple):
    """An array's dimensions as they lie in memory, outermost first, and what its rows are rounded up to."""

    order: tuple[int, ...]
    alignment: int = 1


class Arithmetic(NamedTuple):
    """Slots for one vector of results: inside its reductions, and after them."""

    inside: float
    after: float


@dataclass(frozen=True)
class AccessPattern:
    """One read. `strides` holds the axes that it moves with: elements per step, or None if that varies.

    `depths` gives the stride of the outermost dimension that each axis takes part in. Where the lanes of
    a vector along an axis have no stride but repeat a pattern, `shuffled` says how many vectors hold them.
    """

    source: Array
    within: tuple[Var, ...]
    strides: dict[Var, int | None]
    depths: dict[Var, int]
    is_packable: bool
    shuffled: dict[Var, int]


def vector_lanes(stage: Stored, target: Target) -> int:
    """How many of the widest values that a stage computes with fit in one register."""
    values = (node for node in stage.parts if node.dtype is not INDEX and not isinstance(node, Const))
    return target.vector_bytes // max((node.dtype.bytes for node in values), default=4)


class Workload:
    """`extents` has each axis at the planned sizes, and `steps` the length of the longest reduction."""

    def __init__(
        self, stage: Stored, arrangements: Mapping[Array, Arrangement], typical: Typical, target: Target
    ) -> None:
        self.stage, self.typical, self.target = stage, typical, target
        self.extents = {axis: typical(size) for axis, size in stage.interior.items()}
        self.extents |= {axis: typical(axis.size) for axis in stage.reduction_axes}
        self.cases = stage.cases
        self.lanes = vector_lanes(stage, target)
        packable = set(packable_reads(stage))
        self.accesses = [each for each in stage.accesses if not table_method(each.read, target, self.lanes)]
        """Those that go to memory, each with its entry in `patterns`."""
        self.patterns = [
            self._pattern(access, arrangements, access.read in packable) for access in self.accesses
        ]
        self.steps = max((self.times(pattern.within) for pattern in self.patterns), default=1)
        self.lengths = {
            v for axis in stage.reduction_axes for v in build.const(axis.size).free if isinstance(v, Var)
        }
        """The axes that decide how long a reduction is. A register tile cannot span them."""

    def times(self, within: Sequence[Var]) -> int:
        return math.prod(self.extents[axis] for axis in within)

    def weights_move_with(self, axes: Set[Var]) -> bool:
        return any(pattern.is_packable and not axes.isdisjoint(pattern.strides) for pattern in self.patterns)

    def bytes_of(self, array: Array) -> int:
        return math.prod(map(self.typical, array.shape)) * array.dtype.bytes

    def touched_bytes(self, array: Array) -> int:
        """A gather reads, and a write fills, only part of an array."""
        moving = [tuple(each.strides) for each in self.patterns if each.source is array]
        elements = sum(map(self.times, moving or [self.stage.axes]))
        return min(elements * array.dtype.bytes, self.bytes_of(array))

    @cached_property
    def largest_operand(self) -> AccessPattern | None:
        """Among those that its reductions read."""
        operands = (pattern for pattern in self.patterns if pattern.within)
        return max(operands, key=lambda pattern: self.bytes_of(pattern.source), default=None)

    @cached_property
    def is_piecewise(self) -> bool:
        return guarded_box(self.stage.body) is not None

    @cached_property
    def counted_axes(self) -> frozenset[Expr]:
        """Axes whose value is used other than to address memory or to pick a piece."""
        found: set[Expr] = set()
        pending, seen = [self.stage.body], set()
        while pending:
            if (node := pending.pop()) in seen or (isinstance(node, Read) and not is_lookup(node)):
                continue
            seen.add(node)
            if isinstance(node, Var):
                found.add(node)
            elif isinstance(node, Guard) and self.is_piecewise and guarded_box(node) is not None:
                pending += [node.then, node.otherwise]
            else:
                pending += node.children
        return frozenset(found)

    @cached_property
    def arithmetic(self) -> Arithmetic:
        inside = after = 0.0
        seen = set()
        pending: list[tuple[Expr, int | None]] = [(self.stage.body, None)]
        while pending:
            node, steps = pending.pop()  # `steps` is None outside all reductions
            if node in seen or (node.dtype is INDEX and not node.reads):
                continue
            seen.add(node)
            children: Sequence[Expr] = node.children
            if isinstance(node, Reduce):
                steps = (steps or 1) * self.times(node.axes)
                children = [factor for source in node.sources for factor in _factors(source, node)]
            if steps is None:
                after += self._slots(node)
            else:
                inside += steps * self._slots(node)
            pending += [(child, steps) for child in children]
        if self.cases:
            after *= 2 / self.times(self.cases)  # each case takes its share, and about as much again
        return Arithmetic(inside, after)

    def _slots(self, node: Expr) -> int:
        """What one node adds, apart from its operands. A reducer of n components takes about n² a step."""
        if isinstance(node, Reduce):
            return len(node.sources) ** 2 * max(_addends(node.sources[0]) // self.stage.word, 1)
        if isinstance(node, Read):
            costs, method = self.target.costs, table_method(node, self.target, self.lanes)
            return {"permute": costs.permuted_table_slots, "shuffle": costs.shuffled_table_slots, None: 0}[
                method
            ]
        if isinstance(node, Apply) and node.operands[0].dtype is not INDEX:
            return self.target.costs.slots(node.op)
        return 1 if isinstance(node, Cast) and not isinstance(node.value, Read) else 0

    def _pattern(
        self, access: StageRead, arrangements: Mapping[Array, Arrangement], is_packable: bool
    ) -> AccessPattern:
        source, step = access.read.source, 1
        steps = [0] * source.rank
        order, alignment = arrangements.get(source) or Arrangement(tuple(range(source.rank)))
        for dimension in reversed(order):
            size = self.typical(source.shape[dimension])
            steps[dimension], step, alignment = step, step * round_up(size, alignment), 1
        strides: dict[Var, int | None] = {}
        depths: dict[Var, int] = {}
        for index, step in zip(access.read.indices, steps, strict=True):
            for axis in index.free:
                if isinstance(axis, Var):
                    depths[axis] = max(depths.get(axis, 0), step)
                    slope, earlier = self._slope(index, axis), strides.get(axis, 0)
                    strides[axis] = None if slope is None or earlier is None else earlier + slope * step
        shuffled = {}
        for axis in (axis for axis, stride in strides.items() if stride is None):
            parts = (index * step for index, step in zip(access.read.indices, steps, strict=True))
            if count := self._vectors_touched(sum(parts, build.const(0)), axis):
                shuffled[axis] = count
        return AccessPattern(source, access.within, strides, depths, is_packable, shuffled)

    def _by_lane(self, index: Expr, axis: Var) -> tuple[Expr, Var]:
        """The index within an aligned run of one vector along an axis, and the variable for the lane."""
        lane = build.axis("lane", self.lanes)
        aligned = build.axis("vector", build.ceil_div(axis.size, self.lanes)) * self.lanes + lane
        return substitute(index, {axis: aligned}), lane

    def _vectors_touched(self, offset: Expr, axis: Var) -> int | None:
        """How many vectors hold the elements for one, if its lanes are always the same distances apart."""
        if offset.reads:
            return None
        moved, lane = self._by_lane(offset, axis)
        terms = algebra.terms_of(moved).items()
        pattern = algebra.from_terms({term: c for term, c in terms if any(lane in f.free for f in term)})
        if pattern.free != {lane}:
            return None
        places = [resolve(substitute(pattern, {lane: build.const(i)}), {}) for i in range(self.lanes)]
        return len({(place - min(places)) // self.lanes for place in places})

    def _slope(self, index: Expr, axis: Var) -> int | None:
        """How far an index moves per step of an axis, within an aligned run of one vector."""
        if index is axis:
            return 1
        if index.reads:
            return None
        if (line := algebra.linear_in(index, axis)) is None:
            line = algebra.linear_in(*self._by_lane(index, axis))
        if line is None or not is_size(line[0]):
            return None
        return int(line[0].value) if isinstance(line[0], Const) else self.typical(line[0])


def _factors(source: Expr, reduction: Reduce) -> Sequence[Expr]:
    """What is left to compute of a term once its products have joined the sum in one instruction."""
    if reduction.reducer.op is Op.ADD and isinstance(source, Apply):
        if source.op is Op.MUL:
            return source.operands
        if source.op is Op.ADD and source.dtype.is_integer:
            return ()
    return (source,)


def _addends(term: Expr) -> int:
    """How many integer products a term adds up."""
    if isinstance(term, Apply) and term.op is Op.ADD and term.dtype.is_integer:
        return sum(map(_addends, term.operands))
    return 1
