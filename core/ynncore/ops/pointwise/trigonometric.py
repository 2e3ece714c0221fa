"""Inverse trigonometric and hyperbolic functions, in forms that neither cancel nor overflow early."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ops.pointwise.activations import Activation

_LARGE = 2.0**28
"""From here on, x² + 1 rounds to x² in float64."""


def _sqrt(x: Expr) -> Expr:
    return build.apply(Op.SQRT, x)


def _other_leg(x: Expr) -> Expr:
    """√(1 − x²), which stays accurate near ±1."""
    return _sqrt((1 - x) * (1 + x))


def _half_exp(x: Expr) -> Expr:
    """exp(x) / 2, which is finite a little further than exp(x) is."""
    root = build.apply(Op.EXP, 0.5 * x)
    return 0.5 * root * root


def _log_of_twice(x: Expr) -> Expr:
    return build.apply(Op.LOG, x) + math.log(2)


@dataclass(frozen=True)
class Asin(Activation):
    """The angle in [−π/2, π/2] whose sine is x"""

    def of(self, x: Expr) -> Expr:
        return build.apply(Op.ATAN2, x, _other_leg(x))


@dataclass(frozen=True)
class Acos(Activation):
    """The angle in [0, π] whose cosine is x"""

    def of(self, x: Expr) -> Expr:
        return build.apply(Op.ATAN2, _other_leg(x), x)


@dataclass(frozen=True)
class Atan(Activation):
    """The angle in [−π/2, π/2] whose tangent is x"""

    def of(self, x: Expr) -> Expr:
        return build.apply(Op.ATAN2, x, 1)


@dataclass(frozen=True)
class Sinh(Activation):
    """(exp(x) − exp(−x)) / 2"""

    def of(self, x: Expr) -> Expr:
        growth = build.apply(Op.EXPM1, abs(x))
        size = build.select(abs(x) < 20, 0.5 * (growth + growth / (growth + 1)), _half_exp(abs(x)))
        return build.apply(Op.COPYSIGN, size, x)


@dataclass(frozen=True)
class Cosh(Activation):
    """(exp(x) + exp(−x)) / 2"""

    def of(self, x: Expr) -> Expr:
        larger = _half_exp(abs(x))
        return larger + 0.25 / larger


@dataclass(frozen=True)
class Asinh(Activation):
    """log(x + √(x² + 1))"""

    def of(self, x: Expr) -> Expr:
        moderate = build.apply(Op.LOG1P, abs(x) + x * x / (1 + _sqrt(1 + x * x)))
        return build.apply(Op.COPYSIGN, build.select(abs(x) < _LARGE, moderate, _log_of_twice(abs(x))), x)


@dataclass(frozen=True)
class Acosh(Activation):
    """log(x + √(x² − 1)), for x ≥ 1"""

    def of(self, x: Expr) -> Expr:
        moderate = build.apply(Op.LOG1P, (x - 1) + _sqrt(x - 1) * _sqrt(x + 1))
        return build.select(x < _LARGE, moderate, _log_of_twice(x))


@dataclass(frozen=True)
class Atanh(Activation):
    """½·log((1 + x) / (1 − x))"""

    def of(self, x: Expr) -> Expr:
        return build.apply(Op.COPYSIGN, 0.5 * build.apply(Op.LOG1P, 2 * abs(x) / (1 - abs(x))), x)
