"""Activation functions."""

from __future__ import annotations

import math
from typing import Self

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.ir.expr import Op
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.statistics.normalization import LogSoftmax, Softmax
from ynnviz.api.common.arguments import flag, integer, number, reported
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    apply,
    as_floats,
    unify,
)


class Activations(TensorBase):
    __slots__ = ()

    @reported
    def clip(
        self, min: Operand | None = None, max: Operand | None = None, *, name: str | None = None
    ) -> Self:
        """x held between two bounds, of which either may be None, an array or a tensor. NaN stays NaN.

        >>> yv.constant([-1.0, 0.0, 2.0]).clip(0, 1).numpy()
        array([0., 0., 1.], dtype=float32)
        """
        bounds = {op: bound for op, bound in ((Op.MAX, min), (Op.MIN, max)) if bound is not None}
        if all(isinstance(bound, int | float | np.number) for bound in bounds.values()):
            low, high = (
                number(bounds.get(Op.MAX, -math.inf), "min"),
                number(bounds.get(Op.MIN, math.inf), "max"),
            )
            if low > high:
                raise ArgumentError(f"min {low} is above max {high}. Swap them.")
            whole = all(math.isinf(bound) or bound == int(bound) for bound in (low, high))
            return (self if whole else type(self)(as_floats(self.value)))._rearrange(
                Clamp(low, high), name=name
            )
        y = self
        for position, (op, bound) in enumerate(bounds.items(), 1):
            y = type(self)(apply(Math(op), unify((y, bound)), name if position == len(bounds) else None)[0])
        return y

    clamp = clip

    @reported
    def relu(self, *, name: str | None = None) -> Self:
        """max(x, 0). NaN stays NaN.

        >>> yv.constant([-1.0, 0.0, 2.0]).relu().numpy()
        array([0., 0., 2.], dtype=float32)
        """
        return self._rearrange(Clamp(0.0), name=name)

    @reported
    def relu6(self, *, name: str | None = None) -> Self:
        """x held between 0 and 6.

        >>> yv.constant([-1.0, 3.0, 9.0]).relu6().numpy()
        array([0., 3., 6.], dtype=float32)
        """
        return self._rearrange(Clamp(0.0, 6.0), name=name)

    @reported
    def leaky_relu(self, alpha: float = 0.01, *, name: str | None = None) -> Self:
        """alpha·x where x is negative, else x.

        >>> yv.constant([-1.0, 0.0, 2.0]).leaky_relu(0.1).numpy()
        array([-0.1,  0. ,  2. ], dtype=float32)
        """
        return self._apply_to_floats(activations.LeakyRelu(number(alpha, "alpha")), name=name)

    @reported
    def prelu(self, slope: Operand, *, name: str | None = None) -> Self:
        """slope·x where x is negative, else x. The slope broadcasts, so a vector gives one per channel.

        >>> yv.constant([[-1.0, -1.0], [2.0, 2.0]]).prelu([0.1, 0.5]).numpy()
        array([[-0.1, -0.5],
               [ 2. ,  2. ]], dtype=float32)
        """
        return type(self)(apply(activations.Prelu(), unify((self, slope)), name)[0])

    @reported
    def elu(self, alpha: float = 1.0, *, name: str | None = None) -> Self:
        """x where it is positive, else alpha·(eˣ − 1).

        >>> yv.constant([-1.0, 0.0, 2.0]).elu().numpy().round(3)
        array([-0.632,  0.   ,  2.   ], dtype=float32)
        """
        return self._apply_to_floats(activations.Elu(number(alpha, "alpha")), name=name)

    @reported
    def selu(self, *, name: str | None = None) -> Self:
        """The elu whose two constants keep a mean of 0 and a variance of 1.

        >>> yv.constant([-1.0, 0.0, 2.0]).selu().numpy().round(3)
        array([-1.111,  0.   ,  2.101], dtype=float32)
        """
        return self._apply_to_floats(activations.Selu(), name=name)

    @reported
    def celu(self, alpha: float = 1.0, *, name: str | None = None) -> Self:
        """x where it is positive, else alpha·(exp(x / alpha) − 1).

        >>> yv.constant([-1.0, 0.0, 2.0]).celu(2.0).numpy().round(3)
        array([-0.787,  0.   ,  2.   ], dtype=float32)
        """
        return self._apply_to_floats(activations.Celu(number(alpha, "alpha")), name=name)

    @reported
    def gelu(self, approximate: bool = False, *, name: str | None = None) -> Self:
        """x times the normal distribution function of x, or if `approximate` its tanh form.

        >>> yv.constant([-1.0, 0.0, 2.0]).gelu().numpy().round(3)
        array([-0.159,  0.   ,  1.954], dtype=float32)
        """
        return self._apply_to_floats(activations.Gelu(flag(approximate, "approximate")), name=name)

    @reported
    def sigmoid(self, *, name: str | None = None) -> Self:
        """1 / (1 + e⁻ˣ).

        >>> yv.constant([-1.0, 0.0, 2.0]).sigmoid().numpy().round(3)
        array([0.269, 0.5  , 0.881], dtype=float32)
        """
        return self._apply_to_floats(Math(Op.SIGMOID), name=name)

    @reported
    def hard_sigmoid(self, alpha: float = 1 / 6, beta: float = 0.5, *, name: str | None = None) -> Self:
        """alpha·x + beta, held between 0 and 1.

        >>> yv.constant([-1.0, 0.0, 2.0]).hard_sigmoid().numpy().round(3)
        array([0.333, 0.5  , 0.833], dtype=float32)
        """
        return self._apply_to_floats(
            activations.HardSigmoid(number(alpha, "alpha"), number(beta, "beta")), name=name
        )

    @reported
    def hardswish(self, *, name: str | None = None) -> Self:
        """x·hard_sigmoid(x).

        >>> yv.constant([-1.0, 0.0, 2.0]).hardswish().numpy().round(3)
        array([-0.333,  0.   ,  1.667], dtype=float32)
        """
        return self._apply_to_floats(activations.Hardswish(), name=name)

    @reported
    def swish(self, alpha: float = 1.0, *, name: str | None = None) -> Self:
        """x·sigmoid(alpha·x), also called silu.

        >>> yv.constant([-1.0, 0.0, 2.0]).swish().numpy().round(3)
        array([-0.269,  0.   ,  1.762], dtype=float32)
        """
        return self._apply_to_floats(activations.Swish(number(alpha, "alpha")), name=name)

    silu = swish

    @reported
    def softplus(self, *, name: str | None = None) -> Self:
        """log(1 + eˣ), without overflow.

        >>> yv.constant([-1.0, 0.0, 2.0]).softplus().numpy().round(3)
        array([0.313, 0.693, 2.127], dtype=float32)
        """
        return self._apply_to_floats(activations.Softplus(), name=name)

    @reported
    def softsign(self, *, name: str | None = None) -> Self:
        """x / (1 + abs(x)).

        >>> yv.constant([-1.0, 0.0, 2.0]).softsign().numpy().round(3)
        array([-0.5  ,  0.   ,  0.667], dtype=float32)
        """
        return self._apply_to_floats(activations.Softsign(), name=name)

    @reported
    def mish(self, *, name: str | None = None) -> Self:
        """x·tanh(softplus(x)).

        >>> yv.constant([-1.0, 0.0, 2.0]).mish().numpy().round(3)
        array([-0.303,  0.   ,  1.944], dtype=float32)
        """
        return self._apply_to_floats(activations.Mish(), name=name)

    @reported
    def softmax(self, axis: int = -1, *, name: str | None = None) -> Self:
        """eˣ, scaled to sum to 1 along `axis`.

        >>> yv.constant([-1.0, 0.0, 2.0]).softmax().numpy().round(3)
        array([0.042, 0.114, 0.844], dtype=float32)
        """
        return self._apply_to_floats(Softmax(integer(axis, "axis")), name=name)

    @reported
    def log_softmax(self, axis: int = -1, *, name: str | None = None) -> Self:
        """The logarithm of the softmax, without underflow.

        >>> yv.constant([-1.0, 0.0, 2.0]).log_softmax().numpy().round(3)
        array([-3.17, -2.17, -0.17], dtype=float32)
        """
        return self._apply_to_floats(LogSoftmax(integer(axis, "axis")), name=name)
