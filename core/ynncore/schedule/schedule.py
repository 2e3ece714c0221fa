"""A schedule: a graph's stored stages, a plan for each, and the kernels that follow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ynncore.graph.graph import Graph
from ynncore.ir.loop_printer import lines_of
from ynncore.passes.driver import optimize
from ynncore.passes.history import History
from ynncore.passes.sparse import sparsify
from ynncore.schedule.algorithms import Algorithm, apply_algorithms
from ynncore.schedule.automatic import choose_algorithms, plan_stages
from ynncore.schedule.inlining import inline_stages
from ynncore.schedule.kernel import Kernel
from ynncore.schedule.lower import groups_of, lower_group
from ynncore.schedule.plan import Plan
from ynncore.schedule.program import Program, flatten
from ynncore.schedule.records import Decision, Line
from ynncore.schedule.stored import Stored
from ynncore.target.cpu import Target, host


@dataclass(frozen=True, eq=False)
class Schedule:
    """`stages` lists producers first, after inlining and `algorithms`. `costs_ns` estimates each one's time."""

    history: History
    program: Program
    target: Target
    algorithms: tuple[Algorithm, ...]
    stages: Mapping[str, Stored]
    plans: Mapping[str, Plan]
    decisions: tuple[Decision, ...]
    costs_ns: Mapping[str, float]

    @property
    def graph(self) -> Graph:
        return self.history.authored

    @cached_property
    def groups(self) -> list[list[Stored]]:
        return groups_of(self.stages, self.plans)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(lower_group(members, self.stages, self.plans) for members in self.groups)

    @cached_property
    def estimates(self) -> dict[str, float]:
        """Each kernel's estimated time in nanoseconds, at typical sizes."""
        return {members[-1].name: sum(self.costs_ns[m.name] for m in members) for members in self.groups}

    def outline(self) -> list[Line]:
        lines = []
        for kernel in self.kernels:
            nodes = tuple(dict.fromkeys(node for stage in kernel.stages[::-1] for node in stage.nodes))
            lines.append(Line(0, "kernel", f"kernel {kernel.name}", "", nodes))
            lines += [Line(line.depth + 1, line.kind, line.text, "", nodes) for line in lines_of(kernel.body)]
        return lines


def make_schedule(
    graph: Graph, fuse: bool = True, sparse: bool | None = None, target: Target | None = None
) -> Schedule:
    graph.require_known_operators()
    target = target or host()
    history = optimize(graph, fuse)
    program = flatten(sparsify(history.graph, sparse), graph.node_names)
    stored, inlining = inline_stages(program, fuse, {})
    stages = {stage.name: stage for stage in stored}
    chosen = choose_algorithms(program, stages, target)
    stages = apply_algorithms(stages, chosen, target)
    planning = plan_stages(program, stages, target, fuse)
    decisions = (*inlining, *chosen.values(), *planning.decisions)
    return Schedule(
        history, program, target, tuple(chosen), stages, planning.plans, decisions, planning.costs_ns
    )
