"""The steps that expansions share: polynomials, one-instruction clamps and the fields of a float."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ynncore.ir import build
from ynncore.ir.expr import Expr, Op, Operand
from ynncore.ir.types import DType

_INTEGERS = {DType.F32: DType.I32, DType.F64: DType.I64}


def fma(a: Operand, b: Operand, c: Operand) -> Expr:
    return build.apply(Op.FMA, a, b, c)


def copysign(magnitude: Operand, sign: Expr) -> Expr:
    return build.apply(Op.COPYSIGN, magnitude, sign)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, on coefficients that start with the constant term."""
    total = build.const(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def at_most(x: Expr, high: float) -> Expr:
    """Keeps NaN, and has the form of x86's minimum instruction."""
    return build.select(x > high, high, x)


def between(x: Expr, low: float, high: float) -> Expr:
    return at_most(build.select(x < low, low, x), high)


def is_nan(x: Expr) -> Expr:
    return build.apply(Op.NE, x, x)


def bits_of(x: Expr) -> Expr:
    """The bits of a float as a signed integer."""
    return build.bitcast(x, _INTEGERS[x.dtype])


def pattern(number: float, dtype: DType) -> int:
    """The bits of a constant as a signed integer."""
    return int(np.array(number, dtype.numpy).view(_INTEGERS[dtype].numpy))


def fraction_bits(dtype: DType) -> int:
    return int(np.finfo(dtype.numpy).nmant)


def shifter(dtype: DType) -> float:
    """Adding this to a small number rounds it to an integer n, and leaves 2ⁿ's exponent in the low bits."""
    return float(3 << (fraction_bits(dtype) - 1)) + int(np.finfo(dtype.numpy).maxexp) - 1


def power_of_two(shifted: Expr) -> Expr:
    """2ⁿ from n + `shifter`. One step past the normal exponents gives 0 or infinity."""
    return build.bitcast(bits_of(shifted) << fraction_bits(shifted.dtype), shifted.dtype)


def split(x: Expr) -> tuple[Expr, Expr]:
    """(m, e) with x = m·2ᵉ and √½ <= m < √2, for a positive normal x."""
    width = fraction_bits(x.dtype)
    exponent = (bits_of(x) - pattern(math.sqrt(0.5), x.dtype)) >> width
    mantissa = build.bitcast(bits_of(x) - (exponent << width), x.dtype)
    return mantissa, build.cast(build.cast(exponent, DType.I32), x.dtype)


def finish_logarithm(x: Expr, logarithm: Expr) -> Expr:
    """`logarithm` where x is positive and finite, and the limit or NaN elsewhere."""
    outside = build.select(build.equal(x, 0), build.const(-math.inf, x.dtype), math.nan)
    return build.select(x > 0, build.select(x < math.inf, logarithm, x), outside)
