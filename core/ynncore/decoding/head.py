"""Running the output head on a prompt's last row only."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ynncore.decoding.model import LanguageModel, computed_from
from ynncore.errors import ShapeError
from ynncore.graph.body import rebuild
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value, nodes_of
from ynncore.ops.movement.shaping import slice_axis
from ynncore.passes.state import StatefulGraph


def with_last_logits(model: LanguageModel) -> StatefulGraph:
    """The model with logits for its last token alone, or unchanged if its head names the number of rows.

    What follows the last cache treats each row on its own, or steps would not agree with prompts.
    """
    graph = model.stateful.graph
    logits, rows = graph.outputs[model.logits], graph.inputs[model.ids].shape[-1]
    bottlenecks = _bottlenecks(graph, logits)
    hidden = next((x for x in bottlenecks if x.shape[-2:-1] == (rows,) and x.shape != logits.shape), None)
    if hidden is None or logits.shape[-2:-1] != (rows,) or rows == 1:
        return model.stateful
    last = slice_axis(hidden, -2, rows - 1, 1)
    try:
        scores = rebuild(nodes_of([logits], stop={hidden}), {hidden: last}, lambda *_: None)[logits]
    except ShapeError:
        return model.stateful
    if scores.shape[-2] != 1:
        return model.stateful
    return replace(model.stateful, graph=graph.with_outputs(graph.outputs | {model.logits: scores}))


def _bottlenecks(graph: Graph, end: Value) -> Iterator[Value]:
    """The values through which alone the inputs reach `end`, nearest first."""
    varying, needed = computed_from(graph, list(graph.inputs.values())), {end}
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed = needed.difference(node.outputs) | varying.intersection(node.inputs)
            if len(needed) == 1:
                yield from needed
