"""The manual's examples run and do what their pages say, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ynnviz as yv

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HOW_TOS = ["guides/profiling", "guides/comparing", "guides/debugging"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def examples(page):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def names_after(page):
    names = {"np": np, "yv": yv}
    exec("\n".join(examples(page)), names)
    return names


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(path):
    return re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(path))


@pytest.mark.parametrize("page", HOW_TOS)
def test_a_job_takes_at_most_ten_lines(page):
    assert len(examples(page)[0].splitlines()) <= 10


def test_the_slowest_layer_is_named_and_its_weights_shrink():
    names = names_after("guides/profiling")
    before, after = ({row["operator"]: row for row in names[name].records()} for name in ("before", "after"))
    slowest = names["before"].slowest
    assert before[slowest]["median_ns"] == max(row["median_ns"] for row in before.values())
    assert before["layer4b/conv2"]["bytes"] >> 20 == 9
    assert after["layer4b/conv2"]["bytes"] < 0.26 * before["layer4b/conv2"]["bytes"]
    findings = names["before"].findings()
    assert len(repr(findings).splitlines()) == max(len(findings), 1)


def test_the_wrong_calibration_is_found():
    names = names_after("guides/comparing")
    assert (names["result"].culprit, names["result"].diagnosis.cause) == ("image", "clipped range")
    assert yv.compare(names["g"], names["g"].quantize(names["samples"]), names["samples"]).culprit is None


def test_the_dilated_convolution_is_saved():
    why = names_after("guides/debugging")["why"]
    assert why.value == np.arange(49).reshape(7, 7)[1::2, 1::2].sum()
    assert [list(axis) for axis in why.receptive_field["x"][1:3]] == [[1, 3, 5]] * 2
    with Image.open("dilated.png") as figure:
        assert np.asarray(figure.convert("L")).std() > 5


@pytest.mark.parametrize(
    "page",
    [
        "reference/builder",
        "reference/debugger",
        "reference/explorer",
        "reference/profiles",
        "reference/directives",
        "reference/views",
    ],
)
def test_the_examples_run(page):
    assert "g" in names_after(page)


def test_the_walkthrough_shows_what_its_code_gives():
    page = str(ROOT / "docs/internals/walkthrough.md")
    result = doctest.testfile(page, module_relative=False, globs={"np": np, "yv": yv}, encoding="utf-8")
    assert result.attempted and not result.failed


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_links_lead_to_files_and_headings(path):
    for target, anchor in links(path):
        file = path.parent / target if target else path
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {ROOT / target for target, _ in links(PAGES[0])} == set()


def test_the_architecture_page_names_real_files():
    paths = re.findall(
        r"`((?:core|ynnviz|tests|docs)/[\w/.]*)`", prose(ROOT / "docs/internals/architecture.md")
    )
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
