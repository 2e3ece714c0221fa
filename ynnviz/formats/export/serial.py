"""Sorting, suppression, compaction and sizes from data, which have no index expressions to fall back on."""

from __future__ import annotations

from ynncore.graph.instantiate import arrays_for, instantiate
from ynncore.graph.node import Node
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.opaque import Opaque
from ynncore.ir.types import DType
from ynncore.ops.dynamic.compaction import NonZero, Unique
from ynncore.ops.dynamic.reading import ReadSizes
from ynncore.ops.dynamic.sorting import ArgSort, TopK
from ynncore.ops.dynamic.suppression import NonMaxSuppression
from ynnviz.formats.export import shapes
from ynnviz.formats.export.rules import exports
from ynnviz.formats.export.stages import translate_arrays
from ynnviz.formats.export.wires import Wire, apply_for_results, cast, constant


def _sortable(x: Wire) -> Wire:
    """The same order in a type that runtimes sort."""
    wide = cast(x, x.dtype.arithmetic)
    return wide if x.dtype.is_float else cast(shapes.ordered(wide), DType.I64)


def _top(x: Wire, k: Dim, axis: int, largest: bool) -> list[Wire]:
    keys, axis = _sortable(x), axis % x.rank
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    types = [(keys.dtype, shape), (DType.I64, shape)]
    return apply_for_results("TopK", (keys, shapes.vector([k])), types, axis=axis, largest=int(largest))


@exports(ArgSort, with_empty_inputs=True)
def _arg_sort(operator: ArgSort, node: Node, x: Wire) -> Wire:
    return _top(x, node.outputs[0].shape[operator.axis], operator.axis, operator.descending)[1]


@exports(TopK)
def _top_k(operator: TopK, node: Node, x: Wire) -> list[Wire] | None:
    if _sortable(x) is not x:
        return None
    return _top(x, operator.k, operator.axis, operator.largest)


@exports(NonZero, with_empty_inputs=True)
def _non_zero(operator: NonZero, node: Node, x: Wire) -> Wire:
    truths = cast(cast(x, x.dtype.arithmetic), DType.BOOL)
    return Wire("NonZero", DType.I64, node.outputs[0].shape, (truths,))


@exports(Unique, with_empty_inputs=True)
def _unique(operator: Unique, node: Node, x: Wire) -> list[Wire]:
    keys = _sortable(x)
    types = [(keys.dtype, node.outputs[0].shape), *((y.dtype, y.shape) for y in node.outputs[1:])]
    axis = {} if operator.axis is None else {"axis": operator.axis}
    _, firsts, *rest = apply_for_results("Unique", (keys,), types, sorted=int(operator.is_sorted), **axis)
    whole = x if operator.axis is not None else shapes.reshape(x, node.outputs[2].shape)
    return [shapes.take(whole, firsts, (operator.axis or 0) % whole.rank), firsts, *rest]


@exports(NonMaxSuppression, with_empty_inputs=True)
def _suppression(
    operator: NonMaxSuppression, node: Node, boxes: Wire, scores: Wire, most: Wire, *limits: Wire
) -> Wire:
    floats = [cast(cast(x, x.dtype.arithmetic), DType.F32) for x in (boxes, scores, *limits)]
    numbers = (shapes.reshape(x, (1,)) for x in (cast(most, DType.I64), *floats[2:]))
    attributes = {"center_point_box": int(operator.centred)}
    return Wire("NonMaxSuppression", DType.I64, node.outputs[0].shape, (*floats[:2], *numbers), attributes)


@exports(ReadSizes, with_empty_inputs=True)
def _read_sizes(operator: ReadSizes, node: Node, *inputs: Wire) -> Wire:
    arrays = arrays_for(node)
    (result,) = instantiate(node, arrays)
    assert isinstance(result, Opaque)
    return translate_arrays(result.call.arguments, dict(zip(arrays, inputs, strict=True)))[0]


def bound_sizes(node: Node, results: list[Wire]) -> dict[str, Wire]:
    """A scalar for each size that a primitive binds, given its results."""
    if isinstance(node.operator, ReadSizes):
        symbols = enumerate(node.operator.symbols)
        return {symbol.name: shapes.take(results[0], constant(place), 0) for place, symbol in symbols}
    found: dict[str, Wire] = {}
    for value, wire in zip(node.outputs, results, strict=True):
        shape = Wire("Shape", DType.I64, (wire.rank,), (cast(wire, wire.dtype.arithmetic),))
        for axis, size in enumerate(value.shape):
            if isinstance(size, Symbol) and size.name in node.signature.binds:
                found.setdefault(size.name, shapes.take(shape, constant(axis), 0))
    return found
