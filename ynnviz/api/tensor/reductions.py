"""Reductions and running sums."""

from __future__ import annotations

from typing import Self

from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axes
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.reductions import (
    ArgReduction,
    Cumsum,
    Mean,
    MeanSquared,
    MinMax,
    SumSquared,
    Variance,
)
from ynnviz.api.common.arguments import Axes, flag, integer, integers, reported
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    apply,
    as_value,
    real_type,
)


class Reductions(TensorBase):
    __slots__ = ()

    def _over(self, axis: Axes, keepdims: bool) -> tuple[tuple[int, ...], bool]:
        axes = range(self.ndim) if axis is None else normalize_axes(integers(axis, "axis"), self.ndim)
        return tuple(axes), flag(keepdims, "keepdims")

    def _countable(self) -> Self:
        """Integers in 64 bits, in which NumPy sums them."""
        dtype = real_type(self.value)
        wide = DType.U64 if dtype.is_integer and not dtype.is_signed else DType.I64
        return self if dtype.is_float else type(self)(converted(self.value, wide))

    def _reduce(self, op: Op, axis: Axes, keepdims: bool, initial: Operand | None, name: str | None) -> Self:
        start = [] if initial is None else [as_value(initial, "initial", real_type(self.value))]
        in_range = op in (Op.MIN, Op.MAX) and not start
        operator = Reduction(op, *self._over(axis, keepdims))
        return type(self)(apply(operator, (self.value, *start), name, in_range)[0])

    def _position(self, op: Op, axis: Axes, keepdims: bool, last: bool, name: str | None) -> Self:
        return self._apply(ArgReduction(op, *self._over(axis, keepdims), flag(last, "last")), name=name)

    @reported
    def sum(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        initial: Operand | None = None,
        name: str | None = None,
    ) -> Self:
        """The sum over one axis, several or all, plus `initial`. Integers are summed in 64 bits.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).sum(0).numpy()
        array([4., 7.], dtype=float32)
        """
        return self._countable()._reduce(Op.ADD, axis, keepdims, initial, name)

    @reported
    def prod(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        initial: Operand | None = None,
        name: str | None = None,
    ) -> Self:
        """The product, times `initial`. Integers are multiplied in 64 bits.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).prod(0).numpy()
        array([ 3., 10.], dtype=float32)
        """
        return self._countable()._reduce(Op.MUL, axis, keepdims, initial, name)

    @reported
    def min(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        initial: Operand | None = None,
        name: str | None = None,
    ) -> Self:
        """The least element, or `initial` if that is less. NaN wins; no elements give the type's top.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).min(0).numpy()
        array([1., 2.], dtype=float32)
        """
        return self._reduce(Op.MIN, axis, keepdims, initial, name)

    @reported
    def max(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        initial: Operand | None = None,
        name: str | None = None,
    ) -> Self:
        """The greatest element, or `initial` if that is more. NaN wins; no elements give the type's bottom.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).max(0).numpy()
        array([3., 5.], dtype=float32)
        """
        return self._reduce(Op.MAX, axis, keepdims, initial, name)

    @reported
    def mean(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """The mean over one axis, several or all.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).mean(0).numpy()
        array([2. , 3.5], dtype=float32)
        """
        return self._apply_to_floats(Mean(*self._over(axis, keepdims)), name)

    @reported
    def mean_squared(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """The mean of the squares.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).mean_squared(0).numpy()
        array([ 5. , 14.5], dtype=float32)
        """
        return self._apply_to_floats(MeanSquared(*self._over(axis, keepdims)), name)

    @reported
    def var(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """The variance: the mean squared distance from the mean.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).var(0).numpy()
        array([1.  , 2.25], dtype=float32)
        """
        return self._apply_to_floats(Variance(*self._over(axis, keepdims)), name)

    @reported
    def std(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """The standard deviation: the square root of `var`.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).std(0).numpy()
        array([1. , 1.5], dtype=float32)
        """
        return self.var(axis, keepdims)._apply(Math(Op.SQRT), name=name)

    @reported
    def sum_squared(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        initial: Operand | None = None,
        name: str | None = None,
    ) -> Self:
        """The sum of the squares, plus `initial`.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).sum_squared(0).numpy()
        array([10., 29.], dtype=float32)
        """
        x = self._countable()
        start = [] if initial is None else [as_value(initial, "initial", real_type(x.value))]
        return x._apply(SumSquared(*self._over(axis, keepdims)), *start, name=name)

    @reported
    def min_max(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """The minimum and the maximum, along a new first axis of size 2.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).min_max().numpy()
        array([1., 5.], dtype=float32)
        """
        return self._rearrange(MinMax(*self._over(axis, keepdims)), name=name)

    @reported
    def any(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """Whether some element is nonzero.

        >>> yv.constant([[0, 1], [1, 1]]).any(0).numpy()
        array([ True,  True])
        """
        truths = self if self.value.dtype is DType.BOOL else self._apply(Convert(DType.BOOL))
        return truths._reduce(Op.MAX, axis, keepdims, None, name)

    @reported
    def all(self, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Self:
        """Whether every element is nonzero.

        >>> yv.constant([[0, 1], [1, 1]]).all(0).numpy()
        array([False,  True])
        """
        truths = self if self.value.dtype is DType.BOOL else self._apply(Convert(DType.BOOL))
        return truths._reduce(Op.MIN, axis, keepdims, None, name)

    @reported
    def argmax(
        self, axis: Axes = None, keepdims: bool = False, *, last: bool = False, name: str | None = None
    ) -> Self:
        """The int64 position of the first, or `last`, greatest element. A NaN counts as the greatest.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).argmax(1).numpy()
        array([1, 0])
        """
        return self._position(Op.MAX, axis, keepdims, last, name)

    @reported
    def argmin(
        self, axis: Axes = None, keepdims: bool = False, *, last: bool = False, name: str | None = None
    ) -> Self:
        """The int64 position of the first, or `last`, least element. A NaN counts as the least.

        >>> yv.constant([[1.0, 5.0], [3.0, 2.0]]).argmin(1).numpy()
        array([0, 1])
        """
        return self._position(Op.MIN, axis, keepdims, last, name)

    @reported
    def cumsum(
        self,
        axis: int | None = None,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Self:
        """Running sums along `axis`, or over the flattened tensor. `exclusive` leaves each element out.

        >>> yv.constant([-1.0, 0.0, 2.0]).cumsum().numpy()
        array([-1., -1.,  1.], dtype=float32)
        """
        x = self._countable()
        if axis is None:
            x, axis = x._rearrange(Reshape((x.size,))), 0
        operator = Cumsum(integer(axis, "axis"), flag(exclusive, "exclusive"), flag(reverse, "reverse"))
        return x._apply(operator, name=name)
