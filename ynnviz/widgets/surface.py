"""The explorer's script as a widget."""

from __future__ import annotations

import anywidget
import traitlets

from ynnviz.views.explorer.page import script
from ynnviz.views.markup import asset


class Surface(anywidget.AnyWidget):
    """The state that `page.first_state` describes, and the controls that only a kernel can serve."""

    overview = traitlets.Dict().tag(sync=True)
    runs = traitlets.Any([]).tag(sync=True)
    colour_names = traitlets.Any([]).tag(sync=True)
    overlays = traitlets.Dict().tag(sync=True)
    sizes = traitlets.Dict().tag(sync=True)
    selected = traitlets.List(traitlets.Int()).tag(sync=True)
    form = traitlets.Unicode().tag(sync=True)
    colour = traitlets.Unicode().tag(sync=True)
    run = traitlets.Int(None, allow_none=True).tag(sync=True)
    baseline = traitlets.Int(None, allow_none=True).tag(sync=True)
    is_baseline_chosen = traitlets.Bool(False).tag(sync=True)

    threads = traitlets.Int(1).tag(sync=True)
    cores = traitlets.Int(1).tag(sync=True)
    precision = traitlets.Unicode().tag(sync=True)
    precisions = traitlets.List(traitlets.Unicode()).tag(sync=True)
    fuse = traitlets.Bool(True).tag(sync=True)
    follow = traitlets.Bool(False).tag(sync=True)
    status = traitlets.Dict().tag(sync=True)

    _css = asset("views.css") + asset("explorer/explorer.css")
    _esm = script() + asset("explorer/widget.js")
