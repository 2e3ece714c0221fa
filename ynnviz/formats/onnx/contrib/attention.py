"""Attention with its projection, biases and masks, and a past that grows by concatenation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ops.movement.layout import Broadcast, Concatenate, Reshape
from ynncore.ops.movement.shaping import FuseDims, Split, SplitDim, Squeeze, Stack, move_axis, slice_axis
from ynncore.ops.movement.sources import Iota
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.linear import Matmul
from ynncore.ops.transformer.attention import Attention
from ynnviz.formats.onnx.call import NodeArguments, outputs
from ynnviz.formats.onnx.contrib.fused import plus
from ynnviz.formats.onnx.contrib.quantized import integer_sums, scaled
from ynnviz.formats.onnx.contrib.table import contributed

_COMMON: dict[str, Any] = {
    "requires": "num_heads",
    "num_heads": int,
    "scale": 0.0,
    "unidirectional": 0,
    "mask_filter_value": -10000.0,
}


def by_head(x: Value, heads: Dim) -> Value:
    """[batch, sequence, heads·depth] -> [batch, heads, sequence, depth]"""
    require(x.rank == 3 and heads >= 1, f"{x} must be [batch, sequence, channels], with {heads} heads.")
    return move_axis(SplitDim(2, (heads, -1))(x), 2, 1)


def by_token(x: Value) -> Value:
    """The inverse of `by_head`."""
    return FuseDims(2)(move_axis(x, 1, 2))


def _unstacked(x: Value, axis: int, count: int) -> list[Value]:
    return [Squeeze((axis,))(part) for part in outputs(Split(axis, count), x)]


def _visible(mask: Value, batch: Dim, queries: Dim, keys: Dim) -> Value:
    """Which keys count, from ones and zeros, or from where each sequence ends and perhaps where it starts."""
    if mask.rank == 1:
        places = Iota((keys,), mask.dtype)()
        if mask.shape[0] != build.dim(2 * batch):
            return Math(Op.LT)(places, Reshape((batch, 1, 1, 1))(mask))
        ends, starts = outputs(Split(0, 2), Reshape((2 * batch, 1, 1, 1))(mask))
        return Math(Op.AND)(Math(Op.LE)(starts, places), Math(Op.LT)(places, ends))
    if mask.rank > 3:
        raise UnsupportedError(f"the mask {mask} has more than 3 axes.")
    shape = (mask.shape[0], 1, queries if mask.rank == 3 else 1, 1 if mask.shape[-1] == 1 else keys)
    return Math(Op.LT)(scalar(0, mask.dtype), Reshape(shape)(mask))


def _attend(
    call: NodeArguments, q: Value, k: Value, v: Value, past: Dim, probe: int | None = None
) -> list[Value]:
    """A masked key is not left out, but has `mask_filter_value` added to its score."""
    (batch, _, queries, _), keys = q.shape, k.shape[2]
    bias = call.operand("attention_bias")
    if bias is not None:
        bias = Reshape((*bias.shape[:-2], queries, keys))(bias)
    if (mask := call.operand("mask")) is not None:
        wide = q.dtype.arithmetic if bias is None else bias.dtype
        penalty = scalar(call.attribute("mask_filter_value"), wide)
        hidden = Where()(_visible(mask, batch, queries, keys), scalar(0, wide), penalty)
        bias = plus(Broadcast((keys,))(hidden) if hidden.shape[-1] != keys else hidden, bias)
    operator = Attention(call.attribute("scale") or None, masked=bias is not None, probe=probe)
    if call.attribute("unidirectional"):
        # A lone query sees every key.
        operator = replace(
            operator, ahead=0, offset=build.dim(build.select(build.equal(queries, 1), keys - 1, past))
        )
    y, *scores = outputs(operator, q, k, v, *filter(None, [bias]))
    return [by_token(y), *scores]


@contributed(
    "Attention",
    "x weights bias? mask? past? attention_bias?",
    qkv_hidden_sizes=list[int],
    do_rotary=0,
    rotary_embedding_dim=0,
    past_present_share_buffer=0,
    **_COMMON,
)
@contributed(
    "QAttention",
    "x weights bias x_scale w_scale mask? x_zero? w_zero? past?",
    do_rotary=0,
    past_present_share_buffer=0,
    **_COMMON,
)
def projected_attention(call: NodeArguments) -> list[Value]:
    """One product gives q, k and v. The past and the present are the keys stacked on the values."""
    call.refuse("do_rotary", "past_present_share_buffer")
    x, weights = call.inputs[:2]
    if call.kind == "QAttention":
        sums = integer_sums(Matmul(), x, call.operand("x_zero"), weights, call.operand("w_zero"))
        projected = plus(
            scaled(sums, call.required("x_scale"), call.required("w_scale")), call.operand("bias")
        )
    else:
        projected = Matmul()(x, weights, *filter(None, [call.operand("bias")]))
    parts = outputs(Split(-1, call.attribute("qkv_hidden_sizes") or 3), projected)
    q, k, v = (by_head(part, call.attribute("num_heads")) for part in parts)
    if (past := call.operand("past")) is not None:
        k, v = (Concatenate(2)(old, new) for old, new in zip(_unstacked(past, 0, 2), (k, v), strict=True))
    (y,) = _attend(call, q, k, v, 0 if past is None else past.shape[3])
    return [y, Stack()(k, v)] if call.wants(1) else [y]


@contributed(
    "MultiHeadAttention", "query key? value? bias? mask? attention_bias? past_key? past_value?", **_COMMON
)
def multi_head_attention(call: NodeArguments) -> list[Value]:
    """Keys and values with four axes are already by head, and have had their biases added."""
    q, k, v = _queries_keys_values(call)
    heads, bias, start = call.attribute("num_heads"), call.operand("bias"), build.dim(0)
    ready = []
    for x in (q, k, v):
        width = x.shape[2] if x.rank == 3 else build.dim(x.shape[1] * x.shape[3])
        ready.append(
            x if x.rank == 4 else by_head(plus(x, bias and slice_axis(bias, 0, start, width)), heads)
        )
        start = start + width
    q, k, v = ready
    if (past := call.operand("past_key")) is not None:
        k, v = Concatenate(2)(past, k), Concatenate(2)(call.required("past_value"), v)
    y, *scores = _attend(call, q, k, v, 0 if past is None else past.shape[2], 2 if call.wants(3) else None)
    return [y, k, v, *scores]


def _queries_keys_values(call: NodeArguments) -> list[Value]:
    """With five axes, the query holds all three, or the key holds the value too."""
    if call.x.rank == 5:
        return [FuseDims(2)(part) for part in _unstacked(call.x, 3, 3)]
    if (key := call.required("key")).rank == 5:
        return [call.x, *(FuseDims(2)(part) for part in _unstacked(key, 3, 2))]
    return [call.x, key, call.required("value")]
