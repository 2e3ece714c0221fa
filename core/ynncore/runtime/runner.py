"""Going through an executable's segments, and planning each once its sizes are known."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter_ns

import numpy as np

from ynncore.errors import RunError
from ynncore.graph.limits import check_shape, memory_limit, within_memory
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant
from ynncore.ir.types import Data
from ynncore.ops.control.operators import ControlCall, RunBody
from ynncore.runtime.call import Invocation, blaming
from ynncore.runtime.executable import Executable
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import Recycler
from ynncore.runtime.memory.arena import Arena
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.steps import Launch
from ynncore.runtime.template import PlanTemplate
from ynncore.runtime.trace import RunTrace

_RECENT_PLANS = 16
_RECYCLED_BYTES = 32 << 10
"""From this size up, an output is aligned and its memory is recycled."""


class PreparedCall(Invocation):
    """An invocation with a way to make each array that its segment writes outside the arena."""

    def __init__(
        self,
        executable: Executable,
        plan: LaunchPlan,
        workspace: Workspace,
        recyclers: Mapping[Array, Recycler],
    ) -> None:
        super().__init__(executable, plan, workspace)
        self.makers: list[tuple[Array, Callable[[], Data]]] = []
        for array, size in plan.segment.made.items():
            check_shape(f"tensor '{array.name}'", plan.shape(array))  # An empty one may have vast axes.
            count, take = plan.values[size], recyclers[array].take
            if array not in executable.exposed:  # It has the schedule's own order and padding.
                make = partial(take, (count,), np.dtype(np.uint8))
            elif count >= _RECYCLED_BYTES:
                make = partial(take, plan.shape(array), array.dtype.numpy)
            else:
                make = partial(np.empty, plan.shape(array), array.dtype.numpy)
            self.makers.append((array, make))


class SegmentPlans:
    """One segment's calls at its most recent sizes."""

    def __init__(
        self, executable: Executable, template: PlanTemplate, threads: int, workspace: Workspace
    ) -> None:
        self.segment = template.segment
        self._executable, self._template, self._threads, self._workspace = (
            executable,
            template,
            threads,
            workspace,
        )
        self._recent: dict[tuple[int, ...], PreparedCall] = {}
        self._arena: Arena | None = None
        titles = {array: f"output '{name}'" for name, array in executable.outputs.items()}
        self._recyclers = {a: Recycler(titles.get(a, f"tensor '{a.name}'")) for a in self.segment.made}

    def at(self, sizes: Mapping[str, int]) -> PreparedCall:
        key = tuple(map(sizes.__getitem__, self.segment.symbols))
        if (call := self._recent.pop(key, None)) is None:
            values = self._executable.checked_values(self.segment, sizes, self._threads)
            plan = LaunchPlan(self._template, sizes, values, self._threads, self._arena)
            call = PreparedCall(self._executable, plan, self._workspace, self._recyclers)
            self._arena = plan.arena
            if len(self._recent) >= _RECENT_PLANS:
                del self._recent[next(iter(self._recent))]
        self._recent[key] = call
        return call

    def moved_to(self, sizes: Mapping[str, int]) -> PreparedCall:
        """As `at`, but it may change the latest call in place. Nothing else may be holding that one."""
        key = tuple(map(sizes.__getitem__, self.segment.symbols))
        if self._recent and key not in self._recent:
            old_key, call = self._recent.popitem()  # It stays out if an interrupt leaves it half changed.
            self._recent[key if call.plan.move_to(sizes) else old_key] = call
        return self.at(sizes)

    def expect(self, most: Mapping[str, int]) -> None:
        """Lays the arena out once for all sizes up to these, unless it has that room or memory is short."""
        if most.keys() >= set(self.segment.symbols) and not (self._arena and self._arena.covers(most)):
            arena = self._template.planner.up_to(most, self._threads)
            if 8 * arena.plan.size < memory_limit():
                self._arena = arena


