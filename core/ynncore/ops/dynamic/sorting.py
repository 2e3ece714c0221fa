"""Sorting. Equal elements keep their order, and NaN counts as the largest number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ynncore.graph.checks import require
from ynncore.graph.limits import MAX_ELEMENTS
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite, Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.ir.types import Data, DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.movement.layout import Slice
from ynncore.ops.movement.selection import GatherElements

_LEAST_LONG_ROW, _MOST_PICKED_SHARE = 64, 0.25
"""Picking the first few before sorting them pays for a small share of a long row."""


@dataclass(frozen=True)
class ArgSort(Primitive):
    """y[a, n, b] = the position along `axis` of the n-th smallest of x[a, :, b], or the n-th largest

    With `most`, n stops there.
    """

    axis: int = -1
    descending: bool = False
    most: int | None = None

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        (x,) = inputs
        axis, shape = normalize_axis(self.axis, x.rank), list(x.shape)
        if self.most is not None:
            shape[axis] = build.dim(build.minimum(shape[axis], self.most))
        return PythonCall(self.label, self._order, (x,), ((DType.I64, tuple(shape)),)).results

    def _order(self, x: Data) -> Data:
        keys = np.moveaxis(x.astype(DType.of(x.dtype).arithmetic.numpy, copy=False), self.axis, -1)
        *outer, length = keys.shape
        if self.most and self.most <= _MOST_PICKED_SHARE * length and length >= _LEAST_LONG_ROW:
            by_row = _first_positions(keys.reshape(-1, length), self.most, self.descending)
            positions = by_row.reshape(*outer, self.most)
        else:
            positions = _all_positions(keys, self.descending)[..., : self.most]
        return np.moveaxis(positions, -1, self.axis)


def _all_positions(keys: Data, descending: bool) -> Data:
    if not descending:
        return np.argsort(keys, stable=True)
    # Sorting the reverse, and reversing that, leaves equal elements in their order.
    positions: Data = keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], stable=True)[..., ::-1]
    return positions


def _first_positions(rows: Data, count: int, descending: bool) -> Data:
    """Sorts only the elements that do not come after the count-th of their row, NaNs among them."""
    rank = rows.shape[1] - count if descending else count - 1
    bounds = np.partition(rows, rank)[:, rank, np.newaxis]
    are_later = rows < bounds if descending else rows > bounds
    row, position = np.divmod(np.flatnonzero(~are_later), rows.shape[1])
    ranked = _all_positions(rows[row, position], descending)
    by_row = ranked[np.argsort(row[ranked], stable=True)]
    starts = np.searchsorted(row, np.arange(len(rows)))
    positions: Data = position[by_row[starts[:, np.newaxis] + np.arange(count)]]
    return positions


@dataclass(frozen=True)
class TopK(Composite):
    """The `k` largest elements along `axis`, or the smallest, in order, and their positions"""

    k: Dim
    axis: int = -1
    largest: bool = True

    def decompose(self, *inputs: Value) -> tuple[Value, Value]:
        (x,) = inputs
        axis = normalize_axis(self.axis, x.rank)
        k, extent = build.const(self.k), x.shape[axis]
        require((k >= 0) & (k <= extent), f"k is {k}, but must be from 0 to the {extent} of axis {axis}.")
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        most = max(int(k.limits[1]), 0) if k.limits[1] < MAX_ELEMENTS else None
        positions = Slice((0,) * x.rank, shape, (1,) * x.rank)(ArgSort(axis, self.largest, most)(x))
        return GatherElements(axis)(x, positions), positions


@dataclass(frozen=True)
class Sort(Composite):
    """The elements along `axis` in order, and their positions"""

    axis: int = -1
    descending: bool = False

    def decompose(self, *inputs: Value) -> tuple[Value, Value]:
        (x,) = inputs
        positions = ArgSort(self.axis, self.descending)(x)
        return GatherElements(self.axis)(x, positions), positions
