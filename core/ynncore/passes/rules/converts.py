"""Cancelling and merging changes of element type."""

from __future__ import annotations

import numpy as np

from ynncore.graph.node import Node, Value
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Convert
from ynncore.passes.rule import Outcome, not_merged, rule


@rule(Convert)
def drop_convert(node: Node) -> Outcome:
    """convert(x, type of x) -> x"""
    (x,) = node.inputs
    return x if x.type == node.outputs[0].type else None


@rule(Convert)
def merge_converts(node: Node) -> Outcome:
    """convert(convert(x, wide), t) -> convert(x, t), where wide holds every x exactly"""
    match node:
        case Node(Convert(target), (Value(Node(Convert(middle), (x,)) as first),)):
            if not _holds(middle, x.dtype):
                return not_merged(node, first, f"{middle} does not hold every {x.dtype} exactly")
            if middle.is_float and x.dtype.is_integer and target.is_integer and not _holds(target, x.dtype):
                return not_merged(node, first, f"{middle} saturates to {target}, where {x.dtype} would wrap")
            return x if x.type == node.outputs[0].type else Convert(target)(x)
    return None


def _holds(wide: DType, narrow: DType) -> bool:
    if narrow.is_float:
        return wide is narrow or (wide.is_float and wide.bits > narrow.bits)
    least, most = narrow.limits
    if wide.is_float:
        # The greatest integer is all ones, so it needs every digit that any other does.
        with np.errstate(over="ignore"):
            return float(np.array(float(most)).astype(wide.numpy)) == most
    return wide.limits[0] <= least and most <= wide.limits[1]
