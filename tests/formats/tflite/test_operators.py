"""Files of one operator against LiteRT."""

import struct

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.engines import evaluated
from tests.formats.tflite.cases import CASES, Fed, Stored, filters, ints, out, q, random, real, window, x
from tests.formats.tflite.writer import ModelWriter, run_litert
from ynnviz.formats.tflite import import_tflite
from ynnviz.formats.tflite.call import CONVERTERS


def one_operator(kind, operands, results, **options):
    """The file, and the arrays to feed it."""
    writer = ModelWriter()

    def declare(operand):
        match operand:
            case None:
                return -1
            case Stored(array, quantization):
                return writer.constant(array, **quantization)
            case Fed(array, quantization):
                return writer.input(array.shape, array.dtype, **quantization)
        return writer.constant(operand)

    writer.operator(kind, map(declare, operands), [writer.output(**result) for result in results], **options)
    return writer, [operand.array for operand in operands if type(operand) is Fed]


def compare(run, writer, arrays, oracle="xnnpack", steps=1, rtol=1e-4):
    ours = run(import_tflite(writer.bytes()), arrays)
    for index, result in zip(writer.graph.outputs, ours, strict=True):  # the delegate reads declared shapes
        writer.graph.tensors[index].shape = writer.graph.tensors[index].shapeSignature = list(result.shape)
    for result, expected in zip(ours, run_litert(writer.bytes(), arrays, oracle), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        slack = (
            1e-6 + rtol * abs(expected).max() if result.dtype.kind == "f" else steps * (result.itemsize == 1)
        )
        assert abs(result.astype(float) - expected).max() <= (0 if result.dtype == bool else slack)


@pytest.mark.parametrize(("kind", "operands", "results", "options", "oracle", "steps", "rtol"), CASES)
def test_operator(run, kind, operands, results, options, oracle, steps, rtol, exact_rounding):
    writer, arrays = one_operator(kind, operands, results, **options)
    compare(run, writer, arrays, oracle, steps if exact_rounding else 1, rtol)


def test_every_converter_is_tested():
    separately = {"custom:Convolution2DTransposeBias", "DENSIFY", "STABLEHLO_CLAMP"}
    separately |= {"custom:TFLite_Detection_PostProcess", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"}
    separately |= {kind for kind, converter in CONVERTERS.items() if converter.states}  # in test_state
    assert {param.id for param in CASES} | separately == set(CONVERTERS)


@pytest.mark.parametrize("padding", [1, 2])
def test_mediapipe_deconvolution(run, padding):
    operands = x(1, 4, 3, 5), real(2, 3, 4, 5), real(2)
    options = struct.pack("<3i", padding, 3, 2)
    compare(run, *one_operator("Convolution2DTransposeBias", operands, [{}], custom=options))


def test_stablehlo_clamp(run):
    writer, arrays = one_operator("STABLEHLO_CLAMP", (np.float32(-1), x(9), np.float32(2)), [{}])
    np.testing.assert_array_equal(run(import_tflite(writer.bytes()), arrays)[0], arrays[0].clip(-1, 2))


def test_requantization_rounds_half_to_even(run):
    source = Fed(np.int8([-10, -6, -2, 1, 2, 5, 6, 10]).reshape(1, 1, 8, 1), {"scale": 1})
    operands = source, Stored(np.ones((1, 1, 1, 1), np.int8), {"scale": 1}), Stored(ints([0]), {"scale": 1})
    writer, arrays = one_operator("CONV_2D", operands, [out(4, 0)], Conv2DOptions=window(strides=(1, 1)))
    assert run(import_tflite(writer.bytes()), arrays)[0].ravel().tolist() == [-2, -2, 0, 0, 0, 1, 2, 2]


def test_16_bit_activations_with_a_64_bit_bias(run):
    weights, bias = filters(5, 8)
    bias.array = bias.array.astype(np.int64)
    source = Fed(random.integers(-2000, 2000, (3, 8), np.int16), {"scale": 0.05})
    writer, arrays = one_operator(
        "FULLY_CONNECTED", (source, weights, bias), [out(0.01, 0, np.int16)], FullyConnectedOptions={}
    )
    ours, theirs = run(import_tflite(writer.bytes()), arrays)[0], run_litert(writer.bytes(), arrays)[0]
    assert abs(ours.astype(int) - theirs).max() <= 1


def test_blockwise_weights(run):
    weights = Stored(random.integers(-8, 8, (4, 64)).astype(ml_dtypes.int4))
    writer, arrays = one_operator(
        "FULLY_CONNECTED", (x(3, 64), weights, None), [{}], FullyConnectedOptions={}
    )
    scales = writer.constant(random.choice([0.125, 0.25, 0.75], (4, 2)).astype(np.float16))
    writer.graph.tensors[writer.graph.operators[0].inputs[1]].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, 32),
    )
    compare(run, writer, arrays, rtol=1e-2)


