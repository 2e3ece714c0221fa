"""ResNet-50 against its int8 form: the time for 16 samples, and the memory for more and fewer.

Run `python -m tests.benchmarks.large_comparison resnet50.onnx`, twice for a warm cache. The goal is
under 15 s, in memory that does not grow with the samples. `--memory` times nothing.
"""

import sys
import time
import tracemalloc

import numpy as np

import ynnviz as yv


def main():
    graph = yv.load(sys.argv[1])
    ((name, image),) = graph.inputs.items()
    shape = [size if isinstance(size, int) else 1 for size in image.shape]
    samples = [{name: np.random.default_rng(seed).normal(size=shape).astype("f")} for seed in range(16)]
    narrow = graph.quantize(samples[:4])
    if "--memory" in sys.argv:
        for count in (16, 32):
            tracemalloc.start()
            yv.compare(graph, narrow, (samples * 2)[:count])
            print(f"{count} samples: peak {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB", flush=True)
            tracemalloc.stop()
        return
    start = time.perf_counter()
    result = yv.compare(graph, narrow, samples)
    print(f"{result} took {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    result.draw()
    print(f"{result.summary}\nIts page took {time.perf_counter() - start:.1f} s more")


if __name__ == "__main__":
    main()
