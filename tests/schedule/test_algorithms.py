"""Fast algorithms against direct sums in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import ynnviz as yv
from ynncore.schedule.algorithms.dot4 import Dot4
from ynncore.schedule.algorithms.pack_input import PackInput
from ynncore.schedule.algorithms.winograd import Winograd


def convolved(x, weights, dtype=np.float64):
    padded = np.pad(x.astype(dtype), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), (1, 2))
    return np.einsum("nyxiab,oabi->nyxo", windows, weights.astype(dtype), optimize=True)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def chosen(graph):
    return [type(algorithm) for algorithm in graph.schedule().engine.algorithms]


@pytest.mark.parametrize("shape", [(1, 40, 40, 64), (2, 37, 23, 100), (1, 30, 31, 256)])
@pytest.mark.parametrize("symbolic", [False, True])
def test_winograd_stays_within_its_error_bound(shape, symbolic):
    x, weights = normal(*shape), normal(70, 3, 3, shape[-1])
    image = yv.input("x", ("N", "H", "W", shape[-1]) if symbolic else shape)
    graph = yv.Graph(y=image.conv2d(weights, padding="same"))
    assert chosen(graph) == [Winograd]
    expected = convolved(x, weights)
    one, two = (graph.compile(threads=threads).run(x=x)["y"] for threads in (1, 2))
    assert np.abs(one - expected).max() < 1e-5 * np.abs(expected).max()
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_winograd_spreads_a_bad_value_no_further_than_the_window(poison):
    x, weights = normal(1, 38, 41, 64), normal(64, 3, 3, 64)
    x[0, 17, 6, 3] = x[0, 37, 40, 0] = poison
    graph = yv.Graph(y=yv.input("x", x.shape).conv2d(weights, padding="same"))
    assert chosen(graph) == [Winograd]
    np.testing.assert_allclose(graph.compile().run(x=x)["y"], convolved(x, weights), atol=1e-3)


def test_winograd_leaves_infinite_weights_alone():
    weights = normal(64, 3, 3, 64)
    weights[5, 0, 0, 0] = np.inf
    assert chosen(yv.Graph(y=yv.input("x", (1, 40, 40, 64)).conv2d(weights, padding="same"))) == []


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("depth", "outputs"), [(3, 8), (16, 5), (35, 70), (64, 2)])
def test_bytes_taken_four_at_a_time_sum_exactly_at_the_extremes(dtype, depth, outputs):
    random, limits = np.random.default_rng(depth), np.iinfo(dtype)
    x = random.choice([limits.min, limits.max, 1], (1, 9, 11, depth)).astype(dtype)
    weights = random.choice([-128, 127, 3], (outputs, 3, 3, depth)).astype(np.int8)
    graph = yv.Graph(y=yv.input("x", x.shape, dtype).conv2d(yv.constant(weights), padding="same"))
    assert chosen(graph) == [Dot4] or outputs < 8
    np.testing.assert_array_equal(graph.compile().run(x=x)["y"], convolved(x, weights, np.int64))


@pytest.mark.parametrize("keys", [64, 100, 333, "T"])
def test_a_transposed_operand_is_copied_into_panels(keys):
    a, b = yv.input("a", (3, 150, 40)), yv.input("b", (3, keys, 40))
    graph = yv.Graph(y=a @ b.transpose((0, 2, 1)))
    assert chosen(graph) == [PackInput]
    feeds = {"a": normal(3, 150, 40), "b": normal(3, 71 if keys == "T" else keys, 40)}
    expected = feeds["a"] @ feeds["b"].transpose(0, 2, 1)
    np.testing.assert_allclose(graph.compile().run(feeds)["y"], expected, atol=1e-4)


def test_only_the_part_of_a_joint_product_that_is_read_is_copied_into_panels():
    x = normal(4, 70, 96)
    joint = yv.input("x", x.shape)
    graph = yv.Graph(y=joint[..., :32] @ joint[..., 32:64].transpose((0, 2, 1)))
    assert chosen(graph) == [PackInput]
    (panels,) = (stage for name, stage in graph.schedule().engine.stages.items() if name.endswith("panels"))
    assert panels.array.shape[-2] == 32
    expected = x[..., :32] @ x[..., 32:64].transpose(0, 2, 1)
    np.testing.assert_allclose(graph.compile().run(x=x)["y"], expected, atol=1e-4)
