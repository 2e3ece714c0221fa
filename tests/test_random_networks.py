"""Random networks that are large enough for tiles, fusion by rows and the fast algorithms."""

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import Draws, assert_close
from ynnviz.formats.export import export_onnx

CHANNELS = (1, 3, 8, 16, 17, 24, 32, 33, 49, 64, 70)


def layer(draws, x):
    channels, stride = draws.pick(*CHANNELS), draws.pick(1, 1, 1, 2)
    return draws.pick(
        lambda: x.conv2d(channels, 3, stride=stride).relu(),
        lambda: x.conv2d(channels, draws.pick(2, 5, (1, 3)), stride=stride, dilation=draws.pick(1, 1, 2)),
        lambda: x.conv2d(channels, 1, stride=stride).relu6(),
        lambda: x.depthwise_conv2d(draws.pick(3, 5), stride=stride, multiplier=draws.pick(1, 1, 2)).relu(),
        lambda: x + x.conv2d(channels, 1).relu6().depthwise_conv2d(3).conv2d(x.shape[-1], 1),
        lambda: x * x.mean((1, 2), keepdims=True).dense(x.shape[-1]).sigmoid(),
        lambda: (x.max_pool if draws.coin() else x.average_pool)(3, stride, padding="same"),
        lambda: yv.concatenate([x, x.conv2d(channels, 3)], axis=-1),
        lambda: x.deconv2d(channels, draws.pick(2, 3), stride=stride),
        lambda: (x @ x.dense(x.shape[-1]).mT / x.shape[-1]).softmax() @ x,
    )()


def random_network(seed):
    """By turns it is symbolic, int8, and loaded from an ONNX file, whose layers have channels first."""
    draws = Draws(seed, ())
    shape = (draws.pick(1, 1, 2), draws.between(1, 50), draws.between(1, 50), draws.pick(*CHANNELS))
    y = yv.input("x", ("N", "H", "W", shape[-1]) if seed % 3 == 0 else shape)
    feeds = {"x": draws.data(shape, "f32")}
    if (
        seed % 4 == 1
    ):  # Only products, whose results are exact. The last one gives floats, which hide nothing.
        for _ in range(draws.between(1, 3)):
            y = y.conv2d(draws.pick(*CHANNELS), draws.pick(1, 3), stride=draws.pick(1, 2)).relu()
            y = y.depthwise_conv2d(3) if draws.coin() else y
        return yv.Graph(y=y).quantize(feeds), feeds
    for _ in range(draws.between(2, 5)):
        y = layer(draws, y)
    graph = yv.Graph(y=y)
    return yv.load(export_onnx(graph.engine)) if seed % 4 == 2 else graph, feeds


@pytest.mark.parametrize("seed", range(24))
def test_compiled_results_match_on_one_and_two_threads(seed):
    graph, feeds = random_network(seed)
    serial, parallel = (graph.compile(threads=threads).run(feeds) for threads in (1, 2))
    assert_close(serial, graph.evaluate(feeds))
    np.testing.assert_array_equal(parallel["y"], serial["y"])
