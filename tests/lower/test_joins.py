"""Concatenations: no vector chooses between pieces, and nothing is copied only to be joined."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.ir.expr import Guard
from ynncore.ir.loops import Store, statements_in
from ynncore.ir.traverse import walk


def check(graph, **shapes):
    """The schedule, once its results are found right and its stores free of choices."""
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    results = graph.compile().run(feeds)
    for name, expected in graph.evaluate(feeds).items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-4, atol=1e-4)
    schedule = graph.schedule().engine
    stores = (s for kernel in schedule.kernels for s in statements_in(kernel.body) if isinstance(s, Store))
    assert not any(isinstance(part, Guard) for store in stores for part in walk(store.value))
    return schedule


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("rows", [37, "N"])
def test_elementwise_producers_and_consumers_are_one_stage(rows, axis):
    a, b = yv.input("a", (rows, 21)), yv.input("b", (rows, 21))
    y = (yv.concatenate([a.exp(), (b * 3).tanh(), a + b], axis) * 0.5 + 1).relu()
    assert len(check(yv.Graph(y=y), a=(37, 21), b=(37, 21)).stages) == 1


def test_a_growing_concatenation_is_never_stored():
    x = yv.input("x", (1, 9, 9, 24))
    for layer in range(4):
        scales = np.linspace(0.5, 1, x.shape[-1], dtype=np.float32)
        fresh = (x * scales - 0.1).relu().dense(12, name=f"layer{layer}")
        x = yv.concatenate([x, fresh], 3, name=f"joined{layer}")
    stages = check(yv.Graph(y=x), x=(1, 9, 9, 24)).stages
    assert [name for name in stages if name.startswith("joined")] == ["joined3"]


def test_many_symbolic_inputs_have_short_offsets():
    inputs = [yv.input(f"x{i}", (f"N{i}", 3)) for i in range(70)]
    graph = yv.Graph(y=yv.concatenate(inputs, 0))
    feeds = {f"x{i}": np.full((i % 4, 3), i, np.float32) for i in range(70)}
    np.testing.assert_array_equal(graph.compile().run(feeds)["y"], np.concatenate(list(feeds.values())))
    (stage,) = graph.schedule().engine.stages.values()
    assert max(index.length for access in stage.accesses for index in access.read.indices) < 40
