"""Finding the outputs that are the next run's inputs, and giving growing ones room to grow in place.

A decoder's cache is `present = concatenate(past, new)`. Here `past` becomes a buffer with spare capacity,
`new` is written into it, and readers see a slice of it. The graph is still pure: it gives the whole buffer
as an output. A runtime that puts that output in the input's memory copies nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ynncore.errors import ArgumentError
from ynncore.graph.body import expand, rebuild, rebuild_graph, within
from ynncore.graph.graph import Graph, Names
from ynncore.graph.node import Node, TensorType, Value, symbols_in
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op, Symbol
from ynncore.ir.types import DType
from ynncore.ops.composing.bundle import Bundle
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.movement.layout import Concatenate, Slice
from ynncore.ops.movement.scatter import DynamicUpdateSlice, ScatterElements, ScatterNd, TensorScatter
from ynncore.ops.movement.sources import Sizes, size_as
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.transformer.cache import SEQUENCE_AXIS, AppendToCache, zero_from
from ynncore.text import quoted

_NEXT = ":next"
"""What a TFLite variable's name ends in as an output."""
_BINDER = ":binder"


@dataclass(frozen=True)
class Growth:
    """Along `axis`, a cache has `length` elements before a step, gets `added`, and then has `grown`."""

    axis: int
    length: Symbol
    added: Dim
    grown: Dim


@dataclass(frozen=True)
class StatePair:
    """An output that is an input's next value. Without `growth`, the two have one type."""

    input: str
    output: str
    growth: Growth | None = None


@dataclass(frozen=True, eq=False)
class StatefulGraph:
    """In `graph`, each growing cache is `capacity` long on its axis, as an input and as an output.

    `length_inputs` names the empty input, of shape [length, 0], that gives each length its value.
    """

    graph: Graph
    pairs: tuple[StatePair, ...]
    capacity: Symbol
    length_inputs: dict[Symbol, str]


def with_state(graph: Graph, carried: Mapping[str, str] | None = None) -> StatefulGraph:
    """The graph with its state made explicit. `carried` gives further inputs the outputs that follow them.

    Caches that grow, tensors that are only written into, and TFLite's variables are found in the graph.
    """
    # Nodes that bind sizes are outputs for now, since those that use the sizes are taken apart below.
    names = list(graph.outputs)
    binders = [node.outputs[0] for node in graph.nodes if node.signature.binds]
    held = {f"{_BINDER}{number}": value for number, value in enumerate(binders)}
    graph = _with_updates_exposed(graph.with_outputs(held | graph.outputs))
    pairs: dict[str, StatePair] = {}
    for name, value in graph.outputs.items():
        if (pair := _pair_of(graph, name, value)) is not None:
            pairs.setdefault(pair.input, pair)
    following = {name: name + _NEXT for name in graph.inputs if name + _NEXT in graph.outputs}
    for name, output in (following | dict(carried or {})).items():
        if name not in pairs or pairs[name].output != output:
            pairs[name] = _given_pair(graph, name, output)
    stateful, sizes = _with_capacity(graph, tuple(pairs.values())), DataSizes()
    graph = stateful.graph
    sizes.note(graph.outputs[name] for name in held)
    outputs = sizes.attach([graph.outputs[name] for name in names])
    return replace(stateful, graph=graph.with_outputs(dict(zip(names, outputs, strict=True))))


def _given_pair(graph: Graph, name: str, output: str) -> StatePair:
    if name not in graph.inputs or output not in graph.outputs:
        raise ArgumentError(
            f"'{name}' must be an input and '{output}' an output. "
            f"The inputs are {quoted(graph.inputs)}, and the outputs {quoted(graph.outputs)}."
        )
    if graph.inputs[name].type != graph.outputs[output].type:
        raise ArgumentError(
            f"output '{output}' is {graph.outputs[output]}, so it cannot be the next value of input "
            f"'{name}', which is {graph.inputs[name]}."
        )
    return StatePair(name, output)


def _uncopied(value: Value) -> Value:
    while value.producer is not None and type(value.producer.operator) is Copy:
        value = value.producer.inputs[0]
    return value


