"""Activations, norms and data movement against ONNX Runtime."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ynncore.errors import RunError, ShapeError
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.shaping import DepthToSpace, SpaceToDepth
from ynncore.ops.pointwise import activations
from ynncore.ops.statistics.normalization import BatchNorm, LayerNorm, LogSoftmax, RmsNorm, Softmax
from ynncore.ops.statistics.reductions import Cumsum, Mean
from ynncore.ops.transformer.rope import Rope

X = 4 * np.random.default_rng(0).standard_normal((2, 8, 4, 6), np.float32)
CHANNELS, COLUMNS = abs(X[0, :, :, 0].T), X[1, 0]


@pytest.mark.parametrize(
    ("operator", "kind", "attributes", "constants"),
    [
        (activations.Elu(0.7), "Elu", {"alpha": 0.7}, ()),
        (activations.Selu(), "Selu", {}, ()),
        (activations.Celu(2.0), "Celu", {"alpha": 2.0}, ()),
        (activations.LeakyRelu(0.2), "LeakyRelu", {"alpha": 0.2}, ()),
        (activations.Prelu(), "PRelu", {}, COLUMNS[:1]),
        (activations.HardSigmoid(0.3, 0.4), "HardSigmoid", {"alpha": 0.3, "beta": 0.4}, ()),
        (activations.Hardswish(), "HardSwish", {}, ()),
        (activations.Gelu(), "Gelu", {}, ()),
        (activations.Gelu(True), "Gelu", {"approximate": "tanh"}, ()),
        (activations.Softplus(), "Softplus", {}, ()),
        (activations.Softsign(), "Softsign", {}, ()),
        (activations.Mish(), "Mish", {}, ()),
        (activations.Sign(), "Sign", {}, ()),
        (activations.Reciprocal(), "Reciprocal", {}, ()),
        (Softmax(1), "Softmax", {"axis": 1}, ()),
        (LogSoftmax(), "LogSoftmax", {}, ()),
        (LayerNorm((2, 3)), "LayerNormalization", {"axis": 2}, (COLUMNS, -COLUMNS)),
        (BatchNorm(1), "BatchNormalization", {}, CHANNELS),
        (DepthToSpace(2, True), "DepthToSpace", {"blocksize": 2}, ()),
        (DepthToSpace(2, True, True), "DepthToSpace", {"blocksize": 2, "mode": "CRD"}, ()),
        (SpaceToDepth(2, True), "SpaceToDepth", {"blocksize": 2}, ()),
        (Gather(2), "Gather", {"axis": 2}, [np.int32([[0, -1], [3, -4]])]),
    ],
)
def test_against_onnx_runtime(operator, kind, attributes, constants, run, reference):
    expected = reference(kind, X, *constants, **attributes)
    assert_allclose(run(operator, X, *constants, symbolic=(0, 2)), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("x", [X, X[:, :1]], ids=["long", "single"])
def test_cumsum(exclusive, reverse, x, run, reference):
    expected = reference("CumSum", x, np.int64(1), exclusive=exclusive, reverse=reverse)
    assert_allclose(run(Cumsum(1, exclusive, reverse), x), expected, atol=1e-5)


def test_the_approximations_keep_their_bounds(run):
    x = np.float32([-np.inf, -1e30, *np.linspace(-8, 8, 4001), 1e30, np.inf, np.nan])
    assert_allclose(run(activations.ApproxTanh(), x), np.tanh(x), rtol=0, atol=1e-4)
    assert_allclose(run(activations.ApproxErf(), x), list(map(math.erf, x)), rtol=0, atol=5e-4)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_is_a_complex_product(interleaved, run):
    angles = COLUMNS[:, :2]
    parts = (np.s_[..., 0:4:2], np.s_[..., 1:4:2]) if interleaved else (np.s_[..., :2], np.s_[..., 2:4])
    turned, expected = (X[parts[0]] + 1j * X[parts[1]]) * np.exp(1j * angles), X.copy()
    expected[parts[0]], expected[parts[1]] = turned.real, turned.imag
    assert_allclose(run(Rope(interleaved), X, np.cos(angles), np.sin(angles)), expected, atol=1e-5)


def test_narrow_floats_keep_their_intermediates_wide(run):
    assert run(Mean((2, 3)), np.full((1, 1, 64, 64), 100, np.float16)) == 100
    ones = run(RmsNorm(), np.full(8, 1000, np.float16))
    assert_array_equal(ones, np.ones(8, np.float16), strict=True)
    assert run(Cumsum(0), np.ones(4096, np.float16))[-1] == 4096


def test_softmax_at_the_extremes(run):
    masked = np.float32([[-np.inf, -np.inf], [0, -np.inf]])
    assert_array_equal(run(Softmax(), masked), [[np.nan, np.nan], [1, 0]])
    assert_allclose(run(LogSoftmax(), np.float32([0, -40, -40])), [-2 * math.exp(-40), -40, -40], rtol=1e-6)
    assert_allclose(run(LogSoftmax(), np.float32([1e30, 1e30])), [-math.log(2)] * 2, rtol=1e-6)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    "index", [np.int64([3]), np.int8([-4]), np.uint64([2**64 - 1]), np.int64([-(2**63)])]
)
def test_an_index_out_of_range_fails_the_run(size, index, run):
    with pytest.raises(RunError, match=f"gather.*out of range for an axis of size {size}"):
        run(Gather(), np.zeros(size, np.float32), index)


def test_nothing_is_gathered_from_an_empty_axis(run):
    with pytest.raises(ShapeError, match="every index is out of range"):
        run(Gather(), np.zeros(0, np.float32), np.int64([0]), symbolic=(0,))


def test_gather_with_batch_axes(run):
    indices = np.int64([[1, 0, -1], [2, 2, 3]])
    expected = [np.take(picture, chosen, 1) for picture, chosen in zip(X, indices, strict=True)]
    assert_array_equal(run(Gather(2, batch_dims=1), X, indices), expected)
