"""Conversions between float32 and the narrow floats, in integer operations."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np

from ynncore.codegen.expand.floats import bits_of, is_nan, pattern
from ynncore.ir import build
from ynncore.ir.expr import Expr
from ynncore.ir.types import DType


class _Format:
    """The layout of a narrow float. Codes are bit patterns without the sign."""

    def __init__(self, dtype: DType) -> None:
        facts = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
        self.carrier = DType.U16 if dtype.bits == 16 else DType.U8
        self.sign = 1 << (dtype.bits - 1)
        self.dropped = 23 - int(facts.nmant)
        """How many of float32's fraction bits there is no room for."""
        self.rebias = (126 + int(facts.minexp)) << 23
        self.least_normal = float(facts.smallest_normal)
        self.quantum = float(facts.smallest_subnormal)
        codes = np.array([self.least_normal, math.inf, math.nan], dtype.numpy).view(self.carrier.numpy)
        # A format with no infinity overflows to NaN.
        self.normal_code, self.overflow_code, self.nan_code = map(int, codes)


def widen(value: Expr) -> Expr:
    layout = _Format(value.dtype)
    bits = build.cast(build.bitcast(value, layout.carrier), DType.I32)
    if not layout.rebias:
        return build.bitcast(bits << layout.dropped, DType.F32)
    code = bits & (layout.sign - 1)
    subnormal = bits_of(build.cast(code, DType.F32) * layout.quantum)
    finite = build.select(code < layout.normal_code, subnormal, (code << layout.dropped) + layout.rebias)
    special = build.const(pattern(math.nan, DType.F32), DType.I32)
    if layout.overflow_code != layout.nan_code:
        special = build.select(code > layout.overflow_code, special, pattern(math.inf, DType.F32))
    magnitude = build.select(code < layout.overflow_code, finite, special)
    return build.bitcast(magnitude | ((bits & layout.sign) << (32 - value.dtype.bits)), DType.F32)


def narrow(value: Expr, dtype: DType) -> Expr:
    """Rounds half to even."""
    layout = _Format(dtype)
    bits = bits_of(abs(value))
    odd = (bits >> layout.dropped) & 1
    code = (bits + ((1 << (layout.dropped - 1)) - 1 - layout.rebias) + odd) >> layout.dropped
    if layout.rebias:
        # Beside this number, float32's own spacing is that of the narrow subnormals.
        anchor = layout.quantum * 2**23
        subnormal = bits_of(abs(value) + anchor) - pattern(anchor, DType.F32)
        code = build.minimum(code, layout.overflow_code)
        code = build.select(abs(value) < layout.least_normal, subnormal, code)
    sign = (bits_of(value) >> (32 - dtype.bits)) & layout.sign
    code = build.select(is_nan(value), layout.nan_code, code) | sign
    return build.bitcast(build.cast(code, layout.carrier), dtype)
