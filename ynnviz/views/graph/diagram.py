"""What the drawing of a graph holds: boxes of text, arrows and frames, with no positions yet."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Unknown
from ynncore.ops.control.operators import Control
from ynncore.stages.families import family_of
from ynnviz.views import style
from ynnviz.views.graph import describe
from ynnviz.views.graph.repeats import NodeRun

_ROW = 44
_FAR = 12
_TOO_FAR = 80
_FEW_ENDS = 8


@dataclass(frozen=True)
class Box:
    """`details` are small print, `results` the types that leave, and `stubs` name far operands.

    `result_keys` let a script find the first rows of `results`.
    """

    role: Literal["node", "part", "run", "input", "output"]
    title: str
    name: str = ""
    details: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    nodes: tuple[Node, ...] = ()
    tooltip: str = ""
    family: str | None = None
    frame: int | None = None
    stubs: tuple[str, ...] = ()
    result_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Frame:
    """The outline of an opened composite."""

    title: str
    node: Node
    parent: int | None


class Boxes:
    """Boxes, added producers first, and the values that pass between them."""

    def __init__(self, graph: Graph) -> None:
        self.boxes: list[Box] = []
        self._graph = graph
        self._carried: dict[tuple[int, int], str] = {}

    def _add(self, box: Box) -> int:
        self.boxes.append(box)
        return len(self.boxes) - 1

    def _connect(self, values: Sequence[Value], source: dict[Value, int], head: int) -> None:
        for value in values:
            if source.get(value, head) != head:
                self._carried[source[value], head] = self._graph.value_names.get(value, str(value.type))

    def _add_stub(self, head: int, name: str) -> None:
        stubs = _at_most([*self.boxes[head].stubs, f"from {describe.short_name(name, 28)}"], 4)
        self.boxes[head] = replace(self.boxes[head], stubs=tuple(stubs))

    def _card(self, node: Node, owner: Node, operands: Sequence[Value], frame: int | None) -> Box:
        label = node.operator.label
        if isinstance(node.operator, Control):  # Its single numbers belong to the operators in its bodies.
            operands = [value for value in operands if value.data is not None and value.data.size > 1]
        details = _wrapped(describe.attribute_texts(node), " · ") + _constants(operands)
        if isinstance(node.operator, Unknown):
            details.insert(0, "unknown operator: cannot run")
        results = [str(value.type) for value in node.outputs]
        if len(results) > 2:
            results = [f"{count} × {text}" for text, count in Counter(results).items()]
        results += dict.fromkeys(str(v.type.quantization) for v in node.outputs if v.type.quantization)
        name = self._graph.node_names.get(node, label) if node.name is None else node.name
        return Box(
            "node" if node is owner else "part",
            describe.short_name(label),
            "" if name == label else describe.short_name(name),
            tuple(details),
            tuple(style.shorten(text, 72) for text in _at_most(results, 4)),
            (owner,),
            describe.node_details(self._graph, owner),
            family_of(node),
            frame,
        )

    def _with_stubs(self) -> list[tuple[int, int]]:
        """The arrows. One that would cross much of the graph becomes a stub that names its value."""
        levels = [0] * len(self.boxes)
        heads = defaultdict(list)
        for tail, head in self._carried:
            levels[head] = max(levels[head], levels[tail] + 1)
            heads[tail].append(head)
        for tail in reversed(range(len(self.boxes))):  # The layout moves a side branch down to its reader.
            levels[tail] = min((levels[head] - 1 for head in heads[tail]), default=levels[tail])
        arrows = []
        for tail, readers in heads.items():
            far = sum(levels[head] - levels[tail] > _FAR for head in readers)
            for head in readers:
                if levels[head] - levels[tail] <= (_FAR if far > 2 else _TOO_FAR):
                    arrows.append((tail, head))
                else:
                    self._add_stub(head, self._carried[tail, head])
        return arrows


class Diagram(Boxes):
    """`arrows` are (tail, head) places in `boxes`, and each tail comes before its head."""

    def __init__(self, graph: Graph, opened: Collection[Node], runs: Sequence[NodeRun]) -> None:
        super().__init__(graph)
        self.frames: list[Frame] = []
        self._opened = opened
        source: dict[Value, int] = {}
        for box, values in terminals("input", graph.inputs):
            source |= dict.fromkeys(values, self._add(box))
        starts = {run.start: run for run in runs}
        position = 0
        while position < len(graph.nodes):
            if run := starts.get(position):
                self._add_run(run, source)
            else:
                node = graph.nodes[position]
                self._add_node(node, node, source, {}, None)
            position = run.stop if run else position + 1
        for box, values in terminals("output", graph.outputs):
            self._connect(values, source, self._add(box))
        self.arrows = self._with_stubs()

    def _add_node(
        self, node: Node, owner: Node, source: dict[Value, int], bound: dict[Value, Value], frame: int | None
    ) -> None:
        """Add `node`, which is `owner` or a part of it. `bound` gives each placeholder's real value."""
        operands = [bound.get(value, value) for value in node.inputs]
        if node in self._opened and isinstance(node.operator, Control):
            self._add_control(node, node.operator, owner, source, operands, frame)
            return
        parts = node.signature.decomposition
        if node not in self._opened or parts is None or not parts.nodes:
            head = self._add(self._card(node, owner, operands, frame))
            self._connect(node.inputs, source, head)
            source.update(dict.fromkeys(node.outputs, head))
            return
        title = self._graph.describe(node) if node is owner else node.operator.label
        self.frames.append(Frame(style.printable(title), owner, frame))
        pairs = zip(parts.inputs, node.inputs, strict=True)
        inner = {placeholder: source[value] for placeholder, value in pairs if value in source}
        frame = len(self.frames) - 1
        for part in parts.nodes:
            self._add_node(part, owner, inner, dict(zip(parts.inputs, operands, strict=True)), frame)
        results = zip(node.outputs, parts.outputs, strict=True)
        source.update({value: inner.get(result, len(self.boxes) - 1) for value, result in results})

    def _add_control(
        self,
        node: Node,
        control: Control,
        owner: Node,
        source: dict[Value, int],
        operands: Sequence[Value],
        frame: int | None,
    ) -> None:
        """A frame for each body, whose results lead to the box of the branch or loop."""
        ends = []
        for name, body in control.bodies.items():
            entering = control.entering(body, node.inputs).items()
            inner = {placeholder: source[value] for placeholder, value in entering if value in source}
            if body.nodes:
                self.frames.append(Frame(name, owner, frame))
            own_frame = len(self.frames) - 1
            for part in body.nodes:
                self._add_node(part, owner, inner, control.entering(body, operands), own_frame)
            ends.append((body.outputs, inner))
        head = self._add(self._card(node, owner, (), frame))
        self._connect(node.inputs[: control.deciding_inputs], source, head)
        for results, inner in ends:
            self._connect(results, inner, head)
        source.update(dict.fromkeys(node.outputs, head))

    def _add_run(self, run: NodeRun, source: dict[Value, int]) -> None:
        nodes = self._graph.nodes[run.start : run.stop]
        title = style.plural(len(nodes), "operator")
        details = census(nodes)
        if run.period:
            details.insert(0, f"the {style.plural(run.period, 'operator')} above, repeated")
            title = f"{len(nodes) // run.period} × more"
        tooltip = f"From {self._graph.describe(nodes[0])}\nto {self._graph.describe(nodes[-1])}"
        results = tuple(style.shorten(str(value.type), 72) for value in nodes[-1].outputs[:1])
        head = self._add(Box("run", title, "", tuple(details), results, nodes, tooltip))
        for node in nodes:
            self._connect(node.inputs, source, head)
            source.update(dict.fromkeys(node.outputs, head))


