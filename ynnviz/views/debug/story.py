"""A comparison in a few plain sentences: how wrong the outputs are, which layers account for it, and why."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.text import plural, quoted
from ynnviz.debug.compare.comparison import Comparison
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.samples import count_samples
from ynnviz.views import markup, style
from ynnviz.views.graph.describe import short_name
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Scene, Text

_AGREEING = 1e-4
_MOST_NAMED, _LEAST_SHARE = 3, 0.05
_LINE, _LINE_HEIGHT, _WIDTH = 140, 18, 880


def sentences_of(comparison: Comparison[Any]) -> list[str]:
    """One paragraph for the outputs, and one for each layer that is explained."""
    paragraphs = [_outputs(comparison)]
    faults = [finding for finding in comparison.layers if finding.excess > 1]
    if not faults and (comparison.error <= _AGREEING or comparison.unmatched):
        return [f"{paragraphs[0]} No layer that was compared adds more error than its types account for."]
    costliest = list(comparison.output_costs.errors)
    paragraphs[0] += _shares(comparison, costliest)
    for finding in costliest[:1]:
        role = "It is the first fault too. " if finding is comparison.fault and len(faults) > 1 else ""
        paragraphs.append(f"Worst is {_name(comparison, finding)}. {role}{comparison.reason(finding)}")
    if (fault := comparison.fault) is None:
        paragraphs.append("No layer adds more error than its types account for, so there is no culprit.")
    elif fault not in costliest[:1]:
        paragraphs.append(f"The first fault is in {_name(comparison, fault)}. {comparison.reason(fault)}")
    return paragraphs


def _name(comparison: Comparison[Any], finding: PairFinding) -> str:
    return f"'{short_name(comparison.name_of(finding), 60)}'"


def _outputs(comparison: Comparison[Any]) -> str:
    sides, error = comparison.sides, comparison.error
    if comparison.unmatched:
        names = quoted(map(short_name, comparison.unmatched), most=4)
        return f"The comparison fails, because the other side has nothing that stands for the output {names}."
    if isinstance(sides.second, Graph):
        subject, reference = "the second graph", "the first"
    else:
        subject, reference = (
            ("the graph", sides.second.title) if sides.is_reversed else (sides.second.title, "the graph")
        )
    samples = plural(count_samples(sides.first, sides.samples), "sample")
    if math.isinf(error):
        return (
            f"On {samples}, only one side has NaN or infinity in its outputs, or the outputs differ in size."
        )
    if not error:
        return f"On {samples}, {subject} gives the same outputs as {reference}."
    amount = (
        f"{error:.1e}"
        if error < _AGREEING
        else f"{100 * error:.3g}%"
        if error < 9.9
        else f"{error:.3g} times"
    )
    unit = "their size" if error >= 9.9 else "of their size"
    return f"On {samples}, the outputs of {subject} differ from those of {reference} by {amount} {unit}."


def _shares(comparison: Comparison[Any], costliest: Sequence[PairFinding]) -> str:
    shares = [(one, comparison.output_costs.share(one) or 0) for one in costliest[:_MOST_NAMED]]
    named = [(_name(comparison, one), f"{share:.0%}") for one, share in shares if share >= _LEAST_SHARE]
    if not named:
        return " No single layer accounts for much of that." if comparison.error else ""
    parts = ["{} accounts for {} of that".format(*named[0]), *("{} for {}".format(*one) for one in named[1:])]
    return f" {', '.join(parts[:-1])} and {parts[-1]}." if len(parts) > 1 else f" {parts[0]}."


def wrapped(paragraphs: Sequence[str], top: float = 0) -> tuple[list[Text], float]:
    """Lines of text, for the formats that do not wrap it themselves, and where they end."""
    lines = []
    for paragraph in paragraphs:
        for line in textwrap.wrap(style.printable(paragraph), _LINE):
            top += _LINE_HEIGHT
            lines.append(Text(6, top, line, 12.5))
        top += 6
    return lines, top


def draw_paragraphs(title: str, paragraphs: Sequence[str], caption: str = "") -> Picture:
    lines, height = wrapped(paragraphs)
    body = "".join(f"<p>{markup.escape(paragraph)}</p>" for paragraph in paragraphs)
    scene = Scene(_WIDTH, height + 4, [Group(lines)])
    return Picture.of_scene(scene, title, caption=caption, body=f'<div class="yv-story">{body}</div>')
