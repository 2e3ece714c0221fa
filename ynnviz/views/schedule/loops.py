"""The picture of a schedule: its loop nest, with the operators that each loop computes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.reports.outline import outline
from ynncore.schedule.schedule import Schedule
from ynncore.stages.records import Decision, Line
from ynnviz.views import style
from ynnviz.views.graph.describe import operator_list
from ynnviz.views.markup import NodeIds, escape, node_attribute
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

_KINDS = {
    "parallel": ("parallel loop", style.ORANGE),
    "serial": ("serial loop", style.GREY),
    "unrolled": ("unrolled loop", style.PURPLE),
    "vector": ("vector loop", style.GREEN),
    "allocate": ("buffer", style.YELLOW),
    "stage": ("stage", style.BLUE),
    "store": ("store", style.SKY),
}
_VERDICTS = {True: "Fused", False: "Not fused", None: "Chosen"}
_OPEN_LINES = 40
_CHARACTER = 6.7
_LINE = 17


def draw_schedule(schedule: Schedule) -> Picture:
    return draw_outline(schedule.graph, outline(schedule), schedule.decisions)


def draw_outline(graph: Graph, lines: Sequence[Line], all_decisions: Sequence[Decision]) -> Picture:
    """One foldable section per kernel, with the scheduler's decisions about its operators."""
    ids = NodeIds(graph)
    kernels: list[list[Line]] = []
    for line in lines:
        if line.kind == "kernel" or not kernels:
            kernels.append([])
        kernels[-1].append(line)
    home = {node: index for index, lines in enumerate(kernels) for line in lines for node in line.nodes}
    decisions: list[list[Decision]] = [[] for _ in range(len(kernels) + 1)]
    for decision in all_decisions:
        decisions[next((home[node] for node in decision.nodes if node in home), -1)].append(decision)
    sections, shown = [], 0
    for lines, made in zip(kernels, decisions, strict=False):
        sections.append(_section(graph, ids, lines, made, unfolded=shown < _OPEN_LINES))
        shown += len(lines)
    sections += [_decision(ids, decision) for decision in decisions[-1]]
    kinds = {line.kind for lines in kernels for line in lines}
    return Picture.of_scene(
        _scene(graph, ids, kernels),
        "Schedule",
        caption=f"{style.plural(len(kernels), 'kernel')} for {style.plural(len(graph.nodes), 'operator')}",
        legend=tuple(entry for kind, entry in _KINDS.items() if kind in kinds),
        body=f'<div class="yv-nest">{"".join(sections)}</div>',
    )


def _with_operators(graph: Graph, lines: Sequence[Line]) -> Iterator[tuple[Line, str]]:
    """Each line, with its operators in words wherever they differ from those of the line around it."""
    around: list[tuple[int, set[Node]]] = []
    for line in lines:
        while around and around[-1][0] >= line.depth:
            around.pop()
        changed = not around or around[-1][1] != set(line.nodes)
        yield line, operator_list(graph, line.nodes) * changed
        around.append((line.depth, set(line.nodes)))


def _section(
    graph: Graph, ids: NodeIds, lines: Sequence[Line], decisions: Sequence[Decision], unfolded: bool
) -> str:
    rows: list[str] = []
    for line, operators in _with_operators(graph, lines):
        link = f'{node_attribute(ids(line.nodes))} title="{escape(operator_list(graph, line.nodes, 12))}"'
        words = f'<span class="yv-note">{escape(line.note)}</span>' * bool(line.note)
        words += f'<span class="yv-operators">{escape(operators)}</span>' * bool(operators)
        if not rows:
            rows.append(f"<summary{link}><b>{escape(line.text)}</b>{words}</summary>")
            continue
        colour = f";--yv-kind:{_KINDS[line.kind][1]}" if line.kind in _KINDS else ""
        rows.append(
            f'<div class="yv-line"{link} style="--yv-depth:{max(line.depth - 1, 0)}{colour}">'
            f'<span class="yv-code">{escape(line.text)}</span>{words}</div>'
        )
    rows += [_decision(ids, decision) for decision in decisions]
    return f"<details{' open' * unfolded}>{''.join(rows)}</details>"


def _decision(ids: NodeIds, decision: Decision) -> str:
    cost = "" if decision.cost_ns is None else f" (estimated {style.duration(decision.cost_ns)})"
    return (
        f'<div class="yv-decision"{node_attribute(ids(decision.nodes))}><b>{_VERDICTS[decision.fused]}</b>'
        f'{escape(decision.stage)}: <span class="yv-note">{escape(decision.text)}{cost}</span></div>'
    )


def _scene(graph: Graph, ids: NodeIds, kernels: Sequence[Sequence[Line]]) -> Scene:
    """The whole nest, unfolded, for picture files."""
    groups, width, y = [], 0.0, 4.0
    for lines in kernels:
        y += 8
        for line, operators in _with_operators(graph, lines):
            code, x = style.shorten(line.text, 130), 12 + 16 * line.depth
            length = _CHARACTER * len(code) + 10
            remark = " · ".join(filter(None, (style.shorten(line.note, 90), operators)))
            shapes: list[Shape] = []
            if line.kind in _KINDS:
                shapes.append(Rectangle(x, y + 1, 3, _LINE - 2, _KINDS[line.kind][1]))
            shapes.append(Text(x + 6, y + 12.5, code, bold=line.kind == "kernel", monospace=True))
            if remark:
                shapes.append(Text(x + length + 10, y + 12.5, remark, colour=style.MUTED))
            groups.append(Group(shapes, ids(line.nodes)))
            width, y = max(width, x + length + 10 + text_width(remark, 11)), y + _LINE
    return Scene(width + 12, y + 10, groups)
