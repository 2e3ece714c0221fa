"""Checking and choosing scales and zero points, and quantizing constants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.node import TensorType, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ir.types import Data, DType
from ynncore.ops.common.axes import normalize_axis, show_shape


def parameter_shape(shape: tuple[Dim, ...], axis: int | None, block: int | None) -> tuple[Dim, ...]:
    """The shape of the scales of a tensor that is quantized per tensor, per channel or per block."""
    if block is not None and (axis is None or block < 1):
        raise ArgumentError(f"blocks need an axis and a size of 1 or more, not axis {axis} and size {block}.")
    if axis is None:
        return ()
    axis = normalize_axis(axis, len(shape))
    if block is None:
        return (shape[axis],)
    return (*shape[:axis], build.ceil_div(shape[axis], block), *shape[axis + 1 :])


def check_storage(dtype: DType) -> None:
    if not dtype.is_integer or (dtype.bits > 16 and dtype is not DType.I32):
        raise DTypeError(f"{dtype} cannot hold quantized values. Use an integer of 2 to 16 bits, or int32.")


def check_quantization(type_: TensorType) -> None:
    """Insist that a tensor's parameters fit its shape and its type."""
    quantization = type_.quantization
    if quantization is None:
        return
    check_storage(type_.dtype)
    scale, zero = quantization.scale, quantization.zero_point
    wanted = parameter_shape(type_.shape, quantization.axis, quantization.block)
    if scale.shape != wanted:
        raise ShapeError(
            f"{type_} needs scales of shape {show_shape(wanted)}, not {show_shape(scale.shape)}."
        )
    if (wrong := scale[~(np.isfinite(scale) & (scale >= np.finfo(np.float32).tiny))]).size:
        raise ArgumentError(f"a scale must be a positive, normal float32, not {wrong[0]}.")
    low, high = type_.dtype.limits
    if (wrong := zero[(zero < low) | (zero > high)]).size:
        raise ArgumentError(f"zero point {wrong[0]} is outside the range of {type_.dtype}, {low} to {high}.")


def choose_quantization(
    low: ArrayLike,
    high: ArrayLike,
    dtype: DType = DType.I8,
    symmetric: bool = False,
    axis: int | None = None,
    block: int | None = None,
) -> Quantization:
    """Parameters that cover [low, high], widened to hold 0 exactly.

    Symmetric ones put 0 at the middle of the type's range.
    """
    check_storage(dtype)
    least, most = dtype.limits
    below, above = np.minimum(np.asarray(low, np.float64), 0), np.maximum(np.asarray(high, np.float64), 0)
    if not np.all(np.isfinite(above - below)):
        raise ArgumentError("a range that holds NaN or infinity cannot be quantized. Clamp the values first.")
    middle = (least + most + 1) // 2
    scale = np.maximum(-below, above) / (most - middle) if symmetric else (above - below) / (most - least)
    scale = np.where(scale < np.finfo(np.float32).tiny, 1, scale)
    zero = middle if symmetric else np.clip(np.rint(least - below / scale), least, most)
    return Quantization(scale, np.asarray(zero), axis, block)


def quantize_constant(
    data: Data,
    dtype: DType = DType.I8,
    axis: int | None = 0,
    block: int | None = None,
    symmetric: bool = True,
    name: str | None = None,
) -> Value:
    """Real weights as a quantized constant, with one scale per channel or block along `axis`."""
    parameter_shape(data.shape, axis, block)
    real = data.astype(np.float32)
    axis = None if axis is None else axis % data.ndim
    if axis is not None and block is not None:
        starts = np.arange(0, real.shape[axis], block)
        low, high = np.minimum.reduceat(real, starts, axis), np.maximum.reduceat(real, starts, axis)
    else:
        others = tuple(other for other in range(real.ndim) if other != axis)
        low, high = real.min(others, initial=0), real.max(others, initial=0)
    quantization = choose_quantization(low, high, dtype, symmetric, axis, block)
    return constant(quantization.quantize(real, dtype), name, quantization)


def transposed_constant(value: Value, axes: Sequence[int]) -> Value:
    """A view of a constant with its axes in another order, and its scales turned with them."""
    assert value.data is not None
    order, scales = [axis % value.rank for axis in axes], value.type.quantization
    if scales is not None and scales.axis is not None:
        scale, zero = scales.scale, scales.zero_point
        if scales.block is not None:
            scale, zero = scale.transpose(order), zero.transpose(order)
        scales = Quantization(scale, zero, order.index(scales.axis % value.rank), scales.block)
    return constant(value.data.transpose(order), value.name, scales)
