"""MobileNetV2 and ResNet-18 as exporters write them: opset 18, NCHW, batch norm folded, seeded weights.

The input is "image" and the output "logits". With `symbolic`, batch, height and width are N, H and W.
"""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Network:
    """Nodes and weights under construction. Tensors are known by their names."""

    def __init__(self, even_pads=False):
        self.random = np.random.default_rng(0)
        self.nodes = []
        self.weights = {}
        self.even_pads = even_pads
        self.shapes = {}  # a picture's channels, and its side

    def constant(self, name, array):
        self.weights[name] = numpy_helper.from_array(array, name)
        return name

    def scalar(self, name, number):
        return self.constant(name, np.array(number, np.float32))

    def normal(self, name, shape, deviation):
        return self.constant(name, self.random.standard_normal(shape, np.float32) * np.float32(deviation))

    def node(self, kind, name, inputs, shape=None, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.shapes[name] = shape or self.shapes.get(inputs[0])
        return name

    def window(self, kind, name, inputs, channels, kernel, stride, **attributes):
        """A window with TensorFlow's "same" padding, uneven at stride 2, or with PyTorch's even pads."""
        side = self.shapes[inputs[0]][1]
        total = kernel - 1 if self.even_pads else max(kernel - 1 - (side - 1) % stride, 0)
        pads = [total // 2] * 2 + [total - total // 2] * 2
        geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": pads}
        return self.node(kind, name, inputs, (channels, -(-side // stride)), **geometry, **attributes)

    def conv(self, name, x, channels, kernel, stride=1, group=1, gain=2.0):
        shape = (channels, self.shapes[x][0] // group, kernel, kernel)
        weight = self.normal(f"{name}.weight", shape, math.sqrt(gain / math.prod(shape[1:])))
        bias = self.normal(f"{name}.bias", channels, 0.1)
        return self.window("Conv", name, [x, weight, bias], channels, kernel, stride, group=group)

    def relu(self, x):
        return self.node("Relu", f"{x}.relu", [x])

    def relu6(self, x):
        return self.node("Clip", f"{x}.relu6", [x, self.scalar("zero", 0), self.scalar("six", 6)])

    def dense(self, name, x, features, units):
        weight = self.normal(f"{name}.weight", (units, features), math.sqrt(1 / features))
        return self.node("Gemm", name, [x, weight, self.normal(f"{name}.bias", units, 0.1)], transB=1)

    def model(self, title, inputs, outputs):
        """`inputs` and `outputs` give shapes by name."""
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in end.items()]
            for end in (inputs, outputs)
        ]
        graph = helper.make_graph(self.nodes, title, *ends, list(self.weights.values()))
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


class _Classifier(Network):
    def __init__(self, size, symbolic, even_pads):
        super().__init__(even_pads or symbolic)
        self.shapes["image"] = (3, size)
        self.image = ["N", 3, "H", "W"] if symbolic else [1, 3, size, size]

    def classify(self, title, x, classes):
        pool = self.node("ReduceMean", "pool", [x, self.constant("axes", np.array([2, 3]))], keepdims=0)
        self.dense("logits", pool, self.shapes[x][0], classes)
        return self.model(title, {"image": self.image}, {"logits": [self.image[0], classes]})


def _scaled(channels, width):
    """The nearest multiple of 8 that loses less than a tenth."""
    rounded = max(8, int(channels * width + 4) // 8 * 8)
    return rounded + 8 * (rounded < 0.9 * channels * width)


def mobilenet_v2(size=224, width=1.0, symbolic=False, classes=1000, even_pads=False):
    net = _Classifier(size, symbolic, even_pads)
    x = net.relu6(net.conv("stem", "image", _scaled(32, width), 3, 2))
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2)]
    blocks = [
        (expansion, _scaled(channels, width), 1 if repeat else stride)
        for expansion, channels, repeats, stride in (*stages, (6, 320, 1, 1))
        for repeat in range(repeats)
    ]
    for number, (expansion, channels, stride) in enumerate(blocks, 1):
        name, hidden = f"block{number}", net.shapes[x][0] * expansion
        y = net.relu6(net.conv(f"{name}.expand", x, hidden, 1)) if expansion > 1 else x
        y = net.relu6(net.conv(f"{name}.depthwise", y, hidden, 3, stride, group=hidden))
        y = net.conv(f"{name}.project", y, channels, 1, gain=0.5)
        residual = stride == 1 and net.shapes[x][0] == channels
        x = net.node("Add", f"{name}.add", [x, y]) if residual else y
    x = net.relu6(net.conv("head", x, _scaled(1280, max(width, 1)), 1))
    return net.classify("mobilenet_v2", x, classes)


def resnet18(size=224, width=1.0, symbolic=False, classes=1000, even_pads=False):
    net = _Classifier(size, symbolic, even_pads)
    x = net.relu(net.conv("stem", "image", _scaled(64, width), 7, 2))
    x = net.window("MaxPool", "stem.pool", [x], net.shapes[x][0], 3, 2)
    for stage in range(4):
        for repeat in range(2):
            name, channels = f"layer{stage + 1}.{repeat}", _scaled(64 << stage, width)
            stride = 2 if stage and not repeat else 1
            y = net.relu(net.conv(f"{name}.conv1", x, channels, 3, stride))
            y = net.conv(f"{name}.conv2", y, channels, 3, gain=0.5)
            if stride > 1:
                x = net.conv(f"{name}.shortcut", x, channels, 1, stride, gain=1.0)
            x = net.relu(net.node("Add", f"{name}.add", [y, x]))
    return net.classify("resnet18", x, classes)
