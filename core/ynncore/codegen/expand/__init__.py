"""Branch-free expressions for the operations that a CPU has no instruction for.

The emitter asks `library_function` first, and calls `expand` if that names nothing.
"""

from __future__ import annotations

from collections.abc import Callable

from ynncore.codegen.expand import exponential, narrow, power, rounding, trigonometric
from ynncore.ir.expr import Apply, Cast, Expr, Op
from ynncore.ir.types import DType

_FLOAT32: dict[Op, Callable[..., Expr]] = {
    Op.EXP: exponential.exp,
    Op.EXPM1: exponential.expm1,
    Op.LOG: exponential.log,
    Op.LOG1P: exponential.log1p,
    Op.TANH: exponential.tanh,
    Op.ERF: exponential.erf,
    Op.SIN: trigonometric.sin,
    Op.COS: trigonometric.cos,
    Op.TAN: trigonometric.tan,
    Op.ATAN2: trigonometric.atan2,
    Op.CBRT: power.cbrt,
}
_ANY_TYPE: dict[Op, Callable[..., Expr]] = {
    Op.SIGMOID: exponential.sigmoid,
    Op.POW: power.power,
    Op.ROUND: rounding.nearest,
    Op.FLOOR: rounding.floor,
    Op.CEIL: rounding.ceil,
    Op.TRUNC: rounding.trunc,
    Op.MOD: rounding.mod,
    Op.FLOORDIV: rounding.floordiv,
}


def library_function(expr: Expr) -> str | None:
    """The function of C's math library to call on each lane, where no expansion is worth its cost."""
    match expr:
        case Apply(Op.REM) if expr.dtype.is_float:
            return "fmodf" if expr.dtype is DType.F32 else "fmod"
        case Apply(Op.POW, (_, exponent)) if expr.dtype is DType.F64:
            return None if power.is_simple(exponent) else "pow"
        case Apply(op) if expr.dtype is DType.F64 and op in _FLOAT32:
            return str(op.value)
    return None


def expand(expr: Expr) -> Expr:
    """One node in simpler operations, some of which may need expanding in turn. Its children stay."""
    match expr:
        case Cast(value, DType.F32):
            return narrow.widen(value)
        case Cast(value, dtype):
            return narrow.narrow(value, dtype)
        case Apply(op, operands):
            return (_ANY_TYPE.get(op) or _FLOAT32[op])(*operands)
    raise AssertionError(expr)
