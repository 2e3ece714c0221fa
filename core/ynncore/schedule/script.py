"""A schedule as the directives that build it from the plain preset, and as Python."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from textwrap import wrap

from ynncore.graph.graph import Names
from ynncore.ir.opaque import Opaque
from ynncore.passes.sparse.rewrite import sparse_nodes
from ynncore.schedule.pipeline import sparse_operators
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import Loop, Plan, plain_loops
from ynncore.stages.records import Directive
from ynncore.stages.stored import Stored
from ynncore.stages.weights import packable_reads

_WIDTH = 100


def structure_directives(schedule: Schedule) -> Iterator[Directive]:
    """Those that decide which stages there are."""
    pipeline, names = schedule.pipeline, schedule.graph.node_names
    if sparse := sparse_operators(schedule.history, pipeline.options):
        yield Directive("sparse_rows", tuple(names[node.authored[0]] for node in sparse))
    stages = schedule.program.stages
    if inlined := tuple(stage.name for stage in stages if stage.name in pipeline.inlined.consumers):
        yield Directive("inline", inlined)
    yield from map(Directive.of, pipeline.algorithms)


def stage_directives(stage: Stored, plan: Plan) -> Iterator[Directive]:
    """Those that take a stage from its plain plan to this one, once its readers have theirs."""
    if isinstance(stage.array, Opaque):
        return
    name = stage.name
    yield from _loop_directives(stage, plan)
    if shared := [loop.name for loop in plan.loops if loop.kind == "parallel"]:
        yield Directive("parallel", (name, *shared))
    yield from (Directive("unroll", (name, loop.name)) for loop in plan.loops if loop.kind == "unrolled")
    if plan.vector is not None:
        yield Directive("vectorize", (name, plan.vector.name))
    if plan.compute_at is not None:
        yield Directive("compute_at", (name, plan.compute_at.stage, plan.compute_at.loop))
    if plan.store_at is not None:
        yield Directive("store_at", (name, plan.store_at.stage, plan.store_at.loop))
    if plan.order != tuple(axis.name for axis in stage.axes):
        yield Directive("storage_order", (name, *plan.order))
    if plan.alignment > 1:
        yield Directive("align", (name, plan.alignment))
    if plan.double_buffer:
        yield Directive("double_buffer", (name,))
    if plan.pack_weights and next(packable_reads(stage), None) is not None:
        yield Directive("pack_weights", (name,))
    if plan.stream:
        yield Directive("stream", (name,))
    if plan.prefetch is not None:
        yield Directive("prefetch", (name, *plan.prefetch))


def _loop_directives(stage: Stored, plan: Plan) -> Iterator[Directive]:
    """Each axis is split from the outside in. One that is fused later ends in a loop with a passing name."""
    name, order = stage.name, [loop.name for loop in plain_loops(stage)]
    names: Names[object] = Names()
    for taken in (*plan.names, *order):
        names.assign(taken, taken)
    fused = {part for fusion in plan.fusions for part in (fusion.outer, fusion.inner)}
    last: dict[str, str] = {}

    def chain(axis: str) -> list[Loop]:
        loops = [loop for loop in plan.loops if loop.axis == axis]
        if axis in fused:
            is_free = all(loop.name != axis for loop in loops)
            loops.append(Loop(axis if is_free else names.assign(object(), f"{axis}.rest"), axis))
        last[axis] = loops[-1].name
        return loops

    def splits(current: str, loops: list[Loop]) -> Iterator[Directive]:
        if len(loops) == 1 and loops[0].name != current:
            yield Directive("rename", (name, current, loops[0].name))
        order[order.index(current) : order.index(current) + 1] = [loop.name for loop in loops]
        for outer, inner in pairwise(loops):
            yield Directive("split", (name, current, outer.step, outer.name, inner.name))
            current = inner.name

    for axis in list(order):
        yield from splits(axis, chain(axis))
    for fusion in plan.fusions:
        pair, loops = (last[fusion.outer], last[fusion.inner]), chain(fusion.name)
        first = loops[0].name if len(loops) == 1 else fusion.name
        yield Directive("fuse", (name, *pair, None if first == "*".join(pair) else first))
        order[max(map(order.index, pair))] = first
        order.remove(next(each for each in pair if each in order))
        yield from splits(first, loops)
    if order != plan.names:
        yield Directive("reorder", (name, *plan.names))


def python_of(schedule: Schedule, graph: str, result: str) -> str:
    """Statements that leave the schedule in the variable `result`, given the graph in `graph`."""
    options = "" if schedule.history.fuse else ", fuse=False"
    if sparse_nodes(schedule.history.graph, None):
        options += ", sparse=False"
    if sizes := schedule.pipeline.options.sizes:
        options += f", sizes={dict(sizes)!r}"
    lines = [f'{result} = {graph}.schedule(preset="plain"{options})']
    lines += (_statement(result, each) for each in structure_directives(schedule))
    reasons: dict[str, list[str]] = {}
    for decision in schedule.decisions[len(schedule.pipeline.inlined.decisions) :]:
        if decision.fused is not False:
            reasons.setdefault(decision.stage, []).append(decision.text)
    for name, stage in reversed(list(schedule.stages.items())):
        if own := [_statement(result, each) for each in stage_directives(stage, schedule.plans[name])]:
            remark = f"{name}: {'; '.join(reasons[name])}" if name in reasons else name
            remark = "".join(character if character.isprintable() else " " for character in remark)
            lines += ["", *wrap(remark, _WIDTH, initial_indent="# ", subsequent_indent="# "), *own]
    return "\n".join(lines) + "\n"


def _statement(result: str, directive: Directive) -> str:
    """A long list of names goes on lines of its own."""
    line = f"{result} = {result}.{directive}"
    if len(line) <= _WIDTH:
        return line
    rows = ["   "]
    for text in directive.texts:
        if len(rows[-1]) + len(text) + 2 > _WIDTH and rows[-1].strip():
            rows.append("   ")
        rows[-1] += f" {text},"
    return "\n".join((f"{result} = {result}.{directive.name}(", *rows, ")"))
