"""Weights of 2, 4 or 8 bits, packed into bytes, with a scale for each block."""

from __future__ import annotations

import numpy as np

from ynncore.counts import ceil_div
from ynncore.errors import UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op
from ynncore.ir.types import Data, DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.movement.shaping import slice_axis
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.ops.quantized.wrapper import Quantized
from ynnviz.formats.onnx.call import NodeArguments
from ynnviz.formats.onnx.contrib.table import contributed

_SIGNED = {2: DType.I2, 4: DType.I4, 8: DType.I8}
_INT8_ACTIVATIONS = 4
"""The `accuracy_level` at which a product may round its input to 8 bits, block by block."""

_FP4 = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
_NF4 = [-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0]
_NF4 += [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
_CODE_BOOKS = {0: np.concatenate([_FP4, -_FP4]), 1: np.array(_NF4)}
"""What each four bits stand for in the two formats of bitsandbytes."""


def _bits(call: NodeArguments) -> int:
    if (bits := call.attribute("bits")) not in _SIGNED:
        raise UnsupportedError(f"weights of {bits} bits are not supported, only those of 2, 4 and 8.")
    return int(bits)


def _unpacked(packed: Data, bits: int) -> Data:
    """The bytes of the last axis as the numbers that they hold, lowest bits first."""
    numbers = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8((1 << bits) - 1)
    return numbers.reshape(*packed.shape[:-1], -1)


def _weights(
    name: str | None, levels: Data, scales: Data, zeros: Data, bits: int, axis: int, block: int
) -> Value:
    """Unsigned levels as a quantized constant of the signed type, whose scales are all positive.

    A block with a negative scale has its levels and its zero point mirrored, and one with none is all zeros.
    """
    scales, middle = scales.astype(np.float32), 1 << (bits - 1)
    blocks = np.arange(levels.shape[axis]) // block
    is_negative, is_flat = scales < 0, np.abs(scales) < np.finfo(np.float32).tiny
    signed, zeros = (levels - np.uint8(middle)).view(np.int8), zeros.astype(np.int32) - middle
    signed, zeros = (
        np.where(is_negative.take(blocks, axis), ~signed, signed),
        np.where(is_negative, ~zeros, zeros),
    )
    signed, zeros = np.where(is_flat.take(blocks, axis), np.int8(0), signed), np.where(is_flat, 0, zeros)
    quantization = Quantization(np.where(is_flat, 1, np.abs(scales)), zeros, axis, block)
    return constant(signed.astype(_SIGNED[bits].numpy), name, quantization)


@contributed(
    "MatMulNBits",
    "A B scales zero_points? g_idx? bias?",
    requires="K N block_size",
    K=int,
    N=int,
    block_size=int,
    bits=4,
    accuracy_level=0,
    weight_prepacked=0,
)
def matmul_n_bits(call: NodeArguments) -> Value:
    depth, columns, block = map(call.attribute, ("K", "N", "block_size"))
    x, bits, biases = call.x, _bits(call), list(filter(None, [call.operand("bias")]))
    if call.attribute("weight_prepacked"):
        raise UnsupportedError("its weights are packed for a GPU. Quantize the model for the CPU.")
    count, name = ceil_div(depth, block), call.required("B").name
    levels = _unpacked(call.array("B").reshape(columns, count * block * bits // 8), bits)[:, :depth]
    scales, zeros = (
        call.array("scales").reshape(columns, count),
        np.full((columns, count), 1 << (bits - 1)),
    )
    if call.operand("zero_points") is not None:
        zeros = call.array("zero_points").reshape(columns, -1)
        zeros = _unpacked(zeros, bits)[:, :count] if zeros.dtype == np.uint8 else zeros
    groups = np.arange(depth) // block
    is_reordered = call.operand("g_idx") is not None and not np.array_equal(call.array("g_idx"), groups)
    if is_reordered or zeros.dtype.kind == "f":
        # No quantized type has such blocks or zero points, so the weights are worked out as floats.
        chosen = call.required("g_idx") if is_reordered else constant(groups)
        parameters = (Gather(1)(constant(each.astype(np.float32)), chosen) for each in (scales, zeros))
        real = DequantizeLinear(x.dtype, axis=None)(converted(constant(levels, name), DType.F32), *parameters)
        return Dense()(x, real, *biases)
    weights = _weights(name, levels, scales, zeros, bits, 1, block)
    rounds = call.attribute("accuracy_level") == _INT8_ACTIVATIONS and depth % block == 0
    operator = Quantized(Dense(), dynamic=True, block=block) if rounds else Quantized(Dense())
    return converted(operator(converted(x, DType.F32), weights, *biases), x.dtype)


@contributed(
    "GatherBlockQuantized",
    "data indices scales zero_points?",
    bits=4,
    block_size=128,
    gather_axis=0,
    quantize_axis=1,
)
def gather_blocks(call: NodeArguments) -> Value:
    table, indices, scales = call.inputs[:3]
    if not table.dtype.is_integer:
        raise UnsupportedError(f"a table of {table.dtype} is not supported, only one of integers.")
    axis, block = normalize_axis(call.attribute("quantize_axis"), table.rank), call.attribute("block_size")
    is_packed = table.dtype is DType.U8
    bits = _bits(call) if is_packed else table.dtype.bits
    middle = 1 << (bits - 1)

    def unsigned(numbers: Data) -> Data:
        if is_packed:
            return _unpacked(numbers, bits)
        return (numbers + middle).astype(np.uint8) if table.dtype.is_signed else numbers

    factors = call.array("scales")
    if call.operand("zero_points") is None:
        zeros = np.full(factors.shape, middle if is_packed or table.dtype.is_signed else 0)
    else:
        zeros = unsigned(call.array("zero_points"))[..., : factors.shape[-1]]
    weights = _weights(table.name, unsigned(call.array("data")), factors, zeros, bits, axis, block)
    return converted(Quantized(Gather(call.attribute("gather_axis")))(weights, indices), scales.dtype)


@contributed(
    "MatMulBnb4",
    "A B absmax",
    requires="K N block_size quant_type",
    K=int,
    N=int,
    block_size=int,
    quant_type=int,
    transB=1,
    training_mode=0,
)
def matmul_code_book(call: NodeArguments) -> Value:
    """Blocks run through the flattened weights, and a byte has its first code in the upper bits."""
    depth, columns, block, kind = map(call.attribute, ("K", "N", "block_size", "quant_type"))
    require(kind in _CODE_BOOKS and block > 0, f"quant_type {kind} or block_size {block} is out of range.")
    x, _, peaks = call.inputs
    codes = _unpacked(call.array("B").reshape(-1, 1), 4)[:, ::-1].ravel()
    blocks = np.pad(codes, (0, -codes.size % block)).reshape(-1, block)
    units = Gather()(constant(_CODE_BOOKS[kind].astype(x.dtype.numpy)), constant(blocks))
    flat = Reshape((-1,))(Math(Op.MUL)(units, Reshape((-1, 1))(peaks)))
    weights = Reshape((columns, depth))(slice_axis(flat, 0, 0, columns * depth))
    return (Dense() if call.attribute("transB") else Matmul())(x, weights)
