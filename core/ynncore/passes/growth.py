"""Which values fp16 cannot be trusted with, found from the operators alone.

Inputs and the results of layers are taken to fit in fp16, and have degree 1. A square has degree 2, its root
1 again, and a sigmoid 0. A value whose degree is beyond ±1 can overflow or vanish though all that it was
made from fits, so it stays in fp32. So do large whole numbers, which fp16 rounds above 2,048.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ynncore.evaluate.graphs import evaluate_node
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ir.types import Data, DType
from ynncore.ops.composing.precision import Widened
from ynncore.ops.movement.sources import Iota, Sizes
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math
from ynncore.ops.products.contraction import Dot, Reduction
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.statistics.normalization import LogSoftmax, Softmax
from ynncore.ops.statistics.reductions import Cumsum
from ynncore.passes.stored_weights import contents, static_values, unpacking

_UNBOUNDED = 16.0
"""The degree of an exponential or a whole number: high enough that no root brings it back."""
_ENLARGED = 0.5
"""What a long sum or an extreme factor adds. Dividing by a constant, as a mean does, takes it off again."""
_LARGE_FACTOR = 256
"""Of a constant, or a count of terms. It is the root of fp16's greatest number."""
_LEAST_NORMAL = 2.0**-14
_GREATEST_WHOLE = 2048

_BOUNDED_OPS = {Op.SIGMOID, Op.TANH, Op.ERF, Op.SIN, Op.COS, Op.ATAN2}
_BOUNDED = (activations.HardSigmoid, activations.Softsign, activations.Sign, activations.ApproxTanh)
_CHAIN_ENDS = {Math(op) for op in (Op.SQRT, Op.LOG, Op.SIN, Op.COS)} | {activations.Rsqrt()}


@dataclass(frozen=True)
class Growth:
    """A value's size is about that of an ordinary one to the power `degree`.

    `factor` is a constant's greatest magnitude, and `cause` says what took the degree beyond ±1.
    """

    degree: float
    factor: float | None = None
    cause: str = ""

    @property
    def is_wide(self) -> bool:
        return abs(self.degree) > 1


@dataclass(frozen=True)
class WideChains:
    """Why each node stays in fp32. `last_layers` end a chain, so their weights can be stored in fp16."""

    reasons: dict[Node, str]
    last_layers: set[Node]


def wide_chains(graph: Graph) -> WideChains:
    static = static_values(graph)
    layers = {node for node in graph.nodes if _is_layer(node, static)}
    inside_chains = _before_chain_ends(graph, layers)
    growth = {value: _initial(value) for value in graph.values if value.producer is None}
    found = WideChains({}, set())
    for node in graph.nodes:
        operands = [growth[value] for value in node.inputs]
        inner: list[Growth] = []
        if node not in layers:
            results = _results(node, operands, inner)
        elif operands[0].is_wide and node.outputs[0] in inside_chains:
            results = [operands[0]]  # such as a filter that averages squares
        else:
            results = [Growth(1)]
            found.last_layers.add(node)
        if unpacking(node.outputs[0]) and node.outputs[0].rank <= 1:
            results = [_of_constant(contents(node.outputs[0]))]
        own_cause = f"'{graph.node_names[node]}' {_danger(node)}"
        cause = next((operand.cause for operand in operands if operand.is_wide), own_cause)
        growth.update(zip(node.outputs, (replace(result, cause=cause) for result in results), strict=True))
        if any(each.is_wide for each in (*operands, *inner, *results)):
            found.reasons[node] = cause
    return WideChains(_before_whole_numbers(graph, layers) | found.reasons, found.last_layers)


def _is_layer(node: Node, static: set[Value]) -> bool:
    return isinstance(node.operator, Conv | Matmul) and node.inputs[1] in static


def _danger(node: Node) -> str:
    if isinstance(node.operator, Convert | Iota | Sizes):
        return "gives whole numbers, which fp16 rounds above 2,048"
    return "can go beyond fp16's range"


def _initial(value: Value) -> Growth:
    return Growth(1) if value.data is None else _of_constant(value.data)


def _of_constant(data: Data) -> Growth:
    numbers = data.astype(np.float32, copy=False)
    return Growth(0, float(max(numbers.max(initial=0), -numbers.min(initial=0))))


def _before_chain_ends(graph: Graph, layers: set[Node]) -> set[Value]:
    """The values that reach a root, a logarithm or a sine with no layer or square on the way."""
    reaching: set[Value] = set()
    for node in reversed(graph.nodes):
        stops = node in layers or node.operator in (activations.Square(), Math(Op.POW))
        stops = stops or (node.operator == Math(Op.MUL) and node.inputs[0] is node.inputs[1])
        if node.operator in _CHAIN_ENDS or (not stops and not reaching.isdisjoint(node.outputs)):
            reaching.update(node.inputs)
    return reaching


def _before_whole_numbers(graph: Graph, layers: set[Node]) -> dict[Node, str]:
    """The nodes between a layer or an input and a conversion to large integers, such as indices or sizes."""
    reasons: dict[Node, str] = {}
    for node in reversed(graph.nodes):
        operator = node.operator
        if (
            isinstance(operator, Convert)
            and _is_large_integer(operator.dtype)
            and node.inputs[0].dtype.is_float
        ):
            reasons[node] = f"'{graph.node_names[node]}' takes whole numbers, which fp16 rounds above 2,048"
        elif node.signature.binds and any(value.dtype.is_float for value in node.inputs):
            reasons[node] = f"'{graph.node_names[node]}' finds a size, which rounding could change"
        if node in reasons:
            for value in node.inputs:
                if value.producer is not None and value.dtype.is_float and value.producer not in layers:
                    reasons.setdefault(value.producer, reasons[node])
    return reasons


