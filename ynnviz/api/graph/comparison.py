"""What `compare` gives, and the graph that mends what it found."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal

from ynncore.errors import ArgumentError
from ynncore.graph import graph as engine
from ynncore.text import plural
from ynnviz.api.common.answer import Answer
from ynnviz.api.graph.graph import Graph
from ynnviz.debug.compare import comparison
from ynnviz.debug.compare.diagnose.diagnosis import Diagnosis
from ynnviz.debug.compare.diagnose.repair import Repair, repair
from ynnviz.debug.compare.findings import findings_of
from ynnviz.debug.compare.sides import Progress, Sides
from ynnviz.views import style
from ynnviz.views.debug.comparison import draw_channels, draw_comparison, draw_errors
from ynnviz.views.debug.results import draw_repair
from ynnviz.views.debug.story import sentences_of
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.progress import progress_bar
from ynnviz.views.report import Report


class Repaired(Graph):
    """`steps` took this graph's output error from `before` to `after`. `remaining` are unmended."""

    def __init__(self, found: Repair, steps: tuple[Diagnosis[Graph], ...]) -> None:
        self.engine, self._found, self.steps = found.graph, found, steps
        self.before, self.after, self.remaining = found.before, found.after, list(found.remaining)

    @classmethod
    def of(cls, graph: engine.Graph) -> Any:
        """What is derived from it is a plain graph."""
        return Graph.of(graph)

    @property
    def graph(self) -> Graph:
        return Graph.of(self.engine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Repaired, (self._found, self.steps)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return draw_repair(self._found)._repr_mimebundle_() | {"text/plain": repr(self)}

    def __repr__(self) -> str:
        faults = plural(len(self.steps), "fault")
        return f"<Graph with {faults} mended: error {self.before:.3g} before, {self.after:.3g} after>"


class Comparison(comparison.Comparison[Graph], Report):
    def __init__(self, sides: Sides, tolerance: float | None) -> None:
        super().__init__(sides, tolerance, Graph.of)

    def _progress(self, verb: str, noun: str) -> AbstractContextManager[Progress]:
        return progress_bar(verb, noun)

    @property
    def summary(self) -> str:
        """The sentences that the page opens with."""
        return Answer("\n".join(sentences_of(self)))

    def repair(self) -> Repaired:
        """The graph with each confirmed remedy applied in turn, and the outputs' error before and after."""
        sides = self.sides.for_experiments()
        with self._progress("Repairing", "layers") as progress:
            layers = self.layers if sides is self.sides else findings_of(sides, self.tolerance)
            found = repair(sides, layers, self.tolerance, progress)
        if self.unmatched:
            found = replace(
                found, before=self.error, after=self.error, remaining=(*found.remaining, *self.unmatched)
            )
        return Repaired(found, tuple(map(self._public, found.steps)))

    def draw(self) -> Page:
        return draw_comparison(self)

    def draw_graph(self, colour: Literal["own", "accumulated"] = "own") -> Picture:
        """The first graph, coloured by one kind of error."""
        if colour not in ("own", "accumulated"):
            raise ArgumentError(f"colour must be 'own' or 'accumulated', not {colour!r}.")
        return draw_errors(self, colour)

    def draw_channels(self, name: str) -> Picture:
        """One tensor's errors, channel by channel."""
        return draw_channels(self[name])

    def __repr__(self) -> str:
        verdict = "no culprit" if self.culprit is None else f"culprit '{style.printable(self.culprit)}'"
        return f"<Comparison of {plural(len(self.layers), 'tensor')}: error {self.error:.3g}, {verdict}>"
