"""Minima, maxima and clamps."""

from __future__ import annotations

import math
from typing import Protocol

from ynncore.graph.node import Node, Value
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.activations import HardSigmoid, Square
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.passes.rebuild import derive
from ynncore.passes.rule import Outcome, fusion, not_merged, rule
from ynncore.passes.rules.operands import uniform_value, with_constant
from ynncore.passes.uses import Uses


class Bounded(Protocol):
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def both_bounds(first: Bounded, second: Bounded) -> tuple[float, float]:
    """The bounds of one clamp after another. Disjoint ranges give a single point, not an empty range."""
    low, high = (min(max(end, second.low), second.high) for end in (min(first.low, first.high), first.high))
    return low, high


@rule(Op.MIN, Op.MAX)
def extremum_to_clamp(node: Node) -> Outcome:
    """max(x, c) -> clamp(x, c, ∞);  min(x, c) -> clamp(x, -∞, c)"""
    for x, operand in with_constant(node):
        is_number = x.dtype.is_float or x.dtype.is_integer
        if is_number and x.type == node.outputs[0].type and (bound := uniform_value(operand)) is not None:
            return (Clamp(low=bound) if node.operator == Math(Op.MAX) else Clamp(high=bound))(x)
    return None


@fusion(Clamp)
def merge_clamps(node: Node, uses: Uses) -> Outcome:
    """clamp(clamp(x, a, b), c, d) -> clamp(x, clamp(a, c, d), clamp(b, c, d))"""
    match node:
        case Node(Clamp() as second, (Value(Node(Clamp() as first) as inner) as between,)):
            if any(map(math.isnan, (first.low, first.high, second.low, second.high))):
                return not_merged(node, inner, "one of their bounds is NaN")
            if reason := uses.shared(between, node):
                return not_merged(node, inner, reason)
            return derive(inner, inner.inputs, Clamp(*both_bounds(first, second))).outputs
    return None


@rule(Clamp)
def drop_useless_clamp(node: Node) -> Outcome:
    """clamp(x, a, b) -> x, where x is known to lie in [a, b]"""
    (x,) = node.inputs
    assert isinstance(node.operator, Clamp)
    low, high = _range_of(x)
    return x if node.operator.low <= low and high <= node.operator.high else None


def _range_of(x: Value) -> tuple[float, float]:
    """Bounds on the elements that are not NaN."""
    if x.producer is not None and x.dtype.is_float:
        match x.producer.operator:
            case Math(Op.ABS | Op.EXP) | Square():
                return 0, math.inf
            case Math(Op.SIGMOID) | HardSigmoid():
                return 0, 1
            case Math(Op.TANH):
                return -1, 1
            case Clamp(low, high):
                return min(low, high), high
    return x.dtype.limits
