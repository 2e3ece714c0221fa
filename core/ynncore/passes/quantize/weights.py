"""A layer's weights and bias as integers."""

from __future__ import annotations

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import Data, DType
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.parameters import choose_quantization, quantize_constant, transposed_constant
from ynncore.ops.quantized.products import LARGEST_BIAS, output_axis
from ynncore.passes.stored_weights import contents, unpacking

_SMALLEST_UNIT = 1e-30
_SHORTEST_BLOCK = 8
"""Below this, a block's fp32 scale outweighs its 4-bit weights, and int8 per channel is smaller."""

_NARROWINGS = (1, 0.96, 0.92)
"""The shares of a block's range that are tried for its 16 levels. A narrower one clips, but rounds less."""


class WeightQuantizer:
    """Quantizes the constants of a graph's layers. Equal weights become one constant."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._made: dict[TensorType, list[Value]] = {}
        self._tables: dict[tuple[Value, int, int | None], Value] = {}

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
            unit = np.maximum(np.abs(bias, dtype=np.float64) / LARGEST_BIAS, _SMALLEST_UNIT)
            peak = np.maximum(peak, 127 * (unit.max() if axis is None else unit) / input_scale)
        scales = choose_quantization(-peak, peak, DType.I8, symmetric=True, axis=axis)
        stored = self._shared(self._stored(weights, real, scales, DType.I8))
        if bias is None or input_scale is None:
            return [stored]
        units = Quantization(
            np.float32(input_scale) * scales.scale, np.zeros(()), None if axis is None else 0
        )
        return [stored, self._stored(node.inputs[2], bias, units, DType.I32)]

    def int4(self, node: Node, block: int) -> list[Value]:
        """Symmetric weights with a scale for every `block` inputs of each output."""
        weights, axis = node.inputs[1], _input_axis(node)
        depth = weights.shape[axis]
        if isinstance(depth, int) and depth < _SHORTEST_BLOCK:
            return self.int8(node)
        name = self._graph.value_names[weights]
        return [self._shared(quantize_constant(self._real(node, 1), DType.I4, axis, block, name=name))]

    def in_blocks(self, node: Node, bits: int, block: int) -> list[Value]:
        """A matrix with its own parameters for every `block` inputs of each output."""
        weights, real = node.inputs[1], self._real(node, 1)
        if _input_axis(node) == 1:
            return [self._shared(self._stored(weights, real, *_block_parameters(real, bits, block)))]
        by_output = self._stored(weights, real.T, *_block_parameters(real.T, bits, block))
        return [self._shared(transposed_constant(by_output, (1, 0)))]

    def table(self, table: Value, bits: int, block: int | None) -> Value:
        """An embedding table in blocks, or without them as int8 with a scale for each row."""
        if (table, bits, block) not in self._tables:
            real, name = contents(table).astype(np.float32, copy=False), self._graph.value_names[table]
            if block is None:
                stored = quantize_constant(real, name=name)
            else:
                stored = self._stored(table, real, *_block_parameters(real, bits, block))
            self._tables[table, bits, block] = self._shared(stored)
        return self._tables[table, bits, block]

    def _shared(self, stored: Value) -> Value:
        """An earlier constant that equals this one, or else itself. The type holds the scales."""
        assert stored.data is not None
        alike = self._made.setdefault(stored.type, [])
        for earlier in alike:
            if earlier.data is not None and np.array_equal(earlier.data, stored.data):
                return earlier
        alike.append(stored)
        return stored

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


def _block_parameters(matrix: Data, bits: int, block: int) -> tuple[Quantization, DType]:
    """8-bit blocks are symmetric. At 4 bits, a zero point is worth its bytes."""
    if bits == 4:
        return _least_squares(matrix, block), DType.U4
    peaks = np.abs(matrix).reshape(len(matrix), -1, block).max(2)
    return Quantization(_in_half_precision(peaks / 127), np.zeros(()), 1, block), DType.I8


def _least_squares(matrix: Data, block: int) -> Quantization:
    """For each block of each row, the 4-bit scale and zero point that leave the least squared error."""
    blocks = matrix.reshape(len(matrix), -1, block)
    low, high = blocks.min(2, initial=0), blocks.max(2, initial=0)
    levels = DType.U4.limits[1]
    scales, zeros, errors = [], [], []
    for share in _NARROWINGS:
        scale = _in_half_precision((high / levels - low / levels) * np.float32(share))
        zero = np.clip(np.rint(levels / 2 - (low / 2 + high / 2) / scale), 0, levels)
        exact = blocks / scale[..., None] + zero[..., None]
        exact -= np.clip(np.rint(exact), 0, levels)
        scales.append(scale)
        zeros.append(zero)
        errors.append(np.sqrt(np.einsum("rbk,rbk->rb", exact, exact)) * scale)
    best = np.argmin(errors, 0)
    return Quantization(best.choose(scales), best.choose(zeros), 1, block)


def _in_half_precision(scales: Data) -> Data:
    """The scales rounded up to fp16, in which they can be stored, unless some are too large or small."""
    scales = np.where(scales < np.finfo(np.float32).tiny, np.float32(1), scales)
    with np.errstate(over="ignore"):
        nearest = scales.astype(np.float16)
        rounded = np.where(nearest < scales, np.nextafter(nearest, np.float16(np.inf)), nearest)
    return rounded.astype(np.float32) if np.allclose(rounded, scales, rtol=0.25, atol=0) else scales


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
    if _is_input_major(node):
        return 0
    return 1 if node.operator.channels_first else last
