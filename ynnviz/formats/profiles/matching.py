"""Which authored nodes each foreign kernel ran: by name where there is one, else by kind and order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ynncore.graph.feeds import symbol_values
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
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
        if kernel.position is not None and not named:
            named = _at_position(graph, kernel.position, kernel.shape)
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


def _at_position(graph: Graph, position: int, shape: tuple[int, ...] | None) -> list[Node]:
    """The file's node of that number. Those that the runtime adds have higher numbers."""
    result = graph.file_order[position] if position < len(graph.file_order) else None
    node = graph.lookup.named_producers.get(result or "")
    return [node] if node is not None and _fits(node.outputs[0], shape) else []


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
        if _fits(candidates[kind][place].outputs[0], kernels[indices[place]].shape)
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


def _fits(value: Value, shape: tuple[int, ...] | None) -> bool:
    if shape is None:
        return True
    pairs = zip(value.shape, shape, strict=False)
    return value.rank == len(shape) and all(ours == theirs for ours, theirs in pairs if isinstance(ours, int))


def sizes_seen(
    graph: Graph, kernels: Sequence[ForeignKernel], matches: Sequence[Sequence[Node]]
) -> dict[str, int]:
    """The symbols that can be read off the shapes of the kernels' operands and results, the surest first."""
    pairs: list[tuple[Value, tuple[int, ...]]] = []
    for kernel, nodes in zip(kernels, matches, strict=True):
        if nodes and len(nodes[0].inputs) == len(kernel.input_shapes):
            pairs += zip(nodes[0].inputs, kernel.input_shapes, strict=True)
    pairs = [(value, shape) for value, shape in pairs if value.is_input]
    for kernel, nodes in zip(kernels, matches, strict=True):
        if nodes and kernel.shape is not None:
            pairs.append((nodes[-1].outputs[0], kernel.shape))
    # An input may first meet a kernel of the runtime's own, such as one that changes its layout.
    pairs += (
        (x, shape) for x in graph.inputs.values() for kernel in kernels for shape in kernel.input_shapes
    )
    return symbol_values((value.shape, shape) for value, shape in pairs if _fits(value, shape))
