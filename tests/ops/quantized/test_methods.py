"""The tensor methods for quantization."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.graph import Graph

random = np.random.default_rng(0)


@pytest.fixture
def result(run):
    return lambda y, *arrays: run(Graph({"y": y.value}), arrays)[0]


def test_quantize_rounds_half_to_even_and_saturates(result):
    x = np.float32([-np.inf, -1e30, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1e30, np.inf, np.nan])
    y = yv.input("x", x.shape).quantize(1, 3)
    assert result(y, x).tolist() == [-128, -128, 1, 1, 3, 3, 5, 5, 127, 127, 3]


@pytest.mark.parametrize("dtype", ["int2", "uint2", "int4", "uint4", "int8", "uint8", "i16", "u16"])
@pytest.mark.parametrize(("axis", "block", "shape"), [(None, None, ()), (0, None, (3,)), (-1, 4, (3, 3))])
def test_quantize_and_dequantize_follow_their_formulas(result, dtype, axis, block, shape):
    x = random.normal(0, 40, (3, 10)).astype(np.float32)
    scale, zero = random.uniform(0.2, 9, shape).astype(np.float32), random.integers(0, 2, shape)
    q = yv.input("x", x.shape).quantize(scale, zero, dtype, axis=axis, block=block)
    scale, zero = (p.repeat(4, 1)[:, :10] if block else np.reshape(p, (-1, 1)) for p in (scale, zero))
    expected = (np.rint(x * (1 / scale)) + zero).clip(*q.value.dtype.limits)
    np.testing.assert_array_equal(result(q, x).astype(int), expected)
    np.testing.assert_array_equal(result(q.dequantize(), x), (expected - zero).astype(np.float32) * scale)


def test_requantizing_between_signs_keeps_every_value(result):
    x = np.arange(256, dtype=np.uint8)
    y = yv.input("x", x.shape, dtype="uint8").as_quantized(0.037, 131).quantize(0.037, 3)
    np.testing.assert_array_equal(result(y, x), x.astype(int) - 128)


def test_dynamic_quantization_is_within_half_a_step_and_keeps_zero(result):
    x = np.float32([random.normal(size=9), random.uniform(5, 9, 9), -random.uniform(1, 2, 9), np.zeros(9)])
    q, scale, zero = (result(part, x) for part in yv.input("x", ("N", 9)).dynamic_quantize())
    assert np.all(abs((q - zero) * scale - x) <= 0.5001 * scale)
    assert (zero[1:].ravel().tolist(), scale[3]) == ([-128, 127, -128], 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_lookup(result, dtype):
    x, table = np.arange(256).astype(dtype), random.integers(-128, 128, 256, np.int8)
    y = yv.input("x", x.shape, dtype=dtype).lookup(table)
    np.testing.assert_array_equal(result(y, x), table[x.astype(int) - np.iinfo(dtype).min])


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("block", [None, 32])
def test_quantized_weights_are_within_half_a_step_and_run_in_integers(result, bits, symmetric, block):
    x, w = random.normal(size=(3, 64)).astype(np.float32), random.normal(size=(5, 64))
    w[1] = 0
    weights = yv.quantize_weights(w, bits, block=block, symmetric=symmetric)
    stored, scale = result(weights.dequantize()), weights.quantization.scale
    assert np.all(abs(stored - w) <= 0.5001 * (scale.repeat(32, 1) if block else scale[:, None]))
    y = yv.input("x", x.shape).in_integers(lambda x, w: x.dense(w), weights)
    np.testing.assert_allclose(result(y, x), x @ stored.T, atol=0.2)
    closure = yv.input("x", x.shape).in_integers(lambda x: x.dense(weights))
    assert closure.value.producer.operator == y.value.producer.operator


def test_a_layer_in_integers_is_one_node_near_the_float_layer(result):
    def layer(x):
        return x.conv2d(weights, bias=bias, stride=2).relu()

    weights, bias = random.normal(0, 0.2, (4, 3, 3, 3)).astype(np.float32), np.float32([1, -1, 0, 0.5])
    x, source = random.uniform(0, 1, (2, 7, 7, 3)).astype(np.float32), yv.input("x", ("N", 7, 7, 3))
    y = source.quantize(1 / 255, -128).in_integers(layer, scale=0.02, zero_point=-128)
    assert [str(value.dtype) for value in y.value.producer.inputs] == ["i8", "i8", "i32"]
    np.testing.assert_allclose(result(y.dequantize(), x), result(layer(source), x), atol=0.02)


def test_unlike_ranges_concatenate_under_one_scale(result):
    boxes, scores = (
        yv.input("boxes", (2,)).quantize(2.5, -128),
        yv.input("scores", (2,)).quantize(1 / 255, -128),
    )
    y = boxes.in_integers(lambda a, b: yv.concatenate([a, b]), scores, scale=2.5, zero_point=-128)
    assert result(y.dequantize(), [10, 600], [0.2, 0.9]).tolist() == [10, 600, 0, 0]


def test_several_float_steps_round_once(result):
    x = np.arange(-128, 128, dtype=np.int8)
    q = yv.input("x", x.shape, dtype="int8").as_quantized(1 / 16)
    y = q.in_integers(lambda x: x * x.sigmoid(), scale=1 / 16)
    assert abs(result(y, x) - x / (1 + np.exp(x / -16))).max() <= 0.501


def test_arrays_are_copied(result):
    table = np.arange(256)
    y = yv.input("x", (1,), dtype="uint8").lookup(table)
    table[:] = 0
    assert result(y, [7]) == 7


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.quantize(0), ArgumentError, "positive, normal"),
        (lambda x: x.quantize(np.nan), ArgumentError, "not nan"),
        (lambda x: x.quantize("big"), DTypeError, "real numbers"),
        (lambda x: x.quantize(1, 200), ArgumentError, "200 is outside the range of i8"),
        (lambda x: x.quantize(1, 0.5), ArgumentError, "whole number"),
        (lambda x: x.quantize([1, 2, 3], axis=0), ShapeError, r"shape \[2\], not \[3\]"),
        (lambda x: x.quantize([1, 2]), ShapeError, r"shape \[\], not \[2\]"),
        (lambda x: x.quantize(1, block=2), ArgumentError, "blocks need an axis"),
        (lambda x: x.quantize(1, dtype="float16"), DTypeError, "cannot hold"),
        (lambda x: x.dequantize(), DTypeError, "Quantize it first"),
        (lambda x: x.as_quantized(1), DTypeError, "cannot hold"),
        (lambda x: x.dynamic_quantize(3), ShapeError, "Use 1 to 2"),
        (lambda x: x.lookup(np.zeros(256)), DTypeError, "int8 or uint8"),
        (lambda x: x.quantize(1).lookup([1]), ShapeError, "256 entries"),
        (lambda x: x.in_integers(lambda x: x.dense(3).tanh()), ArgumentError, "once for each step"),
        (lambda x: x.in_integers(lambda x: 3), ArgumentError, "one tensor"),
        (lambda x: yv.quantize_weights([[1.0]], 3), ArgumentError, "8, 4 or 2"),
        (lambda x: yv.quantize_weights([[np.inf]]), ArgumentError, "NaN or infinity"),
        (lambda x: yv.quantize_weights([[1.0]], axis=2), ShapeError, "axis 2"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(yv.input("x", (2, 4)))
