"""Copies that put a varying operand where a register tile can read it whole vectors at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ynncore.errors import ScheduleError
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read, Var
from ynncore.ir.stage import Array
from ynncore.ir.traverse import replace_reads
from ynncore.ir.types import DType
from ynncore.schedule.algorithms import Algorithm
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target


def part_of(whole: Stored, name: str, axes: Sequence[Var], element: Callable[..., Expr]) -> Stored:
    """A new stage, stored in the order of its axes, that does some of the work of `whole`."""
    body = element(*(build.const(0) if axis.size == 1 else axis for axis in axes))
    array = Array(name, body.dtype, tuple(axis.size for axis in axes))
    return Stored(array, tuple(axes), body, whole.nodes, is_pinned=True)


def enlarged(whole: Stored, name: str, source: Array, shape: Sequence[Dim], dtype: DType) -> Stored:
    """A copy of an array as `dtype`, with zeros after its end up to `shape`."""

    def element(*indices: Expr) -> Expr:
        inside = build.all_of(index < size for index, size in zip(indices, source.shape, strict=True))
        return build.guard(inside, build.cast(source.stored(indices), dtype), 0)

    axes = [build.axis(f"i{position}", size) for position, size in enumerate(shape)]
    return replace(part_of(whole, name, axes, element), is_pinned=False)


def _used_range(index: Expr, size: Dim) -> tuple[int, Dim]:
    """The first cell of a dimension that an index can reach, and how many."""
    low, high = index.limits
    if isinstance(size, int) and 0 <= low <= high < size:
        return int(low), int(high - low) + 1
    return 0, size


@dataclass(frozen=True)
class PackInput(Algorithm):
    """Copies what a reduction reads of `source` into panels along `axis`, `width` elements wide."""

    source: str
    axis: str
    width: int

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        axis = next((each for each in stage.axes if each.name == self.axis), None)
        found = [
            a
            for a in stage.accesses
            if a.read.source.name == self.source and a.within and axis in a.read.free
        ]
        if not found or axis is None:
            raise ScheduleError(
                f"no reduction in '{stage.name}' reads '{self.source}' along an axis '{self.axis}'."
            )
        if self.width < 1:
            raise ScheduleError(f"a panel must be at least 1 wide, not {self.width}.")
        read, summed, width = found[0].read, set(found[0].within), self.width
        source = read.source
        split = max(place for place, index in enumerate(read.indices) if axis in index.free)
        others = [place for place in range(source.rank) if place != split]
        before = [place for place in others if summed.isdisjoint(read.indices[place].free)]
        after = [place for place in others if place not in before]

        # Keys are often one part of a product that also holds the queries and the values.
        used = list(map(_used_range, read.indices, source.shape))
        starts, sizes = [start for start, _ in used], [size for _, size in used]

        def arranged(items: Sequence[Dim], panel: Dim, lane: Dim) -> list[Dim]:
            return [*(items[place] for place in before), panel, *(items[place] for place in after), lane]

        def element(*indices: Expr) -> Expr:
            at = dict(zip((*before, split, *after), indices, strict=False))
            position, size = at[split] * width + indices[-1], sizes[split]
            plain, clamped = (
                source.stored((at | {split: index})[place] + starts[place] for place in range(source.rank))
                for index in (position, build.minimum(position, size - 1))
            )
            return build.guard(at[split] < size // width, plain, clamped)

        shape = arranged(sizes, build.ceil_div(sizes[split], width), width)
        labels = [*(f"i{place}" for place in before), "panel", *(f"i{place}" for place in after), "lane"]
        copy = part_of(stage, name("panels"), list(map(build.axis, labels, shape)), element)
        local = [index - start for index, start in zip(read.indices, starts, strict=True)]
        packed = copy.array.stored(arranged(local, local[split] // width, local[split] % width))

        def redirect(each: Read) -> Expr:
            return packed if each is read else each

        return [copy, replace(stage, body=replace_reads(stage.body, redirect))]
