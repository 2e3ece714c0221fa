"""Which stages a schedule stores, and by which algorithms: everything that comes before its loops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.graph.sizes import stand_in_sizes
from ynncore.ir.stage import Stage
from ynncore.passes.driver import optimize
from ynncore.passes.history import History
from ynncore.passes.sparse.rewrite import sparse_nodes, with_sparse_rows
from ynncore.schedule.algorithms import Algorithm, apply_algorithms
from ynncore.schedule.algorithms.winograd import Winograd
from ynncore.schedule.automatic.choices import choose_algorithms
from ynncore.schedule.automatic.layouts import Layouts
from ynncore.schedule.automatic.nesting import shared_plan
from ynncore.schedule.automatic.planning import Planning, plan_stages
from ynncore.schedule.automatic.ynnpack import aliased_copies, ynnpack_planning
from ynncore.schedule.reuse import Reuse
from ynncore.stages.inlining import inline_stages
from ynncore.stages.plan import Plan, plain_plan
from ynncore.stages.program import Program, flatten
from ynncore.stages.records import Decision
from ynncore.stages.stored import Stored
from ynncore.stages.tables import shuffled_positions
from ynncore.target.cpu import Target

Preset: TypeAlias = Literal["automatic", "root", "ynnpack", "plain"]


@dataclass(frozen=True)
class Options:
    """All that a pipeline is made from, besides the graph.

    `preset` chooses whatever the rest leaves open, and `sizes` has values to plan some symbols for.
    `inlining` says of some stages whether they are inlined, and `sparse_rows` of some optimized operators
    whether they are sparse. The stages in `manual` get no algorithm but the `algorithms` given here.
    """

    target: Target
    fuse: bool = True
    sparse: bool | None = None
    preset: Preset = "automatic"
    sizes: Mapping[str, int] = field(default_factory=dict)
    inlining: Mapping[str, bool] = field(default_factory=dict)
    sparse_rows: Mapping[str, bool] = field(default_factory=dict)
    algorithms: tuple[Algorithm, ...] = ()
    manual: frozenset[str] = frozenset()

    @property
    def groups_stages(self) -> bool:
        return self.fuse and self.preset == "automatic"


@dataclass(frozen=True, eq=False)
class Inlined:
    """The stored stages before any algorithm, producers first."""

    program: Program
    target: Target
    stages: dict[str, Stored]
    decisions: tuple[Decision, ...]
    reuse: Reuse

    @cached_property
    def worthwhile(self) -> dict[Algorithm, Decision]:
        layouts = Layouts(self.program, self.stages.values(), self.target, self.reuse.layouts)
        return choose_algorithms(self.stages, layouts)

    @cached_property
    def definitions(self) -> dict[str, Stage]:
        return {stage.name: stage for stage in self.program.stages}

    @cached_property
    def consumers(self) -> dict[str, list[str]]:
        """For each inlined stage, the stored ones that it is part of."""
        consumers: dict[str, list[str]] = {}
        for name, stage in self.stages.items():
            for producer in stage.inlined:
                consumers.setdefault(producer, []).append(name)
        return consumers


def sparse_operators(history: History, options: Options) -> list[Node]:
    """The nodes of the optimized graph that run on compressed rows."""
    graph = history.graph
    found = sparse_nodes(graph, options.sparse)
    return [node for node in graph.nodes if options.sparse_rows.get(graph.node_names[node], node in found)]


def _program(history: History, options: Options) -> Program:
    graph = with_sparse_rows(history.graph, set(sparse_operators(history, options)))
    return flatten(graph, history.authored.node_names, stand_in_sizes(history.authored, options.sizes))


def _inline(program: Program, options: Options, earlier: Inlined | None = None) -> Inlined:
    """A stage that comes out as it was in `earlier` stays the same object, with all that is known of it."""
    chosen: dict[str, bool] = {}
    if options.preset == "plain":
        chosen = {stage.name: False for stage in program.stages}
    elif options.preset == "ynnpack":
        chosen = dict.fromkeys(aliased_copies(program), True)
    else:
        chosen = dict.fromkeys(shuffled_positions(program, options.target), False)
    stored, decisions = inline_stages(program, options.groups_stages, {**chosen, **options.inlining})

    def kept(new: Stored) -> Stored:
        old = earlier.stages.get(new.name, new) if earlier else new
        return old if (old.axes, old.body, old.inlined) == (new.axes, new.body, new.inlined) else new

    stages = {stage.name: kept(stage) for stage in stored}
    return Inlined(program, options.target, stages, tuple(decisions), earlier.reuse if earlier else Reuse())


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Schedules that differ only in their loops and storage share one. Its parts are made on demand."""

    history: History
    options: Options
    inlined: Inlined

    @staticmethod
    def of(graph: Graph, options: Options) -> Pipeline:
        graph.require_known_operators()
        history = optimize(graph, options.fuse)
        return Pipeline(history, options, _inline(_program(history, options), options))

    def following(self, options: Options) -> Pipeline:
        """The pipeline for other choices of inlining and algorithms."""
        if options.sparse_rows != self.options.sparse_rows:
            return Pipeline(self.history, options, _inline(_program(self.history, options), options))
        if options.inlining == self.options.inlining:
            return replace(self, options=options)
        return Pipeline(self.history, options, _inline(self.program, options, self.inlined))

    @property
    def program(self) -> Program:
        return self.inlined.program

    @cached_property
    def offered(self) -> dict[Algorithm, Decision]:
        """The preset's own algorithms that stand. YNNPACK packs its operands, and has no Winograd."""
        options = self.options
        return {
            algorithm: decision
            for algorithm, decision in ({} if options.preset == "plain" else self.inlined.worthwhile).items()
            if algorithm.stage not in options.manual
            and not (options.preset == "ynnpack" and isinstance(algorithm, Winograd))
        }

    @property
    def algorithms(self) -> tuple[Algorithm, ...]:
        return (*self.offered, *self.options.algorithms)

    @cached_property
    def stages(self) -> dict[str, Stored]:
        """Producers first."""
        algorithms = map(self.inlined.reuse.remembering, self.algorithms)
        return apply_algorithms(self.inlined.stages, algorithms, self.options.target)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.stages)}

    @cached_property
    def producers(self) -> dict[str, list[str]]:
        names = {stage.array: name for name, stage in self.stages.items()}
        return {name: [names[s] for s in stage.sources if s in names] for name, stage in self.stages.items()}

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = {name: [] for name in self.stages}
        for name, producers in self.producers.items():
            for producer in producers:
                readers[producer].append(name)
        return readers

    @cached_property
    def layouts(self) -> Layouts:
        layouts = Layouts(self.program, self.stages.values(), self.options.target, self.inlined.reuse.layouts)
        for stage in self.stages.values():
            layouts.add(stage)
        return layouts

    @cached_property
    def planning(self) -> Planning:
        """The preset's plans, reasons and costs. The plain preset takes only the costs."""
        options = self.options
        planning = plan_stages(self.stages, self.layouts, options.groups_stages)
        if options.preset == "ynnpack":
            return replace(ynnpack_planning(self.layouts, self.readers), costs_ns=planning.costs_ns)
        return replace(planning, plans=self.plans, decisions=()) if options.preset == "plain" else planning

    @cached_property
    def plans(self) -> dict[str, Plan]:
        """What the preset gives each stage."""
        if self.options.preset == "plain":
            return {name: plain_plan(stage) for name, stage in self.stages.items()}
        return self.planning.plans

    def root_plan(self, name: str) -> Plan:
        """What the preset gives a stage that must be a kernel of its own."""
        stage = self.stages[name]
        if self.options.preset == "plain":
            return plain_plan(stage)
        return shared_plan(self.layouts.chosen[stage.array])
