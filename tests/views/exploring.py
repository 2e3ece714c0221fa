"""A small network with scopes and a symbolic size, and what every explorer of it must do in a browser."""

from playwright.sync_api import expect

NETWORK = """
import numpy as np
import ynnviz as yv

y = yv.input("x", ("N", 48))
for block in range(13):
    y = y.dense(48, name=f"block{block}/dense").relu(name=f"block{block}/relu")
g = yv.Graph(y=y.dense(5, name="head"))
profile = g.compile(threads=1).profile(x=np.ones((4, 48)))
"""


def box(root, node):
    return root.locator(f'.yv-stage .yv-node[data-nodes="{node}"]')


def open_tab(root, name):
    """The pane keeps the last tab's contents until the kernel has sent the new ones."""
    root.get_by_role("tab", name=name).click()
    expect(root.get_by_role("tabpanel", name=name)).to_have_attribute("aria-busy", "false")


def check_selection_reaches_every_view(root):
    box(root, 26).click()
    expect(root.locator(".yv-panel h4")).to_have_text("dense 'head'")
    expect(root.locator(".yv-panel figure svg")).to_have_count(2)
    expect(root.locator(".yv-panel")).to_contain_text("was kept as it is")
    expect(root.locator(".yv-lane .yv-selected").first).to_be_attached()
    expect(root.locator("tr.yv-selected td").first).to_have_text("head")
    for tab, selected in (("Types", "tr"), ("Loops", ".yv-card"), ("Roofline", "g")):
        open_tab(root, tab)
        expect(root.locator(f".yv-pane {selected}.yv-selected").first).to_be_visible()
    open_tab(root, "Memory")
    buffer = root.locator(".yv-pane .yv-mark").first
    nodes = buffer.get_attribute("data-nodes").split()
    buffer.click()
    expect(root.locator(f'.yv-stage .yv-node.yv-selected[data-nodes="{nodes[0]}"]')).to_be_in_viewport()
    expect(root.locator(".yv-lane .yv-selected").first).to_be_attached()
    open_tab(root, "Operators")


def check_search_and_groups(root):
    root.get_by_title("Close every group").click()
    expect(box(root, 2)).to_have_count(0)
    root.get_by_label("Open block1", exact=True).click()
    expect(box(root, 2)).to_be_visible()
    root.get_by_label("Close block1", exact=True).click()
    expect(box(root, 2)).to_have_count(0)
    search = root.get_by_label("Search", exact=True)
    for words, found in (
        ("relu", "13 found"),
        ("4x5", "1 found"),
        ("nothing", "0 found"),
        ("block7 dense", "1 found"),
    ):
        search.fill(words)
        expect(root.locator(".yv-count")).to_have_text(found)
    search.press("Enter")
    expect(root.locator(".yv-panel h4")).to_have_text("dense 'block7/dense'")
    expect(box(root, 14)).to_be_in_viewport()


def check_slider(root):
    root.get_by_label("N", exact=True).fill("12")
    expect(box(root, 26)).to_contain_text("f32[12,5]")
    flops = 12 * (13 * 48 * (2 * 48 + 2) + 5 * (2 * 48 + 1))
    expect(root.locator(".yv-facts b").first).to_have_text(f"{flops / 1e3:.3g} kFLOP")
    expect(root.locator(".yv-facts b").nth(1)).to_have_text(f"{2 * 12 * 48 * 4 / 1024:.3g} KiB")
