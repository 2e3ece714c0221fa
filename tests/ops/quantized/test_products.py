"""Integer products against the same sums in float64, which is exact at these sizes."""

import numpy as np
import pytest

from ynncore.errors import DTypeError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant, nodes_of
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Symbol
from ynncore.ir.types import DType
from ynncore.ops.products.contraction import Dot
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.quantized.products import IntegerProduct, ScaledProduct, output_axis
from ynncore.ops.quantized.wrapper import Quantized

I8, U8 = DType.I8, DType.U8
PRODUCTS = [
    (Conv((2, 1), (1, 2), "same"), (2, 7, 6, 5), (6, 3, 2, 5)),
    (Conv((1, 2), (1, 1), ((2, 0), (1, 3)), True, 2), (2, 4, 5, 6), (6, 2, 3, 3)),
    (Conv((1,), (2,), "same", True), (2, 3, 9), (6, 3, 3)),
    (Conv((1, 1), (1, 1), "same", groups=3), (2, 5, 5, 3), (6, 3, 3, 1)),
    (Deconv((2, 3), (1, 1), "same"), (2, 3, 4, 5), (6, 3, 4, 5)),
    (Deconv((2, 2), (1, 1), "valid", True), (2, 5, 3, 3), (5, 6, 3, 2)),
    (Dense(), (2, 3, 37), (6, 37)),
    (Dense(), (37,), (6, 37)),
    (Matmul(True), (2, 9, 4), (2, 9, 6)),
]
each_product = pytest.mark.parametrize(
    ("operator", "x_shape", "w_shape"), PRODUCTS, ids=lambda p: getattr(p, "label", "")
)


def levels(random, dtype, shape=()):
    return (
        random.integers(*dtype.limits, shape, endpoint=True)
        .astype(dtype.arithmetic.numpy)
        .astype(dtype.numpy)
    )


def fed(array, quantization=None, name="x"):
    return Value(TensorType(DType.of(array.dtype), array.shape, quantization), name)


@pytest.fixture
def result(run):
    return lambda y, *arrays: run(Graph({"y": y}), arrays)[0]


def exact(operator, *arrays):
    return evaluate(Graph({"y": operator(*(constant(a.astype(np.float64)) for a in arrays))}), {})["y"]


def along(vector, axis, rank):
    return np.reshape(vector, (-1, *(1,) * (rank - 1 - axis)))


@each_product
@pytest.mark.parametrize(("dtype", "w_dtype"), [(I8, I8), (U8, U8), (I8, DType.I4), (U8, DType.U2)])
def test_static_products_are_exact(result, operator, x_shape, w_shape, dtype, w_dtype):
    random = np.random.default_rng(0)
    x, w, bias = (
        levels(random, dtype, x_shape),
        levels(random, w_dtype, w_shape),
        random.integers(-999, 999, 6, np.int32),
    )
    axis = output_axis(operator, constant(w))
    x_zero, w_zero = int(levels(random, dtype)), levels(random, w_dtype, 6).astype(int)
    scales = (random.uniform(0.2, 1, 6) / 2**w_dtype.bits).astype(np.float32)
    source, target = Quantization(0.03, x_zero), Quantization(0.11, 17)
    weights = constant(w, "w", Quantization(scales, w_zero, axis))
    y = Quantized(operator, target, dtype, -1.0, 6.0)(fed(x, source), weights, constant(bias))
    sums = exact(operator, x.astype(int) - x_zero, w.astype(int) - along(w_zero, axis, w.ndim), bias)
    channel = 1 if getattr(operator, "channels_first", False) else sums.ndim - 1
    scaled = sums.astype(np.float32) * along(source.scale * scales / target.scale, channel, sums.ndim)
    np.testing.assert_array_equal(result(y, x), np.rint(scaled).clip(-9, 55) + 17)
    assert y.type == TensorType(dtype, sums.shape, target)


@each_product
def test_zero_points_as_tensors(result, operator, x_shape, w_shape):
    random = np.random.default_rng(1)
    arrays = x, w, x_zero, w_zero = [levels(random, U8, shape) for shape in (x_shape, w_shape, (), 6)]
    y = IntegerProduct(operator)(*(fed(array, name=f"x{i}") for i, array in enumerate(arrays)))
    centred = w.astype(int) - along(w_zero, output_axis(operator, constant(w)), w.ndim)
    np.testing.assert_array_equal(result(y, *arrays), exact(operator, x.astype(int) - x_zero, centred))


