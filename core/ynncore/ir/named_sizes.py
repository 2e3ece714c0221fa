"""Giving names to the long parts of sizes, so that a size stays short however many layers it has passed.

Halving an axis and joining the halves gives a size that mentions the old one several times. Written out,
it would double with each such block. Once named, the old size is a leaf, as a symbol is.
"""

from __future__ import annotations

import hashlib

from ynncore.ir import algebra, build, printer
from ynncore.ir.expr import Dim, Expr, NamedSize, Sum
from ynncore.ir.symbolic_bounds import is_size

LONGEST_PART = 32
"""The most nodes in a quotient, remainder, minimum or choice that a size holds without naming it."""


def shortened(size: Dim) -> Dim:
    """The same size, with a name in place of each long factor. Sums and products stay open to algebra."""
    if not isinstance(size, Expr) or size.length <= LONGEST_PART or not is_size(size):
        return build.dim(size)
    if not isinstance(size, Sum):
        return _named(size)
    terms = (([build.const(shortened(each)) for each in factors], scale) for factors, scale in size.terms)
    return build.dim(algebra.polynomial(terms, size.offset))


def named_if_long(size: Dim) -> Dim:
    """A name for the whole of a long size, even a sum, such as the length of a hundred joined inputs."""
    is_long = isinstance(size, Expr) and size.length > LONGEST_PART and is_size(size)
    return _named(build.const(size)) if is_long else size


def operands_of(size: Expr) -> tuple[Expr, ...]:
    """What must be computed before a size. Unlike `children`, this looks inside a name."""
    return (size.definition,) if isinstance(size, NamedSize) else size.children


def _named(definition: Expr) -> NamedSize:
    text = printer.show(definition, {symbol: repr(symbol.name) for symbol in definition.free})
    return NamedSize(definition, hashlib.sha256(text.encode()).hexdigest())
