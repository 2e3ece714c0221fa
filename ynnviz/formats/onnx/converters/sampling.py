"""Sampling grids, regions of interest, deformable convolution and the rarer pools."""

from __future__ import annotations

from typing import get_args

from ynncore.errors import ShapeError
from ynncore.graph.node import Value
from ynncore.ops.composing.precision import converted
from ynncore.ops.spatial.deformable import DeformConv
from ynncore.ops.spatial.folding import Col2Im
from ynncore.ops.spatial.pooling import LpPool, lp_norm
from ynncore.ops.spatial.regions import MaxRoiPool, RoiAlign
from ynncore.ops.spatial.sampling import GridSample, Interpolation, Outside
from ynnviz.formats.onnx.call import NodeArguments, converts
from ynnviz.formats.onnx.converters.windows import geometry


@converts("GridSample")
def grid_sample(call: NodeArguments) -> Value:
    mode = call.choice("mode", *get_args(Interpolation), "bilinear", "bicubic").removeprefix("bi")
    outside = call.choice("padding_mode", *get_args(Outside))
    return GridSample(mode, outside, bool(call.attribute("align_corners")))(*call.inputs)


@converts("RoiAlign")
def roi_align(call: NodeArguments) -> Value:
    """Before opset 16 there was no choice of coordinates, and no shift by half a cell."""
    coordinates = call.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    return RoiAlign(
        (call.attribute("output_height"), call.attribute("output_width")),
        call.attribute("spatial_scale"),
        max(call.attribute("sampling_ratio"), 0),
        call.choice("mode", "avg", "max"),
        coordinates == "half_pixel",
    )(*call.inputs)


@converts("MaxRoiPool")
def max_roi_pool(call: NodeArguments) -> Value:
    return MaxRoiPool(call.attribute("pooled_shape"), call.attribute("spatial_scale"))(*call.inputs)


@converts("DeformConv")
def deform_conv(call: NodeArguments) -> Value:
    groups, offset_groups = call.attribute("group"), call.attribute("offset_group")
    has_bias = call.operand("B") is not None
    operator = DeformConv(**geometry(call), groups=groups, offset_groups=offset_groups, has_bias=has_bias)
    return operator(*call.inputs)


@converts("Col2Im")
def col2im(call: NodeArguments) -> Value:
    sizes = call.sizes("image_shape")
    count = len(sizes)
    strides, dilations = (call.attribute(name) or (1,) * count for name in ("strides", "dilations"))
    pads = call.attribute("pads") or (0,) * 2 * count
    if len(pads) != 2 * count:
        raise ShapeError(f"{count} axes need twice as many pads, not {pads}.")
    padding = tuple(zip(pads[:count], pads[count:], strict=True))
    return Col2Im(sizes, call.integers("block_shape"), strides, dilations, padding)(call.x)


@converts("LpPool")
def lp_pool(call: NodeArguments) -> Value:
    window, ceil_mode = call.attribute("kernel_shape"), bool(call.attribute("ceil_mode"))
    return LpPool(**geometry(call), window=window, ceil_mode=ceil_mode, order=call.attribute("p"))(call.x)


@converts("GlobalLpPool")
def global_lp_pool(call: NodeArguments) -> Value:
    x = converted(call.x, call.x.dtype.arithmetic)
    return converted(lp_norm(x, tuple(range(2, x.rank)), call.attribute("p"), keepdims=True), call.x.dtype)
