"""The tracing interpreter: runs loop IR on real values and watches every access.

Each statement becomes a step, which takes the environments of the lanes that run it together. There is one
lane, except inside a vector loop or virtual threads. A step that may have to wait returns a generator.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeAlias

from ynncore.ir import build, device, loops
from ynncore.ir.device import AnyStatement, Body
from ynncore.ir.expr import Dim, Read, Var
from ynncore.ir.loops import Buffer
from ynncore.ir.stage import Array
from ynncore.simulate.cells import WatchedMemory
from ynncore.simulate.hazards import Hazard, HazardLog, Index, Site
from ynncore.simulate.strands import Environment, Fork, Thread, now
from ynncore.simulate.translate import Translation

Lanes: TypeAlias = list[Environment]
Waits: TypeAlias = Iterator[Any]
Step: TypeAlias = Callable[[Lanes], Waits | None]
Function: TypeAlias = Callable[[Environment], tuple[Any, ...]]


@dataclass(frozen=True)
class Surroundings:
    counters: tuple[Var, ...] = ()
    is_extern: bool = False


@dataclass
class Machine:
    """Runs what a kernel can hold. `stores` counts per buffer, and `shapes` has each allocation's largest."""

    findings: HazardLog = field(default_factory=HazardLog)
    elements: Mapping[Read, Read] = field(default_factory=dict)
    place: str = ""
    stores: Counter[Array] = field(default_factory=Counter)
    shapes: dict[Buffer, Index] = field(default_factory=dict)
    line: int = 0

    def run(self, body: Body, scope: Environment) -> None:
        """Run a body that never waits."""
        for wait in self.block(body, Surroundings())([scope]):
            raise AssertionError(wait)

    def function(self, site: Site, *values: Dim) -> Function:
        translation = Translation(site, self.elements)
        return translation.function([translation.value(build.const(value)) for value in values])

    def block(self, body: Body, around: Surroundings) -> Callable[[Lanes], Waits]:
        steps = []
        for statement in body:
            self.line += 1
            site = Site(self.line, around.counters, self.place, around.is_extern)
            steps.append(self.step(statement, site, around))

        def run(lanes: Lanes) -> Waits:
            for step in steps:
                if (waits := step(lanes)) is not None:
                    yield from waits

        return run

    def step(self, statement: AnyStatement, site: Site, around: Surroundings) -> Step:
        match statement:
            case loops.For(variable, "vector", body, lanes):
                return self.together((variable,), site, self.block(body, around), lanes)
            case loops.For():
                return self._loop(statement, site, around)
            case loops.If(condition, body):
                return self._branch(self.function(site, condition), self.block(body, around))
            case loops.Let(variable, value):
                return self.binding((variable,), self.function(site, value))
            case loops.Allocate(buffer):
                return self._allocate(buffer, site)
            case loops.Store():
                return self._store(statement, site)
            case loops.Accumulate():
                return self._accumulate(statement, site)
            case loops.Prefetch():
                return lambda lanes: None
            case loops.Produce(_, body):
                return self.block(body, around)
            case device.Otherwise(body):
                return self._otherwise(self.block(body, around))
        raise AssertionError(statement)

    def allocate(self, buffer: Buffer, shape: Index, scope: Environment) -> WatchedMemory:
        return WatchedMemory(buffer, shape, self.findings, scope[Thread].strand)

    @staticmethod
    def binding(variables: Sequence[Any], values: Function) -> Step:
        def run(lanes: Lanes) -> None:
            for scope in lanes:
                scope.update(zip(variables, values(scope), strict=True))

        return run

    def together(self, variables: Sequence[Var], site: Site, body: Step, most: int | None = None) -> Step:
        """The body in lockstep, with a lane for each value of the variables."""
        extents = self.function(site, *(variable.size for variable in variables))

        def run(lanes: Lanes) -> Waits | None:
            inner = [
                {**scope, **dict(zip(variables, position, strict=True))}
                for scope in lanes
                for position in product(*(range(extent)[:most] for extent in extents(scope)))
            ]
            return body(inner) if inner else None

        return run

    def _loop(self, loop: loops.For, site: Site, around: Surroundings) -> Step:
        variable, extent = loop.variable, self.function(site, loop.variable.size)
        body = self.block(loop.body, replace(around, counters=(*around.counters, variable)))

        def run(lanes: Lanes) -> Waits:
            extents = [extent(scope)[0] for scope in lanes]
            positions: Iterable[int] = range(max(extents))
            if loop.kind == "parallel":
                positions = _forked(lanes[0][Thread], variable, positions)
            shortest, active = min(extents), lanes
            for position in positions:
                if position >= shortest:
                    active = [scope for scope, stop in zip(lanes, extents, strict=True) if position < stop]
                for scope in active:
                    scope[variable] = position
                yield from body(active)

        return run

    @staticmethod
    def _branch(condition: Function, body: Callable[[Lanes], Waits]) -> Step:
        def run(lanes: Lanes) -> Waits:
            verdicts = [condition(scope)[0] for scope in lanes]
            if any(verdicts):
                yield from body([scope for scope, holds in zip(lanes, verdicts, strict=True) if holds])
            for scope, holds in zip(lanes, verdicts, strict=True):
                scope[loops.If] = holds

        return run

    @staticmethod
    def _otherwise(body: Step) -> Step:
        def run(lanes: Lanes) -> Waits | None:
            refused = [scope for scope in lanes if not scope[loops.If]]
            return body(refused) if refused else None

        return run

    def _allocate(self, buffer: Buffer, site: Site) -> Step:
        extents = self.function(site, *buffer.shape)

        def run(lanes: Lanes) -> None:
            for scope in lanes:
                shape = tuple(max(extent, 0) for extent in extents(scope))
                self.shapes[buffer] = tuple(map(max, shape, self.shapes.get(buffer, shape)))
                scope[buffer] = self.allocate(buffer, shape, scope)

        return run

    def _store(self, store: loops.Store, site: Site) -> Step:
        """Every lane reads before any writes."""
        translation, buffer = Translation(site, self.elements), store.element.source
        update = translation.function([translation.value(store.value), *translation.place(store.element)])

        def run(lanes: Lanes) -> None:
            updates = [update(scope) for scope in lanes]
            for scope, (value, cells, index, element) in zip(lanes, updates, strict=True):
                cells.write(scope, site, index, element, value)
            self.stores[buffer] += len(lanes)
            if len(lanes) > 1 and len(written := Counter(each[1:3] for each in updates)) < len(lanes):
                cells, index = written.most_common(1)[0][0]
                access = cells.access(lanes[0][Thread].strand, site, index, True)
                self.findings.add(
                    ("race", site), lambda: Hazard.of("race", "from two lanes at once.", access)
                )

        return run

    def _accumulate(self, statement: loops.Accumulate, site: Site) -> Step:
        translation = Translation(site, self.elements)
        old, values = (
            [translation.value(e) for e in part] for part in (statement.elements, statement.values)
        )
        new = translation.combine(statement.reducer, old, values)
        places = (", ".join(translation.place(element)) for element in statement.elements)
        update = translation.function(
            [f"({value}, {place})" for value, place in zip(new, places, strict=True)]
        )

        def run(lanes: Lanes) -> None:
            for scope in lanes:
                for value, cells, index, element in update(scope):
                    cells.write(scope, site, index, element, value)

        return run


def _forked(thread: Thread, variable: Var, positions: Iterable[int]) -> Iterator[int]:
    outer, start = thread.strand.forks, now()
    for position in positions:
        thread.follow(forks=(*outer, Fork(start, now(), f"{variable.name} = {position}")))
        yield position
    thread.follow(forks=outer)
