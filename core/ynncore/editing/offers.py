"""The directives that apply to one loop, stage or buffer of a schedule, each in words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ynncore.errors import ScheduleError
from ynncore.ir.opaque import Opaque
from ynncore.reports.kernel_facts import KernelFacts, LoopFacts, StageFacts
from ynncore.reports.labels import Label
from ynncore.schedule.algorithms.dot4 import byte_products
from ynncore.schedule.algorithms.winograd import find_pattern
from ynncore.schedule.automatic.workload import vector_lanes
from ynncore.schedule.directives import apply
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import Level, enclosing, plain_loops
from ynncore.stages.records import Directive
from ynncore.stages.weights import is_weight, packable_reads

_MOST_ALIKE = 4
"""How many producers, consumers or inlined stages one menu names."""
_MOST_PLACES = 8
_FULLY_UNROLLED = 16
_USUAL_SIZE = 8


@dataclass(frozen=True)
class Offer:
    """`make` gives the directives for a size, which matters only if there are `sizes` to choose among.

    One that `replans` changes which stages there are, so trying it plans the whole graph again.
    """

    text: str
    make: Callable[[int], Sequence[Directive]]
    sizes: tuple[int, ...] = ()
    size: int = 0
    replans: bool = False

    def taken(self, schedule: Schedule, size: int | None = None) -> Schedule:
        """Raises `ScheduleError` if it is illegal."""
        for directive in self.make(self.size if size is None else size):
            schedule = apply(_without_overridden(schedule, directive), directive)
        return schedule

    def problem(self, schedule: Schedule) -> str | None:
        """The dependency that it would break. One with sizes is legal if the first or the usual one is."""
        reason = None
        for size in dict.fromkeys((*self.sizes[:1], self.size)):
            try:
                self.taken(schedule, size)
            except ScheduleError as error:
                reason = str(error).partition("): ")[2] or str(error)
            else:
                return None
        return reason


def _without_overridden(schedule: Schedule, directive: Directive) -> Schedule:
    """A second `resize` of a loop makes the first pointless, so the record leaves that out."""
    last = schedule.directives[-1] if schedule.directives else None
    if last and last.name == directive.name == "resize" and last.arguments[:2] == directive.arguments[:2]:
        return replace(schedule, directives=schedule.directives[:-1])
    return schedule


def tile_sizes(cells: int, present: int = 2) -> tuple[int, ...]:
    """
    >>> tile_sizes(20, 5)
    (2, 3, 4, 5, 6, 8, 12, 16, 20)
    """
    round_numbers = (factor << power for factor in (2, 3) for power in range(cells.bit_length()))
    return tuple(sorted({size for size in (*round_numbers, cells, present) if size <= max(cells, present)}))


class Offers:
    """`facts` gives the facts of the kernel that computes a stage."""

    def __init__(
        self, schedule: Schedule, labels: Mapping[str, Label], facts: Callable[[str], KernelFacts]
    ) -> None:
        self._schedule, self._labels, self._facts = schedule, labels, facts

    def for_loop(self, stage: str, name: str) -> Iterator[Offer]:
        loops = self._loops(stage)
        place = [loop.name for loop in loops].index(name)
        loop, inner = loops[place], loops[place + 1] if place + 1 < len(loops) else None
        yield from self._tilings(loop, inner)
        yield from self._kinds(loop)
        if place:
            yield self._on_loops(
                "Swap it with the loop around it", "reorder", stage, name, loops[place - 1].name
            )
        if inner:
            yield self._on_loops("Swap it with the loop inside it", "reorder", stage, inner.name, name)
            yield self._on_loops("Fuse it with the loop inside it", "fuse", stage, name, inner.name)
            yield self._on_loops("Let the scheduler choose the loops inside it", "automate", stage, name)
        for producer in self._producers(stage)[:_MOST_ALIKE]:
            if self._schedule.plans[producer].compute_at != Level(stage, name):
                yield replace(self.moving(producer, stage, name), text=f"Compute {self._text(producer)} here")
        if (self._schedule.plans[stage].prefetch or ("",))[0] == name:
            yield _plain("Stop fetching ahead", "prefetch", stage, name, 0)
        elif loop.kind == "serial":
            yield _plain("Fetch one iteration ahead", "prefetch", stage, name, 1)

    def for_stage(self, name: str) -> Iterator[Offer]:
        if isinstance(self._schedule.stages[name].array, Opaque):
            return
        stage = self._facts(name).stages[name]
        yield from self._places(name)
        yield from self._keeping(name)
        for inlined in self._worth_storing(stage)[:_MOST_ALIKE]:
            yield _plain(f"Store {inlined} in a buffer of its own", "compute_root", inlined, replans=True)
        yield _plain("Let the scheduler choose its loops", "automate", name)
        if self._schedule.plans[name].loops != plain_loops(stage.stored):
            yield _plain("Start again from plain loops", "reset", name)
        yield from self._algorithms(stage)

    def for_buffer(self, name: str) -> Iterator[Offer]:
        plan, stage = self._schedule.plans[name], self._schedule.stages[name]
        if isinstance(stage.array, Opaque):
            return
        yield from self._keeping(name)
        yield from self._places(name)
        if len(plan.order) > 1:
            yield _plain("Swap its last two axes in memory", "storage_order", name, *plan.order[:-3:-1])
            if (lanes := vector_lanes(stage, self._schedule.target)) != plan.alignment:
                yield _plain("Round its rows up to whole vectors", "align", name, lanes)
        text = "Write it through the cache" if plan.stream else "Write it past the cache, if it is large"
        yield _plain(text, "stream", name, not plan.stream)

    def moving(self, stage: str, consumer: str, loop: str) -> Offer:
        """`compute_at`, which dragging a stage into a loop asks for."""
        directives = (*self._kept(consumer, loop), Directive("compute_at", (stage, consumer, loop)))
        return Offer(f"Compute it in loop {loop} of {self._text(consumer)}", lambda _: directives)

    def _text(self, stage: str) -> str:
        return self._labels[stage].text

    def _loops(self, stage: str) -> list[LoopFacts]:
        return [loop for loop in self._facts(stage).loops_of(stage) if loop.cells > 1]

    def _worth_storing(self, stage: StageFacts) -> list[str]:
        """Of the stages inlined into one, the operators' results and those that are computed again."""
        operators, asked = self._schedule.graph.lookup.operators, self._schedule.pipeline.options.inlining
        ratios = {name: count.ratio / max(stage.elements.ratio, 1) for name, count in stage.inlined.items()}
        names = (name for name, ratio in ratios.items() if name in operators or name in asked or ratio > 1.01)
        return sorted(names, key=lambda name: -ratios[name])

    def _producers(self, stage: str) -> list[str]:
        """Those of the stage and of the stages inside its loops."""
        plans, producers = self._schedule.plans, self._schedule.pipeline.producers
        inside = (
            n for n in self._facts(stage).stages if any(at.stage == stage for at in enclosing(plans, n))
        )
        return list(dict.fromkeys(each for reader in (stage, *inside) for each in producers[reader]))

    def _kept(self, stage: str, *loops: str) -> tuple[Directive, ...]:
        """Naming only axes would start from plain loops, whereas an edit is of the loops that are drawn."""
        plan, plain = self._schedule.plans[stage], plain_loops(self._schedule.stages[stage])
        starts_afresh = "loops" not in self._schedule.chosen.get(stage, ()) and plan.loops != plain
        names_axes = {loop.name for loop in plain}.issuperset(loops)
        return (Directive("keep", (stage,)),) if starts_afresh and names_axes else ()

    def _on_loops(self, text: str, directive: str, stage: str, *arguments: Any) -> Offer:
        kept = self._kept(stage, *(each for each in arguments if isinstance(each, str)))
        return Offer(text, lambda _: (*kept, Directive(directive, (stage, *arguments))))

    def _tilings(self, loop: LoopFacts, inner: LoopFacts | None) -> Iterator[Offer]:
        stage, name = loop.stage, loop.name
        if loop.step > 1:
            sizes = tile_sizes(loop.cells, loop.step)
            yield Offer(
                "Tile size", lambda size: [Directive("resize", (stage, name, size))], sizes, loop.step
            )
        if loop.trips <= 2:
            return
        sizes, kept = tile_sizes(loop.trips - 1), self._kept(stage, name)
        usual = min(_USUAL_SIZE, sizes[-1])
        yield Offer(
            "Split it into tiles of",
            lambda size: (*kept, Directive("split", (stage, name, size))),
            sizes,
            usual,
        )
        if inner and inner.axes not in ((), loop.axes) and inner.kind == "serial" and inner.trips > 2:
            both = self._kept(stage, name, inner.name)

            def squares(size: int) -> Sequence[Directive]:
                return *both, Directive("tile", (stage, {name: size, inner.name: size}))

            yield Offer("Tile it and the loop inside it by", squares, sizes, usual)

    def _kinds(self, loop: LoopFacts) -> Iterator[Offer]:
        stage, name = loop.stage, loop.name
        if loop.kind != "serial":
            yield _plain("Run it in turn", "serial", stage, name)
        if loop.kind != "parallel":
            yield self._on_loops("Share it among the threads", "parallel", stage, name)
        if loop.kind != "vector":
            lanes = vector_lanes(self._schedule.stages[stage], self._schedule.target)
            width = lanes if loop.trips > lanes else None
            yield self._on_loops("Run it in vectors", "vectorize", stage, name, width)
        if loop.kind != "unrolled":
            factor = None if loop.trips <= _FULLY_UNROLLED else 4
            yield self._on_loops("Unroll it by 4" if factor else "Unroll it", "unroll", stage, name, factor)

    def _places(self, name: str) -> Iterator[Offer]:
        plans, readers = self._schedule.plans, self._schedule.pipeline.readers[name][:_MOST_ALIKE]
        around = (level.stage for reader in readers for level in reversed(list(enclosing(plans, reader))))
        loops = (loop for consumer in dict.fromkeys((*around, *readers)) for loop in self._loops(consumer))
        levels = (Level(loop.stage, loop.name) for loop in loops if loop.kind in ("serial", "parallel"))
        for level in [level for level in levels if level != plans[name].compute_at][:_MOST_PLACES]:
            yield self.moving(name, level.stage, level.loop or "")
        if plans[name].compute_at is not None:
            yield _plain("Compute all of it first, in a kernel of its own", "compute_root", name)
        yield _plain("Inline it, and store nothing", "inline", name, replans=True)

    def _keeping(self, name: str) -> Iterator[Offer]:
        plans = self._schedule.plans
        plan, levels = plans[name], list(enclosing(plans, name))
        if plan.store_at is None or plan.store_at.loop is not None:
            yield _plain("Slide: keep its buffer outside every loop", "store_root", name)
        for level in reversed(levels):
            depth = plans[level.stage].position(level.loop)
            for loop in self._loops(level.stage):
                here = Level(level.stage, loop.name)
                if plans[level.stage].position(loop.name) <= depth and here != (
                    plan.store_at or plan.compute_at
                ):
                    yield _plain(
                        f"Keep its buffer in loop {loop.name}", "store_at", name, level.stage, loop.name
                    )
        if levels:
            text = "Use a single buffer" if plan.double_buffer else "Alternate between two buffers"
            yield _plain(text, "double_buffer", name, not plan.double_buffer)

    def _algorithms(self, stage: StageFacts) -> Iterator[Offer]:
        stored, name, plan = stage.stored, stage.name, self._schedule.plans[stage.name]
        if next(packable_reads(stored), None) is not None:
            text = "Leave its weights as they are" if plan.pack_weights else "Pack its weights in panels"
            yield _plain(text, "pack_weights", name, not plan.pack_weights)
        if stage.algorithms:
            yield _plain("Compute it as it is defined, with no fast algorithm", "direct", name, replans=True)
            return
        for tile in (2, 4) if find_pattern(stored) else ():
            yield _plain(
                f"Use Winograd's algorithm, {tile}×{tile} at a time", "winograd", name, tile, replans=True
            )
        for product in list(byte_products(stored))[:1]:
            yield _plain(
                "Take its products four at a time",
                "dot4",
                name,
                product.reduction.axes[-1].name,
                replans=True,
            )
        last, width = stored.axes[-1:], 2 * vector_lanes(stored, self._schedule.target)
        for access in stored.accesses:
            if access.within and last and last[0] in access.read.free and not is_weight(access.read):
                source = access.read.source.name
                text = f"Copy {self._text(source) if source in self._labels else source} into panels"
                yield _plain(text, "pack_input", name, source, last[0].name, width, replans=True)
                break
        if longest := max((x for x in self._loops(name) if x.reducer), key=lambda x: x.cells, default=None):
            axis = plan.loops[plan.position(longest.name)].axis

            def in_parts(parts: int) -> Sequence[Directive]:
                return [Directive("partial_reduce", (name, axis, parts))]

            yield Offer("Reduce in this many parts", in_parts, tile_sizes(min(longest.cells, 64)), 2, True)


def _plain(text: str, directive: str, *arguments: Any, replans: bool = False) -> Offer:
    return Offer(text, lambda _: [Directive(directive, arguments)], replans=replans)
