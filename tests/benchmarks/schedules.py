"""What fusion gains on a chain of stencils, and how soon an edited schedule answers.

Run `python -m tests.benchmarks.schedules`. The goals: fused stencils at least 1.7 times as fast as with
`fuse=False`, in under 1 MB; under 1 s from a directive to its picture and timing; about 1 s to replay
MobileNetV2's printed schedule.
"""

import os
import tempfile
import time

import numpy as np

import ynnviz as yv
from tests.schedule.pipelines import blur, noise
from ynncore.codegen import cache


def stencils():
    image = y = yv.input("x", (1, 512, 512, 16))
    for layer in range(1, 5):
        y = y.depthwise_conv2d(3, name=f"layer{layer}").relu()
    graph, x = yv.Graph(y=y + image), noise(1, 512, 512, 16)
    schedules = {preset: graph.schedule(preset=preset) for preset in ("automatic", "root", "ynnpack")}
    for threads in (1, 2):
        table = yv.compare_schedules(schedules, x=x, threads=threads)
        gain = table["root"].time.median_ns / table["automatic"].time.median_ns
        print(f"stencils on {threads}: {gain:.2f} times as fast, in {table['automatic'].peak_bytes:,} bytes")
        print(table)
    for kernel in graph.compile().engine.profile({"x": x}, 10).kernels:
        for stage in kernel.stages:
            operators = ", ".join(graph.engine.node_names[node] for node in stage.nodes)
            print(f"  {stage.time.median_ns / 1e6:6.2f} ms  {operators}")


def edits():
    graph, image = blur(512, 512), noise(514, 514)
    schedule = graph.schedule()
    schedule.draw()
    graph.compile().profile(image=image)
    times, before = [], cache.counts["compiled"]
    for height in (3, 5, 7):
        start = time.perf_counter()
        edited = schedule.split("blur_y", "y", height).vectorize("blur_y", "x")
        edited = edited.compute_at("blur_x", "blur_y", "y.outer")
        edited._repr_mimebundle_()
        graph.compile(schedule=edited).profile(image=image)
        times.append(time.perf_counter() - start)
    compiled = cache.counts["compiled"] - before
    print(
        f"\nan edit, its picture and its profile: {np.median(times):.2f} s; {compiled} compiles for 3 edits"
    )


def replay():
    graph = yv.zoo.mobilenet_v2()
    text = str(graph.schedule())
    start = time.perf_counter()
    exec(text, {"g": graph})
    print(f"replaying MobileNetV2's {text.count('s = ')} statements: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["YNNVIZ_CACHE_DIR"] = folder
        stencils()
        edits()
        replay()
