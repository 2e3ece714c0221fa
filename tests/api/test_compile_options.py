import numpy as np
import pytest

import ynnviz as yv

X = np.float32([[-2, -1, 1, 2]])


@pytest.fixture
def leaky():
    registry = yv.Registry()
    registry.define("softsign", lambda x: yv.where(x > 0, x, x / 4))
    return registry


def test_a_registry_swaps_an_operator_for_one_compile_only(leaky):
    graph = yv.Graph(y=yv.input("x", ("N", 4)).softsign() + 1)
    np.testing.assert_allclose(graph.compile(registry=leaky).run(x=X)["y"], [[0.5, 0.75, 2, 3]])
    np.testing.assert_allclose(graph.compile().run(x=X)["y"], X / (1 + abs(X)) + 1, rtol=1e-6)


def test_a_registry_cannot_go_with_a_schedule_and_the_remedy_works(leaky):
    graph = yv.Graph(y=yv.input("x", ("N", 4)).softsign())
    with pytest.raises(yv.ArgumentError, match=r"registry\.apply\(graph\)\.schedule"):
        graph.compile(schedule=graph.schedule(), registry=leaky)
    swapped = leaky.apply(graph)
    np.testing.assert_allclose(
        swapped.compile(schedule=swapped.schedule()).run(x=X)["y"], [[-0.5, -0.25, 1, 2]]
    )


def test_something_else_is_no_registry():
    with pytest.raises(yv.ArgumentError, match="Registry"):
        yv.Graph(y=yv.input("x", 4) + 1).compile(registry={"add": np.add})


def test_a_size_that_no_input_has_is_an_error():
    graph = yv.Graph(y=yv.input("x", 1).broadcast_to(("M",)))
    for run in (graph.evaluate, lambda **feeds: graph.compile().run(feeds)):
        with pytest.raises(yv.Error, match="M"):
            run(x=[1])
