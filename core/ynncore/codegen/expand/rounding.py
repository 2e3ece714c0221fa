"""Rounding floats to whole numbers, and the division that floors."""

from __future__ import annotations

from ynncore.codegen.expand.floats import copysign, fraction_bits
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op


def nearest(x: Expr) -> Expr:
    """A sum with no room for a fraction rounds half to even."""
    whole = 2.0 ** fraction_bits(x.dtype)
    return build.select(abs(x) < whole, copysign((abs(x) + whole) - whole, x), x)


def floor(x: Expr) -> Expr:
    near = nearest(x)
    return build.select(near > x, near - 1, near)


def ceil(x: Expr) -> Expr:
    return -floor(-x)


def trunc(x: Expr) -> Expr:
    return copysign(floor(abs(x)), x)


def _truncated(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """The remainder of truncating division, and whether its sign is not the divisor's."""
    rest = build.apply(Op.REM, dividend, divisor)
    return rest, ((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0))


def mod(dividend: Expr, divisor: Expr) -> Expr:
    rest, opposed = _truncated(dividend, divisor)
    return copysign(build.select(opposed, rest + divisor, rest), divisor)


def floordiv(dividend: Expr, divisor: Expr) -> Expr:
    """The quotient that goes with `mod`, as in NumPy: 1 // 0.1 is 9, although 1 / 0.1 rounds to 10."""
    rest, opposed = _truncated(dividend, divisor)
    quotient, plain = (dividend - rest) / divisor, dividend / divisor
    quotient = build.select(opposed, quotient - 1, quotient)
    whole = build.apply(Op.FLOOR, quotient)
    whole = build.select(quotient - whole > 0.5, whole + 1, whole)
    return build.select(build.equal(divisor, 0), plain, copysign(whole, plain))
