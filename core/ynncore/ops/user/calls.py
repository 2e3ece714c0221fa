"""A graph as one node of another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self

from ynncore.graph.body import changed, close, expand, own_names
from ynncore.graph.graph import Graph
from ynncore.graph.node import Body, Node, Value
from ynncore.graph.operator import placeholders
from ynncore.ir import build
from ynncore.ir.expr import Expr, Symbol
from ynncore.ir.traverse import substitute
from ynncore.ir.types import INDEX
from ynncore.ops.composing.bundle import Bundle
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.user.compute import Compute
from ynncore.text import plural


@dataclass(frozen=True)
class Subgraph(Bundle):
    """A bundle that the optimizer opens. Its operators keep their names."""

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

        def labels(node: Node) -> tuple[str | None, Sequence[str | None]]:
            if names is None or node not in names.node_names:
                return own_names(node)
            return names.node_names[node], tuple(names.value_names[value] for value in node.outputs)

        body, inputs = close(operands, outputs, labels)
        return cls(kind, body, **extra), inputs

    def decompose(self, *inputs: Value) -> list[Value]:
        def labels(node: Node) -> tuple[str | None, Sequence[str | None]]:
            # A name that only repeats its operator's label would be drawn twice.
            return None if node.name == node.operator.label else node.name, node.output_names

        return expand(self.body, inputs, labels)


@dataclass(frozen=True)
class FunctionCall(Subgraph):
    """One call of the function `kind`. Its inputs are the arguments, then the function's constants."""

    @property
    def attributes(self) -> dict[str, Any]:
        return {"function of": plural(len(self.body.nodes), "operator")}


def with_sizes(item: Any, sizes: Mapping[Symbol, Expr]) -> Any:
    """An operator, or a part of one, with other sizes in place of its symbols. If it has none, itself."""
    if isinstance(item, Expr):
        new_size = substitute(item, sizes)
        return build.dim(new_size) if new_size is not item and new_size.dtype is INDEX else new_size
    if isinstance(item, Compute):
        return item.with_sizes(sizes)
    if isinstance(item, Body):
        return _body_with_sizes(item, sizes)
    if isinstance(item, tuple):
        parts = tuple(with_sizes(part, sizes) for part in item)
        return item if all(new is old for new, old in zip(parts, item, strict=True)) else parts
    if is_dataclass(item) and not isinstance(item, type):
        old = {field.name: getattr(item, field.name) for field in fields(item) if field.init}
        new = {name: with_sizes(value, sizes) for name, value in old.items()}
        return item if all(new[name] is old[name] for name in old) else replace(item, **new)
    return item


def _body_with_sizes(body: Body, sizes: Mapping[Symbol, Expr]) -> Body:
    def resized(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value]:
        return Node(with_sizes(node.operator, sizes), inputs, node.name, node.output_names).outputs

    return changed(body, placeholders(with_sizes(value.type, sizes) for value in body.inputs), resized)
