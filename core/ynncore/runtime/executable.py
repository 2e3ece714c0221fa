"""A compiled schedule: machine code, weights and sizes as formulas. It serves any sizes and threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ynncore.codegen.cache import Batch
from ynncore.codegen.interface import ENTRY
from ynncore.codegen.native import NativeFunction
from ynncore.graph.feeds import check_sizes, require_bound
from ynncore.graph.graph import Graph
from ynncore.ir.expr import Dim, Read, Symbol
from ynncore.ir.stage import Array, Constant
from ynncore.ir.write import Write
from ynncore.ops.control.operators import Control, ControlCall
from ynncore.runtime.bodies import body_schedule
from ynncore.runtime.memory.allocation import address_of
from ynncore.runtime.segments import Segment, segments_of
from ynncore.runtime.steps import Launch, step_for
from ynncore.runtime.template import PlanTemplate
from ynncore.runtime.weights import weights_cache
from ynncore.schedule.schedule import Schedule
from ynncore.stages.weights import Packed
from ynncore.target.cpu import Target, host

Progress = Callable[[int, int], None]
"""Takes the kernels done and the kernels in all. It may raise to stop the compile."""


class CompiledBody(NamedTuple):
    executable: Executable
    fed: tuple[int, ...]
    """Which of the body's inputs are the executable's. The others are weights."""


class Executable:
    """`templates` has the tables of each of `segments`, and `bodies` the code that branches and loops run.

    `replacing` gives some outputs an input that a run may overwrite. `updates` has those that are only writes
    into that input, and so take place in its memory.
    """

    def __init__(
        self,
        schedule: Schedule,
        progress: Progress = lambda done, total: None,
        replacing: Mapping[str, str] | None = None,
    ) -> None:
        self.schedule, self.graph, program = schedule, schedule.graph, schedule.program
        self.inputs = {
            name: program.inputs.get(name) or Array(name, value.dtype, value.shape)
            for name, value in self.graph.inputs.items()
        }
        self.outputs = {name: schedule.stages[stage.name].array for name, stage in program.outputs.items()}
        target, total = _runnable(schedule.target), len(schedule.groups)
        self.steps: list[Launch] = []
        self.functions: dict[str, NativeFunction] = {}
        with Batch(ENTRY, target) as batch:
            for members in schedule.groups:
                self.steps.append(step_for(schedule, members, batch, target))
                progress(len(self.steps) - batch.pending, total)
            # LLVM is still at work on other threads.
            arrays = dict.fromkeys(array for step in self.steps for array in step.sizes)
            constants = dict.fromkeys(array for array in arrays if isinstance(array, Constant | Packed))
            self.updates = self._in_place(replacing or {})
            self.aliases = {self.outputs[name]: self.inputs[old] for name, old in self.updates.items()}
            self.segments = segments_of(
                self.graph, self.steps, self.outputs.values(), constants, self.aliases
            )
            rates = list(map(self._ns_per_work, self.segments))
            read = {array for segment in self.segments for step in segment.steps for array in step.sizes}
            self.weights = weights_cache.prepare([array for array in constants if array in read])
            for key in dict.fromkeys(step.key for step in self.steps if step.call is None):
                self.functions[key] = batch.function(key)
                progress(total - batch.pending, total)
        self.templates = self._templates(rates)
        given_to_python = (array for step in self.steps if step.call for array in step.sizes)
        self.exposed = {*self.outputs.values(), *given_to_python}
        """The arrays that Python sees, which are row-major with no padding."""
        self.bodies = {
            step: self._compile_bodies(step, step.call.control, lambda *_: progress(total - 1, total))
            for step in self.steps
            if isinstance(step.call, ControlCall)
        }

    def _in_place(self, replacing: Mapping[str, str]) -> dict[str, str]:
        """A write starts from a copy of its input, which is not needed if nothing reads that afterwards."""
        last_use = {array: number for number, step in enumerate(self.steps) for array in step.sizes}
        numbers = {step.stages[0].array: number for number, step in enumerate(self.steps)}
        return {
            name: old
            for name, old in replacing.items()
            if isinstance(output := self.outputs[name], Write)
            and self.steps[numbers[output.base]].copied is self.inputs[old]
            and last_use[self.inputs[old]] < numbers[output]
        }

    def _ns_per_work(self, segment: Segment) -> list[float]:
        """What scales the schedule's estimates from the sizes that it was planned for to any others."""
        planned = segment.evaluate(self.schedule.program.sizes, 1)
        return [self.schedule.estimates[step.name] / max(planned[step.work], 1) for step in segment.steps]

    def _templates(self, rates: Sequence[Sequence[float]]) -> list[PlanTemplate]:
        addresses = {array: address_of(data) for array, data in self.weights.items()}
        views, templates = _views(self.schedule), []
        for segment, ns_per_work in zip(self.segments, rates, strict=True):
            functions = [0 if step.call else self.functions[step.key].address for step in segment.steps]
            templates.append(PlanTemplate(segment, functions, addresses, ns_per_work, views))
        return templates

    def _compile_bodies(self, step: Launch, control: Control, progress: Progress) -> dict[str, CompiledBody]:
        compiled = {}
        for name, body in control.bodies.items():
            schedule, fed = body_schedule(self.schedule, body, step.stages[0].operands[control.own_inputs :])
            inputs, outputs = list(schedule.graph.inputs), list(schedule.graph.outputs)
            state = {outputs[position]: inputs[position] for position in control.state_positions}
            compiled[name] = CompiledBody(Executable(schedule, progress, state), fed)
        return compiled

    def checked_values(self, segment: Segment, sizes: Mapping[str, int], threads: int) -> dict[Dim, int]:
        """The values of a segment's formulas, at sizes that the graph's operators accept."""
        values = segment.evaluate(sizes, threads)
        if not segment.allows(values):
            check_sizes(self.graph, sizes)  # Slower, and raises with everything that is wrong.
        return values

    def evaluate(self, sizes: Mapping[str, int], threads: int) -> dict[Dim, int]:
        """The values of all segments' formulas. `sizes` includes those that come from data."""
        return {size: n for segment in self.segments for size, n in segment.evaluate(sizes, threads).items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Executable, replacing=self.updates), (self.schedule,)


def require_runnable(graph: Graph) -> None:
    """Refuses unknown operators, sizes that nothing gives a value, and sizes that no run could take."""
    graph.require_known_operators()
    require_bound(graph, input_symbols(graph))
    check_sizes(graph, {})


def input_symbols(graph: Graph) -> list[str]:
    return [size.name for value in graph.inputs.values() for size in value.shape if isinstance(size, Symbol)]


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
