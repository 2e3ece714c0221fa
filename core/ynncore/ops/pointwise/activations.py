"""Elementwise formulas built from several scalar primitives."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.errors import ArgumentError
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.types import DType
from ynncore.ops.common.operands import require_floats
from ynncore.ops.pointwise.elementwise import Elementwise


@dataclass(frozen=True)
class Activation(Elementwise):
    """A function of one float."""

    @abstractmethod
    def of(self, x: Expr) -> Expr: ...

    def formula(self, *operands: Expr) -> Expr:
        (x,) = operands
        require_floats(x.dtype, "the input")
        return self.of(x)


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = build.const(coefficients[-1] if coefficients else 0, x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _softplus(x: Expr) -> Expr:
    return build.maximum(x, 0) + build.apply(Op.LOG1P, build.apply(Op.EXP, -abs(x)))


@dataclass(frozen=True)
class Elu(Activation):
    """x if x > 0, else alpha·(exp(x) − 1)"""

    alpha: float = 1.0

    def of(self, x: Expr) -> Expr:
        return build.select(x > 0, x, self.alpha * build.apply(Op.EXPM1, x))


@dataclass(frozen=True)
class Selu(Activation):
    """gamma·elu(x, alpha)"""

    alpha: float = 1.6732632423543772
    gamma: float = 1.0507009873554805

    def of(self, x: Expr) -> Expr:
        return self.gamma * Elu(self.alpha).of(x)


@dataclass(frozen=True)
class Celu(Activation):
    """x if x > 0, else alpha·(exp(x / alpha) − 1)"""

    alpha: float = 1.0

    def of(self, x: Expr) -> Expr:
        if self.alpha == 0:
            raise ArgumentError("alpha divides x, so it cannot be 0.")
        return build.select(x > 0, x, self.alpha * build.apply(Op.EXPM1, x / self.alpha))


@dataclass(frozen=True)
class LeakyRelu(Activation):
    """alpha·x if x < 0, else x"""

    alpha: float = 0.01

    def of(self, x: Expr) -> Expr:
        return Prelu().formula(x, build.const(self.alpha, x.dtype))


@dataclass(frozen=True)
class Prelu(Elementwise):
    """slope·x if x < 0, else x. The slope is the second input."""

    def formula(self, *operands: Expr) -> Expr:
        x, slope = operands
        return build.select(x < 0, x * slope, x)


@dataclass(frozen=True)
class ThresholdedRelu(Activation):
    """x if x > alpha, else 0"""

    alpha: float = 1.0

    def of(self, x: Expr) -> Expr:
        return build.select(x > self.alpha, x, 0)


@dataclass(frozen=True)
class ScaledTanh(Activation):
    """alpha·tanh(beta·x)"""

    alpha: float = 1.0
    beta: float = 1.0

    def of(self, x: Expr) -> Expr:
        return self.alpha * build.apply(Op.TANH, self.beta * x)


@dataclass(frozen=True)
class HardSigmoid(Activation):
    """clamp(alpha·x + beta, 0, 1)"""

    alpha: float = 1 / 6
    beta: float = 0.5

    def of(self, x: Expr) -> Expr:
        return build.clamp(x * self.alpha + self.beta, 0, 1)


@dataclass(frozen=True)
class Hardswish(Activation):
    """x·clamp(x/6 + ½, 0, 1)"""

    def of(self, x: Expr) -> Expr:
        return x * HardSigmoid().of(x)


@dataclass(frozen=True)
class Gelu(Activation):
    """½x·(1 + erf(x/√2)), or if approximate ½x·(1 + tanh(√(2/π)·(x + 0.044715x³)))"""

    approximate: bool = False

    def of(self, x: Expr) -> Expr:
        if self.approximate:
            # ½(1 + tanh(u)) is sigmoid(2u), which does not cancel in the negative tail.
            gain = math.sqrt(8 / math.pi)
            return x * build.apply(Op.SIGMOID, x * _horner(x * x, (gain, 0.044715 * gain)))
        return 0.5 * x * (1 + build.apply(Op.ERF, x * math.sqrt(0.5)))


@dataclass(frozen=True)
class Softplus(Activation):
    """log(1 + exp(x)), without overflow"""

    def of(self, x: Expr) -> Expr:
        return _softplus(x)


@dataclass(frozen=True)
class Softsign(Activation):
    """x / (1 + abs(x))"""

    def of(self, x: Expr) -> Expr:
        return x / (1 + abs(x))


@dataclass(frozen=True)
class Mish(Activation):
    """x·tanh(softplus(x))"""

    def of(self, x: Expr) -> Expr:
        # With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e·(e + 2). From 20 on, that rounds to 1.
        power = build.apply(Op.EXP, build.minimum(x, 20))
        n = power * (power + 2)
        return x * (n / (n + 2))


@dataclass(frozen=True)
class Swish(Activation):
    """x·sigmoid(alpha·x)"""

    alpha: float = 1.0

    def of(self, x: Expr) -> Expr:
        return x * build.apply(Op.SIGMOID, x * self.alpha)


@dataclass(frozen=True)
class Rsqrt(Activation):
    """1 / √x"""

    def of(self, x: Expr) -> Expr:
        return 1 / build.apply(Op.SQRT, x)


@dataclass(frozen=True)
class Reciprocal(Activation):
    """1 / x"""

    def of(self, x: Expr) -> Expr:
        return 1 / x


@dataclass(frozen=True)
class Polynomial(Activation):
    """Σ coefficients[i]·xⁱ"""

    coefficients: tuple[float, ...]

    def of(self, x: Expr) -> Expr:
        return _horner(x, self.coefficients)


@dataclass(frozen=True)
class RoundToBf16(Activation):
    """The nearest bf16 number, in x's own type"""

    def of(self, x: Expr) -> Expr:
        return build.cast(build.cast(x, DType.BF16), x.dtype)


