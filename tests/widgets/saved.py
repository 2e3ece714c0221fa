"""What a saved notebook shows when it is opened with no kernel."""

import nbformat
from playwright.sync_api import expect

WIDGET = "application/vnd.jupyter.widget-view+json"
CELLS = ".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Notebook .jp-Cell"
DRAWINGS = ".jp-OutputArea-output :is(.ynnviz svg, .yv-schedule, .yv-nest, img):visible"
IMAGES = ".jp-OutputArea-output :is(img, .yv-nest):visible"
"""A nest is a listing of code, which is text in any notebook."""
WIDTHS = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"


def reopen(lab, page, name, is_trusted):
    """A copy of the notebook, in the JupyterLab that `page` has loaded. Gives its cells."""
    copy = f"{'trusted' if is_trusted else 'untrusted'}-{name}"
    content = (lab.folder / name).read_bytes()
    (lab.folder / copy).write_bytes(content if is_trusted else _edited(content))
    options = {"path": copy, "kernelPreference": {"shouldStart": False, "canStart": False}}
    trust = page.evaluate(
        """async options => {
          const panel = await jupyterapp.commands.execute('docmanager:open', options);
          await panel.context.ready;
          await panel.revealed;
          return [...panel.model.cells].filter(cell => cell.outputs?.length).every(cell => cell.trusted);
        }""",
        options,
    )
    assert trust == is_trusted
    return page.locator(CELLS)


def _edited(content):
    """A notebook that was changed elsewhere has lost its signature."""
    notebook = nbformat.reads(content.decode(), 4)
    notebook.cells[0].source += "\n"
    return nbformat.writes(notebook).encode()


def draws(cell):
    """Whether it showed a live view or a drawing while it had a kernel."""
    bundles = [output.get("data", {}) for output in cell.get("outputs", ())]
    return any(
        WIDGET in data or "image/png" in data or "<svg" in data.get("text/html", "") for data in bundles
    )


def assert_pictures_survive(lab, page, name):
    """Each cell that drew shows a picture, trusted and untrusted. Gives the headings of sections with none.

    `page` must have saved the notebook, or it is not trusted. Jupyter logs an error in the page's console for
    each widget whose kernel is gone.
    """
    notebook = nbformat.read(lab.folder / name, 4)
    for is_trusted in (True, False):
        cells = reopen(lab, page, name, is_trusted)
        for index in (index for index, cell in enumerate(notebook.cells) if draws(cell)):
            cell, where = cells.nth(index), f"{name}, cell {index}, {is_trusted=}"
            cell.scroll_into_view_if_needed()
            pictures = cell.locator(DRAWINGS if is_trusted else IMAGES)
            expect(pictures.first, where).to_be_visible(timeout=30_000)
            expect(cell.get_by_text("Loading widget").filter(visible=True), where).to_have_count(0)
            if not is_trusted:
                assert all(
                    width > 20 for width in cell.locator(".jp-OutputArea-output img").evaluate_all(WIDTHS)
                ), where
                assert cell.locator(".yv-styled:visible").count() == 0, where
        page.evaluate("jupyterapp.shell.currentWidget.dispose()")

    sections, heading = {}, None
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            heading = next((line for line in cell.source.splitlines()[::-1] if line[:3] == "## "), heading)
        if heading:
            sections[heading] = sections.get(heading, False) or draws(cell)
    return [heading[3:] for heading, has_picture in sections.items() if not has_picture]
