"""One form of the graph as a drawing per group. The script nests the drawings of the open groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.traverse import resolve
from ynnviz.views import scene, style
from ynnviz.views.explorer.forms import Form
from ynnviz.views.explorer.formulas import FormulaTable
from ynnviz.views.explorer.groups import NodeGroup, group_nodes, nodes_under
from ynnviz.views.graph import describe
from ynnviz.views.graph.cards import STUB, card_shapes, card_size, plain_fill
from ynnviz.views.graph.diagram import Box, Boxes, census, terminals
from ynnviz.views.graph.layout import LayoutProblem, lay_out
from ynnviz.views.markup import NodeIds

_FEW_NODES = 24
_PAGE_WIDTH = 940
_CENSUS_WIDTH = 30


class Levels:
    """`groups[0]` is the whole graph. Boxes leave room for the shapes at the `largest` sizes."""

    def __init__(self, form: Form, authored: Graph, largest: Mapping[str, int]) -> None:
        self.form, self.formulas, self.largest = form, FormulaTable(), largest
        self._authored, self._ids = authored, NodeIds(authored)
        self.groups = [group_nodes(form)]
        self._parents: dict[NodeGroup | Node, int] = {}
        for index, group in enumerate(self.groups):
            self._parents.update(dict.fromkeys(group.members, index))
            self.groups += [member for member in group.members if isinstance(member, NodeGroup)]
        self._places = {group: index for index, group in enumerate(self.groups)}

    def ids(self, nodes: Sequence[Node]) -> list[int]:
        return sorted(set(self._ids(origin for node in nodes for origin in self.form.origins[node])))

    def first_open(self) -> list[int]:
        """All groups of a small graph, and of another those that hold most of it."""
        total, opened = len(self.groups[0].nodes), self.groups[:1]
        for group in self.groups[1:]:
            is_most = 2 * len(group.nodes) > total and len(group.members) <= _FEW_NODES
            if (total <= _FEW_NODES or is_most) and self.groups[self._parents[group]] in opened:
                opened.append(group)
        return [self._places[group] for group in opened]

    def index(self) -> dict[str, Any]:
        """What search needs: each node with its authored ids and its group, and how the groups nest."""
        graph, authored = self.form.graph, self._authored
        outputs = {value: name for name, value in authored.outputs.items()}

        def tensor_names(node: Node) -> Iterator[str]:
            """An input or a constant is found at the operators that read it."""
            for origin in self.form.origins[node]:
                for value in (*origin.outputs, *(x for x in origin.inputs if x.producer is None)):
                    if value in authored.value_names:
                        yield from (authored.value_names[value], authored.lookup.file_names[value])
                        yield outputs.get(value, "")

        nodes = [
            {
                "name": style.printable(node.name or name),
                "label": style.printable(node.operator.label),
                "tensors": style.printable(" ".join(dict.fromkeys(tensor_names(node)))),
                "types": [self.formulas.type_index(value.type) for value in node.outputs],
                "ids": self.ids([node]),
                "group": self._parents[node],
            }
            for node, name in graph.node_names.items()
        ]
        parents = [self._parents.get(group) for group in self.groups]
        for value in (*graph.inputs.values(), *graph.outputs.values()):
            self.formulas.type_index(value.type)
        formulas = {"rows": self.formulas.rows, "types": self.formulas.types}
        titles = [style.printable(group.title) for group in self.groups]
        return {"nodes": nodes, "parents": parents, "titles": titles, "open": self.first_open(), **formulas}

    def draw(self, index: int) -> dict[str, Any]:
        """The group's members as SVG at the origin, each with its place, and the arrows between them."""
        level = _Level(self, self.groups[index], is_root=not index)
        notes = [" " * (box.role in ("node", "run")) for box in level.boxes]
        sizes = tuple(map(card_size, level.boxes, notes))
        folds = not index and self.first_open() == [0]
        layout = lay_out(
            LayoutProblem(sizes, tuple(level.arrows), (None,) * len(sizes), (), _PAGE_WIDTH * folds)
        )
        boxes = []
        for box, note, member, place in zip(level.boxes, notes, level.members, layout.boxes, strict=True):
            shapes = card_shapes(box, note, replace(place, x=0, y=0), plain_fill(box))
            svg = scene.group_svg(scene.Group(shapes, self.ids(box.nodes), box.tooltip, box.role))
            entry: dict[str, Any] = {
                "svg": svg,
                "place": [round(n, 1) for n in (place.x, place.y, place.width, place.height)],
            }
            if isinstance(member, NodeGroup):
                entry |= {"group": self._places[member], "title": box.title, "heading": STUB * len(box.stubs)}
            boxes.append(entry)
        arrows = [
            [tail, head, [[round(x, 1), round(y, 1)] for x, y in points]]
            for (tail, head), points in zip(level.arrows, layout.arrows, strict=True)
        ]
        return {
            "size": [layout.width, layout.height],
            "gutters": layout.gutters,
            "boxes": boxes,
            "arrows": arrows,
        }


