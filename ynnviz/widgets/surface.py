"""The explorer's script as a widget, and the worker that measures while the page stays responsive."""

from __future__ import annotations

import threading
from collections.abc import Callable

import anywidget
import traitlets

from ynnviz.views.explorer.page import script
from ynnviz.views.markup import asset


class Surface(anywidget.AnyWidget):
    """The state that `page.first_state` describes, and the controls that only a kernel can serve."""

    overview = traitlets.Dict().tag(sync=True)
    runs = traitlets.Any([]).tag(sync=True)
    colour_names = traitlets.Any([]).tag(sync=True)
    overlays = traitlets.Dict().tag(sync=True)
    sizes = traitlets.Dict().tag(sync=True)
    selected = traitlets.List(traitlets.Int()).tag(sync=True)
    form = traitlets.Unicode().tag(sync=True)
    colour = traitlets.Unicode().tag(sync=True)
    run = traitlets.Int(None, allow_none=True).tag(sync=True)
    baseline = traitlets.Int(None, allow_none=True).tag(sync=True)

    threads = traitlets.Int(1).tag(sync=True)
    cores = traitlets.Int(1).tag(sync=True)
    precision = traitlets.Unicode().tag(sync=True)
    precisions = traitlets.List(traitlets.Unicode()).tag(sync=True)
    fuse = traitlets.Bool(True).tag(sync=True)
    follow = traitlets.Bool(False).tag(sync=True)
    status = traitlets.Dict().tag(sync=True)

    _css = asset("views.css") + asset("explorer/explorer.css")
    _esm = script() + asset("explorer/widget.js")


class Stopped(Exception):
    """The user pressed Stop."""


class Worker:
    """Does one job at a time on a thread that ends when none is left. Only the newest job waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: Callable[[], None] | None = None
        self._busy = self._stopping = False

    def submit(self, job: Callable[[], None]) -> None:
        """The job must not raise."""
        with self._lock:
            self._waiting = job
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, name="ynnviz explorer", daemon=True).start()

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
            if job is None:
                return
            job()
