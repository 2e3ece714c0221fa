"""The part that each operator can play in a sparse cluster, after XNNPACK's table."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from enum import Enum

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.movement.layout import Pad
from ynncore.ops.movement.shaping import DepthToSpace
from ynncore.ops.pointwise.activations import Activation, Square
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.spatial.pooling import AveragePool
from ynncore.ops.spatial.resize import Resize
from ynncore.ops.statistics.normalization import BatchNorm
from ynncore.ops.statistics.reductions import Mean
from ynncore.passes.rules.operands import uniform_value
from ynncore.passes.stored_weights import unpacking, window_of


class Role(Enum):
    """An entry turns pixels into planes, interior nodes work on planes, and an exit turns them back."""

    ENTRY = "entry"
    INTERIOR = "interior"
    INTERIOR_OR_EXIT = "interior or exit"
    EXIT = "exit"


@dataclass(frozen=True)
class Unfit:
    """Why a node has no role."""

    reason: str


_UNARY = (Op.ABS, Op.ROUND, Op.CEIL, Op.FLOOR, Op.NEG, Op.SIGMOID)


def role_of(node: Node, graph: Graph, static: Container[Value]) -> Role | Unfit:
    """`static` holds the values that do not depend on the graph's inputs."""
    operands = [value for value in node.inputs if value not in static]
    for value in (*operands, *node.outputs):
        if value.dtype is not DType.F32:
            return Unfit(f"it works on {value}, and sparse code is fp32")
    for value in operands:
        if value.rank != 4:
            return Unfit(f"it reads {value}, which does not have 4 axes")
    x = node.inputs[0]
    match node.operator:
        case Conv() as conv if not isinstance(conv, Deconv):
            return _convolution_role(node, conv)
        case Pad():
            readers = graph.consumers[node.outputs[0]]
            if readers and all(_absorbs(reader, node) for reader in readers):
                return Role.INTERIOR
            return Unfit("it is not the zero padding of a depthwise convolution")
        case Math(Op.ADD | Op.MUL):
            for value in node.inputs:
                if value in static and sum(size != 1 for size in value.shape) > 1:
                    return Unfit(f"its constant {value} varies along more than one axis")
            return Role.INTERIOR
        case Math(op) if op in _UNARY:
            return Role.INTERIOR
        case Clamp() | Activation() | Square() | Copy() | BatchNorm():
            return Role.INTERIOR
        case Resize(mode="linear", axes=axes):
            if any(x.shape[axis] == 1 != node.outputs[0].shape[axis] for axis in axes):
                return Unfit(f"it stretches an axis of size 1 in {x}")
            return Role.INTERIOR
        case Resize(mode=mode):
            return Unfit(f"it is {mode}, not bilinear")
        case Mean(axes) if sorted(axis % 4 for axis in axes) in ([1, 2], [2, 3]):
            return Role.INTERIOR_OR_EXIT
        case AveragePool() as pool if all(node.outputs[0].shape[a] == 1 for a in pool.spatial_axes(x)):
            return Role.INTERIOR_OR_EXIT
        case Mean() | AveragePool():
            return Unfit("it is not one average over all positions")
        case DepthToSpace():
            return Role.EXIT
    return Unfit(f"{node.operator.label} has no role in a cluster")


def is_pointwise(node: Node) -> bool:
    """Whether the node is a convolution with a 1×1 filter."""
    return isinstance(node.operator, Conv) and window_of(node.operator, node.inputs[1]) == (1, 1)


def _absorbs(reader: Node, pad: Node) -> bool:
    conv = reader.operator
    if type(conv) is not Conv or reader.inputs[0].producer is not pad or not _zero_pad(reader, conv):
        return False
    return _convolution_role(reader, conv) is Role.INTERIOR


def _zero_pad(node: Node, conv: Conv) -> Node | None:
    """The explicit padding before a convolution, if it adds zeros along the spatial axes only."""
    pad, spatial = node.inputs[0].producer, conv.spatial_axes(node.inputs[0])
    if pad is None or not isinstance(pad.operator, Pad):
        return None
    fill = uniform_value(pad.inputs[1]) if pad.inputs[1:] else pad.operator.value
    others = (pair for axis, pair in enumerate(pad.operator.amounts) if axis not in spatial)
    return pad if fill == 0 and all(pair == (0, 0) for pair in others) else None


def _is_centred(node: Node, conv: Conv, cells: int) -> bool:
    """Whether all the padding, explicit pads included, is half the window all round or else SAME."""
    x, window = node.inputs[0], (cells, cells)
    amounts = conv.amounts(x, window)
    if cells > 1 and (pad := _zero_pad(node, conv)) and isinstance(pad.operator, Pad):
        explicit = (pad.operator.amounts[axis] for axis in conv.spatial_axes(x))
        amounts = tuple((a + c, b + d) for (a, b), (c, d) in zip(amounts, explicit, strict=True))
        x = pad.inputs[0]
    same = (replace(conv, padding=kind).amounts(x, window) for kind in ("same", "same_lower"))
    return amounts == ((cells // 2, cells // 2),) * 2 or amounts in same


def _convolution_role(node: Node, conv: Conv) -> Role | Unfit:
    x, weights, *biases = node.inputs
    channel = 1 if conv.channels_first else -1
    window = window_of(conv, weights)
    if any(unpacking(value) is None for value in (weights, *biases)):
        return Unfit("its filter or bias is not a constant")
    if conv.dilations != (1, 1):
        return Unfit(f"it is dilated by {conv.dilations}")
    size = "×".join(map(str, window))
    if conv.groups == 1 and window == (1, 1):
        kind, role, strides = "1×1 convolution", Role.INTERIOR, [(1, 1)]
    elif conv.groups == x.shape[channel] == weights.shape[0]:
        if window not in ((3, 3), (5, 5)):
            return Unfit(f"its depthwise filter is {size}, not 3×3 or 5×5")
        kind, role, strides = "depthwise convolution", Role.INTERIOR, [(1, 1), (2, 2)]
    elif conv.groups > 1:
        return Unfit("it is grouped, and not depthwise with multiplier 1")
    elif window == (3, 3) and x.shape[channel] == 3:
        kind, role, strides = "entry convolution", Role.ENTRY, [(2, 2)]
    else:
        return Unfit(f"it is {size} on {x.shape[channel]} channels, and not 1×1, or 3×3 on 3 channels")
    if conv.strides not in strides:
        wanted = " or ".join(str(stride) for stride, _ in strides)
        return Unfit(f"its strides are {conv.strides}, and those of the {kind} must both be {wanted}")
    cells = window[0]
    assert isinstance(cells, int)
    return role if _is_centred(node, conv, cells) else Unfit(f"its padding is not {cells // 2} all round")
