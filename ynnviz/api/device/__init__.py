"""`yv.device`: loop programs that you write, print and run, on simulated device threads if you like.

>>> @yv.device.program
... def reverse(k):
...     x, y = k.input("x", 4), k.output("y", 4)
...     with k.threads(t=4) as t:
...         staged = k.shared("staged", 4)
...         staged[t] = x[t]
...         k.barrier()
...         y[t] = staged[3 - t]
>>> run = reverse.run(x=[1, 2, 3, 4])
>>> run["y"], run.hazards
(array([4., 3., 2., 1.], dtype=float32), ())
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from reprlib import repr as brief
from typing import Any

from ynncore.errors import ArgumentError
from ynncore.ir.device import DeviceProgram, Level
from ynncore.ir.loop_printer import PrintedLine, lines_of, show_buffer, show_lines
from ynncore.ir.types import Data
from ynncore.reports.to_device import bind_loops
from ynncore.simulate.device.simulator import Logged, Simulation, simulate
from ynncore.simulate.hazards import SLOW_KINDS, Hazard
from ynnviz.api.common import arguments
from ynnviz.api.common.feeding import feeds_and_option
from ynnviz.api.device.buffers import Buffer, Channel, ramp, shuffle
from ynnviz.api.device.draft import ProgramDraft
from ynnviz.api.device.threads import Writer
from ynnviz.api.device.writer import as_words
from ynnviz.api.expr import expr as expr  # It gives elements their methods.
from ynnviz.api.results.schedule import Schedule
from ynnviz.views.device.lanes import draw_lanes
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report

__all__ = ["Buffer", "Channel", "Hazard", "Program", "Run", "Writer", "bind", "program", "ramp", "shuffle"]

Functions = Mapping[str, Callable[..., Any]]


def program(write: Callable[[Writer], object]) -> Program:
    """The program that a function writes. The function runs once, now, and is given a `Writer`."""
    if not callable(write):
        raise ArgumentError(f"program takes a function of one argument, not {brief(write)}.")
    draft = ProgramDraft()
    write(Writer(draft))
    draft.is_finished = True
    body = tuple(draft.blocks[0].statements)
    engine = DeviceProgram(getattr(write, "__name__", "program"), body, draft.inputs, draft.outputs, {})
    return Program(engine, draft.functions, draft.axis_names)


def bind(
    schedule: Schedule,
    *,
    blocks: Iterable[str] = (),
    threads: Iterable[str] = (),
    virtual_threads: Iterable[str] = (),
) -> Program:
    """A schedule's loops as a program, with those named running as blocks, threads and virtual threads.

    Names are the loop counters', as `print(yv.device.bind(schedule))` shows them.
    """
    if not isinstance(schedule, Schedule):
        raise ArgumentError(
            f"bind takes a schedule, such as graph.schedule(), not {type(schedule).__name__}."
        )
    levels: dict[str, Level] = {}
    chosen: dict[Level, object] = {"block": blocks, "thread": threads, "virtual": virtual_threads}
    for level, names in chosen.items():
        for name in arguments.listed(names):
            if levels.setdefault(as_words(name, "a loop's name"), level) != level:
                raise ArgumentError(f"loop '{name}' is bound twice.")
    return Program(bind_loops(schedule.engine, levels), {}, {})


class Program:
    """A finished loop program. It prints as pseudo-code, with the line numbers that reports use."""

    def __init__(self, engine: DeviceProgram, functions: Functions, names: Mapping[Any, str]) -> None:
        self.engine, self._functions, self._names = engine, functions, names

    @cached_property
    def lines(self) -> list[PrintedLine]:
        """The pseudo-code as data."""
        return lines_of(self.engine.body, names=self._names)

    def run(
        self, feeds: Mapping[str, Any] | None = None, /, *, functions: Functions | None = None, **named: Any
    ) -> Run:
        """Simulate the program. `functions` adds to, or replaces, those that it registered."""
        given, functions = feeds_and_option(self.engine.inputs, feeds, named, "functions", functions)
        if not isinstance(functions, Mapping | None) or not all(map(callable, (functions or {}).values())):
            raise ArgumentError(f"functions must map names to functions, not be {brief(functions)}.")
        return Run(self, simulate(self.engine, given, {**self._functions, **(functions or {})}))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(map(show_buffer, b.values())) for b in (self.engine.inputs, self.engine.outputs)
        )
        numbered = (f"{number:3}  {show_lines([line])}" for number, line in enumerate(self.lines, 1))
        return "\n".join((f"program {self.engine.name}({inputs}) -> ({outputs}):", *numbered))


class Run(Report):
    """One simulation. Index it by an output's name. It draws one lane per thread, with its reports."""

    def __init__(self, source: Program, simulation: Simulation) -> None:
        self._program, self._simulation = source, simulation
        self.outputs: dict[str, Data] = simulation.outputs
        self.hazards: tuple[Hazard, ...] = simulation.hazards
        self.log: tuple[Logged, ...] = simulation.log

    @property
    def faults(self) -> tuple[Hazard, ...]:
        """The hazards that make results wrong, without those that only slow a device down."""
        return tuple(hazard for hazard in self.hazards if hazard.kind not in SLOW_KINDS)

    @property
    def steps(self) -> int:
        """The longest chain of statements that had to wait for each other. It is no measure of time."""
        return max(thread.step for thread in self._simulation.threads)

    def __getitem__(self, name: str) -> Data:
        if not isinstance(name, str) or name not in self.outputs:
            raise ArgumentError(
                f"there is no output named {name!r}. The outputs are: {', '.join(self.outputs)}."
            )
        return self.outputs[name]

    def draw(self, block: int | None = None) -> Picture:
        """The lanes. Of a large grid it shows one block: `block`, or else the first with a hazard."""
        chosen = None if block is None else arguments.integer(block, "block", 0)
        return draw_lanes(self._program.engine.name, self._simulation, self._program.lines, chosen)

    def __repr__(self) -> str:
        heading = f"{self._program.engine.name}: {self.steps:,} steps"
        return "\n".join((heading, *map(repr, self.hazards))) if self.hazards else f"{heading}, no hazards"
