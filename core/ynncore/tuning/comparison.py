"""Several schedules of one graph, measured side by side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ynncore.ir.types import Data
from ynncore.reports.recomputation import count_elements, overall_ratio
from ynncore.runtime.executable import Executable, Progress
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.profiling.times import Spread
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import THREADS
from ynncore.tuning.timing import difference, run_times

_EACH_NS = 100_000_000


@dataclass(frozen=True)
class Result:
    """One schedule's figures.

    `peak_bytes` is the memory for intermediate results, every thread's scratch included. `bytes_moved` adds
    up the arrays that each kernel reads or writes. `recomputation` is how often an element is computed, on
    average. `difference` is from the first schedule's outputs, as a share of their largest value.
    """

    label: str
    time: Spread
    peak_bytes: int
    bytes_moved: int
    recomputation: float
    difference: float
    agrees: bool


def measure_schedules(
    schedules: Mapping[str, Schedule], feeds: Mapping[str, Any], threads: int, progress: Progress
) -> list[Result]:
    runtimes: list[Runtime] = []
    results: list[Result] = []
    reference: dict[str, Data] = {}
    workspace, outputs = Workspace(), dict[str, Data]()
    for label, schedule in schedules.items():
        progress(len(runtimes), len(schedules))
        runtime = Runtime(Executable(schedule), threads, workspace)
        fresh = runtime.run(feeds)
        reference = reference or fresh
        outputs = runtime.setup(feeds, {} if schedule.graph.data_sizes else outputs)
        assert runtime.binding is not None
        sizes, steps = {**runtime.sizes, THREADS.name: threads}, runtime.executable.steps
        values = runtime.executable.evaluate(sizes, threads)
        moved = sum(values.get(size, 0) for step in steps for size in step.sizes.values())
        repeats = overall_ratio(schedule, count_elements(schedule, sizes), sizes)
        runtimes.append(runtime)
        results.append(
            Result(
                label,
                Spread(0, 0, 0),
                runtime.binding.plan.workspace_bytes,
                moved,
                repeats,
                *difference(fresh, reference),
            )
        )
    times = run_times(runtimes, _EACH_NS)
    progress(len(schedules), len(schedules))
    return [replace(result, time=time) for result, time in zip(results, times, strict=True)]
