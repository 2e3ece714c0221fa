"""The manual's examples run and do what their pages say, and its links lead somewhere."""

import doctest
import functools
import operator
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ynnviz as yv
from tests.docs import pages
from tests.docs.pages import DOCS, GUIDES, PAGES, README, ROOT

CLAIMS = {}
"""For a page, a check of what its text says about the results of its examples."""


def claims(page):
    return functools.partial(CLAIMS.setdefault, page)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results_of(page):
    if any("import torch" in block for block in pages.blocks(page)):
        pytest.importorskip("torch")
    return pages.run(page)


@claims(README)
def _(net, g, x, **_):
    expected = net(x).detach().numpy()
    np.testing.assert_allclose(g.evaluate(src=x)["output"], expected, atol=1e-4)


@claims(DOCS / "guides/pytorch.md")
def _(scores, result, **_):
    assert scores.shape == (5, 10)
    assert result.error < 1e-5 and result.culprit is None


@claims(DOCS / "guides/running.md")
def _(g, frame, outputs, probs, **_):
    assert probs.shape == (8, 10)
    np.testing.assert_allclose(outputs["probs"], g.evaluate(image=frame)["probs"], atol=1e-5)


@claims(DOCS / "guides/building.md")
def _(plain, fast, history, grey, **_):
    np.testing.assert_allclose(fast, plain, atol=1e-5)
    np.testing.assert_allclose(grey.numpy(x=np.ones((1, 32, 32, 3))), np.ones((1, 30, 30, 1)), atol=1e-5)
    assert history.fates["multiply"] == "merged"


@claims(DOCS / "guides/quantizing.md")
def _(g, shrunk, error, found, agreed, **_):
    assert 3.6 < shrunk < 4
    assert found.error <= found.budget < error and found.bytes < g.precision().bytes / 3
    assert agreed.error <= 0.01


@claims(DOCS / "guides/profiling.md")
def _(before, after, **_):
    old, new = ({row["operator"]: row for row in profile.records()} for profile in (before, after))
    assert old[before.slowest]["median_ns"] == max(row["median_ns"] for row in old.values())
    assert old["layer4b/conv2"]["bytes"] >> 20 == 9
    assert new["layer4b/conv2"]["bytes"] < 0.26 * old["layer4b/conv2"]["bytes"]


@claims(DOCS / "guides/comparing.md")
def _(stale, result, mended, **_):
    assert stale.culprit == "3"
    assert (result.culprit, result.diagnosis.cause) == ("image", "clipped range")
    assert mended.before == pytest.approx(0.77, abs=0.01) and mended.after < 0.01


@claims(DOCS / "guides/debugging.md")
def _(tensors, finite, why, **_):
    assert tensors.first_nan == "log" and finite
    assert why.value == np.arange(49).reshape(7, 7)[1::2, 1::2].sum()


@claims(DOCS / "guides/schedules.md")
def _(blurred, sliding, editor, **_):
    editor.wait()
    np.testing.assert_allclose(blurred, 1, atol=1e-6)
    assert re.search(r"ring of 3\srows", sliding.draw().svg)


@claims(DOCS / "guides/operators.md")
def _(feeds, nearest, medians, **_):
    distances = ((feeds["points"][:, None] - feeds["centres"]) ** 2).sum(2)
    np.testing.assert_array_equal(nearest, distances.argmin(1))
    np.testing.assert_allclose(medians, np.median(2 * np.tanh(feeds["points"]), 1), 1e-5)


@claims(DOCS / "guides/threads.md")
def _(racy, mended, **_):
    assert {hazard.kind for hazard in racy.faults} >= {"race"}
    assert mended["y"].tolist() == list(range(8))[::-1] and not mended.hazards


@pytest.mark.parametrize("page", [README, *GUIDES], ids=operator.attrgetter("stem"))
def test_a_guide_does_what_it_says_and_makes_its_pictures(page):
    names = results_of(page)
    if page in CLAIMS:
        CLAIMS[page](**names)
    assert pages.pictures(page)
    if not pages.blocks(page):  # All its examples need a download, and a lesson makes the same calls.
        return
    for file in pages.pictures(page):
        if not Path(file.name).with_suffix(".html").exists():
            with Image.open(file.name) as picture:
                assert np.asarray(picture.convert("L")).std() > 5


@pytest.mark.parametrize(
    "page",
    [
        "builder",
        "debugger",
        "decoder",
        "explorer",
        "integer-arithmetic",
        "profiles",
        "schedule-pictures",
        "views",
    ],
)
def test_a_reference_s_examples_run(page):
    assert results_of(DOCS / f"reference/{page}.md").keys() > {"__name__", "__builtins__", "np", "yv"}


def test_the_directives_examples_go_on_from_the_guide():
    blur, *_ = pages.blocks(DOCS / "guides/schedules.md")
    names = {}
    exec("\n".join([blur, "s = g.schedule()", *pages.blocks(DOCS / "reference/directives.md")]), names)
    assert names["tuned"].trials


def test_the_walkthrough_shows_what_its_code_gives():
    page = str(DOCS / "internals/walkthrough.md")
    result = doctest.testfile(page, module_relative=False, globs={"np": np, "yv": yv}, encoding="utf-8")
    assert result.attempted and not result.failed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", pages.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = [
        f"{page.name}: {file.name}#{heading}"
        for page in PAGES
        for file, heading in pages.links(page)
        if not file.exists() or (heading and heading not in anchors(file))
    ]
    assert broken == []


def test_every_page_lesson_and_picture_is_reached():
    def linked(page):
        return {file for file, _ in pages.links(page)}

    assert set(DOCS.glob("*/*.md")) - linked(DOCS / "README.md") == set()
    assert {*GUIDES, *ROOT.glob("notebooks/*.ipynb")} - linked(README) == set()
    assert set(DOCS.glob("images/*")) == {file for page in PAGES for file in pages.pictures(page)}


def test_the_pages_name_real_files():
    text = "".join(map(pages.prose, PAGES))
    paths = re.findall(r"`(?:pytest |python )?((?:core|ynnviz|tests|docs)/[\w/.-]*)`", text)
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_ci_runs_the_readme_s_test_command():
    (command,) = (block.strip() for block in pages.blocks(README, "sh") if "pytest" in block)
    assert command in (ROOT / ".ci/run").read_text()
