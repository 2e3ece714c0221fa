"""Pools, transposed convolution and resizing."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any, get_args

from ynncore.errors import ShapeError, UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axes, show_shape
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Broadcast, Reshape
from ynncore.ops.movement.scatter import ScatterElements
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.spatial.pooling import ArgmaxPool, AveragePool, MaxPool
from ynncore.ops.spatial.resize import Coordinates, Mode, Ratio, Resize, Rounding
from ynncore.ops.statistics.reductions import Mean
from ynnviz.formats.folding import as_size
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs
from ynnviz.formats.onnx.converters.computed_resize import keeping_aspect, ratios, scaled_sizes


def geometry(call: NodeArguments) -> dict[str, Any]:
    """The fields of a `Windowed` operator."""
    count = call.x.rank - 2
    if count < 1:
        raise ShapeError(f"input {call.x} must have a batch axis, a channel axis and at least one more.")
    strides, dilations = (call.attribute(name) or (1,) * count for name in ("strides", "dilations"))
    pads = call.attribute("pads") or (0,) * 2 * count
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count):
        raise ShapeError(f"strides {strides}, dilations {dilations} and pads {pads} do not fit {call.x}.")
    modes = {"VALID": ((0, 0),) * count, "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
    explicit = tuple(zip(pads[:count], pads[count:], strict=True))
    padding = modes.get(call.choice("auto_pad", "NOTSET", "", *modes), explicit)
    return {"strides": strides, "dilations": dilations, "padding": padding, "channels_first": True}


def _pooling(call: NodeArguments) -> dict[str, Any]:
    ceil_mode = bool(call.attribute("ceil_mode"))
    return {**geometry(call), "window": call.attribute("kernel_shape"), "ceil_mode": ceil_mode}


@converts("MaxPool")
def max_pool(call: NodeArguments) -> Value | tuple[Value, ...]:
    if not call.wants(1):
        return MaxPool(**_pooling(call))(call.x)
    column_major = bool(call.attribute("storage_order"))
    return outputs(ArgmaxPool(**_pooling(call), whole_tensor=True, column_major=column_major), call.x)


@converts("AveragePool")
def average_pool(call: NodeArguments) -> Value:
    return AveragePool(**_pooling(call), count_include_pad=bool(call.attribute("count_include_pad")))(call.x)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(call: NodeArguments) -> Value:
    axes = tuple(range(2, call.x.rank))
    return (Reduction(Op.MAX, axes, True) if call.kind == "GlobalMaxPool" else Mean(axes, True))(call.x)


@converts("MaxUnpool")
def max_unpool(call: NodeArguments) -> Value:
    x, window, fields = call.x, call.attribute("kernel_shape"), geometry(call)
    axes = zip(x.shape[2:], window, fields["strides"], fields["padding"], strict=True)
    sizes = call.sizes("output_shape")[2:] or tuple((n - 1) * step + k - sum(pad) for n, k, step, pad in axes)
    shape, flat = (*x.shape[:2], *sizes), Reshape((build.product(x.shape),))
    zeros = Broadcast((build.product(shape),))(scalar(0, x.dtype))
    return Reshape(shape)(ScatterElements()(zeros, flat(call.inputs[1]), flat(x)))


@converts("ConvTranspose")
def conv_transpose(call: NodeArguments) -> Value:
    x, weights = call.inputs[:2]
    extra = call.integers("output_padding")
    operator = Deconv(**geometry(call), groups=call.attribute("group"), output_padding=extra)
    if wanted := call.integers("output_shape")[2 - x.rank :]:
        uncut = replace(operator, padding="valid")(x, weights).shape[2:]
        amounts = []
        for size, whole in zip(wanted, uncut, strict=True):
            cut = build.maximum(whole - size, 0)
            before = cut // 2 if operator.padding == "same" else build.ceil_div(cut, 2)
            amounts.append((build.dim(before), build.dim(whole - size - before)))
        operator = replace(operator, padding=tuple(amounts))
    return operator(*call.inputs)


def _resized(call: NodeArguments, old: list[Dim]) -> tuple[tuple[Dim, ...], tuple[Ratio, ...] | None]:
    """The new sizes, and the scales unless they are just new / old."""
    sizes = call.sizes("sizes")
    if not sizes and not call.is_constant("scales"):
        return scaled_sizes(call, old), ratios(call, "scales")
    if not sizes:
        scales = call.numbers("scales")
        require(len(scales) == len(old), f"{show_shape(old)} needs {len(old)} scales or sizes, not {scales}.")
        lengths = (build.cast(build.const(size), DType.F32) for size in old)
        return tuple(as_size(n * scale) for n, scale in zip(lengths, scales, strict=True)), scales
    require(len(sizes) == len(old), f"{show_shape(old)} needs {len(old)} sizes, not {show_shape(sizes)}.")
    policy = call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return sizes, None
    fixed = [size for size in old if isinstance(size, int)]
    if len(fixed) < len(old) or not call.is_constant("sizes"):
        return keeping_aspect(old, sizes, policy == "not_larger")
    scale = (min if policy == "not_larger" else max)(map(Fraction, call.integers("sizes"), fixed))
    return tuple(int(size * scale + Fraction(1, 2)) for size in fixed), (float(scale),) * len(old)


@converts("Resize", "Upsample")
def resize(call: NodeArguments) -> Value:
    x, is_old = call.x, call.kind == "Upsample" or call.opset < 11
    if call.opset < 7:
        raise UnsupportedError("it had another meaning before opset 7.")
    axes = normalize_axes(call.integers("axes") or range(x.rank), x.rank)
    sizes, scales = _resized(call, [x.shape[axis] for axis in axes])
    coordinates = call.choice("coordinate_transformation_mode", *get_args(Coordinates))
    rounding = call.choice("nearest_mode", *get_args(Rounding))
    if is_old:
        coordinates, rounding = "asymmetric", "floor"
    region = ratios(call, "roi") if coordinates == "tf_crop_and_resize" else ()
    operator = Resize(
        axes,
        sizes,
        scales,
        tuple(zip(region[: len(axes)], region[len(axes) :], strict=True)) or None,
        mode=call.choice("mode", *get_args(Mode), "bilinear").removeprefix("bi"),
        coordinates=coordinates,
        rounding=rounding,
        cubic_coefficient=call.attribute("cubic_coeff_a", -0.75),
        exclude_outside=bool(call.attribute("exclude_outside")),
        antialias=bool(call.attribute("antialias")),
        extrapolation=call.attribute("extrapolation_value", 0.0),
    )
    if is_old and operator.mode == "nearest" and scales:
        # An axis that shrinks rounds up.
        for axis, size, scale in zip(axes, sizes, scales, strict=True):
            if isinstance(scale, float) and scale < 1:
                x = replace(operator, axes=(axis,), sizes=(size,), scales=(scale,), rounding="ceil")(x)
        operator = replace(operator, scales=tuple(max(s, 1.0) if isinstance(s, float) else s for s in scales))
    if x.dtype.is_float or operator.mode == "nearest":
        return operator(x)
    return converted(Math(Op.ROUND)(operator(converted(x, DType.F32))), x.dtype)
