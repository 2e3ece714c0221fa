"""Walking and rebuilding expressions. Shared subexpressions are visited once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ynncore.ir import algebra, build
from ynncore.ir.expr import (
    Apply,
    Assign,
    Bitcast,
    Cast,
    Checked,
    Const,
    Dim,
    Expr,
    NamedSize,
    Previous,
    Read,
    Reduce,
    Select,
    Sum,
    Symbol,
    Var,
)
from ynncore.ir.named_sizes import shortened
from ynncore.ordering import topological


def walk(*roots: Expr) -> Iterator[Expr]:
    """Every distinct node, each before its children and from left to right."""
    seen: set[Expr] = set()
    pending = list(roots[::-1])
    while pending:
        expr = pending.pop()
        if expr not in seen:
            seen.add(expr)
            yield expr
            pending.extend(expr.children[::-1])


def reads_in(*roots: Expr) -> list[Read]:
    return [expr for expr in walk(*roots) if isinstance(expr, Read)]


def map_children(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The node rebuilt, and so simplified again, on changed children."""
    children = tuple(map(change, expr.children))
    if children == expr.children:
        return expr
    match expr:
        case Sum(terms, offset):
            changed = dict(zip(expr.children, children, strict=True))
            return algebra.polynomial((([changed[f] for f in factors], c) for factors, c in terms), offset)
        case Apply(op):
            return build.apply(op, *children)
        case Read(source):
            return Read(source, children)
        case Cast(_, dtype):
            return build.cast(children[0], dtype)
        case Bitcast(_, dtype):
            return build.bitcast(children[0], dtype)
        case Select():
            return build.select(children[0], children[1], children[2], type(expr))
        case Checked(_, _, message):
            return build.checked(children[0], children[1], message)
        case Assign():
            assert isinstance(children[0], Read)
            return Assign(children[0], children[1])
        case Previous():
            axis, initial = children[:2]
            return Previous(axis, initial, children[2:]) if isinstance(axis, Var) else initial
        case Reduce(reducer, axes, sources, component):
            extents = children[len(sources) :]
            resized = {old: build.axis(old.name, extent) for old, extent in zip(axes, extents, strict=True)}
            moved = {old: new for old, new in resized.items() if old is not new}
            parts = [substitute(source, moved) for source in children[: len(sources)]]
            return build.reduce_tuple(reducer, list(resized.values()), parts)[component]
    raise AssertionError(expr)


def rewrite(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every node, children first."""
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = rule(map_children(expr, visit))
        return done[expr]

    return visit(root)


def replace_reads(body: Expr, change: Callable[[Read], Expr]) -> Expr:
    """Apply `change` to every read, those in its indices first."""
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if expr.reads and expr not in done:
            inner = map_children(expr, visit)
            done[expr] = change(inner) if isinstance(inner, Read) else inner
        return done.get(expr, expr)

    return visit(body)


def substitute(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """Replace free variables and symbols, all at once."""
    done: dict[Expr, Expr] = dict(values)

    def visit(expr: Expr) -> Expr:
        if expr.free.isdisjoint(values):
            return expr
        if expr not in done:
            if isinstance(expr, Reduce) and not values.keys().isdisjoint(expr.axes):
                return substitute(expr, {key: v for key, v in values.items() if key not in expr.axes})
            if isinstance(expr, NamedSize):
                done[expr] = _substitute_in_named(expr, values)
            else:
                done[expr] = map_children(expr, visit)
        return done[expr]

    return visit(root)


def _substitute_in_named(size: NamedSize, values: Mapping[Any, Expr]) -> Expr:
    """Names may rest on one another to any depth, so this does not recurse, and it does each only once."""
    replacements = {symbol: values[symbol] for symbol in size.free if symbol in values}
    done = _named_sizes_after(frozenset(replacements.items()))

    def needs(outer: NamedSize) -> list[NamedSize]:
        parts = () if outer in done else walk(outer.definition)
        return [part for part in parts if isinstance(part, NamedSize) and part.free == outer.free]

    for part in topological([size], needs):
        if part not in done:
            done[part] = build.const(shortened(substitute(part.definition, replacements)))
    return done[size]


@lru_cache(maxsize=64)
def _named_sizes_after(replacements: frozenset[tuple[Expr, Expr]]) -> dict[NamedSize, Expr]:
    """What each named size has become under these replacements. Callers fill it in."""
    return {}


def resolve(size: Dim, sizes: Mapping[str, int]) -> int:
    """The value of a size, or of a condition on sizes, given each symbol's."""
    if not isinstance(size, Expr):
        return size
    if isinstance(size, Symbol):
        return int(sizes[size.name])
    known = {symbol: build.const(sizes[symbol.name]) for symbol in size.free if isinstance(symbol, Symbol)}
    result = substitute(size, known)
    assert isinstance(result, Const), result
    return int(result.value)


def resolve_at(size: Dim, symbols: Sequence[Symbol | Var], *values: int) -> int:
    """The value of a size where these symbols have these values."""
    return resolve(size, {symbol.name: value for symbol, value in zip(symbols, values, strict=True)})
