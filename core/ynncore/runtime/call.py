"""One layout applied to particular arrays: the way into the driver, and what to do when it returns early."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter_ns

from ynncore.errors import RunError
from ynncore.ir.expr import Checked
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array
from ynncore.ir.traverse import walk
from ynncore.ir.types import Data
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import typed
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.pool import shared_pool
from ynncore.runtime.steps import Launch
from ynncore.schedule.schedule import Schedule


class Invocation:
    """Callers hold the workspace's turn, and keep the arrays that `words` points at alive."""

    def __init__(self, layout: LaunchPlan, workspace: Workspace) -> None:
        workspace.reserve(layout.workspace_bytes)
        self.layout, self.workspace = layout, workspace
        pool = shared_pool()
        table = (ctypes.c_int64 * (t.ARRAYS + len(layout.shapes)))()
        self.words = memoryview(table).cast("B").cast("q")
        self.words[t.PLAN], self.words[t.POOL] = layout.address, pool.address
        self.words[t.WORKSPACE] = ctypes.addressof(workspace.address)
        self.start: Callable[[], int] = partial(pool.drive, ctypes.byref(table), t.START)
        """Gives 0 if the run is over, and otherwise what `finish` takes."""
        self._resume = partial(pool.drive, ctypes.byref(table), t.RESUME)

    def point_at(self, arrays: Sequence[Data]) -> None:
        for slot, array in enumerate(arrays, t.ARRAYS):
            self.words[slot] = id(array)

    def finish(self, outcome: int, arrays: Sequence[Data]) -> None:
        """No tile is running whenever Python is, so an interrupt or an error can simply leave."""
        steps = self.layout.executable.steps
        try:
            self.workspace.is_midway = True
            while outcome != t.FINISHED:
                if outcome == t.NEEDS_WORKERS:
                    shared_pool().hire(self.layout.width - 1)
                elif outcome == t.NEEDS_PYTHON:
                    self._run_python(steps[self.words[t.AT_STEP]], arrays)
                    self.words[t.AT_STEP] += 1
                elif outcome == t.FAILED:
                    step = steps[self.words[t.AT_STEP]]
                    message = step.messages[self.words[t.MESSAGE] - 1]
                    raise _failure(self.layout.executable.schedule, step, message)
                outcome = self._resume()
        finally:
            self.workspace.is_midway = False

    def _run_python(self, step: Launch, arrays: Sequence[Data]) -> None:
        assert step.call is not None
        start = perf_counter_ns()
        try:
            results = step.call.run(
                [self._view(a, arrays) for a in step.stages[0].operands], self.layout.sizes
            )
        except RunError as error:
            culprits = " or ".join(map(self.layout.executable.graph.describe, step.nodes))
            raise RunError(f"{culprits}: {error}") from error.__cause__
        for stage in step.stages:
            assert isinstance(stage.array, Opaque)
            self._view(stage.array, arrays)[...] = results[stage.array.position]
        if records := self.words[t.RECORDS]:
            first = self.layout.records[self.words[t.AT_STEP]].first
            record, end = (ctypes.c_int64 * t.LINE).from_address(records + first * t.WORD), perf_counter_ns()
            record[t.FIRST_NS], record[t.LAST_NS] = start, end
            record[t.TILES_RUN], record[t.STAGE_NS] = 1, end - start

    def _view(self, array: Array, arrays: Sequence[Data]) -> Data:
        layout, executable = self.layout, self.layout.executable
        if array in executable.external:
            memory = arrays[executable.external[array]]
        else:
            memory = executable.weights.get(array, self.workspace.memory)
        return typed(memory, layout.shape(array), array.dtype.numpy, layout.offsets.get(array, 0))


def _failure(schedule: Schedule, step: Launch, message: str) -> RunError:
    """Names the step's operators that make this message."""
    checking = {
        node
        for stage, owner in schedule.program.owners.items()
        if any(isinstance(expr, Checked) and expr.message == message for expr in walk(stage.body))
        for node in owner.authored
    }
    suspects = [node for node in step.nodes if node in checking] or step.nodes
    return RunError(f"{' or '.join(map(schedule.graph.describe, suspects))}: {message}")
