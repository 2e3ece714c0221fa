"""What the parts of the `Tensor` class share: its value, and the making of nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ynncore.errors import ArgumentError
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.operator import Operator
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.sources import size_as
from ynncore.ops.quantized.wrapper import Quantized
from ynnviz.api.common import arguments
from ynnviz.api.common.calling_line import calling_site
from ynnviz.api.tensor.ufuncs import call_ufunc


class TensorBase:
    __slots__ = ("_value",)
    __array_ufunc__ = call_ufunc

    def __init__(self, value: Value) -> None:
        if not isinstance(value, Value):
            raise ArgumentError("make a tensor with yv.input or yv.constant.")
        self._value = value

    @property
    def value(self) -> Value:
        """The engine's value behind this tensor."""
        return self._value

    @property
    def shape(self) -> tuple[Dim, ...]:
        """The sizes: integers where they are known, else expressions over the inputs' symbols."""
        return self._value.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type, as NumPy's."""
        return self._value.dtype.numpy

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._value.rank

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return build.product(self.shape)

    @property
    def name(self) -> str | None:
        """The name given to this tensor or to its operator, if any."""
        producer = self._value.producer
        return self._value.name or (producer.name if producer else None)

    def _apply(self, operator: Operator, *others: Value, name: str | None = None) -> Self:
        """The operator on this tensor and `others`."""
        return type(self)(apply(operator, (self._value, *others), name)[0])

    def _rearrange(self, operator: Operator, *others: Value, name: str | None = None) -> Self:
        """As `_apply`, for an operator whose results stay in this tensor's range."""
        return type(self)(apply(operator, (self._value, *others), name, in_range=True)[0])

    def _apply_to_floats(self, operator: Operator, name: str | None = None) -> Self:
        return type(self)(apply(operator, (as_floats(self._value),), name)[0])


Operand: TypeAlias = TensorBase | Expr | ArrayLike


def apply(
    operator: Operator, inputs: Sequence[Value], name: str | None, in_range: bool = False
) -> tuple[Value, ...]:
    """A new node's outputs.

    Quantized inputs stand for real numbers, and give float32. Results that are `in_range` of the first
    input keep its quantization instead.
    """
    if any(x.type.quantization is not None for x in inputs):
        scales = inputs[0].type.quantization
        alike = all(x.type.quantization == scales for x in inputs[1:] if real_type(x).is_float)
        keeps = in_range and alike and scales is not None and scales.axis is None
        operator = Quantized(operator, scales, inputs[0].dtype) if keeps else Quantized(operator)
    outputs = authored(operator, inputs, name)
    for output in outputs:
        arguments.check_shape(output.shape)
    return outputs


def authored(operator: Operator, inputs: Sequence[Value], name: str | None) -> tuple[Value, ...]:
    """The outputs of a new node that remembers the user's line."""
    return Node(operator, tuple(inputs), arguments.optional_name(name), site=calling_site()).outputs


def real_type(x: Value) -> DType:
    """The type of the numbers that a value stands for."""
    return x.dtype if x.type.quantization is None else DType.F32


def float_type(dtype: DType) -> DType:
    """Integers of up to 16 bits become float32 and wider ones float64, so that none is rounded early."""
    return dtype if dtype.is_float else DType.F32 if dtype.bits <= 16 else DType.F64


def as_floats(x: Value) -> Value:
    return x if real_type(x).is_float else converted(x, float_type(x.dtype))


def as_value(given: object, role: str, dtype: DType | None = None, name: str | None = None) -> Value:
    """A tensor's value as it is, or anything else as a constant of `dtype`, by default its own."""
    if isinstance(given, TensorBase):
        return given.value
    if isinstance(given, Expr):
        return size_as(arguments.size(given, role, -arguments.MAX_ELEMENTS), dtype or DType.I64)
    data = arguments.array(given, role)
    if dtype is None:
        dtype = DType.of(data.dtype)
        if dtype is DType.F64 and not isinstance(given, np.ndarray | np.generic):
            dtype = DType.F32
    return constant(arguments.copy_as(data, dtype, role), name)


def unify(operands: Sequence[object], floats: bool = False) -> list[Value]:
    """Operands in one type. Numbers and arrays adopt the tensors' type, and so do bool tensors.

    Integer tensors turn to floats if `floats` is set, or if an operand holds floats. Tensors of two float
    types, or of two integer types, are left for the operator to refuse.
    """
    own = [real_type(x.value) for x in operands if isinstance(x, TensorBase)]
    plain = [
        DType.I64 if isinstance(x, Expr) else DType.of(arguments.array(x, "an operand").dtype)
        for x in operands
        if not isinstance(x, TensorBase)
    ]
    if not own:
        own = [as_value(x, "an operand").dtype for x in operands]
    dtype = max(own, key=lambda dtype: (dtype.is_float, dtype.is_integer))
    if floats or any(other.is_float for other in plain):
        dtype = float_type(dtype)
    elif dtype is DType.BOOL and any(other.is_integer for other in plain):
        dtype = DType.I64

    def adopts(x: Value) -> bool:
        return x.dtype is DType.BOOL or (dtype.is_float and not real_type(x).is_float)

    values = [as_value(x, "an operand", dtype) for x in operands]
    return [converted(x, dtype) if adopts(x) else x for x in values]
