import numpy as np
import onnx
import pytest

import ynnviz as yv
from tests.formats.export.checking import check_export, run_elsewhere
from tests.random_graphs import larger_feeds, random_engine_graph
from ynncore.errors import FormatError, ShapeError, UnsupportedError
from ynncore.evaluate.graphs import evaluate, evaluate_values
from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.graph.operator import Primitive, Unknown
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Op, Symbol
from ynncore.ir.stage import compute
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense
from ynncore.ops.products.sparse import SparseConv, compress_rows
from ynncore.ops.quantized.convert import Quantize
from ynncore.ops.quantized.parameters import quantize_constant
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.ops.spatial.pooling import MaxPool
from ynncore.passes.driver import optimize
from ynnviz.formats.export import export_onnx
from ynnviz.formats.load import load

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RNG = np.random.default_rng(0)
FLOAT_MODELS = """face_full_sparse.tflite face_short_fp16.tflite micro_kws_f32.onnx mnist_cntk.onnx
    resnet8_f32.tflite selfie_seg_fp16.tflite transformer_encoder.onnx vww_f32.tflite yunet_n_dynamic.onnx"""
COARSE_MODELS = "kws_dscnn_hybrid.tflite micro_kws_qdq.onnx squeezenet_fp16.onnx"
INTEGER_MODELS = "mobilenet_v1_025_128_uint8.tflite person_detect.tflite resnet8_int8.tflite vww_int8.tflite"
TOLERANCES = dict.fromkeys(FLOAT_MODELS.split(), 1e-4) | dict.fromkeys(COARSE_MODELS.split(), 2e-2)
TOLERANCES |= dict.fromkeys(INTEGER_MODELS.split(), 5e-2)  # steps add up through their layers


def given(name, *shape, dtype=DType.F32):
    return Value(TensorType(dtype, tuple(Symbol(n) if isinstance(n, str) else n for n in shape)), name)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def kinds(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs(seed):
    graph, feeds = random_engine_graph(seed, symbolic=seed % 2 == 1)
    larger = larger_feeds(graph, feeds, seed)
    try:
        bind_sizes(graph, {name: array.shape for name, array in larger.items()})
    except ShapeError:  # the graph holds only for some sizes
        larger = feeds
    check_export(graph, feeds, larger)


def random_feeds(graph):
    feeds = {}
    for port, x in graph.inputs.items():
        shape = [
            size if isinstance(size, int) else 2 if axis == 0 else 32 for axis, size in enumerate(x.shape)
        ]
        limits = (-1, 1) if x.dtype.is_float else x.dtype.limits if x.dtype.bits == 8 else (0, 100)
        feeds[port] = np.random.default_rng(0).uniform(*limits, shape).astype(x.dtype.numpy)
    return feeds


@pytest.mark.parametrize("name", INTEGER_MODELS.split())
def test_each_int8_operator_is_within_one_step(models, name):
    graph = load(models / name)
    contents = dict(evaluate_values(graph, random_feeds(graph)))
    for node in graph.nodes:
        ports = {x: Value(x.type, f"x{i}") for i, x in enumerate(node.inputs) if x.data is None}
        alone = Graph({"y": node.operator(*(ports.get(x, x) for x in node.inputs))})
        found = run_elsewhere(
            export_onnx(alone), alone, {port.name: contents[x] for x, port in ports.items()}
        )
        steps = abs(found["y"].astype(int) - contents[node.outputs[0]])
        assert steps.max() <= 1, graph.describe(node)
        assert steps.sum() <= 2 + 0.02 * steps.size, graph.describe(node)


@pytest.mark.parametrize("name", TOLERANCES)
def test_published_models(models, name):
    graph = load(models / name)
    feeds = random_feeds(graph)

    def compare(found, expected):
        for port, wanted in expected.items():
            scale = 255 if name in INTEGER_MODELS else abs(wanted).max()
            np.testing.assert_allclose(found[port], wanted, 0, 1e-6 + TOLERANCES[name] * scale)

    model = check_export(graph, feeds, compare=compare)
    assert {"Conv", "QLinearConv", "MatMul", "MatMulInteger"} & set(kinds(model))
    tensors = {tensor for node in model.graph.node for tensor in node.output}
    assert {y.name for y in graph.values if y.producer and y.name and graph.consumers[y]} <= tensors


def corner_values(dtype):
    if dtype.is_float:
        numbers = [0, 1e-20, 1e-4, 0.3, 0.5, 1, 1.5, 2, 2.5, 7, 40, 1e10, np.inf]
        return np.array([np.nan, *numbers, *(-float(n) for n in numbers)], dtype.numpy)
    low, high = dtype.limits
    numbers = [low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, dtype.bits - 1, dtype.bits, high - 1, high]
    return np.array([n for n in numbers if low <= n <= high], dtype.numpy)


def compare_each(found, expected):
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found[name], wanted, 2e-6, 2e-7, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], wanted, err_msg=name)


