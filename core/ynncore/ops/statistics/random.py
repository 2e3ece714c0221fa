"""Random numbers, each a hash of a seed and its own position.

No state is carried from one element to the next, so any schedule and any number of threads give the same
numbers. So does every run, since a graph is a function of its inputs.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass

from ynncore.errors import DTypeError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import flat_index, show_shape
from ynncore.ops.common.operands import require_floats

_GOLDEN_STEP = 0x9E3779B97F4A7C15
_MIXERS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_SIGNIFICANT_BITS = {DType.BF16: 8, DType.F16: 11, DType.F32: 24, DType.F64: 53}


def _mixed(state: Expr) -> Expr:
    """The output function of the SplitMix64 generator."""
    for shift, factor in _MIXERS:
        state = (state ^ (state >> shift)) * factor
    return state ^ (state >> 31)


def _uniform(seed: float, position: Expr, dtype: DType) -> Expr:
    """A number in [0, 1) that `dtype` holds exactly, in its arithmetic type."""
    if dtype not in _SIGNIFICANT_BITS:
        raise DTypeError(f"random numbers are float16, bfloat16, float32 or float64, not {dtype}.")
    bits = _SIGNIFICANT_BITS[dtype]
    start = _mixed(build.const(int.from_bytes(struct.pack("<d", seed), "little"), DType.U64))
    word = _mixed(start + build.cast(position + 1, DType.U64) * _GOLDEN_STEP)
    whole = build.cast(word >> (64 - bits), DType.I64 if dtype is DType.F64 else DType.I32)
    return build.cast(whole, dtype.arithmetic) * 2.0**-bits


@dataclass(frozen=True)
class RandomUniform(Primitive):
    """Numbers spread evenly from low up to high, the same at every run"""

    shape: tuple[Dim, ...]
    seed: float
    low: float = 0.0
    high: float = 1.0
    dtype: DType = DType.F32

    def define(self, *inputs: Array) -> Stage:
        def element(*at: Expr) -> Expr:
            return self.low + (self.high - self.low) * _uniform(
                self.seed, flat_index(at, self.shape), self.dtype
            )

        return compute("random_uniform", self.shape, element, self.dtype)


@dataclass(frozen=True)
class RandomNormal(Primitive):
    """Normally distributed numbers, by the Box–Muller transform, the same at every run"""

    shape: tuple[Dim, ...]
    seed: float
    mean: float = 0.0
    deviation: float = 1.0
    dtype: DType = DType.F32

    def define(self, *inputs: Array) -> Stage:
        def element(*at: Expr) -> Expr:
            first = 2 * flat_index(at, self.shape)
            area, turn = (_uniform(self.seed, first + offset, self.dtype.arithmetic) for offset in (0, 1))
            radius = build.apply(Op.SQRT, -2 * build.apply(Op.LOG1P, -area))
            return self.mean + self.deviation * radius * build.apply(Op.COS, 2 * math.pi * turn)

        return compute("random_normal", self.shape, element, self.dtype)


@dataclass(frozen=True)
class Multinomial(Primitive):
    """For each row of x, `count` classes drawn with the probabilities softmax(x), the same at every run"""

    count: int
    seed: float
    dtype: DType = DType.I32

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        require_floats(x.dtype, "the input")
        require(x.rank == 2 and x.shape[1] >= 1, f"{show_shape(x.shape)} must be [batch, 1 or more classes].")
        batch, classes = x.shape
        other = build.axis("k", classes)
        peaks = compute("peak", (batch,), lambda row: build.reduce(Op.MAX, [other], x[row, other]))

        def running_total(row: Expr, column: Expr) -> Expr:
            weight = build.cast(build.apply(Op.EXP, x[row, column] - peaks[row]), DType.F64)
            return build.previous(column, build.const(0, DType.F64)) + weight

        totals = compute("running_total", x.shape, running_total)
        halvings = classes.bit_length() if isinstance(classes, int) else 32

        def bisect(step: Expr, row: Expr, draw: Expr) -> Expr:
            """Finds, bit by bit, how many of the running totals are at most the drawn one."""
            drawn = _uniform(self.seed, row * self.count + draw, DType.F64) * totals[row, classes - 1]
            found = build.previous(step, build.const(0, DType.I64))
            tried = found + (build.const(1, DType.I64) << build.cast(halvings - 1 - step, DType.I64))
            last = build.cast(tried, INDEX) - 1
            is_passed = totals[row, build.clamp(last, 0, classes - 1)] <= drawn
            return build.select((last < classes - 1) & is_passed, tried, found)

        search = compute("bisection", (halvings, batch, self.count), bisect)
        return compute(
            "multinomial", (batch, self.count), lambda *at: search[(halvings - 1, *at)], self.dtype
        )
