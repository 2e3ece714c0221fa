"""A segment at particular sizes: its memory plan, and the table that the driver walks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ynncore.codegen.interface import ALIGNMENT, CLOCK, CONTEXT_SLOTS, SCRATCH
from ynncore.counts import round_up
from ynncore.graph.limits import MAX_COMPUTED_ELEMENTS, check_memory, memory_limit
from ynncore.ir.expr import Dim
from ynncore.ir.stage import Array
from ynncore.ir.types import Data
from ynncore.runtime.memory.allocation import address_of, allocate
from ynncore.runtime.memory.arena import Arena
from ynncore.runtime.memory.plan import MemoryPlan
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.pool import shared_pool
from ynncore.runtime.native.records import Records
from ynncore.runtime.template import PlanTemplate

SERIAL_PLAN_NS = 30_000
SERIAL_STEP_NS = 3_500
"""Work below which waking other threads, or handing a step to them, costs more than it saves."""
_BATCH_NS = 20_000_000
"""A longer step runs in batches of tiles, between which an interrupt can get through."""
_FEWEST_SHARED_TILES = 4
"""In a batch, for each of the threads that share it."""
_NEAR = 64
"""How far a size may move before the steps' threads and batches are chosen afresh."""
_SCRATCH_ALIGNMENT = 4096
"""Threads' scratch lies whole pages apart, to keep one core's prefetcher out of another's lines."""


