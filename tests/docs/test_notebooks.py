"""The tour and the course, each run once in a kernel of its own."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import ynnviz as yv
from tests.docs.answers import ANSWERS, CLAIMS
from tests.zoo.test_pretrained import downloaded

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
EVERY_SETTING = """
for _live in [value for value in list(globals().values()) if hasattr(getattr(value, "widget", 0), "f")]:
    _start = {_control.description: _control.value for _control in _live.widget.kwargs_widgets}
    for _name, _control in zip(_start, _live.widget.kwargs_widgets):
        _values = getattr(_control, "options", None) or (
            [False, True] if isinstance(_control.value, bool) else [10**_control.min, 10**_control.max]
        )
        for _value in _values.values() if isinstance(_values, dict) else _values:
            display(_live(**_start | {_name: _value}))
"""


def download_weights(notebook):
    """Beforehand, so that a lesson is skipped with no connection, and shows no progress bar with one."""
    code = "".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    if "pretrained=True" in code:
        downloaded(yv.zoo.resnet18 if "resnet18" in code else yv.zoo.mobilenet_v2, pretrained=True)
        downloaded(yv.zoo.imagenet_classes)


def execute(notebook, folder):
    """A control's output goes to its cell.

    nbclient's stand-in for the Output widget writes to the socket on which it awaits the cell's reply,
    and can then miss that reply.
    """
    client = nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(folder)}})
    client.widget_registry.clear()
    client.execute()


def text_of(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return "".join(out.get("text") or out.get("data", {}).get("text/plain", "") + "\n" for out in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_quietly_draws_and_marks_its_exercise(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    download_weights(notebook)

    written, by_id, checks = list(notebook.cells), {cell.id: cell for cell in notebook.cells}, []
    notebook.cells.append(nbformat.v4.new_code_cell(EVERY_SETTING))
    if path.stem != "01_tour":
        for answer in ANSWERS[path.stem]:
            source = answer(by_id["exercise"].source) if callable(answer) else answer
            checks.append(nbformat.v4.new_code_cell(by_id["check"].source))
            notebook.cells += [nbformat.v4.new_code_cell(source), checks[-1]]
    execute(notebook, tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [out for out in outputs if out.get("name") == "stderr" or out["output_type"] == "error"] == []
    drawn = [output.get("data", {}) for cell in written for output in cell.get("outputs", ())]
    assert any("<svg" in data.get("text/html", "") for data in drawn)
    assert any("application/vnd.jupyter.widget-view+json" in data for data in drawn)
    assert not list(tmp_path.iterdir())

    if path.stem != "01_tour":
        unsolved, right, *wrong = (text_of([cell]) for cell in (by_id["check"], *checks))
        assert unsolved.startswith("Not ")
        assert right.startswith("Right.")
        assert wrong and all(verdict.startswith("Not yet:") for verdict in wrong), wrong
        shown = text_of(notebook.cells[: len(written) + 1])
        assert [claim for claim in CLAIMS[path.stem] if not re.search(claim, shown)] == []


def test_the_tour_links_every_lesson_and_each_lesson_the_next():
    tour, *lessons = (path.read_text(encoding="utf-8") for path in NOTEBOOKS)
    assert all(f"]({path.name})" in tour for path in NOTEBOOKS[1:])
    assert all(f"]({path.name})" in lesson for lesson, path in zip(lessons, NOTEBOOKS[2:], strict=False))
