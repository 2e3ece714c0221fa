"""Many expressions over sizes, evaluated together on plain integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ynncore.ir.expr import Apply, Const, Dim, Expr, Monomial, NamedSize, Select, Sum, Symbol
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

    def at(self, sizes: Mapping[str, int]) -> dict[Dim, int]:
        values = self._known | {symbol: sizes[symbol.name] for symbol in self.symbols}
        look_up = values.__getitem__
        for expr, function, operands in self._rules:
            values[expr] = function(*map(look_up, operands))
        return values
