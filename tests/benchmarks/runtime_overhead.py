"""What the runtime costs around its kernels: calls, reshapes and barriers.

python -m tests.benchmarks.runtime_overhead
"""

import itertools
import timeit

import numpy as np

import ynnviz as yv
from ynncore.runtime import launch_plan


def microseconds(call, count):
    return min(timeit.repeat(call, number=count, repeat=5)) / count * 1e6


def calls():
    runtime, x = yv.Graph(y=yv.input("x", ("N", 4)) + 1).compile(), np.ones((1, 4), np.float32)
    runtime.setup(x=x)
    yield "invoke on four numbers", microseconds(runtime.invoke, 20_000)
    yield "run on four numbers", microseconds(lambda: runtime.run(x=x), 20_000)
    inputs = itertools.cycle([x, np.ones((2, 4), np.float32)])
    yield "run at two shapes in turn", microseconds(lambda: runtime.run(x=next(inputs)), 5000)


def reshapes():
    runtime, sides = yv.zoo.mobilenet_v2(size=("H", "W"), batch="N").compile(), itertools.count(64)
    yield (
        "reshape MobileNetV2 to new sizes",
        microseconds(lambda: runtime.reshape(image=(1, next(sides), 224, 3)), 20),
    )


def barriers(steps=100):
    """Steps that do almost nothing, and that are shared out all the same."""
    y = yv.input("x", (64, 2048))
    for _ in range(steps):
        y = y.sqrt()
    launch_plan.SERIAL_PLAN_NS = launch_plan.SERIAL_STEP_NS = 0
    for threads in (1, 2):
        runtime = yv.Graph(y=y).compile(threads=threads, fuse=False)
        runtime.setup(x=np.ones((64, 2048), np.float32))
        width = runtime.engine.binding.plan.width
        yield f"a small step on {width} of {threads} threads", microseconds(runtime.invoke, 100) / steps


if __name__ == "__main__":
    for what, figure in itertools.chain(calls(), reshapes(), barriers()):
        print(f"{figure:10.2f} µs  {what}")
