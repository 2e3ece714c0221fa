"""Merging explicit padding into the convolution that reads it."""

from __future__ import annotations

from dataclasses import replace

from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Operator
from ynncore.ir import build
from ynncore.ops.movement.layout import Pad
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.quantized.wrapper import Quantized, unwrapped
from ynncore.ops.spatial.pooling import Pool
from ynncore.passes.rebuild import derive
from ynncore.passes.rule import Outcome, fusion, not_merged
from ynncore.passes.rules.operands import uniform_value
from ynncore.passes.uses import Uses


@fusion(Conv, Pool, Quantized)
def merge_zero_pad(node: Node, uses: Uses) -> Outcome:
    """conv(pad(x, 0), padding) -> conv(x, padding + pad)"""
    if not node.inputs or (pad := node.inputs[0].producer) is None:
        return None
    padded, conv, padding = node.inputs[0], unwrapped(node.operator), unwrapped(pad.operator)
    if not isinstance(padding, Pad) or not isinstance(conv, Conv | Pool):
        return None
    if isinstance(conv, Pool):
        return not_merged(pad, node, "a pool counts explicit cells, but leaves its own padding out")
    if isinstance(conv, Deconv):
        return not_merged(pad, node, "a deconvolution's padding crops its output instead")
    spatial = conv.spatial_axes(padded)
    reason = _wrong_fill(pad, padding, node) or _wrong_cells(padding, spatial) or uses.shared(padded, node)
    if reason or padded in node.inputs[1:]:
        return not_merged(pad, node, reason or "it also gives the filter")
    own = conv.amounts(padded, [node.inputs[1].shape[axis] for axis in spatial])
    if not all(isinstance(cells, int) and cells >= 0 for pair in own for cells in pair):
        return not_merged(pad, node, "the convolution's own padding crops, or is known only at reshape")
    amounts = tuple(
        (build.dim(before + padding.amounts[axis][0]), build.dim(after + padding.amounts[axis][1]))
        for axis, (before, after) in zip(spatial, own, strict=True)
    )
    merged: Operator = replace(conv, padding=amounts)
    if isinstance(node.operator, Quantized):
        merged = replace(node.operator, operator=merged)
    return derive(node, (pad.inputs[0], *node.inputs[1:]), merged).outputs


def _wrong_fill(pad: Node, padding: Pad, conv: Node) -> str | None:
    x: Value = pad.inputs[0]
    zero = 0
    if isinstance(pad.operator, Quantized):
        is_plain = pad.operator == Quantized(padding, x.type.quantization, x.dtype) and len(pad.inputs) == 1
        if not is_plain or not isinstance(conv.operator, Quantized):
            return "it also requantizes"
    elif isinstance(conv.operator, Quantized) and x.type.quantization is not None:
        zero = x.type.quantization.zero_point.item()
    fill = uniform_value(pad.inputs[1]) if pad.inputs[1:] else padding.value
    if fill is None:
        return "its fill is not a known number"
    return None if fill == zero else f"it fills with {fill:g}, not {zero}"


def _wrong_cells(padding: Pad, spatial: tuple[int, ...]) -> str | None:
    for axis, pair in enumerate(padding.amounts):
        if axis not in spatial and pair != (0, 0):
            return f"it pads axis {axis}, which the filter does not slide along"
        if not all(isinstance(cells, int) and cells >= 0 for cells in pair):
            return f"on axis {axis} it crops, or pads by a size that is known only at reshape"
    return None
