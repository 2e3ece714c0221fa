"""GGUF's blocks of quantized weights, each decoded by a formula over its bytes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ynncore.errors import DTypeError, UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.stage import Array, Constant, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import flat_index, show_shape
from ynncore.text import quoted

F32, I32 = DType.F32, DType.I32
_NONLINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_TWICE_FP4_LEVELS = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


@dataclass(frozen=True)
class _Fields:
    """Reads the little-endian fields of the block that starts at byte `start` of `data`."""

    data: Array
    start: Expr

    def byte(self, offset: Dim) -> Expr:
        return build.cast(self.data[self.start + offset], I32)

    def signed(self, offset: Dim) -> Expr:
        return build.cast(build.cast(self.byte(offset), DType.I8), I32)

    def half(self, offset: int) -> Expr:
        word = self.byte(offset) | (self.byte(offset + 1) << 8)
        return build.cast(build.bitcast(build.cast(word, DType.U16), DType.F16), F32)

    def single(self, offset: int) -> Expr:
        low, high = (self.byte(first) | (self.byte(first + 1) << 8) for first in (offset, offset + 2))
        return build.bitcast(low | (high << 16), F32)

    def packed(self, offset: Dim, bits: int, run: int, number: Expr) -> Expr:
        """One of the integers of `bits` from `offset`. Each `run` of bytes gives its lowest bits first."""
        per_byte = 8 // bits
        byte = self.byte(offset + number // (run * per_byte) * run + number % run)
        return (byte >> build.cast(number // run % per_byte * bits, I32)) & ((1 << bits) - 1)


def _real(level: Expr) -> Expr:
    return build.cast(level, F32)


def _level(levels: tuple[int, ...], code: Expr) -> Expr:
    return Constant.of("levels", np.array(levels, np.float32))[build.cast(code, INDEX) % len(levels)]


def _small_block(bits: int, has_minimum: bool, block: _Fields, i: Expr) -> Expr:
    """A scale, perhaps a minimum, perhaps each level's fifth bit, and then its low four."""
    offset = 4 if has_minimum else 2
    if bits == 4:
        level = block.packed(offset, 4, 16, i)
    else:
        level = block.packed(offset + 4, 4, 16, i) | (block.packed(offset, 1, 1, i) << 4)
    if has_minimum:
        return block.half(0) * _real(level) + block.half(2)
    return block.half(0) * _real(level - 2 ** (bits - 1))


