"""Magnitude pruning: the smallest weights of each layer become zero."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ynncore.errors import UnsupportedError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, constant
from ynncore.ir.types import Data
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.convert import Dequantize
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.ops.quantized.rounding import aligned
from ynncore.ops.quantized.wrapper import unwrapped
from ynncore.passes.rebuild import Rebuilder, derive
from ynncore.passes.stored_weights import contents, unpacking, window_of


def prune(graph: Graph, share: float, keep: Collection[Node] = (), pointwise_only: bool = False) -> Graph:
    """The graph with that share of zeros in the weights of each convolution and matrix product.

    Depthwise filters, which have few weights to spare, are left alone. So are the nodes in `keep`, even
    where they share their weights with a pruned node. Weights keep the type that they are stored in.
    """
    rebuilder, kept = Rebuilder(graph), set(keep)
    pruned: dict[Value, Value] = {}
    for node in graph.nodes:
        if node in kept or not _is_prunable(node, pointwise_only) or not (found := unpacking(node.inputs[1])):
            rebuilder.keep(node)
            continue
        stored, path = found
        if stored not in pruned:
            pruned[stored] = _without_smallest(stored, path, share)
        for step in path:
            if step.outputs[0] not in pruned:
                unpacked = derive(step, (pruned[step.inputs[0]], *step.inputs[1:])).outputs[0]
                pruned[step.outputs[0]] = unpacked
        x, _, *biases = rebuilder.inputs(node)
        inputs = (x, pruned[node.inputs[1]], *biases)
        rebuilder.replace(node, *Node(node.operator, inputs).outputs)
    if not pruned:
        layers = "1×1 convolution" if pointwise_only else "convolution or matrix product"
        raise UnsupportedError(
            f"prune: there is no {layers} with constant weights{' outside keep=' if kept else ''}, "
            "so there is nothing to prune. Depthwise filters do not count."
        )
    return rebuilder.finish()


def _is_prunable(node: Node, pointwise_only: bool) -> bool:
    operator = unwrapped(node.operator)
    if not isinstance(operator, Conv):
        return isinstance(operator, Matmul) and not pointwise_only
    x, weights = node.inputs[:2]
    is_depthwise = 1 < operator.groups == x.shape[1 if operator.channels_first else -1]
    return not is_depthwise and (not pointwise_only or set(window_of(operator, weights)) == {1})


def _without_smallest(stored: Value, path: list[Node], share: float) -> Value:
    assert stored.data is not None
    real, zero = _real_and_zero(stored, path)
    smallest = np.zeros(real.size, bool)
    if count := round(share * real.size):
        magnitudes = np.abs(real.astype(np.promote_types(real.dtype, np.float32))).ravel()
        smallest[np.argpartition(magnitudes, count - 1)[:count]] = True
    data = np.where(smallest.reshape(real.shape), zero, stored.data)
    return constant(data, stored.name, stored.type.quantization)


def _real_and_zero(stored: Value, path: list[Node]) -> tuple[Data, Data]:
    """The numbers that a constant stands for, and how it stores a zero."""
    if (quantization := stored.type.quantization) is not None:
        real = contents(Dequantize()(stored))
        return real, quantization.quantize(np.zeros_like(real), stored.dtype)
    zero = np.zeros((), stored.dtype.numpy)
    if not path or not isinstance(reading := path[0].operator, DequantizeLinear):
        return contents(stored), zero
    for given in path[0].inputs[2:]:
        zero = evaluate(Graph({"zero": aligned(given, stored, reading.axis, reading.block)}), {})["zero"]
    return contents(path[0].outputs[0]), zero
