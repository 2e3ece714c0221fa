"""Findings, shares and differences, on real schedules with made-up times."""

from dataclasses import replace

import numpy as np
import pytest

import ynnviz as yv
from tests.views.drawings import chain, groups, made_up_profile, texts
from ynncore.performance.measurement import Measurement, operator_times
from ynncore.runtime.profiling.times import KernelTime, Spread, StageTime, TimeSlice
from ynncore.tuning import machine
from ynnviz.views import style
from ynnviz.views.profile.difference import draw_time_difference, graph_changes
from ynnviz.views.profile.findings import find


@pytest.fixture(autouse=True)
def _a_known_machine(monkeypatch):
    monkeypatch.setattr(machine, "measure", lambda threads: machine.Limits(100e9, 10e9))


def findings(y, data, ns=1e6, **changes):
    """By kind, as if every stage had taken `ns`."""
    measurement = yv.Graph(y=y).compile(threads=1).profile(x=data, runs=1).measurement
    time = Spread(ns, ns, ns)
    kernels = tuple(
        replace(kernel, time=time, stages=tuple(replace(stage, time=time) for stage in kernel.stages))
        for kernel in measurement.profile.kernels
    )
    found = find(replace(measurement, profile=replace(measurement.profile, kernels=kernels, **changes)))
    assert [finding.stake_ns for finding in found] == sorted((f.stake_ns for f in found), reverse=True)
    return {finding.kind: finding for finding in reversed(found)}


def test_a_streaming_kernel_is_memory_bound():
    found = findings(yv.input("x", (10**6,)).add(1, name="shift"), np.ones(10**6))
    assert list(found) == ["memory-bound"]
    assert found["memory-bound"].operators == ("shift",)
    assert found["memory-bound"].stake_ns == pytest.approx(8e6 / 10 - 1e6 / 100)


def test_a_short_axis_fills_vectors_poorly():
    found = findings(yv.input("x", (2,)).exp(), np.ones(2))
    assert found["poorly filled vectors"].stake_ns >= 0.5e6


def test_an_idle_thread_puts_half_the_time_at_stake():
    timeline = (TimeSlice(0, 0, 1, 0, 10**6),)
    found = findings(yv.input("x", (64,)).exp(), np.ones(64), threads=2, timeline=timeline)
    assert found["unbalanced threads"].stake_ns == 0.5e6
    assert "1 tile on 1 of 2 threads" in found["unbalanced threads"].text


def test_subnormal_inputs_are_counted_and_zeros_are_not():
    y = yv.input("x", (64,)).multiply(3, name="scale")
    found = findings(y, np.array([1e-40] * 5 + [0] * 59))["subnormal inputs"]
    assert ("5 subnormal numbers in 64" in found.text, found.operators) == (True, ("scale",))
    assert "subnormal inputs" not in findings(y, np.zeros(64))


def test_subnormal_constants_count_only_if_a_kernel_reads_them():
    conv, ones = yv.input("x", (1, 4, 4, 4)).conv2d(np.eye(4).reshape(4, 1, 1, 4), name="conv"), np.ones(4)
    folded_away = conv.batch_norm(ones, ones, ones, 1e-40 * ones)
    assert "subnormal inputs" not in findings(folded_away, np.ones(conv.shape))
    assert findings(conv + 1e-40, np.ones(conv.shape))["subnormal inputs"].operators


def test_a_refused_fusion_gives_its_reason():
    hidden = yv.input("x", (256, 256)).dense(256, name="hidden")
    found = findings(hidden @ hidden, np.ones((256, 256)))["fusion refused"]
    assert "hidden" in found.operators
    assert "because" in found.text


def test_an_operator_that_only_pads_in_a_stage_takes_little_of_it():
    graph = yv.Graph(y=yv.input("x", (1, 100)).dense(np.eye(100)).dense(np.eye(100))).engine
    (first, second), time = graph.nodes, Spread(1000, 1000, 1000)
    stages = (StageTime("a", (first, second), time, 20_000), StageTime("b", (second,), time, 20_000))
    profile = replace(made_up_profile(graph), kernels=(KernelTime("k", time, stages, 0),))
    assert [own.time.median_ns for own in operator_times(profile).values()] == pytest.approx(
        [1000] * 2, rel=0.02
    )


def test_a_difference_says_when_it_is_within_the_noise():
    before = made_up_profile(chain("abcd"))
    times = (Spread(1.1e6, 1e6, 1.3e6), Spread(1e6, 0.9e6, 1.1e6))
    kernels = [
        replace(k, stages=(replace(k.stages[0], time=t),)) for k, t in zip(before.kernels, times, strict=True)
    ]
    after = replace(made_up_profile(before.graph), kernels=tuple(kernels))
    picture = draw_time_difference(Measurement(after), Measurement(made_up_profile(chain("abcd"))))
    boxes = groups(picture, "node")[1:3]
    assert [texts(box)[-1] for box in boxes] == ["≈ 50 µs slower, within the noise", "≈ 500 µs faster (50%)"]
    assert [box.find("{*}rect").get("fill") for box in boxes] == [style.NEUTRAL, style.diverging(-1)]


def test_graphs_differ_by_operator_type_weights_and_presence():
    x = yv.input("x", (1, 2))
    old = x.add(1, name="same").dense(np.eye(2), name="weights").relu(name="act").exp(name="gone")
    new = x.add(1, name="same").dense(-np.eye(2), name="weights").tanh(name="act").sin(name="new")
    changes, removed = graph_changes(yv.Graph(y=new).engine, yv.Graph(y=old).engine)
    assert list(changes.values()) == ["same", "other weights", "other operator", "added"]
    assert [node.name for node in removed] == ["gone"]
