"""What differs between two profiles, or two graphs, drawn on the graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.performance.measurement import Measurement, times_on
from ynncore.runtime.profiling.times import Spread
from ynnviz.views import style
from ynnviz.views.graph.describe import operator_list
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.picture import Picture
from ynnviz.views.profile.words import settings_text

CHANGES = {
    "added": style.tint(style.GREEN, 0.45),
    "other operator": style.tint(style.VERMILION, 0.5),
    "other types": style.tint(style.ORANGE, 0.5),
    "other operands": style.tint(style.PURPLE, 0.5),
    "other weights": style.tint(style.SKY, 0.6),
    "same": style.NEUTRAL,
}
_NO_TIME = Spread(0, 0, 0)


def within_noise(time: Spread, baseline: Spread) -> bool:
    """Whether the middle halves of the two sets of runs overlap."""
    return time.low_ns <= baseline.high_ns and baseline.low_ns <= time.high_ns


def change_text(time: Spread, baseline: Spread) -> str:
    """
    >>> change_text(Spread(900, 880, 920), Spread(1200, 1100, 1300))
    '300 ns faster (25%)'
    """
    change = time.median_ns - baseline.median_ns
    words = f"{style.duration(abs(change))} {'slower' if change > 0 else 'faster'}"
    if within_noise(time, baseline):
        return f"{words}, within the noise" if change else "no change"
    return f"{words} ({style.percent(abs(change) / baseline.median_ns)})" if baseline.median_ns else words


def draw_time_difference(measurement: Measurement, baseline: Measurement) -> Picture:
    """The measured graph: red where it is slower than the baseline, blue where faster, grey within noise."""
    graph = measurement.profile.graph
    new, old = measurement.operators, times_on(graph, baseline)
    pairs = {
        node: (new[node].time if node in new else _NO_TIME, old[node].time if node in old else _NO_TIME)
        for node in graph.nodes
    }
    changes = {node: a.median_ns - b.median_ns for node, (a, b) in pairs.items() if not within_noise(a, b)}
    most = _full_colour_change(changes.values())
    apportioned = {node for times in (new, old) for node, time in times.items() if not time.measured}
    legend = [(f"≥ {style.duration(most)} faster", style.diverging(-1))] * bool(changes)
    legend += [("within the noise", style.NEUTRAL)]
    legend += [(f"≥ {style.duration(most)} slower", style.diverging(1))] * bool(changes)
    total, before = measurement.profile.total, baseline.profile.total
    return draw_graph(
        graph,
        fills={node: style.diverging(change / most) for node, change in changes.items()},
        notes={node: "≈ " * (node in apportioned) + change_text(*pair) for node, pair in pairs.items()},
        title="Change in time",
        caption=f"{style.duration(total.median_ns)} ({settings_text(measurement)}) against "
        f"{style.duration(before.median_ns)} ({settings_text(baseline)}): {change_text(total, before)}",
        legend=legend,
    )


def _full_colour_change(changes: Iterable[float]) -> float:
    """The change that gets the strongest colour. A few far beyond the rest do not leave those all pale.

    >>> _full_colour_change([4, -5, 6]), _full_colour_change([4, -5, 600])
    (6, 10)
    """
    sizes = sorted(abs(change) for change in changes if change)
    return min(sizes[-1], 2 * sizes[int(0.9 * (len(sizes) - 1))]) if sizes else 1


def graph_changes(graph: Graph, baseline: Graph) -> tuple[dict[Node, str], list[Node]]:
    """A key of `CHANGES` for each node, and the baseline's nodes that are gone. Nodes pair up by name."""
    old = {name: node for node, name in baseline.node_names.items()}
    changes = {
        node: _change(graph, node, baseline, old.pop(name, None)) for node, name in graph.node_names.items()
    }
    return changes, list(old.values())


def _change(graph: Graph, node: Node, baseline: Graph, old: Node | None) -> str:
    if old is None:
        return "added"
    if node.operator != old.operator:
        return "other operator"
    if [v.type for v in (*node.inputs, *node.outputs)] != [v.type for v in (*old.inputs, *old.outputs)]:
        return "other types"
    pairs = list(zip(node.inputs, old.inputs, strict=True))
    if any(_source(graph, a) != _source(baseline, b) for a, b in pairs):
        return "other operands"
    weights = [(a.data, b.data) for a, b in pairs if a.data is not None and b.data is not None]
    same = all(a is b or np.array_equal(a, b, equal_nan=a.dtype.kind not in "biu") for a, b in weights)
    return "same" if same else "other weights"


def _source(graph: Graph, value: Value) -> tuple[str | None, int] | None:
    if value.producer:
        return graph.node_names[value.producer], value.producer.outputs.index(value)
    return (value.name, -1) if value.is_input else None


def draw_graph_difference(graph: Graph, baseline: Graph) -> Picture:
    changes, removed = graph_changes(graph, baseline)
    counts = Counter(changes.values())
    words = [f"{counts[kind]} {kind}" for kind in CHANGES if counts[kind]]
    words += [f"{len(removed)} removed: {operator_list(baseline, removed, 6)}"] * bool(removed)
    return draw_graph(
        graph,
        fills={node: CHANGES[kind] for node, kind in changes.items()},
        notes={node: kind for node, kind in changes.items() if kind != "same"},
        title="Change in the graph",
        caption=" · ".join(words),
        legend=[(kind, colour) for kind, colour in CHANGES.items() if counts[kind]],
    )
