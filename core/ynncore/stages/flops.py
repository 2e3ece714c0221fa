"""How much work a stage's definition asks for."""

from __future__ import annotations

from ynncore.ir import build
from ynncore.ir.expr import Apply, Dim, Expr, Op, Reduce
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.types import INDEX
from ynncore.stages.stored import Stored


def flops(stage: Stored) -> Dim:
    """Operations on data, with a multiply-add as two. A sum whose length is data counts one term."""
    seen: set[Expr] = set()
    total: Dim = 0
    # Of formulas chosen by case, each element takes its share of the distinct operations.
    elements = build.product(size for axis, size in stage.interior.items() if axis not in stage.cases) * (
        len(stage.cases) or 1
    )
    pending: list[tuple[Expr, Dim]] = [(stage.body, elements)]
    while pending:
        expr, times = pending.pop()
        if expr in seen or expr.dtype is INDEX or not expr.reads:
            continue
        seen.add(expr)
        if isinstance(expr, Reduce):
            times = times * build.product(a.size for a in expr.axes if is_size(build.const(a.size)))
            total = total + times
        elif isinstance(expr, Apply):
            total = total + times * (2 if expr.op is Op.FMA else 1)
        pending.extend((child, times) for child in expr.children)
    return build.dim(total)
