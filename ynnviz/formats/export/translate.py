"""Nodes as wires: by ONNX's own operator, else by their decomposition, else by their definition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ynncore.errors import UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.instantiate import arrays_for, instantiate
from ynncore.graph.node import Node, Value
from ynncore.ordering import topological
from ynnviz.formats.export import (  # noqa: F401 (rules)
    arithmetic,
    control,
    layers,
    movement,
    positions,
    quantized,
    random,
    sequences,
    serial,
    shapes,
)
from ynnviz.formats.export.rules import RULES, RULES_FOR_EMPTY_INPUTS
from ynnviz.formats.export.stages import translate_arrays
from ynnviz.formats.export.wires import INPUT, NAMED, Wire, constant


@dataclass(frozen=True)
class WiredGraph:
    wires: dict[Value, Wire]
    owners: dict[Wire, str]
    """The name of the node that each wire was made for."""
    sizes: dict[str, Wire]
    """The value of each symbol that comes from data."""


def translate_graph(graph: Graph) -> WiredGraph:
    wires = {value: Wire(INPUT, value.dtype, value.shape, name=name) for name, value in graph.inputs.items()}
    for value in graph.values:
        if value.data is not None:
            wires[value] = constant(value.data, value.dtype, value.name and graph.value_names[value])
    owners: dict[Wire, str] = {}
    sizes: dict[str, Wire] = {}
    for node in graph.nodes:
        try:
            results = _translate(sizes, node, [wires[value] for value in node.inputs])
        except UnsupportedError as error:
            raise UnsupportedError(f"{graph.describe(node)} cannot be saved: {error}") from None
        for wire in topological(results, lambda wire: () if wire in owners else wire.operands):
            owners.setdefault(wire, graph.node_names[node])
        for value, wire in zip(node.outputs, results, strict=True):
            if value.name or node.name:
                wire = Wire(NAMED, wire.dtype, wire.shape, (wire,), name=graph.value_names[value])
                owners[wire] = graph.node_names[node]
            wires[value] = wire
    return WiredGraph(wires, owners, sizes)


def _translate(sizes: dict[str, Wire], node: Node, inputs: Sequence[Wire]) -> list[Wire]:
    """The node's outputs. The sizes that it binds are added to `sizes`."""
    if not node.signature.binds and all(0 in value.shape for value in node.outputs):
        return [shapes.broadcast(constant(0, value.dtype), value.shape) for value in node.outputs]
    rules = RULES_FOR_EMPTY_INPUTS if any(0 in x.shape for x in inputs) else RULES
    if (rule := rules.get(type(node.operator))) and (result := rule(node.operator, node, *inputs)):
        results = [result] if isinstance(result, Wire) else list(result)
        if node.signature.binds:
            sizes.update(serial.bound_sizes(node, results) | sizes)
        return results
    node, inputs = quantized.with_unsigned_weights(node, inputs)
    if (parts := quantized.qdq_form(node) or node.signature.decomposition) is None:
        arrays = arrays_for(node)
        return translate_arrays(instantiate(node, arrays), dict(zip(arrays, inputs, strict=True)))
    return parts.replay(inputs, partial(_translate, sizes), _constant_wire)


def _constant_wire(value: Value) -> Wire:
    assert value.data is not None
    return constant(value.data, value.dtype)
