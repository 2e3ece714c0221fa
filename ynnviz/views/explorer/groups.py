"""Nested groups of nodes, from name scopes and repeated blocks, so that no level is too big to read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

import numpy as np

from ynncore.graph.node import Node
from ynncore.ordering import topological
from ynnviz.views.explorer.forms import Form
from ynnviz.views.graph.repeats import repeats_in

_FEW = 24
"""A level with no more members is left as it is."""
_MOST = 60
_MOST_REPAIRS = 12


@dataclass(frozen=True, eq=False)
class NodeGroup:
    """`members` are listed producers first, and no path leaves the group and comes back."""

    title: str
    members: tuple[NodeGroup | Node, ...]

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(node for member in self.members for node in nodes_under(member))


def nodes_under(member: NodeGroup | Node) -> tuple[Node, ...]:
    return member.nodes if isinstance(member, NodeGroup) else (member,)


def group_nodes(form: Form) -> NodeGroup:
    return _scoped(form, form.graph.nodes, 0)


def _scoped(form: Form, nodes: Sequence[Node], depth: int) -> NodeGroup:
    """The group of nodes that share `depth` scopes, titled with the last of those and any more they share."""
    paths = [form.paths[node] for node in nodes]
    shared = depth
    while len({path[shared : shared + 1] for path in paths}) == 1 and len(paths[0]) > shared:
        shared += 1
    numbered = depth > 1 and paths[0][depth - 1][:-1].isdigit()  # "layer2.0" says more than "0".
    title = "".join(paths[0][max(depth - 1 - numbered, 0) : shared])[:-1] if nodes else ""
    keys: dict[Node, object] = {
        n: path[shared : shared + 1] or n for n, path in zip(nodes, paths, strict=True)
    }
    members = [unit[0] if len(unit) == 1 else _scoped(form, unit, shared + 1) for unit in _units(keys)]
    return NodeGroup(title, _chunked(_with_repeats(members)))


def _units(keys: dict[Node, object]) -> list[list[Node]]:
    """The nodes with each key, producers first. A key on a cycle is cut into consecutive stretches."""
    stretches = [list(stretch) for _, stretch in groupby(keys, keys.get)]
    for repair in range(_MOST_REPAIRS + 1):
        needs: dict[object, dict[object, None]] = {key: {} for key in keys.values()}
        for node, key in keys.items():
            needs[key] |= {keys[v.producer]: None for v in node.inputs if v.producer in keys}
            needs[key].pop(key, None)
        try:
            TopologicalSorter(needs).prepare()
            break
        except CycleError as error:
            tangled = set(error.args[1] if repair < _MOST_REPAIRS - 1 else needs)
            for stretch in stretches:
                keys.update(dict.fromkeys(stretch, stretch[0]) if keys[stretch[0]] in tangled else {})
    units: dict[object, list[Node]] = {key: [] for key in topological(needs, needs.__getitem__)}
    for node, key in keys.items():
        units[key].append(node)
    return list(units.values())


def _with_repeats(members: list[NodeGroup | Node]) -> list[NodeGroup | Node]:
    if len(members) <= _FEW:
        return members
    labels = [" ".join(node.operator.label for node in nodes_under(member)) for member in members]
    kinds = {label: str(kind) for kind, label in enumerate(labels)}
    runs = repeats_in([kinds[label] for label in labels], np.ones(len(members), bool))
    members = list(members)
    for run in sorted(runs, key=lambda run: -run.start):
        first = run.start - run.period
        blocks = [
            members[start]
            if run.period == 1
            else NodeGroup(f"repeat {number}", _chunked(members[start : start + run.period]))
            for number, start in enumerate(range(first, run.stop, run.period), 1)
        ]
        whole = len(labels) == run.stop - first
        members[first : run.stop] = (
            blocks if whole else [NodeGroup(f"{len(blocks):,} repeats", _chunked(blocks))]
        )
    return members


def _chunked(members: Sequence[NodeGroup | Node]) -> tuple[NodeGroup | Node, ...]:
    if len(members) <= _MOST:
        return tuple(members)
    step = max(math.ceil(len(members) / _FEW), 10)
    chunks = [members[start : start + step] for start in range(0, len(members), step)]
    return tuple(
        chunk[0] if len(chunk) == 1 else NodeGroup(f"part {number} of {len(chunks)}", _chunked(chunk))
        for number, chunk in enumerate(chunks, 1)
    )
