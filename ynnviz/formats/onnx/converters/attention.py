"""Attention and rotary embeddings."""

from __future__ import annotations

from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Concatenate
from ynncore.ops.movement.shaping import ExpandDims, FuseDims, SplitDim, move_axis
from ynncore.ops.transformer.attention import Attention
from ynncore.ops.transformer.rope import Rope
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs


def _split_heads(call: NodeArguments, x: Value, attribute: str) -> Value:
    """[batch, sequence, heads·depth] -> [batch, sequence, heads, depth]"""
    heads = call.attribute(attribute, 0)
    require(heads >= 1, f"input {x} has 3 axes, so attribute '{attribute}' is needed.")
    return SplitDim(2, (heads, -1))(x)


@converts("Attention")
def attention(call: NodeArguments) -> list[Value]:
    q, k, v = (
        move_axis(_split_heads(call, x, f"{role}_num_heads"), 2, 1) if x.rank == 3 else x
        for x, role in zip(call.inputs, ("q", "kv", "kv"), strict=False)
    )
    past_key, past_value = call.operand("past_key"), call.operand("past_value")
    if past_key and past_value:
        k, v = Concatenate(2)(past_key, k), Concatenate(2)(past_value, v)
    else:
        require(past_key is past_value, "past_key and past_value must be given together.")
    behind, ahead = (call.attribute(f"{side}_window_size", -1) for side in ("left", "right"))
    mask, lengths = call.operand("attn_mask"), call.operand("nonpad_kv_seqlen")
    operator = Attention(
        call.attribute("scale"),
        call.attribute("softcap"),
        behind if behind >= 0 else None,
        0 if call.attribute("is_causal") else ahead if ahead >= 0 else None,
        past_key.shape[2] if past_key else 0,
        masked=mask is not None,
        probe=call.attribute("qk_matmul_output_mode") if call.wants(3) else None,
    )
    y, *scores = outputs(operator, q, k, v, *filter(None, (mask, lengths)))
    return [FuseDims(2)(move_axis(y, 1, 2)) if call.x.rank == 3 else y, k, v, *scores]


@converts("RotaryEmbedding")
def rotary_embedding(call: NodeArguments) -> Value:
    x, *tables = call.inputs[:3]
    if positions := call.operand("position_ids"):
        tables = [Gather()(table, positions) for table in tables]
    heads = _split_heads(call, x, "num_heads") if x.rank == 3 else x
    turned = call.attribute("rotary_embedding_dim") or heads.shape[-1]
    require(build.equal(tables[0].shape[-1], turned // 2), f"{tables[0]} must turn {turned} channels.")
    y = Rope(bool(call.attribute("interleaved")))(heads, *map(ExpandDims((2 if x.rank == 3 else 1,)), tables))
    return FuseDims(2)(y) if x.rank == 3 else y
