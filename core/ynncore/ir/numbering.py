"""Expressions as plain facts, so that equal structures get equal keys in any process."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod

from ynncore.ir.expr import Apply, Const, Expr, Sum


def digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


class Numbering(ABC):
    """Numbers each distinct node, and lists what it is in `facts`. A subclass says which names matter."""

    def __init__(self) -> None:
        self.facts: list[object] = []
        self._numbers: dict[Expr, int] = {}

    def number(self, expr: Expr) -> int:
        if expr not in self._numbers:
            description = self.describe(expr)
            if description is None:
                description = _own_part(expr), [self.number(child) for child in expr.children]
            self.facts.append((type(expr).__name__, expr.dtype.label, description))
            self._numbers[expr] = len(self._numbers)
        return self._numbers[expr]

    @abstractmethod
    def describe(self, expr: Expr) -> object | None:
        """All that matters of a node that refers to something by name. None for plain arithmetic."""


def _own_part(expr: Expr) -> object:
    match expr:
        case Const(value):
            return value
        case Sum(terms, offset):
            return offset, [(len(factors), coefficient) for factors, coefficient in terms]
        case Apply(op):
            return op.name
    return None
