import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.views.drawings import MARKUP_NAMES, chain, made_up_profile
from ynnviz.views.profile import draw_profile

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()


def test_the_offline_page_selects_across_views_and_zooms(page, tmp_path):
    path, errors, requests = tmp_path / "p.html", [], []
    draw_profile(made_up_profile(chain(MARKUP_NAMES))).save(path)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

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
    assert errors == []
    assert requests == [path.as_uri()]
