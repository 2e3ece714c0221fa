"""Constant bounds on values that are data, from the types and the clamps that they have been through."""

from __future__ import annotations

import math

from ynncore.ir.expr import Apply, Cast, Const, Expr, Op
from ynncore.ir.types import DType

ROUNDINGS = frozenset({Op.FLOOR, Op.CEIL, Op.ROUND, Op.TRUNC})


def value_range(value: Expr) -> tuple[float, float]:
    """The least and the greatest that a value can be. A float may also be NaN."""
    found = _unwrapped_range(value)
    return found if _holds(value.dtype, found) else value.dtype.limits


def fits(value: Expr, dtype: DType) -> bool:
    """Whether a type's range is sure to hold the value."""
    return _holds(dtype, value_range(value))


def _holds(dtype: DType, bounds: tuple[float, float]) -> bool:
    return dtype.limits[0] <= bounds[0] and bounds[1] <= dtype.limits[1]


def _unwrapped_range(value: Expr) -> tuple[float, float]:
    match value:
        case Const(number) if not math.isnan(number):
            return number, number
        case Apply(Op.MIN | Op.MAX as op, (left, Const(bound))) if not math.isnan(bound):
            low, high = value_range(left)
            return (
                (min(low, bound), min(high, bound)) if op is Op.MIN else (max(low, bound), max(high, bound))
            )
        case Apply(op, (operand,)) if op in ROUNDINGS:
            return _whole_numbers_around(*value_range(operand))
        case Apply(Op.ADD, (left, Const(number))) if value.dtype.is_integer:
            low, high = value_range(left)
            return low + number, high + number
        case Cast(inner, dtype) if dtype.is_integer and inner.dtype.is_float:
            low, high = _whole_numbers_around(*value_range(inner))
            return min(low, 0), max(high, 0)  # NaN becomes 0
    return value.dtype.limits


def _whole_numbers_around(low: float, high: float) -> tuple[float, float]:
    return low if math.isinf(low) else math.floor(low), high if math.isinf(high) else math.ceil(high)
