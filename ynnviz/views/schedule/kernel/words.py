"""Loops, bands and buffers in words, with the numbers for the present sizes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from ynncore.reports.kernel_facts import LoopFacts, StageFacts
from ynncore.reports.storage import Cache
from ynnviz.views import style
from ynnviz.views.schedule.kernel.axes import AxisRoles

_PIECES = ("block", "band", "tile")
"""What a loop's iterations are called, if its name ends in one of these."""


def loop_name(name: str) -> str:
    """A fused loop is named "y*x", which must not read as a product.

    >>> loop_name("y*x.row"), loop_name("c.lane")
    ('(y, x).row', 'c.lane')
    """
    return with_loop_names(name).replace("*", ", ")


def with_loop_names(sentence: str) -> str:
    return re.sub(r"\w+(?:\*\w+)+", lambda match: f"({match[0].replace('*', ', ')})", sentence)


def iterations(loop: LoopFacts, roles: AxisRoles) -> str:
    """Such as "48 rows" or "2 blocks of 24 rows"."""
    if loop.step == 1:
        return roles.count(loop.cells, loop.axes)
    suffix = loop.name.rpartition(".")[2]
    is_rows = roles.noun(loop.axes) == "row"
    piece = suffix if suffix in _PIECES[:2] else "band" if is_rows else "group"
    return f"{style.plural(loop.trips, piece)} of {roles.count(loop.step, loop.axes)}"


def shared_text(loops: Sequence[LoopFacts], roles: AxisRoles, tiles: int, threads: int) -> str:
    """For the parallel loops of one frame."""
    text = " × ".join(iterations(loop, roles) for loop in loops)
    if threads <= 1:
        return f"{text}, on one thread"
    return f"{text}, one for each thread" if tiles == threads else f"{text}, shared by {threads} threads"


def serial_text(loop: LoopFacts, roles: AxisRoles) -> str:
    return (
        f"each of {iterations(loop, roles)}" if loop.step == 1 and loop.trips > 1 else iterations(loop, roles)
    )


def runs_of(loops: Sequence[LoopFacts]) -> list[list[LoopFacts]]:
    """A stage's own loops as they are framed: a reduction's go together, as do the innermost tile's."""
    shown = [loop for loop in loops if loop.trips > 1 or loop.kind == "vector"]
    start = max((place + 1 for place, loop in enumerate(shown) if loop.kind == "serial"), default=0)
    by_lanes = bool(shown) and shown[-1].kind == "vector" and shown[-1].reducer is not None

    def is_tile(loop: LoopFacts) -> bool:
        return loop.kind != "serial" and (loop.reducer is None or by_lanes)

    def group(numbered: tuple[int, LoopFacts]) -> object:
        place, loop = numbered
        return "tile" if place >= start and is_tile(loop) else loop.reducer or place

    shown[start:] = sorted(shown[start:], key=is_tile)
    return [[loop for _, loop in run] for _, run in groupby(enumerate(shown), group)]


def run_text(run: Sequence[LoopFacts], roles: AxisRoles) -> str:
    """For the loops of one frame inside a stage's card."""
    first, last = run[0], run[-1]
    if all(loop.kind != "serial" for loop in run) and (last.kind == "vector" or last.reducer is None):
        return _tile_text(run, roles)
    if first.reducer is None:
        return serial_text(first, roles)
    if any(loop.varies for loop in run):
        return f"{first.reducer} of a varying number of terms"
    counts = " × ".join(f"{loop.trips:,}" for loop in run)
    unrolled = ", unrolled" if all(loop.kind == "unrolled" for loop in run) else ""
    if last.step > 1:
        return f"{first.reducer} in {counts} steps of {last.step:,}{unrolled}"
    return f"{first.reducer} of {counts} terms{unrolled}"


def _tile_text(run: Sequence[LoopFacts], roles: AxisRoles) -> str:
    if len(run) == 1 and run[0].step > 1:
        loop = run[0]
        return (
            f"{loop.trips} × {loop.step} terms, unrolled"
            if loop.reducer
            else f"{iterations(loop, roles)}, unrolled"
        )
    outermost = {loop.axes: loop for loop in reversed(run)}
    sides = [
        f"{loop.cells} partial\u00a0results" if loop.reducer else roles.count(loop.cells, loop.axes)
        for loop in run
        if outermost[loop.axes] is loop
    ]
    return " × ".join(sides) + (" at once" if run[-1].kind == "vector" else ", unrolled")


def extents_text(extents: Sequence[int], stage: StageFacts, roles: AxisRoles) -> str:
    """A part of a stage by the axes along which it is not whole, such as "10 rows × 64 columns"."""
    cut = [axis for axis in stage.order if extents[axis] < stage.shape[axis]]
    real = [
        axis for axis in cut if stage.shape[axis] - extents[axis] > stage.shape[axis] // 50
    ]  # No mere edge.
    telling = [axis for axis in real if extents[axis] > 1 or roles.nouns[axis] != "plane"]
    return " × ".join(roles.count(extents[axis], [axis]) for axis in telling or cut[-1:])


def band_text(stage: StageFacts, roles: AxisRoles) -> str:
    """What a stage that shares a loop with others does in one iteration of it."""
    text = extents_text(stage.turn, stage, roles)
    if not text:
        return "all of it at a time"
    return f"{text} at a time, all new" if stage.storage.kind == "ring" else f"{text} at a time"


def count_text(stage: StageFacts) -> str:
    """How many elements are computed and, if some are computed again, how many times its size that is."""
    computed, ratio = style.plural(stage.elements.computed, "element"), stage.elements.ratio
    if ratio > 1:
        return f"{computed}: {extra_text(ratio)}"
    return f"{computed}, each once" if ratio == 1 and stage.elements.computed > 1 else computed


def extra_text(ratio: float) -> str:
    """
    >>> extra_text(1.25), extra_text(2.988), extra_text(1.0001)
    ('25% extra', '2.99× its size', 'under 0.1% extra')
    """
    if ratio >= 2:
        return f"{ratio:.3g}× its size"
    return f"{style.percent(ratio - 1)} extra" if ratio >= 1.001 else "under 0.1% extra"


def storage_title(stage: StageFacts, roles: AxisRoles) -> str:
    storage = stage.storage
    if storage.kind == "whole":
        return "whole"
    if storage.ring is not None:
        return f"ring of {roles.count(storage.extents[storage.ring], [storage.ring])}"
    part = extents_text(storage.extents, stage, roles)
    tiles = "2 tiles" if storage.sides > 1 else "tile"
    return f"{tiles} of {part}" if part else f"{tiles} of all of it"


def cache_text(cache: Cache) -> str:
    return "in memory" if cache == "memory" else f"fits {cache}"


def shape_text(shape: Sequence[int]) -> str:
    """Leading axes of one cell are left out."""
    start = next((axis for axis, extent in enumerate(shape) if extent != 1), len(shape) - 1)
    return " × ".join(map(str, shape[max(start, 0) :])) or "one number"
