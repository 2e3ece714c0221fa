"""Whether planted slow layers come first in `findings()`, and how quick the explorer is on large models.

python -m tests.benchmarks.explorer [MODEL.onnx[:NAME=N,NAME=N]]...
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import ynnviz as yv
from tests.performance.planted import PLANTED
from tests.views.browsers import chromium, watched_page
from ynncore.performance.feeds import made_up_feeds

SELECT = """async (part) => {
  const start = performance.now();
  part.click();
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


def explored(argument, folder):
    path, _, given = argument.partition(":")
    sizes = {name: int(size) for name, size in (pair.split("=") for pair in given.split(",") if pair)}
    graph, file = yv.load(path), folder / "page.html"
    profile = graph.compile().profile(made_up_feeds(graph.engine, sizes))
    print(path, *str(profile).splitlines()[:5], sep="\n")
    print(f"  static picture {timed(profile._repr_mimebundle_):.2f} s")
    print(f"  widget and its still {timed(lambda: profile.explore().still()):.2f} s")
    print(f"  page written in {timed(lambda: profile.save(file)):.1f} s, {file.stat().st_size / 1e6:.2f} MB")
    with chromium() as browser:
        page, _ = watched_page(browser)
        parts = page.locator(".yv-icicle button")
        print(f"  first screen {timed(lambda: (page.goto(file.as_uri()), parts.first.wait_for())):.2f} s")
        print(f"  slowest selection {max(part.evaluate(SELECT) for part in parts.all()[:12]):.0f} ms")


if __name__ == "__main__":
    if not sys.argv[1:]:
        planted()
    with tempfile.TemporaryDirectory() as scratch:
        for each in sys.argv[1:]:
            explored(each, Path(scratch))
