"""The page of a comparison: its story, the errors along the graph, each layer, and the coloured graph."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ynnviz.debug.compare.comparison import Comparison
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.samples import count_samples
from ynnviz.views import markup, style
from ynnviz.views.debug.layer import LEGEND, layer_scene
from ynnviz.views.debug.story import draw_paragraphs, sentences_of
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
_HEADINGS = ("layer", "own error", "accumulated", "share of output error", "cause")
_MOST_EXPERIMENTS, _MOST_TOLD, _LEAST_SHARE = 4, 3, 0.0005
_HEAT_MARKS = (1e-4, 1e-3, 1e-2, 0.1, 1)


def draw_comparison(comparison: Comparison[Any]) -> Page:
    samples = count_samples(comparison.sides.first, comparison.sides.samples)
    story = draw_paragraphs("Summary", sentences_of(comparison))
    reasons = _reasons(comparison)
    facts = [("error at the outputs", f"{comparison.error:.3g}")]
    for label, name in (("worst layer", comparison.worst), ("culprit", comparison.culprit)):
        facts.append((label, "none" if name is None else describe.short_name(name)))
    facts += [
        ("tensors paired", f"{len(comparison.layers):,}"),
        ("sample" if samples == 1 else "samples", f"{samples:,}"),
    ]
    pictures = [replace(story, body=f"<style>{markup.asset('comparison.css')}</style>{story.body}")]
    for worst in list(comparison.output_costs.errors)[:1]:
        caption = describe.short_name(comparison.name_of(worst), 60)
        pictures.append(Picture.of_scene(layer_scene(worst), "Worst layer", caption=caption, legend=LEGEND))
    pictures += _other_faults(comparison, reasons)
    pictures += [_along_graph(comparison), _layers(comparison, reasons), draw_errors(comparison, "own")]
    return Page("Comparison", tuple(pictures), tuple(facts))


def _reasons(comparison: Comparison[Any]) -> dict[PairFinding, str]:
    """Remedies are tried for the first fault and the costliest few. `why` tries them for any other."""
    faults = [finding for finding in comparison.output_costs.errors if finding.excess > 1]
    tried = {comparison.fault, *faults[:_MOST_EXPERIMENTS]}
    return {finding: comparison.reason(finding, finding in tried) for finding in comparison.layers}


def _other_faults(comparison: Comparison[Any], reasons: Mapping[PairFinding, str]) -> list[Picture]:
    """Those that the summary has not explained, costliest first."""
    ranked = list(comparison.output_costs.errors)
    told = {comparison.fault, *ranked[:1]}
    faults = [
        one for one in dict.fromkeys((*ranked, *comparison.layers)) if one.excess > 1 and one not in told
    ]
    shown = faults[:_MOST_TOLD]
    lines = [f"'{describe.short_name(comparison.name_of(one), 60)}': {reasons[one]}" for one in shown]
    caption = (
        f"the costliest {len(shown)} of {len(faults):,}; the rest are under Layers"
        if faults[len(shown) :]
        else ""
    )
    return [draw_paragraphs("Other faults", lines, caption)] if faults else []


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
    if comparison.suspects:
        legend.append(("more than its types account for", style.VERMILION))
    caption = _CAPPED if errors.max() >= _CEILING else ""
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
    caption = describe.short_name(finding.name) + (f" · {_CAPPED}" if accumulated.max() >= _CEILING else "")
    return Picture.of_figure(figure, "Error by channel", caption=caption, legend=legend)


def _layers(comparison: Comparison[Any], reasons: Mapping[PairFinding, str]) -> Picture:
    """A table in which each row opens. It needs no script, so it works in a saved notebook too."""
    ids, costs = NodeIds(comparison.sides.first), comparison.output_costs
    rows, sections = [], []
    for finding in comparison.layers:
        share, is_fault = costs.share(finding), finding.excess > 1
        cells = (
            describe.short_name(comparison.name_of(finding) if is_fault else finding.name, 48),
            f"{finding.own:.3g}",
            f"{finding.accumulated:.3g}",
            style.percent(share) if share is not None and share >= _LEAST_SHARE else "",
            _cause(reasons[finding]) if finding.own else "",
        )
        fill = style.tint(style.VERMILION, 0.3) if is_fault else None
        rows.append(
            Row(cells, fill, finding is comparison.fault, nodes=ids(finding.nodes), tooltip=_summary(finding))
        )
        pairing = f"Paired with '{finding.other}' by {finding.matched_by}. Cosine {finding.cosine:.6f}."
        if finding in costs.errors:
            pairing += f" Alone, its error would put {costs.errors[finding]:.3g} on the outputs."
        sections.append(
            "<details><summary "
            f'class="yv-row{" yv-fault" if is_fault else ""}"{markup.node_attribute(ids(finding.nodes))}'
            f' title="{markup.escape(_summary(finding))}">{_cells(cells, share or 0)}</summary><div '
            'class="yv-layer">'
            f'<p>{markup.escape(reasons[finding])}</p><p class="yv-note">{markup.escape(pairing)}</p>'
            f"{layer_scene(finding).svg()}</div></details>"
        )
    headings = f'<div class="yv-row">{_cells(_HEADINGS, 0)}</div>'
    body = f'<div class="yv-nest yv-layers">{headings}{"".join(sections)}</div>'
    caption = "select one for its range, clipping, channels and cause"
    if 0 < costs.samples < len(comparison.sides.samples):
        caption += f" · shares are from the worst {costs.samples} of the samples"
    return draw_table("Layers", _HEADINGS, rows, numeric=(1, 2, 3), caption=caption, body=body)


def _cause(reason: str) -> str:
    cause = reason.partition(". ")[0]
    return cause[0].lower() + cause[1:]


def _cells(texts: Sequence[str], share: float) -> str:
    name, own, accumulated, percent, cause = map(markup.escape, texts)
    return (
        f'<span>{name}</span><span class="yv-number">{own}</span><span class="yv-number">{accumulated}</span>'
        '<span class="yv-share" '
        f'style="--yv-share:{share:.1%}">{percent or "&nbsp;"}</span><span>{cause}</span>'
    )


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
