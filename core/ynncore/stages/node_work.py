"""The work that one operator's definition asks for, before any scheduling."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ynncore.graph.graph import Graph
from ynncore.graph.instantiate import instantiate
from ynncore.graph.node import Node, Signature, Value
from ynncore.graph.operator import Unknown
from ynncore.ir import build
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.stage import Array, Stage, stages_of
from ynncore.stages.flops import flops
from ynncore.stages.stored import Stored

_flops: WeakKeyDictionary[Signature, Dim] = WeakKeyDictionary()


def node_stages(node: Node) -> list[Stage]:
    inputs = [Array(f"input{i}", value.dtype, value.shape) for i, value in enumerate(node.inputs)]
    return stages_of(instantiate(node, inputs))


def node_flops(node: Node) -> Dim:
    """Arithmetic operations, with a multiply-add as two."""
    if isinstance(node.operator, Unknown):
        return 0
    if node.signature not in _flops:
        parts = node.signature.decomposition
        if parts is None:
            counts = [flops(Stored(stage, stage.axes, stage.body, ())) for stage in node_stages(node)]
        else:
            counts = list(map(node_flops, parts.nodes))
        _flops[node.signature] = build.dim(sum(counts))
    return _flops[node.signature]


def value_bytes(value: Value) -> Dim:
    return build.ceil_div(build.product((*value.shape, value.dtype.bits)), 8)


def node_bytes(node: Node) -> Dim:
    """The size of the operands and the results, each counted once. A lookup reads no more than it gives."""
    written = sum(map(value_bytes, node.outputs))
    read = [value_bytes(value) for value in dict.fromkeys(node.inputs)]
    if isinstance(work := node_flops(node), int) and not work:
        read = [build.minimum(size, written) for size in read]
    return build.dim(sum(read, written))


def usual_sizes(graph: Graph) -> dict[str, int]:
    """A value for each symbol: 1 on a first axis, else 224 in a rank-4 input, else 128."""
    sizes: dict[str, int] = {}
    for value in graph.inputs.values():
        for axis, extent in enumerate(value.shape):
            if isinstance(extent, Symbol):
                sizes.setdefault(extent.name, 1 if axis == 0 else 224 if value.rank == 4 else 128)
    for shape in dict.fromkeys(value.shape for value in graph.values):  # Unknown operators bring their own.
        for name in sorted(
            s.name for extent in shape for s in build.const(extent).free if isinstance(s, Symbol)
        ):
            sizes.setdefault(name, 1)
    return sizes
