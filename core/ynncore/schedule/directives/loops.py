"""Directives about one stage's loops."""

from __future__ import annotations

from dataclasses import replace

from ynncore.counts import whole_number
from ynncore.errors import ScheduleError
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.loops import LoopKind
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.types import INDEX
from ynncore.schedule.directives.draft import Draft
from ynncore.schedule.directives.fitting import automated
from ynncore.schedule.directives.names import text_argument
from ynncore.schedule.legality import MOST_LANES, is_reduction, reordering_problem
from ynncore.stages.plan import THREADS, Fusion, Level, Loop, most_cells, most_trips, plain_loops
from ynncore.stages.size_text import parse_size
from ynncore.text import quoted

MOST_STEP = 1 << 24
_SPARE_STEP = 1024


def count_argument(what: str, given: object, most: int) -> int:
    return whole_number(what, given, 1, most, ScheduleError)


def _size(draft: Draft, given: object) -> Dim:
    size = parse_size(given) if isinstance(given, str) else given
    if isinstance(size, Expr):
        if size.dtype is not INDEX or not is_size(size):
            raise ScheduleError(f"`{size}` is not a size.")
        size = build.dim(size)
    if not isinstance(size, Expr):
        return count_argument("a size", size, 1 << 48)
    shapes = (array.shape for array in draft.pipeline.program.inputs.values())
    known = {THREADS, *(each for shape in shapes for each in shape if isinstance(each, Expr))}
    if unknown := sorted(symbol.name for symbol in size.free - known):
        usable = quoted(sorted(map(str, known)))
        raise ScheduleError(f"no input has the size '{unknown[0]}'. A formula may use {usable}.")
    return build.dim(build.maximum(size, 1))


def _step(draft: Draft, name: str, axis: str, step: Dim) -> Dim:
    """A step far past the end of its axis would only waste memory, so it stops at the end."""
    cells = most_cells(draft.pipeline.stages[name], draft.plans[name], 0, axis)
    if isinstance(step, int) and cells is not None:
        return min(step, max(cells, _SPARE_STEP))
    return count_argument("a tile's size", step, MOST_STEP) if isinstance(step, int) else step


def _new_names(draft: Draft, name: str, replaced: list[Loop], axis: str, *given: object) -> list[str]:
    plan = draft.plans[name]
    axes = {loop.axis for loop in plain_loops(draft.pipeline.stages[name])} | {f.name for f in plan.fusions}
    taken = {loop.name for loop in plan.loops if loop not in replaced} | (axes - {axis})
    names = [text_argument("a loop", each) for each in given]
    for each in names:
        if each in taken or not each:
            raise ScheduleError(f"'{name}' cannot have another loop or axis named {each!r}. Give a new name.")
        taken.add(each)
    return names


def _put(draft: Draft, name: str, position: int, *new: Loop) -> None:
    loops = draft.plans[name].loops
    draft.choose(name, loops=(*loops[:position], *new, *loops[position + 1 :]))


def _split(draft: Draft, name: str, position: int, factor: object, outer: object, inner: object) -> Loop:
    """The outer loop keeps `parallel`, and the inner any other kind. Gives the inner."""
    loop = draft.plans[name].loops[position]
    step = _step(draft, name, loop.axis, build.product((loop.step, _size(draft, factor))))
    outer = f"{loop.name}.outer" if outer is None else outer
    inner = f"{loop.name}.inner" if inner is None else inner
    first, second = _new_names(draft, name, [loop], loop.axis, outer, inner)
    is_shared = loop.kind == "parallel"
    inside = replace(loop, name=second, kind="serial" if is_shared else loop.kind)
    _put(draft, name, position, Loop(first, loop.axis, step, "parallel" if is_shared else "serial"), inside)
    if first != loop.name:
        draft.follow(name, loop.name, second)
    return inside