def _is_large_integer(dtype: DType) -> bool:
    return dtype.is_integer and dtype.limits[1] > _GREATEST_WHOLE


def _results(node: Node, operands: Sequence[Growth], stored_inside: list[Growth]) -> list[Growth]:
    """The growth of each output. That of what a composite stores on the way goes into `stored_inside`."""
    body = node.signature.decomposition
    if body is None or isinstance(node.operator, Softmax | Conv):
        degree = min(_degree(node, operands), _UNBOUNDED)
        # Whatever is computed from constants alone is taken to be a moderate constant.
        is_constant = bool(operands) and all(operand.factor is not None for operand in operands)
        results = [Growth(0, 1) if is_constant and abs(degree) <= 1 else Growth(degree)] * len(node.outputs)
    else:
        is_rounded_once = isinstance(node.operator, Widened | Matmul)

        def apply(part: Node, given: list[Growth]) -> list[Growth]:
            if isinstance(part.operator, Sizes):
                return [Growth(0, 1)]  # a count to divide by
            made = _results(part, given, [] if is_rounded_once else stored_inside)
            if not is_rounded_once:
                stored_inside.extend(made)
            return made

        results = body.replay(operands, apply, _initial)
    typed = zip(node.outputs, results, strict=True)
    return [result if value.dtype.is_float else Growth(0, result.factor) for value, result in typed]


def _degree(node: Node, operands: Sequence[Growth]) -> float:
    degrees = [operand.degree for operand in operands]
    highest = max(degrees, key=abs, default=0)
    match node.operator:
        case Iota() | Sizes():
            return 0 if _counts_in_fp16(node) else _UNBOUNDED
        case Convert() if _is_large_integer(node.inputs[0].dtype):
            known = operands[0].factor if node.inputs[0].data is not None else None
            return 0 if known is not None and known <= _GREATEST_WHOLE else _UNBOUNDED
        case Convert() if node.inputs[0].dtype.is_integer:
            return 1
        case Math(Op.EXP | Op.EXPM1) | Reduction(Op.MUL):
            return _UNBOUNDED
        case Math(Op.POW):
            exponent = node.inputs[1].data
            if exponent is None:
                return _UNBOUNDED
            return _power(degrees[0], max(exponent.ravel().tolist(), key=abs, default=1))
        case activations.Square() | activations.SquaredDifference():
            return 2 * highest
        case activations.Polynomial():
            return _UNBOUNDED
        case Math(Op.SQRT | Op.CBRT):
            return _power(highest, 0.5)
        case activations.Rsqrt():
            return _power(highest, -0.5)
        case activations.Reciprocal():
            return -highest
        case Math(Op.LOG | Op.LOG1P):
            return 1
        case Math(Op.MUL) | Dot() | Conv():
            factors = (operand.factor or 1 for operand in operands[:2])
            is_large = any(not _LEAST_NORMAL <= factor <= _LARGE_FACTOR for factor in factors)
            return _product(*degrees[:2]) + (_ENLARGED if is_large else 0)
        case Math(Op.DIV) if operands[1].factor is not None:
            return math.floor(degrees[0]) + (_ENLARGED if operands[1].factor < 1 / _LARGE_FACTOR else 0)
        case Math(Op.DIV):
            return _product(degrees[0], -degrees[1])
        case Reduction(Op.ADD) | Cumsum() if _has_many_terms(node):
            return max(math.floor(highest), 1) + _ENLARGED
        case Softmax():
            return highest if isinstance(node.operator, LogSoftmax) else 0
        case Clamp(low, high) if max(abs(low), abs(high)) <= _LARGE_FACTOR:
            return 0
        case Math(op) if op in _BOUNDED_OPS:
            return 0
    return 0 if isinstance(node.operator, _BOUNDED) else highest


def _power(degree: float, exponent: float) -> float:
    """A root also takes off what a long sum added."""
    return (math.floor(degree) if abs(exponent) < 1 else degree) * exponent


def _product(left: float, right: float) -> float:
    """Degrees add, but a quotient is not bounded just because they cancel."""
    if min(left, right) < 0 < max(left, right) and abs(left + right) < 2:
        return 1
    return left + right


def _has_many_terms(node: Node) -> bool:
    x, operator = node.inputs[0], node.operator
    assert isinstance(operator, Reduction | Cumsum)
    axes = operator.axes if isinstance(operator, Reduction) else (operator.axis,)
    count = build.product(x.shape[axis] for axis in axes)
    return not isinstance(count, int) or count > _LARGE_FACTOR


def _counts_in_fp16(node: Node) -> bool:
    """Whether a source's numbers are known now, and fp16 holds each exactly."""
    if node.signature.symbols:
        return False
    from_definition = evaluate_node(node, [], {})[0].astype(np.float64)
    with np.errstate(over="ignore"):
        return np.array_equal(from_definition.astype(np.float16), from_definition)
