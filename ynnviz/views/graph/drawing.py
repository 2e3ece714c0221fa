"""The picture of a graph."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ops.control.operators import bodies_of
from ynnviz.views import style
from ynnviz.views.graph.cards import SMALL, card_shapes, card_size, plain_fill
from ynnviz.views.graph.describe import FAMILY_COLOURS
from ynnviz.views.graph.diagram import Box, Diagram
from ynnviz.views.graph.layout import ARROWHEAD, LayoutProblem, lay_out
from ynnviz.views.graph.repeats import collapsed_runs
from ynnviz.views.markup import NodeIds
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Curve, Group, Point, Polygon, Rectangle, Scene, Shape, Text, text_width

_BIG_GRAPH = 250


def draw_graph(
    graph: Graph,
    *,
    fills: Mapping[Node, str] | None = None,
    notes: Mapping[Node, str] | None = None,
    opened: Collection[Node] = (),
    collapse: bool | None = None,
    title: str = "Graph",
    caption: str | None = None,
    legend: Sequence[tuple[str, str]] = (),
) -> Picture:
    """Operators with their names, attributes, constants and result types.

    `fills` are "#rrggbb" colours, explained by `legend`; nodes without one are then pale grey. `notes`
    add a line to a node. Neither colours nor the wording of short notes cause a new layout. Composites
    in `opened` show their decomposition, and those parts may be opened in turn. With `collapse`, the
    default for big graphs, repeats of a block become one box, which takes its nodes' darkest fill.
    """
    for node in opened:
        if not bodies_of(node):
            raise ArgumentError(f"{node} is not made of other operators, so it cannot be opened.")
    opened = frozenset(opened)
    collapse = len(graph.nodes) > _BIG_GRAPH if collapse is None else collapse
    runs = collapsed_runs(graph.nodes, opened) if collapse and graph.nodes else []
    diagram = Diagram(graph, opened, runs)
    box_notes = [_note(box, notes or {}) for box in diagram.boxes]
    layout = lay_out(
        LayoutProblem(
            tuple(map(card_size, diagram.boxes, box_notes)),
            tuple(diagram.arrows),
            tuple(box.frame for box in diagram.boxes),
            tuple(frame.parent for frame in diagram.frames),
        )
    )
    ids = NodeIds(graph)
    groups = [Group([shape for arrow in layout.arrows for shape in _arrow(arrow)], role="arrows")]
    for frame, place in zip(diagram.frames, layout.frames, strict=True):
        outline = replace(place, stroke=style.MUTED, radius=8, dashed=True)
        words = style.shorten(frame.title, max(int(place.width / 7), 8))
        tab = Rectangle(
            place.x + 4, place.y + 4, text_width(words, SMALL, True) + 8, 15, style.NEUTRAL, radius=4
        )
        label = Text(place.x + 8, place.y + 15, words, SMALL, style.ink_on(style.NEUTRAL), bold=True)
        groups.append(Group([outline, tab, label], ids([frame.node]), frame.title, "frame"))
    for box, note, place in zip(diagram.boxes, box_notes, layout.boxes, strict=True):
        tooltip = f"{box.tooltip}\n{note}".strip()
        groups.append(
            Group(card_shapes(box, note, place, _fill(box, fills)), ids(box.nodes), tooltip, box.role)
        )
    if fills is None:
        families = {box.family for box in diagram.boxes}
        legend = [
            (name, style.tint(colour, 0.6)) for name, colour in FAMILY_COLOURS.items() if name in families
        ]
    return Picture.of_scene(
        Scene(layout.width, layout.height, groups),
        title,
        caption=summary(graph) + " · blocks collapsed" * bool(runs) if caption is None else caption,
        legend=tuple(legend),
        sources={".dot": lambda: _dot(diagram, box_notes, fills)},
    )


def summary(graph: Graph) -> str:
    weights = [value for value in graph.values if value.data is not None]
    counts = [value.data.size for value in weights if value.data is not None]
    size = sum(count * value.dtype.bits / 8 for count, value in zip(counts, weights, strict=True))
    text = style.plural(len(graph.nodes), "operator")
    return f"{text} · {style.quantity(sum(counts))} parameters ({style.byte_size(size)})" if weights else text


def _note(box: Box, notes: Mapping[Node, str]) -> str:
    return style.shorten(notes.get(box.nodes[0], ""), 60) if box.role == "node" else ""


def _fill(box: Box, fills: Mapping[Node, str] | None) -> str:
    if fills is None or box.role in ("input", "output"):
        return plain_fill(box)
    return min(
        (fills[node] for node in box.nodes if node in fills), key=style.luminance, default=style.NEUTRAL
    )


def _arrow(points: Sequence[Point]) -> tuple[Shape, Shape]:
    (x, y), (tip_x, tip_y) = points[-2:]
    scale = ARROWHEAD / 2 / max(math.hypot(tip_x - x, tip_y - y), 1)
    across, along = (tip_y - y) * scale, (x - tip_x) * scale
    return Curve(points[:-1]), Polygon(
        [(x + across, y + along), points[-1], (x - across, y - along)], style.MUTED
    )


def _dot(diagram: Diagram, notes: Sequence[str], fills: Mapping[Node, str] | None) -> str:
    """The same boxes and arrows with their text, for other Graphviz tools."""
    import graphviz

    def label(*rows: str) -> str:
        text = "\\n".join(row.replace("\\", "\\\\").replace("&", "&amp;") for row in rows if row)
        return str(graphviz.nohtml(text))

    root = graphviz.Digraph(node_attr={"shape": "box", "style": "rounded,filled", "fontname": style.FONTS[0]})
    frames = [
        graphviz.Digraph(f"cluster{index}", graph_attr={"label": label(frame.title), "style": "dashed"})
        for index, frame in enumerate(diagram.frames)
    ]
    for index, (box, note) in enumerate(zip(diagram.boxes, notes, strict=True)):
        fill, text = (
            _fill(box, fills),
            label(*box.stubs, box.title, box.name, *box.details, *box.results, note),
        )
        holder = root if box.frame is None else frames[box.frame]
        holder.node(f"n{index}", text, fillcolor=fill, fontcolor=style.ink_on(fill))
    for inner, frame in reversed(list(zip(frames, diagram.frames, strict=True))):
        (root if frame.parent is None else frames[frame.parent]).subgraph(inner)
    root.edges((f"n{tail}", f"n{head}") for tail, head in diagram.arrows)
    return str(root.source)
