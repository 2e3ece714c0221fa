"""Which authored nodes each foreign kernel ran: by name where there is one, else by kind and order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.expr import Symbol
from ynnviz.formats.profiles.recording import ForeignKernel

_KINDS = {
    "product": "conv|depthwise|transposeconv|deconv|dense|fullyconnected|gemm|matmul|batchmatmul|batchmatrix",
    "maxpool": "maxpool",
    "average": "averagepool|avgpool|globalaverage|mean|reducemean",
    "concat": "concat",
    "gelu": "gelu|biasgelu|fastgelu|erf",
    "reshape": "reshape|flatten|squeeze|unsqueeze",
    "pad": "pad|constantpad",
    "multiply": "mul",
    "subtract": "sub",
    "divide": "div",
    "resize": "resize",
    "convert": "convert|cast|quantize|dequantize",
}
"""The runtimes' names for one kind of operator, as the start of a name that has only lower-case letters."""


def _kind(label: str) -> str:
    letters = re.sub("[^a-z]", "", label.partition("(")[0].lower())
    letters = letters.removeprefix("fused").removeprefix("qlinear")
    if letters.startswith("convert"):
        return "convert"
    return next((kind for kind, starts in _KINDS.items() if re.match(starts, letters)), letters)


def match_kernels(graph: Graph, kernels: Sequence[ForeignKernel]) -> list[tuple[Node, ...]]:
    """For each kernel, its nodes in the graph's order. No node goes to two kernels."""
    owners: dict[Node, int] = {}
    by_name, producers = graph.lookup.named_operators, graph.lookup.named_producers
    for index, kernel in enumerate(kernels):
        named = [by_name[name] for name in kernel.nodes if name in by_name][:1]
        if kernel.tensors:
            named = named or [producers[name] for name in kernel.tensors if name in producers]
        for node in named:
            owners.setdefault(node, index)
    for node, index in list(owners.items()):
        # A TFLite operator with a fused activation is two nodes, of which the first has the tensor's name.
        for value in node.inputs:
            if value.producer and value.producer in map(by_name.get, kernels[index].tensors):
                owners.setdefault(value.producer, index)
    _absorb_producers(graph, kernels, owners)
    owners.update(_by_order(graph, kernels, owners))
    _absorb_producers(graph, kernels, owners)
    _absorb_consumers(graph, kernels, owners)
    _absorb_producers(graph, kernels, owners)
    matches: list[list[Node]] = [[] for _ in kernels]
    for node in graph.nodes:
        if node in owners:
            matches[owners[node]].append(node)
    return list(map(tuple, matches))


def _absorb_producers(graph: Graph, kernels: Sequence[ForeignKernel], owners: dict[Node, int]) -> None:
    """A fused kernel takes the unclaimed nodes that only it reads, back to one of its own kind."""
    whole = {
        index
        for node, index in owners.items()
        if _kind(node.operator.label) == _kind(kernels[index].kind) != "gelu"
    }
    for node in reversed(graph.nodes):
        readers = {owners.get(reader) for value in node.outputs for reader in graph.consumers[value]}
        if node in owners or len(readers) != 1 or (index := readers.pop()) is None:
            continue
        if kernels[index].may_be_fused and index not in whole:
            owners[node] = index
            if _kind(node.operator.label) == _kind(kernels[index].kind):
                whole.add(index)


def _absorb_consumers(graph: Graph, kernels: Sequence[ForeignKernel], owners: dict[Node, int]) -> None:
    """An unclaimed node that keeps its operand's shape ran in the last fused kernel that feeds it."""
    for node in graph.nodes:
        feeding = [(owners[value.producer], value) for value in node.inputs if value.producer in owners]
        if node in owners or not feeding or _kind(node.operator.label) in ("product", "maxpool", "average"):
            continue
        index, value = max(feeding, key=lambda pair: pair[0])
        if kernels[index].may_be_fused and value.shape == node.outputs[0].shape:
            owners[node] = index


def _by_order(graph: Graph, kernels: Sequence[ForeignKernel], owners: dict[Node, int]) -> dict[Node, int]:
    """Pairs nameless kernels with nodes of their kind, where the counts agree and one order is possible."""
    claimed = set(owners.values())
    waiting, candidates = defaultdict(list), defaultdict(list)
    for index, kernel in enumerate(kernels):
        if index not in claimed:
            waiting[_kind(kernel.kind)].append(index)
    for node in graph.nodes:
        if node not in owners:
            candidates[_kind(node.operator.label)].append(node)
    return {
        candidates[kind][place]: indices[place]
        for kind, indices in waiting.items()
        if len(indices) == len(candidates[kind])
        for place in _fixed_places(graph, candidates[kind])
        if _fits(candidates[kind][place], kernels[indices[place]])
    }


def _fixed_places(graph: Graph, nodes: Sequence[Node]) -> Iterator[int]:
    """The places of those nodes that need all before them, and that all after them need."""
    bits = {node: 1 << place for place, node in enumerate(nodes)}
    needs: dict[Node, int] = {}
    for node in graph.nodes:
        needs[node] = bits.get(node, 0)
        for value in node.inputs:
            needs[node] |= needs[value.producer] if value.producer else 0
    needed_by_the_rest = -1
    for place in reversed(range(len(nodes))):
        needed_by_the_rest &= needs[nodes[place]]
        if needs[nodes[place]] == (2 << place) - 1 and needed_by_the_rest >> place & 1:
            yield place


def _fits(node: Node, kernel: ForeignKernel) -> bool:
    shape = node.outputs[0].shape
    return kernel.shape is None or (
        len(shape) == len(kernel.shape)
        and all(
            ours == theirs for ours, theirs in zip(shape, kernel.shape, strict=True) if isinstance(ours, int)
        )
    )


def sizes_seen(kernels: Sequence[ForeignKernel], matches: Sequence[Sequence[Node]]) -> dict[str, int]:
    """The symbols that can be read off the kernels' result shapes."""
    return {
        ours.name: theirs
        for kernel, nodes in zip(kernels, matches, strict=True)
        if nodes and kernel.shape is not None and _fits(nodes[-1], kernel)
        for ours, theirs in zip(nodes[-1].outputs[0].shape, kernel.shape, strict=True)
        if isinstance(ours, Symbol)
    }
