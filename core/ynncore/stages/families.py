"""The kind of work that an operator or a stage does, read from its definition."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from ynncore.graph.node import Node, Signature
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Apply, Guard, Op, Previous, Read, Reduce
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Stage
from ynncore.ir.traverse import walk
from ynncore.ir.write import Write
from ynncore.ops.control.operators import bodies_of
from ynncore.stages.node_work import node_stages

WEIGHTED_SUM, REDUCTION, MOVEMENT = "weighted sum", "reduction", "data movement"
FAMILIES = (WEIGHTED_SUM, REDUCTION, "elementwise", MOVEMENT, "Python function", "cannot run")
"""A composite is of the first kind that any of its parts is."""

_families: WeakKeyDictionary[Signature, str] = WeakKeyDictionary()


def family_of(node: Node) -> str:
    """One of `FAMILIES`. It comes from the definition, so a user's own operator has one."""
    if isinstance(node.operator, Unknown):
        return "cannot run"
    if node.signature not in _families:
        parts = [part for body in bodies_of(node).values() for part in body.nodes]
        found = map(family_of, parts) if parts else map(stage_family, node_stages(node))
        _families[node.signature] = heaviest(found)
    return _families[node.signature]


def heaviest(families: Iterable[str]) -> str:
    return min(families, key=FAMILIES.index, default=MOVEMENT)


def stage_family(stage: Stage) -> str:
    if isinstance(stage, Opaque):
        return "Python function"
    if isinstance(stage, Write):
        return MOVEMENT if stage.op is None else REDUCTION
    body = stage.body
    parts = list(walk(body))
    if any(isinstance(part, Reduce | Previous) for part in parts):
        products = any(isinstance(part, Apply) and part.op is Op.MUL for part in parts)
        return WEIGHTED_SUM if products and len(stage.sources) > 1 else REDUCTION
    while isinstance(body, Guard):
        body = body.then
    return MOVEMENT if isinstance(body, Read) else "elementwise"
