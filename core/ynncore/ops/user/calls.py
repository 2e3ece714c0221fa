"""A graph as one node of another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir import build
from ynncore.ir.expr import Expr, Symbol
from ynncore.ir.traverse import substitute
from ynncore.ir.types import INDEX
from ynncore.ops.common.bundle import Bundle
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.user.compute import Compute
from ynncore.ordering import topological

Labels = tuple[str | None, tuple[str | None, ...]]
"""A node's name, and its outputs' names."""


@dataclass(frozen=True)
class Subgraph(Bundle):
    """A bundle of a user's operators, whose steps keep their names."""

    labels: tuple[Labels, ...]

    @classmethod
    def between(
        cls,
        kind: str,
        operands: Sequence[Value],
        results: Sequence[Value],
        names: Graph | None = None,
        **extra: Any,
    ) -> tuple[Self, tuple[Value, ...]]:
        """What leads from `operands` to `results`, and its inputs: the operands, then its other sources."""
        given = set(operands)
        outputs = [Copy()(value) if value in given or value.producer is None else value for value in results]

        def producers(values: Sequence[Value]) -> list[Node]:
            return [value.producer for value in values if value not in given and value.producer is not None]

        def labels(node: Node) -> Labels:
            if names is None or node not in names.node_names:
                return node.name, tuple(node.output_names)
            return names.node_names[node], tuple(names.value_names[value] for value in node.outputs)

        nodes = topological(producers(outputs), lambda node: producers(node.inputs))
        read = dict.fromkeys(value for node in nodes for value in node.inputs)
        inputs = (*operands, *(value for value in read if value not in given and value.producer is None))
        made = (value for node in nodes for value in node.outputs)
        positions = {value: position for position, value in enumerate((*inputs, *made))}
        positions |= {value: position for position, value in enumerate(operands)}
        steps = tuple((node.operator, tuple(positions[value] for value in node.inputs)) for node in nodes)
        places = tuple(positions[value] for value in outputs)
        return cls(kind, steps, places, tuple(map(labels, nodes)), **extra), inputs

    def decompose(self, *inputs: Value) -> list[Value]:
        # A name that only repeats its operator's label would be drawn twice.
        steps = zip(self.steps, self.labels, strict=True)
        labels = tuple((None if name == step[0].label else name, outputs) for step, (name, outputs) in steps)
        return replace(self, labels=labels).expand(inputs, "")

    def expand(self, inputs: Sequence[Value], prefix: str) -> list[Value]:
        """The results of the steps on `inputs`, as nodes whose names begin with `prefix`."""
        values = list(inputs)
        for (operator, operands), (name, outputs) in zip(self.steps, self.labels, strict=True):
            read = tuple(values[position] for position in operands)
            values += Node(
                operator, read, name and prefix + name, [n and prefix + n for n in outputs]
            ).outputs
        return [values[position] for position in self.results]


@dataclass(frozen=True)
class FunctionCall(Subgraph):
    """One call of the function `kind`. Its inputs are the arguments, then the function's constants."""

    @property
    def attributes(self) -> dict[str, Any]:
        return {"function of": f"{len(self.steps)} operator{'s' * (len(self.steps) != 1)}"}


def with_sizes(item: Any, sizes: Mapping[Symbol, Expr]) -> Any:
    """An operator, or a part of one, with other sizes in place of its symbols. If it has none, itself."""
    if isinstance(item, Expr):
        changed = substitute(item, sizes)
        return build.dim(changed) if changed is not item and changed.dtype is INDEX else changed
    if isinstance(item, Compute):
        return item.with_sizes(sizes)
    if isinstance(item, tuple):
        parts = tuple(with_sizes(part, sizes) for part in item)
        return item if all(new is old for new, old in zip(parts, item, strict=True)) else parts
    if is_dataclass(item) and not isinstance(item, type):
        old = {field.name: getattr(item, field.name) for field in fields(item) if field.init}
        new = {name: with_sizes(value, sizes) for name, value in old.items()}
        return item if all(new[name] is old[name] for name in old) else replace(item, **new)
    return item
