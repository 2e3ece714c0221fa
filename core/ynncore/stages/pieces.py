"""Stages made of pieces, as a concatenation is: each box of the result has a formula of its own.

Lowering gives each piece its own loops, but only if the choice between pieces is the outermost thing in the
body. Anywhere else, every vector would test the choice and load from all the pieces under masks.
"""

from __future__ import annotations

from collections.abc import Iterator

from ynncore.ir import build
from ynncore.ir.expr import Assign, Expr, Guard, Previous, Read, Reduce
from ynncore.ir.traverse import map_children, walk
from ynncore.stages.stored import guarded_box

_MOST_OPERATIONS = 4096
"""How large a body may grow by having the arithmetic around its pieces repeated in each."""


def is_join(expr: Expr) -> bool:
    """Whether it chooses, by position alone, between two pieces that both hold data."""
    return isinstance(expr, Guard) and expr.then.reads and expr.otherwise.reads and bool(guarded_box(expr))


def pieces_of(body: Expr) -> Iterator[Expr]:
    """The formula of each piece. A body that is no join is one piece."""
    if is_join(body):
        for arm in body.children[1:]:
            yield from pieces_of(arm)
    else:
        yield body


def with_pieces_outermost(body: Expr) -> Expr:
    """f(a if inside else b) -> f(a) if inside else f(b), for elementwise work on one join."""
    parts = list(walk(body))
    if not any(map(is_join, parts)) or any(isinstance(part, Reduce | Previous | Assign) for part in parts):
        return body
    return _hoisted(body)


def _hoisted(body: Expr) -> Expr:
    if isinstance(body, Guard):
        if guarded_box(body) is None:
            return body
        return build.guard(body.condition, _hoisted(body.then), _hoisted(body.otherwise))
    around = _outside_guards(body)
    joins = [part for part in around if is_join(part)]
    if len(joins) != 1 or len(around) * len(list(pieces_of(joins[0]))) > _MOST_OPERATIONS:
        return body
    condition, then, otherwise = joins[0].children
    return build.guard(condition, *(_hoisted(_replaced(body, joins[0], arm)) for arm in (then, otherwise)))


def _outside_guards(body: Expr) -> list[Expr]:
    """The nodes that every element computes, down to the reads and the guards."""
    found = {body: None}
    pending = [body]
    while pending:
        if not isinstance(expr := pending.pop(), Read | Guard):
            pending += [child for child in expr.children if child not in found]
            found |= dict.fromkeys(expr.children)
    return list(found)


def _replaced(body: Expr, old: Expr, new: Expr) -> Expr:
    done = {old: new}

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = expr if isinstance(expr, Read | Guard) else map_children(expr, visit)
        return done[expr]

    return visit(body)
