"""A still picture beside a widget, which takes its place in a notebook that is opened with no kernel."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

import ipywidgets
from IPython.display import display, update_display

from ynnviz.views import markup

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class Still:
    """A second output, which is hidden for as long as the widget is drawn.

    Either the widget's script adds the `style`, or its element has the class `live_class`.
    """

    def __init__(self) -> None:
        self._name, self.is_shown = f"yv-still-{uuid4().hex}", False
        self.style, self.live_class = f".{self._name} {{ display: none; }}", f"{self._name}-live"

    def show(self, widget: ipywidgets.Widget, html: str, svg: str | None = None) -> None:
        """For the widget's `_ipython_display_`. `svg` stands in for `html` that needs its styles."""
        view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        display({_WIDGET_VIEW: view, "text/plain": repr(widget)}, raw=True)  # type: ignore[no-untyped-call]
        display(self._bundle(html, svg), raw=True, display_id=self._name)  # type: ignore[no-untyped-call]
        self.is_shown = True

    def update(self, html: str, svg: str | None = None) -> None:
        update_display(self._bundle(html, svg), raw=True, display_id=self._name)  # type: ignore[no-untyped-call]

    def _bundle(self, html: str, svg: str | None) -> dict[str, Any]:
        body = markup.for_notebook(markup.with_fallback(html, svg) if svg else html)
        # JupyterLab's "Loading widget..." is the output before this one, while that holds only text.
        waiting = f".jp-OutputArea-child:has(+ * .{self._name}):not(:has(.jp-OutputArea-output > *))"
        hiding = f"<style>body:has(.{self.live_class}) {self.style} {waiting} {{ display: none; }}</style>"
        bundle = {"text/html": f'{hiding}<div class="{self._name}">{body}</div>', "text/plain": ""}
        return bundle | {"image/svg+xml": svg} if svg else bundle


class BoxWithStill(ipywidgets.VBox):  # type: ignore[misc]
    """A column of widgets that leaves a picture of itself in the saved notebook."""

    def __init__(self, /, *arguments: Any, **options: Any) -> None:
        self._still = Still()
        super().__init__(*arguments, **options)
        self.add_class(self._still.live_class)

    def still(self) -> str:
        """A fragment such as `Picture.html`."""
        raise NotImplementedError

    def update_still(self) -> None:
        if self._still.is_shown:
            self._still.update(self.still())

    def _ipython_display_(self) -> None:
        self._still.show(self, self.still())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
