"""The whole course, in order, in one page of a real JupyterLab.

YNNVIZ_TEST_LESSONS=04,13 takes only those lessons.
"""

import os
import re
import traceback

import nbformat
from playwright.sync_api import expect

from tests.availability import unavailable
from tests.course.answers import ANSWERS, CLAIMS
from tests.course.lessons import NOTEBOOKS, missing_for
from tests.views.browsers import watched_page
from tests.widgets.saved import CELLS, WIDGET, assert_pictures_survive
from ynnviz.commands.lab import copy_notebooks

OPEN = """async path => {
  const panel = await jupyterapp.commands.execute('docmanager:open', {path});
  await panel.context.ready;
  await panel.sessionContext.ready;
  await panel.sessionContext.session.kernel.info;
}"""
EXECUTE = """async code => {
  const texts = [], kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
  const future = kernel.requestExecute({code, stop_on_error: false});
  future.onIOPub = ({header, content}) => {
    if (header.msg_type === 'error') texts.push(`FAULT ${content.ename}: ${content.evalue}`);
    if (header.msg_type === 'stream') texts.push((content.name === 'stderr' ? 'FAULT ' : '') + content.text);
  };
  await future.done;
  return texts.join('');
}"""
CLOSE = """async () => {
  const panel = jupyterapp.shell.currentWidget;
  await panel.sessionContext.shutdown();
  panel.dispose();
}"""
EVERY_SETTING = """
for _function in [each for each in list(globals().values()) if hasattr(getattr(each, "widget", 0), "f")]:
    _live = _function.widget
    _start = {_control.description: _control.value for _control in _live.kwargs_widgets}
    for _name, _control in zip(_start, _live.kwargs_widgets):
        _values = getattr(_control, "options", None) or (
            [False, True] if isinstance(_control.value, bool) else [10**_control.min, 10**_control.max]
        )
        for _value in _values.values() if isinstance(_values, dict) else _values:
            _result = _function(**_start | {_name: _value})
            print(get_ipython().display_formatter.format(_result)[0]["text/plain"])
"""
NONSENSE = ("0", "'layer0'", "[]", "yv.input('other', (2,))", "lambda *arguments: 'text'")
"""Answers that every exercise must turn down kindly."""


def run_lesson(lab, page, path):
    """Runs every cell as a reader would, and gives the notebook that was saved."""
    page.evaluate(OPEN, path.name)
    lab.do(page, "notebook:run-all-cells")
    expect(page.locator(f"{CELLS} .jp-InputPrompt", has_text="*")).to_have_count(0)
    lab.do(page, "docmanager:save")
    return nbformat.read(lab.folder / path.name, 4)


def text_of(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return "".join(out.get("text") or out.get("data", {}).get("text/plain", "") + "\n" for out in outputs)


def check_outputs(page, path, notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [out for out in outputs if out.get("name") == "stderr" or out["output_type"] == "error"] == []
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    for index, cell in enumerate(notebook.cells):
        if any(WIDGET in output.get("data", {}) for output in cell.get("outputs", ())):
            expect(page.locator(CELLS).nth(index).locator("[class^=yv-still-]").last).to_be_hidden()
    leftovers = ".yv-error, progress, .progress, [data-mime-type='application/vnd.jupyter.stderr']"
    assert page.locator(CELLS).locator(leftovers).all_inner_texts() == []

    shown = text_of(notebook.cells) + page.evaluate(EXECUTE, EVERY_SETTING)
    assert "FAULT" not in shown, shown
    assert [claim for claim in CLAIMS[path.stem] if not re.search(claim, shown)] == [], shown


def check_exercise(page, path, notebook):
    cells = {cell.id: cell for cell in notebook.cells}
    exercise, check = cells["exercise"].source, cells["check"].source
    assert text_of([cells["check"]]).strip().startswith("Not ")

    name = re.search(r"@check\(\s*(\w+)", check)[1]
    right, *wrong = (answer(exercise) if callable(answer) else answer for answer in ANSWERS[path.stem])
    assert (verdict := page.evaluate(EXECUTE, f"{right}\n{check}")).startswith("Right."), verdict
    for answer in (*wrong, *(f"{name} = {nonsense}" for nonsense in NONSENSE)):
        verdict = page.evaluate(EXECUTE, f"{answer}\n{check}")
        assert verdict.startswith("Not yet:") and "\nHint: " in verdict, (answer, verdict)
        assert "FAULT" not in verdict, (answer, verdict)


def take_lesson(lab, page, console, path):
    console.clear()
    try:
        notebook = run_lesson(lab, page, path)
        check_outputs(page, path, notebook)
        if path != NOTEBOOKS[0]:
            check_exercise(page, path, notebook)
        assert console == []
    finally:
        page.evaluate(CLOSE)


def test_the_course_runs_marks_its_exercises_and_keeps_its_pictures(browser, lab):
    chosen = tuple(os.environ.get("YNNVIZ_TEST_LESSONS", "").split(","))
    missing = {path: missing_for(path) for path in NOTEBOOKS if path.name.startswith(chosen)}
    lessons = [path for path, reason in missing.items() if reason is None]
    copy_notebooks(lab.folder)
    page, console = watched_page(browser)
    lab.open(page, None)

    failures = {}
    for path in lessons:
        try:
            take_lesson(lab, page, console, path)
        except AssertionError:
            failures[path.name] = traceback.format_exc()
    assert not failures, "\n".join(f"{name}\n{failure}" for name, failure in failures.items())
    assert {each.name for each in lab.folder.glob("[!.]*")} == {path.name for path in NOTEBOOKS}

    bare = {path.stem: assert_pictures_survive(lab, page, path.name) for path in lessons}
    assert [(stem, title) for stem in bare for title in bare[stem] if title[0].isdigit()] == []
    page.context.close()
    if reasons := [f"{path.name}: {reason}" for path, reason in missing.items() if reason]:
        unavailable(f"the other lessons passed, but not all could run. {' '.join(reasons)}")
