"""Rotary embeddings, and attention over a cache in which each sequence has its own length."""

from __future__ import annotations

import math

from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Broadcast, Concatenate, Pad, Reshape
from ynncore.ops.movement.shaping import ExpandDims, Split, slice_axis
from ynncore.ops.movement.sources import Iota, size_as
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.statistics.normalization import RmsNorm
from ynncore.ops.transformer.attention import Attention
from ynncore.ops.transformer.cache import AppendToCache
from ynncore.ops.transformer.rope import Rope
from ynnviz.formats.onnx.call import NodeArguments, outputs
from ynnviz.formats.onnx.contrib.attention import by_head, by_token
from ynnviz.formats.onnx.contrib.table import contributed

I64 = DType.I64
add, subtract, less = Math(Op.ADD), Math(Op.SUB), Math(Op.LT)


def _counting_from(starts: Value, length: Dim) -> Value:
    """[batch, length], or [1, length] for a single start."""
    return add(Reshape((build.product(starts.shape), 1))(converted(starts, I64)), Iota((length,))())


def _turned(call: NodeArguments, x: Value, positions: Value, interleaved: bool, pairs: Dim) -> Value:
    """x is by head, and `positions` are [batch, sequence]."""
    tables = (slice_axis(call.required(name), 1, 0, pairs) for name in ("cos_cache", "sin_cache"))
    return Rope(interleaved)(x, *(ExpandDims((1,))(Gather()(table, positions)) for table in tables))


