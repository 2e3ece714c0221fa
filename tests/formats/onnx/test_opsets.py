"""Each opset's own meaning, and corners that ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.formats.onnx.models import assert_matches, floats, make_model, node, noise, onnx_runtime, single
from ynnviz.formats.load import load

X = noise(2, 3, 4, 5)
BYTES = (X * 40 + 128).clip(0, 255).astype(np.uint8)
C = [noise(3, seed=seed) ** 2 for seed in range(4)]
PADS = [0, 0, 1, 2, 0, 0, 2, -1]


def case(kind, opset, *operands, x=X, **options):
    return pytest.param(single(kind, x, *operands, opset=opset, **options), x, id=f"{kind}-{opset}")


CASES = [
    *(case(kind, opset) for kind in ("Softmax", "LogSoftmax") for opset in (7, 11, 13)),
    case("Softmax", 11, axis=-2),
    case("Clip", 7, min=-0.5),
    case("Clip", 11, None, np.float32(0.5)),
    case("Clip", 13, np.uint8(100), np.uint8(140), x=BYTES),
    case("Pad", 7, pads=PADS, value=1.5),
    case("Pad", 7, pads=PADS, mode="reflect"),
    case("Pad", 11, PADS, mode="edge"),
    case("Pad", 13, PADS, np.float32(2)),
    case("Slice", 9, starts=[1, -3], ends=[1000, -1], axes=[1, 3]),
    case("Slice", 10, [-1], [-(2**63)], [3], [-2]),
    case("Slice", 13, [3], [1], [2]),
    case("Split", 7, axis=3, split=[1, 4], outputs=("y", "z")),
    case("Split", 11, axis=-2, outputs=("y", "z")),
    case("Squeeze", 7, axes=[0], x=X[:1, :1]),
    case("Squeeze", 13, x=X[:1, :1]),
    case("Unsqueeze", 11, axes=[-1, 0]),
    case("Reshape", 7, [0, -1, 5]),
    case("Flatten", 7, axis=0),
    case("Tile", 7, [1, 2, 1, 3]),
    case("Expand", 8, [2, 1, 1, 1, 1]),
    *(
        case(f"Reduce{kind}", opset, x=abs(X), **options)
        for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
        for opset, options in ((7, {"axes": [1, 3], "keepdims": 0}), (11, {"axes": [-1]}))
    ),
    case("ReduceMean", 13, axes=[1], x=(X * 10).astype(np.int32)),
    case("ArgMax", 7, axis=2),
    case("Dropout", 7, ratio=0.3),
    case("Selu", 7),
    case("PRelu", 7, noise(3, 1, 1)),
    case("Pow", 7, np.float32(2)),
    case("Pow", 12, np.int64(3)),
    case("Sum", 7, X, X),
    case("Mean", 8, X, X[0]),
    case("Gemm", 7, noise(4, 3), noise(3), x=X[0, 0], transA=1, alpha=0.5, beta=2.0),
    case("BatchNormalization", 7, *C),
    case("BatchNormalization", 7, *(noise(3, 4, 5, seed=seed) ** 2 for seed in range(4)), spatial=0),
    case("BatchNormalization", 9, *C, x=X[:, :, 0, 0]),
    case("InstanceNormalization", 7, *C[:2]),
    case("LRN", 7, size=3, alpha=0.5),
    case("LpNormalization", 7, axis=1, p=1),
    case("AveragePool", 7, kernel_shape=[2, 3], pads=[1, 1, 0, 1]),
    case("MaxPool", 8, kernel_shape=[2, 2], outputs=("y", "z"), storage_order=1),
    case("MaxPool", 12, kernel_shape=[2, 2], pads=[1, 1, 1, 1], x=BYTES),
    case("Conv", 7, noise(6, 1, 3), noise(6), x=X[:, :, 0], group=3, pads=[2, 0]),
    case("Conv", 11, noise(2, 2, 2, 2, 2), x=X[None], auto_pad="SAME_LOWER"),
    case("DepthToSpace", 7, blocksize=2, x=noise(1, 8, 2, 3)),
    case("Upsample", 7, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 9, floats(1, 1, 2, 3), mode="linear"),
    case("Resize", 10, floats(1, 1, 1.5, 2)),
    case("Resize", 10, floats(1, 1, 0.75, 0.6)),
    case("Resize", 10, floats(1, 1, 0.75, 1.5)),
    case("Resize", 10, floats(1, 1, 0.5, 2), mode="linear"),
    case(
        "Resize", 11, floats(), floats(), [2, 3, 7, 3], coordinate_transformation_mode="tf_half_pixel_for_nn"
    ),
    case("Resize", 13, None, floats(1, 1, 2, 2), x=BYTES),
    case("QuantizeLinear", 10, np.float32(0.02)),
    case("DequantizeLinear", 10, np.float32(0.02), np.uint8(7), x=BYTES),
    case("MatMulInteger", 10, BYTES[0, 0].T, None, np.uint8([1, 2, 3, 200]), x=BYTES),
    case("Cast", 7, to=6),
    case("GatherND", 11, [[1, -1], [0, 2]]),
    case("GatherElements", 11, [[[[4, -5]]]], axis=3),
    case("Trilu", 14, np.int64(-1), upper=0),
    case("Einsum", 12, noise(5, 2), noise(2, 4), equation="...ij,jk,ki->...k"),
    case("Einsum", 12, noise(3, 3), equation="abcd,bb"),
]


@pytest.mark.parametrize(("model", "x"), CASES)
def test_agrees_with_onnx_runtime(engine, model, x):
    graph = load(model)
    assert len(graph.nodes) == 1
    assert_matches(engine(graph)({"x": x}), onnx_runtime(model)({"x": x}))


def test_broadcast_axis_of_opset_6(engine):
    y = engine(load(single("Sub", X, C[0], opset=6, broadcast=1, axis=1)))({"x": X})
    assert_matches(y, {"y": X - C[0][:, None, None]})


def test_group_norm_of_opset_18_has_one_scale_per_group(engine):
    x, scale, bias = noise(2, 6, 5), noise(2), noise(2, seed=1)
    per_channel = single("GroupNormalization", x, scale.repeat(3), bias.repeat(3), num_groups=2)
    y = engine(load(single("GroupNormalization", x, scale, bias, opset=18, num_groups=2)))({"x": x})
    assert_matches(y, onnx_runtime(per_channel)({"x": x}))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("code", [16, 17, 19])
def test_casts_through_narrow_floats(engine, code, saturate):
    feeds = {"x": floats(0.47, -3.3, 449, 1e6, -np.inf, np.nan)}
    nodes = [
        node("Cast", ["x"], ["narrow"], to=code, saturate=saturate),
        node("Cast", ["narrow"], ["y"], to=1),
    ]
    model = make_model(nodes, feeds, opset=24)
    assert_matches(engine(load(model))(feeds), {"y": ReferenceEvaluator(model).run(None, feeds)[0]}, 0)
