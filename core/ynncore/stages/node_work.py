"""The work that one operator's definition asks for, before any scheduling."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ynncore.graph.instantiate import instantiate
from ynncore.graph.node import Node, Signature, Value
from ynncore.graph.operator import Unknown
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ir.stage import Stage, stages_of
from ynncore.ir.write import loop_form
from ynncore.stages.flops import flops
from ynncore.stages.stored import Stored

_flops: WeakKeyDictionary[Signature, Dim] = WeakKeyDictionary()


def node_stages(node: Node) -> list[Stage]:
    return stages_of(instantiate(node))


def node_flops(node: Node) -> Dim:
    """Arithmetic operations, with a multiply-add as two."""
    if isinstance(node.operator, Unknown):
        return 0
    if node.signature not in _flops:
        parts = node.signature.decomposition
        if parts is None:
            counts = [flops(Stored(stage, *loop_form(stage), ())) for stage in node_stages(node)]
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
