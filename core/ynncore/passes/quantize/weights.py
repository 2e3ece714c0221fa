"""A layer's weights and bias as integers."""

from __future__ import annotations

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import Data, DType
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.parameters import choose_quantization, quantize_constant
from ynncore.ops.quantized.products import output_axis
from ynncore.passes.stored_weights import contents, unpacking

_LARGEST_BIAS = 2**29
"""In the accumulator's units. It leaves most of an int32 for the sum."""
_SMALLEST_UNIT = 1e-30
_SHORTEST_BLOCK = 8
"""Below this, a block's fp32 scale outweighs its 4-bit weights, and int8 per channel is smaller."""


class WeightQuantizer:
    """Quantizes the constants of a graph's layers. Layers that shared weights go on sharing them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._made: dict[tuple[Value, object], Value] = {}

    def int8(self, node: Node, input_scale: float | None = None) -> list[Value]:
        """Symmetric weights with a scale per output channel, then the bias if it can be an int32.

        It can where `input_scale` is known and it has one value per channel. A channel's scale then grows
        if its bias would otherwise overflow, as happens where batch norm has all but switched it off.
        """
        weights, real, axis = node.inputs[1], self._real(node, 1), _channel_axis(node)
        peak = np.abs(real).max(tuple(a for a in range(real.ndim) if a != axis)).astype(np.float64)
        bias = None
        if input_scale is not None and node.inputs[2:] and unpacking(node.inputs[2]):
            bias = self._real(node, 2) if axis is None or node.inputs[2].shape == peak.shape else None
        if bias is not None and input_scale is not None:
            unit = np.maximum(np.abs(bias, dtype=np.float64) / _LARGEST_BIAS, _SMALLEST_UNIT)
            peak = np.maximum(peak, 127 * (unit.max() if axis is None else unit) / input_scale)
        scales = choose_quantization(-peak, peak, DType.I8, symmetric=True, axis=axis)
        if (weights, scales) not in self._made:
            self._made[weights, scales] = self._stored(weights, real, scales, DType.I8)
        if bias is None or input_scale is None:
            return [self._made[weights, scales]]
        units = Quantization(
            np.float32(input_scale) * scales.scale, np.zeros(()), None if axis is None else 0
        )
        return [self._made[weights, scales], self._stored(node.inputs[2], bias, units, DType.I32)]

    def int4(self, node: Node, block: int) -> list[Value]:
        """Symmetric weights with a scale for every `block` inputs of each output."""
        weights, axis = node.inputs[1], _input_axis(node)
        depth = weights.shape[axis]
        if isinstance(depth, int) and depth < _SHORTEST_BLOCK:
            return self.int8(node)
        if (weights, axis) not in self._made:
            name = self._graph.value_names[weights]
            self._made[weights, axis] = quantize_constant(
                self._real(node, 1), DType.I4, axis, block, name=name
            )
        return [self._made[weights, axis]]

    def _stored(self, value: Value, real: Data, quantization: Quantization, dtype: DType) -> Value:
        return constant(quantization.quantize(real, dtype), self._graph.value_names[value], quantization)

    def _real(self, node: Node, position: int) -> Data:
        real = contents(node.inputs[position]).astype(np.float32, copy=False)
        if not np.isfinite(real).all():
            raise ArgumentError(
                f"quantize: {self._graph.describe(node)} has NaN or infinity in its constant "
                f"{node.inputs[position]}. Repair it, or name the node in keep= to leave it in float."
            )
        return real


def _is_input_major(node: Node) -> bool:
    """Whether the filter is [in, out / groups, *window], in which no axis is that of the output channels."""
    return isinstance(node.operator, Deconv) and node.operator.channels_first


def _channel_axis(node: Node) -> int | None:
    assert isinstance(node.operator, Conv | Matmul)
    return None if _is_input_major(node) else output_axis(node.operator, node.inputs[1])


def _input_axis(node: Node) -> int:
    last = node.inputs[1].rank - 1
    if isinstance(node.operator, Matmul):
        return last if node.operator.transpose_b else last - 1
    assert isinstance(node.operator, Conv)
    return 0 if _is_input_major(node) else 1 if node.operator.channels_first else last
