"""The tensor methods that quantize, and that run layers in integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ynncore.errors import ArgumentError, DTypeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import DType
from ynncore.ops.bundle import Bundle, as_one_node
from ynncore.ops.convolution import Conv
from ynncore.ops.elementwise import Clamp
from ynncore.ops.linear import Matmul
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynncore.ops.quantized.dynamic import DynamicQuantize
from ynncore.ops.quantized.parameters import quantize_constant
from ynncore.ops.quantized.rounding import Lookup, Relabel
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.quantize_weights import Weights

if TYPE_CHECKING:
    from ynnviz.builder.tensor import Tensor

_WEIGHT_TYPES = {8: (DType.U8, DType.I8), 4: (DType.U4, DType.I4), 2: (DType.U2, DType.I2)}


def quantize_weights(
    weights: ArrayLike,
    bits: int = 8,
    *,
    axis: int | None = None,
    block: int | None = None,
    symmetric: bool = True,
    name: str | None = None,
) -> Tensor:
    """Real weights as a constant of 8-, 4- or 2-bit integers, for `Tensor.in_integers`.

    There is one scale per index on `axis`, by default the first, which holds a layer's outputs. With
    `block`, there is one per `block` cells along `axis`, by default the last, which holds its inputs.
    Symmetric weights are signed. Others are unsigned, with zero points, which suits 2 bits better.

    >>> w = yv.quantize_weights(np.ones((10, 64)), 4, block=32)
    >>> w.quantization.scale.shape
    (10, 2)
    """
    from ynnviz.builder.tensor import Tensor

    if bits not in _WEIGHT_TYPES:
        raise ArgumentError(f"quantize_weights: bits must be 8, 4 or 2, not {bits!r}.")
    data = _numbers("quantize_weights", "weights", weights)
    axis = _whole("quantize_weights", "axis", -(block is not None) if axis is None else axis)
    block = _whole("quantize_weights", "block", block)
    return Tensor(quantize_constant(data, _WEIGHT_TYPES[bits][bool(symmetric)], axis, block, symmetric, name))


class QuantizedMethods:
    """A quantized tensor holds integers q that stand for scale·(q − zero_point)."""

    value: Value

    if TYPE_CHECKING:

        def __init__(self, value: Value) -> None: ...

    @property
    def quantization(self) -> Quantization | None:
        """The `scale`, `zero_point`, `axis` and `block`, if the tensor is quantized.

        >>> print(yv.input("x", (4,)).quantize(0.5, 3).quantization)
        scale 0.5, zero 3
        """
        return self.value.type.quantization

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
        target = _parameters("quantize", scale, zero_point, axis, block)
        return type(self)(convert(target, DType.of(dtype))(self.value, name=name))

    def dequantize(self, dtype: Any = "float32", *, name: str | None = None) -> Self:
        """The real numbers that a quantized tensor stands for.

        >>> y = yv.input("x", (2,)).quantize(0.5).dequantize()
        >>> yv.Graph(y=y).evaluate(x=[0.3, 1.1])["y"]
        array([0.5, 1. ], dtype=float32)
        """
        return type(self)(Dequantize(DType.of(dtype))(self.value, name=name))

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
        target = None if scale is None else _parameters("as_quantized", scale, zero_point, axis, block)
        return type(self)(Relabel(target)(self.value, name=name))

    def dynamic_quantize(self, axes: int = 1, *, name: str | None = None) -> tuple[Self, Self, Self]:
        """int8 values, scales and zero points, chosen as the graph runs for each row of the last `axes`.

        >>> q, scale, zero_point = yv.input("x", (1, 3)).dynamic_quantize()
        >>> results = yv.Graph(q=q, scale=scale).evaluate(x=[[-10, 0, 500]])
        >>> results["q"].tolist(), results["scale"].tolist()
        ([[-128, -123, 127]], [[2.0]])
        """
        operator = DynamicQuantize(_whole("dynamic_quantize", "axes", axes) or 0)
        levels, scales, zero_points = map(type(self), Node(operator, (self.value,), name).outputs)
        return levels, scales, zero_points

    def lookup(self, table: ArrayLike, *, name: str | None = None) -> Self:
        """Each 8-bit element replaced by its entry among 256, the first being for the type's least value.

        >>> y = yv.input("x", (2,), dtype="int8").lookup(np.arange(256) * 10)
        >>> yv.Graph(y=y).evaluate(x=[-128, 0])["y"].tolist()
        [0, 1280]
        """
        return type(self)(Lookup()(self.value, constant(_numbers("lookup", "table", table)), name=name))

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
        weights become int8 per channel; for others, pass `yv.quantize_weights(...)` among `others`. A
        float `self` is quantized row by row as the graph runs. With `scale`, the result is quantized,
        by default to the type of `self`. Without, it is float32.

        >>> q = yv.input("x", (1, 8, 8, 3)).quantize(1 / 127)
        >>> q.in_integers(lambda x: x.conv2d(16, 1).relu(), scale=0.02, zero_point=-128).value
        qi8[1,8,8,16]
        >>> w = yv.quantize_weights(np.ones((10, 64)), 4, block=32)
        >>> yv.input("x", ("N", 64)).in_integers(lambda x, w: x.dense(w), w).value
        f32[N,10]
        """
        given = (self, *others)
        if not (callable(layer) and all(isinstance(tensor, QuantizedMethods) for tensor in others)):
            raise ArgumentError("in_integers takes a function, then the tensors to call it with.")
        stand_ins = {_stand_in(tensor.value, i): tensor.value for i, tensor in enumerate(given)}
        result = layer(*map(type(self), stand_ins))
        if not isinstance(result, QuantizedMethods):
            raise ArgumentError(
                f"in_integers: the layer must return one tensor, not {type(result).__name__}."
            )
        node, clamp = _as_layer(result.value, list(stand_ins))
        inputs = [stand_ins.get(value, value) for value in node.inputs]
        is_product = isinstance(node.operator, Conv | Matmul)
        source = inputs[0].type.quantization if inputs else None
        if is_product and inputs[1].data is not None and inputs[1].dtype.is_float:
            known = Node(node.operator, (node.inputs[0], *inputs[1:2], *node.inputs[2:]), node.name)
            unit = source.scale.item() if source is not None and source.axis is None else None
            stored = Weights(Graph({"layer": known.outputs[0]})).int8(known, unit)
            inputs[1 : 1 + len(stored)] = stored
        output = None if scale is None else _parameters("in_integers", scale, zero_point, None, None)
        usual = DType.I8 if self.quantization is None else self.value.dtype
        stored_as = usual if dtype is None else DType.of(dtype)
        operator = Quantized(
            node.operator, output, stored_as, clamp.low, clamp.high, is_product and not source
        )
        return type(self)(operator(*inputs, name=name or node.name))


