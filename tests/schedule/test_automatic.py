"""Automatic schedules on layers that are large enough to be tiled, shared and fused."""

import sys

import numpy as np
import pytest

import ynnviz as yv
from tests.lower.fences import fenced, fenced_allocation
from ynncore.ir.loops import Prefetch, statements_in
from ynncore.runtime.memory import workspace
from ynncore.runtime.memory.blocks import WeightsBlock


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


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("form", ["float", "int8", "fp16", "sparse"])
@pytest.mark.parametrize("seed", range(20, 24))
def test_kernels_touch_nothing_outside_their_arrays(seed, form, monkeypatch):
    monkeypatch.setattr(workspace, "allocate", fenced_allocation)
    monkeypatch.setattr(WeightsBlock, "vacant", lambda _, size: fenced_allocation(size, "weights"))
    graph, x = random_network(seed, symbolic=seed % 2)
    graph = yv.Graph(y=graph.outputs["y"].conv2d(19, 1).relu().depthwise_conv2d(3).conv2d(7, 1))
    forms = {
        "int8": lambda: graph.quantize({"x": x}),
        "fp16": graph.to_fp16,
        "sparse": lambda: graph.prune(0.8),
    }
    graph = forms.get(form, lambda: graph)()
    expected, runtime = graph.evaluate(x=x)["y"], graph.compile(threads=3, sparse=form == "sparse")
    tolerance = {"int8": 3e-2, "fp16": 5e-3}.get(form, 2e-5) * np.abs(expected).max()
    for at_start in (False, True):
        y = fenced(np.zeros_like(expected), at_start)
        runtime.setup({"x": fenced(x, at_start)}, outputs={"y": y})
        runtime.invoke()
        np.testing.assert_allclose(y, expected, atol=tolerance)


@pytest.mark.parametrize(("shape", "given"), [((3_000_017,), (3_000_017,)), (("N", 4099), (5, 4099))])
def test_a_long_sum_is_shared_in_parts_that_ignore_the_thread_count(shape, given):
    x = np.random.default_rng(0).random(given, np.float32)
    graph = yv.Graph(y=yv.input("x", shape).exp().sum())
    assert graph.schedule().engine.kernels[0].parallel_loops
    one, three = (graph.compile(threads=threads).run(x=x)["y"] for threads in (1, 3))
    assert one == three == pytest.approx(np.exp(x, dtype=np.float64).sum(), rel=1e-5)


def test_only_weights_that_are_read_panel_by_panel_are_prefetched():
    def hints(rows, size):
        (kernel,) = yv.Graph(y=yv.input("x", (rows, size)).dense(size)).schedule().engine.kernels
        return sum(isinstance(statement, Prefetch) for statement in statements_in(kernel.body))

    assert hints(48, 2048) > 0
    assert hints(4096, 32) == 0


@pytest.mark.parametrize("rows", [2, 3, 4])
@pytest.mark.parametrize("is_constant", [False, True])
def test_dot_products_that_share_their_large_operand_make_one_tile(rows, is_constant):
    random = np.random.default_rng(rows)
    feeds = {"q": random.standard_normal((rows, 20_003), np.float32)}
    keys = random.standard_normal((3, 20_003), np.float32).repeat(2, 0)[: rows + 1]
    feeds |= {} if is_constant else {"k": keys}
    k = yv.constant(keys) if is_constant else yv.input("k", keys.shape)
    graph = yv.Graph(y=yv.input("q", feeds["q"].shape).einsum("qd,kd->qk", k))
    assert any(loop.endswith(".row") for loop in graph.schedule().loops("y"))
    np.testing.assert_allclose(graph.compile().run(feeds)["y"], feeds["q"] @ keys.T, atol=2e-3)


def test_a_large_residual_is_prefetched_and_still_added():
    x = yv.input("x", (1500, 384))
    graph, feeds = (
        yv.Graph(y=x + x.dense(384)),
        {"x": np.random.default_rng(0).random((1500, 384), np.float32)},
    )
    (kernel,) = graph.schedule().engine.kernels
    fetched = {each.element.source.name for each in statements_in(kernel.body) if isinstance(each, Prefetch)}
    assert "x" in fetched
    np.testing.assert_allclose(graph.compile().run(feeds)["y"], graph.evaluate(feeds)["y"], atol=1e-5)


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


@pytest.mark.parametrize(("build", "kernels"), [(stencils, 1), (normalization, 1), (attention, 3)])
def test_chains_too_large_for_the_cache_are_fused(build, kernels):
    schedule = yv.Graph(y=build()).schedule().engine
    assert len(schedule.kernels) <= kernels  # attention may first copy its keys and values into panels
    assert len(schedule.kernels[-1].stages) >= 5
    assert any(decision.fused and "saves about" in decision.text for decision in schedule.decisions)


def test_a_long_chain_of_shuffles_is_stored_part_way():
    x = expected = np.arange(60, dtype=np.float32).reshape(6, 10)
    y = yv.input("x", x.shape)
    for _ in range(40):
        y, expected = (each.reshape(6, -1).T.reshape(-1, 10) for each in (y, expected))
    np.testing.assert_array_equal(yv.Graph(y=y).compile().run(x=x)["y"], expected)


def test_scores_are_transposed_before_they_are_upsampled_into_an_output():
    scores = yv.input("x", (1, 10, 10, 64)).conv2d(21, 1)
    graph = yv.Graph(y=scores.resize((80, 80)).transpose((0, 3, 1, 2)))
    *_, last_small, output = graph.schedule().engine.plans.values()
    assert last_small.order[-1] == output.order[-1] == "x"
    feeds = {"x": np.random.default_rng(0).random((1, 10, 10, 64), np.float32)}
    np.testing.assert_allclose(graph.compile().run(feeds)["y"], graph.evaluate(feeds)["y"], atol=1e-5)
