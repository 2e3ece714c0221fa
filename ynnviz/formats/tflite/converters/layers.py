"""Convolutions, matrix products, pools and resizing."""

from __future__ import annotations

import struct

import numpy as np

from ynncore.errors import FormatError, UnsupportedError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value, constant, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.composing.windows import Padding
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Reshape, Transpose
from ynncore.ops.movement.sources import Iota, size_as
from ynncore.ops.pointwise.activations import Square
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.quantized.parameters import transposed_constant
from ynncore.ops.quantized.wrapper import counts_in
from ynncore.ops.spatial.pooling import AveragePool, MaxPool
from ynncore.ops.spatial.resize import Coordinates, Resize
from ynnviz.formats.folding import MAX_COMPUTED
from ynnviz.formats.tflite.call import OperatorArguments, converts


def _geometry(call: OperatorArguments) -> tuple[tuple[int, ...], tuple[int, ...], Padding]:
    axes = "DHW" if "3D" in call.kind else "HW"
    strides = tuple(call.option(f"Stride{axis}") for axis in axes)
    dilations = tuple(call.option(f"Dilation{axis}Factor", 1) for axis in axes)
    return strides, dilations, "valid" if call.option("Padding") else "same"


def _transposed(call: OperatorArguments, axes: tuple[int, ...]) -> Value:
    """The filter in our layout. A constant one is turned here, so that no node is spent on it."""
    weights = call.raw(1)
    if weights.data is None:
        return call.real(Transpose(axes)(weights, name=f"{call.name}/filter"))
    return call.real(transposed_constant(weights, axes))


def _bias(call: OperatorArguments, position: int = 2, source: int = 0) -> list[Value]:
    """The bias, if there is one. An integer one counts in the accumulator's units, whatever it declares."""
    if not call.from_(position):
        return []
    bias, x, weights = call.raw(position), call.raw(source).type.quantization, call.raw(1).type.quantization
    if bias.data is None or not bias.dtype.is_integer or x is None or weights is None:
        return [call[position]]
    unit = x.scale * weights.scale
    if call.raw(source).dtype is DType.I16:  # these run in float32
        return [call.real(constant((bias.data * unit).astype(np.float32), bias.name))]
    return [call[position] if counts_in(bias, unit) else call.real(constant(bias.data, bias.name))]


