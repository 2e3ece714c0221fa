"""From the names that users give to the nodes and tensors that they mean. It is `graph.lookup`.

A graph shows one name for each node and tensor. It also accepts its outputs' names, the names that its
file gave, and the name of a scope such as "layer2" or "encoder/attention".
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ynncore.errors import ArgumentError
from ynncore.graph.node import Node, Value
from ynncore.hints import names_like

Scopes = tuple[str, ...]
"""Outermost first. Each keeps the separator after it, so that joined scopes read as a name does."""

_DEEPEST = 16


class UnknownName(ArgumentError, KeyError):
    """A name that no tensor has."""

    def __str__(self) -> str:
        return str(self.args[0])


class Lookup:
    def __init__(
        self, node_names: Mapping[Node, str], value_names: Mapping[Value, str], outputs: Mapping[str, Value]
    ) -> None:
        self._node_names, self._value_names, self._outputs = node_names, value_names, outputs

    def tensor(self, name: object) -> Value:
        """The tensor of that name, or else the result of the operator or the scope of that name."""
        if not isinstance(name, str):
            raise UnknownName(f"a tensor's name must be a string, not {type(name).__name__}.")
        if name not in self.tensors:
            raise UnknownName(f"no tensor is named {name!r}.{names_like(name, self._shown)}")
        return self.tensors[name]

    def node(self, name: object, caller: str) -> Node:
        """The operator of that name, or else the one that gives the tensor of that name."""
        if not isinstance(name, str):
            raise ArgumentError(f"{caller}: an operator's name must be a string, not {type(name).__name__}.")
        if name in self.operators:
            return self.operators[name]
        if name in self.tensors:
            raise ArgumentError(
                f"{caller}: '{name}' is an input or a constant. Name an operator that reads it."
            )
        hint = names_like(name, [known for known in self._shown if known in self.operators])
        raise ArgumentError(f"{caller}: no operator is named {name!r}.{hint}")

    def nodes(self, names: object, caller: str) -> list[Node]:
        """The operators of one name or of several. A scope or a PyTorch module stands for all in it."""
        is_several = isinstance(names, Iterable) and not isinstance(names, str)
        found: list[Node] = []
        for name in names if is_several else [names]:  # type: ignore[attr-defined]
            node = self.node(name, caller)
            is_module = self._node_names[node] == name and node.source.module is not None
            if name in self.members and (is_module or name not in self._own_operators):
                found += self.members[name]
            found.append(node)
        return list(dict.fromkeys(found))

    def shown_name(self, name: str) -> str:
        """`name`, with the name shown in place of a file's name at its start. Stages are named so."""
        ends = [len(name), *(match.start() for match in re.finditer(r"[._]", name))]
        for end in sorted(ends, reverse=True):
            if name[:end] in self._by_node_name:
                return self._node_names[self._by_node_name[name[:end]]] + name[end:]
        return name

    @cached_property
    def tensors(self) -> dict[str, Value]:
        """Every name that stands for a tensor. A tensor's own name wins over an operator's."""
        last = {scope: members[-1] for scope, members in self.members.items()}
        results = {
            name: node.outputs[0] for name, node in (last | self._by_node_name).items() if node.outputs
        }
        return self._by_first_part | results | self._by_tensor_name

    @cached_property
    def operators(self) -> dict[str, Node]:
        """Every name that stands for an operator. An operator's own name wins over a tensor's."""
        producers = {name: value.producer for name, value in self.tensors.items() if value.producer}
        return producers | self._own_operators

    @cached_property
    def named_operators(self) -> dict[str, Node]:
        """Operators by their own names alone, shown or in the file, but for those that were counted off."""
        return {name: node for name, node in self._by_node_name.items() if node.name}

    @cached_property
    def named_producers(self) -> dict[str, Node]:
        """Operators by the names of their results, shown or in the file."""
        return {name: value.producer for name, value in self._by_tensor_name.items() if value.producer}

    @cached_property
    def file_names(self) -> dict[Value, str]:
        """Each tensor's name in its file, or the name shown if it has no other."""
        renamed = {shown: old for old, shown in self._renamed_tensors.items()}
        return {value: renamed.get(name, name) for value, name in self._value_names.items()}

    @cached_property
    def scopes(self) -> dict[Node, Scopes]:
        """Where each node lies. One named as a scope lies in it, and an unnamed one with its producer."""
        parts = {node: _parts(node.name) for node in self._node_names if node.name}
        known = {path[:length] for path in parts.values() for length in range(1, len(path))}
        scopes: dict[Node, Scopes] = {}
        for node in self._node_names:
            if node in parts:
                scopes[node] = parts[node] if parts[node] in known else parts[node][:-1]
            else:
                scopes[node] = next((scopes[value.producer] for value in node.inputs if value.producer), ())
        return scopes

    @cached_property
    def members(self) -> dict[str, list[Node]]:
        """The nodes in each scope, producers first."""
        members: dict[str, list[Node]] = {}
        for node, scopes in self.scopes.items():
            for depth in range(1, len(scopes) + 1) if node.name else ():
                members.setdefault("".join(scopes[:depth])[:-1], []).append(node)
        return members

    @cached_property
    def _shown(self) -> list[str]:
        return list(dict.fromkeys((*self._node_names.values(), *self._outputs, *self._value_names.values())))

    @cached_property
    def _own_operators(self) -> dict[str, Node]:
        return self.named_producers | self._by_node_name

    @cached_property
    def _by_node_name(self) -> dict[str, Node]:
        shown = {name: node for node, name in self._node_names.items()}
        return {old: shown[new] for old, new in self._renamed_nodes.items() if new in shown} | shown

    @cached_property
    def _by_tensor_name(self) -> dict[str, Value]:
        shown = {**self._outputs, **{name: value for value, name in self._value_names.items()}}
        return {old: shown[new] for old, new in self._renamed_tensors.items() if new in shown} | shown

    @cached_property
    def _by_first_part(self) -> dict[str, Value]:
        """TensorFlow joins the names of all that it fused with semicolons. The first names the result."""
        made = ((self.file_names[value], value) for node in self._node_names for value in node.outputs)
        return {name.partition(";")[0]: value for name, value in made if ";" in name}

    @cached_property
    def _renamed_nodes(self) -> dict[str, str]:
        return {
            node.site.file_name: node.name
            for node in self._authored()
            if node.site and node.site.file_name and node.name
        }

    @cached_property
    def _renamed_tensors(self) -> dict[str, str]:
        return dict(pair for node in self._authored() if node.site for pair in node.site.file_tensors)

    def _authored(self) -> Iterator[Node]:
        """The nodes, and those that they stand for through any number of rewrites."""
        pending, seen = list(self._node_names), set(self._node_names)
        while pending:
            node = pending.pop()
            yield node
            pending += (origin for origin in node.origins if origin not in seen)
            seen.update(node.origins)


def _parts(name: str) -> Scopes:
    """Slashes part a name's scopes, or dots where it has none."""
    separator = "/" if "/" in name else "."
    return tuple(part + separator for part in name.split(separator) if part)[:_DEEPEST]
