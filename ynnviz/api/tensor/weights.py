"""Seeded weights.

A layer's weights follow from its input's lineage: the names of the inputs, and the kinds and names of the
operators since. Sizes play no part, so a network has the same weights at every batch and picture size.
The lineage also carries a few typical elements, from which each layer takes a gain that undoes whatever
the activations and residual sums before it did to the scale.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist
from weakref import WeakKeyDictionary

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.evaluate.arrays import evaluate_expression
from ynncore.graph.node import Node, Value, constant
from ynncore.ir.expr import Var
from ynncore.ir.types import Data, DType
from ynncore.ops.pointwise.elementwise import Elementwise
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.spatial.pooling import MaxPool
from ynncore.ops.statistics.normalization import RmsNorm
from ynncore.ordering import topological

MAX_WEIGHTS = 1 << 30
_BIAS_SPREAD = 0.1
_NORMAL = np.array([NormalDist().inv_cdf((i + 0.5) / 256) for i in range(256)])


@dataclass(frozen=True)
class _Lineage:
    digest: int
    typical: Data
    is_seeded: bool = False


_lineages: WeakKeyDictionary[Value, _Lineage] = WeakKeyDictionary()


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=16).digest())


def _fresh(digest: int) -> _Lineage:
    return _Lineage(digest, np.random.default_rng(digest).permutation(_NORMAL))


def _typical(node: Node, digest: int) -> Data:
    """What the node makes of its inputs' typical elements. A scaling by a constant is the user's own."""
    operands = [_lineages[x].typical for x in node.inputs if x.data is None]
    floats = all(x.dtype.is_float and x.data is None for x in (*node.inputs, *node.outputs))
    match node.operator:
        case Elementwise() as operator if floats:
            known = {Var(f"x{i}", None, DType.F64): data for i, data in enumerate(operands)}
            typical = evaluate_expression(operator.formula(*known), known)
            if typical.shape == _NORMAL.shape and np.all(abs(typical) < 1e6):
                return typical
        case MaxPool(window=window) if operands:
            # Neighbouring cells are alike, so a window counts as few independent draws.
            return np.maximum(operands[0], np.roll(operands[0], int(set(window) != {1})))
        case Conv() | Matmul() | RmsNorm():
            return _fresh(digest).typical
    return operands[0] if operands else _NORMAL


def _lineage(x: Value) -> _Lineage:
    def unknown(value: Value) -> list[Value]:
        return [y for y in value.producer.inputs if y not in _lineages] if value.producer else []

    for value in topological([x] if x not in _lineages else [], unknown):
        if (node := value.producer) is None:
            _lineages[value] = _fresh(_digest(value.name))
        else:
            parents = [_lineages[y].digest for y in node.inputs]
            digest = _digest(node.operator.label, node.name, node.outputs.index(value), parents)
            _lineages[value] = _Lineage(digest, _typical(node, digest))
    return _lineages[x]


def seeded_filter(x: Value, layer: object, shape: tuple[int, ...], dtype: DType, gain: float = 1) -> Value:
    """Weights [out, ...] that give outputs of unit scale. `layer` tells apart the layers on one input."""
    if math.prod(shape) > MAX_WEIGHTS:
        raise ArgumentError(f"weights {list(shape)} are more than the {MAX_WEIGHTS} that can be seeded.")
    lineage = _lineage(x)
    digest = _digest(lineage.digest, layer, shape)
    data = np.random.default_rng(digest).standard_normal(shape, np.float32)
    if data.size:
        rows = data.reshape(shape[0], -1)
        level = max(math.sqrt(np.mean(lineage.typical**2)), 0.25)
        # Rows of exactly equal length keep the scale from drifting in narrow networks.
        rows *= np.float32(gain / level) / np.sqrt(np.einsum("oi,oi->o", rows, rows))[:, None]
    weights = constant(data.astype(dtype.numpy, copy=False), "weights")
    _lineages[weights] = _Lineage(digest, _NORMAL, is_seeded=True)
    return weights


def seeded_bias(x: Value, layer: object, size: int, dtype: DType) -> Value:
    generator = np.random.default_rng(_digest(_lineage(x).digest, layer, "bias"))
    return constant((_BIAS_SPREAD * generator.standard_normal(size)).astype(dtype.numpy), "bias")


def seed_as(stand_in: Value, value: Value, name: str | None = None) -> None:
    """Give `stand_in` the lineage of the value that it stands for, as an operand of the layer `name`."""
    lineage = _lineage(value)
    _lineages[stand_in] = lineage if name is None else replace(lineage, digest=_digest(lineage.digest, name))


def require_distinct_layers(nodes: Iterable[Node]) -> None:
    """Refuses two unnamed layers that drew the same weights, which their author hardly meant."""
    first: dict[int, tuple[Node, Value]] = {}
    for node in nodes:
        for weights in node.inputs if node.name is None else ():
            if weights.data is None or weights not in _lineages or not _lineages[weights].is_seeded:
                continue
            other, others = first.setdefault(_lineages[weights].digest, (node, weights))
            if others is not weights:
                lines = dict.fromkeys(f"  {each.source.line}" for each in (other, node) if each.source.line)
                heading = f"two unnamed {node.operator.label} layers have the same seeded weights:"
                remedy = "Give each its own name=. To share weights, give both the same one."
                raise ArgumentError("\n".join((heading, *lines, remedy)))
