"""Well-known networks: real work to draw and profile.

Each classifier takes `image`, laid out [batch, height, width, 3], and gives `probs`. `size` is one extent
or (height, width), and `width` multiplies the channels. A string for `size` or `batch` is a symbolic size.
Their weights are seeded, with nothing to download, unless `pretrained=True`. `minilm` and `llama` are
always pretrained.
"""

from ynnviz.zoo.hub import imagenet_classes
from ynnviz.zoo.language.model import llama
from ynnviz.zoo.language.text import tokenizer
from ynnviz.zoo.mobilenet import mobilenet_v2
from ynnviz.zoo.resnet import resnet18
from ynnviz.zoo.sentences import minilm, tokenize
from ynnviz.zoo.small import small_cnn

__all__ = [
    "imagenet_classes",
    "llama",
    "minilm",
    "mobilenet_v2",
    "resnet18",
    "small_cnn",
    "tokenize",
    "tokenizer",
]

CLASSIFIERS = ("mobilenet_v2", "resnet18", "small_cnn")
"""The networks that can be built with no download."""
