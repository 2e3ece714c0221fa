"""An operator's definition at chosen elements: the values there, and the cells that they read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from ynncore.evaluate.arrays import evaluate_stage
from ynncore.evaluate.graphs import evaluate_body
from ynncore.evaluate.grid import Grid
from ynncore.graph.instantiate import instantiate
from ynncore.graph.node import Node, Value
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Var
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant, Stage, stages_of
from ynncore.ir.traverse import reads_in, resolve, walk
from ynncore.ir.types import Data
from ynncore.ir.write import Write
from ynncore.ops.control.operators import ControlCall
from ynncore.stages.stored import Stored
from ynnviz.debug.run.run import Run

Places: TypeAlias = Mapping[Var, Data]
"""The positions that each variable takes. The arrays broadcast together."""
_EVERYWHERE = np.ones((), bool)


@dataclass(frozen=True)
class OperandReads:
    """Reads of `source` at `indices` where `active` holds. A `padding` one gave way to a fill value."""

    source: Array
    indices: tuple[Data, ...]
    active: Data
    padding: bool = False


class Probe(dict[Array, Data]):
    """The contents of one node's operands and stages, each computed when it is first read."""

    def __init__(self, run: Run, node: Node) -> None:
        self.run = run
        self.operands: dict[Array, Value] = {
            Array(run.graph.value_names[value], value.dtype, value.shape): value for value in node.inputs
        }
        self.outputs = dict(zip(node.outputs, instantiate(node, list(self.operands)), strict=True))
        self.stages = stages_of(self.outputs.values())
        if not node.signature.is_foldable:  # Only a run can go through bodies, and bind sizes.
            self.update((array, run[value]) for value, array in self.outputs.items())

    def __missing__(self, array: Array) -> Data:
        if isinstance(array, Stage):
            for stage in stages_of([array]):
                if stage not in self:
                    sources = {source: self[source] for source in stage.sources}
                    self[stage] = self._evaluate(stage, sources)
        else:
            self[array] = array.data if isinstance(array, Constant) else self.run[self.operands[array]]
        return self[array]

    def _evaluate(self, stage: Stage, sources: Mapping[Array, Data]) -> Data:
        if not isinstance(stage, Opaque) or stage.call.is_foldable:
            return evaluate_stage(stage, sources, self.run.sizes)
        # It binds sizes or runs bodies, which the run has done if this is the node's own result.
        for value, array in self.outputs.items():
            if array is stage:
                return self.run[value]
        call, sizes = stage.call, self.run.sizes
        arguments = [self[array] for array in call.arguments]
        if isinstance(call, ControlCall):
            bodies = {name: partial(evaluate_body, body) for name, body in call.control.bodies.items()}
            return call.run_with(bodies, arguments, sizes)[stage.position]
        return call.run(arguments, sizes)[stage.position]

    def shape(self, array: Array) -> tuple[int, ...]:
        return tuple(resolve(extent, self.run.sizes) for extent in array.shape)

    def value(self, expr: Expr, places: Places) -> Data:
        if isinstance(expr, Var):
            return places[expr]
        free = [variable for variable in places if variable in expr.free]
        inner = (axis for part in walk(expr) if isinstance(part, ir.Reduce) for axis in part.axes)
        variables = list(dict.fromkeys((*free, *inner)))
        ranges = {v: range(int(places[v].min()), int(places[v].max()) + 1) for v in free}
        # Nothing counts as active, so the corners of the box around the places may read out of bounds.
        grid = Grid(variables, ranges, self, self.run.sizes, ~_EVERYWHERE)
        with np.errstate(all="ignore"):
            box = grid.value(expr)
        at = (places[v] - ranges[v].start if n > 1 else 0 for v, n in zip(variables, box.shape, strict=True))
        return np.asarray(box[tuple(at)])

    def spread(self, expr: ir.Reduce, places: Places) -> tuple[Places, Data] | None:
        """The places with a new leading dimension per reduced axis, and which of them are in the sum."""
        widened, inside = dict(places), _EVERYWHERE
        for axis in reversed(expr.axes):
            assert axis.extent is not None
            extent = self.value(axis.extent, places)
            if extent.max() < 1:
                return None
            widened[axis] = _leading(np.arange(extent.max()), widened)
            inside = inside & (widened[axis] < extent) if extent.size > 1 else inside
        return widened, inside

    def accesses(self, stage: Stage, indices: tuple[Data, ...]) -> Iterator[OperandReads]:
        """What the stage's elements at `indices` read."""
        if isinstance(stage, Opaque):
            return (OperandReads(source, self._all_of(source), _EVERYWHERE) for source in stage.sources)
        places = dict(zip(stage.axes, indices, strict=True))
        scan = Stored(stage, stage.axes, stage.body, ())
        if scan.scan_axis is not None and not isinstance(stage, Write):
            last = places[scan.scan_axis].max()
            if scan.mixed_axes:  # earlier steps matter all along these, but not in other sequences
                sized = zip(stage.axes, self.shape(stage), strict=True)
                spans = {a: np.arange(n) if a in scan.mixed_axes else np.unique(places[a]) for a, n in sized}
                del spans[scan.scan_axis]
                places = dict(zip(spans, np.ix_(*spans.values()), strict=True))
            places[scan.scan_axis] = _leading(np.arange(last + 1), places)
        return self._accesses((stage.body,), places, _EVERYWHERE)

    def _all_of(self, array: Array) -> tuple[Data, ...]:
        return np.ix_(*map(np.arange, self.shape(array)))

    def _accesses(self, roots: tuple[Expr, ...], places: Places, active: Data) -> Iterator[OperandReads]:
        pending, seen = list(roots), set()
        while pending and active.any():
            expr = pending.pop()
            if expr in seen or not expr.reads:
                continue
            seen.add(expr)
            match expr:
                case ir.Reduce(sources=sources):
                    if spread := self.spread(expr, places):
                        yield from self._accesses(sources, spread[0], active & spread[1])
                case ir.Guard(condition, then, otherwise) if _is_known(condition):
                    pending.append(condition)
                    chosen = self.value(condition, places)
                    yield from self._accesses((then,), places, active & chosen)
                    yield from self._accesses((otherwise,), places, active & ~chosen)
                    if is_padding(expr) and (active & ~chosen).any():
                        for read in reads_in(then)[:1]:
                            yield OperandReads(
                                read.source, self._indices(read, places), active & ~chosen, True
                            )
                case ir.Read(source, indices):
                    pending += indices
                    yield OperandReads(source, self._indices(expr, places), active)
                case _:
                    pending += expr.children

    def _indices(self, read: ir.Read, places: Places) -> tuple[Data, ...]:
        if not all(map(_is_known, read.indices)):  # a scan's own state chooses the cell
            return self._all_of(read.source)
        return tuple(self.value(index, places) for index in read.indices)


def is_padding(guard: ir.Guard) -> bool:
    """Whether the guard puts one fill value in place of the cells beyond an edge."""
    fill = guard.otherwise
    is_fill = not fill.reads or (isinstance(fill, ir.Read) and fill.source.rank == 0)
    return is_fill and guard.then.reads and not guard.condition.reads


def _is_known(expr: Expr) -> bool:
    return not any(isinstance(part, ir.Previous) for part in walk(expr))


def _leading(positions: Data, places: Places) -> Data:
    return positions.reshape(-1, *(1,) * max((place.ndim for place in places.values()), default=0))
