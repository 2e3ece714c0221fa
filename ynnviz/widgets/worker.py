"""Work that a widget does on a thread, so that its page stays responsive."""

from __future__ import annotations

import threading
from collections.abc import Callable


class Stopped(Exception):
    """The user pressed Stop."""


class Worker:
    """Does one job at a time on a thread that ends when none is left. Only the newest job waits."""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Condition()
        self._waiting: Callable[[], None] | None = None
        self._busy = self._stopping = False

    def submit(self, job: Callable[[], None]) -> None:
        """The job must not raise."""
        with self._lock:
            self._waiting = job
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, name=self._name, daemon=True).start()

    @property
    def is_overtaken(self) -> bool:
        """Whether a newer job is waiting for the present one."""
        return self._waiting is not None

    def wait(self) -> None:
        """Return once no job is left."""
        with self._lock:
            self._lock.wait_for(lambda: not self._busy)

    def stop(self) -> None:
        with self._lock:
            self._waiting, self._stopping = None, True

    def check(self) -> None:
        """For the job to call between its steps."""
        if self._stopping:
            raise Stopped

    def _work(self) -> None:
        while True:
            with self._lock:
                job, self._waiting, self._stopping = self._waiting, None, False
                self._busy = job is not None
                self._lock.notify_all()
            if job is None:
                return
            job()
