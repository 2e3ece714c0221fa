"""Planted faults come first in the findings. The times are made up, so no test depends on the machine."""

from dataclasses import replace

import numpy as np
import pytest

import ynnviz as yv
from tests.performance import planted
from ynncore.performance.limits import share_of_limit
from ynncore.performance.measurement import nodes_in
from ynncore.runtime.profiling.times import Spread
from ynncore.tuning import machine
from ynnviz.views.profile.charts import draw_roofline
from ynnviz.views.profile.findings import find


@pytest.fixture(autouse=True)
def _a_known_machine(monkeypatch):
    monkeypatch.setattr(machine, "measure", lambda threads: machine.Limits(100e9, 30e9))


def slowed(profile, factor):
    """As if kernels with an operator named "slow…" took `factor` times their limit, and the rest 1.2.

    A kernel's stages share its time by their arithmetic.
    """
    measurement, kernels = profile.measurement, []
    for kernel in profile.kernels:
        reached = share_of_limit(measurement, kernel)
        is_slow = any((node.name or "").startswith("slow") for node in nodes_in(kernel))
        ns = max(reached.arithmetic_ns, reached.memory_ns) * (factor if is_slow else 1.2)
        work = np.array([stage.flops + 1 for stage in kernel.stages])
        stages = tuple(
            replace(stage, time=Spread(share, share, share))
            for stage, share in zip(kernel.stages, ns * work / work.sum(), strict=True)
        )
        kernels.append(replace(kernel, time=Spread(ns, ns, ns), stages=stages))
    return replace(measurement, profile=replace(measurement.profile, kernels=tuple(kernels)))


@pytest.mark.parametrize("plant", planted.PLANTED)
def test_a_planted_fault_comes_first_with_its_cause(plant):
    runtime, feeds, cause = plant()
    first = find(slowed(runtime.profile(feeds, runs=1), 6))[0]
    assert first.kind == cause
    assert "slow" in first.operators


@pytest.fixture(scope="module")
def layers():
    y = yv.input("x", (256, 128))
    for layer in range(3):
        y = y.dense(128, name=f"slow{layer}").dense(128, name=f"fine{layer}")
    return yv.Graph(y=y).compile(threads=1, fuse=False).profile(x=np.ones((256, 128)), runs=1)


def test_products_at_a_third_of_the_peak_are_one_finding_across_layers(layers):
    (finding,) = find(slowed(layers, 1 / 0.3))
    assert (finding.kind, set(finding.operators)) == ("far from its limit", {"slow0", "slow1", "slow2"})
    assert "30% of peak" in finding.text
    assert find(slowed(layers, 1.2)) == []


def test_a_roof_that_a_kernel_beats_is_called_too_low(layers):
    assert "too low" in draw_roofline(slowed(layers, 0.5)).caption
    assert "too low" not in draw_roofline(slowed(layers, 1)).caption


def test_a_profile_far_from_the_planned_sizes_says_so():
    runtime, feeds, _ = planted.other_sizes()
    far, near = runtime.profile(feeds, runs=1), runtime.profile(planted.ones(2, 256), runs=1)
    assert "planned for N = 1, but ran at N = 512" in str(far)
    assert "planned for" in far.draw().html
    assert "planned for other sizes" in [finding.kind for finding in find(slowed(far, 1))]
    assert "planned" not in str(near) + repr(near.findings())
