"""The mark on weights that a file stores as sparse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.graph.node import TensorType
from ynncore.graph.quantization import Quantization
from ynncore.ops.movement.indexing import Copy


@dataclass(frozen=True)
class Densify(Copy):
    """y = x, for weights that were stored without their zeros, and so may run as sparse code."""

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        return inputs[0].quantization
