"""A workload's ONNX file as the TFLite converter would write it.

Pictures become NHWC, activations merge into the layer before them, a transposed matrix becomes a flag,
and a division by a constant becomes a product.
"""

import numpy as np
from onnx import helper, numpy_helper

from tests.formats.tflite.writer import ModelWriter

SAME, VALID = 0, 1
ACTIVATIONS = {"Relu": 1, "Clip": 3}  # the workloads clip to [0, 6] only
UNARY = {"Sigmoid": "LOGISTIC", "Abs": "ABS", "Sqrt": "SQRT"}


class _Translation:
    def __init__(self, workload):
        self.workload, self.writer, self.indices = workload, ModelWriter(), {}
        self.weights = {t.name: numpy_helper.to_array(t) for t in workload.model.graph.initializer}
        self.transposed = {}  # name -> the matrix that it transposes

    def tensor(self, name):
        if name in self.indices:
            return self.indices[name]
        if name in self.weights:
            return self.writer.constant(self.weights[name], name)
        shape = self.workload.shapes[name]
        axes = self.workload.tflite_axes(len(shape))
        sizes = [
            -1 if axis in self.workload.symbols and name in self.workload.feeds else shape[axis]
            for axis in axes
        ]
        self.indices[name] = self.writer.tensor(sizes, name=name)
        return self.indices[name]

    def window(self, source, attributes):
        """The tensor to slide over, padded first where "same" padding differs from the file's."""
        strides, pads = attributes["strides"], attributes["pads"]
        sides = zip(self.workload.shapes[source][2:], attributes["kernel_shape"], strides, strict=True)
        before = [max(kernel - 1 - (side - 1) % stride, 0) // 2 for side, kernel, stride in sides]
        options = {"padding": SAME, "strideH": strides[0], "strideW": strides[1]}
        if before == pads[:2]:
            return self.tensor(source), options
        widths = np.array([(0, 0), pads[0::2], pads[1::2], (0, 0)], np.int32)
        batch, channels, height, width = self.workload.shapes[source]
        padded = self.writer.tensor((np.array([batch, height, width, channels]) + widths.sum(1)).tolist())
        self.writer.operator("PAD", [self.tensor(source), self.writer.constant(widths)], [padded])
        return padded, options | {"padding": VALID}

    def operator(self, node, fused):
        """The builtin, its operands and its options."""
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        first, *rest = node.input
        constant = self.writer.constant
        match node.op_type:
            case "Conv":
                source, options = self.window(first, attributes)
                weight, bias = self.weights[rest[0]], self.tensor(rest[1])
                if attributes["group"] == 1:
                    operands = [source, constant(weight.transpose(0, 2, 3, 1)), bias]
                    return "CONV_2D", operands, {"Conv2DOptions": options | fused}
                operands = [source, constant(weight.transpose(1, 2, 3, 0)), bias]
                options |= fused | {"depthMultiplier": 1}
                return "DEPTHWISE_CONV_2D", operands, {"DepthwiseConv2DOptions": options}
            case "MaxPool":
                source, options = self.window(first, attributes)
                options["filterHeight"], options["filterWidth"] = attributes["kernel_shape"]
                return "MAX_POOL_2D", [source], {"Pool2DOptions": options}
            case "Gemm":
                return "FULLY_CONNECTED", map(self.tensor, node.input), {"FullyConnectedOptions": fused}
            case "MatMul":
                operands = map(self.tensor, (first, self.transposed.get(rest[0], rest[0])))
                return "BATCH_MATMUL", operands, {"BatchMatMulOptions": {"adjY": rest[0] in self.transposed}}
            case "ReduceMean":
                order = self.workload.tflite_axes(len(self.workload.shapes[first]))
                axes = np.array([order.index(axis % len(order)) for axis in self.weights[rest[0]]], np.int32)
                options = {"keepDims": bool(attributes.get("keepdims", 1))}
                return "MEAN", [self.tensor(first), constant(axes)], {"ReducerOptions": options}
            case "Softmax":
                return "SOFTMAX", [self.tensor(first)], {"SoftmaxOptions": {"beta": 1.0}}
            case "Pow":
                return "SQUARE", [self.tensor(first)], {}
            case "Div" if rest[0] in self.weights:
                return "MUL", [self.tensor(first), constant(1 / self.weights[rest[0]])], {"MulOptions": fused}
            case "Add" | "Sub" | "Mul" | "Div" as kind:
                return kind.upper(), map(self.tensor, node.input), {f"{kind}Options": fused}
            case kind:
                return UNARY[kind], [self.tensor(first)], {}


def translate(workload):
    graph, translation = workload.model.graph, _Translation(workload)
    translation.writer.graph.inputs = [translation.tensor(value.name) for value in graph.input]
    activations = {node.input[0]: node for node in graph.node if node.op_type in ACTIVATIONS}
    for node in graph.node:
        if node.op_type == "Transpose":
            translation.transposed[node.output[0]] = node.input[0]
        elif node.op_type not in ACTIVATIONS:
            last = activations.get(node.output[0], node)
            fused = {"fusedActivationFunction": ACTIVATIONS.get(last.op_type, 0)}
            kind, operands, options = translation.operator(node, fused)
            translation.writer.operator(kind, operands, [translation.tensor(last.output[0])], **options)
    translation.writer.graph.outputs = [translation.tensor(value.name) for value in graph.output]
    return translation.writer.bytes()
