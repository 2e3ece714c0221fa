"""One or more cases for each TFLite operator: its operands, options and oracle."""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import pytest

random = np.random.default_rng(0)
SAME, VALID = 0, 1


@dataclass
class Fed:
    """An operand that is an input of the graph. Others are constants."""

    array: np.ndarray
    quantization: dict = field(default_factory=dict)


class Stored(Fed):
    """A quantized constant."""


def real(*shape, low=-3):
    return random.uniform(low, 3, shape).astype(np.float32)


def x(*shape, low=-3):
    return Fed(real(*shape, low=low))


def ints(values):
    return np.array(values, np.int32)


def counts(*shape, low=-9, high=9):
    return Fed(random.integers(low, high, shape, np.int32))


def flags(*shape):
    return Fed(random.random(shape) < 0.5)


def q(*shape, dtype=np.int8, scale=0.05, zero=3):
    array = random.integers(0, 256, shape).astype(dtype)
    return Fed(array, {"scale": scale, "zero_point": zero + 120 * (dtype is np.uint8)})


def out(scale, zero=-5, dtype=np.int8):
    return {"dtype": dtype, "scale": scale, "zero_point": zero + 128 * (dtype is np.uint8)}


def filters(*shape, axis=0, dtype=np.int8, peak=127):
    """int8 weights per channel, and an int32 bias for an input from `q`."""
    scale = random.uniform(0.1, 0.3, shape[axis]).astype(np.float32) / peak
    weights = random.integers(-peak, peak + 1, shape).astype(dtype)
    bias = random.integers(-3000, 3000, shape[axis], np.int32)
    return Stored(weights, {"scale": scale, "axis": axis}), Stored(bias, {"scale": scale * np.float32(0.05)})


def offset_filters(*shape, axis=0):
    weights = Stored(random.integers(0, 256, shape).astype(np.uint8), {"scale": 0.002, "zero_point": 119})
    return weights, Stored(random.integers(-3000, 3000, shape[axis], np.int32), {"scale": 0.002 * 0.05})


def window(padding=SAME, strides=(2, 1), activation=0, **more):
    return dict(
        padding=padding, strideH=strides[0], strideW=strides[1], fusedActivationFunction=activation, **more
    )


def case(kind, *operands, to=None, outputs=1, oracle="xnnpack", steps=1, rtol=1e-4, **options):
    return pytest.param(kind, operands, [to or {}] * outputs, options, oracle, steps, rtol, id=kind)


def strided(shape, begin, end, strides, **masks):
    return case(
        "STRIDED_SLICE",
        x(*shape),
        *map(ints, (begin, end, strides)),
        oracle="builtin",
        StridedSliceOptions=masks,
    )


def deconv(source, weights, bias, size, **rest):
    return case("TRANSPOSE_CONV", ints([2, *size, 4]), weights, source, bias, **rest)


