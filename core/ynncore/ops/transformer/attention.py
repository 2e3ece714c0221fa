"""Scaled dot-product attention."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import reduce

from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.common.axes import require_broadcasts_to
from ynncore.ops.composing.precision import Widened, converted
from ynncore.ops.movement.layout import Pad, Reshape
from ynncore.ops.movement.shaping import FuseDims, SplitDim
from ynncore.ops.movement.sources import Iota, size_as
from ynncore.ops.pointwise.activations import Rsqrt
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.contraction import Dot, Reduction
from ynncore.ops.statistics.normalization import Softmax

I64 = DType.I64


@dataclass(frozen=True)
class Attention(Widened):
    """softmax(softcap·tanh(scale·q·kᵀ / softcap) + mask)·v. A query that sees no key gives zeros.

    Inputs are q, k and v as [batch, heads, sequence, depth], where neighbouring heads of q may share one
    of k and v. A bool or additive mask follows if `masked`, and then optionally each batch entry's
    number of real keys, with which its queries end. Otherwise the queries start at key `offset`.

    A query sees keys up to `behind` before it and `ahead` after it, so 0 ahead is causal. The default
    scale is 1/√depth. `probe` adds an output: the scores 0 scaled, 1 capped, 2 masked or 3 as weights.
    """

    scale: float | None = None
    softcap: float = 0.0
    behind: int | None = None
    ahead: int | None = None
    offset: Dim = 0
    masked: bool = field(default=False, repr=False)
    probe: int | None = None

    def steps(self, *inputs: Value) -> list[Value]:
        q, k, v, *others = inputs
        require({q.rank, k.rank, v.rank} == {4}, f"{q}, {k} and {v} must be [batch, heads, sequence, depth].")
        require(build.equal(q.shape[1] % k.shape[1], 0), f"the heads of {q} cannot share those of {k}.")
        require(build.equal(q.shape[3], k.shape[3]), f"queries {q} and keys {k} differ in depth.")
        require(build.equal(k.shape[2], v.shape[2]), f"keys {k} and values {v} differ in length.")
        require(self.probe in (None, 0, 1, 2, 3), f"the scores have stages 0 to 3, not {self.probe}.")
        dtype, grouped = q.dtype, SplitDim(1, (k.shape[1], q.shape[1] // k.shape[1]))
        scale = Rsqrt()(size_as(q.shape[3], dtype)) if self.scale is None else scalar(self.scale, dtype)
        products = Dot(tuple("bhgqd"), tuple("bhkd"), tuple("bhgqk"))(grouped(q), k)
        scores = capped = Math(Op.MUL)(FuseDims(1)(products), scale)
        if self.softcap > 0:
            cap = scalar(self.softcap, dtype)
            capped = Math(Op.MUL)(Math(Op.TANH)(Math(Op.DIV)(scores, cap)), cap)
        bias = self._bias(scores, others)
        masked = capped if bias is None else Math(Op.ADD)(capped, bias)
        weights = Softmax()(masked)
        if bias is not None:
            blind = Math(Op.EQ)(Reduction(Op.MAX, (-1,), True)(bias), scalar(-math.inf, dtype))
            weights = Where()(blind, scalar(0, dtype), weights)
        y = FuseDims(1)(Dot(tuple("bhgqk"), tuple("bhkd"), tuple("bhgqd"))(grouped(weights), v))
        return [y] if self.probe is None else [y, (scores, capped, masked, weights)[self.probe]]

    def _bias(self, scores: Value, others: list[Value]) -> Value | None:
        """What is added to the scores: the mask, and −∞ for each key that a query may not see."""
        dtype, (_, _, queries, keys) = scores.dtype, scores.shape
        bias, allowed = None, []
        if self.masked:
            mask, *others = others
            is_bool = mask.dtype is DType.BOOL
            require(mask.rank >= 1 and mask.shape[-1] <= keys, f"mask {mask} must fit {keys} keys.")
            if mask.shape[-1] != keys:
                amounts = (*((0, 0),) * (mask.rank - 1), (0, keys - mask.shape[-1]))
                mask = Pad(amounts, False if is_bool else -math.inf)(mask)
            require_broadcasts_to(mask.shape, scores.shape, "mask")
            bias, allowed = (None, [mask]) if is_bool else (converted(mask, dtype), [])
        offset = size_as(self.offset, I64)
        for lengths in others:
            lengths = Reshape((lengths.shape[0], 1, 1, 1))(converted(lengths, I64))
            allowed.append(Math(Op.LT)(Iota((keys,))(), lengths))
            offset = Math(Op.SUB)(lengths, size_as(queries, I64))
        lead = Math(Op.SUB)(Iota((queries, keys), steps=(-1, 1))(), offset)
        if self.ahead is not None:
            allowed.append(Math(Op.LE)(lead, scalar(self.ahead, I64)))
        if self.behind is not None:
            allowed.append(Math(Op.LE)(scalar(-self.behind, I64), lead))
        if not allowed:
            return bias
        return Where()(reduce(Math(Op.AND), allowed), bias or scalar(0, dtype), scalar(-math.inf, dtype))
