"""The live explorer."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import Any

from ynncore.errors import ArgumentError, Error
from ynncore.graph.node import Node
from ynncore.graph.sizes import checked_sizes
from ynncore.performance.measurement import Measurement
from ynncore.performance.what_if import AS_WRITTEN, PRECISIONS, Bench, Progress, Settings
from ynncore.runtime.runtime import thread_count
from ynncore.target.cpu import usable_cores
from ynnviz.views import style
from ynnviz.views.explorer.colourings import Colouring, by_number
from ynnviz.views.explorer.content import Content
from ynnviz.views.explorer.forms import FORMS
from ynnviz.views.explorer.page import explorer_document, first_state
from ynnviz.views.markup import NodeIds
from ynnviz.views.picture import save_as
from ynnviz.views.profile.findings import remedy_text
from ynnviz.views.profile.words import change_text
from ynnviz.widgets.still import BoxWithStill
from ynnviz.widgets.surface import Surface
from ynnviz.widgets.worker import Stopped, Worker

_SAVED = ("sizes", "selected", "form", "colour", "run", "baseline")


def _setting(name: str, check: Callable[[Explorer, Any], Any], doc: str) -> Any:
    def write(explorer: Explorer, value: Any) -> None:
        setattr(explorer.surface, name, check(explorer, value))

    return property(lambda explorer: getattr(explorer.surface, name), write, doc=doc)


def _one_of(name: str, value: object, options: Iterable[Any]) -> Any:
    if value not in (options := list(options)):
        raise ArgumentError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, options))}.")
    return options[options.index(value)]


class Explorer(BoxWithStill):
    """Graph, loops, memory and time under one selection. Its controls are attributes that Python can set.

    `named` finds the nodes behind names, and `wrap` makes a measurement into what `profiles` lists.
    """

    surface: Surface
    children: tuple[Any, ...]
    threads = _setting("threads", lambda _, count: thread_count(count), "For the next measurement.")
    precision = _setting("precision", lambda _, name: _one_of("precision", name, PRECISIONS), "Likewise.")
    fuse = _setting("fuse", lambda _, value: _one_of("fuse", value, (True, False)), "Likewise.")
    form = _setting("form", lambda _, name: _one_of("form", name, FORMS), "Which graph is drawn.")
    colour = _setting(
        "colour",
        lambda self, name: _one_of("colour", name, self.surface.colour_names),
        "What the colours show.",
    )

    def __init__(
        self,
        content: Content,
        bench: Bench,
        named: Callable[[Any], Sequence[Node]],
        wrap: Callable[[Measurement], Any],
    ) -> None:
        self._content, self._bench, self._named, self._wrap = content, bench, named, wrap
        self._worker, self._recording = Worker("ynnviz explorer"), threading.Lock()
        content.errors = self._errors
        runtime = next((run.runtime for run in reversed(content.measurements) if run.runtime), None)
        self.surface = Surface(
            **first_state(content),
            threads=runtime.threads if runtime else thread_count(None),
            cores=max(usable_cores(), 2),
            precision=AS_WRITTEN,
            precisions=list(PRECISIONS),
            fuse=runtime.schedule.history.fuse if runtime else True,
            follow=runtime is not None,
        )
        self.surface.on_msg(self._receive)
        super().__init__([self.surface])

    @property
    def selection(self) -> list[str]:
        """The selected operators' names. Set it to a name, or to a list of them."""
        graph = self._content.graph
        return [graph.node_names[graph.nodes[index]] for index in self.surface.selected]

    @selection.setter
    def selection(self, names: str | Iterable[str] | None) -> None:
        nodes = self._named(() if names is None else names)
        self.surface.selected = sorted(set(NodeIds(self._content.graph)(nodes)))

    def on_select(self, callback: Callable[[list[str]], object]) -> None:
        """Call `callback` with the names at each change of the selection. Its errors show in the widget."""
        self.surface.observe(lambda _: self._guarded(lambda: callback(self.selection)), "selected")

    @property
    def sizes(self) -> dict[str, int]:
        """The sliders. Setting some of them updates shapes, FLOPs and memory, and runs nothing."""
        return dict(self.surface.sizes)

    @sizes.setter
    def sizes(self, sizes: Mapping[str, int]) -> None:
        self.surface.sizes = self.sizes | checked_sizes(self._content.graph, sizes)

    @property
    def profiles(self) -> list[Any]:
        """Every profile so far, oldest first."""
        return list(map(self._wrap, self._content.measurements))

    @property
    def error(self) -> str | None:
        """The failure that the widget shows, if any."""
        return self.surface.status["text"] if self.surface.status.get("failed") else None

    def colour_by(self, values: Mapping[str, float], label: str = "values") -> None:
        """Colour the graph by a number for each of some operators or tensors, by name."""
        if not isinstance(values, Mapping) or not all(isinstance(value, Real) for value in values.values()):
            raise ArgumentError("colour_by takes a dict from names to numbers, such as {'stem': 0.5}.")
        numbers = dict(zip(self._named(list(values)), map(float, values.values()), strict=True))
        label = style.printable(str(label))
        self._content.overlays[label] = by_number(self._content.graph, numbers)
        with self.surface.hold_sync():
            self.surface.overlays = dict(self._content.overlays)
            self.surface.colour_names = self._content.colour_names()
            self.surface.colour = label

    def measure(self) -> Any:
        """Profile the graph at the present settings, show the result and give it."""
        try:
            return self._wrap(
                self._measure(Settings(self.sizes, self.threads, self.precision, self.fuse), self._show)
            )
        finally:
            self.surface.status = {}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the explorer, with every run so far, as one .html file that needs no kernel or network."""
        state = {name: getattr(self.surface, name) for name in _SAVED}
        save_as(path, {".html": lambda: explorer_document(self._content, state)})

    def still(self) -> str:
        return self._content.still(self.surface.run).html

    def close(self) -> None:
        for child in self.children:
            child.close()
        super().close()

    def _show(self, text: str, done: int, total: int) -> None:
        words = f"{text}: {done} of {total} kernels" if total else f"{text}…"
        self.surface.status = {"text": words, "busy": True, "done": done, "total": total}

    def _measure(self, settings: Settings, progress: Progress) -> Measurement:
        measurement = self._bench.measure(settings, progress)
        content, surface = self._content, self.surface
        with self._recording, surface.hold_sync():
            content.measurements.append(measurement)
            surface.runs = [*surface.runs, content.run(measurement)]
            surface.colour_names = content.colour_names()
            if surface.run is None and surface.colour == "operator type":
                surface.colour = "time"
            if not surface.is_baseline_chosen:
                surface.baseline = surface.run
            surface.run = len(content.measurements) - 1
            surface.status = {}
        self.update_still()
        return measurement

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        """Jupyter hides what a callback raises in its log, so every failure is sent to the page."""
        self.surface.send({"received": True})
        match message:
            case {"part": str(key)}:
                try:
                    answer = self._content.answer(json.loads(key))
                except (Exception, KeyboardInterrupt) as error:
                    answer = {"error": repr(error)}
                self.surface.send({"part": key, "answer": answer})
            case {"measure": _, "settings": dict(settings)}:
                self._worker.submit(
                    lambda: self._guarded(lambda: self._measure(Settings(**settings), self._step))
                )
            case {"remedy": dict(remedy), "run": int(run)}:
                self._worker.submit(lambda: self._guarded(lambda: self._try(remedy, run)))
            case {"stop": _}:
                self._worker.stop()
            case {"debug": int(index)}:
                self._guarded(lambda: self._debug(self._content.graph.nodes[index]))

    def _try(self, remedy: Mapping[str, Any], run: int) -> None:
        """Measure a run's settings with a finding's remedy, and say what that changed."""
        before, surface = self._content.measurements[run], self.surface
        tried = Settings(
            **{"sizes": self.sizes | before.profile.sizes, **surface.runs[run]["settings"], **remedy}
        )
        after = self._measure(tried, self._step)
        with surface.hold_sync():
            surface.sizes, surface.threads = dict(tried.sizes), tried.threads
            surface.precision, surface.fuse, surface.baseline = tried.precision, tried.fuse, run
            change = change_text(before.profile.total, after.profile.total)
            surface.status = {"text": f"With {remedy_text(remedy)}: {change}."}

    def _step(self, text: str, done: int, total: int) -> None:
        self._worker.check()
        self._show(text, done, total)

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except (Stopped, KeyboardInterrupt):
            self.surface.status = {"text": "Stopped."}
        except Exception as error:
            text = str(error) if isinstance(error, Error) else repr(error)
            self.surface.status = {"text": "\n".join(map(style.printable, text.split("\n"))), "failed": True}

    def _debug(self, node: Node) -> None:
        from ynnviz.debug.run.run import Run
        from ynnviz.widgets.explain import ElementExplorer

        debugger = ElementExplorer(
            Run(self._content.graph, self._bench.feeds_at(self.sizes)), node.outputs[0]
        )
        for old in self.children[1:]:
            old.close()
        self.children = (self.surface, debugger)
        self.surface.status = {
            "text": f"The debugger is open below, at {self._content.graph.describe(node)}."
        }

    def _errors(self, measurement: Measurement) -> Colouring:
        """How far each operator's result at the measurement's precision is from the authored graph's."""
        from ynnviz.debug.compare.comparison import sides_of
        from ynnviz.debug.compare.findings import findings_of

        graph, profile = self._content.graph, measurement.profile
        layers = findings_of(sides_of(graph, profile.graph, self._bench.feeds_at(profile.sizes)), None)
        return by_number(
            graph, {node: 100 * layer.accumulated for layer in layers for node in layer.nodes}, "%"
        )

    def __repr__(self) -> str:
        runs = style.plural(len(self._content.measurements), "run")
        return f"<Explorer of {style.plural(len(self._content.graph.nodes), 'operator')} and {runs}>"
