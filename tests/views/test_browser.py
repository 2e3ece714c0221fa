"""Saved pages in Chromium."""

from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

import ynnviz as yv
from tests.views import exploring
from tests.views.drawings import MARKUP_NAMES, ODD_NAMES, chain, made_up_profile
from tests.views.exploring import box
from ynncore.ir.traverse import resolve
from ynncore.performance.measurement import Measurement
from ynncore.stages.node_work import node_bytes, node_flops
from ynnviz.views.profile.pictures import draw_profile


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    names, path = {}, tmp_path_factory.mktemp("pages") / "explorer.html"
    exec(exploring.NETWORK, names)
    explorer = names["profile"].explore()
    explorer.sizes = {"N": 256}
    explorer.measure()
    explorer.sizes = {"N": 4}
    explorer.surface.run, explorer.surface.baseline = 0, 1
    explorer.save(path)
    return path.as_uri()


def show(page, tmp_path, thing):
    thing.save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.locator(".yv-stage .yv-input").first.wait_for()


def test_the_offline_explorer_selects_searches_and_resizes(page, saved):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(saved)
    exploring.check_selection_reaches_every_view(page)
    exploring.check_search_and_groups(page)
    exploring.check_slider(page)
    expect(page.locator(".yv-messages")).to_contain_text("The times were measured at N = 4")
    assert requests == [saved]
    assert page.locator(".yv-error").count() == 0


def test_keys_walk_the_graph_and_tracing_dims_the_rest(page, saved):
    page.goto(saved)
    box(page, 26).click()
    page.keyboard.press("ArrowUp")
    expect(page.locator(".yv-panel h4")).to_have_text("relu 'block12/relu'")
    page.keyboard.press("Backspace")
    expect(box(page, 25)).to_have_count(0)
    page.keyboard.press("Enter")
    expect(box(page, 25)).to_have_count(1)
    page.get_by_role("button", name="Trace consumers").click()
    traced = page.locator(".yv-tracing .yv-node.yv-traced")
    assert {item.get_attribute("data-nodes") for item in traced.all()} == {"25", "26"}
    page.keyboard.press("Escape")
    expect(page.locator(".yv-selected")).to_have_count(0)
    page.keyboard.press("/")
    expect(page.get_by_label("Search", exact=True)).to_be_focused()


def test_colours_forms_sorting_and_zoom(page, saved):
    page.goto(saved)
    notes = {"FLOPs": "1.94 kFLOP", "sparsity": "0% zeros", "element type": "f32", "change in time": "faster"}
    for colour, note in notes.items():
        page.get_by_label("colour").select_option(colour)
        expect(box(page, 26)).to_contain_text(note)
    box(page, 26).click()
    page.get_by_label("graph", exact=True).select_option("decomposed")
    expect(page.locator(".yv-node.yv-selected").first).to_contain_text("dot")
    page.get_by_label("graph", exact=True).select_option("optimized")
    expect(page.locator(".yv-node.yv-selected")).to_contain_text("dense")
    page.get_by_title("Sort by Operator").click()
    expect(page.locator("tbody td").first).to_have_text("block0/dense")
    page.get_by_title("Sort by Operator").click()
    expect(page.locator("tbody td").first).to_have_text("head")
    for title, item, factor in (
        ("Zoom in", box(page, 26), 1.3),
        ("Zoom the timeline in", page.locator(".yv-lane"), 2),
    ):
        width = item.bounding_box()["width"]
        page.get_by_title(title, exact=True).click()
        assert item.bounding_box()["width"] == pytest.approx(factor * width, rel=0.02)


