"""Small changes to a copy of a graph, with which remedies are tried."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ynncore.errors import ShapeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value, constant, nodes_of, scalar
from ynncore.graph.operator import Operator
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynncore.ops.quantized.dynamic import DequantizeLinear, QuantizeLinear
from ynncore.ops.quantized.rounding import Relabel, relabel
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.rebuild import Rebuilder
from ynnviz.debug.compare.layers import WEIGHTED, kind_of
from ynnviz.debug.compare.sides import Edit, RecordedSide, Sides
from ynnviz.debug.run.storage import Encoding, core_operator, operand_parameters

F32 = DType.F32


Change = Callable[[Node, tuple[Value, ...]], tuple[Operator, Sequence[Value]] | None]


def _edited(graph: Graph, swaps: Mapping[Value, Value], change: Change | None = None) -> Edit:
    """The graph with `swaps` read in place of their keys, and each node as `change` has it."""
    rebuilder = Rebuilder(graph)
    for old, new in swaps.items():
        rebuilder[old] = new
    for node in graph.nodes:
        if not swaps.keys().isdisjoint(node.outputs):
            continue
        if changed := change and change(node, rebuilder.inputs(node)):
            names = [graph.value_names[value] for value in node.outputs]
            twin = Node(changed[0], tuple(changed[1]), graph.node_names[node], names, node.authored)
            for old, new in zip(node.outputs, twin.outputs, strict=True):
                rebuilder[old] = new
        else:
            rebuilder.keep(node)
    inputs = [rebuilder[value] if rebuilder[value].is_input else value for value in graph.inputs.values()]
    outputs = {name: rebuilder[value] for name, value in graph.outputs.items()}
    return Edit(graph.with_outputs(outputs, inputs), {value: rebuilder[value] for value in graph.values})


def applied(sides: Sides, edit: Edit | RecordedSide) -> Sides:
    """The sides with an edit of the graph that remedies change, or with another recording."""
    if isinstance(edit, RecordedSide):
        return replace(sides, second=edit)
    if not isinstance(sides.second, Graph):
        pairs = [replace(pair, first=edit.values[pair.first]) for pair in sides.pairs]
        return replace(sides, first=edit.graph, pairs=pairs)
    moved = ((pair, edit.values[pair.second]) for pair in sides.pairs)
    pairs = [replace(pair, second=value, storage=Encoding.of(edit.graph, value)) for pair, value in moved]
    return replace(sides, second=edit.graph, pairs=pairs)


def with_values(graph: Graph, swaps: Mapping[Value, Value]) -> Edit:
    return _edited(graph, swaps)


def with_channels(graph: Graph, source: Value, axis: int, order: Sequence[int]) -> Edit:
    """The graph with an input's channels put in `order` before anything reads them."""
    picked = Gather(axis)(relabel(source), constant(np.array(order, np.int64)), name="channel_order")
    return _edited(graph, {source: relabel(picked, source.type.quantization)})


def with_scaling(graph: Graph, source: Value, factor: float, offset: float) -> Edit:
    """The graph with an input taken to factor·x + offset before anything reads it."""
    quantization = source.type.quantization
    real = converted(source, F32) if quantization is None else Dequantize()(source)
    scaled = Math(Op.ADD)(Math(Op.MUL)(real, scalar(factor, F32)), scalar(offset, F32), name="input_scaling")
    stored = (
        converted(scaled, source.dtype)
        if quantization is None
        else Quantize(quantization, source.dtype)(scaled)
    )
    return _edited(graph, {source: stored})


def parameters_of(node: Node) -> Quantization | None:
    """The scale and zero point with which a node writes integers, or a QDQ node reads them."""
    match node.operator:
        case Quantized(output=parameters) | Relabel(parameters):
            return parameters
        case Quantize(parameters) | Requantize(parameters):
            return parameters
    return operand_parameters(node)


def _reparameterized(node: Node, inputs: Sequence[Value], new: Encoding) -> tuple[Operator, Sequence[Value]]:
    operator, parameters = node.operator, new.quantization
    assert parameters is not None
    match operator:
        case Quantized():
            return replace(operator, output=parameters, dtype=new.dtype), inputs
        case Quantize() | Requantize():
            return replace(operator, quantization=parameters, dtype=new.dtype), inputs
        case Relabel():
            return Relabel(parameters), inputs
        case QuantizeLinear():
            operator = replace(operator, dtype=new.dtype)
    scale = constant(parameters.scale.astype(inputs[1].dtype.numpy))
    return operator, (inputs[0], scale, constant(parameters.zero_point.astype(new.dtype.numpy)))


