"""A still picture beside a widget, which takes its place in a notebook that is opened with no kernel."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

import anywidget
from IPython.display import display, update_display

from ynnviz.views import markup


class Still:
    """A second output, which the widget hides for as long as it is drawn: its script adds the `style`."""

    def __init__(self) -> None:
        self._name, self.is_shown = f"yv-still-{uuid4().hex}", False
        self.style = f".{self._name} {{ display: none; }}"

    def show(self, widget: anywidget.AnyWidget, html: str, svg: str) -> None:
        """For the widget's `_ipython_display_`."""
        data, metadata = widget._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        display(self._bundle(html, svg), raw=True, display_id=self._name)  # type: ignore[no-untyped-call]
        self.is_shown = True

    def update(self, html: str, svg: str) -> None:
        update_display(self._bundle(html, svg), raw=True, display_id=self._name)  # type: ignore[no-untyped-call]

    def _bundle(self, html: str, svg: str) -> dict[str, Any]:
        return {
            "text/html": f'<div class="{self._name}">{markup.styled(html)}</div>',
            "image/svg+xml": svg,
            "text/plain": "",
        }
