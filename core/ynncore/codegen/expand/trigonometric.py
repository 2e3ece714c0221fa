"""Trigonometric functions in float32, accurate for arguments of any size."""

from __future__ import annotations

import math

from ynncore.codegen.expand import coefficients
from ynncore.codegen.expand.floats import bits_of, copysign, fma, is_nan, polynomial
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.types import DType

_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410
"""2¹⁹² / 2π"""
_PIECES = [((_TURNS_PER_RADIAN >> (192 - end)) % 2**28) / 2**end for end in range(28, 141, 28)]
_TAIL = (_TURNS_PER_RADIAN % 2**52) / 2**192


def _reduce(x: Expr) -> tuple[Expr, Expr, Expr]:
    """(k, sin r, cos r) with x = k·π/2 + r, up to whole turns.

    The product of a float32 and a 28-bit piece of 1/2π is exact in float64, so whole turns can be
    dropped piece by piece with no loss (Payne and Hanek's reduction, without a table).
    """
    wide = build.cast(x, DType.F64)
    turns = None
    for piece in _PIECES:
        turns = wide * piece if turns is None else fma(wide, piece, turns)
        turns = turns - build.apply(Op.ROUND, turns)
    assert turns is not None
    quadrant = build.apply(Op.ROUND, turns * 4)
    r = build.cast(fma(wide, _TAIL, fma(quadrant, -0.25, turns)) * math.tau, DType.F32)
    square = r * r
    sine = fma(r * square, polynomial(square, coefficients.SIN), r)
    k = bits_of(build.cast(quadrant, DType.F32) + 1.5 * 2**23)
    return k, build.select(build.equal(x, 0), x, sine), polynomial(square, coefficients.COS)


def _turned(k: Expr, sine: Expr, cosine: Expr) -> Expr:
    """sin(k·π/2 + r)"""
    value = build.select(build.equal(k & 1, 0), sine, cosine)
    return build.bitcast(bits_of(value) ^ ((k & 2) << 30), DType.F32)


def sin(x: Expr) -> Expr:
    return _turned(*_reduce(x))


def cos(x: Expr) -> Expr:
    k, sine, cosine = _reduce(x)
    return _turned(k + 1, sine, cosine)


def tan(x: Expr) -> Expr:
    k, sine, cosine = _reduce(x)
    even = build.equal(k & 1, 0)
    return build.select(even, sine, -cosine) / build.select(even, cosine, sine)


def atan2(y: Expr, x: Expr) -> Expr:
    """The angle in the first octant, reflected into the right one."""
    steep = abs(x) < abs(y)
    ratio = build.select(steep, abs(x), abs(y)) / build.select(steep, abs(y), abs(x))
    # 0/0 counts as 0, and ∞/∞ as 1.
    ratio = build.select(is_nan(ratio), build.select(build.equal(y, 0), abs(y), 1), ratio)
    square = ratio * ratio
    angle = fma(ratio * square, polynomial(square, coefficients.ATAN), ratio)
    angle = build.select(steep, math.pi / 2 - angle, angle)
    angle = build.select(bits_of(x) < 0, math.pi - angle, angle)
    return build.select(is_nan(x) | is_nan(y), math.nan, copysign(angle, y))
