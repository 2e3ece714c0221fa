"""Packing: an operand copied into the order in which a register tile reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ynncore.evaluate.arrays import evaluate_stage
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Guard, Read, Var
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.traverse import reads_in, replace_reads, walk
from ynncore.ir.types import Data, DType
from ynncore.stages.plan import Plan
from ynncore.stages.stored import Stored


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Array):
    """Constants that an algorithm makes from others. Kernels always read them through a `Packed`."""

    make: Callable[[], Data]


@dataclass(frozen=True, eq=False, repr=False)
class Packed(Array):
    """Constants rearranged for one kernel. They are made at compile time, not when a schedule is shown.

    `values` has the panel axis in its place, `panel_axis`; here it is split, with the inner part at
    `lane_axis`. Integers narrower than a byte share bytes along `shared_axis` of the result.
    """

    values: Stage
    panel_axis: int | None
    lane_axis: int = -1
    shared_axis: int | None = None

    def fill(self, target: Data) -> None:
        made: dict[Array, Data] = {
            source: source.make() for source in self.values.sources if isinstance(source, Derived)
        }
        data = evaluate_stage(self.values, made, {})
        if self.panel_axis is not None:
            panels = _split(data, self.panel_axis, target.shape[self.lane_axis])
            data = np.moveaxis(panels, self.panel_axis + 1, self.lane_axis)
        if self.shared_axis is not None:
            bits = self.values.dtype.bits
            fields = np.moveaxis(
                _split(data.view(np.uint8), self.shared_axis, 8 // bits), self.shared_axis + 1, 0
            )
            data = np.bitwise_or.reduce(
                [(field & (2**bits - 1)) << (bits * i) for i, field in enumerate(fields)]
            )
        target[...] = data


def _split(data: Data, axis: int, size: int) -> Data:
    """One axis as two, the inner of the given size, with zeros at the end."""
    if missing := -data.shape[axis] % size:
        filler = np.zeros((*data.shape[:axis], missing, *data.shape[axis + 1 :]), data.dtype)
        data = np.concatenate((data, filler), axis)
    return data.reshape(*data.shape[:axis], data.shape[axis] // size, size, *data.shape[axis + 1 :])


def is_weight(expr: Expr) -> bool:
    """Whether an expression is a read of constants at a position that the axes alone decide."""
    return (
        isinstance(expr, Read)
        and isinstance(expr.source, Constant | Derived)
        and not any(index.reads for index in expr.indices)
        and all(isinstance(v, Var) and isinstance(v.extent, Const) for v in expr.free)
    )


def packable_reads(stage: Stored) -> Iterator[Read]:
    """The reads of weights that reductions repeat, unguarded and no larger than their source."""
    guards = (expr for reduction in stage.reductions for expr in walk(reduction) if isinstance(expr, Guard))
    guarded = set(reads_in(*guards))
    for access in stage.accesses:
        read = access.read
        if isinstance(read.source, Derived):
            yield read
        elif is_weight(read) and not read.free.isdisjoint(access.within) and read not in guarded:
            axes = [variable for variable in read.free if isinstance(variable, Var)]
            whole = all(stage.interior.get(axis, axis.size) == axis.size for axis in axes)
            if whole and build.product(axis.size for axis in axes) <= build.product(read.source.shape):
                yield read


def panel_order(stage: Stored, read: Read, loop_order: Sequence[str]) -> list[Var]:
    """The axes that a read moves with: the stage's own first, then the reduction's in loop order."""
    summed = sorted(stage.reduction_axes, key=lambda axis: loop_order.index(axis.name))
    return [axis for axis in (*stage.axes, *summed) if axis in read.free]


def pack_weights(stage: Stored, plan: Plan) -> Stored:
    """The stage reading its weights from panels as wide as its register tile. Equal plans share them."""
    tiles = tuple(loop for loop in plan.loops if loop.step != 1 or loop.kind == "vector")
    key = plan.pack_weights, tiles, tuple(loop.axis for loop in plan.loops), plan.fusions
    known: dict[object, Stored | None] = vars(stage).setdefault("packings", {})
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
