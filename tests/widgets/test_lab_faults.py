"""The explorer in one JupyterLab page that also holds an animation and the schedule editor."""

import pytest
from playwright.sync_api import expect

from tests.views import exploring
from tests.views.browsers import watched_page
from tests.views.exploring import box, open_tab
from tests.widgets.saved import assert_pictures_survive

OPENING = """
import sys
sys.path.insert(0, {root!r})
from tests.schedule.pipelines import blur, noise
from ynncore.tuning import machine
machine.measure = lambda threads: machine.Limits(100e9, 10e9)
plain = blur(6, 6).schedule(preset="plain")
plain.animate()
"""
CELLS = (
    "plain.explore(image=noise(8, 8), threads=1)",
    exploring.NETWORK + "explorer = profile.explore()\nexplorer",
    "len(explorer.profiles)",
    "for _ in range(8 - len(explorer.profiles)): explorer.measure()",
    "print(explorer.profiles[-1].records()[-1]['flops'])",
    "foreign",
    "g.optimize().explore()",
    "g.inspect(x=np.ones((4, 48))).explore()",
    "plain.lowering().explore()",
    "head = yv.Graph(y=yv.input('x', (4, 8)).dense(8).relu())\n"
    "yv.compare(head, head.to_fp16(), [{'x': np.ones((4, 8))}])",
    "from ynnviz.widgets import interact\n"
    "@interact(width=[3, 7])\n"
    "def draw(width=3): return yv.Graph(y=yv.input('x', (width,)).exp())",
)
FOREIGN = """
import onnx, onnxruntime
x = yv.input("x", (64, 256))
yv.Graph(y=x.exp() @ np.ones((256, 4096), np.float32) + x.tanh().sum()).save("m.onnx")
model = onnx.load("m.onnx")
for node in model.graph.node:
    node.name = ""
onnx.save(model, "m.onnx")
options = onnxruntime.SessionOptions()
options.enable_profiling, options.intra_op_num_threads = True, 1
session = onnxruntime.InferenceSession("m.onnx", options)
for _ in range(9):
    session.run(None, {"x": np.ones((64, 256), np.float32)})
yv.load("m.onnx").load_profile(session.end_profiling()).explore()
"""
MEASURE = "Measure again"


@pytest.fixture(scope="module")
def page(browser, lab, request):
    opening = OPENING.format(root=str(request.config.rootpath))
    lab.write("all.ipynb", opening, *(FOREIGN if cell == "foreign" else cell for cell in CELLS))
    page, _ = watched_page(browser)
    lab.open(page, "all.ipynb")
    for index, view in enumerate((".yv-player.yv-ready", ".yv-editor", ".yv-explorer .yv-node")):
        lab.run_cell(page, index).locator(view).first.wait_for()
    yield page
    page.context.close()


@pytest.fixture
def root(page):
    """The explorer, with nothing selected and not following its controls."""
    root = page.locator(".yv-explorer").first
    root.get_by_label("follow").uncheck()
    root.get_by_title("Clear the selection").click()
    return root


def type_size(root, size):
    root.get_by_label("N, exactly").fill(str(size))
    root.get_by_label("N, exactly").press("Enter")


def go_to(root, words):
    """Selects the first operator that a search finds, and so opens the groups around it."""
    root.get_by_label("Search", exact=True).fill(words)
    root.get_by_label("Search", exact=True).press("Enter")


