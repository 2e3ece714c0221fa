"""A decoder's machine code: one schedule for each kind of run, compiled when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from time import perf_counter_ns

from ynncore.decoding.head import with_last_logits
from ynncore.decoding.model import LanguageModel
from ynncore.runtime.executable import Progress
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.native.driver_build import building_meanwhile
from ynncore.runtime.runtime import thread_count
from ynncore.runtime.stateful import StatefulRuntime
from ynncore.schedule.schedule import make_schedule

_PLANNED_PROMPT = 128
_PLANNED_PAST = 512
_USUAL_CAPACITY = 2048


class RunKind(Enum):
    STEP = auto()
    """One token."""
    PROMPT = auto()
    """Many tokens, with logits for the last."""
    SCORING = auto()
    """Many tokens, with logits for all."""


def _silent() -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


class DecoderCode:
    """The runtimes share one workspace. `compile_ns` is the time spent making them."""

    def __init__(
        self,
        model: LanguageModel,
        threads: int | None = None,
        progress: Callable[[], AbstractContextManager[Progress]] = _silent,
    ) -> None:
        self.model, self.threads, self._progress = model, thread_count(threads), progress
        self.capacity = min(model.context or _USUAL_CAPACITY, _USUAL_CAPACITY)
        self.workspace = Workspace()
        self.runtimes: dict[RunKind, StatefulRuntime] = {}
        self.compile_ns = 0

    def runtime(self, kind: RunKind) -> StatefulRuntime:
        with self.workspace.turn:
            if kind not in self.runtimes:
                start = perf_counter_ns()
                self.runtimes[kind] = self._compile(kind)
                self.compile_ns += perf_counter_ns() - start
            return self.runtimes[kind]

    def _compile(self, kind: RunKind) -> StatefulRuntime:
        stateful = with_last_logits(self.model) if kind is RunKind.PROMPT else self.model.stateful
        if kind is RunKind.STEP:
            new, past = 1, min(_PLANNED_PAST, self.capacity // 2)
        else:
            new = past = min(_PLANNED_PROMPT, self.capacity // 2)
        with self._progress() as progress, building_meanwhile() as wait_for_driver:
            schedule = make_schedule(stateful.graph, sizes=self.model.sizes(new, past, self.capacity))
            runtime = StatefulRuntime(stateful, schedule, self.threads, None, self.workspace, progress)
            kernels = len(runtime.executable.steps)
            wait_for_driver(lambda: progress(kernels, kernels + 1))
        return runtime
