"""Faults that other runtimes have had, each with its right value, and the neighbours of each kind."""

import itertools
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.engines import compiled, evaluated, unfused
from tests.formats.onnx.models import (
    assert_matches,
    floats,
    make_model,
    node,
    noise,
    onnx_runtime,
    single,
)
from ynncore.errors import FormatError, ShapeError
from ynnviz.formats.load import load
from ynnviz.views.graph.drawing import draw_graph

NAN, INF = np.nan, np.inf


@pytest.fixture(params=[evaluated, compiled, unfused])
def engine(request):
    return request.param


@pytest.fixture
def apply(engine):
    """One operator on an input and constants."""
    return lambda kind, x, *operands, **options: engine(load(single(kind, x, *operands, **options)))(
        {"x": x}
    )["y"]


def row(*values):
    return floats(*values).reshape(1, 1, 1, -1)


def along_width(kernel=None, stride=1, dilation=1, pads=None, **others):
    given = {"kernel_shape": kernel and [1, kernel], "pads": pads and [0, pads[0], 0, pads[1]]}
    return {"strides": [1, stride], "dilations": [1, dilation], **given, **others}


def same(actual, expected):
    np.testing.assert_allclose(actual.ravel(), np.ravel(expected), 1e-6, 1e-30)


def test_same_padding_with_dilation(apply):
    options = along_width(stride=2, dilation=2, auto_pad="SAME_UPPER")
    same(apply("Conv", row(1, 2, 3, 4, 5, 6), row(1, 1, 1), **options), [6, 12, 10])


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(2, 1, 3), (3, 3, 2), (1, 4, 2), (4, 2, 1)])
def test_same_padding_at_every_width(engine, mode, kernel, stride, dilation):
    conv = node("Conv", ["x", "w"], ["y"], **along_width(stride=stride, dilation=dilation, auto_pad=mode))
    weights = noise(1, 1, 1, kernel)
    run = engine(load(make_model([conv], {"x": [1, 1, 1, "W"]}, constants={"w": weights})))
    for width in range(1, 9):
        x, count = noise(width), -(-width // stride)
        total = max((count - 1) * stride + (kernel - 1) * dilation + 1 - width, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        padded = np.pad(x, (before, total - before))
        expected = [padded[i * stride :: dilation][:kernel] @ weights.ravel() for i in range(count)]
        assert_matches(run({"x": row(*x)}), {"y": row(*expected)})


def test_divisor_under_ceil_mode(apply):
    options = along_width(3, 2, pads=(1, 1), ceil_mode=1, count_include_pad=1)
    same(apply("AveragePool", row(1, 2, 3, 4, 5, 6), **options), [1, 3, 5, 3])


@pytest.mark.parametrize(
    ("kind", "counting"), [("MaxPool", {}), *(("AveragePool", {"count_include_pad": n}) for n in (0, 1))]
)
@pytest.mark.parametrize(("kernel", "stride", "pads"), [(3, 2, (1, 1)), (2, 3, (0, 1)), (4, 3, (2, 0))])
def test_ceil_mode_at_every_width(engine, kind, counting, kernel, stride, pads):
    pool = node(kind, ["x"], ["y"], **along_width(kernel, stride, pads=pads, ceil_mode=1, **counting))
    model = make_model([pool], {"x": [1, 2, 1, "W"]})
    run, oracle = engine(load(model)), onnx_runtime(model)
    for feeds in ({"x": noise(1, 2, 1, width)} for width in range(4, 10)):
        assert_matches(run(feeds), oracle(feeds))


@pytest.mark.parametrize(("counted", "expected"), [(1, [3, 6, 5]), (0, [4.5, 6, 7.5])])
def test_padding_counted_at_both_edges(apply, counted, expected):
    options = along_width(3, auto_pad="SAME_LOWER", count_include_pad=counted)
    same(apply("AveragePool", row(3, 6, 9), **options), expected)


@pytest.mark.parametrize(
    ("kind", "operands"), [("MaxPool", []), ("AveragePool", []), ("Conv", [row(1, 1, 1)])]
)
def test_window_larger_than_the_input(kind, operands):
    with pytest.raises(ShapeError, match=f"{kind} 'y'.*3 cells does not fit in the 2"):
        load(single(kind, row(1, 2), *operands, **along_width(3, 2)))


@pytest.mark.parametrize(("kind", "expected"), [("MaxPool", [0, -2, 0]), ("AveragePool", [-0.5, -2.5, -2])])
def test_explicit_zeros_are_not_pool_padding(engine, kind, expected):
    nodes = [node("Pad", ["x", "pads"], ["p"]), node(kind, ["p"], ["y"], **along_width(2, 2))]
    feeds = {"x": row(-1, -2, -3, -4)}
    model = make_model(nodes, feeds, constants={"pads": [0, 0, 0, 1] * 2})
    same(engine(load(model))(feeds)["y"], expected)


def test_deconv_output_padding(apply):
    options = along_width(stride=2, pads=(1, 1), output_padding=[0, 1])
    same(
        apply("ConvTranspose", row(1, 2), row(1, 10, 100), floats(0.5), **options), [10.5, 102.5, 20.5, 200.5]
    )


def test_deconv_stride_and_padding(apply):
    options = along_width(stride=2, pads=(1, 1))
    same(apply("ConvTranspose", row(1, 2, 3), row(1, 10, 100), **options), [10, 102, 20, 203, 30])


@pytest.mark.parametrize(
    "options",
    [
        along_width(stride=3, dilation=2, pads=(2, 0), output_padding=[0, 2]),
        along_width(stride=4, pads=(0, 1), group=2),
        along_width(stride=2, auto_pad="SAME_UPPER"),
        along_width(stride=2, auto_pad="SAME_LOWER"),
        along_width(stride=2, output_shape=[4, 10]),
        along_width(stride=2, output_shape=[4, 10], auto_pad="SAME_UPPER"),
    ],
)
def test_deconv_geometry(engine, options):
    feeds = {"x": noise(1, 4, 3, 5)}
    model = single("ConvTranspose", feeds["x"], noise(4, 3, 2, 3), **options)
    assert_matches(engine(load(model))(feeds), onnx_runtime(model)(feeds))


def test_empty_product_is_zero_after_a_run_full_of_nan(engine):
    nodes = [node("MatMul", ["a", "b"], ["product"]), node("Softsign", ["product"], ["y"])]
    run = engine(load(make_model(nodes, {"a": [2, "K"], "b": ["K", 3]})))
    assert np.isnan(run({"a": noise(2, 4) * NAN, "b": noise(4, 3)})["y"]).all()
    assert_matches(run({"a": noise(2, 0), "b": noise(0, 3)}), {"y": np.zeros((2, 3), np.float32)})


def test_zero_size_tensors(apply):
    assert apply("MatMul", noise(2, 0), noise(0, 3)).tolist() == [[0] * 3] * 2
    assert apply("MatMul", noise(1, 0, 5), noise(5, 3)).shape == (1, 0, 3)
    assert apply("Conv", noise(0, 2, 4, 4), noise(3, 2, 3, 3)).shape == (0, 3, 2, 2)
    assert apply("Softmax", noise(3, 0)).shape == (3, 0)
    same(apply("Gemm", noise(1, 0), noise(0, 2), floats(4, 5)), [4, 5])
    same(apply("Concat", noise(0), floats(1, 2), axis=0), [1, 2])


@pytest.mark.parametrize("kind", ["ReduceMax", "ReduceMin", "GlobalMaxPool"])
@pytest.mark.parametrize("values", [(1, NAN, 3), (NAN, *range(40)), (*range(40), NAN)])
def test_nan_through_max(apply, kind, values):
    same(apply(kind, row(*values)), [NAN])


@pytest.mark.parametrize(("kind", "operands"), [("Relu", []), ("Clip", ["zero", "six"]), ("Max", ["zero"])])
def test_nan_through_a_clamp_after_a_conv(engine, kind, operands):
    nodes = [node("Conv", ["x", "w"], ["c"]), node(kind, ["c", *operands], ["y"])]
    feeds, constants = {"x": row(-1, NAN, 3)}, {"w": row(1), "zero": np.float32(0), "six": np.float32(6)}
    same(engine(load(make_model(nodes, feeds, constants=constants)))(feeds)["y"], [0, NAN, 3])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("Sigmoid", [0, 0, 0.5, 1, 1]),
        ("Tanh", [-1, -1, 0, 1, 1]),
        ("Erf", [-1, -1, 0, 1, 1]),
        ("Exp", [0, 0, 1, INF, INF]),
        ("Elu", [-1, -1, 0, 100, 1e30]),
        ("Softplus", [0, 0, np.log(2), 100, 1e30]),
        ("Gelu", [0, 0, 0, 100, 1e30]),
    ],
)
def test_range_reduction_does_not_overflow(apply, kind, expected):
    same(apply(kind, floats(-1e30, -100, 0, 100, 1e30)), expected)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (3,), (1, 3)])
