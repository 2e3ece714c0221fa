import numpy as np
import onnxruntime
import pytest
from PIL import Image

import ynnviz as yv
from tests.passes.compress.layers import Layers, add, graph, labels, named, picture, relative_error, relu
from tests.random_graphs import random_graph
from ynncore.graph.node import Node, constant
from ynncore.ir.expr import Symbol
from ynncore.ir.types import DType
from ynncore.ops.movement.layout import Concatenate, Pad
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.spatial.pooling import MaxPool
from ynncore.ops.statistics.normalization import Softmax
from ynncore.passes.quantize.calibration import Observer

MODES = {"int8": 0.04, "dynamic": 0.03, "int4": 0.25}


def exported(g, path, feeds):
    g.save(path / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path / "model.onnx", options).run(None, feeds)


@pytest.mark.parametrize("mode", MODES)
def test_results_stay_close_and_export(layers, run, mode, tmp_path):
    g, feeds = graph(y=layers.mobile(layers.input(batch=Symbol("N")))), layers.feeds(batch=3)
    q = g.quantize((layers.feeds(batch=size) for size in (1, 8, 4)), mode=mode)
    assert "batch_norm" not in labels(q) and labels(q).count("quantized_conv2d") == 4
    actual = run(q, feeds)["y"]
    assert actual.dtype == np.float32
    assert 0 < relative_error(actual, g.evaluate(feeds)["y"]) < MODES[mode]
    assert relative_error(exported(q, tmp_path, feeds)[0], actual) < 0.02


def test_layers_are_int8_per_channel_with_their_activations_and_names(layers):
    g = graph(y=Softmax()(layers.mobile(layers.input())))
    q = g.quantize(layers.feeds())
    assert (labels(q).count("quantize"), labels(q)[-2:]) == (1, ["quantized_dense", "softmax"])
    expand = named(q, "expand")
    assert [origin.name for origin in expand.origins] == ["expand", "norm", "expand_relu"]
    (x, weights, bias), (y,) = expand.inputs, expand.outputs
    assert (q.engine.value_names[y], y.dtype, y.type.quantization.zero_point) == (
        "expand_relu",
        DType.I8,
        -128,
    )
    assert (np.abs(weights.data).reshape(20, -1).max(1) == 127).all() and bias.dtype is DType.I32
    scales = x.type.quantization.scale * weights.type.quantization.scale
    np.testing.assert_array_equal(bias.type.quantization.scale, scales)
    assert "quantized_conv2d" in q._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("mode", MODES)
def test_kept_nodes_stay_in_float(layers, mode):
    g, feeds = graph(y=layers.mobile(layers.input())), layers.feeds()
    q = g.quantize([feeds], mode=mode, keep=["depthwise", "sum", "head"])
    kept = [named(q, name) for name in ("depthwise", "sum", "head")]
    assert [node.operator.label for node in kept] == ["conv2d", "add", "dense"]
    assert all(value.dtype is DType.F32 for node in kept for value in node.inputs)
    assert relative_error(q.evaluate(feeds)["y"], g.evaluate(feeds)["y"]) < MODES[mode]


def test_a_result_that_is_also_an_output_is_not_clamped(layers, run):
    inner, feeds = layers.conv(layers.input(), 8), layers.feeds()
    g = graph(inner=inner, again=inner, y=layers.conv(relu(inner), 4))
    expected, actual = g.evaluate(feeds), run(g.quantize([feeds]), feeds)
    assert list(actual) == list(expected)
    assert all(relative_error(actual[name], expected[name]) < 0.03 for name in expected)


