"""Every tensor of a run on one page."""

from __future__ import annotations

from itertools import chain

import numpy as np

from ynncore.passes.stored_weights import static_values
from ynnviz.debug.explain.derivation import cell_text
from ynnviz.debug.explain.explanation import Explanation
from ynnviz.debug.run.run import Run
from ynnviz.debug.run.snapshot import shares_of
from ynnviz.debug.run.storage import Encoding
from ynnviz.views import style
from ynnviz.views.debug.explanation import explanation_page
from ynnviz.views.graph import describe
from ynnviz.views.markup import NodeIds
from ynnviz.views.page import Page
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
    "not finite",
)


def draw_inspection(run: Run, nonfinite: Explanation | None) -> Page:
    graph, rows = run.graph, []
    ids, weights = NodeIds(graph), static_values(graph).difference(graph.outputs.values())
    for value, data in chain(((value, run[value]) for value in graph.inputs.values()), run.results()):
        if value in weights:
            continue
        storage, name, node = Encoding.of(graph, value), graph.value_names[value], value.producer
        real, shares = storage.real(data), shares_of(data, storage)
        finite = real[np.isfinite(real)]
        cells = [describe.short_name(name), node.operator.label if node else "input", str(value.type)]
        cells += [f"{finite.min():.4g}", f"{finite.max():.4g}"] if finite.size else ["", ""]
        cells += [style.percent(share) if share else "" for share in vars(shares).values()]
        is_first = nonfinite is not None and value is nonfinite.tensor
        fill = style.tint(style.VERMILION, 0.5 if is_first else 0.15) if shares.nonfinite else None
        rows.append(Row(cells, fill, is_first, nodes=ids([node] if node else []), tooltip=name))
    table = draw_table("Tensors", _HEADINGS, rows, numeric=range(3, 9), caption="Index by name to see one.")
    if nonfinite is None:
        return Page("Inspection", (table,), (("tensors", f"{len(rows):,}"), ("NaN or infinity", "none")))
    first = ("first NaN or infinity", cell_text(describe.short_name(nonfinite.name), nonfinite.index))
    return Page("Inspection", (*explanation_page(nonfinite, follow=False)[0].pictures[:2], table), (first,))
