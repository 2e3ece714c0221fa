"""Sorting. Equal elements keep their order, and NaN counts as the largest number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ynncore.graph.checks import require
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


@dataclass(frozen=True)
class ArgSort(Primitive):
    """y[a, n, b] = the position along `axis` of the n-th smallest of x[a, :, b], or the n-th largest"""

    axis: int = -1
    descending: bool = False

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        (x,) = inputs
        normalize_axis(self.axis, x.rank)
        return PythonCall(self.label, self._order, (x,), ((DType.I64, x.shape),)).results

    def _order(self, x: Data) -> Data:
        keys = x.astype(DType.of(x.dtype).arithmetic.numpy, copy=False)
        if not self.descending:
            return np.argsort(keys, self.axis, "stable")
        # Sorting the reverse, and reversing that, leaves equal elements in their order.
        backwards = np.argsort(np.flip(keys, self.axis), self.axis, "stable")
        positions: Data = x.shape[self.axis] - 1 - np.flip(backwards, self.axis)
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
        positions = Slice((0,) * x.rank, shape, (1,) * x.rank)(ArgSort(axis, self.largest)(x))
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
