"""Repeated runs with the driver's timestamps switched on."""

from __future__ import annotations

from collections.abc import Mapping
from time import perf_counter_ns

import numpy as np

from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.reports.labels import Label, kernel_label, stage_labels
from ynncore.runtime.binding import Binding
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import address_of, allocate
from ynncore.runtime.native import tables as t
from ynncore.runtime.profiling.records import Records
from ynncore.runtime.profiling.times import KernelTime, Profile, Spread, StageTime, TimeSlice
from ynncore.runtime.steps import Launch
from ynncore.stages.flops import flops

MAX_RUNS = 10_000
_WARM_UP_NS = 20_000_000
_BUDGET_NS = 250_000_000
_FEWEST_RUNS, _MOST_RUNS = 3, 200


def measure(binding: Binding, threads: int, runs: int | None) -> Profile:
    """Without `runs`, as many as fit in a quarter of a second. The caller holds the workspace's turn."""
    layout = binding.layout
    quickest_ns = _warm_up(binding)
    runs = runs or min(max(_BUDGET_NS // quickest_ns, _FEWEST_RUNS), _MOST_RUNS)
    memory = allocate(runs * layout.record_words * t.WORD, f"the timestamps of {runs} runs")
    memory.fill(0)
    words = memory.view(np.int64).reshape(runs, layout.record_words)
    spans = np.array([_timed(binding, address) for address in list(map(address_of, words))])
    totals = spans[:, 1] - spans[:, 0]
    typical = int(np.argmin(abs(totals - np.median(totals))))
    kernels, timeline, labels = [], [], stage_labels(layout.executable.schedule.pipeline)
    for number, (step, records) in enumerate(zip(layout.executable.steps, layout.records, strict=True)):
        stamps = words[:, records.first : records.log].reshape(runs, records.threads, records.words)
        kernels.append(_kernel_time(layout, step, stamps, labels))
        timeline += _slices(number, records, words[typical], int(spans[typical, 0]))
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
        tuple(name for name, array in binding.inputs.items() if count_subnormals(array)),
    )


def _slices(kernel: int, records: Records, words: Data, origin: int) -> list[TimeSlice]:
    """One for each tile of a step that has a log, and otherwise one for each thread."""
    if records.logged:
        log = words[records.log :][: records.logged * t.ENTRY_WORDS].reshape(records.logged, -1).tolist()
        parts = [(entry[t.TILE_THREAD], 1, entry[t.TILE_START_NS], entry[t.TILE_END_NS]) for entry in log]
    else:
        rows = words[records.first : records.log].reshape(records.threads, -1).tolist()
        parts = [(i, row[t.TILES_RUN], row[t.FIRST_NS], row[t.LAST_NS]) for i, row in enumerate(rows)]
    return [
        TimeSlice(kernel, thread, tiles, start - origin, end - origin)
        for thread, tiles, start, end in sorted(parts)
        if tiles
    ]


def count_subnormals(array: Data) -> int:
    """Narrower floats have none that matter, since arithmetic widens them."""
    if array.dtype not in (np.float32, np.float64):
        return 0
    return int(np.count_nonzero((array != 0) & (abs(array) < np.finfo(array.dtype).smallest_normal)))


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


def _kernel_time(layout: LaunchPlan, step: Launch, stamps: Data, labels: Mapping[str, Label]) -> KernelTime:
    """`stamps` is indexed by run, thread and word."""
    ends = stamps[:, :, t.LAST_NS].max(1, keepdims=True)
    starts = np.where(stamps[:, :, t.TILES_RUN] > 0, stamps[:, :, t.FIRST_NS], ends).min(1, keepdims=True)
    busy = stamps[:, :, t.STAGE_NS : t.STAGE_NS + len(step.stages)].sum(1)
    shares = (ends - starts) * (busy / np.maximum(busy.sum(1, keepdims=True), 1))
    stages = [
        StageTime(
            stage.name,
            stage.nodes,
            Spread.of(shares[:, number]),
            resolve(flops(stage), layout.sizes),
            labels[stage.name].text,
        )
        for number, stage in enumerate(step.stages)
    ]
    moved = sum(layout.values[size] for size in step.sizes.values())
    label = kernel_label(labels[stage.name] for stage in reversed(step.stages))
    return KernelTime(step.name, Spread.of(ends - starts), tuple(reversed(stages)), moved, label)
