"""How each public call, widget and command grows with the model.

`python -m tests.benchmarks.scaling` times each on a network and on one ten times deeper. `--counts` counts
function calls with cProfile instead, which a busy machine does not disturb. Words select jobs by name.
A first pass over a network of the same blocks fills the caches, so neither size pays for imports or LLVM.
The goal is a ratio of about 10 or less. `tune` is left out, because it takes the time that it is given.
"""

import argparse
import contextlib
import cProfile
import io
import pickle
import tempfile
import time
from functools import cached_property
from pathlib import Path

import numpy as np

import ynnviz as yv
from ynnviz.cli import main as command

FACTOR = 10


def network(blocks):
    x = yv.input("x", ("N", 12, 12, 3)).conv2d(16, 3, name="stem")
    for block in range(blocks):
        y = (
            x.conv2d(32, 1, name=f"b{block}/expand", seed=blocks)
            .relu()
            .depthwise_conv2d(3, name=f"b{block}/filter", seed=blocks)
        )
        x = x + y.conv2d(16, 1, name=f"b{block}/project", seed=blocks)
    return yv.Graph(y=x.mean((1, 2)).dense(10, name="head"))


class Model:
    """What the jobs start from. Each part is made outside the measurement."""

    def __init__(self, blocks, folder):
        self.blocks, self.folder = blocks, Path(folder)
        self.feeds = {"x": np.random.default_rng(0).random((1, 12, 12, 3), np.float32)}

    @property
    def graph(self):
        """A new one each time, so that no job profits from what another cached."""
        return network(self.blocks)

    @property
    def schedule(self):
        return self.graph.schedule()

    @property
    def history(self):
        return self.graph.optimize()

    @property
    def profile(self):
        return self.runtime.profile(self.feeds, runs=5)

    @property
    def explorer(self):
        return self.profile.explore()

    @cached_property
    def runtime(self):
        runtime = self.graph.compile(threads=1)
        runtime.setup(self.feeds)
        return runtime

    @cached_property
    def int8(self):
        return self.graph.quantize([self.feeds])

    @cached_property
    def broken(self):
        return self.graph.quantize([{"x": self.feeds["x"] / 8}])

    @cached_property
    def files(self):
        paths = [str(self.folder / name) for name in ("float.onnx", "int8.onnx", "x.npy")]
        self.graph.save(paths[0])
        self.int8.save(paths[1])
        np.save(paths[2], self.feeds["x"])
        return paths


def shown(result):
    return result._repr_mimebundle_()


