"""The three forms of a graph: authored, decomposed and optimized."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ynncore.graph.graph import Graph, Names
from ynncore.graph.node import Body, Node, TensorType, Value
from ynncore.graph.operator import Primitive, placeholder_arrays
from ynncore.graph.quantization import Quantization
from ynncore.ir.stage import Array
from ynncore.ops.control.operators import Control, Loop, bodies_of
from ynncore.ops.user.calls import FunctionCall
from ynncore.passes.history import History
from ynncore.passes.rebuild import relabel

FORMS = ("authored", "decomposed", "optimized")
Path = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Form:
    """Each node of `graph` has the authored nodes that it stands for, and the scopes that it lies in."""

    graph: Graph
    origins: dict[Node, tuple[Node, ...]]
    paths: dict[Node, Path]


def authored_form(graph: Graph) -> Form:
    """The graph as written, in which each call of a function, each branch and each loop is a group."""
    return _expanded(graph, lambda node: isinstance(node.operator, FunctionCall | Control))


def decomposed_form(graph: Graph) -> Form:
    """Only primitives, with a group for each composite."""
    return _expanded(graph, lambda node: True)


def optimized_form(history: History) -> Form:
    graph = history.graph
    return Form(graph, {node: node.authored for node in graph.nodes}, graph.lookup.scopes)


def _title(node: Node, name: str, path: Path) -> str:
    """A composite's operator, and its name without the scopes around it."""
    own = name.lstrip("/").removeprefix("".join(path))
    return own if own.startswith(node.operator.label) else f"{node.operator.label} '{own}'"


@dataclass(frozen=True)
class _LoopEntry(Primitive):
    """Only ever drawn. It takes a loop's limits and first state, and gives a body's counter and state."""

    types: tuple[TensorType, ...] = field(repr=False)

    @property
    def label(self) -> str:
        return "iteration"

    def define(self, *inputs: Array) -> list[Array]:
        return placeholder_arrays(self.types)

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        return self.types[output].quantization


def _entering(
    control: Control, body: Body, inputs: tuple[Value, ...], add: Callable[..., Sequence[Value]]
) -> list[Value]:
    """What a body's inputs are drawn as coming from."""
    own, captured = inputs[: control.own_inputs], inputs[control.own_inputs :][: control.captured]
    if not isinstance(control, Loop):
        return list(captured)
    entry = Node(_LoopEntry(tuple(value.type for value in body.inputs[: 1 + control.carried])), own)
    return [*add(entry, own, name="iteration"), *captured]


def _expanded(graph: Graph, opens: Callable[[Node], bool]) -> Form:
    scopes = graph.lookup.scopes
    if not any(opens(node) and bodies_of(node) for node in graph.nodes):
        return Form(graph, {node: (node,) for node in graph.nodes}, scopes)
    origins: dict[Node, tuple[Node, ...]] = {}
    paths: dict[Node, Path] = {}

    def add(node: Node, inputs: tuple[Value, ...], owner: Node, path: Path, name: str) -> Sequence[Value]:
        if isinstance(node.operator, Control) and opens(node):
            path = (*path, f"{_title(node, name, path)} ")
            for side, body in node.operator.bodies.items():
                inner = (*path, f"{side} ") if len(node.operator.bodies) > 1 else path
                entering = _entering(node.operator, body, inputs, partial(add, owner=owner, path=inner))
                inputs += tuple(add_parts(body, entering, owner, inner))
        parts = node.signature.decomposition
        if parts is None or not parts.nodes or not opens(node):
            twin = relabel(node, inputs, name, node.output_names if node is owner else (), ())
            origins[twin], paths[twin] = (owner,), path
            return twin.outputs
        inner = (*path, f"{_title(node, name, path)} ")
        return add_parts(parts, inputs, owner, inner, name if len(parts.nodes) == 1 else None)

    def add_parts(
        body: Body, inputs: Sequence[Value], owner: Node, path: Path, name: str | None = None
    ) -> list[Value]:
        names: Names[Node] = Names()

        def add_part(part: Node, operands: list[Value]) -> Sequence[Value]:
            own = names.assign(part, part.name or part.operator.label)
            return add(part, tuple(operands), owner, path, name or own)

        return body.replay(inputs, add_part, lambda constant: constant)

    new: dict[Value, Value] = {}
    for node, name in graph.node_names.items():
        results = add(node, tuple(new.get(value, value) for value in node.inputs), node, scopes[node], name)
        new.update(zip(node.outputs, results, strict=True))
    outputs = {name: new.get(value, value) for name, value in graph.outputs.items()}
    return Form(Graph(outputs, tuple(graph.inputs.values())), origins, paths)