UNARY = list(Op)[list(Op).index(Op.NOT) :]
ON_FLOATS = {Op.ATAN2, Op.COPYSIGN, Op.FMA, *UNARY[UNARY.index(Op.SQRT) : UNARY.index(Op.LEADING_ZEROS)]}
ON_INTEGERS = {Op.AND, Op.OR, Op.XOR, Op.NOT, Op.SHL, Op.SHR, Op.LEADING_ZEROS, Op.POPCOUNT}


@pytest.mark.parametrize("label", ["f32", "f64", "int8", "uint8", "i16", "u16", "i32", "u32", "i64", "u64"])
@pytest.mark.parametrize("op", Op)
def test_every_primitive_on_corner_values(op, label):
    dtype = DType.of(label)
    if op in (ON_INTEGERS if dtype.is_float else ON_FLOATS):
        dtype = DType.I32 if dtype.is_float else DType.F32
    numbers = corner_values(dtype)
    a, b = given("a", numbers.size, 1, dtype=dtype), given("b", numbers.size, dtype=dtype)
    y = Math(op)(*((a,) if op in UNARY else (a, b, a) if op is Op.FMA else (a, b)))
    graph, feeds = Graph({"y": y}, [a, b]), {"a": numbers[:, None], "b": numbers}
    model = check_export(graph, feeds, compare=compare_each)
    compare_each(evaluate(load(model), feeds), evaluate(graph, feeds))


@pytest.mark.parametrize(
    "label", ["bool", "int4", "uint2", "int8", "uint8", "i16", "i32", "u32", "i64", "u64", "f16"]
)
def test_conversions_saturate(label):
    numbers = np.concatenate([corner_values(DType.F32), np.float32([127.9, -128.9, 2**31, 2**63, 2**64])])
    check_export(Graph({"y": Convert(DType.of(label))(given("x", numbers.size))}), {"x": numbers})


def small_network(*names):
    y = given("image:0", "N", "H", "W", 3)
    for depth, name in zip((3, 4), names, strict=True):
        y = Conv((1, 1), (1, 1), "same")(y, constant(normal(4, 3, 3, depth), f"filter{depth}"), name=name)
        y = MaxPool((2, 2), (1, 1), window=(2, 2))(Clamp(low=0)(y))
    return y


def test_transposes_cancel_between_layers():
    model = export_onnx(Graph({"y": small_network(None, None)}))
    assert kinds(model) == ["Transpose", *["Conv", "Relu", "MaxPool"] * 2, "Transpose"]


def test_names_order_and_symbols_survive():
    y = small_network("stem", 'odd "name"')
    (image,) = Graph({"y": y}).inputs.values()
    outputs = {"z": y, "again": y, "image:0": image, "copy": image, "fixed": constant(normal(2))}
    graph = Graph(outputs, [given("unused", 1), image])
    model = check_export(graph, *({"unused": [0], "image:0": normal(n, 9 + n, 8, 3)} for n in (1, 4)))
    loaded = load(model)
    assert [(name, y.shape) for name, y in loaded.outputs.items()] == [
        (n, y.shape) for n, y in outputs.items()
    ]
    assert [node.name for node in model.graph.node if node.op_type == "Conv"] == ["stem", 'odd "name"']
    assert {"stem", "filter3", "filter4"} <= set(loaded.value_names.values())


