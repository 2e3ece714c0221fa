"""The tensor methods that quantize, and that run layers in integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import DType
from ynncore.ops.composing.bundle import Bundle, as_one_node
from ynncore.ops.pointwise.elementwise import Clamp
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynncore.ops.quantized.dynamic import DynamicQuantize
from ynncore.ops.quantized.rounding import Lookup, Relabel
from ynncore.ops.quantized.wrapper import Quantized, unwrapped
from ynnviz.api.common.arguments import array, integer, optional_integer, optional_name, reported
from ynnviz.api.tensor.operands import Operand, TensorBase, as_value, authored, real_type
from ynnviz.api.tensor.weights import seed_as


class QuantizedMethods(TensorBase):
    """A quantized tensor holds integers q that stand for scale·(q − zero_point)."""

    __slots__ = ()

    @property
    def quantization(self) -> Quantization | None:
        """The `scale`, `zero_point`, `axis` and `block`, if the tensor is quantized.

        >>> print(yv.input("x", (4,)).quantize(0.5, 3).quantization)
        scale 0.5, zero 3
        """
        return self.value.type.quantization

    @reported
    def quantize(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        dtype: Any = "int8",
        *,
        axis: int | None = None,
        block: int | None = None,
        name: str | None = None,
    ) -> Self:
        """round(x / scale) + zero_point, saturated. A quantized tensor is requantized.

        With `axis`, the parameters have one value per index on it, or one per `block` cells along it.

        >>> q = yv.input("x", (4,)).quantize(0.5, 3)
        >>> yv.Graph(q=q).evaluate(x=[-1, 0.25, 0.75, 100])["q"]
        array([  1,   3,   5, 127], dtype=int8)
        """
        convert = Quantize if self.quantization is None else Requantize
        target = _parameters(scale, zero_point, axis, block)
        return type(self)(authored(convert(target, DType.of(dtype)), [self.value], name)[0])

    @reported
    def dequantize(self, dtype: Any = "float32", *, name: str | None = None) -> Self:
        """The real numbers that a quantized tensor stands for.

        >>> y = yv.input("x", (2,)).quantize(0.5).dequantize()
        >>> yv.Graph(y=y).evaluate(x=[0.3, 1.1])["y"]
        array([0.5, 1. ], dtype=float32)
        """
        return type(self)(authored(Dequantize(DType.of(dtype)), [self.value], name)[0])

    @reported
    def as_quantized(
        self,
        scale: ArrayLike | None,
        zero_point: ArrayLike = 0,
        *,
        axis: int | None = None,
        block: int | None = None,
        name: str | None = None,
    ) -> Self:
        """The same integers, standing for scale·(q − zero_point); with a scale of None, for themselves.

        >>> pixels = yv.input("x", (2,), dtype="uint8").as_quantized(1 / 128, 128)
        >>> yv.Graph(y=pixels.dequantize()).evaluate(x=[0, 192])["y"]
        array([-1. ,  0.5], dtype=float32)
        """
        target = None if scale is None else _parameters(scale, zero_point, axis, block)
        return type(self)(authored(Relabel(target), [self.value], name)[0])

    @reported
    def dynamic_quantize(self, axes: int = 1, *, name: str | None = None) -> tuple[Self, Self, Self]:
        """int8 values, scales and zero points, chosen as the graph runs for each row of the last `axes`.

        >>> q, scale, zero_point = yv.input("x", (1, 3)).dynamic_quantize()
        >>> results = yv.Graph(q=q, scale=scale).evaluate(x=[[-10, 0, 500]])
        >>> results["q"].tolist(), results["scale"].tolist()
        ([[-128, -123, 127]], [[2.0]])
        """
        operator = DynamicQuantize(integer(axes, "axes"))
        levels, scales, zero_points = map(type(self), authored(operator, [self.value], name))
        return levels, scales, zero_points

    @reported
    def lookup(self, table: Operand, *, name: str | None = None) -> Self:
        """Each 8-bit element replaced by its entry among 256, the first being for the type's least value.

        >>> y = yv.input("x", (2,), dtype="int8").lookup(np.arange(256) * 10)
        >>> yv.Graph(y=y).evaluate(x=[-128, 0])["y"].tolist()
        [0, 1280]
        """
        return type(self)(authored(Lookup(), [self.value, as_value(table, "table")], name)[0])

    @reported
    def in_integers(
        self,
        layer: Callable[..., Self],
        *others: Self,
        scale: float | None = None,
        zero_point: int = 0,
        dtype: Any = None,
        name: str | None = None,
    ) -> Self:
        """`layer(self, *others)`, written for floats, as one quantized node.

        A convolution or matrix product accumulates in int32, and a clamp after it is fused. Its float
        weights become int8 per channel; for other kinds, give it `yv.quantize_weights(...)`. A
        float `self` is quantized row by row as the graph runs. With `scale`, the result is quantized,
        by default to the type of `self`. Without, it is float32.

        >>> q = yv.input("x", (1, 8, 8, 3)).quantize(1 / 127)
        >>> q.in_integers(lambda x: x.conv2d(16, 1).relu(), scale=0.02, zero_point=-128).value
        qi8[1,8,8,16]
        >>> w = yv.quantize_weights(np.ones((10, 64)), 4, block=32)
        >>> yv.input("x", ("N", 64)).in_integers(lambda x: x.dense(w)).value
        f32[N,10]
        """
        given = (self, *others)
        if not (callable(layer) and all(isinstance(tensor, TensorBase) for tensor in others)):
            raise ArgumentError("give a function, then the tensors to call it with.")
        stand_ins = {_stand_in(tensor.value, i): tensor.value for i, tensor in enumerate(given)}
        for stand_in, value in stand_ins.items():
            seed_as(stand_in, value, optional_name(name))
        result = layer(*map(type(self), stand_ins))
        if not isinstance(result, TensorBase):
            raise ArgumentError(f"the layer must return one tensor, not {type(result).__name__}.")
        node, clamp = _as_layer(result.value, list(stand_ins))
        inputs = [stand_ins.get(value, value) for value in node.inputs]
        # The builder has already wrapped a layer that reads a quantized tensor from outside.
        inner = unwrapped(node.operator)
        is_product = isinstance(inner, Conv | Matmul)
        source = inputs[0].type.quantization if inputs else None
        if is_product and inputs[1].data is not None and inputs[1].dtype.is_float:
            from ynncore.passes.quantize.weights import WeightQuantizer

            known = Node(inner, (node.inputs[0], *inputs[1:2], *node.inputs[2:]), node.name)
            unit = source.scale.item() if source is not None and source.axis is None else None
            stored = WeightQuantizer(Graph({"layer": known.outputs[0]})).int8(known, unit)
            seed_as(stored[0], inputs[1])
            inputs[1 : 1 + len(stored)] = stored
        output = None if scale is None else _parameters(scale, zero_point)
        usual = DType.I8 if self.quantization is None else self.value.dtype
        stored_as = usual if dtype is None else DType.of(dtype)
        operator = Quantized(inner, output, stored_as, clamp.low, clamp.high, is_product and not source)
        return type(self)(authored(operator, inputs, optional_name(name) or node.name)[0])


def _stand_in(value: Value, position: int) -> Value:
    return Value(TensorType(real_type(value), value.shape), f"operand {position}")


def _as_layer(result: Value, operands: list[Value]) -> tuple[Node, Clamp]:
    """What leads from the operands to the result, as one node and the clamp that follows it."""
    clamp = Clamp()
    if result.producer is not None and isinstance(result.producer.operator, Clamp):
        clamp, (result,) = result.producer.operator, result.producer.inputs
    node = as_one_node("Function", {"": result}, operands, result.producer.name if result.producer else None)
    if isinstance(node.operator, Bundle) and any(
        isinstance(part.operator, Conv | Matmul | Quantized) for part in node.operator.body.nodes
    ):
        steps = ", ".join(part.operator.label for part in node.operator.body.nodes)
        raise ArgumentError(
            f"only a clamp fuses with an integer product, but the layer has {steps}. "
            "Call in_integers once for each step."
        )
    return Node(node.operator, node.inputs, node.name), clamp


def _parameters(
    scale: ArrayLike, zero_point: ArrayLike, axis: int | None = None, block: int | None = None
) -> Quantization:
    scales, zeros = array(scale, "scale"), array(zero_point, "zero_point")
    wide = zeros.astype(np.float64)
    if zeros.shape not in ((), scales.shape) or not np.all((wide == np.rint(wide)) & (abs(wide) < 2**31)):
        raise ArgumentError(f"zero_point must be one whole number, or one per scale, not {zeros}.")
    return Quantization(scales, zeros, optional_integer(axis, "axis"), optional_integer(block, "block"))
