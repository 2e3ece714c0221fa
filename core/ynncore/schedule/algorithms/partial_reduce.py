"""A reduction split into partial results, which threads can compute side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ynncore.counts import whole_number
from ynncore.errors import ScheduleError
from ynncore.graph.graph import Names
from ynncore.ir import build
from ynncore.ir.expr import Expr, Previous, Read, Reduce, Var
from ynncore.ir.stage import Array
from ynncore.ir.traverse import map_children, substitute, walk
from ynncore.lower.accumulators import outermost_reductions
from ynncore.schedule.algorithms import Algorithm
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target

MAX_PARTS = 1 << 16


@dataclass(frozen=True)
class PartialReduce(Algorithm):
    """reduce(f(k), k) -> reduce(partial[p], p), where partial[p] covers the p-th of `parts` runs of `axis`

    Each component of the reducer gets a stage, whose first axis is "part".
    """

    axis: str
    parts: int

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        whole_number("parts", self.parts, 2, MAX_PARTS, ScheduleError)
        names: Names[object] = Names()
        for axis in (*stage.axes, *stage.reduction_axes):
            names.assign(axis.name, axis.name)
        part = build.axis(names.assign(object(), "part"), self.parts)
        made: list[Stored] = []
        results: dict[Expr, Expr] = {}
        for whole, condition in self._reductions(stage).items():
            needed = whole.free | condition.free
            axes = (part, *(axis for axis in stage.axes if axis in needed))
            reads = []
            for position, body in enumerate(self._over_one_part(whole, part)):
                label = name("partial" if len(whole.sources) == 1 else f"partial{position}")
                array = Array(label, body.dtype, tuple(axis.size for axis in axes))
                guarded = build.guard(condition, body, whole.reducer.identities[position])
                made.append(Stored(array, axes, guarded, stage.nodes))
                reads.append(Read(array, axes))
            for position, joined in enumerate(build.reduce_tuple(whole.reducer, [part], reads)):
                results[Reduce(whole.reducer, whole.axes, whole.sources, position)] = joined

        def with_results(expr: Expr) -> Expr:
            if expr not in results:
                results[expr] = map_children(expr, with_results)
            return results[expr]

        return [*made, replace(stage, body=with_results(stage.body))]

    def _reductions(self, stage: Stored) -> dict[Reduce, Expr]:
        """The reductions over the axis, each with the condition under which it is needed."""
        found: dict[Reduce, Expr] = {}
        outermost = list(outermost_reductions([stage.body]))
        for reduction, condition in outermost:
            if any(axis.name == self.axis for axis in reduction.axes):
                whole = Reduce(reduction.reducer, reduction.axes, reduction.sources, 0)
                found[whole] = found[whole] | condition if whole in found else condition
        if not found:
            axes = dict.fromkeys(axis.name for reduction, _ in outermost for axis in reduction.axes)
            raise ScheduleError(
                f"'{stage.name}' has no outermost reduction over '{self.axis}'. "
                f"It reduces over: {', '.join(axes) or 'nothing'}."
            )
        if any(isinstance(expr, Previous) for expr in walk(*found, *found.values())):
            raise ScheduleError(
                f"the reduction over '{self.axis}' reads the earlier steps of the scan '{stage.name}', "
                "so it cannot be computed ahead in parts."
            )
        return found

    def _over_one_part(self, whole: Reduce, part: Var) -> tuple[Expr, ...]:
        old = next(axis for axis in whole.axes if axis.name == self.axis)
        run = build.const(build.ceil_div(old.size, self.parts))
        new = build.axis(old.name, build.clamp(old.size - part * run, 0, run))
        sources = [substitute(source, {old: part * run + new}) for source in whole.sources]
        return build.reduce_tuple(
            whole.reducer, [new if axis is old else axis for axis in whole.axes], sources
        )
