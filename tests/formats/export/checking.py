"""Runs exported models elsewhere, and loads them back."""

import math

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from tests.random_graphs import assert_close
from ynncore.evaluate.graphs import evaluate
from ynncore.ir.types import DType
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.driver import optimize
from ynnviz.formats.export import export_onnx
from ynnviz.formats.load import load


class Erf(OpRun):
    """onnx.reference's own rounds float64 to float32."""

    def _run(self, x):
        return (np.vectorize(math.erf, otypes=[x.dtype])(x),)


def with_numpy_ports(model):
    """A copy that takes and gives only NumPy's own types, as ONNX Runtime's Python interface needs."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    before, after = [], []
    for is_input, ports in ((True, model.graph.input), (False, model.graph.output)):
        for port in ports:
            narrow = port.type.tensor_type.elem_type
            wide = helper.np_dtype_to_tensor_dtype(
                DType.of(helper.tensor_dtype_to_np_dtype(narrow)).arithmetic.numpy
            )
            if wide != narrow:
                inner, port.name, port.type.tensor_type.elem_type = port.name, f"wide {port.name}", wide
                if is_input:
                    before.append(helper.make_node("Cast", [port.name], [inner], to=narrow, saturate=1))
                else:
                    after.append(helper.make_node("Cast", [inner], [port.name], to=wide))
    nodes = [*before, *model.graph.node, *after]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def run_elsewhere(model, graph, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    wide = with_numpy_ports(model)
    arrays = (np.asarray(feeds[name]).astype(x.dtype.arithmetic.numpy) for name, x in graph.inputs.items())
    given = dict(zip((port.name for port in wide.graph.input), arrays, strict=True))
    try:
        session = onnxruntime.InferenceSession(wide.SerializeToString(), options)
    except NoKernel:
        assert any(value.dtype is DType.F64 for value in graph.values)
        session = ReferenceEvaluator(wide, new_ops=[Erf])
    results = zip(graph.outputs.items(), session.run(None, given), strict=True)
    return {name: np.asarray(result).astype(y.dtype.numpy) for (name, y), result in results}


def check_export(graph, *all_feeds, compare=assert_close):
    """Export an engine graph, check the model in every way, and return it."""
    model = export_onnx(graph)
    onnx.checker.check_model(model, full_check=True)
    loaded = load(model.SerializeToString())
    assert {name: (x.dtype, x.shape) for name, x in loaded.inputs.items()} == {
        name: (x.dtype, x.shape) for name, x in graph.inputs.items()
    }
    assert list(loaded.inputs) == list(graph.inputs)
    if any(isinstance(node.operator, Quantized) for node in graph.nodes):
        loaded = optimize(loaded).graph  # which turns QDQ patterns back into integer operators
    for feeds in all_feeds:
        expected = evaluate(graph, feeds)
        assert_close(evaluate(loaded, feeds), expected)
        compare(run_elsewhere(model, graph, feeds), expected)
    return model
