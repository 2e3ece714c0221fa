"""Whether an index stays in bounds, given the ranges of its variables and the conditions around it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, islice

from ynncore.analysis.enumeration import extent_conditions, values_taken
from ynncore.ir import algebra, build
from ynncore.ir.expr import Apply, Const, Expr, Op, Select, Symbol, Var
from ynncore.ir.symbolic_bounds import Interval, interval, is_size
from ynncore.ir.traverse import rewrite, walk
from ynncore.ir.types import INDEX, DType

TRUE, FALSE = build.const(True, DType.BOOL), build.const(False, DType.BOOL)
_MAX_POINTS = 1 << 22
"""Up to this many combinations of fixed ranges are tried one by one, where intervals are too coarse."""
_MAX_CASES = 16
_MAX_CHOICES = 4
_MAX_COMBINATIONS = 40

Facts = tuple[Expr, ...]
"""Indices that are known to be 0 or more."""


@dataclass(frozen=True)
class Domain:
    """The points at which an expression is computed. An axis's extent may depend on the axes before it."""

    axes: tuple[Var, ...]
    conditions: tuple[Expr, ...] = ()

    def along(self, axes: tuple[Var, ...]) -> Domain:
        return Domain(self.axes + axes, self.conditions)

    def where(self, condition: Expr) -> Domain:
        is_news = condition not in self.conditions and (
            not condition.reads or all(_cases_of(condition, True))
        )
        return Domain(self.axes, (*self.conditions, condition)) if is_news else self

    def contains(self, index: Expr, extent: Expr) -> Expr:
        """A condition on the symbols under which 0 <= index < extent at every point."""
        verdict = self._is_nonnegative(index) & self._is_nonnegative(extent - 1 - index)
        if verdict is not TRUE and (ends := self._tried(index)) is not None:
            verdict = (build.const(ends[0]) >= 0) & (extent > ends[1]) if ends else TRUE
        empty = FALSE
        for size in filter(is_size, (build.const(axis.size) for axis in self.axes)):
            empty = empty | (size <= 0)
        # A read that is safe only if nothing is computed is a mistake, whatever the sizes turn out to be.
        return FALSE if verdict is FALSE and empty is not TRUE else verdict | empty

    def extremes(self, index: Expr) -> tuple[Expr | None, Expr | None]:
        """The least and the greatest value, or bounds on them, where they can be told."""
        if tried := self._tried(index):
            return build.const(tried[0]), build.const(tried[1])
        cases = self._cases()
        facts = cases[0] if len(cases) == 1 else ()
        lows, highs = list(self._floors(index, facts)), [-floor for floor in self._floors(-index, facts)]
        return reduce(build.maximum, lows) if lows else None, reduce(build.minimum, highs) if highs else None

    def hull(self, index: Expr) -> tuple[Expr | None, Expr | None]:
        """Bounds that hold whatever the conditions, and the axes that the index does not need, are."""
        below = self._floor(-index, ())
        return self._floor(index, ()), None if below is None else -below

    def _is_nonnegative(self, index: Expr) -> Expr:
        if algebra.is_nonnegative(index):
            return TRUE
        verdict = self._has_nonnegative_floor(index)
        if verdict is not TRUE and (expanded := rewrite(index, _without_remainder)) is not index:
            verdict = verdict | self._has_nonnegative_floor(expanded)
        choices = [(expr, choice) for expr in walk(index) if (choice := _as_choice(expr))]
        if verdict is TRUE or not 0 < len(choices) <= _MAX_CHOICES:
            return verdict
        expr, (condition, then, otherwise) = choices[0]
        first = self.where(condition)._is_nonnegative(_with(index, expr, then))
        return verdict | (first & self.where(~condition)._is_nonnegative(_with(index, expr, otherwise)))

    def _has_nonnegative_floor(self, index: Expr) -> Expr:
        verdict = TRUE
        for facts in self._cases():
            found = FALSE
            impossible = (-fact - 1 for fact in facts)
            floors = (*self._floors(index, facts), *(self._floor(each, facts) for each in impossible))
            for floor in dict.fromkeys(floors):
                found = found if floor is None else found | (floor >= 0)
            verdict = verdict & found
        return verdict

    def _floors(self, index: Expr, facts: Facts) -> Iterator[Expr]:
        """Lower bounds. A bound on index − fact is one on the index too."""
        choices = (chosen for count in range(3) for chosen in combinations(facts, count))
        for chosen in islice(choices, _MAX_COMBINATIONS):
            rest = index - sum(chosen, build.const(0))
            for floor in (self._floor(rest, ()), self._floor(rest, facts)):
                if floor is not None:
                    yield floor

    def _floor(self, index: Expr, facts: Facts) -> Expr | None:
        """Eliminates the axes from the innermost out, each over the range that the facts leave it."""
        for position, axis in reversed(list(enumerate(self.axes))):
            if axis in index.free:
                part = interval(index, {axis: _range(axis, facts, self.axes[position + 1 :])})
                if part is None:
                    break
                index = part.low
        if is_size(index):
            return index
        return build.const(int(index.limits[0])) if math.isfinite(index.limits[0]) else None

    def _cases(self) -> list[Facts]:
        """Alternatives that cover the domain."""
        ragged = (axis.size - 1 for axis in self.axes if not is_size(build.const(axis.size)))
        cases = [tuple(fact for fact in map(build.const, ragged) if not fact.reads)]
        for condition in self.conditions:
            cases = _both(cases, _cases_of(condition, True))
        return cases

    def _tried(self, index: Expr) -> tuple[int, ...] | None:
        """The exact least and greatest value, or () if there is no point; None if there are too many."""
        limits = extent_conditions(self.axes)
        conditions = [part for whole in (*self.conditions, *limits) for part in conjuncts(whole)]
        conditions = [part for part in conditions if not part.reads and not _has_symbols(part)]
        free = index.free
        for _ in conditions:
            free = free.union(*(part.free for part in conditions if not free.isdisjoint(part.free)))
        if index.reads or max(map(abs, index.limits)) > 1 << 62:
            return None
        active = build.all_of(part for part in conditions if part.free <= free)
        values = values_taken(index, [axis for axis in self.axes if axis in free], active, _MAX_POINTS)
        if values is None:
            return None
        return (int(values.min()), int(values.max())) if values.size else ()


