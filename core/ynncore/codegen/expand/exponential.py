"""Exponentials, logarithms and S-shaped functions in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ynncore.codegen.expand import coefficients
from ynncore.codegen.expand.floats import (
    at_most,
    between,
    finish_logarithm,
    fma,
    polynomial,
    power_of_two,
    shifter,
    split,
)
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.types import DType

_LOG2_E = 1 / math.log(2)
# The first part is short, so its product with an exponent is exact without a fused multiply-add.
_LN2_HIGH = round(math.log(2) * 2**15) / 2**15
_LN2_LOW = math.log(2) - _LN2_HIGH
_SHIFTER = shifter(DType.F32)


def _remainder(x: Expr, n: Expr) -> Expr:
    """x - n·ln 2"""
    return fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))


def exp(x: Expr) -> Expr:
    """2ⁿ·exp(r). Rounding n down makes 2ⁿ infinite or zero just where the result is not normal."""
    x = between(x, -87.5, 89)
    shifted = fma(x, _LOG2_E, 2**-25 - 0.5) + _SHIFTER
    return power_of_two(shifted) * polynomial(_remainder(x, shifted - _SHIFTER), coefficients.EXP_UPWARD)


def expm1(x: Expr) -> Expr:
    """2·(h·expm1(r) + h - ½) with h = 2ⁿ⁻¹, which is finite for every finite result."""
    limited = between(x, -20, 89)
    shifted = fma(limited, _LOG2_E, _SHIFTER - 1)
    r, half = _remainder(limited, shifted - (_SHIFTER - 1)), power_of_two(shifted)
    small = fma(r * r, polynomial(r, coefficients.EXPM1), r)
    return build.select(abs(x) < 2**-25, x, fma(half, small, half - 0.5) * 2)


def sigmoid(x: Expr) -> Expr:
    """1 / (1 + exp(-x)), with the negation folded into the constants."""
    if x.dtype is DType.F64:
        small = build.apply(Op.EXP, -abs(x))
        return build.select(x < 0, small, 1) / (1 + small)
    x = between(x, -89, 20)
    shifted = fma(x, -_LOG2_E, _SHIFTER)
    mirrored = [c * (-1) ** power for power, c in enumerate(coefficients.EXP_CENTRED)]
    return 1 / fma(power_of_two(shifted), polynomial(_remainder(x, _SHIFTER - shifted), mirrored), 1)


def _saturating(x: Expr, limit: float, above: Sequence[float], below: Sequence[float]) -> Expr:
    """An odd rational function. Past `limit` it goes on as a line, which the clamp makes exactly ±1."""
    square = at_most(x * x, limit * limit)
    return between(x * (polynomial(square, above) / polynomial(square, below)), -1, 1)


def tanh(x: Expr) -> Expr:
    return _saturating(x, 9, coefficients.TANH_ABOVE, coefficients.TANH_BELOW)


def erf(x: Expr) -> Expr:
    return _saturating(x, 3.92, coefficients.ERF_ABOVE, coefficients.ERF_BELOW)


def _logarithm(mantissa: Expr, exponent: Expr, correction: Expr | None = None) -> Expr:
    f = mantissa - 1
    low = exponent * _LN2_LOW if correction is None else fma(exponent, _LN2_LOW, correction)
    return fma(exponent, _LN2_HIGH, fma(f * f, polynomial(f, coefficients.LOG1P), low) + f)


def log(x: Expr) -> Expr:
    subnormal = x < 2**-126
    mantissa, exponent = split(build.select(subnormal, x * 2**23, x))
    return finish_logarithm(x, _logarithm(mantissa, build.select(subnormal, exponent - 23, exponent)))


def log1p(x: Expr) -> Expr:
    """log(1 + x), corrected to first order for what rounding the sum lost."""
    total = x + 1
    logarithm = _logarithm(*split(total), correction=(x - (total - 1)) / total)
    return build.select(build.equal(x, 0), x, finish_logarithm(total, logarithm))