@pytest.mark.parametrize("label", ["int8", "uint8", "int4", "uint4", "int2"])
@pytest.mark.parametrize("mode", ["static", "dynamic", "weights only"])
@pytest.mark.parametrize("layer", ["conv", "deconv", "dense", "blocks"])
def test_quantized_products(layer, mode, label):
    dtype, steps = DType.of(label), ((2, 2), (1, 1), "same")
    operator = {"conv": Conv(*steps), "deconv": Deconv(*steps)}.get(layer, Dense())
    real = normal(6, 16) if isinstance(operator, Dense) else normal(6, 3, 3, 16)
    grouping = (1, 8) if layer == "blocks" else (0, None)
    weights = quantize_constant(real, dtype, *grouping, symmetric=dtype.is_signed)
    x = given("x", "N", 5, 4, 16)
    if mode == "static":
        y = Quantized(operator, Quantization(0.3, -7), low=0)(Quantize(Quantization(0.03, 5))(x), weights)
    else:
        y = Quantized(operator, dynamic=mode == "dynamic")(x, weights, constant(normal(6)))
    check_export(Graph({"y": y}), {"x": normal(2, 5, 4, 16)})


def test_int8_layers_are_written_as_qdq():
    graph = yv.zoo.resnet18(size=32, width=0.125).quantize({"image": normal(1, 32, 32, 3)}).engine
    model = export_onnx(graph)
    producers = {node.output[0]: node for node in model.graph.node}
    readers = {name: node.op_type for node in model.graph.node for name in node.input}
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Add", "MaxPool")]
    assert len(layers) == 29 and {readers[node.output[0]] for node in layers} == {"QuantizeLinear"}
    weights = {
        producers[name].op_type for node in layers if node.op_type == "Conv" for name in node.input[1:]
    }
    assert weights == {"DequantizeLinear"}
    labels = [node.operator.label for node in optimize(load(model)).graph.nodes]
    assert (labels.count("quantized_conv2d"), labels.count("quantized_add")) == (20, 8)


def test_a_sparse_convolution():
    rows = compress_rows(normal(6, 5) * (normal(6, 5) > 0), "w")
    check_export(Graph({"y": SparseConv()(given("x", "N", 3, 3, 5), *rows)}), {"x": normal(2, 3, 3, 5)})


def defined_by(element):
    class Own(Primitive):
        def define(self, x):
            return compute("own", x.shape, lambda i, j: element(x, i, j))

    return Graph({"y": Own()(given("x", "N", 5), name="mine")})


def running_sum(x, i, j):
    k = build.axis("k", j + 1)
    return build.reduce(Op.ADD, [k], x[i, k])


@pytest.mark.parametrize(
    "element",
    [
        running_sum,
        lambda x, i, j: x[i, (i + j) % 5] * build.cast(i - j, DType.F32),
        lambda x, i, j: build.guard(i >= 1, x[i - 1, 4 - j], -1),
    ],
)
def test_operators_need_no_rule(element):
    check_export(defined_by(element), {"x": normal(1, 5)}, {"x": normal(7, 5)})


def test_refusals_name_the_cause():
    x = given("x", 2)
    with pytest.raises(UnsupportedError, match="own 'mine' cannot be saved"):
        export_onnx(defined_by(lambda x, i, j: build.bitcast(x[i, j], DType.I32)))
    with pytest.raises(UnsupportedError, match="Mystery"):
        export_onnx(Graph({"y": Node(Unknown("Mystery", (x.type,), "no definition"), (x,)).outputs[0]}))
    with pytest.raises(FormatError, match="both named 'x'"):
        export_onnx(Graph({"x": Clamp(low=0)(x)}))
    with pytest.raises(FormatError, match="empty name"):
        export_onnx(Graph({"": x}))
    with pytest.raises(FormatError, match="2 GB"):
        export_onnx(Graph({"y": constant(np.broadcast_to(np.float32(0), (2**29,)))}))


def test_a_long_chain():
    y = given("x", 2)
    for _ in range(3000):
        y = Math(Op.NEG)(y)
    model = export_onnx(Graph({"y": y}))
    onnx.checker.check_model(model)
    assert kinds(model) == ["Neg"] * 3000
