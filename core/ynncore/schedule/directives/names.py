"""From the names that users give to the stages that they mean."""

from __future__ import annotations

from ynncore.errors import ScheduleError
from ynncore.graph.node import Node
from ynncore.hints import names_like
from ynncore.ir.expr import Read
from ynncore.ir.stage import Stage
from ynncore.schedule.pipeline import Pipeline
from ynncore.text import quoted


def text_argument(what: str, given: object) -> str:
    if not isinstance(given, str):
        raise ScheduleError(f"{what} goes by its name, as a string, not as {type(given).__name__}.")
    return given


def authored_node(pipeline: Pipeline, name: str) -> Node:
    """The operator of that name, or the one that gives the output or tensor of that name."""
    graph = pipeline.history.authored
    if name in graph.lookup.operators:
        return graph.lookup.operators[name]
    if name in graph.lookup.tensors:
        raise ScheduleError(f"'{name}' is an input or a constant, which nothing computes. Name an operator.")
    names = list(dict.fromkeys([*pipeline.stages, *graph.node_names.values()]))
    raise ScheduleError(f"no stage or operator is named {name!r}.{names_like(name, names)}")


def stage_named(pipeline: Pipeline, given: object) -> str:
    """A stage, stored or inlined. An operator's name stands for the stage that gives its result."""
    name, program, consumers = text_argument("a stage", given), pipeline.program, pipeline.inlined.consumers
    for stage_name in (name, pipeline.history.authored.lookup.shown_name(name)):
        if stage_name in pipeline.stages or stage_name in consumers:
            return stage_name
    if name in program.outputs:
        return program.outputs[name].name
    node = authored_node(pipeline, name)
    for stage in reversed(program.stages):
        is_live = stage.name in pipeline.stages or stage.name in consumers
        if is_live and stage in program.owners and node in program.owners[stage].authored:
            return stage.name
    raise ScheduleError(f"'{name}' has no loops at run time: {pipeline.history.account(node)}.")


def definition(pipeline: Pipeline, name: str) -> Stage | None:
    """None for a stage that an algorithm made."""
    return pipeline.inlined.definitions.get(name)


def sole_consumer(pipeline: Pipeline, name: str) -> str | None:
    """The stage that an automatically merged one shares its loops with. A view has no loops to share."""
    consumers, stage = pipeline.inlined.consumers[name], definition(pipeline, name)
    is_view = stage is not None and isinstance(stage.body, Read)
    return (
        consumers[0]
        if len(consumers) == 1 and not is_view and name not in pipeline.options.inlining
        else None
    )


def stored_named(pipeline: Pipeline, given: object) -> str:
    """The stored stage whose loops compute the named stage or operator."""
    name = stage_named(pipeline, given)
    if name in pipeline.stages:
        return name
    if (consumer := sole_consumer(pipeline, name)) is not None:
        return consumer
    raise ScheduleError(
        f"'{name}' is inlined into {quoted(pipeline.inlined.consumers[name])}, so it has no loops or storage "
        f"of its own. Schedule where it went, or store it first with compute_root({name!r}) or compute_at."
    )
