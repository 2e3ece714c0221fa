"""Bounds inference: the region of each producer that a loop's iteration needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ynncore.ir import algebra, build
from ynncore.ir.expr import Const, Expr, Var
from ynncore.ir.stage import Array
from ynncore.ir.symbolic_bounds import Interval, interval, is_size
from ynncore.stages.stored import Stored, accesses_in

Region = tuple[Interval, ...]
"""One interval per axis. It may overhang the array; what is computed is cropped to it."""


@dataclass(frozen=True)
class Window:
    """A stage that slides: each iteration adds `step` cells along `axis`, and `size` cells stay live."""

    axis: int
    step: int
    size: int
    warm_up: int


def demand(
    bodies: Sequence[Expr], ranges: Mapping[Var, Interval], regions: dict[Array, Region | None]
) -> None:
    """Widen `regions` by what the bodies read of those arrays while their axes run over `ranges`."""
    for access in (access for body in bodies for access in accesses_in(body)):
        source = access.read.source
        if source not in regions:
            continue
        known: dict[Var, Interval | None] = dict(ranges)
        for axis in access.within:
            known[axis] = Interval.whole(axis.size) if is_size(build.const(axis.size)) else None
        needed = tuple(
            interval(index, known) or Interval.whole(extent)
            for index, extent in zip(access.read.indices, source.shape, strict=True)
        )
        earlier = regions[source]
        regions[source] = needed if earlier is None else tuple(map(Interval.union, earlier, needed))


def infer_regions(
    bodies: Sequence[Expr],
    ranges: Mapping[Var, Interval],
    producers: Sequence[Stored],
    sliding: Mapping[Array, Region] | None = None,
    position: Var | None = None,
) -> tuple[dict[Array, Region], dict[Array, Window]]:
    """What each of `producers` (listed producers first) must compute so that the bodies can run.

    A producer in `sliding`, which gives its region over the whole loop, computes only what is new at the
    loop's `position`, if its region advances steadily along one axis.
    """
    wanted: dict[Array, Region | None] = dict.fromkeys(producer.array for producer in producers)
    demand(bodies, ranges, wanted)
    regions, windows = {}, {}
    for producer in reversed(producers):
        array = producer.array
        region = wanted[array] or tuple(Interval.whole(extent) for extent in array.shape)
        if (
            sliding
            and position is not None
            and array in sliding
            and (window := _window(region, sliding[array], position))
        ):
            windows[array] = window
            front = region[window.axis].high
            fresh = Interval.of(front - (window.step - 1), front)
            region = (*region[: window.axis], fresh, *region[window.axis + 1 :])
        regions[array] = region
        demand(producer.bodies, dict(zip(producer.axes, region, strict=True)), wanted)
    return regions, windows


def _window(region: Region, overall: Region, position: Var) -> Window | None:
    moving = [axis for axis, part in enumerate(region) if position in part.low.free | part.high.free]
    if len(moving) != 1 or (line := algebra.linear_in(region[moving[0]].high, position)) is None:
        return None
    part = region[moving[0]]
    match line[0], part.high - part.low, line[1] - overall[moving[0]].low:
        case Const(step), Const(max_length), Const(lead) if step > 0:
            return Window(moving[0], step, max(max_length + 1, step), max(lead, 0) // step)
    return None