BOOL, INT32 = {"dtype": np.bool_}, {"dtype": np.int32}
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
UNARY += " ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"
POOL, DILATED = {"filterHeight": 3, "filterWidth": 2}, {"dilationHFactor": 2, "dilationWFactor": 3}
VOLUME = {"strideD": 2, "strideH": 1, "strideW": 2}
RESIZES = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
FLOAT_CASES = [
    *(case(kind, x(3, 7)) for kind in UNARY.split()),
    *(case(kind, x(3, 7, low=0.1)) for kind in ("LOG", "SQRT", "RSQRT")),
    *(
        case(kind, x(2, 1, 3), x(4, 3))
        for kind in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"]
    ),
    *(
        case(kind.upper(), x(2, 1, 3), x(4, 3), **{f"{kind}Options": {"fusedActivationFunction": activation}})
        for activation, kind in enumerate(("Div", "Add", "Sub", "Mul"))
    ),
    *(
        case(kind, counts(4, 5), counts(5, low=1), to=INT32)
        for kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "RIGHT_SHIFT", "BITWISE_XOR")
    ),
    *(
        case(kind, counts(4, 5), counts(4, 5, low=0), to=INT32)
        for kind in ("STABLEHLO_AND", "STABLEHLO_SHIFT_LEFT")
    ),
    *(case(kind, counts(9, 5, low=0, high=3), counts(5, low=0, high=3), to=BOOL) for kind in COMPARISONS),
    *(case(kind, flags(4, 5), flags(5), to=BOOL) for kind in ("LOGICAL_AND", "LOGICAL_OR")),
    case("LOGICAL_NOT", flags(5), to=BOOL),
    case("POW", x(4, 3, low=0.1), x(3)),
    case("ATAN2", x(4, 3), x(4, 3)),
    case("ADD_N", x(4), x(4), x(4)),
    case("PRELU", x(1, 2, 4, 3), real(1, 1, 3)),
    case("LEAKY_RELU", x(9), LeakyReluOptions={"alpha": 0.3}),
    *(case("GELU", x(9), GeluOptions={"approximate": approximate}) for approximate in (False, True)),
    case("SELECT", flags(3), x(3, 3), x(3, 3)),
    case("SELECT_V2", flags(3), x(3, 3), x(1)),
    case("CAST", x(9), to=INT32),
    case("CAST", counts(9, low=-1, high=2), to=BOOL),
    case("DEQUANTIZE", Fed(real(9).astype(np.float16))),
    *(
        case("CONV_2D", x(2, 8, 9, 6), real(4, 3, 2, depth), real(4), Conv2DOptions=options)
        for depth in (6, 3)
        for options in (window(activation=3), window(VALID, **DILATED), window(SAME, (2, 2), **DILATED))
    ),
    case("CONV_3D", x(1, 5, 4, 6, 2), real(2, 3, 3, 2, 4), real(4), Conv3DOptions=VOLUME),
    case(
        "CONV_3D_TRANSPOSE",
        ints([1, 6, 4, 5, 4]),
        real(2, 3, 3, 4, 2),
        x(1, 3, 4, 3, 2),
        Conv3DOptions=VOLUME,
    ),
    *(
        case(
            "DEPTHWISE_CONV_2D",
            x(2, 8, 9, 3),
            w,
            real(6),
            DepthwiseConv2DOptions=window(depthMultiplier=2, **DILATED),
        )
        for w in (real(1, 3, 2, 6), x(1, 3, 2, 6))
    ),
    *(
        deconv(
            x(2, 4, 3, 5), real(4, 3, 4, 5), real(4), size, TransposeConvOptions=window(padding, (2, 3), 1)
        )
        for padding, size in ((SAME, (8, 9)), (SAME, (7, 7)), (VALID, (9, 10)), (VALID, (10, 12)))
    ),
    case(
        "FULLY_CONNECTED",
        x(2, 3, 4),
        real(5, 6),
        real(5),
        FullyConnectedOptions={"fusedActivationFunction": 1},
    ),
    case("FULLY_CONNECTED", x(2, 3, 4), real(5, 4), None, FullyConnectedOptions={"keepNumDims": True}),
    case("BATCH_MATMUL", x(2, 1, 3, 4), x(3, 4, 5), BatchMatMulOptions={}),
    case("BATCH_MATMUL", x(2, 4, 3), x(5, 4), BatchMatMulOptions={"adjX": True, "adjY": True}),
    *(
        case(kind, x(2, 6, 7, 3), Pool2DOptions=window(padding, activation=2 * padding, **POOL))
        for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    ),
    *(case("RESIZE_BILINEAR", x(1, 4, 7, 2), ints([9, 5]), ResizeBilinearOptions=mode) for mode in RESIZES),
    *(
        case("RESIZE_NEAREST_NEIGHBOR", x(1, 4, 7, 2), ints([7, 4]), ResizeNearestNeighborOptions=mode)
        for mode in RESIZES
    ),
    *(
        case(kind, x(2, 3, 4), ints([-1, 0]), ReducerOptions={"keepDims": keep})
        for kind in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")
        for keep in (False, True)
    ),
    *(
        case(kind, flags(9, 2), ints([1, -1]), to=BOOL, ReducerOptions={})
        for kind in ("REDUCE_ANY", "REDUCE_ALL")
    ),
    case("ARG_MAX", counts(5, 9, low=0, high=3), ints(-1), to=INT32, ArgMaxOptions={"outputType": 2}),
    case("ARG_MIN", x(5, 9), ints([0]), to={"dtype": np.int64}, ArgMinOptions={"outputType": 4}),
    case("CUMSUM", x(3, 5), ints(1), CumsumOptions={"exclusive": True, "reverse": True}),
    *(case("SOFTMAX", x(3, 5), SoftmaxOptions={"beta": beta}) for beta in (1.0, 0.4)),
    case("L2_NORMALIZATION", x(3, 5), L2NormOptions={}),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        x(1, 2, 3, 7),
        LocalResponseNormalizationOptions={"radius": 2, "bias": 1.5, "alpha": 0.2, "beta": 0.75},
    ),
    case("SHAPE", x(2, 3), to=INT32, ShapeOptions={"outType": 2}),
    case("RANK", x(2, 3), to=INT32),
    case("BROADCAST_ARGS", ints([2, 1]), ints([5, 1, 3]), to=INT32),
    case("FILL", ints([2, 3]), x()),
    case("RANGE", ints(7), ints(-3), ints(-3), to=INT32),
    case("RANGE", np.float32(0.5), np.float32(2), np.float32(0.25)),
    *(
        case("ONE_HOT", counts(2, 3, low=-1, high=5), ints(4), x(), x(), OneHotOptions={"axis": a})
        for a in (-1, 1)
    ),
    case("RESHAPE", x(2, 6), ints([3, -1])),
    case("RESHAPE", x(2, 6), oracle="builtin", ReshapeOptions={"newShape": [4, 3]}),
    *(case("SQUEEZE", x(1, 3, 1), SqueezeOptions={"squeezeDims": axes}) for axes in ([], [-1])),
    case("EXPAND_DIMS", x(2, 3), ints(-2)),
    case("TRANSPOSE", x(2, 3, 4), ints([2, 0, 1])),
    case("BROADCAST_TO", x(3, 1), ints([2, 3, 4])),
    case("TILE", x(2, 3), ints([2, 3])),
    case("CONCATENATION", x(2, 3), x(2, 1), real(2, 2), ConcatenationOptions={"axis": -1}),
    case("PACK", x(2, 3), x(2, 3), PackOptions={"axis": 1, "valuesCount": 2}),
    case("UNPACK", x(2, 3), outputs=3, UnpackOptions={"axis": -1, "num": 3}),
    case("SPLIT", ints(1), x(2, 6), outputs=3, SplitOptions={"numSplits": 3}),
    case("SPLIT_V", x(2, 6), ints([1, -1, 2]), ints(1), outputs=3, SplitVOptions={"numSplits": 3}),
    case("PAD", x(2, 3), ints([[1, 0], [2, 3]])),
    case("PADV2", x(2, 3), ints([[1, 0], [2, 3]]), x()),
    *(
        case("MIRROR_PAD", x(3, 4), ints([[1, 0], [2, 3]]), MirrorPadOptions={"mode": mode})
        for mode in (0, 1)
    ),
    case("DEPTH_TO_SPACE", x(1, 2, 3, 8), DepthToSpaceOptions={"blockSize": 2}),
    case("SPACE_TO_DEPTH", x(1, 4, 6, 2), SpaceToDepthOptions={"blockSize": 2}),
    case("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), ints([2, 3]), ints([[1, 0], [0, 2]])),
    case("BATCH_TO_SPACE_ND", x(12, 2, 2, 2), ints([2, 3]), ints([[1, 0], [0, 2]])),
    case("GATHER", x(2, 5, 3), counts(2, 4, low=0, high=5), GatherOptions={"axis": 1}),
    case("GATHER", x(2, 5, 3), counts(2, 4, low=0, high=3), GatherOptions={"axis": -1, "batchDims": -1}),
    case("GATHER_ND", x(3, 4, 2), counts(5, 2, low=0, high=3)),
    case("EMBEDDING_LOOKUP", counts(4, low=0, high=5), real(5, 3)),
    case("REVERSE_V2", x(2, 3, 4), ints([1, 2])),
    case("SLICE", x(4, 5), ints([1, 2]), ints([2, -1])),
    strided((6, 7), [1, -2], [99, 0], [2, -2]),
    strided((6, 7), [1, 3], [2, 3], [-1, 1], beginMask=1, endMask=3),
    strided((4, 5, 6), [-1, 1], [0, 4], [1, 1], shrinkAxisMask=1),
    strided((4, 5, 6), [0, 0, 1], [0, 0, 4], [1, 1, 1], newAxisMask=1, ellipsisMask=2),
    strided((6,), [2], [3], [1], offset=True),
]
HYBRID_CASES = [
    case("FULLY_CONNECTED", x(3, 32), filters(5, 32)[0], real(5), FullyConnectedOptions={}),
    case(
        "FULLY_CONNECTED",
        x(3, 32),
        filters(5, 32, dtype=ml_dtypes.int4, peak=7)[0],
        real(5),
        FullyConnectedOptions={},
    ),
    case(
        "CONV_2D",
        x(2, 6, 7, 8, low=-1),
        filters(4, 3, 3, 8)[0],
        real(4),
        rtol=2e-2,
        Conv2DOptions=window(activation=1),
    ),
    case("BATCH_MATMUL", x(2, 3, 32), filters(32, 5, axis=1)[0], rtol=2e-2, BatchMatMulOptions={}),
    case("EMBEDDING_LOOKUP", counts(4, low=0, high=5), filters(5, 3)[0]),
]
U8 = np.uint8
PRODUCT_CASES = [
    *(
        case("CONV_2D", source, *weights, to=to, steps=0, Conv2DOptions=options)
        for source, weights, to in (
            (q(2, 8, 9, 6), filters(4, 3, 2, 6), out(0.07)),
            (q(2, 8, 9, 6), filters(4, 3, 2, 3), out(0.07)),
            (q(2, 8, 9, 6, dtype=U8), offset_filters(4, 3, 2, 6), out(0.07, dtype=U8)),
        )
        for options in (window(activation=3), window(VALID, activation=1), window(SAME, (2, 2), **DILATED))
    ),
    *(
        case(
            "DEPTHWISE_CONV_2D",
            source,
            *weights,
            to=to,
            steps=0,
            DepthwiseConv2DOptions=window(depthMultiplier=2),
        )
        for source, weights, to in (
            (q(2, 8, 9, 3), filters(1, 3, 3, 6, axis=3), out(0.03)),
            (q(2, 8, 9, 3, dtype=U8), offset_filters(1, 3, 3, 6, axis=3), out(0.03, dtype=U8)),
        )
    ),
    *(
        deconv(source, *weights, (8, 9), to=to, steps=0, TransposeConvOptions=window(SAME, (2, 3)))
        for source, weights, to in (
            (q(2, 4, 3, 5), filters(4, 3, 4, 5), out(0.03)),
            (q(2, 4, 3, 5, dtype=U8), offset_filters(4, 3, 4, 5), out(0.03, dtype=U8)),
        )
    ),
    case("FULLY_CONNECTED", q(9, 40), *filters(17, 40), to=out(0.07), steps=0, FullyConnectedOptions={}),
    case(
        "FULLY_CONNECTED",
        q(9, 40, dtype=U8),
        *offset_filters(17, 40),
        to=out(0.07, dtype=U8),
        steps=0,
        FullyConnectedOptions={},
    ),
]
EIGHT_BIT_CASES = [
    *(case(kind, q(256), to=out(0.03)) for kind in ("HARD_SWISH", "RELU", "RELU6", "ABS", "ELU", "QUANTIZE")),
    case("LOGISTIC", q(256), to=out(1 / 256, -128)),
    case("TANH", q(256), to=out(1 / 128, 0)),
    case("LEAKY_RELU", q(256), to=out(0.04), LeakyReluOptions={"alpha": 0.3}),
    case("SOFTMAX", q(9, 5), to=out(1 / 256, -128), SoftmaxOptions={"beta": 1.0}),
    case("ADD", q(9, 7), q(7, scale=0.02), to=out(0.06), AddOptions={"fusedActivationFunction": 1}),
    case("SUB", q(9, 7, dtype=U8), q(9, 1, dtype=U8, scale=0.02), to=out(0.06, dtype=U8), SubOptions={}),
    case("MUL", q(9, 7), q(7, scale=0.02), to=out(0.1), MulOptions={}),
    case("MEAN", q(2, 4, 5, 3), ints([1, 2]), to=out(0.02), ReducerOptions={}),
    case("AVERAGE_POOL_2D", q(2, 6, 7, 3), to=out(0.05, 3), Pool2DOptions=window(**POOL)),
    case("MAX_POOL_2D", q(2, 6, 7, 3), to=out(0.05, 3), steps=0, Pool2DOptions=window(activation=3, **POOL)),
    case("PAD", q(2, 3), ints([[1, 0], [2, 3]]), to=out(0.05, 3), steps=0),
    case("GATHER", q(5, 3), counts(4, low=0, high=5), to=out(0.05, 3), steps=0, GatherOptions={}),
    case("SPLIT", ints(1), q(2, 6), outputs=2, to=out(0.05, 3), steps=0, SplitOptions={"numSplits": 2}),
    case(
        "CONCATENATION",
        q(9, dtype=U8),
        q(7, dtype=U8, scale=0.01),
        to=out(0.04, dtype=U8),
        oracle="builtin",
        ConcatenationOptions={},
    ),
    case("RESIZE_BILINEAR", q(1, 4, 7, 2), ints([9, 5]), to=out(0.05, 3), ResizeBilinearOptions={}),
    case(
        "BATCH_MATMUL",
        q(2, 3, 16),
        q(2, 16, 5, zero=-7),
        to=out(0.5),
        oracle="reference",
        BatchMatMulOptions={},
    ),
    case("ARG_MAX", q(5, 9), ints(1), to=INT32, steps=0, ArgMaxOptions={"outputType": 2}),
    case("LESS", q(50), q(50, scale=0.03), to=BOOL, steps=0),
    case("QUANTIZE", x(500), to=out(0.02), steps=0),
    case("QUANTIZE", q(256), to=out(0.05, 3, U8), steps=0),
    case("DEQUANTIZE", q(256, dtype=U8)),
]


