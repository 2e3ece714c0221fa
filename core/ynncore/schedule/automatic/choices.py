"""Which stages get a fast algorithm."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ynncore.ir import algebra, build
from ynncore.ir.stage import Constant
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.copies import PackInput
from ynncore.schedule.algorithms.winograd import Winograd, find_pattern, has_tame_weights
from ynncore.schedule.algorithms.words import WORD, Dot4, byte_products
from ynncore.schedule.automatic.layouts import Layout, Layouts
from ynncore.schedule.program import Program
from ynncore.schedule.records import Decision
from ynncore.schedule.stored import Stored
from ynncore.target import costs
from ynncore.target.cpu import Target

_LEAST_REUSE = 4
_WORTHWHILE = 0.9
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
            [*_winograd(plain, streaming), *_words(plain), *_packed_inputs(plain, layouts)]
            if stage.reductions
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


def _winograd(layout: Layout, streaming: float) -> Iterator[Option]:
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


def _words(layout: Layout) -> Iterator[Option]:
    workload = layout.workload
    for reduction, x, _ in byte_products(workload.stage):
        stream = next(stream for stream in workload.streams if stream.source is x.source)
        for axis in reduction.axes:
            count = workload.extents[axis]
            fits = count % WORD == 0 or axis in x.indices
            if stream.strides.get(axis) == 1 and layout.axis not in stream.strides and fits:
                share = -(-count // WORD) / count / 2 + 0.2
                yield share, Dot4(workload.stage.name, axis.name), "its bytes are multiplied four at a time"


def _packed_inputs(layout: Layout, layouts: Layouts) -> Iterator[Option]:
    """A copy pays where many results read an operand that is scattered along the axis best for vectors."""
    workload, stage = layout.workload, layout.workload.stage
    width = workload.lanes * (4 if workload.target.registers > 16 else 2)
    last = next((axis for axis in stage.axes[::-1] if axis.size != 1 and axis not in workload.lengths), None)
    for stream, access in zip(workload.streams, stage.accesses, strict=True):
        reuse = math.prod(workload.extents[axis] for axis in stage.axes if not stream.strides.get(axis))
        if isinstance(stream.source, Constant) or not stream.within or reuse < _LEAST_REUSE:
            continue
        others = {
            axis
            for other in workload.streams
            if other.within and other is not stream
            for axis in other.strides
        }
        own = [axis for axis in stage.axes if axis in stream.strides and axis not in others]
        if (
            not own
            or own[-1] is not last
            or stream.strides[last] == 1
            or any(other.is_packable for other in workload.streams)
        ):
            continue
        lines = [algebra.linear_in(index, own[-1]) for index in access.read.indices if own[-1] in index.free]
        if len(lines) != 1 or lines[0] is None or lines[0][0] is not build.const(1):
            continue
        extent = workload.extents[last]
        narrowed = extent if isinstance(last.size, int) and extent % width and extent < 4 * width else width
        algorithm = PackInput(stage.name, stream.source.name, own[-1].name, narrowed)
        cycles = sum(
            layouts.cycles(layouts.add(part)) for part in algorithm.rewrite(stage, str, workload.target)
        )
        layouts.add(stage)
        what = f"'{stream.source.name}' is copied into panels along {own[-1].name}"
        yield (cycles + costs.KERNEL_START) / layouts.cycles(layout), algorithm, what
