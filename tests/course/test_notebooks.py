"""What holds of the notebooks as files."""

import nbformat
import pytest

from tests.course.lessons import NOTEBOOKS, code_of


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_valid_has_no_outputs_and_says_if_it_needs_torch(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert ("import torch" in code_of(path)) == ("needs PyTorch" in notebook.cells[0].source)


def test_the_tour_links_every_lesson_and_each_lesson_the_next():
    tour, *lessons = (path.read_text(encoding="utf-8") for path in NOTEBOOKS)
    assert all(f"]({path.name})" in tour for path in NOTEBOOKS[1:])
    assert all(f"]({path.name})" in lesson for lesson, path in zip(lessons, NOTEBOOKS[2:], strict=False))
