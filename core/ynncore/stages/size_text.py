"""Tile sizes as text: formulas over the graph's symbols and `threads()`."""

from __future__ import annotations

import ast
import keyword

from ynncore.errors import ScheduleError
from ynncore.ir import build
from ynncore.ir.expr import NAMED_SIZES, Expr, Op, Symbol
from ynncore.ir.printer import show
from ynncore.stages.plan import THREADS

_MOST_CHARACTERS = 2000
_OPERATORS = {
    ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL, ast.FloorDiv: Op.FLOORDIV, ast.Mod: Op.MOD,
    ast.BitAnd: Op.AND, ast.BitOr: Op.OR, ast.Eq: Op.EQ, ast.NotEq: Op.NE, ast.Lt: Op.LT, ast.LtE: Op.LE,
}  # fmt: skip


def size_text(size: Expr) -> str:
    """
    >>> size_text((Symbol("batch size") + THREADS) // 2)
    "(size('batch size') + threads())//2"
    """
    odd = (
        symbol
        for symbol in size.free - {THREADS}
        if not (symbol.name.isidentifier() and symbol.name.isascii()) or keyword.iskeyword(symbol.name)
    )
    return show(size, {symbol: f"size({symbol.name!r})" for symbol in odd})


def parse_size(text: str) -> Expr:
    """The text is read, never run.

    >>> parse_size("max(H // 4, 8)")
    max(H//4, 8)
    """
    try:
        if len(text) > _MOST_CHARACTERS:
            raise SyntaxError
        return _size(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ScheduleError(
            f"cannot read the size {text[:80]!r}. A formula has whole numbers, the graph's symbolic sizes, "
            "threads(), + - * // %, min, max and ceil_div."
        ) from None


def _size(node: ast.expr) -> Expr:
    match node:
        case ast.Constant(int(value)) if 0 <= value < 1 << 48:
            return build.const(int(value))
        case ast.Name(name) | ast.Call(ast.Name("size"), [ast.Constant(str(name))], []):
            return NAMED_SIZES.get(name, Symbol(name))
        case ast.Call(ast.Name("threads"), [], []):
            return THREADS
        case ast.UnaryOp(ast.USub(), operand):
            return -_size(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return build.apply(_OPERATORS[type(op)], _size(left), _size(right))
        case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
            return build.apply(Op(name), _size(left), _size(right))
        case ast.Call(ast.Name("ceil_div"), [left, right], []):
            return build.const(build.ceil_div(_size(left), _size(right)))
        case ast.Call(ast.Name("select"), [condition, then, otherwise], []):
            return build.select(_size(condition), _size(then), _size(otherwise))
    raise SyntaxError
