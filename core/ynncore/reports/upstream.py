"""The regions of earlier arrays that a region of one array needs."""

from __future__ import annotations

from collections.abc import Iterable

from ynncore.analysis.loop_ranges import Box, Ranges, range_of, reads_within
from ynncore.ir import build
from ynncore.ir.stage import Array
from ynncore.ir.write import Write
from ynncore.reports.frames import boxes_of, shape_at
from ynncore.stages.stored import Stored


def hull(first: Box, second: Box) -> Box:
    return tuple(
        range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True)
    )


def needed_regions(stages: Iterable[Stored], array: Array, region: Box, sizes: Ranges) -> dict[Array, Box]:
    """A bounding box for each array that `region` depends on. `stages` lists producers first."""
    needed = {array: region} if all(region) else {}
    for stage in reversed(list(stages)):
        if (box := needed.get(stage.array)) is None:
            continue
        if isinstance(stage.array, Write):  # any of its writes may land in the region
            needed[stage.array.base] = box
            box = tuple(range(range_of(build.const(axis.size), sizes)[1]) for axis in stage.axes)
            if not all(box):
                continue
        # A scan needs all of its earlier steps.
        spans = {
            a: (0 if a is stage.scan_axis else r[0], r[-1]) for a, r in zip(stage.axes, box, strict=True)
        }
        reads = reads_within(stage.body, {**sizes, **spans})
        wanted = [(read.source, part) for read, known in reads for part in boxes_of(read, known)]
        wanted += [(operand, tuple(map(range, shape_at(operand, sizes)))) for operand in stage.operands]
        for source, part in wanted:
            if all(part):
                needed[source] = hull(needed.get(source, part), part)
    return needed
