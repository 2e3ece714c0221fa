"""One measurement as the explorer shows it, with ids that are places in the explored graph."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.performance.measurement import (
    Measurement,
    counterparts,
    kernel_total,
    nodes_in,
    stages_in,
    times_on,
    work_on,
)
from ynncore.performance.memory_use import residences
from ynncore.performance.what_if import AS_WRITTEN
from ynncore.reports.labels import stage_labels
from ynnviz.views import style
from ynnviz.views.graph.describe import work_label
from ynnviz.views.markup import NodeIds, escape, node_attribute
from ynnviz.views.profile.findings import Finding, remedy_text
from ynnviz.views.profile.pictures import headlines
from ynnviz.views.profile.words import settings_text

_MOST_FINDINGS = 40
_RESIDENCES = {
    "registers": "in registers, within '{}', and is never stored",
    "scratch": "in each thread's scratch, a tile at a time, as '{}'",
    "arena": "in the arena, as '{}'",
    "output": "in an output array",
}


class Panes:
    def __init__(self, graph: Graph, measurement: Measurement) -> None:
        self._graph, self._measurement, self._profile = graph, measurement, measurement.profile
        self._twins, self._ids = counterparts(graph, measurement.profile.graph), NodeIds(graph)

    def ids(self, nodes: Sequence[Node]) -> list[int]:
        return sorted(set(self._ids(self._twins[node] for node in nodes if node in self._twins)))

    def relinked(self, html: str) -> str:
        """A drawing of the measured graph, linked to the explored one. Escaped text holds no quotes."""
        nodes = self._profile.graph.nodes
        return re.sub(
            r' data-nodes="([\d ]+)"',
            lambda match: node_attribute(self.ids([nodes[int(place)] for place in match[1].split()])),
            html,
        )

    def summary(self) -> dict[str, Any]:
        """`times` has [median, low, high] for each node, and `shared` the nodes of each shared stage."""
        measurement, times = self._measurement, times_on(self._graph, self._measurement)
        shared = [ids for stage in stages_in(self._profile) if len(ids := self.ids(stage.nodes)) > 1]
        work, schedule = work_on(self._graph, measurement).values(), measurement.schedule
        settings = {"threads": self._profile.threads, "precision": measurement.precision or AS_WRITTEN}
        return {
            "settings": settings | {"fuse": schedule.history.fuse} if schedule else {},
            "flops": [flops for flops, _ in work],
            "bytes": [moved for _, moved in work],
            "label": settings_text(measurement),
            "facts": headlines(measurement),
            "sizes": self._profile.sizes,
            "total": list(vars(self._profile.total).values()),
            "kernelTotal": kernel_total(self._profile),
            "times": [list(vars(times[n].time).values()) if n in times else None for n in self._graph.nodes],
            "shared": shared,
            "device": measurement.device,
        }

    def timeline(self) -> dict[str, Any]:
        profile = self._profile
        longest = max((kernel.time.median_ns for kernel in profile.kernels), default=0) or 1
        fills = [style.heat(kernel.time.median_ns / longest) for kernel in profile.kernels]
        kernels = [
            {
                "name": style.printable(kernel.label or kernel.name),
                "label": work_label(profile.graph, nodes_in(kernel))
                if nodes_in(kernel) and not kernel.label
                else style.printable(kernel.label or kernel.name),
                "ids": self.ids(nodes_in(kernel)),
                "fill": fill,
                "ink": style.ink_on(fill),
            }
            for kernel, fill in zip(profile.kernels, fills, strict=True)
        ]
        slices = [[s.kernel, s.thread, s.tiles, s.start_ns, s.end_ns] for s in profile.timeline]
        return {"threads": profile.threads, "kernels": kernels, "slices": slices}

    def residences(self) -> dict[str, str]:
        """Where each operator's result lives, by its id."""
        if (schedule := self._measurement.schedule) is None:
            return {}
        labels = stage_labels(schedule.pipeline)
        return {
            str(place): style.printable(_RESIDENCES[residence.place].format(labels[residence.stage].text))
            for node, residence in residences(schedule).items()
            for place in self.ids([node])
        }

    def findings(self, findings: Sequence[Finding]) -> str:
        rows = [self._row(f.stake_ns, f.kind, f.text, f.nodes, _trial(f)) for f in findings[:_MOST_FINDINGS]]
        if not rows:
            return note("Nothing stands out: every kernel with 0.5% of the time at stake is near its limit.")
        text = "Ranked by an estimate of the time at stake. Findings may overlap."
        if len(findings) > len(rows):
            text += f" {style.plural(len(findings) - len(rows), 'smaller one')} not shown."
        return note(text) + "".join(rows)

    def unmatched(self) -> str:
        kernels = self._measurement.unmatched
        text = f"{self._measurement.matched_share:.1%} of the kernel time lies on authored operators."
        rows = [self._row(kernel.time.median_ns, "", kernel.name, ()) for kernel in kernels]
        return note(text + " These kernels match none:" * bool(rows)) + "".join(rows)

    def _row(self, ns: float, kind: str, text: str, nodes: Sequence[Node], button: str = "") -> str:
        time = f"{style.duration(ns)} · {style.percent(ns / kernel_total(self._profile))}"
        return (
            f'<div class="yv-finding"{node_attribute(self.ids(nodes))}><span>{time}</span>'
            f"<p><b>{escape(kind.capitalize())}</b>{escape(text)}</p>{button}</div>"
        )


def _trial(finding: Finding) -> str:
    """The button that tries its remedy."""
    if not finding.remedy:
        return ""
    settings, text = escape(json.dumps(finding.remedy)), escape(remedy_text(finding.remedy))
    return f'<button type="button" data-remedy="{settings}">Try {text}</button>'


def note(text: str) -> str:
    return f'<p class="yv-note">{escape(text)}</p>'
