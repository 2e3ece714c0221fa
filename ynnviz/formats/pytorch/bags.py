"""Exporting `embedding_bag` as a lookup and a scatter. The exporter's own loops have no fixed ranks."""

from __future__ import annotations

import math
from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset23 as op

BAG_FUNCTIONS = (torch.ops.aten.embedding_bag.default, torch.ops.aten.embedding_bag.padding_idx)
_MEAN, _MAX = 1, 2


def translate_bags(  # type: ignore[no-untyped-def]  # The exporter reads annotations as ONNX types.
    weight,
    indices,
    offsets,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights=None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
):
    """Each id's row goes to its bag. Padding, and ids past the last offset, go to a spare bag at the end."""
    zero, one = _integers(0), _integers(1)
    ids, starts = (op.Cast(x, to=ir.DataType.INT64) for x in (indices, offsets))
    length, count = op.Shape(ids), op.Sub(op.Shape(starts), _integers(int(include_last_offset)))
    nothing = op.Expand(zero, op.Add(length, one))
    marks = op.ScatterElements(nothing, starts, op.Expand(one, op.Shape(starts)), reduction="add")
    bags = op.Sub(op.Slice(op.CumSum(marks, op.Constant(value_int=0)), zero, length), one)
    if padding_idx is not None:
        bags = op.Where(op.Equal(ids, _integers(padding_idx % weight.shape[0])), count, bags)
    rows = op.Gather(weight, ids)
    if per_sample_weights is not None:
        rows = op.Mul(rows, op.Unsqueeze(per_sample_weights, one))

    def number(value: float) -> Any:
        return op.CastLike(op.Constant(value_float=value), weight)

    def collected(items: Any, initial: Any, reduction: str) -> Any:
        empty = op.Expand(initial, op.Concat(op.Add(count, one), op.Shape(items, start=1), axis=0))
        return op.Slice(op.ScatterND(empty, op.Unsqueeze(bags, one), items, reduction=reduction), zero, count)

    sizes = op.Unsqueeze(collected(op.Expand(one, length), zero, "add"), one)
    if mode == _MAX:
        result = op.Where(op.Equal(sizes, zero), number(0.0), collected(rows, number(-math.inf), "max"))
    else:
        result = collected(rows, number(0.0), "add")
    if mode == _MEAN:
        result = op.Div(result, op.CastLike(op.Max(sizes, one), weight))
    return result, *(_integers(0) for _ in range(3))  # The others serve only gradients.


def _integers(*numbers: int) -> Any:
    return op.Constant(value_ints=list(numbers))