def test_the_script_works_out_sizes_as_the_engine_does(page, tmp_path):
    x = yv.input("x", ("N", "H", "W", 3))
    y = x.conv2d(4, 3, stride=2).max_pool(3, stride=2)[:, :5].reshape((-1, 8)).sum(1)
    graph = yv.Graph(y=y)
    show(page, tmp_path, graph.explore())
    for sizes in np.random.default_rng(0).integers(3, 90, (20, 3)).tolist():
        sizes = dict(zip("NHW", sizes, strict=True))
        work = page.evaluate("sizes => workAt(state.overview.work, sizes)", sizes)
        try:
            graph.evaluate(x=np.zeros((*sizes.values(), 3)))
        except yv.ShapeError:
            assert work["problem"]
            continue
        assert not work.get("problem")
        assert work["flops"] == [resolve(node_flops(node), sizes) for node in graph.engine.nodes]
        assert work["bytes"] == [resolve(node_bytes(node), sizes) for node in graph.engine.nodes]


def test_open_groups_overlap_nothing(page, tmp_path, models):
    show(page, tmp_path, yv.load(models / "resnet8_f32.tflite").explore())
    page.get_by_label("graph", exact=True).select_option("decomposed")
    closed = page.locator('.yv-toggle[aria-label^="Open"]')
    closed.first.wait_for()
    while closed.count():
        closed.last.dispatch_event("click")
    boxes = page.evaluate(
        "[...document.querySelectorAll('.yv-node')].map(box => box.getBoundingClientRect())"
    )
    assert len(boxes) > 40
    for a, b in combinations(boxes, 2):
        assert (
            a["right"] <= b["left"]
            or b["right"] <= a["left"]
            or a["bottom"] <= b["top"]
            or b["bottom"] <= a["top"]
        )


def test_odd_names_stay_text_in_every_view(page, tmp_path):
    names = [*ODD_NAMES, *MARKUP_NAMES, "<img src=x onerror=alert(1)>", "<!--<script>", "<i>/a", "<i>/b"]
    y = yv.input("<u>", ("N", 4))
    for name in names:
        y = y.dense(4, name=name)
    graph = yv.Graph({"</svg>": y})
    show(page, tmp_path, graph.compile(threads=1).profile({"<u>": np.ones((2, 4))}, runs=3))
    listed = page.locator("tbody td:first-child").all_text_contents()
    assert sorted(listed) == sorted(graph.engine.node_names.values())
    drawn = page.locator(".yv-stage text").all_text_contents()
    assert {"<b>", "a&b", "&amp;", "$\\frac$", "=1+1", "x\\", 'q"', "</svg>", "<i>", "</script>"} <= set(
        drawn
    )
    page.locator("tbody tr", has_text="onerror").click()
    expect(page.locator(".yv-panel h4")).to_have_text("dense '<img src=x onerror=alert(1)>'")
    for tab in page.get_by_role("tab").all_inner_texts():
        exploring.open_tab(page, tab)
        assert page.locator("#explorer :is(img, u, script), .yv-error").count() == 0


def test_a_page_of_pictures_selects_across_them_and_zooms(page, tmp_path):
    draw_profile(Measurement(made_up_profile(chain(MARKUP_NAMES)))).save(tmp_path / "p.html")
    page.goto((tmp_path / "p.html").as_uri())

    page.locator('.yv-node[data-nodes="0"]').click()
    selected = [element.get_attribute("data-nodes") for element in page.locator(".yv-selected").all()]
    assert selected == ["0 1", "0 1", "0"]
    assert "'</script>'" in page.locator(".yv-details").inner_text()
    page.keyboard.press("Escape")
    assert page.locator(".yv-selected").count() == 0

    view = page.locator(".yv-view").last
    width = view.locator("svg").bounding_box()["width"]
    view.get_by_title("Zoom in").click()
    assert view.locator("svg").bounding_box()["width"] == pytest.approx(1.4 * width, abs=1)


def test_a_listing_keeps_its_indentation(page, tmp_path):
    @yv.device.program
    def zeros(k):
        y = k.output("y", 2)
        with k.loop(i=2) as i:
            y[i] = 0

    zeros.run().save(tmp_path / "lanes.html")
    page.goto((tmp_path / "lanes.html").as_uri())
    line = page.locator("svg text").filter(has_text="y[i] =").last
    assert line.evaluate("text => text.getNumberOfChars()") > len(line.text_content().strip())
