"""Seeded chains of users' own operators on [N, width], with indices that bounds inference finds hard."""

import numpy as np

import ynnviz as yv
from tests.schedule.random_schedules import Dice


def recurrent(t, width, dice):
    weights, k = (
        yv.constant(dice.generator.standard_normal((width, width)).astype(np.float32)),
        yv.reduce_axis(width),
    )
    return yv.scan(t.shape, 0.0, lambda h, n, i: np.tanh(yv.expr.sum(weights[i, k] * h[k], k) / 8 + t[n, i]))


def mixing(t, width, dice):
    return yv.scan(t.shape, 0.0, lambda h, n, i: h[(i + 1) % width] / 2 + t[n, i])


def triangular(t, width, dice):
    def element(n, i):
        k = yv.reduce_axis(i + 1)
        return yv.expr.sum(t[n, k], k) / 4

    return yv.compute(t.shape, element)


def nested(t, width, dice):
    j, k = yv.reduce_axis(3), yv.reduce_axis(2)
    return yv.compute((t.shape[0], width - 3), lambda n, i: yv.expr.max(yv.expr.sum(t[n, i + j + k], k), j))


def two_sums(t, width, dice):
    j, k = yv.reduce_axis(width), yv.reduce_axis(2)
    return yv.compute(t.shape, lambda n, i: yv.expr.max(t[n, j], j) - yv.expr.sum(t[n, (i + k) % width], k))


def clamped(t, width, dice):
    last = t.shape[0] - 1
    return yv.compute(
        t.shape, lambda n, i: t[yv.expr.maximum(n - 1, 0), i] - t[yv.expr.minimum(n + 2, last), i] / 2
    )


def guarded(t, width, dice):
    return yv.compute(t.shape, lambda n, i: yv.expr.select(n >= 2, t[n - 2, i], 1.0) + t[n, width - 1 - i])


def enlarged(t, width, dice):
    return yv.compute((t.shape[0] * 2, width + 1), lambda n, i: t[n // 2, i * 2 // 3] * 0.5)


def strided(t, width, dice):
    return yv.compute((t.shape[0] // 3, width), lambda n, i: t[3 * n, i] + t[3 * n + 1, i])


def looked_up(t, width, dice):
    places = yv.constant(dice.generator.integers(0, width, width).astype(np.int32))
    return yv.compute(t.shape, lambda n, i: t[n, places[i]] + t[n, i])


def in_python(t, width, dice):
    return yv.Registry().opaque("Sorted", shape=lambda x: x.shape)(lambda x: np.sort(x, 1))(t)


def dense(t, width, dice):
    return t.dense(dice.pick((7, 20, 35))).tanh()


def ranked(t, width, dice):
    return t.softmax(1) * t.softmax(0)


_KINDS = (recurrent, mixing, triangular, nested, two_sums, clamped, guarded, enlarged, strided, looked_up)


def odd_pipeline(seed):
    """Odd seeds have a symbolic length, and feeds that include an empty one."""
    dice = Dice(seed)
    y = yv.input("x", ("N" if seed % 2 else 11, 13))
    for _ in range(3):
        y = dice.pick((*_KINDS, in_python, dense, nested, ranked))(y, y.shape[1], dice)
    lengths = (7, 1, 0, 20) if seed % 2 else (11,)
    return yv.Graph(y=y), [{"x": dice.generator.standard_normal((n, 13)).astype(np.float32)} for n in lengths]
