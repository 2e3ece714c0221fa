import numpy as np
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import assert_same, check, graph_of, normal
from tests.api.expr.schedules import SCHEDULES

E = yv.expr


def first_maximum(a, b):
    wins = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    return E.select(wins, b[0], a[0]), E.select(wins, b[1], a[1])


def chan(a, b):
    count, gap = a[0] + b[0], b[1] - a[1]
    return count, a[1] + gap * b[0] / count, a[2] + b[2] + gap**2 * a[0] * b[0] / count


def rescaled(a, b):
    peak = E.maximum(a[0], b[0])
    return peak, a[1] * E.exp(a[0] - peak) + b[1] * E.exp(b[0] - peak)


def own_welford(value, k, where):
    count, mean, squares = yv.reducer(chan, (0, 0.0, 0.0))((1, value, 0), k, where)
    return E.select(count > 0, mean, np.nan), squares / count


def numpy_argmax(row, kept):
    places = np.flatnonzero(kept)
    return (row[kept].max(), places[row[kept].argmax()]) if kept.any() else (-np.inf, -1)


def numpy_moments(row, kept):
    return (row[kept].mean(), row[kept].var()) if kept.any() else (np.nan, np.nan)


def numpy_softmax(row, kept):
    return (row[kept].max(), np.exp(row[kept] - row[kept].max()).sum()) if kept.any() else (-np.inf, 0)