def test_data_movement_stays_on_the_integers(layers, run):
    x, feeds = layers.conv(layers.input(), 8, name="first"), layers.feeds()
    x = Pad(layers.ordered((0, 0), (1, 1), (1, 1), (0, 0)))(x)
    x = MaxPool((2, 2), (1, 1), "valid", layers.channels_first, window=(2, 2))(x, name="max")
    g = graph(y=layers.conv(Concatenate(layers.channel)(x, add(x, layers.random(1))), 4))
    q = g.quantize([feeds])
    assert all(label.startswith("quantize") for label in labels(q)) and labels(q).count("quantize") == 1
    assert named(q, "max").outputs[0].type.quantization == named(q, "first").outputs[0].type.quantization
    assert relative_error(run(q, feeds)["y"], g.evaluate(feeds)["y"]) < 0.03


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_other_layers_and_types(layers, mode, dtype):
    layers = Layers(layers.channels_first, dtype)
    deconv = Deconv((2, 2), (1, 1), "valid", layers.channels_first)
    y = deconv(layers.input(8, 6), layers.random(*layers.ordered(8, 3, 3, 8), scale=0.2), layers.random(8))
    g, feeds = graph(y=Matmul()(y, layers.random(y.shape[-1], 5), layers.random(1, 5))), layers.feeds(8, 6)
    actual = g.quantize([feeds], mode=mode).evaluate(feeds)["y"]
    assert actual.dtype == dtype and relative_error(actual, g.evaluate(feeds)["y"]) < MODES[mode]


def test_a_channel_that_is_switched_off_keeps_its_bias():
    weights = constant(np.array([[1, 1, 1], [1e-12, 0, 0], [0, 0, 0], [0, 0, 0]], np.float32))
    bias, feeds = np.array([0, 5, 0.001, 0], np.float32), Layers().feeds()
    y = graph(y=Dense()(Layers().input(), weights, constant(bias))).quantize([feeds]).evaluate(feeds)["y"]
    np.testing.assert_allclose(y[0, 0, 0, 1:], bias[1:], rtol=1e-5)


def test_four_bit_weights_have_a_scale_per_block():
    layers = Layers()
    g = graph(y=Dense()(layers.input(40), layers.random(6, 40), name="dense"))
    weights = named(g.quantize(mode="int4", block=16), "dense").inputs[1]
    assert (weights.dtype, weights.type.quantization.scale.shape) == (DType.I4, (6, 3))


def test_tensors_that_hold_infinity_stay_in_float():
    layers = Layers()
    masked = add(
        relu(layers.conv(layers.input(), 2)), constant(np.array([0, -np.inf], np.float32)), name="mask"
    )
    g, feeds = graph(y=layers.conv(relu(masked), 3)), layers.feeds()
    q = g.quantize([feeds])
    assert named(q, "mask").operator.label == "add"
    assert relative_error(q.evaluate(feeds)["y"], g.evaluate(feeds)["y"]) < 0.03


@pytest.mark.parametrize("percentile", [90, 99, 99.9, 100])
def test_streamed_percentiles_match_numpy(percentile):
    rng, observer = np.random.default_rng(0), Observer(percentile)
    batches = [(rng.standard_t(3, 20_000) * scale + 1).astype(np.float32) for scale in (1, 300, 20)]
    for batch in batches:
        observer.observe(batch)
    expected = np.percentile(np.concatenate(batches), [100 - percentile, percentile], method="nearest")
    np.testing.assert_allclose(observer.range(), expected, rtol=0.01)


def test_percentile_calibration_ignores_an_outlier():
    layers = Layers()
    g, feeds, spoilt = graph(y=layers.conv(layers.input(size=64), 4)), *(layers.feeds(size=64) for _ in "ab")
    spoilt["x"][0, 0, 0, 0] = 1000
    minmax, percentile = (
        relative_error(g.quantize([spoilt], calibration=kind).evaluate(feeds)["y"], g.evaluate(feeds)["y"])
        for kind in ("minmax", "percentile")
    )
    assert percentile < 0.02 < 0.5 < minmax


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": []}, "needs samples"),
        ({"samples": None}, "list of dicts"),
        ({"samples": np.zeros((2, 3))}, "sample 0 is of type ndarray"),
        ({"samples": [Layers().feeds(), Layers().feeds(4)]}, "sample 1: input 'x' is f32"),
        ({"samples": [{"x": np.full((2, 12, 12, 3), np.nan)}]}, "holds NaN"),
        ({"mode": "int2"}, "mode must be"),
        ({"calibration": "entropy"}, "calibration must be"),
        ({"percentile": 0.999}, "above 50"),
        ({"calibration": "minmax", "percentile": 99}, "cuts nothing off"),
        ({"block": 32}, "applies to mode 'int4'"),
        ({"bits": 4}, "applies to mode 'dynamic'"),
        ({"mode": "dynamic", "bits": 3}, "bits must be 8 or 4"),
        ({"only": "stem_relu"}, "in only=, so there is nothing"),
        ({"mode": "int4", "block": 0}, "block must be"),
        ({"keep": "stme"}, "'stme'.*'stem'"),
        ({"keep": "stem"}, "nothing to quantize"),
    ],
)
def test_wrong_requests_are_explained(options, message):
    with pytest.raises(yv.Error, match=message):
        graph(y=Layers().stem(Layers().input())).quantize(**options)


