"""Reads whose lanes repeat a pattern are whole vectors, shuffled."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.codegen.emit import emit
from ynncore.codegen.interface import interface_of


def channel_shuffle(library, x):
    rows, channels = x.shape
    joined = library.concatenate([x * 2, x + 1], 1)
    return joined.reshape((rows, 2, channels)).transpose((0, 2, 1)).reshape((rows, 2 * channels))


def repeated(library, x):
    rows, channels = x.shape
    return (x.reshape((rows, channels, 1)) + np.zeros(4, np.float32)).reshape((rows, 4 * channels))


def pairs_swapped(library, x):
    rows, channels = x.shape
    return x.reshape((rows, channels // 2, 2))[:, :, ::-1].reshape((rows, channels))


def backwards(library, x):
    return x[:, ::-1]


@pytest.mark.parametrize("channels", [2, 58, 64, 116])
@pytest.mark.parametrize("move", [channel_shuffle, repeated, pairs_swapped, backwards])
def test_they_match_numpy_and_gather_nothing(move, channels):
    x = np.random.default_rng(channels).standard_normal((5, channels), np.float32)
    runtime = yv.Graph(y=move(yv, yv.input("x", x.shape))).compile()
    np.testing.assert_array_equal(runtime.run(x=x)["y"], move(np, x))
    schedule = runtime.schedule.engine
    if channels > 2 and move is not repeated:
        (kernel,) = schedule.kernels
        source = emit(kernel, interface_of(kernel), schedule.target)
        assert "shufflevector" in source and "gather." not in source
