"""Repeated runs with the driver's timestamps switched on."""

from __future__ import annotations

from time import perf_counter_ns

import numpy as np

from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.runtime import tables as t
from ynncore.runtime.allocation import address_of, allocate
from ynncore.runtime.binding import Binding
from ynncore.runtime.layout import Layout
from ynncore.runtime.profile import KernelTime, Profile, Spread, StageTime, TimeSlice
from ynncore.runtime.steps import Step
from ynncore.schedule.counts import flops

MAX_RUNS = 100_000
_WARM_UP_NS = 20_000_000
_BUDGET_NS = 250_000_000
_FEWEST_RUNS, _MOST_RUNS = 3, 200


def measure(binding: Binding, threads: int, runs: int | None) -> Profile:
    """Without `runs`, as many as fit in a quarter of a second. The caller holds the workspace's turn."""
    layout = binding.layout
    quickest_ns = _warm_up(binding)
    runs = runs or min(max(_BUDGET_NS // quickest_ns, _FEWEST_RUNS), _MOST_RUNS)
    size = runs * layout.record_words * t.WORD
    records = (
        allocate(size, f"the timestamps of {runs} runs").view(np.int64).reshape(runs, layout.record_words)
    )
    records.fill(0)
    spans = np.array([_timed(binding, address) for address in list(map(address_of, records))])
    totals = spans[:, 1] - spans[:, 0]
    typical = int(np.argmin(abs(totals - np.median(totals))))
    kernels, timeline = [], []
    for number, (step, (first, width, words)) in enumerate(
        zip(layout.executable.steps, layout.records, strict=True)
    ):
        stamps = records[:, first : first + width * words].reshape(runs, width, words)
        kernels.append(_kernel_time(layout, step, stamps))
        origin = int(spans[typical, 0])
        timeline += [
            TimeSlice(number, thread, row[t.TILES_RUN], row[t.FIRST_NS] - origin, row[t.LAST_NS] - origin)
            for thread, row in enumerate(stamps[typical].tolist())
            if row[t.TILES_RUN]
        ]
    graph = layout.executable.graph
    return Profile(
        graph,
        dict(layout.sizes),
        threads,
        runs,
        Spread.of(totals),
        tuple(kernels),
        tuple(timeline),
        tuple(map(float, totals)),
        tuple(name for name, array in binding.inputs.items() if _has_subnormals(array)),
    )


def _has_subnormals(array: Data) -> bool:
    if array.dtype not in (np.float32, np.float64):
        return False
    return bool(((array != 0) & (abs(array) < np.finfo(array.dtype).smallest_normal)).any())


def _timed(binding: Binding, records: int) -> tuple[int, int]:
    """The driver's stamps come from this same clock."""
    binding.words[t.RECORDS] = records
    start = perf_counter_ns()
    if outcome := binding.start():
        binding.finish(outcome, binding.arrays)
    return start, perf_counter_ns()


def _warm_up(binding: Binding) -> int:
    times: list[int] = []
    while sum(times) < _WARM_UP_NS and len(times) < 20:
        start, end = _timed(binding, 0)
        times.append(end - start)
    return max(min(times), 1)


def _kernel_time(layout: Layout, step: Step, stamps: Data) -> KernelTime:
    """`stamps` is indexed by run, thread and word."""
    ends = stamps[:, :, t.LAST_NS].max(1, keepdims=True)
    starts = np.where(stamps[:, :, t.TILES_RUN] > 0, stamps[:, :, t.FIRST_NS], ends).min(1, keepdims=True)
    busy = stamps[:, :, t.STAGE_NS : t.STAGE_NS + len(step.stages)].sum(1)
    shares = (ends - starts) * (busy / np.maximum(busy.sum(1, keepdims=True), 1))
    stages = [
        StageTime(stage.name, stage.nodes, Spread.of(shares[:, number]), resolve(flops(stage), layout.sizes))
        for number, stage in enumerate(step.stages)
    ]
    moved = sum(layout.values[size] for size in step.sizes.values())
    return KernelTime(step.name, Spread.of(ends - starts), tuple(reversed(stages)), moved)
