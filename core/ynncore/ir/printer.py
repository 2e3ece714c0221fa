"""Expressions as text that reads like Python."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ynncore.ir import expr as ir
from ynncore.ir.types import DType

_CHOICE, _COMPARE, _ADD, _MULTIPLY, _UNARY, _ATOM = 0, 1, 6, 7, 8, 9
_INFIX = {"==": 1, "!=": 1, "<": 1, "<=": 1, "|": 2, "^": 3, "&": 4, "<<": 5, ">>": 5}
_INFIX |= {"+": _ADD, "-": _ADD, "*": _MULTIPLY, "/": _MULTIPLY, "//": _MULTIPLY, "%": _MULTIPLY}


def show(expr: ir.Expr, names: Mapping[Any, str] | None = None) -> str:
    """The text of an expression. `names` stands in for arrays and for whole subexpressions."""
    return _Printer(names or {}).text(expr)


class _Printer:
    def __init__(self, names: Mapping[Any, str]) -> None:
        self._names = names

    def text(self, expr: ir.Expr, context: int = _CHOICE) -> str:
        if expr in self._names:
            return self._names[expr]
        text, precedence = self._node(expr)
        return f"({text})" if precedence < context else text

    def _list(self, items: tuple[ir.Expr, ...]) -> str:
        return ", ".join(self.text(item) for item in items)

    def _node(self, expr: ir.Expr) -> tuple[str, int]:
        match expr:
            case ir.Const(value, dtype):
                return str(np.float32(value) if dtype is DType.F32 else value), _ATOM
            case ir.Var(name):
                return name.replace("*", "_"), _ATOM  # A fused loop, "y*x", is no product.
            case ir.Symbol(name):
                return name, _ATOM
            case ir.NamedSize():
                return expr.name, _ATOM
            case ir.Sum():
                return self._sum(expr)
            case ir.Apply(op, (left, right)) if op.value in _INFIX:
                level = _INFIX[op.value]
                tight = level == _MULTIPLY and expr.dtype is DType.INDEX
                symbol = op.value if tight else f" {op.value} "
                first = self.text(left, level + (level == _COMPARE))
                return f"{first}{symbol}{self.text(right, level + 1)}", level
            case ir.Apply(ir.Op.NEG | ir.Op.NOT as op, (operand,)):
                return ("-" if op is ir.Op.NEG else "~") + self.text(operand, _UNARY), _UNARY
            case ir.Apply(op, operands):
                return f"{op.value}({self._list(operands)})", _ATOM
            case ir.Cast(value, dtype):
                return f"{dtype}({self.text(value)})", _ATOM
            case ir.Bitcast(value, dtype):
                return f"bits_as_{dtype}({self.text(value)})", _ATOM
            case ir.Guard(condition, then, otherwise):
                return (
                    f"{self.text(then, 1)} if {self.text(condition, 1)} else {self.text(otherwise)}",
                    _CHOICE,
                )
            case ir.Select():
                return f"select({self._list(expr.children)})", _ATOM
            case ir.Read(source, indices):
                return f"{self._names.get(source, source.name)}[{self._list(indices)}]", _ATOM
            case ir.Assign(element, value):
                return f"{self.text(element)} := {self.text(value)}", _CHOICE
            case ir.Checked() | ir.Previous():
                return f"{type(expr).__name__.lower()}({self._list(expr.children)})", _ATOM
            case ir.Reduce(reducer, axes, sources, component):
                loops = ", ".join(map(self._bound, axes))
                chosen = f"[{component}]" if len(sources) > 1 else ""
                return f"{reducer.name}({self._list(sources)} for {loops}){chosen}", _ATOM
        raise AssertionError(type(expr))

    def _bound(self, axis: ir.Var) -> str:
        assert axis.extent is not None
        return f"{self.text(axis)} < {self.text(axis.extent)}"

    def _sum(self, expr: ir.Sum) -> tuple[str, int]:
        parts = []
        for factors, coefficient in expr.terms:
            alone = len(factors) == 1 and coefficient == 1
            words = [self.text(factor, _MULTIPLY if alone else _UNARY) for factor in factors]
            scale = [str(abs(coefficient))] if abs(coefficient) != 1 else []
            parts.append((coefficient < 0, "*".join(scale + words)))
        if expr.offset:
            parts.insert(0 if parts[0][0] else len(parts), (expr.offset < 0, str(abs(expr.offset))))
        text = "-" * parts[0][0] + parts[0][1]
        text += "".join(f" {'-' if negative else '+'} {word}" for negative, word in parts[1:])
        return text, _MULTIPLY if len(parts) == 1 else _ADD