class _Level(Boxes):
    def __init__(self, levels: Levels, group: NodeGroup, is_root: bool) -> None:
        graph = levels.form.graph
        super().__init__(graph)
        self._levels = levels
        self.members: list[NodeGroup | Node | None] = []
        source: dict[Value, int] = {}
        outside: list[tuple[int, Value]] = []
        for box, values in terminals("input", graph.inputs if is_root else {}):
            source |= dict.fromkeys(values, self._add_member(None, box, values[:1]))
        for member in group.members:
            nodes = nodes_under(member)
            if isinstance(member, NodeGroup):
                head = self._add_member(member, self._closed(member), nodes[-1].outputs[:1])
            else:
                box = self._card(member, member, member.inputs, None)
                box = replace(box, name=_within(box.name, member, group))
                head = self._add_member(member, box, member.outputs if len(member.outputs) <= 2 else ())
            source.update((value, head) for node in nodes for value in node.outputs)
            operands = list(dict.fromkeys(v for node in nodes for v in node.inputs if v.data is None))
            self._connect(operands, source, head)
            outside += [(head, value) for value in operands if value not in source]
        # The one arrow into the frame speaks for the first box, if nothing else comes in.
        for head, value in outside[len({value for _, value in outside}) == 1 :]:
            self._add_stub(head, graph.value_names[value])
        for box, values in terminals("output", graph.outputs if is_root else {}):
            self._connect(values, source, self._add_member(None, box, values[:1]))
        self.arrows = self._with_stubs()

    def _add_member(self, member: NodeGroup | Node | None, box: Box, results: Sequence[Value]) -> int:
        """The first rows of results get keys, and text as wide as the script may make it."""
        largest, formulas = self._levels.largest, self._levels.formulas
        texts = [
            f"{str(value.type).partition('[')[0]}[{','.join(str(resolve(n, largest)) for n in value.shape)}]"
            for value in results
        ]
        keys = tuple(str(formulas.type_index(value.type)) for value in results)
        self.members.append(member)
        return self._add(replace(box, results=(*texts, *box.results[len(texts) :]), result_keys=keys))

    def _closed(self, group: NodeGroup) -> Box:
        tooltip = f"{style.printable(group.title)}\n{style.plural(len(group.nodes), 'operator')}"
        details = tuple(census(group.nodes, _CENSUS_WIDTH))
        # The blank name keeps the corner free for the button that opens the group.
        title = style.shorten(group.title, 30)
        return Box("run", title, "  ", details, nodes=group.nodes, tooltip=tooltip)


def _within(shown: str, node: Node, group: NodeGroup) -> str:
    """A node's name without the scopes that its frame already gives."""
    _, scope, rest = (node.name or "").split(";")[0].rpartition(group.title) if group.title else ("", "", "")
    return describe.short_name(rest[1:]) if scope and rest[1:] and rest[0] in "/." else shown
