"""How integers stand for real numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ynncore.ir.types import Data, DType

_parameters: WeakValueDictionary[tuple[Any, ...], Data] = WeakValueDictionary()
"""Living scales and zero points, by content. In blocks they are as large as the weights, and each schedule
of a graph makes them anew."""


def _shared(array: Data) -> tuple[Data, bytes]:
    """The one read-only array with these contents, and their digest."""
    digest = sha256(array.tobytes()).digest()
    array.flags.writeable = False
    return _parameters.setdefault((array.dtype, array.shape, array.strides, digest), array), digest


@dataclass(frozen=True)
class Quantization:
    """real = scale·(q − zero_point).

    Per tensor, `axis` is None and the parameters are scalars. Per channel, they are vectors along
    `axis`. Per block, they have the tensor's rank, with one entry for every `block` cells along `axis`.
    """

    scale: Data = field(compare=False)
    zero_point: Data = field(compare=False)
    axis: int | None = None
    block: int | None = None
    _contents: tuple[Any, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        scale = np.array(self.scale, np.float32)
        zero_point = np.broadcast_to(self.zero_point, scale.shape).astype(np.int32)
        (scale, scale_digest), (zero_point, zero_digest) = _shared(scale), _shared(zero_point)
        contents = (scale.shape, scale_digest, zero_digest)
        vars(self).update(scale=scale, zero_point=zero_point, _contents=contents)

    @staticmethod
    def of_operands(
        scale: Data, zero_point: Data, rank: int, axis: int | None, block: int | None = None
    ) -> Quantization | None:
        """The parameters that an operator reads as tensors, if they are scalars or lie along one axis."""
        if scale.size == 1 and zero_point.size == 1:
            return Quantization(scale.reshape(()), zero_point.reshape(()))
        if axis is None or zero_point.shape not in ((), scale.shape):
            return None
        return Quantization(scale, zero_point, axis % rank, block)

    @property
    def compact_scale(self) -> Data:
        """The scales in fp16, if they are many, one per block, and it holds each exactly."""
        with np.errstate(over="ignore"):
            halved = self.scale.astype(np.float16)
        return halved if self.block is not None and np.array_equal(halved, self.scale) else self.scale

    def broadcast(self, shape: Sequence[int]) -> tuple[Data, Data]:
        """The scale and the zero point, shaped to broadcast against a tensor of this shape."""
        if self.axis is None:
            return self.scale, self.zero_point
        if self.block is not None:
            blocks = np.arange(shape[self.axis]) // self.block
            return self.scale.take(blocks, self.axis), self.zero_point.take(blocks, self.axis)
        later_axes = len(shape) - 1 - self.axis % len(shape)
        lined_up = (-1,) + (1,) * later_axes
        return self.scale.reshape(lined_up), self.zero_point.reshape(lined_up)

    def quantize(self, real: Data, dtype: DType, working: DType = DType.F64) -> Data:
        """Each real number as its nearest level. Ties go to even, and NaN gives the zero point."""
        scale, zero = self.broadcast(real.shape)
        with np.errstate(all="ignore"):
            levels = np.asarray(np.divide(real.astype(working.numpy, copy=False), scale, dtype=working.numpy))
        np.copyto(levels, 0, where=np.isnan(levels))
        np.rint(levels, out=levels)
        levels += zero.astype(working.numpy)
        np.clip(levels, *dtype.limits, out=levels)
        return levels.astype(dtype.arithmetic.numpy).astype(dtype.numpy, copy=False)

    def dequantize(self, levels: Data, working: DType = DType.F64) -> Data:
        """The real numbers that the levels stand for."""
        scale, zero = self.broadcast(levels.shape)
        widened = np.asarray(levels).astype(DType.of(levels.dtype).arithmetic.numpy, copy=False)
        real = widened.astype(working.numpy)
        real -= zero.astype(working.numpy)
        real *= scale
        return real

    def level(self, real: float, dtype: DType) -> int:
        """The level of a bound or a fill, under one scale. It is computed in float32, as in XNNPACK."""
        with np.errstate(over="ignore"):
            level = np.float32(real) / self.scale + self.zero_point.astype(np.float32)
        return int(np.rint(np.clip(np.nan_to_num(float(level)), *dtype.limits)))

    def range(self, dtype: DType) -> tuple[float, float]:
        """The least and the greatest real number that any level stands for."""
        zero = self.zero_point.astype(np.float64)
        least, most = dtype.limits
        return float(((least - zero) * self.scale).min()), float(((most - zero) * self.scale).max())

    def __str__(self) -> str:
        if self.axis is None:
            return f"scale {self.scale.item():.4g}, zero {self.zero_point.item()}"
        return f"per {f'block of {self.block}' if self.block else 'channel'} on axis {self.axis}"
