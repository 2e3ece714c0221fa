"""A paused run: the graph, with what has run and what is live."""

from __future__ import annotations

from typing import Any

from ynnviz.debug.run.stepping import Stepper
from ynnviz.views import style
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.picture import Picture

_HAS_RUN, _LIVE, _LAST = style.tint(style.GREEN), style.tint(style.SKY, 0.5), style.ORANGE
_LEGEND = (("has run", _HAS_RUN), ("result is live", _LIVE), ("ran last", _LAST))


def draw_paused(stepper: Stepper[Any]) -> Picture:
    fills = {
        node: _LIVE if any(map(stepper.is_live, node.outputs)) else _HAS_RUN for node in stepper.finished
    }
    if stepper.finished:
        fills[stepper.finished[-1]] = _LAST
    return draw_graph(stepper.graph, fills=fills, legend=_LEGEND, title="Paused run", caption=stepper.place)
