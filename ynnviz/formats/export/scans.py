"""A scan as ONNX's Loop, whose body computes one step from the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.graph.node import TensorType, Value
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Expr, Previous, Read, Var
from ynncore.ir.stage import Array, Stage
from ynncore.ir.traverse import rewrite, substitute
from ynncore.ir.types import INDEX
from ynncore.ops.control.building import Iteration, loop
from ynncore.ops.control.operators import Loop
from ynncore.ops.dynamic.sizes import DataSizes
from ynnviz.formats.export import shapes
from ynnviz.formats.export.control import saved_loop
from ynnviz.formats.export.formulas import size
from ynnviz.formats.export.wires import Wire, apply, constant, transpose


@dataclass(frozen=True)
class _ScanStep(Primitive):
    """One step of `stage`, from the step's number, the step before and the stage's sources."""

    stage: Stage
    along: Var

    def define(self, *inputs: Array) -> Stage:
        number, earlier, *sources = inputs
        arrays = dict(zip(self.stage.sources, sources, strict=True))
        others = tuple(axis for axis in self.stage.axes if axis is not self.along)

        def rebound(expr: Expr) -> Expr:
            if isinstance(expr, Previous):
                before = build.cast(Read(earlier, expr.at or others), expr.dtype)
                return build.select(self.along > 0, before, expr.initial)
            return Read(arrays[expr.source], expr.indices) if isinstance(expr, Read) else expr

        position = build.checked(build.cast(number[()], INDEX), self.along.size, "")
        body = substitute(rewrite(self.stage.body, rebound), {self.along: position})
        return Stage("step", self.stage.dtype, earlier.shape, others, body)


def translate_scan(stage: Stage, along: Var, sources: Sequence[Wire]) -> Wire:
    place = stage.axes.index(along)
    shape = (*stage.shape[:place], *stage.shape[place + 1 :])
    start = shapes.broadcast(constant(0, stage.dtype), shape)
    outside = {Value(TensorType(x.dtype, x.shape), f"input{i}"): x for i, x in enumerate((start, *sources))}
    first, *operands = outside

    def iterate(sizes: DataSizes, number: Value, state: Sequence[Value]) -> Iteration:
        step = _ScanStep(stage, along)(number, *state, *operands)
        return Iteration(None, [step], [step])

    node = loop(along.size, None, [first], iterate, outside, DataSizes(), "scan")
    assert isinstance(node.operator, Loop)
    rest = (outside[x] if x.data is None else constant(x.data, x.dtype) for x in node.inputs[1:])
    _, steps = saved_loop(node.operator, node, size(along.size), *rest)
    # With no iterations, a runtime cannot know the shape of what they would have given.
    steps = apply("Reshape", steps, shapes.vector(steps.shape), shape=steps.shape, allowzero=1)
    return transpose(steps, (*range(1, place + 1), 0, *range(place + 1, stage.rank)))
