"""Exporting the functions whose formulas in the exporter overflow, cancel or compute something else."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
from onnx.defs import OpSchema
from onnxscript import ir, values
from onnxscript import opset23 as op
from onnxscript.function_libs.torch_lib.ops import core, nn

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Value
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.elementwise import Math
from ynnviz.formats.onnx.call import NodeArguments
from ynnviz.formats.onnx.contrib.table import contributed

_DOMAIN = "ynnviz"
"""Its one operator carries a function that ONNX lacks from the exporter to the importer."""
_LONGEST_AXIS = 1 << 31
_TAIL_START, _TAIL_TERMS = 2.0, 16
"""From here 1 − erf(x) has lost two digits, and this many terms give erfc(x) to seven."""
_MATH = values.Op(
    values.Opset(_DOMAIN, 1),
    "Math",
    OpSchema(
        "Math",
        _DOMAIN,
        1,
        inputs=[
            OpSchema.FormalParameter("operands", "T", param_option=OpSchema.FormalParameterOption.Variadic)
        ],
        outputs=[OpSchema.FormalParameter("result", "T")],
        type_constraints=[("T", [f"tensor({t})" for t in ("float16", "bfloat16", "float", "double")], "")],
        attributes=[OpSchema.Attribute("function", OpSchema.AttrType.STRING, "")],
    ),
)


@contributed("Math", "operands*", domain=_DOMAIN, requires="function", function=str)
def _import_math(call: NodeArguments) -> Value:
    return Math(Op(call.attribute("function")))(*call.inputs)


def _math(function: Op, *operands: Any) -> Any:
    return _MATH(*operands, function=function.value)


def _number(value: float, like: Any) -> Any:
    return op.CastLike(op.Constant(value=ir.tensor(value, dtype=ir.DataType.DOUBLE)), like)


# The exporter reads annotations as ONNX types, so these have none.
def _log1p(x):  # type: ignore[no-untyped-def]
    return _math(Op.LOG1P, x)


def _expm1(x):  # type: ignore[no-untyped-def]
    return _math(Op.EXPM1, x)


def _atan2(y, x):  # type: ignore[no-untyped-def]
    return _math(Op.ATAN2, y, x)


def _log_sigmoid(x):  # type: ignore[no-untyped-def]
    return op.Neg(op.Softplus(op.Neg(x)))


def _logaddexp(a, b):  # type: ignore[no-untyped-def]
    gap = op.Where(op.Equal(a, b), _number(0, a), op.Abs(op.Sub(a, b)))  # Equal infinities differ by NaN.
    return op.Add(op.Max(a, b), op.Softplus(op.Neg(gap)))


def _logaddexp2(a, b):  # type: ignore[no-untyped-def]
    unit = _number(math.log(2), a)
    return op.Div(_logaddexp(op.Mul(a, unit), op.Mul(b, unit)), unit)  # type: ignore[no-untyped-call]


def _logcumsumexp(x, dim: int):  # type: ignore[no-untyped-def]
    """Each round doubles how far back the sums reach, and a free axis gets the rounds of the longest one."""
    if len(x.shape) == 0:
        return op.Identity(x)
    axis = dim % len(x.shape)
    size = x.shape[axis] if isinstance(x.shape[axis], int) else _LONGEST_AXIS
    length = op.Squeeze(op.Shape(x, start=axis, end=axis + 1))
    zero, one = op.Constant(value_int=0), op.Constant(value_int=1)
    places, along_axis = op.Range(zero, length, one), [-1] + [1] * (len(x.shape) - axis - 1)
    sums = op.Identity(x)
    for doublings in range((size - 1).bit_length()):
        earlier = op.Sub(places, op.Constant(value_int=1 << doublings))
        is_first = op.Reshape(op.Less(earlier, zero), op.Constant(value_ints=along_axis))
        earlier_sums = op.Gather(sums, op.Max(earlier, zero), axis=axis)
        sums = op.Where(is_first, sums, _logaddexp(sums, earlier_sums))  # type: ignore[no-untyped-call]
    return sums


def _scaled_tail(x):  # type: ignore[no-untyped-def]
    """exp(x²)·erfc(x) by Laplace's continued fraction, for x from `_TAIL_START` on."""
    fraction = x
    for depth in range(_TAIL_TERMS, 0, -1):
        fraction = op.Add(x, op.Div(_number(depth / 2, x), fraction))
    return op.Div(_number(1 / math.sqrt(math.pi), x), fraction)


