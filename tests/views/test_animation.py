import re
from collections import defaultdict
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import ynnviz as yv
from tests.random_graphs import random_graph
from tests.reports.blurs import KINDS, picture, scheduled
from tests.views.drawings import groups
from ynncore.simulate.cells import WatchedMemory
from ynnviz.views import style
from ynnviz.views.animation.marks import HELD, READ


def steps(animation):
    return [step for frame in animation.frames for step in frame]


def touched(touches):
    elements = defaultdict(set)
    for touch in touches:
        elements[touch.array.name].update(product(*touch.box))
    return elements


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_blur_writes_one_element_a_step_as_often_as_the_interpreter(kind):
    schedule = scheduled(kind)
    writes = [touch for step in steps(schedule.animate()) for touch in step.writes]
    assert {tuple(map(len, touch.box)) for touch in writes} == {(1, 1)}
    for name, counts in schedule.trace(image=picture()).stages.items():
        assert sum(touch.array.name == name for touch in writes) == counts.computed


@pytest.mark.parametrize("seed", range(40, 48))
def test_the_boxes_cover_what_the_interpreter_reads(seed, monkeypatch):
    graph, feeds = random_graph(seed, steps=5)
    schedule, seen, read = graph.schedule(), set(), WatchedMemory.read

    def watched(cells, scope, site, index, element):
        seen.add((cells.buffer.name, element))
        return read(cells, scope, site, index, element)

    monkeypatch.setattr(WatchedMemory, "read", watched)
    schedule.trace(feeds)
    animation = schedule.animate()
    lit = touched(touch for step in steps(animation) for touch in step.reads)
    named = {*graph.inputs, *schedule.engine.stages}
    assert {(name, element) for name, element in seen if name in named and element not in lit[name]} == set()
    ElementTree.fromstring(animation.frame(-1).svg)


def test_a_ring_wraps_and_each_thread_keeps_to_its_strip():
    animation = scheduled("sliding").animate()
    for thread, rows in enumerate((range(6), range(4, 10))):
        own = [
            t for s in steps(animation) if s.thread == thread for t in s.writes if t.array.name == "across"
        ]
        assert [(t.box[0][0], t.cells[0][0][0]) for t in own[::12]] == [(row, row % 3) for row in rows]
    assert "ring 3 × 12, thread 1" in animation.frame(0).svg


def test_huge_tensors_advance_by_tiles_and_are_written_whole():
    animation = scheduled("tiled", 30_000, 20_000, 64).animate(threads=3)
    assert 50 < len(animation) < 410
    boxes = [t.box for step in steps(animation) for t in step.writes if t.array.name == "down"]
    assert sum(len(rows) * len(columns) for rows, columns in boxes) == 30_000 * 20_000
    assert {step.thread for step in steps(animation)} == {0, 1, 2}


def test_upstream_regions_are_where_a_change_of_input_shows():
    x = yv.input("x", (1, 12, 12, 1))
    ones = np.ones((1, 3, 3, 1), np.float32)
    graph = yv.Graph(y=x.conv2d(ones, stride=2).conv2d(ones, dilation=2))
    region = np.s_[0, 0, 4:6]
    matters = np.zeros((12, 12), bool)
    for row, column in np.ndindex(12, 12):
        impulse = np.zeros((1, 12, 12, 1), np.float32)
        impulse[0, row, column] = 1
        matters[row, column] = graph.evaluate(x=impulse)["y"][region].any()
    rows, columns = (slice(int(axis.min()), int(axis.max()) + 1) for axis in matters.nonzero())
    assert graph.schedule(fuse=False).animate().regions(region)["x"][1:3] == (rows, columns)


def test_a_scan_needs_all_of_its_earlier_steps():
    animation = yv.Graph(y=yv.input("x", (3, 9)).cumsum(1)).schedule().animate()
    assert animation.regions(np.s_[1, 5])["x"] == np.s_[1:2, 0:6]


