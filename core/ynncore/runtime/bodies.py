"""The bodies of branches and loops, as schedules of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ynncore.graph.body import body_graph
from ynncore.graph.node import Body
from ynncore.graph.sizes import stand_in_sizes
from ynncore.ir.stage import Array, Constant
from ynncore.schedule.schedule import Schedule, make_schedule


def body_schedule(outer: Schedule, body: Body, captured: Sequence[Array]) -> tuple[Schedule, tuple[int, ...]]:
    """The body's schedule, and which of its inputs a run must feed. The constants it captures are weights."""
    first = len(body.inputs) - len(captured)
    constants = {first + i: (a.name, a.data) for i, a in enumerate(captured) if isinstance(a, Constant)}
    graph, options = body_graph(body, constants), outer.pipeline.options
    planned: Mapping[str, int] = outer.program.sizes
    sizes = {name: planned[name] for name in stand_in_sizes(graph) if name in planned}
    schedule = make_schedule(graph, options.fuse, options.sparse, options.target, options.preset, sizes)
    return schedule, tuple(position for position in range(len(body.inputs)) if position not in constants)