def _without_remainder(expr: Expr) -> Expr:
    """a % d -> a − d·(a // d), which may cancel against a"""
    match expr:
        case Apply(Op.MOD, (Expr() as dividend, Const() as divisor)) if expr.dtype is INDEX:
            return dividend - dividend // divisor * divisor
    return expr


def _as_choice(expr: Expr) -> tuple[Expr, ...] | None:
    """(condition, then, otherwise), for an index that is one of two."""
    match expr:
        case Select() if expr.dtype is INDEX:
            return expr.children
        case Apply(Op.MIN | Op.MAX as op, (a, b)) if expr.dtype is INDEX and not is_size(expr):
            return (a <= b if op is Op.MIN else b <= a), a, b
    return None


def _with(root: Expr, old: Expr, new: Expr) -> Expr:
    return rewrite(root, lambda expr: new if expr is old else expr)


def _has_symbols(expr: Expr) -> bool:
    return any(isinstance(variable, Symbol) for variable in expr.free)


def conjuncts(condition: Expr) -> Iterator[Expr]:
    if isinstance(condition, Apply) and condition.op is Op.AND:
        for operand in condition.operands:
            yield from conjuncts(operand)
    else:
        yield condition


def _range(axis: Var, facts: Facts, inner: tuple[Var, ...]) -> Interval | None:
    low, high = build.const(0), build.const(axis.size - 1)
    if high.reads:
        return None
    for fact in facts:
        match algebra.linear_in(fact, axis) if fact.free.isdisjoint(inner) else None:
            case Const(slope), rest if slope > 0:
                low = build.maximum(low, -(rest // slope))
            case Const(slope), rest if slope < 0:
                high = build.minimum(high, rest // -slope)
    return Interval.of(low, high)


def _both(left: list[Facts], right: list[Facts]) -> list[Facts]:
    return [a + b for a in left for b in right] if len(left) * len(right) <= _MAX_CASES else left


def _cases_of(condition: Expr, holds: bool) -> list[Facts]:
    """What is known if the condition has the given value. A part that says nothing of indices is left out."""
    match condition:
        case Apply(Op.NOT, (inner,)):
            return _cases_of(inner, not holds)
        case Apply(Op.AND | Op.OR as op, (left, right)):
            first, second = _cases_of(left, holds), _cases_of(right, holds)
            if (op is Op.AND) == holds:
                return _both(first, second)
            return first + second if len(first) + len(second) <= _MAX_CASES else [()]
        case Apply(op, (left, right)) if left.dtype is INDEX and not condition.reads:
            gap = right - left
            if op in (Op.LT, Op.LE):
                gap = gap - 1 if op is Op.LT else gap
                return [(gap if holds else -gap - 1,)]
            return [(gap, -gap)] if (op is Op.EQ) == holds else [(gap - 1,), (-gap - 1,)]
    return [()]
