"""Several pictures of one graph as one page, where a node selected in one is selected in all."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ynnviz.views import markup
from ynnviz.views.figures import pdf_pages
from ynnviz.views.picture import Picture, save_as
from ynnviz.views.stacking import stacked_png, stacked_svg, with_headings


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """`facts` are headline figures, as (label, value)."""

    title: str
    pictures: tuple[Picture, ...]
    facts: tuple[tuple[str, str], ...] = ()

    @property
    def html(self) -> str:
        """A fragment for `markup.styled` or `markup.document`."""
        return self._under_facts(picture.html for picture in self.pictures)

    def _under_facts(self, pictures: Iterable[str]) -> str:
        facts = "".join(
            f"<div><b>{markup.escape(value)}</b> <span>{markup.escape(label)}</span></div>"
            for label, value in self.facts
        )
        return f'<div class="yv-facts">{facts}</div>{"".join(pictures)}'

    def document(self) -> str:
        hint = "Click anything to select its operators in every view. Drag to pan, and Ctrl + wheel to zoom."
        return markup.document(self.title, f"<h1>{markup.escape(self.title)}</h1><p>{hint}</p>{self.html}")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the pictures as one .svg or .png, as the pages of a .pdf, or as an offline .html file."""
        writers: dict[str, Callable[[], str | bytes]] = {
            ".svg": lambda: stacked_svg([*with_headings(self.pictures, self.facts)]),
            ".png": lambda: stacked_png([*with_headings(self.pictures, self.facts)]),
            ".pdf": lambda: pdf_pages([picture.figure() for picture in self.pictures]),
            ".html": self.document,
        }
        save_as(path, writers)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        html = self._under_facts(picture.saved_html for picture in self.pictures)
        return {"text/html": markup.for_notebook(html), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<{self.title}: {', '.join(picture.title for picture in self.pictures)}>"
