"""The schedule editor, driven by the messages that its script sends."""

import json

import numpy as np
import pytest

import ynnviz as yv
from tests.schedule.pipelines import blur, noise, textbook_schedules, two_convolutions
from tests.schedule.random_schedules import Dice, loop_ir, random_pipeline
from ynncore.codegen import emit
from ynncore.editing import attempts
from ynncore.editing.attempts import edits_as_python
from ynncore.tuning import machine
from ynnviz.views.editor.page import EditorPage
from ynnviz.views.schedule.opened import opened_kernels
from ynnviz.views.schedule.shown import ShownSchedule


@pytest.fixture(autouse=True)
def _quick_measurements(monkeypatch):
    monkeypatch.setattr(machine, "measure", lambda threads: machine.Limits(100e9, 10e9))
    monkeypatch.setattr(attempts, "_TIMING_NS", 1e6)


def key(*parts):
    return json.dumps(parts)


def ask(editor, **request):
    answers = []
    editor.send = answers.append
    editor._receive(editor, {"ticket": "t", "request": {"attempt": editor.view["attempt"], **request}}, [])
    return next(answer for answer in answers if "ticket" in answer)


def menu(editor, *part):
    return {entry["text"]: entry for entry in ask(editor, menu=key(*part))["value"]["entries"]}


def choose(editor, part, text, size=0, **more):
    entry = list(menu(editor, *part)).index(text)
    assert ask(editor, choose=key(*part), entry=entry, size=size, **more) == {"ticket": "t", "value": None}


def rebuilt(graph, python):
    scope = {"g": graph}
    exec(python, scope)
    return scope["s"]


@pytest.fixture
def graph():
    return blur(8, 16)


@pytest.fixture
def editor(graph):
    editor = graph.schedule(preset="plain").explore(image=noise(10, 18), threads=1)
    yield editor
    editor.wait()


def test_edits_are_drawn_measured_and_written_as_python(graph, editor):
    ask(editor, drop=key("stage", "blur_x"), into=key("loop", "blur_y", "y"))
    choose(editor, ("buffer", "blur_x"), "Slide: keep its buffer outside every loop")
    editor.wait()
    assert editor.view["python"].splitlines()[1:] == [
        "s = s.compute_at('blur_x', 'blur_y', 'y')",
        "s = s.store_root('blur_x')",
    ]
    wanted = loop_ir(textbook_schedules(graph)["sliding"])
    assert loop_ir(editor.schedule) == loop_ir(rebuilt(graph, editor.view["python"])) == wanted
    assert "with 192 B between stages" in editor.view["verdict"] and "are the same" in editor.view["verdict"]
    assert "of peak" in editor.view["picture"]
    editor.undo()
    assert len(editor.schedule.directives) == 1
    ask(editor, visit=0)
    assert editor.schedule.directives == () and len(editor.attempts) == 3


def test_illegal_directives_come_with_the_dependency_that_they_would_break(editor):
    assert (
        "inside the serial loop 'y'"
        in menu(editor, "loop", "blur_y", "x")["Share it among the threads"]["problem"]
    )
    assert menu(editor, "loop", "blur_y", "y")["Share it among the threads"]["problem"] is None
    assert "also an output" in menu(editor, "stage", "blur_y")["Inline it, and store nothing"]["problem"]
    assert set(ask(editor, drag=key("stage", "blur_x"))["value"].values()) == {None}
    assert all(ask(editor, drag=key("stage", "blur_y"))["value"].values())
    assert (
        "must be computed whole"
        in ask(editor, drop=key("stage", "blur_y"), into=key("loop", "blur_x", "y"))["error"]
    )
    assert len(editor.attempts) == 1


def test_sliding_a_size_leaves_one_directive(editor):
    choose(editor, ("loop", "blur_y", "y"), "Split it into tiles of", 2)
    for size in (3, 6, 4):
        choose(editor, ("loop", "blur_y", "y.outer"), "Tile size", size)
    assert editor.view["python"].splitlines()[1:] == [
        "s = s.split('blur_y', 'y', 2)",
        "s = s.resize('blur_y', 'y.outer', 4)",
    ]
    count = len(editor.attempts)
    assert "bands of 3" in ask(editor, preview=key("loop", "blur_y", "y.outer"), entry=0, size=3)["value"]
    assert len(editor.attempts) == count


def test_an_edit_compiles_only_the_kernel_that_it_changes(monkeypatch, tmp_path):
    monkeypatch.setenv("YNNVIZ_CACHE_DIR", str(tmp_path))
    editor = blur(9, 23).schedule(preset="plain").explore(threads=1)
    editor.wait()
    emitted, original = [], emit.emit
    monkeypatch.setattr(
        emit, "emit", lambda kernel, *rest: emitted.append(kernel.name) or original(kernel, *rest)
    )
    choose(editor, ("loop", "blur_y", "x"), "Split it into tiles of", 7)
    editor.wait()
    assert emitted == ["blur_y"]


def test_other_results_are_pointed_out():
    weights = noise(6, 1, 1, 5) * (np.arange(5) != 2)
    schedule = yv.Graph(y=yv.input("x", (1, 2, 2, 5)).conv2d(weights, name="conv")).schedule()
    editor = schedule.explore(x=np.where(np.arange(5) == 2, np.nan, noise(1, 2, 2, 5)), threads=1)
    editor.schedule = schedule.sparse_rows("conv")
    editor.wait()
    assert "DIFFER" in editor.view["verdict"] and editor.view["isWrong"]


def test_an_edit_of_automatic_loops_keeps_the_others():
    schedule = two_convolutions().schedule(preset="root").direct("first").direct("second")
    page = EditorPage(ShownSchedule(schedule.engine, is_editable=True), "second")
    unroll = next(offer for offer in page.offers(key("loop", "second", "ky")) if offer.text == "Unroll it")
    assert unroll.taken(schedule.engine).plans["second"].names == schedule.loops("second")


@pytest.mark.parametrize("seed", range(6))
def test_the_python_on_show_rebuilds_any_run_of_edits(seed):
    (graph, _), dice = random_pipeline(seed, symbolic=seed % 2), Dice(seed)
    schedule = graph.schedule(preset=dice.pick(("automatic", "plain", "root"))).engine
    for _ in range(8):
        page = EditorPage(ShownSchedule(schedule, is_editable=True), dice.pick(schedule.stages))
        parts = [group.key for group in opened_kernels(page.shown, [page.kernel]).scene().groups if group.key]
        offer = dice.pick(page.offers(dice.pick(parts)))
        if offer.problem(schedule) is None:
            schedule = offer.taken(schedule, offer.sizes[0] if offer.sizes else None)
    again = rebuilt(graph, edits_as_python(schedule))
    assert schedule.directives and again.engine.plans == schedule.plans


def test_the_film_covers_each_stage_once(editor):
    editor.schedule = editor.schedule.compute_at("blur_x", "blur_y", "y").store_root("blur_x")
    frames = ask(editor, film=True)["value"]["frames"]
    covered = sum(width * height for frame in frames for _, _, width, height, _ in frame["done"])
    whole = [
        editor._page._drawing.arrays[name](tuple(map(range, shape)), "", "")[0]
        for name, shape in (("blur_x", (10, 16)), ("blur_y", (8, 16)))
    ]
    assert covered == pytest.approx(sum(part.width * part.height for part in whole), rel=0.01)
