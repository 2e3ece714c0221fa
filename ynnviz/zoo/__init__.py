"""Well-known networks on seeded weights: real work to draw and profile, with nothing to download.

Each takes `image`, laid out [batch, height, width, 3], and gives `probs`. `size` is one extent or
(height, width), and `width` multiplies the channels. A string for `size` or `batch` is a symbolic size.
"""

from ynnviz.zoo.mobilenet import mobilenet_v2
from ynnviz.zoo.resnet import resnet18
from ynnviz.zoo.small import small_cnn

__all__ = ["mobilenet_v2", "resnet18", "small_cnn"]
