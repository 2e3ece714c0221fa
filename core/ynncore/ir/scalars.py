"""What each primitive and each cast means, on NumPy arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ynncore.ir.expr import Op
from ynncore.ir.types import Data, DType


def _divide(a: Data, b: Data) -> Any:
    return a / b if a.dtype.kind == "f" else np.floor_divide(a - np.fmod(a, b), b)


def _power(a: Data, b: Data) -> Any:
    if a.dtype.kind != "i":
        return np.power(a, b)
    # A negative power truncates to 0, unless the base is 1 or -1.
    return np.where(b < 0, np.where(abs(a) == 1, np.power(a, b & 1), 0), np.power(a, np.maximum(b, 0)))


def _erf(x: Data) -> Any:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _sigmoid(x: Data) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _popcount(x: Data) -> Any:
    return np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype)


def _leading_zeros(x: Data) -> Any:
    bits = x.view(f"u{x.itemsize}")
    for step in range((8 * x.itemsize).bit_length() - 1):
        bits = bits | (bits >> (1 << step))
    return np.bitwise_count(~bits).astype(x.dtype)


FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: _divide,
    Op.FLOORDIV: np.floor_divide,
    Op.MOD: np.mod,
    Op.REM: np.fmod,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.POW: _power,
    Op.ATAN2: np.arctan2,
    Op.COPYSIGN: np.copysign,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHL: np.left_shift,
    Op.SHR: np.right_shift,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.FMA: lambda a, b, c: a * b + c,
    Op.NOT: np.invert,
    Op.NEG: np.negative,
    Op.ABS: np.abs,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.ROUND: np.rint,
    Op.TRUNC: np.trunc,
    Op.SQRT: np.sqrt,
    Op.CBRT: np.cbrt,
    Op.EXP: np.exp,
    Op.EXPM1: np.expm1,
    Op.LOG: np.log,
    Op.LOG1P: np.log1p,
    Op.ERF: _erf,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.TAN: np.tan,
    Op.TANH: np.tanh,
    Op.SIGMOID: _sigmoid,
    Op.LEADING_ZEROS: _leading_zeros,
    Op.POPCOUNT: _popcount,
}

ON_INTEGERS: dict[Op, Callable[..., Any]] = {
    Op.FLOORDIV: lambda a, b: a // b if b else 0,
    Op.MOD: lambda a, b: a % b if b else 0,
    Op.MIN: min,
    Op.MAX: max,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
}
"""Those that sizes and indices use, on Python's own integers, which are many times quicker one at a time."""


def convert(values: Data, source: DType, target: DType) -> Data:
    """`values` as `target`, as `Cast` describes."""
    values = values.astype(source.arithmetic.numpy, copy=False)
    if source.is_float and target.is_integer:
        low, high = target.limits
        integer = target.arithmetic.numpy.type
        under, over = values <= float(low), values >= float(high + 1)
        inside = np.where(under | over | np.isnan(values), 0, values).astype(integer)
        values = np.where(under, integer(low), np.where(over, integer(high), inside))
    return values.astype(target.arithmetic.numpy, copy=False).astype(target.numpy, copy=False)
