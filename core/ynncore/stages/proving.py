"""Checks on indices that come from constants, made once so that the kernel need not repeat them."""

from __future__ import annotations

import math

from ynncore.errors import RunError
from ynncore.evaluate.arrays import evaluate_stage
from ynncore.ir import build
from ynncore.ir.expr import Checked, Const, Expr, Var
from ynncore.ir.stage import Constant, Stage
from ynncore.ir.traverse import reads_in, rewrite, substitute, walk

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
    axes, condition, present = {}, (check.index >= 0) & (check.index < check.extent), build.all_of(())
    for axis in (expr for expr in walk(condition) if isinstance(expr, Var)):
        if axis.extent is None or not math.isfinite(most := axis.extent.limits[1]):
            return False
        axes[axis] = axis if isinstance(axis.extent, Const) else build.axis(axis.name, int(most))
        present = present & (axes[axis] < axis.extent)
    test = build.guard(present, substitute(condition, {a: b for a, b in axes.items() if a is not b}), True)
    shape = tuple(int(axis.limits[1]) + 1 for axis in axes.values())
    if not test.free <= set(axes.values()) or math.prod(shape) > _MOST_CASES:
        return False
    try:
        return bool(
            evaluate_stage(Stage("check", test.dtype, shape, tuple(axes.values()), test), {}, {}).all()
        )
    except RunError:
        return False
