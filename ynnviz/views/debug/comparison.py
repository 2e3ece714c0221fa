"""The page of a comparison: the verdict, errors along the graph and by channel, and the coloured graph."""

from __future__ import annotations

import math
import textwrap
from typing import Any, Literal

import numpy as np

from ynnviz.debug.compare.comparison import Comparison
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.views import style
from ynnviz.views.debug.tensor import log_scale
from ynnviz.views.figures import Tag, new_figure
from ynnviz.views.graph import describe
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.markup import NodeIds
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.table import Row, draw_table

_FLOOR, _CEILING = 1e-8, 1e3
_CAPPED = f"larger and infinite errors are drawn at {_CEILING:g}"
_HEAT_MARKS = (1e-4, 1e-3, 1e-2, 0.1, 1)


def draw_comparison(comparison: Comparison[Any]) -> Page:
    culprit = "none" if comparison.culprit is None else describe.short_name(comparison.culprit)
    facts = (
        ("culprit", culprit),
        ("error at the outputs", f"{comparison.error:.3g}"),
        ("tensors paired", f"{len(comparison.layers):,}"),
        ("sample" + "s" * (len(comparison.sides.samples) != 1), f"{len(comparison.sides.samples):,}"),
    )
    worst = comparison.fault or max(comparison.layers, key=lambda finding: finding.own)
    pictures = [_verdict(comparison)] if comparison.fault else []
    pictures += [
        _along_graph(comparison),
        draw_channels(worst),
        _table(comparison),
        draw_errors(comparison, "own"),
    ]
    return Page("Comparison", tuple(pictures), facts)


def _verdict(comparison: Comparison[Any]) -> Picture:
    if (found := comparison.diagnosis) is None:
        heading, lines = "no cause confirmed", [("", "None of the known remedies removed the error.")]
    else:
        heading = found.cause
        lines = [("evidence", found.evidence), ("remedy", found.remedy)]
        lines.append(("layer's error", f"{found.before:.3g} before the remedy, {found.after:.3g} after"))
        lines.append(("outputs' error", f"{found.output_before:.3g} before, {found.output_after:.3g} after"))
    rows = [
        Row((label * (not number), part))
        for label, text in lines
        for number, part in enumerate(textwrap.wrap(text, 88))
    ]
    return draw_table("Diagnosis", ("cause", heading), rows, caption="tried on a copy" * bool(found))


def _summary(finding: PairFinding) -> str:
    return (
        f"{finding.name}\npaired with {finding.other} by {finding.matched_by}\n"
        f"own error {finding.own:.3g}, accumulated {finding.accumulated:.3g}, cosine {finding.cosine:.6f}"
    )


def _along_graph(comparison: Comparison[Any]) -> Picture:
    layers, ids = comparison.layers, NodeIds(comparison.sides.first)
    errors = np.clip([[finding.own, finding.accumulated] for finding in layers], 0, _CEILING)
    floor = max(errors[errors > 0].min(initial=1) / 4, errors.max() / 1e5, _FLOOR)
    errors, tags = np.maximum(errors, floor), {}
    with new_figure(9, 2.6) as figure:
        axes = figure.subplots()
        colours = [style.VERMILION if finding.excess > 1 else style.SKY for finding in layers]
        bars = axes.bar(range(len(layers)), errors[:, 0] - floor, bottom=floor, color=colours)
        for place, (bar, finding) in enumerate(zip(bars, layers, strict=True)):
            bar.set_gid(f"layer{place}")
            tags[f"layer{place}"] = Tag(ids(finding.nodes), _summary(finding))
        axes.plot(errors[:, 1], color=style.BLUE, marker=".", ms=5, lw=1.2)
        log_scale(axes)
        axes.set(ylim=(floor, max(errors.max() * 2, floor * 20)), ylabel="relative error")
        axes.set_xlabel("paired tensors, in order")
        axes.locator_params("x", integer=True)
        axes.grid(axis="y")
    legend = [("own error", style.SKY), ("accumulated error", style.BLUE)]
    legend += [("more than its types account for", style.VERMILION)] * bool(comparison.suspects)
    caption = _CAPPED * bool(errors.max() >= _CEILING)
    return Picture.of_figure(figure, "Error along the graph", tags, caption=caption, legend=tuple(legend))


def draw_channels(finding: PairFinding) -> Picture:
    own, accumulated = (
        np.minimum(e, _CEILING) for e in (finding.own_by_channel, finding.accumulated_by_channel)
    )
    edges = np.arange(len(own) + 1) - 0.5
    with new_figure(9, 1.9) as figure:
        axes = figure.subplots()
        axes.stairs(own, edges, fill=True, color=style.SKY)
        axes.stairs(accumulated, edges, color=style.BLUE, baseline=None)
        axes.set(xlabel="channel", ylabel="relative error", ylim=(0, None))
        axes.locator_params("x", integer=True, min_n_ticks=1)
    legend = (("own error", style.SKY), ("accumulated error", style.BLUE))
    caption = describe.short_name(finding.name) + f" · {_CAPPED}" * bool((accumulated >= _CEILING).any())
    return Picture.of_figure(figure, "Error by channel", caption=caption, legend=legend)


def _table(comparison: Comparison[Any]) -> Picture:
    ids = NodeIds(comparison.sides.first)
    rows = [
        Row(
            (
                describe.short_name(one.name),
                describe.short_name(one.other),
                one.matched_by,
                *(f"{error:.3g}" for error in (one.own, one.accumulated)),
                f"{one.cosine:.6f}",
            ),
            style.tint(style.VERMILION, 0.3) if one.excess > 1 else None,
            one is comparison.fault,
            nodes=ids(one.nodes),
            tooltip=_summary(one),
        )
        for one in comparison.layers
    ]
    unmatched = ", ".join(map(describe.short_name, comparison.unmatched[:4]))
    headings = ("first", "second", "paired by", "own error", "accumulated", "cosine")
    caption = f"outputs with no counterpart: {unmatched}" * bool(unmatched)
    return draw_table("Tensors", headings, rows, numeric=(3, 4, 5), caption=caption)


def _heat(error: float) -> str:
    return style.heat(1 + math.log10(max(error, _HEAT_MARKS[0])) / 4)


def draw_errors(comparison: Comparison[Any], colour: Literal["own", "accumulated"]) -> Picture:
    layers = comparison.layers
    fills = {node: _heat(getattr(finding, colour)) for finding in layers for node in finding.nodes}
    notes = {one.nodes[-1]: f"own {one.own:.2g} · total {one.accumulated:.2g}" for one in layers if one.nodes}
    legend = [(f"{mark:g}", _heat(mark)) for mark in _HEAT_MARKS]
    return draw_graph(
        comparison.sides.first, fills=fills, notes=notes, legend=legend, caption=f"coloured by {colour} error"
    )
