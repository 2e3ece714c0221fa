"""The schedule editor in a real JupyterLab."""

import shutil

from playwright.sync_api import expect

from tests.schedule.pipelines import blur, textbook_schedules
from tests.schedule.random_schedules import loop_ir
from tests.views.browsers import watched_page

OPENING = """
import sys
sys.path.insert(0, {root!r})
from tests.schedule.pipelines import blur, noise
from ynncore.tuning import machine
machine.measure = lambda threads: machine.Limits(100e9, 10e9)
editor = blur(64, 64).schedule(preset="plain").explore(image=noise(66, 66), threads=1)
editor
"""
SLIDE = "Slide: keep its buffer outside every loop"


def open_editor(lab, page, request, name):
    lab.write(name, OPENING.format(root=str(request.config.rootpath)), "editor.schedule.directives")
    lab.open(page, name)
    editor = lab.run_cell(page, 0).locator(".yv-editor")
    expect(editor).to_have_attribute("aria-busy", "false")
    return editor


def assert_slides(editor):
    expect(editor.locator(".yv-buffer", has_text="ring of")).to_contain_text("3\u00a0rows")
    expect(editor.get_by_role("status")).to_contain_text("The results are the same.")
    scope = {"g": blur(64, 64)}
    exec(editor.get_by_label("Python").inner_text(), scope)
    assert loop_ir(scope["s"]) == loop_ir(textbook_schedules(scope["g"])["sliding"])


def corner(part):
    box = part.bounding_box()
    return box["x"] + 20, box["y"] + 8


def test_the_mouse_alone_makes_the_blur_slide_and_a_still_is_saved(browser, page, lab, request):
    editor = open_editor(lab, page, request, "mouse.ipynb")
    expect(page.locator(".yv-schedule:visible")).to_have_count(1)
    rows = editor.get_by_label("serial loop 'y' of blur_y")
    page.mouse.move(*corner(editor.get_by_label("stage blur_x")))
    page.mouse.down()
    page.mouse.move(*corner(rows), steps=4)
    expect(rows).to_have_class("yv-loop yv-accepts yv-over")
    page.mouse.up()
    expect(editor.get_by_role("status")).to_contain_text("the start")
    editor.get_by_label("buffer: tile of").click()
    editor.get_by_role("menuitem", name=SLIDE).click()
    assert_slides(editor)

    editor.get_by_role("button", name="Play").click()
    expect(editor.locator(".yv-opened .yv-playing rect").first).to_be_attached()
    page.mouse.click(*corner(editor.get_by_label("serial loop 'x' of blur_y")))
    expect(editor.get_by_role("menuitem", name="Share it")).to_be_disabled()
    editor.get_by_role("slider", name="Split it").fill("2")
    expect(editor.get_by_label("Python")).to_contain_text("split('blur_y', 'x', 4)")
    editor.get_by_role("button", name="Undo").click()
    expect(editor.get_by_label("Python")).not_to_contain_text("split")
    expect(lab.run_cell(page, 1)).to_have_text("(compute_at('blur_x', 'blur_y', 'y'), store_root('blur_x'))")

    lab.do(page, "docmanager:save")
    shutil.copy(lab.folder / "mouse.ipynb", lab.folder / "saved.ipynb")
    later, _ = watched_page(browser)  # Jupyter itself logs an error for a widget whose kernel is gone.
    lab.open_without_kernel(later, "saved.ipynb")
    expect(later.locator(".yv-schedule:visible")).to_contain_text("ring of")
    later.context.close()


def test_the_keys_alone_make_the_blur_slide_and_stay_in_the_editor(page, lab, request):
    editor = open_editor(lab, page, request, "keys.ipynb")

    def press_until(key, target):
        expect(target).to_be_visible()
        for _ in range(30):
            if target.evaluate("part => part === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press(key)
        raise AssertionError(f"{key} never reaches {target}")

    page.keyboard.press("Escape")
    press_until("Tab", editor.get_by_label("Kernel 1"))
    press_until("ArrowRight", editor.get_by_label("stage blur_x"))
    press_until("ArrowDown", editor.get_by_role("menuitem", name="Compute it in loop y of blur_y"))
    expect(editor.get_by_role("status")).to_contain_text("the start")
    expect(editor.get_by_label("stage blur_x")).to_be_focused()
    page.keyboard.press("Enter")
    press_until("ArrowDown", editor.get_by_role("menuitem", name=SLIDE))
    assert_slides(editor)

    for key in ("x", "a", "0", "0", "ArrowDown", "ArrowUp", "Control+z"):
        page.keyboard.press(key)
    expect(editor.get_by_label("Python")).not_to_contain_text("store_root")
    expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(2)
    expect(page.locator(".jp-Dialog")).to_have_count(0)
