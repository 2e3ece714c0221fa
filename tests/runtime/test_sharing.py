"""The workspace and the weights cache."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import assert_close, random_graph
from tests.runtime.networks import assert_right, noise, perceptron, residual


def test_the_workspace_grows_and_is_otherwise_reused():
    workspace = yv.Workspace()
    runtime = perceptron().compile(workspace=workspace, fuse=False)
    runtime.reshape(x=(10, 24))
    small = workspace.size
    runtime.reshape(x=(1000, 24))
    memory = workspace.memory
    assert workspace.size >= runtime.engine.memory_plan.size > 50 * small
    assert runtime.engine.memory_for({"N": 1000}) == runtime.engine.memory_plan
    runtime.run(x=noise(500, 24))
    assert workspace.memory is memory
    assert "hidden" in runtime.memory.svg


def test_runtimes_take_turns_in_a_workspace_that_grows(always_parallel):
    workspace, bound_graph, growing_graph = yv.Workspace(), residual(), perceptron()
    bound, growing = (graph.compile(threads=2, workspace=workspace) for graph in (bound_graph, growing_graph))
    picture, rows = noise(1, 9, 9, 5), noise(3000, 24)
    outputs, expected = bound.setup(x=picture), bound_graph.evaluate(x=picture)["y"]
    probabilities = growing_graph.evaluate(x=rows)["y"]

    def invoke():
        for _ in range(300):
            bound.invoke()
            np.testing.assert_allclose(outputs["y"], expected, atol=1e-4)

    def grow():
        for count in range(1, 3000, 50):
            np.testing.assert_allclose(growing.run(x=rows[:count])["y"], probabilities[:count], atol=1e-5)

    with ThreadPoolExecutor(3) as threads:
        for job in [threads.submit(work) for work in (invoke, grow, grow)]:
            job.result()


@pytest.mark.parametrize("seed", range(12))
def test_nothing_stale_is_read_from_a_poisoned_workspace(seed, always_parallel):
    graph, feeds = random_graph(seed)
    workspace = yv.Workspace()
    runtime = graph.compile(threads=2, fuse=seed % 2 == 0, workspace=workspace)
    outputs = runtime.setup(feeds)
    for poison in (0xFF, 0x7B):  # NaN in every float type, and then a huge number
        workspace.memory.fill(poison)
        runtime.invoke()
        assert_close(outputs, graph.evaluate(feeds))


def test_elementwise_steps_run_in_place():
    x = yv.input("x", (100, 64))
    graph = yv.Graph(y=((x + 1).exp() * 2).sqrt().abs() - 3)
    runtime = graph.compile(fuse=False)
    assert runtime.engine.memory_plan.size == 100 * 64 * 4
    assert_right(graph, runtime.run(x=noise(100, 64)), x=noise(100, 64))


def test_a_block_names_the_views_that_are_read_through_it():
    hidden = yv.input("x", (8, 64)).dense(64, name="hidden")
    graph = yv.Graph(y=hidden.transpose(name="turned").exp(), z=hidden.sum(0))
    blocks = graph.compile().engine.memory_plan.blocks
    assert [(block.name, block.views) for block in blocks if block.views] == [("hidden", ("turned",))]


def _layer(weights):
    return yv.Graph(y=yv.input("x", (16, 96)).dense(weights, bias=False))


def test_equal_weights_are_stored_once_and_freed_with_their_last_runtime():
    gc.collect()
    cache, weights = yv.weights_cache, noise(96, 96, seed=77)
    hits, size = cache.hits, cache.size
    first = _layer(weights).compile()
    held = cache.size - size
    assert held >= weights.nbytes
    second = _layer(weights.copy()).compile()
    assert (cache.hits, cache.size) == (hits + 1, size + held)
    del first
    assert cache.size == size + held
    assert_right(_layer(weights), second.run(x=noise(16, 96)), x=noise(16, 96))
    del second
    assert cache.size == size


def test_weights_that_differ_in_one_element_are_not_shared():
    variants = [noise(96, 96) for _ in range(5)]
    for position, weights in enumerate(variants):
        weights[3, position] += 1
    runtimes = [_layer(weights).compile() for weights in variants]
    for weights, runtime in zip(variants, runtimes, strict=True):
        assert_right(_layer(weights), runtime.run(x=noise(16, 96)), x=noise(16, 96))
