import numpy as np
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import check, normal
from tests.formats.export.checking import check_export

E = yv.expr


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(37, 20), ("T", "B")])
def test_running_sum(shape, axis):
    x, data = yv.input("x", shape), normal(37, 20)
    y = yv.scan(shape, 0, lambda total, *at: total[at[1 - axis]] + x[at], axis=axis)
    assert y.dtype == np.float32
    check(y, data.cumsum(axis), x=data)


@pytest.mark.parametrize("steps", [0, 1, 6])
def test_short_scans(steps):
    for size in (steps, "T"):
        x, data = yv.input("x", size), normal(steps)
        check(yv.scan(size, 1.0, lambda p, t, x=x: p * x[t]), data.cumprod(), x=data)


def test_a_guard_on_the_step_keeps_the_order():
    x = yv.input("x", 3)
    check(yv.scan(6, 0.0, lambda s, t: E.select(t < 3, s + x[t], s * 2)), [1, 3, 6, 12, 24, 48], x=[1, 2, 3])


@pytest.mark.parametrize(("steps", "batch", "width"), [(7, 3, 5), ("T", "B", 40), (7, 3, 300)])
def test_recurrent_cell(steps, batch, width):
    x, start = yv.input("x", (batch, steps, width)), yv.input("start", (batch, width))
    weights, data, first = normal(width, width) / width**0.5, normal(3, 7, width, seed=1), normal(3, width)
    w, k = yv.constant(weights), yv.reduce_axis(width)
    y = yv.scan(x.shape, start, lambda h, b, t, j: E.tanh(E.sum(w[j, k] * h[b, k], k) + x[b, t, j]), axis=1)
    states = [first]
    for t in range(7):
        states.append(np.tanh(states[-1] @ weights.T + data[:, t]))
    check([y.relu(), y[:, -1]], [np.maximum(np.stack(states[1:], 1), 0), states[-1]], x=data, start=first)


def test_lstm_has_two_states():
    x, data, weights = yv.input("x", ("T", 4, 6)), normal(5, 4, 6), normal(4, 6, 6, seed=1)
    w, k = yv.constant(weights), yv.reduce_axis(6)

    def lstm(state, t, j):
        h, c = state
        i, f, g, o = (E.sum(w[gate, j, k] * h[k], k) + x[t, gate, j] for gate in range(4))
        cell = E.sigmoid(f) * c[j] + E.sigmoid(i) * E.tanh(g)
        return E.sigmoid(o) * E.tanh(cell), cell

    h, c, history = np.zeros(6), np.arange(6) / 6, []
    for step in data:
        i, f, g, o = weights @ h + step
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        history.append((h, c))
    check(yv.scan(("T", 6), (0.0, lambda j: j / 6), lstm), np.swapaxes(history, 0, 1), x=data)


def test_states_of_different_types_stay_exact():
    x, big = yv.input("x", 4), 2**60

    def best(state, t):
        value, place = state
        return E.maximum(value, x[t]), E.select(x[t] > value, t + big, place)

    values, places = yv.scan(4, (-np.inf, -1), best)
    for run in (yv.Graph(v=values, p=places).evaluate, yv.Graph(v=values, p=places).compile().run):
        results = run(x=[-1.5, -2, 5, 3])
        assert results["v"].tolist() == [-1.5, -1.5, 5, 5]
        assert (results["p"] - big).tolist() == [0, 0, 2, 2]


def test_neighbouring_cells_of_the_state():
    first = yv.input("first", 20, "int64")
    y = yv.scan((9, 20), first, lambda row, t, j: row[j] + E.select(j > 0, row[j - 1], 0))
    shifted = yv.scan((9, 20), first, lambda row, t, j: E.select(j < 19, row[j + 1], row[0]))
    rows, start = [np.eye(20, dtype=int)[0]], np.eye(20, dtype=int)[0]
    for _ in range(9):
        rows.append(rows[-1] + np.pad(rows[-1], (1, 0))[:-1])
    check([y, shifted], [rows[1:], [np.roll(start, -t - 1) for t in range(9)]], first=start)


def test_a_narrow_result_keeps_a_wide_state():
    y = yv.scan(3000, 0.0, lambda total, t: total + 1, dtype="float16")
    check(y, np.arange(1, 3001).astype(np.float16))


def test_mistakes():
    x = yv.input("x", (4, 3))
    with pytest.raises(yv.ShapeError, match=r"scan: state\[j \+ 1\] may read out of bounds"):
        yv.scan(x.shape, 0.0, lambda h, t, j: h[j + 1])
    with pytest.raises(yv.ShapeError, match=r"initial is f32\[4,3\], but the state has shape \(3,\)"):
        yv.scan(x.shape, x, lambda h, t, j: h[j])
    with pytest.raises(yv.ArgumentError, match="must take the state and 2 indices"):
        yv.scan(x.shape, 0.0, lambda t, j: x[t, j])
    with pytest.raises(yv.ArgumentError, match="2 initial state"):
        yv.scan(x.shape, (0.0, 0.0), lambda h, t, j: x[t, j])
    with pytest.raises(yv.Error, match="Index it"):
        yv.scan(x.shape, 0.0, lambda h, t, j: h + x[t, j])
    with pytest.raises(yv.ArgumentError, match="own update"):
        yv.scan(x.shape, 0.0, lambda h, t, j: yv.compute(3, lambda i: h[i])[j])


def test_directives_cannot_break_the_order_of_steps():
    x, data = yv.input("x", (6, 8)), normal(6, 8)
    graph = yv.Graph(y=yv.scan((6, 8), 0.0, lambda h, t, j: h[7 - j] + x[t, j], name="cell"))
    plain = graph.schedule(preset="plain")
    for directive, *loops in (
        ("parallel", "t"),
        ("parallel", "j"),
        ("reorder", "j", "t"),
        ("vectorize", "t"),
    ):
        with pytest.raises(yv.ScheduleError):
            getattr(plain, directive)("cell", *loops)
    result = graph.compile(schedule=plain.vectorize("cell", "j", 4)).run(x=data)["y"]
    np.testing.assert_array_equal(result, graph.evaluate(x=data)["y"])


def test_a_scan_is_saved_as_a_loop():
    x, turn = yv.input("x", (2, "T")), yv.constant([[0.0, 2.0], [1.0, 0.5]])
    k = yv.reduce_axis(2)
    y = yv.scan(x.shape, [1.0, 3.0], lambda h, i, t: yv.expr.sum(turn[i, k] * h[k], k) + x[i, t] * t, axis=1)
    feeds = ({"x": np.random.default_rng(0).random((2, steps), np.float32)} for steps in (5, 1, 0))
    model = check_export(yv.Graph(y=y).engine, *feeds)
    assert "Loop" in [node.op_type for node in model.graph.node]
