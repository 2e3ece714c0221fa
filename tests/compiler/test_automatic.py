"""Automatic schedules on layers that are large enough to be tiled, shared and fused."""

import numpy as np
import pytest

import ynnviz as yv


def random_network(seed, symbolic):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    shape = (pick(1, 2), int(random.integers(17, 70)), int(random.integers(17, 70)), pick(3, 8, 16, 21))
    y = yv.input("x", ("N", "H", "W", shape[-1]) if symbolic else shape)
    for _ in range(4):
        stride, width = pick(1, 1, 1, 2), pick(5, 16, 24, 40, 96)
        y = pick(
            lambda x: x.conv2d(width, pick(1, 3), stride=stride, padding="same").relu(),  # noqa: B023
            lambda x: x.depthwise_conv2d(pick(3, 5), stride=stride, padding="same"),  # noqa: B023
            lambda x: x + x.depthwise_conv2d(3, dilation=pick(1, 2), padding="same").relu(),
            lambda x: x + x.conv2d(width, 1).depthwise_conv2d(3, padding="same").conv2d(x.shape[-1], 1),  # noqa: B023
            lambda x: x.max_pool(3, stride=stride, padding="same"),  # noqa: B023
            lambda x: x.softmax(pick(-1, 2)),
            lambda x: x.transpose((0, 2, 1, 3)),
        )(y)
    return yv.Graph(y=y), random.standard_normal(shape, np.float32)


@pytest.mark.parametrize("seed", range(16))
def test_layers_of_awkward_sizes_match_numpy_on_any_number_of_threads(seed):
    graph, x = random_network(seed, symbolic=seed % 2)
    expected = graph.evaluate(x=x)["y"]
    one, *others = (graph.compile(threads=threads).run(x=x)["y"] for threads in (1, 2, 5))
    np.testing.assert_allclose(one, expected, atol=2e-5 * np.abs(expected).max())
    for other in others:
        np.testing.assert_array_equal(other, one)


def stencils():
    y = x = yv.input("x", (1, 512, 512, 16))
    for _ in range(4):
        y = y.depthwise_conv2d(3, padding="same").relu()
    return x + y


def normalization():
    total = yv.input("a", (4096, 768)) + yv.input("b", (4096, 768))
    centred = total - total.mean(-1, keepdims=True)
    return centred / ((centred * centred).mean(-1, keepdims=True) + 1e-5).sqrt()


def attention():
    q, k, v = (yv.input(name, (8, 1024, 64)) for name in "qkv")
    return (q @ k.transpose((0, 2, 1)) / 8).softmax() @ v


@pytest.mark.parametrize(("build", "kernels"), [(stencils, 1), (normalization, 1), (attention, 2)])
def test_chains_too_large_for_the_cache_are_fused(build, kernels):
    schedule = yv.Graph(y=build()).schedule().engine
    assert len(schedule.kernels) <= kernels
    assert any(decision.fused and "saves about" in decision.text for decision in schedule.decisions)
