"""Turning what a converter made into a named node, with its quantization and its fused activation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.node import Node, Value
from ynncore.ops.composing.bundle import as_one_node
from ynncore.ops.pointwise.elementwise import Clamp
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.wrapper import Quantized
from ynnviz.formats.onnx.folding import Folder
from ynnviz.formats.tflite.call import Converter, OperatorArguments

_ACTIVATIONS = {0: Clamp(), 1: Clamp(0.0, math.inf), 2: Clamp(-1.0, 1.0), 3: Clamp(0.0, 6.0)}


def make_node(
    converter: Converter, call: OperatorArguments, names: Sequence[str], folder: Folder
) -> Sequence[Value]:
    """The values that stand for the operator's outputs, which are called `names`."""
    clamp = _ACTIVATIONS.get(code := call.option("FusedActivationFunction"))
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
    if any(other.quantization != first.quantization for other in call.declared):
        raise UnsupportedError("its outputs have different scales.")
    output, dtype = first.quantization, first.dtype
    if output is None:  # an integer result without parameters keeps those of its input
        output = next((x.type.quantization for x in inputs if x.dtype is dtype), None)
    if output is None:
        is_hybrid = isinstance(node.operator, Conv | Matmul) and inputs[0].dtype.is_float
        return Quantized(node.operator, low=clamp.low, high=clamp.high, dynamic=is_hybrid)
    return Quantized(node.operator, output, dtype, clamp.low, clamp.high)