REDUCERS = {
    "argmax": (E.argmax, numpy_argmax),
    "welford": (E.welford, numpy_moments),
    "softmax": (E.online_softmax, numpy_softmax),
    "own argmax": (
        lambda v, k, where: yv.reducer(first_maximum, (-np.inf, -1))((v, k), k, where),
        numpy_argmax,
    ),
    "own welford": (own_welford, numpy_moments),
    "own softmax": (lambda v, k, where: yv.reducer(rescaled, (-np.inf, 0))((v, 1), k, where), numpy_softmax),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(("size", "conditional"), [("K", True), ("K", False), (75, True), (0, False)])
@pytest.mark.parametrize("name", REDUCERS)
def test_tuple_reducers_match_numpy(name, size, conditional, schedule):
    ours, theirs = REDUCERS[name]
    x, mask, k = yv.input("x", (5, size)), yv.input("mask", (5, size), bool), yv.reduce_axis(size)
    results = yv.compute(5, lambda i: ours(x[i, k], k, mask[i, k] if conditional else None))
    graph = graph_of(results)
    runtime = graph.compile(threads=2, schedule=SCHEDULES[schedule](graph))
    for length in (0, 1, 2, 16, 75) if size == "K" else (size,):
        data = np.round(normal(5, length, seed=length) * 3) / 2  # with ties
        kept = normal(5, length, seed=1) < np.array([[-9], [-1.5], [0], [1], [9]]) + 99 * (not conditional)
        feeds = {"x": data, "mask": kept}
        feeds = {key: feeds[key] for key in graph.inputs}
        expected = np.transpose([theirs(*pair) for pair in zip(data.astype(float), kept, strict=True)])
        assert_same(runtime.run(feeds), expected)
        assert_same(graph.evaluate(feeds), expected)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_built_in_reducers_treat_nan_and_infinity_as_numpy_does(schedule):
    data = normal(5, 40)
    data[0, 7], data[1, 30], data[2, 3:36], data[3, [2, 39]] = np.nan, np.inf, -np.inf, (np.inf, -np.inf)
    x, k = yv.input("x", data.shape), yv.reduce_axis(40)
    results = yv.compute(
        5, lambda i: (E.argmax(x[i, k], k)[1], E.argmin(x[i, k], k)[1], *E.welford(x[i, k], k))
    )
    graph = graph_of([*results, yv.compute(5, lambda i: E.online_softmax(x[i, k], k)[1])])
    found = graph.compile(schedule=SCHEDULES[schedule](graph)).run(x=data)
    with np.errstate(invalid="ignore"):
        totals = np.exp(data - data.max(1, keepdims=True)).sum(1)
        assert_same(found, [data.argmax(1), data.argmin(1), data.mean(1), data.var(1), totals])


def test_welford_keeps_its_precision_far_from_zero():
    data = normal(2000) + 1000
    x, k = yv.input("x", 2000), yv.reduce_axis(2000)
    variance = yv.Graph(v=yv.compute((), lambda: E.welford(x[k], k)[1])).compile().run(x=data)["v"]
    assert variance == pytest.approx(data.astype(float).var(), rel=1e-3)


def test_primitive_reducers_over_several_axes():
    data = np.arange(-5, 19, dtype=np.int32).reshape(2, 3, 4)
    x, axes = yv.input("x", data.shape, "int32"), (yv.reduce_axis(1, 3), yv.reduce_axis(4))
    names = ("sum", "prod", "min", "max", "all", "any")
    results = yv.compute(2, lambda i: [getattr(E, name)(x[i, *axes], axes) for name in names])
    check(results, [getattr(np, name)(data[:, 1:], (1, 2)) for name in names], x=data)


def test_a_reducer_takes_the_type_of_its_values():
    largest = yv.reducer(E.maximum, -np.inf)
    bits = yv.reducer(lambda a, b: a ^ b, 0)
    x, k = yv.input("x", 3, "int8"), yv.reduce_axis(3)
    results = yv.compute((), lambda: (largest(x[k], k), largest(x[k], k, x[k] > 99), bits(x[k], k)))
    assert [y.dtype for y in results] == [np.int8] * 3
    check(results, [-3, -128, -7 ^ -3 ^ -5], x=[-7, -3, -5])


@pytest.mark.parametrize(
    ("combine", "identity", "message"),
    [
        (lambda a, b: a - b, 0, r"not commutative: for a = 3, b = 2, f\(a, b\) = 1 but f\(b, a\) = -1"),
        (lambda a, b: (a + b) / 2, 0, r"not associative: for a = .*f\(f\(a, b\), c\) = "),
        (lambda a, b: a * b, 0, "wrong identity: for a = 3, e = 0"),
        (E.maximum, 0.0, "wrong identity: for a = -"),
        (
            lambda a, b: (E.maximum(a[0], b[0]), E.select(a[0] > b[0], a[1], b[1])),
            (-np.inf, -1),
            "commutative",
        ),
        (lambda a, b: a[0] + b[0], (0, 0), r"has 2 component\(s\), but the combiner's result has 1"),
        (lambda a, b: a + b + yv.input("t", ()), 0.0, "may use only its two arguments"),
        (None, 0, "must be a function"),
        (E.maximum, "zero", "must be a number"),
    ],
)
def test_reducers_that_break_a_law_are_refused(combine, identity, message):
    with pytest.raises(yv.ArgumentError, match=message):
        yv.reducer(combine, identity)


def test_the_combining_tree_shows_every_step():
    total = yv.reducer(lambda a, b: a + b, 0, name="<sum>")
    picture = total.tree([2**n for n in range(8)], parts=2, lanes=2)
    for step in ("(1, 4) = 5", "(2, 8) = 10", "(5, 10) = 15", "(80, 160) = 240", "(15, 240) = 255"):
        assert f"&lt;sum&gt;{step}" in picture.svg
    assert "longest chain 3 steps" in picture.caption
    assert "longest chain 7 steps" in total.tree(range(8)).caption
    assert ">(9, 1)<" in yv.reducer(first_maximum, (-np.inf, -1)).tree([(4, 0), (9, 1), (9, 2)], lanes=2).svg
    with pytest.raises(yv.ArgumentError, match="1 to 64 values, not 1000"):
        total.tree(range(1000))


def test_partial_results_are_shared_among_threads():
    x, k = yv.input("x", "K"), yv.reduce_axis("K")
    graph, data = yv.Graph(y=yv.compute((), lambda: E.sum(x[k], k) + 1, name="total")), normal(1001)
    schedule = SCHEDULES["parallel vector"](graph)
    assert schedule.stages == ["total.partial", "total"]
    assert schedule.engine.kernels[0].tiles == 4
    assert not schedule.trace(x=data).hazards
    one, two = (graph.compile(threads=n, schedule=schedule).run(x=data)["y"] for n in (1, 2))
    assert one == two == pytest.approx(data.sum() + 1, abs=1e-4)


def test_what_cannot_be_split_is_refused():
    x, k = yv.input("x", (4, 4)), yv.reduce_axis(4)
    cell = yv.scan((4, 4), 1.0, lambda h, t, j: E.sum(x[j, k] * h[k], k), name="cell")
    schedule = yv.Graph(cell=cell, rows=yv.compute(4, lambda i: E.sum(x[i, k], k), name="rows")).schedule()
    for given, message in (
        (("cell", "k", 2), "earlier steps of the scan"),
        (("rows", "i", 2), "no outermost reduction over 'i'. It reduces over: k"),
        (("rows", "k", 0), "parts"),
    ):
        with pytest.raises(yv.ScheduleError, match=message):
            schedule.partial_reduce(*given)


def test_a_reducer_defined_again_under_its_name_gets_a_new_kernel():
    x, k = yv.input("x", 3), yv.reduce_axis(3)
    for combine, identity, expected in ((E.maximum, -np.inf, 4), (E.minimum, np.inf, 2), (np.add, 0.0, 9)):
        mine = yv.reducer(combine, identity, name="mine")
        check(yv.compute((), lambda mine=mine: mine(x[k], k)), expected, x=[2, 4, 3])
