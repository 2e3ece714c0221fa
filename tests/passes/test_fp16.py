"""The fp16 rewrite."""

import numpy as np
import pytest
from PIL import Image

import ynnviz as yv
from tests.benchmarks.onnx_networks import mobilenet_v2
from tests.passes.checking import assert_same_results, conv, given, graph_of, number, random_feeds, weights
from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.movement.layout import Pad
from ynncore.ops.movement.sources import Iota
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math
from ynncore.ops.products.linear import Dense
from ynncore.ops.quantized.convert import Dequantize
from ynncore.ops.quantized.parameters import quantize_constant
from ynncore.ops.statistics.normalization import Softmax
from ynncore.ops.statistics.reductions import ArgReduction, Mean
from ynnviz.api.graph.optimizing import Optimizing
from ynnviz.formats.load import load

F16, F32 = DType.F16, DType.F32
add = Math(Op.ADD)


def network():
    x = given(1, 6, 6, 3)
    stem = Clamp(0)(conv(x, weights(3, 3, 3, 3), weights(3), padding="same"), name="act")
    logits = Dense()(Mean((1, 2))(add(stem, x)), weights(5, 3), name="head")
    return Graph({"probs": Softmax()(logits), "best": ArgReduction(Op.MAX, (1,))(logits), "logits": logits})


def halved(graph, **options):
    result = Optimizing.of(graph).to_fp16(**{"force": True} | options).engine
    assert result.inputs == graph.inputs
    assert all(node.origins and set(node.origins) <= set(graph.nodes) for node in result.nodes)
    return result


def converts(graph):
    return sorted(node.name for node in graph.nodes if isinstance(node.operator, Convert))


def weight_bytes(graph):
    return sum(value.data.nbytes for value in graph.values if value.data is not None)


def test_converts_are_at_the_edges_only():
    graph = network()
    result = halved(graph)
    assert converts(result) == ["logits_to_f32", "probs_to_f32", "x_to_f16"]
    edges = {*result.inputs.values(), *result.outputs.values()}
    assert {value.dtype for value in result.values if value not in edges} == {F16}
    assert_same_results(graph, result, random_feeds(graph, 0), tolerance=5e-3)


def test_kept_nodes_stay_in_fp32_with_converts_around_them():
    graph = network()
    result = halved(graph, keep=["c", "act", "probs"])
    types = {name: {v.dtype for v in (*n.inputs, *n.outputs)} for n, name in result.node_names.items()}
    assert (types["c"], types["act"], types["softmax"], types["head"]) == ({F32}, {F32}, {F32}, {F16})
    assert converts(result) == ["act_to_f16", "logits_to_f32", "x_to_f16"]
    assert_same_results(graph, result, random_feeds(graph, 0), tolerance=5e-3)


def test_sources_and_stored_weights_give_fp16_directly():
    stored = Convert(F32)(weights(4, 6, dtype=np.float16))
    quantized = Dequantize()(quantize_constant(weights(4, 4).data))
    graph = graph_of(add(Dense()(Dense()(given(2, 6), stored), quantized), Iota((4,), F32)()))
    result = halved(graph)
    assert converts(result) == ["x_to_f16", "y0_to_f32"]
    assert_same_results(graph, result, random_feeds(graph, 0), tolerance=5e-3)


def test_sums_do_not_overflow():
    result = halved(graph_of(Mean((1, 2))(given(1, 64, 64, 1))))
    assert evaluate(result, {"x": np.full((1, 64, 64, 1), 100)})["y0"] == 100


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: add(x, number([np.inf, 7e4]), name="n"), "reaches 7e\\+04, and fp16 ends at 65504"),
        (lambda x: add(x, number(1e-12), name="n"), "at most 1e-12, which is 0 in fp16"),
        (lambda x: Pad(((1, 1),), -1e9)(x, name="n"), "its fill reaches 1e\\+09"),
        (lambda x: Unknown("mystery", (x.type,), "no")(x, name="n"), "no definition"),
        (lambda x: add(x, Dequantize()(given(2, dtype=DType.I8, name="q", scale=1), name="n")), "quantized"),
    ],
)
def test_a_hint_falls_back_with_the_reason_and_force_raises(make, words):
    graph = Optimizing.of(graph_of(Math(Op.TANH)(make(given(2)))))
    with pytest.warns(UserWarning, match=f"'n': .*{words}"):
        assert graph.to_fp16() is graph
    with pytest.raises(UnsupportedError, match=f"'n': .*{words}"):
        graph.to_fp16(force=True)
    assert any(value.dtype is F16 for value in halved(graph.engine, keep="n").values)


