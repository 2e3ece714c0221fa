"""Tails of every length write their own elements and no others."""

import numpy as np
import pytest

import ynnviz as yv


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float16, np.float32])
@pytest.mark.parametrize("width", [1, 2, 15, 17, 18, 33, 49, 65])
def test_a_narrowed_row_leaves_its_padding_alone(width, dtype):
    x = np.arange(3 * width, dtype=np.float32).reshape(3, width) % 100
    y = yv.input("x", x.shape).clip(-100, 100).round().astype(dtype).pad(((0, 0), (1, 3)), constant_values=7)
    expected = np.pad(x.astype(dtype), ((0, 0), (1, 3)), constant_values=7)
    np.testing.assert_array_equal(yv.Graph(y=y).compile().run(x=x)["y"], expected)


def test_rows_of_a_symbolic_count_may_be_fewer_than_a_tile():
    weights = np.random.default_rng(0).standard_normal((40, 40), np.float32)
    x = yv.input("x", ("N", 40))
    hidden = x.exp()
    runtime = yv.Graph(y=(hidden + hidden.dense(weights)).softmax()).compile()
    for rows in range(20):
        given = np.random.default_rng(rows).standard_normal((rows, 40), np.float32)
        powers = np.exp(np.exp(given) + np.exp(given).astype(np.float64) @ weights.T)
        np.testing.assert_allclose(
            runtime.run(x=given)["y"], powers / powers.sum(1, keepdims=True), atol=1e-4
        )
