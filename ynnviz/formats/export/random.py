"""Rules for random numbers. Another runtime draws others from the same seed, by the same law."""

from __future__ import annotations

from typing import Any

from ynncore.graph.node import Node
from ynncore.ir.types import DType
from ynncore.ops.statistics.random import Multinomial, RandomNormal, RandomUniform
from ynnviz.formats.export import shapes
from ynnviz.formats.export.rules import exports
from ynnviz.formats.export.wires import Wire, apply, cast, constant, type_code


@exports(RandomUniform, RandomNormal)
def _draw(operator: RandomUniform | RandomNormal, node: Node) -> Wire:
    options: dict[str, Any]
    if isinstance(operator, RandomUniform):
        kind, options = "RandomUniformLike", {"low": float(operator.low), "high": float(operator.high)}
    else:
        kind, options = "RandomNormalLike", {"mean": float(operator.mean), "scale": float(operator.deviation)}
    like = shapes.broadcast(constant(0, operator.dtype), operator.shape)
    return apply(kind, like, shape=operator.shape, seed=float(operator.seed), **options)


@exports(Multinomial)
def _multinomial(operator: Multinomial, node: Node, x: Wire) -> Wire:
    options = {
        "seed": float(operator.seed),
        "sample_size": operator.count,
        "dtype": type_code(operator.dtype),
    }
    return Wire("Multinomial", operator.dtype, node.outputs[0].shape, (cast(x, DType.F32),), options)