@dataclass(frozen=True)
class ApproxTanh(Activation):
    """tanh(x) to within 1e-4, as a ratio of polynomials"""

    def of(self, x: Expr) -> Expr:
        # Lambert's continued fraction, cut where it reaches 1.
        x = build.clamp(x, -4.97, 4.97)
        return x * _horner(x * x, (135135, 17325, 378, 1)) / _horner(x * x, (135135, 62370, 3150, 28))


@dataclass(frozen=True)
class ApproxErf(Activation):
    """erf(x) to within 5e-4, as approx_tanh(2/√π·(x + 11x³/123))"""

    def of(self, x: Expr) -> Expr:
        gain = 2 / math.sqrt(math.pi)
        return ApproxTanh().of(x * _horner(x * x, (gain, gain * 11 / 123)))


@dataclass(frozen=True)
class Sign(Elementwise):
    """−1, 0 or 1 as x is negative, zero or positive. NaN stays NaN."""

    def formula(self, *operands: Expr) -> Expr:
        (x,) = operands
        return build.select(x > 0, 1, build.select(x < 0, -1, x) if x.dtype.is_signed else x)


@dataclass(frozen=True)
class Square(Elementwise):
    """x·x"""

    def formula(self, *operands: Expr) -> Expr:
        return operands[0] * operands[0]


@dataclass(frozen=True)
class SquaredDifference(Elementwise):
    """(a − b)²"""

    def formula(self, *operands: Expr) -> Expr:
        return Square().formula(operands[0] - operands[1])


@dataclass(frozen=True)
class IsNan(Elementwise):
    """Whether x is NaN"""

    def formula(self, *operands: Expr) -> Expr:
        (x,) = operands
        return build.apply(Op.NE, x, x) if x.dtype.is_float else build.const(False, DType.BOOL)


@dataclass(frozen=True)
class IsInf(Elementwise):
    """Whether x is an infinity of one of the chosen signs"""

    negative: bool = True
    positive: bool = True

    def formula(self, *operands: Expr) -> Expr:
        (x,) = operands
        found = build.const(False, DType.BOOL)
        for wanted, infinity in ((self.negative, -math.inf), (self.positive, math.inf)):
            if wanted and x.dtype.is_float:
                found = found | build.equal(x, infinity)
        return found