def test_gemm_broadcasts_its_addend(apply, shape):
    y = apply("Gemm", floats([1, 2]), floats([1, 0, 1], [0, 1, 1]), np.full(shape, 10, np.float32))
    assert y.tolist() == [[11, 12, 13]]


@pytest.mark.parametrize("shapes", list(itertools.permutations([(2, 1, 3), (2, 4, 3), ()], 2)))
def test_size_one_broadcasts_in_both_orders(apply, shapes):
    a, b = (np.asarray(noise(*shape)) for shape in shapes)
    np.testing.assert_array_equal(apply("Add", a, b), a + b, strict=True)


@pytest.mark.parametrize(
    ("producer", "expected"),
    [
        (node("MaxPool", ["x"], ["p"], **along_width(2, 2)), [-1, 4]),
        (node("Conv", ["x", "w"], ["p"], **along_width(stride=2)), [-1, 4]),
    ],
)
@pytest.mark.parametrize("outputs", [("p", "y"), ("y",)])
def test_fusing_a_value_that_is_still_needed(engine, producer, expected, outputs):
    nodes = [producer, node("Relu", ["p"], ["r"]), node("Add", ["p", "r"], ["y"])]
    feeds, wanted = {"x": row(-3, -1, 2, 4)}, {"p": row(*expected), "y": row(-1, 8)}
    results = engine(load(make_model(nodes, feeds, outputs, {"w": row(0, 1)})))(feeds)
    assert_matches(results, {name: wanted[name] for name in outputs})


