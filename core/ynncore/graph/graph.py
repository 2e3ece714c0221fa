"""A graph: named outputs and whatever they reach."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph.checks import Check
from ynncore.graph.lookup import Lookup
from ynncore.graph.node import Node, Value, nodes_of, symbols_in
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Expr
from ynncore.text import quoted

T = TypeVar("T")


class Names(Generic[T]):
    """Hands out distinct names, adding _1, _2, ... to one that is taken."""

    def __init__(self) -> None:
        self.of: dict[T, str] = {}
        self.owner: dict[str, T] = {}
        self._suffix: dict[str, int] = {}

    def assign(self, item: T, wish: str) -> str:
        if item not in self.of:
            name = wish
            while name in self.owner:
                self._suffix[wish] = self._suffix.get(wish, 0) + 1
                name = f"{wish}_{self._suffix[wish]}"
            self.of[item], self.owner[name] = name, item
        return self.of[item]


class VariantFinder(Protocol):
    def find(self, graph: Graph, shapes: Mapping[str, Sequence[int]]) -> Graph | None: ...


class Graph:
    """Immutable. `inputs` fixes the inputs' order and keeps those that no output needs."""

    metadata: bytes = b""
    """What its file says about the model, such as class names and licence, to be written back on saving."""
    checks: tuple[Check, ...] = ()
    """Conditions on sizes that none of its nodes holds, since they came from nodes that were folded away."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of another name for an input or an output, such as a TFLite signature's, and its own name."""
    file_order: tuple[str, ...] = ()
    """The first result of each node of its file, in the order in which ONNX Runtime numbers them."""
    variants: VariantFinder | None = None
    """Only a graph straight from a file has them. See `ynncore.graph.variants`."""

    def __init__(self, outputs: Mapping[str, Value], inputs: Sequence[Value] = ()) -> None:
        self.outputs = dict(outputs)
        self.nodes: tuple[Node, ...] = tuple(nodes_of(list(self.outputs.values())))
        used = (value for node in self.nodes for value in (*node.inputs, *node.outputs))
        self.values: tuple[Value, ...] = tuple(dict.fromkeys((*inputs, *used, *self.outputs.values())))
        self.inputs: dict[str, Value] = {}
        for value in self.values:
            if value.is_input and self.inputs.setdefault(value.name or "", value) is not value:
                raise ArgumentError(
                    f"two different inputs are named '{value.name}'. Rename one, or use one for both."
                )

    def with_outputs(self, outputs: Mapping[str, Value], inputs: Sequence[Value] | None = None) -> Graph:
        """The graph that a pass has made of this one. It has the same metadata, and takes the same sizes."""
        graph = Graph(outputs, tuple(self.inputs.values()) if inputs is None else inputs)
        graph.metadata, graph.aliases, graph.file_order = self.metadata, self.aliases, self.file_order
        graph.keep_checks(self.checks, (node for node in self.nodes if node not in self.blocked))
        return graph

    def keep_checks(self, checks: Iterable[Check], nodes: Iterable[Node]) -> None:
        """Finish a new graph with the checks that its sizes rest on, and those of the nodes it came from."""
        held = {check.condition for node in self.nodes for check in node.signature.checks}
        lost = {check.condition: check for check in checks if check.condition not in held}
        for node in nodes:
            for check in node.signature.checks:
                if check.condition not in held:
                    lost.setdefault(check.condition, Check(check.condition, f"{node}: {check.message}"))
        given = symbols_in(size for value in self.inputs.values() for size in value.shape)
        self.checks = tuple(check for check in lost.values() if symbols_in([check.condition]) <= given)

    @cached_property
    def conditions(self) -> frozenset[Expr]:
        """All that the sizes must meet for it to run."""
        nodes = (node for node in self.nodes if node not in self.blocked)
        checks = (*self.checks, *(check for node in nodes for check in node.signature.checks))
        return frozenset(check.condition for check in checks)

    @cached_property
    def blocked(self) -> frozenset[Node]:
        """The nodes with unknown operators, and those that depend on them. Their types are guesses."""
        found: set[Node] = set()
        for node in self.nodes:
            if isinstance(node.operator, Unknown) or any(value.producer in found for value in node.inputs):
                found.add(node)
        return frozenset(found)

    def runnable_part(self) -> Graph:
        """The graph without its blocked nodes. What they read becomes an output."""
        if not self.blocked:
            return self
        read = (value for node in self.nodes if node in self.blocked for value in node.inputs)
        ends = (value for value in (*self.outputs.values(), *read) if value.producer not in self.blocked)
        return Graph({self.value_names[value]: value for value in ends}, tuple(self.inputs.values()))

    @cached_property
    def consumers(self) -> dict[Value, tuple[Node, ...]]:
        """The distinct nodes that read each value."""
        readers: dict[Value, list[Node]] = {value: [] for value in self.values}
        for node in self.nodes:
            for value in dict.fromkeys(node.inputs):
                readers[value].append(node)
        return {value: tuple(nodes) for value, nodes in readers.items()}

    @cached_property
    def data_sizes(self) -> frozenset[str]:
        """The symbols that get their values from data, during a run."""
        return frozenset(name for node in self.nodes for name in node.signature.binds)

    @cached_property
    def node_names(self) -> dict[Node, str]:
        """A distinct name for each node: its own if it is the first to have it, else a numbered one."""
        names: Names[Node] = Names()
        for node in self.nodes:
            if node.name and node.name not in names.owner:
                names.assign(node, node.name)
        return {node: names.assign(node, node.name or node.operator.label) for node in self.nodes}

    @cached_property
    def value_names(self) -> dict[Value, str]:
        """A distinct name for each value. An unnamed one is called after its output or its node."""
        names: Names[Value] = Names()
        named = ((value.name, value) for value in self.values if value.name)
        for name, value in (*self.inputs.items(), *self.outputs.items(), *named):
            if name not in names.owner:
                names.assign(value, name)
        for node in self.nodes:
            for value in node.outputs:
                names.assign(value, value.name or self.node_names[node])
        return {value: names.assign(value, value.name or "constant") for value in self.values}

    @cached_property
    def lookup(self) -> Lookup:
        """The nodes and tensors under every name that stands for them, and the nodes' scopes."""
        ports = self.inputs | self.outputs
        others = {alias: ports[name] for alias, name in self.aliases if name in ports}
        return Lookup(self.node_names, self.value_names, others | self.outputs)

    def __getstate__(self) -> dict[str, object]:
        """Producers go first, so that pickle never recurses down a long chain."""
        names = (
            "nodes",
            "values",
            "inputs",
            "outputs",
            "metadata",
            "aliases",
            "file_order",
            "checks",
            "variants",
        )
        return {name: getattr(self, name) for name in names}

    def describe(self, node: Node) -> str:
        return f"{node.operator.label} '{self.node_names[node]}'"

    def require_known_operators(self, wanted: Sequence[Value] | None = None) -> None:
        """Refuses to compute the `wanted` values, or the outputs, if they depend on unknown operators."""
        nodes = self.nodes if wanted is None else nodes_of(wanted)
        unknown = {node: node.operator for node in nodes if isinstance(node.operator, Unknown)}
        if not unknown:
            return
        causes = [node for node, operator in unknown.items() if not operator.rests_on_guess] or list(unknown)
        groups: dict[tuple[str, str], list[Node]] = {}
        for node in causes:
            groups.setdefault((unknown[node].kind, unknown[node].reason), []).append(node)
        lines = []
        for (kind, reason), group in groups.items():
            names = [self.node_names[node] for node in group]
            count = f" ({len(names)} nodes)" if len(names) > 1 else ""
            lines.append(f"{kind} {quoted(names, most=3)}{count}: {reason}")
            if line := group[0].source.line:
                lines.append(f"  at {line}")
        raise UnsupportedError(
            listing(f"{len(causes)} node(s) cannot run:", lines)
            + "\nTensors that do not depend on them can be had from fetch or inspect. "
            "To supply an operator, pass a yv.Registry to yv.load."
        )


class NarrowedGraph(Graph):
    """A quantized or fp16 graph. `reasons` says, by name, why a node lacks the types that were asked for."""

    def __init__(self, graph: Graph, reasons: Mapping[str, str]) -> None:
        vars(self).update(vars(graph))
        self.reasons = dict(reasons)

    @property
    def left_wider(self) -> list[str]:
        """The names of those nodes that hold no quantized tensor at all."""
        nodes = (node for node, name in self.node_names.items() if name in self.reasons)
        return [self.node_names[node] for node in nodes if not any(x.type.quantization for x in node.inputs)]

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "reasons": self.reasons}


def listing(heading: str, lines: Iterable[str]) -> str:
    return "\n  ".join((heading, *lines))
