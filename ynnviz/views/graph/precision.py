"""Each layer's types and bytes, with the reason for whatever stayed in float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.passes.precisions import LayerPrecision, layer_precisions
from ynncore.text import byte_size, plural
from ynnviz.views import markup
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report
from ynnviz.views.table import Row, draw_table

_HEADINGS = ("Layer", "Operator", "Weights", "Activations", "Bytes", "Why")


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
            Row(cells, faint=not layer.bytes, nodes=[places[layer.node]], tooltip=layer.reason)
            for layer, cells in zip(self.layers, self._cells(), strict=True)
        ]
        return draw_table("Precision", _HEADINGS, rows, numeric=[4], caption=self._summary())

    def folded_html(self) -> str:
        """The table behind its summary, to show beneath the graph."""
        summary = markup.escape(f"Precision: {self._summary()}")
        return markup.styled(f"<details><summary>{summary}</summary>{self.draw().html}</details>")

    def _cells(self) -> list[tuple[str, ...]]:
        cells: list[tuple[str, ...]] = []
        for reason, run in groupby(self.layers, lambda layer: layer.reason):
            for place, layer in enumerate(run):
                kind = layer.node.operator.label.removeprefix("quantized_")
                size = byte_size(layer.bytes) if layer.bytes else ""
                why = "likewise" if reason and place else reason
                cells.append((layer.name, kind, layer.weights, layer.activations, size, why))
        return cells

    def _summary(self) -> str:
        summary = f"{byte_size(self.bytes)} of weights"
        return (
            f"{summary}, with a reason for {plural(len(self.reasons), 'operator')}"
            if self.reasons
            else summary
        )

    def __repr__(self) -> str:
        lines = [_HEADINGS, *self._cells()]
        widths = [max(len(line[column]) for line in lines) for column in range(len(_HEADINGS))]
        padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join((*padded, self._summary()))
