"""Roles, modules, source lines and memory."""

import platform

import pytest

import ynnviz as yv
from tests.runtime.networks import run_python
from tests.views.drawings import MARKUP_NAMES, chain, made_up_profile, texts
from ynncore.performance.measurement import Measurement
from ynncore.performance.memory_use import residences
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


def test_the_steps_of_a_sequence_stay_apart_and_are_named_with_it():
    (role,) = by_role(chain([f"blocks.{layer}.mlp.{step}" for layer in range(3) for step in (0, 3)])).children
    assert [(part.name, part.path, len(part.nodes)) for part in role.children[0].children] == [
        ("mlp.0", "blocks.*.mlp.0", 3),
        ("mlp.3", "blocks.*.mlp.3", 3),
    ]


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


GAINED = """
    import ctypes, gc, re
    import ynnviz as yv
    from ynncore.performance.memory_use import memory_use

    PR_SET_THP_DISABLE = 41  # With huge pages, the system rounds each block up by as much as 2 MiB.
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    feed = np.ones((1024, 1024), np.float32)

    def resident():
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        return 1024 * int(re.search(r"RssAnon:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

    def build(seed):
        x, random = yv.input("x", (1024, 1024)), np.random.default_rng(seed)
        for _ in range(6):
            x = x.dense(random.random((1024, 1024), np.float32))
        return yv.Graph(y=x)

    def held(graph):
        runtime = graph.compile(threads=1, fuse=False)
        return runtime, runtime.run(x=feed)

    held(build(0))  # Imports and kernels.
    build(1).save({path!r})
    yv.load({path!r})
    for make in (lambda: build(2), lambda: yv.load({path!r})):
        before = resident()
        runtime, outputs = held(make())
        gained = resident() - before
        use = memory_use(runtime.engine, runtime.engine.memory_plan, {{}})
        print(gained, use.total, use.packed)
        del runtime, outputs
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads Linux's figures, and trims glibc's heap")
def test_the_memory_adds_up_to_what_the_process_gained(tmp_path):
    # With a fixed threshold, glibc gives every large array back as soon as it is freed.
    program = GAINED.format(path=str(tmp_path / "m.onnx"))
    built, loaded = run_python(program, MALLOC_MMAP_THRESHOLD_="131072").splitlines()
    for line in (built, loaded):
        gained, total, packed = map(int, line.split())
        assert packed >= 24 << 20
        assert gained == pytest.approx(total, abs=2 << 20)


def test_a_fused_operator_says_where_its_result_lives():
    hidden = yv.input("x", (64, 64)).dense(64, name="dense").relu(name="relu")
    schedule = yv.Graph(y=(hidden @ hidden).exp(name="last")).schedule().engine
    places = {schedule.graph.node_names[node]: where.place for node, where in residences(schedule).items()}
    assert [places[name] for name in ("dense", "relu", "last")] == ["registers", "arena", "output"]
