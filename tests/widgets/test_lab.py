"""The explorer in a real JupyterLab."""

import shutil

from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.views import exploring
from tests.views.browsers import watched_page
from tests.views.exploring import box

PICTURES = ".jp-OutputArea-output > .ynnviz .yv-canvas > svg:visible"
"""The graph, and the profile's roles, ranking, timeline and coloured graph."""


def test_two_explorers_work_apart_and_the_saved_notebook_keeps_its_pictures(browser, page, lab):
    lab.write(
        "live.ipynb",
        exploring.NETWORK + "first = profile.explore()\nfirst",
        "second = g.explore()\nsecond",
        "first.selection, second.selection, [run.sizes['N'] for run in first.profiles], second.sizes",
        "display(g, profile)\nfirst.selection = 'block3/relu'\nsecond.on_select(lambda names: 1 / 0)",
    )
    lab.open(page, "live.ipynb")
    first, second = (lab.run_cell(page, index).locator(".yv-explorer") for index in (0, 1))
    exploring.check_selection_reaches_every_view(first)
    exploring.check_search_and_groups(first)

    first.get_by_label("follow").uncheck()
    exploring.check_slider(first)
    expect(first.locator(".yv-messages")).to_contain_text("The times were measured at N = 4")
    exploring.open_tab(first, "Runs")
    first.get_by_role("button", name="Measure again").click()
    expect(first.locator("tbody tr").last).to_contain_text("run 2: N = 12, 1 thread")
    first.get_by_label("follow").check()
    first.get_by_label("N", exact=True).fill("7")
    expect(first.locator("tbody tr").last).to_contain_text("run 3: N = 7, 1 thread")

    expect(second.locator(".yv-selected")).to_have_count(0)
    expect(box(second, 26)).to_contain_text("f32[128,5]")
    expect(lab.run_cell(page, 2)).to_have_text("(['block7/dense'], [], [4, 12, 7], {'N': 128})")
    lab.run_cell(page, 3)
    expect(first.locator(".yv-panel h4")).to_have_text("relu 'block3/relu'")
    first.get_by_role("button", name="Open in the debugger").click()
    expect(first.locator(".yv-messages")).to_contain_text("The debugger is open below")
    assert first.locator(".yv-error").count() == 0
    box(second, 26).click()
    expect(second.locator(".yv-error")).to_contain_text("ZeroDivisionError")

    lab.do(page, "docmanager:save")
    shutil.copy(lab.folder / "live.ipynb", lab.folder / "saved.ipynb")
    later, _ = watched_page(browser)  # Jupyter itself logs an error for a widget whose kernel is gone.
    lab.open_without_kernel(later, "saved.ipynb")
    expect(later.locator(PICTURES)).to_have_count(5)
    assert later.evaluate("jupyterapp.shell.currentWidget.sessionContext.session") is None

    html, _ = HTMLExporter().from_filename(lab.folder / "saved.ipynb")
    (lab.folder / "saved.html").write_text(html, encoding="utf-8")
    later.goto((lab.folder / "saved.html").as_uri())
    expect(later.locator(PICTURES)).to_have_count(5)
    later.context.close()