def test_a_graph_without_fp32_is_refused():
    with pytest.raises(UnsupportedError, match="no operator computes in fp32"):
        halved(graph_of(Clamp(0)(given(2, dtype=F16))))


def test_keep_must_name_operators():
    with pytest.raises(ArgumentError, match=r"no operator is named 'haed'.*'head'"):
        halved(network(), keep=["haed"])


def test_mobilenet_v2_has_half_the_weight_bytes():
    graph = load(mobilenet_v2(size=32, width=0.25))
    assert weight_bytes(halved(graph)) == weight_bytes(graph) / 2


def test_resnet8_keeps_its_answer(models, engine):
    graph = halved(load(models / "resnet8_f32.tflite"))
    cat = Image.open(models / "samples/cat.bmp").convert("RGB").resize((32, 32), Image.BILINEAR)
    (probabilities,) = engine(graph)(dict.fromkeys(graph.inputs, np.asarray(cat)[None])).values()
    assert probabilities.argmax() == 3
    assert probabilities.max() == pytest.approx(0.945, abs=0.01)


EYE = np.eye(4, dtype=np.float32)
CHAINS = {
    "root mean square": lambda x: x / (x * x).mean().sqrt(),
    "power": lambda x: x * ((x**2).mean() + 1e-12).rsqrt(),
    "length": lambda x: x.square().sum().sqrt(),
    "variance": lambda x: (x - x.mean()) / ((x - x.mean()) * (x - x.mean())).mean().sqrt(),
    "tiny squares": lambda x: (x * 1e-7).relu() / (x * 1e-3 * 1e-3).square().sum().sqrt() * 10,
    "softmax by hand": lambda x: (x / 10).exp() / (x / 10).exp().sum(),
    "log of a sum": lambda x: (x / 10).exp().sum().log(),
    "scores": lambda x: (x.reshape((4, 1)) @ x.reshape((1, 4))).softmax(),
    "squares through a layer": lambda x: x.square().dense(EYE).sqrt(),
    "gate before a layer": lambda x: (x * x.relu()).dense(EYE / 1024),
    "long sum": lambda x: (x.reshape((4, 1)) + np.zeros(1024, np.float32)).sum(1) / 1024,
    "indices": lambda x: (x * 10 + 1).astype("int32"),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_chains_that_would_overflow_stay_in_fp32(chain):
    graph, feeds = yv.Graph(y=CHAINS[chain](yv.input("x", (4,)))), {"x": [300, 0, 0, 0]}
    result = graph.to_fp16()
    np.testing.assert_allclose(result.evaluate(feeds)["y"], graph.evaluate(feeds)["y"], rtol=3e-3, atol=1e-6)
    assert result.precision().reasons and "left wider" in repr(result)


def test_force_narrows_such_a_chain_too():
    graph = yv.Graph(y=CHAINS["root mean square"](yv.input("x", (4,))))
    assert graph.to_fp16().evaluate(x=[300, 0, 0, 0])["y"].tolist() == [2, 0, 0, 0]
    assert graph.to_fp16(force=True).evaluate(x=[300, 0, 0, 0])["y"].tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("source", ["input", "iota", "size"])
def test_whole_numbers_keep_their_value(source, engine):
    ids = yv.input("ids", ("T",), dtype="int64")
    positions = {
        "input": ids.astype("float32"),
        "iota": yv.iota(ids.shape, "float32"),
        "size": yv.iota(ids.shape).astype("float32"),
    }[source]
    angles = positions.reshape((-1, 1)) @ np.float32([[1, 0.3]])
    graph, feeds = yv.Graph(y=angles.sin() + 1, positions=positions, ids=ids), {"ids": np.arange(3001)}
    results = engine(graph.to_fp16().engine)(feeds)
    np.testing.assert_array_equal(results["positions"], np.arange(3001))
    np.testing.assert_allclose(results["y"], graph.evaluate(feeds)["y"], atol=3e-3)


def test_ordinary_layers_are_all_narrowed_and_a_chain_s_last_layer_keeps_fp16_weights():
    x = yv.input("x", (2, 8)).dense(8, name="a")
    x = (x * x.sigmoid()).layer_norm().gelu().dense(8, name="b").hardswish() + x.mean(1, keepdims=True)
    result = yv.Graph(y=x.square(name="squares").dense(8, name="c").softmax()).to_fp16()
    assert result.precision().reasons == dict.fromkeys(
        ["squares", "c"], "'squares' can go beyond fp16's range"
    )
    assert {value.dtype for value in result.engine.values if value.data is not None and value.rank == 2} == {
        F16
    }