def fed(values):
    return Fed(ints(values))


def mislabelled(*shape):
    """Signed weights as old converters wrote them."""
    return Stored(random.integers(-127, 128, shape, np.int8).view(U8), {"scale": 0.01})


def boxes(count):
    corners = random.uniform(0, 1, (count, 2)).astype(np.float32)
    return Fed(np.hstack([corners, corners + 0.5]))


def several(kind, *operands, to, **options):
    return pytest.param(kind, operands, to, options, "builtin", 0, 1e-5, id=kind)


OTHER_SCALE = {"to": out(0.2, 9), "steps": 0, "oracle": "builtin"}
LIMITS = ints(6), np.float32(0.3), np.float32(0.5)
QUIRK_CASES = [
    case("FULLY_CONNECTED", x(3, 32), mislabelled(5, 32), real(5), rtol=2e-2, FullyConnectedOptions={}),
    case("CONV_2D", x(1, 5, 5, 8), mislabelled(4, 3, 3, 8), real(4), rtol=2e-2, Conv2DOptions=window()),
    case("EMBEDDING_LOOKUP", counts(4, low=0, high=5), mislabelled(5, 8)),
    case("RESHAPE", q(2, 6), ints([3, -1]), **OTHER_SCALE),
    case("MAX_POOL_2D", q(2, 6, 7, 3), **OTHER_SCALE, Pool2DOptions=window(activation=1, **POOL)),
    case("AVERAGE_POOL_2D", q(2, 6, 7, 3), **OTHER_SCALE | {"steps": 1}, Pool2DOptions=window(**POOL)),
    case("SQUEEZE", q(1, 6), **OTHER_SCALE, SqueezeOptions={}),
    case("TRANSPOSE", q(2, 6), ints([1, 0]), **OTHER_SCALE),
    case("SLICE", q(2, 6), ints([0, 1]), ints([2, 3]), **OTHER_SCALE),
    case("GATHER", q(5, 3), counts(4, low=0, high=5), **OTHER_SCALE, GatherOptions={}),
    case("TILE", q(2, 3), ints([2, 3]), **OTHER_SCALE),
    case("PAD", q(2, 3), ints([[1, 0], [2, 3]]), **OTHER_SCALE),
    case("MAXIMUM", q(20), q(20, scale=0.01), **OTHER_SCALE),
    case(
        "RESIZE_BILINEAR", q(1, 4, 7, 2), ints([9, 5]), **OTHER_SCALE | {"steps": 1}, ResizeBilinearOptions={}
    ),
    *(
        case("RESIZE_NEAREST_NEIGHBOR", image, ints(size), to=to, steps=0, ResizeNearestNeighborOptions=mode)
        for mode in RESIZES
        for image, size, to in ((x(1, 14, 26, 1), [46, 22], None), (q(1, 14, 3, 1), [46, 12], out(0.05, 3)))
    ),
]
DATA_CASES = [
    several("TOPK_V2", x(3, 9), ints(4), to=[{}, INT32]),
    several("TOPK_V2", q(3, 90), fed(20), to=[out(0.05, 3), INT32]),
    several("WHERE", flags(3, 4), to=[{"dtype": np.int64}]),
    several("UNIQUE", counts(12, low=0, high=5), to=[INT32, INT32], UniqueOptions={"idxOutType": 2}),
    several("SCATTER_ND", counts(9, 2, low=0, high=3), x(9, 2), ints([3, 4, 2]), to=[{}]),
    several(
        "SPARSE_TO_DENSE", fed([[0, 1], [2, 0]]), ints([3, 2]), x(2), x(), to=[{}], SparseToDenseOptions={}
    ),
    several("SPARSE_TO_DENSE", fed([1, 3]), ints([5]), x(), x(), to=[{}], SparseToDenseOptions={}),
    several("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 2), fed([1, 9]), to=[{}]),
    several("SEGMENT_SUM", x(5, 2), fed([0, 0, 1, 2, 2]), to=[{}]),
    *(
        several(f"UNSORTED_SEGMENT_{name}", x(5, 2), fed([2, 0, -1, 2, 0]), ints([4]), to=[{}])
        for name in ("SUM", "PROD", "MAX", "MIN")
    ),
    several("REVERSE_SEQUENCE", x(2, 5), fed([3, 5]), to=[{}], ReverseSequenceOptions={"seqDim": 1}),
    several("MATRIX_DIAG", x(2, 3), to=[{}]),
    *(several("MATRIX_SET_DIAG", x(2, *shape), x(2, 3), to=[{}]) for shape in ((3, 4), (5, 3))),
    several("BUCKETIZE", counts(20), to=[INT32], BucketizeOptions={"boundaries": [-3.0, 0.0, 4.5]}),
    several("NON_MAX_SUPPRESSION_V4", boxes(30), x(30), *LIMITS, to=[INT32, INT32]),
    several("NON_MAX_SUPPRESSION_V5", boxes(9), x(9), *LIMITS, np.float32(0), to=[INT32, {}, INT32]),
    several("RESHAPE", x(2, 6), fed([3, -1]), to=[{}]),
    several("SLICE", x(4, 6), fed([1, 2]), ints([2, 3]), to=[{}]),
    several("SLICE", x(4, 6), fed([1, 2]), fed([-1, 3]), to=[{}]),
    several(
        "STRIDED_SLICE",
        x(4, 6),
        fed([-3, 1]),
        fed([4, -1]),
        ints([1, 2]),
        to=[{}],
        StridedSliceOptions={"shrinkAxisMask": 1},
    ),
    several("RANGE", fed(-3), fed(8), ints(2), to=[INT32]),
    several("FILL", fed([2, 3]), x(), to=[{}]),
    several(
        "RESIZE_NEAREST_NEIGHBOR", x(1, 14, 2, 1), fed([46, 3]), to=[{}], ResizeNearestNeighborOptions={}
    ),
]
CASES = FLOAT_CASES + HYBRID_CASES + PRODUCT_CASES + EIGHT_BIT_CASES + QUIRK_CASES + DATA_CASES
