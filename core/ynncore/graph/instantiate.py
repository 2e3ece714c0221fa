"""From nodes to stages."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Primitive
from ynncore.ir.stage import Array, Constant


def instantiate(node: Node, inputs: Sequence[Array]) -> tuple[Array, ...]:
    """The node's outputs as stages that read `inputs`. An output may be one of the inputs itself."""
    parts = node.signature.decomposition
    if parts is None:
        assert isinstance(node.operator, Primitive)
        arrays = node.operator.define(*inputs)
        return (arrays,) if isinstance(arrays, Array) else tuple(arrays)
    known = dict(zip(parts.inputs, inputs, strict=True))

    def array_of(value: Value) -> Array:
        if value not in known:
            assert value.data is not None
            known[value] = Constant.of(value.name or "constant", value.data)
        return known[value]

    for part in parts.nodes:
        known.update(zip(part.outputs, instantiate(part, list(map(array_of, part.inputs))), strict=True))
    return tuple(map(array_of, parts.outputs))
