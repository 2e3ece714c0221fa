"""`yv.expr`: functions of single elements, and the built-in reducers, for `yv.compute` and `yv.scan`.

>>> x = yv.constant([-1.0, 0.0, 4.0])
>>> yv.compute(3, lambda i: yv.expr.select(x[i] > 0, yv.expr.sqrt(x[i]), -1)).numpy()
array([-1., -1.,  2.], dtype=float32)
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from ynncore.errors import DTypeError
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.pointwise.activations import IsInf, IsNan, Rsqrt, Sign
from ynnviz.api.expr.reducers import all, any, argmax, argmin, max, min, online_softmax, prod, sum, welford
from ynnviz.api.tensor.scalar import Scalar, ScalarLike, apply, promoted, text, unwrap

__all__ = [
    "Scalar",
    "abs",
    "all",
    "any",
    "arctan2",
    "argmax",
    "argmin",
    "cast",
    "cbrt",
    "ceil",
    "clip",
    "copysign",
    "cos",
    "erf",
    "exp",
    "expm1",
    "floor",
    "fmod",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "max",
    "maximum",
    "min",
    "minimum",
    "online_softmax",
    "power",
    "prod",
    "round",
    "rsqrt",
    "select",
    "sigmoid",
    "sign",
    "sin",
    "sqrt",
    "sum",
    "tan",
    "tanh",
    "trunc",
    "welford",
]


def select(condition: ScalarLike, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """`then` where the condition holds, else `otherwise`. Each need be in bounds only where it is chosen."""
    test = unwrap(condition)
    if test.dtype is not DType.BOOL:
        raise DTypeError(
            f"the condition `{text(test)}` is {test.dtype}, not bool. Compare it with something."
        )
    first, second = promoted((then, otherwise))
    return Scalar((build.guard if first.reads or second.reads else build.select)(test, first, second))


def cast(x: ScalarLike, dtype: DTypeLike | DType) -> Scalar:
    """x in another type. Floats truncate and saturate to integers, and integers wrap."""
    target = DType.of(dtype)
    exact = DType.F64 if isinstance(x, float) else None
    return Scalar(unwrap(x, exact)).astype(target)


def _unary(op: Op, meaning: str) -> Callable[[ScalarLike], Scalar]:
    def function(x: ScalarLike) -> Scalar:
        return apply(op, x)

    function.__name__ = function.__qualname__ = op.name.lower()
    function.__doc__ = meaning
    return function


abs = _unary(Op.ABS, "|x|")
floor = _unary(Op.FLOOR, "x rounded down")
ceil = _unary(Op.CEIL, "x rounded up")
round = _unary(Op.ROUND, "x rounded to the nearest integer, with halves to even")
trunc = _unary(Op.TRUNC, "x rounded towards zero")
sqrt = _unary(Op.SQRT, "The square root")
cbrt = _unary(Op.CBRT, "The cube root")
exp = _unary(Op.EXP, "e to the power x")
expm1 = _unary(Op.EXPM1, "exp(x) − 1, accurate near 0")
log = _unary(Op.LOG, "The natural logarithm")
log1p = _unary(Op.LOG1P, "log(1 + x), accurate near 0")
erf = _unary(Op.ERF, "The error function")
sin = _unary(Op.SIN, "The sine")
cos = _unary(Op.COS, "The cosine")
tan = _unary(Op.TAN, "The tangent")
tanh = _unary(Op.TANH, "The hyperbolic tangent")
sigmoid = _unary(Op.SIGMOID, "1 / (1 + exp(−x))")


def rsqrt(x: ScalarLike) -> Scalar:
    """1 / sqrt(x)"""
    return Scalar(Rsqrt().of(*promoted([x], floats=True)))


def minimum(a: ScalarLike, b: ScalarLike) -> Scalar:
    """The smaller value, or NaN if either is."""
    return apply(Op.MIN, a, b)


def maximum(a: ScalarLike, b: ScalarLike) -> Scalar:
    """The larger value, or NaN if either is."""
    return apply(Op.MAX, a, b)


def clip(x: ScalarLike, low: ScalarLike, high: ScalarLike) -> Scalar:
    """x held between low and high. A clipped index repeats the border."""
    return minimum(maximum(x, low), high)


def power(x: ScalarLike, exponent: ScalarLike) -> Scalar:
    """x ** exponent"""
    return apply(Op.POW, x, exponent)


def arctan2(y: ScalarLike, x: ScalarLike) -> Scalar:
    """The angle of the point (x, y)."""
    return apply(Op.ATAN2, y, x)


def copysign(x: ScalarLike, sign: ScalarLike) -> Scalar:
    """|x| with the sign of `sign`."""
    return apply(Op.COPYSIGN, x, sign)


def fmod(x: ScalarLike, divisor: ScalarLike) -> Scalar:
    """The remainder with the sign of x. That of `%` has the sign of the divisor."""
    return apply(Op.REM, x, divisor)


def sign(x: ScalarLike) -> Scalar:
    """−1, 0 or 1, or NaN for NaN."""
    return Scalar(Sign().formula(*promoted([x], numbers=True)))


def isnan(x: ScalarLike) -> Scalar:
    """Whether x is NaN."""
    return Scalar(IsNan().formula(unwrap(x)))


def isinf(x: ScalarLike) -> Scalar:
    """Whether x is infinite."""
    return Scalar(IsInf().formula(unwrap(x)))


def isfinite(x: ScalarLike) -> Scalar:
    """Whether x is neither infinite nor NaN."""
    return apply(Op.LT, abs(x), math.inf)


_SAME_OPERANDS = {
    np.add: Op.ADD,
    np.subtract: Op.SUB,
    np.multiply: Op.MUL,
    np.divide: Op.DIV,
    np.power: Op.POW,
    np.floor_divide: Op.FLOORDIV,
    np.mod: Op.MOD,
    np.fmod: Op.REM,
    np.negative: Op.NEG,
    np.abs: Op.ABS,
    np.minimum: Op.MIN,
    np.maximum: Op.MAX,
    np.arctan2: Op.ATAN2,
    np.copysign: Op.COPYSIGN,
    np.bitwise_and: Op.AND,
    np.bitwise_or: Op.OR,
    np.bitwise_xor: Op.XOR,
    np.invert: Op.NOT,
    np.left_shift: Op.SHL,
    np.right_shift: Op.SHR,
    np.equal: Op.EQ,
    np.not_equal: Op.NE,
    np.less: Op.LT,
    np.less_equal: Op.LE,
    np.floor: Op.FLOOR,
    np.ceil: Op.CEIL,
    np.rint: Op.ROUND,
    np.trunc: Op.TRUNC,
    np.sqrt: Op.SQRT,
    np.cbrt: Op.CBRT,
    np.exp: Op.EXP,
    np.expm1: Op.EXPM1,
    np.log: Op.LOG,
    np.log1p: Op.LOG1P,
    np.sin: Op.SIN,
    np.cos: Op.COS,
    np.tan: Op.TAN,
    np.tanh: Op.TANH,
}
Scalar.functions |= {name: globals()[name] for name in __all__ if name != "Scalar"}
Scalar.ufuncs |= {
    **{ufunc: partial(apply, op) for ufunc, op in _SAME_OPERANDS.items()},
    np.greater: lambda a, b: apply(Op.LT, b, a),
    np.greater_equal: lambda a, b: apply(Op.LE, b, a),
    np.square: lambda x: operator.mul(x, x),
    np.sign: sign,
    np.isnan: isnan,
    np.isinf: isinf,
    np.isfinite: isfinite,
}
