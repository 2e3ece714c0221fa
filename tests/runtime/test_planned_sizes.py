"""Which sizes a runtime's loops are planned for, and when."""

import pickle

import numpy as np
import pytest

import ynnviz as yv
from tests.runtime.networks import assert_right, noise
from ynncore.codegen import cache


@pytest.fixture
def graph():
    return yv.Graph(y=yv.input("x", (1, "T", 48)).dense(40, name="first").relu().dense(24, name="second"))


def planned(runtime):
    return runtime.schedule.engine.program.sizes


@pytest.mark.parametrize("call", ["run", "setup", "profile", "reshape"])
def test_the_first_call_with_shapes_decides_and_no_later_one_compiles(graph, call):
    runtime = graph.compile(threads=1)
    assert planned(runtime) == {"T": 128} and "T" in repr(runtime)
    assert not runtime.engine.is_compiled
    getattr(runtime, call)({"x": (1, 700, 48) if call == "reshape" else noise(1, 700, 48)})
    assert planned(runtime) == {"T": 700}
    assert str(runtime.schedule) == str(graph.schedule(sizes={"T": 700}))
    before = cache.counts.copy()
    for length in (0, 1, 2, 9, 3000):
        assert_right(graph, runtime.run(x=noise(1, length, 48)), x=noise(1, length, 48))
    assert (cache.counts, planned(runtime)) == (before, {"T": 700})


def test_given_sizes_stand_and_compile_at_once(graph):
    runtime = graph.compile(sizes={"T": 5})
    assert runtime.engine.is_compiled
    runtime.run(x=noise(1, 700, 48))
    assert planned(runtime) == {"T": 5}
    with pytest.raises(yv.ArgumentError, match="no symbolic size 'N'"):
        graph.compile(sizes={"N": 5})


def test_a_refused_or_single_item_first_run_does_not_decide(graph):
    runtime = graph.compile()
    with pytest.raises(yv.ShapeError):
        runtime.run(x=np.ones((1, 9, 47)))
    assert not runtime.engine.is_compiled
    runtime.run(x=noise(1, 1, 48))
    assert planned(runtime) == {"T": 128}


def test_a_runtime_that_awaits_its_sizes_pickles(graph):
    copy = pickle.loads(pickle.dumps(graph.compile()))
    assert_right(graph, copy.run(x=noise(1, 30, 48)), x=noise(1, 30, 48))
    assert planned(copy) == {"T": 30}
