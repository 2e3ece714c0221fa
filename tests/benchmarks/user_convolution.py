"""A convolution written with `yv.compute` against the built-in one, with Winograd off in both.

    python -m tests.benchmarks.user_convolution [THREADS]

Each figure is the built-in one's time over the user's, so 100% is the same speed. The exit status is 1 if
the results differ.
"""

import sys

import numpy as np

import ynnviz as yv
from tests.api.expr.user_convolution import convolve
from tests.benchmarks.engines import time_in_turns

LAYERS = [(56, 64, 3), (28, 128, 3), (14, 256, 3), (32, 16, 5)]  # size, channels, window


def started(y, data, threads):
    graph = yv.Graph(y=y)
    schedule = graph.schedule()
    for algorithm in schedule.engine.algorithms:
        if type(algorithm).__name__ == "Winograd":
            schedule = schedule.direct(algorithm.stage)
    runtime = graph.compile(threads=threads, schedule=schedule)
    result = runtime.setup({"x": data})["y"]
    runtime.invoke()
    return runtime.invoke, result


def main(threads):
    random, agree = np.random.default_rng(0), True
    for size, channels, window in LAYERS:
        data = random.standard_normal((1, size, size, channels), np.float32)
        weights = random.standard_normal((channels, window, window, channels), np.float32) / channels
        x, w = yv.input("x", data.shape), yv.constant(weights)
        versions = {
            "built-in": x.conv2d(weights, padding="same"),
            "padded first": convolve(x, w, inline_padding=False),
            "padded in the sum": convolve(x, w, inline_padding=True),
        }
        runs = {name: started(y, data, threads) for name, y in versions.items()}
        agree &= all(np.allclose(result, runs["built-in"][1], atol=1e-4) for _, result in runs.values())
        seconds = time_in_turns({name: invoke for name, (invoke, _) in runs.items()})
        own = seconds.pop("built-in")
        speeds = ", ".join(f"{name} {own / time:.0%}" for name, time in seconds.items())
        print(
            f"{size}×{size}×{channels}, {window}×{window}: built-in {own * 1e3:.2f} ms, {speeds}", flush=True
        )
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1))
