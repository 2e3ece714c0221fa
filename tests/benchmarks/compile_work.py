"""How the work of a compile grows with a graph's width: seconds, Python calls and compiled kernels.

python -m tests.benchmarks.compile_work
"""

import cProfile
import multiprocessing
import os
import pstats
import tempfile
import time

import numpy as np

import ynnviz as yv
from ynncore.codegen import cache


def dense_branches(count):
    x, random = yv.input("x", (4, 16)), np.random.default_rng(0)
    parts = [x.dense(random.standard_normal((8, 16), np.float32), name=f"d{i}").relu() for i in range(count)]
    return yv.Graph(y=yv.concatenate(parts, 1)), None


def scaled_outputs(count):
    x = yv.input("x", (4, 16))
    return yv.Graph({f"y{i}": (x * (i + 2.0)).tanh() for i in range(count)}), None


def symbolic_inputs(count):
    parts = [yv.input(f"x{i}", (f"N{i}", 8)).relu() for i in range(count)]
    return yv.Graph(y=yv.concatenate(parts, 0)), {f"N{i}": 20 for i in range(count)}


def measure(make, count, counts_calls):
    """In a process and a cache folder of its own, once the driver is built."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["YNNVIZ_CACHE_DIR"] = folder
        yv.Graph(y=yv.input("x", (3,)).exp()).compile().run(x=np.ones(3, np.float32))
        graph, sizes = make(count)
        cache.counts.clear()
        if counts_calls:
            profile = cProfile.Profile()
            profile.runcall(graph.compile, sizes=sizes)
            return f"{pstats.Stats(profile).total_calls:,} calls, {cache.counts['compiled']} kernels compiled"
        start = time.perf_counter()
        graph.compile(sizes=sizes)
        return f"{time.perf_counter() - start:.2f} s"


def main():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for make, few in ((dense_branches, 30), (scaled_outputs, 30), (symbolic_inputs, 10)):
            for count in (few, 10 * few):
                figures = (pool.apply(measure, (make, count, calls)) for calls in (False, True))
                print(f"{make.__name__}, {count}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
