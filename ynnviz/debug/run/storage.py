"""How a tensor is stored: the real numbers behind its elements, and where its channels lie."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Operator
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import Data, DType
from ynncore.ops.composing.windows import Windowed
from ynncore.ops.movement.layout import Transpose
from ynncore.ops.pointwise.elementwise import Convert
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynncore.ops.quantized.dynamic import DequantizeLinear, QuantizeLinear
from ynncore.ops.quantized.products import IntegerProduct, ScaledProduct
from ynncore.ops.quantized.rounding import Relabel
from ynncore.ops.quantized.wrapper import Quantized

_UNSCALED = Quantization(np.ones(()), np.zeros(()))


def core_operator(node: Node) -> Operator:
    """The operator on real numbers that a node stands for."""
    operator = node.operator
    return operator.operator if isinstance(operator, Quantized | IntegerProduct | ScaledProduct) else operator


def changes_storage(node: Node) -> bool:
    """Whether the node gives the same real numbers, stored in another way."""
    if isinstance(node.operator, Convert):
        return node.operator.dtype.is_float and node.inputs[0].dtype.is_float
    converts = Quantize | Dequantize | Requantize | QuantizeLinear | DequantizeLinear | Relabel
    return isinstance(node.operator, converts)


def operand_parameters(node: Node) -> Quantization | None:
    """The constant scale and zero point that a `quantize_linear` or `dequantize_linear` reads."""
    if not isinstance(node.operator, QuantizeLinear | DequantizeLinear):
        return None
    scale = node.inputs[1].data
    zero = node.inputs[2].data if node.inputs[2:] else np.zeros((), np.int32)
    if scale is None or zero is None or not DType.of(zero.dtype).is_integer:
        return None
    operator = node.operator
    return Quantization.of_operands(scale, zero, node.inputs[0].rank, operator.axis, operator.block)


@dataclass(frozen=True)
class Encoding:
    dtype: DType
    quantization: Quantization | None = None

    @staticmethod
    def of(graph: Graph, value: Value) -> Encoding:
        """Plain integers take the parameters of the QDQ node that writes or reads them."""
        if value.type.quantization is not None or not value.dtype.is_integer:
            return Encoding(value.dtype, value.type.quantization)
        nodes = [node for node in graph.consumers.get(value, ()) if node.inputs[0] is value]
        if value.producer is not None and isinstance(value.producer.operator, QuantizeLinear):
            nodes = [value.producer]
        return Encoding(value.dtype, next(filter(None, map(operand_parameters, nodes)), None))

    def parameters(self, shape: tuple[int, ...]) -> tuple[Data, Data]:
        """The scale and the zero point, shaped to broadcast against the tensor."""
        if self.quantization is None:
            return np.ones(()), np.zeros(())
        return self.quantization.broadcast(shape)

    @property
    def working(self) -> DType:
        """The narrowest of float32 and float64 that tells all of its elements apart."""
        return DType.F32 if self.dtype.bits <= 16 or self.dtype is DType.F32 else DType.F64

    def real(self, data: Data, working: DType = DType.F64) -> Data:
        """The numbers that the elements stand for."""
        if self.quantization is not None:
            return self.quantization.dequantize(np.asarray(data), working)
        with np.errstate(invalid="ignore"):
            widened = np.asarray(data).astype(self.dtype.arithmetic.numpy, copy=False)
            return widened.astype(working.numpy, copy=False)

    def numbers(self, data: Data) -> Data:
        """The same in the working type, which is quicker for large tensors."""
        return self.real(data, self.working)

    def stored(self, real: Data) -> Data:
        """The nearest elements to real numbers."""
        if self.dtype.is_integer:
            working = self.working if real.dtype == np.float32 else DType.F64
            return (self.quantization or _UNSCALED).quantize(real, self.dtype, working)
        with np.errstate(all="ignore"):
            widened = np.asarray(real).astype(self.dtype.arithmetic.numpy, copy=False)
            return widened.astype(self.dtype.numpy, copy=False)

    @property
    def range(self) -> tuple[float, float] | None:
        """The least and the greatest real number that a quantized tensor can hold."""
        if self.quantization is None or not self.quantization.scale.size:
            return None
        return self.quantization.range(self.dtype)

    @property
    def step(self) -> float:
        """The widest gap between a quantized tensor's levels, or 0."""
        return 0 if self.quantization is None else float(self.quantization.scale.max(initial=0))


def narrowest(value: Value) -> Value:
    """The value, or the one of fewer bits that it was only converted from."""
    chain = [value]
    while (node := chain[-1].producer) is not None and changes_storage(node):
        chain.append(node.inputs[0])
    return min(chain, key=lambda link: link.dtype.bits)


def settled(graph: Graph, value: Value) -> Value:
    """The value after the converts that alone follow it, such as a quantize and a dequantize."""
    while (node := only_reader(graph, value)) and changes_storage(node) and node.inputs[0] is value:
        value = node.outputs[0]
    return value


def only_reader(graph: Graph, value: Value) -> Node | None:
    readers = graph.consumers[value]
    return readers[0] if len(readers) == 1 and value not in graph.outputs.values() else None


def channel_axis(graph: Graph, value: Value) -> int:
    """The last axis, unless the nearest convolution or pool has its channels first."""
    pending, seen = [value], {value}
    while pending and value.rank > 2:
        current = pending.pop(0)
        for node in filter(None, (current.producer, *graph.consumers.get(current, ()))):
            operator = core_operator(node)
            if isinstance(operator, Windowed):
                return 1 if operator.channels_first else value.rank - 1
            if not isinstance(operator, Transpose) and len(seen) < 64:
                near = [v for v in (*node.inputs, *node.outputs) if v.rank == value.rank and v not in seen]
                seen.update(near)
                pending += near
    return max(value.rank - 1, 0)