class LaunchPlan:
    """The workspace holds the arena and then, for each of `width` threads, the largest step's scratch.

    `values` has the segment's formulas at `sizes`. The arena is the `earlier` one, if that has room.
    """

    def __init__(
        self,
        template: PlanTemplate,
        sizes: Mapping[str, int],
        values: dict[Dim, int],
        threads: int,
        earlier: Arena | None,
    ) -> None:
        self.template, self.segment, self.values = template, template.segment, values
        self.sizes = {name: sizes[name] for name in self.segment.symbols}
        self.arena = self._choose_arena(earlier, threads)
        self._threads, self._planned_for = threads, self.sizes
        patches = self._patches()
        self._tiles = np.maximum(template.tiles.at(values), 0)
        self._tiles[self._idle_steps(patches)] = 0
        self._times = template.work.floats_at(values) * template.ns_per_work
        self._is_long = bool(self._times.sum() >= SERIAL_PLAN_NS)
        is_shared = self._is_long & (self._times >= SERIAL_STEP_NS)
        self._widths = np.where(is_shared, np.maximum(np.minimum(self._tiles, threads), 1), 1)
        self.width = int(self._widths.max(initial=1))
        self._scratch_at = round_up(self.arena.plan.size, ALIGNMENT)
        scratch = int(template.scratch_bytes.at(values).max(initial=0))
        self._scratch_bytes = round_up(scratch, _SCRATCH_ALIGNMENT if self.width > 1 else ALIGNMENT)
        self.workspace_bytes = self._scratch_at + self.width * self._scratch_bytes
        self.made_bytes = sum(map(values.__getitem__, self.segment.made.values()))
        self.check_memory(0)
        self._write_table(patches)

    def move_to(self, sizes: Mapping[str, int]) -> bool:
        """Becomes the plan for nearby sizes, if that takes no more than new arguments for some kernels."""
        template, arena, values = self.template, self.arena, self.values
        own = {name: sizes[name] for name in self.sizes}
        is_near = all(abs(own[name] - size) <= _NEAR for name, size in self._planned_for.items())
        if not is_near or not arena.covers(own):
            return False
        changes = self.segment.changes(values, own, self._threads)
        if not template.shaping.isdisjoint(changes):
            return False
        arrays, room = template.patch_bytes.places, self._room
        for size, value in changes.items():
            is_emptiness_changed = size in arrays and (value <= 0 or values[size] <= 0)
            if is_emptiness_changed or abs(value) > room.get(size, MAX_COMPUTED_ELEMENTS):
                return False
        for size in changes.keys() & template.argument_places.keys():
            self._arguments[template.argument_places[size]] = changes[size]
        values.update(changes)
        self.sizes = own
        vars(self).pop("memory_plan", None)
        return True

    @cached_property
    def _room(self) -> dict[Dim, int]:
        """The most that each formula for the bytes of blocks may come to."""
        places = self.template.block_bytes.places
        return {size: int(self.arena.room[blocks].min()) for size, blocks in places.items()}

    def shape(self, array: Array) -> tuple[int, ...]:
        return tuple(map(self.values.__getitem__, array.shape))

    def offset(self, array: Array) -> int:
        """Where in the workspace an array of the arena starts."""
        return int(self.arena.offsets[self.template.blocks[array]])

    @cached_property
    def memory_plan(self) -> MemoryPlan:
        return self.arena.plan_at(self.template.block_bytes.at(self.values))

    @cached_property
    def records(self) -> list[Records]:
        """Where each step's timestamps go. The driver's table learns that when this is first read."""
        columns = (self._widths.tolist(), self._tiles.tolist(), self._times.tolist())
        found: list[Records] = []
        for row, step, width, tiles, time in zip(self._rows, self.segment.steps, *columns, strict=True):
            records = Records.at(found[-1].end if found else 0, len(step.stages), width, tiles, time)
            row[t.RECORD_AT], row[t.RECORD_BYTES] = records.first * t.WORD, records.words * t.WORD
            row[t.LOG_AT] = records.log * t.WORD if records.logged else 0
            found.append(records)
        return found

    def check_memory(self, held: int) -> None:
        """Refuses to run beside `held` bytes that earlier segments have left, if that passes the limit."""
        if (size := held + self.workspace_bytes + self.made_bytes) > memory_limit():
            where = ", ".join(f"{name} = {value}" for name, value in self.sizes.items())
            check_memory(size, f"the outputs and intermediate tensors{f' at {where}' if where else ''}")

    def _choose_arena(self, earlier: Arena | None, threads: int) -> Arena:
        planner, needed = self.template.planner, self.template.block_bytes.at(self.values)
        if earlier is not None:
            if earlier.holds(self.sizes, needed):
                return earlier
            roomy = planner.roomy(self.sizes, earlier, threads)
            # Room to spare must not be what makes a run exceed the limit.
            if roomy and roomy.holds(self.sizes, needed) and 8 * roomy.plan.size < memory_limit():
                return roomy
        return planner.exact(self.sizes, self.values)

    def _patches(self) -> Data:
        """A kernel may read one element of an empty array, so those all point into the workspace."""
        template = self.template
        self._is_empty = template.patch_bytes.at(self.values) <= 0
        patches = np.empty((len(template.patch_places), t.PATCH_WORDS), np.int64)
        patches[:, t.PLACE] = template.patch_places
        patches[:, t.BASE] = np.where(self._is_empty, t.IN_WORKSPACE, template.patch_slots)
        patches[:, t.OFFSET] = np.append(self.arena.offsets, 0)[template.patch_blocks]
        return patches

    def _idle_steps(self, patches: Data) -> Data:
        """Those whose result is empty, or is a copy onto itself, as between two writes into one tensor."""
        template = self.template
        is_idle: Data = self._is_empty[template.result_patches]
        if template.copying_steps.size:
            places = patches[:, [t.BASE, t.OFFSET]]
            results = places[template.result_patches[template.copying_steps]]
            is_idle[template.copying_steps] |= (results == places[template.copied_patches]).all(1)
        return is_idle

    def _batches(self) -> Data:
        per_thread = (self._tiles * (_BATCH_NS / np.maximum(self._times, _BATCH_NS))).astype(np.int64)
        fewest = np.where(self._widths > 1, _FEWEST_SHARED_TILES, 1)
        batches: Data = np.maximum(per_thread, fewest) * self._widths
        return batches

    def _write_table(self, patches: Data) -> None:
        """The threads' contexts, the plan, the steps, their arguments and the patches, in one block."""
        template = self.template
        plan_at = self.width * CONTEXT_SLOTS
        steps_at = plan_at + t.PLAN_WORDS
        arguments_at = steps_at + template.rows.size
        patches_at = arguments_at + template.arguments.size
        scratch_patches_at = patches_at + patches.size
        end = scratch_patches_at + self.width * t.PATCH_WORDS
        table = self._table = allocate(end * t.WORD, "the plan").view(np.int64)
        origin = address_of(table)
        self.address = origin + plan_at * t.WORD

        table[:steps_at] = 0
        table[CLOCK:plan_at:CONTEXT_SLOTS] = shared_pool().clock
        plan = table[plan_at:steps_at]
        plan[t.STEPS], plan[t.STEP_COUNT] = origin + steps_at * t.WORD, len(template.rows)
        plan[t.PATCHES], plan[t.PATCH_COUNT] = origin + patches_at * t.WORD, len(patches) + self.width
        plan[t.CONTEXTS], plan[t.WIDTH], plan[t.IS_LONG] = origin, self.width, self._is_long

        rows = self._rows = table[steps_at:arguments_at].reshape(template.rows.shape)
        rows[:] = template.rows
        rows[:, t.ARGUMENTS] += origin + arguments_at * t.WORD
        rows[:, t.TILES], rows[:, t.BATCH], rows[:, t.STEP_WIDTH] = self._tiles, self._batches(), self._widths

        arguments = self._arguments = table[arguments_at:patches_at]
        arguments[:] = template.arguments
        arguments[template.parameter_places] = template.parameters.at(self.values)

        patches[:, t.PLACE] += origin + arguments_at * t.WORD
        table[patches_at:scratch_patches_at] = patches.ravel()
        for thread, patch in enumerate(table[scratch_patches_at:].reshape(self.width, t.PATCH_WORDS)):
            patch[t.PLACE] = origin + (thread * CONTEXT_SLOTS + SCRATCH) * t.WORD
            patch[t.BASE], patch[t.OFFSET] = t.IN_WORKSPACE, self._scratch_at + thread * self._scratch_bytes
