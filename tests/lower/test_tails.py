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


@pytest.mark.parametrize("shape", [(2048, 1040), ("N", 1040), ("N", "M")])
@pytest.mark.parametrize("offset", [0, 1, 8])
def test_a_streamed_result_may_lie_at_any_address(shape, offset):
    x = yv.input("x", shape)
    graph = yv.Graph(y=x.subtract(x.max(1, keepdims=True), name="centred"))
    runtime = graph.compile(schedule=graph.schedule().stream("centred"))
    given = np.random.default_rng(0).random((2048, 1037 if "M" in shape else 1040), np.float32)
    memory = np.zeros(given.size + 32, np.float32)
    y = memory[-memory.ctypes.data % 64 // 4 + offset :][: given.size].reshape(given.shape)
    runtime.setup({"x": given}, outputs={"y": y})
    runtime.invoke()
    np.testing.assert_array_equal(y, given - given.max(1, keepdims=True))
