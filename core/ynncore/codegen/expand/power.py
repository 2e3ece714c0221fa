"""Powers and roots."""

from __future__ import annotations

import math

from ynncore.codegen.expand.floats import (
    between,
    copysign,
    finish_logarithm,
    fma,
    polynomial,
    power_of_two,
    shifter,
    split,
)
from ynncore.ir import build
from ynncore.ir.expr import Const, Expr, Op
from ynncore.ir.types import DType

# Taylor series: log2(m) in s = (m - 1)/(m + 1), and 2ʳ.
_LOG2 = [2 / math.log(2) / power for power in range(1, 14, 2)]
_EXP2 = [math.log(2) ** power / math.factorial(power) for power in range(9)]


def is_simple(exponent: Expr) -> bool:
    """Whether a float power takes just a root, a division or two multiplications."""
    return isinstance(exponent, Const) and exponent.value in (-1, 0, 0.5, 1, 2, 3, 4)


def power(base: Expr, exponent: Expr) -> Expr:
    if base.dtype is DType.INDEX:
        return build.cast(power(build.cast(base, DType.I64), build.cast(exponent, DType.I64)), DType.INDEX)
    if base.dtype.is_integer:
        return _integer_power(base, exponent)
    if not is_simple(exponent):
        return _float_power(base, exponent)
    assert isinstance(exponent, Const)
    if exponent.value == 0.5:
        return build.apply(Op.SQRT, base)
    return 1 / base if exponent.value == -1 else _repeated(base, int(exponent.value))


def _repeated(base: Expr, count: int) -> Expr:
    if not count:
        return build.const(1, base.dtype)
    root = _repeated(base, count // 2)
    return root * root * base if count % 2 else root * root


def _integer_power(base: Expr, exponent: Expr) -> Expr:
    """Square and multiply, wrapping. A negative power truncates to 0, unless the base is 1 or -1."""
    if isinstance(exponent, Const) and exponent.value >= 0:
        return _repeated(base, exponent.value)
    result, square = build.const(1, base.dtype), base
    for bit in range(base.dtype.bits - base.dtype.is_signed):
        result = build.select(build.equal(exponent & (1 << bit), 0), result, result * square)
        square = square * square
    if not base.dtype.is_signed:
        return result
    return build.select((exponent >= 0) | build.equal(abs(base), 1), result, 0)


def _magnitude(base: Expr, exponent: Expr) -> Expr:
    """|base| to a float64 power. float64 leaves room for the error that a large power magnifies."""
    wide = build.cast(abs(base), DType.F64)
    mantissa, binade = split(wide)
    s = (mantissa - 1) / (mantissa + 1)
    logarithm = finish_logarithm(wide, fma(s, polynomial(s * s, _LOG2), binade))
    scaled = between(logarithm * exponent, -200, 200)
    shifted = scaled + shifter(DType.F64)
    rest = scaled - (shifted - shifter(DType.F64))
    return build.cast(power_of_two(shifted) * polynomial(rest, _EXP2), DType.F32)


def _float_power(base: Expr, exponent: Expr) -> Expr:
    """C's powf, special cases included."""
    whole, even = (build.equal(build.apply(Op.ROUND, y), y) for y in (exponent, exponent * 0.5))
    result = _magnitude(base, build.cast(exponent, DType.F64))
    result = build.select(whole & ~even, copysign(result, base), result)
    result = build.select(~whole & (base < 0) & (base > -math.inf), math.nan, result)
    one = build.equal(exponent, 0) | build.equal(base, 1) | (build.equal(base, -1) & whole & even)
    return build.select(one, 1, result)


def cbrt(x: Expr) -> Expr:
    return copysign(_magnitude(x, build.const(1 / 3, DType.F64)), x)
