import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import ynnviz as yv
from ynnviz.api.tensor import tensor

GENERATOR = np.random.default_rng(0)
X = GENERATOR.standard_normal((2, 9, 9, 16), np.float32)
WINDOWS = sliding_window_view(np.pad(X, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))


def weights_of(y):
    return y.value.producer.inputs[1].data


def test_given_filters_have_the_stated_layouts():
    x = tensor.constant(X)
    filters, bias = GENERATOR.standard_normal((5, 3, 3, 16)), np.arange(5)
    expected = np.einsum("nyxcij,oijc->nyxo", WINDOWS, filters) + bias
    assert_allclose(x.conv2d(filters, bias=bias, stride=2).numpy(), expected[:, ::2, ::2], atol=1e-4)
    filters = GENERATOR.standard_normal((1, 3, 3, 32))
    expected = np.einsum("nyxcij,ijc->nyxc", WINDOWS.repeat(2, 3), filters[0])
    assert_allclose(x.depthwise_conv2d(filters).numpy(), expected, atol=1e-4)
    fed = x.depthwise_conv2d(tensor.input("w", filters.shape), padding="valid")
    assert_allclose(fed.numpy(w=filters), expected[:, 1:-1, 1:-1], atol=1e-4)


@pytest.mark.parametrize("padding", ["same", "valid", 1])
def test_unpool_undoes_argmax_pool(padding):
    values, positions = tensor.constant(X).argmax_pool(3, 2, padding=padding)
    expected = np.zeros((2, 81, 16), np.float32)
    np.put_along_axis(expected, positions.numpy().reshape(2, -1, 16), values.numpy().reshape(2, -1, 16), 1)
    actual = values.unpool(positions, 3, 2, padding=padding, size=(9, 9)).numpy()
    assert_array_equal(actual, expected.reshape(X.shape))


def test_quantized_tensors_stand_for_their_real_values():
    q = tensor.constant(X).quantize(0.05, 3)
    selected, real = (x.pad(1)[1:3].relu().max_pool(2) for x in (q, q.dequantize()))
    assert selected.quantization == q.quantization
    assert_array_equal(selected.dequantize().numpy(), real.numpy())
    assert_array_equal((q * 2).numpy(), (q.dequantize() * 2).numpy(), strict=True)


def test_arrays_are_copied():
    data = np.ones((2, 2), np.float32)
    y = (tensor.constant(data) + data).dense(data, bias=data[0])
    data[:] = np.nan
    assert_array_equal(y.numpy(), np.full((2, 2), 5))


def test_seeds_follow_lineage_alone():
    def network(shape, **options):
        return tensor.input("x", shape).conv2d(4, 3, **options).relu().mean((1, 2)).dense(3)

    first = weights_of(network((1, 8, 8, 3)))
    assert_array_equal(weights_of(network(("N", "H", 20, 3))), first)
    for options in ({"seed": 1}, {"name": "stem"}, {"stride": 2}):
        assert not np.array_equal(weights_of(network((1, 8, 8, 3), **options)), first)


def test_seeds_are_the_same_in_another_process():
    network = "yv.input('x', (1, 4)).dense(3).gelu().dense(2).numpy(x=[[1, 2, 3, 4]]).tolist()"
    command = [sys.executable, "-c", f"import ynnviz as yv; print({network})"]
    assert subprocess.check_output(command, text=True).strip() == str(eval(network, {"yv": yv}))


@pytest.mark.parametrize(
    "block",
    [
        lambda x: x.conv2d(16, 3),
        lambda x: x.conv2d(16, 3).relu(),
        lambda x: x.dense(16).gelu(),
        lambda x: x.conv2d(48, 1).relu6().depthwise_conv2d(3).hardswish().conv2d(16, 1),
        lambda x: (x + x.conv2d(16, 3).relu().conv2d(16, 3)).relu(),
    ],
)
def test_activations_stay_well_scaled_through_fifty_layers(block):
    y = tensor.input("x", X.shape)
    for _ in range(50):
        y = block(y)
    assert 0.05 < np.sqrt(np.mean(y.numpy(x=X) ** 2)) < 20


def test_a_long_chain_needs_no_recursion():
    y = tensor.input("x", (1, 2))
    for _ in range(3000):
        y = y.copy()
    assert y.dense(3).shape == (1, 3)