def with_storage(graph: Graph, value: Value, new: Encoding) -> Edit:
    """The graph with a quantized tensor stored another way, and so too what merely carries it onwards."""
    while (
        (node := value.producer) is not None
        and isinstance(node.operator, Relabel)
        and node.inputs[0].producer
    ):
        value = node.inputs[0]
    old, reached = Encoding.of(graph, value).quantization, {value}

    def change(node: Node, inputs: tuple[Value, ...]) -> tuple[Operator, Sequence[Value]] | None:
        own = parameters_of(node)
        carries = not reached.isdisjoint(node.inputs) and kind_of(node) not in WEIGHTED and own in (None, old)
        if node is not value.producer and not carries:
            return None
        reached.update(node.outputs)
        return None if own is None else _reparameterized(node, inputs, new)

    typed = new.quantization if value.type.quantization else None
    swaps = {value: Value(TensorType(new.dtype, value.shape, typed), value.name)} if value.is_input else {}
    return _edited(graph, swaps, change)


def with_zero_point(graph: Graph, reader: Node, zero_point: int) -> Edit:
    """The graph with one node that labels or dequantizes integers given another zero point."""
    old = parameters_of(reader)
    assert old is not None and isinstance(reader.operator, Relabel | DequantizeLinear)
    new = Encoding(reader.inputs[0].dtype, replace(old, zero_point=np.array(zero_point)))
    return _edited(
        graph, {}, lambda node, inputs: _reparameterized(node, inputs, new) if node is reader else None
    )


def in_float32(graph: Graph, nodes: Collection[Node]) -> Edit:
    """The graph with some nodes' narrow floats widened. The others read the types that they read before."""

    def change(node: Node, inputs: tuple[Value, ...]) -> tuple[Operator, Sequence[Value]]:
        wide = node in nodes
        types = [
            F32 if wide and old.dtype.is_float and old.dtype.bits < 32 else old.dtype for old in node.inputs
        ]
        narrows = isinstance(node.operator, Convert) and node.operator.dtype.arithmetic is F32
        return Convert(F32) if wide and narrows else node.operator, list(map(converted, inputs, types))

    return _edited(graph, {}, change)


def _rewrapped(node: Node, inner: Operator) -> Operator:
    """The node's operator, with another on real numbers inside it."""
    wrapper: dict[str, Any] = {"operator": inner}
    return inner if core_operator(node) is node.operator else replace(node.operator, **wrapper)


def with_operator(graph: Graph, target: Node, operator: Operator) -> Edit:
    """The graph with one node computing something else of the same operands."""
    swapped = _rewrapped(target, operator)
    if [v.type for v in Node(swapped, target.inputs).outputs] != [v.type for v in target.outputs]:
        raise ShapeError(f"{graph.describe(target)} would give another shape.")
    return _edited(graph, {}, lambda node, inputs: (swapped, inputs) if node is target else None)


def with_activation(graph: Graph, source: Value, result: Value, activation: Operator) -> Edit:
    """The graph with one operator in place of those that lead from `source` to `result`."""
    between = nodes_of([result], stop={source})
    sources: list[Value] = []

    def change(node: Node, inputs: tuple[Value, ...]) -> tuple[Operator, Sequence[Value]] | None:
        if node in between:
            sources.extend(new for old, new in zip(node.inputs, inputs, strict=True) if old is source)
        return (activation, sources[:1]) if node is result.producer else None

    return _edited(graph, {}, change)


def with_attributes(graph: Graph, value: Value, changes: Mapping[str, Any]) -> tuple[Graph, Value]:
    """The part of the graph that gives `value`, with other attributes on the operator that gives it."""
    node = value.producer
    assert node is not None
    operator = _rewrapped(node, replace(core_operator(node), **changes))
    twin = Node(operator, node.inputs, graph.node_names[node], [graph.value_names[v] for v in node.outputs])
    result = twin.outputs[node.outputs.index(value)]
    # Naming every operand as an output keeps the names that the whole graph gave them.
    outputs = {graph.value_names[operand]: operand for operand in node.inputs} | {
        graph.value_names[value]: result
    }
    return graph.with_outputs(outputs), result
