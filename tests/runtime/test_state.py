"""State that stays in place from step to step, and sizes that change at every step."""

import sys

import numpy as np
import pytest

import ynnviz as yv
from tests.formats.onnx.models import assert_matches, make_model, node, noise
from ynncore.passes.state import with_state
from ynncore.runtime.stateful import State, StatefulRuntime
from ynncore.schedule.schedule import make_schedule


def stepper(graph, carried=None, capacity=64):
    stateful = with_state(graph.engine, carried)
    return StatefulRuntime(stateful, make_schedule(stateful.graph), 1, State(stateful, capacity))


def decoder(layers=1):
    x, outputs = yv.input("x", ("B", 2, "T", 8)), {}
    for layer in range(layers):
        cache = yv.concatenate([yv.input(f"past{layer}", ("B", 2, "P", 8)), x.tanh()], 2)
        x = (x @ cache.transpose((0, 1, 3, 2))).softmax() @ cache + x
        outputs[f"present{layer}"] = cache
    return yv.Graph(y=x, **outputs)


def assert_steps_like_plain_runs(graph, runtime, steps, state):
    """`state` has the first value of each input that an output replaces."""
    for feeds in steps:
        expected = graph.evaluate(feeds | state)
        state = {pair.input: expected.pop(pair.output) for pair in runtime.stateful.pairs}
        assert_matches(runtime.step(feeds), expected)
        assert_matches({name: runtime.state[name] for name in state}, state)


def test_a_cache_grows_in_place_and_past_its_capacity():
    graph = decoder(2)
    runtime = stepper(graph, capacity=8)
    assert runtime.executable.updates == {"present0": "past0", "present1": "past1"}
    empty = dict.fromkeys(("past0", "past1"), noise(3, 2, 0, 8))
    steps = [{"x": noise(3, 2, count, 8, seed=seed)} for seed, count in enumerate((5, 1, 1, 4, 1, 9))]
    assert_steps_like_plain_runs(graph, runtime, steps, empty)
    assert (runtime.state.length, runtime.state.capacity) == (21, 32)
    with pytest.raises(yv.ShapeError, match="Reset it first"):
        runtime.step({"x": noise(1, 2, 1, 8)})
    runtime.state.truncate(4)
    kept = {name: runtime.state[name].copy() for name in empty}
    assert_steps_like_plain_runs(graph, runtime, steps[1:3], kept)
    runtime.state.reset()
    assert_steps_like_plain_runs(
        graph, runtime, [{"x": noise(1, 2, 2, 8)}], dict.fromkeys(empty, noise(1, 2, 0, 8))
    )


def test_a_step_writes_only_its_own_part_of_the_cache():
    runtime = stepper(decoder())
    runtime.step({"x": noise(1, 2, 5, 8)})
    buffer = runtime.state.buffers["past0"]
    buffer[:, :, 6:] = np.nan
    feeds = {"x": noise(1, 2, 1, 8)}
    profile = runtime.profile(feeds, runs=1)
    assert np.isfinite(runtime.step(feeds)["y"]).all()
    assert runtime.state.buffers["past0"] is buffer
    assert runtime.state.length == 6
    copies = [
        number
        for number, step in enumerate(runtime.executable.steps)
        if step.copied is runtime.executable.inputs["past0"]
    ]
    assert copies and not [piece for piece in profile.timeline if piece.kernel in copies]


def test_the_past_of_onnxs_attention_is_found():
    names = ["q", "k", "v", "", "past_k", "past_v"]
    attention = node("Attention", names, ["y", "present_k", "present_v"], is_causal=1)
    inputs = {name: (1, 2, "P" if "past" in name else "T", 4) for name in names if name}
    graph = yv.load(make_model([attention], inputs, attention.output, opset=23))
    runtime = stepper(graph)
    assert runtime.executable.updates == {"present_k": "past_k", "present_v": "past_v"}
    steps = [
        {name: noise(1, 2, count, 4, seed=seed) for seed, name in enumerate("qkv")} for count in (3, 1, 2)
    ]
    assert_steps_like_plain_runs(graph, runtime, steps, dict.fromkeys(names[4:], noise(1, 2, 0, 4)))


