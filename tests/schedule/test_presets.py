"""The presets, and the printed schedules of published models."""

import pytest

import ynnviz as yv
from tests.published import model_files
from tests.random_graphs import assert_close
from tests.schedule.pipelines import blur, noise
from tests.schedule.random_schedules import loop_ir, replayed
from ynncore.target import cpu


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.setattr(cpu, "usable_cores", lambda: 2)


def places(schedule):
    return {name: plan.compute_at and plan.compute_at.stage for name, plan in schedule.engine.plans.items()}


def test_root_gives_every_operator_its_own_kernel():
    graph = yv.Graph(y=(yv.input("x", (4, 8)) * 2).exp().sum(1))
    assert set(places(graph.schedule(preset="root")).values()) == {None}
    assert len(graph.schedule(preset="root").stages) == 3


def test_ynnpack_shares_tiles_of_32768_floats_along_a_chain(cores):
    graph = yv.Graph(y=yv.input("x", (512, 256)).exp(name="a").abs(name="b").tanh(name="c"))
    schedule = graph.schedule(preset="ynnpack")
    outer = schedule.engine.plans["c"].loops[0]
    assert (outer.step, outer.kind) == (32768 // 256, "parallel")
    assert places(schedule) == {"a": "c", "b": "c", "c": None}
    feeds = {"x": noise(512, 256)}
    assert_close(graph.compile(schedule=schedule).run(feeds), graph.evaluate(feeds))


def test_ynnpack_matches_by_provenance_and_not_by_extent(cores):
    assert places(blur(512, 256).schedule(preset="ynnpack"))["blur_x"] is None
    square = yv.input("x", (512, 512)).exp(name="a")
    assert places(yv.Graph(y=square + square.transpose()).schedule(preset="ynnpack"))["a"] is None


def test_ynnpack_keeps_outputs_at_root(cores):
    first = yv.input("x", (512, 256)).exp(name="a")
    assert places(yv.Graph(first=first, y=first.tanh()).schedule(preset="ynnpack"))["a"] is None


def test_ynnpack_lets_a_products_tile_override_its_readers(cores):
    graph = yv.Graph(y=yv.input("x", (256, 1024)).dense(512, name="product").tanh(name="after"))
    schedule = graph.schedule(preset="ynnpack")
    assert places(schedule)["product"] == "after"
    assert schedule.engine.plans["product"].compute_at.loop == "n.tile"  # Alone, 'after' takes whole rows.


def test_the_printed_schedule_of_each_published_model_gives_the_same_loops(models):
    paths = model_files(models)
    assert paths
    for path in paths:
        graph = yv.load(path)
        schedule = graph.schedule()
        assert loop_ir(replayed(graph, schedule)) == loop_ir(schedule), path.name
