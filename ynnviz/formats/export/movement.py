"""Rules for the operators that move data."""

from __future__ import annotations

from typing import Any

from ynncore.graph.node import Node
from ynncore.graph.operator import Operator
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynncore.ops.composing.windows import Amounts
from ynncore.ops.movement.indexing import BorderPad, Gather, Tile
from ynncore.ops.movement.layout import Concatenate, Pad, Reshape, Slice, Transpose
from ynncore.ops.movement.shaping import DepthToSpace, Squeeze
from ynnviz.formats.export import shapes
from ynnviz.formats.export.rules import exports
from ynnviz.formats.export.wires import Wire, apply, cast, constant, transpose


def befores_then_afters(amounts: Amounts) -> list[Dim]:
    return [build.dim(pair[side]) for side in (0, 1) for pair in amounts]


def only_adds(amounts: Amounts) -> bool:
    return all(build.const(amount).limits[0] >= 0 for amount in befores_then_afters(amounts))


def channels_first(x: Wire, is_already: bool) -> Wire:
    return x if is_already else transpose(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def in_own_layout(y: Wire, is_first: bool) -> Wire:
    return y if is_first else transpose(y, (0, *range(2, y.rank), 1))


def first_shape(node: Node, is_first: bool) -> tuple[Dim, ...]:
    """The shape of the node's result, with channels first."""
    shape = node.outputs[0].shape
    return shape if is_first else (shape[0], shape[-1], *shape[1:-1])


def in_layout(node: Node, is_first: bool, kind: str, *inputs: Wire, **attributes: Any) -> Wire:
    """The node's result, in its own layout, from an ONNX operator that has channels first."""
    return in_own_layout(apply(kind, *inputs, shape=first_shape(node, is_first), **attributes), is_first)


@exports(Squeeze)
def _squeeze(operator: Squeeze, node: Node, x: Wire) -> Wire | None:
    """The nodes that follow are written for one rank. The transpose moves nothing, but refuses another."""
    if not operator.are_all_ones or not node.signature.checks:
        return None
    shape = node.outputs[0].shape
    return apply("Transpose", apply("Squeeze", x, shape=shape), shape=shape, perm=tuple(range(len(shape))))


@exports(Reshape)
def _reshape(operator: Operator, node: Node, x: Wire) -> Wire:
    return shapes.reshape(x, node.outputs[0].shape)


@exports(Transpose)
def _transpose(operator: Transpose, node: Node, x: Wire) -> Wire:
    return transpose(x, [axis % x.rank for axis in operator.axes])


@exports(Slice)
def _slice(operator: Slice, node: Node, x: Wire) -> Wire | None:
    starts, ends, axes, steps = [], [], [], []
    for axis, (start, count, step) in enumerate(
        zip(operator.starts, operator.sizes, operator.steps, strict=True)
    ):
        end = build.dim(start + (count - 1) * step + (1 if step > 0 else -1))
        if step == 0 or not (isinstance(end, int) or step == 1):
            return None
        if (start, count, step) != (0, x.shape[axis], 1):
            starts.append(start)
            ends.append(int(DType.I64.limits[0]) if end == -1 else end)
            axes.append(axis)
            steps.append(step)
    arguments = (shapes.vector(starts), shapes.vector(ends), shapes.vector(axes), shapes.vector(steps))
    return apply("Slice", x, *arguments, shape=node.outputs[0].shape) if axes else x


@exports(Pad)
def _pad(operator: Pad, node: Node, x: Wire, given: Wire | None = None) -> Wire | None:
    # ONNX Runtime crops before it pads, which differs only on an axis that is cropped past its far end.
    if not (x.rank and only_adds(tuple(pair for pair in operator.amounts if 0 not in pair))):
        return None
    fill = constant(operator.value, x.dtype) if given is None else shapes.reshape(given, ())
    amounts = shapes.vector(befores_then_afters(operator.amounts))
    return apply("Pad", x, amounts, fill, shape=node.outputs[0].shape)


@exports(BorderPad)
def _border_pad(operator: BorderPad, node: Node, x: Wire) -> Wire | None:
    pairs = zip(operator.amounts, x.shape, strict=True)
    is_short = all(
        not n or build.const(size - n).limits[0] > 0
        for pair, size in pairs
        for n in pair
        if isinstance(n, int)
    )
    amounts = shapes.vector(befores_then_afters(operator.amounts))
    fits = operator.mode == "edge" or (operator.mode == "reflect" and amounts.data is not None and is_short)
    if not (fits and x.rank and only_adds(operator.amounts)):
        return None
    return apply("Pad", x, amounts, shape=node.outputs[0].shape, mode=operator.mode)


@exports(Concatenate)
def _concatenate(operator: Concatenate, node: Node, *inputs: Wire) -> Wire:
    return apply("Concat", *inputs, shape=node.outputs[0].shape, axis=operator.axis)


@exports(Gather)
def _gather(operator: Gather, node: Node, x: Wire, indices: Wire) -> Wire | None:
    if operator.batch_dims:
        return None
    positions = indices if indices.dtype is DType.I32 else cast(indices, DType.I64)
    return shapes.take(x, positions, operator.axis % x.rank)


@exports(Tile)
def _tile(operator: Tile, node: Node, x: Wire) -> Wire:
    return apply("Tile", x, shapes.vector(operator.repeats), shape=node.outputs[0].shape) if x.rank else x


@exports(DepthToSpace)
def _depth_to_space(operator: DepthToSpace, node: Node, x: Wire) -> Wire | None:
    if x.rank != 4 or x.dtype is not DType.F32:
        return None
    first, mode = operator.channels_first, "CRD" if operator.depth_major else "DCR"
    return in_layout(
        node, first, "DepthToSpace", channels_first(x, first), blocksize=operator.block, mode=mode
    )
