"""A few nodes that fail a run whose sizes break what the graph assumed of them.

Where two sizes were taken to be equal, the file uses one for both. Were the other to differ, or to be
stretched from 1, the result would be wrong. No output depends on the guard, so it costs a runtime next to
nothing, and loading turns it back into a check.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from ynncore.graph.graph import Graph
from ynncore.graph.node import symbols_in
from ynncore.ir.expr import Apply, Expr, Op, Symbol
from ynncore.ir.types import DType
from ynncore.ordering import topological
from ynnviz.formats.export import shapes
from ynnviz.formats.export.formulas import size
from ynnviz.formats.export.translate import WiredGraph
from ynnviz.formats.export.wires import NAMED, Wire, apply, cast, constant, elementwise
from ynnviz.formats.onnx.steps import SIZE_GUARD


def size_guard(graph: Graph, translation: WiredGraph) -> Wire | None:
    """A reshape of one element to as many as the truth of the assumptions. None if there are none."""
    given = symbols_in(extent for value in graph.inputs.values() for extent in value.shape)

    def is_assumed(condition: Expr) -> bool:
        return isinstance(condition, Apply) and condition.op is Op.EQ and symbols_in([condition]) <= given

    held = (check.condition for node in graph.nodes for check in node.signature.checks)
    conditions = dict.fromkeys((*filter(is_assumed, held), *(check.condition for check in graph.checks)))
    truths = [*map(size, conditions), *_namesakes_agree(graph, translation)]
    if not truths:
        return None
    count = cast(reduce(lambda a, b: elementwise("And", a, b), truths), DType.I64)
    guard = apply("Reshape", constant([[0]]), shapes.reshape(count, (1,)), shape=(1,), allowzero=1)
    guard = Wire(NAMED, guard.dtype, guard.shape, (guard,), name=SIZE_GUARD)
    for wire in topological([guard], lambda wire: () if wire in translation.owners else wire.operands):
        translation.owners.setdefault(wire, SIZE_GUARD)
    return guard


def _namesakes_agree(graph: Graph, translation: WiredGraph) -> Iterator[Wire]:
    """A symbol is measured where it first appears. Each later axis of that name must be as long."""
    seen: set[Symbol] = set()
    for value in graph.inputs.values():
        for axis, extent in enumerate(value.shape):
            if isinstance(extent, Symbol):
                if extent in seen:
                    x = cast(translation.wires[value], value.dtype.arithmetic)
                    own = shapes.take(Wire("Shape", DType.I64, (x.rank,), (x,)), constant(axis), 0)
                    yield elementwise("Equal", own, size(extent), dtype=DType.BOOL)
                seen.add(extent)
