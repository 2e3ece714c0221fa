"""The memory plan: where in one arena each intermediate buffer lives, and why there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ynncore.codegen.interface import ALIGNMENT
from ynncore.collector import collector_paused
from ynncore.counts import round_up
from ynncore.errors import ArgumentError
from ynncore.graph.node import Node
from ynncore.runtime.memory.occupancy import Occupancy

TOLERANCE = 1.02
"""The search stops at an arena within this factor of the peak of live bytes, which no plan can beat."""
_REPAIR_BUDGET = 2000
"""How many placements, in all, may be spent on repairing the best order."""


@dataclass(frozen=True)
class Block:
    """A buffer of `size` bytes that is alive from kernel step `first` to `last`, inclusive.

    `in_place_of` holds the indices of the blocks that it may overwrite. The planner takes the first that
    has the same size, was written earlier and is last read at this one's first step. `views` names the
    tensors that are read through it without a copy.
    """

    name: str
    size: int
    first: int
    last: int
    nodes: tuple[Node, ...] = ()
    in_place_of: tuple[int, ...] = ()
    views: tuple[str, ...] = ()


@dataclass(frozen=True)
class Placement:
    """Where a block went: into a free `gap` of that many bytes or, with none, above those placed before."""

    offset: int
    gap: int | None = None
    overwrites: int | None = None


@dataclass(frozen=True)
class MemoryPlan:
    """An arena of `size` bytes for `blocks`, which the kernels named in `steps` use in turn."""

    blocks: tuple[Block, ...]
    steps: tuple[str, ...]
    placements: tuple[Placement, ...]
    size: int
    order: str
    """The order in which the blocks were placed, in words."""

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        return tuple(placement.offset for placement in self.placements)

    @cached_property
    def live_bytes(self) -> tuple[int, ...]:
        """The bytes alive at each step. A block and the one that it overwrites count once."""
        spans = [
            (block.size, block.first if placement.overwrites is None else block.first + 1, block.last)
            for block, placement in zip(self.blocks, self.placements, strict=True)
        ]
        return tuple(_totals(spans, len(self.steps)))

    @property
    def peak_bytes(self) -> int:
        return max(self.live_bytes, default=0)

    @property
    def peak_step(self) -> int:
        """The first step with `peak_bytes` alive."""
        return self.live_bytes.index(self.peak_bytes) if self.steps else 0

    @property
    def alive_at_peak(self) -> tuple[Block, ...]:
        """The blocks whose sizes add up to `peak_bytes`, largest first."""
        step = self.peak_step
        alive = [index for index, block in enumerate(self.blocks) if block.first <= step <= block.last]
        overwritten = {self.placements[index].overwrites for index in alive}
        blocks = [self.blocks[index] for index in alive if index not in overwritten]
        return tuple(sorted(blocks, key=lambda block: -block.size))

    @property
    def unshared_bytes(self) -> int:
        """What the blocks would take if none were reused."""
        return sum(block.size for block in self.blocks)

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """Why each block has its offset."""
        return tuple(map(self._reason, self.blocks, self.placements))

    def _reason(self, block: Block, placement: Placement) -> str:
        if not block.size:
            return "it is empty, so it takes no room"
        if placement.overwrites is not None:
            old = self.blocks[placement.overwrites].name
            return f"it overwrites '{old}' in place, which '{self.steps[block.first]}' is the last to read"
        if placement.gap is not None:
            return (
                f"the smallest gap that holds it, and is free for its whole life, has {placement.gap} bytes"
            )
        if not placement.offset:
            return "no block placed before it is alive at the same time"
        return "no gap that is free for its whole life holds it, so it goes above the blocks placed before it"


@dataclass(eq=False)
class _Slot:
    """Blocks that overwrite one another in turn, and so share an offset. The size is aligned."""

    size: int
    first: int
    last: int
    members: list[int]
    load: int = 0
    """The most bytes alive at either end of its life."""


@dataclass(frozen=True)
class _Attempt:
    order: str
    placed: dict[_Slot, Placement]
    size: int


_ORDERS: dict[str, Callable[[_Slot], tuple[int, ...]]] = {
    "largest first": lambda slot: (-slot.size, slot.first),
    "fullest step first": lambda slot: (-slot.load, -slot.size),
    "largest in bytes × steps first": lambda slot: (-slot.size * (slot.last - slot.first + 1), slot.first),
    "longest-lived first": lambda slot: (slot.first - slot.last, -slot.size),
}


@collector_paused()
def plan_memory(blocks: Sequence[Block], steps: Sequence[str]) -> MemoryPlan:
    """Best-fit offsets at which no two blocks that are alive together overlap, unless in place.

    >>> blocks = [Block("a", 256, 0, 1), Block("b", 128, 1, 2), Block("c", 256, 2, 3)]
    >>> plan = plan_memory(blocks, ["conv", "pool", "dense", "softmax"])
    >>> plan.offsets, plan.size, plan.peak_bytes
    ((0, 256, 0), 384, 384)
    """
    for block in blocks:
        if block.size < 0 or not 0 <= block.first <= block.last < len(steps):
            raise ArgumentError(
                f"block '{block.name}' has {block.size} bytes and lives from step {block.first} to "
                f"{block.last}. It needs a size of 0 or more, and a life within the {len(steps)} steps."
            )
    slots = _merge_in_place(blocks)
    best = _search(slots, len(steps))
    placements = [Placement(0)] * len(blocks)
    for slot, placement in best.placed.items():
        placements[slot.members[0]] = placement
        for old, new in zip(slot.members, slot.members[1:], strict=False):
            placements[new] = Placement(placement.offset, overwrites=old)
    return MemoryPlan(tuple(blocks), tuple(steps), tuple(placements), best.size, best.order)


def _totals(spans: Sequence[tuple[int, int, int]], steps: int) -> list[int]:
    """For each step, the sum of the sizes of the (size, first, last) spans that cover it."""
    changes = [0] * (steps + 1)
    for size, first, last in spans:
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes[:steps]))


def _merge_in_place(blocks: Sequence[Block]) -> list[_Slot]:
    slots: list[_Slot] = []
    ending_in: dict[int, _Slot] = {}
    for index in sorted(range(len(blocks)), key=lambda index: blocks[index].first):
        block = blocks[index]
        if not block.size:
            continue
        for candidate in block.in_place_of:
            old = blocks[candidate]
            if candidate in ending_in and old.size == block.size and old.first < old.last == block.first:
                slot = ending_in.pop(candidate)
                slot.members.append(index)
                slot.last = block.last
                break
        else:
            slot = _Slot(round_up(block.size, ALIGNMENT), block.first, block.last, [index])
            slots.append(slot)
        ending_in[index] = slot
    return slots


def _search(slots: Sequence[_Slot], steps: int) -> _Attempt:
    live = _totals([(slot.size, slot.first, slot.last) for slot in slots], steps)
    target = max(live, default=0) * TOLERANCE
    for slot in slots:
        slot.load = max(live[slot.first], live[slot.last])
    attempts = []
    for order, key in _ORDERS.items():
        attempts.append(_place(sorted(slots, key=key), order))
        if attempts[-1].size <= target:
            return attempts[-1]
    best = latest = min(attempts, key=lambda attempt: attempt.size)
    order = f"{best.order}, with those that did not fit moved ahead"
    for _ in range(max(_REPAIR_BUDGET // len(slots), 2)):
        fits = {slot: placement.offset + slot.size <= target for slot, placement in latest.placed.items()}
        latest = _place(sorted(fits, key=fits.__getitem__), order)
        best = min(best, latest, key=lambda attempt: attempt.size)
        if best.size <= target:
            break
    return best


def _place(slots: Sequence[_Slot], order: str) -> _Attempt:
    """Each slot in turn takes the smallest gap that holds it."""
    occupancy = Occupancy(max((slot.last - slot.first + 1 for slot in slots), default=1))
    placed: dict[_Slot, Placement] = {}
    size = 0
    for slot in slots:
        gaps, top = occupancy.gaps(slot.first, slot.last)
        fitting = [gap for gap in gaps if gap[0] >= slot.size]
        gap, offset = min(fitting) if fitting else (None, top)
        occupancy.take(slot.first, slot.last, offset, offset + slot.size)
        placed[slot] = Placement(offset, gap)
        size = max(size, offset + slot.size)
    return _Attempt(order, placed, size)
