"""Reducers over tuples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from ynncore.ir import build
from ynncore.ir.expr import Expr, Op, Reducer
from ynncore.ir.types import DType
from ynncore.ops.products.contraction import extreme_reducer


def extreme(op: Op, dtype: DType) -> Reducer:
    """(value, position) of the first `MIN` or `MAX`"""
    return extreme_reducer(op, dtype, False)


@cache
def welford(dtype: DType) -> Reducer:
    """(count, mean, Σ (x − mean)²), by Chan's rule for joining two samples"""

    def combine(left: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
        count, gap = left[0] + right[0], right[1] - left[1]
        share = build.cast(right[0], dtype) / build.cast(build.maximum(count, 1), dtype)
        # An infinite gap must not be multiplied by a share of 0, nor be added to its own opposite.
        finite = abs(gap) < math.inf
        mean = build.select(finite, left[1] + gap * share, left[1] + right[1])
        return [count, mean, left[2] + right[2] + (gap * share) * (gap * build.cast(left[0], dtype))]

    zero = build.const(0, dtype)
    return build.make_reducer("welford", [build.const(0, DType.I64), zero, zero], combine)


@cache
def online_softmax(dtype: DType) -> Reducer:
    """(m, Σ exp(x − m)), where m is the maximum"""

    def combine(left: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
        peak = build.maximum(left[0], right[0])
        gap = build.select(build.equal(left[0], right[0]), 0, -abs(left[0] - right[0]))
        scale, rises = build.apply(Op.EXP, gap), left[0] < right[0]
        return [peak, build.select(rises, left[1] * scale + right[1], left[1] + right[1] * scale)]

    return build.make_reducer("softmax", [build.const(-math.inf, dtype), build.const(0, dtype)], combine)
