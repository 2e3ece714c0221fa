"""The eight workloads of the speed benchmark, as ONNX and TFLite files with the same weights.

    workload = WORKLOADS["attention"](odd=False)
    yv.load(workload.onnx()).compile().run(workload.feeds)

`odd` is a seed (True is 1) that changes every size. `symbolic` leaves batch, height and width open,
or the rows and tokens where there is no picture.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from tests.benchmarks import onnx_networks
from tests.benchmarks.onnx_networks import Network


def aligned(array):
    """A copy that starts on a cache line, as the buffers that LiteRT owns do."""
    space = np.empty(array.nbytes + 64, np.uint8)
    copy = space[-space.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def shapes_in(model):
    """The shape of every tensor of a model whose sizes are fixed."""
    outline = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    outline.graph.node.extend(model.graph.node)
    outline.graph.input.extend(model.graph.input)
    for tensor in model.graph.initializer:
        outline.graph.input.append(
            onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
        if tensor.data_type == onnx.TensorProto.INT64:
            outline.graph.initializer.append(tensor)
    graph = onnx.shape_inference.infer_shapes(outline, strict_mode=True).graph
    return {
        value.name: tuple(size.dim_value for size in value.type.tensor_type.shape.dim)
        for value in (*graph.input, *graph.value_info)
    }


@dataclass(frozen=True)
class Workload:
    model: onnx.ModelProto  # with fixed sizes
    symbols: dict  # axis of the inputs -> name; empty when the sizes are fixed
    pictures: bool = False  # whether tensors of rank 4 are NCHW in ONNX and NHWC in TFLite

    def onnx(self):
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for value in (*model.graph.input, *model.graph.output):
            sizes = value.type.tensor_type.shape.dim
            for axis, name in self.symbols.items():
                if axis == 0 or len(sizes) == 4:
                    sizes[axis].dim_param = name
        return model

    def tflite(self):
        """The bytes of the file."""
        from tests.benchmarks.workloads_tflite import translate

        return translate(self)

    @cached_property
    def shapes(self):
        return shapes_in(self.model)

    @cached_property
    def feeds(self):
        """Inputs for the ONNX file."""
        random = np.random.default_rng(1)
        names = [value.name for value in self.model.graph.input]
        return {name: aligned(random.standard_normal(self.shapes[name], np.float32)) for name in names}

    @cached_property
    def tflite_feeds(self):
        return {name: aligned(self.as_in_tflite(array)) for name, array in self.feeds.items()}

    def tflite_axes(self, rank):
        return (0, 2, 3, 1) if self.pictures and rank == 4 else tuple(range(rank))

    def as_in_tflite(self, array):
        return array.transpose(self.tflite_axes(array.ndim))

    @property
    def flops(self):
        """Those of the products, computed directly. Winograd does fewer."""
        total = 0
        for node in self.model.graph.node:
            if node.op_type in ("Conv", "Gemm", "MatMul"):
                left, right = (self.shapes[name] for name in node.input[:2])
                terms = math.prod(right[1:]) if node.op_type == "Conv" else left[-1]
                total += 2 * terms * math.prod(self.shapes[node.output[0]])
        return total

    @property
    def bytes(self):
        """Those that any engine must move: inputs, weights and outputs, once each."""
        graph = self.model.graph
        values = (*graph.input, *graph.initializer, *graph.output)
        return sum(4 * math.prod(self.shapes[value.name]) for value in values)


def _sizes(odd, *usual):
    """The usual sizes, or others within a quarter of them, the first of which is odd."""
    if not odd:
        return usual
    random = np.random.default_rng([int(odd), *usual])
    sizes = [size + int(random.choice((-1, 1)) * random.integers(1, max(size // 4, 1) + 1)) for size in usual]
    return sizes[0] | 1, *sizes[1:]


def _classifier(network):
    def workload(odd=False, symbolic=False):
        size, percent, classes = _sizes(odd, 224, 100, 1000)
        model = network(size, percent / 100, classes=classes, even_pads=symbolic)
        return Workload(model, {0: "N", 2: "H", 3: "W"} if symbolic else {}, pictures=True)

    return workload


def attention(odd=False, symbolic=False):
    tokens, heads, channels = _sizes(odd, 1024, 8, 64)
    net, shape = Network(), (1, heads, tokens, channels)
    scores = net.node("MatMul", "scores", ["q", net.node("Transpose", "kt", ["k"], perm=(0, 1, 3, 2))])
    scaled = net.node("Div", "scaled", [scores, net.scalar("eight", 8)])
    net.node("MatMul", "y", [net.node("Softmax", "weights", [scaled], axis=-1), "v"])
    model = net.model("attention", dict.fromkeys("qkv", shape), {"y": shape})
    return Workload(model, {0: "N", 2: "T"} if symbolic else {})


def elementwise(odd=False, symbolic=False):
    net, shape = Network(), _sizes(odd, 2048, 2048)
    swish = net.node("Mul", "swish", ["a", net.node("Sigmoid", "gate", ["a"])])
    half = net.node("Div", "half", ["a", net.scalar("two", 2)])
    total = net.node("Add", "sum", [net.node("Mul", "gated", [swish, "b"]), half])
    net.node("Sub", "y", [net.node("Abs", "size", [total]), net.node("Mul", "square", ["b", "b"])])
    model = net.model("elementwise", dict.fromkeys("ab", shape), {"y": shape})
    return Workload(model, {0: "N"} if symbolic else {})


def norm(odd=False, symbolic=False):
    net, shape = Network(), _sizes(odd, 4096, 768)
    last = net.constant("last", np.array([-1]))
    x = net.node("Add", "sum", ["x", "residual"])
    centred = net.node("Sub", "centred", [x, net.node("ReduceMean", "mean", [x, last])])
    squares = net.node("Pow", "squares", [centred, net.scalar("two", 2)])
    variance = net.node("ReduceMean", "variance", [squares, last])
    padded = net.node("Add", "padded", [variance, net.scalar("epsilon", 1e-5)])
    unit = net.node("Div", "unit", [centred, net.node("Sqrt", "deviation", [padded])])
    scaled = net.node("Mul", "scaled", [unit, net.normal("gamma", shape[1], 1)])
    net.node("Add", "y", [scaled, net.normal("beta", shape[1], 1)])
    model = net.model("norm", dict.fromkeys(("x", "residual"), shape), {"y": shape})
    return Workload(model, {0: "N"} if symbolic else {})


def stencils(odd=False, symbolic=False):
    height, width, channels = _sizes(odd, 512, 512, 16)
    net, shape, x = Network(), (1, channels, height, width), "image"
    net.shapes[x] = (channels, height)
    for layer in range(1, 5):
        x = net.relu(net.conv(f"layer{layer}", x, channels, 3, group=channels))
    net.node("Add", "y", [x, "image"])
    model = net.model("stencils", {"image": shape}, {"y": shape})
    return Workload(model, {0: "N", 2: "H", 3: "W"} if symbolic else {}, pictures=True)


def dense(odd=False, symbolic=False):
    net, (rows, features, units) = Network(), _sizes(odd, 512, 1024, 1024)
    net.dense("y", "x", features, units)
    model = net.model("dense", {"x": (rows, features)}, {"y": (rows, units)})
    return Workload(model, {0: "N"} if symbolic else {})


def tiny(odd=False, symbolic=False):
    net, (features, first, second, classes) = Network(), _sizes(odd, 64, 64, 64, 10)
    x = net.relu(net.dense("first", "x", features, first))
    x = net.relu(net.dense("second", x, first, second))
    net.node("Softmax", "y", [net.dense("logits", x, second, classes)], axis=-1)
    model = net.model("tiny", {"x": (1, features)}, {"y": (1, classes)})
    return Workload(model, {0: "N"} if symbolic else {})


WORKLOADS = {
    "mobilenet": _classifier(onnx_networks.mobilenet_v2),
    "resnet": _classifier(onnx_networks.resnet18),
    "attention": attention,
    "elementwise": elementwise,
    "norm": norm,
    "stencils": stencils,
    "dense": dense,
    "tiny": tiny,
}
