import numpy as np
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import assert_same, check, normal

A, WEIGHTS = normal(6, 8), normal(8, 8, seed=1)


def body(x):
    hidden = (x @ WEIGHTS).relu(name="hidden")
    flipped = yv.compute(x.shape, lambda i, j: hidden[x.shape[0] - 1 - i, j], name="flipped")
    return (flipped + x - x.mean(0)).reshape((-1, 2, 4)).reshape(x.shape)


def reference(a):
    return np.maximum(a @ WEIGHTS, 0)[::-1] + a - a.mean(0)


@pytest.fixture
def block():
    return yv.Graph(y=body(yv.input("x", ("N", 8)))).function("block")


@pytest.mark.parametrize("rows", [6, "N", "M"])
def test_a_call_gives_the_inlined_graphs_result(block, rows):
    a = yv.input("a", (rows, 8))
    called, written = block(block(a)[1:]), body(body(a)[1:])
    check(called, reference(reference(A)[1:]), a=A)
    for graph in (yv.Graph(y=written), yv.Graph(y=called).inlined()):
        np.testing.assert_array_equal(graph.evaluate(a=A)["y"], called.numpy(a=A))


def test_symbols_may_trade_places():
    x, k = yv.input("x", ("N", "M")), yv.reduce_axis("N")
    lower = yv.compute("M", lambda j: yv.expr.sum(x[k, j], k, where=k < x.shape[1]))
    function = yv.Graph(y=lower).function()
    check(function(yv.input("a", ("M", "N"))), A.T[:6].sum(0), a=A.T)
    check(function(yv.input("a", (1, 8))), A[0], a=A[:1])


def test_arguments_and_results_go_by_name():
    p, q = yv.input("p", "N"), yv.input("q", "N")
    function = yv.Graph(gap=q - p, same=p, fixed=yv.constant([7.0])).function("f")
    a = yv.input("a", 2)
    results = function(p=a, q=[10, 20])
    assert list(results) == ["gap", "same", "fixed"]
    check([*results.values(), function({"p": a, "q": a})["gap"]], [[9, 18], [1, 2], [7], [0, 0]], a=[1, 2])
    with pytest.raises(yv.ArgumentError, match="f: give the arguments by name"):
        function(a, a)
    with pytest.raises(yv.ArgumentError, match="input 'q' is missing"):
        function(p=a)
    with pytest.raises(yv.ShapeError, match=r"f 'c': argument '.' must be f32\[N\] with N = ., not f32"):
        function(p=a, q=[1, 2, 3], name="c")
    with pytest.raises(yv.DTypeError, match=r"argument 'p' must be f32\[N\], not i32"):
        function(p=a.astype("int32"), q=a)


def test_a_call_checks_its_sizes():
    x = yv.input("x", "N")
    third = yv.Graph(y=yv.compute((), lambda: x[2])).function("third")
    with pytest.raises(yv.ShapeError, match=r"third.*out of bounds"):
        third(yv.input("a", 2))
    with pytest.raises(yv.ShapeError, match=r"third.*out of bounds.*M = 2"):
        third(yv.input("a", "M")).numpy(a=[1, 2])


def test_intermediate_results_are_fetched_by_name(block):
    x = yv.input("x", ("N", 8))
    twice = yv.Graph(y=block(block(x, name="one"), name="two")).function("twice")
    graph = yv.Graph(out=twice(yv.input("a", (6, 8)), name="outer"))
    fetched = graph.fetch("outer/two/hidden", "outer/one", "outer", "out")
    once = reference(A)
    expected = [np.maximum(once @ WEIGHTS, 0), once, reference(once), reference(once)]
    assert_same(fetched.compile().run(a=A), expected)
    hidden = yv.Graph(y=body(x)).function(results="hidden")
    check(hidden(x), np.maximum(A @ WEIGHTS, 0), x=A)
    with pytest.raises(yv.ArgumentError, match=r"no tensor is named 'outer/one/hiden'.*'outer/one/hidden'"):
        graph.fetch("outer/one/hiden")


def test_a_call_is_a_box_that_opens(block):
    graph = yv.Graph(y=block(block(yv.input("a", (6, 8)), name="one"), name="two"))
    assert len(graph.engine.nodes) == 2
    assert sum(value.data is not None and value.data.size == 64 for value in graph.engine.values) == 1
    assert ">hidden<" not in graph.draw().svg
    assert graph.draw(open="one").svg.count(">hidden<") == 1


def test_the_optimizer_sees_inside_calls():
    x = yv.input("x", 4)
    negate = yv.Graph(y=-x).function("negate")
    history = yv.Graph(y=negate(negate(x)).exp()).optimize()
    assert [node.operator.label for node in history.graph.engine.nodes] == ["exp"]


def test_time_per_call_and_in_total():
    x = yv.input("x", (32, 64))
    layer = yv.Graph(y=x.dense(64).relu()).function("layer")
    graph = yv.Graph(y=layer(layer(x, name="one"), name="two") + 1)
    times = graph.compile(threads=1).profile(x=normal(32, 64)).functions()
    one, two = times.calls["layer"]
    assert (one.name, two.name) == ("one", "two")
    assert one.time_ns > one.shared_ns == 0
    assert two.time_ns == two.shared_ns > 0  # the addition is fused into it
    assert times.totals["layer"].time_ns == pytest.approx(one.time_ns + two.time_ns)
    assert "layer, 2 calls" in repr(times)
    assert "layer, 2 calls" in times.draw().svg
