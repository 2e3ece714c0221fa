"""Small networks in either layout, and the published sample pictures."""

import numpy as np
from PIL import Image

import ynnviz as yv
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Dense
from ynncore.ops.statistics.normalization import BatchNorm
from ynncore.ops.statistics.reductions import Mean

add, relu = Math(Op.ADD), Clamp(0)


def graph(**outputs):
    return yv.Graph.of(Graph(outputs))


def named(g, name):
    return next(node for node, own in g.engine.node_names.items() if own == name)


def labels(g):
    return [node.operator.label for node in g.engine.nodes]


def relative_error(actual, expected):
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected.astype(np.float64))


def picture(models, name, size):
    image = Image.open(models / "samples" / name).convert("RGB").resize((size, size), Image.BILINEAR)
    return np.asarray(image, np.float32)[None]


class Layers:
    def __init__(self, channels_first=False, dtype=np.float32):
        self.channels_first, self.dtype = channels_first, dtype
        self.channel = 1 if channels_first else -1
        self.rng = np.random.default_rng(0)

    def ordered(self, first, height, width, channels):
        return (first, channels, height, width) if self.channels_first else (first, height, width, channels)

    def input(self, channels=3, size=12, batch=2):
        return Value(TensorType(DType.of(self.dtype), self.ordered(batch, size, size, channels)), "x")

    def feeds(self, channels=3, size=12, batch=2):
        return {"x": self.rng.normal(size=self.ordered(batch, size, size, channels)).astype(self.dtype)}

    def random(self, *shape, scale=1.0):
        return constant((self.rng.normal(size=shape) * scale).astype(self.dtype))

    def conv(self, x, outputs, cells=1, stride=1, padding=None, groups=1, dilation=1, name=None):
        depth = x.shape[self.channel] // groups
        weights = self.random(*self.ordered(outputs, cells, cells, depth), scale=depth**-0.5 / cells)
        padding = padding or ((cells // 2, cells // 2),) * 2
        conv = Conv((stride, stride), (dilation, dilation), padding, self.channels_first, groups)
        return conv(x, weights, self.random(outputs, scale=0.1), name=name)

    def depthwise(self, x, cells=3, **options):
        return self.conv(x, x.shape[self.channel], cells, groups=x.shape[self.channel], **options)

    def norm(self, x, name=None):
        count = x.shape[self.channel]
        scale, variance = (constant(self.rng.uniform(0.5, 2, count).astype(self.dtype)) for _ in "sv")
        shifts = self.random(count, scale=0.1), self.random(count, scale=0.1)
        return BatchNorm(self.channel)(x, scale, *shifts, variance, name=name)

    def pool(self, x):
        return Mean((2, 3) if self.channels_first else (1, 2))(x, name="pool")

    def stem(self, x, **options):
        return relu(self.conv(x, 6, 3, 2, name="stem", **options), name="stem_relu")

    def mobile(self, x):
        """A stem, an inverted residual block with batch norm, a pool and a dense head."""
        x = self.stem(x)
        y = relu(self.norm(self.conv(x, 20, name="expand"), "norm"), name="expand_relu")
        y = self.conv(relu(self.depthwise(y, name="depthwise")), 6, name="project")
        return Dense()(self.pool(add(x, y, name="sum")), self.random(5, 6), self.random(5), name="head")
