"""Slicing and gathering."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ynncore.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from ynncore.graph.node import Value, constant
from ynncore.ir.expr import Dim, Expr
from ynncore.ops.common.axes import normalize_axes, normalize_axis
from ynncore.ops.common.slicing import from_end, span
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Reshape, Slice, Transpose
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import Axes, integer, integers, reported
from ynnviz.api.tensor import scalar
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    as_value,
    real_type,
)


def _span(key: slice, extent: Dim) -> tuple[Dim, Dim, int]:
    """The start, size and step that Python's rules give a slice."""
    step = 1 if key.step is None else integer(key.step, "a slice's step")
    if step == 0:
        raise ArgumentError("a slice's step cannot be 0.")
    return span(_slice_end(key.start), _slice_end(key.stop), step, extent)


def _slice_end(given: object) -> Dim | None:
    if isinstance(given, int | np.integer):
        return int(given)
    return None if given is None else arguments.size(given, "a slice's end", -math.inf)


def _is_position(key: object) -> bool:
    return isinstance(key, int | np.integer | Expr) and not isinstance(key, bool)


def as_indices(indices: Operand, x: Value, axis: int) -> Value:
    """Positions along an axis of x. Constant ones are checked at once."""
    chosen, extent = as_value(indices, "indices", name="indices"), x.shape[axis]
    if chosen.data is not None and not chosen.data.size:
        chosen = constant(chosen.data.astype(np.int64), "indices")
    if not real_type(chosen).is_integer:
        raise DTypeError(f"indices must be integers, not {chosen}. For a mask, use yv.where.")
    if chosen.data is not None and chosen.data.size and isinstance(extent, int):
        for index in (int(chosen.data.min()), int(chosen.data.max())):
            if not -extent <= index < extent:
                raise ShapeError(f"index {index} is out of range for axis {axis} of {x}.")
    return chosen


class Indexing(TensorBase):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        """NumPy's indexing: integers, slices, `None`, `...`, and one array or tensor of integers.

        With the indices of `yv.compute`, it gives one element.

        >>> yv.input("x", ("N", 8, 6))[:, 1::2, None, -1].shape
        (N, 4, 1)
        """
        keys = list(key) if isinstance(key, tuple) else [key]
        if scalar.is_element(keys, self.ndim):
            return scalar.element(scalar.Captured.of(self), keys)
        return self._getitem(keys)

    @reported
    def _getitem(self, keys: list[Any]) -> Self:
        picks = [i for i, k in enumerate(keys) if not (k is None or k is ... or isinstance(k, slice))]
        arrays = [keys[i] for i in picks if not _is_position(keys[i])]
        gaps = [i for i, k in enumerate(keys) if k is ...] or [len(keys)]
        given = sum(k is not None and k is not ... for k in keys)
        if given > self.ndim or gaps[1:]:
            raise ShapeError(
                f"{self.value} takes up to {self.ndim} indices and one `...`, but got {len(keys)}."
            )
        if arrays[1:]:
            raise UnsupportedError("only one index may be an array. Gather along one axis at a time.")
        keys[gaps[0] : gaps[0] + 1] = [slice(None)] * (self.ndim - given)
        spans: list[tuple[Dim, Dim, int]] = []
        shape: list[Dim] = []
        gathered = 0
        for k in keys:
            if k is None:
                shape.append(1)
            elif _is_position(k):
                spans.append((self._position_on(len(spans), k), 1, 1))
            else:
                gathered = gathered if isinstance(k, slice) else len(shape)
                spans.append(_span(k if isinstance(k, slice) else slice(None), self.shape[len(spans)]))
                shape.append(spans[-1][1])
        y = self
        if spans != [(0, size, 1) for size in self.shape]:
            y = y._rearrange(Slice(*zip(*spans, strict=True)))
        if tuple(shape) != y.shape:
            y = y._rearrange(Reshape(tuple(shape)))
        if arrays and picks[-1] - picks[0] >= len(picks):  # NumPy puts separated picks first
            y, gathered = y._rearrange(Transpose((gathered, *(a for a in range(y.ndim) if a != gathered)))), 0
        return y.gather(arrays[0], gathered) if arrays else y

    def _position_on(self, axis: int, key: object) -> Dim:
        place, extent = arguments.size(key, "an index", -math.inf), self.shape[axis]
        if isinstance(place, int) and isinstance(extent, int) and not -extent <= place < extent:
            raise ShapeError(f"index {place} is out of range for axis {axis} of {self.value}.")
        return from_end(place, extent)

    def __setitem__(self, key: object, value: object) -> None:
        raise UnsupportedError("tensors are immutable. Build a new one with scatter or yv.where.")

    def __len__(self) -> int:
        if not self.shape or not isinstance(self.shape[0], int):
            raise DTypeError(f"{self.value} has no fixed length. Use its shape.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    @reported
    def gather(
        self, indices: Operand, axis: int = 0, *, batch_dims: int = 0, name: str | None = None
    ) -> Self:
        """The cells of `axis` that `indices` name. Negative ones count from the end.

        An index out of range is an error: now if it is a constant, else when the graph runs. The first
        `batch_dims` axes of x and of `indices` pair up.

        >>> yv.constant([10, 20, 30]).gather([2, 0, -1]).numpy()
        array([30, 10, 30])
        """
        along = normalize_axis(integer(axis, "axis"), self.ndim)
        chosen = as_indices(indices, self.value, along)
        return self._rearrange(Gather(along, integer(batch_dims, "batch_dims", 0)), chosen, name=name)

    @reported
    def take(self, indices: Operand, axis: int | None = None, *, name: str | None = None) -> Self:
        """`gather` with NumPy's default: without an axis, from the flattened tensor.

        >>> yv.constant([[1, 2], [3, 4]]).take([3, 0]).numpy()
        array([4, 1])
        """
        x = self._rearrange(Reshape((self.size,))) if axis is None else self
        return x.gather(indices, 0 if axis is None else axis, name=name)

    @reported
    def flip(self, axis: Axes = None, *, name: str | None = None) -> Self:
        """x in reverse order along these axes; by default, along all.

        >>> yv.constant([1, 2, 3]).flip().numpy()
        array([3, 2, 1])
        """
        axes = range(self.ndim) if axis is None else normalize_axes(integers(axis, "axis"), self.ndim)
        starts = tuple(size - 1 if a in axes else 0 for a, size in enumerate(self.shape))
        steps = tuple(-1 if a in axes else 1 for a in range(self.ndim))
        return self._rearrange(Slice(starts, self.shape, steps), name=name)