def terminals(
    role: Literal["input", "output"], ends: Mapping[str, Value]
) -> Iterator[tuple[Box, list[Value]]]:
    """Of many ends, those of one type whose names differ only in numbers share a box, as a cache's do."""
    alike: dict[object, list[str]] = {}
    for name, value in ends.items():
        kind = (re.sub(r"\d+", "", name), str(value.type)) if len(ends) > _FEW_ENDS else name
        alike.setdefault(kind, []).append(name)
    for names in alike.values():
        values = [ends[name] for name in names]
        box = _terminal(role, names[0], values[0])
        if len(names) > 1:
            count, last = style.plural(len(names), role), describe.short_name(names[-1])
            producers = tuple(dict.fromkeys(value.producer for value in values if value.producer))
            tooltip = f"{count}, from {box.title} to {last}: {describe.type_text(values[0])}"
            box = replace(box, title=f"{box.title} … {last}", name=count, nodes=producers, tooltip=tooltip)
        yield box, values


def _terminal(role: Literal["input", "output"], name: str, value: Value) -> Box:
    results = [str(value.type), *([str(value.type.quantization)] if value.type.quantization else [])]
    return Box(
        role,
        describe.short_name(name),
        role if value.data is None else "constant output",
        results=tuple(style.shorten(text, 72) for text in results),
        nodes=(value.producer,) if value.producer else (),
        tooltip=f"{role} {style.printable(name)}: {describe.type_text(value)}",
    )


def census(nodes: Sequence[Node], width: int = _ROW) -> list[str]:
    """Rows such as "2 conv2d, 1 add"."""
    counts = Counter(node.operator.label for node in nodes).most_common()
    return _wrapped([f"{count} {label}" for label, count in counts], ", ", width)


def _constants(operands: Sequence[Value]) -> list[str]:
    """The constant operands. Where one comes before a computed operand, • marks the latter's place."""
    texts = ["•" if value.data is None else describe.constant_text(value) for value in operands]
    constants = [text for text in texts if text != "•"]
    if not constants:
        return []
    first, *rest = constants if texts[-len(constants) :] == constants else texts
    return _wrapped([f"{'of' if len(rest) >= len(constants) else 'with'} {first}", *rest], ", ")


def _wrapped(texts: Sequence[str], separator: str, width: int = _ROW) -> list[str]:
    rows: list[str] = []
    for text in texts:
        if rows and len(rows[-1] + separator + text) <= width:
            rows[-1] += separator + style.printable(text)
        else:
            rows.append(style.shorten(text, width))
    return _at_most(rows, 3)


def _at_most(rows: list[str], limit: int) -> list[str]:
    return rows if len(rows) <= limit else [*rows[: limit - 1], f"{rows[limit - 1]} …"]