def _with_updates_exposed(graph: Graph) -> Graph:
    """Opens each bundle that leads straight from an input to an output, such as attention with a past."""

    def opened(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        if node not in direct or not isinstance(node.operator, Bundle):
            return None
        return expand(node.operator.body, inputs, within(graph.node_names[node]))

    while True:
        ends = (_uncopied(value).producer for value in graph.outputs.values())
        bundles = (node for node in ends if node is not None and isinstance(node.operator, Bundle))
        direct = {node for node in bundles if any(value.is_input for value in node.inputs)}
        if not direct:
            return graph
        graph = rebuild_graph(graph, opened)[0]


def _pair_of(graph: Graph, output: str, value: Value) -> StatePair | None:
    node = _uncopied(value).producer
    if node is None or not node.inputs:
        return None
    old = node.inputs[0]
    is_only_read_here = graph.consumers[old] == (node,) and node.inputs.count(old) == 1
    if not old.is_input or not is_only_read_here or old in graph.outputs.values():
        return None
    match node.operator:
        case Concatenate(axis) if node.inputs[1:]:
            axis %= old.rank
            added = value.shape[axis] - old.shape[axis]
        case AppendToCache():
            axis, added = SEQUENCE_AXIS, node.inputs[1].shape[SEQUENCE_AXIS]
        case TensorScatter() | DynamicUpdateSlice() | ScatterNd() | ScatterElements():
            return StatePair(str(old.name), output)
        case _:
            return None
    length = old.shape[axis]
    if not isinstance(length, Symbol) or old.shape.count(length) > 1:
        return None
    return StatePair(str(old.name), output, Growth(axis, length, build.dim(added), value.shape[axis]))


def _with_capacity(graph: Graph, pairs: tuple[StatePair, ...]) -> StatefulGraph:
    names: Names[object] = Names()
    for name in (*graph.inputs, *symbols_in(size for value in graph.values for size in value.shape)):
        names.assign(name, name)
    capacity = Symbol(names.assign(Symbol, "capacity"))
    growths = {graph.inputs[pair.input]: pair.growth for pair in pairs if pair.growth}
    buffers = {old: _as_buffer(old, growth.axis, capacity) for old, growth in growths.items()}
    written: dict[Value, Value] = {}

    def appended(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        if not node.inputs or (old := node.inputs[0]) not in growths:
            return None
        written[old], visible = _append(node, graph.node_names[node], inputs, growths[old])
        return [visible]

    new = rebuild(graph.nodes, buffers, appended)
    outputs = {name: new.get(value, value) for name, value in graph.outputs.items()}
    outputs |= {pair.output: written[graph.inputs[pair.input]] for pair in pairs if pair.growth}
    lengths = {
        growth.length: names.assign(growth.length, f"{growth.length}:length") for growth in growths.values()
    }
    inputs = [buffers.get(value, value) for value in graph.inputs.values()]
    inputs += (Value(TensorType(DType.BOOL, (length, 0)), name) for length, name in lengths.items())
    return StatefulGraph(graph.with_outputs(outputs, inputs), pairs, capacity, lengths)


def _as_buffer(cache: Value, axis: int, capacity: Symbol) -> Value:
    shape = (*cache.shape[:axis], capacity, *cache.shape[axis + 1 :])
    return Value(replace(cache.type, shape=shape), cache.name)


def _append(node: Node, name: str, inputs: Sequence[Value], growth: Growth) -> tuple[Value, Value]:
    """The buffer after the step, and the part of it that stands for the node's result."""
    buffer, *parts = inputs
    rank, has_own_ends = buffer.rank, isinstance(node.operator, AppendToCache)
    if has_own_ends:
        write = Node(TensorScatter(growth.axis), tuple(inputs), name, site=node.source)
    else:
        new = Concatenate(growth.axis)(*parts) if parts[1:] else parts[0]
        starts = Sizes(tuple(growth.length if axis == growth.axis else 0 for axis in range(rank)))()
        write = Node(DynamicUpdateSlice(), (buffer, new, starts), name, site=node.source)
    (buffer,), (result,) = write.outputs, node.outputs
    visible = Slice((0,) * rank, result.shape, (1,) * rank)(buffer, name=f"{name}/filled")
    if has_own_ends:
        visible = zero_from(visible, Math(Op.ADD)(parts[1], size_as(growth.added, parts[1].dtype)))
    return buffer, visible