@contributed(
    "RotaryEmbedding",
    "x position_ids cos_cache sin_cache",
    interleaved=0,
    num_heads=0,
    rotary_embedding_dim=0,
    is_packed_batching=0,
    scale=1.0,
)
def rotary_embedding(call: NodeArguments) -> Value:
    """A single position is that of the first token."""
    x, positions, table, _ = call.inputs
    pairs = call.attribute("rotary_embedding_dim") // 2 or table.shape[1]
    if x.rank == 3:
        x = by_head(x, call.attribute("num_heads") or build.dim(x.shape[2] // (2 * pairs)))
    if positions.rank < 2:
        positions = _counting_from(Reshape(())(positions), x.shape[2])
    y = _turned(call, x, positions, bool(call.attribute("interleaved")), pairs)
    return by_token(y) if call.x.rank == 3 else y


@contributed(
    "GroupQueryAttention",
    "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? "
    "position_ids? attention_bias? head_sink? k_scale? v_scale? q_norm_weight? k_norm_weight?",
    requires="num_heads kv_num_heads",
    num_heads=int,
    kv_num_heads=int,
    scale=0.0,
    softcap=0.0,
    causal=1,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=-1,
    qk_norm_epsilon=1e-6,
    q_norm_epsilon=float,
    k_norm_epsilon=float,
    qk_output=0,
    sliding_window_cache=0,
    kv_cache_bit_width=0,
    k_quant_type="NONE",
    v_quant_type="NONE",
)
def group_query_attention(call: NodeArguments) -> list[Value]:
    """`seqlens_k` is the position of each sequence's last token, and the new tokens end there.

    The exception is a first prompt, as long as `total_sequence_length`, which starts at 0 and may be padded.
    The cache grows to that length if it is shorter.
    """
    call.refuse("qk_output", "sliding_window_cache", "kv_cache_bit_width", "k_scale", "v_scale")
    q, k, v = _heads(call)
    batch, _, length, _ = q.shape
    (total,) = call.sizes("total_sequence_length")
    is_prompt = Math(Op.EQ)(size_as(total, I64), size_as(length, I64))
    ends = add(Reshape((batch,))(converted(call.required("seqlens_k"), I64)), scalar(1, I64))
    starts = Where()(is_prompt, scalar(0, I64), subtract(ends, size_as(length, I64)))
    places = _counting_from(starts, length)
    if call.attribute("do_rotary"):
        positions = places
        if (given := call.operand("position_ids")) is not None:
            first = slice_axis(Reshape((-1,))(given), 0, 0, 1)
            positions = Where()(is_prompt, _counting_from(first, length), converted(given, I64))
        interleaved, pairs = bool(call.attribute("rotary_interleaved")), call.required("cos_cache").shape[1]
        q, k = (_turned(call, x, positions, interleaved, pairs) for x in (q, k))
    keys = _appended(call.operand("past_key"), k, starts, total)
    values = _appended(call.operand("past_value"), v, starts, total)
    mask = _mask(call, places, ends, keys.shape[2], q.dtype)
    operator = Attention(call.attribute("scale") or None, call.attribute("softcap"), masked=True)
    return [by_token(operator(q, *_with_sink(call, keys, values, mask))), keys, values]


def _heads(call: NodeArguments) -> list[Value]:
    """q, k and v by head. Without a key, the query holds all three."""
    counts = (call.attribute("num_heads"), *(call.attribute("kv_num_heads"),) * 2)
    if call.operand("key") is None:
        parts = list(outputs(Split(1, counts), by_head(call.x, sum(counts))))
    else:
        parts = [
            by_head(call.required(name), n) for name, n in zip(("query", "key", "value"), counts, strict=True)
        ]
    for position, role in enumerate("qk"):
        if (gain := call.operand(f"{role}_norm_weight")) is not None:
            epsilon = call.attribute(f"{role}_norm_epsilon", call.attribute("qk_norm_epsilon"))
            parts[position] = RmsNorm((-1,), epsilon)(parts[position], gain)
    return parts


def _lengthened(x: Value, axis: int, length: Dim) -> Value:
    """x with zeros added along an axis, or cropped, to this length."""
    amounts = tuple((0, build.dim(length - size) if a == axis else 0) for a, size in enumerate(x.shape))
    return x if x.shape[axis] == length else Pad(amounts)(x)


def _appended(past: Value | None, new: Value, starts: Value, total: Dim) -> Value:
    """The cache, with `new` at each sequence's start and zeros after it."""
    if past is None:
        require(build.equal(total, new.shape[2]), f"without a past, {new} must hold all {total} tokens.")
        return new
    return AppendToCache(build.dim(build.maximum(past.shape[2], total)))(past, new, starts)


def _mask(call: NodeArguments, places: Value, ends: Value, keys: Dim, dtype: DType) -> Value:
    """What is added to the scores, as [batch, heads or 1, queries, keys]."""
    batch, length = places.shape
    key, query = Iota((keys,))(), Reshape((batch, 1, length, 1))(places)
    visible = less(key, Reshape((batch, 1, 1, 1))(ends))
    if call.attribute("causal"):
        visible = Math(Op.AND)(visible, Math(Op.LE)(key, query))
    if (window := call.attribute("local_window_size")) >= 0:
        visible = Math(Op.AND)(visible, less(subtract(query, key), scalar(window, I64)))
    bias = call.operand("attention_bias")
    added = scalar(0, dtype) if bias is None else _lengthened(bias, 3, keys)
    return Where()(visible, added, scalar(-math.inf, dtype))


def _with_sink(call: NodeArguments, keys: Value, values: Value, mask: Value) -> list[Value]:
    """A sink takes a share of each softmax and gives nothing back, as one more key with a value of zero."""
    sink = call.operand("head_sink")
    if sink is None and call.attribute("smooth_softmax") != 1:
        return [keys, values, mask]
    scores = scalar(0, mask.dtype) if sink is None else Reshape((-1, 1, 1))(converted(sink, mask.dtype))
    rows = (mask.shape[0], call.attribute("num_heads"), mask.shape[2])
    longer = Concatenate(3)(Broadcast((*rows, 1))(mask), Broadcast((*rows, 1))(scores))
    return [*(_lengthened(x, 2, x.shape[2] + 1) for x in (keys, values)), longer]
