"""A key-value cache in which each sequence of a batch has its own length."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ops.movement.layout import Pad, Reshape
from ynncore.ops.movement.scatter import TensorScatter
from ynncore.ops.movement.sources import Iota
from ynncore.ops.pointwise.elementwise import Math, Where

SEQUENCE_AXIS = 2


@dataclass(frozen=True)
class AppendToCache(Composite):
    """y[b, h, p] = past[b, h, p] before starts[b], then new[b, h, p − starts[b]], then 0, for p < `length`"""

    length: Dim

    def decompose(self, *inputs: Value) -> Value:
        past, new, starts = inputs
        added = build.dim(self.length - past.shape[SEQUENCE_AXIS])
        if added != 0:
            past = Pad(((0, 0), (0, 0), (0, added), (0, 0)))(past)
        return TensorScatter(SEQUENCE_AXIS)(zero_from(past, starts), new, starts)


def zero_from(cache: Value, ends: Value) -> Value:
    """The cache, with zeros from each sequence's end on."""
    positions = Iota((cache.shape[SEQUENCE_AXIS], 1), ends.dtype, steps=(1, 0))()
    is_filled = Math(Op.LT)(positions, Reshape((ends.shape[0], 1, 1, 1))(ends))
    return Where()(is_filled, cache, scalar(0, cache.dtype))
