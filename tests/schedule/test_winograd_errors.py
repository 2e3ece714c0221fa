"""A convolution's error at each element is bounded by the terms of that element's own window."""

import numpy as np
import pytest

import ynnviz as yv
from tests.schedule.redone_tiles import redone_tiles
from tests.schedule.test_algorithms import chosen, convolved, normal
from ynncore.schedule.algorithms.winograd import Winograd


def assert_local(result, x, weights):
    error = np.abs(result - convolved(x, weights))
    assert (error <= 1e-3 * convolved(np.abs(x), np.abs(weights))).all()


def patch(random, x):
    top, left = random.integers(0, x.shape[1:3])
    height, width = random.integers(3, 14, 2)
    return np.s_[:, top : top + height, left : left + width]


def pictures(random, shape):
    """Each kind of unevenness, on a fresh picture."""

    def fresh():
        return random.standard_normal(shape, np.float32)

    for factor in (0, 1e-6, 1e-3, 0.04, 1e5):
        x = np.maximum(fresh(), 0)
        for _ in range(4):
            x[patch(random, x)] *= factor
        yield x
    for size in (1e3, 1e6, 1e30):
        x = fresh()
        x.flat[random.integers(0, x.size, 40)] = size
        yield x
    for per_window in (1, 3, 10):
        yield fresh() * (random.random(shape) < per_window / 9 / shape[-1])
    lattice = np.zeros(shape, np.float32)
    lattice[:, ::3, ::3, 0] = 1
    yield lattice
    regions = random.integers(0, shape[-1], (shape[0], shape[1], shape[2]))
    yield np.eye(shape[-1], dtype=np.float32)[regions.repeat(5, 1).repeat(5, 2)[:, : shape[1], : shape[2]]]
    beside_a_constant = fresh()
    beside_a_constant[patch(random, beside_a_constant)] = 0
    beside_a_constant[..., 0] = 100
    yield beside_a_constant


def scaled(axis):
    def change(random, weights):
        scales = 10 ** random.uniform(-6, 2, weights.shape[axis])
        scales[0] = 0
        return np.moveaxis(np.moveaxis(weights, axis, -1) * scales, -1, axis)

    return change


FILTERS = {
    "normal": (lambda random, w: w, True),
    "filters of all sizes": (scaled(0), True),
    "channels of all sizes": (scaled(3), True),
    "one sign": (lambda random, w: np.abs(w), False),
    "pruned weights": (lambda random, w: w * (random.random(w.shape) < 0.5), False),
    "pruned kernels": (lambda random, w: w * (random.random((len(w), 1, 1, w.shape[3])) < 0.99), False),
    "faint kernels": (
        lambda random, w: w * np.where(random.random((len(w), 1, 1, 32)) < 0.01, 1e-7, 1),
        False,
    ),
    "one filter is a row": (
        lambda random, w: np.concatenate([w[:1] * [[[1e-7]], [[1]], [[1e-7]]], w[1:]]),
        False,
    ),
    "no corner": (lambda random, w: w * (np.arange(9) > 0).reshape(3, 3, 1), False),
    "nearly a point": (lambda random, w: w * np.where(np.arange(9) == 4, 1, 1e-7).reshape(3, 3, 1), False),
}


@pytest.mark.parametrize("kind", FILTERS)
def test_each_error_is_bounded_by_its_own_window(kind):
    change, is_fast = FILTERS[kind]
    random, shape = np.random.default_rng(list(kind.encode())), (1, 30, 27, 32)
    weights = change(random, normal(36, 3, 3, 32)).astype(np.float32)
    graph = yv.Graph(y=yv.input("x", shape).conv2d(weights, padding="same"))
    assert (chosen(graph) == [Winograd]) == is_fast
    runtime = graph.compile()
    for x in pictures(random, shape):
        assert_local(runtime.run(x=x)["y"], x, weights)


@pytest.mark.parametrize("tile", [2, 4])
def test_the_bound_holds_for_both_tiles_at_any_size(tile):
    random, weights = np.random.default_rng(tile), normal(21, 3, 3, 8)
    graph = yv.Graph(y=yv.input("x", ("N", "H", "W", 8)).conv2d(weights, padding="same", name="y"))
    runtime = graph.compile(schedule=graph.schedule().winograd("y", tile))
    for shape in [(2, 21, 18, 8), (1, 1, 9, 8), (1, 4, 2, 8)]:
        for x in pictures(random, shape):
            assert_local(runtime.run(x=x)["y"], x, weights)


def test_the_root_of_a_sum_of_squares_is_a_number():
    x = normal(1, 32, 32, 8)
    x[:, 9:20, 6:21] = 0
    graph = yv.Graph(y=yv.input("x", x.shape).square().conv2d(np.abs(normal(8, 3, 3, 8))).sqrt())
    np.testing.assert_allclose(graph.compile().run(x=x)["y"], graph.evaluate(x=x)["y"], rtol=1e-5)


def test_a_mask_is_counted_exactly():
    mask, ones = np.ones((1, 40, 40, 64), np.float32), np.ones((64, 3, 3, 64), np.float32)
    mask[:, 9:22, 14:27] = 0
    graph = yv.Graph(y=yv.input("x", mask.shape).conv2d(ones, padding="same"))
    np.testing.assert_array_equal(graph.compile().run(x=mask)["y"], convolved(mask, ones))


def test_only_the_tiles_at_the_edge_of_a_hole_are_computed_again():
    x = np.maximum(normal(1, 30, 27, 32) - 1, 0)
    graph = yv.Graph(y=yv.input("x", x.shape).conv2d(normal(32, 3, 3, 32), padding="same"))
    assert list(redone_tiles(graph, {"x": x}).values()) == [(0, 8 * 7)]
    x[:, :14] = 0
    assert list(redone_tiles(graph, {"x": x}).values()) == [(7, 8 * 7)]
