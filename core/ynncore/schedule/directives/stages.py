"""Directives that change which stages there are: inlining and the fast algorithms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial

from ynncore.errors import ScheduleError
from ynncore.graph.node import Node
from ynncore.passes.sparse.clusters import find_clusters
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.dot4 import Dot4
from ynncore.schedule.algorithms.pack_input import PackInput
from ynncore.schedule.algorithms.partial_reduce import PartialReduce
from ynncore.schedule.algorithms.widen import Widen
from ynncore.schedule.algorithms.winograd import Winograd
from ynncore.schedule.directives.draft import Draft
from ynncore.schedule.directives.loops import count_argument
from ynncore.schedule.directives.names import authored_node, definition, stage_named, text_argument
from ynncore.schedule.pipeline import Pipeline, sparse_operators
from ynncore.stages.inlining import forced_storage
from ynncore.text import snake_case

_MOST_FIELD = 1 << 16


def inline(draft: Draft, *stages: str) -> None:
    pipeline = draft.pipeline
    if not stages:
        raise ScheduleError("name the stages to inline.")
    names = [stage_named(pipeline, stage) for stage in stages]
    for name in names:
        if (stage := definition(pipeline, name)) is None or any(
            a.stage == name for a in pipeline.options.algorithms
        ):
            raise ScheduleError(f"'{name}' belongs to a fast algorithm. Switch that off first with direct.")
        if reason := forced_storage(pipeline.program, stage):
            raise ScheduleError(f"{reason}, so it must be stored.")
    options = pipeline.options
    draft.restructure(replace(options, inlining={**options.inlining, **dict.fromkeys(names, True)}))
    for name in names:
        if name in draft.pipeline.stages:
            raise ScheduleError(
                f"the expression that '{name}' would join is already too large. Leave it stored."
            )


def _optimized_node(pipeline: Pipeline, given: object) -> Node:
    node = authored_node(pipeline, text_argument("an operator", given))
    if (optimized := pipeline.history.fates[node].node) is None:
        raise ScheduleError(f"'{given}' has no loops at run time: {pipeline.history.account(node)}.")
    return optimized


def sparse_rows(draft: Draft, *operators: str) -> None:
    graph, options = draft.pipeline.history.graph, draft.pipeline.options
    if not operators:
        raise ScheduleError("name the 1×1 convolutions whose zero weights are to be skipped.")
    sparsity = find_clusters(graph)
    fit = {item.node for cluster in sparsity.clusters for item in cluster.filters}
    names = []
    for operator in operators:
        if (node := _optimized_node(draft.pipeline, operator)) not in fit:
            reason = sparsity.unfit.get(node, "it is no 1×1 convolution")
            raise ScheduleError(f"'{operator}' cannot run on sparse rows, because {reason}.")
        names.append(graph.node_names[node])
    draft.restructure(replace(options, sparse_rows={**options.sparse_rows, **dict.fromkeys(names, True)}))


def direct(draft: Draft, stage: str) -> None:
    name, pipeline = draft.stored(stage), draft.pipeline
    whole = name
    while whole not in pipeline.inlined.stages:
        whole = whole.rpartition(".")[0]
    family, options = _family(pipeline, whole), pipeline.options
    nodes, graph = set(pipeline.stages[whole].nodes), pipeline.history.graph
    sparse = (
        node for node in sparse_operators(pipeline.history, options) if nodes.intersection(node.authored)
    )
    draft.restructure(
        replace(
            options,
            sparse_rows={**options.sparse_rows, **{graph.node_names[node]: False for node in sparse}},
            algorithms=tuple(algorithm for algorithm in options.algorithms if algorithm.stage not in family),
            manual=options.manual | {whole},
        )
    )


def _family(pipeline: Pipeline, whole: str) -> set[str]:
    """A stage and those that algorithms split off it."""
    parts = (name for name in pipeline.stages if name not in pipeline.inlined.stages)
    return {whole, *(name for name in parts if name.startswith(f"{whole}."))}


def _use(kind: type[Algorithm], draft: Draft, stage: str, *arguments: object) -> None:
    """An algorithm replaces the preset's for its stage, and any that differs from it only in numbers."""
    name, options = draft.stored(stage), draft.pipeline.options
    checked = [
        count_argument(field.name, given, _MOST_FIELD)
        if field.type == "int"
        else text_argument(field.name, given)
        for field, given in zip(fields(kind)[1:], arguments, strict=True)
    ]
    algorithm = kind(name, *checked)

    def subject(each: Algorithm) -> list[object]:
        return [type(each), *(value for value in vars(each).values() if isinstance(value, str))]

    others = tuple(each for each in options.algorithms if subject(each) != subject(algorithm))
    draft.restructure(replace(options, algorithms=(*others, algorithm), manual=options.manual | {name}))


ALGORITHMS: dict[str, Callable[..., None]] = {
    snake_case(kind.__name__): partial(_use, kind)
    for kind in (Winograd, Dot4, PackInput, PartialReduce, Widen)
}
