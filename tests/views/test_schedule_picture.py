"""The picture of a schedule: what it says, that it agrees with a trace, and that nothing in it collides."""

import re
from collections import Counter
from dataclasses import astuple
from itertools import combinations, product
from xml.etree import ElementTree

import numpy as np
import onnx.parser
import pytest
from playwright.sync_api import expect

import ynnviz as yv
from tests.schedule.pipelines import blur, noise, textbook_schedules, two_convolutions
from tests.schedule.random_schedules import random_pipeline, random_schedule
from tests.views.drawings import MARKUP_NAMES, groups, texts
from ynncore.tuning import machine
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.scene import text_width
from ynnviz.views.schedule.opened import opened_kernels
from ynnviz.views.schedule.shown import ShownSchedule


@pytest.fixture(autouse=True)
def _a_known_machine(monkeypatch):
    monkeypatch.setattr(machine, "measure", lambda threads: machine.Limits(100e9, 10e9))


def words(picture):
    return " ".join(texts(picture.svg)).replace("\u00a0", " ")


def small_network():
    x = yv.input("x", ("N", "S", "S", 3))
    stem = x.conv2d(32, 3, stride=2, name="stem").relu()
    block = stem.depthwise_conv2d(3, name="depthwise").relu().conv2d(32, 1, name="pointwise")
    return yv.Graph(probs=(stem + block).relu().mean((1, 2)).dense(10, name="logits").softmax())


def assert_tidy(picture):
    """Every text lies inside the drawing, and no two overlap."""
    root, boxes = ElementTree.fromstring(picture.svg), []
    for text in root.findall(".//{*}text"):
        size, x, y = (float(text.get(key)) for key in ("font-size", "x", "y"))
        width = 0.9 * text_width(text.text or "", size, text.get("font-weight") == "bold")
        left = x - width * {"start": 0, "middle": 0.5, "end": 1}[text.get("text-anchor", "start")]
        assert 0 <= left <= float(root.get("width")) - width and size <= y <= float(root.get("height"))
        if text.text:
            boxes.append((left, y - 0.7 * size, left + width, y, text.text))
    for a, b in combinations(boxes, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1], (a, b)


def test_the_four_blurs_say_what_they_store_and_repeat():
    said = {name: words(schedule.draw()) for name, schedule in textbook_schedules(blur(8, 16)).items()}
    signs = {
        "root": ["stored whole 640 B", "160 elements, each once"],
        "inlined": ["blur_x is inlined", "384 computed: 2.4× its size"],
        "tiled": ["tile of 6 rows × 8 columns 192 B", "192 elements: 20% extra", "2 bands of 4 rows"],
        "sliding": ["ring of 3 rows 192 B fits L1 not 640 B", "1 row at a time, all new"],
    }
    for name, own in signs.items():
        assert all(sign in said[name] for sign in own), said[name]
        assert [other for other, text in said.items() if own[0] in text] == [name]


@pytest.mark.parametrize("seed", range(24))
def test_counts_and_sizes_are_those_of_a_trace(seed):
    graph, (feeds, *_) = random_pipeline(seed, symbolic=seed % 2)
    schedule, threads = random_schedule(graph, seed), 1 + seed % 3
    sizes = dict(zip("NHW", feeds["x"].shape, strict=False)) if seed % 2 else {}
    traced = schedule.trace(feeds, threads=threads).stages
    shown = ShownSchedule(schedule.engine, sizes, threads)
    for kernel in range(len(schedule.engine.groups)):
        facts, scene = shown.facts(kernel), opened_kernels(shown, [kernel]).scene()
        picture = Picture.of_scene(scene, "")
        assert_tidy(picture)
        for name, stage in facts.stages.items():
            found = stage.elements.computed, stage.elements.size, stage.storage.elements, stage.storage.bytes
            assert found == astuple(traced[name]), name
            assert style.plural(traced[name].computed, "element") in words(picture)
            if stage.storage.kind != "whole":
                assert style.byte_size(traced[name].storage_bytes) in words(picture)
        cells = Counter(cell for share in facts.root.shares for box in share for cell in product(*box))
        assert len(cells) == cells.total() == facts.root.elements.size


def test_threads_share_the_rows_and_repeat_those_between_them():
    strips = blur(8, 12).schedule(preset="plain").split("blur_y", "y", 4).parallel("blur_y", "y.outer")
    sliding = strips.compute_at("blur_x", "blur_y", "y.inner").store_at("blur_x", "blur_y", "y.outer")
    across, down = ShownSchedule(sliding.engine, threads=2).facts(0).stages.values()
    assert [share[0][0] for share in down.shares] == [range(4), range(4, 8)]
    assert [share[0][0] for share in across.shares] == [range(6), range(4, 10)]
    assert [a[0].start - d[0].start for a, d in zip(across.bands, down.bands, strict=True)] == [2, 2]
    assert "2 bands of 4 rows, one for each thread" in words(sliding.draw(threads=2))


