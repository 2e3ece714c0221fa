"""An operator that cannot run blocks only what depends on it."""

import numpy as np
import onnx
import pytest

import ynnviz as yv
from tests.formats.onnx.models import make_model, node, noise, single

X, W = noise(2, 8), noise(8, 8)


@pytest.fixture(scope="module")
def graph():
    nodes = [node("MatMul", ["x", "w"], ["t0"], "stem")]
    nodes += [node("Mystery", [f"t{i}"], [f"t{i + 1}"], f"odd{i}", domain="my") for i in range(5)]
    nodes += [
        node("Reshape", ["t5", "rows"], ["folded"], "fold"),  # Its check fails on the guessed shape,
        node("Conv", ["folded", "filter"], ["late"], "conv"),  # and this fails at once.
        node("Riddle", ["late"], ["y"], "last", domain="my"),
        node("Relu", ["t0"], ["side"], "beside"),
    ]
    constants = {"w": W, "rows": [7, 3], "filter": noise(2, 2, 1, 1)}
    return yv.load(make_model(nodes, {"x": ["N", 8]}, ["y", "side"], constants))


def test_the_error_groups_nodes_and_blames_no_others(graph):
    for run in (graph.compile, lambda: graph.evaluate(x=X)):
        with pytest.raises(yv.UnsupportedError) as caught:
            run()
        heading, first, second, remedy = str(caught.value).splitlines()
        assert heading == "6 node(s) cannot run:"
        assert first.startswith("  Mystery 'odd0', 'odd1', 'odd2', … (5 nodes): ")
        assert second.startswith("  Riddle 'last': ")
        assert "yv.Registry" in remedy


def test_a_partial_run(graph):
    np.testing.assert_allclose(graph.fetch("side").compile().run(x=X)["side"], (X @ W).clip(0), atol=1e-5)


def test_inspect(graph):
    tensors = graph.inspect(x=X)
    np.testing.assert_allclose(tensors["side"], (X @ W).clip(0), atol=1e-5)
    assert tensors.first_nonfinite is None
    assert tensors._repr_mimebundle_()
    with pytest.raises(yv.UnsupportedError, match="2 node"):
        tensors["t2"]


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_quantize(graph, mode):
    quantized = graph.quantize([{"x": X}]) if mode == "int8" else graph.quantize(mode=mode)
    assert any(each.operator.label == "quantized_matmul" for each in quantized.engine.nodes)
    np.testing.assert_allclose(quantized.fetch("side").evaluate(x=X)["side"], (X @ W).clip(0), atol=0.15)


@pytest.mark.parametrize(
    "model",
    [single("Novelty", X, opset=27), single("Relu", X, opset=27, leak=0.5), single("Relu", X, W, opset=27)],
)
def test_what_is_newer_than_the_installed_onnx_names_the_version(model, monkeypatch):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: 24)
    with pytest.raises(yv.UnsupportedError, match=r"pip install --upgrade 'onnx>=1\.22'"):
        yv.load(model).evaluate(x=X)


def test_a_tensor_built_on_a_guessed_shape_is_blocked_too():
    nodes = [
        node("Constant", [], ["k"], value_float=2.0),
        node("Mystery", ["x"], ["y"], domain="my"),
        node("Shape", ["y"], ["sizes"]),
        node("Expand", ["k", "sizes"], ["filled"]),
    ]
    graph = yv.load(make_model(nodes, {"x": ["N", 8]}, ["y", "filled"]))
    with pytest.raises(yv.UnsupportedError, match=r"(?s)1 node.*Mystery"):
        graph.fetch("filled").evaluate(x=X)
