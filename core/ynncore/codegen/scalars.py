"""Passing a kernel's scalars as arguments, so that operators which differ only in those share its code."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ynncore.ir.expr import Apply, Const, Expr, Op, Read, Var
from ynncore.ir.loops import Block, For, If, Produce, Statement, Store
from ynncore.ir.traverse import map_children
from ynncore.ir.types import INDEX, DType
from ynncore.lower.kernel import Kernel

_ON_FLOATS = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.LT, Op.LE})
_ON_INTEGERS = frozenset({Op.ADD, Op.SUB})
_PASSED = {DType.F32: _ON_FLOATS, DType.F64: _ON_FLOATS, DType.I32: _ON_INTEGERS, DType.I64: _ON_INTEGERS}
"""The operations whose code gains nothing from knowing an operand. Clamps and powers do gain."""


def without_scalars(kernel: Kernel) -> tuple[Block, dict[Var, int]]:
    """The kernel's body with variables for its scalars, and the bits of each as a 64-bit word."""
    lifting = _Lifting(kernel)
    body = lifting.block(kernel.body, is_fixed=False)
    return body, {variable: _bits(scalar) for scalar, variable in lifting.variables.items()}


def _bits(scalar: Const) -> int:
    return int(np.array(scalar.value, scalar.dtype.numpy).view(f"i{scalar.dtype.bytes}"))


def _is_passed(operand: Const, use: Apply) -> bool:
    becomes_product = use.op is Op.DIV and operand is use.operands[1] and math.frexp(operand.value)[0] == 0.5
    return use.op in _PASSED.get(operand.dtype, ()) and not becomes_product


class _Lifting:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.variables: dict[Const, Var] = {}
        self._done: dict[Expr, Expr] = {}

    def block(self, block: Block, is_fixed: bool) -> Block:
        """`is_fixed` marks a stage that an algorithm made, whose coefficients are the same everywhere."""
        return tuple(self._statement(statement, is_fixed) for statement in block)

    def _statement(self, statement: Statement, is_fixed: bool) -> Statement:
        match statement:
            case Produce(stage, body):
                return Produce(stage, self.block(body, self.kernel.stages[stage].is_pinned))
            case For() | If():
                return replace(statement, body=self.block(statement.body, is_fixed))
            case Store(element, value) if not is_fixed:
                return Store(element, self._value(value))
        return statement

    def _value(self, expr: Expr) -> Expr:
        if isinstance(expr, Read) or expr.dtype is INDEX:
            return expr
        if expr not in self._done:
            self._done[expr] = map_children(expr, lambda operand: self._operand(operand, expr))
        return self._done[expr]

    def _operand(self, operand: Expr, use: Expr) -> Expr:
        if isinstance(operand, Const) and isinstance(use, Apply) and _is_passed(operand, use):
            variable = Var(f"scalar{len(self.variables)}", None, operand.dtype)
            return self.variables.setdefault(operand, variable)
        return self._value(operand)
