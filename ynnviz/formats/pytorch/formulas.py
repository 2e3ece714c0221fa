"""Exporting the functions whose formulas in the exporter overflow, cancel or take the wrong branch."""

from __future__ import annotations

from typing import Any

import torch
from onnx.defs import OpSchema
from onnxscript import ir, values
from onnxscript import opset23 as op

from ynncore.graph.node import Value
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.elementwise import Math
from ynnviz.formats.onnx.call import NodeArguments
from ynnviz.formats.onnx.contrib.table import contributed

_DOMAIN = "ynnviz"
"""Its one operator carries a function that ONNX lacks from the exporter to the importer."""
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
    zero = op.Constant(value=ir.tensor(0.0, dtype=a.dtype))
    gap = op.Where(op.Equal(a, b), zero, op.Abs(op.Sub(a, b)))  # Equal infinities have no difference.
    return op.Add(op.Max(a, b), op.Softplus(op.Neg(gap)))


_aten = torch.ops.aten
FORMULAS = {
    _aten.log1p.default: _log1p,
    _aten.special_log1p.default: _log1p,
    _aten.expm1.default: _expm1,
    _aten.special_expm1.default: _expm1,
    _aten.atan2.default: _atan2,
    _aten.log_sigmoid.default: _log_sigmoid,
    _aten.logaddexp.default: _logaddexp,
}
