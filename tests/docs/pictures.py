"""Makes the manual's pictures from its own examples: `python -m tests.docs.pictures [PAGE...]`.

A page that shows `images/NAME.png` has an example that saves `NAME.png`, or `NAME.html` for a screenshot.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.docs import pages

COLOURS = 128
"""A palette makes a file a third of the size, and the drawings have few colours."""


def screenshot(html):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1280, "height": 860})
        tab.goto(html.resolve().as_uri(), wait_until="networkidle")
        tab.screenshot(path=html.with_suffix(".png"))


def make_pictures(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pages.run(page)
        if not pages.blocks(page):  # Its first example needs a download.
            exec(pages.blocks(page, "py")[0], {})
        for file in pages.pictures(page):
            if (html := Path(file.name).with_suffix(".html")).exists():
                screenshot(html)
            with Image.open(file.name) as picture:
                small = picture.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
            small.save(file, optimize=True)
            print(f"{file.relative_to(pages.ROOT)}: {file.stat().st_size // 1024} KiB")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or pages.PAGES:
        if pages.pictures(page):
            make_pictures(page)
