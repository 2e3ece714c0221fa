"""Sizes in a form that the script can work out, so that sliders need no kernel."""

from __future__ import annotations

from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.graph.node import TensorType
from ynncore.ir.expr import Apply, Cast, Const, Dim, Expr, NamedSize, Select, Sum, Symbol
from ynncore.ir.named_sizes import operands_of
from ynncore.ordering import topological

Reference = int | float | str


class FormulaTable:
    """A number stands for itself, and a string for that row of `rows`. A row uses only earlier rows.

    `types` lists each tensor type as [element type, bits, extents].
    """

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.types: list[list[Any]] = []
        self._rows: dict[Expr, str] = {}
        self._types: dict[tuple[str, tuple[Dim, ...]], int] = {}

    def __call__(self, size: Dim) -> Reference:
        if not isinstance(size, Expr):
            return size
        if isinstance(size, Const):
            return float(size.value) if size.dtype.is_float else int(size.value)
        for part in topological([size], lambda each: () if each in self._rows else operands_of(each)):
            if part not in self._rows and not isinstance(part, Const):
                self.rows.append(self._row(part))
                self._rows[part] = str(len(self.rows) - 1)
        return self._rows[size]

    def _row(self, size: Expr) -> list[Any]:
        match size:
            case Symbol(name):
                return ["symbol", {"name": name}]
            case NamedSize(definition):
                return ["+", 0, self(definition)]
            case Sum(terms, offset):
                products = [["*", coefficient, *map(self, factors)] for factors, coefficient in terms]
                self.rows += products
                return ["+", offset, *map(str, range(len(self.rows) - len(products), len(self.rows)))]
            case Apply(op, operands):
                return [op.value, *map(self, operands)]
            case Select(condition, then, otherwise):
                return ["select", *map(self, (condition, then, otherwise))]
            case Cast(value, dtype):
                return ["fround" if dtype.is_float else "trunc", self(value)]
        raise UnsupportedError(f"the size {size} depends on more than the symbols, so it cannot be explored.")

    def type_index(self, type_: TensorType) -> int:
        key = (str(type_).partition("[")[0], type_.shape)
        if key not in self._types:
            self._types[key] = len(self.types)
            self.types.append([key[0], type_.dtype.bits, list(map(self, type_.shape))])
        return self._types[key]
