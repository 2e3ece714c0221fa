"""ResNet-18."""

from __future__ import annotations

from ynnviz.builder.graph import Graph
from ynnviz.builder.tensor import Tensor
from ynnviz.zoo.classifier import Extent, PictureSize, classify, image, scaled


def resnet18(size: PictureSize = 224, width: float = 1.0, batch: Extent = 1, classes: int = 1000) -> Graph:
    """ResNet-18: eight residual blocks, with batch normalization folded into the convolutions.

    >>> yv.zoo.resnet18(size=(48, 64), width=0.25).inputs["image"].shape
    (1, 48, 64, 3)
    """
    x = image(size, batch).conv2d(scaled(64, width), 7, stride=2, padding=3, name="stem")
    x = x.relu(name="stem/relu").max_pool(3, 2, padding=1, name="stem/pool")
    for layer, channels in enumerate((64, 128, 256, 512), start=1):
        x = _residual(x, f"layer{layer}a", scaled(channels, width), stride=1 if layer == 1 else 2)
        x = _residual(x, f"layer{layer}b", scaled(channels, width), stride=1)
    return classify(x, classes)


def _residual(x: Tensor, name: str, channels: int, stride: int) -> Tensor:
    y = x.conv2d(channels, 3, stride=stride, padding=1, name=f"{name}/conv1").relu(name=f"{name}/relu1")
    y = y.conv2d(channels, 3, padding=1, name=f"{name}/conv2")
    shortcut = x if stride == 1 else x.conv2d(channels, 1, stride=stride, padding=0, name=f"{name}/shortcut")
    return y.add(shortcut, name=f"{name}/add").relu(name=f"{name}/relu2")
