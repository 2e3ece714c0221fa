"""Layers with weights: convolutions and dense layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypeAlias, TypeVar

import numpy as np

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.node import Value, constant
from ynncore.ops.composing.windows import Padding
from ynncore.ops.movement.layout import Transpose
from ynncore.ops.products.contraction import accumulator_type
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import choice, integer, per_axis, reported
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    apply,
    as_value,
    real_type,
)
from ynnviz.api.tensor.weights import seeded_bias, seeded_filter

C = TypeVar("C", bound=Conv)
Steps: TypeAlias = int | Sequence[int]
Pads: TypeAlias = str | int | Sequence[int | Sequence[int]]


def padding_of(given: Pads, count: int) -> Padding:
    if isinstance(given, str):
        modes: tuple[Padding, ...] = ("same", "valid", "same_lower")
        return choice(given, "padding", modes)
    return arguments.pairs(given, "padding", count)


def _is_count(given: object) -> bool:
    """Whether a layer was given a size rather than weights."""
    axes: int = getattr(given, "ndim", 0)
    return axes == 0 and not isinstance(given, TensorBase | np.ndarray | list | tuple)


class Layers(TensorBase):
    __slots__ = ()

    def _channels(self, rank: int | None = None) -> int:
        """The size of the last axis, which seeded weights must match."""
        if rank is not None and self.ndim != rank:
            raise ShapeError(f"input {self.value} must have {rank} axes: batch, positions, then channels.")
        if not self.shape or not isinstance(self.shape[-1], int):
            raise ShapeError(f"input {self.value} needs a last axis of fixed size, to size the weights by.")
        return self.shape[-1]

    def _layer(
        self,
        operator: Conv | Dense,
        weights: Value | tuple[int, ...],
        bias: Operand | None,
        seed: int,
        name: str | None,
    ) -> Self:
        """`weights` are the user's, or the shape of those to seed."""
        x, dtype = self.value, real_type(self.value)
        steps = (operator.strides, operator.dilations) if isinstance(operator, Conv) else ()
        layer = (operator.label, steps, arguments.optional_name(name), integer(seed, "seed"))
        bias = not isinstance(weights, Value) if bias is None else bias
        if (bias is True or not isinstance(weights, Value)) and not dtype.is_float:
            raise DTypeError(f"seeded weights are floats, but the input is {x}. Convert it with astype.")
        if not isinstance(weights, Value):
            # Only one in every stride's worth of a deconvolution's weights reaches each output.
            gain = (
                math.sqrt(math.prod(map(min, operator.strides, weights[1:])))
                if isinstance(operator, Deconv)
                else 1
            )
            weights = seeded_filter(x, layer, weights, dtype, gain)
        if bias is False:
            return self._apply(operator, weights, name=name)
        if bias is True:
            outputs = integer(weights.shape[0] if weights.rank else 0, "the number of outputs")
            addend = seeded_bias(x, layer, outputs, dtype)
        else:
            addend = as_value(bias, "bias", dtype if dtype.is_float else accumulator_type(dtype), "bias")
        if weights.rank and addend.shape != weights.shape[:1]:
            raise ShapeError(f"bias {addend} must have one value per output: {weights.shape[0]}.")
        return self._apply(operator, weights, addend, name=name)

    def _weights(self, given: object) -> Value:
        return as_value(given, "weights", real_type(self.value), "weights")

    def _filter(self, operator: Conv, filters: Operand, kernel: Steps | None) -> Value | tuple[int, ...]:
        count = len(operator.strides)
        if not _is_count(filters):
            weights = self._weights(filters)
            if isinstance(kernel, TensorBase | np.ndarray):
                raise ArgumentError("the second argument is the window's size. Give a bias as bias=.")
            if kernel is not None and per_axis(kernel, "kernel", count) != weights.shape[1:-1]:
                raise ShapeError(f"filter {weights} has no {kernel} window. With a filter, leave kernel out.")
            return weights
        outputs, channels = integer(filters, "the number of filters", 1), self._channels(count + 2)
        if kernel is None:
            raise ArgumentError(f"give the window's size too, as in {operator.label}({outputs}, 3).")
        if channels % operator.groups:
            raise ShapeError(
                f"the {channels} channels of {self.value} do not split into {operator.groups} groups."
            )
        return (outputs, *per_axis(kernel, "kernel", count), channels // operator.groups)

    @reported
    def conv2d(
        self,
        filters: Operand,
        kernel: Steps | None = None,
        *,
        bias: Operand | None = None,
        stride: Steps = 1,
        padding: Pads = "same",
        dilation: Steps = 1,
        groups: int = 1,
        seed: int = 0,
        name: str | None = None,
    ) -> Self:
        """A convolution over [batch, height, width, channels].

        Give the number of filters and the window's size for seeded weights, or give a filter laid out
        [out, height, width, in / groups]. `bias` is a vector, True to seed one, or False; by default only
        seeded filters have one. `padding` is "same", "valid", an amount, or (before, after) for each axis.
        `seed` gives other weights to a layer that is otherwise the same as another.

        >>> yv.input("x", ("N", 32, 32, 3)).conv2d(16, 3, stride=2).shape
        (N, 16, 16, 16)
        """
        operator = _convolution(Conv, 2, stride, dilation, padding, groups)
        return self._layer(operator, self._filter(operator, filters, kernel), bias, seed, name)

    @reported
    def conv1d(
        self,
        filters: Operand,
        kernel: Steps | None = None,
        *,
        bias: Operand | None = None,
        stride: Steps = 1,
        padding: Pads = "same",
        dilation: Steps = 1,
        groups: int = 1,
        seed: int = 0,
        name: str | None = None,
    ) -> Self:
        """As `conv2d`, over [batch, length, channels].

        >>> yv.input("x", (1, 100, 4)).conv1d(8, 5, padding="valid").shape
        (1, 96, 8)
        """
        operator = _convolution(Conv, 1, stride, dilation, padding, groups)
        return self._layer(operator, self._filter(operator, filters, kernel), bias, seed, name)

    @reported
    def depthwise_conv2d(
        self,
        kernel: Operand,
        *,
        bias: Operand | None = None,
        stride: Steps = 1,
        padding: Pads = "same",
        dilation: Steps = 1,
        multiplier: int | None = None,
        seed: int = 0,
        name: str | None = None,
    ) -> Self:
        """A convolution of each channel on its own, giving `multiplier` outputs for each (by default 1).

        Give the window's size for seeded weights, or a filter [1, height, width, channels·multiplier].
        The other arguments are those of `conv2d`.

        >>> yv.input("x", (1, 8, 8, 4)).depthwise_conv2d(3, multiplier=2).shape
        (1, 8, 8, 8)
        """
        channels = self._channels(4)
        operator = replace(_convolution(Conv, 2, stride, dilation, padding, channels), depthwise=True)
        outputs = channels * (1 if multiplier is None else integer(multiplier, "multiplier", 1))
        if _is_count(kernel) or (isinstance(kernel, list | tuple) and all(map(_is_count, kernel))):
            return self._layer(operator, (outputs, *per_axis(kernel, "kernel", 2), 1), bias, seed, name)
        weights = self._weights(kernel)
        fits = weights.rank == 4 and weights.shape[0] == 1 and weights.shape[3] % channels == 0
        if not fits or (multiplier is not None and weights.shape[3] != outputs):
            raise ShapeError(
                f"input {self.value} has {channels} channels, which filter {weights} does not fit. "
                "Depthwise filters are laid out [1, height, width, channels·multiplier]."
            )
        return self._layer(operator, _outputs_first(weights), bias, seed, name)

    @reported
    def deconv2d(
        self,
        filters: Operand,
        kernel: Steps | None = None,
        *,
        bias: Operand | None = None,
        stride: Steps = 1,
        padding: Pads = "same",
        dilation: Steps = 1,
        output_padding: Steps = 0,
        groups: int = 1,
        seed: int = 0,
        name: str | None = None,
    ) -> Self:
        """A transposed convolution, which enlarges pictures by `stride`.

        The arguments are those of `conv2d`, and so is the filter's layout. Padding is cut from the result,
        and `output_padding` adds cells at its end. With "same", each size is multiplied by the stride.

        >>> yv.input("x", (1, 8, 8, 4)).deconv2d(2, 3, stride=2).shape
        (1, 16, 16, 2)
        """
        operator = _convolution(Deconv, 2, stride, dilation, padding, groups)
        if any(extra := per_axis(output_padding, "output_padding", 2, 0)):
            operator = replace(operator, output_padding=extra)
        return self._layer(operator, self._filter(operator, filters, kernel), bias, seed, name)

    @reported
    def dense(
        self, units: Operand, *, bias: Operand | None = None, seed: int = 0, name: str | None = None
    ) -> Self:
        """A fully connected layer on the last axis.

        Give the number of outputs for seeded weights, or give weights laid out [out, in]. `bias` and `seed`
        are as for `conv2d`.

        >>> yv.constant([1.0, 2.0]).dense([[1, 1], [1, -1]], bias=[10, 20]).numpy()
        array([13., 19.], dtype=float32)
        """
        if _is_count(units):
            return self._layer(Dense(), (integer(units, "units", 1), self._channels()), bias, seed, name)
        weights = self._weights(units)
        if weights.rank != 2:
            raise ShapeError(f"weights {weights} must have 2 axes, laid out [out, in].")
        return self._layer(Dense(), weights, bias, seed, name)


def _convolution(kind: type[C], count: int, stride: Steps, dilation: Steps, padding: Pads, groups: int) -> C:
    steps = per_axis(stride, "stride", count), per_axis(dilation, "dilation", count)
    return kind(*steps, padding_of(padding, count), groups=integer(groups, "groups", 1))


def _outputs_first(weights: Value) -> Value:
    """A depthwise filter in the layout of every other filter."""
    order, scales = (3, 1, 2, 0), weights.type.quantization
    if weights.data is None or (scales is not None and scales.block is not None):
        return apply(Transpose(order), (weights,), None, in_range=True)[0]
    if scales is not None and scales.axis is not None:
        scales = replace(scales, axis=order.index(scales.axis % 4))
    return constant(weights.data.transpose(order).copy(), weights.name, scales)
