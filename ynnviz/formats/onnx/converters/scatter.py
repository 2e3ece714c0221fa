"""Writing into tensors."""

from __future__ import annotations

from typing import get_args

from ynncore.graph.node import Value
from ynncore.ops.movement.scatter import Combination, ScatterElements, ScatterNd, TensorScatter
from ynnviz.formats.onnx.call import NodeArguments, converts


@converts("Scatter", "ScatterElements")
def scatter_elements(call: NodeArguments) -> Value:
    reduction = call.choice("reduction", *get_args(Combination))
    return ScatterElements(call.attribute("axis"), reduction)(*call.inputs)


@converts("ScatterND")
def scatter_nd(call: NodeArguments) -> Value:
    return ScatterNd(call.choice("reduction", *get_args(Combination)))(*call.inputs)


@converts("TensorScatter")
def tensor_scatter(call: NodeArguments) -> Value:
    is_circular = call.choice("mode", "linear", "circular") == "circular"
    return TensorScatter(call.attribute("axis"), is_circular)(*call.inputs)
