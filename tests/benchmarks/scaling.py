"""How each public call, widget and command grows with the model.

`python -m tests.benchmarks.scaling` times each on a network and on one ten times deeper. `--counts` counts
function calls with cProfile instead, which a busy machine does not disturb. Words select jobs by name.
A first pass over a network of the same blocks fills the caches, so neither size pays for imports or LLVM.
The goal is a ratio of about 10 or less. `scaling_jobs.INDEPENDENT` says what is left out, and why.
"""

import argparse
import contextlib
import cProfile
import gc
import tempfile
import time

from tests.benchmarks.scaling_jobs import JOBS
from tests.benchmarks.scaling_models import Model

FACTOR = 10


def cost(model, name, counts):
    needs, job = JOBS[name]
    parts = [getattr(model, need) for need in needs.split()]
    if counts:
        with cProfile.Profile() as profiler:
            job(model, *parts)
        return sum(entry.callcount for entry in profiler.getstats())
    gc.freeze()  # Or a job pays for collections over all that earlier ones left.
    start = time.perf_counter()
    job(model, *parts)
    milliseconds = (time.perf_counter() - start) * 1e3
    gc.unfreeze()
    return milliseconds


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
        print(f"{'calls' if options.counts else 'milliseconds':36}{'small':>14}{'large':>14}{'ratio':>8}")
        for name in names:
            cost(first, name, False)
            low, high = (cost(model, name, options.counts) for model in (small, large))
            ratios[name], digits = high / low, 0 if options.counts else 2
            print(f"{name:36.36}{low:14,.{digits}f}{high:14,.{digits}f}{ratios[name]:8.1f}", flush=True)
    worst = max(ratios, key=ratios.get)
    print(f"The worst is {worst}, at {ratios[worst]:.1f} for {FACTOR} times the operators.")


if __name__ == "__main__":
    main()
