"""Writes small TFLite files, and runs them in LiteRT."""

from __future__ import annotations

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_BITS = {"int4": 4, "uint4": 4, "int2": 2}


def _packed(array: np.ndarray) -> np.ndarray:
    bits = _BITS.get(array.dtype.name)
    if bits is None:
        return np.frombuffer(array.tobytes(), np.uint8)
    cells = array.astype(np.int8).view(np.uint8).ravel() & ((1 << bits) - 1)
    cells = np.pad(cells, (0, -cells.size % (8 // bits))).reshape(-1, 8 // bits)
    return (cells << np.arange(0, 8, bits, dtype=np.uint8)).sum(1, dtype=np.uint8)


class ModelWriter:
    """Tensors are known by their indices. Options are the schema's, as in `Conv2DOptions={"strideW": 1}`."""

    def __init__(self):
        self.model = schema.ModelT()
        self.model.version, self.model.operatorCodes, self.model.subgraphs = 3, [], []
        self.model.buffers = [schema.BufferT()]
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape=(), dtype=np.float32, name=None, scale=None, zero_point=0, axis=0):
        """A tensor that an operator will write. A size of -1 is dynamic."""
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor.shape, tensor.shapeSignature = [abs(size) for size in shape], list(shape)
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization.zeroPoint = np.broadcast_to(zero_point, np.size(scale)).astype(np.int64)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, dtype=np.float32, name=None, **quantization):
        self.graph.inputs.append(self.tensor(shape, dtype, name, **quantization))
        return self.graph.inputs[-1]

    def output(self, shape=(), dtype=np.float32, name=None, **quantization):
        self.graph.outputs.append(self.tensor(shape, dtype, name, **quantization))
        return self.graph.outputs[-1]

    def constant(self, array, name=None, **quantization):
        array = np.asarray(array)
        index = self.tensor(array.shape, array.dtype, name, **quantization)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = _packed(array)
        return index

    def operator(self, kind, inputs, outputs, custom=None, **options):
        """A builtin, or with the bytes of its `custom` options a custom operator."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind if custom is None else "CUSTOM")
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1  # the first that LiteRT registers
        if custom is not None:
            code.customCode, operator.customOptions = kind, list(custom)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        for name, fields in options.items():
            table = getattr(schema, f"{name}T")(**fields)
            if hasattr(schema.BuiltinOptions, name):
                operator.builtinOptions = table
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            else:
                operator.builtinOptions2 = table
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def signature(self, name, inputs, outputs):
        """For the present subgraph, from names to tensors."""
        ports = ([schema.TensorMapT(*pair) for pair in each.items()] for each in (inputs, outputs))
        signature = schema.SignatureDefT(*ports, name, len(self.model.subgraphs) - 1)
        self.model.signatureDefs = [*(self.model.signatureDefs or ()), signature]

    def handle(self, name, container=""):
        """A tensor that stands for a variable."""
        index = self.tensor()
        self.graph.tensors[index].type = schema.TensorType.RESOURCE
        self.operator(
            "VAR_HANDLE", [], [index], VarHandleOptions={"container": container, "sharedName": name}
        )
        return index

    def apply(self, kind, *operands, shape=(), dtype=np.float32, **options):
        """An operator's one result. An operand is a tensor, or an array that becomes a constant."""
        indices = [each if type(each) is int else self.constant(each) for each in operands]
        result = self.tensor(shape, dtype)
        self.operator(kind, indices, [result], **options)
        return result

    def bytes(self):
        return serialize(self.model)


def parse(content):
    """A file as objects that can be changed."""
    return schema.ModelT.InitFromPackedBuf(bytearray(content))


def serialize(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_litert(content, arrays, kernels="xnnpack"):
    """The outputs for inputs in order, from the "xnnpack", "builtin" or "reference" kernels."""
    resolver = {
        "xnnpack": OpResolverType.AUTO,
        "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        "reference": OpResolverType.BUILTIN_REF,
    }[kernels]
    interpreter = Interpreter(model_content=content, num_threads=1, experimental_op_resolver_type=resolver)
    inputs = list(zip(interpreter.get_input_details(), arrays, strict=True))
    for details, array in inputs:
        if tuple(details["shape"]) != array.shape:
            interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in inputs:
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
