"""Which stages get a fast algorithm."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ynncore.counts import ceil_div, round_up
from ynncore.ir import algebra, build
from ynncore.ir.stage import Constant
from ynncore.ir.types import DType
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.dot4 import Dot4, byte_products, word_form
from ynncore.schedule.algorithms.pack_input import PackInput
from ynncore.schedule.algorithms.partial_reduce import PartialReduce
from ynncore.schedule.algorithms.widen import Widen, narrow_operands
from ynncore.schedule.algorithms.winograd import Winograd, find_pattern, has_tame_weights
from ynncore.schedule.automatic.layouts import Layouts, StageLayout
from ynncore.stages.records import Decision
from ynncore.stages.stored import Stored

_PARTS = 16
_WINOGRAD_STAGES = 3
_WIDE_PANELS = 4
"""Rows of this many panels or more count as long."""


class Option(NamedTuple):
    """An algorithm, with its time as a share of the direct one's."""

    share: float
    algorithm: Algorithm
    description: str


def choose_algorithms(stages: Mapping[str, Stored], layouts: Layouts) -> dict[Algorithm, Decision]:
    """The best algorithm for each stage that gains from one. `layouts` starts empty."""
    target = layouts.target
    chosen: dict[Algorithm, Decision] = {}
    for stage in stages.values():
        plain = layouts.add(stage)
        if not stage.reductions or not plain.workload.patterns:
            continue
        options = [
            *_winograd(plain, layouts.weight_byte_cycles),
            *_dot4(plain),
            *_widened(plain),
            *_partials(plain),
            *_packed_inputs(plain, layouts),
        ]
        best = min(options, key=lambda option: option.share, default=None)
        if best is not None and best.share < target.costs.worthwhile_share:
            text = f"{best.description}, estimated at {best.share:.0%} of the direct time"
            chosen[best.algorithm] = Decision(stage.nodes, stage.name, text)
    return chosen


def _winograd(layout: StageLayout, weight_byte_cycles: float) -> Iterator[Option]:
    """Fewer multiplications, against two transforms and more weights to fetch."""
    workload, costs = layout.workload, layout.workload.target.costs
    if (window := find_pattern(workload.stage)) is None:
        return
    sizes = [workload.typical(size) for size in window.x.source.shape]
    height, width, depth = (sizes[place] for place in window.places)
    batch, outputs = math.prod(sizes[place] for place in window.batch), workload.extents[window.channel]
    input_vectors, output_vectors = ceil_div(depth, workload.lanes), ceil_div(outputs, workload.lanes)
    fetching_one_tap = depth * outputs * DType.F32.bytes * weight_byte_cycles
    direct = costs.overlapped(layout.tiling.cycles, 3 * 3 * fetching_one_tap)
    transform_cycles = {2: costs.winograd2_transform_cycles, 4: costs.winograd4_transform_cycles}
    for tile, (inward, outward) in transform_cycles.items():
        tiles = batch * ceil_div(height - 2, tile) * ceil_div(width - 2, tile)
        points = (tile + 2) ** 2
        steps = points * tiles * (depth + costs.winograd_product_start_steps) * output_vectors
        products = costs.overlapped(
            steps / costs.pipes * costs.winograd_product_factor, points * fetching_one_tap
        )
        transforms = tiles * (inward * input_vectors + outward * output_vectors)
        transforms += batch * height * width * (input_vectors + costs.winograd_guard_cycles)
        share = (products + transforms + _WINOGRAD_STAGES * costs.kernel_start_cycles) / direct
        if share < costs.worthwhile_share and has_tame_weights(window):
            algorithm = Winograd(workload.stage.name, tile)
            yield Option(share, algorithm, f"Winograd F({tile}) saves multiplications")


def _dot4(layout: StageLayout) -> Iterator[Option]:
    workload, costs = layout.workload, layout.workload.target.costs
    for product in byte_products(workload.stage):
        form = word_form(product, workload.target)
        pattern = next(pattern for pattern in workload.patterns if pattern.source is product.x.source)
        for axis in product.reduction.axes:
            count = workload.extents[axis]
            if count % form.step:  # a padded copy puts the axis innermost
                makes_words = axis in product.x.indices and count > 2
            else:
                makes_words = pattern.strides.get(axis) == 1
            # With one row, the direct sum may run along the weights' rows. Words do better across them.
            outputs = math.prod(
                workload.extents[each] for each in workload.stage.axes if each in product.w.free
            )
            is_across = layout.axis not in pattern.strides or outputs >= workload.lanes
            if makes_words and is_across:
                words = round_up(count, form.step) // form.word
                share = words / count * costs.dot4_step_share + costs.dot4_fixed_share
                algorithm = Dot4(workload.stage.name, axis.name)
                yield Option(share, algorithm, f"its bytes are multiplied {form.word} at a time")


