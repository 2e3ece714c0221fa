"""Keeping only some elements, so that the data decides how many results there are."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ynncore.errors import ShapeError
from ynncore.graph.limits import check_memory
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite, Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.ir.types import Data, DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Reshape


@dataclass(frozen=True)
class NonZero(Primitive):
    """y[axis, n] = the position along `axis` of the n-th element that is not 0, in row-major order"""

    count: Symbol = field(repr=False)

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        (x,) = inputs
        types = ((DType.I64, (x.rank, self.count)),)
        return PythonCall(self.label, _non_zero, (x,), types, (self.count,)).results


def _non_zero(x: Data) -> tuple[Data, tuple[int]]:
    is_kept = x.astype(bool, copy=False)
    count = int(np.count_nonzero(is_kept))
    check_memory(count * x.ndim * DType.I64.bytes, f"the positions of {count:,} elements")
    return np.argwhere(is_kept).T.reshape(x.ndim, count), (count,)


@dataclass(frozen=True)
class Compress(Composite):
    """The slices of x along `axis` at which `condition` holds. Without an axis, x is flattened first."""

    count: Symbol = field(repr=False)
    axis: int | None = None

    def decompose(self, *inputs: Value) -> Value:
        x, condition = inputs
        if condition.rank != 1:
            raise ShapeError(f"the condition must be a vector, not {condition}.")
        positions = Reshape((self.count,))(NonZero(self.count)(condition))
        if self.axis is None:
            x = Reshape((build.product(x.shape),))(x)
        return Gather(self.axis or 0)(x, positions)


@dataclass(frozen=True)
class Unique(Primitive):
    """The distinct slices of x along `axis`, where each first occurs, which one each slice is, and how often.

    Without an axis, x is flattened first. They ascend if `is_sorted`, and otherwise keep their order in x.
    """

    count: Symbol = field(repr=False)
    axis: int | None = None
    is_sorted: bool = True

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        (x,) = inputs
        shape: tuple[Dim, ...] = (build.product(x.shape),) if self.axis is None else x.shape
        axis = normalize_axis(self.axis or 0, len(shape))
        per_result = (DType.I64, (self.count,))
        distinct = (x.dtype, (*shape[:axis], self.count, *shape[axis + 1 :]))
        types = (distinct, per_result, (DType.I64, (shape[axis],)), per_result)
        return PythonCall(self.label, self._find, (x,), types, (self.count,)).results

    def _find(self, x: Data) -> tuple[Data, Data, Data, Data, tuple[int]]:
        wide = x.astype(DType.of(x.dtype).arithmetic.numpy, copy=False)
        _, firsts, inverse, counts = np.unique(wide, True, True, True, self.axis)
        inverse = inverse.ravel()
        if not self.is_sorted:
            order = np.argsort(firsts)
            firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
        return np.take(x, firsts, self.axis), firsts, inverse, counts, (len(firsts),)