def in_base_units(text):
    """Such as 0.012 for "12 ms"."""
    number, unit = text.split()[:2]
    return float(number) * {"n": 1e-9, "µ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}.get(unit[0], 1)


def runs(lab, page):
    return int(lab.last_text(page, 3))


def test_keys_stay_in_the_widget_and_in_the_animation(page, root):
    player = page.locator(".yv-player")
    targets = (
        box(root, 26),
        root.locator("tbody tr").first,
        root.locator(".yv-icicle button").first,
        root.locator(".yv-facts"),
        player.locator(".yv-step"),
        player.locator(".yv-stage"),
    )
    for target in targets:
        target.click()
        for key in ("x", "a", "0", "0", "ArrowDown", "ArrowUp"):
            page.keyboard.press(key)
        assert page.evaluate("!!document.activeElement.closest('.yv-explorer, .yv-player')"), target
    for control in (
        root.get_by_label("N", exact=True),
        root.get_by_label("colour"),
        player.get_by_label("Frame"),
    ):
        control.focus()
        before = control.input_value()
        page.keyboard.press("ArrowDown")
        expect(control).not_to_have_value(before)
        page.keyboard.press("ArrowUp")
        expect(control).to_be_focused()
    expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(1 + len(CELLS))
    expect(page.locator(".jp-Dialog")).to_have_count(0)


def measure(root, fusion):
    root.get_by_label("fusion").set_checked(fusion)
    stale = root.locator(".yv-facts .yv-stale")
    expect(stale.first).to_be_visible()
    root.get_by_role("button", name=MEASURE).click()
    expect(stale).to_have_count(0)


def test_blocks_slices_and_dots_take_the_focus(page, root):
    measure(root, fusion=False)  # On some CPUs, fusion leaves a single block of memory.
    for tab, marks in (
        ("Memory", ".yv-pane g[data-nodes]"),
        ("Roofline", ".yv-pane g[data-nodes]"),
        ("Types", ".yv-lane i"),
    ):
        open_tab(root, tab)
        root.locator(marks).first.focus()
        page.keyboard.press("ArrowRight")
        expect(root.locator(marks).nth(1)).to_be_focused()
        page.keyboard.press("Enter")
        expect(root.locator(marks).nth(1)).to_contain_class("yv-selected")
    measure(root, fusion=True)


def test_a_typed_size_applies_and_a_huge_one_leaves_the_slider_usable(root):
    type_size(root, 2_000_000_000)
    type_size(root, 12)
    expect(box(root, 26)).to_contain_text("f32[12,5]")
    expect(root.get_by_label("N", exact=True)).to_have_attribute("max", "16")
    type_size(root, 4)


def test_figures_that_the_controls_do_not_match_are_marked(root):
    stale = root.locator(".yv-facts .yv-stale").first
    expect(stale).to_have_count(0)
    for change, undo in (
        (root.get_by_label("fusion").uncheck, root.get_by_label("fusion").check),
        (
            lambda: root.get_by_label("threads", exact=True).fill("2"),
            lambda: root.get_by_label("threads", exact=True).fill("1"),
        ),
        (
            lambda: root.get_by_label("precision").select_option("fp16"),
            lambda: root.get_by_label("precision").select_option("as written"),
        ),
    ):
        change()
        expect(stale).to_be_visible()
        undo()
        expect(stale).to_have_count(0)


def test_a_group_is_named_and_the_breadcrumb_leads_to_it(root):
    go_to(root, "block7 dense")
    root.get_by_label("Breadcrumb").get_by_role("button", name="block7").click()
    expect(root.locator(".yv-panel h4")).to_have_text("block7: 2 operators")
    root.get_by_label("parts by").select_option("module")
    root.locator(".yv-icicle button[title^='block3\\a ']").dblclick()
    expect(root.get_by_label("Zoomed part")).to_contain_text("block3")
    expect(root.locator(".yv-icicle button").first).to_contain_text("dense")
    root.get_by_label("parts by").select_option("role")


def test_search_finds_inputs_outputs_and_weights(root):
    for name in ("x f32 block0/dense", "head y"):
        root.get_by_label("Search", exact=True).fill(name)
        expect(root.locator(".yv-count")).to_have_text("1 found")
    root.get_by_label("Search", exact=True).fill("")


def test_the_place_outlasts_another_graph_and_a_narrow_window(page, root):
    go_to(root, "block7 dense")
    expect(box(root, 14)).to_be_attached()
    root.get_by_label("Search", exact=True).fill("")
    root.get_by_title("Clear the selection").click()
    root.get_by_title("Close every group").click()
    root.get_by_label("Open block1", exact=True).dispatch_event("click")
    expect(box(root, 2)).to_be_attached()
    for _ in range(3):
        root.get_by_title("Zoom in", exact=True).click()
    sheet = root.locator(".yv-stage > svg > g")
    place = sheet.get_attribute("transform")
    root.get_by_label("graph", exact=True).select_option("optimized")
    expect(sheet).not_to_have_attribute("transform", place)
    root.get_by_label("graph", exact=True).select_option("authored")
    expect(sheet).to_have_attribute("transform", place)
    expect(box(root, 2)).to_be_attached()
    page.set_viewport_size({"width": 700, "height": 1400})
    expect(sheet).not_to_have_attribute("transform", place)
    assert root.locator(".yv-stage").evaluate(
        """stage => [...stage.querySelectorAll('.yv-node, .yv-run')].some(box => {
          const [a, b] = [box.getBoundingClientRect(), stage.getBoundingClientRect()];
          return b.left <= a.left && a.right <= b.right && b.top <= a.top && a.bottom <= b.bottom;
        })"""
    )
    open_tab(root, "Runs")
    assert root.locator(".yv-pane").evaluate("pane => pane.scrollWidth <= pane.clientWidth")
    page.set_viewport_size({"width": 1000, "height": 1400})


def test_it_fills_the_screen(page, root):
    for is_full in (True, False):
        root.get_by_role("button", name="Full screen").click()
        page.wait_for_function("isFull => !!document.fullscreenElement === isFull", arg=is_full)


def test_a_double_click_measures_once(lab, page, root):
    before = runs(lab, page)
    open_tab(root, "Runs")
    root.get_by_role("button", name=MEASURE).dblclick()
    expect(root.locator(".yv-runs tbody tr")).to_have_count(before + 1)
    expect(root.locator(".yv-messages progress")).to_have_count(0)
    assert runs(lab, page) == before + 1


def test_a_remedy_is_tried_and_its_change_is_shown(root):
    root.get_by_label("fusion").uncheck()
    root.get_by_role("button", name=MEASURE).click()
    open_tab(root, "Findings")
    root.get_by_role("button", name="Try fusion").click()
    expect(root.locator(".yv-messages")).to_contain_text("With fusion: ")
    expect(root.get_by_label("fusion")).to_be_checked()


def test_a_chosen_baseline_stays(lab, page, root):
    lab.run_cell(page, 4)
    open_tab(root, "Runs")
    expect(root.locator(".yv-runs tbody tr")).to_have_count(8)
    root.get_by_title("Compare with run 7").click()
    root.get_by_role("button", name=MEASURE).click()
    expect(root.get_by_title("Show run 9")).to_be_checked()
    expect(root.get_by_title("Compare with run 7")).to_be_checked()


def test_an_int8_run_agrees_with_its_records_and_an_earlier_run_is_marked(lab, page, root):
    open_tab(root, "Runs")
    root.get_by_label("precision").select_option("int8")
    root.get_by_role("button", name=MEASURE).click()
    expect(root.locator(".yv-runs tbody tr").last).to_contain_text("int8")
    flops = int(lab.last_text(page, 5))
    go_to(root, "head")
    expect(root.locator(".yv-panel dl")).to_contain_text(f"{flops / 1e3:.3g} kFLOP")
    work, _, median, _, rate = map(in_base_units, root.locator(".yv-facts b").all_inner_texts()[:5])
    assert rate == pytest.approx(work / median, rel=0.02)
    root.get_by_title("Show run 1", exact=True).click()
    expect(root.locator(".yv-messages")).to_contain_text("which the controls do not match")


def test_a_profile_of_unnamed_nodes_is_matched(lab, page):
    facts = lab.run_cell(page, 6).locator(".yv-explorer .yv-facts")
    expect(facts).to_contain_text("100.0%of ONNX Runtime's time matched")


def test_every_view_is_a_picture_in_the_saved_notebook(browser, lab, page):
    for index in range(7, len(CELLS) + 1):
        output = lab.run_cell(page, index)
        output.locator(":is(.yv-canvas, .yv-nest):visible").first.wait_for()
    output.get_by_role("combobox").select_option("7")
    expect(output.locator("[class^=yv-still-]")).to_contain_text("f32[7]")
    expect(page.locator("[class^=yv-still-]:visible")).to_have_count(0)
    lab.do(page, "docmanager:save")
    later, _ = watched_page(browser)
    lab.open(later, None)
    assert_pictures_survive(lab, later, "all.ipynb")
    later.context.close()


def test_a_restarted_kernel_gets_a_message(page, root):
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => null)")
    root.get_by_role("button", name=MEASURE).click()
    expect(root.locator(".yv-error")).to_contain_text("run the cell again")
