"""Running a graph step after step, with state that stays in place between the steps."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ynncore.counts import whole_number
from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.feeds import as_inputs, input_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.limits import check_memory, within_memory
from ynncore.graph.node import symbols_in
from ynncore.ir.formulas import Formulas
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.passes.state import StatefulGraph
from ynncore.runtime.binding import Binding
from ynncore.runtime.executable import Executable, Progress
from ynncore.runtime.memory.blocks import untouched_zeros
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.profiling.measure import MAX_RUNS, measure
from ynncore.runtime.profiling.times import Profile
from ynncore.runtime.runner import Runner
from ynncore.runtime.runtime import thread_count
from ynncore.runtime.trace import RunTrace
from ynncore.schedule.schedule import Schedule
from ynncore.text import quoted

_LEAST_CAPACITY = 256


class State:
    """The tensors that pass from step to step. Runtimes of one graph may share it, one step at a time.

    Caches get room for `capacity` elements at the first step, and twice as much whenever they outgrow that,
    which is the only time that they are copied. The system backs only the part that is filled.
    """

    def __init__(self, stateful: StatefulGraph, capacity: int = _LEAST_CAPACITY) -> None:
        self._graph, self._pairs = stateful.graph, {pair.input: pair for pair in stateful.pairs}
        self._capacity_name = stateful.capacity.name
        self.capacity = capacity
        self.buffers: dict[str, Data] = {}
        self.lengths = {symbol.name: 0 for symbol in stateful.length_inputs}
        """How much of the caches is filled, by symbol. Most graphs have one."""
        shapes = (self._graph.inputs[name].shape for name in self._pairs)
        self._symbols = sorted(symbols_in(size for shape in shapes for size in shape) - {self._capacity_name})
        self._sizes: dict[str, int] = {}

    @property
    def length(self) -> int:
        return max(self.lengths.values(), default=0)

    def __getitem__(self, name: str) -> Data:
        """A read-only view of an input's present value. Later steps may write into its memory."""
        if name not in self.buffers:
            raise ArgumentError(
                f"there is no state named {name!r}. So far there are: {quoted(self.buffers)}."
            )
        view = self._filled(name, self.buffers[name]).view()
        view.flags.writeable = False
        return view

    def _filled(self, name: str, buffer: Data) -> Data:
        if (growth := self._pairs[name].growth) is None:
            return buffer
        return buffer[(*[slice(None)] * growth.axis, slice(self.lengths[growth.length.name]))]

    def reset(self) -> None:
        """Empties the caches, which keep their memory. Other state starts again from its default, or 0."""
        self.lengths = dict.fromkeys(self.lengths, 0)
        self.buffers = {name: buffer for name, buffer in self.buffers.items() if self._pairs[name].growth}

    def truncate(self, length: int) -> None:
        """Forgets all but the first elements of each cache."""
        length = whole_number("length", length, 0, self.length)
        self.lengths = {name: min(own, length) for name, own in self.lengths.items()}

    def prepare(self, given: Mapping[str, int], needed: int) -> dict[str, int]:
        """The state's sizes, once each cache has room for `needed` elements. `given` has the feeds'."""
        sizes = {name: given.get(name, self._sizes.get(name, 1)) for name in self._symbols}
        if sizes != self._sizes:
            if self.length or any(not self._pairs[name].growth for name in self.buffers):
                raise ShapeError(
                    f"the state was made for the sizes {self._sizes}, not {sizes}. Reset it first."
                )
            self._sizes, self.buffers = sizes, {}
        if needed > self.capacity:
            self._allocate(max(needed, 2 * self.capacity))
        elif len(self.buffers) < len(self._pairs):
            self._allocate(self.capacity)
        return {**sizes, **self.lengths, self._capacity_name: self.capacity}

    def _allocate(self, capacity: int) -> None:
        sizes, inputs = {**self._sizes, self._capacity_name: capacity}, self._graph.inputs
        shapes = {name: tuple(resolve(size, sizes) for size in inputs[name].shape) for name in self._pairs}
        check_memory(sum(math.prod(shapes[name]) * inputs[name].dtype.bytes for name in shapes), "the state")
        buffers = dict(self.buffers)
        for name, shape in shapes.items():
            old, value = buffers.get(name), inputs[name]
            if old is not None and old.shape == shape:
                continue
            with within_memory(f"the state '{name}'"):
                buffers[name] = untouched_zeros(shape, value.dtype.numpy)
            if old is not None:
                self._filled(name, buffers[name])[...] = self._filled(name, old)
            elif value.default is not None:
                buffers[name][...] = value.default
        self.buffers, self.capacity = buffers, capacity