def _groups(x: Value, depth: Dim) -> int:
    groups = build.dim(x.shape[-1] // depth)
    return max(groups, 1) if isinstance(groups, int) else 1


@converts("CONV_2D", "CONV_3D")
def convolution(call: OperatorArguments) -> Value:
    weights = call[1] if call.kind == "CONV_2D" else _transposed(call, (4, 0, 1, 2, 3))
    return Conv(*_geometry(call), groups=_groups(call[0], weights.shape[-1]))(call[0], weights, *_bias(call))


@converts("DEPTHWISE_CONV_2D")
def depthwise_convolution(call: OperatorArguments) -> Value:
    return Conv(*_geometry(call), groups=_groups(call[0], 1))(
        call[0], _transposed(call, (3, 1, 2, 0)), *_bias(call)
    )


@converts("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def deconvolution(call: OperatorArguments) -> Value:
    """The output's shape is given, and the padding is that of the convolution which would undo this."""
    x, weights = call[2], call[1] if call.kind == "TRANSPOSE_CONV" else _transposed(call, (3, 0, 1, 2, 4))
    strides, dilations, padding = _geometry(call)
    amounts = []
    for i, size in enumerate(call.sizes(0)[1:-1]):
        span = (weights.shape[1 + i] - 1) * dilations[i] + 1
        before = build.maximum(span - 1 - (size - 1) % strides[i], 0) // 2 if padding == "same" else 0
        after = (x.shape[1 + i] - 1) * strides[i] + span - before - size
        amounts.append((build.dim(before), build.dim(after)))
    return Deconv(strides, dilations, tuple(amounts))(x, weights, *_bias(call, 3, source=2))


@converts("custom:Convolution2DTransposeBias")
def mediapipe_deconvolution(call: OperatorArguments) -> Value:
    """Its options are a C struct of the padding (1 for same, 2 for valid) and two strides."""
    if len(call.custom_options) < 12:
        raise FormatError(f"its options take 12 bytes, not {len(call.custom_options)}.")
    padding, width, height = struct.unpack_from("<3i", call.custom_options)
    return Deconv((height, width), (1, 1), "same" if padding == 1 else "valid")(
        call[0], call[1], *_bias(call)
    )


@converts("FULLY_CONNECTED")
def fully_connected(call: OperatorArguments) -> Value:
    if call.option("WeightsFormat"):
        raise UnsupportedError("its weights are in the shuffled format, which is not supported.")
    x, depth = call[0], call[1].shape[-1]
    if not call.option("KeepNumDims") and x.shape[1:] != (depth,):
        x = call.real(Reshape((-1, depth))(call.raw(0), name=f"{call.name}/flatten"))
    return Dense()(x, call[1], *_bias(call))


@converts("BATCH_MATMUL")
def batch_matmul(call: OperatorArguments) -> Value:
    matmul = Matmul(bool(call.option("AdjX")), bool(call.option("AdjY")))
    return matmul(call[0], call[1])


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def pool(call: OperatorArguments) -> Value:
    window = (call.option("FilterHeight"), call.option("FilterWidth"))
    operator = (MaxPool if call.kind == "MAX_POOL_2D" else AveragePool)(*_geometry(call), window=window)
    return Math(Op.SQRT)(operator(Square()(call[0]))) if call.kind == "L2_POOL_2D" else operator(call[0])


@converts("RESIZE_BILINEAR")
def resize_bilinear(call: OperatorArguments) -> Value:
    return Resize((1, 2), call.sizes(1), coordinates=_coordinates(call, "half_pixel"))(call[0])


@converts("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(call: OperatorArguments) -> Value:
    """LiteRT rounds the samples' places, which decides the ties, where `Resize` is exact."""
    x, sizes, coordinates = call[0], call.sizes(1), _coordinates(call, "tf_half_pixel_for_nn")
    pairs = list(zip(x.shape[1:3], sizes, strict=True))
    if coordinates != "align_corners" and all(any(new == old * 2**k for k in range(6)) for old, new in pairs):
        return Resize((1, 2), sizes, mode="nearest", coordinates=coordinates, rounding="floor")(x)
    for axis, (old, new) in enumerate(pairs, 1):
        if coordinates == "asymmetric" and call.raw(0).dtype in (DType.I8, DType.U8):
            cells = _nearest_cells_of_bytes(old, new)
        else:
            cells = _nearest_cells(old, new, coordinates)
        if isinstance(old, int) and isinstance(new, int) and new <= MAX_COMPUTED:
            cells = constant(evaluate(Graph({"cells": cells}), {})["cells"])
        x = Gather(axis)(x, cells)
    return x


def _nearest_cells_of_bytes(old: Dim, new: Dim) -> Value:
    """LiteRT's kernel for bytes steps in fixed point, with 16 bits of fraction."""
    places = Iota((new,), DType.I64, 0, (old * 2**16 // build.maximum(new, 1) + 1,))()
    return Math(Op.MIN)(Math(Op.FLOORDIV)(places, scalar(2**16, DType.I64)), size_as(old - 1, DType.I64))


def _nearest_cells(old: Dim, new: Dim, coordinates: Coordinates) -> Value:
    if coordinates == "align_corners":
        scale = Math(Op.DIV)(size_as(old - 1, DType.F32), size_as(build.maximum(new - 1, 1), DType.F32))
    else:
        scale = Math(Op.DIV)(size_as(old, DType.F32), size_as(new, DType.F32))
    places = Math(Op.MUL)(
        Iota((new,), DType.F32, 0.5 if coordinates == "tf_half_pixel_for_nn" else 0)(), scale
    )
    if coordinates == "align_corners":
        places = Math(Op.ADD)(converted(places, DType.F64), scalar(0.5, DType.F64))
    return Math(Op.MIN)(converted(places, DType.I32), size_as(old - 1, DType.I32))


def _coordinates(call: OperatorArguments, centred: Coordinates) -> Coordinates:
    if call.option("AlignCorners") and call.option("HalfPixelCenters"):
        raise UnsupportedError("it asks for both aligned corners and half-pixel centres.")
    if call.option("AlignCorners"):
        return "align_corners"
    return centred if call.option("HalfPixelCenters") else "asymmetric"
