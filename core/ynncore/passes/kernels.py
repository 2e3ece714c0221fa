"""Putting users' kernels in place of operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph.body import expand, rebuild_graph
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Unknown
from ynncore.ops.composing.bundle import Bundle
from ynncore.ops.pointwise.elementwise import Clamp
from ynncore.ops.quantized.convert import Quantize
from ynncore.ops.user.calls import FunctionCall
from ynncore.ops.user.compute import Compute
from ynncore.ops.user.registry import Implementation, Registered

Inputs = tuple[Value, ...]


def swap_kernels(graph: Graph, kernels: Mapping[str, Implementation], prefix: str = "") -> Graph:
    """The graph with each operator that has a kernel's name defined by that kernel, inside functions too."""

    def change(node: Node, inputs: Inputs) -> Sequence[Value] | None:
        name = prefix + graph.node_names[node]
        if isinstance(node.operator, FunctionCall):
            return _swapped_call(node, inputs, kernels, f"{name}/")
        kernel = kernels.get(node.operator.label)
        if kernel and isinstance(node.operator, Registered) and node.operator.made_by is kernel.token:
            return None
        if kernel is None or (request := _request(node, inputs, kernel)) is None:
            return None
        title = f"{kernel.name} '{name}'"
        names = [value.name for value in node.outputs]
        results = kernel.node(*request, node.name, names, title, node.site).outputs
        return [_like(old, new, title) for old, new in zip(node.outputs, results, strict=False)]

    return rebuild_graph(graph, change)[0] if kernels else graph


def _swapped_call(
    node: Node, inputs: Inputs, kernels: Mapping[str, Implementation], prefix: str
) -> Inputs | None:
    parts = node.signature.decomposition
    assert parts is not None
    # Constants stand for themselves, since a definition may look at their contents.
    operands = [new if new.data is not None else old for old, new in zip(parts.inputs, inputs, strict=True)]
    assert isinstance(node.operator, FunctionCall)
    body = Graph({f"{prefix}{i}": value for i, value in enumerate(expand(node.operator.body, operands))})
    swapped = swap_kernels(body, kernels, prefix)
    if swapped.nodes == body.nodes:
        return None
    call, sources = FunctionCall.between(node.operator.kind, operands, list(swapped.outputs.values()))
    return Node(call, inputs + sources[len(inputs) :], node.name, node.output_names).outputs


def _request(
    node: Node, inputs: Inputs, kernel: Implementation
) -> tuple[list[Value | None], Mapping[str, Any]] | None:
    """The operands and attributes to give the kernel."""
    operator = node.operator
    if isinstance(operator, Registered | Unknown):
        if operator.settings is None:
            return None
        given = iter(inputs)
        present = operator.present
        if isinstance(operator, Unknown) and not present:
            present = (True,) * len(inputs)
        return [next(given) if is_there else None for is_there in present], operator.settings
    if isinstance(operator, Compute):  # its label is only the name of a Python function
        return None
    if isinstance(operator, Bundle):
        raise UnsupportedError(
            f"{node} stands for several operators from a file, and has not kept its attributes. For an ONNX "
            "model, register the kernel under the ONNX operator's name and pass the registry to yv.load."
        )
    declared = [
        each.name for each in fields(operator) if each.repr and each.name in kernel.signature.parameters
    ]
    shown = {name: value for name, value in operator.attributes.items() if name.isidentifier()}
    if isinstance(operator, Clamp) and operator.label != "clamp":
        shown = {}  # "relu" and "relu6" say what the bounds are
    return list(inputs), shown | {name: getattr(operator, name) for name in declared}


def _like(old: Value, new: Value, title: str) -> Value:
    """The new result, which must have the type that the rest of the graph was built on."""
    if old.type.quantization is not None and new.dtype.is_float:
        new = Quantize(old.type.quantization, old.dtype)(new)
    if new.type != old.type:
        guessed = old.producer is not None and isinstance(old.producer.operator, Unknown)
        remedy = "pass the registry to yv.load" if guessed else "build or load the graph again"
        raise ArgumentError(
            f"{title}: its kernel gives {new}, but the graph was built on {old}. "
            f"Change the kernel, or {remedy}."
        )
    return new
