"""The error of a float sum does not grow with its length, however it is scheduled or evaluated."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.ir.loops import Allocate, statements_in

TOLERANCE = 2e-5
LONG = 300_007


def tenths(*shape):
    return np.full(shape, 0.1, np.float32)


def check(graph, x, expected, schedule=None):
    one, two = (graph.compile(threads, schedule=schedule).run(x=x)["y"] for threads in (1, 2))
    np.testing.assert_allclose(one, expected, rtol=TOLERANCE)
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(graph.evaluate(x=x)["y"], expected, rtol=TOLERANCE)


def test_the_mean_of_millions_of_rows_and_of_a_few():
    graph = yv.Graph(y=yv.input("x", ("N", 3)).mean(0))
    for rows in (1, 511, 513, 8193, 4_000_000):
        check(graph, tenths(rows, 3), 0.1)


@pytest.mark.parametrize("shape", [(1080, 1920, 3), ("H", "W", 3)])
def test_the_mean_of_a_white_picture(shape):
    check(yv.Graph(y=yv.input("x", shape).mean((0, 1))), np.full((1080, 1920, 3), 255, np.float32), 255)


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


KINDS = {
    "variance": (lambda x: x.var(1), lambda x: x.var(1)),
    "layer norm": (lambda x: x.layer_norm(), normalized),
    "softmax": (lambda x: x.softmax(), lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    "product": (lambda x: x @ x.transpose((1, 0)), lambda x: x @ x.T),
    "running sum": (lambda x: x.cumsum(1), lambda x: x.cumsum(1)),
}


@pytest.mark.parametrize("length", [LONG, "N"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_sum(kind, length):
    built, reference = KINDS[kind]
    x = tenths(2, LONG)
    x[:, ::2] = 1.3
    check(yv.Graph(y=built(yv.input("x", (2, length)))), x, reference(x.astype(np.float64)))


@pytest.mark.parametrize("rows", [7, "M"])
def test_a_dense_layer_with_a_long_input(rows):
    weights = np.full((19, 50_021), 0.3, np.float32)
    graph = yv.Graph(y=yv.input("x", (rows, 50_021)).dense(weights))
    check(graph, tenths(7, 50_021), 50_021 * 0.03)


def test_a_users_reducer_of_several_components():
    x = yv.input("x", (3, "N"))
    k = yv.reduce_axis(x.shape[1])
    both = yv.reducer(lambda a, b: (a[0] + b[0], a[1] + b[1]), (0.0, 0.0))

    def ratio(i):
        total, count = both((x[i, k], 0.7), k)
        return total / count

    check(yv.Graph(y=yv.compute((3,), ratio)), tenths(3, LONG), 1 / 7)


SCHEDULES = {
    "plain": lambda s: s,
    "the sum outermost": lambda s: s.reorder("y", "r0", "i0"),
    "results inside a split": lambda s: s.split("y", "r0", 100_000, "a", "b").reorder("y", "a", "i0", "b"),
    "odd lanes": lambda s: s.split("y", "r0", 3, "a", "b").vectorize("y", "b"),
    "unrolled": lambda s: s.split("y", "r0", 7, "a", "b").unroll("y", "b"),
    "many parts": lambda s: s.partial_reduce("y", "r0", 60_000),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_any_schedule(name):
    graph = yv.Graph(y=yv.input("x", ("N", 5)).sum(0, name="y"))
    schedule = SCHEDULES[name](graph.schedule(preset="plain"))
    check(graph, tenths(LONG, 5), LONG * 0.1, schedule)
    x = np.random.default_rng(0).integers(0, 9, (3001, 5)).astype(np.float32)
    np.testing.assert_array_equal(graph.compile(schedule=schedule).run(x=x)["y"], x.sum(0))


def test_special_values_and_empty_sums():
    runtime, x = yv.Graph(y=yv.input("x", ("N", 4)).sum(0)).compile(), tenths(20_000, 4)
    x[5, :3], x[19_000, 1] = (np.inf, np.inf, np.nan), -np.inf
    np.testing.assert_allclose(runtime.run(x=x)["y"], [np.inf, np.nan, np.nan, 2000], rtol=TOLERANCE)
    np.testing.assert_array_equal(runtime.run(x=x[:0])["y"], 0)


def test_ordinary_products_keep_one_accumulator():
    (kernel,) = yv.Graph(y=yv.input("x", (64, 3072)).dense(64)).schedule().engine.kernels
    assert all(s.buffer.scope == "register" for s in statements_in(kernel.body) if isinstance(s, Allocate))
