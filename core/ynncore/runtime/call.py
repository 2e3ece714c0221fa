"""One plan applied to particular arrays: the way into the driver, and what to do when it returns early."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter_ns

from ynncore.errors import RunError, ShapeError
from ynncore.graph.graph import Graph
from ynncore.ir.expr import Checked
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array
from ynncore.ir.traverse import walk
from ynncore.ir.types import Data
from ynncore.runtime.executable import Executable
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import typed
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.pool import shared_pool
from ynncore.runtime.steps import Launch
from ynncore.schedule.schedule import Schedule


class Invocation:
    """Callers hold the workspace's turn, and keep the arrays that `words` points at alive."""

    def __init__(self, executable: Executable, plan: LaunchPlan, workspace: Workspace) -> None:
        workspace.reserve(plan.workspace_bytes)
        self.executable, self.plan, self.workspace = executable, plan, workspace
        pool = shared_pool()
        table = (ctypes.c_int64 * (t.ARRAYS + len(plan.segment.external)))()
        self.words = memoryview(table).cast("B").cast("q")
        self.words[t.PLAN], self.words[t.POOL] = plan.address, pool.address
        self.words[t.WORKSPACE] = ctypes.addressof(workspace.address)
        self.start: Callable[[], int] = partial(pool.drive, ctypes.byref(table), t.START)
        """Gives 0 if the run is over, and otherwise what `finish` takes."""
        self._resume = partial(pool.drive, ctypes.byref(table), t.RESUME)

    def point_at(self, arrays: Sequence[Data]) -> None:
        """Takes the memory of each of the segment's external arrays."""
        for slot, array in enumerate(arrays, t.ARRAYS):
            self.words[slot] = id(array)

    def finish(self, outcome: int, arrays: Sequence[Data]) -> None:
        """No tile is running whenever Python is, so an interrupt or an error can simply leave."""
        steps = self.plan.segment.steps
        try:
            self.workspace.is_midway = True
            while outcome != t.FINISHED:
                if outcome == t.NEEDS_WORKERS:
                    shared_pool().start_workers(self.plan.width - 1)
                elif outcome == t.NEEDS_PYTHON:
                    self._run_python(steps[self.words[t.AT_STEP]], arrays)
                    self.words[t.AT_STEP] += 1
                elif outcome == t.FAILED:
                    step = steps[self.words[t.AT_STEP]]
                    message = step.messages[self.words[t.FAILED_CHECK] - 1]
                    raise _failure(self.executable.schedule, step, message)
                outcome = self._resume()
        finally:
            self.workspace.is_midway = False

    def step_by_step(self, arrays: Sequence[Data]) -> Iterator[Launch]:
        """A whole run, which pauses after each step. No other run may use the plan meanwhile."""
        steps = self.plan.segment.steps
        count = ctypes.c_int64.from_address(self.plan.address + t.STEP_COUNT * t.WORD)
        try:
            for number, step in enumerate(steps):
                count.value = number + 1
                self.finish(self._resume() if number else self.start(), arrays)
                yield step
        finally:
            count.value = len(steps)

    def _run_python(self, step: Launch, arrays: Sequence[Data]) -> None:
        assert step.call is not None
        start = perf_counter_ns()
        with blaming(self.executable.graph, step):
            results = step.call.run([self._view(a, arrays) for a in step.stages[0].operands], self.plan.sizes)
        for stage in step.stages:
            assert isinstance(stage.array, Opaque)
            self._view(stage.array, arrays)[...] = results[stage.array.position]
        if records := self.words[t.RECORDS]:
            first = self.plan.records[self.words[t.AT_STEP]].first
            record, end = (ctypes.c_int64 * t.LINE).from_address(records + first * t.WORD), perf_counter_ns()
            record[t.FIRST_NS], record[t.LAST_NS] = start, end
            record[t.TILES_RUN], record[t.STAGE_NS] = 1, end - start

    def place_of(self, array: Array, arrays: Sequence[Data]) -> tuple[Data, int]:
        """The memory that holds an array, and its offset there."""
        if array in self.plan.segment.slots:
            return arrays[self.plan.segment.slots[array]], 0
        if array in self.executable.weights:
            return self.executable.weights[array], 0
        return self.workspace.memory, self.plan.offset(array)

    def _view(self, array: Array, arrays: Sequence[Data]) -> Data:
        memory, offset = self.place_of(array, arrays)
        return typed(memory, self.plan.shape(array), array.dtype.numpy, offset)


@contextmanager
def blaming(graph: Graph, step: Launch) -> Iterator[None]:
    """Puts the step's operators in front of the message of a failure inside it."""
    try:
        yield
    except (RunError, ShapeError) as error:
        raise type(error)(f"{' or '.join(map(graph.describe, step.nodes))}: {error}") from error.__cause__


def _failure(schedule: Schedule, step: Launch, message: str) -> RunError:
    """Names the step's operators that have a check with this message."""
    checking = {
        node
        for stage, owner in schedule.program.owners.items()
        if any(isinstance(expr, Checked) and expr.message == message for expr in walk(stage.body))
        for node in owner.authored
    }
    suspects = [node for node in step.nodes if node in checking] or step.nodes
    return RunError(f"{' or '.join(map(schedule.graph.describe, suspects))}: {message}")