def split(
    draft: Draft, stage: str, loop: str, factor: object, outer: str | None = None, inner: str | None = None
) -> None:
    name = draft.stored(stage)
    _split(draft, name, draft.loops_named(name, loop)[0], factor, outer, inner)


def tile(draft: Draft, stage: str, sizes: dict[str, object]) -> None:
    name = draft.stored(stage)
    if not sizes:
        raise ScheduleError("give a size for each loop to tile, as in tile('blur', y=8, x=32).")
    draft.loops_named(name, *sizes)
    for loop, size in sizes.items():
        _split(draft, name, draft.plans[name].position(loop), size, None, None)
    _reorder(draft, name, [f"{loop}.{part}" for part in ("outer", "inner") for loop in sizes])


def resize(draft: Draft, stage: str, loop: str, size: object) -> None:
    name = draft.stored(stage)
    plan, (position,) = draft.plans[name], draft.positions(name, [loop])
    found = plan.loops[position]
    resized = [replace(found, step=_step(draft, name, found.axis, _size(draft, size)))]
    is_last = all(later.axis != found.axis for later in plan.loops[position + 1 :])
    if is_last and all(found.axis not in (fusion.outer, fusion.inner) for fusion in plan.fusions):
        if found.kind in ("vector", "unrolled"):
            raise ScheduleError(f"'{loop}' steps through single elements. Resize the loop around it.")
        (inner,) = _new_names(draft, name, [], found.axis, f"{loop}.inner")
        resized.append(Loop(inner, found.axis))
    _put(draft, name, position, *resized)


def _reorder(draft: Draft, name: str, loops: list[str]) -> None:
    before = draft.plans[name]
    named = (before.loops[before.position(loop)] for loop in loops)
    draft.choose(name, loops=tuple(next(named) if each.name in loops else each for each in before.loops))
    if problem := reordering_problem(before, draft.plans[name]):
        raise ScheduleError(problem)


def reorder(draft: Draft, stage: str, *loops: str) -> None:
    name = draft.stored(stage)
    if len(set(draft.loops_named(name, *loops))) < max(len(loops), 2):
        raise ScheduleError("name two or more different loops, outermost first.")
    _reorder(draft, name, list(loops))


def fuse(draft: Draft, stage: str, outer: str, inner: str, fused: str | None = None) -> None:
    name = draft.stored(stage)
    positions, plan = draft.loops_named(name, outer, inner), draft.plans[name]
    pair = [plan.loops[position] for position in positions]
    if outer == inner:
        raise ScheduleError("name two different loops.")
    for position, loop in zip(positions, pair, strict=True):
        if is_reduction(draft.pipeline.stages[name], plan, loop):
            raise ScheduleError(
                f"'{loop.name}' is a reduction loop. Only loops over the result can be fused."
            )
        if any(plan.parts(loop.axis)[0] in plan.parts(later.axis) for later in plan.loops[position + 1 :]):
            raise ScheduleError(
                f"'{loop.name}' steps over tiles, and only the innermost loops of two axes can be fused. To "
                "share out a grid of tiles, make both loops parallel."
            )
    axes = {loop.axis for loop in plain_loops(draft.pipeline.stages[name])} | {f.name for f in plan.fusions}
    axis = f"{pair[0].axis}*{pair[1].axis}"
    while axis in axes:
        axis += "'"
    (label,) = _new_names(draft, name, pair, axis, f"{outer}*{inner}" if fused is None else fused)
    both = Loop(label, axis, 1, pair[0].kind if pair[0].kind == pair[1].kind else "serial")
    last = plan.loops[max(positions)]
    loops = tuple(both if loop is last else loop for loop in plan.loops if loop is last or loop not in pair)
    draft.choose(name, loops=loops, fusions=(*plan.fusions, Fusion(axis, pair[0].axis, pair[1].axis)))
    draft.follow(name, last.name, label)


def rename(draft: Draft, stage: str, loop: str, new: str) -> None:
    name = draft.stored(stage)
    (position,) = draft.loops_named(name, loop)
    found = draft.plans[name].loops[position]
    _put(draft, name, position, replace(found, name=_new_names(draft, name, [found], found.axis, new)[0]))
    draft.follow(name, loop, new)


