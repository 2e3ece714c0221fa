"""Narrow floats are converted outside a product's inner loop, and give the same values."""

import ml_dtypes
import numpy as np
import pytest

import ynnviz as yv
from ynncore.ir.expr import Cast
from ynncore.ir.loops import Accumulate, Prefetch, statements_in
from ynncore.ir.traverse import walk


def statements(schedule, kind):
    return [
        s for kernel in schedule.engine.kernels for s in statements_in(kernel.body) if isinstance(s, kind)
    ]


def conversions_in_sums(schedule):
    return sum(isinstance(e, Cast) for s in statements(schedule, Accumulate) for e in walk(*s.values))


def dense(rows, depth, outputs, dtype):
    random = np.random.default_rng(rows)
    x, weights = (random.integers(-2, 3, (count, depth)).astype(dtype) for count in (rows, outputs))
    graph = yv.Graph(y=yv.input("x", x.shape, dtype).dense(yv.constant(weights), name="y"))
    return graph, x, (x.astype(np.float32) @ weights.astype(np.float32).T).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("outputs", [1536, 1531])
def test_many_rows_convert_nothing_as_they_multiply(outputs, dtype):
    graph, x, expected = dense(99, 384, outputs, dtype)
    assert conversions_in_sums(graph.schedule()) == 0
    assert statements(graph.schedule(), Prefetch)
    np.testing.assert_array_equal(graph.compile().run(x=x)["y"], expected)


def test_one_row_reads_its_weights_as_they_are():
    graph, x, expected = dense(1, 384, 256, np.float16)
    assert conversions_in_sums(graph.schedule()) > 0
    np.testing.assert_array_equal(graph.compile().run(x=x)["y"], expected)


def test_by_directives_with_every_access_watched():
    graph, x, expected = dense(13, 5, 11, np.float16)
    schedule = graph.schedule(preset="plain").widen("y.dot", "x")
    schedule = schedule.split("y.dot", "n", 4, "panel", "lane").reorder("y.dot", "panel", "m", "k", "lane")
    schedule = schedule.vectorize("y.dot", "lane").pack_weights("y.dot")
    assert conversions_in_sums(schedule) == 0
    trace = schedule.trace({"x": x})
    assert not trace.hazards
    np.testing.assert_array_equal(trace.outputs["y"], expected)
    with pytest.raises(yv.Error, match="varying fp16"):
        schedule.widen("y.dot", "other")
