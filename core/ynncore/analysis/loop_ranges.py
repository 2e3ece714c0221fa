"""Loop IR in the large: the ranges that indices take, and the work done, without visiting each element."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ynncore.ir import device, loops
from ynncore.ir import expr as ir
from ynncore.ir.constant_bounds import limits
from ynncore.ir.device import AnyStatement, Body, body_of
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.traverse import resolve
from ynncore.ir.types import INDEX, DType

Range: TypeAlias = tuple[int, int]
"""The least and the greatest value. A condition is (0, 0), (1, 1) or, where it varies, (0, 1)."""
Ranges: TypeAlias = Mapping[Any, Range]
Box: TypeAlias = tuple[range, ...]

_FAR = 1 << 62
ANY: Range = (-_FAR, _FAR)


def ranges_of_sizes(sizes: Mapping[str, int]) -> Ranges:
    return {ir.Symbol(name): (size, size) for name, size in sizes.items()}


def range_of(expr: Dim, known: Ranges) -> Range:
    """Bounds on an index or a condition while variables and symbols run over `known`."""
    if not isinstance(expr, Expr):
        return expr, expr
    if (found := known.get(expr)) is not None:
        return found
    if expr.dtype not in (INDEX, DType.BOOL):
        return ANY
    match expr:
        case ir.Const(value):
            return value, value
        case ir.NamedSize() if all(symbol in known for symbol in expr.free):
            size = resolve(expr, {symbol.name: known[symbol][0] for symbol in expr.free})
            return size, size
        case ir.Select(condition, then, otherwise) if len(verdicts := set(range_of(condition, known))) == 1:
            return range_of(then if verdicts.pop() else otherwise, known)
        case ir.Var() | ir.Symbol() | ir.NamedSize() | ir.Checked():
            low, high = expr.limits
        case _ if expr.dtype is DType.BOOL:
            return _verdicts(expr, known)
        case _:
            low, high = limits(expr, lambda part: range_of(part, known))
    return int(max(low, -_FAR)), int(min(high, _FAR))


def _verdicts(condition: Expr, known: Ranges) -> Range:
    match condition:
        case ir.Apply(Op.NOT, (operand,)):
            low, high = range_of(operand, known)
            return 1 - high, 1 - low
        case ir.Apply(op, (left, right)):
            (a, b), (c, d) = range_of(left, known), range_of(right, known)
            overlap, is_same = a <= d and c <= b, a == b == c == d
            by_op: dict[Op, Range] = {
                Op.AND: (min(a, c), min(b, d)),
                Op.OR: (max(a, c), max(b, d)),
                Op.LT: (b < c, a < d),
                Op.LE: (b <= c, a <= d),
                Op.EQ: (is_same, overlap),
                Op.NE: (not overlap, not is_same),
            }
            return by_op.get(op, (0, 1))
    return 0, 1


def pieces_of(index: Expr, extent: int, known: Ranges) -> list[range]:
    """The positions below `extent` that an index takes. A remainder that wraps gives two ranges."""
    bounds = [range_of(index, known)]
    if isinstance(index, ir.Apply) and index.op is Op.MOD:
        (low, high), (size, most) = (range_of(operand, known) for operand in index.operands)
        if size == most > high - low + 1 and low // size != high // size:
            bounds = [(low % size, size - 1), (0, high % size)]
    return [piece for low, high in bounds if (piece := range(max(low, 0), min(high + 1, extent)))]


def reads_within(root: Expr, known: Ranges) -> Iterator[tuple[ir.Read, Ranges]]:
    """The reads that may happen, each with the bounds that hold at it."""
    seen, pending = set(), [root]
    while pending:
        if not (expr := pending.pop()).reads or expr in seen:
            continue
        seen.add(expr)
        if isinstance(expr, ir.Read):
            yield expr, known
        if isinstance(expr, ir.Reduce):
            inner = {**known, **{axis: (0, range_of(axis.size, known)[1] - 1) for axis in expr.axes}}
            for child in expr.children:
                yield from reads_within(child, inner)
        elif isinstance(expr, ir.Guard):
            arms = expr.otherwise, expr.then
            pending += [expr.condition, *(arms[verdict] for verdict in set(range_of(expr.condition, known)))]
        else:
            pending += expr.children[::-1]


def trips(variable: ir.Var, known: Ranges) -> range:
    """The values of a loop's counter. One whose extent comes from data counts as 16 of them."""
    if variable in known:
        return range(known[variable][0], known[variable][1] + 1)
    least, most = range_of(variable.size, known)
    return range(16 if least <= 0 and most > 1 << 30 else most)


def entered(statement: AnyStatement, known: Ranges) -> Ranges | None:
    """The bounds within a statement's body, or None if it never runs."""
    match statement:
        case loops.For() | device.Launch():
            ranges = {variable: trips(variable, known) for variable in _counters(statement)}
            return (
                {**known, **{v: (r[0], r[-1]) for v, r in ranges.items()}} if all(ranges.values()) else None
            )
        case loops.If(condition) if not range_of(condition, known)[1]:
            return None
    return known


def with_ranges(body: Body, known: Ranges) -> Iterator[tuple[AnyStatement, Ranges]]:
    for statement in body:
        yield statement, known
        if isinstance(statement, loops.Let):
            known = {**known, statement.variable: range_of(statement.value, known)}


def work_in(body: Body, known: Ranges, by_lanes: bool = True) -> int:
    """At most how many statements run. Without `by_lanes`, a whole vector counts once."""
    total = 0
    for statement, bounds in with_ranges(body, known):
        if not body_of(statement):
            total += not isinstance(statement, loops.Let | loops.Allocate | loops.Prefetch)
        elif (inner := entered(statement, bounds)) is not None:
            is_one = not by_lanes and isinstance(statement, loops.For) and statement.kind == "vector"
            count = (
                1 if is_one else math.prod(len(trips(variable, bounds)) for variable in _counters(statement))
            )
            total += count * work_in(body_of(statement), inner, by_lanes)
    return total


def _counters(statement: AnyStatement) -> tuple[ir.Var, ...]:
    if isinstance(statement, loops.For):
        return (statement.variable,)
    return statement.variables if isinstance(statement, device.Launch) else ()
