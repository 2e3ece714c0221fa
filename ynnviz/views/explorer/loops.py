"""The explorer's Loops tab: the schedule's map, and its kernels one at a time as they are asked for."""

from __future__ import annotations

from typing import Any

from ynncore.graph.graph import Graph
from ynncore.performance.measurement import counterparts
from ynnviz.views.markup import NodeIds, escape
from ynnviz.views.schedule.opened import WIDTH
from ynnviz.views.schedule.overview import Overview
from ynnviz.views.schedule.picture import map_form, scoped
from ynnviz.views.schedule.shown import ShownSchedule


def loops_tab(graph: Graph, shown: ShownSchedule) -> dict[str, Any]:
    """`homes` gives the kernel of each of the explored graph's nodes that has one. `first` opens unasked."""
    scheduled, ids = shown.schedule.graph, NodeIds(graph)
    twins = counterparts(graph, scheduled)
    homes: dict[int, int] = {}
    for place, kernel in sorted(shown.homes.items(), key=lambda home: shown.times_ns[home[1]]):
        if (node := scheduled.nodes[place]) in twins:
            homes[ids([twins[node]])[0]] = kernel
    heading = f'<div class="yv-heading"><b>Schedule</b><span>{escape(shown.caption)}</span></div>'
    body = map_form(Overview(shown, WIDTH, shown.highlight), None) + '<div class="yv-opened"></div>'
    return {
        "html": f'<section class="yv-view">{heading}{scoped(body)}</section>',
        "homes": [homes.get(place) for place in range(len(graph.nodes))],
        "first": shown.highlight,
    }
