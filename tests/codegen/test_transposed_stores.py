"""A register tile whose rows are neighbours in memory is transposed before it is stored."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.codegen.emit import emit
from ynncore.codegen.interface import interface_of


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "uint8", "int16", "bool"])
@pytest.mark.parametrize("shape", [(32, 48), (67, 35), (5, 131), (130, 6), (19, 3)])
def test_the_automatic_transposition(shape, dtype):
    x = np.random.default_rng(shape).integers(0, 200, (2, *shape)).astype(dtype)
    y = yv.input("x", ("N", *shape), dtype).transpose((0, 2, 1))
    np.testing.assert_array_equal(yv.Graph(y=y).compile().run(x=x)["y"], x.transpose(0, 2, 1), strict=True)


@pytest.mark.parametrize(("rows", "lanes"), [(2, 16), (3, 8), (6, 4), (7, 16), (16, 16), (17, 8), (5, 6)])
@pytest.mark.parametrize("columns", [45, "N"])
def test_any_tile(rows, lanes, columns):
    x = np.random.default_rng(rows).standard_normal((37, 45), np.float32)
    graph = yv.Graph(y=yv.input("x", (37, columns)).transpose((1, 0)).relu(name="y"))
    plain = graph.schedule()
    across, down = plain.axes("y")
    tiled = plain.vectorize("y", across, lanes).unroll("y", down, rows)
    np.testing.assert_array_equal(graph.compile(schedule=tiled).run(x=x)["y"], np.maximum(x.T, 0))


def test_planes_that_a_product_makes_are_not_stored_element_by_element():
    random = np.random.default_rng(0)
    x, w = random.standard_normal((32, 32, 24), np.float32), random.standard_normal((32, 24), np.float32)
    runtime = yv.Graph(y=yv.input("x", x.shape).dense(w).transpose((2, 0, 1))).compile()
    np.testing.assert_allclose(runtime.run(x=x)["y"], np.einsum("yxi,oi->oyx", x, w), atol=1e-4)
    schedule = runtime.schedule.engine
    for kernel in schedule.kernels:
        assert "store float" not in emit(kernel, interface_of(kernel), schedule.target)