@pytest.mark.parametrize(("kind", "expected"), [("Softmax", [1, 0]), ("LogSoftmax", [0, -INF])])
def test_fully_masked_softmax_row(apply, kind, expected):
    same(apply(kind, floats([-INF, -INF], [0, -INF])), [[NAN, NAN], expected])


def test_resizing_an_input(models, engine):
    graph = load(models / "resnet8_f32.tflite")
    run, pictures = engine(graph), noise(2, 32, 32, 3) * 60 + 128
    first, both, second = (
        next(iter(run(dict.fromkeys(graph.inputs, batch)).values()))
        for batch in (pictures[:1], pictures, pictures[1:])
    )
    np.testing.assert_allclose(both, np.concatenate((first, second)), 1e-4, 1e-6)


def test_resizing_an_input_whose_batch_is_frozen(models, engine):
    graph = load(models / "face_short_fp16.tflite")
    with pytest.raises(ShapeError, match=r"\(2, 128, 128, 3\)"):
        engine(graph)(dict.fromkeys(graph.inputs, noise(2, 128, 128, 3)))


def test_a_batch_frozen_in_a_reshape_is_named(engine):
    model = make_model(
        [node("Reshape", ["x", "s"], ["y"], "flat")], {"x": ["N", 2, 3]}, constants={"s": [1, 6]}
    )
    with pytest.raises(ShapeError, match=r"'flat'.*N = 2"):
        engine(load(model))({"x": noise(2, 2, 3)})


@pytest.mark.parametrize("style", ["QLinear", "QDQ"])
def test_requantization_rounds_half_to_even(engine, style):
    feeds = {"x": row(-10, -6, -2, 1, 2, 5, 6, 10).astype(np.int8)}
    constants = {"w": row(1).astype(np.int8), "one": np.float32(1), "four": np.float32(4), "z": np.int8(0)}
    nodes = [node("QLinearConv", ["x", "one", "z", "w", "one", "z", "four", "z"], ["y"])]
    if style == "QDQ":
        nodes = [node("DequantizeLinear", [name, "one", "z"], [f"real {name}"]) for name in "xw"]
        nodes += [
            node("Conv", ["real x", "real w"], ["c"]),
            node("QuantizeLinear", ["c", "four", "z"], ["y"]),
        ]
    same(engine(load(make_model(nodes, feeds, constants=constants)))(feeds)["y"], [-2, -2, 0, 0, 0, 1, 2, 2])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.uint8(255), np.int8(127)),
        (np.uint8(255), np.int8(-128)),
        (np.int8(-128), np.int8(-128)),
        (np.uint8(255), np.uint8(255)),
    ],
)
@pytest.mark.parametrize("columns", [1, 19])
def test_no_16_bit_saturation_inside_an_int8_dot(apply, a, b, columns):
    y = apply("MatMulInteger", np.full((1, 64), a), np.full((64, columns), b))
    assert y.tolist() == [[64 * int(a) * int(b)] * columns]