def _stand_in(value: Value, position: int) -> Value:
    dtype = value.dtype if value.type.quantization is None else DType.F32
    return Value(TensorType(dtype, value.shape), f"operand {position}")


def _as_layer(result: Value, operands: list[Value]) -> tuple[Node, Clamp]:
    """What leads from the operands to the result, as one node and the clamp that follows it."""
    clamp = Clamp()
    if result.producer is not None and isinstance(result.producer.operator, Clamp):
        clamp, (result,) = result.producer.operator, result.producer.inputs
    node = as_one_node("Function", {"": result}, operands, result.producer and result.producer.name)
    if isinstance(node.operator, Bundle) and any(
        isinstance(s, Conv | Matmul) for s, _ in node.operator.steps
    ):
        steps = ", ".join(step.label for step, _ in node.operator.steps)
        raise ArgumentError(
            f"in_integers: only a clamp fuses with an integer product, but the layer has {steps}. "
            "Call in_integers once for each step."
        )
    return Node(node.operator, node.inputs, node.name), clamp


def _numbers(method: str, role: str, given: ArrayLike) -> Any:
    """A copy, so that the graph never shares the user's memory."""
    try:
        array = np.array(given)
        return array.astype(DType.of(array.dtype).numpy, copy=False)
    except (ValueError, TypeError):
        raise DTypeError(f"{method}: {role} must be an array of numbers, not {given!r:.60}.") from None


def _whole(method: str, role: str, given: Any) -> int | None:
    if given is not None and not isinstance(given, int | np.integer):
        raise ArgumentError(f"{method}: {role} must be a whole number, not {given!r}.")
    return None if given is None else int(given)


def _parameters(
    method: str, scale: ArrayLike, zero_point: ArrayLike, axis: int | None, block: int | None
) -> Quantization:
    scales, zeros = _numbers(method, "scale", scale), _numbers(method, "zero_point", zero_point)
    wide = zeros.astype(np.float64)
    if zeros.shape not in ((), scales.shape) or not np.all((wide == np.rint(wide)) & (abs(wide) < 2**31)):
        raise ArgumentError(f"{method}: zero_point must be one whole number, or one per scale, not {zeros}.")
    return Quantization(scales, zeros, _whole(method, "axis", axis), _whole(method, "block", block))
