"""Reshape, setup, invoke and run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ynncore.counts import whole_number
from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.feeds import as_inputs, by_own_names, check_input_names, input_sizes, require_bound
from ynncore.ir.types import Data
from ynncore.runtime.binding import Binding, Shape, output_shapes
from ynncore.runtime.executable import Executable, input_symbols
from ynncore.runtime.first_run import AwaitingSizes
from ynncore.runtime.memory.arena import in_a_row
from ynncore.runtime.memory.plan import MemoryPlan
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.native import tables as t
from ynncore.runtime.profiling.measure import MAX_RUNS, measure
from ynncore.runtime.profiling.times import Profile
from ynncore.runtime.runner import PreparedCall, Runner
from ynncore.schedule.schedule import Schedule
from ynncore.target.cpu import usable_cores

_CONTIGUOUS_AND_ALIGNED = 0x101
"""NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED"""


def thread_count(threads: int | None) -> int:
    return (
        min(usable_cores(), t.MAX_THREADS)
        if threads is None
        else whole_number("threads", threads, 1, t.MAX_THREADS)
    )


@dataclass(eq=False)
class _Reshaped:
    """What follows from one set of input shapes."""

    shapes: list[tuple[int, ...]]
    sizes: dict[str, int]
    call: PreparedCall
    """That of the first segment."""
    last_sizes: dict[str, int]
    """With those that the last run took from data."""


class Runtime:
    """An executable with a thread count and a workspace. Any thread may call it, and calls take turns.

    Code that is awaiting its sizes is compiled once, by the first call that gives the inputs' shapes.
    """

    def __init__(
        self, code: Executable | AwaitingSizes, threads: int | None = None, workspace: Workspace | None = None
    ) -> None:
        self.graph, self.threads = code.graph, thread_count(threads)
        self._code, self._shared = code, workspace
        self.workspace = Workspace() if workspace is None else workspace
        self.binding: Binding | None = None
        require_bound(self.graph, input_symbols(self.graph))
        self._current: _Reshaped | None = None
        self._input_types = [(name, value.dtype.numpy) for name, value in self.graph.inputs.items()]
        if isinstance(code, Executable):
            self._adopt(code)
        if not input_symbols(self.graph):
            self.reshape({})

    def _adopt(self, executable: Executable) -> None:
        self._runner = Runner(executable, self.threads, self.workspace)
        self._is_segmented = len(executable.segments) > 1
        # A graph of one segment is run directly, with the arrays of its inputs and then of its outputs.
        own = {
            array: i for i, array in enumerate((*executable.inputs.values(), *executable.segments[0].made))
        }
        self._slots = [own[array] for array in executable.segments[0].external]
        self._output_slots = [(name, own.get(array, 0)) for name, array in executable.outputs.items()]
        self._code = executable

    def _compiled_for(self, sizes: Mapping[str, int]) -> Executable:
        with self.workspace.turn:
            if isinstance(code := self._code, AwaitingSizes):
                self._adopt(code := code.compiled_for(sizes))
            return code

    @property
    def is_compiled(self) -> bool:
        return isinstance(self._code, Executable)

    @property
    def executable(self) -> Executable:
        """Asked for before any run, it is compiled for guessed sizes."""
        return self._code if isinstance(self._code, Executable) else self._compiled_for({})

    @property
    def schedule(self) -> Schedule:
        """The one that runs or, before the sizes are known, the one for guessed sizes."""
        code = self._code
        return code.schedule if isinstance(code, Executable) else code.provisional_schedule()

    @property
    def sizes(self) -> dict[str, int]:
        """The symbols' values at the last reshape, setup or run. Empty before the first."""
        return dict(sorted(self._current.last_sizes.items())) if self._current else {}

    @property
    def memory_plan(self) -> MemoryPlan:
        """The arena at the present sizes. Segments take turns in it."""
        with self.workspace.turn:
            if self._current is None:
                raise ArgumentError(
                    "the memory plan depends on the input sizes. Call run, setup or reshape first."
                )
            plans, sizes = self._runner.plans, self._current.last_sizes
            if not all(name in sizes for each in plans for name in each.segment.symbols):
                raise ArgumentError(
                    "the memory plan depends on sizes that come from the data. Call run first."
                )
            return in_a_row([each.at(sizes).plan.memory_plan for each in plans])

    def memory_for(self, sizes: Mapping[str, int]) -> MemoryPlan:
        """The plan at these values of the symbols, with nothing allocated or rebound."""
        executable, plans = self._compiled_for(sizes), []
        known = {**self.schedule.program.sizes, **self.sizes, **sizes}
        for template in executable.templates:
            values = executable.checked_values(template.segment, known, self.threads)
            plans.append(template.planner.exact(known, values).plan)
        return in_a_row(plans)

    def with_threads(self, threads: int | None) -> Runtime:
        """Another runtime on the same code and weights, with nothing bound."""
        return Runtime(self._code, threads, self._shared)

    def reshape(self, shapes: Mapping[str, Any]) -> dict[str, Shape]:
        """Plan for these input shapes, and give the outputs' shapes. Inputs left out keep theirs."""
        with self.workspace.turn:
            wanted = list(self.input_shapes(shapes).values())
            self._current = current = self._at(wanted)
            if self.binding is not None and self.binding.shapes != wanted:
                self.binding = None
            return output_shapes(self.executable, current.call.plan, current.sizes)

    def input_shapes(self, given: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """Every input's shape: the one given, or else its present one."""
        given = by_own_names(self.graph, given)
        check_input_names(self.graph, given, complete=False)
        inputs = self.graph.inputs
        present = self._current.shapes if self._current else [value.shape for value in inputs.values()]
        return {name: _shape(name, given.get(name, old)) for name, old in zip(inputs, present, strict=True)}

    def _at(self, shapes: list[tuple[int, ...]]) -> _Reshaped:
        if self._current is not None and self._current.shapes == shapes:
            return self._current
        sizes = input_sizes(self.graph, dict(zip(self.graph.inputs, shapes, strict=True)))
        self._compiled_for(sizes)
        return _Reshaped(shapes, sizes, self._runner.plans[0].at(sizes), sizes)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Data]:
        """Fresh outputs. What `setup` bound stays bound."""
        workspace = self.workspace
        with workspace.turn:
            if workspace.is_midway:
                workspace.refuse_reentry()
            arrays, shapes = [], []
            for name, dtype in self._input_types:
                array = feeds.get(name)
                if (
                    type(array) is not np.ndarray
                    or array.dtype is not dtype
                    or array.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED
                ):
                    break
                arrays.append(array)
                shapes.append(array.shape)
            if not len(arrays) == len(self._input_types) == len(feeds):
                arrays = list(as_inputs(self.graph, feeds).values())
                shapes = [array.shape for array in arrays]
            current = self._current
            if current is None or current.shapes != shapes:
                current = self._current = self._at(shapes)
            if self._is_segmented:
                sizes = dict(current.sizes)
                results = self._runner.run(arrays, sizes)
                current.last_sizes = sizes
                return dict(zip(self.executable.outputs, results, strict=True))
            call = current.call
            for _, make in call.makers:
                arrays.append(make())
            external = [arrays[slot] for slot in self._slots]
            call.point_at(external)
            if outcome := call.start():
                call.finish(outcome, external)
            return {name: arrays[slot] for name, slot in self._output_slots}

    def setup(self, feeds: Mapping[str, Any], outputs: Mapping[str, Any] | None = None) -> dict[str, Data]:
        """Bind arrays for `invoke`, and give the outputs that it writes."""
        with self.workspace.turn:
            self._current, self.binding = self._bind(feeds, outputs or {})
            return self.binding.outputs if self._is_segmented else dict(self.binding.outputs)

    def _bind(self, feeds: Mapping[str, Any], outputs: Mapping[str, Any]) -> tuple[_Reshaped, Binding]:
        inputs = as_inputs(self.graph, feeds)
        reshaped = self._at([array.shape for array in inputs.values()])
        binding = Binding(
            self._runner, reshaped.sizes, {**inputs, **by_own_names(self.graph, feeds)}, inputs, outputs
        )
        binding.sizes.update(reshaped.last_sizes)
        reshaped.last_sizes = binding.sizes
        return reshaped, binding

    def invoke(self) -> None:
        """Run in place on the arrays that `setup` bound."""
        workspace = self.workspace
        with workspace.turn:
            binding = self.binding
            if binding is None or workspace.is_midway:
                workspace.refuse_reentry()
                raise ArgumentError(
                    "invoke has no arrays to run on. Call setup first, and again after a reshape."
                )
            if outcome := binding.start():
                binding.finish(outcome, binding.arrays)

    def profile(self, feeds: Mapping[str, Any], runs: int | None = None) -> Profile:
        count = None if runs is None else whole_number("runs", runs, 1, MAX_RUNS)
        with self.workspace.turn:
            self._current, binding = self._bind(as_inputs(self.graph, feeds), {})
            return measure(binding, self.threads, count)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self._code, self.threads, self._shared)


def _shape(name: str, given: Any) -> tuple[int, ...]:
    is_list = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    if not is_list or not all(isinstance(size, Integral) and 0 <= int(size) < 1 << 63 for size in given):
        raise ShapeError(
            f"input '{name}' needs a shape of whole numbers from 0 up, such as (1, 8), but has {given!r}."
        )
    return tuple(map(int, given))
