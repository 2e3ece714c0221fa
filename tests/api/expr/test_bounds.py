import itertools
import random

import numpy as np
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import check

E = yv.expr


def test_a_fixed_overrun_is_refused_at_definition():
    t = yv.input("t", (8, 9))
    message = r"t\[i \+ 1, j\] may .* index `i \+ 1` runs from 1 to 8, but axis 0 of 't' has size 8"
    with pytest.raises(yv.ShapeError, match=message):
        yv.compute((8, 9), lambda i, j: t[i, j] + t[i + 1, j])


def test_an_overrun_at_every_size_is_refused_at_definition():
    t = yv.input("t", "N")
    with pytest.raises(yv.ShapeError, match="index `i - 1` runs from -1 to N - 2"):
        yv.compute("N", lambda i: t[i - 1])


def test_an_overrun_at_some_sizes_is_refused_at_reshape():
    t = yv.input("t", "N")
    runtime = yv.Graph(y=yv.compute(4, lambda i: t[2 * i], name="even")).compile()
    with pytest.raises(yv.ShapeError, match=r"'even'.*index `2\*i` runs from 0 to 6.*N = 6"):
        runtime.reshape({"t": (6,)})
    assert runtime.run(t=np.arange(7))["y"].tolist() == [0, 2, 4, 6]


def test_a_condition_that_is_too_weak_is_no_excuse():
    t = yv.input("t", 8)
    with pytest.raises(yv.ShapeError, match="runs from -1 to 5"):
        yv.compute(8, lambda i: E.select(i > 0, t[i - 2], 0))
    with pytest.raises(yv.ShapeError, match="out of bounds"):
        yv.compute(8, lambda i: E.select(t[i] > 0, t[i + 1], 0))
    with pytest.raises(yv.ShapeError, match="index `8`"):
        yv.compute(8, lambda i: t[8])


@pytest.mark.parametrize("size", [6, "N"])
def test_common_safe_patterns_are_accepted(size):
    t, data = yv.input("t", size), np.arange(6.0)
    n, k = t.shape[0], yv.reduce_axis(-1, 2)

    def patterns(i):
        outside = (i + k < 0) | (i + k >= n)
        return (
            t[E.clip(i + 2, 0, n - 1)],
            t[(i + 2) % n],
            t[abs(i - 1)],
            t[i - i % 2],
            t[E.select(i < 2, 0, i - 2)],
            E.sum(t[i + k], k, where=~outside),
            E.sum(E.select(outside, 0, t[i + k]), k),
        )

    i, window = np.arange(6), np.convolve(data, [1, 1, 1], "same")
    expected = [
        np.minimum(i + 2, 5),
        (i + 2) % 6,
        abs(i - 1),
        i // 2 * 2,
        np.maximum(i - 2, 0),
        window,
        window,
    ]
    check(yv.compute(n, patterns), expected, t=data)


def _index(rng, depth=2):
    """A random function of (i, k, n) and of a namespace with minimum, maximum and where."""
    if depth == 0:
        choice, number = rng.randrange(5), rng.randint(-2, 3)
        return lambda m, *values: (*values, number, values[0])[choice]
    a, b, c = _index(rng, depth - 1), _index(rng, rng.randrange(depth)), rng.randint(2, 3)
    return rng.choice(
        [
            lambda m, *v: a(m, *v) + b(m, *v),
            lambda m, *v: a(m, *v) - b(m, *v),
            lambda m, *v: a(m, *v) * b(m, *v),
            lambda m, *v: a(m, *v) // c,
            lambda m, *v: a(m, *v) % c,
            lambda m, *v: m.minimum(a(m, *v), b(m, *v)),
            lambda m, *v: m.maximum(a(m, *v), b(m, *v)),
        ]
    )


def _condition(rng, index):
    a, b = rng.choice([index, _index(rng, 1)]), _index(rng, 1)
    return rng.choice(
        [
            lambda m, *v: a(m, *v) < b(m, *v),
            lambda m, *v: a(m, *v) != b(m, *v),
            lambda m, *v: (a(m, *v) >= 0) & (a(m, *v) < v[2]),
            lambda m, *v: (a(m, *v) == b(m, *v)) | (v[0] > v[1]),
        ]
    )


@pytest.mark.parametrize("symbolic", [False, True])
def test_random_reads_are_accepted_only_if_every_one_is_in_bounds(symbolic):
    verdicts = []
    for seed in range(250):
        rng = random.Random(seed)
        index, ragged, n = _index(rng), rng.random() < 0.3, rng.randint(1, 5)
        condition, t = _condition(rng, index), yv.input("t", "N" if symbolic else n)

        def total(i, index=index, condition=condition, t=t, ragged=ragged):
            k = yv.reduce_axis(i if ragged else 3)
            values = (i, k, i * 0 + t.shape[0])
            return E.sum(t[i * 0 + index(E, *values)], k, where=condition(E, *values))

        points = [(i, k, n) for i, k in itertools.product(range(n), range(5)) if k < (i if ragged else 3)]
        reads = [(point[0], index(np, *point)) for point in points if condition(np, *point)]
        safe = all(0 <= place < n for _, place in reads)
        try:
            result = yv.Graph(y=yv.compute(t.shape, total), t=t).evaluate(t=np.arange(n) + 1)["y"]
        except yv.ShapeError:
            verdicts.append((safe and bool(reads), False))
            continue
        assert safe, seed
        assert result.tolist() == [sum(p + 1 for row, p in reads if row == i) for i in range(n)], seed
        verdicts.append((True, True))
    assert verdicts.count((False, False)) > 30
    assert verdicts.count((True, False)) <= (0.25 * verdicts.count((True, True)) if symbolic else 0)
