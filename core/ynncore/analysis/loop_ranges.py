"""Loop IR in the large: the ranges that indices take, and the work done, without visiting each element."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ynncore.ir import device, loops
from ynncore.ir import expr as ir
from ynncore.ir.device import AnyStatement, Body, body_of
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.traverse import resolve
from ynncore.ir.types import INDEX, DType

Span: TypeAlias = tuple[int, int]
"""The least and the greatest value. A condition is (0, 0), (1, 1) or, where it varies, (0, 1)."""
Spans: TypeAlias = Mapping[Any, Span]
Box: TypeAlias = tuple[range, ...]

_FAR = 1 << 62
ANY: Span = (-_FAR, _FAR)


def spans_of_sizes(sizes: Mapping[str, int]) -> Spans:
    return {ir.Symbol(name): (size, size) for name, size in sizes.items()}


def span_of(expr: Dim, known: Spans) -> Span:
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
        case ir.Sum(terms, offset):
            low = high = offset
            for factors, coefficient in terms:
                term = coefficient, coefficient
                for factor in factors:
                    corners = [a * b for b in span_of(factor, known) for a in term]
                    term = min(corners), max(corners)
                low, high = low + term[0], high + term[1]
            return low, high
        case ir.Apply(Op.NOT, (operand,)) if expr.dtype is DType.BOOL:
            low, high = span_of(operand, known)
            return 1 - high, 1 - low
        case ir.Apply(op, (left, right)):
            if (result := _binary(op, span_of(left, known), span_of(right, known), expr.dtype)) is not None:
                return result
        case ir.Select(condition, then, otherwise):
            arms = [span_of((otherwise, then)[verdict], known) for verdict in set(span_of(condition, known))]
            return min(arm[0] for arm in arms), max(arm[1] for arm in arms)
    return int(max(expr.limits[0], -_FAR)), int(min(expr.limits[1], _FAR))


def _binary(op: Op, left: Span, right: Span, dtype: DType) -> Span | None:
    (a, b), (c, d) = left, right
    if op is Op.MIN or (op is Op.AND and dtype is DType.BOOL):
        return min(a, c), min(b, d)
    if op is Op.MAX or (op is Op.OR and dtype is DType.BOOL):
        return max(a, c), max(b, d)
    match op:
        case Op.LT:
            return b < c, a < d
        case Op.LE:
            return b <= c, a <= d
        case Op.EQ:
            return a == b == c == d, a <= d and c <= b
        case Op.NE:
            return a > d or c > b, not a == b == c == d
        case Op.FLOORDIV if c > 0:
            return min(a // c, a // d), max(b // c, b // d)
        case Op.MOD if c > 0:
            return (a % c, b % c) if c == d and a // c == b // c else (0, d - 1)
    return None


def pieces_of(index: Expr, extent: int, known: Spans) -> list[range]:
    """The positions below `extent` that an index takes. A remainder that wraps gives two ranges."""
    spans = [span_of(index, known)]
    if isinstance(index, ir.Apply) and index.op is Op.MOD:
        (low, high), (size, most) = (span_of(operand, known) for operand in index.operands)
        if size == most > high - low + 1 and low // size != high // size:
            spans = [(low % size, size - 1), (0, high % size)]
    return [piece for low, high in spans if (piece := range(max(low, 0), min(high + 1, extent)))]


def reads_within(root: Expr, known: Spans) -> Iterator[tuple[ir.Read, Spans]]:
    """The reads that may happen, each with the spans that hold at it."""
    seen, pending = set(), [root]
    while pending:
        if not (expr := pending.pop()).reads or expr in seen:
            continue
        seen.add(expr)
        if isinstance(expr, ir.Read):
            yield expr, known
        if isinstance(expr, ir.Reduce):
            inner = {**known, **{axis: (0, span_of(axis.size, known)[1] - 1) for axis in expr.axes}}
            for child in expr.children:
                yield from reads_within(child, inner)
        elif isinstance(expr, ir.Guard):
            arms = expr.otherwise, expr.then
            pending += [expr.condition, *(arms[verdict] for verdict in set(span_of(expr.condition, known)))]
        else:
            pending += expr.children[::-1]


def trips(variable: ir.Var, known: Spans) -> range:
    """The values of a loop's counter. One whose extent comes from data counts as 16 of them."""
    if variable in known:
        return range(known[variable][0], known[variable][1] + 1)
    least, most = span_of(variable.size, known)
    return range(16 if least <= 0 and most > 1 << 30 else most)


def entered(statement: AnyStatement, known: Spans) -> Spans | None:
    """The spans within a statement's body, or None if it never runs."""
    match statement:
        case loops.For() | device.Launch():
            ranges = {variable: trips(variable, known) for variable in _counters(statement)}
            return (
                {**known, **{v: (r[0], r[-1]) for v, r in ranges.items()}} if all(ranges.values()) else None
            )
        case loops.If(condition) if not span_of(condition, known)[1]:
            return None
    return known


def with_spans(body: Body, known: Spans) -> Iterator[tuple[AnyStatement, Spans]]:
    for statement in body:
        yield statement, known
        if isinstance(statement, loops.Let):
            known = {**known, statement.variable: span_of(statement.value, known)}


def work_in(body: Body, known: Spans, by_lanes: bool = True) -> int:
    """At most how many statements run. Without `by_lanes`, a whole vector counts once."""
    total = 0
    for statement, spans in with_spans(body, known):
        if not body_of(statement):
            total += not isinstance(statement, loops.Let | loops.Allocate | loops.Prefetch)
        elif (inner := entered(statement, spans)) is not None:
            is_one = not by_lanes and isinstance(statement, loops.For) and statement.kind == "vector"
            count = (
                1 if is_one else math.prod(len(trips(variable, spans)) for variable in _counters(statement))
            )
            total += count * work_in(body_of(statement), inner, by_lanes)
    return total


def _counters(statement: AnyStatement) -> tuple[ir.Var, ...]:
    if isinstance(statement, loops.For):
        return (statement.variable,)
    return statement.variables if isinstance(statement, device.Launch) else ()
