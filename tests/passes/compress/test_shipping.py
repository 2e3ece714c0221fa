"""Quantized models as they are shipped: right, small, and the same when saved."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ynnviz as yv
from tests.passes.compress.layers import labels, named, relative_error
from ynncore.ir.types import DType

ONE = np.ones((1, 1, 1, 1), np.float32)
PICTURE = {"x": np.float32([[1, 2], [3, 4]]).reshape(1, 2, 2, 1)}
BORDER = ((0, 0), (1, 1), (1, 1), (0, 0))
OPTIONS = [{}, {"mode": "dynamic"}, {"mode": "dynamic", "bits": 4}, {"mode": "int4"}]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def in_onnx_runtime(g, path, feeds, has_signed_weights=False):
    """Signed products saturate on AVX2 unless it is told otherwise. All else gets its default settings."""
    g.save(path / "model.onnx")
    onnx.checker.check_model(path / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if has_signed_weights:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path / "model.onnx", options).run(None, feeds)[0]


def masks(fill):
    return np.float32([[0, fill], [0, 0]]).reshape(1, 2, 2, 1)


FILLS = {
    "pad": lambda y, fill: y.pad(BORDER, constant_values=fill).max_pool(2, stride=2),
    "pad above": lambda y, fill: -(-y.pad(BORDER, constant_values=-fill)).max_pool(2, stride=2),
    "mask": lambda y, fill: (y + masks(fill)).relu(),
    "computed mask": lambda y, fill: (y + yv.where(y > 3.5, fill, 0.0)).relu(),
    "mask before a sigmoid": lambda y, fill: (y + masks(fill)).sigmoid(),
    "where": lambda y, fill: yv.where(masks(fill) < 0, fill, y).max_pool(2, stride=1, padding="same"),
}


@pytest.mark.parametrize("fill", [-200, -1e4, float(np.finfo(np.float32).min)])
@pytest.mark.parametrize("kind", FILLS)
def test_a_fill_stays_out_of_the_ranges(kind, fill):
    g = yv.Graph(y=FILLS[kind](yv.input("x", (1, 2, 2, 1)).conv2d(ONE), fill).conv2d(ONE))
    q = g.quantize(PICTURE)
    np.testing.assert_allclose(q.evaluate(PICTURE)["y"], g.evaluate(PICTURE)["y"], atol=0.03)
    assert labels(q).count("quantized_conv2d") == 2


def test_a_fill_that_is_joined_on_or_folded_into_a_bias_stays_out_of_the_ranges():
    x = yv.input("x", (4, 3))
    joined = yv.concatenate([x.dense(np.eye(3, dtype="f4")), yv.constant(np.full((4, 1), -1e4, "f4"))], 1)
    biased = x.dense(np.eye(4, 3, dtype="f4")) + np.float32([0, 0, 0, -1e4])
    for y in (joined, biased):
        g, feeds = (
            yv.Graph(y=y.reshape((4, 2, 2)).reshape((4, 4)).relu().dense(normal(2, 4))),
            {"x": normal(4, 3)},
        )
        q = g.quantize(feeds)
        assert relative_error(q.evaluate(feeds)["y"], g.evaluate(feeds)["y"]) < 0.03
        assert any("holds a fill of -1e+04" in reason for reason in q.precision().reasons.values())


def test_an_outlier_is_no_fill():
    x = normal(4, 16)
    x[0, 0] = 300
    h = yv.input("x", x.shape).dense(np.eye(16, dtype="f4"))
    q = yv.Graph(y=((h - h.mean(1, keepdims=True) / 100) * h.sigmoid()).dense(normal(2, 16))).quantize(
        {"x": x}
    )
    assert not q.precision().reasons


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
@pytest.mark.parametrize("layer", ["dense", "conv"])
def test_long_sums_do_not_overflow(run, tmp_path, layer, mode):
    x, weights = yv.input("x", (1, 448, 448, 1)), np.full((1, 448, 448, 1), 1 / 448**2, np.float32)
    y = (
        x.conv2d(weights, padding="valid")
        if layer == "conv"
        else x.reshape((1, -1)).dense(weights.reshape(1, -1))
    )
    feeds = {"x": np.full((1, 448, 448, 1), 0.5, np.float32)}
    q = yv.Graph(y=y).quantize(feeds, mode=mode)
    assert run(q, feeds)["y"].item() == pytest.approx(0.5, rel=3e-3)
    if layer == "dense":
        assert in_onnx_runtime(q, tmp_path, feeds).item() == pytest.approx(0.5, rel=3e-3)


def language_model(tie):
    """`tie` is how the head gets the table: as itself, through a transpose, as a transposed copy, or not."""
    table = yv.constant(normal(200, 64), name="table")
    h = table.take(yv.input("ids", (1, "T"), dtype="int64"), axis=0, name="embed")
    h = h + h.dense(normal(128, 64) / 8, name="up").relu().dense(normal(64, 128) / 11, name="down")
    if tie == "itself":
        return yv.Graph(y=h.dense(table, name="head"))
    weights = {"transpose": table.transpose(), "copy": normal(200, 64).T.copy(), None: normal(64, 200)}[tie]
    return yv.Graph(y=h.matmul(weights, name="head"))


IDS = {"ids": np.arange(0, 200, 9)[None]}


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("tie", ["itself", "transpose", "copy", None])
def test_a_language_model_is_saved_small_and_runs_alike_everywhere(tmp_path, tie, options):
    g = language_model(tie)
    q = g.quantize(IDS, **options)
    ours, is_4_bit = q.evaluate(IDS)["y"], "4" in str(options)
    assert relative_error(ours, g.evaluate(IDS)["y"]) < (0.16 if is_4_bit else 0.02)
    assert (named(q, "embed").inputs[0] is named(q, "head").inputs[1]) == (tie is not None)
    assert relative_error(in_onnx_runtime(q, tmp_path, IDS, has_signed_weights=not options), ours) < 0.01
    stored = [numpy_helper.to_array(each) for each in onnx.load(tmp_path / "model.onnx").graph.initializer]
    assert (
        sorted(each.size for each in stored if each.size > 1000)
        == [8192, 8192, 12800, 12800][: 3 if tie else 4]
    )
    assert all(each.itemsize == 1 for each in stored if each.size > 1000)
    assert relative_error(yv.load(tmp_path / "model.onnx").evaluate(IDS)["y"], ours) < 1e-3


@pytest.mark.parametrize("bits", [8, 4])
def test_blocks_load_back_as_integer_products_on_packed_weights(tmp_path, bits):
    q = language_model("copy").quantize(mode="dynamic", bits=bits)
    q.save(tmp_path / "model.onnx")
    loaded = yv.load(tmp_path / "model.onnx")
    products = [n for n in loaded.optimize().graph.engine.nodes if n.operator.label.startswith("block_")]
    assert [node.inputs[2].data.dtype.name for node in products] == [f"uint{bits}", f"uint{bits}", "uint8"]
    assert sum("int" in row["weights"] for row in loaded.precision().records()) >= 3
    stored = onnx.load(tmp_path / "model.onnx").graph.initializer
    scales = [
        each.data_type
        for each in stored
        if np.prod(each.dims) == 400 and each.data_type != onnx.TensorProto.UINT8
    ]
    assert scales == [onnx.TensorProto.FLOAT16]
    for graph in (q, loaded):
        assert relative_error(graph.compile().run(IDS)["y"], q.evaluate(IDS)["y"]) < 2e-3


def test_blocks_follow_their_formula(run):
    x, w = normal(3, 64), normal(5, 64)
    x[:, 0] = 500
    q = yv.Graph(y=yv.input("x", x.shape).dense(w, name="d")).quantize(mode="dynamic", bits=4)
    weights, blocks = named(q, "d").inputs[1], x.reshape(3, 2, 32)
    step = abs(blocks).max(-1, keepdims=True) / 127
    real = weights.type.quantization.dequantize(weights.data)
    expected = (np.rint(blocks / step) * step).reshape(3, 64) @ real.T
    np.testing.assert_allclose(run(q, {"x": x})["y"], expected, rtol=1e-4, atol=1e-3)
    assert weights.dtype is DType.U4 and relative_error(real, w) < 0.085


def test_blocks_confine_an_outlier():
    x, w = normal(8, 256), normal(16, 256)
    x[:, 0], w[:, 0] = 200, 0
    g = yv.Graph(y=yv.input("x", x.shape).dense(w))
    rows, blocks = (g.quantize(mode="dynamic", block=block).evaluate(x=x)["y"] for block in (None, 8))
    assert relative_error(blocks, x @ w.T) < 0.5 * relative_error(rows, x @ w.T)


def test_dynamic_weights_are_saved_once_and_do_not_saturate(tmp_path):
    weights, feeds = np.sign(normal(32, 256)), {"x": np.abs(np.sign(normal(4, 256)))}
    q = yv.Graph(y=yv.input("x", (4, 256)).dense(weights)).quantize(mode="dynamic")
    np.testing.assert_allclose(in_onnx_runtime(q, tmp_path, feeds), feeds["x"] @ weights.T, atol=1e-3)
    stored = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert [each.data_type for each in stored if np.prod(each.dims) > 256] == [onnx.TensorProto.UINT8]


def test_a_dynamic_convolution_is_saved_once(tmp_path):
    g, feeds = yv.Graph(y=yv.input("x", (1, 6, 6, 8)).conv2d(normal(16, 3, 3, 8))), {"x": normal(1, 6, 6, 8)}
    q = g.quantize(mode="dynamic")
    assert relative_error(in_onnx_runtime(q, tmp_path, feeds), q.evaluate(feeds)["y"]) < 1e-4
    stored = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert sum(np.prod(each.dims) >= 16 * 72 for each in stored) == 1


def test_tokens_with_outliers_are_ranged_as_the_graph_runs_unless_a_calibration_is_named():
    x = normal(1, 40, 32)
    x[0, 0] *= 100
    g = yv.Graph(y=yv.input("x", x.shape).dense(normal(8, 32), name="d"))
    chosen, fixed = g.quantize({"x": x}), g.quantize({"x": x}, calibration="minmax")
    errors = [
        relative_error(q.evaluate(x=x)["y"][0, 1:], g.evaluate(x=x)["y"][0, 1:]) for q in (chosen, fixed)
    ]
    assert errors[0] < 0.02 < 0.2 < errors[1]
    assert "no one range" in chosen.precision().reasons["d"] and not fixed.precision().reasons


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_only_the_named_layers_are_quantized(options):
    q = language_model("itself").quantize(IDS, only=["up", "embed"], **options)
    assert [label for label in labels(q) if label.startswith("quantized")] == ["quantized_dense"]
    assert q.precision().reasons == {
        "embed": "its table is also read in float by 'head'",
        "down": "it is not named in only=",
        "head": "it is not named in only=",
    }


def test_the_table_counts_each_weight_once_and_survives_pickling():
    q = pickle.loads(pickle.dumps(language_model("copy").quantize(mode="dynamic", bits=4)))
    rows = {row["layer"]: row for row in q.precision().records()}
    assert (rows["embed"]["bytes"], rows["head"]["bytes"]) == (200 * 64 + 400 * 2, 0)
    assert rows["up"]["bytes"] == 8192 // 2 + 256 * 2 + 256 // 2
    assert (rows["up"]["weights"], rows["up"]["activations"]) == (
        "uint4 in blocks of 32",
        "int8 in blocks of 32",
    )
    assert "shares an embedding" in rows["head"]["reason"]
    assert "uint4 in blocks of 32" in q._repr_mimebundle_()["text/html"]


def test_layers_before_an_unknown_operator_are_quantized():
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "before"),
        helper.make_node("Mystery", ["a"], ["b"], domain="elsewhere"),
        helper.make_node("MatMul", ["b", "w"], ["y"], "after"),
    ]
    x, b, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (2, 4)) for name in "xby")
    graph = helper.make_graph(
        nodes, "g", [x], [y], [numpy_helper.from_array(normal(4, 4), "w")], value_info=[b]
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("elsewhere", 1)]
    q = yv.load(helper.make_model(graph, opset_imports=opsets)).quantize({"x": normal(2, 4)})
    assert named(q, "before").operator.label == "quantized_matmul"
    assert "follows an operator that cannot run" in q.precision().reasons["after"]


def test_a_long_table_joins_repeated_layers():
    h = yv.input("x", (1, 8))
    for number in range(30):
        h = h.dense(8, name=f"block{number}")
    table = yv.Graph(y=h).quantize(mode="dynamic", keep="block7").precision()
    assert [line.split("  ")[0] for line in repr(table).splitlines()[1:-1]] == ["block* ×29", "block7"]
    assert len(table.records()) == 30


@pytest.mark.parametrize("narrow", ["int8", "dynamic", "fp16"])
def test_layers_around_a_branch_and_a_size_from_data_are_narrowed(narrow):
    def branch(name):
        result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (6, 4))
        return helper.make_graph([helper.make_node("MatMul", ["a", "v"], [name])], name, [], [result])

    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "before"),
        helper.make_node("If", ["flag"], ["b"], "choose", then_branch=branch("t"), else_branch=branch("e")),
        helper.make_node("Compress", ["b", "rows"], ["c"], axis=0),
        helper.make_node("MatMul", ["c", "w"], ["y"], "after"),
    ]
    kinds = {"x": (1, (6, 4)), "flag": (9, ()), "rows": (9, (6,)), "y": (1, None)}
    *inputs, y = (helper.make_tensor_value_info(name, *kind) for name, kind in kinds.items())
    weights = [numpy_helper.from_array(normal(4, 4, seed=seed), name) for seed, name in enumerate("wv")]
    g = yv.load(helper.make_model(helper.make_graph(nodes, "g", inputs, [y], weights)))
    feeds = {"x": normal(6, 4), "flag": True, "rows": np.arange(6) % 2 == 0}
    q = g.to_fp16() if narrow == "fp16" else g.quantize(feeds, mode=narrow)
    assert 0 < relative_error(q.compile().run(feeds)["y"], g.evaluate(feeds)["y"]) < 0.05
    assert "branches and loops" in q.precision().reasons["choose"]
