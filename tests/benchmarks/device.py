"""How long the simulator takes over a tiled 32×32 matmul. Run it as `python -m tests.benchmarks.device`."""

import time

import numpy as np

from tests.simulate.kernels import tiled_matmul

if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)
    for tile in (8, 16, 32):
        program = tiled_matmul(32, tile)
        start = time.perf_counter()
        run = program.run(a=a, b=b)
        seconds = time.perf_counter() - start
        print(f"tiles of {tile:2}: {seconds:.2f} s (target 2 s), error {abs(run['c'] - a @ b).max():.0e}")