def test_a_small_network_fits_a_screen_with_no_formula(tmp_path):
    schedule = small_network().schedule()
    picture = schedule.draw()
    assert_tidy(picture)
    assert float(ElementTree.fromstring(picture.svg).get("height")) < 800
    assert "stem + relu" in texts(picture.svg)
    assert not re.search(r"\.pad|relu_1|//|max\(|threads\(\)|\w\*\w", words(picture))
    assert "<script" not in picture.html
    for suffix, start in ((".svg", b"<svg"), (".png", b"\x89PNG"), (".pdf", b"%PDF")):
        schedule.save(tmp_path / f"s{suffix}")
        assert (tmp_path / f"s{suffix}").read_bytes().startswith(start)


def test_stages_are_labelled_by_their_work_and_keep_their_names():
    schedule = two_convolutions().schedule().direct("first").direct("second")
    shown = ShownSchedule(schedule.engine)
    assert {name: label.text for name, label in shown.labels.items()} == {
        "first.pad": "border for first",
        "second.pad": "first + relu",
        "second": "second",
    }
    apart = schedule.compute_root("second.pad").compute_root("first.pad").engine
    assert [ShownSchedule(apart).kernel_named(name) for name in ("first.pad", "first", "second")] == [0, 1, 2]


def test_repeated_layers_collapse_round_one_off_work():
    y, mask = yv.input("x", (4, 16)), yv.input("mask", (4, 8)).cumsum(1)
    for layer in range(12):
        y = (y.dense(8, name=f"layer{layer}/down") + mask).dense(16, name=f"layer{layer}/up")
    picture = yv.Graph(y=y).schedule(preset="root").draw()
    assert "×12" in texts(picture.svg) and len(groups(picture, "kernel")) == 4
    assert_tidy(picture)


def test_the_kernels_of_one_operator_are_stacked():
    picture = yv.Graph(y=yv.input("x", (1, 10)).softmax()).schedule(preset="plain").draw()
    boxes = [kernel.find("{*}rect") for kernel in groups(picture, "kernel")]
    assert len(boxes) > 3 and len({box.get("x") for box in boxes}) == 1
    assert {"softmax", "max", "exp", "sum"} <= set(texts(picture.svg))


def test_a_buffer_is_as_wide_as_its_bytes():
    y = yv.input("x", (64, 64)).dense(32, name="a").dense(16, name="b")
    links = groups(yv.Graph(y=y).schedule(preset="root").draw(), "link")
    assert [float(link.find("{*}rect").get("height")) for link in links] == pytest.approx(
        [11, 5.5, 2.75], abs=0.1
    )


def test_fast_algorithms_look_like_what_they_are():
    conv = two_convolutions().schedule().winograd("second", 2)
    assert "16 products for 2×2 results, not 36" in words(conv.draw("second.products"))
    a, b = yv.input("a", (8, 32)), yv.input("b", (32, 16))
    plain = yv.Graph(y=a.matmul(b, name="c")).schedule(preset="plain")
    assert "copies into panels 8 wide" in words(plain.pack_input("c", "b", "n", 8).draw())
    assert "joins 4 partial results" in words(plain.partial_reduce("c", "k", 4).draw())


def test_the_deeper_levels_have_short_names_and_no_products_of_loops():
    name = "a/very/long/path/" * 6 + "twice"
    x = yv.input("x", (6, 10))
    graph = yv.Graph(y=yv.compute(x.shape, lambda i, j: x[i, j] * 2, name=name))
    html = graph.schedule(preset="plain").fuse(name, "i", "j").draw().html
    nest, code = (re.findall("<code>([^<]*)", part) for part in html.split("<summary>")[-2:])
    assert nest == ["produce twice:", "for (i, j) in [0, 59]:", "twice = …"]
    assert code[2] == "for i_j in range(60):" and code[3].startswith("twice[i_j//10, i_j%10] = ")


def test_a_profile_puts_times_on_the_picture():
    graph = blur(8, 16)
    schedules = textbook_schedules(graph)
    profile = graph.compile(schedule=schedules["sliding"], threads=1).profile(image=noise(10, 18), runs=3)
    picture = schedules["sliding"].draw(profile=profile)
    for stage in profile.kernels[0].stages:
        share = stage.flops / 100 / max(stage.time.median_ns, 1)
        assert f"{style.duration(stage.time.median_ns)} · {share:.0%} of peak" in words(picture)
    assert picture.svg == profile.chart("schedule").svg
    with pytest.raises(yv.ArgumentError, match="of another schedule"):
        schedules["tiled"].draw(profile=profile)


