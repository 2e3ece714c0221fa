"""MobileNetV2."""

from __future__ import annotations

from ynnviz.api.graph.graph import Graph
from ynnviz.api.tensor.tensor import Tensor
from ynnviz.zoo.classifier import Extent, PictureSize, classify, image, scaled
from ynnviz.zoo.weights import Weights, chosen_weights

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
    size: PictureSize = 224,
    width: float = 1.0,
    batch: Extent = 1,
    classes: int = 1000,
    *,
    pretrained: bool = False,
) -> Graph:
    """MobileNetV2: 17 inverted residual blocks. `pretrained` downloads 14 MB, and takes RGB from 0 to 1.

    >>> yv.zoo.mobilenet_v2(size="S", width=0.35, batch="N", classes=10).outputs["probs"].shape
    (N, 10)
    """
    x, channels = image(size, batch), scaled(32, width)
    weights = chosen_weights(pretrained, "timm/mobilenetv2_100.ra_in1k", width, classes)
    x = weights.conv(weights.prepare(x), channels, 3, 2, "stem", ("conv_stem", "bn1")).relu6(
        name="stem/relu6"
    )
    blocks = [
        (f"blocks.{stage}.{repeat}", expansion, scaled(outputs, width), 1 if repeat else stride)
        for stage, (expansion, outputs, count, stride) in enumerate(_STAGES)
        for repeat in range(count)
    ]
    for number, (key, expansion, outputs, stride) in enumerate(blocks, start=1):
        x = _inverted_residual(x, weights, f"block{number}", key, channels * expansion, outputs, stride)
        channels = outputs
    x = weights.conv(x, scaled(1280, max(width, 1)), 1, 1, "head", ("conv_head", "bn2"))
    return classify(x.relu6(name="head/relu6"), classes, weights, "classifier")


def _inverted_residual(
    x: Tensor, weights: Weights, name: str, key: str, hidden: int, outputs: int, stride: int
) -> Tensor:
    y, expands = x, hidden != x.shape[-1]
    layers = ("conv_pw", "conv_dw", "conv_pwl") if expands else ("conv_dw", "conv_pw")
    keys = [(f"{key}.{layer}", f"{key}.bn{number}") for number, layer in enumerate(layers, start=1)]
    if expands:
        y = weights.conv(y, hidden, 1, 1, f"{name}/expand", keys[0]).relu6(name=f"{name}/relu6a")
    y = weights.depthwise(y, stride, f"{name}/depthwise", keys[-2]).relu6(name=f"{name}/relu6b")
    y = weights.conv(y, outputs, 1, 1, f"{name}/project", keys[-1])
    return x.add(y, name=f"{name}/add") if stride == 1 and outputs == x.shape[-1] else y