def test_scaled_product_with_parameters_per_row(result):
    random = np.random.default_rng(2)
    x, w, x_zero = levels(random, U8, (3, 8)), levels(random, I8, (8, 5)), levels(random, U8, 3)
    x_scale, w_scale = np.float32([1, 2, 0.5]), np.float32([1, 2, 4, 2, 1]) / 512
    operands = x_scale, x_zero, w, w_scale, np.int8(3), np.float32(2), np.uint8(100)
    real = (x.astype(int) - x_zero[:, None]) * x_scale[:, None] @ ((w.astype(int) - 3) * w_scale)
    y = ScaledProduct(Matmul())(fed(x), *map(constant, operands))
    np.testing.assert_array_equal(result(y, x), (np.rint(real / 2) + 100).clip(0, 255))


@pytest.mark.parametrize(
    ("x_dtype", "a", "b"), [(U8, 255, 127), (U8, 255, -128), (I8, -128, -128), (I8, 127, -128)]
)
@pytest.mark.parametrize("depth", [2, 64, 67])
def test_a_dot_never_saturates_at_16_bits(result, x_dtype, a, b, depth):
    x = np.full((1, depth), a, x_dtype.numpy)
    y = IntegerProduct(Matmul(), (False, False))(fed(x), constant(np.full((depth, 19), b, np.int8)))
    assert result(y, x).tolist() == [[a * b * depth] * 19]


@pytest.mark.parametrize(("operator", "x_shape", "w_shape"), PRODUCTS[:-1])
def test_dynamic_products_are_exact_on_rows_that_quantize_exactly(result, operator, x_shape, w_shape):
    random = np.random.default_rng(3)
    rows = int(np.prod(x_shape[:1] if isinstance(operator, Conv) else x_shape[:-1]))
    cells = random.integers(0, 256, x_shape).reshape(rows, -1)
    cells[:, :2] = 0, 255
    x = ((cells - random.integers(0, 256, (rows, 1))) / 2.0 ** random.integers(3, 7, (rows, 1))).reshape(
        x_shape
    )
    w, bias = levels(random, U8, w_shape), random.normal(size=6).astype(np.float32)
    x = x.astype(np.float32)
    y = Quantized(operator, dynamic=True)(fed(x), constant(w, "w", Quantization(1 / 64, 100)), constant(bias))
    expected = exact(operator, x, (w.astype(int) - 100) / 64, bias)
    np.testing.assert_allclose(result(y, x), expected, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("w_dtype", [DType.I4, DType.U4, DType.I2, DType.U2])
@pytest.mark.parametrize(("transposed", "depth"), [(True, 64), (False, 96), (True, 40)])
def test_blockwise_weights_with_a_symbolic_batch(result, w_dtype, transposed, depth):
    random, blocks = np.random.default_rng(4), -(-depth // 32)
    x, w = levels(random, I8, (2, 3, depth)), levels(random, w_dtype, (5, depth))
    scale, zero = random.uniform(0.1, 1, (5, blocks)), levels(random, w_dtype, (5, blocks)).astype(int)
    real = (w.astype(int) - zero.repeat(32, 1)[:, :depth]) * scale.repeat(32, 1)[:, :depth]
    turn = np.asarray if transposed else np.transpose
    weights = constant(turn(w), "w", Quantization(turn(scale), turn(zero), int(transposed), 32))
    source = Value(TensorType(I8, (Symbol("N"), 3, depth), Quantization(0.5, -7)), "x")
    y = Quantized(Matmul(transpose_b=transposed))(source, weights)
    np.testing.assert_allclose(result(y, x), (x.astype(int) + 7) * 0.5 @ real.T, atol=2e-3)


@pytest.mark.parametrize(("x_zero", "w_zero", "count"), [(0, 0, 1), (5, 0, 2), (0, 5, 2), (5, 5, 4)])
def test_dots_take_raw_operands_and_zero_corrections_are_left_out(x_zero, w_zero, count):
    x, w = np.zeros((2, 8), np.int8), constant(np.ones((3, 8), np.int8), "w", Quantization(1, w_zero))
    (node,) = nodes_of([Quantized(Dense())(fed(x, Quantization(1, x_zero)), w)])
    dots = [part for part in node.signature.decomposition.nodes if isinstance(part.operator, Dot)]
    assert [[value.dtype for value in dot.inputs] for dot in dots] == [[I8, I8]] * count


def test_wide_operands_are_refused():
    x = fed(np.zeros((2, 2), np.int32))
    with pytest.raises(DTypeError, match=r"integer_matmul.*at most 8 bits"):
        IntegerProduct(Matmul(), (False, False))(x, x)
