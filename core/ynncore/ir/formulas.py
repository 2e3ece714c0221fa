"""Many expressions over sizes, evaluated together on plain integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ynncore.ir.expr import Apply, Cast, Const, Dim, Expr, Monomial, NamedSize, Select, Sum, Symbol
from ynncore.ir.scalars import ON_INTEGERS
from ynncore.ir.traverse import resolve_at
from ynncore.ir.types import INDEX, DType
from ynncore.ordering import topological


def _polynomial(terms: Sequence[tuple[Monomial, int]], total: int, *values: int) -> int:
    remaining = iter(values)
    for factors, term in terms:
        for _ in factors:
            term *= next(remaining)
        total += term
    return total


def _rule(expr: Expr) -> tuple[Callable[..., Any], Sequence[Expr]]:
    """A function that gives the expression's value, and the expressions that it takes."""
    match expr:
        case Const(value):
            return partial(int, value), ()
        case Symbol():
            return int, ()
        case NamedSize(definition):
            return int, (definition,)
        case Cast(operand, DType.INDEX | DType.I64) if operand.dtype in (INDEX, DType.I64):
            return int, (operand,)
        case Sum(terms, offset):
            return partial(_polynomial, terms, offset), expr.children
        case Apply(op, operands) if op in ON_INTEGERS and operands[0].dtype in (INDEX, DType.BOOL):
            return ON_INTEGERS[op], operands
        case Select():
            return lambda condition, then, otherwise: then if condition else otherwise, expr.children
    symbols = [symbol for symbol in expr.free if isinstance(symbol, Symbol)]
    return partial(resolve_at, expr, symbols), symbols


class Formulas:
    """Each shared part is computed once.

    >>> from ynncore.ir.expr import Symbol
    >>> rows = (Symbol("H") + 1) // 2
    >>> values = Formulas([rows, rows * 8, 5]).at({"H": 7})
    >>> values[rows], values[rows * 8], values[5]
    (4, 32, 5)
    """

    def __init__(self, sizes: Sequence[Dim]) -> None:
        self._known: dict[Dim, int] = {size: size for size in sizes if not isinstance(size, Expr)}
        parts = topological([size for size in sizes if isinstance(size, Expr)], lambda expr: _rule(expr)[1])
        self.symbols = tuple(part for part in parts if isinstance(part, Symbol))
        self._rules = [(part, *_rule(part)) for part in parts if not isinstance(part, Symbol)]
        self._rules_after: dict[frozenset[Dim], list[tuple[Expr, Callable[..., Any], Sequence[Expr]]]] = {}

    def at(self, sizes: Mapping[str, int]) -> dict[Dim, int]:
        values = self._known | {symbol: sizes[symbol.name] for symbol in self.symbols}
        look_up = values.__getitem__
        for expr, function, operands in self._rules:
            values[expr] = function(*map(look_up, operands))
        return values

    def changes(self, values: Mapping[Dim, int], sizes: Mapping[str, int]) -> dict[Dim, int]:
        """What differs at these sizes from the `values` at others. Parts that cannot differ are skipped."""
        changed: dict[Dim, int] = {s: sizes[s.name] for s in self.symbols if sizes[s.name] != values[s]}
        if (moved := frozenset(changed)) not in self._rules_after:
            reached: set[Dim] = set(moved)
            for expr, _, operands in self._rules:
                if not reached.isdisjoint(operands):
                    reached.add(expr)
            self._rules_after[moved] = [rule for rule in self._rules if rule[0] in reached]
        for expr, function, operands in self._rules_after[moved]:
            value = function(*[changed[each] if each in changed else values[each] for each in operands])
            if value != values[expr]:
                changed[expr] = value
        return changed