def test_two_schedules_are_drawn_with_their_differences_marked():
    schedules = textbook_schedules(blur(8, 16))
    picture = schedules["sliding"].difference(schedules["tiled"])
    assert "192 elements; tile of 6 rows" in words(picture) and "160 elements; ring of 3 rows" in words(
        picture
    )
    assert groups(picture, "difference")
    assert_tidy(picture)
    assert "blur_x: not stored" in words(schedules["inlined"].difference(schedules["root"]))
    same = schedules["root"].difference(schedules["root"])
    assert same.caption == "the two are the same" and not groups(same, "difference")


def onnx_graph(text, path):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}'), path)
    return yv.load(path)


def test_a_scatter_counts_the_values_that_it_writes(tmp_path):
    text = (
        "g(float[9,4] x, int64[2,1] i, float[2,4] u) => (float[9,4] y) { v = Exp(u) y = ScatterND(x, i, v) }"
    )
    schedule = onnx_graph(text, tmp_path / "m.onnx").schedule()
    traced = schedule.trace(x=noise(9, 4), i=[[5], [1]], u=noise(2, 4)).stages
    assert [stage.computed for stage in traced.values()] == [36, 8]
    said = words(schedule.draw())
    assert all(
        text in said
        for text in ("scatter_nd (copy)", "36 elements", "exp + scatter_nd 2 × 4 · f32 8 elements")
    )


def test_a_loop_shows_the_kernels_of_its_body(tmp_path):
    text = """g(float[8,64] x, int64 n, bool c) => (float[8,64] y) {
        y = Loop(n, c, x) <body = b(int64 i, bool go, float[8,64] s) => (bool more, float[8,64] t) {
            more = Identity(go) t = Softmax(s) }> }"""
    picture = onnx_graph(text, tmp_path / "m.onnx").schedule().draw()
    assert "loop: body" in words(picture) and "softmax" in texts(picture.svg)
    assert "In parallel" not in words(picture)
    assert_tidy(picture)


def test_the_explorer_opens_each_operator_at_its_own_kernel(page, tmp_path):
    y = yv.input("x", (8, 32))
    for layer in range(12):
        y = y.dense(32, name=f"layer{layer}").tanh()
    yv.Graph(y=y).compile(fuse=False, threads=1).profile(x=noise(8, 32), runs=3).save(tmp_path / "p.html")
    page.goto((tmp_path / "p.html").as_uri())
    for name in ("layer7", "layer2"):
        page.get_by_role("searchbox").fill(name)
        page.keyboard.press("Enter")
        page.get_by_role("tab", name="Loops").click()
        expect(page.locator(".yv-opened .yv-card.yv-selected text")).to_have_text([name])
    page.get_by_role("radio").last.check()
    expect(page.locator(".yv-opened .yv-card text")).to_have_text(["tanh"])


def awkward_graphs():
    x = yv.input("x", (3, 4))
    y = x
    for name in MARKUP_NAMES:
        y = y.cumsum(1, name=name)
    yield yv.Graph(y=y)
    yield yv.Graph(same=x, again=x, fixed=yv.constant([1.0, 2.0]))
    yield yv.Graph(y=yv.input("one", ()).exp())
    yield yv.Graph(y=yv.input("none", (0, 4)).dense(3).relu().sum(1))
    yield yv.Graph(y=sum((yv.input(f"x{i}", (3, 4)).cumsum(0) for i in range(12)), x))
    yield yv.Graph(y=yv.input("huge", (40_000, 50_000)).exp().softmax())


@pytest.mark.parametrize("graph", list(awkward_graphs()))
def test_awkward_graphs_draw(graph):
    picture = graph.schedule().draw()
    assert_tidy(picture)
    assert "</script>" not in picture.html


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.draw("blur_z"), "blur_x"),
        (lambda s: s.draw(3), "string"),
        (lambda s: s.draw(profile="p"), "must be a Profile"),
        (lambda s: s.draw(sizes={"N": 2}), "no symbolic size 'N'"),
        (lambda s: s.draw(threads=0), "threads"),
        (lambda s: s.difference(blur(4, 4).schedule()), "same graph"),
        (lambda s: s.explore(image=np.ones(3)), "image"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(yv.Error, match=message):
        mistake(blur(4, 4).schedule())


def test_a_box_opens_its_kernel_with_no_script_and_no_inner_scroll(browser):
    page = browser.new_context(viewport={"width": 1040, "height": 800}, java_script_enabled=False).new_page()
    html = small_network().schedule()._repr_mimebundle_()["text/html"]
    page.set_content(html + html)
    first, second = page.locator(".yv-schedule").all()
    before = second.locator(".yv-opened:visible").inner_text()
    box = first.locator(".yv-kernel", has_text="logits").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert first.locator(".yv-opened:visible .yv-card text").all_text_contents() == ["logits"]
    assert second.locator(".yv-opened:visible").inner_text() == before
    assert second.bounding_box()["height"] < 760
    page.context.close()