def _erfc(x):  # type: ignore[no-untyped-def]
    tail = op.Mul(op.Exp(op.Neg(op.Mul(x, x))), _scaled_tail(x))  # type: ignore[no-untyped-call]
    return op.Where(op.Less(x, _number(_TAIL_START, x)), op.Sub(_number(1, x), op.Erf(x)), tail)


def _erfcx(x):  # type: ignore[no-untyped-def]
    near = op.Mul(op.Exp(op.Mul(x, x)), op.Sub(_number(1, x), op.Erf(x)))
    return op.Where(op.Less(x, _number(_TAIL_START, x)), near, _scaled_tail(x))  # type: ignore[no-untyped-call]


def _hamming_window(  # type: ignore[no-untyped-def]
    length, dtype: int = 1, layout: str = "", device: str = "", pin_memory: bool = False
):
    """ONNX's has the coefficients 25/46 and 21/46, and PyTorch's 0.54 and 0.46."""
    hann = core.aten_hann_window(length, dtype)
    return op.Add(op.Mul(hann, op.CastLike(0.92, hann)), op.CastLike(0.08, hann))


def _scatter_reduce(  # type: ignore[no-untyped-def]
    x, dim: int, index, src, reduce: str, include_self: bool = True
):
    if reduce != "mean":
        return core.aten_scatter_reduce(x, dim, index, src, reduce, include_self)
    total, one = core.aten_scatter_reduce(x, dim, index, src, "sum", include_self), _number(1, x)
    start, ones = op.Expand(_number(int(include_self), x), op.Shape(x)), op.Expand(one, op.Shape(index))
    count = op.Max(op.ScatterElements(start, index, ones, axis=dim, reduction="add"), one)
    return op.Div(op.Sub(total, op.Mod(total, count)) if x.dtype.is_integer() else total, count)


def _average_pool(usual: Any, rank: int) -> Any:
    def translate(  # type: ignore[no-untyped-def]
        x,
        kernel_size: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,) * rank,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ):
        if divisor_override is None:
            return usual(x, kernel_size, stride, padding, ceil_mode, count_include_pad)
        if ceil_mode:
            raise UnsupportedError("divisor_override cannot be combined with ceil_mode.")
        window = math.prod(kernel_size) ** (rank // len(kernel_size))
        return op.Mul(usual(x, kernel_size, stride, padding), _number(window / divisor_override, x))

    return translate


def exact_angles() -> AbstractContextManager[Any]:
    """A complex number's angle takes `_atan2` too. The exporter's table takes no complex function."""
    return mock.patch.object(core, "_atan2", lambda y, x, dtype: _math(Op.ATAN2, y, x), create=True)


_aten = torch.ops.aten
FORMULAS = {
    _aten.log1p.default: _log1p,
    _aten.special_log1p.default: _log1p,
    _aten.expm1.default: _expm1,
    _aten.special_expm1.default: _expm1,
    _aten.atan2.default: _atan2,
    _aten.log_sigmoid.default: _log_sigmoid,
    _aten.logaddexp.default: _logaddexp,
    _aten.logaddexp2.default: _logaddexp2,
    _aten.logcumsumexp.default: _logcumsumexp,
    _aten.erfc.default: _erfc,
    _aten.special_erfc.default: _erfc,
    _aten.special_erfcx.default: _erfcx,
    _aten.hamming_window.default: _hamming_window,
    _aten.scatter_reduce.two: _scatter_reduce,
    _aten.avg_pool2d.default: _average_pool(nn.aten_avg_pool2d, 2),
    _aten.avg_pool3d.default: _average_pool(nn.aten_avg_pool3d, 3),
}
