"""Small ONNX models, and the ways of running them."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def make_model(nodes, inputs, outputs=("y",), constants=None, opset=21, functions=()):
    """`inputs` holds an example array, or a float32 shape, for each name. Outputs are left untyped."""

    def declare(name, given):
        if isinstance(given, np.ndarray):
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(given.dtype), given.shape
            )
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, given)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, given) for name, given in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(data), name) for name, data in (constants or {}).items()],
    )
    domains = sorted({n.domain for n in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def single(kind, x, *operands, opset=21, outputs=("y",), **attributes):
    """One node on the input "x" and constant operands, where None omits one."""
    names = ["" if operand is None else f"operand{i}" for i, operand in enumerate(operands)]
    constants = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    return make_model([node(kind, ["x", *names], outputs, **attributes)], {"x": x}, outputs, constants, opset)


def floats(*values):
    return np.array(values, np.float32)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def onnx_runtime(model):
    """A function from feeds to named outputs, for a model or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def assert_matches(actual, expected, tolerance=1e-4):
    """The same outputs, in order, each within 1e-6 plus `tolerance` of its largest value."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(actual[name], wanted, 0, 1e-6 + tolerance * largest, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name)
