"""A schedule: a graph's stored stages, a plan for each, and the kernels that follow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.graph.sizes import checked_sizes
from ynncore.lower.group import groups_of, lower_group
from ynncore.lower.kernel import Kernel
from ynncore.passes.history import History
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.pipeline import Options, Pipeline, Preset
from ynncore.stages.plan import Plan
from ynncore.stages.program import Program
from ynncore.stages.records import Decision, Directive
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target, host

OUTER_LOOPS = "outer loops"
"""Among a stage's choices: other stages were placed at its axes, and the loops inside those are automatic."""


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """`chosen` names the fields of each stage's plan that `directives` set. The rest are the preset's."""

    pipeline: Pipeline
    plans: Mapping[str, Plan]
    chosen: Mapping[str, frozenset[str]] = field(default_factory=dict)
    directives: tuple[Directive, ...] = ()

    @property
    def history(self) -> History:
        return self.pipeline.history

    @property
    def graph(self) -> Graph:
        return self.history.authored

    @property
    def program(self) -> Program:
        return self.pipeline.program

    @property
    def target(self) -> Target:
        return self.pipeline.options.target

    @property
    def algorithms(self) -> tuple[Algorithm, ...]:
        return self.pipeline.algorithms

    @property
    def stages(self) -> Mapping[str, Stored]:
        """Producers first, after inlining and `algorithms`."""
        return self.pipeline.stages

    @cached_property
    def groups(self) -> list[list[Stored]]:
        return groups_of(self.stages, self.plans)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(self.kernel_of(members) for members in self.groups)

    def kernel_of(self, members: Sequence[Stored]) -> Kernel:
        """One of `groups`, lowered only if no related schedule has it with the same plans and operands."""
        plans, producers = self.plans, self.pipeline.producers
        sources = (plans[source] for member in members for source in producers[member.name])
        key = (*members, *(plans[m.name] for m in members), *((p.order, p.alignment) for p in sources))
        reuse = self.pipeline.inlined.reuse
        return reuse.kernel(members[-1], key, lambda: lower_group(members, self.stages, plans))

    @cached_property
    def costs_ns(self) -> dict[str, float]:
        """Each stage's estimated time at typical sizes. Without vectors, it takes a step per lane."""
        costs = dict(self.pipeline.planning.costs_ns)
        if self.chosen or self.pipeline.options.preset == "plain":
            for name, stage in self.stages.items():
                layout = self.pipeline.layouts.chosen[stage.array]
                if layout.axis is not None and self.plans[name].vector is None:
                    costs[name] *= layout.workload.lanes
        return costs

    @cached_property
    def estimates(self) -> dict[str, float]:
        """Each kernel's estimated time in nanoseconds, at typical sizes."""
        return {members[-1].name: sum(self.costs_ns[m.name] for m in members) for members in self.groups}

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The preset's reasons for the choices that still stand, and what directives did to the others."""
        pipeline = self.pipeline
        changed = [name for name, plan in self.plans.items() if plan != pipeline.plans[name]]
        replaced = set(changed)
        standing = (decision for decision in pipeline.planning.decisions if decision.stage not in replaced)
        asked = (
            Decision(self.stages[each.stage].nodes, each.stage, f"a directive asks for {Directive.of(each)}")
            for each in pipeline.options.algorithms
        )
        edits = (decision for name in changed for decision in self._edits(name))
        return (*pipeline.inlined.decisions, *pipeline.offered.values(), *asked, *standing, *edits)

    def _edits(self, name: str) -> Iterator[Decision]:
        plan, nodes, chosen = self.plans[name], self.stages[name].nodes, self.chosen.get(name, frozenset())
        if plan.compute_at is not None:
            kept = f", and stored at {plan.store_at}" if plan.store_at else ""
            asked = ", as a directive asks" if "compute_at" in chosen else ""
            yield Decision(nodes, name, f"'{name}' is computed in {plan.compute_at}{kept}{asked}", True)
        elif "compute_at" in chosen:
            yield Decision(nodes, name, f"'{name}' runs at root, as a directive asks", False)
        elif (old := self.pipeline.plans[name].compute_at) is not None:
            yield Decision(nodes, name, f"'{name}' runs at root, because directives rule out {old}", False)
        if settings := sorted(chosen - {"compute_at", "store_at"}):
            text = f"directives set its {', '.join(settings).replace('_', ' ')}"
            if "loops" in chosen and plan.vector is None and self.pipeline.plans[name].vector is not None:
                text += "; it now runs one element at a time, until vectorize or automate gives it vectors"
            yield Decision(nodes, name, text)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.graph, self.pipeline.options, self.plans, self.chosen, self.directives)


def _restore(graph: Graph, options: Options, *rest: Any) -> Schedule:
    return Schedule(Pipeline.of(graph, options), *rest)


def make_schedule(
    graph: Graph,
    fuse: bool = True,
    sparse: bool | None = None,
    target: Target | None = None,
    preset: Preset = "automatic",
    sizes: Mapping[str, int] | None = None,
) -> Schedule:
    planned = {} if sizes is None else checked_sizes(graph, sizes)
    pipeline = Pipeline.of(
        graph, Options(target or host(), fuse and preset != "root", sparse, preset, planned)
    )
    return Schedule(pipeline, pipeline.plans)
