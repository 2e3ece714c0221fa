"""Every tensor of a run on one page."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ynncore.graph.node import Value
from ynncore.text import plural
from ynnviz.debug.explain.derivation import cell_text, number_text
from ynnviz.debug.explain.inspection import Inspection
from ynnviz.debug.explain.nonfinite import BadElement
from ynnviz.debug.run.run import Run
from ynnviz.debug.run.snapshot import shares_of
from ynnviz.debug.run.storage import Encoding
from ynnviz.views import style
from ynnviz.views.debug.explanation import explanation_page
from ynnviz.views.graph import describe
from ynnviz.views.markup import NodeIds
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.table import Row, draw_table

_HEADINGS = (
    "tensor",
    "operator",
    "type",
    "least",
    "greatest",
    "saturated",
    "zero",
    "subnormal",
    "NaN",
    "infinite",
    "",
)
_KINDS = {"nan": "NaN", "infinity": "infinity"}
_FIRST, _LATER = style.tint(style.VERMILION, 0.5), style.tint(style.VERMILION, 0.15)


def draw_inspection(inspection: Inspection[Any, Any]) -> Page:
    table, first = _tensors(inspection), inspection.first_bad
    if (nonfinite := inspection.explain_nonfinite()) is None:
        return Page(
            "Inspection", (table,), (("tensors", f"{len(inspection):,}"), ("NaN or infinity", "none"))
        )
    facts = [
        (f"first {word}", _text(first[kind]) if kind in first else "none") for kind, word in _KINDS.items()
    ]
    trail = inspection.nonfinite_trail
    facts.append(("cause of the bad output", _text(trail[0])) if trail else ("outputs", "all finite"))
    pictures = [_trail(inspection.run, trail)] if len(trail) > 1 else []
    pictures += explanation_page(nonfinite, follow=False)[0].pictures[:2]
    return Page("Inspection", (*pictures, table), tuple(facts))


def _text(element: BadElement) -> str:
    return cell_text(describe.short_name(element.name), element.index)


def _operator(value: Value) -> str:
    return value.producer.operator.label if value.producer else "input"


def _trail(run: Run, trail: Sequence[BadElement]) -> Picture:
    """Where the value only passes on, a long stretch becomes one line."""
    ids, rows = NodeIds(run.graph), []
    for _, group in groupby(trail, lambda element: str(element.value)):
        elements = list(group)
        for place, element in enumerate(elements):
            if place == 2 and len(elements) > 4:
                rows.append(Row((f"{len(elements) - 3:,} more that pass it on", "", "")))
            elif place < 2 or len(elements) <= 4 or element is elements[-1]:
                cells = _text(element), _operator(element.tensor), number_text(element.value)
                nodes = ids(filter(None, [element.tensor.producer]))
                rows.append(
                    Row(cells, _FIRST if element is trail[0] else None, nodes=nodes, tooltip=element.name)
                )
    return draw_table("From the cause to the output", ("element", "operator", "value"), rows, numeric=(2,))


def _tensors(inspection: Inspection[Any, Any]) -> Picture:
    run, firsts = inspection.run, {element.tensor for element in inspection.first_bad.values()}
    graph, ids, rows = run.graph, NodeIds(run.graph), []
    for value, data in run.activations():
        storage, name = Encoding.of(graph, value), graph.value_names[value]
        real, shares = storage.numbers(data), shares_of(data, storage)
        finite = real[np.isfinite(real)]
        cells = [describe.short_name(name), _operator(value), str(value.type)]
        cells += [f"{finite.min():.4g}", f"{finite.max():.4g}"] if finite.size else ["", ""]
        fractions = [shares.saturated, shares.zero, shares.subnormal]
        fractions += [float(test(real).mean()) if shares.nonfinite else 0 for test in (np.isnan, np.isinf)]
        cells += [style.percent(share) if share else "" for share in fractions]
        cells.append("*" if inspection.changed_fusion(name) else "")
        fill = _FIRST if value in firsts else _LATER if shares.nonfinite else None
        rows.append(
            Row(cells, fill, value in firsts, nodes=ids(filter(None, [value.producer])), tooltip=name)
        )
    caption = "Index by name to see one."
    if any(row.cells[-1] for row in rows):
        caption += " The runtime never stores those marked *, so looking at them changed the fusion."
    if graph.blocked:
        caption += f" Unknown operators keep {plural(len(graph.blocked), 'more result')} from being computed."
    return draw_table("Tensors", _HEADINGS, rows, numeric=range(3, 10), caption=caption)
