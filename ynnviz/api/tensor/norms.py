"""Normalizations and rotary embedding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from ynncore.graph.operator import Operator
from ynncore.ops.statistics.normalization import BatchNorm, LayerNorm, RmsNorm
from ynncore.ops.transformer.rope import Rope
from ynnviz.api.common.arguments import flag, integer, integers, number, reported
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    as_floats,
    as_value,
    real_type,
)


class Norms(TensorBase):
    __slots__ = ()

    def _with_parameters(self, operator: Operator, name: str | None, **given: Operand) -> Self:
        x = as_floats(self.value)
        parameters = (as_value(parameter, role, real_type(x), role) for role, parameter in given.items())
        return type(self)(x)._apply(operator, *parameters, name=name)

    def _norm(
        self,
        kind: type[RmsNorm],
        scale: Operand | None,
        bias: Operand | None,
        axis: int | Sequence[int],
        epsilon: float,
        name: str | None,
    ) -> Self:
        given: dict[str, Operand] = {}
        if scale is not None or bias is not None:
            given["scale"] = 1 if scale is None else scale
        if bias is not None:
            given["bias"] = bias
        return self._with_parameters(
            kind(integers(axis, "axis"), number(epsilon, "epsilon", 0)), name, **given
        )

    @reported
    def layer_norm(
        self,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int | Sequence[int] = -1,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> Self:
        """(x − mean) / √(variance + epsilon)·scale + bias, with the statistics taken over `axis`.

        >>> yv.constant([1.0, 2.0, 3.0]).layer_norm().numpy().round(3)
        array([-1.225,  0.   ,  1.225], dtype=float32)
        """
        return self._norm(LayerNorm, scale, bias, axis, epsilon, name)

    @reported
    def rms_norm(
        self,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int | Sequence[int] = -1,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> Self:
        """x / √(mean(x²) + epsilon)·scale + bias, with the mean taken over `axis`.

        >>> yv.constant([3.0, 4.0]).rms_norm().numpy().round(3)
        array([0.849, 1.131], dtype=float32)
        """
        return self._norm(RmsNorm, scale, bias, axis, epsilon, name)

    @reported
    def batch_norm(
        self,
        scale: Operand,
        bias: Operand,
        mean: Operand,
        variance: Operand,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> Self:
        """(x − mean) / √(variance + epsilon)·scale + bias, from vectors with one value per channel.

        >>> yv.constant([[1.0], [5.0]]).batch_norm([1], [0], mean=[3], variance=[4]).numpy().round(3)
        array([[-1.],
               [ 1.]], dtype=float32)
        """
        operator = BatchNorm(integer(axis, "axis"), number(epsilon, "epsilon", 0))
        return self._with_parameters(operator, name, scale=scale, bias=bias, mean=mean, variance=variance)

    @reported
    def rope(self, cos: Operand, sin: Operand, *, interleaved: bool = False, name: str | None = None) -> Self:
        """Rotary position embedding: pairs of channels, turned by the angles whose tables are given.

        With P cells on the tables' last axis, channel i pairs with i + P, or if `interleaved` channel 2i
        with 2i + 1. Further channels pass through. The tables' other axes broadcast against x.

        >>> yv.constant([1.0, 2.0]).rope(cos=[0], sin=[1]).numpy()
        array([-2.,  1.], dtype=float32)
        """
        return self._with_parameters(Rope(flag(interleaved, "interleaved")), name, cos=cos, sin=sin)
