import numpy as np
import pytest

import ynnviz as yv
from tests.runtime.networks import assert_right, doubling, noise


def around(function):
    step = yv.Registry().opaque("Step", function)
    return yv.Graph(y=step(yv.input("x", ("N", 8)).dense(8), name="mine").relu() + 1)


def test_results_land_in_the_arena_and_in_outputs(always_parallel):
    both = yv.Registry().opaque(
        "Both", lambda a, b, c: (np.sort(a + b), a * c), shape=lambda a, b, c: [a.shape, a.shape]
    )
    x = yv.input("x", ("N", 8))
    first, second = both(x.dense(8), x, yv.constant(noise(8, 2)[:, 0]))
    graph = yv.Graph(a=first, b=second.exp() + first)
    runtime = graph.compile(threads=2)
    for rows in (300, 0, 1):
        assert_right(graph, runtime.run(x=noise(rows, 8)), x=noise(rows, 8))
    kernels = runtime.profile(x=noise(3, 8), runs=2).kernels
    assert all(kernel.time.median_ns > 0 for kernel in kernels if len(kernel.stages) == 2)


def test_a_failure_names_the_operator_and_leaves_the_runtime_usable():
    graph = around(lambda a: a * (1 // (len(a) - 1)))
    runtime = graph.compile()
    with pytest.raises(yv.RunError, match=r"'mine'.*ZeroDivisionError") as caught:
        runtime.run(x=noise(1, 8))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert_right(graph, runtime.run(x=noise(2, 8)), x=noise(2, 8))


def test_a_step_may_run_another_runtime_but_not_in_its_own_workspace():
    workspace = yv.Workspace()
    inner = doubling(("N", 8)).compile(workspace=workspace)
    graph, x = around(lambda a: inner.run(x=a)["y"]), noise(2, 8)
    assert_right(graph, graph.compile().run(x=x), x=x)
    with pytest.raises(yv.RunError, match="same workspace"):
        graph.compile(workspace=workspace).run(x=x)
