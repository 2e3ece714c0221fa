"""Operators that have no converter, and load through the function by which ONNX defines them."""

import numpy as np
import pytest

from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime, single
from ynncore.errors import FormatError
from ynnviz.formats.load import load
from ynnviz.formats.onnx.converters import CONVERTERS

X = noise(2, 3, 4, 5)


@pytest.mark.parametrize(
    "model",
    [
        single("Shrink", X, opset=9),
        single("Shrink", X, bias=0.25, lambd=1.0),
        single("ThresholdedRelu", X, alpha=0.3),
        single("MeanVarianceNormalization", X, opset=13),
        single("MeanVarianceNormalization", X, opset=18, axes=[1, 2]),
    ],
    ids=lambda model: model.graph.node[0].op_type,
)
def test_a_defined_operator_is_one_node_with_onnx_runtimes_result(model, engine):
    assert model.graph.node[0].op_type not in CONVERTERS
    graph = load(model)
    assert [each.outputs[0].name for each in graph.nodes] == ["y"]
    assert_matches(engine(graph)({"x": X}), onnx_runtime(model)({"x": X}))


def test_a_definition_that_depends_on_the_node_takes_symbolic_sizes(engine):
    crop = node("CenterCropPad", ["x", "shape"], ["y"], axes=[1, 2])
    model = make_model([crop], {"x": ["N", "H", 5]}, constants={"shape": [4, 8]}, opset=18)
    run = engine(load(model))
    for x in (noise(2, 7, 5), noise(1, 2, 5)):
        assert_matches(run({"x": x}), onnx_runtime(model)({"x": x}))


@pytest.mark.parametrize("outputs", [["loss"], ["loss", "logs"]])
def test_optional_operands_and_outputs(outputs, engine):
    feeds = {"x": noise(3, 5), "labels": np.array([4, 0, 2])}
    model = make_model([node("SoftmaxCrossEntropyLoss", list(feeds), outputs)], feeds, outputs)
    assert_matches(engine(load(model))(feeds), onnx_runtime(model)(feeds))


def test_its_attributes_are_checked():
    with pytest.raises(FormatError, match=r"Shrink 'y'.*'bias' has the wrong type"):
        load(single("Shrink", X, bias=1))
