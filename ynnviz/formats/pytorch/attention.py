"""Exporting `scaled_dot_product_attention` in the forms on which the exporter alone fails."""

from __future__ import annotations

import math
from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset23 as op


class ContiguousAttention(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Gives attention's result one layout while a module is traced.

    The exporter traces twice, and may choose another kernel, with other strides, each time. A view that
    suited the first then fails on the second.
    """

    _last: Any = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.view and self._last is not None and args[0]._base is self._last:
            function = torch.Tensor.reshape  # The view may rely on the layout that the kernel gave.
        result = function(*args, **(kwargs or {}))
        if function is torch.nn.functional.scaled_dot_product_attention:
            result = self._last = result.clone(memory_format=torch.contiguous_format)
        return result


def translate_attention(  # type: ignore[no-untyped-def]  # The exporter reads annotations as ONNX types.
    query,
    key,
    value,
    attn_mask=None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
):
    """ONNX's one operator where it means the same, and otherwise its steps, at any rank. Dropout is off."""
    is_plain = (
        len(query.shape) == len(key.shape) == len(value.shape) == 4
        and query.shape[0] == key.shape[0] == value.shape[0]
        and key.shape[1] == value.shape[1]
        and (enable_gqa or query.shape[1] == key.shape[1])
        and (attn_mask is None or attn_mask.shape[-1] == key.shape[2])
    )
    if is_plain:
        return op.Attention(query, key, value, attn_mask, scale=scale, is_causal=is_causal)[0]
    axes = list(range(len(key.shape)))
    if enable_gqa:
        key, value = (_repeated_heads(x, query.shape[-3]) for x in (key, value))
    scores = op.MatMul(query, op.Transpose(key, perm=[*axes[:-2], axes[-1], axes[-2]]))
    if scale is None:
        scores = op.Div(scores, op.Sqrt(op.CastLike(op.Shape(query, start=-1), query)))
    else:
        scores = op.Mul(scores, _number(scale, query))
    hidden = _number(-math.inf, query)
    if is_causal:
        everything = op.Expand(op.Constant(value=ir.tensor(True)), op.Shape(scores, start=-2))
        scores = op.Where(op.Trilu(everything, upper=0), scores, hidden)
    if attn_mask is None:
        return op.MatMul(op.Softmax(scores), value)
    is_bool = attn_mask.dtype == ir.DataType.BOOL
    scores = op.Where(attn_mask, scores, hidden) if is_bool else op.Add(scores, attn_mask)
    sees_nothing = op.Equal(op.ReduceMax(scores, op.Constant(value_ints=[-1])), hidden)
    return op.MatMul(op.Where(sees_nothing, _number(0.0, query), op.Softmax(scores)), value)


def _number(number: float, like: Any) -> Any:
    return op.Constant(value=ir.tensor(number, dtype=like.dtype))


def _repeated_heads(x: Any, heads: int) -> Any:
    return op.Gather(x, op.Constant(value_ints=[h * x.shape[-3] // heads for h in range(heads)]), axis=-3)
