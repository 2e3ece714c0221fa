"""ONNX's own single-node tests, for every operator of the default domain on the common types."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.engines import compiled, evaluated
from ynnviz.formats.load import load
from ynnviz.formats.onnx.converters import CONVERTERS

TYPES = {"BOOL", "FLOAT16", "FLOAT", "DOUBLE"} | {
    f"{u}INT{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)
}
SHAPE_LIKE = {"shape", "axes", "axis", "starts", "ends", "steps", "pads", "split", "repeats", "output_shape"}
SHAPE_LIKE |= {"roi", "scales", "sizes", "start", "limit", "delta", "size", "depth", "K", "num_mel_bins"}
SHAPE_LIKE |= {"image_shape", "block_shape", "dft_length", "frame_step", "frame_length", "count"}
NOT_COUNTED = {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "Bernoulli"}
NOT_COUNTED |= {"TfIdfVectorizer", "ImageDecoder"}
KNOWN_FAILURES = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "counts the overhang",
    "dft_inverse": "expects rounding noise",
    "dft_inverse_opset19": "expects rounding noise",
}
KNOWN_COMPILED_FAILURES = dict.fromkeys(("geglu", "geglu_approximate_none"), "1 + erf(x) cancels")


def is_counted(case):
    graph = case.model.graph
    types = {TensorProto.DataType.Name(v.type.tensor_type.elem_type) for v in (*graph.input, *graph.output)}
    single = len(graph.node) == 1 and not graph.node[0].domain and graph.node[0].op_type not in NOT_COUNTED
    return single and types <= TYPES and "training" not in case.name


with warnings.catch_warnings(action="ignore"):
    CASES = {case.name.removeprefix("test_"): case for case in collect_testcases() if is_counted(case)}


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, TensorProto) else np.asarray(data)


def check(case, engine, constants="shapes"):
    """`constants` says which inputs become initializers: "none", the "shapes" and their like, or "all"."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    (node,), ((inputs, outputs),) = model.graph.node, case.data_sets
    feeds = {info.name: as_array(data) for info, data in zip(model.graph.input, inputs, strict=True)}
    roles = dict(zip(node.input, (i.name for i in onnx.defs.get_schema(node.op_type).inputs), strict=False))
    for name in list(feeds):
        is_shape = roles.get(name) in SHAPE_LIKE or node.op_type == "ConstantOfShape"
        if constants == "all" or (constants == "shapes" and is_shape):
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    graph = load(model)
    assert len(graph.nodes) <= 1 or constants == "none"
    for actual, expected in zip(engine(graph)(feeds).values(), map(as_array, outputs), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, case.rtol, case.atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def marked(name, engine):
    failures = KNOWN_FAILURES | (KNOWN_COMPILED_FAILURES if engine is compiled else {})
    marks = [pytest.mark.xfail(reason=failures[name], raises=AssertionError)] if name in failures else []
    return pytest.param(name, engine, marks=marks)


@pytest.mark.parametrize(("name", "engine"), [marked(n, e) for n in CASES for e in (evaluated, compiled)])
def test_node(name, engine):
    check(CASES[name], engine)


EXPECTED_TO_PASS = [name for name in CASES if name not in KNOWN_FAILURES | KNOWN_COMPILED_FAILURES]


@pytest.mark.parametrize("name", {CASES[n].model.graph.node[0].op_type: n for n in EXPECTED_TO_PASS}.values())
def test_node_with_no_inputs(name, engine):
    check(CASES[name], engine, constants="all")


def test_known_failures_are_few_and_documented():
    page = (Path(__file__).parents[3] / "docs/reference/onnx.md").read_text()
    assert len(CASES) >= 1278
    assert len(EXPECTED_TO_PASS) >= len(CASES) - 5
    assert [name for name in KNOWN_FAILURES | KNOWN_COMPILED_FAILURES if f"`{name}`" not in page] == []
    tested = {case.model.graph.node[0].op_type for case in CASES.values()}
    assert [kind for kind in {*CONVERTERS, *tested} if kind.rpartition(".")[2] not in page] == []
