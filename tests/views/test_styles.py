"""Every view's styles are on the notebook's one page, so none may reach another view."""

import re
from pathlib import Path

import pytest

import ynnviz.views

SHARED = ("views.css", "page.css")
SHEETS_FOLDER = Path(ynnviz.views.__file__).parent / "assets"
SHEETS = sorted(path for path in SHEETS_FOLDER.rglob("*.css") if path.name not in SHARED)


def selectors(path):
    text = re.sub(r"/\*.*?\*/|@[^{]*\{", "", path.read_text(encoding="utf-8"), flags=re.S)
    lists = re.findall(r"([^{}]+)\{", text)
    return [selector.strip() for each in lists for selector in re.split(r",(?![^(]*\))", each)]


def root_of(selector):
    """The first class of ours that it needs, apart from the one that all views have."""
    found = re.match(r"(?:\.ynnviz ?)?\.(yv-[\w-]+)", selector)
    return found and found[1]


@pytest.mark.parametrize("sheet", SHEETS, ids=lambda path: path.name)
def test_a_sheet_keeps_under_classes_that_no_other_names(sheet):
    roots = set(map(root_of, selectors(sheet)))
    assert None not in roots
    for other in SHEETS:
        is_of_same_view = other == sheet or other.parent == sheet.parent != SHEETS_FOLDER
        named = set(re.findall(r"\.(yv-[\w-]+)", other.read_text(encoding="utf-8")))
        assert is_of_same_view or roots.isdisjoint(named), other.name


def test_the_shared_sheet_reaches_nothing_outside_the_views():
    assert all(selector.startswith(".ynnviz") for selector in selectors(SHEETS_FOLDER / "views.css"))
