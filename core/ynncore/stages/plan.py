"""The choices that a schedule makes for one stored stage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ynncore.counts import ceil_div
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.loops import LoopKind
from ynncore.stages.stored import Stored

THREADS = Symbol("threads()")
"""The thread count, which tile sizes may depend on like any symbol."""


@dataclass(frozen=True)
class Loop:
    """Walks the part of `axis` that the loops around it leave, `step` elements at a time."""

    name: str
    axis: str
    step: Dim = 1
    kind: LoopKind = "serial"


@dataclass(frozen=True)
class Level:
    """The inside of one loop of one stage or, with no `loop`, the place just outside all of them."""

    stage: str
    loop: str | None

    def __str__(self) -> str:
        return f"the top of '{self.stage}'" if self.loop is None else f"loop '{self.loop}' of '{self.stage}'"


@dataclass(frozen=True)
class Fusion:
    """Two axes walked as one."""

    name: str
    outer: str
    inner: str


@dataclass(frozen=True)
class Plan:
    """Loops are listed outermost first, and each axis ends with a loop of step 1.

    Without `compute_at`, the stage is the root of a kernel. `order` lists its axes as they lie in memory,
    outermost first, and `alignment` rounds its rows up to a multiple of that many elements. With
    `stream`, a kernel's result bypasses the cache whenever it is too large to stay there.
    """

    loops: tuple[Loop, ...]
    order: tuple[str, ...]
    fusions: tuple[Fusion, ...] = ()
    compute_at: Level | None = None
    store_at: Level | None = None
    alignment: int = 1
    double_buffer: bool = False
    pack_weights: bool = False
    prefetch: tuple[str, int] | None = None
    stream: bool = False

    @property
    def names(self) -> list[str]:
        return [loop.name for loop in self.loops]

    def position(self, loop: str | None) -> int:
        return -1 if loop is None else self.names.index(loop)

    def parts(self, axis: str) -> tuple[str, ...]:
        """The stage's own axes that a possibly fused axis covers."""
        for fusion in self.fusions:
            if fusion.name == axis:
                return self.parts(fusion.outer) + self.parts(fusion.inner)
        return (axis,)

    def rank(self, axis: str) -> int:
        """A possibly fused axis's place in the storage order."""
        return self.order.index(self.parts(axis)[-1])

    @property
    def vector(self) -> Loop | None:
        return next((loop for loop in self.loops if loop.kind == "vector"), None)

    @property
    def lanes(self) -> int:
        """The width of its vectors, or 1 if no split by a number sets one."""
        steps = [loop.step for loop in self.loops if self.vector and loop.axis == self.vector.axis]
        return steps[-2] if len(steps) > 1 and isinstance(steps[-2], int) else 1


def plain_loops(stage: Stored) -> tuple[Loop, ...]:
    """One serial loop per axis, in the order of the definition."""
    return tuple(dict.fromkeys(Loop(axis.name, axis.name) for axis in stage.axes + stage.reduction_axes))


def plain_plan(stage: Stored) -> Plan:
    return Plan(plain_loops(stage), tuple(axis.name for axis in stage.axes))


def most_cells(stage: Stored, plan: Plan, position: int, axis: str) -> int | None:
    """The most cells of an axis that the loops before `position` leave, if a constant bounds them."""
    bounds: list[float] = [
        loop.step for loop in plan.loops[:position] if loop.axis == axis and isinstance(loop.step, int)
    ]
    if fusion := next((each for each in plan.fusions if each.name == axis), None):
        outer, inner = (most_cells(stage, plan, position, part) for part in (fusion.outer, fusion.inner))
        bounds.append(math.inf if outer is None or inner is None else outer * inner)
    else:
        sizes = [each.size for each in stage.axes + stage.reduction_axes if each.name == axis]
        bounds.append(max(size if isinstance(size, int) else math.inf for size in sizes))
    return None if min(bounds) == math.inf else int(min(bounds))


def most_trips(stage: Stored, plan: Plan, position: int) -> int | None:
    """The most iterations of a loop, if a constant bounds them."""
    loop = plan.loops[position]
    cells = most_cells(stage, plan, position, loop.axis)
    return None if cells is None or not isinstance(loop.step, int) else ceil_div(cells, loop.step)


def enclosing(plans: Mapping[str, Plan], stage: str) -> Iterator[Level]:
    """The levels that a stage is computed in, one per enclosing stage, innermost first."""
    while (level := plans[stage].compute_at) is not None:
        yield level
        stage = level.stage


def root_of(plans: Mapping[str, Plan], stage: str) -> str:
    """The stage whose kernel a stage runs in."""
    return [stage, *(level.stage for level in enclosing(plans, stage))][-1]


def is_within(plans: Mapping[str, Plan], stage: str, level: Level) -> bool:
    """Whether all of a stage's work happens inside a level."""
    position = plans[level.stage].position
    return stage == level.stage or any(
        outer.stage == level.stage and position(outer.loop) >= position(level.loop)
        for outer in enclosing(plans, stage)
    )
