"""Running a device program: its feeds, its memory classes, its checks and calls, and the steps it takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ynncore.analysis.loop_ranges import ranges_of_sizes, work_in
from ynncore.errors import ArgumentError, RunError, ShapeError, UnsupportedError
from ynncore.graph.feeds import as_input, symbol_values
from ynncore.ir import device, loops
from ynncore.ir.device import AnyStatement, DeviceBuffer, DeviceProgram, all_statements
from ynncore.ir.expr import Symbol
from ynncore.ir.loops import Buffer
from ynncore.ir.traverse import reads_in, resolve
from ynncore.ir.types import Data
from ynncore.simulate.cells import WatchedMemory
from ynncore.simulate.device import calls
from ynncore.simulate.device.concurrent import ConcurrentMachine
from ynncore.simulate.hazards import Hazard, Index, Site
from ynncore.simulate.machine import Lanes, Step, Surroundings, Waits
from ynncore.simulate.strands import Environment, Thread

MOST_STEPS = 5_000_000
MOST_ELEMENTS = 1 << 26


class Logged(NamedTuple):
    thread: str
    label: str
    values: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Simulation:
    outputs: dict[str, Data]
    hazards: tuple[Hazard, ...]
    threads: tuple[Thread, ...]
    log: tuple[Logged, ...]


def simulate(
    program: DeviceProgram, feeds: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]
) -> Simulation:
    inputs, sizes = _fed(program, feeds)
    statements = list(all_statements(program.body))
    if unknown := [
        s.name for s in statements if isinstance(s, device.ExternCall) and s.name not in functions
    ]:
        raise ArgumentError(
            f"the program calls '{unknown[0]}', which is not registered. Give it to `register`, or in "
            f"functions=. The registered ones are: {', '.join(functions) or 'none'}."
        )
    if (work := work_in(program.body, ranges_of_sizes(sizes))) > MOST_STEPS:
        raise _too_long(f"{work:,}")
    machine = _Simulator(functions=functions)
    initial: dict[Buffer, Data | None] = {
        **dict.fromkeys(program.outputs.values()),
        **inputs,
        **program.constants,
    }
    scope: Environment = {Symbol(name): size for name, size in sizes.items()}
    for buffer, data in initial.items():
        shape = tuple(max(resolve(extent, sizes), 0) for extent in buffer.shape)
        if math.prod(shape) > MOST_ELEMENTS:
            raise UnsupportedError(
                f"'{buffer.name}' has shape {shape}, and the limit is {MOST_ELEMENTS:,} elements."
            )
        cells = scope[buffer] = machine.watched(WatchedMemory(buffer, shape, machine.findings, None, data))
        cells.is_writable = buffer in program.outputs.values()
    with np.errstate(all="ignore"):
        machine.run(program.body, scope)
    has_ended = machine.threads[0].is_finished
    outputs = {name: scope[b].gather(scope[b].shape, has_ended) for name, b in program.outputs.items()}
    return Simulation(outputs, machine.findings.hazards(), tuple(machine.threads), tuple(machine.log))


def _fed(program: DeviceProgram, feeds: Mapping[str, Any]) -> tuple[dict[Buffer, Data], dict[str, int]]:
    if feeds.keys() != program.inputs.keys():
        expected = ", ".join(map(repr, program.inputs.values())) or "no inputs"
        raise ArgumentError(
            f"'{program.name}' takes {expected}, but got: {', '.join(map(str, feeds)) or 'none'}."
        )
    inputs = {buffer: as_input(name, feeds[name], buffer.dtype) for name, buffer in program.inputs.items()}
    sizes = symbol_values((buffer.shape, data.shape) for buffer, data in inputs.items())
    for buffer, data in inputs.items():
        if buffer.rank != data.ndim or tuple(resolve(size, sizes) for size in buffer.shape) != data.shape:
            known = "".join(
                f" with {name} = {size}" for name, size in sizes.items() if Symbol(name) in buffer.shape
            )
            raise ShapeError(f"input {buffer}{known} got an array of shape {data.shape}.")
    return inputs, sizes


def _too_long(count: str) -> UnsupportedError:
    return UnsupportedError(
        f"the program runs {count} statements, and the limit is {MOST_STEPS:,}. Use smaller sizes."
    )


@dataclass
class _Simulator(ConcurrentMachine):
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    log: list[Logged] = field(default_factory=list)
    kept: dict[Any, Any] = field(default_factory=dict)
    steps: int = 0

    def step(self, statement: AnyStatement, site: Site, around: Surroundings) -> Step:
        match statement:
            case loops.Allocate(DeviceBuffer(memory="shared") as buffer):
                return partial(self._share, buffer, super().step(statement, site, around))
            case loops.Store() | loops.Accumulate() | loops.Let():
                touched = (read.source for read in reads_in(*loops.expressions_of(statement)))
                memories = {buffer.memory for buffer in touched if isinstance(buffer, DeviceBuffer)}
                kind = next((f"{m} memory" for m in ("global", "shared") if m in memories), "compute")
                return self._counted(super().step(statement, site, around), kind, site)
            case device.Assert(condition, message):
                return self._counted(
                    partial(_check, self.function(site, condition), message, site), "compute", site
                )
            case device.Log(label, values):
                return self._counted(
                    partial(self._note, label, self.function(site, *values)), "compute", site
                )
            case device.ExternCall():
                operands = self.function(site, *calls.operands_of(statement))
                return self._counted(partial(self._call, statement, operands, site), "call", site)
            case device.Free(buffer):
                return partial(_free, buffer)
            case device.Labelled(_, kind, body):
                inner = self.block(body, replace(around, is_extern=around.is_extern or kind == "extern"))
                return partial(self._region, statement, inner, site)
        return super().step(statement, site, around)

    def allocate(self, buffer: Buffer, shape: Index, scope: Environment) -> WatchedMemory:
        return self.watched(super().allocate(buffer, shape, scope))

    def watched(self, cells: WatchedMemory) -> WatchedMemory:
        assert isinstance(cells.buffer, DeviceBuffer)
        cells.watcher = {"global": self._global, "shared": self.instructions.note, "local": None}[
            cells.buffer.memory
        ]
        return cells

    def _global(
        self, cells: WatchedMemory, scope: Environment, site: Site, index: Index, is_write: bool
    ) -> None:
        scope[Thread].global_writes += is_write
        self.instructions.note(cells, scope, site, index, is_write)

    @staticmethod
    def _share(buffer: Buffer, allocate: Step, lanes: Lanes) -> None:
        """The first of a block's threads to come makes the buffer for all. Virtual threads get one each."""
        thread = lanes[0][Thread]
        for lane, scope in enumerate(lanes):
            shared = thread.team.shared if thread.team and thread.team.level == "thread" else {}
            if (buffer, lane) not in shared:
                allocate([scope])
                scope[buffer].owner, shared[buffer, lane] = None, scope[buffer]
            scope[buffer] = shared[buffer, lane]

    def _counted(self, step: Step, kind: str, site: Site) -> Step:
        def run(lanes: Lanes) -> None:
            step(lanes)
            lanes[0][Thread].spend(1, kind, site.line)
            self.steps += 1
            if self.steps > MOST_STEPS:
                raise _too_long("too many")

        return run

    def _note(self, label: str, values: Callable[[Environment], tuple[Any, ...]], lanes: Lanes) -> None:
        for scope in lanes:
            numbers = tuple(np.asarray(value).item() for value in values(scope))
            self.log.append(Logged(scope[Thread].name, label, numbers))

    def _call(
        self, call: device.ExternCall, operands: Callable[[Environment], Any], site: Site, lanes: Lanes
    ) -> None:
        for scope in lanes:
            kept = {"run": self.kept, "thread": scope[Thread].kept, None: {}}[call.once]
            if site not in kept:
                kept[site] = calls.perform(call, self.functions[call.name], operands(scope), scope, site)
            scope[call.result] = kept[site]

    def _region(
        self, region: device.Labelled, body: Callable[[Lanes], Waits], site: Site, lanes: Lanes
    ) -> Waits:
        thread = lanes[0][Thread]
        outer, before, thread.region = thread.region, thread.global_writes, region.label
        yield from body(lanes)
        thread.region, writes = outer, thread.global_writes - before
        if region.kind == "shader" and writes != len(lanes):
            message = f"{thread.name} writes {writes} global elements in the shader at {site}, not one."
            self.findings.add(
                ("shader", site), lambda: Hazard("shader", message, (), (thread.name,), (site.line,))
            )


def _check(condition: Callable[[Environment], Any], message: str, site: Site, lanes: Lanes) -> None:
    for scope in lanes:
        if not condition(scope)[0]:
            counters = "".join(f", {counter.name} = {scope[counter]}" for counter in site.counters)
            raise RunError(f"the assertion at {site} fails for {scope[Thread].name}{counters}: {message}")


def _free(buffer: Buffer, lanes: Lanes) -> None:
    for scope in lanes:
        scope[buffer].free()
