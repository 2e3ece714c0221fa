"""Any stage as ONNX operators, for the operators that ONNX has no counterpart to.

Each variable owns one axis of a broadcasting grid, counted from the right, so an expression is a tensor
over just the variables that it depends on. Reads become transposes or gathers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.ir import algebra, build
from ynncore.ir import expr as ir
from ynncore.ir.expr import Dim, Expr, Op, Var
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant, stages_of
from ynncore.ir.traverse import substitute, walk
from ynncore.ir.types import DType
from ynncore.ir.write import Write
from ynncore.ops.common.axes import flat_index
from ynnviz.formats.export import shapes
from ynnviz.formats.export.formulas import Formula
from ynnviz.formats.export.scans import translate_scan
from ynnviz.formats.export.wires import Wire, apply, cast, constant, right_aligned


def translate_arrays(outputs: Sequence[Array], known: Mapping[Array, Wire]) -> list[Wire]:
    wires = dict(known)
    for stage in stages_of(outputs):
        if isinstance(stage, Opaque):
            raise UnsupportedError("it is a Python function. Define it with yv.compute to save it.")
        earlier = next((expr for expr in walk(stage.body) if isinstance(expr, ir.Previous)), None)
        if earlier is not None:
            wires[stage] = translate_scan(stage, earlier.axis, [_wire_of(x, wires) for x in stage.sources])
        elif isinstance(stage, Write):
            wires[stage] = _write(stage, wires)
        else:
            wires[stage] = _over(stage.axes, stage.body, wires)
    return [_wire_of(array, wires) for array in outputs]


def _over(axes: Sequence[Var], body: Expr, wires: Mapping[Array, Wire]) -> Wire:
    guarded = any(isinstance(expr, ir.Guard) for expr in walk(body))
    grid = _Grid({axis: axis.size for axis in axes}, wires, guarded, {})
    return shapes.broadcast(grid.wire(body), [axis.size for axis in axes])


def _write(stage: Write, wires: Mapping[Array, Wire]) -> Wire:
    """One scatter into the flattened array."""
    base, places, values = (
        shapes.reshape(x, [build.product(x.shape)])
        for x in (
            wires[stage.base],
            _over(stage.over, flat_index(stage.places, stage.shape), wires),
            _over(stage.over, stage.value, wires),
        )
    )
    if stage.dtype is DType.BOOL:
        base, values = cast(base, DType.U8), cast(values, DType.U8)
    reduction: dict[str, Any] = {} if stage.op is None else {"reduction": stage.op.name.lower()}
    flat = apply("ScatterElements", base, places, values, shape=base.shape, **reduction)
    return shapes.reshape(cast(flat, stage.dtype), stage.shape)


def _wire_of(array: Array, wires: Mapping[Array, Wire]) -> Wire:
    return constant(array.data, array.dtype) if isinstance(array, Constant) else wires[array]


class _Grid(Formula):
    """With `guarded`, some of the points that are computed are never used, and may read out of bounds."""

    def __init__(
        self,
        extents: Mapping[Var, Dim],
        wires: Mapping[Array, Wire],
        guarded: bool,
        known: Mapping[Expr, Wire],
    ) -> None:
        super().__init__(known)
        self._extents, self._wires, self._guarded = extents, wires, guarded
        self._places = {variable: place for place, variable in enumerate(extents)}

    def _translate(self, expr: Expr) -> Wire:
        match expr:
            case Var():
                return self._spread(shapes.count_to(self._extents[expr]), [self._places[expr]])
            case ir.Read():
                return self._read(expr)
            case ir.Reduce():
                return self._reduce(expr)
        return super()._translate(expr)

    def _spread(self, x: Wire, places: Sequence[int | None]) -> Wire:
        """x with each axis at its place in the grid. An axis with no place has size 1."""
        start = len(self._places) - x.rank
        if start >= 0 and all(place in (None, start + axis) for axis, place in enumerate(places)):
            return x  # A reshape would hide an elementwise operator from other tools' fusions.
        first = min((place for place in places if place is not None), default=len(self._places))
        axes = {place: [axis] for axis, place in enumerate(places)}
        return shapes.arrange(x, [axes.get(place, []) for place in range(first, len(self._places))])

    def _varying(self, x: Wire) -> dict[int, int]:
        """The axis of x at each place where it varies."""
        return {len(self._places) - x.rank + axis: axis for axis, n in enumerate(x.shape) if n != 1}

    def _read(self, read: ir.Read) -> Wire:
        x = _wire_of(read.source, self._wires)
        if 0 in x.shape:
            return constant(0, x.dtype)
        indices = [self._inside(*pair) for pair in zip(read.indices, read.source.shape, strict=True)]
        varying = [self._varying(self.wire(index)) for index in indices]
        used = [place for places in varying for place in places]
        if len(used) > len(set(used)):
            flat = self.wire(flat_index(indices, read.source.shape))
            return shapes.take(shapes.reshape(x, [build.product(x.shape)]), flat, 0)
        places: list[int | None] = []
        for index, extent, own in zip(indices, read.source.shape, varying, strict=True):
            if isinstance(index, Var) and self._extents[index] == extent:
                places.append(self._places[index])
            elif extent == 1:
                places.append(None)
            else:
                chosen = shapes.arrange(self.wire(index), [[axis] for axis in own.values()])
                x = shapes.take(x, chosen, len(places))
                places += own
        return self._spread(x, places)

    def _inside(self, index: Expr, extent: Dim) -> Expr:
        is_safe = (
            not index.reads and algebra.is_nonnegative(index) and algebra.is_nonnegative(extent - 1 - index)
        )
        if not self._guarded or is_safe:
            return index
        # The simplifier trusts checked indices and ragged axes, which do not hold where a guard fails.
        return ir.Apply(Op.MIN, (ir.Apply(Op.MAX, (index, build.const(0))), build.const(extent - 1)))

    def _reduce(self, expr: ir.Reduce) -> Wire:
        # A nested reduction may reuse an outer one's variables.
        fresh = {a: build.axis(f"{a.name}'{len(self._places)}", self._longest(a)) for a in expr.axes}
        ragged = build.all_of(new < old.size for old, new in fresh.items())
        sources = [
            build.select(ragged, substitute(source, fresh), identity)
            for source, identity in zip(expr.sources, expr.reducer.identities, strict=True)
        ]
        extents = {axis: axis.size for axis in fresh.values()}
        guarded = self._guarded or not isinstance(ragged, ir.Const)
        inner = _Grid({**extents, **self._extents}, self._wires, guarded, self.known)
        match expr.reducer.op, sources:
            case Op.ADD, [ir.Apply(Op.MUL, (a, b))] if a.free & b.free >= extents.keys():
                return inner._contract(a, b, len(extents))
            case Op.ADD | Op.MUL | Op.MIN | Op.MAX as op, [source]:
                return shapes.reduce(op, inner._filled(source, len(extents)), range(len(extents)))
        count = build.product(extents.values())
        if not isinstance(count, int):
            raise UnsupportedError(
                f"ONNX cannot take the {expr.reducer.name} of {count} terms. Fix that size."
            )
        groups = [range(len(extents)), *([place] for place in range(len(extents), len(inner._places)))]
        parts = [shapes.arrange(inner._filled(source, len(extents)), groups) for source in sources]
        return _fold(expr.reducer, parts, count)[expr.component]

    def _longest(self, axis: Var) -> Dim:
        """The most steps that a reduction takes at any point of the grid."""
        extent = build.const(axis.size)
        if not extent.reads and extent.free.isdisjoint(self._extents):
            return axis.size
        if isinstance(extent, ir.Checked):
            return extent.extent - 1
        if isinstance(most := extent.limits[1], int):
            return most
        raise UnsupportedError(f"ONNX needs a bound on the {extent} terms of a reduction. Fix the sizes.")

    def _filled(self, source: Expr, count: int) -> Wire:
        """`source` on every axis of the grid, at full size on the first `count`."""
        x = self.wire(source)
        rest = right_aligned(x, len(self._places))[count:]
        return shapes.broadcast(x, (*list(self._extents.values())[:count], *rest))

    def _contract(self, left: Expr, right: Expr, count: int) -> Wire:
        """Σ left·right over the first `count` axes, as a matrix product."""
        # Widening last lets `matmul` see the narrow operands.
        a, b = (self._filled(_before_widening(factor), count) for factor in (left, right))
        in_a, in_b = (self._varying(x).keys() - range(count) for x in (a, b))
        batch, rows, columns = sorted(in_a & in_b), sorted(in_a - in_b), sorted(in_b - in_a)
        sizes = [(a if place in in_a else b).shape[place] for place in batch + rows + columns]
        stacked = [batch] if batch else []
        a = shapes.arrange(a, [*stacked, rows, range(count)])
        b = shapes.arrange(b, [*stacked, range(count), columns])
        product = shapes.matmul(cast(a, left.dtype), cast(b, right.dtype), (*a.shape[:-1], b.shape[-1]))
        return self._spread(shapes.reshape(product, sizes), batch + rows + columns)


def _before_widening(expr: Expr) -> Expr:
    return expr.value if isinstance(expr, ir.Cast) and expr.value.dtype in (DType.I8, DType.U8) else expr


def _fold(reducer: ir.Reducer, parts: Sequence[Wire], count: int) -> list[Wire]:
    """Combine along the first axis, one half with the other."""

    def combine(left: Sequence[Wire], right: Sequence[Wire]) -> list[Wire]:
        formula = Formula(dict(zip(reducer.left + reducer.right, (*left, *right), strict=True)))
        return [formula.wire(result) for result in reducer.results]

    def rows(indices: int | range) -> list[Wire]:
        return [shapes.take(part, constant(indices), 0) for part in parts]

    leftovers = []
    while count > 1:
        if count % 2:
            leftovers.append(rows(count - 1))
        count //= 2
        parts = combine(rows(range(count)), rows(range(count, 2 * count)))
    return reduce(combine, leftovers, rows(0))
