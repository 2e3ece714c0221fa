"""From nodes to stages."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Primitive, placeholder_arrays
from ynncore.ir.stage import Array, Constant


def arrays_for(node: Node) -> list[Array]:
    """An array to stand for each of the node's inputs."""
    return placeholder_arrays(value.type for value in node.inputs)


def instantiate(node: Node, inputs: Sequence[Array] | None = None) -> tuple[Array, ...]:
    """The node's outputs as stages that read `inputs`. An output may be one of the inputs itself."""
    inputs = arrays_for(node) if inputs is None else inputs
    if (body := node.signature.decomposition) is not None:
        return tuple(body.replay(inputs, instantiate, _constant_array))
    assert isinstance(node.operator, Primitive)
    arrays = node.operator.define(*inputs)
    return (arrays,) if isinstance(arrays, Array) else tuple(arrays)


def _constant_array(value: Value) -> Array:
    assert value.data is not None
    return Constant.of(value.name or "constant", value.data)
