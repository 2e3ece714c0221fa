"""ONNX Runtime's own operators, against ONNX Runtime."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import ynnviz as yv
from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime
from ynnviz.formats.onnx.contrib import CONTRIBUTED

RANDOM = np.random.default_rng(0)
CASES = {}


class Fed:
    """An operand that is an input of the model. The first operand always is."""

    def __init__(self, data, shape=None):
        self.data, self.shape = np.asarray(data), shape


def model_of(kind, *operands, outputs="y", **attributes):
    operands = [operands[0] if isinstance(operands[0], Fed) else Fed(operands[0]), *operands[1:]]
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    fed = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, Fed)}
    constants = {name: x for name, x in zip(names, operands, strict=True) if name and name not in fed}
    results = [name.strip("_") for name in outputs.split()]
    domain = "" if kind == "SimplifiedLayerNormalization" else "com.microsoft"
    feeds = {name: x.data for name, x in fed.items()}
    only = node(kind, names, results, "layer", domain=domain, **attributes)
    model = make_model([only], feeds, list(filter(None, results)), constants)
    for declared, x in zip(model.graph.input, fed.values(), strict=True):
        for size, name in zip(declared.type.tensor_type.shape.dim, x.shape or "", strict=False):
            if name != ".":
                size.dim_param = name
    if "scores" in results:  # ONNX Runtime cannot infer this type.
        model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    return model, feeds


def case(kind, *operands, tolerance=1e-5, **options):
    number = sum(name.startswith(f"{kind}-") for name in CASES)
    CASES[f"{kind}-{number}"] = (kind, operands, options, tolerance)


def levels(*shape, dtype=np.uint8, low=None, high=None):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min if low is None else low, high or limits.max + 1, shape).astype(dtype)


def weights(*shape):
    """Of 7 bits, since ONNX Runtime's products of signed weights saturate on CPUs without VNNI."""
    return levels(*shape, dtype=np.int8) // 2


def scales(*shape):
    return RANDOM.uniform(0.01, 0.03, shape).astype(np.float32)


def ids(*rows):
    return np.array(rows, np.int32)


def quantized(*shape, dtype=np.uint8):
    return levels(*shape, dtype=dtype), scales(), levels(dtype=dtype, low=90, high=120)


X, PICTURE, FILTER = noise(2, 5, 8), noise(1, 4, 5, 5), noise(6, 2, 3, 3)
for activation, numbers in [
    ("Relu", []),
    ("Clip", [-1.0, 2.0]),
    ("LeakyRelu", [0.2]),
    ("HardSigmoid", [0.1, 0.4]),
]:
    extra = {"activation_params": numbers} if numbers else {}
    case("FusedConv", PICTURE, FILTER, noise(6), group=2, pads=[1, 0, 1, 0], activation=activation, **extra)
case("FusedConv", PICTURE, FILTER, None, Fed(noise(1, 6, 3, 3)), group=2, activation="Tanh")
case("FusedGemm", X[0], noise(3, 8), noise(3), transB=1, alpha=0.5, activation="Elu", activation_alpha=2.0)
case("FusedGemm", X[0], noise(8, 3), activation="ThresholdedRelu", activation_alpha=0.5)
case("FusedMatMul", X, Fed(noise(2, 3, 8)), transB=1, alpha=0.25)
case("FusedMatMul", noise(8, 2, 5), Fed(noise(8, 2, 3)), transA=1, transBatchA=1, transBatchB=1)
case("TransposeMatMul", X, noise(5, 3), transA=1)
case("Gelu", X)
case("BiasGelu", X, noise(8))
case("FastGelu", X, noise(8))
case("QuickGelu", X)
case("Trilu", X, np.int64(1), upper=0)
case("GatherND", X, np.array([[1, 2], [0, 4]]))
case("GridSample", PICTURE, noise(1, 3, 2, 2), padding_mode="border")
case("QuantizeLinear", X, scales(), np.int16(3))
case("DequantizeLinear", levels(2, 3, dtype=np.uint16), scales(3), levels(3, dtype=np.uint16), axis=1)

