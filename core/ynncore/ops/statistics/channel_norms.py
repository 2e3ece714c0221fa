"""Normalizations of tensors whose channels are axis 1, and by a vector norm."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.errors import ArgumentError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ops.common.axes import require_broadcasts_to
from ynncore.ops.composing.precision import Widened
from ynncore.ops.movement.layout import Broadcast, Pad, Reshape, Stencil
from ynncore.ops.movement.shaping import SplitDim
from ynncore.ops.pointwise.activations import Square
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.normalization import LayerNorm, inverse_root, scale_and_shift
from ynncore.ops.statistics.reductions import Mean, SumSquared


def _channels(x: Value) -> Dim:
    require(x.rank >= 2, f"input {x} must have a batch axis and a channel axis.")
    return x.shape[1]


@dataclass(frozen=True)
class GroupNorm(Widened):
    """A layer norm over each group of channels in each picture.

    Inputs are x, a scale and a bias, with one value per channel or one per group.
    """

    groups: int
    epsilon: float = 1e-5

    def steps(self, *inputs: Value) -> Value:
        x, *parameters = inputs
        message = f"the channels of {x} do not split into {self.groups} groups."
        require(self.groups >= 1 and build.equal(_channels(x) % self.groups, 0), message)
        mean = self._group_mean(x)
        variance = self._group_mean(Square()(Math(Op.SUB)(x, mean)))
        y = Math(Op.MUL)(Math(Op.SUB)(x, mean), inverse_root(variance, self.epsilon))
        return scale_and_shift(y, [self._by_channel(parameter, x) for parameter in parameters])

    def _group_mean(self, x: Value) -> Value:
        """For each channel. Each is summed on its own first, which suits any layout of x."""
        by_channel = Mean(tuple(range(2, x.rank)))(x)
        grouped = SplitDim(1, (self.groups, x.shape[1] // self.groups))(by_channel)
        means = Broadcast(grouped.shape)(Mean((2,), True)(grouped))
        return Reshape((*x.shape[:2], *(1,) * (x.rank - 2)))(means)

    def _by_channel(self, parameter: Value, x: Value) -> Value:
        grouped, shape = Reshape((self.groups, -1))(parameter), (self.groups, x.shape[1] // self.groups)
        require_broadcasts_to(grouped.shape, shape, "a scale or bias, by groups,")
        return Reshape((x.shape[1], *(1,) * (x.rank - 2)))(Broadcast(shape)(grouped))


@dataclass(frozen=True)
class InstanceNorm(Widened):
    """A layer norm over each channel of each picture. Inputs are x, and a scale and a bias per channel."""

    epsilon: float = 1e-5

    def steps(self, *inputs: Value) -> Value:
        x, *parameters = inputs
        spread = Reshape((_channels(x), *(1,) * (x.rank - 2)))
        return LayerNorm(tuple(range(2, x.rank)), self.epsilon)(x, *map(spread, parameters))


@dataclass(frozen=True)
class LocalResponseNorm(Widened):
    """x / (bias + alpha·mean(x²))^beta, with the mean over `size` neighbouring channels"""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        require(x.rank >= 2 and self.size >= 1, f"{x} has no run of {self.size} channels on axis 1.")
        amounts = ((0, 0), ((self.size - 1) // 2, self.size // 2), *((0, 0),) * (x.rank - 2))
        total = Reduction(Op.ADD, (-1,))(Stencil((1,), (self.size,), (1,), (1,))(Pad(amounts)(Square()(x))))
        for op, number in ((Op.MUL, self.alpha / self.size), (Op.ADD, self.bias), (Op.POW, self.beta)):
            total = Math(op)(total, scalar(number, x.dtype))
        return Math(Op.DIV)(x, total)


@dataclass(frozen=True)
class LpNormalize(Widened):
    """x divided by its 1-norm or 2-norm along `axis`. A vector of zeros stays as it is."""

    axis: int = -1
    order: int = 2

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        if self.order not in (1, 2):
            raise ArgumentError(f"the norm's order must be 1 or 2, not {self.order}.")

        def over(values: Value, divisor: Value) -> Value:
            is_zero = Math(Op.EQ)(divisor, scalar(0, x.dtype))
            return Math(Op.DIV)(values, Where()(is_zero, scalar(1, x.dtype), divisor))

        # Dividing by the largest element first keeps the sum from overflowing or vanishing.
        unit = over(x, Reduction(Op.MAX, (self.axis,), True)(Math(Op.ABS)(x)))
        if self.order == 1:
            return over(unit, Reduction(Op.ADD, (self.axis,), True)(Math(Op.ABS)(unit)))
        return over(unit, Math(Op.SQRT)(SumSquared((self.axis,), True)(unit)))
