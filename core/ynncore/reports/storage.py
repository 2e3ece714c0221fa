"""The buffer that a kernel gives a stage: whole, a tile or a ring, and how large."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from ynncore.analysis.loop_ranges import Ranges
from ynncore.ir.expr import Apply, Op
from ynncore.ir.loops import Buffer
from ynncore.ir.stage import Array
from ynncore.lower.group import storage_order
from ynncore.lower.kernel import Kernel
from ynncore.reports.frames import shape_at
from ynncore.stages.plan import Plan
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target

Cache = Literal["L1", "L2", "L3", "memory"]


@dataclass(frozen=True)
class Storage:
    """One allocation. Each thread has its own tile or ring, and all share a whole buffer.

    `extents` follow the array's own axes, and `ring` is the one that wraps round. `sides` is 2 for a double
    buffer. `places` gives the buffer's axis for each of the array's, counted from the end.
    """

    kind: Literal["whole", "tile", "ring"]
    extents: tuple[int, ...]
    element_bytes: int
    places: tuple[int, ...]
    ring: int | None = None
    sides: int = 1

    @property
    def elements(self) -> int:
        return self.sides * math.prod(self.extents)

    @property
    def bytes(self) -> int:
        return self.elements * self.element_bytes


def storage_of(kernel: Kernel, stage: Stored, plan: Plan, sizes: Ranges) -> Storage:
    """Read from the loop IR. A stage that nothing reads at these sizes has a buffer with no room."""
    array = stage.array
    accesses = [(access, meant) for access, meant in kernel.elements.items() if meant.source is array]
    buffers = [access.source for access, _ in accesses if isinstance(access.source, Buffer)]
    buffers += [buffer for buffer, held in kernel.arguments.items() if held is array]
    order = storage_order(stage, plan)
    places = tuple(order.index(axis) - array.rank for axis in range(array.rank))
    shapes = [shape_at(buffer, sizes) for buffer in dict.fromkeys(buffers)]
    shape = max(shapes, key=math.prod, default=(0,) * array.rank)
    extents = tuple(shape[place] for place in places)
    if plan.compute_at is None:
        return Storage("whole", extents, array.dtype.bytes, places)
    sides = 2 if len(shape) > array.rank else 1
    for access, meant in accesses:
        for axis, index in enumerate(meant.indices):
            slot, slots = access.indices[places[axis]], access.source.shape[places[axis]]
            if isinstance(slot, Apply) and slot.op is Op.MOD and slot is not index and slot is index % slots:
                return Storage("ring", extents, array.dtype.bytes, places, axis, sides)
    return Storage("tile", extents, array.dtype.bytes, places, None, sides)


def whole_bytes(array: Array, sizes: Ranges) -> int:
    return math.prod(shape_at(array, sizes)) * array.dtype.bytes


def cache_for(size_bytes: int, target: Target) -> Cache:
    """The nearest level that is large enough."""
    if size_bytes <= target.l1_bytes:
        return "L1"
    if size_bytes <= target.l2_bytes:
        return "L2"
    return "L3" if size_bytes <= target.costs.l3_usable_bytes else "memory"
