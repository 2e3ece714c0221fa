"""The manual's pages, and the examples, links and pictures in them."""

import re
from pathlib import Path

import numpy as np

import ynnviz as yv

ROOT = Path(__file__).parents[2]
README, DOCS = ROOT / "README.md", ROOT / "docs"
GUIDES = sorted((DOCS / "guides").glob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language="python"):
    """The page's code blocks in that language. One marked `py` needs a download or a file, and is not run."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run(page):
    """Runs the page's examples in order, in the present folder, and gives the names that they define."""
    names = {"__name__": "__main__", "np": np, "yv": yv}
    for block in blocks(page):
        exec(block, names)
    return names


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(page):
    """(file, heading) for each link or picture that stays in the project. The heading may be empty."""
    found = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(page))
    return [((page.parent / target).resolve() if target else page, heading) for target, heading in found]


def pictures(page):
    return [file for file, _ in links(page) if file.suffix == ".png"]
