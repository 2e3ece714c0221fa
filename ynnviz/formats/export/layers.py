"""Rules for convolutions, pools, matrix products and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ynncore.graph.node import Node, Value
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.composing.windows import Windowed
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.spatial.pooling import AveragePool, MaxPool, Pool
from ynncore.ops.spatial.resize import Resize
from ynnviz.formats.export import shapes
from ynnviz.formats.export.movement import befores_then_afters, channels_first, in_layout
from ynnviz.formats.export.rules import exports, on_plain_floats
from ynnviz.formats.export.wires import Wire, apply, elementwise, transpose


def _whole(sizes: Sequence[Dim]) -> tuple[int, ...] | None:
    """The sizes, if all are known and none is negative."""
    known = tuple(size for size in map(build.dim, sizes) if isinstance(size, int) and size >= 0)
    return known if len(known) == len(sizes) else None


def _geometry(operator: Windowed, x: Value, window: Sequence[Dim]) -> dict[str, Any] | None:
    """The attributes that place the windows, if attributes can."""
    if (cells := _whole(window)) is None or not 1 <= len(cells) <= 3:
        return None
    placing = {"kernel_shape": cells, "strides": operator.strides}
    if max(operator.dilations) > 1:
        placing["dilations"] = operator.dilations
    if (pads := _whole(befores_then_afters(operator.amounts(x, window)))) is not None:
        return {**placing, "pads": pads}
    # Runtimes disagree about automatic padding with dilation, or with gaps between the windows.
    is_dense = all(
        n >= s and d == 1 for n, s, d in zip(cells, operator.strides, operator.dilations, strict=True)
    )
    if is_dense and operator.padding in ("same", "same_lower") and not isinstance(operator, Deconv):
        return {**placing, "auto_pad": "SAME_UPPER" if operator.padding == "same" else "SAME_LOWER"}
    return None


def conv_attributes(operator: Conv, x: Value, weights: Value) -> dict[str, Any] | None:
    geometry = _geometry(operator, x, [weights.shape[axis] for axis in operator.spatial_axes(x)])
    return geometry and {**geometry, "group": operator.groups}


@exports(Conv)
def _conv(operator: Conv, node: Node, x: Wire, weights: Wire, *bias: Wire) -> Wire | None:
    if not on_plain_floats(node):
        return None
    first = operator.channels_first
    x, weights = channels_first(x, first), channels_first(weights, first)
    if (attributes := conv_attributes(operator, *node.inputs[:2])) is None:
        return None
    return in_layout(node, first, "Conv", x, weights, *bias, **attributes)


@exports(Deconv)
def _deconv(operator: Deconv, node: Node, x: Wire, weights: Wire, *bias: Wire) -> Wire | None:
    window = [weights.shape[axis] for axis in operator.spatial_axes(node.inputs[0])]
    amounts = operator.amounts(node.inputs[0], window)
    # Cells cut from the end are padding, and cells added there are output padding.
    pads = _whole(befores_then_afters(tuple((before, build.maximum(after, 0)) for before, after in amounts)))
    extra = _whole([build.maximum(-after, 0) for _, after in amounts])
    if not on_plain_floats(node) or pads is None or extra is None:
        return None
    if any(cells >= stride for cells, stride in zip(extra, operator.strides, strict=True)):
        return None
    first, groups = operator.channels_first, operator.groups
    if not first:
        grouped = shapes.reshape(weights, (groups, weights.shape[0] // groups, *weights.shape[1:]))
        weights = shapes.arrange(grouped, [(0, weights.rank), *([axis] for axis in range(1, weights.rank))])
    steps = {"strides": operator.strides, "dilations": operator.dilations, "group": groups}
    inputs = (channels_first(x, first), weights, *bias)
    return in_layout(node, first, "ConvTranspose", *inputs, pads=pads, output_padding=extra, **steps)


@exports(MaxPool, AveragePool)
def _pool(operator: Pool, node: Node, x: Wire) -> Wire | None:
    source, first, kind = node.inputs[0], operator.channels_first, type(operator).__name__
    if not (on_plain_floats(node) or x.dtype in shapes.BYTES):
        return None
    counts_padding = isinstance(operator, AveragePool) and operator.count_include_pad
    amounts = operator.overhang(source)
    if amounts != operator.amounts(source, operator.window):
        # The meaning of `ceil_mode` has changed between opsets, so the overhang is written as padding.
        if counts_padding:
            return None
        operator = replace(operator, padding=amounts)
    sizes = tuple(x.shape[axis] for axis in operator.spatial_axes(source))
    is_padded = any(amount != 0 for amount in befores_then_afters(amounts))
    if tuple(operator.window) == sizes and not is_padded and x.dtype.is_float:
        return in_layout(node, first, f"Global{kind}", channels_first(x, first))
    if (attributes := _geometry(operator, source, operator.window)) is None:
        return None
    # Runtimes differ on a window that holds only padding.
    spans = zip(attributes.get("pads", ()), attributes["kernel_shape"] * 2, strict=False)
    if any(pad >= cells for pad, cells in spans) or (is_padded and "dilations" in attributes):
        return None
    if counts_padding:
        attributes["count_include_pad"] = 1
    return in_layout(node, first, kind, channels_first(x, first), **attributes)


@exports(Matmul, Dense)
def _matmul(operator: Matmul, node: Node, a: Wire, b: Wire, *biases: Wire) -> Wire | None:
    if not a.dtype.is_float or any(x.dtype is not a.dtype for x in (b, *biases)):
        return None
    flips, shape = (operator.transpose_a, operator.transpose_b), node.outputs[0].shape
    if a.rank == b.rank == 2 and shape == (a.shape[flips[0]], b.shape[not flips[1]]) and len(biases) < 2:
        return apply("Gemm", a, b, *biases, shape=shape, transA=int(flips[0]), transB=int(flips[1]))
    if biases and a.dtype is not a.dtype.arithmetic:
        return None  # The product would be rounded before the bias is added.
    a, b = (
        transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if flip and x.rank > 1 else x
        for x, flip in zip((a, b), flips, strict=True)
    )
    y = shapes.matmul(a, b, operator.accumulate(*node.inputs[:2]).shape)
    for bias in biases:
        y = elementwise("Add", y, bias)
    return y


@exports(Resize)
def _resize(operator: Resize, node: Node, x: Wire) -> Wire | None:
    """Only where a runtime's rounded sample positions cannot choose other cells than the exact ones."""
    axes, shape = [axis % x.rank for axis in operator.axes], node.outputs[0].shape
    changed = {axis for axis in axes if shape[axis] != x.shape[axis]}
    factors = [next((k for k in (1, 2, 4, 8, 16) if shape[a] == x.shape[a] * k), None) for a in axes]
    is_picture = x.rank == 4 and (changed <= {1, 2} or changed <= {2, 3})
    is_plain = not (operator.antialias or operator.exclude_outside or operator.coordinates.startswith("tf_"))
    if not (on_plain_floats(node) and is_picture and is_plain and changed):
        return None
    if operator.scales is not None and list(operator.scales) != factors:
        return None
    if operator.mode == "nearest" and (None in factors or operator.coordinates == "align_corners"):
        return None
    if operator.mode == "cubic" and not changed <= {2, 3}:
        return None
    return apply(
        "Resize",
        x,
        None,
        None,
        shapes.vector(shape),
        shape=shape,
        mode=operator.mode,
        coordinate_transformation_mode=operator.coordinates,
        nearest_mode=operator.rounding,
        cubic_coeff_a=float(operator.cubic_coefficient),
    )