def test_fp16_accumulates_in_fp32(apply):
    plane, big = np.full((1, 1, 64, 64), 100, np.float16), np.full((1, 8), 1000, np.float16)
    same(apply("GlobalAveragePool", plane), [100])
    same(apply("AveragePool", plane, kernel_shape=[64, 64]), [100])
    same(apply("RMSNormalization", big, np.ones(8, np.float16), opset=23), [1] * 8)
    same(apply("LayerNormalization", big * np.float16([1, -1] * 4), np.ones(8, np.float16)), [1, -1] * 4)
    same(apply("MatMul", np.ones((1, 4096), np.float16), np.ones((4096, 1), np.float16)), [4096])


@pytest.mark.parametrize("rank", [7, 8])
def test_high_rank(apply, rank):
    y = apply("MatMul", floats(1, 2, 3, 4, 5, 6).reshape(*[1] * (rank - 1), 6), np.ones((6, 1), np.float32))
    assert (y.shape, y.item()) == ((1,) * rank, 21)
    x = noise(*[2] * rank)
    np.testing.assert_array_equal(apply("Transpose", x), x.T)


@pytest.mark.parametrize("size", [9, 38])
def test_sliding_windows(engine, size):
    x = np.arange(size * size, dtype=np.float32).reshape(1, 1, size, size)
    nodes = [node("Conv", ["x", "w"], ["c"]), node("Conv", ["c", "w"], ["y"])]
    model = make_model(nodes, {"x": x}, constants={"w": np.ones((1, 1, 3, 3), np.float32)})
    same(engine(load(model))({"x": x})["y"], 81 * x[..., 2:-2, 2:-2])


ODD_NAMES = ["a:0", "a::b", "x\\", 'q"', "<b>", "node", "", "dup", "dup"]


def oddly_named():
    tensors = ["x:0", *(f"{name}&{i}" for i, name in enumerate(ODD_NAMES[:-1])), "y"]
    nodes = [node("Neg", [tensors[i]], [tensors[i + 1]], name) for i, name in enumerate(ODD_NAMES)]
    return load(make_model(nodes, {"x:0": [2]}))


def test_odd_or_repeated_names_run(engine):
    graph = oddly_named()
    assert [node.name or "" for node in graph.nodes] == ODD_NAMES
    assert len(set(graph.node_names.values())) == 9
    same(engine(graph)({"x:0": floats(1, 2)})["y"], [-1, -2])


def test_odd_or_repeated_names_draw():
    texts = ElementTree.fromstring(draw_graph(oddly_named(), collapse=False).svg).itertext()
    labels = [text.strip() for text in texts]
    assert labels.count("negate") == 9
    assert set(ODD_NAMES) - {""} <= set(labels)


def test_external_weights(engine, models, tmp_path, monkeypatch):
    shutil.copytree(models / "mnist_external", tmp_path / "model", copy_function=shutil.copyfile)
    (tmp_path / "model").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    graph = load("model/mnist.onnx")
    feeds = dict.fromkeys(graph.inputs, noise(1, 1, 28, 28))
    assert_matches(engine(graph)(feeds), onnx_runtime("model/mnist.onnx")(feeds))
    (tmp_path / "model/mnist.onnx.data").unlink()
    with pytest.raises(FormatError, match=r"'mnist.onnx.data', which is missing"):
        load("model/mnist.onnx")


def test_slightly_malformed_published_model(models):
    vectors = [value for value in load(models / "person_detect.tflite").values if value.rank == 1]
    assert {value.type.quantization.axis for value in vectors if value.type.quantization} - {None} == {0}


def test_declared_symbols_that_lie(models):
    outputs = load(models / "yunet_n_dynamic.onnx").outputs
    assert len({outputs[f"cls_{stride}"].shape[1] for stride in (8, 16, 32)}) == 3
