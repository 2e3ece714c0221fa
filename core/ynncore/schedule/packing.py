"""Packing: an operand copied into the order in which a register tile reads it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ynncore.interpret.arrays import evaluate_stage
from ynncore.ir import build
from ynncore.ir.expr import Const, Expr, Guard, Read, Var
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.traverse import reads_in, replace_reads, walk
from ynncore.ir.types import Data, DType
from ynncore.schedule.plan import Plan
from ynncore.schedule.stored import Stored


@dataclass(frozen=True, eq=False, repr=False)
class Packed(Array):
    """Constants rearranged for one kernel. They are made at compile time, not when a schedule is shown.

    `values` has the panel axis in its place, `panel_axis`; here it is split, with the inner part last.
    Integers narrower than a byte share bytes along `shared_axis` of the result.
    """

    values: Stage
    panel_axis: int | None
    shared_axis: int | None = None

    def fill(self, target: Data) -> None:
        data = evaluate_stage(self.values, {}, {})
        if self.panel_axis is not None:
            data = np.moveaxis(_split(data, self.panel_axis, target.shape[-1]), self.panel_axis + 1, -1)
        if self.shared_axis is not None:
            bits = self.values.dtype.bits
            fields = np.moveaxis(
                _split(data.view(np.uint8), self.shared_axis, 8 // bits), self.shared_axis + 1, 0
            )
            data = sum((field & (2**bits - 1)) << (bits * i) for i, field in enumerate(fields))  # type: ignore[assignment]
        target[...] = data


def _split(data: Data, axis: int, size: int) -> Data:
    """One axis as two, the inner of the given size, with zeros at the end."""
    if missing := -data.shape[axis] % size:
        filler = np.zeros((*data.shape[:axis], missing, *data.shape[axis + 1 :]), data.dtype)
        data = np.concatenate((data, filler), axis)
    return data.reshape(*data.shape[:axis], -1, size, *data.shape[axis + 1 :])


def is_weight(expr: Expr) -> bool:
    """Whether an expression is a read of constants at a position that the axes alone decide."""
    return (
        isinstance(expr, Read)
        and isinstance(expr.source, Constant)
        and not any(index.reads for index in expr.indices)
        and all(isinstance(v, Var) and isinstance(v.extent, Const) for v in expr.free)
    )


def operands_of(stage: Stored) -> Iterator[Read]:
    """The reads that reductions repeat, unguarded and no larger than their source: those worth packing."""
    for access in stage.accesses:
        axes = [variable for variable in access.read.free if isinstance(variable, Var)]
        if set(axes).isdisjoint(access.within) or any(index.reads for index in access.read.indices):
            continue
        surplus = build.const(
            build.product(axis.size for axis in axes) - build.product(access.read.source.shape)
        )
        if surplus.limits[1] <= 0 and access.read not in _guarded_in_reductions(stage):
            yield access.read


def _guarded_in_reductions(stage: Stored) -> set[Read]:
    guards = (expr for reduction in stage.reductions for expr in walk(reduction) if isinstance(expr, Guard))
    return set(reads_in(*guards))


def panel_order(stage: Stored, read: Read, loop_order: Sequence[str]) -> list[Var]:
    """The axes that a read moves with: the stage's own first, then the reduction's in loop order."""
    summed = sorted(stage.reduction_axes, key=lambda axis: loop_order.index(axis.name))
    return [axis for axis in (*stage.axes, *summed) if axis in read.free]


def pack_weights(stage: Stored, plan: Plan) -> Stored:
    """The stage reading its weights from panels as wide as its register tile."""
    vector = plan.vector
    panel = next((a for a in stage.axes if vector and a.name == vector.axis and plan.pack_weights), None)
    tiles = [
        lp.step for lp in plan.loops if panel and lp.axis == panel.name and lp.kind in ("serial", "parallel")
    ]
    order = [loop.axis for loop in plan.loops]
    packed: dict[Read, Expr] = {}
    for read in filter(is_weight, operands_of(stage)):
        axes, is_narrow = panel_order(stage, read, order), read.source.dtype.bits < 8
        padded = any(stage.interior.get(axis, axis.size) != axis.size for axis in axes)
        if padded or not (is_narrow or (plan.pack_weights and vector)):
            continue
        shape, index = [axis.size for axis in axes], list[Expr](axes)
        values = Stage(read.source.name, read.dtype, tuple(shape), tuple(axes), read)
        position = axes.index(panel) if panel in axes and panel is not None else None
        if position is not None and panel is not None:
            width = tiles[-1] if tiles and isinstance(tiles[-1], int) else _whole_vectors(plan, panel)
            shape[position], index[position] = build.ceil_div(panel.size, width), panel // width
            shape.append(width)
            index.append(panel % width)
        if is_narrow:
            packed[read] = _read_narrow(values, shape, index, position, len(axes) - 1)
        else:
            packed[read] = Read(Packed(values.name, read.dtype, tuple(shape), values, position), tuple(index))
    return (
        replace(stage, body=replace_reads(stage.body, lambda read: packed.get(read, read)))
        if packed
        else stage
    )


def _whole_vectors(plan: Plan, axis: Var) -> int:
    assert isinstance(axis.size, int)
    steps = [loop.step for loop in plan.loops if loop.axis == axis.name and isinstance(loop.step, int)]
    lanes = 1 << ((steps[-2] if len(steps) > 1 else axis.size) - 1).bit_length()
    return -(-axis.size // lanes) * lanes


def _read_narrow(
    values: Stage, shape: list[Expr | int], index: list[Expr], panel: int | None, axis: int
) -> Expr:
    """An integer of 2 or 4 bits, taken from the byte that it shares with its neighbours along `axis`."""
    dtype = values.dtype
    count, field = 8 // dtype.bits, index[axis] % (8 // dtype.bits)
    shape[axis], index[axis] = build.ceil_div(shape[axis], count), index[axis] // count
    byte = build.cast(
        Read(Packed(values.name, DType.U8, tuple(shape), values, panel, axis), tuple(index)), DType.I32
    )
    top = byte << build.cast(32 - dtype.bits * (field + 1), DType.I32)
    number = (top if dtype.is_signed else build.bitcast(top, DType.U32)) >> (32 - dtype.bits)
    return build.cast(number, dtype)
