"""Lowering a fallback: the tiles that a fast algorithm cannot be trusted with, computed directly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ynncore.ir import build
from ynncore.ir.expr import Reduce, Var
from ynncore.ir.loops import MOST_CLAMPED_ROWS, Block, If
from ynncore.ir.traverse import substitute, walk
from ynncore.lower.state import Lowering, Work
from ynncore.stages.plan import Loop, Plan
from ynncore.stages.stored import Fallback

_VECTORS = 2
"""The width of the fallback's register tile."""


def lower_fallback(nest: Lowering, work: Work, fallback: Fallback) -> Block:
    """Loops over the axes that the condition depends on. Where it holds, register tiles cover the rest."""
    ordered = sorted(work.spans, key=lambda axis: nest.plan.rank(axis.name))
    tested = [axis for axis in ordered if axis in fallback.condition.free]
    rest = [axis for axis in ordered if axis not in tested]
    summed = dict.fromkeys(a for node in walk(fallback.body) if isinstance(node, Reduce) for a in node.axes)
    loops = (*map(_serial, tested), *_tile_loops(nest.plan, work, rest, list(summed)))

    def from_loop(inner: Work, depth: int) -> Block:
        if depth < len(tested):
            return nest.loop(inner, inner.spans[tested[depth]], lambda each: from_loop(each, depth + 1))
        condition = substitute(fallback.condition, {axis: inner.spans[axis].start for axis in tested})
        body = nest.lower(inner)
        return (If(inner.placed(condition), body, fallback.summary),) if body else ()

    return from_loop(replace(work, loops=loops, values=(fallback.body,), counters=(), fallback=None), 0)


def _serial(axis: Var, step: int = 1) -> Loop:
    return Loop(f"{axis.name}.again", axis.name, step)


def _tile_loops(plan: Plan, work: Work, axes: Sequence[Var], summed: Sequence[Var]) -> list[Loop]:
    """Vectors along the last axis, if the stage has them, and unrolled rows along the one before it."""
    lanes = plan.lanes
    if not axes or lanes == 1:
        return [*map(_serial, axes), *map(_serial, summed)]
    *outer, across = axes
    rows = []
    height = build.dim(work.spans[outer[-1]].extent) if outer else None
    if isinstance(height, int) and height <= MOST_CLAMPED_ROWS:
        rows.append(replace(_serial(outer.pop()), kind="unrolled"))
    return [
        _serial(across, lanes * _VECTORS),
        *map(_serial, outer),
        *map(_serial, summed),
        *rows,
        Loop(f"{across.name}.again.column", across.name, lanes, "unrolled"),
        Loop(f"{across.name}.again.lane", across.name, 1, "vector"),
    ]
