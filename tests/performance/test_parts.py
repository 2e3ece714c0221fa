"""Roles, modules, source lines and memory."""

import tracemalloc

import numpy as np
import pytest

import ynnviz as yv
from tests.views.drawings import MARKUP_NAMES, chain, made_up_profile, texts
from ynncore.performance.measurement import Measurement
from ynncore.performance.memory_use import memory_use, residences
from ynncore.performance.parts import by_module, by_role
from ynncore.performance.roles import roles_of
from ynnviz.api.results.profile import Profile

ROLES = {
    "model.layers.0.self_attn.q_proj": "attention",
    "model.layers.0.post_attention_layernorm.mean": "normalization",
    "model.layers.0.mlp.up_proj": "feed-forward",
    "layers.0.self_attn_layer_norm": "normalization",
    "layers.0.fc1": "feed-forward",
    "encoder.layer.0.attention.output.dense": "attention",
    "encoder.layer.0.output.dense": "feed-forward",
    "transformer.h.0.ln_1": "normalization",
    "transformer.wte": "embedding",
    "lm_head": "head",
    "layers.0.add": "other",
}


def test_roles_come_from_the_models_own_names():
    assert list(roles_of(chain(ROLES)).values()) == list(ROLES.values())
    assert list(roles_of(chain(["features.1.block.2.fc1"])).values()) == ["other"]


@pytest.fixture(scope="module")
def profile():
    inside = ("attn.q", "attn.out", "mlp.up", "mlp.down")
    graph = chain([f"layers.{layer}.{name}" for layer in range(8) for name in inside])
    return Profile.of(Measurement(made_up_profile(graph)))


def test_layers_are_one_part_by_role_and_apart_by_module(profile):
    attention, _ = by_role(profile.engine.graph).children
    assert [(part.path, len(part.nodes)) for part in attention.children[0].children] == [
        ("layers.*.attn.q", 8),
        ("layers.*.attn.out", 8),
    ]
    (layers,) = by_module(profile.engine.graph).children
    assert [part.path for part in layers.children] == [f"layers.{layer}" for layer in range(8)]


def test_roles_are_read_first(profile):
    # Kernel k takes k + 1 ms, and the odd ones are the feed-forward's: 72 ms of 136.
    assert str(profile).splitlines()[1].split()[:5] == ["72", "ms", "53%", "feed-forward", "layers.*.mlp:"]
    assert {"feed-forward 53%", "attention 47%"} <= set(texts(profile.draw().pictures[0].svg))
    assert [(row["role"], round(row["median_ns"])) for row in profile.records("role")] == [
        ("feed-forward", 72e6),
        ("attention", 64e6),
    ]
    modules = {row["module"]: row["median_ns"] for row in profile.records("module")}
    assert modules["layers.7"] == pytest.approx(31e6)


def test_odd_names_stay_text_in_the_icicle():
    picture = Profile.of(Measurement(made_up_profile(chain(MARKUP_NAMES)))).chart("modules")
    assert any(text.startswith("]]>") for text in texts(picture.svg))


def test_a_line_has_the_time_of_all_its_calls():
    y = yv.input("x", (4, 8))
    for _ in range(3):
        y = y.dense(8)
    profile = Profile.of(Measurement(made_up_profile(yv.Graph(y=y).engine)))
    (row,) = profile.records("line")
    assert (row["count"], round(row["median_ns"])) == (3, 3e6)
    assert "y = y.dense(8)" in texts(profile.chart("source").svg)


def test_the_memory_adds_up_to_what_was_allocated():
    def build(seed):
        x, random = yv.input("x", (512, 1024)), np.random.default_rng(seed)
        for _ in range(4):
            x = x.dense(random.random((1024, 1024), np.float32))
        runtime = yv.Graph(y=x).compile(threads=1, fuse=False)
        return runtime, runtime.run(x=np.ones((512, 1024), np.float32))

    build(0)  # Imports and kernels.
    tracemalloc.start()
    runtime, _ = build(1)
    arrays = tracemalloc.take_snapshot().filter_traces(
        [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
    )
    tracemalloc.stop()
    use = memory_use(runtime.engine, runtime.engine.memory_plan, {})
    # A large block is allocated one huge page longer, and that part is never touched.
    untouched = 6 * 2**21
    assert use.total <= sum(trace.size for trace in arrays.traces) <= use.total + untouched + 2**20
    assert "packed copies 16 MiB" in runtime.memory.caption


def test_a_fused_operator_says_where_its_result_lives():
    hidden = yv.input("x", (64, 64)).dense(64, name="dense").relu(name="relu")
    schedule = yv.Graph(y=(hidden @ hidden).exp(name="last")).schedule().engine
    places = {schedule.graph.node_names[node]: where.place for node, where in residences(schedule).items()}
    assert [places[name] for name in ("dense", "relu", "last")] == ["registers", "arena", "output"]
