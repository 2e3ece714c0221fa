"""Checks on indices that come from constants, made once so that the kernel need not repeat them."""

from __future__ import annotations

from ynncore.analysis.enumeration import extent_conditions, values_taken
from ynncore.errors import RunError
from ynncore.ir import build
from ynncore.ir.expr import Checked, Expr, Var
from ynncore.ir.stage import Constant
from ynncore.ir.traverse import reads_in, rewrite, walk

PROVEN = ""
"""The message of a check that cannot fail."""
_MOST_CASES = 1 << 24


def prove_indices(body: Expr) -> Expr:
    if not any(isinstance(expr, Checked) for expr in walk(body)):
        return body

    def prove(expr: Expr) -> Expr:
        return (
            Checked(expr.index, expr.extent, PROVEN) if isinstance(expr, Checked) and _holds(expr) else expr
        )

    return rewrite(body, prove)


def _holds(check: Checked) -> bool:
    """Tries every value of the variables. One whose extent is itself data runs up to its largest."""
    if not all(isinstance(read.source, Constant) for read in reads_in(check)):
        return False
    condition = (check.index >= 0) & (check.index < check.extent)
    axes = [expr for expr in walk(condition) if isinstance(expr, Var)]
    if any(axis.extent is None for axis in axes):
        return False
    try:
        verdicts = values_taken(condition, axes, build.all_of(extent_conditions(axes)), _MOST_CASES)
    except RunError:
        return False
    return verdicts is not None and bool(verdicts.all())
