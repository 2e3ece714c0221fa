"""What `compare`, `detect_conventions` and `keep_in_float` give: the debugger's data, with its pictures."""

from __future__ import annotations

from typing import Literal, TypeVar

from ynncore.errors import ArgumentError
from ynnviz.debug.compare import comparison, conventions, keep_in_float
from ynnviz.views import style
from ynnviz.views.debug.comparison import draw_channels, draw_comparison, draw_errors
from ynnviz.views.debug.results import draw_detection, draw_search
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report

G = TypeVar("G")


class Comparison(comparison.Comparison[G], Report):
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
        tensors = style.plural(len(self.layers), "tensor")
        return f"<Comparison of {tensors}: error {self.error:.3g}, {verdict}>"


class Detection(conventions.Detection, Report):
    def draw(self) -> Picture:
        return draw_detection(self)


class FloatSearch(keep_in_float.FloatSearch[G], Report):
    def draw(self) -> Picture:
        return draw_search(self)
