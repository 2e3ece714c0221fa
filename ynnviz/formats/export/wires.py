"""ONNX nodes as values: each wire is one tensor, with the operator that makes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import helper

from ynncore.errors import UnsupportedError
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ir.types import Data, DType
from ynnviz.formats.onnx.versions import TWO_BIT_TYPES, upgrade_for_type

INPUT, CONSTANT, SYMBOL, NAMED = "input", "constant", "symbol", "named"
"""The kinds of wire that are not operators. A named wire gives its name to its only input."""
RESULT = "result"
"""The kind of wire that picks the output at its `position` from its only input, an operator with several."""

_MOVES = ("Expand", "Gather", "Reshape", "Slice", "Transpose")
_SHORT = {DType.I16: DType.I32, DType.U16: DType.I32}
_WORDS = _SHORT | {DType.I8: DType.I32, DType.U8: DType.I32, DType.U32: DType.I64, DType.U64: DType.I64}
_TRUTHS = {DType.BOOL: DType.U8}
_CARRIERS = {
    "Where": _SHORT | {DType.U32: DType.I64, DType.U64: DType.I64},
    **dict.fromkeys(("Less", "LessOrEqual"), _TRUTHS),
    **dict.fromkeys(("Min", "Max", "Clip", "Pad"), _SHORT | _TRUTHS),
    **dict.fromkeys(("ReduceSum", "ReduceProd", "CumSum", "CumProd", "MatMul"), _WORDS),
    **dict.fromkeys(
        ("ReduceMin", "ReduceMax", "ArgMin", "ArgMax"), _SHORT | _TRUTHS | {DType.U32: DType.I64}
    ),
}
"""Types that an operator lacks, in ONNX or in ONNX Runtime, and the types that stand in for them."""


@dataclass(frozen=True, eq=False, repr=False)
class Wire:
    kind: str
    dtype: DType
    shape: tuple[Dim, ...]
    inputs: tuple[Wire | None, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    data: Data | None = None
    is_exact: bool = False
    """Whether this cast only undoes a widening, so that its operand holds the same numbers."""
    result_count: int = 0
    """For an operator that is read through `RESULT` wires, how many outputs it has."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def operands(self) -> list[Wire]:
        """The inputs that are not omitted."""
        return [wire for wire in self.inputs if wire is not None]


def stored(dtype: DType) -> DType:
    return DType.I64 if dtype is DType.INDEX else dtype


def type_code(dtype: DType) -> int:
    if dtype.bits == 2 and (advice := upgrade_for_type(TWO_BIT_TYPES[0])):
        raise UnsupportedError(f"the installed onnx lacks the element type {dtype.numpy}.{advice}")
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


def constant(numbers: ArrayLike, dtype: DType = DType.I64, name: str | None = None) -> Wire:
    with np.errstate(over="ignore"):
        data = np.asarray(numbers, dtype.numpy)
    return Wire(CONSTANT, stored(dtype), data.shape, name=name, data=data)


def cast(x: Wire, dtype: DType) -> Wire:
    """ONNX's own conversion, which leaves floats outside an integer's range undefined."""
    dtype = stored(dtype)
    if x.dtype is dtype:
        return x
    if x.kind == "Cast" and x.operands[0].dtype is dtype and (x.is_exact or x.dtype is dtype.arithmetic):
        return x.operands[0]
    options = {"saturate": 0} if dtype in (DType.F8E4M3, DType.F8E5M2) else {}
    return Wire("Cast", dtype, x.shape, (x,), {"to": type_code(dtype), **options})


def apply(
    kind: str, *inputs: Wire | None, shape: Sequence[Dim], dtype: DType | None = None, **attributes: Any
) -> Wire:
    """One operator, between casts if it lacks the type. The result has its data's type by default."""
    data = inputs[1] if kind == "Where" else inputs[0]
    assert data is not None
    carrier = data.dtype if data.dtype is DType.F16 else data.dtype.arithmetic
    carrier = _CARRIERS.get(kind, {}).get(carrier, carrier)
    carried = tuple(cast(x, carrier) if x is not None and x.dtype is data.dtype else x for x in inputs)
    result = Wire(kind, dtype or carrier, tuple(map(build.dim, shape)), carried, attributes)
    narrowed = cast(result, dtype or data.dtype)
    return replace(narrowed, is_exact=True) if kind in _MOVES and narrowed is not result else narrowed


def apply_for_results(
    kind: str, inputs: Sequence[Wire | None], types: Sequence[tuple[DType, Sequence[Dim]]], **attributes: Any
) -> list[Wire]:
    """The outputs of an operator that has several, given the type and the shape of each."""
    node = Wire(kind, types[0][0], tuple(types[0][1]), tuple(inputs), attributes, result_count=len(types))
    return [
        Wire(RESULT, stored(dtype), tuple(map(build.dim, shape)), (node,), {"position": position})
        for position, (dtype, shape) in enumerate(types)
    ]


def elementwise(kind: str, *inputs: Wire, dtype: DType | None = None, **attributes: Any) -> Wire:
    """An operator that broadcasts. A transpose of all its inputs moves after it, where it may cancel."""
    tensors = [x for x in inputs if x.rank]
    if tensors and all(x.kind == "Transpose" and x.attributes == tensors[0].attributes for x in tensors):
        inner = (x.operands[0] if x.rank else x for x in inputs)
        return transpose(elementwise(kind, *inner, dtype=dtype, **attributes), tensors[0].attributes["perm"])
    rank = max(x.rank for x in inputs)
    columns = zip(*(right_aligned(x, rank) for x in inputs), strict=True)
    shape = [next((size for size in column if size != 1), 1) for column in columns]
    return apply(kind, *inputs, shape=shape, dtype=dtype, **attributes)


def right_aligned(x: Wire, rank: int) -> tuple[Dim, ...]:
    """x's shape as broadcasting sees it."""
    return (1,) * (rank - x.rank) + x.shape


def transpose(x: Wire, axes: Sequence[int]) -> Wire:
    if list(axes) == sorted(axes):
        return x
    if x.kind == "Transpose":
        return transpose(x.operands[0], [x.attributes["perm"][axis] for axis in axes])
    shape = tuple(x.shape[axis] for axis in axes)
    if x.data is not None:
        return replace(x, shape=shape, data=x.data.transpose(axes))
    if x.kind == "DequantizeLinear" and x.operands[0].data is not None:
        # Runtimes find quantized weights only where the dequantize feeds the layer itself.
        moved = tuple(transpose(part, axes) if part.rank == x.rank else part for part in x.operands)
        axis = {"axis": list(axes).index(x.attributes["axis"] % x.rank)} if "axis" in x.attributes else {}
        return replace(x, shape=shape, inputs=moved, attributes={**x.attributes, **axis})
    return apply("Transpose", x, shape=shape, perm=tuple(axes))