def test_block_sparse_weights(run):
    writer = ModelWriter()
    stored = writer.constant(real(3 * 2 * 2))
    writer.graph.tensors[stored].shape = writer.graph.tensors[stored].shapeSignature = [4, 6]
    kind = schema.SparseIndexVector.Int32Vector
    compressed = schema.DimensionMetadataT(
        1, 0, kind, schema.Int32VectorT([0, 2, 3]), kind, schema.Int32VectorT([0, 2, 1])
    )
    two = schema.DimensionMetadataT(0, 2)
    writer.graph.tensors[stored].sparsity = schema.SparsityParametersT(
        [0, 1, 2, 3], [0, 1], [two, compressed, two, two]
    )
    dense = writer.tensor((4, 6))
    writer.operator("DENSIFY", [stored], [dense])
    writer.operator("ADD", [writer.input((4, 6)), dense], [writer.output()], AddOptions={})
    compare(run, writer, [real(4, 6)], "builtin")


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}], ids=str)
def test_nearest_resize_picks_litert_s_pixels_at_many_sizes(mode, dtype):
    def run(graph, arrays):
        return list(evaluated(graph)(dict(zip(graph.inputs, arrays, strict=True))).values())

    stored = {} if dtype is np.float32 else {"scale": 1.0}
    for old, new in [([14, 26], [46, 22]), *np.random.default_rng(0).integers(1, 128, (8, 2, 2)).tolist()]:
        image = Fed(
            np.add.outer(np.arange(old[0]), 3 * np.arange(old[1]))[None, ..., None].astype(dtype), stored
        )
        operands, result = (image, ints(new)), {"dtype": dtype, **stored}
        writer, arrays = one_operator(
            "RESIZE_NEAREST_NEIGHBOR", operands, [result], ResizeNearestNeighborOptions=mode
        )
        compare(run, writer, arrays, steps=0, rtol=0)


@pytest.mark.parametrize(
    ("regular", "classes", "least"), [(False, 1, 0.0), (False, 2, 2.8), (True, 1, 1.0), (True, 1, 9.0)]
)
@pytest.mark.parametrize("is_quantized", [False, True])
def test_detection_post_processing(run, regular, classes, least, is_quantized):
    options = {"max_detections": 10, "max_classes_per_detection": classes, "num_classes": 3}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.4, "use_regular_nms": regular}
    options |= {"detections_per_class": 4, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    operands = x(1, 40, 4), x(1, 40, 4), real(40, 4, low=1) / 6
    if is_quantized:
        scores = Fed(random.permutation(160).astype(np.uint8).reshape(1, 40, 4), {"scale": 0.02})
        anchors = Stored(random.integers(40, 120, (40, 4), np.uint8), {"scale": 0.004})
        operands = q(1, 40, 4, dtype=np.uint8, scale=0.02), scores, anchors
    custom = flexbuffers.Dumps(options)
    writer, arrays = one_operator("TFLite_Detection_PostProcess", operands, [{}] * 4, custom=custom)
    *ours, count = run(import_tflite(writer.bytes()), arrays)
    *theirs, expected_count = run_litert(writer.bytes(), arrays, "builtin")
    assert count.tolist() == expected_count.tolist()
    filled = int(count[0]) * classes  # LiteRT may leave the rest unwritten.
    for result, expected in zip(ours, theirs, strict=True):
        assert result.shape == expected.shape and not result[0, filled:].any()
        np.testing.assert_allclose(result[0, :filled], expected[0, :filled], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "moments"), [("RANDOM_UNIFORM", (0.5, 12**-0.5)), ("RANDOM_STANDARD_NORMAL", (0, 1))]
)
def test_random_numbers_have_their_distribution(run, kind, moments):
    writer, arrays = one_operator(kind, [Fed(ints([100, 100]))], [{}], RandomOptions={"seed": 3})
    (numbers,) = run(import_tflite(writer.bytes()), arrays)
    assert numbers.shape == (100, 100)
    assert (numbers.mean(), numbers.std()) == pytest.approx(moments, abs=0.03)


@pytest.mark.parametrize(
    ("details", "grid"),
    [
        (schema.BlockwiseQuantizationT(1, -1, 0, [1, 4]), (4, 2)),
        (schema.BlockwiseQuantizationT(1, -1, 0, [2, 4]), (2, 2)),
        (schema.BlockwiseQuantizationT(1, -1, 0, [2, 1]), (2, 8)),
        (schema.MultiAxisQuantizationT(1, -1, 0, [0]), (4, 1)),
    ],
)
def test_blocks_of_any_shape(run, details, grid):
    levels, scales = random.integers(-8, 8, (4, 8), np.int8), real(*grid, low=1)
    writer = ModelWriter()
    stored, _ = writer.constant(levels), writer.constant(scales)
    kind = getattr(schema.QuantizationDetails, type(details).__name__.removesuffix("T"))
    writer.graph.tensors[stored].quantization = schema.QuantizationParametersT(
        detailsType=kind, details=details
    )
    writer.operator("DEQUANTIZE", [stored], [writer.output((4, 8))])
    expected = levels * np.kron(scales, np.ones((4 // grid[0], 8 // grid[1])))
    np.testing.assert_allclose(run(import_tflite(writer.bytes()), [])[0], expected, rtol=1e-6)
