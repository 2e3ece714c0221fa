"""How quickly graphs are drawn, and how quickly the explorer appears and responds.

Run: python -m tests.benchmarks.explorer. YNNVIZ_TEST_MODELS names the folder of published models.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

import ynnviz as yv
from tests.views.browsers import Lab, chromium, watched_page
from ynnviz.cli import main as command

BIG = """
import ynnviz as yv

y = yv.input("x", ("N", 16))
for block in range(1000):
    name = f"stage{block // 50}/block{block}" if SCOPED else None
    inner = y.dense(16, name=name and f"{name}/a").relu().dense(16, name=name and f"{name}/b")
    y = (inner + y).tanh()
g = yv.Graph(y=y)
assert len(g.engine.nodes) == 5000
"""
UNTIL_PAINTED = """async ([selector, value]) => {
  const [element, start] = [document.querySelector(selector), performance.now()];
  if (value) element.value = value;
  element.dispatchEvent(new Event(value ? "change" : "click", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def drawings(folder):
    models = Path(os.environ["YNNVIZ_TEST_MODELS"])
    paths = sorted(path for suffix in ("onnx", "tflite") for path in models.rglob(f"*.{suffix}"))
    print("load and save as SVG (limit 3 s)")
    for path in [*paths, Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))]:
        start = time.perf_counter()
        yv.load(path).save(folder / "graph.svg")
        print(f"  {time.perf_counter() - start:5.2f} s  {path.name if path in paths else 'MiniLM'}")


def responses(page):
    rows = [[f"tbody tr:nth-child({row})", None] for row in range(1, 8)]
    colours = [["[aria-label=colour]", name] for name in ("FLOPs", "bytes", "operator type") * 2]
    for label, actions in (("selecting", rows), ("recolouring", colours)):
        times = [page.evaluate(UNTIL_PAINTED, action) for action in actions]
        print(
            f"  {label}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms (limit 100 ms)"
        )


def explorers(folder, browser):
    command(["report", "mobilenet_v2", "-o", str(folder / "page.html")])
    print(f"MobileNetV2's offline file: {(folder / 'page.html').stat().st_size / 1e6:.2f} MB (limit 3 MB)")
    page, _ = watched_page(browser)
    page.goto((folder / "page.html").as_uri())
    responses(page)
    with Lab(folder) as lab:
        for scoped in (True, False):
            lab.write(f"{scoped}.ipynb", f"SCOPED = {scoped}{BIG}", "g.explore()")
            page, _ = watched_page(browser)
            lab.open(page, f"{scoped}.ipynb")
            lab.run_cell(page, 0)
            start = time.perf_counter()
            lab.run_cell(page, 1).locator(".yv-stage .yv-run").first.wait_for()
            seconds = time.perf_counter() - start
            print(f"5,000 {'scoped' if scoped else 'unnamed'} nodes appear in {seconds:.2f} s (limit 3 s)")
            responses(page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as launched:
        drawings(Path(scratch))
        explorers(Path(scratch), launched)
