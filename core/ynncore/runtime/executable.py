"""A compiled schedule: machine code, weights and sizes as formulas. It serves any sizes and threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set

from ynncore.codegen.cache import Batch
from ynncore.codegen.native import NativeFunction
from ynncore.errors import ShapeError
from ynncore.graph.feeds import bind_sizes, symbol_values
from ynncore.graph.graph import Graph
from ynncore.graph.limits import MAX_COMPUTED_ELEMENTS
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read
from ynncore.ir.formulas import Formulas
from ynncore.ir.stage import Array, Constant
from ynncore.ir.traverse import resolve
from ynncore.ir.write import Write
from ynncore.lower.packing import Packed
from ynncore.runtime.memory.allocation import address_of
from ynncore.runtime.steps import ENTRY, Launch, step_for
from ynncore.runtime.weights import weights_cache
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import THREADS
from ynncore.target.cpu import Target, host

Progress = Callable[[int, int], None]
"""Takes the kernels done and the kernels in all. It may raise to stop the compile."""


class Executable:
    """`external` numbers the arrays that each run brings: the inputs, then the outputs.

    The base of an output that is a write has that output's number, since they are one piece of memory.
    """

    def __init__(self, schedule: Schedule, progress: Progress = lambda done, total: None) -> None:
        self.schedule, self.graph, program = schedule, schedule.graph, schedule.program
        self.inputs = {
            name: program.inputs.get(name) or Array(name, value.dtype, value.shape)
            for name, value in self.graph.inputs.items()
        }
        self.outputs = {name: schedule.stages[stage.name].array for name, stage in program.outputs.items()}
        self.external = {array: i for i, array in enumerate((*self.inputs.values(), *self.outputs.values()))}
        self.external |= {a.base: self.external[a] for a in self.outputs.values() if isinstance(a, Write)}
        target, total = _runnable(schedule.target), len(schedule.groups)
        self.views = _views(schedule)
        self.steps: list[Launch] = []
        self.functions: dict[str, NativeFunction] = {}
        with Batch(ENTRY, target) as batch:
            for members in schedule.groups:
                self.steps.append(step_for(schedule, members, batch, target))
                progress(len(self.steps) - batch.pending, total)
            # LLVM is still at work on other threads.
            self._gather_formulas()
            arrays = dict.fromkeys(array for step in self.steps for array in step.sizes)
            self.weights = weights_cache.prepare([a for a in arrays if isinstance(a, Constant | Packed)])
            for key in dict.fromkeys(step.key for step in self.steps if step.call is None):
                self.functions[key] = batch.function(key)
                progress(total - batch.pending, total)
        self.addresses = {array: address_of(data) for array, data in self.weights.items()}

    def _gather_formulas(self) -> None:
        graph, steps = self.graph, self.steps
        self._conditions = graph.conditions
        self._counts = {build.product(shape) for shape in {value.shape for value in graph.values}}
        extents = [size for array in self.external for size in array.shape]
        needed = [formula for step in steps for formula in step.formulas]
        self._formulas = Formulas([*extents, *self._conditions, *self._counts, *needed])
        _require_bound(
            set(self._formulas.symbols) - {THREADS, *(s for a in self.inputs.values() for s in a.shape)}
        )
        typical = self.evaluate(self.schedule.program.sizes, 1)
        self._ns_per_work = [
            self.schedule.estimates[step.name] / max(typical[step.work], 1) for step in steps
        ]

    def evaluate(self, sizes: Mapping[str, int], threads: int) -> dict[Dim, int]:
        return self._formulas.at({**sizes, THREADS.name: threads})

    def estimates_ns(self, values: Mapping[Dim, int]) -> list[float]:
        """The schedule's estimates, scaled from typical sizes to these."""
        return [rate * values[step.work] for step, rate in zip(self.steps, self._ns_per_work, strict=True)]

    def measure(
        self, shapes: Mapping[str, Sequence[int]], threads: int
    ) -> tuple[dict[str, int], dict[Dim, int]]:
        """The symbols' values for these input shapes, and every formula's."""
        sizes = {symbol.name: 0 for symbol in self._formulas.symbols if symbol is not THREADS}
        sizes |= symbol_values((array.shape, shapes[name]) for name, array in self.inputs.items())
        values = self.evaluate(sizes, threads)
        if not (
            all(tuple(map(values.get, array.shape)) == shapes[name] for name, array in self.inputs.items())
            and all(values[condition] for condition in self._conditions)
            and all(values[count] <= MAX_COMPUTED_ELEMENTS for count in self._counts)
        ):
            bind_sizes(self.graph, shapes)  # Slower, and raises with everything that is wrong.
        return dict(sorted(sizes.items())), values

    def __reduce__(self) -> tuple[type[Executable], tuple[Schedule]]:
        return Executable, (self.schedule,)


def require_runnable(graph: Graph) -> None:
    """Refuses unknown operators, sizes that no input gives a value, and sizes that no run could take."""
    graph.require_known_operators()
    given = {size for value in graph.inputs.values() for size in value.shape}
    sizes = {size for value in graph.values for size in value.shape}
    sizes |= {check.condition for node in graph.nodes for check in node.signature.checks}
    _require_bound({symbol for size in sizes if isinstance(size, Expr) for symbol in size.free} - given)
    if all(isinstance(size, int) for size in given):
        shapes = {name: [resolve(size, {}) for size in value.shape] for name, value in graph.inputs.items()}
        bind_sizes(graph, shapes)


def _require_bound(unbound: Set[object]) -> None:
    if unbound:
        raise ShapeError(
            f"the graph uses the size {', '.join(sorted(map(str, unbound)))}, but no input has it in its "
            "shape, so no run can give it a value. Use a fixed size, or one of an input's."
        )


def _views(schedule: Schedule) -> dict[str, list[str]]:
    """For each stored stage, the inlined ones that only rearrange its elements."""
    origins: dict[str, str] = {}
    views: dict[str, list[str]] = {}
    for stage in schedule.program.stages:
        body = stage.body
        if stage.name not in schedule.stages and isinstance(body, Read) and len(stage.sources) == 1:
            origins[stage.name] = origins.get(body.source.name, body.source.name)
            views.setdefault(origins[stage.name], []).append(stage.name)
    return views


def _runnable(target: Target) -> Target:
    """A schedule made for a CPU with other instructions keeps its loops, and gets this one's code."""
    here = host()
    return target if target.triple == here.triple and target.features <= here.features else here
