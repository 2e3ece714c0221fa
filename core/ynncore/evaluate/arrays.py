"""Stages evaluated with NumPy, each one whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ynncore.evaluate.grid import Grid
from ynncore.ir import build, scalars
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Op, Var
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array, Constant, Stage, stages_of
from ynncore.ir.traverse import resolve, rewrite, walk
from ynncore.ir.types import Data
from ynncore.ir.write import Write


def evaluate_arrays(
    outputs: Sequence[Array], known: Mapping[Array, Data], sizes: Mapping[str, int]
) -> list[Data]:
    """The contents of `outputs`, which may be read-only views of `known` arrays."""
    contents = dict(known)
    for stage in stages_of(outputs):
        if isinstance(stage, Opaque) and stage not in contents:
            contents.update(zip(stage.call.results, _call(stage.call, contents, sizes), strict=True))
        elif stage not in contents:
            contents[stage] = evaluate_stage(stage, contents, sizes)
    return [array.data if isinstance(array, Constant) else contents[array] for array in outputs]


def evaluate_stage(stage: Stage, contents: Mapping[Array, Data], sizes: Mapping[str, int]) -> Data:
    if isinstance(stage, Opaque):
        return _call(stage.call, contents, sizes)[stage.position]
    if isinstance(stage, Write):
        return _write(stage, contents, sizes)
    shape = tuple(resolve(extent, sizes) for extent in stage.shape)
    if 0 in shape:
        return np.empty(shape, stage.dtype.numpy)
    nodes = list(walk(stage.body))
    reduced = (axis for node in nodes if isinstance(node, ir.Reduce) for axis in node.axes)
    variables = list(dict.fromkeys((*stage.axes, *reduced)))
    grid = Grid(variables, dict(zip(stage.axes, map(range, shape), strict=True)), contents, sizes)
    scan = next((node for node in nodes if isinstance(node, ir.Previous)), None)
    with np.errstate(all="ignore"):
        result = grid.value(stage.body) if scan is None else _scan(grid, stage, scan.axis)
    return np.broadcast_to(result.reshape(result.shape[: stage.rank]), shape)


def evaluate_expression(expr: Expr, values: Mapping[Var, Data]) -> Data:
    """An expression that reads no memory, on arrays that broadcast together."""
    grid = Grid([], {}, {}, {})
    grid.known.update(values.items())
    with np.errstate(all="ignore"):
        return grid.value(expr)


def _call(call: PythonCall, contents: Mapping[Array, Data], sizes: Mapping[str, int]) -> list[Data]:
    return call.run([a.data if isinstance(a, Constant) else contents[a] for a in call.arguments], dict(sizes))


def _write(stage: Write, contents: Mapping[Array, Data], sizes: Mapping[str, int]) -> Data:
    def at_each_point(expr: Expr) -> Data:
        part = Stage(stage.name, expr.dtype, tuple(axis.size for axis in stage.over), stage.over, expr)
        return evaluate_stage(part, contents, sizes).ravel()

    result: Data = np.array(contents[stage.base], order="C")
    places, values = tuple(map(at_each_point, stage.places)), at_each_point(stage.value)
    if stage.op is None:
        result[places] = values
    else:
        combine = scalars.FUNCTIONS[stage.op]
        assert isinstance(combine, np.ufunc)
        with np.errstate(all="ignore"):
            combine.at(result, places, values)
    return result


def _scan(grid: Grid, stage: Stage, along: Var) -> Data:
    """Step by step, with each `Previous` as its initial value and then as a read of the step before."""
    place = stage.axes.index(along)
    match stage.body:
        case ir.Apply(Op.ADD, (ir.Previous(_, ir.Const(0 as zero), ()), term)) if not _looks_back(term):
            terms = grid.value(term)
            shape = [len(grid.ranges[axis]) for axis in stage.axes]
            whole = np.broadcast_to(terms.reshape(terms.shape[: stage.rank]), shape)
            return np.asarray(np.cumsum(whole, place, terms.dtype) + zero)
    others = stage.axes[:place] + stage.axes[place + 1 :]
    state = Array("state", stage.dtype, tuple(axis.size for axis in others))

    def read_back(expr: Expr) -> Expr:
        if isinstance(expr, ir.Previous):
            return build.cast(ir.Read(state, expr.at or others), expr.dtype)
        return expr

    first = rewrite(stage.body, lambda expr: expr.initial if isinstance(expr, ir.Previous) else expr)
    later = rewrite(stage.body, read_back)
    result = np.empty([len(grid.ranges[axis]) for axis in stage.axes], stage.dtype.numpy)
    contents = {source: grid.contents[source] for source in stage.sources if not isinstance(source, Constant)}
    for position in grid.ranges[along]:
        step = Grid(
            grid.variables, {**grid.ranges, along: range(position, position + 1)}, contents, grid.sizes
        )
        values = step.value(later if position else first)
        before: tuple[Any, ...] = (slice(None),) * place
        result[(*before, slice(position, position + 1))] = values.reshape(values.shape[: stage.rank])
        contents[state] = result[(*before, position, ...)]
    return result


def _looks_back(expr: Expr) -> bool:
    return any(isinstance(part, ir.Previous) for part in walk(expr))
