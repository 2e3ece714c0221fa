"""How integers stand for real numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ynncore.ir.types import Data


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
        scale.flags.writeable = zero_point.flags.writeable = False
        contents = (scale.shape, scale.tobytes(), zero_point.tobytes())
        vars(self).update(scale=scale, zero_point=zero_point, _contents=contents)

    def __str__(self) -> str:
        if self.axis is None:
            return f"scale {self.scale.item():.4g}, zero {self.zero_point.item()}"
        return f"per {f'block of {self.block}' if self.block else 'channel'} on axis {self.axis}"
