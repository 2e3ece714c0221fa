"""Sorting."""

from __future__ import annotations

from typing import Self

from ynncore.graph.operator import Operator
from ynncore.ops.dynamic.sorting import Sort, TopK
from ynnviz.api.common.arguments import flag, integer, reported
from ynnviz.api.tensor.operands import TensorBase, apply


class Sorting(TensorBase):
    @reported
    def sort(self, axis: int = -1, descending: bool = False, *, name: str | None = None) -> tuple[Self, Self]:
        """The elements in order, and their int64 positions. Equal ones keep their order, and NaN is greatest.

        >>> values, positions = yv.constant([3.0, 1.0, 2.0]).sort()
        >>> values.numpy(), positions.numpy()
        (array([1., 2., 3.], dtype=float32), array([1, 2, 0]))
        """
        return self._ordered(Sort(integer(axis, "axis"), flag(descending, "descending")), name)

    @reported
    def topk(
        self, k: int, axis: int = -1, largest: bool = True, *, name: str | None = None
    ) -> tuple[Self, Self]:
        """The `k` greatest elements, or least, and their positions, in order as `sort` gives them.

        >>> values, positions = yv.constant([3.0, 1.0, 2.0]).topk(2)
        >>> values.numpy(), positions.numpy()
        (array([3., 2.], dtype=float32), array([0, 2]))
        """
        return self._ordered(TopK(integer(k, "k"), integer(axis, "axis"), flag(largest, "largest")), name)

    def _ordered(self, operator: Operator, name: str | None) -> tuple[Self, Self]:
        values, positions = apply(operator, (self._value,), name, in_range=True)
        return type(self)(values), type(self)(positions)
