"""Several pictures of one graph as one page, where a node selected in one is selected in all."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import Any

from ynnviz.views import markup
from ynnviz.views.picture import Picture, save_as


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """`facts` are headline figures, as (label, value)."""

    title: str
    pictures: tuple[Picture, ...]
    facts: tuple[tuple[str, str], ...] = ()

    @property
    def html(self) -> str:
        """A fragment for `markup.styled` or `markup.document`."""
        facts = "".join(
            f"<div><b>{markup.escape(value)}</b><span>{markup.escape(label)}</span></div>"
            for label, value in self.facts
        )
        pictures = "".join(picture.html for picture in self.pictures)
        return f'<div class="yv-facts">{facts}</div>{pictures}'

    def document(self) -> str:
        hint = "Click anything to select its operators in every view. Drag to pan, and Ctrl + wheel to zoom."
        return markup.document(self.title, f"<h1>{markup.escape(self.title)}</h1><p>{hint}</p>{self.html}")

    def save(self, path: str | PathLike[str]) -> None:
        """Write one HTML file that needs no network and no Python."""
        save_as(path, {".html": self.document})

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/html": markup.styled(self.html), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<{self.title}: {', '.join(picture.title for picture in self.pictures)}>"
