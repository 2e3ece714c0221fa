"""Cancelling and merging operators that only move data."""

from __future__ import annotations

from dataclasses import replace

from ynncore.graph.node import Node, Value
from ynncore.ops.common.axes import broadcast_shape, normalize_axes
from ynncore.ops.movement.densify import Densify
from ynncore.ops.movement.indexing import BorderPad, Copy, Tile
from ynncore.ops.movement.layout import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from ynncore.ops.movement.shaping import ExpandDims, FuseDims, SplitDim, Squeeze
from ynncore.ops.pointwise.elementwise import Elementwise
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.channel_norms import GroupNorm, InstanceNorm
from ynncore.ops.statistics.reductions import ArgReduction, Statistic
from ynncore.passes.rebuild import derive
from ynncore.passes.rule import Outcome, fusion, not_merged, rule
from ynncore.passes.uses import Uses

RESHAPES = (Reshape, ExpandDims, Squeeze, FuseDims, SplitDim)


@rule(*RESHAPES, Copy, Broadcast, Tile, Concatenate, Transpose, Slice, Pad, BorderPad)
def drop_copy(node: Node) -> Outcome:
    """copy(x) -> x, as does any movement that leaves every element in its place"""
    x = node.inputs[0]
    if x.type != node.outputs[0].type:
        return None
    match node.operator:
        case Densify():  # a copy that marks its operand as sparse
            stays = False
        case Transpose(axes):
            stays = normalize_axes(axes, x.rank) == tuple(range(x.rank))
        case Slice(starts, _, steps):
            stays = all(start == 0 for start in starts) and all(step == 1 for step in steps)
        case Pad(amounts) | BorderPad(amounts):
            stays = all(pair == (0, 0) for pair in amounts)
        case _:
            stays = True
    return x if stays else None


@rule(Transpose)
def merge_transposes(node: Node) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    match node:
        case Node(Transpose(second), (Value(Node(Transpose(first), (x,))),)):
            axes = tuple(first[axis] % x.rank for axis in second)
            return x if axes == tuple(range(x.rank)) else Transpose(axes)(x)
    return None


@rule(*RESHAPES)
def merge_reshapes(node: Node) -> Outcome:
    """reshape(reshape(x, a), b) -> reshape(x, b)"""
    match node.inputs:
        case (Value(Node(first, (x,))),) if isinstance(first, RESHAPES):
            shape = node.outputs[0].shape
            return x if x.shape == shape else Reshape(shape)(x)
    return None


@rule(Elementwise)
def drop_broadcast(node: Node) -> Outcome:
    """f(broadcast(a), b) -> f(a, b), where b already gives the shape"""
    for position, operand in enumerate(node.inputs):
        match operand:
            case Value(Node(Broadcast(), (small,))):
                inputs = (*node.inputs[:position], small, *node.inputs[position + 1 :])
                if broadcast_shape(*(value.shape for value in inputs)) == node.outputs[0].shape:
                    return derive(node, inputs).outputs
    return None


@fusion(*RESHAPES)
def keep_reduced_axes(node: Node, uses: Uses) -> Outcome:
    """expand_dims(reduce(x, axes), axes) -> reduce(x, axes, keepdims)"""
    match node.inputs[0]:
        case Value(Node(Reduction() | Statistic() | ArgReduction() as operator, (x,)) as reduction) as y:
            axes = normalize_axes(operator.axes, x.rank)
            if node.outputs[0].shape != tuple(1 if a in axes else size for a, size in enumerate(x.shape)):
                return None
            if reason := uses.shared(y, node):
                return not_merged(node, reduction, reason)
            return derive(reduction, (x,), replace(operator, keepdims=True)).outputs
    return None


@fusion(*RESHAPES)
def restore_group_norm(node: Node, uses: Uses) -> Outcome:
    """reshape(instance_norm(reshape(x, [N, groups, -1])), x's shape) -> group_norm(x)"""
    match node.inputs[0]:
        case Value(Node(InstanceNorm(epsilon), (Value(Node(Reshape(), (x,))) as flat, *rest)) as norm) as y:
            groups = flat.shape[1]
            if node.outputs[0].shape != x.shape or x.rank < 2 or x.shape[0] != flat.shape[0]:
                return None
            if not isinstance(groups, int) or not groups or x.shape[1] % groups != 0:
                return None
            if reason := uses.shared(y, node):
                return not_merged(node, norm, reason)
            return derive(norm, (x, *rest), GroupNorm(groups, epsilon)).outputs
    return None
