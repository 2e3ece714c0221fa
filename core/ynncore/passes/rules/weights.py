"""Folding per-channel scales and offsets into the weights and bias that come before them."""

from __future__ import annotations

import numpy as np

from ynncore.graph.node import Node, Value, constant
from ynncore.graph.spill import spill_with
from ynncore.ir.expr import Op
from ynncore.ir.types import Data
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.statistics.normalization import BatchNorm
from ynncore.passes.rebuild import derive
from ynncore.passes.rule import Obstacle, Outcome, fusion
from ynncore.passes.rules.operands import with_constant
from ynncore.passes.uses import Uses


@fusion(BatchNorm)
def fold_batch_norm(node: Node, uses: Uses) -> Outcome:
    """batch_norm(conv(x, w, b)) -> conv(x, w·g, (b - mean)·g + bias), g = scale/√(variance + ε)"""
    assert isinstance(node.operator, BatchNorm)
    y, *parameters = node.inputs
    if (axis := _channel_axis(y)) is None:
        return None
    if node.operator.axis % y.rank != axis:
        return _refuse(node, y, f"it normalizes axis {node.operator.axis}, and the channels are axis {axis}")
    known = [value.data.astype(np.float64) for value in parameters if value.data is not None]
    if len(known) < len(parameters):
        return _refuse(node, y, "its statistics are not constants")
    scale, bias, mean, variance = known
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + node.operator.epsilon)
        return _fold(node, y, gain, bias - mean * gain, uses)


@fusion(Op.MUL, Op.DIV, Op.ADD, Op.SUB)
def fold_channel_constant(node: Node, uses: Uses) -> Outcome:
    """conv(x, w, b)·c -> conv(x, w·c, b·c);  conv(x, w, b) + c -> conv(x, w, b + c)"""
    for y, operand in with_constant(node):
        if (axis := _channel_axis(y)) is None or y.type != node.outputs[0].type:
            continue
        assert operand.data is not None
        if any(size != 1 and a != axis for a, size in enumerate(operand.shape, y.rank - operand.rank)):
            return _refuse(node, y, f"its operand {operand} varies along more than the channels")
        vector = operand.data.astype(np.float64).ravel()
        match node.operator:
            case Math(Op.ADD | Op.SUB as op):
                return _fold(node, y, None, vector if op is Op.ADD else -vector, uses)
            case Math(op):
                with np.errstate(all="ignore"):
                    return _fold(node, y, vector if op is Op.MUL else 1 / vector, None, uses)
    return None


def _channel_axis(y: Value) -> int | None:
    """The axis of output channels, if y is a float convolution or a product with a matrix."""
    match y:
        case Value(Node(Conv() as conv)) if y.dtype.is_float:
            return 1 if conv.channels_first else y.rank - 1
        case Value(Node(Matmul(), (_, weights, *_))) if y.dtype.is_float and weights.rank == 2:
            return y.rank - 1
    return None


def _refuse(node: Node, y: Value, reason: str) -> Obstacle:
    assert y.producer is not None
    return Obstacle(node, f"folded into the weights of {y.producer}", reason, (y.producer,))


def _fold(node: Node, y: Value, gain: Data | None, offset: Data | None, uses: Uses) -> Outcome:
    """y·gain + offset, as y's producer with other constants."""
    product, axis = y.producer, _channel_axis(y)
    assert product is not None and axis is not None
    x, weights, *biases = product.inputs
    channels = y.shape[axis]
    if not isinstance(channels, int):
        return _refuse(node, y, "the number of channels is known only at reshape")
    if reason := uses.shared(y, node) or _fixed_constants(product, gain is not None, uses):
        return _refuse(node, y, reason)
    if not all(vector is None or np.isfinite(vector).all() for vector in (gain, offset)):
        return _refuse(node, y, "its scale or offset is infinite or NaN")
    try:
        if gain is not None:
            weights = _scaled(product, np.broadcast_to(gain, channels))
        if offset is not None or biases:
            bias = sum((b.data for b in biases if b.data is not None), np.zeros(channels))
            with np.errstate(all="ignore", over="raise"):
                bias = bias * (1 if gain is None else gain) + (0 if offset is None else offset)
                name = biases[0].name if biases else f"{product.name}.bias"
                biases = [constant(bias.astype(y.dtype.numpy), name)]
    except FloatingPointError:
        return _refuse(node, y, f"a weight would overflow or underflow {y.dtype}")
    return derive(product, (x, weights, *biases)).outputs


def _fixed_constants(product: Node, scales: bool, uses: Uses) -> str | None:
    """Why the bias, or if it is to be scaled the weights, cannot be changed."""
    _, weights, *biases = product.inputs
    dtype = product.outputs[0].dtype
    if dtype.arithmetic is not dtype:
        return f"the new constants would be rounded to {dtype}"
    if any(bias.data is None or bias.rank > 1 for bias in biases):
        return "the bias is not a constant vector"
    if not scales:
        return None
    if weights.data is None:
        return f"they come from {weights.producer or 'an input'}, and are not a plain constant"
    if weights.dtype is not dtype:
        return f"they are stored as {weights.dtype}"
    return uses.shared(weights, product)


def _scaled(product: Node, gain: Data) -> Value:
    weights = product.inputs[1]
    assert weights.data is not None
    match product.operator:
        case Deconv(channels_first=True, groups=groups):
            factors = gain.reshape(groups, -1).repeat(len(weights.data) // groups, axis=0)
        case Matmul(transpose_b=False):
            factors = gain[np.newaxis]
        case _:
            factors = gain
    factors = factors.reshape(factors.shape + (1,) * (weights.rank - factors.ndim))
    # A weight that became zero would turn an infinite input into NaN, and a subnormal one is slow.
    with np.errstate(all="raise"):
        scaled = weights.data * factors.astype(weights.data.dtype)
    return constant(spill_with(scaled, [weights.data]), weights.name)
