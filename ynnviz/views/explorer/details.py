"""The details panel's part on one operator: attributes, operands, weights and rewrites."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Unknown
from ynncore.ir.types import Data
from ynncore.passes.history import History
from ynnviz.views import style
from ynnviz.views.graph import describe
from ynnviz.views.markup import escape

_BINS = 32
_SAMPLE = 1 << 16
_MOST_VALUES = 12
_MOST_REWRITES = 8


def rewrites_by_node(history: History) -> dict[Node, list[str]]:
    """Each authored node's fate, then the rules that touched it and those that declined to."""
    lines: dict[Node, list[str]] = defaultdict(list)
    for step in history.steps:
        for node in step.authored:
            lines[node] += [f"{step.rule}: {step.formula}"] * (step is not history.fates[node].step)
    for refusal in history.refusals:
        for node in refusal.nodes:
            lines[node].append(refusal.text)
    return {node: [history.account(node), *dict.fromkeys(lines[node])] for node in history.authored.nodes}


def node_html(graph: Graph, node: Node, rewrites: list[str]) -> str:
    attributes = [style.shorten(text, 200) for text in describe.attribute_texts(node)]
    if isinstance(node.operator, Unknown):
        attributes.append(f"cannot run: {node.operator.reason}")
    sections = {
        "Attributes": [f"<p>{escape(' · '.join(attributes))}</p>"] * bool(attributes),
        "Source": [f"<p>{escape(text)}</p>" for text in describe.source_texts(node)],
        "Operands": [_value(graph, value) for value in node.inputs[:_MOST_VALUES]],
        "Results": [_value(graph, value) for value in node.outputs[:_MOST_VALUES]],
        "Rewrites": [f"<p>{escape(line)}</p>" for line in rewrites[:_MOST_REWRITES]],
    }
    return "".join(f"<h5>{title}</h5>{''.join(rows)}" for title, rows in sections.items() if rows)


def _value(graph: Graph, value: Value) -> str:
    name = describe.short_name(graph.value_names[value])
    words = f"<p><b>{escape(name)}</b> {escape(describe.type_text(value)).replace(',', ',<wbr>')}"
    quantization = value.type.quantization
    if quantization is not None and quantization.axis is not None and quantization.scale.size:
        words += f", scales {quantization.scale.min():.3g} to {quantization.scale.max():.3g}"
    if value.data is None or not value.data.size:
        return f"{words}</p>"
    if value.data.size <= 4:
        return f"{words} = {', '.join(f'{number:.4g}' for number in sample(value.data))}</p>"
    return f"{words}</p>{_histogram(sample(value.data), value.data.size > _SAMPLE)}"


def sample(data: Data) -> Data:
    """All of a small array, or seeded picks from a large one."""
    picks = np.random.default_rng(0).integers(data.size, size=_SAMPLE) if data.size > _SAMPLE else slice(None)
    return np.asarray(data.flat[picks]).astype(np.float64)


def _histogram(numbers: Data, sampled: bool) -> str:
    finite = numbers[np.isfinite(numbers)]
    notes = [f"{style.percent(float(np.mean(numbers == 0)))} zeros", *["sampled"] * sampled]
    notes += [f"{numbers.size - finite.size:,} not finite"] * (finite.size < numbers.size)
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    if low == high:
        return f'<p class="yv-note">{f"all {low:.4g} · " * bool(finite.size)}{" · ".join(notes)}</p>'
    counts, _ = np.histogram(finite / max(-low, high), _BINS)
    outline = "".join(f"V{40 - height}h1" for height in np.ceil(40 * counts / counts.max()).astype(int))
    return (
        f'<figure><svg viewBox="0 0 {_BINS} 40" preserveAspectRatio="none" role="img" aria-label="histogram">'
        f'<path d="M0,40{outline}V40z"/></svg><figcaption><span>{low:.3g}</span>'
        f"<span>{' · '.join(notes)}</span><span>{high:.3g}</span></figcaption></figure>"
    )
