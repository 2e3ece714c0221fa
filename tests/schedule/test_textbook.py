"""The classic schedules of a two-stage blur, against counts derived by hand."""

import math

import numpy as np
import pytest

import ynnviz as yv
from tests.schedule.pipelines import blur, box_filter, noise, textbook_schedules


@pytest.mark.parametrize(("height", "width"), [(8, 16), (10, 19)])
@pytest.mark.parametrize("kind", ["root", "inlined", "tiled", "sliding"])
def test_computed_and_stored_elements(kind, height, width):
    computed, stored = {
        "root": ((height + 2) * width, (height + 2) * width),
        "inlined": (3 * height * width, None),
        "tiled": ((height + 2 * math.ceil(height / 4)) * width, (4 + 2) * 8),
        "sliding": ((height + 2) * width, 3 * width),
    }[kind]
    graph, image = blur(height, width), noise(height + 2, width + 2)
    schedule = textbook_schedules(graph)[kind]
    counts, trace = schedule.counts(), schedule.trace(image=image)
    assert (counts["blur_x"].computed, counts["blur_y"].computed) == (computed, height * width)
    traced = trace.stages.get("blur_x")
    assert traced is None if stored is None else (traced.computed, traced.storage) == (computed, stored)
    assert not trace.hazards
    np.testing.assert_allclose(
        graph.compile(schedule=schedule).run(image=image)["out"], box_filter(image), 0, 1e-6
    )
    assert len(schedule.animate()) > 1


@pytest.mark.parametrize("slides", [False, True])
@pytest.mark.parametrize("height", range(1, 7))
def test_two_valid_convolutions_at_every_tile_height(height, slides):
    ones = np.ones((1, 3, 3, 1), np.float32)
    first = yv.input("x", (1, 9, 9, 1)).conv2d(ones, padding="valid", name="first")
    graph = yv.Graph(y=first.conv2d(ones, padding="valid", name="second"))
    schedule = graph.schedule().split("second", "y", height).compute_at("first", "second", "y.outer")
    schedule = schedule.store_root("first") if slides else schedule
    x = np.arange(81, dtype=np.float32).reshape(1, 9, 9, 1)
    np.testing.assert_array_equal(graph.compile(schedule=schedule).run(x=x)["y"], 81 * x[:, 2:7, 2:7])
    assert schedule.counts()["first"].computed == 7 * (7 if slides else 5 + 2 * math.ceil(5 / height))


def test_strips_slide_in_parallel():
    graph, image = blur(16, 8), noise(18, 10)
    strips = graph.schedule(preset="plain").split("blur_y", "y", "ceil_div(16, threads())")
    strips = strips.parallel("blur_y", "y.outer").compute_at("blur_x", "blur_y", "y.inner")
    strips = strips.store_at("blur_x", "blur_y", "y.outer")
    for threads in (1, 2, 4):
        trace = strips.trace(image=image, threads=threads)
        assert (trace.stages["blur_x"].computed, trace.stages["blur_x"].storage) == (
            (16 + 2 * threads) * 8,
            24,
        )
        assert not trace.hazards


def test_double_buffers_and_alignment_take_their_room():
    schedules, image = textbook_schedules(blur(8, 10)), noise(10, 12)

    def room(schedule):
        trace = schedule.trace(image=image)
        np.testing.assert_allclose(trace.outputs["out"], box_filter(image), 0, 1e-6)
        return trace.stages["blur_x"].storage

    assert room(schedules["tiled"].double_buffer("blur_x")) == 2 * 6 * 8
    assert room(schedules["sliding"].double_buffer("blur_x")) == 4 * 10
    assert room(schedules["sliding"].align("blur_x", 16)) == 3 * 16
    assert room(schedules["root"].storage_order("blur_x", "x", "y").align("blur_x", 4)) == 10 * 12
