"""The process's one pool of threads, and the driver that they and every caller run."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.driver_build import driver

_WORDS = t.QUEUES + t.MAX_THREADS * t.LINE


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _python(name: str, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_int64, *parameters)((name, ctypes.pythonapi))


class ThreadPool:
    """Workers start when a plan first needs them, and then stay in native code, asleep when idle."""

    def __init__(self) -> None:
        # With no declared parameters, ctypes converts nothing, which halves the cost of a call.
        self.drive: Callable[[Any, int], int] = ctypes.CFUNCTYPE(ctypes.c_int)(driver().address)
        # Never freed: workers may still read it while the interpreter shuts down.
        memory = _python("PyMem_RawCalloc", ctypes.c_size_t, ctypes.c_size_t)(_WORDS + t.LINE, t.WORD)
        self.address: int = memory + -memory % (t.LINE * t.WORD)
        self._words = (ctypes.c_int64 * _WORDS).from_address(self.address)
        is_recent = sys.version_info >= (3, 13)
        self.clock = _address(_python("PyTime_PerfCounterRaw" if is_recent else "_PyTime_GetPerfCounter"))
        self._empty()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._empty)

    def _empty(self) -> None:
        ctypes.memset(self.address, 0, _WORDS * t.WORD)
        self._starting = threading.Lock()
        self._words[t.CLOCK_FUNCTION] = self.clock
        if sys.platform == "win32":
            self._words[t.YIELD_FUNCTION] = _address(ctypes.windll.kernel32.SwitchToThread)
        else:
            self._words[t.YIELD_FUNCTION] = _address(ctypes.CDLL(None).sched_yield)
        self._words[t.BLOCK_FUNCTION] = _address(_python("PyThread_acquire_lock"))
        self._words[t.WAKE_FUNCTION] = _address(_python("PyThread_release_lock"))

    @property
    def workers(self) -> int:
        return int(self._words[t.WORKERS])

    def start_workers(self, workers: int) -> None:
        """Start threads until there are that many."""
        with self._starting:
            for number in range(self.workers + 1, workers + 1):
                queue = t.QUEUES + number * t.LINE
                lock = _python("PyThread_allocate_lock")()
                _python("PyThread_acquire_lock", ctypes.c_int64, ctypes.c_int)(lock, 1)
                self._words[queue + t.LOCK] = lock
                self._words[queue + t.QUEUE_POOL] = self.address
                self._words[queue + t.QUEUE_THREAD] = number
                # Counted first: an interrupt may then leave a queue unserved, but never two threads on one.
                self._words[t.WORKERS] = number
                request = ctypes.c_void_p(self.address + queue * t.WORD), t.SERVE
                try:
                    threading.Thread(
                        target=self.drive, args=request, name=f"ynnviz-{number}", daemon=True
                    ).start()
                except RuntimeError as error:
                    self._words[t.WORKERS] = number - 1
                    raise UnsupportedError(
                        f"the system refused thread {number + 1} of {workers + 1}: {error}. Use fewer."
                    ) from None


_pools: dict[str, ThreadPool] = {}


@cache
def shared_pool() -> ThreadPool:
    # Of two threads that get here at once, both take the pool that was stored first.
    return _pools.setdefault("shared", ThreadPool())
