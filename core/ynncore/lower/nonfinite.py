"""Lowering the second try: results of a fast algorithm that are not finite are computed again directly."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from ynncore.ir import build
from ynncore.ir.expr import Expr, Op, Read, Reduce, Var
from ynncore.ir.loops import Allocate, Block, Buffer, If
from ynncore.ir.traverse import substitute, walk
from ynncore.lower.state import Work
from ynncore.stages.plan import Loop

if TYPE_CHECKING:
    from ynncore.lower.nest import Nest

_CHAINS = 4


def redo_nonfinite(nest: Nest, work: Work, exact: Expr) -> Block:
    """Sums what the work has stored, which is cheap, and looks at elements only if that is not finite."""
    (element,) = work.elements
    steps = [loop.step for loop in nest.plan.loops if nest.plan.vector and loop.axis == nest.plan.vector.axis]
    lanes = steps[-2] if len(steps) > 1 and isinstance(steps[-2], int) else 1
    ordered = sorted(work.spans, key=lambda axis: nest.rank(axis.name))
    stored = {a: build.axis(f"{a.name}_stored", build.maximum(work.spans[a].extent, 0)) for a in ordered}
    moved = substitute(element, {axis: work.spans[axis].start + each for axis, each in stored.items()})
    total = Read(Buffer(nest.names.assign(object(), "total"), element.dtype, (), "register"), ())
    assert isinstance(total.source, Buffer)
    value = build.reduce(Op.ADD, list(stored.values()), moved)
    loops = _loops([axis for axis in stored.values() if axis.size != 1], lanes, _CHAINS)
    summing = nest.lower(Work(loops, {}, (total,), (value,), work.locate))
    summed = {axis: None for node in walk(exact) if isinstance(node, Reduce) for axis in node.axes}
    longest_last = sorted(summed, key=lambda axis: build.const(axis.size).limits[1])
    loops = (*(Loop(f"{axis.name}_again", axis.name) for axis in ordered), *_loops(longest_last, lanes, 1))
    repaired = build.select(_is_finite(element), element, exact)
    redoing = nest.lower(replace(work, loops=loops, values=(repaired,), exact=None))
    return (Allocate(total.source), *summing, If(~_is_finite(total), redoing))


def _is_finite(value: Expr) -> Expr:
    return abs(value) < math.inf


def _loops(axes: list[Var], lanes: int, vectors: int) -> tuple[Loop, ...]:
    """Serial loops, with vectors along the last axis."""
    loops = [Loop(axis.name, axis.name) for axis in axes]
    if loops and lanes > 1:
        name = loops[-1].name
        columns = [Loop(f"{name}.column", name, lanes, "unrolled")] * (vectors > 1)
        loops[-1:] = [Loop(name, name, lanes * vectors), *columns, Loop(f"{name}.lane", name, 1, "vector")]
    return tuple(loops)
