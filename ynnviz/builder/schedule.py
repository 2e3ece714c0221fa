"""A schedule: how a graph's operators become loops."""

from __future__ import annotations

from os import PathLike
from typing import Any

from ynncore.schedule import schedule as engine
from ynnviz.views.picture import Picture
from ynnviz.views.schedule import draw_schedule


class Schedule:
    """How a graph's operators become loops. It draws itself."""

    def __init__(self, record: engine.Schedule) -> None:
        self.engine = record

    def draw(self) -> Picture:
        return draw_schedule(self.engine)

    def save(self, path: str | PathLike[str]) -> None:
        self.draw().save(path)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self.draw()._repr_mimebundle_()
