"""Questions that rules ask of constant operands."""

from __future__ import annotations

from collections.abc import Iterator

from ynncore.graph.node import Node, Value
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.elementwise import Math

_COMMUTATIVE = {Math(op) for op in (Op.ADD, Op.MUL, Op.MIN, Op.MAX)}


def uniform_value(value: Value) -> float | None:
    """The one number that fills a constant, if there is one. NaN is not a number here."""
    if value.data is None or value.data.size == 0:
        return None
    first = value.data.flat[0]
    if first != value.data.flat[-1] or (value.data.size > 2 and (value.data != first).any()):
        return None
    return float(first) if value.dtype.is_float else int(first)


def with_constant(node: Node) -> Iterator[tuple[Value, Value]]:
    """A binary node's operands as (x, constant), in each order that its operator allows."""
    left, right = node.inputs
    if right.data is not None:
        yield left, right
    if left.data is not None and node.operator in _COMMUTATIVE:
        yield right, left