def test_the_past_of_onnx_runtimes_grouped_attention_is_found():
    names = ["q", "k", "v", "past_k", "past_v", "last", "total"]
    options = {"domain": "com.microsoft", "num_heads": 2, "kv_num_heads": 1}
    attention = node("GroupQueryAttention", names, ["y", "present_k", "present_v"], **options)
    shapes = [
        (1, "T", 16),
        (1, "T", 8),
        (1, "T", 8),
        (1, 1, "P", 8),
        (1, 1, "P", 8),
        np.int32([0]),
        np.array(1, np.int32),
    ]
    graph = yv.load(make_model([attention], dict(zip(names, shapes, strict=True)), attention.output))
    runtime = stepper(graph)
    assert runtime.executable.updates == {"present_k": "past_k", "present_v": "past_v"}
    steps = [
        {
            "q": noise(1, n, 16),
            "k": noise(1, n, 8),
            "v": noise(1, n, 8, seed=total),
            "last": [total - 1],
            "total": total,
        }
        for n, total in ((3, 3), (1, 4), (1, 5))
    ]
    assert_steps_like_plain_runs(graph, runtime, steps, dict.fromkeys(names[3:5], noise(1, 1, 0, 8)))


def test_a_recurrent_state_and_a_cache_of_fixed_size():
    nodes = [node("Add", ["h", "x"], ["sum"]), node("Tanh", ["sum"], ["next_h"])]
    nodes += [
        node("TensorScatter", ["log", "next_h", "at"], ["next_log"]),
        node("ReduceSum", ["next_log"], ["y"]),
    ]
    inputs = {"x": (1, 1, 4), "h": (1, 1, 4), "log": (1, 6, 4), "at": np.array([0])}
    graph = yv.load(make_model(nodes, inputs, ("y", "next_h", "next_log"), opset=24))
    runtime = stepper(graph, {"h": "next_h"})
    assert runtime.executable.updates == {"next_log": "log"}
    steps = [{"x": noise(1, 1, 4, seed=at), "at": [at]} for at in (0, 4, 2, 4)]
    zeros = {"h": np.zeros((1, 1, 4), np.float32), "log": np.zeros((1, 6, 4), np.float32)}
    assert_steps_like_plain_runs(graph, runtime, steps, zeros)
    with pytest.raises(yv.ArgumentError, match="cannot be the next value of input 'h'"):
        with_state(graph.engine, {"h": "y"})


def calls_in(function):
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def test_a_new_length_costs_no_python_work_for_each_kernel():
    counts, kernels = [], []
    for layers in (3, 12):
        runtime, x = stepper(decoder(layers)), noise(1, 2, 1, 8)
        for feed in (noise(1, 2, 40, 8), x, x):
            runtime.step({"x": feed})
        counts.append(calls_in(lambda: runtime.step({"x": x})))  # noqa: B023
        kernels.append(len(runtime.executable.steps))
    assert kernels[1] >= kernels[0] + 30
    assert counts[1] - counts[0] <= kernels[1] - kernels[0]


def test_a_size_that_creeps_keeps_one_arena_and_stays_right():
    x = yv.input("x", ("N", 8))
    graph = yv.Graph(y=(x @ x.transpose()).softmax() @ x.exp())
    runtime, offsets = graph.compile(threads=1, fuse=False), set()
    for rows in range(40, 100):
        assert_matches(runtime.run(x=noise(rows, 8)), graph.evaluate(x=noise(rows, 8)))
        plan = runtime.engine.memory_plan
        exact = runtime.engine.memory_for({"N": rows})
        assert plan.blocks == exact.blocks
        assert exact.size <= plan.size <= 3 * exact.size
        offsets.add(plan.offsets)
    assert len(offsets) <= 4
