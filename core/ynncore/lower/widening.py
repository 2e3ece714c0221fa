"""Narrow weights converted once per panel, where many register tiles use the same panel in turn."""

from __future__ import annotations

from dataclasses import replace

from ynncore.counts import ceil_div, round_up
from ynncore.ir import build
from ynncore.ir.expr import Cast, Const, Expr, Read, Reduce, Var
from ynncore.ir.loops import Allocate, Block, Buffer
from ynncore.ir.traverse import rewrite, substitute, walk
from ynncore.ir.types import DType
from ynncore.lower.spans import Span
from ynncore.lower.state import Lowering, Work
from ynncore.stages.plan import Loop
from ynncore.stages.weights import Packed, is_narrow_float

_LEAST_TILES = 6
"""The register tiles that must share a panel to pay for storing it."""
_WIDEST_PANEL = 128
_LARGEST_PANEL_BYTES = 512 << 10


def with_widened_panel(nest: Lowering, work: Work) -> Block | None:
    """The work after a float32 copy of its panel of weights, if the next loop starts to reuse that panel."""
    vector = nest.plan.vector
    if not nest.plan.pack_weights or vector is None or work.reducer or not work.has_axis(vector.axis):
        return None
    across, lanes = work.axis(vector.axis), nest.plan.lanes
    span = work.spans[across]
    if (
        not isinstance(span.most, Const)
        or span.most.value > _WIDEST_PANEL
        or _tiles(work, across) < _LEAST_TILES
    ):
        return None
    if lanes == 1 or (found := _narrow_weights(work, across)) is None:
        return None
    weights, summed = found
    shape = (*(axis.size for axis in summed), round_up(span.most.value, lanes))
    if not build.is_true(build.const(build.product((*shape, DType.F32.bytes))) <= _LARGEST_PANEL_BYTES):
        return None
    panel = Buffer(nest.names.assign(object(), f"{weights.source.name}.panel"), DType.F32, shape, "scratch")
    element, widened = Read(panel, (*summed, across - span.start)), build.cast(weights, DType.F32)

    loops = (
        *(Loop(f"{axis.name}.widen", axis.name) for axis in summed),
        Loop(f"{across.name}.widen", across.name, lanes, "unrolled"),
        Loop(f"{across.name}.widen.lane", across.name, 1, "vector"),
    )
    spans = {across: span} | {axis: Span.of(0, axis.size) for axis in summed}
    copying = Work(loops, spans, (element,), (widened,), work.locate)

    def original(read: Read) -> Expr:
        *steps, column = read.indices
        return substitute(weights, dict(zip(summed, steps, strict=True)) | {across: column + span.start})

    values = tuple(rewrite(value, lambda expr: element if expr is widened else expr) for value in work.values)
    using = replace(work, values=values, copies={**work.copies, panel: original})
    return (Allocate(panel), *nest.lower(copying), *nest.lower(using))


def _tiles(work: Work, across: Var) -> int:
    """How many register tiles the remaining loops make along the other axes. A symbolic extent may be 1."""
    steps = {
        loop.axis: loop.step for loop in work.loops if loop.kind == "serial" and work.has_axis(loop.axis)
    }
    tiles = 1
    for name, step in steps.items():
        most = work.spans[work.axis(name)].most
        if name != across.name and isinstance(most, Const) and isinstance(step, int):
            tiles *= ceil_div(most.value, step)
    return tiles


def _narrow_weights(work: Work, across: Var) -> tuple[Read, list[Var]] | None:
    """A read of packed narrow floats that moves only with `across` and the axes that follow it here."""
    for reduction in (expr for expr in walk(*work.values) if isinstance(expr, Reduce)):
        for expr in walk(*reduction.sources):
            match expr:
                case Cast(Read(Packed()) as read, DType.F32) if is_narrow_float(read):
                    summed = [
                        index for index in read.indices if isinstance(index, Var) and index in reduction.axes
                    ]
                    if read.free == {across, *summed}:
                        return read, summed
    return None
