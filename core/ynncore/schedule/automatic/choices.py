"""Which stages get a fast algorithm."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ynncore.ir import algebra, build
from ynncore.ir.stage import Constant
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.dot4 import Dot4, byte_products, operand_type
from ynncore.schedule.algorithms.pack_input import PackInput
from ynncore.schedule.algorithms.partial_reduce import PartialReduce
from ynncore.schedule.algorithms.winograd import Winograd, find_pattern, has_tame_weights
from ynncore.schedule.automatic.layouts import Layouts, StageLayout
from ynncore.stages.program import Program
from ynncore.stages.records import Decision
from ynncore.stages.stored import Stored
from ynncore.target import costs
from ynncore.target.cpu import Target

_LEAST_REUSE = 4
_WORTHWHILE = 0.9
_LONG_CYCLES = 50_000
_PARTS = 16
_UNSCATTERED, _COPY_ROWS = 0.7, 8
"""A product's time on panels, as a share of that on long rows; and the copy's cost, in rows."""
_TRANSFORM_CYCLES = {2: (45, 45), 4: (130, 150)}
"""Per tile and vector of channels: on the way in, and on the way out."""


def choose_algorithms(
    program: Program, stages: Mapping[str, Stored], target: Target
) -> dict[Algorithm, Decision]:
    layouts = Layouts(program, target)
    constants = {
        source for stage in stages.values() for source in stage.sources if isinstance(source, Constant)
    }
    streaming = costs.cycles_per_byte(sum(constant.data.nbytes for constant in constants), target)
    chosen: dict[Algorithm, Decision] = {}
    for stage in stages.values():
        plain = layouts.add(stage)
        options = (
            [*_winograd(plain, streaming), *_words(plain), *_partials(plain), *_packed_inputs(plain, layouts)]
            if stage.reductions and plain.workload.streams
            else []
        )
        options = [option for option in options if option[0] < _WORTHWHILE]
        if options:
            share, algorithm, what = min(options, key=lambda option: option[0])
            text = f"{what}, estimated at {share:.0%} of the direct time"
            chosen[algorithm] = Decision(stage.nodes, stage.name, text)
    return chosen


Option = tuple[float, Algorithm, str]
"""An algorithm's time as a share of the direct one's, and what it does."""


def _winograd(layout: StageLayout, streaming: float) -> Iterator[Option]:
    workload = layout.workload
    if (pattern := find_pattern(workload.stage)) is None:
        return
    sizes = [workload.typical(size) for size in pattern.x.source.shape]
    height, width, depth = (sizes[place] for place in pattern.places)
    batch, outputs = math.prod(sizes[place] for place in pattern.batch), workload.extents[pattern.channel]
    columns, weights = -(-outputs // workload.lanes), 4 * depth * outputs * streaming
    direct = _overlapped(layout.tiling.cycles, 9 * weights)
    for tile, (inward, outward) in _TRANSFORM_CYCLES.items():
        tiles, points = batch * -(-(height - 2) // tile) * -(-(width - 2) // tile), (tile + 2) ** 2
        products = points * tiles * (depth + 4) * columns / costs.PIPES * 1.15
        transforms = tiles * (inward * -(-depth // workload.lanes) + outward * columns)
        share = (_overlapped(products, points * weights) + transforms + 3 * costs.KERNEL_START) / direct
        if share < _WORTHWHILE and has_tame_weights(pattern):
            yield share, Winograd(workload.stage.name, tile), f"Winograd F({tile}) saves multiplications"


def _overlapped(arithmetic: float, streaming: float) -> float:
    """Weights are prefetched while the arithmetic goes on."""
    return max(arithmetic, streaming) + 0.3 * min(arithmetic, streaming)


def _words(layout: StageLayout) -> Iterator[Option]:
    workload = layout.workload
    word = 4 // operand_type(workload.target).bytes
    for reduction, x, _ in byte_products(workload.stage):
        stream = next(stream for stream in workload.streams if stream.source is x.source)
        for axis in reduction.axes:
            count = workload.extents[axis]
            fits = count % word == 0 or axis in x.indices
            if stream.strides.get(axis) == 1 and layout.axis not in stream.strides and fits:
                share = -(-count // word) / count / 2 + 0.2
                yield (
                    share,
                    Dot4(workload.stage.name, axis.name),
                    f"its bytes are multiplied {word} at a time",
                )


def _partials(layout: StageLayout) -> Iterator[Option]:
    """A long reduction with few results has no tiles to share. Its parts are the same on any machine."""
    workload, stage = layout.workload, layout.workload.stage
    results = math.prod(workload.extents[axis] for axis in stage.axes)
    if len(stage.reductions) > 1 or len(stage.reductions[0].sources) > 1 or stage.scan_axis is not None:
        return
    if layout.tiling.cycles < _LONG_CYCLES or results > (workload.lanes if layout.axis in stage.axes else 1):
        return
    depths = {axis: max(s.depths.get(axis, 0) for s in workload.streams) for axis in stage.reduction_axes}
    axis = max(depths, key=lambda each: (workload.extents[each] >= _PARTS, depths[each]))
    if (
        workload.extents[axis] >= _PARTS
        and not workload.lengths
        and not any(s.is_packable for s in workload.streams)
    ):
        yield (
            0.5,
            PartialReduce(stage.name, axis.name, _PARTS),
            f"it is reduced in {_PARTS} parts that threads share",
        )


def _packed_inputs(layout: StageLayout, layouts: Layouts) -> Iterator[Option]:
    """A copy pays where many results read an operand that is scattered, along the vectors or between them."""
    workload, stage, target = layout.workload, layout.workload.stage, layout.workload.target
    last = next((axis for axis in stage.axes[::-1] if axis.size != 1 and axis not in workload.lengths), None)
    operands = [pair for pair in zip(workload.streams, stage.accesses, strict=True) if pair[0].within]
    moving = [pair for pair in operands if last in pair[0].strides]
    if last is None or len(moving) != 1 or any(stream.is_packable for stream in workload.streams):
        return
    ((stream, access),) = moving
    lines = [algebra.linear_in(index, last) for index in access.read.indices if last in index.free]
    reuse = math.prod(workload.extents[axis] for axis in stage.axes if not stream.strides.get(axis))
    if isinstance(stream.source, Constant):
        return
    if reuse < _LEAST_REUSE or len(lines) != 1 or lines[0] is None or lines[0][0] is not build.const(1):
        return
    extent, width = workload.extents[last], workload.lanes * (4 if target.registers > 16 else 2)
    is_narrow = isinstance(last.size, int) and extent % width and extent < 4 * width
    algorithm = PackInput(stage.name, stream.source.name, last.name, extent if is_narrow else width)
    what = f"'{stream.source.name}' is copied into panels along {last.name}"
    if stream.strides[last] != 1:
        cycles = sum(layouts.cycles(layouts.add(part)) for part in algorithm.rewrite(stage, str, target))
        layouts.add(stage)
        yield (cycles + costs.KERNEL_START) / layouts.cycles(layout), algorithm, what
        return
    # Steps that lie far apart defeat the prefetcher, and compete for the same cache sets.
    is_large = extent >= 4 * width and workload.steps * width * stream.source.dtype.bytes > target.l1_bytes
    if is_large and len(stream.within) == 1 and not workload.lengths:
        yield _UNSCATTERED + _COPY_ROWS / reuse, algorithm, what
