"""Proof by trying every point, for where intervals are too coarse."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ynncore.evaluate.arrays import evaluate_stage
from ynncore.ir import build
from ynncore.ir.expr import Apply, Const, Expr, Op, Var
from ynncore.ir.stage import Stage
from ynncore.ir.types import Data


def extent_conditions(axes: Sequence[Var]) -> list[Expr]:
    """axis < extent for each extent that varies, kept from the simplifier, which takes it for granted."""
    return [
        Apply(Op.LT, (axis, build.const(axis.size))) for axis in axes if not isinstance(axis.extent, Const)
    ]


def values_taken(expr: Expr, axes: Sequence[Var], where: Expr, most_points: int) -> Data | None:
    """The expression at each point where `where` holds, or None if there are too many points.

    Each axis runs up to its largest extent. Both expressions may read constants, and nothing else.
    """
    counts = [axis.limits[1] + 1 for axis in axes]
    if math.prod(counts) > most_points or not expr.free | where.free <= set(axes):
        return None

    def at_every_point(body: Expr) -> Data:
        return evaluate_stage(Stage("points", body.dtype, tuple(map(int, counts)), tuple(axes), body), {}, {})

    values: Data = at_every_point(build.guard(where, expr, build.const(0, expr.dtype)))[at_every_point(where)]
    return values
