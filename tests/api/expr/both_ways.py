"""Checking tensors against NumPy, both evaluated and compiled."""

import numpy as np

import ynnviz as yv


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_same(results, expected):
    assert len(results) == len(expected)
    for result, wanted in zip(results.values(), expected, strict=True):
        assert result.shape == np.shape(wanted)
        np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-5)


def graph_of(tensors):
    return yv.Graph({f"y{i}": y for i, y in enumerate(tensors)})


def check(tensors, expected, **feeds):
    if isinstance(tensors, yv.Tensor):
        tensors, expected = [tensors], [expected]
    graph = graph_of(tensors)
    assert_same(graph.evaluate(feeds), expected)
    assert_same(graph.compile(threads=2).run(feeds), expected)
