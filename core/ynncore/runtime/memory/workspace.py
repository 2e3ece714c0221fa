"""The memory that runs use between their inputs and outputs."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from typing import Any
from weakref import WeakSet

from ynncore.counts import round_up
from ynncore.errors import RunError
from ynncore.runtime.memory.allocation import HUGE_PAGE, address_of, allocate

_workspaces: WeakSet[Workspace] = WeakSet()


class Workspace:
    """An arena that several runtimes can share. It grows to the largest need, and their runs take turns.

    >>> x = yv.input("x", (64, 64))
    >>> workspace = yv.Workspace()
    >>> small = yv.Graph(y=x.dense(16).dense(4)).compile(workspace=workspace, fuse=False)
    >>> large = yv.Graph(y=x.dense(256).dense(4)).compile(workspace=workspace, fuse=False)
    >>> workspace.size >= large.engine.memory_plan.size > small.engine.memory_plan.size
    True
    """

    def __init__(self) -> None:
        self.memory = allocate(0, "the workspace")
        self.address = ctypes.c_int64(address_of(self.memory))
        """The driver reads this at the start of each run, so growing leaves every plan valid."""
        self._unlock()
        _workspaces.add(self)

    def _unlock(self) -> None:
        self.turn = threading.RLock()
        self.is_midway = False
        """Whether the thread whose turn it is has come back to Python in the middle of a run."""

    @property
    def size(self) -> int:
        """The bytes held."""
        return self.memory.size

    def refuse_reentry(self) -> None:
        if self.is_midway:
            raise RunError(
                "a run was started inside another that uses the same workspace. "
                "Give the inner one a runtime and a workspace of its own."
            )

    def reserve(self, size: int) -> None:
        with self.turn:
            self.refuse_reentry()
            if size > self.size:
                whole = round_up(size, HUGE_PAGE) if size >= HUGE_PAGE // 4 else size
                memory = allocate(whole, "the workspace")
                self.address.value, self.memory = address_of(memory), memory

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()

    def __repr__(self) -> str:
        return f"Workspace of {self.size:,} bytes"


def _unlock_all() -> None:
    """The threads whose turn it was do not exist in a forked child."""
    for workspace in _workspaces:
        workspace._unlock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unlock_all)
