"""Random stencils, reductions and scans, compiled, against plain Python loops."""

import functools
import operator
import random

import numpy as np
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import check, normal

E = yv.expr


class Symbolic:
    def __init__(self, x):
        self.x, self.shape = x, x.shape

    def padded(self, i, j, fill):
        return E.select((i >= 0) & (i < self.shape[0]) & (j >= 0) & (j < self.shape[1]), self.x[i, j], fill)

    def reduce(self, kind, start, stop, value, where):
        k = yv.reduce_axis(start, stop)
        return getattr(E, kind)(value(k), k, where(k))

    select = staticmethod(E.select)


class Looped:
    def __init__(self, x):
        self.x, self.shape = x, x.shape

    def padded(self, i, j, fill):
        return self.x[i, j] if 0 <= i < self.shape[0] and 0 <= j < self.shape[1] else fill

    def reduce(self, kind, start, stop, value, where):
        combine, identity = {"sum": (operator.add, 0), "max": (max, -np.inf)}[kind]
        return functools.reduce(combine, (value(k) for k in range(start, stop) if where(k)), identity)

    select = staticmethod(np.where)


def random_element(rng, depth):
    """A function of a `Symbolic` or a `Looped`, and of three indices."""
    a, b, c, fill = rng.randint(-2, 2), rng.randint(-2, 2), rng.randint(2, 4), rng.choice([0.0, 1.5])
    if depth == 0:
        return rng.choice(
            [
                lambda m, i, j, k: m.x[i, j],
                lambda m, i, j, k: m.padded(i + a, j + k + b, fill),
                lambda m, i, j, k: m.padded(i + k, c * j + b, fill),
                lambda m, i, j, k: m.padded(k - a, j // c, fill),
                lambda m, i, j, k: m.x[m.shape[0] - 1 - i, (j + k + a) % m.shape[1]],
            ]
        )
    f, g, kind = (
        random_element(rng, depth - 1),
        random_element(rng, rng.randrange(depth)),
        rng.choice(["sum", "max"]),
    )
    ends = rng.choice(
        [lambda i, j: (a, c), lambda i, j: (0, i + a), lambda i, j: (j // c, 5), lambda i, j: (0, 19)]
    )
    where = rng.choice([lambda j, k: True, lambda j, k: k != j, lambda j, k: (j + k) % 2 == 0])

    def reduced(m, i, j, _):
        return np.maximum(m.reduce(kind, *ends(i, j), lambda k: f(m, i, j, k), lambda k: where(j, k)), -9.0)

    return rng.choice(
        [
            reduced,
            reduced,
            lambda m, *at: f(m, *at) * 0.5 - g(m, *at),
            lambda m, *at: m.select(at[1] < c, f(m, *at), g(m, *at)),
            lambda m, *at: m.select(m.x[at[:2]] > 0, f(m, *at), g(m, *at)),
        ]
    )


@pytest.mark.parametrize("seed", [*range(40), 189, 433])
def test_random_operator(seed):
    rng = random.Random(seed)
    data = np.round(normal(rng.choice([1, 3, 6]), rng.choice([1, 5, 21]), seed=seed) * 8) / 8
    x = yv.input("x", [rng.choice([size, name]) for size, name in zip(data.shape, "NM", strict=True)])
    element, width = random_element(rng, 2), data.shape[1]
    expected = np.reshape([element(Looped(data), i, j, 0) for i, j in np.ndindex(data.shape)], data.shape)
    if rng.random() < 0.7:
        y = yv.compute(x.shape, lambda i, j: element(Symbolic(x), i, j, j * 0))
    else:
        shift = rng.randrange(2)
        y = yv.scan(
            x.shape, 0.0, lambda s, i, j: s[(j + shift) % x.shape[1]] + element(Symbolic(x), i, j, j * 0)
        )
        for i in range(1, len(data)):
            expected[i] += expected[i - 1, (np.arange(width) + shift) % width]
    check(y + x, expected + data, x=data)
