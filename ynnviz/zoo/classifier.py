"""The two ends that the image classifiers share, and their channel counts."""

from __future__ import annotations

from numbers import Real
from typing import TypeAlias

from ynncore.errors import ArgumentError
from ynnviz.api.common.arguments import integer
from ynnviz.api.graph.graph import Graph
from ynnviz.api.tensor.tensor import Tensor, input
from ynnviz.zoo.weights import Weights

Extent: TypeAlias = int | str
PictureSize: TypeAlias = Extent | tuple[Extent, Extent]

_WIDEST = 8


def image(size: PictureSize, batch: Extent) -> Tensor:
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ArgumentError(f"size must be one extent or (height, width), not {size!r}.")
    extents = [side if isinstance(side, str) else integer(side, "size", 1) for side in sides]
    return input("image", (batch, *extents, 3))


def classify(features: Tensor, classes: int, weights: Weights, key: str = "") -> Graph:
    logits = weights.dense(features.mean((1, 2), name="pool"), integer(classes, "classes", 1), "logits", key)
    return Graph(probs=logits.softmax(name="softmax"))


def scaled(channels: int, width: float) -> int:
    """channels·width as the nearest multiple of 8, or the next one if that loses over a tenth."""
    if not isinstance(width, Real) or not 0 < float(width) <= _WIDEST:
        raise ArgumentError(f"width multiplies the channels, and must be in (0, {_WIDEST}], not {width!r}.")
    nearest = max(int(channels * width + 4) // 8 * 8, 8)
    return nearest + 8 * (nearest < 0.9 * channels * float(width))
