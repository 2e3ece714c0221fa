"""Symbolic intervals: which indices an expression takes while variables run over ranges."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ynncore.ir import build
from ynncore.ir.expr import Apply, Const, Dim, Expr, Op, Select, Sum, Symbol, Var


def is_size(expr: Expr) -> bool:
    """Whether the value is fixed once the symbols are."""
    return not expr.reads and all(isinstance(variable, Symbol) for variable in expr.free)


@dataclass(frozen=True)
class Interval:
    """low to high, both included. `max_length` bounds high − low whatever the loops' counters are."""

    low: Expr
    high: Expr
    max_length: Expr | None

    @staticmethod
    def of(low: Expr, high: Expr, max_length: Expr | None = None) -> Interval:
        exact = high - low
        return Interval(low, high, exact if is_size(exact) else max_length)

    @staticmethod
    def whole(extent: Dim) -> Interval:
        return Interval.of(build.const(0), build.const(extent - 1))

    def union(self, other: Interval) -> Interval:
        if self == other:
            return self
        low, high = build.minimum(self.low, other.low), build.maximum(self.high, other.high)
        margin = (self.low - low) + (high - self.high)
        return Interval.of(
            low, high, self.max_length + margin if self.max_length is not None and is_size(margin) else None
        )


def interval(expr: Expr, ranges: Mapping[Var, Interval | None]) -> Interval | None:
    """Bounds on an index, or None where they depend on data or cannot be told."""
    if expr.reads:
        return None
    if expr.free.isdisjoint(ranges):
        return Interval(expr, expr, build.const(0))
    match expr:
        case Var():
            return ranges[expr]
        case Sum():
            return _sum(expr, ranges)
        case Apply(Op.FLOORDIV | Op.MOD as op, (dividend, divisor)) if divisor.free.isdisjoint(ranges):
            return _division(op, interval(dividend, ranges), divisor)
        case Apply(Op.MIN | Op.MAX as op, (left, right)):
            a, b = interval(left, ranges), interval(right, ranges)
            if a is not None and b is not None:
                max_length = (
                    None
                    if a.max_length is None or b.max_length is None
                    else build.maximum(a.max_length, b.max_length)
                )
                return Interval.of(build.apply(op, a.low, b.low), build.apply(op, a.high, b.high), max_length)
        case Select(_, then, otherwise):
            a, b = interval(then, ranges), interval(otherwise, ranges)
            if a is not None and b is not None:
                return a.union(b)
    return None


def _sum(expr: Sum, ranges: Mapping[Var, Interval | None]) -> Interval | None:
    low = high = build.const(expr.offset)
    max_length: Expr | None = build.const(0)
    for factors, coefficient in expr.terms:
        varying = [factor for factor in factors if not factor.free.isdisjoint(ranges)]
        scale = build.const(build.product((coefficient, *(f for f in factors if f not in varying))))
        if not varying:
            low, high = low + scale, high + scale
            continue
        part = interval(varying[0], ranges) if len(varying) == 1 else None
        if part is None or scale.limits[0] < 0 < scale.limits[1]:
            return None
        first, last = (part.low, part.high) if scale.limits[0] >= 0 else (part.high, part.low)
        low, high = low + scale * first, high + scale * last
        max_length = (
            None
            if max_length is None or part.max_length is None or not is_size(scale)
            else max_length + abs(scale) * part.max_length
        )
    return Interval.of(low, high, max_length)


def _division(op: Op, dividend: Interval | None, divisor: Expr) -> Interval | None:
    if divisor.limits[0] < 0:
        return None
    if dividend is not None and dividend.low is dividend.high:
        point = build.apply(op, dividend.low, divisor)
        return Interval.of(point, point)
    if op is Op.MOD:
        return Interval.whole(divisor)
    if dividend is None:
        return None
    max_length = None
    if dividend.max_length is not None and is_size(divisor):
        aligned = isinstance(offset := dividend.low % divisor, Const)
        max_length = (dividend.max_length + (offset if aligned else divisor - 1)) // divisor
    return Interval.of(dividend.low // divisor, dividend.high // divisor, max_length)
