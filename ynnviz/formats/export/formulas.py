"""Scalar expressions as ONNX operators on tensors that broadcast together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from weakref import WeakKeyDictionary

from ynncore.codegen.expand import expand
from ynncore.errors import UnsupportedError
from ynncore.ir import build
from ynncore.ir import expr as ir
from ynncore.ir.expr import Apply, Cast, Const, Dim, Expr, Op
from ynncore.ir.named_sizes import operands_of
from ynncore.ir.types import INDEX, DType
from ynncore.ordering import topological
from ynnviz.formats.export.wires import SYMBOL, Wire, cast, constant, elementwise

_LOGIC = (Op.AND, Op.OR, Op.XOR, Op.NOT)
_COMPARISONS = {Op.EQ: "Equal", Op.LT: "Less", Op.LE: "LessOrEqual"}


@dataclass(frozen=True, eq=False, repr=False)
class _PlainApply(Apply):
    """An operation whose operands are already within the range where ONNX defines it."""


@dataclass(frozen=True, eq=False, repr=False)
class _PlainCast(Cast):
    """A conversion whose operand is already within range."""


_named_sizes: WeakKeyDictionary[Expr, Wire] = WeakKeyDictionary()
"""Each is translated once, since every later size in the graph may rest on it."""


class Formula:
    """Translates expressions, given the wires of some of their parts."""

    def __init__(self, known: Mapping[Expr, Wire]) -> None:
        self.known = dict(known)

    def wire(self, root: Expr) -> Wire:
        for expr in topological([root], self._needs):
            if expr not in self.known:
                simpler = _in_onnx_terms(expr)
                self.known[expr] = self._translate(expr) if simpler is None else self.known[simpler]
        return self.known[root]

    def _needs(self, expr: Expr) -> tuple[Expr, ...]:
        if expr in self.known or expr in _named_sizes or isinstance(expr, ir.Reduce | ir.Read):
            return ()
        simpler = _in_onnx_terms(expr)
        return operands_of(expr) if simpler is None else (simpler,)

    def _translate(self, expr: Expr) -> Wire:
        match expr:
            case Const(value, dtype):
                return constant(value, dtype)
            case ir.Symbol(name):
                return Wire(SYMBOL, DType.I64, (), name=name)
            case ir.NamedSize(definition):
                return _named_sizes.get(expr) or _named_sizes.setdefault(expr, self.known[definition])
            case ir.Sum(terms, offset):
                parts = [_combined("Mul", list(map(self.wire, term)), scale, 1) for term, scale in terms]
                return _combined("Add", parts, offset, 0)
            case Apply(op, operands):
                return _operator(op, *map(self.wire, operands))
            case Cast(value, dtype):
                return cast(self.wire(value), dtype)
            case ir.Select():
                return elementwise("Where", *map(self.wire, expr.children))
            case ir.Checked(index):
                return self.wire(index)
        raise UnsupportedError(f"ONNX has no counterpart to `{expr}`. Write the operator without it.")


def _combined(kind: str, wires: list[Wire], number: int, identity: int) -> Wire:
    operands = wires if number == identity else [*wires, constant(number)]
    return reduce(lambda a, b: elementwise(kind, a, b), operands)


def size(extent: Dim) -> Wire:
    """A size as an int64 scalar."""
    return Formula({}).wire(build.const(extent))


def _operator(op: Op, *operands: Wire) -> Wire:
    if op in _COMPARISONS:
        return elementwise(_COMPARISONS[op], *operands, dtype=DType.BOOL)
    if op in _LOGIC:
        prefix = "" if operands[0].dtype is DType.BOOL else "Bitwise"
        return elementwise(prefix + op.name.title(), *operands)
    if op in (Op.SHL, Op.SHR):
        return elementwise("BitShift", *operands, direction="LEFT" if op is Op.SHL else "RIGHT")
    if op is Op.REM:
        return elementwise("Mod", *operands, fmod=1)
    return elementwise(op.name.title(), *operands)


def _in_onnx_terms(expr: Expr) -> Expr | None:
    """The node in other operations, if ONNX lacks it or defines it otherwise."""
    match expr:
        case _PlainApply() | _PlainCast():
            return None
        case Cast(value, dtype) if value.dtype.is_float and dtype.is_integer:
            return _saturating(value, dtype)
        case ir.Select(condition, then, otherwise) if expr.dtype is DType.BOOL:
            return (condition & then) | (~condition & otherwise)
        case Apply(Op.NE, (left, right)):
            return ~build.equal(left, right)
        case Apply(op, operands) if expr.dtype.is_float:
            return _on_floats(expr, op, *operands)
        case Apply(op, operands) if expr.dtype.is_integer:
            return _on_integers(expr, op, *operands)
    return None


def _saturating(x: Expr, dtype: DType) -> Expr:
    low, high = dtype.limits
    wide = dtype.arithmetic
    inside = (x > low) & (x < high + 1)
    outside = build.select(x > 0, high, build.select(x < 0, build.const(low, wide), 0))
    return build.cast(build.select(inside, _PlainCast(build.select(inside, x, 0), wide), outside), dtype)


def _is_negative(x: Expr) -> Expr:
    """The sign bit, which for zero shows only in the reciprocal."""
    return (x < 0) | (1 / x < 0)


def _on_floats(expr: Expr, op: Op, x: Expr, *others: Expr) -> Expr | None:
    match op:
        case Op.FMA:
            return x * others[0] + others[1]
        case Op.COPYSIGN:
            return abs(x) * build.select(_is_negative(others[0]), build.const(-1, x.dtype), 1)
        case Op.TRUNC | Op.MOD | Op.FLOORDIV:
            return expand(expr)
        case Op.EXPM1:
            near_zero = build.apply(Op.TANH, x * 0.5) * (build.apply(Op.EXP, x) + 1)
            return build.select(abs(x) < 1, near_zero, build.apply(Op.EXP, x) - 1)
        case Op.LOG1P:
            total = 1 + x
            corrected = build.apply(Op.LOG, total) * (x / (total - 1))
            return build.select(build.equal(total, 1) | build.equal(x, math.inf), x, corrected)
        case Op.CBRT:
            root = build.apply(Op.POW, build.cast(abs(x), DType.F64), 1 / 3)
            return build.apply(Op.COPYSIGN, build.cast(root, x.dtype), x)
        case Op.ATAN2:
            return _atan2(x, others[0])
    return None


def _atan2(y: Expr, x: Expr) -> Expr:
    """By halving the angle until a short series is exact, so that it needs only arithmetic."""
    steep = abs(x) < abs(y)
    ratio = build.minimum(abs(x), abs(y)) / build.maximum(abs(x), abs(y))
    tied = build.cast(abs(y) > 0, x.dtype)
    ratio = build.select(build.equal(abs(x), abs(y)), tied, ratio)
    for _ in range(2):
        ratio = ratio / (1 + build.apply(Op.SQRT, 1 + ratio * ratio))
    series = build.const(0, x.dtype)
    for power in range(x.dtype.bits // 3 | 1, 0, -2):
        series = 4 / power - ratio * ratio * series
    angle = build.select(steep, math.pi / 2 - ratio * series, ratio * series)
    return build.apply(Op.COPYSIGN, build.select(_is_negative(x), math.pi - angle, angle), y)


def _on_integers(expr: Expr, op: Op, x: Expr, *others: Expr) -> Expr | None:
    match op:
        case Op.DIV | Op.REM | Op.FLOORDIV | Op.MOD:
            return _divide(op, x, others[0])
        case Op.SHL | Op.SHR:
            return _shift(op, x, others[0])
        case Op.POW:
            return expand(expr)
        case Op.NEG if not x.dtype.is_signed:
            return 0 - x
        case Op.POPCOUNT:
            return _popcount(build.cast(_unsigned(x), DType.U64), x.dtype)
        case Op.LEADING_ZEROS:
            smeared = build.cast(_unsigned(x), DType.U64)
            for step in range(x.dtype.bits.bit_length() - 1):
                smeared = smeared | (smeared >> (1 << step))
            return x.dtype.bits - _popcount(smeared, x.dtype)
    return None


def _divide(op: Op, a: Expr, b: Expr) -> Expr:
    """ONNX leaves division by 0, and of the least integer by -1, undefined."""
    special = build.equal(b, 0) | build.equal(b, -1) if b.dtype.is_signed else build.equal(b, 0)
    safe = build.select(special, 1, b)
    rest = _PlainApply(Op.MOD, (a, safe))
    if op is Op.MOD:
        return rest
    if a.dtype is INDEX and safe.limits[0] >= 0:
        quotient: Expr = _PlainApply(Op.DIV, (a if a.limits[0] >= 0 else a - rest, safe))
    else:
        quotient = _PlainApply(Op.DIV, (a, safe))
        remainder = a - quotient * safe
        if op is Op.REM:
            return remainder
        if op is Op.FLOORDIV:
            quotient = build.select(build.equal(remainder, rest), quotient, quotient - 1)
    return build.select(special, a * b, quotient)


def _unsigned(x: Expr) -> Expr:
    return build.cast(x, DType.of(f"uint{x.dtype.bits}"))


def _shift(op: Op, x: Expr, count: Expr) -> Expr:
    """ONNX shifts only unsigned integers, and by less than their width."""
    inside = _unsigned(count) < x.dtype.bits
    sign = build.select(x < 0, build.const(-1, x.dtype), 0) if op is Op.SHR and x.dtype.is_signed else None
    operands = (_unsigned(x if sign is None else x ^ sign), build.select(inside, _unsigned(count), 0))
    moved = build.select(inside, build.cast(_PlainApply(op, operands), x.dtype), 0)
    return moved if sign is None else moved ^ sign


def _popcount(x: Expr, dtype: DType) -> Expr:
    """Sums neighbouring bits, then pairs, nibbles and bytes."""
    for width, mask in ((1, 0x55), (2, 0x33), (4, 0x0F)):
        spread = mask * 0x0101010101010101
        x = (x & spread) + ((x >> width) & spread)
    return build.cast((x * 0x0101010101010101) >> 56, dtype)
