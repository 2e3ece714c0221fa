"""Constant bounds on index expressions, computed once per node."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter

from ynncore.ir.expr import UNBOUNDED, Apply, Cast, Checked, Const, Expr, Op, Select, Sum, Symbol, Var

Limits = tuple[float, float]


def limits(expr: Expr, of: Callable[[Expr], Limits] = attrgetter("limits")) -> Limits:
    """The least and the greatest value of an index, from those that `of` gives for its parts."""
    match expr:
        case Sum(terms, offset):
            low: float = offset
            high: float = offset
            for factors, coefficient in terms:
                term: Limits = (coefficient, coefficient)
                for factor in factors:
                    term = _product(term, of(factor))
                low, high = low + term[0], high + term[1]
            return low, high
        case Const(value):
            return value, value
        case Symbol():
            return 0, math.inf
        case Var(_, Expr() as extent) | Checked(_, extent):
            return 0, max(of(extent)[1] - 1, 0)
        case Apply(op, (left, right)):
            return _binary(op, of(left), of(right))
        case Select(_, then, otherwise):
            lows, highs = zip(of(then), of(otherwise), strict=True)
            return min(lows), max(highs)
        case Cast(value) if not value.dtype.is_float and value.dtype.bits < 64:
            return value.dtype.limits
    return UNBOUNDED


def _product(left: Limits, right: Limits) -> Limits:
    corners = [a * b if a and b else 0 for a in left for b in right]
    return min(corners), max(corners)


def _binary(op: Op, left: Limits, right: Limits) -> Limits:
    match op:
        case Op.MIN:
            return min(left[0], right[0]), min(left[1], right[1])
        case Op.MAX:
            return max(left[0], right[0]), max(left[1], right[1])
        case Op.FLOORDIV if right[0] == right[1] and right[0] > 0:
            low, high = (bound if math.isinf(bound) else bound // right[0] for bound in left)
            return low, high
        case Op.FLOORDIV if right[0] > 0 and math.isfinite(sum(map(abs, (*left, *right)))):
            corners = [a // b for a in left for b in right]
            return min(corners), max(corners)
        case Op.FLOORDIV if right[0] >= 0:
            return min(left[0], 0), max(left[1], 0)
        case Op.MOD if right[0] == right[1] > 0 and left[0] // right[0] == left[1] // right[0]:
            return left[0] % right[0], left[1] % right[0]
        case Op.MOD if right[0] >= 0:
            return 0, max(right[1] - 1, 0)
    return UNBOUNDED
