"""ResNet-18."""

from __future__ import annotations

from ynnviz.api.graph.graph import Graph
from ynnviz.api.tensor.tensor import Tensor
from ynnviz.zoo.classifier import Extent, PictureSize, classify, image, scaled
from ynnviz.zoo.weights import Weights, chosen_weights


def resnet18(
    size: PictureSize = 224,
    width: float = 1.0,
    batch: Extent = 1,
    classes: int = 1000,
    *,
    pretrained: bool = False,
) -> Graph:
    """ResNet-18: eight residual blocks. `pretrained` downloads 47 MB, and takes RGB from 0 to 1.

    >>> yv.zoo.resnet18(size=(48, 64), width=0.25).inputs["image"].shape
    (1, 48, 64, 3)
    """
    x, stem = image(size, batch), scaled(64, width)
    weights = chosen_weights(pretrained, "timm/resnet18.a1_in1k", width, classes, even_pads=True)
    x = weights.conv(weights.prepare(x), stem, 7, 2, "stem", ("conv1", "bn1"))
    x = x.relu(name="stem/relu").max_pool(3, 2, padding=1, name="stem/pool")
    for layer, channels in enumerate((64, 128, 256, 512), start=1):
        for block, letter in enumerate("ab"):
            name, key = f"layer{layer}{letter}", f"layer{layer}.{block}"
            x = _residual(x, weights, name, key, scaled(channels, width), 2 if layer > 1 and not block else 1)
    return classify(x, classes, weights, "fc")


def _residual(x: Tensor, weights: Weights, name: str, key: str, channels: int, stride: int) -> Tensor:
    y = weights.conv(x, channels, 3, stride, f"{name}/conv1", (f"{key}.conv1", f"{key}.bn1"))
    y = y.relu(name=f"{name}/relu1")
    y = weights.conv(y, channels, 3, 1, f"{name}/conv2", (f"{key}.conv2", f"{key}.bn2"))
    if stride > 1:
        keys = (f"{key}.downsample.0", f"{key}.downsample.1")
        x = weights.conv(x, channels, 1, stride, f"{name}/shortcut", keys)
    return y.add(x, name=f"{name}/add").relu(name=f"{name}/relu2")
