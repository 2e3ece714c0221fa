"""A schedule from afar: its kernels in running order, and the buffers that pass between them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from ynncore.analysis.loop_ranges import Ranges, range_of, ranges_of_sizes
from ynncore.ir.stage import Array
from ynncore.reports.frames import shape_at
from ynncore.reports.labels import Label
from ynncore.reports.storage import whole_bytes
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import THREADS
from ynncore.stages.stored import Stored


@dataclass(frozen=True)
class Passed:
    """A whole array. Kernels go by their places in `schedule.groups`, and an input has no `writer`."""

    array: Array
    shape: tuple[int, ...]
    bytes: int
    writer: int | None
    readers: tuple[int, ...]
    output: str | None = None


@dataclass(frozen=True)
class Dataflow:
    """Kernels with equal `patterns` do the same work in the same loops, on other data."""

    buffers: Mapping[str, Passed]
    patterns: tuple[Hashable, ...]

    def read_by(self, kernel: int) -> list[Passed]:
        return [buffer for buffer in self.buffers.values() if kernel in buffer.readers]

    def written_by(self, kernel: int) -> list[Passed]:
        return [buffer for buffer in self.buffers.values() if buffer.writer == kernel]


def dataflow(
    schedule: Schedule, labels: Mapping[str, Label], sizes: Mapping[str, int], threads: int
) -> Dataflow:
    """It comes from the plans alone, so nothing is lowered."""
    known = ranges_of_sizes({**sizes, THREADS.name: threads})
    writers: dict[Array, int | None] = dict.fromkeys(schedule.program.inputs.values())
    readers: dict[Array, dict[int, None]] = {}
    for index, members in enumerate(schedule.groups):
        writers |= {m.array: index for m in members if schedule.plans[m.name].compute_at is None}
        for source in (source for member in members for source in member.sources):
            if writers.get(source, index) != index:
                readers.setdefault(source, {})[index] = None
    outputs = {stage.name: name for name, stage in schedule.program.outputs.items()}
    buffers = {
        array.name: Passed(
            array,
            shape_at(array, known),
            whole_bytes(array, known),
            writer,
            tuple(readers.get(array, ())),
            outputs.get(array.name),
        )
        for array, writer in writers.items()
    }
    patterns = (
        tuple(_pattern(schedule, member, labels[member.name], known) for member in members)
        for members in schedule.groups
    )
    return Dataflow(buffers, tuple(patterns))


def _pattern(schedule: Schedule, stage: Stored, label: Label, known: Ranges) -> Hashable:
    plan = schedule.plans[stage.name]
    places = (
        level and schedule.plans[level.stage].position(level.loop)
        for level in (plan.compute_at, plan.store_at)
    )
    return (
        shape_at(stage.array, known),
        stage.array.dtype,
        label.part,
        tuple(range_of(axis.size, known) for axis in stage.reduction_axes),
        tuple(node.operator.label for node in stage.nodes),
        tuple((range_of(loop.step, known), loop.kind) for loop in plan.loops),
        tuple(places),
    )