case("SimplifiedLayerNormalization", X, noise(5, 8), axis=1, outputs="y gain")
case("SkipLayerNormalization", Fed(X, "NT"), Fed(noise(5, 8), "T"), *noise(3, 8), outputs="y _ _ sum")
case("SkipLayerNormalization", X.astype("f2"), *(x.astype("f2") for x in (X[::-1], noise(8))), tolerance=1e-3)
case("SkipSimplifiedLayerNormalization", X, Fed(X[::-1]), *noise(2, 8), epsilon=0.1, outputs="y _ _ sum")
IDS, MASK = ids([1, 5, 2], [0, 6, 6]), ids([1, 1, 1], [1, 1, 0])
TABLES = noise(7, 8), noise(4, 8), noise(2, 8)
case(
    "EmbedLayerNormalization",
    Fed(IDS, "NT"),
    Fed(MASK, "NT"),
    *TABLES,
    *noise(2, 8),
    Fed(MASK, "NT"),
    outputs="y n",
)
case(
    "EmbedLayerNormalization",
    IDS,
    None,
    *TABLES[:2],
    None,
    *noise(2, 8),
    None,
    ids([3, 0, 1]),
    outputs="y n sum",
)
TABLES = levels(7, 8), levels(4, 8), levels(2, 8), levels(8), levels(8)
case("QEmbedLayerNormalization", IDS, MASK, *TABLES, MASK, *scales(5), *levels(5), outputs="y n")

for dtype in (np.uint8, np.int8):
    RESULT = np.float32(0.05), dtype(100)
    for kind in ("QLinearAdd", "QLinearMul"):
        case(kind, *quantized(2, 3, 4, dtype=dtype), *quantized(3, 1, dtype=dtype), *RESULT)
    case(
        "QLinearSoftmax",
        *quantized(2, 3, 4, dtype=dtype),
        np.float32(1 / 256),
        dtype(np.iinfo(dtype).min),
        opset=13,
    )
RESULT, IMAGE = (np.float32(0.02), np.uint8(100)), quantized(1, 4, 5, 6)
case("QLinearSoftmax", *quantized(2, 3, 4), np.float32(1 / 256), np.uint8(0), opset=11, axis=1)
case("QLinearSigmoid", IMAGE[0], IMAGE[1], None, np.float32(1 / 256), None)
case("QLinearLeakyRelu", *IMAGE, *RESULT, alpha=0.3)
for is_last in (0, 1):
    case("QLinearGlobalAveragePool", *IMAGE, *RESULT, channels_last=is_last)
    case("QLinearAveragePool", *IMAGE, *RESULT, kernel_shape=[3, 2], pads=[1, 0, 1, 1], channels_last=is_last)
case(
    "QLinearConv",
    *IMAGE,
    weights(3, 6, 2, 2),
    scales(3),
    np.int8(0),
    np.float32(0.2),
    np.uint8(99),
    channels_last=1,
)
case("NhwcMaxPool", IMAGE[0], kernel_shape=[2, 2], strides=[2, 1])
case("QLinearWhere", noise(3, 4) > 0, *quantized(3, 4), *quantized(4), *RESULT)
case("QLinearConcat", *RESULT, Fed(levels(2, 3)), *RESULT, *quantized(2, 5), axis=-1)
WEIGHTS = weights(8, 6), scales(6), np.zeros(6, np.int8)
case(
    "QGemm",
    *quantized(3, 8),
    *WEIGHTS,
    20 * levels(6, dtype=np.int8).astype("i4"),
    np.float32(0.1),
    np.uint8(128),
)
case("QGemm", *quantized(8, 3), *quantized(6, 8), ids(*range(6)) * 99, transA=1, transB=1, alpha=0.5)
case("DynamicQuantizeMatMul", Fed(X, "NT"), *WEIGHTS, noise(6))
case(
    "MatMulIntegerToFloat", levels(2, 3, 8), levels(8, 6), Fed(scales(1)), scales(6), Fed(levels()), levels(6)
)
LSTM = weights(1, 8, 12), weights(1, 3, 12), noise(1, 24), None, None, None, None
ZEROS = np.zeros((1, 12), np.int8)
case(
    "DynamicQuantizeLSTM",
    X,
    *LSTM,
    scales(1, 12) / 8,
    ZEROS,
    scales(1) / 8,
    ZEROS[:, 0],
    hidden_size=3,
    outputs="y h c",
    tolerance=0.02,
)

