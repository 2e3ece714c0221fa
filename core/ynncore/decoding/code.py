"""A decoder's machine code: one schedule for each kind of run, made or read back when it is first needed."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property, partial
from time import perf_counter_ns

from ynncore.collector import collector_paused
from ynncore.decoding.attention import attention_weights
from ynncore.decoding.model import LanguageModel
from ynncore.graph.fingerprint import fingerprint
from ynncore.passes.state import StatefulGraph
from ynncore.runtime import saved
from ynncore.runtime.executable import Executable, Progress
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.native.driver_build import building_meanwhile
from ynncore.runtime.runtime import thread_count
from ynncore.runtime.stateful import StatefulRuntime, executable_for
from ynncore.schedule.schedule import Schedule, make_schedule

_PLANNED_PROMPT = 128
_PLANNED_PAST = 512
_USUAL_CAPACITY = 2048


class RunKind(Enum):
    STEP = auto()
    """One token, and its logits."""
    PROMPT = auto()
    """Many tokens into the cache. It has no logits, so neither the head nor most of the last layer."""
    SCORING = auto()
    """Many tokens, and the logits of all."""
    ATTENTION = auto()
    """One token, and each layer's attention weights."""
    EXPLAINED = auto()
    """A step that keeps its schedule, for profiles."""

    @property
    def takes_many(self) -> bool:
        return self in (RunKind.PROMPT, RunKind.SCORING)


def _silent() -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


class DecoderCode:
    """The runtimes share one workspace, and weights that they pack alike. `compile_ns` made them."""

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
                start, stateful = perf_counter_ns(), self._graph_for(kind)
                executable = self._executable(kind, stateful)
                self.runtimes[kind] = StatefulRuntime(
                    stateful, executable, self.threads, None, self.workspace
                )
                self.compile_ns += perf_counter_ns() - start
            return self.runtimes[kind]

    def _graph_for(self, kind: RunKind) -> StatefulGraph:
        stateful = self.model.stateful
        if kind not in (RunKind.PROMPT, RunKind.ATTENTION):
            return stateful
        graph, weights = (
            attention_weights(stateful.graph) if kind is RunKind.ATTENTION else (stateful.graph, {})
        )
        presents = {pair.output: graph.outputs[pair.output] for pair in stateful.pairs}
        return replace(stateful, graph=graph.with_outputs(weights | presents))

    def _schedule(self, kind: RunKind, stateful: StatefulGraph) -> Schedule:
        if kind.takes_many:
            new = past = min(_PLANNED_PROMPT, self.capacity // 2)
        else:
            new, past = 1, min(_PLANNED_PAST, self.capacity // 2)
        return make_schedule(stateful.graph, sizes=self.model.sizes(new, past, self.capacity))

    @cached_property
    def _fingerprint(self) -> str | None:
        return fingerprint(self.model.stateful.graph)

    def _executable(self, kind: RunKind, stateful: StatefulGraph) -> Executable:
        if kind is RunKind.EXPLAINED or self._fingerprint is None:
            return self._compile(kind, stateful)
        key = f"{self._fingerprint} {kind.name} {self.capacity}"
        restore = partial(saved.restore, stateful.graph, key, partial(self._schedule, kind, stateful))
        if (executable := restore()) is None:
            # The schedule and the constants that it folded take more memory than the weights, so they go.
            saved.save(executable := self._compile(kind, stateful), key)
            executable = restore() or executable
            gc.collect()
        return executable

    @collector_paused()
    def _compile(self, kind: RunKind, stateful: StatefulGraph) -> Executable:
        with self._progress() as progress, building_meanwhile() as wait_for_driver:
            executable = executable_for(stateful, self._schedule(kind, stateful), progress)
            kernels = len(executable.steps)
            wait_for_driver(lambda: progress(kernels, kernels + 1))
        return executable
