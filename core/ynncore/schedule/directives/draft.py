"""A schedule while one directive changes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ynncore.errors import ScheduleError
from ynncore.ir.opaque import Opaque
from ynncore.schedule.directives.fitting import automated
from ynncore.schedule.directives.names import stored_named, text_argument
from ynncore.schedule.legality import loops_problem, place_problem, storage_problem
from ynncore.schedule.pipeline import Options, Pipeline
from ynncore.schedule.schedule import OUTER_LOOPS, Schedule
from ynncore.stages.plan import Level, Plan, plain_loops, root_of
from ynncore.stages.stored import Stored
from ynncore.text import quoted

_LOOP_CHOICES = frozenset({"loops", OUTER_LOOPS})


class Draft:
    """Where choices conflict, the preset's give way to those of directives. Two of those are an error."""

    def __init__(self, schedule: Schedule) -> None:
        self.pipeline: Pipeline = schedule.pipeline
        self.plans, self.chosen = dict(schedule.plans), dict(schedule.chosen)
        self.moved: set[str] = set()
        """The stages whose automatic loops are to be fitted to a new place."""
        self._before: Mapping[str, Plan] = schedule.plans
        self._touched: set[str] = set()

    def stored(self, given: object) -> str:
        name = stored_named(self.pipeline, given)
        if isinstance(self.pipeline.stages[name].array, Opaque):
            raise ScheduleError(f"'{name}' is computed by a Python function, which has no loops to schedule.")
        return name

    def has_chosen(self, name: str, *fields: str) -> bool:
        return not self.chosen.get(name, frozenset()).isdisjoint(fields)

    def choose(self, name: str, *marks: str, **fields: Any) -> None:
        """Set fields of a plan on a directive's behalf. `marks` are claimed too, as they are."""
        self.change(name, **fields)
        self.chosen[name] = self.chosen.get(name, frozenset()).union(fields, marks) - {"fusions"}

    def change(self, name: str, **fields: Any) -> None:
        self._touched.update(self.kernel_of(name))
        self.plans[name] = replace(self.plans[name], **fields)

    def kernel_of(self, name: str) -> list[str]:
        """The stages that ran in one kernel with this one when the directive began."""
        members = [root_of(self._before, name)]
        for member in members:
            producers = self.pipeline.producers[member]
            members += [p for p in producers if self._before[p].compute_at and p not in members]
        return members

    def placed_in(self, name: str) -> list[str]:
        """The stages that are computed or stored in this one's own loops."""
        places = (
            (each, (self.plans[each].compute_at, self.plans[each].store_at)) for each in self.kernel_of(name)
        )
        return [each for each, levels in places if any(at and at.stage == name for at in levels)]

    def loops_named(self, name: str, *given: object) -> list[int]:
        """The positions of loops. Naming only axes makes the loops plain, unless they have been chosen."""
        wanted = [text_argument("a loop", each) for each in given]
        plain = [loop.name for loop in plain_loops(self.pipeline.stages[name])]
        if self.has_chosen(name, "loops"):
            return self.positions(name, wanted)
        if set(plain).issuperset(wanted):
            self.reset(name)
        return self.positions(name, wanted, plain)

    def positions(self, name: str, wanted: Iterable[object], axes: Iterable[str] = ()) -> list[int]:
        """The positions of loops as they are now."""
        names = self.plans[name].names
        for loop in wanted:
            if text_argument("a loop", loop) not in names:
                others = [axis for axis in axes if axis not in names]
                hint = f" Naming only its axes, {quoted(axes)}, starts from plain loops." if others else ""
                raise ScheduleError(
                    f"'{name}' has no loop {loop!r}. Its loops are {quoted(names, 30)}.{hint}"
                )
        return [names.index(str(loop)) for loop in wanted]

    def reset(self, name: str) -> None:
        for producer in self.placed_in(name):
            if not self.has_chosen(producer, "compute_at"):
                self.make_root(producer)
        self.choose(name, loops=plain_loops(self.pipeline.stages[name]), fusions=())

    def follow(self, name: str, old: str, new: str) -> None:
        """What refers to one loop of a stage now refers to another."""
        for producer in self.placed_in(name):
            for field in ("compute_at", "store_at"):
                if getattr(self.plans[producer], field) == Level(name, old):
                    self.change(producer, **{field: Level(name, new)})
        if (prefetch := self.plans[name].prefetch) and prefetch[0] == old:
            self.change(name, prefetch=(new, prefetch[1]))

    def make_root(self, name: str) -> None:
        if self.plans[name].compute_at is not None and not self.has_chosen(name, *_LOOP_CHOICES):
            alone = self.pipeline.root_plan(name)
            self.change(name, loops=alone.loops, fusions=alone.fusions)
        self.change(name, compute_at=None, store_at=None, double_buffer=False)

    def restructure(self, options: Options) -> None:
        """Other stages: the preset plans them afresh, and what directives chose is laid over that."""
        stored = {name: False for name in self.chosen if name in self.pipeline.inlined.stages}
        if options.inlining != self.pipeline.options.inlining:
            options = replace(options, inlining={**stored, **options.inlining})
        old_stages, old_plans, chosen = self.pipeline.stages, self.plans, self.chosen
        self.pipeline = self.pipeline.following(options)
        self._before = self.pipeline.plans
        self.plans, self.chosen, self._touched = dict(self._before), {}, set()
        for name, fields in chosen.items():
            stage = self.pipeline.stages.get(name)
            if stage is None or [a.name for a in stage.axes] != [a.name for a in old_stages[name].axes]:
                continue
            plan = old_plans[name]
            self.choose(name, *fields, **{field: getattr(plan, field) for field in fields - _LOOP_CHOICES})
            if fields & _LOOP_CHOICES:
                self.change(name, loops=_adapted(plan, stage).loops, fusions=plan.fusions)
            elif "compute_at" in fields:
                self.moved.add(name)

    def settle(self) -> None:
        """Check every stage that the directive may have affected, readers first."""
        for name in sorted(self._touched, key=self.pipeline.positions.__getitem__, reverse=True):
            problem = self._problem(name)
            if problem and self.plans[name].compute_at and not self.has_chosen(name, "compute_at"):
                self.make_root(name)
                problem = self._problem(name)
            if problem:
                raise ScheduleError(problem)
            plan = self.plans[name]
            if plan.prefetch and all(x.name != plan.prefetch[0] or x.kind == "vector" for x in plan.loops):
                self.change(name, prefetch=None)

    def _problem(self, name: str) -> str | None:
        if problem := place_problem(self.pipeline, self.plans, name):
            return problem
        if name in self.moved and not self.has_chosen(name, *_LOOP_CHOICES):
            self._fit(name)
        if name not in self.chosen and self.plans[name].compute_at is None:
            return None
        plans = self.plans
        return loops_problem(self.pipeline, plans, name) or storage_problem(self.pipeline, plans[name], name)

    def _fit(self, name: str) -> None:
        """Automatic loops for where a stage now is. It keeps the loops that other stages are placed in."""
        plan = self.plans[name]
        if self.pipeline.options.preset == "plain":
            return
        if self.placed_in(name):
            is_shared = plan.compute_at is None
            loops = (
                x if is_shared or x.kind != "parallel" else replace(x, kind="serial") for x in plan.loops
            )
            plan = replace(plan, loops=tuple(loops))
        else:
            plan = automated(self.pipeline, self.plans, name, 0)
        self.change(name, loops=plan.loops, fusions=plan.fusions)


def _adapted(plan: Plan, stage: Stored) -> Plan:
    """The plan for a stage that gained or lost reductions. New ones go just outside any register tile."""
    plain = plain_loops(stage)
    axes = {loop.axis for loop in plain}
    kept = [loop for loop in plan.loops if plan.parts(loop.axis)[0] in axes]
    covered = {part for loop in kept for part in plan.parts(loop.axis)}
    end = len(kept)
    while end and kept[end - 1].kind in ("vector", "unrolled"):
        end -= 1
    names = {loop.name for loop in kept}
    new = [replace(x, name=f"{x.name}.new") if x.name in names else x for x in plain if x.axis not in covered]
    return replace(plan, loops=(*kept[:end], *new, *kept[end:]))
