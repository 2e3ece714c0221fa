"""Where a segment's intermediate arrays lie. Sizes that creep upwards keep one layout, with room to grow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ynncore.ir.expr import Dim
from ynncore.ir.stage import Array
from ynncore.ir.types import Data
from ynncore.runtime.memory.plan import Block, MemoryPlan, plan_memory
from ynncore.runtime.segments import Segment

_SHORTEST_CREEPING = 8
_CREEP = 8
"""A size creeps when it outgrows the layout by no more than one part in this many, and one."""
_HEADROOM = 1.5


@dataclass(frozen=True, eq=False)
class Arena:
    """A memory plan made for the sizes `most`. It also serves those down to `least`."""

    plan: MemoryPlan
    least: Mapping[str, int]
    most: Mapping[str, int]
    offsets: Data
    room: Data
    """The bytes that each block may take."""

    def covers(self, sizes: Mapping[str, int]) -> bool:
        return all(self.least[name] <= sizes[name] <= most for name, most in self.most.items())

    def holds(self, sizes: Mapping[str, int], needed: Data) -> bool:
        return self.covers(sizes) and bool((needed <= self.room).all())

    def plan_at(self, needed: Data) -> MemoryPlan:
        """The plan, with the blocks at the sizes that they have."""
        pairs = zip(self.plan.blocks, needed.tolist(), strict=True)
        return replace(self.plan, blocks=tuple(replace(block, size=max(size, 0)) for block, size in pairs))


class ArenaPlanner:
    """`sizes` has the arrays of a segment that lie in the arena, with their bytes, in the blocks' order."""

    def __init__(self, segment: Segment, views: Mapping[str, Sequence[str]]) -> None:
        self._segment = segment
        self.sizes: dict[Array, Dim] = {}
        self._blocks: list[Block] = []
        last = {array: number for number, step in enumerate(segment.steps) for array in step.sizes}
        numbers: dict[Array, int] = {}
        for first, step in enumerate(segment.steps):
            for stage in step.results:
                if (array := stage.array) not in segment.slots:
                    reusable = tuple(numbers[old] for old in step.overwrites if old in numbers)
                    numbers[array], self.sizes[array] = len(numbers), step.sizes[array]
                    aliases = tuple(views.get(array.name, ()))
                    self._blocks.append(
                        Block(array.name, 0, first, last[array], stage.nodes, reusable, aliases)
                    )

    def exact(self, sizes: Mapping[str, int], values: Mapping[Dim, int]) -> Arena:
        """The layout for just these sizes, at which the segment's formulas have these values."""
        room = [max(values[size], 0) for size in self.sizes.values()]
        blocks = [replace(block, size=size) for block, size in zip(self._blocks, room, strict=True)]
        plan = plan_memory(blocks, [step.name for step in self._segment.steps])
        own = {name: sizes[name] for name in self._segment.symbols}
        return Arena(plan, own, own, np.array(plan.offsets, np.int64), np.array(room, np.int64))

    def up_to(self, most: Mapping[str, int], threads: int) -> Arena:
        """One layout for these sizes and all smaller ones."""
        arena = self.exact(most, self._segment.evaluate(most, threads))
        return replace(arena, least=dict.fromkeys(arena.most, 0))

    def roomy(self, sizes: Mapping[str, int], earlier: Arena, threads: int) -> Arena | None:
        """A layout with room to grow, if the sizes have only crept past those of an earlier one."""
        most = dict(earlier.most)
        for name, limit in earlier.most.items():
            size = sizes[name]
            if size >= _SHORTEST_CREEPING and limit < size <= limit + limit // _CREEP + 1:
                most[name] = int(size * _HEADROOM)
            elif not earlier.least[name] <= size <= limit:
                return None
        arena = self.exact(most, self._segment.evaluate(most, threads))
        return replace(arena, least={name: sizes[name] for name in most})


def in_a_row(plans: Sequence[MemoryPlan]) -> MemoryPlan:
    """The plans of segments that use one arena in turn, as one."""
    blocks: list[Block] = []
    steps: list[str] = []
    placements = []
    for plan in plans:
        first_block, first_step = len(blocks), len(steps)
        for block, placement in zip(plan.blocks, plan.placements, strict=True):
            reusable = tuple(first_block + old for old in block.in_place_of)
            first, last = first_step + block.first, first_step + block.last
            blocks.append(replace(block, first=first, last=last, in_place_of=reusable))
            if placement.overwrites is not None:
                placement = replace(placement, overwrites=first_block + placement.overwrites)
            placements.append(placement)
        steps += plan.steps
    largest = max(plans, key=lambda plan: plan.size)
    return MemoryPlan(tuple(blocks), tuple(steps), tuple(placements), largest.size, largest.order)
