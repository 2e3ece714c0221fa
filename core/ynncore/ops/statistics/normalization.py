"""Softmax and the normalizations: reductions and elementwise steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ops.common.axes import normalize_axis, require_broadcasts_to
from ynncore.ops.composing.precision import Widened
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.movement.sources import Iota
from ynncore.ops.pointwise.activations import Reciprocal, Rsqrt
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.reductions import ArgReduction, Mean, MeanSquared


@dataclass(frozen=True)
class Softmax(Widened):
    """exp(x − max(x)) / Σ exp(x − max(x)) along `axis`"""

    axis: int = -1

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        shifted = Math(Op.SUB)(x, Reduction(Op.MAX, (self.axis,), True)(x))
        return self.normalized(shifted, Math(Op.EXP)(shifted), Reduction(Op.ADD, (self.axis,), True))

    def normalized(self, shifted: Value, powers: Value, total: Reduction) -> Value:
        return Math(Op.MUL)(powers, Reciprocal()(total(powers)))


@dataclass(frozen=True)
class LogSoftmax(Softmax):
    """x − max(x) − log Σ exp(x − max(x)) along `axis`"""

    def normalized(self, shifted: Value, powers: Value, total: Reduction) -> Value:
        # The maximum's own term is 1. Summing the rest apart from it keeps results near zero accurate.
        ones = Math(Op.FLOOR)(powers)
        ties = Math(Op.SUB)(total(ones), scalar(1, ones.dtype))
        rest = Math(Op.ADD)(total(Math(Op.SUB)(powers, ones)), ties)
        return Math(Op.SUB)(shifted, Math(Op.LOG1P)(rest))


@dataclass(frozen=True)
class Hardmax(Composite):
    """1 at the first maximum along `axis`, and 0 elsewhere"""

    axis: int = -1

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        axis = normalize_axis(self.axis, x.rank)
        positions = Iota((x.shape[axis], *(1,) * (x.rank - 1 - axis)))()
        return Convert(x.dtype)(Math(Op.EQ)(positions, ArgReduction(Op.MAX, (axis,), True)(x)))


def inverse_root(x: Value, epsilon: float) -> Value:
    return Rsqrt()(Math(Op.ADD)(x, scalar(epsilon, x.dtype)))


def scale_and_shift(x: Value, parameters: Sequence[Value]) -> Value:
    for role, op, parameter in zip(("scale", "bias"), (Op.MUL, Op.ADD), parameters, strict=False):
        require_broadcasts_to(parameter.shape, x.shape, role)
        x = Math(op)(x, parameter)
    return x


@dataclass(frozen=True)
class RmsNorm(Widened):
    """x / √(mean(x²) + epsilon)·scale + bias over `axes`. The inputs scale and bias are optional."""

    axes: tuple[int, ...] = (-1,)
    epsilon: float = 1e-5

    def centered(self, x: Value) -> Value:
        return x

    def steps(self, *inputs: Value) -> Value:
        x = self.centered(inputs[0])
        gain = inverse_root(MeanSquared(self.axes, True)(x), self.epsilon)
        return scale_and_shift(Math(Op.MUL)(x, gain), inputs[1:])


@dataclass(frozen=True)
class LayerNorm(RmsNorm):
    """(x − mean(x)) / √(variance(x) + epsilon)·scale + bias over `axes`. Scale and bias are optional."""

    def centered(self, x: Value) -> Value:
        return Math(Op.SUB)(x, Mean(self.axes, True)(x))


@dataclass(frozen=True)
class BatchNorm(Widened):
    """(x − mean) / √(variance + epsilon)·scale + bias

    Inputs are x, then scale, bias, mean and variance, each with one value per cell of `axis`.
    """

    axis: int = -1
    epsilon: float = 1e-5

    def steps(self, *inputs: Value) -> Value:
        x, scale, bias, mean, variance = inputs
        axis = normalize_axis(self.axis, x.rank)
        for role, vector in zip(("scale", "bias", "mean", "variance"), inputs[1:], strict=True):
            message = f"{role} {vector} must have one value for each of the {x.shape[axis]} channels."
            require(vector.rank == 1 and build.equal(vector.shape[0], x.shape[axis]), message)
        gain = Math(Op.MUL)(scale, inverse_root(variance, self.epsilon))
        if axis != x.rank - 1:
            column = Reshape((x.shape[axis], *(1,) * (x.rank - 1 - axis)))
            gain, bias, mean = column(gain), column(bias), column(mean)
        return scale_and_shift(Math(Op.SUB)(x, mean), (gain, bias))
