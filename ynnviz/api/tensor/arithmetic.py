"""Python's operators, and the methods of two operands. All broadcast as in NumPy."""

from __future__ import annotations

from typing import Self

from ynncore.graph.operator import Operator
from ynncore.ir.expr import Op
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.linear import Matmul
from ynnviz.api.common.arguments import reported
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    apply,
    unify,
)


class Arithmetic(TensorBase):
    __slots__ = ()
    __hash__ = object.__hash__

    def _combine(
        self, operator: Operator, *operands: object, floats: bool = False, name: str | None = None
    ) -> Self:
        if any(hasattr(operand, "wraps_expression") for operand in operands):
            return NotImplemented  # type: ignore[no-any-return]  # an element in yv.compute takes over
        return type(self)(apply(operator, unify(operands, floats), name)[0])

    @reported
    def __add__(self, other: Operand) -> Self:
        return self._combine(Math(Op.ADD), self, other)

    @reported
    def __radd__(self, other: Operand) -> Self:
        return self._combine(Math(Op.ADD), other, self)

    @reported
    def __sub__(self, other: Operand) -> Self:
        return self._combine(Math(Op.SUB), self, other)

    @reported
    def __rsub__(self, other: Operand) -> Self:
        return self._combine(Math(Op.SUB), other, self)

    @reported
    def __mul__(self, other: Operand) -> Self:
        return self._combine(Math(Op.MUL), self, other)

    @reported
    def __rmul__(self, other: Operand) -> Self:
        return self._combine(Math(Op.MUL), other, self)

    @reported
    def __truediv__(self, other: Operand) -> Self:
        return self._combine(Math(Op.DIV), self, other, floats=True)

    @reported
    def __rtruediv__(self, other: Operand) -> Self:
        return self._combine(Math(Op.DIV), other, self, floats=True)

    @reported
    def __floordiv__(self, other: Operand) -> Self:
        return self._combine(Math(Op.FLOORDIV), self, other)

    @reported
    def __rfloordiv__(self, other: Operand) -> Self:
        return self._combine(Math(Op.FLOORDIV), other, self)

    @reported
    def __mod__(self, other: Operand) -> Self:
        return self._combine(Math(Op.MOD), self, other)

    @reported
    def __rmod__(self, other: Operand) -> Self:
        return self._combine(Math(Op.MOD), other, self)

    @reported
    def __pow__(self, other: Operand) -> Self:
        return self._combine(Math(Op.POW), self, other)

    @reported
    def __rpow__(self, other: Operand) -> Self:
        return self._combine(Math(Op.POW), other, self)

    @reported
    def __matmul__(self, other: Operand) -> Self:
        return self._combine(Matmul(), self, other)

    @reported
    def __rmatmul__(self, other: Operand) -> Self:
        return self._combine(Matmul(), other, self)

    @reported
    def __and__(self, other: Operand) -> Self:
        return self._combine(Math(Op.AND), self, other)

    @reported
    def __rand__(self, other: Operand) -> Self:
        return self._combine(Math(Op.AND), other, self)

    @reported
    def __or__(self, other: Operand) -> Self:
        return self._combine(Math(Op.OR), self, other)

    @reported
    def __ror__(self, other: Operand) -> Self:
        return self._combine(Math(Op.OR), other, self)

    @reported
    def __xor__(self, other: Operand) -> Self:
        return self._combine(Math(Op.XOR), self, other)

    @reported
    def __rxor__(self, other: Operand) -> Self:
        return self._combine(Math(Op.XOR), other, self)

    @reported
    def __lshift__(self, other: Operand) -> Self:
        return self._combine(Math(Op.SHL), self, other)

    @reported
    def __rlshift__(self, other: Operand) -> Self:
        return self._combine(Math(Op.SHL), other, self)

    @reported
    def __rshift__(self, other: Operand) -> Self:
        return self._combine(Math(Op.SHR), self, other)

    @reported
    def __rrshift__(self, other: Operand) -> Self:
        return self._combine(Math(Op.SHR), other, self)

    @reported
    def __lt__(self, other: Operand) -> Self:
        return self._combine(Math(Op.LT), self, other)

    @reported
    def __le__(self, other: Operand) -> Self:
        return self._combine(Math(Op.LE), self, other)

    @reported
    def __gt__(self, other: Operand) -> Self:
        return self._combine(Math(Op.LT), other, self)

    @reported
    def __ge__(self, other: Operand) -> Self:
        return self._combine(Math(Op.LE), other, self)

    @reported
    def __eq__(self, other: Operand) -> Self:  # type: ignore[override]
        return self._combine(Math(Op.EQ), self, other)

    @reported
    def __ne__(self, other: Operand) -> Self:  # type: ignore[override]
        return self._combine(Math(Op.NE), self, other)

    def __neg__(self) -> Self:
        return self._apply(Math(Op.NEG))

    def __abs__(self) -> Self:
        return self._apply(Math(Op.ABS))

    def __invert__(self) -> Self:
        return self._apply(Math(Op.NOT))

    def __round__(self) -> Self:
        return self._apply(Math(Op.ROUND))

    def __pos__(self) -> Self:
        return self

    @reported
    def add(self, other: Operand, *, name: str | None = None) -> Self:
        """x + other, in a form that takes a name.

        >>> yv.constant([-3.0, 4.0]).add(2).numpy()
        array([-1.,  6.], dtype=float32)
        """
        return self._combine(Math(Op.ADD), self, other, name=name)

    @reported
    def subtract(self, other: Operand, *, name: str | None = None) -> Self:
        """x − other, in a form that takes a name.

        >>> yv.constant([-3.0, 4.0]).subtract(2).numpy()
        array([-5.,  2.], dtype=float32)
        """
        return self._combine(Math(Op.SUB), self, other, name=name)

    @reported
    def multiply(self, other: Operand, *, name: str | None = None) -> Self:
        """x·other, in a form that takes a name.

        >>> yv.constant([-3.0, 4.0]).multiply(2).numpy()
        array([-6.,  8.], dtype=float32)
        """
        return self._combine(Math(Op.MUL), self, other, name=name)

    @reported
    def divide(self, other: Operand, *, name: str | None = None) -> Self:
        """x / other, in a form that takes a name. Integers give floats.

        >>> yv.constant([-3.0, 4.0]).divide(2).numpy()
        array([-1.5,  2. ], dtype=float32)
        """
        return self._combine(Math(Op.DIV), self, other, floats=True, name=name)

    @reported
    def power(self, other: Operand, *, name: str | None = None) -> Self:
        """x to the power of other.

        >>> yv.constant([-3.0, 4.0]).power(2).numpy()
        array([ 9., 16.], dtype=float32)
        """
        return self._combine(Math(Op.POW), self, other, name=name)

    @reported
    def minimum(self, other: Operand, *, name: str | None = None) -> Self:
        """The lesser of each pair. NaN wins.

        >>> yv.constant([-3.0, 4.0]).minimum(2).numpy()
        array([-3.,  2.], dtype=float32)
        """
        return self._combine(Math(Op.MIN), self, other, name=name)

    @reported
    def maximum(self, other: Operand, *, name: str | None = None) -> Self:
        """The greater of each pair. NaN wins.

        >>> yv.constant([-3.0, 4.0]).maximum(2).numpy()
        array([2., 4.], dtype=float32)
        """
        return self._combine(Math(Op.MAX), self, other, name=name)

    @reported
    def fmod(self, other: Operand, *, name: str | None = None) -> Self:
        """The remainder with the sign of x. That of `%` has the divisor's sign.

        >>> yv.constant([-3.0, 4.0]).fmod(2).numpy()
        array([-1.,  0.], dtype=float32)
        """
        return self._combine(Math(Op.REM), self, other, name=name)

    @reported
    def squared_difference(self, other: Operand, *, name: str | None = None) -> Self:
        """(x − other)².

        >>> yv.constant([-3.0, 4.0]).squared_difference(2).numpy()
        array([25.,  4.], dtype=float32)
        """
        return self._combine(activations.SquaredDifference(), self, other, name=name)

    @reported
    def copysign(self, other: Operand, *, name: str | None = None) -> Self:
        """The magnitude of x with the sign of other.

        >>> yv.constant([-3.0, 4.0]).copysign(2).numpy()
        array([3., 4.], dtype=float32)
        """
        return self._combine(Math(Op.COPYSIGN), self, other, floats=True, name=name)

    @reported
    def arctan2(self, other: Operand, *, name: str | None = None) -> Self:
        """The angle of the point (other, x), in radians.

        >>> yv.constant([-3.0, 4.0]).arctan2(2).numpy().round(3)
        array([-0.983,  1.107], dtype=float32)
        """
        return self._combine(Math(Op.ATAN2), self, other, floats=True, name=name)

    @reported
    def matmul(self, other: Operand, *, name: str | None = None) -> Self:
        """The matrix product, as `@`. Leading axes broadcast, and narrow integers give int32.

        >>> yv.constant([[1.0, 2.0]]).matmul([[3], [4]]).numpy()
        array([[11.]], dtype=float32)
        """
        return self._combine(Matmul(), self, other, name=name)
