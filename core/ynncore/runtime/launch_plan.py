"""An executable at particular sizes: its memory plan, and the table that the driver walks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ynncore.codegen.interface import CLOCK, CONTEXT_SLOTS, SCRATCH
from ynncore.ir.expr import Dim
from ynncore.ir.stage import Array
from ynncore.runtime.executable import Executable
from ynncore.runtime.memory.allocation import address_of, allocate, check_limit, round_up
from ynncore.runtime.memory.plan import ALIGNMENT, Block, MemoryPlan, plan_memory
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.pool import shared_pool
from ynncore.runtime.profiling.records import Records
from ynncore.runtime.steps import Launch

SERIAL_PLAN_NS = 30_000
SERIAL_STEP_NS = 3_500
"""Work below which waking other threads, or handing a step to them, costs more than it saves."""
_BATCH_NS = 20_000_000
"""A longer step runs in batches of tiles, between which an interrupt can get through."""
_SCRATCH_ALIGNMENT = 4096
"""Threads' scratch lies whole pages apart, to keep one core's prefetcher out of another's lines."""


class LaunchPlan:
    """The workspace holds the arena and then, for each of `width` threads, the largest step's scratch."""

    def __init__(self, executable: Executable, shapes: Mapping[str, Sequence[int]], threads: int) -> None:
        self.executable = executable
        self.sizes, self.values = executable.measure(shapes, threads)
        self.shapes = {array: self.shape(array) for array in executable.external}
        steps, values = executable.steps, self.values
        self.memory_plan, self.offsets = plan_arena(executable, values)
        times = executable.estimates_ns(values)
        self._is_long = sum(times) >= SERIAL_PLAN_NS
        self._tiles = [max(values[step.tiles], 0) if self._has_work(step) else 0 for step in steps]
        self._widths = [
            max(min(threads, tiles), 1) if self._is_long and time >= SERIAL_STEP_NS else 1
            for tiles, time in zip(self._tiles, times, strict=True)
        ]
        self._batches = list(map(_batch, self._tiles, self._widths, times))
        self.width = max(self._widths, default=1)
        self._scratch_at = round_up(self.memory_plan.size)
        scratch = max((values[step.scratch_bytes] for step in steps), default=0)
        self._scratch_bytes = round_up(scratch, _SCRATCH_ALIGNMENT if self.width > 1 else ALIGNMENT)
        self.workspace_bytes = self._scratch_at + self.width * self._scratch_bytes
        self._check_limit()
        self.records: list[Records] = []
        self.record_words = 0
        for step, width, tiles, time in zip(steps, self._widths, self._tiles, times, strict=True):
            self.records.append(Records.at(self.record_words, len(step.stages), width, tiles, time))
            self.record_words = self.records[-1].end
        self._write_table()

    def shape(self, array: Array) -> tuple[int, ...]:
        return tuple(map(self.values.__getitem__, array.shape))

    def _has_work(self, step: Launch) -> bool:
        """Not if its result is empty, or is a copy onto itself, as between two writes into one tensor."""
        result = step.stages[0].array
        size = step.sizes[result]
        is_in_place = step.copied is not None and self._place(step.copied, size) == self._place(result, size)
        return self.values[size] > 0 and not (is_in_place and step.copied not in self.executable.addresses)

    def _check_limit(self) -> None:
        outputs = self.executable.outputs.values()
        size = self.workspace_bytes + sum(math.prod(self.shapes[a]) * a.dtype.bytes for a in outputs)
        where = ", ".join(f"{name} = {value}" for name, value in sorted(self.sizes.items()))
        check_limit(size, f"the outputs and intermediate tensors{f' at {where}' if where else ''}")

    def _write_table(self) -> None:
        """The threads' contexts, the plan, the steps, their arguments and the patches, in one block."""
        steps = self.executable.steps
        plan_at = self.width * CONTEXT_SLOTS
        steps_at = plan_at + t.PLAN_WORDS
        arguments_at = steps_at + len(steps) * t.STEP_WORDS
        patches_at = arguments_at + sum(len(step.sizes) + len(step.parameters) for step in steps)
        most_patches = self.width + sum(len(step.sizes) for step in steps)
        table_bytes = (patches_at + most_patches * t.PATCH_WORDS) * t.WORD
        self._table = allocate(table_bytes, "the plan").view(np.int64)
        origin = address_of(self._table)
        self.address = origin + plan_at * t.WORD
        words, patches = [0] * patches_at, []
        for thread in range(self.width):
            context = thread * CONTEXT_SLOTS
            words[context + CLOCK] = shared_pool().clock
            scratch = self._scratch_at + thread * self._scratch_bytes
            patches += [origin + (context + SCRATCH) * t.WORD, t.IN_WORKSPACE, scratch]
        for number, step in enumerate(steps):
            row = steps_at + number * t.STEP_WORDS
            words[row : row + t.STEP_WORDS] = self._row(number, step, origin + arguments_at * t.WORD)
            for array, size in step.sizes.items():
                if array in self.executable.addresses:
                    words[arguments_at] = self.executable.addresses[array]
                else:
                    patches += [origin + arguments_at * t.WORD, *self._place(array, size)]
                arguments_at += 1
            for parameter in step.parameters:
                words[arguments_at] = _wrapped(self.values[parameter])
                arguments_at += 1
        words[plan_at + t.STEPS] = origin + steps_at * t.WORD
        words[plan_at + t.STEP_COUNT] = len(steps)
        words[plan_at + t.PATCHES] = origin + patches_at * t.WORD
        words[plan_at + t.PATCH_COUNT] = len(patches) // t.PATCH_WORDS
        words[plan_at + t.CONTEXTS] = origin
        words[plan_at + t.WIDTH] = self.width
        words[plan_at + t.IS_LONG] = self._is_long
        self._table[: patches_at + len(patches)] = words + patches

    def _row(self, number: int, step: Launch, arguments: int) -> list[int]:
        row = [0] * t.STEP_WORDS
        row[t.FUNCTION] = 0 if step.call else self.executable.functions[step.key].address
        row[t.ARGUMENTS] = arguments
        row[t.TILES], row[t.BATCH] = self._tiles[number], self._batches[number]
        row[t.STEP_WIDTH], row[t.CAN_FAIL] = self._widths[number], bool(step.messages)
        records = self.records[number]
        row[t.RECORD_AT], row[t.RECORD_BYTES] = records.first * t.WORD, records.words * t.WORD
        row[t.LOG_AT] = records.log * t.WORD if records.logged else 0
        return row

    def _place(self, array: Array, size: Dim) -> tuple[int, int]:
        """A kernel may read one element of an empty array, so those all point into the workspace."""
        if array in self.executable.external and self.values[size] > 0:
            return self.executable.external[array], 0
        return t.IN_WORKSPACE, self.offsets.get(array, 0)


def _wrapped(value: int) -> int:
    """As 64-bit arithmetic has it. Only products over an empty array's other axes get that large."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def _batch(tiles: int, width: int, time_ns: float) -> int:
    per_thread = int(tiles * _BATCH_NS / max(time_ns, _BATCH_NS))
    return max(per_thread, 4 if width > 1 else 1) * width


def plan_arena(executable: Executable, values: Mapping[Dim, int]) -> tuple[MemoryPlan, dict[Array, int]]:
    steps = executable.steps
    last = {array: number for number, step in enumerate(steps) for array in step.sizes}
    numbers: dict[Array, int] = {}
    blocks: list[Block] = []
    for first, step in enumerate(steps):
        for stage in step.results:
            if (array := stage.array) not in executable.external:
                reusable = tuple(numbers[old] for old in step.overwrites if old in numbers)
                size = max(values[step.sizes[array]], 0)
                numbers[array] = len(blocks)
                views = tuple(executable.views.get(array.name, ()))
                blocks.append(Block(array.name, size, first, last[array], stage.nodes, reusable, views))
    plan = plan_memory(blocks, [step.name for step in steps])
    return plan, dict(zip(numbers, plan.offsets, strict=True))
