"""Operators that differ only in a scalar share machine code, and each keeps its own value."""

import math

import numpy as np
import pytest

import ynnviz as yv

FORMULAS = {
    "scale and shift": lambda x, a: (x * a - (a + 0.25)).tanh(),
    "threshold": lambda x, a: yv.where(x < a, x, x / (a + 0.1)),
    "epilogue": lambda x, a: (x @ np.eye(19, dtype=x.dtype)) * a,
    "a factor that exp has too": lambda x, a: x * (a - 3 + math.log2(math.e)) + x.exp(),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_one_kernel_serves_every_scalar(name, dtype):
    x, keys = np.linspace(-4, 4, 57, dtype=dtype).reshape(3, 19), set()
    for scalar in (3.0, -2.5, 0.7):
        graph = yv.Graph(y=FORMULAS[name](yv.input("x", x.shape, dtype), scalar))
        runtime = graph.compile()
        np.testing.assert_allclose(runtime.run(x=x)["y"], graph.evaluate(x=x)["y"], rtol=1e-5, atol=1e-5)
        keys.add(tuple(runtime.engine.executable.functions))
    assert len(keys) == 1


def test_integers_keep_their_sign_and_width():
    x = np.arange(9)
    for offset in (5, -7, 1 << 40):
        runtime = yv.Graph(y=yv.input("x", x.shape, np.int64) + offset).compile()
        np.testing.assert_array_equal(runtime.run(x=x)["y"], x + offset)
