"""Turning what a converter made into a named node, with its quantization and its fused activation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.ir.types import DType
from ynncore.ops.composing.bundle import as_one_node
from ynncore.ops.pointwise.elementwise import Clamp
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.rounding import relabel
from ynncore.ops.quantized.wrapper import Quantized
from ynnviz.formats.folding import Folder
from ynnviz.formats.tflite.call import CLAMPS, Converter, OperatorArguments

_HYBRID = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "EMBEDDING_LOOKUP", "LSTM", "RNN", "SVDF"}
_HYBRID |= {"UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"}
_KEEPING_INTEGERS = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "TILE"}
_KEEPING_INTEGERS |= {"BROADCAST_TO", "REVERSE_V2", "GATHER", "GATHER_ND", "SPLIT", "SPLIT_V", "UNPACK"}
_KEEPING_INTEGERS |= {"PAD", "MIRROR_PAD", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "SELECT", "SELECT_V2"}
_KEEPING_INTEGERS |= {"MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}
_KEEPING_INTEGERS |= {
    "MAXIMUM",
    "MINIMUM",
    "TOPK_V2",
    "SCATTER_ND",
    "DYNAMIC_UPDATE_SLICE",
    "EMBEDDING_LOOKUP",
}


def as_litert_reads(kind: str, stored: Sequence[Value | None], result: TensorType) -> list[Value | None]:
    """The operands with the meaning that LiteRT's kernels give them, where a file declares another."""

    def read(value: Value) -> Value:
        scales = value.type.quantization
        if scales is None:
            return value
        if kind in _HYBRID and result.dtype.is_float and value.dtype is DType.U8 and value.data is not None:
            # Old converters wrote signed, symmetric weights under the only 8-bit type that they had.
            return constant(value.data.view(np.int8), value.name, replace(scales, zero_point=np.zeros(())))
        target = result.quantization
        has_one_scale = scales.axis is None and target is not None and target.axis is None
        if kind in _KEEPING_INTEGERS and has_one_scale and value.dtype is result.dtype:
            # These never look at the scales, so the same integers come to stand for other numbers.
            return relabel(value, target)
        return value

    return [value and read(value) for value in stored]


def make_node(
    converter: Converter, call: OperatorArguments, names: Sequence[str], folder: Folder
) -> Sequence[Value]:
    """The values that stand for the operator's outputs, which are called `names`."""
    code = 0 if converter.states else call.option("FusedActivationFunction")  # a cell uses it inside
    clamp = CLAMPS.get(code)
    if clamp is None:
        raise UnsupportedError(f"fused activation {code} is not supported; only the clamps are.")
    made = converter.convert(call)
    results = [made] if isinstance(made, Value) else made
    if len(results) != len(names):
        raise FormatError(f"it has {len(names)} outputs, but gives {len(results)}.")
    if all(value.data is not None for value in results):
        return [replace(value, name=name) for value, name in zip(results, names, strict=True)]
    boundary = [*call.originals, *call.originals.values()]
    node = as_one_node(call.kind, dict(zip(names, results, strict=True)), boundary, call.name)
    inputs = tuple(call.originals.get(value, value) for value in node.inputs)
    if inputs != node.inputs or (
        not converter.raw and call.declared[0].quantization and results[0].dtype.is_float
    ):
        node = Node(_quantized(node, inputs, call, clamp), inputs, call.name, node.output_names)
    elif clamp != Clamp():
        linear = Node(node.operator, inputs, call.name, [f"{call.name}/before_{clamp.label}"])
        node = Node(clamp, tuple(folder.fold(linear)), f"{call.name}/{clamp.label}", names)
    named = {value.name: value for value in folder.fold(node)}
    for name, declared in zip(names, call.declared, strict=True):
        if named[name].dtype is not declared.dtype:
            raise UnsupportedError(f"its result is declared as {declared.dtype}, but is {named[name].dtype}.")
    return [named[name] for name in names]


def _quantized(node: Node, inputs: Sequence[Value], call: OperatorArguments, clamp: Clamp) -> Quantized:
    first = call.declared[0]
    real = (declared for declared, y in zip(call.declared, node.outputs, strict=True) if y.dtype.is_float)
    if any(other.quantization != first.quantization for other in real):
        raise UnsupportedError("its outputs have different scales.")
    output, dtype = first.quantization, first.dtype
    if output is None:  # an integer result without parameters keeps those of its input
        output = next((x.type.quantization for x in inputs if x.dtype is dtype), None)
    if output is None:
        is_hybrid = isinstance(node.operator, Conv | Matmul) and inputs[0].dtype.is_float
        return Quantized(node.operator, low=clamp.low, high=clamp.high, dynamic=is_hybrid)
    return Quantized(node.operator, output, dtype, clamp.low, clamp.high)