def quietly(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        return command(list(map(str, words)))


# name: (the parts of the model that it needs, the job on the model and those parts)
JOBS = {
    "build": ("", lambda m: network(m.blocks)),
    "load": ("files", lambda m, files: yv.load(files[0])),
    "Graph shown": ("graph", lambda m, g: shown(g)),
    "Graph.save png": ("graph", lambda m, g: g.save(m.folder / "g.png")),
    "Graph.save onnx": ("graph", lambda m, g: g.save(m.folder / "g.onnx")),
    "Graph pickle": ("graph", lambda m, g: pickle.loads(pickle.dumps(g))),
    "Graph.evaluate": ("graph", lambda m, g: g.evaluate(m.feeds)),
    "Graph.compile": ("graph", lambda m, g: g.compile(threads=1)),
    "Graph.compile unfused": ("graph", lambda m, g: g.compile(threads=1, fuse=False)),
    "Graph.schedule": ("graph", lambda m, g: g.schedule()),
    "Graph.schedule ynnpack": ("graph", lambda m, g: g.schedule(preset="ynnpack")),
    "Graph.optimize": ("graph", lambda m, g: g.optimize()),
    "Graph.why_not": ("graph", lambda m, g: g.why_not("stem")),
    "Graph.to_fp16": ("graph", lambda m, g: g.to_fp16()),
    "Graph.quantize": ("graph", lambda m, g: g.quantize([m.feeds])),
    "Graph.quantize dynamic": ("graph", lambda m, g: g.quantize(mode="dynamic")),
    "Graph.quantize int4": ("graph", lambda m, g: g.quantize(mode="int4")),
    "Graph.prune": ("graph", lambda m, g: g.prune(0.9)),
    "Graph.sparsity": ("graph", lambda m, g: shown(g.sparsity())),
    "Graph.function": ("graph", lambda m, g: yv.Graph(z=g.function()(g.inputs["x"])).inlined()),
    "Graph.fetch": ("graph", lambda m, g: g.fetch("head")),
    "Graph.difference": ("graph int8", lambda m, g, q: shown(q.difference(g))),
    "Graph.inspect": ("graph", lambda m, g: shown(g.inspect(m.feeds))),
    "Graph.explain": ("graph", lambda m, g: shown(g.explain("y", (0, 0), m.feeds))),
    "Graph.step": ("graph", lambda m, g: g.step(m.feeds).finish()),
    "Graph.keep_in_float": ("graph", lambda m, g: g.keep_in_float([m.feeds], 1e-3, timed=False)),
    "compare": ("graph int8", lambda m, g, q: shown(yv.compare(g, q, [m.feeds]))),
    "compare, diagnosis": ("graph broken", lambda m, g, q: yv.compare(g, q, [m.feeds]).diagnosis),
    "detect_conventions": ("int8", lambda m, q: yv.detect_conventions(q, m.feeds, np.zeros((1, 10)))),
    "Registry.apply": ("graph", lambda m, g: yv.Registry().apply(g)),
    "History shown": ("history", lambda m, h: shown(h)),
    "Runtime.run": ("runtime", lambda m, rt: rt.run(m.feeds)),
    "Runtime.setup": ("runtime", lambda m, rt: rt.setup(m.feeds)),
    "Runtime.invoke": ("runtime", lambda m, rt: rt.invoke()),
    "Runtime.reshape": ("runtime", lambda m, rt: rt.reshape(x=(3, 12, 12, 3))),
    "Runtime.memory": ("runtime", lambda m, rt: shown(rt.memory)),
    "Runtime.profile": ("runtime", lambda m, rt: rt.profile(m.feeds, runs=5)),
    "Profile shown": ("profile", lambda m, p: shown(p)),
    "Profile.records": ("profile", lambda m, p: p.records()),
    "Profile.findings": ("profile", lambda m, p: p.findings()),
    "Profile.difference": ("profile profile", lambda m, p, other: p.difference(other)),
    "Profile.chart roofline": ("profile", lambda m, p: p.chart("roofline")),
    "Profile.save json": ("profile", lambda m, p: p.save(m.folder / "p.json")),
    "Profile.save html": ("profile", lambda m, p: p.save(m.folder / "p.html")),
    "Schedule shown": ("schedule", lambda m, s: shown(s)),
    "Schedule.difference": ("schedule", lambda m, s: shown(s.difference(s.reset("head")))),
    "Schedule.python": ("schedule", lambda m, s: s.python()),
    "Schedule.reset": ("schedule", lambda m, s: s.reset("head")),
    "Schedule.inline": ("schedule", lambda m, s: s.inline("b0/filter")),
    "Schedule.counts": ("schedule", lambda m, s: s.counts()),
    "Schedule.lowering": ("schedule", lambda m, s: shown(s.lowering("head"))),
    "Schedule.animate": ("schedule", lambda m, s: shown(s.animate())),
    "compare_schedules": ("schedule", lambda m, s: yv.compare_schedules([s, s.reset("head")], m.feeds, 1)),
    "device.bind": ("schedule", lambda m, s: repr(yv.device.bind(s))),
    "widget Graph.explore": ("graph", lambda m, g: g.explore()),
    "widget Profile.explore": ("profile", lambda m, p: p.explore()),
    "widget Explorer.selection": ("explorer", lambda m, e: setattr(e, "selection", "head")),
    "widget Explorer.sizes": ("explorer", lambda m, e: setattr(e, "sizes", {"N": 5})),
    "widget Explorer.form": ("explorer", lambda m, e: setattr(e, "form", "optimized")),
    "widget Explorer.measure": ("explorer", lambda m, e: e.measure()),
    "widget History.explore": ("history", lambda m, h: h.explore()),
    "widget Inspection.explore": ("graph", lambda m, g: g.inspect(m.feeds).explore()),
    "widget Schedule.explore": ("schedule", lambda m, s: s.explore(m.feeds, threads=1).wait()),
    "widget Lowering.explore": ("schedule", lambda m, s: s.lowering("head").explore()),
    "ynnviz report": (
        "files",
        lambda m, f: quietly("report", f[0], "--threads=1", "-o", m.folder / "r.html"),
    ),
    "ynnviz compare": (
        "files",
        lambda m, f: quietly("compare", *f[:2], "-s", f[2], "-o", m.folder / "c.html"),
    ),
}


def cost(model, name, counts):
    needs, job = JOBS[name]
    parts = [getattr(model, need) for need in needs.split()]
    if counts:
        with cProfile.Profile() as profiler:
            job(model, *parts)
        return sum(entry.callcount for entry in profiler.getstats())
    start = time.perf_counter()
    job(model, *parts)
    return (time.perf_counter() - start) * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--counts", action="store_true")
    parser.add_argument("--blocks", type=int, default=4, help="of the small network, five operators each")
    options = parser.parse_args()
    names = [name for name in JOBS if not options.words or any(word in name for word in options.words)]
    ratios = {}
    with contextlib.ExitStack() as stack:
        first, small, large = (
            Model(blocks, stack.enter_context(tempfile.TemporaryDirectory()))
            for blocks in (options.blocks - 1, options.blocks, FACTOR * options.blocks)
        )
        print(f"{'calls' if options.counts else 'milliseconds':28}{'small':>14}{'large':>14}{'ratio':>8}")
        for name in names:
            cost(first, name, False)
            low, high = (cost(model, name, options.counts) for model in (small, large))
            ratios[name], digits = high / low, 0 if options.counts else 2
            print(f"{name:28}{low:14,.{digits}f}{high:14,.{digits}f}{ratios[name]:8.1f}", flush=True)
    worst = max(ratios, key=ratios.get)
    print(f"The worst is {worst}, at {ratios[worst]:.1f} for {FACTOR} times the operators.")


if __name__ == "__main__":
    main()
