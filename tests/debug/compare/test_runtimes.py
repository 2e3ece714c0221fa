"""Machine code, ONNX Runtime and LiteRT as the other side."""

import shutil
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ynnviz as yv
from tests.debug.networks import SAMPLES, damaged, network
from tests.formats.tflite.test_structure import two_signatures
from tests.published import typical_feeds
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.elementwise import Math
from ynncore.schedule.schedule import make_schedule
from ynnviz.cli import main


@pytest.fixture(scope="module")
def graph():
    return network()


@pytest.fixture(scope="module")
def runtime(graph):
    return graph.compile()


def test_a_runtime_shows_every_tensor_and_which_ones_it_never_stores(graph, runtime):
    expected, tensors = graph.inspect(SAMPLES[0]), runtime.inspect(SAMPLES[0])
    assert "looking at them changed the fusion" in tensors.draw().html
    assert list(tensors) == list(expected)
    for name in expected:
        np.testing.assert_allclose(tensors[name], expected[name], atol=1e-5)
    np.testing.assert_array_equal(tensors["y"], runtime.run(SAMPLES[0])["y"])
    assert [tensors.changed_fusion(name) for name in ("x", "conv1", "y")] == [False, True, False]
    assert "changed the fusion" in tensors["conv1"].draw().caption
    assert tensors.explain("conv1", (0, 2, 2, 1)).value == pytest.approx(tensors["conv1"][0, 2, 2, 1], 1e-4)


def test_stored_tensors_are_read_through_padding_order_and_alignment():
    x = yv.input("x", ("N", 5, 3))
    y = x.exp(name="a").pad(((0, 0), (1, 2), (0, 0)), name="padded").tanh(name="b")
    graph, feeds = yv.Graph(y=y + 1), {"x": np.random.default_rng(0).random((2, 5, 3))}
    schedule = graph.schedule(preset="plain").inline("a")
    schedule = schedule.storage_order("b", *schedule.axes("b")[::-1]).align("b", 8)
    tensors = graph.compile(schedule=schedule).inspect(feeds)
    for name, expected in graph.inspect(feeds).items():
        assert not tensors.changed_fusion(name)
        np.testing.assert_allclose(tensors[name], expected, 1e-5)


def test_a_healthy_runtime_has_no_culprit(graph, runtime):
    assert yv.compare(graph, runtime, SAMPLES).culprit is None
    assert yv.compare(network(damaged(1)), runtime, SAMPLES).culprit == "conv1"


