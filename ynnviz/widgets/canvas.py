"""A widget that shows the static drawings, and adds hover, selection and zoom."""

from __future__ import annotations

import anywidget
import traitlets

from ynnviz.views.markup import asset


class Canvas(anywidget.AnyWidget):
    """`html` is a fragment such as `Page.html`. The selection and the scrolling outlast a change of it."""

    html = traitlets.Unicode().tag(sync=True)
    _css = asset("views.css")
    _esm = asset("interact.js") + asset("canvas.js")
