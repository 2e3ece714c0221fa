"""The schedules that a user has tried, each checked and measured on the same inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ynncore.ir.types import Data
from ynncore.performance.measurement import Measurement
from ynncore.runtime.executable import Executable
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import Schedule
from ynncore.tuning import machine
from ynncore.tuning.timing import difference, run_times

_TIMING_NS = 40_000_000
_PROFILING_NS = 20_000_000
_FEWEST_RUNS, _MOST_RUNS = 3, 50


@dataclass(frozen=True)
class Outcome:
    """`difference` is from the first attempt's outputs, as a share of their largest value."""

    measurement: Measurement
    peak_bytes: int
    difference: float
    agrees: bool

    @property
    def time_ns(self) -> float:
        return self.measurement.profile.total.median_ns


@dataclass
class Attempt:
    """It was made from the attempt numbered `parent`. Once tried, it has an `outcome` or a `failure`."""

    number: int
    schedule: Schedule
    parent: int | None
    outcome: Outcome | None = None
    failure: str | None = None

    @property
    def is_waiting(self) -> bool:
        return self.outcome is None and self.failure is None


class Attempts:
    """None is ever dropped. Going back only makes an earlier one the `present` one."""

    def __init__(self, start: Schedule, feeds: Mapping[str, Data], threads: int) -> None:
        self.all = [Attempt(0, start, None)]
        self.present, self.threads = self.all[0], threads
        self._feeds = feeds
        self._reference: dict[str, Data] | None = None

    def add(self, schedule: Schedule, parent: Attempt) -> None:
        """Make it the present one. One that has been tried already keeps its number and its outcome."""
        twins = (each for each in self.all if _is_same(each.schedule, schedule))
        if (attempt := next(twins, None)) is None:
            self.all.append(attempt := Attempt(len(self.all), schedule, parent.number))
        self.present = attempt

    def undo(self) -> None:
        if self.present.parent is not None:
            self.present = self.all[self.present.parent]

    def next_to_measure(self) -> Attempt | None:
        """The first attempt comes first, since the others are checked against it."""
        return next((each for each in (self.all[0], self.present, *self.all[::-1]) if each.is_waiting), None)

    def measure(self, attempt: Attempt) -> None:
        """Only the kernels that no earlier attempt had are compiled."""
        runtime = Runtime(Executable(attempt.schedule), self.threads)
        outputs = runtime.run(self._feeds)
        self._reference = self._reference or outputs
        runtime.setup(self._feeds)
        assert runtime.binding is not None
        peak_bytes = runtime.binding.plan.workspace_bytes
        (time,) = run_times([runtime], _TIMING_NS)
        runs = min(max(int(_PROFILING_NS / max(time.median_ns, 1)), _FEWEST_RUNS), _MOST_RUNS)
        # Stamping every stage of a fine-grained loop costs time, so the total is that of plain runs.
        profile = replace(runtime.profile(self._feeds, runs), total=time)
        measurement = Measurement(profile, runtime.with_threads(self.threads))
        machine.measure(self.threads)  # It is slow the first time, and drawing the outcome needs it.
        attempt.outcome = Outcome(measurement, peak_bytes, *difference(outputs, self._reference))


def _is_same(first: Schedule, second: Schedule) -> bool:
    same_start = first.pipeline.options == second.pipeline.options
    return same_start and list(map(repr, first.directives)) == list(map(repr, second.directives))


def edits_as_python(schedule: Schedule) -> str:
    """Statements that leave the schedule in `s`, given the graph in `g`: its preset, then its directives."""
    options = schedule.pipeline.options
    arguments = [] if options.preset == "automatic" else [f"preset={options.preset!r}"]
    if not options.fuse and options.preset != "root":
        arguments.append("fuse=False")
    if options.sparse is not None:
        arguments.append(f"sparse={options.sparse}")
    if options.sizes:
        arguments.append(f"sizes={dict(options.sizes)!r}")
    lines = [f"s = g.schedule({', '.join(arguments)})", *(f"s = s.{each!r}" for each in schedule.directives)]
    return "\n".join(lines)
