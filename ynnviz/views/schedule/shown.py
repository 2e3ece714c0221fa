"""A schedule at given sizes and threads, with all that its pictures say of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ynncore.counts import ceil_div
from ynncore.ir.opaque import Opaque
from ynncore.ops.control.operators import ControlCall
from ynncore.performance.limits import LimitShare, share_of_limit
from ynncore.performance.measurement import Measurement
from ynncore.reports.dataflow import dataflow
from ynncore.reports.kernel_facts import KernelFacts, kernel_facts
from ynncore.reports.labels import kernel_label, relabelled, stage_labels
from ynncore.reports.short_names import outside, scope_of
from ynncore.runtime.bodies import body_schedule
from ynncore.runtime.launch_plan import SERIAL_PLAN_NS, SERIAL_STEP_NS
from ynncore.schedule.directives.names import stage_named
from ynncore.schedule.schedule import Schedule
from ynncore.stages.families import MOVEMENT, WEIGHTED_SUM
from ynnviz.views import style
from ynnviz.views.markup import NodeIds

STAGES_IN_A_ROW = 3


class ShownSchedule:
    """Kernels go by their places in `schedule.groups`. Each is lowered only when its facts are asked for.

    A `measurement` of the schedule gives the times. When it `is_editable`, every loop has its own frame.
    """

    def __init__(
        self,
        schedule: Schedule,
        sizes: Mapping[str, int] | None = None,
        threads: int | None = None,
        measurement: Measurement | None = None,
        is_editable: bool = False,
    ) -> None:
        self.schedule, self.measurement, self.is_editable = schedule, measurement, is_editable
        profile = measurement.profile if measurement else None
        self.sizes = {**schedule.program.sizes, **(profile.sizes if profile else sizes or {})}
        self.threads = profile.threads if profile else threads or schedule.target.cores
        self.labels = stage_labels(schedule.pipeline)
        self.flow = dataflow(schedule, self.labels, self.sizes, self.threads)
        self.kernel_of = {m.name: index for index, members in enumerate(schedule.groups) for m in members}
        self.is_body = False
        self.marked: set[str] = set()
        """The keys of the parts to highlight."""
        self._ids, self._facts = NodeIds(schedule.graph), dict[int, KernelFacts]()
        self._timed = {kernel.name: kernel for kernel in profile.kernels} if profile else {}

    def facts(self, kernel: int) -> KernelFacts:
        if kernel not in self._facts:
            self._facts[kernel] = kernel_facts(self.schedule, kernel, self.sizes, self.threads)
        return self._facts[kernel]

    def stages_in(self, kernel: int) -> list[str]:
        return [member.name for member in self.schedule.groups[kernel]]

    def text(self, name: str) -> str:
        """A stage's label, or an input's name."""
        return self.labels[name].text if name in self.labels else name

    def brief(self, name: str) -> str:
        """The same, for a narrow place: without any scopes."""
        return outside(self.text(name), self.scope([name])) if name in self.labels else name

    def title(self, kernel: int) -> str:
        stages = self.stages_in(kernel)
        scope = self.scope(stages)
        return scope + outside(kernel_label(self.labels[name] for name in stages), scope)

    def relabelled(self, sentence: str) -> str:
        return relabelled(sentence, self.labels)

    def ids(self, stages: Iterable[str]) -> tuple[int, ...]:
        """Those of the operators whose work the stages do."""
        nodes = (node for name in stages if name in self.labels for node in self.labels[name].nodes)
        return self._ids(dict.fromkeys(nodes))

    def scope(self, stages: Iterable[str]) -> str:
        """What the names of the stages' main operators all start with, up to a dot or a slash."""
        return scope_of(self.schedule.graph, [self.labels[name] for name in stages])

    @property
    def caption(self) -> str:
        operators, kernels = len(self.schedule.graph.nodes), len(self.schedule.groups)
        parts = [f"{style.plural(operators, 'operator')} in {style.plural(kernels, 'kernel')}"]
        if self.sizes:
            parts.append(", ".join(f"{style.printable(name)} = {size}" for name, size in self.sizes.items()))
        parts.append(style.plural(self.threads, "thread"))
        if self.measurement:
            parts.append(f"{style.duration(self.measurement.profile.total.median_ns)} measured")
        return " · ".join(parts)

    @cached_property
    def times_ns(self) -> list[float]:
        """Each kernel's measured time, or else the scheduler's estimate."""
        if self.measurement is None:
            return [self.schedule.estimates[members[-1].name] for members in self.schedule.groups]
        times, kernel = [0.0] * len(self.schedule.groups), 0
        for timed in self.measurement.profile.kernels:  # Those of a body follow the kernel that runs it.
            kernel = self.kernel_of.get(timed.name, kernel)
            times[kernel] += timed.time.median_ns
        return times

    def is_too_short(self, kernel: int) -> bool:
        """Whether the runtime would wake no other thread for it. That is known at the planned sizes."""
        estimates = self.schedule.estimates
        is_short = (
            estimates[self.stages_in(kernel)[-1]] < SERIAL_STEP_NS or sum(estimates.values()) < SERIAL_PLAN_NS
        )
        return is_short and self.sizes == self.schedule.program.sizes

    def bodies(self, kernel: int) -> dict[str, ShownSchedule]:
        """Those of a kernel that is a branch or a loop. They are scheduled on their own."""
        root, found = self.schedule.groups[kernel][-1], {}
        if isinstance(root.array, Opaque) and isinstance(call := root.array.call, ControlCall):
            for name, body in call.control.bodies.items():
                schedule, _ = body_schedule(self.schedule, body, root.operands[call.control.own_inputs :])
                found[name] = shown = ShownSchedule(schedule, self.sizes, self.threads)
                shown.is_body, shown._ids = True, self._ids
        return found

    def reached(self, kernel: int, stage: str | None = None) -> LimitShare | None:
        """The measured time of a kernel or of one of its stages, beside its limit."""
        timed = self._timed.get(self.stages_in(kernel)[-1])
        if self.measurement is None or timed is None:
            return None
        if isinstance(self.schedule.groups[kernel][-1].array, Opaque):
            return LimitShare(0, 0, self.times_ns[kernel])
        return share_of_limit(
            self.measurement, timed, next((s for s in timed.stages if s.name == stage), None)
        )

    @cached_property
    def homes(self) -> dict[int, int]:
        """For each operator's id, the kernel that does most of its work."""
        best: dict[int, tuple[tuple[bool, float], int]] = {}
        for name, stage in self.schedule.stages.items():
            own = self.ids([name]) if self.labels[name].family != MOVEMENT else ()
            for node in self._ids(stage.nodes):
                claim = (node in own, self.schedule.costs_ns[name]), self.kernel_of[name]
                best[node] = max(best.get(node, claim), claim)
        return {node: kernel for node, (_, kernel) in best.items()}

    def kernel_named(self, name: object) -> int:
        """The kernel that does an operator's work, or that computes a stage. A scope gives its costliest."""
        lookup, pipeline = self.schedule.graph.lookup, self.schedule.pipeline
        if isinstance(name, str) and name in lookup.operators:
            own = lookup.node(name, "draw")
            nodes = [own] if self.schedule.graph.node_names[own] == name else lookup.nodes(name, "draw")
            if kernels := [self.homes[node] for node in self._ids(nodes) if node in self.homes]:
                return max(kernels, key=self.times_ns.__getitem__)
        return self.kernel_with(stage_named(pipeline, name))

    def kernel_with(self, stage: str) -> int:
        """That of a stage, of the one that it is inlined into, or of the one that it was a part of."""
        consumers = self.schedule.pipeline.inlined.consumers
        while stage and stage not in self.kernel_of:
            stage = consumers[stage][0] if stage in consumers else stage.rpartition(".")[0]
        return self.kernel_of[stage] if stage else self.highlight

    @property
    def is_small(self) -> bool:
        """Whether all of its kernels are opened together."""
        return len(self.schedule.stages) <= STAGES_IN_A_ROW

    @property
    def highlight(self) -> int:
        """The kernel to open first: the slowest or, with no times, a costly one that shows fusion well."""
        kernels, repeats = range(len(self.schedule.groups)), Counter(self.flow.patterns)

        def interest(kernel: int) -> float:
            families = [self.labels[name].family for name in self.stages_in(kernel)]
            rows = ceil_div(len(families), STAGES_IN_A_ROW)
            fusion = min(len(families), STAGES_IN_A_ROW) ** 2 / rows
            cost = self.times_ns[kernel] * repeats[self.flow.patterns[kernel]]
            return cost * fusion * (2 if WEIGHTED_SUM in families else 1)

        return max(kernels, key=self.times_ns.__getitem__ if self.measurement else interest)

    def opened_with(self, kernel: int) -> Sequence[int]:
        return range(len(self.schedule.groups)) if self.is_small else [kernel]
