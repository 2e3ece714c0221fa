"""Planting faults. Each planter gives the reference, the faulty graph and the tensor that is to blame."""

from dataclasses import dataclass, replace

import numpy as np

import ynnviz as yv
from ynncore.evaluate.graphs import evaluate_values
from ynncore.graph.node import constant
from ynncore.graph.quantization import Quantization
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.rounding import Relabel
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.rebuild import Rebuilder
from ynncore.passes.stored_weights import contents


@dataclass
class Model:
    graph: yv.Graph
    samples: list

    def __post_init__(self):
        self.int8 = self.graph.quantize(self.samples)
        self.values = dict(evaluate_values(self.graph.engine, self.samples[0]))

    def layer(self, random, kinds=Conv | Matmul):
        return pick(random, [node for node in self.graph.engine.nodes if isinstance(node.operator, kinds)])

    def int8_layer(self, random):
        layers = [node for node in self.int8.engine.nodes if isinstance(node.operator, Quantized)]
        layers = [node for node in layers if isinstance(node.operator.operator, Conv | Matmul)]
        return pick(random, [node for node in layers if node.operator.output])


def pick(random, items):
    return items[random.integers(len(items))]


def name_of(graph, node):
    return graph.engine.value_names[node.outputs[0]]


def changed(graph, target, build):
    """The graph with `build(*operands)` in place of one node."""
    rebuilder = Rebuilder(graph.engine)
    for node in graph.engine.nodes:
        if node is target:
            rebuilder.replace(node, build(*rebuilder.inputs(node)))
        else:
            rebuilder.keep(node)
    return yv.Graph.of(rebuilder.finish())


def followed_by(graph, target, build):
    """The graph with readers of a node's result, or of an input, reading `build(tensor)` instead."""
    rebuilder = Rebuilder(graph.engine)
    if target in graph.engine.values:
        rebuilder[target] = build(yv.Tensor(target)).value
    for node in graph.engine.nodes:
        result = rebuilder.keep(node).outputs[0]
        if node is target:
            rebuilder[node.outputs[0]] = build(yv.Tensor(result)).value
    outputs = {name: rebuilder[value] for name, value in graph.engine.outputs.items()}
    return yv.Graph({name: yv.Tensor(value) for name, value in outputs.items()})


def _corrupted(data, random):
    data, kind = data.copy(), random.integers(3)
    if kind == 0:
        return random.permutation(data.ravel()).reshape(data.shape)
    if kind == 1:
        return np.where(random.random(data.shape) < 0.2, -data, data)
    return data[::-1]


def corrupt_float_weights(model, random):
    node = model.layer(random)
    weights = constant(_corrupted(contents(node.inputs[1]), random))
    faulty = changed(model.graph, node, lambda x, _, *bias: node.operator(x, weights, *bias))
    return model.graph, faulty, name_of(model.graph, node)


def corrupt_int8_weights(model, random):
    node = model.int8_layer(random)
    weights = constant(_corrupted(node.inputs[1].data, random), None, node.inputs[1].type.quantization)
    faulty = changed(model.int8, node, lambda x, _, *bias: node.operator(x, weights, *bias))
    return model.graph, faulty, name_of(model.graph, node.origins[0])


def clip_range(model, random):
    node = model.int8_layer(random)
    old = node.operator.output
    clipped = replace(node.operator, output=Quantization(old.scale / random.uniform(4, 10), old.zero_point))
    return model.graph, changed(model.int8, node, clipped), name_of(model.int8, node)


def shift_zero_point(model, random):
    node = model.int8_layer(random)
    old = node.operator.output
    wrong = Relabel(
        Quantization(old.scale, old.zero_point + random.integers(15, 60) * (-1) ** (old.zero_point > 0))
    )
    return (
        model.graph,
        changed(model.int8, node, lambda *x: wrong(node.operator(*x))),
        name_of(model.int8, node),
    )


def grow_outlier(model, random):
    """One channel of a convolution is 300 times too large, and the next operator divides it back."""
    while not isinstance((layer := model.int8_layer(random)).operator.operator, Conv):
        pass
    node = layer.origins[-1]
    axis = 1 if layer.operator.operator.channels_first else 3
    peaks = np.abs(model.values[node.outputs[0]]).max(tuple({0, 1, 2, 3} - {axis}), keepdims=True)
    gains = np.where(peaks == peaks.max(), 300, 1).astype(np.float32)

    def grown(stored):
        return followed_by(model.graph, node, lambda y: stored(y.multiply(gains, name="grown")) / gains)

    reference = grown(lambda y: y)
    seen = np.stack([reference.inspect(sample)["grown"] for sample in model.samples])
    low, high = float(seen.min(initial=0)), float(seen.max(initial=0))
    scale = (high - low) / 255
    faulty = grown(lambda y: y.quantize(scale, round(-128 - low / scale)).dequantize())
    return reference, faulty, "grown"


def join_unlike_ranges(model, random):
    node = model.layer(random)
    peak = 400 * float(np.abs(model.values[node.outputs[0]]).max())
    length = node.outputs[0].shape[-1]

    def joined(stored):
        def build(y):
            return stored(yv.concatenate([y, y.sigmoid() * peak], -1, name="joined"))[..., :length]

        return followed_by(model.graph, node, build)

    return joined(lambda y: y), joined(lambda y: y.quantize(peak / 250, -123).dequantize()), "joined"


def overflow_fp16(model, random):
    node = model.layer(random)
    gain = np.float32(np.sqrt(3e5 / np.abs(model.values[node.outputs[0]]).max()))

    def build(y):
        return (y * gain).multiply(gain, name="grown") / gain / gain

    reference = followed_by(model.graph, node, build)
    return reference, reference.to_fp16(force=True), "grown"


def swap_channels(model, random):
    ((name, x),) = model.graph.engine.inputs.items()
    faulty = followed_by(pick(random, [model.graph, model.int8]), x, lambda x: x[..., ::-1])
    return model.graph, faulty, name


def scale_input(model, random):
    ((name, x),) = model.graph.engine.inputs.items()
    factor, offset = pick(random, [(1 / 255, 0), (255, 0), (2, -1), (0.37, 0.2)])
    return model.graph, followed_by(model.graph, x, lambda x: x * factor + offset), name


PLANTERS = {
    corrupt_float_weights: "wrong weights",
    corrupt_int8_weights: "wrong weights",
    clip_range: "clipped range",
    shift_zero_point: "wrong zero point",
    grow_outlier: "outlier channel",
    join_unlike_ranges: "one scale for unlike ranges",
    overflow_fp16: "fp16 overflow",
    swap_channels: "swapped channel order",
    scale_input: "wrong input scaling",
}
