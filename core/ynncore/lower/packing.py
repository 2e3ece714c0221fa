"""Packing: an operand copied into the order in which a register tile reads it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read, Var
from ynncore.ir.stage import Stage
from ynncore.ir.traverse import replace_reads
from ynncore.ir.types import DType
from ynncore.stages.plan import Plan
from ynncore.stages.stored import Stored
from ynncore.stages.weights import Derived, Packed, packable_reads

_packings: WeakKeyDictionary[Stored, dict[object, Stored | None]] = WeakKeyDictionary()
"""Each living stage's packed forms, by what they take from a plan. None stands for the stage itself."""


def panel_order(stage: Stored, read: Read, loop_order: Sequence[str]) -> list[Var]:
    """The axes that a read moves with: the stage's own first, then the reduction's in loop order."""
    summed = sorted(stage.reduction_axes, key=lambda axis: loop_order.index(axis.name))
    return [axis for axis in (*stage.axes, *summed) if axis in read.free]


def pack_weights(stage: Stored, plan: Plan) -> Stored:
    """The stage reading its weights from panels as wide as its register tile. Equal plans share them."""
    tiles = tuple(loop for loop in plan.loops if loop.step != 1 or loop.kind == "vector")
    key = plan.pack_weights, tiles, tuple(loop.axis for loop in plan.loops), plan.fusions
    known = _packings.setdefault(stage, {})
    if key not in known:
        known[key] = _packed(stage, plan)
    return known[key] or stage


def _packed(stage: Stored, plan: Plan) -> Stored | None:
    wanted = plan.pack_weights and plan.vector is not None
    panel = next((a for a in stage.axes if plan.vector and wanted and a.name == plan.vector.axis), None)
    order = [part for loop in plan.loops for part in plan.parts(loop.axis)]
    packed: dict[Read, Expr] = {}
    words: dict[Read, Packed] = {}
    for read in packable_reads(stage):
        is_narrow = read.source.dtype.bits < 8
        if not (wanted or is_narrow or isinstance(read.source, Derived)):
            continue
        axes = panel_order(stage, read, order)
        shape, index = [axis.size for axis in axes], list[Expr](axes)
        position = None if panel is None or panel not in axes else axes.index(panel)
        if position is not None and panel is not None:
            width = _panel_width(plan, panel)
            shape[position], index[position] = build.ceil_div(panel.size, width), panel // width
            shape.append(width)
            index.append(panel % width)
        name, sizes = read.source.name, tuple(axis.size for axis in axes)
        if stage.word > 1 and isinstance(read.source, Derived):
            # The parts of a word stay together, inside the lanes.
            part = build.axis("part_of_word", stage.word)
            whole = Read(read.source, (*read.indices[:-1], part))
            values = Stage(name, read.dtype, (*sizes, stage.word), (*axes, part), whole)
            array = words.setdefault(
                whole, Packed(name, read.dtype, (*shape, stage.word), values, position, -2)
            )
            packed[read] = Read(array, (*index, read.indices[-1]))
        elif is_narrow:
            packed[read] = _read_narrow(
                Stage(name, read.dtype, sizes, tuple(axes), read), shape, index, position
            )
        else:
            values = Stage(name, read.dtype, sizes, tuple(axes), read)
            packed[read] = Read(Packed(name, read.dtype, tuple(shape), values, position), tuple(index))
    if not packed:
        return None
    return replace(stage, body=replace_reads(stage.body, lambda read: packed.get(read, read)))


def _panel_width(plan: Plan, axis: Var) -> int:
    """The register tile's width, or without a tile the axis in whole vectors."""
    assert isinstance(axis.size, int)
    loops = [loop for loop in plan.loops if loop.axis == axis.name]
    tiles = [loop.step for loop in loops if loop.kind in ("serial", "parallel")]
    if tiles and isinstance(tiles[-1], int):
        return tiles[-1]
    steps = [loop.step for loop in loops if isinstance(loop.step, int)]
    lanes = 1 << ((steps[-2] if len(steps) > 1 else axis.size) - 1).bit_length()
    return max(-(-axis.size // lanes), 1) * lanes


def _read_narrow(values: Stage, shape: list[Dim], index: list[Expr], panel: int | None) -> Expr:
    """An integer of 2 or 4 bits, from the byte that it shares with its neighbours along the last axis."""
    dtype, axis = values.dtype, values.rank - 1
    count, field = 8 // dtype.bits, index[axis] % (8 // dtype.bits)
    shape[axis], index[axis] = build.ceil_div(shape[axis], count), index[axis] // count
    array = Packed(values.name, DType.U8, tuple(shape), values, panel, shared_axis=axis)
    top = build.cast(Read(array, tuple(index)), DType.I32) << build.cast(
        32 - dtype.bits * (field + 1), DType.I32
    )
    number = (top if dtype.is_signed else build.bitcast(top, DType.U32)) >> (32 - dtype.bits)
    return build.cast(number, dtype)