def _mark(draft: Draft, name: str, loop: str, kind: LoopKind) -> None:
    position = draft.plans[name].position(loop)
    _put(draft, name, position, replace(draft.plans[name].loops[position], kind=kind))


def parallel(draft: Draft, stage: str, *loops: str) -> None:
    name = draft.stored(stage)
    if not draft.loops_named(name, *loops):
        raise ScheduleError("name the loops that threads are to share.")
    for loop in loops:
        _mark(draft, name, loop, "parallel")


def serial(draft: Draft, stage: str, *loops: str) -> None:
    name = draft.stored(stage)
    if not draft.positions(name, loops):
        raise ScheduleError("name the loops that are to run in order.")
    for loop in loops:
        _mark(draft, name, loop, "serial")


def unroll(draft: Draft, stage: str, loop: str, factor: object = None) -> None:
    name = draft.stored(stage)
    (position,) = draft.loops_named(name, loop)
    if factor is not None:
        count = count_argument("the factor", factor, MOST_STEP)
        loop = _split(draft, name, position, count, loop, f"{loop}.unrolled").name
    _mark(draft, name, loop, "unrolled")


def vectorize(draft: Draft, stage: str, loop: str, lanes: object = None) -> None:
    name = draft.stored(stage)
    (position,) = draft.loops_named(name, loop)
    stored, plan = draft.pipeline.stages[name], draft.plans[name]
    found = plan.loops[position]
    if plan.vector not in (None, found) and plan.vector is not None:
        raise ScheduleError(
            f"'{name}' already has the vector loop '{plan.vector.name}'. Make that serial first."
        )
    for later in reversed(plan.loops[position + 1 :]):
        if plan.parts(found.axis)[0] in plan.parts(later.axis):
            raise ScheduleError(
                f"'{loop}' steps over tiles. Vectorize '{later.name}', which walks their elements."
            )
    trips = most_trips(stored, plan, position)
    if lanes is None and (trips is None or trips > MOST_LANES):
        lanes = draft.pipeline.layouts.chosen[stored.array].workload.lanes
    if lanes is not None:
        found = _split(
            draft, name, position, count_argument("lanes", lanes, MOST_LANES), loop, f"{loop}.lane"
        )
    others = (each for each in draft.plans[name].loops if each != found)
    draft.choose(name, loops=(*others, replace(found, kind="vector")))


def reset(draft: Draft, stage: str) -> None:
    draft.reset(draft.stored(stage))


def keep(draft: Draft, stage: str) -> None:
    draft.choose(draft.stored(stage), "loops")


def automate(draft: Draft, stage: str, inside: str | None = None) -> None:
    name = draft.stored(stage)
    kept = 0 if inside is None else draft.loops_named(name, inside)[0] + 1
    plan = draft.plans[name]
    for loop in plan.loops[:kept]:
        is_plain = len(plan.parts(loop.axis)) == 1 and loop.kind != "vector"
        if not is_plain or is_reduction(draft.pipeline.stages[name], plan, loop):
            raise ScheduleError(f"'{loop.name}' is a fused, vector or reduction loop. Choose one outside it.")
    for producer in draft.placed_in(name):
        for level in (draft.plans[producer].compute_at, draft.plans[producer].store_at):
            if level in [Level(name, loop.name) for loop in plan.loops[kept:]]:
                if draft.has_chosen(producer, "compute_at"):
                    raise ScheduleError(
                        f"'{producer}' is placed in {level}. Automate the loops inside that one."
                    )
                draft.make_root(producer)
    plan = automated(draft.pipeline, draft.plans, name, kept)
    draft.choose(name, loops=plan.loops, fusions=plan.fusions)
    if not draft.has_chosen(name, "pack_weights"):
        draft.change(name, pack_weights=plan.pack_weights)
