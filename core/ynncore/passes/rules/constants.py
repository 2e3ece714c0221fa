"""Computing ahead of time what does not depend on the inputs."""

from __future__ import annotations

import math

from ynncore.evaluate.arrays import evaluate_arrays
from ynncore.graph.instantiate import instantiate
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.operator import Composite, Primitive
from ynncore.graph.spill import spill_with
from ynncore.ir.stage import Constant
from ynncore.ops.movement.densify import Densify
from ynncore.ops.pointwise.elementwise import Convert
from ynncore.ops.quantized.convert import Dequantize
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.passes.rule import Obstacle, Outcome, rule

_SMALL_BYTES = 1024
"""A folded constant may outgrow what it was made from only up to this size."""


@rule(Primitive, Composite, merges=False)
def fold_constants(node: Node) -> Outcome:
    """f(constants) -> constant"""
    if not node.signature.is_foldable or any(value.data is None for value in node.inputs):
        return None

    def refuse(reason: str) -> Obstacle:
        return Obstacle(node, "folded into a constant", reason)

    if not all(isinstance(size, int) for value in node.outputs for size in value.shape):
        return refuse(f"the shape of its result, {node.outputs[0]}, is known only at reshape")
    if isinstance(node.operator, Dequantize | DequantizeLinear):
        return refuse(f"{node.inputs[0]} would no longer be stored in its quantized form")
    if isinstance(node.operator, Densify):
        return refuse("it marks weights that may run as sparse code")
    given, made = sum(map(_bytes, node.inputs)), sum(map(_bytes, node.outputs))
    if isinstance(node.operator, Convert) and node.inputs[0].rank > 1 and made > given:
        return refuse(f"the weights {node.inputs[0]} would no longer be stored in their compact type")
    if made > max(given, _SMALL_BYTES):
        return refuse(f"{given:,} bytes of constants would grow to {made:,}")
    sources = [Constant.of("operand", value.data) for value in node.inputs if value.data is not None]
    arrays = instantiate(node, sources)
    if node.signature.symbols:
        return refuse("it depends on a size that is known only at reshape")
    results = evaluate_arrays(arrays, {source: source.data for source in sources}, {})
    return tuple(
        constant(spill_with(data, (source.data for source in sources)), quantization=value.type.quantization)
        for value, data in zip(node.outputs, results, strict=True)
    )


def _bytes(value: Value) -> int:
    return math.prod(size for size in value.shape if isinstance(size, int)) * value.dtype.bits // 8