def test_weights_that_are_not_finite_are_named():
    layer = Node(Dense(), (Layers().input(), constant(np.full((2, 3), np.inf, np.float32))), "broken")
    with pytest.raises(yv.Error, match="dense 'broken' has NaN or infinity"):
        graph(y=layer.outputs[0]).quantize(mode="dynamic")


def test_a_quantized_graph_has_nothing_left_to_quantize():
    feeds = Layers().feeds()
    with pytest.raises(yv.Error, match="Start from the float model"):
        graph(y=Layers().stem(Layers().input())).quantize([feeds]).quantize([feeds])


def answer(run, g, image):
    (scores,) = run(g, dict.fromkeys(g.inputs, image)).values()
    return scores.argmax(-1).tolist()


@pytest.mark.parametrize("options", [{}, {"calibration": "percentile"}, {"mode": "dynamic"}], ids=str)
def test_resnet8_keeps_its_answer(models, run, options):
    g = yv.load(models / "resnet8_f32.tflite")
    images = [picture(models, name, 32) for name in ("cat.bmp", "grace_hopper.bmp", "kitten_224.png")]
    assert answer(run, g.quantize([dict.fromkeys(g.inputs, x) for x in images], **options), images[0]) == [3]


def test_vww_keeps_its_answers(models, run):
    g = yv.load(models / "vww_f32.tflite")
    planes = [np.asarray(Image.open(models / "samples" / name)) for name in ("person.bmp", "no_person.bmp")]
    images = (np.stack(planes).view(np.int8)[..., None].repeat(3, -1).astype(np.float32) + 128) / 255
    assert answer(run, g.quantize(dict.fromkeys(g.inputs, images)), images) == [1, 0]


def test_resnet18_stays_close_and_onnx_runtime_agrees(run, tmp_path):
    g = graph(logits=named(yv.zoo.resnet18(size=96), "logits").outputs[0])
    ((name, x),) = g.inputs.items()
    shape = [size if isinstance(size, int) else 1 for size in x.shape]
    sample, feeds = ({name: np.random.default_rng(seed).normal(size=shape).astype("f4")} for seed in (0, 1))
    q = g.quantize([sample])
    (expected,), (actual,) = run(g, feeds).values(), run(q, feeds).values()
    assert relative_error(actual, expected) < 0.1
    assert relative_error(exported(q, tmp_path, feeds)[0], actual) < 0.05


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_keep_their_interface_and_origins(seed):
    g, feeds = random_graph(seed, symbolic=seed % 2 == 1, steps=12)
    x = yv.input("extra", (2, 4))
    g, feeds = yv.Graph(**g.outputs, last=x.dense(3)), feeds | {"extra": np.ones((2, 4))}
    feeds = {name: feeds[name] for name in g.inputs}
    expected = [(name, y.dtype, y.shape) for name, y in g.evaluate(feeds).items()]
    for mode in MODES:
        q = g.quantize([feeds], mode=mode)
        assert [(name, y.dtype, y.shape) for name, y in q.evaluate(feeds).items()] == expected
        assert all(node.origins and set(node.origins) <= set(g.engine.nodes) for node in q.engine.nodes)
