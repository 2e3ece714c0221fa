"""A network that fits on one screen."""

from __future__ import annotations

from ynnviz.api.graph.graph import Graph
from ynnviz.zoo.classifier import Extent, PictureSize, classify, image, scaled
from ynnviz.zoo.weights import Weights


def small_cnn(size: PictureSize = 32, width: float = 1.0, batch: Extent = 1, classes: int = 10) -> Graph:
    """A strided convolution, two separable ones and a classifier.

    >>> yv.zoo.small_cnn().evaluate(image=np.zeros((1, 32, 32, 3)))["probs"].shape
    (1, 10)
    """
    x = image(size, batch).conv2d(scaled(16, width), 3, stride=2, name="stem").relu(name="stem/relu")
    for number, channels in enumerate((32, 64), start=1):
        x = x.depthwise_conv2d(3, stride=number, name=f"block{number}/depthwise")
        x = x.conv2d(scaled(channels, width), 1, name=f"block{number}/pointwise")
        x = x.relu(name=f"block{number}/relu")
    return classify(x, classes, Weights())
