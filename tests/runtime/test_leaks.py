import os

import pytest

from tests.runtime.networks import run_python

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads Linux's memory figures")

GROWTH = """
    import gc
    def resident():
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    def growth(work, warm_up, count):
        for number in range(warm_up + count):
            if number == warm_up:
                before = resident()
            work(number)
        print(resident() - before)
"""


def test_runs_with_changing_shapes_leave_memory_flat():
    program = """
    runtime, x = perceptron().compile(threads=2), noise(2000, 24)
    growth(lambda number: runtime.run(x=x[: 1 + (1999 - number * 37) % 2000]), 300, 10_000)
    """
    assert int(run_python(GROWTH + program)) < 2 << 20


def test_rebuilding_a_graph_leaves_little_behind():
    program = """
    layers = lambda: yv.Graph(y=yv.input("x", (4, 256)).dense(256).relu().dense(10))
    growth(lambda _: layers().compile(threads=2).run(x=noise(4, 256)), 1, 200)
    """
    assert int(run_python(GROWTH + program)) < 20 << 20
