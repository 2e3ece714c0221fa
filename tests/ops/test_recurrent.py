"""Recurrent layers, against ONNX Runtime."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ynnviz as yv
from tests.formats.export.checking import check_export
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.loops import Accumulate, For, statements_in
from ynnviz.formats.export import export_onnx

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5


def layer(kind, extras="", hidden=11, shape=("T", "N"), **attributes):
    """A model of one node. `extras` names its optional inputs, by their first letters."""
    random, rows = np.random.default_rng(0), GATES[kind] * hidden
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    shapes = {"W": (count, rows, FEATURES), "R": (count, rows, hidden), "b": (count, 2 * rows)}
    shapes["p"] = (count, 3 * hidden)
    batch = shape[0 if attributes.get("layout") else 1]
    state = (batch, count, hidden) if attributes.get("layout") else (count, batch, hidden)
    fed = {"x": (1, (*shape, FEATURES)), "l": (6, (batch,)), "h": (1, state), "c": (1, state)}
    names = [
        "x",
        "W",
        "R",
        *(name if name in extras else "" for name in "blhcp"[: 5 if kind == "LSTM" else 3]),
    ]
    results = ["y", "last_h", "last_c"][: 3 if kind == "LSTM" else 2]
    weights = {
        name: random.normal(0, 0.4, shapes[name]).astype(np.float32) for name in names if name in shapes
    }
    graph = helper.make_graph(
        [helper.make_node(kind, names, results, "layer", hidden_size=hidden, **attributes)],
        kind,
        [helper.make_tensor_value_info(name, *fed[name]) for name in names if name in fed],
        list(map(helper.make_empty_tensor_value_info, results)),
        [numpy_helper.from_array(data, name) for name, data in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def feeds_for(model, steps, batch):
    random, feeds = np.random.default_rng(1), {}
    for info in model.graph.input:
        shape = [
            d.dim_value or {"T": steps, "N": batch}[d.dim_param] for d in info.type.tensor_type.shape.dim
        ]
        feeds[info.name] = random.standard_normal(shape).astype(np.float32)
    return feeds | ({"l": np.int32([steps, 0, 1, steps - 1, 2][:batch])} if "l" in feeds else {})


def onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_all_close(actual, expected, tolerance=2e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


BOTH = {"direction": "bidirectional"}
ODD = {"activation_alpha": [0.3, 0.7, 0.1, 0.5], "activation_beta": [0.4, 1.2, -0.1]}
ODD["activations"] = ["HardSigmoid", "ScaledTanh", "LeakyRelu", "Sigmoid", "Softsign", "Affine"]
LAYERS = {
    "rnn": layer("RNN"),
    "rnn, everything": layer("RNN", "blh", activations=["Relu", "Tanh"], **BOTH),
    "gru": layer("GRU", "bh", linear_before_reset=1, direction="reverse"),
    "gru, clipped": layer("GRU", "bl", linear_before_reset=1, clip=0.6, **BOTH),
    "gru, two passes": layer("GRU", "blh", **BOTH),
    "lstm": layer("LSTM", "b", 32),
    "lstm, everything": layer("LSTM", "blhcp", clip=0.9, **BOTH),
    "lstm, coupled": layer("LSTM", "lc", input_forget=1, direction="reverse"),
    "lstm, activations": layer("LSTM", "h", **BOTH, **ODD),
    "lstm, one step and unit": layer("LSTM", "bhc", 1, (1, 1)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_one_compile_serves_every_length_and_batch(name):
    model = LAYERS[name]
    graph = yv.load(model)
    runtime = graph.compile(threads=2)
    for steps, batch in ((6, 5), (1, 1), (3, 2)):
        feeds = feeds_for(model, steps, batch)
        expected = onnx_runtime(model, feeds)
        assert_all_close(runtime.run(feeds).values(), expected)
        assert_all_close(graph.evaluate(feeds).values(), expected)


@pytest.mark.parametrize("name", LAYERS)
def test_a_saved_layer_is_the_same_layer(name):
    model, feeds = LAYERS[name], feeds_for(LAYERS[name], 4, 3)
    saved = export_onnx(yv.load(model).engine)
    own = [node.op_type for node in saved.graph.node if node.name.startswith("layer")]
    assert own == [model.graph.node[0].op_type]
    assert_all_close(onnx_runtime(saved, feeds), onnx_runtime(model, feeds), 0)


@pytest.mark.parametrize(("dtype", "cell_clip"), [("float64", None), ("float32", 0.2)])
def test_a_layer_that_onnx_runtime_lacks_is_saved_as_a_loop(dtype, cell_clip):
    node = (
        yv.input("x", (2, "T", 3), dtype).lstm(4, direction="bidirectional").value.producer.inputs[0].producer
    )
    outputs = Node(replace(node.operator, cell_clip=cell_clip), node.inputs).outputs
    feeds = {"x": np.random.default_rng(0).standard_normal((2, 5, 3)).astype(dtype)}
    check_export(Graph(dict(zip("yhc", outputs, strict=True))), feeds)


def test_the_batch_may_come_first(engine):
    usual, other = (layer("LSTM", "blhc", shape=s, layout=i, **BOTH) for i, s in enumerate([(4, 3), (3, 4)]))
    feeds = feeds_for(usual, 4, 3)
    y, *finals = onnx_runtime(usual, feeds)
    swapped = {name: data if name == "l" else data.swapaxes(0, 1) for name, data in feeds.items()}
    actual = engine(yv.load(other).engine)(swapped)
    expected = [y.transpose(2, 0, 1, 3), *(final.swapaxes(0, 1) for final in finals)]
    assert_all_close(actual.values(), expected)
    assert_all_close(onnx_runtime(export_onnx(yv.load(other).engine), swapped), expected)


def test_no_steps_leave_the_initial_state(engine):
    feeds = feeds_for(LAYERS["gru"], 0, 2)
    actual = engine(yv.load(LAYERS["gru"]).engine)(feeds)
    assert actual["y"].shape == (0, 1, 2, 11)
    np.testing.assert_array_equal(actual["last_h"], feeds["h"])


def test_a_length_beyond_the_steps_fails_the_run(engine):
    model = LAYERS["gru, clipped"]
    with pytest.raises(yv.RunError, match="a sequence's length"):
        engine(yv.load(model).engine)(feeds_for(model, 3, 2) | {"l": np.int32([2, 4])})


@pytest.mark.parametrize(("kind", "attributes"), [("LSTM", {}), ("GRU", {"linear_before_reset": 1})])
def test_a_step_is_one_vector_loop_with_each_gate_summed_once(kind, attributes):
    schedule = yv.load(layer(kind, "b", 256, ("T", 1), **attributes)).schedule().engine
    (kernel,) = (kernel for kernel in schedule.kernels if kernel.name == "layer.states")
    summing = [s for s in statements_in(kernel.body) if isinstance(s, For) and s.variable.name == "k"]
    inside = list(statements_in(summing[0].body))
    assert len([s for s in inside if isinstance(s, Accumulate)]) == GATES[kind]
    assert [s.kind for s in inside if isinstance(s, For)][-1] == "vector"
    assert "state" not in [s.variable.name for s in inside if isinstance(s, For)]
    assert schedule.plans["layer.states"].pack_weights


@pytest.mark.parametrize(("direction", "steps"), [(0, [0, 1]), (1, [1, 2, 3])])
def test_an_element_depends_on_its_own_sequence_so_far(direction, steps):
    model = layer("LSTM", shape=(4, 3), **BOTH)
    explanation = yv.load(model).inspect(feeds_for(model, 4, 3)).explain("y", (1, direction, 2, 0))
    times, entries, _ = explanation.operands["x"].indices.T
    assert (sorted(set(times)), set(entries)) == (steps, {2})
