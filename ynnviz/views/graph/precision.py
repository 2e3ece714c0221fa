"""Each layer's types and bytes, with the reason for whatever stayed in float."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.passes.precisions import LayerPrecision, layer_precisions
from ynncore.text import byte_size, plural
from ynnviz.views import markup
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report
from ynnviz.views.table import Row, draw_table

_HEADINGS = ("Layer", "Operator", "Weights", "Activations", "Bytes", "Why")
_MOST_ROWS = 24
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionReport(Report):
    """A table of the layers that have weights, and of the operators that could not be narrowed."""

    layers: Sequence[LayerPrecision]
    graph: Graph

    @staticmethod
    def of(graph: Graph) -> PrecisionReport:
        return PrecisionReport(layer_precisions(graph), graph)

    @property
    def bytes(self) -> int:
        """The size of all the weights, with their scales."""
        return sum(layer.bytes for layer in self.layers)

    @property
    def reasons(self) -> dict[str, str]:
        """By name, why an operator has not the types that were asked for."""
        return {layer.name: layer.reason for layer in self.layers if layer.reason}

    def records(self) -> list[dict[str, Any]]:
        """The rows, as dicts for `pandas.DataFrame`."""
        return [
            {
                "layer": layer.name,
                "operator": layer.node.operator.label,
                "weights": layer.weights,
                "activations": layer.activations,
                "bytes": layer.bytes,
                "reason": layer.reason,
            }
            for layer in self.layers
        ]

    def draw(self) -> Picture:
        places = {node: place for place, node in enumerate(self.graph.nodes)}
        rows = [
            Row(_cells(alike), nodes=[places[layer.node] for layer in alike], tooltip=alike[0].reason)
            for alike in self._groups()
        ]
        return draw_table("Precision", _HEADINGS, rows, numeric=[4], caption=self._summary())

    def folded_html(self) -> str:
        """The table behind its summary, to show beneath the graph."""
        summary = markup.escape(f"Precision: {self._summary()}")
        return markup.for_notebook(f"<details><summary>{summary}</summary>{self.draw().html}</details>")

    def _groups(self) -> list[list[LayerPrecision]]:
        """A long table joins the rows that differ only in their names' numbers, largest first."""
        if len(self.layers) <= _MOST_ROWS:
            return [[layer] for layer in self.layers]
        groups: dict[tuple[str, ...], list[LayerPrecision]] = {}
        for layer in self.layers:
            name, reason = (_NUMBER.sub("*", text) for text in (layer.name, layer.reason))
            key = (name, layer.node.operator.label, layer.weights, layer.activations, reason)
            groups.setdefault(key, []).append(layer)
        return sorted(groups.values(), key=lambda alike: -sum(layer.bytes for layer in alike))

    def _summary(self) -> str:
        summary = f"{byte_size(self.bytes)} of weights"
        return (
            f"{summary}, with a reason for {plural(len(self.reasons), 'operator')}"
            if self.reasons
            else summary
        )

    def __repr__(self) -> str:
        lines = [_HEADINGS, *map(_cells, self._groups())]
        widths = [max(len(line[column]) for line in lines) for column in range(len(_HEADINGS))]
        padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join((*padded, self._summary()))


def _cells(alike: Sequence[LayerPrecision]) -> tuple[str, ...]:
    first, size = alike[0], sum(layer.bytes for layer in alike)
    name = _common([layer.name for layer in alike]) + (f" ×{len(alike)}" if len(alike) > 1 else "")
    reason = _common([layer.reason for layer in alike])
    kind = first.node.operator.label.removeprefix("quantized_")
    return name, kind, first.weights, first.activations, byte_size(size) if size else "", reason


def _common(texts: Sequence[str]) -> str:
    """Texts that differ only in their numbers as one, with a star for each number that varies."""
    numbers = zip(*map(_NUMBER.findall, texts), strict=False)
    shown = iter([found[0] if len(set(found)) == 1 else "*" for found in numbers])
    return _NUMBER.sub(lambda _: next(shown, "*"), texts[0])
