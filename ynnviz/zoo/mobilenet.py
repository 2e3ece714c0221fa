"""MobileNetV2."""

from __future__ import annotations

from ynnviz.builder.graph import Graph
from ynnviz.builder.tensor import Tensor
from ynnviz.zoo.classifier import Extent, PictureSize, classify, image, scaled

# (expansion, channels, blocks, first stride)
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet_v2(
    size: PictureSize = 224, width: float = 1.0, batch: Extent = 1, classes: int = 1000
) -> Graph:
    """MobileNetV2: 17 inverted residual blocks, with batch normalization folded into the convolutions.

    >>> yv.zoo.mobilenet_v2(size="S", width=0.35, batch="N", classes=10).outputs["probs"].shape
    (N, 10)
    """
    channels = scaled(32, width)
    x = image(size, batch).conv2d(channels, 3, stride=2, name="stem").relu6(name="stem/relu6")
    blocks = [
        (expansion, scaled(outputs, width), 1 if repeat else stride)
        for expansion, outputs, count, stride in _STAGES
        for repeat in range(count)
    ]
    for number, (expansion, outputs, stride) in enumerate(blocks, start=1):
        x = _inverted_residual(x, f"block{number}", channels * expansion, outputs, stride)
        channels = outputs
    x = x.conv2d(scaled(1280, max(width, 1)), 1, name="head").relu6(name="head/relu6")
    return classify(x, classes)


def _inverted_residual(x: Tensor, name: str, hidden: int, outputs: int, stride: int) -> Tensor:
    y = x
    if hidden != x.shape[-1]:
        y = y.conv2d(hidden, 1, name=f"{name}/expand").relu6(name=f"{name}/relu6a")
    y = y.depthwise_conv2d(3, stride=stride, name=f"{name}/depthwise").relu6(name=f"{name}/relu6b")
    y = y.conv2d(outputs, 1, name=f"{name}/project")
    return x.add(y, name=f"{name}/add") if stride == 1 and outputs == x.shape[-1] else y
