"""Repeated runs with the driver's timestamps switched on."""

from __future__ import annotations

from time import perf_counter_ns

import numpy as np

from ynncore.graph.limits import check_memory
from ynncore.ir.types import Data
from ynncore.runtime.binding import Binding
from ynncore.runtime.native import tables as t
from ynncore.runtime.profiling.summary import Summary
from ynncore.runtime.profiling.times import Profile, Spread
from ynncore.runtime.trace import RunTrace

MAX_RUNS = 10_000
_WARM_UP_NS = 20_000_000
_MOST_WARM_UP_RUNS = 20
_BUDGET_NS = 250_000_000
_FEWEST_RUNS, _MOST_RUNS = 3, 200


def measure(binding: Binding, threads: int, runs: int | None) -> Profile:
    """Without `runs`, as many as fit in a quarter of a second. The caller holds the workspace's turn."""
    quickest_ns, words = _warm_up(binding)
    runs = runs or min(max(_BUDGET_NS // quickest_ns, _FEWEST_RUNS), _MOST_RUNS)
    check_memory(runs * words * t.WORD, f"the timestamps of {runs} runs")
    traces = [RunTrace(words) for _ in range(runs)]
    spans = np.array([_timed(binding, trace) for trace in traces])
    totals = spans[:, 1] - spans[:, 0]
    typical = int(np.argmin(abs(totals - np.median(totals))))
    summary = Summary(binding.executable, traces)
    return Profile(
        binding.executable.graph,
        dict(binding.sizes),
        threads,
        runs,
        Spread.of(totals),
        summary.kernels(),
        summary.timeline(traces[typical], int(spans[typical, 0])),
        tuple(map(float, totals)),
        tuple(name for name, array in binding.inputs.items() if count_subnormals(array)),
    )


def count_subnormals(array: Data) -> int:
    """Narrower floats have none that matter, since arithmetic widens them."""
    if array.dtype not in (np.float32, np.float64):
        return 0
    return int(np.count_nonzero((array != 0) & (abs(array) < np.finfo(array.dtype).smallest_normal)))


def _timed(binding: Binding, trace: RunTrace) -> tuple[int, int]:
    """The driver's stamps come from this same clock."""
    binding.report_to(trace)
    start = perf_counter_ns()
    if outcome := binding.start():
        binding.finish(outcome, binding.arrays)
    return start, perf_counter_ns()


def _warm_up(binding: Binding) -> tuple[int, int]:
    """The time of the quickest of a few runs, and the words of timestamps that one takes."""
    times: list[int] = []
    words = 0
    while sum(times) < _WARM_UP_NS and len(times) < _MOST_WARM_UP_RUNS:
        trace = RunTrace(words)
        start, end = _timed(binding, trace)
        times.append(end - start)
        words = trace.words_used
    return max(min(times), 1), words
