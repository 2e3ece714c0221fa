"""A finished drawing, which shows itself in notebooks and saves itself to files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ynncore.errors import FormatError
from ynnviz.formats.files import write_file
from ynnviz.views import markup
from ynnviz.views.figures import Tag, figure_bytes, figure_svg, scene_figure
from ynnviz.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """One drawing. Elements of `svg` name the nodes that they stand for in a `data-nodes` attribute.

    `caption` and `legend`, a tuple of (label, colour), go with it in HTML. `body` is HTML to show in
    place of the SVG, for a view that folds. `sources` give other texts of it by suffix, such as ".dot".
    """

    title: str
    svg: str
    figure: Callable[[], Figure]
    caption: str = ""
    legend: tuple[tuple[str, str], ...] = ()
    body: str | None = None
    sources: Mapping[str, Callable[[], str]] = field(default_factory=dict)

    @staticmethod
    def of_scene(scene: Scene, title: str, **details: Any) -> Picture:
        return Picture(title, scene.svg(), lambda: scene_figure(scene), **details)

    @staticmethod
    def of_figure(
        figure: Figure, title: str, tags: Mapping[str, Tag] | None = None, **details: Any
    ) -> Picture:
        """From a figure made by `figures.new_figure`. `tags` are keyed by the artists' `gid`."""
        return Picture(title, figure_svg(figure, tags or {}), lambda: figure, **details)

    @property
    def html(self) -> str:
        """A fragment for `markup.styled` or `markup.document`."""
        body = f'<div class="yv-canvas">{self.svg}</div>' if self.body is None else self.body
        return (
            f'<section class="yv-view"><div class="yv-heading"><b>{markup.escape(self.title)}</b> '
            f"<span>{markup.escape(self.caption)}</span></div>{body}{markup.legend(self.legend)}</section>"
        )

    @property
    def saved_html(self) -> str:
        """A fragment for `markup.for_notebook`."""
        return (
            self.html
            if self.body is None
            else replace(self, body=markup.with_fallback(self.body, self.svg)).html
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture as .svg, .png, .pdf or .html, or as .dot if it is of a graph."""
        writers: dict[str, Callable[[], str | bytes]] = {
            ".svg": lambda: self.svg,
            ".png": lambda: figure_bytes(self.figure(), "png"),
            ".pdf": lambda: figure_bytes(self.figure(), "pdf"),
            ".html": lambda: markup.document(self.title, self.html),
        }
        save_as(path, {**writers, **self.sources})

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {
            "text/html": markup.for_notebook(self.saved_html),
            "image/svg+xml": self.svg,
            "text/plain": repr(self),
        }

    def __repr__(self) -> str:
        return f"<{self.title}{': ' * bool(self.caption)}{self.caption}>"


def save_as(path: str | PathLike[str], writers: Mapping[str, Callable[[], str | bytes]]) -> None:
    """Write what the writer for the path's suffix gives."""
    if not isinstance(path, str | PathLike):
        raise FormatError(f"save needs a file name, not {type(path).__name__}.")
    writer = writers.get(Path(path).suffix.lower())
    if writer is None:
        raise FormatError(f"cannot save this view as '{path}'. End the name with one of: {' '.join(writers)}")
    content = writer()
    write_file(path, content.encode() if isinstance(content, str) else content)