ROWS, FACTORS = Fed(noise(2, 3, 64), "NT"), scales(6, 2) * np.float32([[1, -1], [0, 1], [-1, -1]] * 2)
BLOCKS = {"K": 64, "N": 6, "block_size": 32}
for bits in (2, 4, 8):
    case("MatMulNBits", ROWS, levels(6, 2, 4 * bits), FACTORS, bits=bits, **BLOCKS)
    case(
        "MatMulNBits",
        ROWS,
        levels(6, 2, 4 * bits),
        FACTORS,
        levels(6, max(bits // 4, 1)),
        None,
        noise(6),
        bits=bits,
        **BLOCKS,
    )
    case("GatherBlockQuantized", Fed(IDS, "NT"), levels(7, 8 * bits), scales(7, 4), bits=bits, block_size=16)
case("MatMulNBits", ROWS, levels(6, 2, 16), FACTORS, accuracy_level=4, tolerance=0.01, **BLOCKS)
case("MatMulNBits", noise(3, 40), levels(6, 3, 8), scales(18), levels(12), K=40, N=6, block_size=16)
case("MatMulNBits", ROWS, levels(6, 2, 16), FACTORS, 8 + noise(6, 2), **BLOCKS)
case("MatMulNBits", ROWS, levels(6, 2, 16), FACTORS, None, ids(0, 1).repeat(32)[::-1], **BLOCKS)
for packed, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
    TABLE = levels(32, 20, dtype=np.int8, low=low, high=low + 16).astype(packed)
    case("GatherBlockQuantized", IDS, TABLE, -scales(32, 2), block_size=16)
    case("GatherBlockQuantized", IDS, TABLE, scales(2, 20), TABLE[:2], block_size=16, quantize_axis=0)
case("GatherBlockQuantized", IDS, levels(7, 24), scales(7, 3), levels(7, 2), block_size=16)
for book in (0, 1):
    case("MatMulBnb4", noise(3, 20), levels(50), scales(7), K=20, N=5, block_size=16, quant_type=book)

PROJECTION, TOKENS = (noise(8, 24) / 2, noise(24)), Fed(X, "NT")
PADDING = ids([1, 1, 1, 1, 1], [1, 1, 0, 1, 0])
for mask in (None, Fed(ids(5, 2), "N"), Fed(PADDING, "NT"), levels(2, 5, 5, dtype=np.int32, low=0, high=9)):
    case("Attention", TOKENS, *PROJECTION, mask, num_heads=2)
case("Attention", X, *PROJECTION, ids(5, 4, 0, 2), None, Fed(noise(1, 2, 5, 5)), num_heads=2, scale=0.3)
case("Attention", X, *PROJECTION, PADDING, qkv_hidden_sizes=[6, 6, 12], num_heads=3, mask_filter_value=-2.0)
PAST = Fed(noise(2, 2, 2, 3, 4), ".N.P")
case(
    "Attention",
    TOKENS,
    *PROJECTION,
    Fed(np.ones((2, 8), "i4"), "NS"),
    PAST,
    num_heads=2,
    unidirectional=1,
    outputs="y present",
)
case(
    "QAttention",
    levels(2, 5, 8),
    weights(8, 24),
    noise(24),
    scales(),
    scales(24) / 4,
    None,
    np.uint8(120),
    np.zeros(24, np.int8),
    PAST.data,
    num_heads=2,
    unidirectional=1,
    outputs="y present",
)
KEYS, CACHE = (
    [Fed(noise(2, 3, 8, seed=n), "NL") for n in (1, 2)],
    [Fed(noise(2, 2, 4, 4, seed=n), "N.P") for n in (1, 2)],
)
case(
    "MultiHeadAttention",
    TOKENS,
    *KEYS,
    noise(24),
    Fed(MASK, "NL"),
    Fed(noise(2, 1, 5, 3), "N.TL"),
    num_heads=2,
)
case("MultiHeadAttention", TOKENS, *CACHE, np.float32([1] * 8 + [0] * 16), num_heads=2)
case(
    "MultiHeadAttention",
    KEYS[0],
    *KEYS,
    None,
    None,
    None,
    *CACHE,
    num_heads=2,
    unidirectional=1,
    outputs="y k v",
)
case(
    "MultiHeadAttention",
    KEYS[0],
    *KEYS,
    None,
    None,
    noise(1, 2, 3, 7),
    *CACHE,
    num_heads=2,
    outputs="y k v scores",
)

ANGLES = np.cos(noise(12, 8)), np.sin(noise(12, 8))
case("RotaryEmbedding", Fed(noise(2, 3, 32), "NT"), Fed(np.array([4])), *ANGLES)
case(
    "RotaryEmbedding",
    noise(2, 2, 3, 20),
    Fed(IDS.astype("i8")),
    *ANGLES,
    interleaved=1,
    rotary_embedding_dim=16,
    num_heads=2,
)


def grouped(length, past, last, total, *more, packed=False, **options):
    q, k, v = (Fed(noise(len(last), length, 16 * n, seed=seed), "NT") for seed, n in enumerate((4, 2, 2)))
    if packed:
        q, k, v = Fed(np.concatenate([q.data, k.data, v.data], -1), "NT"), None, None
    cache = [None if past is None else Fed(noise(len(last), 2, past, 16, seed=n), "N.P") for n in (1, 2)]
    lengths = Fed(ids(*last), "N"), np.int32(total)
    case(
        "GroupQueryAttention",
        q,
        k,
        v,
        *cache,
        *lengths,
        *more,
        num_heads=4,
        kv_num_heads=2,
        outputs="y k v",
        **options,
    )


grouped(3, None, [2, 2], 3)
grouped(3, 0, [2, 2], 3, *ANGLES, do_rotary=1, packed=True)
grouped(1, 5, [5, 2], 6, *ANGLES, do_rotary=1, rotary_interleaved=1, scale=0.1)
grouped(1, 9, [5, 2], 6, local_window_size=3, softcap=2.0)
grouped(3, 4, [6], 7, *ANGLES, Fed(np.array([[9, 1, 4]]), "NT"), Fed(noise(1, 4, 3, 7)), do_rotary=1)
grouped(3, 0, [2, 2], 3, None, None, None, None, noise(4))
grouped(1, 2, [2, 2], 3, smooth_softmax=1)
grouped(3, 0, [2, 2], 3, causal=0)


def built(name):
    kind, operands, options, _ = CASES[name]
    model, feeds = model_of(kind, *operands, **options)
    if kind == "GatherBlockQuantized":  # Its table comes first, and must be constant.
        inputs = model.graph.node[0].input
        inputs[0], inputs[1] = inputs[1], inputs[0]
    return model, feeds


def assert_close(actual, expected, tolerance):
    """ONNX Runtime's 8-bit kernels round their own way, so those results may be a level apart."""
    for name, wanted in expected.items():
        if wanted.dtype.itemsize == 1 and wanted.shape == actual[name].shape:
            gaps = np.abs(actual[name].astype(int) - wanted)
            assert (actual[name].dtype, gaps.max() <= 1, gaps.mean() < 0.1) == (wanted.dtype, True, True)
        else:
            assert_matches({name: actual[name]}, {name: wanted}, tolerance)


@pytest.mark.parametrize("name", CASES)
def test_an_operator_gives_onnx_runtimes_result(name):
    model, feeds = built(name)
    graph, expected, tolerance = yv.load(model), onnx_runtime(model)(feeds), CASES[name][-1]
    assert [each.name for each in graph.engine.nodes] == ["layer"]
    assert_close(graph.evaluate(feeds), expected, tolerance)
    assert_close(graph.compile(threads=1).run(feeds), expected, tolerance)


@pytest.mark.parametrize("name", {kind: name for name, (kind, *_) in CASES.items()}.values())
def test_an_operator_saves_as_standard_ones(name, tmp_path):
    model, feeds = built(name)
    yv.load(model).save(tmp_path / "m.onnx")
    assert_close(onnx_runtime(tmp_path / "m.onnx")(feeds), onnx_runtime(model)(feeds), CASES[name][-1])


def test_packed_queries_keys_and_values():
    """ONNX Runtime has these forms on GPUs only."""
    q, k, v = (noise(2, 3, 2, 4, seed=n) for n in range(3))
    model, feeds = model_of("MultiHeadAttention", *(x.reshape(2, 3, 8) for x in (q, k, v)), num_heads=2)
    expected = onnx_runtime(model)(feeds)
    for operands in ([np.stack([q, k, v], 3)], [q.reshape(2, 3, 8), np.stack([k, v], 3)]):
        model, feeds = model_of("MultiHeadAttention", *operands, num_heads=2)
        assert_matches(yv.load(model).evaluate(feeds), expected)


@pytest.mark.parametrize("length_is_fed", [False, True])
def test_a_decoder_runs_its_prompt_and_then_tokens_from_one_compile(length_is_fed):
    operands = ["qkv", "", "", "past_k", "past_v", "last", "total", "cos", "sin"]
    options = {"domain": "com.microsoft", "num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    nodes = [node("GroupQueryAttention", operands, ["y", "k", "v"], **options)]
    inputs = {"qkv": [1, "T", 64], "past_k": [1, 1, "P", 16], "past_v": [1, 1, "P", 16], "last": ids(0)}
    if length_is_fed:
        inputs["total"] = np.array(0, np.int32)
    else:
        inputs["mask"] = ["S"]
        nodes += [node("Size", ["mask"], ["size"]), node("Cast", ["size"], ["total"], to=TensorProto.INT32)]
    model = make_model(nodes, inputs, ["y", "k", "v"], dict(zip(["cos", "sin"], ANGLES, strict=True)))
    runtime, oracle = yv.load(model).compile(threads=1), onnx_runtime(model)
    results, total = dict.fromkeys("kv", noise(1, 1, 0, 16)), 0
    for count in (4, 1, 1, 3):
        total += count
        feeds = {"qkv": noise(1, count, 64, seed=total), "last": ids(total - 1), "mask": noise(total)}
        feeds |= {"past_k": results["k"], "past_v": results["v"], "total": np.array(total, np.int32)}
        feeds = {name: feeds[name] for name in inputs}
        results = runtime.run(feeds)
        assert_matches(results, oracle(feeds), 1e-5)


def test_a_fused_convolution_quantizes():
    model, feeds = built("FusedConv-0")
    graph = yv.load(model).quantize([feeds])
    assert "quantized_conv2d" in [each.operator.label for each in graph.engine.nodes]
    assert_matches(graph.evaluate(feeds), onnx_runtime(model)(feeds), 0.03)


def test_an_unsupported_option_is_named():
    model, feeds = model_of("Attention", X, *PROJECTION, num_heads=2, do_rotary=1)
    with pytest.raises(yv.UnsupportedError, match="Attention 'layer': its 'do_rotary' is not supported"):
        yv.load(model).evaluate(feeds)


def test_each_is_tested_and_documented():
    page = (Path(__file__).parents[3] / "docs/reference/onnx.md").read_text()
    kinds = {kind for domain, kind in CONTRIBUTED if domain != "ynnviz"}  # That one is in no file.
    assert kinds - {kind for kind, *_ in CASES.values()} == set()
    assert [kind for kind in kinds if kind not in page] == []
