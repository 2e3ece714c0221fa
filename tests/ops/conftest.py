import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value
from ynncore.ir.expr import Symbol
from ynncore.ir.types import DType


@pytest.fixture
def run(engine):
    """An operator's outputs. The first input's `symbolic` axes get their sizes only when it runs."""

    def outputs(operator, *arrays, symbolic=()):
        shapes = [array.shape for array in arrays]
        shapes[0] = tuple(Symbol(f"S{a}") if a in symbolic else size for a, size in enumerate(shapes[0]))
        types = (
            TensorType(DType.of(array.dtype), shape) for array, shape in zip(arrays, shapes, strict=True)
        )
        node = Node(operator, tuple(Value(type_, f"x{i}") for i, type_ in enumerate(types)))
        graph = Graph({f"y{i}": y for i, y in enumerate(node.outputs)})
        results = list(engine(graph)({f"x{i}": array for i, array in enumerate(arrays)}).values())
        return results if results[1:] else results[0]

    return outputs


@pytest.fixture
def reference():
    """ONNX Runtime's outputs for one node. Operands after the first are constants, or None to omit."""

    def outputs(kind, x, *constants, count=1, **attributes):
        names = ["" if array is None else f"c{i}" for i, array in enumerate(constants)]
        results = [f"y{i}" for i in range(count)]
        graph = helper.make_graph(
            [helper.make_node(kind, ["x", *names], results, **attributes)],
            kind,
            [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
            list(map(helper.make_empty_tensor_value_info, results)),
            [numpy_helper.from_array(np.asarray(a), n) for a, n in zip(constants, names, strict=True) if n],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        arrays = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
        return arrays if count > 1 else arrays[0]

    return outputs