def executable_for(
    stateful: StatefulGraph, schedule: Schedule, progress: Progress = lambda done, total: None
) -> Executable:
    """Code that updates the state in place, wherever it can."""
    return Executable(schedule, progress, {pair.output: pair.input for pair in stateful.pairs})


class StatefulRuntime:
    """`code` is made from `stateful.graph`. A step takes and gives only the tensors that are not state.

    >>> from ynncore.passes.state import with_state
    >>> from ynncore.schedule.schedule import make_schedule
    >>> present = yv.concatenate([yv.input("past", ("P",)), yv.input("x", ("T",))])
    >>> stateful = with_state(yv.Graph(total=present.sum(), present=present).engine)
    >>> runtime = StatefulRuntime(stateful, make_schedule(stateful.graph))
    >>> [runtime.step({"x": x})["total"].item() for x in ([1, 2], [4])], runtime.state["past"]
    ([3.0, 7.0], array([1., 2., 4.], dtype=float32))
    """

    def __init__(
        self,
        stateful: StatefulGraph,
        code: Schedule | Executable,
        threads: int | None = None,
        state: State | None = None,
        workspace: Workspace | None = None,
    ) -> None:
        self.stateful, self.threads = stateful, thread_count(threads)
        self.state = State(stateful) if state is None else state
        self.workspace = Workspace() if workspace is None else workspace
        self.executable = code if isinstance(code, Executable) else executable_for(stateful, code)
        self._runner = Runner(self.executable, self.threads, self.workspace, moves_plans=True)
        own = {*(pair.input for pair in stateful.pairs), *stateful.length_inputs.values()}
        self._fed = Graph({}, [value for name, value in stateful.graph.inputs.items() if name not in own])
        self._fed.aliases = stateful.graph.aliases
        self._growths = {pair.growth.length.name: pair.growth for pair in stateful.pairs if pair.growth}
        self._lengths = Formulas([growth.grown for growth in self._growths.values()])
        self._replaced = [pair for pair in stateful.pairs if pair.output not in self.executable.updates]
        self._results = [
            name for name in stateful.graph.outputs if all(p.output != name for p in stateful.pairs)
        ]

    def step(self, feeds: Mapping[str, Any], trace: RunTrace | None = None) -> dict[str, Data]:
        """Runs once and advances the state. If it fails or is interrupted, the caches are as they were."""
        with self.workspace.turn:
            self.workspace.refuse_reentry()
            inputs, sizes = self._prepared(feeds)
            arrays = self._runner.run([inputs[name] for name in self.executable.inputs], sizes, None, trace)
            outputs = dict(zip(self.executable.outputs, arrays, strict=True))
            self.state.buffers.update((pair.input, outputs[pair.output]) for pair in self._replaced)
            values = self._lengths.at(sizes)
            self.state.lengths = {name: values[growth.grown] for name, growth in self._growths.items()}
            return {name: outputs[name] for name in self._results}

    def expect(self, most: Mapping[str, int]) -> None:
        """Lays memory out for steps of any sizes up to these, so that none of them has to."""
        with self.workspace.turn:
            for plans in self._runner.plans:
                plans.expect(most)

    def inputs(self, feeds: Mapping[str, Any]) -> dict[str, Data]:
        """All that the graph would be fed in the next step, to evaluate or inspect that step."""
        with self.workspace.turn:
            return self._prepared(feeds)[0]

    def profile(self, feeds: Mapping[str, Any], runs: int | None = None) -> Profile:
        """Times the next step over and over, and leaves the state as it is."""
        count = None if runs is None else whole_number("runs", runs, 1, MAX_RUNS)
        with self.workspace.turn:
            inputs, sizes = self._prepared(feeds)
            # A cache is written only past its end, but other state would change.
            inputs |= {
                pair.input: inputs[pair.input].copy() for pair in self.stateful.pairs if not pair.growth
            }
            ordered = {name: inputs[name] for name in self.executable.inputs}
            return measure(Binding(self._runner, sizes, ordered, ordered, {}), self.threads, count)

    def _prepared(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Data], dict[str, int]]:
        state, inputs = self.state, as_inputs(self._fed, feeds)
        sizes = input_sizes(self._fed, {name: array.shape for name, array in inputs.items()})
        for name, length in state.lengths.items():
            if sizes.setdefault(name, length) != length:
                raise ShapeError(
                    f"the inputs make the size {name} {sizes[name]}, but the cache holds {length}."
                )
        needed = max((sizes[name] + resolve(g.added, sizes) for name, g in self._growths.items()), default=0)
        sizes |= state.prepare(sizes, needed)
        for symbol, name in self.stateful.length_inputs.items():
            inputs[name] = np.empty((sizes[symbol.name], 0), bool)
        return inputs | state.buffers, sizes