def test_symbolic_sizes_can_be_chosen():
    schedule = yv.Graph(y=yv.input("x", ("N", 4)).relu()).schedule()
    assert schedule.animate({"N": 3}).regions(slice(None))["x"] == np.s_[0:3, 0:4]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda s: s.animate(threads=9), "from 1 to 8"),
        (lambda s: s.animate({"N": 2}), "no symbolic size 'N'"),
        (lambda s: s.animate().frame(1000), "frames"),
        (lambda s: s.animate().upstream(np.s_[8]), "not a region"),
        (lambda s: s.animate().upstream(np.s_[::2]), "not a region"),
        (lambda s: s.animate().upstream(np.s_[0, 0, 0]), "not a region"),
        (lambda s: s.animate().upstream(0, "up"), "The outputs are: down"),
        (lambda s: s.animate().save("a.mp4"), ".html .gif"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(yv.Error, match=re.escape(words)):
        mistake(scheduled("inlined"))


def test_the_gif_has_every_frame(tmp_path):
    animation = scheduled("sliding", 4, 4).animate()
    animation.save(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == len(animation) == 4 * 4 + 2 * 4


def test_the_page_plays_steps_and_lights_what_a_region_needs(page, tmp_path):
    path = tmp_path / "a.html"
    scheduled("sliding").animate().save(path)
    page.goto(path.as_uri())
    assert page.locator("[aria-current]").inner_text().strip().startswith("across[")
    page.get_by_label("Frame").fill("35")
    page.get_by_role("button", name="Step", exact=True).click()
    assert page.locator("output").inner_text() == "36 / 119"
    assert page.locator("[aria-current]").inner_text().strip().startswith("down[")
    assert sorted(page.locator(".yv-marks text").all_text_contents()) == list("012456")
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("document.querySelector('input').value > 37")

    box = page.locator(".yv-panel rect").last.bounding_box()
    cell = box["width"] / 12
    page.mouse.move(box["x"] + 2.5 * cell, box["y"] + 1.5 * cell)
    page.mouse.down()
    page.mouse.move(box["x"] + 4.5 * cell, box["y"] + 2.5 * cell)
    page.mouse.up()
    boxes = [
        lit.evaluate("r => r.getBBox().height + ' ' + r.getBBox().width")
        for lit in page.locator(".yv-marks rect").all()
    ]
    sizes = np.array([text.split() for text in boxes], float) / [[200 / 14], [200 / 12], [200 / 12]]
    np.testing.assert_allclose(sizes, [[4, 5], [4, 3], [2, 3]], atol=0.01)


def test_names_stay_text(page, tmp_path):
    name = '</script><b>"&'
    yv.Graph(y=yv.input(name, 3).relu(name=name + "!")).schedule().animate().save(tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    assert page.locator(".yv-ready").count() == 1 and page.locator(".yv-player b").count() == 0
    assert name in page.locator(".yv-listing").inner_text()


def test_two_animations_play_apart_in_jupyterlab(page, lab):
    cell = "import ynnviz as yv\nyv.Graph(y=yv.input('x', (6, 6)).relu()).schedule(preset='plain').animate()"
    lab.write("animations.ipynb", cell, cell)
    lab.open(page, "animations.ipynb")
    first, second = (lab.run_cell(page, index).locator(".yv-player") for index in (0, 1))
    second.get_by_role("button", name="Step", exact=True).click()
    assert [player.locator("output").inner_text() for player in (first, second)] == ["0 / 35", "1 / 35"]


def test_thin_rows_that_are_read_show_round_those_that_are_written():
    frame = scheduled("sliding", 512, 512).animate(threads=1).frame(50)
    marks = [mark.attrib for mark in groups(frame, "marks")[0] if mark.tag.endswith("rect")]
    outline = next(mark for mark in marks if mark["stroke"] == HELD)

    def rows(fill):
        mark = next(m for m in marks if (m["x"], m["fill"]) == (outline["x"], fill))
        return float(mark["y"]), float(mark["y"]) + float(mark["height"]), mark["stroke"]

    held, read, written = rows("none"), rows(READ), rows(style.THREADS[0])
    assert held[0] < read[0] < written[0] - 1 and written[1] + 1 < read[1] < held[1]
    assert read[2] == "none"
