"""What `detect_conventions` and `keep_in_float` give: the debugger's data, with its pictures."""

from __future__ import annotations

from typing import TypeVar

from ynnviz.debug.compare import conventions, keep_in_float
from ynnviz.views.debug.results import draw_detection, draw_search
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report

G = TypeVar("G")


class Detection(conventions.Detection, Report):
    def draw(self) -> Picture:
        return draw_detection(self)


class FloatSearch(keep_in_float.FloatSearch[G], Report):
    def draw(self) -> Picture:
        return draw_search(self)
