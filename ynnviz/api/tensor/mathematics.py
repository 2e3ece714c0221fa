"""Mathematical functions of one tensor. Those that need floats convert integers first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from numpy.typing import DTypeLike

from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import number, reported
from ynnviz.api.tensor.operands import (
    TensorBase,
    as_value,
    float_type,
    real_type,
)


class Mathematics(TensorBase):
    __slots__ = ()

    @reported
    def astype(self, dtype: DTypeLike | DType, *, name: str | None = None) -> Self:
        """x in another type. Floats truncate and saturate to integers, and integers wrap.

        >>> yv.constant([-1.7, 300.0]).astype("int8").numpy()
        array([ -1, 127], dtype=int8)
        """
        return self._apply(Convert(DType.of(dtype)), name=name)

    @reported
    def abs(self, *, name: str | None = None) -> Self:
        """The magnitude.

        >>> yv.constant([-1.0, 0.0, 2.0]).abs().numpy()
        array([1., 0., 2.], dtype=float32)
        """
        return self._apply(Math(Op.ABS), name=name)

    @reported
    def negative(self, *, name: str | None = None) -> Self:
        """−x.

        >>> yv.constant([-1.0, 0.0, 2.0]).negative().numpy()
        array([ 1., -0., -2.], dtype=float32)
        """
        return self._apply(Math(Op.NEG), name=name)

    @reported
    def sign(self, *, name: str | None = None) -> Self:
        """−1, 0 or 1. NaN stays NaN.

        >>> yv.constant([-1.0, 0.0, 2.0]).sign().numpy()
        array([-1.,  0.,  1.], dtype=float32)
        """
        return self._apply(activations.Sign(), name=name)

    @reported
    def square(self, *, name: str | None = None) -> Self:
        """x·x.

        >>> yv.constant([-1.0, 0.0, 2.0]).square().numpy()
        array([1., 0., 4.], dtype=float32)
        """
        return self._apply(activations.Square(), name=name)

    @reported
    def floor(self, *, name: str | None = None) -> Self:
        """x rounded down.

        >>> yv.constant([-1.5, 0.5, 2.5]).floor().numpy()
        array([-2.,  0.,  2.], dtype=float32)
        """
        return self._apply(Math(Op.FLOOR), name=name)

    @reported
    def ceil(self, *, name: str | None = None) -> Self:
        """x rounded up.

        >>> yv.constant([-1.5, 0.5, 2.5]).ceil().numpy()
        array([-1.,  1.,  3.], dtype=float32)
        """
        return self._apply(Math(Op.CEIL), name=name)

    @reported
    def round(self, *, name: str | None = None) -> Self:
        """The nearest whole number, with ties to the even one.

        >>> yv.constant([-1.5, 0.5, 2.5]).round().numpy()
        array([-2.,  0.,  2.], dtype=float32)
        """
        return self._apply(Math(Op.ROUND), name=name)

    @reported
    def trunc(self, *, name: str | None = None) -> Self:
        """x rounded towards zero.

        >>> yv.constant([-1.5, 0.5, 2.5]).trunc().numpy()
        array([-1.,  0.,  2.], dtype=float32)
        """
        return self._apply(Math(Op.TRUNC), name=name)

    @reported
    def isnan(self, *, name: str | None = None) -> Self:
        """Where x is NaN.

        >>> yv.constant([1.0, np.nan]).isnan().numpy()
        array([False,  True])
        """
        return self._apply(activations.IsNan(), name=name)

    @reported
    def isinf(self, *, name: str | None = None) -> Self:
        """Where x is infinite.

        >>> yv.constant([1.0, -np.inf]).isinf().numpy()
        array([False,  True])
        """
        return self._apply(activations.IsInf(), name=name)

    @reported
    def bitwise_count(self, *, name: str | None = None) -> Self:
        """The number of set bits in each integer's two's complement form.

        >>> yv.constant(np.uint8([0, 7, 255])).bitwise_count().numpy()
        array([0, 3, 8], dtype=uint8)
        """
        return self._apply(Math(Op.POPCOUNT), name=name)

    @reported
    def leading_zeros(self, *, name: str | None = None) -> Self:
        """The number of zero bits above each integer's highest set bit.

        >>> yv.constant(np.uint8([0, 7, 255])).leading_zeros().numpy()
        array([8, 5, 0], dtype=uint8)
        """
        return self._apply(Math(Op.LEADING_ZEROS), name=name)

    @reported
    def isfinite(self, *, name: str | None = None) -> Self:
        """Where x is neither infinite nor NaN.

        >>> yv.constant([1.0, np.nan, np.inf]).isfinite().numpy()
        array([ True, False, False])
        """
        magnitude = self.astype(float_type(real_type(self.value)).arithmetic).abs()
        return magnitude._apply(Math(Op.LT), as_value(math.inf, "infinity", magnitude.value.dtype), name=name)

    @reported
    def sqrt(self, *, name: str | None = None) -> Self:
        """The square root.

        >>> yv.constant([1.0, 4.0]).sqrt().numpy()
        array([1., 2.], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.SQRT), name=name)

    @reported
    def rsqrt(self, *, name: str | None = None) -> Self:
        """1 / √x.

        >>> yv.constant([1.0, 4.0]).rsqrt().numpy()
        array([1. , 0.5], dtype=float32)
        """
        return self._apply_to_floats(activations.Rsqrt(), name=name)

    @reported
    def cbrt(self, *, name: str | None = None) -> Self:
        """The cube root.

        >>> yv.constant([-8.0, 27.0]).cbrt().numpy().round(3)
        array([-2.,  3.], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.CBRT), name=name)

    @reported
    def reciprocal(self, *, name: str | None = None) -> Self:
        """1 / x.

        >>> yv.constant([1.0, 4.0]).reciprocal().numpy()
        array([1.  , 0.25], dtype=float32)
        """
        return self._apply_to_floats(activations.Reciprocal(), name=name)

    @reported
    def exp(self, *, name: str | None = None) -> Self:
        """eˣ.

        >>> yv.constant([-1.0, 0.0, 2.0]).exp().numpy().round(3)
        array([0.368, 1.   , 7.389], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.EXP), name=name)

    @reported
    def expm1(self, *, name: str | None = None) -> Self:
        """eˣ − 1, accurate near zero.

        >>> yv.constant([-1.0, 0.0, 2.0]).expm1().numpy().round(3)
        array([-0.632,  0.   ,  6.389], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.EXPM1), name=name)

    @reported
    def log(self, *, name: str | None = None) -> Self:
        """The natural logarithm.

        >>> yv.constant([1.0, 4.0]).log().numpy().round(3)
        array([0.   , 1.386], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.LOG), name=name)

    @reported
    def log1p(self, *, name: str | None = None) -> Self:
        """log(1 + x), accurate near zero.

        >>> yv.constant([1.0, 4.0]).log1p().numpy().round(3)
        array([0.693, 1.609], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.LOG1P), name=name)

    @reported
    def erf(self, *, name: str | None = None) -> Self:
        """The error function.

        >>> yv.constant([-1.0, 0.0, 2.0]).erf().numpy().round(3)
        array([-0.843,  0.   ,  0.995], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.ERF), name=name)

    @reported
    def approx_erf(self, *, name: str | None = None) -> Self:
        """The error function to within 5e-4.

        >>> yv.constant([-1.0, 0.0, 2.0]).approx_erf().numpy().round(3)
        array([-0.842,  0.   ,  0.996], dtype=float32)
        """
        return self._apply_to_floats(activations.ApproxErf(), name=name)

    @reported
    def sin(self, *, name: str | None = None) -> Self:
        """The sine of x radians.

        >>> yv.constant([-1.0, 0.0, 2.0]).sin().numpy().round(3)
        array([-0.841,  0.   ,  0.909], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.SIN), name=name)

    @reported
    def cos(self, *, name: str | None = None) -> Self:
        """The cosine of x radians.

        >>> yv.constant([-1.0, 0.0, 2.0]).cos().numpy().round(3)
        array([ 0.54 ,  1.   , -0.416], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.COS), name=name)

    @reported
    def tan(self, *, name: str | None = None) -> Self:
        """The tangent of x radians.

        >>> yv.constant([-1.0, 0.0, 2.0]).tan().numpy().round(3)
        array([-1.557,  0.   , -2.185], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.TAN), name=name)

    @reported
    def tanh(self, *, name: str | None = None) -> Self:
        """The hyperbolic tangent.

        >>> yv.constant([-1.0, 0.0, 2.0]).tanh().numpy().round(3)
        array([-0.762,  0.   ,  0.964], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.TANH), name=name)

    @reported
    def approx_tanh(self, *, name: str | None = None) -> Self:
        """The hyperbolic tangent to within 1e-4.

        >>> yv.constant([-1.0, 0.0, 2.0]).approx_tanh().numpy().round(3)
        array([-0.762,  0.   ,  0.964], dtype=float32)
        """
        return self._apply_to_floats(activations.ApproxTanh(), name=name)

    @reported
    def round_to_bf16(self, *, name: str | None = None) -> Self:
        """The nearest bfloat16 number, in x's own type.

        >>> yv.constant([257.0, 259.0]).round_to_bf16().numpy()
        array([256., 260.], dtype=float32)
        """
        return self._apply_to_floats(activations.RoundToBf16(), name=name)

    @reported
    def polynomial(self, coefficients: Sequence[float], *, name: str | None = None) -> Self:
        """Σ coefficients[i]·xⁱ, with the constant term first.

        >>> yv.constant([-1.0, 0.0, 2.0]).polynomial([1, 0, 3]).numpy()
        array([ 4.,  1., 13.], dtype=float32)
        """
        terms = tuple(number(term, "a coefficient") for term in arguments.listed(coefficients))
        return self._apply_to_floats(activations.Polynomial(terms), name)
