"""What the debugger's results share: each draws itself and saves itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ynnviz.views.page import Page
    from ynnviz.views.picture import Picture


class Report(ABC):
    @abstractmethod
    def draw(self) -> Page | Picture: ...

    def save(self, path: str | PathLike[str]) -> None:
        """Write the drawing. An .html file needs no network and no Python."""
        self.draw().save(path)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self.draw()._repr_mimebundle_() | {"text/plain": repr(self)}