class Runner:
    """An executable with a thread count and a workspace, whose turn the caller holds.

    Between segments nothing in the workspace is alive, so the runners of bodies share it. If no
    binding outlasts a run, it can be one that `moves_plans`, and then a nearby size costs next to nothing.
    """

    def __init__(
        self, executable: Executable, threads: int, workspace: Workspace, moves_plans: bool = False
    ) -> None:
        self.executable, self.workspace, self._moves_plans = executable, workspace, moves_plans
        self.plans = [SegmentPlans(executable, each, threads, workspace) for each in executable.templates]
        self._inputs, self._outputs = tuple(executable.inputs.values()), tuple(executable.outputs.values())
        self._bodies = {
            step: {
                name: (Runner(body.executable, threads, workspace), body.fed) for name, body in bodies.items()
            }
            for step, bodies in executable.bodies.items()
        }

    def run(
        self,
        inputs: Sequence[Data],
        sizes: dict[str, int],
        targets: Mapping[Array, Data] | None = None,
        trace: RunTrace | None = None,
    ) -> list[Data]:
        """The outputs, written into `targets` where it has them. Sizes from data are added to `sizes`."""
        memory = dict(zip(self._inputs, inputs, strict=True))
        for output, old in self.executable.aliases.items():
            memory[output] = memory[old]
        held = 0
        for plans in self.plans:
            segment, call = plans.segment, plans.moved_to(sizes) if self._moves_plans else plans.at(sizes)
            if held:
                call.plan.check_memory(held)
            for array, make in call.makers:
                memory[array] = targets[array] if targets and array in targets else make()
            if segment.steps:
                arrays = [memory[array] for array in segment.external]
                call.point_at(arrays)
                if trace is not None:
                    trace.record(call, arrays)
                elif outcome := call.start():
                    call.finish(outcome, arrays)
            if segment.ending is not None:
                held += call.plan.made_bytes + self._end(segment.ending, memory, sizes, targets or {}, trace)
                held -= sum(memory.pop(array).nbytes for array in segment.released)
        return [memory[array] for array in self._outputs]

    def _end(
        self,
        step: Launch,
        memory: dict[Array, Data],
        sizes: dict[str, int],
        targets: Mapping[Array, Data],
        trace: RunTrace | None,
    ) -> int:
        """Runs the step that ends a segment, and gives the bytes of its results."""
        call, start = step.call, perf_counter_ns()
        assert call is not None
        arguments = [a.data if isinstance(a, Constant) else memory[a] for a in step.stages[0].operands]
        earlier = {symbol.name: sizes[symbol.name] for symbol in call.binds if symbol.name in sizes}
        with blaming(self.executable.graph, step), within_memory("it"):
            if isinstance(call, ControlCall):
                results = call.run_with(self._body_functions(step, trace), arguments, sizes)
            else:
                results = call.run(arguments, sizes)
            for name, size in earlier.items():  # Kernels have been planned for it, and would overrun.
                if sizes[name] != size:
                    raise RunError(
                        f"it makes the size {name} {sizes[name]}, which an earlier node made {size}."
                    )
        for stage in step.stages:
            assert isinstance(stage.array, Opaque)
            memory[stage.array] = results[stage.array.position]
            if stage.array in targets:
                targets[stage.array][...] = memory[stage.array]
        if trace is not None:
            trace.note(step, start, sum(data.nbytes for data in (*arguments, *results)))
        return sum(memory[stage.array].nbytes for stage in step.stages)

    def _body_functions(self, step: Launch, trace: RunTrace | None) -> dict[str, RunBody]:
        return {name: partial(_run_body, *body, trace) for name, body in self._bodies[step].items()}


def _run_body(
    runner: Runner, fed: Sequence[int], trace: RunTrace | None, inputs: Sequence[Data], sizes: dict[str, int]
) -> list[Data]:
    return runner.run([inputs[position] for position in fed], sizes, None, trace)
