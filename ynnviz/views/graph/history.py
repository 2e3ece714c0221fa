"""Pictures of the optimizer's work: the fate of every operator, and each rewrite before and after."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.passes.catalogue import GIVEN_BY_CODE_GENERATION, LEFT_OUT
from ynncore.passes.history import History
from ynncore.passes.rebuild import named_copy
from ynnviz.views import style
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.markup import NodeIds, escape, legend, node_attribute
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture

_FATES = {
    "kept": style.NEUTRAL,
    "merged": style.tint(style.GREEN, 0.35),
    "folded": style.tint(style.SKY, 0.5),
    "dead": style.tint(style.ORANGE, 0.5),
}
_REMOVED, _MADE, _REWIRED = _FATES["dead"], _FATES["merged"], _FATES["folded"]
_MOST_ROWS = 200
_MOST_NEIGHBOURS = 6
_MOST_UNFOLDED = 2
_LONG_NAME = re.compile(r"\S{41,}")


def summary(history: History) -> str:
    counts: Counter[str] = Counter(fate.kind for fate in history.fates.values())
    fates = ", ".join(f"{counts[kind]:,} {kind}" for kind in _FATES if counts[kind])
    sizes = f"{style.plural(len(history.authored.nodes), 'operator')} → {len(history.graph.nodes):,}"
    return f"{style.plural(len(history.steps), 'rewrite')} · {sizes}" + f" · {fates}" * bool(fates)


def draw_history(history: History) -> Picture:
    """The authored graph coloured by each node's fate, above the rewrites and the refusals."""
    fates = history.fates
    kinds = {fate.kind for fate in fates.values()}
    picture = draw_graph(
        history.authored,
        fills={node: _FATES[fate.kind] for node, fate in fates.items()},
        notes={node: f"{fate.kind}: {fate.step.rule}" for node, fate in fates.items() if fate.step},
        title="Optimizer",
        caption=summary(history),
        legend=[(kind, colour) for kind, colour in _FATES.items() if kind in kinds],
    )
    ids = NodeIds(history.authored)
    groups: dict[tuple[str, str, str], list[tuple[tuple[int, ...], str]]] = defaultdict(list)
    for step in history.steps:
        groups[step.rule, "rewrite", step.formula].append((ids(step.authored), f"{step.index}. {step.text}"))
    for refusal in history.refusals:
        groups[refusal.rule, "refusal", ""].append((ids(refusal.nodes), refusal.text))
    lists = "".join(_list(*heading, rows) for heading, rows in groups.items())
    for title, table in (("given by code generation", GIVEN_BY_CODE_GENERATION), ("left out", LEFT_OUT)):
        lists += _list(title, "rule", "", [((), f"{rewrite}: {reason}") for rewrite, reason in table])
    body = f'<div class="yv-canvas">{picture.svg}</div>{legend(picture.legend)}'
    body += f'<div class="yv-nest" style="margin-top:8px">{lists}</div>'
    return replace(picture, body=body, legend=())


def _list(rule: str, noun: str, formula: str, rows: Sequence[tuple[Sequence[int], str]]) -> str:
    """One rule's rewrites or refusals, folded if there are many."""
    heading = f'<b>{escape(rule)}</b><span class="yv-note">{style.plural(len(rows), noun)}</span> '
    lines = [
        f'<div class="yv-decision"{node_attribute(ids)}>{escape(_LONG_NAME.sub(_shortened, text))}</div>'
        for ids, text in rows[:_MOST_ROWS]
    ]
    if len(rows) > _MOST_ROWS:
        lines.append(f'<div class="yv-decision yv-note">and {len(rows) - _MOST_ROWS:,} more</div>')
    code = f'<span class="yv-code">{escape(formula)}</span>' * bool(formula)
    state = " open" * (len(rows) <= _MOST_UNFOLDED)
    return f"<details{state}><summary>{heading}{code}</summary>{''.join(lines)}</details>"


def _shortened(name: re.Match[str]) -> str:
    return style.shorten(name[0], 40)


class StepPage(Page):
    """Two pictures side by side, under a rule's name and formula."""

    @property
    def html(self) -> str:
        ((rule, formula),) = self.facts
        heading = f'<b>{escape(rule)}</b><span class="yv-code" style="opacity:1">{escape(formula)}</span>'
        pictures = "".join(f'<div style="flex:auto;min-width:0">{p.html}</div>' for p in self.pictures)
        key = legend([("removed", _REMOVED), ("made", _MADE), ("reads the replacement", _REWIRED)])
        return (
            f'<div class="yv-heading">{heading}</div>{key}<div style="display:flex;gap:12px">{pictures}</div>'
        )


def draw_step(history: History, index: int) -> Page:
    """The nodes that a step changed and their neighbours, before and after it."""
    step = history.steps[index]
    before, after = history.graph_at(step.index), history.graph_at(step.index + 1)
    around = _neighbours(before, step.before)
    # Nodes downstream of the step are rebuilt in each graph, but keep their names.
    names = {before.node_names[node] for node in around}
    readers = {before.node_names[n] for value in step.before[-1].outputs for n in before.consumers[value]}
    sources = {value.producer for value in step.results}
    shown = {node for node in after.nodes if after.node_names[node] in names or node in sources}
    made = dict.fromkeys(step.after, _MADE)
    rewired = {node: _REWIRED for node in shown if after.node_names[node] in readers and not made}
    pictures = (
        _excerpt(history, before, {*around, *step.before}, dict.fromkeys(step.before, _REMOVED), "Before"),
        _excerpt(history, after, {*shown, *made}, rewired | made, "After"),
    )
    return StepPage(f"Rewrite {step.index}", pictures, ((step.rule, step.formula),))


def _neighbours(graph: Graph, changed: Collection[Node]) -> list[Node]:
    producers = (value.producer for node in changed for value in node.inputs)
    readers = (reader for node in changed for value in node.outputs for reader in graph.consumers[value])

    def some(nodes: Iterable[Node | None]) -> list[Node]:
        return [node for node in dict.fromkeys(nodes) if node and node not in changed][:_MOST_NEIGHBOURS]

    return some(producers) + some(readers)


def _excerpt(history: History, graph: Graph, shown: set[Node], fills: dict[Node, str], title: str) -> Picture:
    """Some of a graph's nodes, with values from the others drawn as inputs and outputs."""
    values: dict[Value, Value] = {}
    twins: dict[Node, Node] = {}
    names = graph.value_names
    for node in (node for node in graph.nodes if node in shown):
        for value in node.inputs:
            if value.producer is not None and value not in values:
                values[value] = Value(value.type, names[value])
        twins[node] = named_copy(graph, node, tuple(values.get(v, v) for v in node.inputs), node.origins)
        values.update(zip(node.outputs, twins[node].outputs, strict=True))
    made = [value for node in twins for value in node.outputs]
    outputs = {names[v]: values[v] for v in made if not shown.issuperset(graph.consumers[v])}
    outputs |= {
        name: values.get(value, value)
        for name, value in graph.outputs.items()
        if value.producer in shown or (value.producer is None and value is not history.authored.outputs[name])
    }
    return draw_graph(
        Graph(outputs),
        fills={twins[node]: fill for node, fill in fills.items()},
        title=title,
        caption=f"{len(twins)} of {style.plural(len(graph.nodes), 'operator')}",
    )
