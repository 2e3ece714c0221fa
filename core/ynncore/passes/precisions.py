"""Each layer's types and bytes, as data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ynncore.graph.graph import Graph, NarrowedGraph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import DType
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.stored_weights import unpacking


@dataclass(frozen=True)
class LayerPrecision:
    """One node's types. `bytes` are those of its constants that no earlier node reads, scales included."""

    node: Node
    name: str
    weights: str
    activations: str
    bytes: int
    reason: str


def layer_precisions(graph: Graph) -> list[LayerPrecision]:
    """Each node that reads weights or has a reason, in order."""
    reasons = graph.reasons if isinstance(graph, NarrowedGraph) else {}
    first_readers: dict[Value, str] = {}
    unpackers = {node for node in graph.nodes if unpacking(node.outputs[0])}
    rows = []
    for node in graph.nodes:
        name = graph.node_names[node]
        constants = [] if node in unpackers else list(dict.fromkeys(_stored_operands(node)))
        if not constants and name not in reasons:
            continue
        own = [value for value in constants if first_readers.setdefault(value, name) == name]
        largest = max(constants, key=_count, default=None)
        weights = "" if largest is None else _storage(largest)
        if largest is not None and largest not in own:
            weights += f", shared with {first_readers[largest]}"
        size = sum(map(stored_bytes, own))
        rows.append(LayerPrecision(node, name, weights, _activations(node), size, reasons.get(name, "")))
    return rows


def weight_bytes(graph: Graph) -> int:
    """The size of all the weights, with their scales. Shared ones count once."""
    return sum(layer.bytes for layer in layer_precisions(graph))


def stored_bytes(value: Value) -> int:
    """The size of a constant with its elements packed, and with its scales and zero points."""
    bits = _count(value) * value.dtype.bits
    if (quantization := value.type.quantization) is not None:
        bits += quantization.scale.size * quantization.compact_scale.itemsize * 8
        if np.unique(quantization.zero_point).size > 1:
            bits += quantization.zero_point.size * value.dtype.bits
    return math.ceil(bits / 8)


def _stored_operands(node: Node) -> Iterator[Value]:
    for value in node.inputs:
        found = unpacking(value)
        if (
            found
            and _count(found[0]) > 1
            and (value.dtype.is_float or value.dtype.bits <= 8 or value.type.quantization)
        ):
            yield found[0]


def _count(value: Value) -> int:
    return 0 if value.data is None else value.data.size


def _storage(value: Value) -> str:
    quantization = value.type.quantization
    if quantization is None or quantization.axis is None:
        return str(value.dtype.numpy)
    if quantization.block is None:
        return f"{value.dtype.numpy} per channel"
    return f"{value.dtype.numpy} in blocks of {quantization.block}"


def _activations(node: Node) -> str:
    operator = node.operator
    if isinstance(operator, Quantized) and operator.dynamic:
        return f"int8 in blocks of {operator.block}" if operator.block else "int8, ranged as it runs"
    varying = [value for value in node.inputs if not unpacking(value)]
    real = [
        value.dtype for value in (*varying, *node.outputs) if value.dtype.is_float or value.type.quantization
    ]
    dtype: DType = real[0] if real else node.outputs[0].dtype
    return str(dtype.numpy)
