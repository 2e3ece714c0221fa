"""Whether planted slow layers come first in `findings()`, and how quick the explorer is on large models.

python -m tests.benchmarks.explorer                                  # the planted layers
python -m tests.benchmarks.explorer MODEL.onnx[:NAME=N,NAME=N]...    # each model, at those sizes
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

from tests.performance.planted import PLANTED
from tests.views.browsers import Lab, chromium, watched_page

PROFILING = """
import ynnviz as yv
from ynncore.performance.feeds import made_up_feeds
graph = yv.load({path!r})
profile = graph.compile().profile(made_up_feeds(graph.engine, {sizes}))
print(profile)
"""
BOXES = ".yv-stage :is(.yv-node, .yv-run)"
SELECT = """async (part) => {
  const start = performance.now();
  part.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def planted():
    for plant in PLANTED:
        runtime, feeds, cause = plant()
        found = runtime.profile(feeds).findings()
        is_right = bool(found) and found[0].kind == cause and "slow" in found[0].operators
        print(
            f"{'right' if is_right else 'WRONG'}  {plant.__name__}: {found[0] if found else found}",
            flush=True,
        )


def timed(action):
    start = perf_counter()
    action()
    return perf_counter() - start


def slowest_selection(root):
    """In ms, from a click to the next frame, over parts, boxes and rows."""
    kinds = (".yv-icicle button", BOXES, ".yv-pane tbody tr")
    return max(each.evaluate(SELECT) for kind in kinds for each in root.locator(kind).all()[:4])


def first_screen(root):
    for part in (".yv-icicle button", BOXES):
        root.locator(part).first.wait_for(state="attached")


def explored(argument, lab, page):
    path, _, given = argument.partition(":")
    sizes = {name: int(size) for name, size in (pair.split("=") for pair in given.split(",") if pair)}
    profiling = PROFILING.format(path=str(Path(path).resolve()), sizes=sizes)
    lab.write("model.ipynb", profiling, "profile", "profile.explore()", "profile.save('page.html')")
    lab.open(page, "model.ipynb")
    print(Path(path).name, *lab.last_text(page, 0).splitlines()[:5], sep="\n")
    static = timed(lambda: lab.run_cell(page, 1).locator("svg").first.wait_for())
    live = timed(lambda: first_screen(lab.run_cell(page, 2)))
    selection = slowest_selection(page.locator(".yv-explorer"))
    print(f"  JupyterLab: picture {static:.2f} s, explorer {live:.2f} s, selection {selection:.0f} ms")

    written, file = timed(lambda: lab.run_cell(page, 3)), lab.folder / "page.html"
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    opened = timed(lambda: (page.goto(file.as_uri()), first_screen(page)))
    print(
        f"  offline page: {file.stat().st_size / 1e6:.2f} MB, written in {written:.1f} s, "
        f"first screen {opened:.2f} s, selection {slowest_selection(page):.0f} ms",
        flush=True,
    )


if __name__ == "__main__":
    if not sys.argv[1:]:
        planted()
    for each in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab, chromium() as browser:
            explored(each, lab, watched_page(browser)[0])