def _q2_k(block: _Fields, i: Expr) -> Expr:
    pair = block.byte(i // 16)
    scale, minimum = block.half(80) * _real(pair & 15), block.half(82) * _real(pair >> 4)
    return scale * _real(block.packed(16, 2, 32, i)) - minimum


def _q3_k(block: _Fields, i: Expr) -> Expr:
    scale = block.packed(96, 4, 8, i // 16) | (block.packed(104, 2, 4, i // 16) << 4)
    level = block.packed(32, 2, 32, i) | (block.packed(0, 1, 32, i) << 2)
    return block.half(108) * _real(scale - 32) * _real(level - 4)


def _q45_k(bits: int, block: _Fields, i: Expr) -> Expr:
    """Eight groups, each with a scale and a minimum of six bits. The last four have theirs in two pieces."""
    group = i // 32

    def six_bits(offset: int, shift: int) -> Expr:
        own, low = block.byte(offset + group % 4), (block.byte(12 + group % 4) >> shift) & 15
        return _real(build.select(group < 4, own & 63, low | (own >> 6 << 4)))

    if bits == 4:
        level = block.packed(16, 4, 32, i)
    else:
        level = block.packed(48, 4, 32, i) | (block.packed(16, 1, 32, i) << 4)
    return block.half(0) * six_bits(4, 0) * _real(level) - block.half(2) * six_bits(8, 4)


def _q6_k(block: _Fields, i: Expr) -> Expr:
    level = block.packed(0, 4, 64, i) | (block.packed(128, 2, 32, i) << 4)
    return block.half(208) * _real(block.signed(192 + i // 16)) * _real(level - 32)


def _iq4_xs(block: _Fields, i: Expr) -> Expr:
    scale = block.packed(4, 4, 1, i // 32) | (block.packed(2, 2, 1, i // 32) << 4)
    return block.half(0) * _real(scale - 32) * _level(_NONLINEAR_LEVELS, block.packed(8, 4, 16, i))


def _mxfp4(block: _Fields, i: Expr) -> Expr:
    halved_scales = Constant.of("scales", np.ldexp(1.0, np.arange(256) - 128).astype(np.float32))
    scale = halved_scales[build.cast(block.data[block.start], INDEX)]
    return scale * _level(_TWICE_FP4_LEVELS, block.packed(1, 4, 16, i))


class _BlockFormat(NamedTuple):
    elements: int
    size_bytes: int
    element: Callable[[_Fields, Expr], Expr]


FORMATS = {
    "q4_0": _BlockFormat(32, 18, partial(_small_block, 4, False)),
    "q4_1": _BlockFormat(32, 20, partial(_small_block, 4, True)),
    "q5_0": _BlockFormat(32, 22, partial(_small_block, 5, False)),
    "q5_1": _BlockFormat(32, 24, partial(_small_block, 5, True)),
    "q8_0": _BlockFormat(32, 34, lambda block, i: block.half(0) * _real(block.signed(2 + i))),
    "q8_1": _BlockFormat(32, 36, lambda block, i: block.half(0) * _real(block.signed(4 + i))),
    "q2_k": _BlockFormat(256, 84, _q2_k),
    "q3_k": _BlockFormat(256, 110, _q3_k),
    "q4_k": _BlockFormat(256, 144, partial(_q45_k, 4)),
    "q5_k": _BlockFormat(256, 176, partial(_q45_k, 5)),
    "q6_k": _BlockFormat(256, 210, _q6_k),
    "q8_k": _BlockFormat(256, 292, lambda block, i: block.single(0) * _real(block.signed(4 + i))),
    "q1_0": _BlockFormat(128, 18, lambda block, i: block.half(0) * _real(2 * block.packed(2, 1, 1, i) - 1)),
    "q2_0": _BlockFormat(64, 18, lambda block, i: block.half(0) * _real(block.packed(2, 2, 1, i) - 1)),
    "tq2_0": _BlockFormat(256, 66, lambda block, i: block.half(64) * _real(block.packed(0, 2, 32, i) - 1)),
    "iq4_nl": _BlockFormat(
        32, 18, lambda block, i: block.half(0) * _level(_NONLINEAR_LEVELS, block.packed(2, 4, 16, i))
    ),
    "iq4_xs": _BlockFormat(256, 136, _iq4_xs),
    "mxfp4": _BlockFormat(32, 17, _mxfp4),
}


@dataclass(frozen=True)
class DequantizePacked(Primitive):
    """The tensor of `shape` that a vector of bytes holds, in blocks of one of GGUF's formats"""

    format: str
    shape: tuple[int, ...]
    dtype: DType = F32

    def define(self, *inputs: Array) -> Stage:
        (data,) = inputs
        if self.format not in FORMATS:
            raise UnsupportedError(
                f"the format '{self.format}' is not one of {quoted(FORMATS, len(FORMATS))}."
            )
        if data.dtype is not DType.U8 or not self.dtype.is_float:
            raise DTypeError(f"it turns uint8 into floats, not {data.dtype} into {self.dtype}.")
        elements, size_bytes, decode = FORMATS[self.format]
        message = f"the rows of {show_shape(self.shape)} must be whole blocks of {elements}."
        require(bool(self.shape) and self.shape[-1] % elements == 0, message)
        blocks = (*self.shape[:-1], self.shape[-1] // elements)
        wanted = build.product(blocks) * size_bytes
        message = f"{show_shape(self.shape)} takes [{wanted}] bytes, not {show_shape(data.shape)}."
        require(data.rank == 1 and build.equal(data.shape[0], wanted), message)

        def element(*at: Expr) -> Expr:
            number = flat_index((*at[:-1], at[-1] // elements), blocks)
            return decode(_Fields(data, number * size_bytes), at[-1] % elements)

        return compute("dequantize_packed", self.shape, element, self.dtype)