def _widened(layout: StageLayout) -> Iterator[Option]:
    """A product with weights converts each narrow element that it broadcasts, in every register tile."""
    workload, tiling, costs = layout.workload, layout.tiling, layout.workload.target.costs
    if layout.axis not in workload.stage.axes or not any(each.is_packable for each in workload.patterns):
        return
    for source in narrow_operands(workload.stage):
        if any(each.source is source and layout.axis in each.strides for each in workload.patterns):
            continue
        vectors = math.prod(map(workload.typical, source.shape)) / workload.lanes
        copying = vectors * costs.widening_cycles + costs.kernel_start_cycles
        share = (tiling.cycles + copying) / (tiling.cycles * (1 + 1 / tiling.vectors))
        yield Option(share, Widen(workload.stage.name, source.name), f"'{source.name}' is widened once")


def _partials(layout: StageLayout) -> Iterator[Option]:
    """A long reduction with few results has no tiles to share. Its parts are the same on any machine."""
    workload, stage, costs = layout.workload, layout.workload.stage, layout.workload.target.costs
    results = math.prod(workload.extents[axis] for axis in stage.axes)
    if len(stage.reductions) > 1 or len(stage.reductions[0].sources) > 1 or stage.scan_axis is not None:
        return
    one_tile = workload.lanes if layout.axis in stage.axes else 1
    if layout.tiling.cycles < costs.least_partial_cycles or results > one_tile:
        return
    depths = {axis: max(s.depths.get(axis, 0) for s in workload.patterns) for axis in stage.reduction_axes}
    axis = max(depths, key=lambda each: (workload.extents[each] >= _PARTS, depths[each]))
    if (
        workload.extents[axis] >= _PARTS
        and not workload.lengths
        and not any(s.is_packable for s in workload.patterns)
    ):
        yield Option(
            costs.partial_reduce_share,
            PartialReduce(stage.name, axis.name, _PARTS),
            f"it is reduced in {_PARTS} parts that threads share",
        )


def _packed_inputs(layout: StageLayout, layouts: Layouts) -> Iterator[Option]:
    """A copy pays where many results read an operand that is scattered, along the vectors or between them."""
    workload, stage, target = layout.workload, layout.workload.stage, layout.workload.target
    last = next((axis for axis in stage.axes[::-1] if axis.size != 1 and axis not in workload.lengths), None)
    moving = [
        (pattern, access)
        for pattern, access in zip(workload.patterns, workload.accesses, strict=True)
        if pattern.within and last in pattern.strides
    ]
    if last is None or len(moving) != 1 or any(pattern.is_packable for pattern in workload.patterns):
        return
    ((pattern, access),) = moving
    lines = [algebra.linear_in(index, last) for index in access.read.indices if last in index.free]
    is_unit_step = len(lines) == 1 and lines[0] is not None and lines[0][0] is build.const(1)
    reuse = math.prod(workload.extents[axis] for axis in stage.axes if not pattern.strides.get(axis))
    if isinstance(pattern.source, Constant) or reuse < target.costs.least_packing_reuse or not is_unit_step:
        return
    extent, width = workload.extents[last], workload.lanes * (4 if target.registers > 16 else 2)
    is_long = extent >= _WIDE_PANELS * width
    is_one_panel = isinstance(last.size, int) and extent % width != 0 and not is_long
    algorithm = PackInput(stage.name, pattern.source.name, last.name, extent if is_one_panel else width)
    what = f"'{pattern.source.name}' is copied into panels along {last.name}"
    if pattern.strides[last] != 1:
        cycles = sum(layouts.cycles(layouts.add(part)) for part in algorithm.rewrite(stage, str, target))
        layouts.add(stage)
        yield Option((cycles + target.costs.kernel_start_cycles) / layouts.cycles(layout), algorithm, what)
        return
    # Steps that lie far apart defeat the prefetcher, and compete for the same cache sets.
    outgrows_l1 = workload.steps * width * pattern.source.dtype.bytes > target.l1_bytes
    step = pattern.strides.get(pattern.within[0]) or 0
    has_distant_steps = is_long or step >= _WIDE_PANELS * width
    if has_distant_steps and outgrows_l1 and len(pattern.within) == 1 and not workload.lengths:
        yield Option(target.costs.packed_product_share + target.costs.packing_rows / reuse, algorithm, what)
