"""One layout applied to particular arrays: the way into the driver, and what to do when it returns early."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import partial

from ynncore.errors import RunError
from ynncore.ir.expr import Checked
from ynncore.ir.traverse import walk
from ynncore.ir.types import Data
from ynncore.runtime import tables as t
from ynncore.runtime.executable import Step
from ynncore.runtime.layout import Layout
from ynncore.runtime.pool import shared_pool
from ynncore.runtime.workspace import Workspace
from ynncore.schedule.schedule import Schedule


class Call:
    """Callers hold the workspace's turn, and keep the arrays that `words` points at alive."""

    def __init__(self, layout: Layout, workspace: Workspace) -> None:
        workspace.reserve(layout.workspace_bytes)
        self.layout, self.workspace = layout, workspace
        pool = shared_pool()
        table = (ctypes.c_int64 * (t.ARRAYS + len(layout.shapes)))()
        self.words = memoryview(table).cast("B").cast("q")
        self.words[t.PLAN], self.words[t.POOL] = layout.address, pool.address
        self.words[t.WORKSPACE] = ctypes.addressof(workspace.address)
        self.start = partial(pool.drive, ctypes.byref(table), t.START)
        """Gives 0 if the run is over, and otherwise what `finish` takes."""
        self._resume = partial(pool.drive, ctypes.byref(table), t.RESUME)

    def point_at(self, arrays: Sequence[Data]) -> None:
        for slot, array in enumerate(arrays, t.ARRAYS):
            self.words[slot] = id(array)

    def finish(self, outcome: int, arrays: Sequence[Data]) -> None:
        """No tile is running whenever Python is, so an interrupt or an error can simply leave."""
        try:
            self.workspace.is_midway = True
            while outcome != t.FINISHED:
                if outcome == t.NEEDS_WORKERS:
                    shared_pool().hire(self.layout.width - 1)
                elif outcome == t.FAILED:
                    executable = self.layout.executable
                    step = executable.steps[self.words[t.AT_STEP]]
                    raise _failure(executable.schedule, step, step.complaints[self.words[t.COMPLAINT] - 1])
                outcome = self._resume()
        finally:
            self.workspace.is_midway = False


def _failure(schedule: Schedule, step: Step, complaint: str) -> RunError:
    """Names the step's operators that make this complaint."""
    checking = {
        node
        for stage, owner in schedule.program.owners.items()
        if any(isinstance(expr, Checked) and expr.complaint == complaint for expr in walk(stage.body))
        for node in owner.authored
    }
    suspects = [node for node in step.nodes if node in checking] or step.nodes
    return RunError(f"{' or '.join(map(schedule.graph.describe, suspects))}: {complaint}")
