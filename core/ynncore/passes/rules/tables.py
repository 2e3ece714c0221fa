"""Replacing elementwise work on one 8-bit tensor by a table of its 256 results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from ynncore.evaluate.graphs import evaluate_node
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Apply, Op, Var
from ynncore.ir.traverse import walk
from ynncore.ir.types import Data, DType
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise.elementwise import Elementwise
from ynncore.ops.quantized.rounding import Lookup, Relabel
from ynncore.passes.rule import Obstacle, Outcome, fusion
from ynncore.passes.uses import Uses

_BYTES = (DType.I8, DType.U8)
_MOST_NODES = 32
"""A longer chain becomes a table piece by piece, wherever it passes through 8 bits."""
_LOOKUP_COST = 12
"""Vector instructions that cost as much as reading a table, which goes one element at a time."""
_SLOW = {Op.DIV, Op.FLOORDIV, Op.MOD, Op.REM, Op.POW, Op.ATAN2, Op.SQRT, Op.CBRT, Op.EXP, Op.EXPM1}
_SLOW |= {Op.LOG, Op.LOG1P, Op.ERF, Op.SIN, Op.COS, Op.TAN, Op.TANH, Op.SIGMOID}


@fusion(Elementwise, Composite, Lookup)
def tabulate_chain(node: Node, uses: Uses) -> Outcome:
    """f(g(q)) -> table[q], for elementwise f and g on one 8-bit q"""
    if len(node.outputs) != 1 or (y := node.outputs[0]).dtype not in _BYTES or _cost(node) is None:
        return None
    chain, source, blocked = _longest_chain(node, uses)
    if source is None:
        return Obstacle(node, "made a table", blocked) if blocked else None
    if source.shape != y.shape or [type(link.operator) for link in chain] == [Lookup]:
        return None
    cost = sum(_cost(link) or 0 for link in chain)
    if cost <= _LOOKUP_COST:
        return Obstacle(node, "made a table", f"its {cost} vector operations cost less than a table read")
    levels = np.arange(source.dtype.limits[0], source.dtype.limits[1] + 1).astype(source.dtype.numpy)
    table = np.broadcast_to(_evaluate(chain, {source: levels})[y], 256).copy()
    return Lookup()(source, constant(table, f"{node.name}.table", y.type.quantization))


def _variables(node: Node) -> list[Value]:
    return [value for value in node.inputs if value.data is None]


def _longest_chain(last: Node, uses: Uses) -> tuple[list[Node], Value | None, str | None]:
    """The most nodes that only `last` needs and that read a single 8-bit value; and that value.

    Also says what stopped the search, if another reader did.
    """
    region, frontier = [last], dict.fromkeys(_variables(last))
    count, source, blocked = 0, None, None
    while len(region) <= _MOST_NODES:
        if len(frontier) == 1 and (only := next(iter(frontier))).dtype in _BYTES:
            count, source = len(region), only
        blocked = None
        for value in frontier:
            if value.producer and len(value.producer.outputs) == 1 and _cost(value.producer) is not None:
                if (reason := uses.shared(value, *region)) is None:
                    region.append(value.producer)
                    del frontier[value]
                    frontier.update(dict.fromkeys(_variables(value.producer)))
                    break
                blocked = reason if len(frontier) == 1 else None
        else:
            break
    return region[:count][::-1], source, blocked


def _cost(node: Node) -> int | None:
    """Vector operations per element, or None unless the node is elementwise with scalar constants."""
    if isinstance(node.operator, Lookup):
        return None if node.inputs[1].data is None else _LOOKUP_COST
    if any(value.data is not None and value.data.size != 1 for value in node.inputs):
        return None
    if isinstance(node.operator, Elementwise):
        return _formula_cost(node.operator, tuple(value.dtype for value in node.inputs))
    if isinstance(node.operator, Relabel):
        return 0
    if isinstance(node.operator, Reshape) and build.product(node.inputs[0].shape) == 1:
        return 0
    if (parts := node.signature.decomposition) is None:
        return None
    total = 0
    for part in parts.nodes:
        if (cost := _cost(part)) is None:
            return None
        total += cost
    return total


@lru_cache(maxsize=1024)
def _formula_cost(operator: Elementwise, dtypes: tuple[DType, ...]) -> int:
    formula = operator.formula(*(Var(f"x{i}", None, dtype.arithmetic) for i, dtype in enumerate(dtypes)))
    return sum(_LOOKUP_COST + 1 if e.op in _SLOW else 1 for e in walk(formula) if isinstance(e, Apply))


def _evaluate(nodes: Sequence[Node], given: Mapping[Value, Data]) -> dict[Value, Data]:
    """Elementwise nodes, run on vectors whatever shapes they were defined for."""
    known = dict(given)

    def contents(value: Value) -> Data:
        return known[value] if value.data is None else value.data.ravel()

    for node in nodes:
        operands = list(map(contents, node.inputs))
        if parts := node.signature.decomposition:
            inner = _evaluate(parts.nodes, dict(zip(parts.inputs, operands, strict=True)))
            results = [inner[value] if value.data is None else contents(value) for value in parts.outputs]
        elif isinstance(node.operator, Relabel | Reshape):
            results = operands
        else:
            results = evaluate_node(Node(node.operator, tuple(map(constant, operands))), operands, {})
        known.update(zip(node.outputs, results, strict=True))
    return known
