"""Graphs evaluated with NumPy, node by node."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ynncore.errors import RunError, ShapeError
from ynncore.evaluate.arrays import evaluate_arrays
from ynncore.graph.feeds import as_inputs, bind_sizes, failure_text
from ynncore.graph.graph import Graph
from ynncore.graph.instantiate import arrays_for, instantiate
from ynncore.graph.limits import check_memory, check_shape, within_memory
from ynncore.graph.node import Body, Node, Value
from ynncore.graph.variants import fitted
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ops.control.operators import ControlCall


def evaluate_node(node: Node, inputs: Sequence[Data], sizes: MutableMapping[str, int]) -> list[Data]:
    """The node's outputs, which may be read-only views of its inputs. Sizes that it binds go into `sizes`."""
    signature = node.signature
    if signature.decomposition is not None and not signature.is_foldable:
        return signature.decomposition.replay(inputs, partial(evaluate_node, sizes=sizes), _contents)
    _check_sizes(node, sizes)
    arrays = arrays_for(node)
    results, known = instantiate(node, arrays), dict(zip(arrays, inputs, strict=True))
    if signature.is_foldable:
        return evaluate_arrays(results, known, sizes)
    assert isinstance(results[0], Opaque)
    call = results[0].call
    return evaluate_call(call, evaluate_arrays(call.arguments, known, sizes), sizes)


def evaluate_call(call: PythonCall, arguments: Sequence[Data], sizes: MutableMapping[str, int]) -> list[Data]:
    """The results of a Python function, a branch or a loop."""
    if isinstance(call, ControlCall):
        bodies = {name: partial(evaluate_body, body) for name, body in call.control.bodies.items()}
        return call.run_with(bodies, arguments, sizes)
    return call.run(arguments, sizes)


def evaluate_body(body: Body, inputs: Sequence[Data], sizes: MutableMapping[str, int]) -> list[Data]:
    def evaluate_part(node: Node, operands: list[Data]) -> list[Data]:
        return evaluate_named(str(node), node, operands, sizes)

    return body.replay(inputs, evaluate_part, _contents)


def _contents(constant: Value) -> Data:
    assert constant.data is not None
    return constant.data


def _check_sizes(node: Node, sizes: Mapping[str, int]) -> None:
    """Sizes from data, and those in bodies, cannot be checked before the run."""
    for check in node.signature.checks:
        if not resolve(check.condition, sizes):
            raise ShapeError(failure_text(check, sizes))
    if node.signature.symbols and not node.signature.binds:
        shapes = [[resolve(size, sizes) for size in value.shape] for value in node.outputs]
        for shape in shapes:
            check_shape("its result", shape)
        counts = (math.prod(shape) * v.dtype.bytes for shape, v in zip(shapes, node.outputs, strict=True))
        check_memory(sum(counts), f"its result of shape {shapes[0]}")


def evaluate_named(
    title: str, node: Node, inputs: Sequence[Data], sizes: MutableMapping[str, int]
) -> list[Data]:
    """As `evaluate_node`, with `title` in front of the message of a failure."""
    try:
        with within_memory("it"):
            return evaluate_node(node, inputs, sizes)
    except (RunError, ShapeError) as error:
        raise type(error)(f"{title}: {error}") from error.__cause__


def evaluate_values(graph: Graph, feeds: Mapping[str, Any]) -> Iterator[tuple[Value, Data]]:
    """Every value with its contents, in order. Each is dropped once its last reader has run."""
    graph.require_known_operators()
    inputs = as_inputs(graph, feeds)
    sizes = bind_sizes(graph, {name: array.shape for name, array in inputs.items()})
    live = {graph.inputs[name]: array for name, array in inputs.items()}
    live |= {value: value.data for value in graph.values if value.data is not None}
    yield from list(live.items())
    for node in graph.nodes:
        results = evaluate_named(graph.describe(node), node, [live[value] for value in node.inputs], sizes)
        for value, result in zip(node.outputs, results, strict=True):
            live[value] = result
            yield value, result
        for value in {*node.inputs, *node.outputs}:
            if graph.consumers[value][-1:] in ((), (node,)):
                del live[value]


def evaluate(graph: Graph, feeds: Mapping[str, Any]) -> dict[str, Data]:
    """The graph's outputs as fresh arrays."""
    graph = fitted(graph, feeds)
    wanted = set(graph.outputs.values())
    results = {value: data for value, data in evaluate_values(graph, feeds) if value in wanted}
    with within_memory("the outputs"):
        return {name: np.array(results[value], order="C") for name, value in graph.outputs.items()}