@pytest.mark.parametrize("lasting", [False, True])
def test_a_fault_in_generated_code_is_found(monkeypatch, lasting):
    """The code generator is made to write a sigmoid for each tanh: for good, or for one compile."""
    y = yv.input("x", (4, 8)).dense(8, name="first").tanh(name="act").multiply(3, name="gain")
    graph = yv.Graph(y=y.dense(5, name="head").relu())
    define = Math.define

    def wrong_schedule(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(
                Math, "define", lambda op, *x: define(Math(Op.SIGMOID) if op.op is Op.TANH else op, *x)
            )
            return make_schedule(*arguments, **options)

    monkeypatch.setattr("ynncore.schedule.schedule.make_schedule", wrong_schedule)
    runtime = graph.compile()
    if not lasting:
        monkeypatch.undo()
    result = yv.compare(graph, runtime, {"x": np.linspace(-1, 1, 32).reshape(4, 8)})
    assert "act" in [node.name for node in result.fault.nodes]
    assert result.culprit == "act" or not lasting
    assert "does not compute its definition" in result.summary


@pytest.mark.parametrize(
    ("file", "reference"),
    [
        ("resnet8_f32.tflite", "litert"),
        ("resnet8_int8.tflite", "litert"),
        ("kws_dscnn_hybrid.tflite", "litert"),
        ("resnet8_int8.tflite", "onnxruntime"),
        ("micro_kws_qdq.onnx", "onnxruntime"),
        ("mnist_external/mnist.onnx", "onnxruntime"),
    ],
)
def test_healthy_files_have_no_culprit(models, file, reference):
    graph = yv.load(models / file)
    result = yv.compare(graph, reference, typical_feeds(models / file, graph))
    assert len(result.layers) > 10
    # On a CPU without VNNI, ONNX Runtime's own products are not healthy.
    assert result.culprit is None or result.diagnosis.cause == "16-bit saturation in ONNX Runtime"


def test_litert_runs_the_signature_that_was_loaded():
    feeds = {"first": np.float32([5]), "second": np.float32([3])}
    for signature in (None, "encode", "decode"):
        result = yv.compare(yv.load(two_signatures(), signature=signature), "litert", feeds)
        assert (result.culprit, result.error) == (None, 0)


def test_two_quantizations_in_a_row_are_no_fault():
    """ONNX Runtime would merge them under the first one's name."""
    text = """<ir_version: 10, opset_import: ["": 21]> g (float[64] x) => (float[64] y)
        <float wide = {0.1}, float fine = {0.02}, uint8 zero = {128}> {
        a = QuantizeLinear(x, wide, zero)  b = DequantizeLinear(a, wide, zero)
        c = QuantizeLinear(b, fine, zero)  d = DequantizeLinear(c, fine, zero)  y = Tanh(d) }"""
    graph = yv.load(onnx.parser.parse_model(text))
    assert yv.compare(graph, "onnxruntime", {"x": np.linspace(-2, 2, 64)}).culprit is None


def test_a_sigmoid_near_zero_is_no_fault():
    graph = yv.Graph(y=(yv.input("x", (64,)) - 16).sigmoid())
    assert yv.compare(graph, "onnxruntime", {"x": np.linspace(-1, 1, 64)}).culprit is None


def products(*weights):
    """Integer products in a chain, each with its result shifted back into eight bits."""
    nodes, last = [], "x"
    for n in range(len(weights)):
        nodes += [
            helper.make_node("MatMulInteger", [last, f"w{n}"], [f"sum{n}"], f"product{n}"),
            helper.make_node("Cast", [f"sum{n}"], [f"real{n}"], to=onnx.TensorProto.FLOAT),
            helper.make_node("QuantizeLinear", [f"real{n}", "scale"], [last := f"levels{n}"]),
        ]
    stored = [numpy_helper.from_array(np.full((16, 16), w, np.int8), f"w{n}") for n, w in enumerate(weights)]
    stored.append(numpy_helper.from_array(np.float32(500), "scale"))
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, (4, 16))] for name in ("x", last)]
    graph = helper.make_graph(nodes, "g", *ends, stored)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def test_onnx_runtimes_saturation_is_traced_to_its_first_product():
    feeds = {"x": np.full((4, 16), 250, np.uint8)}
    probe = products(120)
    probe.graph.output.append(helper.make_empty_tensor_value_info("sum0"))
    saturates = (
        onnxruntime.InferenceSession(probe.SerializeToString()).run(["sum0"], feeds)[0][0, 0]
        != 250 * 120 * 16
    )
    result = yv.compare(yv.load(products(30, 120, 125)), "onnxruntime", feeds)
    assert result.culprit == ("sum1" if saturates else None)
    if saturates:
        assert result.diagnosis.cause == "16-bit saturation in ONNX Runtime"
        assert result.diagnosis.after == 0


def test_references_that_cannot_run(models, graph, monkeypatch, tmp_path):
    with pytest.raises(yv.ArgumentError, match="only TFLite files"):
        yv.compare(graph, "litert", SAMPLES)
    with pytest.raises(yv.ArgumentError, match="The runtimes are"):
        yv.compare(graph, "openvino", SAMPLES)
    path = shutil.copy(models / "person_detect.tflite", tmp_path)
    loaded = yv.load(path)
    feeds = typical_feeds(tmp_path, loaded)
    with pytest.raises(yv.UnsupportedError, match="LiteRT cannot run this model"):
        yv.compare(loaded, "litert", feeds)
    shutil.copy(models / "resnet8_f32.tflite", path)
    with pytest.raises(yv.FormatError, match="has changed"):
        yv.compare(loaded, "litert", feeds)
    for reference, module, package in [
        ("onnxruntime", "onnxruntime", "onnxruntime"),
        ("litert", "ai_edge_litert.interpreter", "ai-edge-litert"),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(yv.UnsupportedError, match=f"pip install {package}"):
            yv.compare(loaded, reference, feeds)


def test_the_command_takes_a_runtime(models, tmp_path, capsys):
    np.save(tmp_path / "s.npy", np.random.default_rng(0).random((3, 32, 32, 3)) * 255)
    files = ["-s", str(tmp_path / "s.npy"), "-o", str(tmp_path / "p.html")]
    assert main(["compare", str(models / "resnet8_f32.tflite"), "litert", *files]) == 0
    assert "On 3 samples, the outputs of LiteRT" in capsys.readouterr().out
