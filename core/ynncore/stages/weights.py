"""Weights as stages see them: which reads are of weights, and the arrays made from those at compile time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ynncore.counts import ceil_div, round_up
from ynncore.evaluate.arrays import evaluate_stage
from ynncore.graph.spill import release_spilled
from ynncore.ir import build
from ynncore.ir.expr import Const, Expr, Guard, Read, Var
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.traverse import reads_in, walk
from ynncore.ir.types import Data
from ynncore.stages.stored import Stored

_CHUNK_BYTES = 4 << 20
"""How much of a weight is rearranged at once."""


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
        """Chunk by chunk, so that neither a spilled source nor a padded copy is ever whole in memory."""
        made: dict[Array, Data] = {
            source: source.make() for source in self.values.sources if isinstance(source, Derived)
        }
        data = evaluate_stage(self.values, made, {})
        for part, place in self._chunks(data, target):
            place[...] = self._arranged(part, target.shape)
            release_spilled()

    def _chunks(self, data: Data, target: Data) -> Iterator[tuple[Data, Data]]:
        """Matching parts of the two, cut along the axis whose elements lie furthest apart in the source."""
        before_lanes = data.ndim if self.panel_axis is None else target.ndim + self.lane_axis
        axes = [axis for axis in range(before_lanes) if data.shape[axis] > 1]
        if data.nbytes <= _CHUNK_BYTES or not axes:
            yield data, target
            return
        axis = max(axes, key=lambda each: abs(data.strides[each]))
        group = 1  # The steps along that axis that make one step in the target.
        if axis == self.panel_axis:
            group *= target.shape[self.lane_axis]
        if axis == self.shared_axis:
            group *= 8 // self.values.dtype.bits
        step = round_up(ceil_div(data.shape[axis] * _CHUNK_BYTES, data.nbytes), group)
        before = (slice(None),) * axis
        for start in range(0, data.shape[axis], step):
            end = start + step
            yield data[(*before, slice(start, end))], target[(*before, slice(start // group, end // group))]

    def _arranged(self, data: Data, shape: tuple[int, ...]) -> Data:
        if self.panel_axis is not None:
            panels = _split(data, self.panel_axis, shape[self.lane_axis])
            data = np.moveaxis(panels, self.panel_axis + 1, self.lane_axis)
        if self.shared_axis is not None:
            bits = self.values.dtype.bits
            fields = np.moveaxis(
                _split(data.view(np.uint8), self.shared_axis, 8 // bits), self.shared_axis + 1, 0
            )
            data = np.bitwise_or.reduce(
                [(field & (2**bits - 1)) << (bits * i) for i, field in enumerate(fields)]
            )
        return data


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


def is_narrow_float(read: Read) -> bool:
    return read.dtype.is_float and read.dtype.arithmetic is not read.dtype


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
