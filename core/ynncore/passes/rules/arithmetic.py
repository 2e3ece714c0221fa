"""Algebra that keeps every NaN and every infinity where it was."""

from __future__ import annotations

import numpy as np

from ynncore.graph.node import Node, Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ops.movement.layout import Broadcast
from ynncore.ops.pointwise.activations import Rsqrt, Square
from ynncore.ops.pointwise.elementwise import Math
from ynncore.passes.rule import Obstacle, Outcome, fusion, not_merged, rule
from ynncore.passes.rules.operands import uniform_value, with_constant
from ynncore.passes.uses import Uses

_IDENTITIES = {Math(Op.ADD): 0, Math(Op.SUB): 0, Math(Op.MUL): 1, Math(Op.DIV): 1, Math(Op.POW): 1}


def _negated(value: Value) -> Value | None:
    match value:
        case Value(Node(Math(Op.NEG), (x,))) if x.type == value.type:
            return x
    return None


@rule(Op.NEG)
def cancel_negations(node: Node) -> Outcome:
    """-(-x) -> x"""
    return _negated(node.inputs[0])


@rule(Op.ADD, Op.SUB, Op.MUL)
def absorb_negation(node: Node) -> Outcome:
    """a + (-b) -> a - b;  a - (-b) -> a + b;  (-a)·(-b) -> a·b"""
    left, right = node.inputs
    match node.operator, _negated(left), _negated(right):
        case Math(Op.ADD), _, Value() as b:
            return Math(Op.SUB)(left, b)
        case Math(Op.ADD), Value() as a, _:
            return Math(Op.SUB)(right, a)
        case Math(Op.SUB), _, Value() as b:
            return Math(Op.ADD)(left, b)
        case Math(Op.MUL), Value() as a, Value() as b:
            return Math(Op.MUL)(a, b)
    return None


@rule(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POW)
def drop_identity_operand(node: Node) -> Outcome:
    """x·1, x/1, x^1, x - 0, x + 0 -> x"""
    assert isinstance(node.operator, Math)
    for x, operand in with_constant(node):
        if x.type != node.outputs[0].type or uniform_value(operand) != _IDENTITIES[node.operator]:
            continue
        if x.dtype.is_float and node.operator.op in (Op.ADD, Op.SUB):
            assert operand.data is not None
            # Only adding -0 and subtracting +0 leave both zeros as they are.
            is_negative = np.signbit(operand.data)
            if np.any(~is_negative if node.operator.op is Op.ADD else is_negative):
                return Obstacle(node, "removed", "it turns -0 into +0, which decides the sign of 1/x")
        return x
    return None


@rule(Op.SUB, Op.DIV)
def cancel_self(node: Node) -> Outcome:
    """x - x -> 0, for integers"""
    x, other = node.inputs
    if x is not other:
        return None
    if node.operator == Math(Op.DIV):
        return Obstacle(node, "replaced by 1", "x/x is not 1 where x is 0, infinite or NaN")
    if x.dtype.is_float:
        return Obstacle(node, "replaced by 0", "x - x is NaN where x is infinite or NaN")
    return Broadcast(x.shape)(scalar(0, x.dtype))


@rule(Op.MUL)
def multiply_to_square(node: Node) -> Outcome:
    """x·x -> square(x)"""
    x, other = node.inputs
    return Square()(x) if x is other else None


@rule(Op.POW, merges=False)
def expand_small_power(node: Node) -> Outcome:
    """x^0 -> 1;  x^2 -> square(x);  x^3 -> square(x)·x;  x^4 -> square(square(x));  x^-1 -> 1/x"""
    x, exponent = node.inputs
    if x.shape != node.outputs[0].shape:
        return None
    match uniform_value(exponent):
        case 0:
            return Broadcast(x.shape)(scalar(1, x.dtype))
        case 2:
            return Square()(x)
        case 3 | 4 if x.dtype.arithmetic is not x.dtype and x.dtype.is_float:
            return Obstacle(node, "expanded", f"each product would be rounded to {x.dtype}")
        case 3:
            return Math(Op.MUL)(Square()(x), x)
        case 4:
            return Square()(Square()(x))
        case -1 if x.dtype.is_float:
            return Math(Op.DIV)(scalar(1, x.dtype), x)
        case 0.5 | -0.5:
            return Obstacle(node, "made a square root", "the two differ where x is -infinity or -0")
    return None


@fusion(Op.DIV)
def divide_by_root(node: Node, uses: Uses) -> Outcome:
    """x/√y -> x·rsqrt(y), where y is broadcast"""
    match node.inputs:
        case x, Value(Node(Math(Op.SQRT), (y,)) as root) as divisor:
            if build.product(y.shape) == build.product(node.outputs[0].shape):
                return not_merged(root, node, "each root is used once, so no division would be saved")
            if reason := uses.shared(divisor, node):
                return not_merged(root, node, reason)
            return Math(Op.MUL)(x, Rsqrt()(y))
    return None
